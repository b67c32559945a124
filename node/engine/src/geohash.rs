//! Places as sorted-set scores.
//!
//! A score interleaves 26 bits of longitude with 26 of latitude, so every cell of every coarser
//! grid is one range of scores. A search picks a grid whose cells are about as large as the area,
//! reads the centre's cell and its eight neighbours, and measures each place that it finds there.

use std::ops::Range;

use slotwise_collections::Score;

const BITS: u32 = 26;
const MAX_LONGITUDE: f64 = 180.0;
/// Where the Web Mercator projection ends.
const MAX_LATITUDE: f64 = 85.051_128_78;
const EARTH_RADIUS_METRES: f64 = 6_372_797.560_856;
const HALF_EQUATOR_METRES: f64 = 20_037_726.37;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> Score {
        Score::from_integer(Cell::around(self, BITS, MAX_LATITUDE).hash() as i64)
    }

    /// The middle of the cell that a score stands for.
    pub fn from_score(score: f64) -> Self {
        let hash = score as u64;
        let cell = Cell { column: gather(hash >> 1), row: gather(hash), bits: BITS };
        let middle =
            |edges: Range<f64>, max: f64| ((edges.start + edges.end) / 2.0).clamp(-max, max);
        Self {
            longitude: middle(cell.longitudes(), MAX_LONGITUDE),
            latitude: middle(cell.latitudes(), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose latitudes reach the poles. Its last character carries no bits.
    pub fn standard_hash(self) -> [u8; 11] {
        const ALPHABET: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = Cell::around(self, BITS, 90.0).hash();
        std::array::from_fn(|index| match index {
            10 => b'0',
            _ => ALPHABET[(hash >> (47 - 5 * index)) as usize % 32],
        })
    }

    /// The great-circle distance in metres, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        if across == 0.0 {
            return EARTH_RADIUS_METRES * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        arc_length(along * along + from.cos() * to.cos() * across * across)
    }
}

/// Between opposite points, rounding can take the haversine past 1, which has no arcsine.
fn arc_length(haversine: f64) -> f64 {
    2.0 * EARTH_RADIUS_METRES * haversine.clamp(0.0, 1.0).sqrt().asin()
}

/// One cell of a grid with `2^bits` columns and rows.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    column: u32,
    row: u32,
    bits: u32,
}

impl Cell {
    fn around(point: Point, bits: u32, max_latitude: f64) -> Self {
        let index =
            |value: f64, max: f64| ((value + max) / (2.0 * max) * f64::from(1 << bits)) as u32;
        Self {
            column: index(point.longitude, MAX_LONGITUDE),
            row: index(point.latitude, max_latitude),
            bits,
        }
    }

    fn hash(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }

    fn scores(self) -> Range<f64> {
        let finer = 2 * (BITS - self.bits);
        (self.hash() << finer) as f64..((self.hash() + 1) << finer) as f64
    }

    fn edges(self, index: u32, max: f64) -> Range<f64> {
        let edge = |index: f64| -max + index / f64::from(1 << self.bits) * (2.0 * max);
        edge(index.into())..edge(f64::from(index) + 1.0)
    }

    fn longitudes(self) -> Range<f64> {
        self.edges(self.column, MAX_LONGITUDE)
    }

    fn latitudes(self) -> Range<f64> {
        self.edges(self.row, MAX_LATITUDE)
    }

    /// A neighbour; the grid wraps around at its edges.
    fn shifted(self, east: i32, north: i32) -> Self {
        let shift = |index: u32, by: i32| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.bits),
        };
        Self { column: shift(self.column, east), row: shift(self.row, north), ..self }
    }
}

/// Entry `n` keeps alternate groups of `2^n` bits.
const STRIPES: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves bit `n` to bit `2n`.
fn spread(index: u32) -> u64 {
    (0..5).rev().fold(index.into(), |bits: u64, n| (bits | bits << (1 << n)) & STRIPES[n])
}

/// Moves bit `2n` to bit `n`.
fn gather(hash: u64) -> u32 {
    (0..5).fold(hash & STRIPES[0], |bits, n| (bits | bits >> (1 << n)) & STRIPES[n + 1]) as u32
}

/// Sizes are in metres.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Rectangle { width: f64, height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    centre: Point,
    shape: Shape,
    /// The metres from the centre to the farthest place in it.
    reach: f64,
    /// The degrees that it extends to the north and south, and to the east and west.
    up: f64,
    across: f64,
}

impl Area {
    pub fn new(centre: Point, shape: Shape) -> Area {
        let (reach, half_width, half_height) = match shape {
            Shape::Circle { radius } => (radius, radius, radius),
            Shape::Rectangle { width, height } => {
                ((width / 2.0).hypot(height / 2.0), width / 2.0, height / 2.0)
            }
        };
        let up = (half_height / EARTH_RADIUS_METRES).to_degrees();
        // Degrees of longitude are shortest on the side that is nearer to a pole.
        let narrowing = (centre.latitude.abs() + up).min(90.0).to_radians().cos();
        let across = (half_width / EARTH_RADIUS_METRES / narrowing).to_degrees();
        Area { centre, shape, reach, up, across }
    }

    /// An area whose score ranges hold all that lies between two corners.
    pub fn between(south_west: Point, north_east: Point) -> Area {
        let up = (north_east.latitude - south_west.latitude) / 2.0;
        let across = (north_east.longitude - south_west.longitude) / 2.0;
        let centre =
            Point { longitude: south_west.longitude + across, latitude: south_west.latitude + up };
        let reach = centre.distance(south_west).max(centre.distance(north_east));
        Area { centre, shape: Shape::Circle { radius: reach }, reach, up, across }
    }

    /// Rules out most places around a circle without trigonometry.
    fn is_far_from(self, point: Point) -> bool {
        const ROUNDING: f64 = 1e-9;
        let east = (point.longitude - self.centre.longitude).abs();
        (point.latitude - self.centre.latitude).abs() > self.up + ROUNDING
            || east.min(360.0 - east) > self.across + ROUNDING
    }

    /// How many metres `point` is from the centre, if it is inside.
    pub fn distance_to(self, point: Point) -> Option<f64> {
        match self.shape {
            Shape::Circle { .. } if self.is_far_from(point) => None,
            Shape::Circle { radius } => Some(self.centre.distance(point)).filter(|&d| d <= radius),
            Shape::Rectangle { width, height } => {
                let corner = Point { longitude: self.centre.longitude, ..point };
                let inside = corner.distance(self.centre) <= height / 2.0
                    && point.distance(corner) <= width / 2.0;
                inside.then(|| self.centre.distance(point))
            }
        }
    }

    /// Ranges of scores that together hold every place in the area. Their order decides that of an
    /// unsorted reply, so it is the one that Redis's replies show.
    pub fn score_ranges(self) -> Vec<Range<f64>> {
        let Area { centre: Point { longitude, latitude }, reach, up, across, .. } = self;
        let covers = |cell: &Cell| {
            let within = |edges: Range<f64>, middle: f64, extent: f64| {
                let size = edges.end - edges.start;
                edges.start - size <= middle - extent && middle + extent <= edges.end + size
            };
            within(cell.longitudes(), longitude, across) && within(cell.latitudes(), latitude, up)
        };
        let cell = |bits| Cell::around(self.centre, bits, MAX_LATITUDE);
        let centre = (2..=grid_bits(reach, latitude)).rev().map(cell).find(covers);
        // The four cells of the coarsest grid are all neighbours, and cover the world.
        let centre = centre.unwrap_or(cell(1));

        let mut cells = Vec::with_capacity(9);
        let needed = |by: i32, edges: Range<f64>, middle: f64, extent: f64| match by {
            1 => edges.end <= middle + extent,
            -1 => edges.start >= middle - extent,
            _ => true,
        };
        for (east, north) in
            [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)]
        {
            let cell = centre.shifted(east, north);
            if needed(east, centre.longitudes(), longitude, across)
                && needed(north, centre.latitudes(), latitude, up)
                && !cells.contains(&cell)
            {
                cells.push(cell);
            }
        }
        cells.into_iter().map(Cell::scores).collect()
    }
}

/// The finest grid worth trying for an area that reaches `reach` metres from its centre.
fn grid_bits(reach: f64, latitude: f64) -> u32 {
    let doublings = (HALF_EQUATOR_METRES / reach).log2().ceil();
    let polar = u8::from(latitude.abs() > 66.0) + u8::from(latitude.abs() > 80.0);
    ((doublings - 1.0 - f64::from(polar)) as u32).clamp(1, BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_positions_and_hashes_are_those_of_redis() {
        let score = Point { longitude: 13.361389, latitude: 38.115556 }.score().get();
        assert_eq!(score, 3479099956230698.0);
        let palermo = Point::from_score(score);
        assert_eq!(palermo, Point { longitude: 13.361389338970184, latitude: 38.1155563954963 });
        assert_eq!(&palermo.standard_hash(), b"sqc8b49rny0");
    }

    #[test]
    fn opposite_points_are_half_way_round_however_the_sum_rounds() {
        let half_way = std::f64::consts::PI * EARTH_RADIUS_METRES;
        assert_eq!(arc_length(1.0 + 4.0 * f64::EPSILON), half_way);
        for latitude in (0..850).map(|tenths| f64::from(tenths) / 10.0) {
            let opposite = Point { longitude: 180.0, latitude: -latitude };
            assert!((Point { longitude: 0.0, latitude }.distance(opposite) - half_way).abs() < 1.0);
        }
    }

    #[test]
    fn the_ranges_hold_every_place_in_the_area_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut within = |max: f64| (random.f64() * 2.0 - 1.0) * max;
        let mut inside = 0;
        for round in 0..3000 {
            let centre = Point { longitude: within(180.0), latitude: within(85.0) };
            let size = 10f64.powf(4.5 + within(3.0));
            let shape = match round % 2 {
                0 => Shape::Circle { radius: size },
                _ => Shape::Rectangle { width: size * 2.0, height: size },
            };
            let (area, degrees) = (Area::new(centre, shape), size / 100_000.0);
            let ranges = area.score_ranges();
            for _ in 0..30 {
                let longitude = (centre.longitude + within(degrees * 5.0)).rem_euclid(360.0);
                let score = Point {
                    longitude: if longitude > 180.0 { longitude - 360.0 } else { longitude },
                    latitude: (centre.latitude + within(degrees)).clamp(-85.0, 85.0),
                }
                .score()
                .get();
                let point = Point::from_score(score);
                if let Shape::Circle { radius } = shape {
                    assert_eq!(area.distance_to(point).is_some(), centre.distance(point) <= radius);
                }
                if area.distance_to(point).is_some() {
                    inside += 1;
                    assert_eq!(ranges.iter().filter(|range| range.contains(&score)).count(), 1);
                }
            }
        }
        assert!(inside > 10_000);
    }
}
