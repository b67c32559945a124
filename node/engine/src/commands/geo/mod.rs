//! Sorted sets as maps of named places.

mod search;
#[cfg(test)]
mod tests;

use slotwise_wire::command::CommandId;
use slotwise_wire::resp::Reply;

use crate::geohash::Point;
use crate::value::SortedSet;
use crate::{Args, Call, Error, Handler, Outcome};

pub(super) fn handler(id: CommandId) -> Option<Handler> {
    Some(match id {
        CommandId::Geoadd => geoadd,
        CommandId::Geodist => geodist,
        CommandId::Geohash => geohash,
        CommandId::Geopos => geopos,
        CommandId::Georadius
        | CommandId::GeoradiusRo
        | CommandId::Georadiusbymember
        | CommandId::GeoradiusbymemberRo
        | CommandId::Geosearch
        | CommandId::Geosearchstore => search::search,
        _ => return None,
    })
}

fn point(args: &mut Args) -> Result<Point, Error> {
    let point @ Point { longitude, latitude } =
        Point { longitude: args.double()?, latitude: args.double()? };
    if !point.is_on_the_map() {
        return Err(
            format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into()
        );
    }
    Ok(point)
}

fn metres_per_unit(args: &mut Args) -> Result<f64, Error> {
    match args.keyword().as_deref() {
        Some(b"M") => Ok(1.0),
        Some(b"KM") => Ok(1000.0),
        Some(b"FT") => Ok(0.3048),
        Some(b"MI") => Ok(1609.34),
        _ => Err("ERR unsupported unit provided. please use M, KM, FT, MI".into()),
    }
}

fn position(set: Option<&SortedSet>, member: &[u8]) -> Option<Point> {
    set?.score(member).map(Point::from_score)
}

fn reply_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

fn reply_distance(reply: &mut Reply, distance: f64) {
    reply.bulk(format!("{distance:.4}"));
}

/// GEOADD key [NX | XX] [CH] <longitude latitude member>...
fn geoadd(call: &mut Call) -> Outcome {
    let (args, limits) = (&mut call.args, call.db.limits);
    let key = args.key()?;
    let (mut only_new, mut only_old, mut count_moved) = (false, false, false);
    while let Some((_, option)) =
        [("NX", &mut only_new), ("XX", &mut only_old), ("CH", &mut count_moved)]
            .into_iter()
            .find(|(word, _)| args.accept(word))
    {
        *option = true;
    }
    if args.is_empty() || !args.len().is_multiple_of(3) || (only_new && only_old) {
        return Err(Error::SYNTAX);
    }
    let places = (0..args.len() / 3).map(|_| Ok((point(args)?.score(), args.bytes()?)));
    let places = places.collect::<Result<Vec<_>, Error>>()?;

    let mut set = call.db.write_or_create::<SortedSet>(key, "zadd")?;
    let mut count = 0;
    for (score, member) in places {
        let old = set.score(member);
        if old != Some(score.get()) && !(if old.is_some() { only_new } else { only_old }) {
            set.insert(member, score, &limits);
            count += usize::from(old.is_none() || count_moved);
        }
    }
    call.reply.count(count);
    Ok(())
}

/// GEODIST key member1 member2 [unit]
fn geodist(call: &mut Call) -> Outcome {
    let (key, from, to) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let unit = match call.args.len() {
        0 => 1.0,
        1 => metres_per_unit(&mut call.args)?,
        _ => return Err(Error::SYNTAX),
    };
    let set = call.db.read::<SortedSet>(key)?;
    match position(set.as_deref(), from).zip(position(set.as_deref(), to)) {
        Some((from, to)) => reply_distance(call.reply, from.distance(to) / unit),
        None => call.reply.null(),
    }
    Ok(())
}

/// GEOHASH key [member]...
fn geohash(call: &mut Call) -> Outcome {
    each_position(call, |reply, point| reply.optional_bulk(point.map(Point::standard_hash)))
}

/// GEOPOS key [member]...
fn geopos(call: &mut Call) -> Outcome {
    each_position(call, |reply, point| match point {
        Some(point) => reply_point(reply, point),
        None => reply.null_array(),
    })
}

fn each_position(call: &mut Call, write: fn(&mut Reply, Option<Point>)) -> Outcome {
    let (key, members) = (call.args.key()?, call.args.rest());
    let set = call.db.read::<SortedSet>(key)?;
    call.reply.array(members.len());
    members.iter().for_each(|member| write(call.reply, position(set.as_deref(), member)));
    Ok(())
}
