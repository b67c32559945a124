//! What a node does for a router's connections; [`slotwise_wire::resp::routed`] has the terms.

use slotwise_engine::{Args, Error, Outcome};
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::resp::routed::{Limits, Notice, REFUSED};
use slotwise_wire::slot::{Slot, crc};

use super::Cluster;
use super::routing::{Command, Data};
use crate::refusal::RoutingCode::{Ask, CrossSlot, TryAgain};
use crate::refusal::{LOADING, Refusal};
use crate::session::{Routed, Session};

const USES_DATA: Flags =
    Flags::WRITE.union(Flags::READONLY).union(Flags::MAY_REPLICATE).union(Flags::BLOCKING);

const LONGEST_SENDER: usize = 256;

const OUT_OF_TURN: Refusal = Refusal::Routing(
    TryAgain,
    Error::fixed("TRYAGAIN An earlier command on this key was turned away"),
);
const NOT_HERE: Refusal =
    Refusal::Routing(TryAgain, Error::fixed("TRYAGAIN This node does not serve that now"));
const PAUSED: Refusal = Refusal::Routing(TryAgain, Error::fixed("TRYAGAIN Writes are paused"));

/// The `ROUTED` option of `HELLO`, which comes last: `ROUTED [NOTICES] [COLOCATE prefix]...`
pub fn greet_router(
    session: &mut Session,
    args: &mut Args,
    limits: Limits,
    wants_senders: bool,
) -> Outcome {
    let routed = session.routed.get_or_insert_default();
    if args.is_empty() {
        routed.refused.clear();
        routed.refuses_all = false;
    }
    if args.accept("NOTICES") {
        routed.takes_notices = true;
        Notice::Limits(limits).write(&mut session.reply);
        Notice::WantsSenders(wants_senders).write(&mut session.reply);
    }
    while args.accept("COLOCATE") {
        routed.colocation = routed.colocation.with(args.bytes()?).or(Err(Error::SYNTAX))?;
    }
    args.finish()
}

/// `HELLO version ROUTED SENDER description`, which comes with nearly every command while
/// it is wanted, and so has a short reply.
pub fn note_sender(session: &mut Session, description: &[u8]) -> Outcome {
    let is_text = description.iter().all(|byte| (b' '..=b'~').contains(byte));
    if description.len() > LONGEST_SENDER || !is_text {
        return Err(Error::SYNTAX);
    }
    session.sender = Some([description, b" via=", session.address().as_bytes()].concat().into());
    session.reply.ok();
    Ok(())
}

/// Turns a write away during a pause, where it would hold up all that shares its link.
#[cold]
pub fn turn_away_paused(session: &mut Session, spec: &Spec, argv: &[&[u8]]) -> Refusal {
    turn_away(session, spec, argv, true);
    PAUSED
}

/// With `stops_all`, no later command may overtake this one, whatever its keys.
#[cold]
fn turn_away(session: &mut Session, spec: &Spec, argv: &[&[u8]], stops_all: bool) {
    let keys = checksums(session, spec, argv);
    let routed = session.routed.get_or_insert_default();
    routed.refused.extend(keys);
    routed.refuses_all |= stops_all;
    session.reply.raw(REFUSED);
}

impl Cluster {
    /// [`Cluster::route`] for a router, which may not overtake what it has yet to resend.
    #[inline]
    pub fn route_in_order(
        &self,
        data: Data,
        session: &mut Session,
        command: Command,
    ) -> Result<(), Refusal> {
        let Command { spec, argv, flags } = command;
        let is_out_of_turn = |session: &Session| {
            let Some(Routed { refused, refuses_all, .. }) = &session.routed else { return false };
            let shares_key =
                || checksums(session, spec, argv).iter().any(|it| refused.contains(it));
            (*refuses_all && (flags.intersects(USES_DATA) || spec.has_keys()))
                || (!refused.is_empty() && shares_key())
        };
        let routed = match spec.id {
            CommandId::Scan => self.route_scan(session, argv[1]),
            _ if self.serves_plainly(data.db, session, spec, argv) => Ok(()),
            _ => self.route(data, session, command),
        };
        let refusal = match routed {
            Ok(()) if data.replication_id.is_none() && !flags.contains(Flags::LOADING) => {
                LOADING.into()
            }
            Ok(()) if !self.is_primary() && needs_primary(session, spec, flags) => NOT_HERE,
            Ok(()) if is_out_of_turn(session) => {
                turn_away(session, spec, argv, false);
                return Err(OUT_OF_TURN);
            }
            Err(refusal @ Refusal::Routing(code, _)) if code != CrossSlot => refusal,
            routed => return routed,
        };
        // A whole database keeps the order of all commands. But while its keys are on two nodes,
        // `ASK` is so frequent that the commands for those still here would hardly get a turn.
        let is_whole = data.db.home(session.database).is_some();
        turn_away(session, spec, argv, is_whole && !matches!(refusal, Refusal::Routing(Ask, _)));
        Err(refusal)
    }

    /// A router's client knows of no shards, so its script may not run a command such as `KEYS`
    /// on a part of the keys.
    pub fn admit_covering_call(
        &self,
        session: &Session,
        spec: &Spec,
        routed_slot: Option<Slot>,
    ) -> Outcome {
        let home = self.databases().home(session.database);
        let has_all = |slot: Slot| match self.owns(slot) {
            true => !self.is_migrating(slot),
            false => routed_slot == Some(slot) && session.asking && self.view().is_importing(slot),
        };
        let is_complete = match home.filter(|_| spec.id != CommandId::Flushall) {
            Some(home) => has_all(home) && !self.moves.is_held(home),
            None => self.shard.has_every_slot() && self.topology.migrations.is_empty(),
        };
        is_complete.then_some(()).ok_or_else(|| {
            Error::new(format_args!(
                "ERR '{}' in this script would reach only one shard. Send it outside the script, \
                 or use a whole database",
                spec.name
            ))
        })
    }

    fn route_scan(&self, session: &Session, cursor: &[u8]) -> Result<(), Refusal> {
        let cursor = self.scan_cursor(session, cursor)?;
        let slot = cursor.slot;
        let is_ours = self.is_ours_for(session, slot);
        if !(is_ours && self.is_serving()) || self.moves.is_held(slot) {
            return Err(NOT_HERE);
        }
        match self.view().target_of(slot) {
            Some(target) if cursor.is_on_target => {
                Err(self.redirection(session.caller(), Ask, slot, target))
            }
            _ => Ok(()),
        }
    }
}

/// Routing lets a replica answer a command without keys, but the router meant the shard's primary.
fn needs_primary(session: &Session, spec: &Spec, flags: Flags) -> bool {
    !session.reads_replicas && flags.intersects(USES_DATA) && spec.id != CommandId::Publish
}

/// Of the keys of a command, or for `EXEC` of its transaction.
#[cold]
fn checksums(session: &Session, spec: &Spec, argv: &[&[u8]]) -> Vec<u16> {
    let of = |spec: &Spec, argv: &[&[u8]]| -> Vec<u16> {
        spec.key_positions(argv).map(|at| crc(argv[at])).collect()
    };
    let queued = session.transaction.iter().flat_map(|transaction| transaction.commands().iter());
    let queued = queued.flat_map(|(spec, argv)| of(spec, &argv));
    queued.chain(of(spec, argv)).collect()
}
