//! An area whose edges are straight on a plain map of longitudes and latitudes.

use std::ops::Range;

use crate::geohash::{Area, Point};

pub struct Polygon {
    /// At least one.
    vertices: Vec<Point>,
    /// Where distances are measured from: the mean of the vertices, taken on the globe.
    centre: Point,
}

impl Polygon {
    pub fn new(vertices: Vec<Point>) -> Polygon {
        let (mut x, mut y, mut z) = (0.0, 0.0, 0.0);
        for vertex in &vertices {
            let (longitude, latitude) =
                (vertex.longitude.to_radians(), vertex.latitude.to_radians());
            x += latitude.cos() * longitude.cos();
            y += latitude.cos() * longitude.sin();
            z += latitude.sin();
        }
        let (longitude, latitude) = (f64::atan2(y, x), f64::atan2(z, f64::hypot(x, y)));
        let centre = Point { longitude: longitude.to_degrees(), latitude: latitude.to_degrees() };
        Polygon { vertices, centre }
    }

    /// How many metres `point` is from the centre, if it is inside.
    pub fn distance_to(&self, point: Point) -> Option<f64> {
        // A line due east from a point inside crosses an odd number of edges.
        let edges = self.vertices.iter().zip(self.vertices.iter().cycle().skip(1));
        let crossed = edges.filter(|(from, to)| {
            let along = (point.latitude - from.latitude) / (to.latitude - from.latitude);
            (from.latitude > point.latitude) != (to.latitude > point.latitude)
                && point.longitude < from.longitude + along * (to.longitude - from.longitude)
        });
        (crossed.count() % 2 == 1).then(|| self.centre.distance(point))
    }

    /// Ranges of scores that together hold every place in it.
    pub fn score_ranges(&self) -> Vec<Range<f64>> {
        let corner = |pick: fn(f64, f64) -> f64| {
            self.vertices.iter().fold(self.vertices[0], |corner, vertex| Point {
                longitude: pick(corner.longitude, vertex.longitude),
                latitude: pick(corner.latitude, vertex.latitude),
            })
        };
        Area::between(corner(f64::min), corner(f64::max)).score_ranges()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranges_hold_every_place_in_the_polygon_once() {
        let (mut random, mut inside) = (fastrand::Rng::with_seed(1), 0);
        let mut near = |centre: Point, degrees: f64| Point {
            longitude: (centre.longitude + (random.f64() - 0.5) * degrees).clamp(-180.0, 180.0),
            latitude: (centre.latitude + (random.f64() - 0.5) * degrees).clamp(-85.0, 85.0),
        };
        for round in 0..1000 {
            let centre = near(Point { longitude: 0.0, latitude: 0.0 }, 360.0);
            let degrees = 600.0 / f64::from(1 << (round % 20));
            let polygon = Polygon::new((0..5).map(|_| near(centre, degrees)).collect());
            let ranges = polygon.score_ranges();
            for score in (0..30).map(|_| near(centre, degrees).score().get()) {
                if polygon.distance_to(Point::from_score(score)).is_some() {
                    inside += 1;
                    assert_eq!(ranges.iter().filter(|range| range.contains(&score)).count(), 1);
                }
            }
        }
        assert!(inside > 1000);
    }
}
