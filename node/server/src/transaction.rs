//! MULTI, EXEC, DISCARD and WATCH.

use foldhash::{HashMap, HashSet};
use slotwise_engine::db::{Event, EventClass};
use slotwise_engine::{Error, Outcome};
use slotwise_wire::command::{CommandId, Flags, Spec};

use crate::acl::Context;
use crate::client::{Client, ClientId};
use crate::dispatch::{Request, ServerHandler};
use crate::node::Node;

/// Flags that a transaction has if any of its commands has them.
const IF_ANY: Flags = Flags::WRITE.union(Flags::DENYOOM).union(Flags::MAY_REPLICATE);
/// Flags that a transaction has only if all of its commands have them.
const IF_ALL: Flags = Flags::STALE.union(Flags::LOADING);

/// The commands queued since MULTI.
pub struct Transaction {
    pub commands: Vec<(&'static Spec, Vec<Vec<u8>>)>,
    pub flags: Flags,
    size: usize,
    /// A command was refused, so EXEC will be.
    doomed: bool,
}

impl Transaction {
    /// The bytes that the queue takes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The flags by which `spec` is admitted while this transaction is open.
    pub fn flags_with(&self, spec: &Spec) -> Result<Flags, Error> {
        match spec.id {
            _ if spec.flags.contains(Flags::NO_MULTI) => {
                Err("ERR Command not allowed inside a transaction".into())
            }
            CommandId::Exec => Ok(self.flags),
            // Queueing takes memory, whatever the command.
            _ if is_queued(spec) => Ok(spec.flags | Flags::DENYOOM),
            _ => Ok(spec.flags),
        }
    }
}

pub fn is_queued(spec: &Spec) -> bool {
    use CommandId::{Discard, Exec, Multi, Quit, Reset, Watch};
    !matches!(spec.id, Discard | Exec | Multi | Quit | Reset | Watch)
}

pub fn queue(client: &mut Client, spec: &'static Spec, argv: &[&[u8]]) {
    if let Some(transaction) = client.transaction.as_mut().filter(|open| !open.doomed) {
        transaction.commands.push((spec, argv.iter().map(|word| word.to_vec()).collect()));
        transaction.size +=
            argv.iter().map(|word| size_of::<Vec<u8>>() + word.len()).sum::<usize>();
        transaction.flags = (transaction.flags | (spec.flags & IF_ANY)) - (IF_ALL - spec.flags);
    }
    client.reply.simple("QUEUED");
}

/// A key that a client watches.
pub struct Watched {
    database: usize,
    key: Vec<u8>,
    existed: bool,
}

#[derive(Default)]
pub struct Watchers {
    /// For each key, who watches it, in which database, and whether it existed then.
    by_key: HashMap<Vec<u8>, Vec<(ClientId, usize, bool)>>,
    disturbed: HashSet<ClientId>,
}

impl Watchers {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.by_key.len()
    }

    pub fn is_disturbed(&self, id: ClientId) -> bool {
        self.disturbed.contains(&id)
    }

    pub fn key_changed(&mut self, event: &Event) {
        for &(id, database, existed) in self.by_key.get(event.key).into_iter().flatten() {
            // Removing a key that had already expired changes nothing that the client could see.
            if database == event.database && (existed || !event.class.contains(EventClass::EXPIRED))
            {
                self.disturbed.insert(id);
            }
        }
    }
}

impl Node {
    pub fn unwatch(&mut self, client: &mut Client) {
        if client.watched.is_empty() {
            return;
        }
        for Watched { key, .. } in client.watched.drain(..) {
            let Some(watchers) = self.watchers.by_key.get_mut(&key) else { continue };
            watchers.retain(|(id, ..)| *id != client.id);
            if watchers.is_empty() {
                self.watchers.by_key.remove(&key);
            }
        }
        self.watchers.disturbed.remove(&client.id);
        self.refresh_interest();
    }

    /// Disturbs the watchers of every key that exists in an affected database.
    pub fn touch_watched_keys(&mut self, affected: impl Fn(usize) -> bool) {
        for (key, watchers) in &self.watchers.by_key {
            for &(id, database, _) in watchers {
                if affected(database) && self.db.within(database, |db| db.peek(key).is_some()) {
                    self.watchers.disturbed.insert(id);
                }
            }
        }
    }

    /// Notes that a command was refused, and returns the error that its client should get.
    pub fn doom_transaction(
        &mut self,
        client: &mut Client,
        spec: Option<&Spec>,
        error: &Error,
    ) -> Error {
        let Some(transaction) = &mut client.transaction else { return error.clone() };
        if spec.is_none_or(|spec| spec.id != CommandId::Exec) {
            transaction.doomed = true;
            return error.clone();
        }
        client.transaction = None;
        self.unwatch(client);
        let is_redirect = ["MOVED ", "ASK ", "CROSSSLOT ", "TRYAGAIN ", "CLUSTERDOWN "];
        if is_redirect.iter().any(|code| error.text().starts_with(code)) {
            return error.clone();
        }
        let reason = error.text().strip_prefix("ERR ").unwrap_or(error.text());
        format!("EXECABORT Transaction discarded because of: {reason}").into()
    }
}

pub fn handler(id: CommandId) -> Option<ServerHandler> {
    Some(match id {
        CommandId::Discard => discard,
        CommandId::Exec => exec,
        CommandId::Multi => multi,
        CommandId::Unwatch => unwatch,
        CommandId::Watch => watch,
        _ => return None,
    })
}

/// MULTI
fn multi(Request { client, .. }: &mut Request) -> Outcome {
    if client.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    client.transaction =
        Some(Transaction { commands: Vec::new(), flags: IF_ALL, size: 0, doomed: false });
    client.reply.ok();
    Ok(())
}

/// DISCARD
fn discard(request: &mut Request) -> Outcome {
    request.client.transaction.take().ok_or("ERR DISCARD without MULTI")?;
    unwatch(request)
}

/// EXEC
fn exec(Request { node, client, .. }: &mut Request) -> Outcome {
    let transaction = client.transaction.take().ok_or("ERR EXEC without MULTI")?;
    let disturbed = node.watchers.is_disturbed(client.id)
        || client.watched.iter().any(|watched| node.is_away(&watched.key))
        || client.watched.iter().any(|watched| {
            watched.existed
                && node.db.within(watched.database, |db| db.peek(&watched.key).is_none())
        });
    node.unwatch(client);
    if transaction.doomed {
        return Err("EXECABORT Transaction discarded because of previous errors.".into());
    }
    if disturbed {
        client.reply.null_array();
        return Ok(());
    }
    if node.changes_topology_only(&transaction.commands) {
        node.change_in_turn(client, transaction.commands);
        return Ok(());
    }
    client.reply.array(transaction.commands.len());
    client.in_exec = true;
    for (spec, words) in &transaction.commands {
        let argv: smallvec::SmallVec<[_; 8]> = words.iter().map(Vec::as_slice).collect();
        match node.authorize(client, spec, &argv, Context::Exec) {
            // An error is one of the replies.
            Ok(()) => _ = node.execute(client, spec, &argv),
            Err(error) => node.reply_error(client, &error),
        }
    }
    client.in_exec = false;
    Ok(())
}

/// WATCH key...
fn watch(Request { node, client, args, .. }: &mut Request) -> Outcome {
    if client.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    }
    for key in args.rest() {
        let (database, existed) = (client.database, node.db.peek(key).is_some());
        let watchers = node.watchers.by_key.entry(key.to_vec()).or_default();
        if !watchers.iter().any(|watcher| (watcher.0, watcher.1) == (client.id, database)) {
            watchers.push((client.id, database, existed));
            client.watched.push(Watched { database, key: key.to_vec(), existed });
        }
    }
    node.refresh_interest();
    client.reply.ok();
    Ok(())
}

/// UNWATCH
fn unwatch(Request { node, client, .. }: &mut Request) -> Outcome {
    node.unwatch(client);
    client.reply.ok();
    Ok(())
}
