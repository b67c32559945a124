//! Walking the keyspace.

use slotwise_wire::command::CommandId;
use slotwise_wire::glob;
use slotwise_wire::resp::Reply;

use crate::db::{KeyCursor, Stored};
use crate::value::Variant;
use crate::{Args, Call, Error, Outcome};

/// How many expired keys RANDOMKEY passes over before it settles for one.
const RANDOM_TRIES: usize = 100;

/// The options of SCAN, HSCAN, SSCAN and ZSCAN.
pub struct ScanOptions<'a> {
    pub count: usize,
    pub without_values: bool,
    pattern: Option<&'a [u8]>,
    type_name: Option<&'a [u8]>,
}

impl<'a> ScanOptions<'a> {
    pub fn cursor(args: &mut Args) -> Result<u64, Error> {
        args.text()?.parse().or(Err("ERR invalid cursor".into()))
    }

    /// Reads what follows the cursor.
    pub fn parse(args: &mut Args<'a>, command: CommandId) -> Result<ScanOptions<'a>, Error> {
        let mut options =
            ScanOptions { count: 10, without_values: false, pattern: None, type_name: None };
        while let Some(word) = args.keyword() {
            match (&*word, command) {
                (b"COUNT", _) => {
                    let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
                    options.count = count.ok_or(Error::SYNTAX)?;
                }
                (b"MATCH", _) => options.pattern = Some(args.bytes()?),
                (b"TYPE", CommandId::Scan) => options.type_name = Some(args.bytes()?),
                (b"NOVALUES", CommandId::Hscan) | (b"NOSCORES", CommandId::Zscan) => {
                    options.without_values = true
                }
                (b"NOVALUES", _) => {
                    return Err("ERR NOVALUES option can only be used in HSCAN".into());
                }
                (b"NOSCORES", _) => {
                    return Err("ERR NOSCORES option can only be used in ZSCAN".into());
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.is_none_or(|pattern| glob::matches(pattern, name))
    }

    /// Whether SCAN is to return this key.
    pub fn selects(&self, stored: Stored) -> bool {
        let has_type =
            |name: &[u8]| name.eq_ignore_ascii_case(stored.value_type().name().as_bytes());
        self.matches(stored.key()) && self.type_name.is_none_or(has_type)
    }

    /// Runs HSCAN, SSCAN or ZSCAN. `scan` emits what it finds from a cursor and returns the next.
    pub fn scan_value<T: Variant>(
        call: &mut Call,
        scan: impl FnOnce(&T, u64, &ScanOptions, &mut dyn FnMut(&[u8])) -> u64,
    ) -> Outcome {
        let (key, cursor) = (call.args.key()?, ScanOptions::cursor(&mut call.args)?);
        let (start, mut next, mut len) = (call.reply.defer(), 0, 0);
        if let Some(value) = call.db.read::<T>(key)? {
            let options = ScanOptions::parse(&mut call.args, call.spec.id)?;
            next = scan(&value, cursor, &options, &mut |found| {
                call.reply.bulk(found);
                len += 1;
            });
        }
        call.reply.finish(start, |reply| {
            ScanOptions::begin_reply(reply, next);
            reply.array(len);
        });
        Ok(())
    }

    /// Writes the next cursor, to be followed by an array of what was found.
    pub fn begin_reply(reply: &mut Reply, cursor: u64) {
        reply.array(2);
        reply.bulk(itoa::Buffer::new().format(cursor));
    }
}

/// SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]
pub fn scan(call: &mut Call) -> Outcome {
    let cursor = KeyCursor::from_number(ScanOptions::cursor(&mut call.args)?);
    let options = ScanOptions::parse(&mut call.args, call.spec.id)?;
    let mut keys = Vec::new();
    let next = call.db.scan(cursor, options.count, |stored| {
        if options.selects(stored) {
            keys.push(stored.key());
        }
    });
    ScanOptions::begin_reply(call.reply, next.map_or(0, KeyCursor::number));
    call.reply.bulks(keys);
    Ok(())
}

/// KEYS pattern
pub fn keys(call: &mut Call) -> Outcome {
    let (pattern, mut keys) = (call.args.bytes()?, Vec::new());
    call.db.for_each(|stored| {
        keys.extend(Some(stored.key()).filter(|key| glob::matches(pattern, key)))
    });
    call.reply.bulks(keys);
    Ok(())
}

/// RANDOMKEY
pub fn randomkey(call: &mut Call) -> Outcome {
    for _ in 0..RANDOM_TRIES {
        if let Some(stored) = call.db.random().filter(|&stored| call.db.is_live(stored)) {
            call.reply.bulk(stored.key());
            return Ok(());
        }
        call.db.delete_found_expired();
    }
    call.reply.optional_bulk(call.db.random().map(|stored| stored.key()));
    Ok(())
}
