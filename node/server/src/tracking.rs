//! `CLIENT TRACKING`: telling clients when keys that they may have cached change.

use std::collections::BTreeMap;

use foldhash::HashMap;
use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::{CommandId, Spec};
use smallvec::SmallVec;

use crate::client::{Client, ClientId};
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;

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
    pub redirect: Option<ClientId>,
    no_loop: bool,
    prefixes: Vec<Vec<u8>>,
    /// `CLIENT CACHING` reverses the mode's default for the next command.
    exception: bool,
}

#[derive(Default)]
pub struct Tracking {
    trackers: HashMap<ClientId, Tracker>,
    /// Who has read each key since it last changed. It is a tree so that growing never stalls.
    readers: BTreeMap<Vec<u8>, SmallVec<[ClientId; 2]>>,
    broadcasts: Vec<(Vec<u8>, ClientId)>,
    /// The tracking client whose command is running.
    pub running: Option<ClientId>,
    /// The same client, if the keys that it reads now are to be remembered.
    pub reader: Option<ClientId>,
}

impl Tracking {
    pub fn is_empty(&self) -> bool {
        self.trackers.is_empty()
    }

    pub fn client_count(&self) -> usize {
        self.trackers.len()
    }

    pub fn key_count(&self) -> usize {
        self.readers.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.broadcasts.len()
    }

    /// Starts a top-level command.
    #[inline]
    pub fn begin(&mut self, client: &mut Client, spec: &Spec) {
        if let Some(tracker) = &mut client.tracker {
            let remembers = match tracker.mode {
                Mode::Default => true,
                Mode::OptIn => tracker.exception,
                Mode::OptOut => !tracker.exception,
                Mode::Broadcast => false,
            };
            tracker.exception &= spec.id == CommandId::Multi || spec.name.starts_with("client|");
            (self.running, self.reader) = (Some(client.id), remembers.then_some(client.id));
        }
    }

    #[inline]
    pub fn end(&mut self) {
        (self.running, self.reader) = (None, None);
    }
}

impl Node {
    /// Remembers the keys of a read-only command for [`Tracking::reader`].
    pub fn track_keys(&mut self, spec: &Spec, argv: &[&[u8]]) {
        // A read-only script's keys count when its commands read them.
        let reads_itself =
            spec.has_keys() && spec.group != slotwise_wire::command::Group::Scripting;
        let Some(id) = self.tracking.reader.filter(|_| reads_itself) else { return };
        // A key that this command found expired is news from before it.
        self.announce_events();
        for position in spec.key_positions(argv) {
            let readers = self.tracking.readers.entry(argv[position].to_vec()).or_default();
            if !readers.contains(&id) {
                // A key that never changes would otherwise remember every client that has gone.
                let trackers = &self.tracking.trackers;
                if readers.len() > 2 * trackers.len() {
                    readers.retain(|reader| trackers.contains_key(&*reader));
                }
                readers.push(id);
            }
        }
        let limit = self.config.tracking_table_max_keys;
        while limit > 0 && self.tracking.readers.len() > limit {
            let Some((key, readers)) = self.tracking.readers.pop_first() else { break };
            readers.into_iter().for_each(|id| self.send_invalidation(id, Some(&key)));
        }
    }

    pub fn invalidate(&mut self, key: &[u8]) {
        if self.tracking.is_empty() {
            return;
        }
        let mut interested = self.tracking.readers.remove(key).unwrap_or_default();
        let broadcasts = self.tracking.broadcasts.iter();
        interested
            .extend(broadcasts.filter(|(prefix, _)| key.starts_with(prefix)).map(|(_, id)| *id));
        for id in interested {
            let own_change = self.tracking.running == Some(id);
            if !(own_change
                && self.tracking.trackers.get(&id).is_some_and(|tracker| tracker.no_loop))
            {
                self.send_invalidation(id, Some(key));
            }
        }
    }

    pub fn invalidate_everything(&mut self) {
        self.tracking.readers.clear();
        for id in self.tracking.trackers.keys().copied().collect::<Vec<_>>() {
            self.send_invalidation(id, None);
        }
    }

    fn send_invalidation(&mut self, id: ClientId, key: Option<&[u8]>) {
        let Some(Tracker { redirect, .. }) = self.tracking.trackers.get(&id) else { return };
        if let Some(gone) = redirect.filter(|&target| !self.clients.contains(target)) {
            return self.clients.deliver(id, move |Client { reply, .. }| {
                if reply.is_resp3() {
                    reply.push(2);
                    reply.bulk("tracking-redir-broken");
                    reply.integer(gone.0 as i64);
                }
            });
        }
        let (key, redirected) = (key.map(<[u8]>::to_vec), redirect.is_some());
        self.clients.deliver(
            redirect.unwrap_or(id),
            move |Client { reply, subscribed, .. }| {
                if reply.is_resp3() {
                    reply.push(2);
                    reply.bulk("invalidate");
                } else if redirected && !subscribed.is_empty() {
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
            },
        );
    }

    pub fn stop_tracking(&mut self, client: &mut Client) {
        if client.tracker.take().is_some() {
            self.tracking.trackers.remove(&client.id);
            self.tracking.broadcasts.retain(|(_, id)| *id != client.id);
            if self.tracking.is_empty() {
                self.tracking.readers.clear();
            }
            self.refresh_interest();
        }
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::ClientCaching => caching,
        CommandId::ClientGetredir => getredir,
        CommandId::ClientTracking => tracking,
        CommandId::ClientTrackinginfo => trackinginfo,
        _ => return None,
    })
}

/// CLIENT TRACKING ON | OFF [REDIRECT id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]
fn tracking(Request { node, client, args, .. }: &mut Request) -> Outcome {
    let (switch, mut new, mut modes) = (args.keyword(), Tracker::default(), Vec::new());
    while let Some(word) = args.keyword() {
        match &*word {
            b"REDIRECT" if new.redirect.is_some() => {
                return Err("ERR A client can only redirect to a single other client".into());
            }
            b"REDIRECT" => {
                let target =
                    Some(ClientId(args.integer()? as u64)).filter(|&id| node.clients.contains(id));
                new.redirect =
                    Some(target.ok_or("ERR The client ID you want redirect to does not exist")?);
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
        Some(b"OFF") => node.stop_tracking(client),
        Some(b"ON") => {
            new.mode = choose_mode(
                &modes,
                client.tracker.as_ref().map(|old| old.mode),
                !new.prefixes.is_empty(),
            )?;
            let old = client.tracker.as_ref().map_or(&[][..], |old| &old.prefixes);
            check_overlaps(&new.prefixes, old)?;
            let has_every_key = old.iter().any(Vec::is_empty);
            if new.mode == Mode::Broadcast && new.prefixes.is_empty() && !has_every_key {
                new.prefixes.push(Vec::new());
            }
            node.tracking
                .broadcasts
                .extend(new.prefixes.iter().map(|prefix| (prefix.clone(), client.id)));
            new.prefixes.extend_from_slice(old);
            new.prefixes.sort();
            node.tracking.trackers.insert(client.id, new.clone());
            client.tracker = Some(new);
            node.refresh_interest();
        }
        _ => return Err(Error::SYNTAX),
    }
    client.reply.ok();
    Ok(())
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
fn caching(Request { client, args, .. }: &mut Request) -> Outcome {
    let tracker = client.tracker.as_mut().ok_or(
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
    client.reply.ok();
    Ok(())
}

impl Client {
    /// Where its invalidations go: -1 for nowhere, 0 for itself, or a client's id.
    pub fn redirection(&self) -> i64 {
        self.tracker.as_ref().map_or(-1, |tracker| tracker.redirect.map_or(0, |id| id.0 as i64))
    }
}

/// CLIENT GETREDIR
fn getredir(Request { client, .. }: &mut Request) -> Outcome {
    client.reply.integer(client.redirection());
    Ok(())
}

/// CLIENT TRACKINGINFO
fn trackinginfo(Request { node, client, .. }: &mut Request) -> Outcome {
    let tracker = client.tracker.clone().unwrap_or_default();
    let flags = [
        (client.tracker.is_none(), "off"),
        (client.tracker.is_some(), "on"),
        (tracker.mode == Mode::Broadcast, "bcast"),
        (tracker.mode == Mode::OptIn, "optin"),
        (tracker.mode == Mode::OptIn && tracker.exception, "caching-yes"),
        (tracker.mode == Mode::OptOut, "optout"),
        (tracker.mode == Mode::OptOut && tracker.exception, "caching-no"),
        (tracker.no_loop, "noloop"),
        (tracker.redirect.is_some_and(|id| !node.clients.contains(id)), "broken_redirect"),
    ];
    let redirection = client.redirection();
    let reply = &mut client.reply;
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
