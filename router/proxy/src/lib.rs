//! One address for clients that know nothing of slots.
//!
//! One thread owns every socket. A `client` turns each request into `call`s and keeps them in
//! order; a link in `nodes` carries the calls of many clients to one node and hands back the
//! replies. Whatever a node turns away stays in its client's queue and is sent again.

mod buffer;
mod call;
mod client;
mod commands;
mod discovery;
mod drain;
mod frames;
mod nodes;
mod prefixes;
mod router;
mod scripts;
mod web;

use std::time::Duration;

use slotwise_topology::Address;

pub use router::run;

pub struct Options {
    /// The interface and port for clients.
    pub listen: (String, u16),
    /// The port on that interface for metrics and probes.
    pub http_port: Option<u16>,
    pub coordinators: Vec<Address>,
    /// Nodes to ask for the topology while no coordinator answers.
    pub seeds: Vec<Address>,
    /// How long a request waits for a shard that does not answer.
    pub hold_timeout: Duration,
    /// How long the clients get to finish once the router is told to stop.
    pub drain_timeout: Duration,
    /// Where clients are then told to go, as `host:port`.
    pub successor: Option<String>,
    /// Whether connections start as if they had sent `READONLY`.
    pub reads_replicas: bool,
    /// In place of the cluster's.
    pub colocated_prefixes: Option<Vec<String>>,
    /// Whether clients on other machines need a password.
    pub protected_mode: bool,
    pub max_clients: usize,
    pub budgets: Budgets,
}

/// Limits on buffered bytes. `docs/router.md` says what happens at each.
#[derive(Clone, Copy)]
pub struct Budgets {
    pub client: usize,
    pub node: usize,
    pub total: usize,
}

impl Budgets {
    /// A client's requests are forwarded while it has less than this under way or unread.
    fn forwarding(self) -> usize {
        self.client / 16
    }

    /// Some clients write a whole pipeline before they read, and would otherwise be stuck.
    fn reading_ahead(self) -> usize {
        self.client / 4
    }

    /// Messages cannot be slowed down, so a subscriber is closed sooner.
    fn subscriber(self) -> usize {
        self.client / 8
    }
}
