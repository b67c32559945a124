//! Finding a slot's owner as any client does, so that it works with any Redis-compatible server.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use slotwise_admin::slot_map::{self, Assignment};
use slotwise_transport::client::{Client, Dialer};
use slotwise_wire::resp::Frame;
use slotwise_wire::slot::Slot;
use tokio::time::{sleep, timeout};

pub const ASKING_INTERVAL: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(5);
/// After this long, a node is taken for frozen and the next is asked.
const SCOUT_PATIENCE: Duration = Duration::from_millis(100);
/// One node may be out of date, so it is not believed for ever.
const QUESTIONS_PER_NODE: usize = 20;

/// In slot order. A server that is no cluster has every slot.
pub async fn fetch_slot_map(dialer: &Dialer, address: &str) -> anyhow::Result<Vec<Assignment>> {
    let ask = async {
        let mut client = dialer.connect(address).await?;
        client.ask(&["PING"]).await?;
        ask(&mut client, address).await
    };
    let answer = timeout(PATIENCE, ask).await.map_err(anyhow::Error::from).flatten();
    let map = answer.with_context(|| format!("cannot get a slot map from {address}"))?;
    ensure!(!map.is_empty(), "the cluster of {address} has no slots assigned");
    Ok(map)
}

async fn ask(client: &mut Client, address: &str) -> anyhow::Result<Vec<Assignment>> {
    let reply = client.call(&["CLUSTER", "SLOTS"]).await?;
    if matches!(&reply, Frame::Error(error) if error.starts_with("ERR")) {
        return Ok(vec![Assignment {
            slots: 0..=16383,
            nodes: vec![address.into()],
            primary_id: None,
        }]);
    }
    slot_map::parse(&reply, address).context("its answer to CLUSTER SLOTS is not a slot map")
}

/// Asks around for the owner of one slot.
pub struct Scout {
    dialer: Dialer,
    nodes: Vec<Arc<str>>,
    slot: Slot,
    turn: usize,
    /// To `nodes[turn]`, with the number of questions that it has answered.
    connection: Option<(Client, usize)>,
}

impl Scout {
    pub fn new(dialer: Dialer, nodes: Vec<Arc<str>>, slot: Slot) -> Self {
        Scout { dialer, nodes, slot, turn: 0, connection: None }
    }

    /// What one node says, if possible another than `suspect`.
    pub async fn owner(&mut self, suspect: &str) -> Option<Arc<str>> {
        let kept = self.connection.take().filter(|&(_, questions)| {
            questions < QUESTIONS_PER_NODE && *self.nodes[self.turn] != *suspect
        });
        if kept.is_none() {
            let turns = (1..=self.nodes.len()).map(|step| (self.turn + step) % self.nodes.len());
            self.turn = turns.min_by_key(|&turn| *self.nodes[turn] == *suspect)?;
        }
        let address = &self.nodes[self.turn];
        let question = async {
            let (mut client, questions) = match kept {
                Some(kept) => kept,
                None => (self.dialer.connect(address).await.ok()?, 0),
            };
            let map = ask(&mut client, address).await.ok()?;
            self.connection = Some((client, questions + 1));
            map.into_iter().find(|assignment| assignment.covers(self.slot))
        };
        timeout(SCOUT_PATIENCE, question).await.ok()??.nodes.into_iter().next()
    }

    /// Returns once someone names another owner than `current`.
    pub async fn await_successor(&mut self, current: &str) -> Arc<str> {
        loop {
            match self.owner(current).await {
                Some(owner) if *owner != *current => return owner,
                _ => sleep(ASKING_INTERVAL).await,
            }
        }
    }
}
