//! `GEOSEARCH` and the older `GEORADIUS` family, which differ only in how they are spelt.

use std::ops::{Bound, Range};

use slotwise_collections::Score;
use slotwise_collections::listpack::Text;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::Reply;

use super::{metres_per_unit, point, reply_distance, reply_point};
use crate::geohash::{Area, Point, Shape};
use crate::polygon::Polygon;
use crate::value::sorted_set::{ScoreRange, SortedSet};
use crate::{Args, Call, Error, Outcome};

#[derive(Clone, Copy, PartialEq)]
enum Order {
    NearestFirst,
    FarthestFirst,
}

#[derive(Default)]
struct Query<'a> {
    centre: Option<Point>,
    from_member: bool,
    shape: Option<Shape>,
    /// In place of a centre and a shape.
    polygon: Option<Polygon>,
    metres_per_unit: f64,
    order: Option<Order>,
    count: Option<usize>,
    /// Whether the first `count` places found will do, rather than the nearest.
    any: bool,
    with_distance: bool,
    with_hash: bool,
    with_position: bool,
    destination: Option<&'a [u8]>,
    store_distance: bool,
}

struct Place<'a> {
    member: Text<'a>,
    score: f64,
    /// In the query's unit.
    distance: f64,
}

pub fn search(call: &mut Call) -> Outcome {
    let (id, limits) = (call.spec.id, call.db.limits);
    let destination = if id == CommandId::Geosearchstore { call.args.optional() } else { None };
    let mut query = Query { destination, ..Query::default() };
    let mut result = SortedSet::default();
    let destination = {
        let set = call.db.read::<SortedSet>(call.args.key()?)?;
        query.parse(call.spec, &mut call.args, set.as_deref())?;
        let places = set.as_deref().map(|set| query.run(set)).unwrap_or_default();
        let Some(destination) = query.destination else {
            call.reply.array(places.len());
            places.iter().for_each(|place| query.reply(place, call.reply));
            return Ok(());
        };
        for Place { member, score, distance } in places {
            let score = Score::new(if query.store_distance { distance } else { score });
            result.insert(&member, score.ok_or(Error::NOT_FLOAT)?, &limits);
        }
        destination
    };
    call.reply.count(result.len());
    let event = if id == CommandId::Geosearchstore { "geosearchstore" } else { "georadiusstore" };
    call.db.store(destination, result, event);
    Ok(())
}

impl<'a> Query<'a> {
    fn parse(&mut self, spec: &Spec, args: &mut Args<'a>, set: Option<&SortedSet>) -> Outcome {
        let modern = matches!(spec.id, CommandId::Geosearch | CommandId::Geosearchstore);
        let may_store = spec.flags.contains(Flags::WRITE);
        match spec.id {
            CommandId::Georadius | CommandId::GeoradiusRo => self.centre = Some(point(args)?),
            _ if !modern => self.member(args, set)?,
            _ => {}
        }
        if !modern && self.from_member && set.is_none() {
            args.take(2)?;
        } else if !modern {
            self.circle(args)?;
        }

        while let Some(word) = args.keyword() {
            let is_circle = self.shape.map(|shape| matches!(shape, Shape::Circle { .. }));
            let is_centred = self.centre.is_some() || self.from_member || self.shape.is_some();
            match (&*word, args.len()) {
                (b"BYPOLYGON", 2..) if modern && !is_centred => self.polygon(args)?,
                (b"FROMMEMBER" | b"FROMLONLAT" | b"BYRADIUS" | b"BYBOX", _)
                    if self.polygon.is_some() =>
                {
                    return Err(Error::SYNTAX);
                }
                (b"WITHDIST", _) => self.with_distance = true,
                (b"WITHHASH", _) => self.with_hash = true,
                (b"WITHCOORD", _) => self.with_position = true,
                (b"ANY", _) => self.any = true,
                (b"ASC", _) => self.order = Some(Order::NearestFirst),
                (b"DESC", _) => self.order = Some(Order::FarthestFirst),
                (b"COUNT", 1..) => match args.integer()? {
                    count @ 1.. => self.count = Some(count as usize),
                    _ => return Err("ERR COUNT must be > 0".into()),
                },
                (b"STOREDIST", _) if may_store && modern => self.store_distance = true,
                (b"STORE" | b"STOREDIST", 1..) if may_store && !modern => {
                    (self.destination, self.store_distance) = (args.optional(), &*word != b"STORE");
                }
                (b"FROMMEMBER", 1..) if modern && (self.from_member || self.centre.is_none()) => {
                    self.member(args, set)?;
                }
                (b"FROMLONLAT", 2..) if modern && !self.from_member => {
                    self.centre = Some(point(args)?)
                }
                (b"BYRADIUS", 2..) if modern && is_circle != Some(false) => self.circle(args)?,
                (b"BYBOX", 3..) if modern && is_circle != Some(true) => self.rectangle(args)?,
                _ => return Err(Error::SYNTAX),
            }
        }
        self.check(modern, &String::from_utf8_lossy(args.all()[0]))
    }

    fn check(&self, modern: bool, name: &str) -> Outcome {
        let complaint = if self.destination.is_some() && self.extras() > 0 {
            let what = if modern { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            format!("{what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")
        } else if self.centre.is_none() && !self.from_member && self.polygon.is_none() {
            format!("exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}")
        } else if modern && self.shape.is_none() && self.polygon.is_none() {
            format!("exactly one of BYRADIUS and BYBOX can be specified for {name}")
        } else if self.any && self.count.is_none() {
            "the ANY argument requires COUNT argument".into()
        } else {
            return Ok(());
        };
        Err(format!("ERR {complaint}").into())
    }

    fn member(&mut self, args: &mut Args, set: Option<&SortedSet>) -> Outcome {
        (self.centre, self.from_member) = (super::position(set, args.bytes()?), true);
        if set.is_some() && self.centre.is_none() {
            return Err("ERR could not decode requested zset member".into());
        }
        Ok(())
    }

    fn circle(&mut self, args: &mut Args) -> Outcome {
        let radius = args.double().or(Err("ERR need numeric radius"))?;
        if radius < 0.0 {
            return Err("ERR radius cannot be negative".into());
        }
        self.metres_per_unit = metres_per_unit(args)?;
        self.shape = Some(Shape::Circle { radius: radius * self.metres_per_unit });
        Ok(())
    }

    fn rectangle(&mut self, args: &mut Args) -> Outcome {
        let width = args.double().or(Err("ERR need numeric width"))?;
        let height = args.double().or(Err("ERR need numeric height"))?;
        if width < 0.0 || height < 0.0 {
            return Err("ERR height or width cannot be negative".into());
        }
        let unit = metres_per_unit(args)?;
        self.metres_per_unit = unit;
        self.shape = Some(Shape::Rectangle { width: width * unit, height: height * unit });
        Ok(())
    }

    fn polygon(&mut self, args: &mut Args) -> Outcome {
        let count: i32 = args.at_least(i32::MIN.into(), "ERR invalid number of vertices")?;
        if !(3..=args.len() as i64 / 2).contains(&count.into()) {
            return Err("ERR GEOSEARCH BYPOLYGON must have at least 3 vertices".into());
        }
        let vertices = (0..count).map(|_| point(args)).collect::<Result<_, _>>()?;
        (self.polygon, self.metres_per_unit) = (Some(Polygon::new(vertices)), 1.0);
        Ok(())
    }

    fn run<'s>(&self, set: &'s SortedSet) -> Vec<Place<'s>> {
        if let Some(polygon) = &self.polygon {
            return self.find(set, polygon.score_ranges(), |point| polygon.distance_to(point));
        }
        let Some((centre, shape)) = self.centre.zip(self.shape) else { return Vec::new() };
        let area = Area::new(centre, shape);
        self.find(set, area.score_ranges(), |point| area.distance_to(point))
    }

    /// The places within these ranges of scores that `distance_to` finds inside.
    fn find<'s>(
        &self,
        set: &'s SortedSet,
        ranges: Vec<Range<f64>>,
        distance_to: impl Fn(Point) -> Option<f64>,
    ) -> Vec<Place<'s>> {
        let candidates = ranges.into_iter().flat_map(|scores| {
            let (min, max) = (Bound::Included(scores.start), Bound::Excluded(scores.end));
            set.range(set.ranks_by_score(ScoreRange { min, max }), false)
        });
        let inside = candidates.filter_map(|(member, score)| {
            let distance = distance_to(Point::from_score(score))? / self.metres_per_unit;
            Some(Place { member, score, distance })
        });
        let count = self.count.unwrap_or(usize::MAX);
        let mut places: Vec<_> = inside.take(if self.any { count } else { usize::MAX }).collect();
        match self.order.or((self.count.is_some() && !self.any).then_some(Order::NearestFirst)) {
            Some(Order::NearestFirst) => places.sort_by(|a, b| a.distance.total_cmp(&b.distance)),
            Some(Order::FarthestFirst) => places.sort_by(|a, b| b.distance.total_cmp(&a.distance)),
            None => {}
        }
        places.truncate(count);
        places
    }

    /// How many things besides its name are told about each place.
    fn extras(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_position].map(usize::from).iter().sum()
    }

    fn reply(&self, place: &Place, reply: &mut Reply) {
        if self.extras() > 0 {
            reply.array(1 + self.extras());
        }
        reply.bulk(&*place.member);
        if self.with_distance {
            reply_distance(reply, place.distance);
        }
        if self.with_hash {
            reply.integer(place.score as i64);
        }
        if self.with_position {
            reply_point(reply, Point::from_score(place.score));
        }
    }
}
