//! The commands that set tracking up.

use slotwise_engine::{Args, Error, Outcome};

use super::Tracking;
use crate::session::{Session, SessionId, Sessions, Tracker, TrackingMode as Mode};

impl Tracking {
    /// CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]
    pub fn switch(
        &mut self,
        sessions: &Sessions,
        session: &mut Session,
        args: &mut Args,
    ) -> Outcome {
        let (switch, mut new, mut modes) = (args.keyword(), Tracker::default(), Vec::new());
        while let Some(word) = args.keyword() {
            match &*word {
                b"REDIRECT" if new.redirect.is_some() => {
                    return Err("ERR A client can only redirect to a single other client".into());
                }
                b"REDIRECT" => {
                    let target =
                        Some(SessionId(args.integer()? as u64)).filter(|&id| sessions.contains(id));
                    new.redirect = Some(
                        target.ok_or("ERR The client ID you want redirect to does not exist")?,
                    );
                }
                b"PREFIX" => new.prefixes.push(args.bytes()?.to_vec()),
                b"BCAST" => modes.push(Mode::Broadcast),
                b"OPTIN" => modes.push(Mode::OptIn),
                b"OPTOUT" => modes.push(Mode::OptOut),
                b"NOLOOP" => new.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        match switch.as_deref() {
            Some(b"OFF") => self.stop(session),
            Some(b"ON") => {
                new.mode = choose_mode(
                    &modes,
                    session.tracker.as_ref().map(|old| old.mode),
                    !new.prefixes.is_empty(),
                )?;
                let old = session.tracker.as_ref().map_or(&[][..], |old| &old.prefixes);
                check_overlaps(&new.prefixes, old)?;
                let has_every_key = old.iter().any(Vec::is_empty);
                if new.mode == Mode::Broadcast && new.prefixes.is_empty() && !has_every_key {
                    new.prefixes.push(Vec::new());
                }
                self.broadcasts
                    .extend(new.prefixes.iter().map(|prefix| (prefix.clone(), session.id)));
                new.prefixes.extend_from_slice(old);
                new.prefixes.sort();
                self.trackers.insert(session.id, new.clone());
                session.tracker = Some(new);
            }
            _ => return Err(Error::SYNTAX),
        }
        session.reply.ok();
        Ok(())
    }
}

fn choose_mode(asked: &[Mode], current: Option<Mode>, has_prefixes: bool) -> Result<Mode, Error> {
    const RESTART: &str =
        "before disabling tracking for this client, and then re-enabling it with a different mode.";
    let [broadcast, opt_in, opt_out] =
        [Mode::Broadcast, Mode::OptIn, Mode::OptOut].map(|mode| asked.contains(&mode));
    if has_prefixes && !broadcast {
        Err("ERR PREFIX option requires BCAST mode to be enabled".into())
    } else if current.is_some_and(|current| (current == Mode::Broadcast) != broadcast) {
        Err(format!("ERR You can't switch BCAST mode on/off {RESTART}").into())
    } else if broadcast && (opt_in || opt_out) {
        Err("ERR OPTIN and OPTOUT are not compatible with BCAST".into())
    } else if opt_in && opt_out {
        Err("ERR You can't use both OPTIN and OPTOUT".into())
    } else if (opt_in && current == Some(Mode::OptOut)) || (opt_out && current == Some(Mode::OptIn))
    {
        Err(format!("ERR You can't switch OPTIN/OPTOUT mode {RESTART}").into())
    } else {
        Ok(asked.first().copied().unwrap_or_default())
    }
}

fn check_overlaps(new: &[Vec<u8>], old: &[Vec<u8>]) -> Outcome {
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
            )
            .into());
        }
    }
    Ok(())
}

/// CLIENT CACHING YES | NO
pub fn caching(session: &mut Session, args: &mut Args) -> Outcome {
    let tracker = session.tracker.as_mut().ok_or(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    )?;
    match (args.keyword().as_deref(), tracker.mode) {
        (Some(b"YES"), Mode::OptIn) | (Some(b"NO"), Mode::OptOut) => tracker.exception = true,
        (Some(b"YES"), _) => {
            return Err(
                "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
                    .into(),
            );
        }
        (Some(b"NO"), _) => {
            return Err(
                "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
                    .into(),
            );
        }
        _ => return Err(Error::SYNTAX),
    }
    session.reply.ok();
    Ok(())
}

/// CLIENT TRACKINGINFO
pub fn tracking_info(sessions: &Sessions, session: &mut Session) -> Outcome {
    let tracker = session.tracker.clone().unwrap_or_default();
    let flags = [
        (session.tracker.is_none(), "off"),
        (session.tracker.is_some(), "on"),
        (tracker.mode == Mode::Broadcast, "bcast"),
        (tracker.mode == Mode::OptIn, "optin"),
        (tracker.mode == Mode::OptIn && tracker.exception, "caching-yes"),
        (tracker.mode == Mode::OptOut, "optout"),
        (tracker.mode == Mode::OptOut && tracker.exception, "caching-no"),
        (tracker.no_loop, "noloop"),
        (tracker.redirect.is_some_and(|id| !sessions.contains(id)), "broken_redirect"),
    ];
    let redirection = session.redirection();
    let reply = &mut session.reply;
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.iter().filter(|(on, _)| *on).count());
    flags.iter().filter(|(on, _)| *on).for_each(|(_, flag)| reply.bulk(flag));
    reply.bulk("redirect");
    reply.integer(redirection);
    reply.bulk("prefixes");
    reply.bulks(&tracker.prefixes);
    Ok(())
}
