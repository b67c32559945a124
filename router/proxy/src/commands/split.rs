//! The commands whose keys may be in any slots: each slot gets a command of its own.

use foldhash::HashMap;
use slotwise_wire::command::{CommandId, ResolveError};
use slotwise_wire::resp::encode_command;
use slotwise_wire::slot::Slot;
use smallvec::{SmallVec, smallvec};

use super::{Outcome, Request, merge};
use crate::call::{Call, Target};
use crate::client::Session;
use crate::frames::elements;

/// MGET key..., MSET, DEL, UNLINK, EXISTS, TOUCH, JSON.MGET and JSON.MSET
pub fn split(session: &mut Session, request: Request) -> Outcome {
    let (Request { spec, argv, .. }, link_kind) = (request, session.link_kind_for(request.spec));
    if let Some((slot, true)) = request.slot() {
        return Ok(session.forward(request.call(Target::Slot(slot)).on(link_kind)));
    }
    let step = usize::from(spec.key_step);
    if !(argv.len() - 1).is_multiple_of(step) {
        return Err(ResolveError::WrongArity(spec).to_string());
    }
    let (mut parts, mut part_of_slot) =
        (Vec::<(Slot, SmallVec<[&[u8]; 4]>)>::new(), HashMap::default());
    let assign = |words| {
        let slot = Slot::of(<[&[u8]]>::first(words).copied().unwrap_or_default());
        let part = *part_of_slot.entry(slot).or_insert(parts.len());
        if part == parts.len() {
            parts.push((slot, smallvec![argv[0]]));
        }
        parts[part].1.extend_from_slice(words);
        part
    };
    // The path of JSON.MGET follows the keys, and goes to every slot.
    let (keyed, common) =
        argv[1..].split_at(argv.len() - usize::from(spec.last_key.unsigned_abs()));
    let part_of_key: Vec<usize> = keyed.chunks(step).map(assign).collect();
    parts.iter_mut().for_each(|(_, words)| words.extend_from_slice(common));
    let mut bytes = Vec::new();
    let calls = parts.iter().map(|(slot, words)| {
        bytes.clear();
        encode_command(&mut bytes, words);
        Call::new(Target::Slot(*slot), spec, &bytes).on(link_kind)
    });
    Ok(session.gather(calls, move |session, replies| {
        let reply = &mut session.client.reply;
        match spec.id {
            CommandId::Mget | CommandId::JsonMget if merge::has_failed(reply, replies) => {}
            CommandId::Mget | CommandId::JsonMget => {
                let mut values: Vec<_> = replies.iter().map(|it| elements(it)).collect();
                reply.array(part_of_key.len());
                for part in part_of_key {
                    match values[part].next() {
                        Some(value) => reply.raw(value),
                        None => reply.null(),
                    }
                }
            }
            CommandId::Mset | CommandId::JsonMset => merge::all_succeeded(reply, replies),
            _ => merge::sum(reply, replies),
        }
    }))
}
