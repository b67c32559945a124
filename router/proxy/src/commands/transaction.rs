//! MULTI, EXEC, DISCARD and WATCH. The router queues a transaction and sends it as one call, so it
//! can share a link and be sent again as a whole.

use std::rc::Rc;

use slotwise_wire::command::{CommandId, Flags, Spec};
use slotwise_wire::slot::Slot;

use super::handling::Handling;
use super::{CROSS_SLOT, Outcome, Request, keyspace, unavailable};
use crate::call::{Call, LinkKind, Target, encode, is_repeatable};
use crate::client::Session;
use crate::frames::{is_error, split};
use crate::nodes::{EndpointId, LinkId, Unavailable, Use};

const CROSS_SLOT_TRANSACTION: &str = "CROSSSLOT Keys in request don't hash to the same slot. A \
    transaction needs all its keys, watched ones included, in one slot: give them the same \
    {hash tag}, or send a plain pipeline";

pub struct Transaction {
    /// `MULTI` and the commands since.
    bytes: Vec<u8>,
    commands: Vec<CommandId>,
    slot: Option<Slot>,
    crosses_slots: bool,
    is_renamed: bool,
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
        use CommandId::{Echo, Ping, Select, Unwatch, Wait, Waitaof};
        let spec = request.spec;
        let is_local =
            spec.has_keys() || matches!(spec.id, Echo | Ping | Select | Unwatch | Wait | Waitaof);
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
        if let Some(transaction) = self.client.transaction.as_mut().filter(|it| !it.is_doomed) {
            if let Some((slot, is_only)) = request.slot() {
                transaction.crosses_slots |=
                    !is_only | (*transaction.slot.get_or_insert(slot) != slot);
            }
            transaction.bytes.extend_from_slice(request.bytes);
            transaction.commands.push(spec.id);
            transaction.is_renamed |= request.is_renamed;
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
        let (watch, nodes) =
            (self.client.watch.as_mut().ok_or(Unavailable::ForLong)?, &mut self.router.nodes);
        let is_good = |&id: &LinkId| {
            nodes.links.get(id).is_some_and(|it| it.endpoint == owner && it.usage == Use::Kept)
        };
        let kept = watch.link.filter(is_good);
        if link_kind == LinkKind::Watched {
            // Even an `EXEC` that is turned away ends the watches.
            let was_broken = std::mem::replace(&mut watch.is_broken, true);
            return kept.filter(|_| !was_broken).ok_or(Unavailable::ForLong);
        }
        if kept.is_none() {
            watch.is_broken |= watch.is_set;
            watch.link.take().into_iter().for_each(|link| nodes.give_back(link));
        }
        let link = kept.map_or_else(|| nodes.own_link(&self.client.pool, owner, Use::Kept), Ok)?;
        Ok(*watch.link.insert(link))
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
        is_doomed: false,
    });
    client.reply.ok();
    Ok(true)
}

/// DISCARD
pub fn discard(session: &mut Session, request: Request) -> Outcome {
    session.client.transaction.take().ok_or("ERR DISCARD without MULTI")?;
    unwatch(session, request)
}

/// EXEC
pub fn exec(session: &mut Session, request: Request) -> Outcome {
    let mut transaction = session.client.transaction.take().ok_or("ERR EXEC without MULTI")?;
    if transaction.is_doomed
        || (transaction.crosses_slots && !session.router.nodes.map.is_one_shard)
    {
        session.unwatch();
        let aborted = "EXECABORT Transaction discarded because of previous errors.";
        return Err(if transaction.is_doomed { aborted } else { CROSS_SLOT_TRANSACTION }.into());
    }
    let (queued, is_watched) = (transaction.size(), session.client.watch.is_some());
    transaction.bytes.extend(encode(&["EXEC"]));
    let call = Call {
        link_kind: if is_watched { LinkKind::Watched } else { LinkKind::Shared },
        is_repeatable: transaction.commands.iter().all(|id| is_repeatable(id.spec())),
        preamble: transaction.commands.len() as u32 + 1,
        ..Call::new(
            transaction.slot.map_or(Target::Any, Target::Slot),
            request.spec,
            &transaction.bytes,
        )
    };
    let is_taken = match is_watched || transaction.is_renamed {
        false => session.forward(call),
        true => {
            let commands = transaction.commands.clone();
            session.gather([call], move |session, replies| {
                let ((header, results), options) =
                    (split(&replies[0]), Rc::clone(&session.router.options));
                session.client.reply.raw(header);
                for (result, id) in results.zip(commands) {
                    keyspace::restore_names(
                        &mut session.client.reply,
                        id,
                        result,
                        &options.colocation,
                    );
                }
                if is_watched {
                    session.unwatch();
                }
            })
        }
    };
    if !is_taken {
        transaction.bytes.truncate(queued);
        session.client.transaction = Some(transaction);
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
