//! MULTI, EXEC, DISCARD and WATCH. The router queues a transaction and sends it as one call, so it
//! can share a link and be sent again as a whole.

use std::rc::Rc;

use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::slot::Slot;

use super::handling::Handling;
use super::{CROSS_SLOT, Outcome, Request, keyspace, unavailable};
use crate::call::{Bytes, Call, LinkKind, Target, encode, is_repeatable};
use crate::client::Session;
use crate::frames::{elements, is_error};
use crate::nodes::{CallId, EndpointId, LinkId, Login, Unavailable, Use};

const CROSS_SLOT_TRANSACTION: &str = "CROSSSLOT Keys in request don't hash to the same slot. A \
    transaction needs all its keys, watched ones included, in one slot: give them the same \
    {hash tag}, use a whole database, or send a plain pipeline";

pub struct Transaction {
    /// `MULTI` and the commands since.
    bytes: Vec<u8>,
    commands: Vec<CommandId>,
    slot: Option<Slot>,
    crosses_slots: bool,
    is_renamed: bool,
    names_scripts: bool,
    /// A command was refused, so `EXEC` will be.
    is_doomed: bool,
}

impl Transaction {
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn command_count(&self) -> usize {
        self.commands.len()
    }

    pub fn doom(&mut self) {
        self.is_doomed = true;
    }
}

/// A client's watches, which live on one link to one node.
pub struct Watch {
    slot: Slot,
    link: Option<LinkId>,
    /// The node has accepted some key.
    is_set: bool,
    /// Changes may have gone unseen, so `EXEC` fails as if there had been one.
    is_broken: bool,
}

impl Watch {
    pub fn spoil(&mut self) {
        self.is_broken = true;
    }
}

pub fn is_queued(spec: &Spec) -> bool {
    use CommandId::{Discard, Exec, Multi, Quit, Reset, Watch};
    !matches!(spec.id, Discard | Exec | Multi | Quit | Reset | Watch)
}

impl Session<'_> {
    /// Takes only what one node can answer, and what leaves the link as it was.
    pub(super) fn queue(&mut self, request: Request, handling: Handling) -> Outcome {
        use CommandId::*;
        let (spec, is_one_shard) = (request.spec, self.router.nodes.map.is_one_shard);
        let is_local = spec.has_keys()
            || matches!(spec.id, Echo | Ping | ScriptLoad | Select | Unwatch | Wait | Waitaof)
            || (is_one_shard && matches!(spec.id, Dbsize | Flushall | Flushdb));
        match handling {
            Handling::Unavailable => return self.refuse(unavailable(spec)),
            _ if spec.flags.contains(Flags::NO_MULTI) => {
                return self.refuse("ERR Command not allowed inside a transaction");
            }
            Handling::Keyed | Handling::Anywhere | Handling::Publish => {}
            _ if is_local => {}
            _ => {
                return self.refuse(format!(
                    "ERR '{}' is not allowed inside a transaction through a router, which runs on one slot",
                    spec.name
                ));
            }
        }
        let names_scripts = self.note_script(request);
        let selected = (spec.id == Select).then(|| self.database_named(request.argv[1]).ok());
        if let Some(transaction) = self.client.transaction.as_mut().filter(|it| !it.is_doomed) {
            if let Some((slot, is_only)) = request.slot() {
                transaction.crosses_slots |=
                    !is_only | (*transaction.slot.get_or_insert(slot) != slot);
            }
            // Some clients go on reading after an error at `EXEC`, but all understand one here.
            if transaction.crosses_slots && !is_one_shard {
                return self.refuse(CROSS_SLOT_TRANSACTION);
            }
            transaction.bytes.extend_from_slice(request.bytes);
            transaction.commands.push(spec.id);
            transaction.is_renamed |= request.is_renamed;
            transaction.names_scripts |= names_scripts;
            self.client.database = selected.flatten().unwrap_or(self.client.database);
        }
        self.client.reply.raw(b"+QUEUED\r\n");
        Ok(true)
    }

    pub fn unwatch(&mut self) {
        if let Some(link) = self.client.watch.take().and_then(|watch| watch.link) {
            self.router.nodes.give_back(link);
        }
    }

    /// The link for a `WATCH` or the `EXEC` after it, given the slot's owner.
    pub fn watch_link(
        &mut self,
        owner: EndpointId,
        link_kind: LinkKind,
    ) -> Result<LinkId, Unavailable> {
        let watch = self.client.watch.as_mut().ok_or(Unavailable::ForLong)?;
        let (nodes, pool) = (&mut self.router.nodes, &self.client.pool);
        let is_tracking = self.client.tracking.is_some();
        let is_good = |&id: &LinkId| {
            let link = nodes.links.get(id).filter(|it| it.pool.tracking.is_some() == is_tracking);
            link.is_some_and(|it| it.endpoint == owner && it.may_watch())
        };
        let kept = watch.link.filter(is_good);
        if link_kind == LinkKind::Watched {
            // Even an `EXEC` that is turned away ends the watches.
            let was_broken = std::mem::replace(&mut watch.is_broken, true);
            kept.filter(|_| !was_broken).ok_or(Unavailable::ForLong)?;
        } else if kept.is_none() {
            watch.is_broken |= watch.is_set;
            watch.link.take().into_iter().for_each(|link| nodes.give_back(link));
        }
        let id = match kept {
            _ if is_tracking => self.tracked_link(owner, link_kind)?,
            None => nodes.own_link(pool, owner, Use::Kept)?,
            Some(id) => {
                // Watches outlast a `SELECT`, so their link follows the client.
                let link = &mut nodes.links[id];
                if link.is_spent() || link.pool.login.database != pool.login.database {
                    link.carry(CallId::default(), &pool.login.select(), 0, nodes.now);
                    link.spend();
                }
                id
            }
        };
        self.client.watch.iter_mut().for_each(|watch| watch.link = Some(id));
        Ok(id)
    }
}

/// MULTI
pub fn multi(Session { client, .. }: &mut Session, request: Request) -> Outcome {
    if client.transaction.is_some() {
        return Err("ERR MULTI calls can not be nested".into());
    }
    client.transaction = Some(Transaction {
        bytes: request.bytes.to_vec(),
        commands: Vec::new(),
        slot: client.watch.as_ref().map(|watch| watch.slot),
        crosses_slots: false,
        is_renamed: false,
        names_scripts: false,
        is_doomed: false,
    });
    client.reply.ok();
    Ok(true)
}

/// DISCARD
pub fn discard(session: &mut Session, request: Request) -> Outcome {
    session.client.transaction.take().ok_or("ERR DISCARD without MULTI")?;
    session.client.database = session.client.pool.login.database;
    unwatch(session, request)
}

/// EXEC
pub fn exec(session: &mut Session, request: Request) -> Outcome {
    let mut transaction = session.client.transaction.take().ok_or("ERR EXEC without MULTI")?;
    let login = &Rc::clone(&session.client.pool).login;
    let database = std::mem::replace(&mut session.client.database, login.database);
    if transaction.is_doomed
        || (transaction.crosses_slots && !session.router.nodes.map.is_one_shard)
    {
        session.unwatch();
        let aborted = "EXECABORT Transaction discarded because of previous errors.";
        return Err(if transaction.is_doomed { aborted } else { CROSS_SLOT_TRANSACTION }.into());
    }
    let (queued, is_watched) = (transaction.size(), session.client.watch.is_some());
    // The link goes back to its database, and the client then changes to other links.
    let selects = database != login.database;
    if selects {
        transaction.bytes.extend(login.select());
    }
    transaction.bytes.extend(encode(&["EXEC"]));
    let target = transaction.slot.map_or_else(|| session.anywhere(), Target::Slot);
    let call = Call {
        link_kind: if is_watched { LinkKind::Watched } else { LinkKind::Shared },
        is_repeatable: transaction.commands.iter().all(|id| is_repeatable(id.spec())),
        names_scripts: transaction.names_scripts,
        preamble: transaction.commands.len() as u32 + 1 + u32::from(selects),
        ..Call::new(target, request.spec, &transaction.bytes)
    };
    let is_taken = if is_watched || selects || transaction.is_renamed {
        let commands = transaction.commands.clone();
        let colocation = match transaction.is_renamed {
            true => session.router.nodes.colocation.clone(),
            false => session.router.no_colocation.clone(),
        };
        let merge = move |session: &mut Session, replies: &[Bytes]| {
            let (reply, mut results) =
                (&mut session.client.reply, elements(&replies[0]).peekable());
            let has_run = results.peek().is_some();
            if has_run {
                reply.array(commands.len())
            } else {
                reply.raw(&replies[0])
            }
            for (result, id) in results.zip(commands) {
                keyspace::restore_names(reply, id, result, &colocation);
            }
            if is_watched {
                session.unwatch();
            }
            if has_run && selects {
                session.adopt_login(Login { database, ..session.client.pool.login.clone() });
            }
        };
        (!selects || session.is_alone()) && session.gather([call], merge)
    } else {
        session.forward(call)
    };
    if !is_taken {
        transaction.bytes.truncate(queued);
        (session.client.transaction, session.client.database) = (Some(transaction), database);
    }
    Ok(is_taken)
}

/// WATCH key...
pub fn watch(session: &mut Session, request: Request) -> Outcome {
    if session.client.transaction.is_some() {
        return Err("ERR WATCH inside MULTI is not allowed".into());
    }
    let call = session.keyed_call(request)?.on(LinkKind::Watch);
    let Target::Slot(slot) = call.target else { return Err(CROSS_SLOT.into()) };
    let watch = session.client.watch.get_or_insert(Watch {
        slot,
        link: None,
        is_set: false,
        is_broken: false,
    });
    if watch.slot != slot && !session.router.nodes.map.is_one_shard {
        return Err(CROSS_SLOT_TRANSACTION.into());
    }
    Ok(session.gather([call], |session, replies| {
        session.client.reply.raw(&replies[0]);
        let watch = session.client.watch.as_mut();
        match watch.filter(|watch| watch.is_set || !is_error(&replies[0])) {
            Some(watch) => watch.is_set = true,
            None => session.unwatch(),
        }
    }))
}

/// UNWATCH
pub fn unwatch(session: &mut Session, _: Request) -> Outcome {
    session.unwatch();
    session.client.reply.ok();
    Ok(true)
}
