//! `XADD`'s options `IDMP` and `IDMPAUTO`, and the commands that set what those remember.

use std::ops::RangeInclusive;

use either::Either;

use super::exact_id;
use crate::value::Stream;
use crate::value::stream::{Window, name_by_content};
use crate::{Args, Call, Error, Outcome};

/// Who sends a message, and its name unless that follows from its content.
#[derive(Clone, Copy)]
pub struct Sender<'a> {
    pub producer: &'a [u8],
    message: Option<&'a [u8]>,
}

impl<'a> Sender<'a> {
    /// Reads what follows `IDMP` or `IDMPAUTO`.
    pub fn parse(option: &[u8], args: &mut Args<'a>) -> Result<Self, Error> {
        let mut name = |what: &str| match args.bytes()? {
            b"" => Err(Error::new(format_args!(
                "ERR syntax error, {} requires a non-empty {what} ID",
                option.escape_ascii()
            ))),
            name => Ok(name),
        };
        let producer = name("producer")?;
        let message = (option == b"IDMP").then(|| name("idempotent")).transpose()?;
        Ok(Sender { producer, message })
    }

    /// The name of the message that has these fields and values.
    pub fn message(self, pairs: &[&[u8]]) -> impl AsRef<[u8]> + use<'a> {
        self.message.map_or_else(|| Either::Right(name_by_content(pairs)), Either::Left)
    }

    /// The option as it was given.
    pub fn words(self) -> impl Iterator<Item = &'a [u8]> {
        let option: &[u8] = if self.message.is_some() { b"IDMP" } else { b"IDMPAUTO" };
        [option, self.producer].into_iter().chain(self.message)
    }
}

/// XCFGSET key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]
pub fn xcfgset(call: &mut Call) -> Outcome {
    let (key, configured) = (call.args.key()?, call.db.limits.stream_idmp_window);
    let mut stream = call.db.write::<Stream>(key, "")?.ok_or(Error::NO_SUCH_KEY)?;
    let (mut seconds, mut messages) = (None, None);
    while let Some(word) = call.args.keyword() {
        let (setting, bounds, unit) = match (&*word, call.args.len()) {
            (b"IDMP-DURATION", 1..) => (&mut seconds, Window::SECONDS, "seconds"),
            (b"IDMP-MAXSIZE", 1..) => (&mut messages, Window::MESSAGES, "entries"),
            _ => return Err(Error::SYNTAX),
        };
        let name = word.escape_ascii();
        if setting.is_some() {
            return Err(format!("ERR {name} specified multiple times").into());
        }
        let number = u64::try_from(call.args.integer()?).ok().filter(|it| bounds.contains(it));
        let (least, most) = RangeInclusive::into_inner(bounds);
        let complaint = || format!("ERR {name} must be between {least} and {most} {unit}");
        *setting = Some(number.ok_or_else(complaint)?);
    }
    if seconds.or(messages).is_none() {
        return Err("ERR At least one parameter must be specified".into());
    }
    let old = stream.producers().map_or(configured, |producers| producers.window());
    let new = Window {
        seconds: seconds.unwrap_or(old.seconds),
        messages: messages.unwrap_or(old.messages),
    };
    // A stream that has followed the configuration so far stops doing so.
    if new != old || (stream.producers().is_none() && new != Window::DEFAULT) {
        stream.producers_mut(new).set_window(new);
    }
    call.reply.ok();
    Ok(())
}

/// XIDMPRECORD key producer message id
pub fn xidmprecord(call: &mut Call) -> Outcome {
    let (key, producer, message) = (call.args.key()?, call.args.bytes()?, call.args.bytes()?);
    let id = exact_id(call.args.bytes()?)?;
    if producer.is_empty() {
        return Err("ERR producer ID must be non-empty".into());
    }
    if message.is_empty() {
        return Err("ERR idempotent ID must be non-empty".into());
    }
    let (now, configured) = (call.db.now, call.db.limits.stream_idmp_window);
    let is_replayed = call.db.is_replaying();
    let mut stream = call.db.write::<Stream>(key, "")?.ok_or(Error::NO_SUCH_KEY)?;
    stream.get(id).ok_or("ERR No such message in stream")?;
    match stream.producers().and_then(|producers| producers.find(producer, message, now)) {
        Some(known) if known == id => {}
        // By its primary's clock, a replica's record may have been too old.
        Some(_) if !is_replayed => {
            return Err(
                "ERR IID already exists for this producer with a different stream ID".into()
            );
        }
        _ => stream.producers_mut(configured).add(producer, message, id, now),
    }
    call.reply.ok();
    Ok(())
}
