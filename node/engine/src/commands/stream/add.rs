//! Adding entries, trimming, and setting the last id.

use slotwise_wire::number::Digits;

use super::idempotence::Sender;
use super::{INVALID_ID, exact_id, references_named};
use crate::value::Stream;
use crate::value::stream::{NodeLimits, References, StreamId, Threshold, Trim};
use crate::{Args, Call, Db, Error, Outcome};

/// The most that one entry may hold.
const MAX_ENTRY_BYTES: usize = 1 << 30;

/// The options that `XADD` and `XTRIM` share, and those of `XADD` alone.
#[derive(Default)]
struct Options<'a> {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
    must_exist: bool,
    sender: Option<Sender<'a>>,
}

impl<'a> Options<'a> {
    /// Reads up to the first word that is not an option.
    fn parse(args: &mut Args<'a>, is_adding: bool) -> Result<Self, Error> {
        let mut options = Options::default();
        loop {
            let before = *args;
            let Some(word) = args.keyword() else { return Ok(options) };
            match (&*word, args.len()) {
                (b"MAXLEN" | b"MINID", 1..) => options.threshold(&word, args)?,
                (b"LIMIT", 1..) => {
                    let limit = args.integer()?.try_into();
                    options.limit = Some(limit.or(Err("ERR The LIMIT argument must be >= 0."))?);
                }
                (b"NOMKSTREAM", _) if is_adding => options.must_exist = true,
                (b"IDMP", 2..) | (b"IDMPAUTO", 1..) if is_adding => {
                    if options.sender.is_some() {
                        return Err(
                            "ERR syntax error, IDMP/IDMPAUTO specified multiple times".into()
                        );
                    }
                    options.sender = Some(Sender::parse(&word, args)?);
                }
                _ if options.references.is_none() && references_named(&word).is_some() => {
                    options.references = references_named(&word);
                }
                _ => {
                    *args = before;
                    return Ok(options);
                }
            }
        }
    }

    fn threshold(&mut self, word: &[u8], args: &mut Args) -> Outcome {
        if self.threshold.is_some() {
            return Err("ERR syntax error, MAXLEN and MINID options at the same time are not \
                        compatible"
                .into());
        }
        self.approximate = args.len() > 1 && !args.accept("=") && args.accept("~");
        self.threshold = Some(if word == b"MINID" {
            Threshold::MinId(exact_id(args.bytes()?)?)
        } else {
            let len = args.integer()?.try_into();
            Threshold::MaxLen(len.or(Err("ERR The MAXLEN argument must be >= 0."))?)
        });
        Ok(())
    }

    fn trim(&self, db: &Db) -> Result<Option<Trim>, Error> {
        let limit = match self.limit {
            // Redis reports an approximate trim as the exact one that it came to, limit and all.
            Some(_) if !self.approximate && db.is_replaying() => usize::MAX,
            Some(1..) if self.threshold.is_none() => {
                return Err("ERR syntax error, LIMIT cannot be used without specifying a \
                            trimming strategy"
                    .into());
            }
            Some(_) if !self.approximate => {
                return Err(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option".into()
                );
            }
            Some(limit @ 1..) => limit,
            None if self.approximate => match db.limits.stream_node_max_entries {
                0 => 10_000,
                entries => entries.saturating_mul(100).min(1_000_000),
            },
            _ => usize::MAX,
        };
        let (approximate, references) =
            (self.approximate, self.references.unwrap_or(References::Keep));
        Ok(self.threshold.map(|threshold| Trim { threshold, approximate, limit, references }))
    }
}

/// The options of a trim that leaves `len` entries wherever the nodes begin.
fn exact_trim(trim: Trim, len: &Digits) -> impl Iterator<Item = &[u8]> {
    let references: Option<&[u8]> = match trim.references {
        References::Keep => None,
        References::Delete => Some(b"DELREF"),
        References::Respect => Some(b"ACKED"),
    };
    [&b"MAXLEN"[..], b"=", len].into_iter().chain(references)
}

enum NewId {
    /// `*`
    Automatic,
    /// `ms-*`
    At(u64),
    Given(StreamId),
}

impl NewId {
    fn parse(text: &[u8]) -> Result<NewId, Error> {
        match text.strip_suffix(b"-*") {
            _ if text == b"*" => Ok(NewId::Automatic),
            Some(ms) if ms.contains(&b'-') => Err(INVALID_ID),
            Some(ms) => Ok(NewId::At(exact_id(ms)?.ms)),
            None => exact_id(text).map(NewId::Given),
        }
    }

    fn after(self, last: StreamId, now: i64) -> Result<StreamId, Error> {
        let next = last
            .next()
            .ok_or("ERR The stream has exhausted the last possible ID, unable to add more items")?;
        let id = match self {
            NewId::Automatic => Some(next.max(StreamId { ms: now as u64, sequence: 0 })),
            NewId::At(ms) => Some(next.max(StreamId { ms, sequence: 0 })).filter(|id| id.ms == ms),
            NewId::Given(id) => Some(id).filter(|&id| id > last),
        };
        id.ok_or(
            "ERR The ID specified in XADD is equal or smaller than the target stream top item"
                .into(),
        )
    }
}

/// XADD key [option]... id <field value>...
pub fn xadd(call: &mut Call) -> Outcome {
    let (key, limits, now) = (call.args.key()?, call.db.limits, call.db.now);
    let options = Options::parse(&mut call.args, true)?;
    let id = call.args.optional().map(NewId::parse).transpose()?;
    let (sender, is_replayed) = (options.sender, call.db.is_replaying());
    if sender.is_some() && !is_replayed && matches!(id, Some(NewId::At(_) | NewId::Given(_))) {
        return Err(
            "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs".into()
        );
    }
    let (trim, pairs) = (options.trim(call.db)?, call.args.rest());
    let id = id.filter(|_| !pairs.is_empty() && pairs.len().is_multiple_of(2));
    let id = id.ok_or_else(|| Error::arity("xadd"))?;
    if matches!(id, NewId::Given(StreamId::MIN)) {
        return Err("ERR The ID specified in XADD must be greater than 0-0".into());
    }
    if pairs.iter().map(|element| element.len()).sum::<usize>() > MAX_ENTRY_BYTES {
        return Err("ERR Elements are too large to be stored".into());
    }

    let mut stream = call.db.write_or_create::<Stream>(key, "xadd")?;
    if options.must_exist && !stream.existed() {
        call.reply.null();
        return Ok(());
    }
    let message = sender.map(|sender| (sender.producer, sender.message(pairs)));
    if let Some((producer, message)) = &message
        && matches!(id, NewId::Automatic)
    {
        let known = stream.producers().and_then(|it| it.find(producer, message.as_ref(), now));
        // A new entry is replayed with its id, so this was a duplicate, however long ago.
        if known.is_some() || is_replayed {
            let producers = stream.producers_mut(limits.stream_idmp_window);
            producers.duplicates = producers.duplicates.saturating_add(1);
            stream.set_event("");
            let existed = stream.existed();
            stream.changed_if(existed);
            call.reply.optional_bulk(known.map(StreamId::text));
            return Ok(());
        }
    }
    let id = id.after(stream.last_id, now)?;
    if let Some((producer, message)) = &message {
        stream.producers_mut(limits.stream_idmp_window).add(producer, message.as_ref(), id, now);
    }
    let (entries, bytes) = (limits.stream_node_max_entries, limits.stream_node_max_bytes);
    stream.append(id, pairs, NodeLimits { entries, bytes });
    let trim = trim.filter(|&trim| stream.trim(trim) > 0);
    if trim.is_some() {
        stream.notify("xadd");
        stream.set_event("xtrim");
    }

    let (id, len) = (id.text(), Digits::of_i64(stream.len() as i64));
    let mut argv = smallvec::SmallVec::<[&[u8]; 16]>::from_slice(&[b"XADD", key]);
    argv.extend(sender.into_iter().flat_map(Sender::words));
    argv.extend(trim.into_iter().flat_map(|trim| exact_trim(trim, &len)));
    argv.push(&id);
    argv.extend_from_slice(pairs);
    call.effects.emit(&argv);
    call.reply.bulk(&id);
    Ok(())
}

/// XTRIM key <MAXLEN | MINID> [= | ~] threshold [option]...
pub fn xtrim(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let options = Options::parse(&mut call.args, false)?;
    if !call.args.is_empty() {
        return Err(Error::SYNTAX);
    }
    let trim = options.trim(call.db)?;
    let trim = trim.ok_or("ERR syntax error, XTRIM must be called with a trimming strategy")?;
    let mut removed = 0;
    if let Some(mut stream) = call.db.write::<Stream>(key, "xtrim")? {
        removed = stream.trim(trim);
        stream.changed_if(removed > 0);
        if removed > 0 {
            let len = Digits::of_i64(stream.len() as i64);
            call.effects
                .emit(&Vec::from_iter([b"XTRIM", key].into_iter().chain(exact_trim(trim, &len))));
        }
    }
    call.reply.count(removed);
    Ok(())
}

/// XSETID key last-id [ENTRIESADDED count] [MAXDELETEDID id]
pub fn xsetid(call: &mut Call) -> Outcome {
    let too_small = |than: &str| {
        Error::new(format_args!("ERR The ID specified in XSETID is smaller than {than}"))
    };
    let (key, id) = (call.args.key()?, exact_id(call.args.bytes()?)?);
    let (mut entries_added, mut max_deleted) = (None, StreamId::MIN);
    while let Some(word) = call.args.keyword() {
        match &*word {
            b"ENTRIESADDED" => {
                let count = u64::try_from(call.args.integer()?);
                entries_added = Some(count.or(Err("ERR entries_added must be positive"))?);
            }
            b"MAXDELETEDID" => max_deleted = exact_id(call.args.bytes()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if id < max_deleted {
            return Err(too_small("the provided max_deleted_entry_id"));
        }
    }
    let mut stream = call.db.write::<Stream>(key, "xsetid")?.ok_or(Error::NO_SUCH_KEY)?;
    if id < stream.max_deleted_id {
        return Err(too_small("current max_deleted_entry_id"));
    }
    if Some(id) < stream.top_id() {
        return Err(too_small("the target stream top item"));
    }
    if entries_added.is_some_and(|count| count < stream.len() as u64) {
        return Err("ERR The entries_added specified in XSETID is smaller than the target stream \
                    length"
            .into());
    }
    stream.set_last_id(id);
    if let Some(count) = entries_added {
        stream.entries_added = count;
    }
    if max_deleted != StreamId::MIN {
        stream.max_deleted_id = max_deleted;
    }
    call.reply.ok();
    Ok(())
}
