//! A client that calls itself ioredis, so that nodes send it on detours after a failover. It sends
//! on meanwhile, and every reply must still be that to its own command.

use std::collections::BTreeMap;
use std::convert::Infallible;

use anyhow::ensure;
use fastrand::Rng;
use slotwise_wire::resp::{ErrorCode, Frame};
use slotwise_wire::slot::Slot;

use crate::client::is_answer;
use crate::environment::{Address, Connection, Environment};
use crate::keys::Database;
use crate::request::{Command, command};

const HANDSHAKE: [&str; 3] =
    ["HELLO 3", "CLIENT SETINFO LIB-NAME ioredis", "CLIENT SETINFO LIB-VER 6.2.0"];

/// Changes nothing, and gets an error that repeats `mark`.
fn echo(key: &str, mark: &str) -> Command {
    command(&format!("XPENDING {key} {mark}"))
}

/// Only ends with a fault. `taken` counts the detours.
pub async fn take_detours<E: Environment>(
    environment: &E,
    (nodes, database, tags): (&[Address], Database, &[String]),
    random: &mut Rng,
    taken: &mut u64,
) -> anyhow::Result<Infallible> {
    let mut connections = BTreeMap::new();
    loop {
        environment.pace().await;
        let node = &nodes[random.usize(..nodes.len())];
        let key = format!("{{{}}}missing", tags[random.usize(..tags.len())]);
        let connection = match connections.remove(node) {
            None => introduce(environment, node).await,
            open => open,
        };
        let Some(mut connection) = connection else { continue };
        let Ok(reply) = connection.exchange(&[echo(&key, "first")]).await else { continue };
        if is_detour(&reply[0], database.slot_of(key.as_bytes())) {
            *taken += 1;
            let [second, first, third] = ["second", "first", "third"].map(|it| echo(&key, it));
            let commands = [second, command("ASKING"), first, third];
            let Ok(replies) = connection.exchange(&commands).await else { continue };
            let fits = |(reply, mark): (&Frame, &str)| match reply {
                Frame::Error(error) => error.contains(mark) || !is_answer(error),
                reply => reply.as_str() == Some(mark),
            };
            let are_right = replies.iter().zip(["second", "OK", "first", "third"]).all(fits);
            ensure!(are_right, "after a detour, {node} answered {replies:?}");
        }
        connections.insert(node, connection);
    }
}

async fn introduce<E: Environment>(environment: &E, node: &str) -> Option<E::Connection> {
    let mut connection = environment.connect(node).await.ok()?;
    connection.exchange(&HANDSHAKE.map(command)).await.ok()?;
    Some(connection)
}

fn is_detour(reply: &Frame, slot: Slot) -> bool {
    let own = format!("MOVED {slot} ");
    matches!(reply, Frame::Error(it) if ErrorCode::of(it) == ErrorCode::Moved && !it.starts_with(&own))
}
