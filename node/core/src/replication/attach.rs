//! The commands with which a replica attaches, and says how far it is.

use slotwise_engine::{Args, Error, Outcome};

use super::Replication;
use super::replica::{Replica, ReplicaState};
use crate::offset::Offset;
use crate::session::{Kind, Session, Sessions};

impl Replication {
    /// PSYNC id offset, and SYNC, which has no arguments
    pub fn attach(&mut self, session: &mut Session, args: &mut Args) -> Outcome {
        if !self.is_primary() && !self.link_is_up() {
            return Err("NOMASTERLINK Can't SYNC while not connected with my master".into());
        }
        session.reply.set_limit(usize::MAX);
        let (is_legacy, mut state) = (args.is_empty(), ReplicaState::AwaitingSnapshot);
        if !is_legacy {
            // The protocol names the first byte that the replica lacks, counting from one.
            let (id, offset) = (args.bytes()?, args.integer()?.saturating_sub(1));
            let place = u64::try_from(offset).ok().map(Offset);
            if place.and_then(|place| self.continue_history(session, id, place)).is_some() {
                state = ReplicaState::Online;
                self.syncs.partial += 1;
            } else if id != b"?" {
                self.syncs.partial_refused += 1;
                tracing::debug!(
                    "a replica cannot continue {} from offset {offset}: this history is {} at {}, \
                     its backlog has {} bytes, and it branched from {:?}",
                    id.escape_ascii(),
                    self.id,
                    self.published,
                    self.backlog_len(),
                    self.previous
                );
            }
        }
        let is_full = matches!(state, ReplicaState::AwaitingSnapshot);
        self.syncs.full += u64::from(is_full);
        tracing::info!(
            replica = session.address(),
            "starting a {} sync",
            if is_full { "full" } else { "partial" }
        );
        let mut handshake = session.handshake.clone();
        handshake.ip =
            handshake.ip.or_else(|| session.endpoints.map(|it| it.peer.ip().to_string()));
        session.become_replica();
        self.keep_history();
        self.replicas.push(Replica {
            session: session.id,
            handshake,
            state,
            is_legacy,
            withheld: Vec::new(),
            acknowledged: None,
            durable: Offset::ZERO,
            last_heard: self.clock.now(),
        });
        Ok(())
    }

    /// Sends what a replica has missed since `offset` of the history `id`, if that is still here.
    fn continue_history(&self, session: &mut Session, id: &[u8], offset: Offset) -> Option<()> {
        let is_ancestor =
            |(previous, end): &(String, Offset)| previous.as_bytes() == id && offset <= *end;
        (self.id.as_bytes() == id || self.previous.as_ref().is_some_and(is_ancestor))
            .then_some(())?;
        let missed = self.backlog.as_ref()?.tail(self.published.since(offset)?)?;
        session.reply.simple(format!("CONTINUE {}", self.id));
        missed.for_each(|bytes| session.reply.raw(bytes));
        Some(())
    }

    /// REPLCONF <option value>...
    pub fn configure_link(
        &mut self,
        sessions: &mut Sessions,
        session: &mut Session,
        args: &mut Args,
        has_secret: bool,
    ) -> Outcome {
        let pairs = args.pairs().ok_or(Error::SYNTAX)?;

        for [option, value] in pairs {
            let (handshake, text) = (&mut session.handshake, String::from_utf8_lossy(value));
            let is_word = text.len() < 256
                && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',');
            match &option.to_ascii_lowercase()[..] {
                b"listening-port" => handshake.port = text.parse().or(Err(Error::NOT_INTEGER))?,
                b"ip-address" if is_word => handshake.ip = Some(text.into_owned()),
                // The acknowledgements of the process named here count towards durability.
                b"slotwise-process" if session.user.is_some() && has_secret => {
                    return Err(
                        "NOPERM Only a replica that signed in with the cluster secret is a member"
                            .into(),
                    );
                }
                b"slotwise-process" => handshake.process = text.parse().ok(),
                b"rdb-only" => handshake.snapshot_only = text == "1",
                b"rdb-filter-only" if text.eq_ignore_ascii_case("functions") => {
                    handshake.functions_only = true
                }
                // Valkey chooses a format by it. Ours suits every version that has our types.
                b"version" => {}
                b"capa" => {
                    handshake.is_observer |= text == "slotwise-observer";
                    handshake.feeds_standby |= text == "slotwise-standby-feed";
                    handshake.takes_marker |= text.eq_ignore_ascii_case("eof");
                    handshake.takes_interleaving |= text == "slotwise-interleaving";
                }
                b"ack" => {
                    let durable = pairs.get(1).and_then(|[_, durable]| Offset::parse(durable));
                    if let Some(offset) = Offset::parse(value) {
                        self.note_acknowledgement(
                            sessions,
                            session,
                            offset,
                            durable.unwrap_or_default(),
                        );
                    }
                    return Ok(());
                }
                b"getack" => {
                    if session.kind == Kind::Replay {
                        self.note_ack_request();
                    }
                    return Ok(());
                }
                _ => {
                    return Err(format!(
                        "ERR Unrecognized REPLCONF option: {}",
                        String::from_utf8_lossy(option)
                    )
                    .into());
                }
            }
        }
        session.reply.ok();
        Ok(())
    }

    fn note_acknowledgement(
        &mut self,
        sessions: &mut Sessions,
        session: &Session,
        offset: Offset,
        durable: Offset,
    ) {
        let Some(replica) = self.replicas.iter_mut().find(|replica| replica.session == session.id)
        else {
            return;
        };
        if let ReplicaState::Confirming = replica.state {
            replica.state = ReplicaState::Online;
            let withheld = std::mem::take(&mut replica.withheld);
            // After this command, whose own output is discarded.
            sessions.deliver(session.id, move |session| session.reply.raw(&withheld));
        }
        if matches!(replica.state, ReplicaState::Online) && !replica.handshake.is_observer {
            (replica.acknowledged, replica.durable) =
                (replica.acknowledged.max(Some(offset)), durable);
            replica.last_heard = self.clock.now();
        }
    }
}
