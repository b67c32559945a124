//! One round of the connections that are ready. First all their requests run, and then the replies
//! leave that had to wait for the writes among those. So one write to each replica, and one to the
//! append-only file, serves the whole round.

use std::rc::Rc;

use slotwise_core::{Handle, Input, Next, PREFETCH_BATCH, Replies};
use smallvec::SmallVec;

use super::connection::Connection;
use super::mailbox::Token;

/// So few connections gain nothing from going in step.
const FEW: usize = 2;

pub struct Round {
    node: Handle,
    buffer: Vec<u8>,
}

impl Round {
    /// The most connections whose replies wait for each other's requests.
    pub const LARGEST: usize = 128;

    pub fn new(node: Handle) -> Round {
        Round { node, buffer: Vec::new() }
    }

    /// `forget` is told of those that have closed.
    pub fn serve(&mut self, connections: &[(Token, Rc<Connection>)], forget: impl Fn(Token)) {
        let (node, mut outcomes) = (&self.node, [None; Round::LARGEST]);
        for ((_, connection), outcome) in connections.iter().zip(&mut outcomes) {
            *outcome = connection.fetch(node, &mut self.buffer);
        }
        let replies = if connections.len() > FEW { Replies::InNextTurn } else { Replies::AtOnce };
        let batches = connections.chunks(PREFETCH_BATCH).zip(outcomes.chunks_mut(PREFETCH_BATCH));
        for (batch, outcomes) in batches {
            prefetch(node, batch);
            for ((_, connection), outcome) in batch.iter().zip(outcomes) {
                *outcome = outcome.or_else(|| connection.take_received(node, replies));
            }
        }
        for ((token, connection), outcome) in connections.iter().zip(outcomes) {
            let next = match outcome {
                Some(Next::Again) | None => {
                    connection.take_turn(node, Input::Nothing, Replies::AtOnce)
                }
                Some(next) => next,
            };
            match next {
                Next::Wait => {}
                Next::Again => connection.wake(),
                Next::Close => forget(*token),
            }
        }
    }
}

fn prefetch(node: &Handle, batch: &[(Token, Rc<Connection>)]) {
    let inputs: SmallVec<[_; PREFETCH_BATCH]> =
        batch.iter().filter_map(|(_, it)| it.received()).collect();
    if inputs.len() > FEW {
        node.prefetch(inputs.iter().map(|it| (&it.bytes[..], it.outline.requests())));
    }
}
