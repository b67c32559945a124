//! The sink that repeats one primary's changes on the target.
//!
//! A command is repeated where that is certain to give the same result. Where it is not (keys in
//! several slots, a failover or redirection, a key that may have expired on the way, a command that
//! an earlier run may have repeated already), its keys are copied afresh, and the commands that the
//! copy contains are passed over.

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use slotwise_wire::command::{CommandId, Group, Spec, resolve};
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::{Slot, SlotSet};

use super::claims::LinkId;
use super::copy::{Copier, overwrite};
use super::idempotent::plain_forms;
use super::{MAKE_IT_A_MIRROR, Mirror};
use crate::follow::{Change, Place, Setback, Sink};
use crate::selection::Selection;
use crate::servers::{Request, Servers, Unreachable};
use crate::snapshot;
use crate::survey::Mark;
use crate::sweep::Census;
use crate::target::Target;

const COPIES_AT_ONCE: usize = 100;
/// Slots that arrive one after another are fetched with one snapshot.
const CALM: Duration = Duration::from_millis(500);

/// A database of the source, and a name in it.
type Key = (u64, Vec<u8>);

struct Repeat {
    request: Request,
    slot: Slot,
    keys: Vec<Key>,
    /// An answer of 0 or nil means that a key has expired here too early.
    must_have_effect: bool,
}

pub struct Applier {
    mirror: Arc<Mirror>,
    id: LinkId,
    target: Target,
    /// The one that the changes lead up to, and since when the primary has held the same slots.
    mark: Option<(Mark, Instant)>,
    copier: Option<Copier>,
    /// Those of our claim, as of the last look.
    slots: SlotSet,
    offset: u64,
    /// An earlier run may have got this far.
    doubtful_until: Option<u64>,
    batch: Vec<Repeat>,
    to_copy: BTreeSet<Key>,
    /// Keys that were copied at a later offset than the stream has reached, and in which history.
    ahead: HashMap<Key, u64>,
    copied_from: String,
}

fn afresh(reason: impl Into<Error>) -> Error {
    reason.into().context(Setback::NeedsSnapshot)
}

impl Sink for Applier {
    fn recall(&mut self, mark: &Mark) -> Option<Place> {
        let place = self.mirror.claims.inherit(self.id, &mark.stream.as_ref()?.history)?;
        self.doubtful_until = Some(u64::MAX);
        Some(place)
    }

    fn resume(&mut self, mark: &Mark) -> Result<()> {
        let stream = mark.stream.as_ref();
        if self.doubtful_until == Some(u64::MAX) {
            self.doubtful_until = stream.map(|it| it.offset);
        }
        self.copier = None;
        match self.ahead.is_empty() || stream.is_some_and(|it| it.history == self.copied_from) {
            true => Ok(()),
            false => Err(afresh(anyhow!("its failover may have lost writes that were copied"))),
        }
    }

    fn load(&mut self, snapshot: &mut dyn BufRead, slots: SlotSet) -> Result<u64> {
        let Mirror { claims, progress, selection, source, .. } = &*self.mirror.clone();
        let mut census = claims.has_written(&slots).then(Census::new).transpose()?;
        ensure!(
            census.is_none() || self.mirror.may_delete(),
            "a new snapshot is needed, but keys that the source has deleted cannot be told from \
             the target's own; {MAKE_IT_A_MIRROR}"
        );
        (self.doubtful_until, self.copier, self.ahead) = Default::default();
        let _loading = claims.take(self.id, &slots, progress);
        let (selection, target) =
            (Selection { slots: Some(slots), ..selection.clone() }, &mut self.target);
        let loaded = snapshot::load(snapshot, target, &selection, census.as_mut(), progress);
        let mut reader = None;
        let is_elsewhere = |database, key: &[u8]| {
            let reader = match &mut reader {
                Some(reader) => reader,
                none => none.insert(Servers::reach(source).map_err(afresh)?),
            };
            Ok(reader.have(database, [key])?[0])
        };
        let swept = |summary: snapshot::Summary| {
            census.map_or(Ok(()), |it| it.sweep(target, &selection, progress, is_elsewhere))?;
            Ok(summary.stream_database)
        };
        loaded.and_then(swept).map_err(|error| self.soften(error))
    }

    fn expect(&mut self, mark: &Mark) {
        let since = self.mark.take().filter(|(last, _)| last.holding == mark.holding);
        self.mark = Some((mark.clone(), since.map_or(mark.began, |(_, since)| since)));
        self.mirror.claims.amend(self.id, |claim| claim.slots.keep_only(&mark.holding.settled()));
        self.slots = self.mirror.claims.slots_of(self.id);
    }

    fn take(&mut self, Change { spec, argv, place, .. }: Change, _: &Mark) -> Result<()> {
        use CommandId::*;
        self.offset = place.offset;
        let (database, selection) = (place.database, &self.mirror.selection);
        let number = |word: &[u8]| parse_i64(word).map_or(database, |it| it as u64);
        let is_taken = |database: u64| selection.destination(database).is_some();
        let resets = match spec.id {
            Flushall | CommandId::ClusterFlushslot => true,
            Flushdb => is_taken(database),
            Swapdb => argv[1..].iter().any(|word| is_taken(number(word))),
            _ => false,
        };
        let other_database = || argv[3..].windows(2).find(|it| it[0].eq_ignore_ascii_case(b"db"));
        match spec.id {
            _ if resets => return Err(afresh(anyhow!("it ran {}", spec.name.to_uppercase()))),
            Select | Multi | Exec | Swapdb | Flushdb => return Ok(()),
            id if spec.group == Group::Scripting && !spec.has_keys() => {
                return self.share_code(id, argv).map_err(|error| self.soften(error));
            }
            Move => [database, number(argv[2])]
                .into_iter()
                .for_each(|it| self.want_copy((it, argv[1].into()))),
            Copy => self
                .want_copy((other_database().map_or(database, |it| number(it[1])), argv[2].into())),
            // One at a time, they need not share a slot.
            Del | Unlink => {
                argv[1..].iter().try_for_each(|key| self.repeat(database, spec, &[argv[0], key]))?
            }
            Mset | Msetnx => argv[1..].chunks_exact(2).try_for_each(|pair| {
                let set = [b"SET", pair[0], pair[1]];
                self.repeat(database, resolve(&set)?, &set)
            })?,
            Xadd => match plain_forms(argv) {
                Some(commands) => commands.iter().try_for_each(|command| {
                    let words = Vec::from_iter(command.iter().map(Vec::as_slice));
                    self.repeat(database, resolve(&words)?, &words)
                })?,
                None => self.repeat(database, spec, argv)?,
            },
            _ => self.repeat(database, spec, argv)?,
        }
        self.mirror.progress.changes.add(1);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let mirror = self.mirror.clone();
        let (slots, _turn) = mirror.claims.turn_of(self.id);
        let mut batch = std::mem::take(&mut self.batch);
        batch.retain(|it| slots.contains(it.slot));
        let replies =
            self.target.servers.attempt(&Vec::from_iter(batch.iter().map(|it| &it.request)));
        let has_failed = |(repeat, reply): &(&Repeat, &Option<Frame>)| match reply {
            None | Some(Frame::Error(_)) => true,
            Some(reply) => {
                repeat.must_have_effect && matches!(reply, Frame::Integer(0) | Frame::Null)
            }
        };
        let failed = Vec::from_iter(batch.iter().zip(&replies).filter(has_failed));
        // A failed command may have led astray any that shares a key with another.
        let related = batch.iter().filter(|it| it.keys.len() > 1 && !failed.is_empty());
        let astray = failed.iter().map(|(repeat, _)| *repeat).chain(related);
        self.to_copy.extend(astray.flat_map(|it| it.keys.iter().cloned()));
        self.slots = slots;
        let copied = self.copy_wanted();
        self.ahead.retain(|_, offset| *offset > self.offset);
        copied
    }

    fn reach(&mut self, mark: &Mark, place: &Place) -> Result<bool> {
        let claims = &self.mirror.claims;
        self.ahead.retain(|_, offset| *offset > place.offset);
        claims.amend(self.id, |claim| claim.place = Some(place.clone()));
        let slots = claims.slots_of(self.id);
        let is_calm = self.mark.as_ref().is_some_and(|(_, since)| mark.began >= *since + CALM);
        if is_calm && !slots.includes(&mark.holding.settled()) {
            return Err(afresh(anyhow!("it has slots that the target does not have from it")));
        }
        Ok(mark.holding.is_at_rest() && slots.includes(&mark.holding.owned))
    }
}

impl Applier {
    pub fn new(mirror: Arc<Mirror>) -> Result<Applier> {
        Ok(Applier {
            id: mirror.claims.new_link(),
            target: mirror.reach_target()?,
            mirror,
            mark: None,
            copier: None,
            slots: SlotSet::default(),
            offset: 0,
            doubtful_until: None,
            batch: Vec::new(),
            to_copy: BTreeSet::new(),
            ahead: HashMap::new(),
            copied_from: String::new(),
        })
    }

    /// A target that is down for a while ends no standby.
    fn soften(&self, error: Error) -> Error {
        if error.is::<Unreachable>() && self.mirror.may_delete() { afresh(error) } else { error }
    }

    /// Each primary of a source reports the same change, so it must be harmless to make it again.
    fn share_code(&mut self, id: CommandId, argv: &[&[u8]]) -> Result<()> {
        let flushes = id == CommandId::FunctionFlush
            || (id == CommandId::FunctionRestore
                && argv[3..].iter().any(|it| it.eq_ignore_ascii_case(b"flush")));
        match (id, argv) {
            _ if flushes && self.mirror.is_declared => self.target.broadcast(argv),
            _ if flushes => {
                bail!(
                    "the source ran FUNCTION FLUSH, which would take the target's own libraries too; see --mirror"
                )
            }
            (CommandId::FunctionLoad, &[.., code]) => {
                self.target.broadcast(&[b"FUNCTION", b"LOAD", b"REPLACE", code])
            }
            (CommandId::FunctionRestore, &[_, _, payload, ..]) => {
                self.target.broadcast(&[b"FUNCTION", b"RESTORE", payload, b"REPLACE"])
            }
            // The target's own scripts would go too, and spare ones do no harm.
            (CommandId::ScriptFlush, _) => Ok(()),
            _ => self.target.broadcast(argv),
        }
    }

    fn is_in_copy(&self, key: &Key) -> bool {
        self.ahead.get(key).is_some_and(|&at| at >= self.offset)
    }

    fn want_copy(&mut self, key: Key) {
        if !self.is_in_copy(&key) {
            self.to_copy.insert(key);
        }
    }

    fn repeat(&mut self, database: u64, spec: &Spec, argv: &[&[u8]]) -> Result<()> {
        use CommandId::*;
        let Some(destination) = self.mirror.selection.destination(database) else { return Ok(()) };
        self.target.require_database(destination)?;
        let keys = Vec::from_iter(spec.key_positions(argv).map(|at| (database, argv[at].to_vec())));
        let name = spec.name;
        let (_, first) =
            keys.first().with_context(|| format!("the source ran {name}, which names no key"))?;
        let (Target { naming, servers, .. }, route) = (&self.target, (database, destination));
        let slot = naming.source_slot(database, first);
        let slots_of = |key: &[u8]| {
            (
                naming.source_slot(database, key),
                servers.slot_of(destination, &naming.key(route, key)),
            )
        };
        let is_passed_on = matches!(spec.id, Lmove | Rpoplpush | Smove | Rename | Renamenx);
        let is_arithmetic = matches!(spec.id, JsonNumincrby | JsonNummultby | JsonNumpowby);
        // A command that reads a key, or puts off a field's deadline, may find that expired here.
        let is_safe = (keys.len() == 1
            || (is_passed_on && slots_of(first) == slots_of(&keys[1].1)))
            && !matches!(spec.id, Hpexpireat | Hpersist)
            && (self.mirror.computes_alike || !is_arithmetic)
            && self.doubtful_until < Some(self.offset)
            && keys.iter().all(|key| !self.is_in_copy(key) && !self.to_copy.contains(key));
        if !is_safe {
            keys.into_iter().for_each(|key| self.want_copy(key));
        } else if self.slots.contains(slot) {
            let mut words = naming.command(route, spec, argv);
            // A key that has expired here is missing, or has come back without a deadline.
            if spec.id == Pexpireat {
                words.splice(3.., [b"XX"[..].into()]);
            }
            let request = Request::new((destination, &naming.key(route, first)), &words);
            let must_have_effect = is_passed_on || matches!(spec.id, Pexpireat | Persist);
            self.batch.push(Repeat { request, slot, keys, must_have_effect });
        }
        Ok(())
    }

    fn copy_wanted(&mut self) -> Result<()> {
        let (naming, selection) = (&self.target.naming, &self.mirror.selection);
        let is_ours = |(database, key): &Key| {
            selection.destination(*database).is_some()
                && self.slots.contains(naming.source_slot(*database, key))
        };
        let keys = Vec::from_iter(std::mem::take(&mut self.to_copy).into_iter().filter(is_ours));
        for keys in keys.chunk_by(|one, other| one.0 == other.0) {
            let names = Vec::from_iter(keys.iter().map(|it| &it.1[..]));
            names.chunks(COPIES_AT_ONCE).try_for_each(|names| self.copy(keys[0].0, names))?;
        }
        Ok(())
    }

    /// Copies keys as they are now, and notes where in the stream that is.
    fn copy(&mut self, database: u64, keys: &[&[u8]]) -> Result<()> {
        let destination = self.mirror.selection.destination(database).context("it is left out")?;
        self.target.require_database(destination)?;
        let (mark, _) = self.mark.as_ref().context("a change has come before any mark")?;
        let copier = match &mut self.copier {
            Some(copier) => copier,
            none => none.insert(Copier::connect(mark, &self.mirror.source.dialer).map_err(afresh)?),
        };
        let groups = Vec::from_iter(keys.chunk_by(|one, other| Slot::of(one) == Slot::of(other)));
        let (copies, mut requests) = (copier.copy(database, &groups).map_err(afresh)?, Vec::new());
        for (keys, copies) in groups.into_iter().zip(copies) {
            let is_of_mark =
                |history: &String| mark.stream.as_ref().is_none_or(|it| it.history == *history);
            let Some(copies) = copies.filter(|it| is_of_mark(&it.history)) else {
                let slot = self.target.naming.source_slot(database, keys[0]);
                self.mirror.claims.amend(self.id, |claim| claim.slots.remove(slot));
                continue;
            };
            for (key, dump) in keys.iter().zip(&copies.dumps) {
                requests.push(overwrite(&self.target, (database, destination), key, dump));
                self.ahead.insert((database, key.to_vec()), copies.offset);
            }
            self.copied_from = copies.history;
        }
        self.target.write(requests).map_err(|error| self.soften(error))
    }
}
