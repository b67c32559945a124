//! Adding members and changing scores.

use slotwise_collections::Score;
use slotwise_wire::number::parse_f64;
use smallvec::SmallVec;

use crate::value::SortedSet;
use crate::{Args, Call, Error, Outcome};

#[derive(Default)]
struct Options {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    count_changed: bool,
    increment: bool,
}

impl Options {
    fn parse(args: &mut Args, increment: bool) -> Options {
        let mut options = Options { increment, ..Options::default() };
        // A score nearly always starts with a digit, and no option does.
        while args.peek().and_then(<[u8]>::first).is_some_and(u8::is_ascii_alphabetic) {
            let mut ahead = *args;
            match ahead.keyword().as_deref() {
                Some(b"NX") => options.only_new = true,
                Some(b"XX") => options.only_existing = true,
                Some(b"GT") => options.only_greater = true,
                Some(b"LT") => options.only_less = true,
                Some(b"CH") => options.count_changed = true,
                Some(b"INCR") => options.increment = true,
                _ => break,
            }
            *args = ahead;
        }
        options
    }

    fn check(&self, members: usize) -> Outcome {
        let exclusive = [self.only_new, self.only_greater, self.only_less];
        if self.only_new && self.only_existing {
            Err("ERR XX and NX options at the same time are not compatible".into())
        } else if exclusive.into_iter().filter(|&set| set).count() > 1 {
            Err("ERR GT, LT, and/or NX options at the same time are not compatible".into())
        } else if self.increment && members > 1 {
            Err("ERR INCR option supports a single increment-element pair".into())
        } else {
            Ok(())
        }
    }

    /// The score that the member is to have, unless it is to be left alone.
    #[inline]
    fn decide(&self, set: &SortedSet, member: &[u8], given: Score) -> Result<Option<Score>, Error> {
        let compares = self.only_greater || self.only_less;
        if !(self.only_new || self.only_existing || self.increment || compares) {
            return Ok(Some(given));
        }
        let old = match set.score(member) {
            None => return Ok((!self.only_existing).then_some(given)),
            Some(_) if self.only_new => return Ok(None),
            Some(old) => old,
        };
        let new = if self.increment { Score::new(old + given.get()) } else { Some(given) };
        let new = new.ok_or("ERR resulting score is not a number (NaN)")?;
        let refused = self.only_greater && new.get() <= old || self.only_less && new.get() >= old;
        Ok((!refused).then_some(new))
    }
}

/// ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...], and ZINCRBY
pub fn zadd(call: &mut Call, increment: bool) -> Outcome {
    let (key, limits) = (call.args.key()?, call.db.limits);
    let options = Options::parse(&mut call.args, increment);
    let pairs = call.args.pairs().filter(|pairs| !pairs.is_empty()).ok_or(Error::SYNTAX)?;
    options.check(pairs.len())?;
    let mut scores = SmallVec::<[Score; 8]>::new();
    for [score, _] in pairs {
        scores.push(parse_f64(score).and_then(Score::new).ok_or(Error::NOT_FLOAT)?);
    }

    let event = if options.increment { "zincr" } else { "zadd" };
    let mut set = call.db.write_or_create::<SortedSet>(key, event)?;
    let (mut added, mut updated, mut last_score) = (0, 0, None);
    for ([_, member], &given) in pairs.iter().zip(&scores) {
        last_score = options.decide(&set, member, given)?;
        if let Some(score) = last_score {
            match set.insert(member, score, &limits) {
                None => added += 1,
                Some(old) => updated += usize::from(old != score.get()),
            }
        }
    }
    set.changed_if(added + updated > 0);
    if options.increment {
        call.reply.optional_double(last_score.map(Score::get));
    } else {
        call.reply.count(added + if options.count_changed { updated } else { 0 });
    }
    Ok(())
}
