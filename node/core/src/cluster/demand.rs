//! What routing needs to know about a command or a whole transaction.

use slotwise_engine::Db;
use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::number::parse_i64;
use slotwise_wire::resp::routed::covers_database;
use slotwise_wire::slot::{Slot, hashed_part};
use smallvec::SmallVec;

use crate::session::{Caller, Fetch, Session};

pub(super) struct Demand<'a> {
    /// That of the first command that touches data.
    pub database: usize,
    /// That of its first key, or the home of its database.
    pub slot: Slot,
    /// In that database.
    pub keys: SmallVec<[&'a [u8]; 8]>,
    /// The slot of all of `keys`, if their names have no say in it.
    home: Option<Slot>,
    /// What a transaction touches after a `SELECT`, or of channels beside a whole database.
    pub elsewhere: Vec<(usize, Slot)>,
    /// The keys are shard channels, which stay with the source while their slot moves.
    pub is_channel: bool,
    pub may_use_replica: bool,
    pub is_asking: bool,
    pub is_migrate: bool,
    pub is_restore: bool,
    /// It may touch keys that it does not name.
    pub has_unnamed_keys: bool,
    /// A transaction may have been sent here for the sake of a watched key, and not of its own.
    pub watches_other_keys: bool,
    pub fetch: Option<Fetch>,
    pub caller: Caller,
}

impl<'a> Demand<'a> {
    /// `None` for a command that belongs to no slot.
    pub fn of(
        db: &Db,
        session: &'a Session,
        spec: &Spec,
        argv: &[&'a [u8]],
        flags: Flags,
    ) -> Option<Self> {
        let (mut demand, mut database) = (None, session.database);
        let mut unnamed = Demand::add(&mut demand, db, session, (database, spec, argv));
        let transaction = session.transaction.iter().filter(|_| spec.id == CommandId::Exec);
        for (spec, argv) in transaction.flat_map(|it| it.commands().iter()) {
            if spec.id == CommandId::Select {
                let number = parse_i64(argv[1]).and_then(|it| db.database_number(it).ok());
                database = number.unwrap_or(database);
            }
            unnamed |= Demand::add(&mut demand, db, session, (database, spec, &argv));
        }
        let mut demand = demand?;
        demand.has_unnamed_keys = unnamed;
        let is_subscription = matches!(spec.id, CommandId::Ssubscribe | CommandId::Sunsubscribe);
        let only_reads = !flags.contains(Flags::WRITE) && spec.id != CommandId::Spublish;
        let watched = session.watch.iter().filter(|_| spec.id == CommandId::Exec);
        demand.watches_other_keys = watched
            .flat_map(|watch| &watch.keys)
            .any(|it| it.database != demand.database || !demand.keys.contains(&&it.key[..]));
        demand.may_use_replica = is_subscription || (session.reads_replicas && only_reads);
        demand.is_restore = spec.flags.contains(Flags::ASKING);
        demand.is_migrate = spec.id == CommandId::Migrate;
        Some(demand)
    }

    /// Takes in one command, and the database in which it will run. True if it may touch keys
    /// that it does not name.
    fn add(
        demand: &mut Option<Self>,
        db: &Db,
        session: &Session,
        (database, spec, argv): (usize, &Spec, &[&'a [u8]]),
    ) -> bool {
        let mut keys = spec.key_positions(argv).map(|at| argv[at]).peekable();
        let is_channel = keys.peek().is_some() && !spec.has_keys();
        let home = db.home(database).filter(|_| !is_channel);
        // A cluster client sends `KEYS` and its kin to every primary, and each answers for its share.
        // A router sends them to the home of a whole database, and must hear if that has moved.
        let is_about_all = home.is_some() && session.routed.is_some() && covers_database(spec);
        let unnamed = is_about_all || has_unnamed_keys(spec, argv);
        let slot = match keys.peek() {
            // It would not be used, and is not worth a checksum.
            Some(_) if home.is_none() && demand.is_some() => Some(Slot::default()),
            Some(key) if is_channel || database != db.selected() => home.or(Some(Slot::of(key))),
            Some(key) => Some(db.locate(key).slot()),
            None => home.filter(|_| unnamed),
        };
        let Some(slot) = slot else { return unnamed };
        let demand = demand.get_or_insert_with(|| Demand {
            database,
            slot,
            keys: SmallVec::new(),
            home,
            elsewhere: Vec::new(),
            is_channel,
            may_use_replica: false,
            is_asking: session.asking,
            is_migrate: false,
            is_restore: false,
            has_unnamed_keys: false,
            watches_other_keys: false,
            fetch: session.routing.fetch,
            caller: session.caller(),
        });
        demand.is_channel &= is_channel;
        if (database, home) == (demand.database, demand.home) {
            demand.keys.extend(keys);
        } else if home.is_some() {
            demand.elsewhere.push((database, slot));
        } else {
            demand.elsewhere.extend(keys.map(|key| (database, Slot::of(key))));
        }
        unnamed
    }

    pub fn slot_of(&self, key: &[u8]) -> Slot {
        self.home.unwrap_or_else(|| Slot::of(key))
    }

    pub fn has_one_slot(&self) -> bool {
        let Some((first, others)) = self.keys.split_first() else { return true };
        self.home.is_some()
            || share_tag(first, others.iter().copied())
            || others.iter().all(|key| Slot::of(key) == self.slot)
    }

    pub fn databases(&self) -> impl Iterator<Item = usize> {
        self.elsewhere.iter().map(|&(database, _)| database).chain([self.database])
    }
}

/// The usual reason for keys to have one slot, and quicker to see.
#[inline]
pub(super) fn share_tag<'a>(first: &[u8], mut others: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut tag = None;
    others.all(|key| hashed_part(key) == *tag.get_or_insert_with(|| hashed_part(first)))
}

pub(super) fn has_unnamed_keys(spec: &Spec, argv: &[&[u8]]) -> bool {
    match spec.id {
        CommandId::Sort | CommandId::SortRo => argv[2..].iter().any(|word| word.contains(&b'*')),
        _ => spec.runs_script(),
    }
}
