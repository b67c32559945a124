//! The settings of `CLIENT TRACKING`, which a node and a router read and show alike.
//!
//! Errors are replies.

use crate::command::{CommandId, Spec};
use crate::number::parse_i64;
use crate::resp::Reply;

const SYNTAX: &str = "ERR syntax error";

/// Which keys a client is told about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Those that it has read.
    #[default]
    Default,
    /// Those that it read right after `CLIENT CACHING yes`.
    OptIn,
    /// Those that it has read, except right after `CLIENT CACHING no`.
    OptOut,
    /// All with one of its prefixes.
    Broadcast,
}

/// One client's tracking.
#[derive(Clone, Default)]
pub struct Tracker {
    pub mode: Mode,
    /// The id of the client that gets the invalidations instead.
    pub redirect: Option<u64>,
    pub no_loop: bool,
    /// In order.
    pub prefixes: Vec<Vec<u8>>,
    /// `CLIENT CACHING` reverses the mode's default for the next command.
    pub exception: bool,
}

impl Tracker {
    /// What becomes of `current` by CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX prefix]...
    /// [BCAST] [OPTIN] [OPTOUT] [NOLOOP]
    pub fn switch(
        current: Option<&Tracker>,
        arguments: &[&[u8]],
        is_client: impl Fn(u64) -> bool,
    ) -> Result<Option<Tracker>, String> {
        let (mut words, mut new, mut modes) = (arguments.iter(), Tracker::default(), Vec::new());
        let switch = words.next().ok_or(SYNTAX)?;
        while let Some(word) = words.next() {
            match &word.to_ascii_uppercase()[..] {
                b"REDIRECT" => {
                    let id = words.next().ok_or(SYNTAX)?;
                    if new.redirect.is_some() {
                        return Err(
                            "ERR A client can only redirect to a single other client".into()
                        );
                    }
                    let id = parse_i64(id).ok_or("ERR value is not an integer or out of range")?;
                    if !is_client(id as u64) {
                        return Err("ERR The client ID you want redirect to does not exist".into());
                    }
                    new.redirect = Some(id as u64);
                }
                b"PREFIX" => new.prefixes.push(words.next().ok_or(SYNTAX)?.to_vec()),
                b"BCAST" => modes.push(Mode::Broadcast),
                b"OPTIN" => modes.push(Mode::OptIn),
                b"OPTOUT" => modes.push(Mode::OptOut),
                b"NOLOOP" => new.no_loop = true,
                _ => return Err(SYNTAX.into()),
            }
        }
        match &switch.to_ascii_uppercase()[..] {
            b"ON" => {}
            b"OFF" => return Ok(None),
            _ => return Err(SYNTAX.into()),
        }
        new.mode = choose_mode(&modes, current.map(|old| old.mode), !new.prefixes.is_empty())?;
        let old = current.map_or(&[][..], |old| &old.prefixes);
        check_overlaps(&new.prefixes, old)?;
        let has_every_key = old.iter().any(Vec::is_empty);
        if new.mode == Mode::Broadcast && new.prefixes.is_empty() && !has_every_key {
            new.prefixes.push(Vec::new());
        }
        new.prefixes.extend_from_slice(old);
        new.prefixes.sort();
        Ok(Some(new))
    }

    /// CLIENT CACHING YES | NO
    pub fn make_exception(tracker: Option<&mut Tracker>, word: &[u8]) -> Result<(), &'static str> {
        let tracker = tracker.ok_or(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        )?;
        match (&word.to_ascii_uppercase()[..], tracker.mode) {
            (b"YES", Mode::OptIn) | (b"NO", Mode::OptOut) => {
                tracker.exception = true;
                Ok(())
            }
            (b"YES", _) => {
                Err("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
            }
            (b"NO", _) => {
                Err("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
            }
            _ => Err(SYNTAX),
        }
    }

    /// Whether an exception is still in force after this command.
    #[inline]
    pub fn exception_outlasts(spec: &Spec) -> bool {
        matches!(spec.id, CommandId::Multi | CommandId::Asking) || spec.name.starts_with("client|")
    }

    /// Where invalidations go: -1 for nowhere, 0 for the client itself, or another's id.
    pub fn redirection(tracker: Option<&Tracker>) -> i64 {
        tracker.map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)
    }

    /// CLIENT TRACKINGINFO
    pub fn describe(tracker: Option<&Tracker>, is_client: impl Fn(u64) -> bool, reply: &mut Reply) {
        let off = Tracker::default();
        let Tracker { mode, redirect, no_loop, prefixes, exception } = tracker.unwrap_or(&off);
        let flags = [
            (tracker.is_none(), "off"),
            (tracker.is_some(), "on"),
            (*mode == Mode::Broadcast, "bcast"),
            (*mode == Mode::OptIn, "optin"),
            (*mode == Mode::OptIn && *exception, "caching-yes"),
            (*mode == Mode::OptOut, "optout"),
            (*mode == Mode::OptOut && *exception, "caching-no"),
            (*no_loop, "noloop"),
            (redirect.is_some_and(|id| !is_client(id)), "broken_redirect"),
        ];
        reply.map(3);
        reply.bulk("flags");
        reply.set(flags.iter().filter(|(on, _)| *on).count());
        flags.iter().filter(|(on, _)| *on).for_each(|(_, flag)| reply.bulk(flag));
        reply.bulk("redirect");
        reply.integer(Tracker::redirection(tracker));
        reply.bulk("prefixes");
        reply.bulks(prefixes);
    }
}

/// Tells a client that a key has changed or, with `None`, that any may have. In RESP2 only a
/// subscriber to whom it is redirected can be told, as `takes_messages` says.
pub fn write_invalidation(reply: &mut Reply, takes_messages: bool, key: Option<&[u8]>) {
    if reply.is_resp3() {
        reply.push(2);
        reply.bulk("invalidate");
    } else if takes_messages {
        reply.array(3);
        reply.bulk("message");
        reply.bulk("__redis__:invalidate");
    } else {
        return;
    }
    match key {
        Some(key) => reply.bulks([key]),
        None => reply.null(),
    }
}

/// Tells a client that the one to whom it redirects is gone.
pub fn write_broken_redirection(reply: &mut Reply, id: u64) {
    if reply.is_resp3() {
        reply.push(2);
        reply.bulk("tracking-redir-broken");
        reply.integer(id as i64);
    }
}

fn choose_mode(asked: &[Mode], current: Option<Mode>, has_prefixes: bool) -> Result<Mode, String> {
    const RESTART: &str =
        "before disabling tracking for this client, and then re-enabling it with a different mode.";
    let [broadcast, opt_in, opt_out] =
        [Mode::Broadcast, Mode::OptIn, Mode::OptOut].map(|mode| asked.contains(&mode));
    if has_prefixes && !broadcast {
        Err("ERR PREFIX option requires BCAST mode to be enabled".into())
    } else if current.is_some_and(|current| (current == Mode::Broadcast) != broadcast) {
        Err(format!("ERR You can't switch BCAST mode on/off {RESTART}"))
    } else if broadcast && (opt_in || opt_out) {
        Err("ERR OPTIN and OPTOUT are not compatible with BCAST".into())
    } else if opt_in && opt_out {
        Err("ERR You can't use both OPTIN and OPTOUT".into())
    } else if (opt_in && current == Some(Mode::OptOut)) || (opt_out && current == Some(Mode::OptIn))
    {
        Err(format!("ERR You can't switch OPTIN/OPTOUT mode {RESTART}"))
    } else {
        Ok(asked.first().copied().unwrap_or_default())
    }
}

fn check_overlaps(new: &[Vec<u8>], old: &[Vec<u8>]) -> Result<(), String> {
    // Once sorted, a prefix is directly followed by all those that start with it.
    let mut sorted: Vec<(&Vec<u8>, usize)> = new.iter().chain(old).zip(0..).collect();
    sorted.sort_unstable();
    let mut sorted = sorted.into_iter();
    let Some(mut stem) = sorted.next() else { return Ok(()) };
    for next in sorted {
        if !next.0.starts_with(stem.0) {
            stem = next;
        } else if stem.1.min(next.1) < new.len() {
            let (first, second) = if stem.1 < next.1 { (stem, next) } else { (next, stem) };
            let which = if second.1 < new.len() { "another provided" } else { "an existing" };
            let (prefix, other) =
                (String::from_utf8_lossy(first.0), String::from_utf8_lossy(second.0));
            let rule = "Prefixes for a single client must not overlap.";
            return Err(format!(
                "ERR Prefix '{prefix}' overlaps with {which} prefix '{other}'. {rule}"
            ));
        }
    }
    Ok(())
}
