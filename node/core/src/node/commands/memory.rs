//! MEMORY: where the bytes go.

use slotwise_collections::slab;
use slotwise_engine::Outcome;
use slotwise_wire::command::CommandId;

use crate::node::Node;
use crate::node::request::{NodeHandler, Request};
use crate::session::{Kind, Session};

pub fn handler(id: CommandId) -> Option<NodeHandler> {
    Some(match id {
        CommandId::MemoryDoctor => doctor,
        CommandId::MemoryMallocStats => malloc_stats,
        CommandId::MemoryPurge => purge,
        CommandId::MemoryStats => stats,

        _ => return None,
    })
}

/// Memory in bytes, measured at one moment.
pub(super) struct Usage {
    pub used: usize,
    pub resident: usize,
    pub peak: usize,
    pub startup: usize,
    pub backlog: usize,
    pub replicas: usize,
    pub clients: usize,
    pub aof_buffer: usize,
    /// For each database with keys: its number, its tables and its deadlines.
    pub databases: Vec<(usize, usize, usize)>,
}

impl Usage {
    pub fn measure(node: &Node, asking: &Session) -> Usage {
        let clients =
            node.sessions.iter().chain([asking]).filter(|session| session.kind != Kind::Replica);
        let overheads =
            node.db.summaries().map(|summary| (summary.number, node.db.overhead(summary.number)));
        Usage {
            used: node.platform.system.used_memory(),
            resident: node.platform.system.resident_memory(),
            peak: node.peak_memory.max(node.platform.system.used_memory()),
            startup: node.startup_memory,
            backlog: node.replication.backlog_len(),
            clients: clients.map(Session::memory_usage).sum(),
            aof_buffer: node.aof.buffered(),
            databases: overheads
                .map(|(number, (tables, deadlines))| (number, tables, deadlines))
                .collect(),
            replicas: node.replication.buffered(&node.sessions),
        }
    }

    /// All that is not keys and values.
    pub fn overhead(&self) -> usize {
        let tables: usize =
            self.databases.iter().map(|(_, tables, deadlines)| tables + deadlines).sum();
        self.startup + self.backlog + self.replicas + self.clients + self.aof_buffer + tables
    }

    pub fn dataset(&self) -> usize {
        self.used.saturating_sub(self.overhead())
    }

    pub fn fragmentation(&self) -> f64 {
        self.resident as f64 / self.used as f64
    }

    pub fn since_startup(&self) -> usize {
        self.used.saturating_sub(self.startup).max(1)
    }
}

/// MEMORY STATS
fn stats(Request { node, session, .. }: &mut Request) -> Outcome {
    let usage = Usage::measure(node, session);
    let keys: usize = node.db.summaries().map(|summary| summary.keys).sum();
    let counts = [
        ("peak.allocated", usage.peak),
        ("total.allocated", usage.used),
        ("startup.allocated", usage.startup),
        ("replication.backlog", usage.backlog),
        ("clients.slaves", usage.replicas),
        ("clients.normal", usage.clients),
        ("aof.buffer", usage.aof_buffer),
        ("overhead.total", usage.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", usage.since_startup().checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", usage.dataset()),
        ("fragmentation.bytes", usage.resident.saturating_sub(usage.used)),
    ];
    let ratios = [
        ("dataset.percentage", usage.dataset() as f64 * 100.0 / usage.since_startup() as f64),
        ("peak.percentage", usage.used as f64 * 100.0 / usage.peak as f64),
        ("fragmentation", usage.fragmentation()),
    ];
    let reply = &mut session.reply;
    reply.map(counts.len() + ratios.len() + usage.databases.len());
    for (name, count) in counts {
        reply.bulk(name);
        reply.count(count);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    for (number, tables, deadlines) in usage.databases {
        reply.bulk(format!("db.{number}"));
        reply.map(2);
        reply.bulk("overhead.hashtable.main");
        reply.count(tables);
        reply.bulk("overhead.hashtable.expires");
        reply.count(deadlines);
    }
    Ok(())
}

/// MEMORY DOCTOR
fn doctor(Request { node, session, .. }: &mut Request) -> Outcome {
    /// Less than this is not worth an operator's time.
    const NOTABLE: usize = 32 << 20;
    let usage = Usage::measure(node, session);
    let findings = [
        (
            usage.resident.saturating_sub(usage.used),
            "are resident but unused: deleted keys have left pages partly empty",
        ),
        (usage.clients, "are in client buffers: see CLIENT LIST"),
        (usage.replicas, "wait for replicas, which are slow or far away"),
    ];
    let notable = findings.iter().filter(|(bytes, _)| *bytes > NOTABLE.max(usage.used / 3));
    let report: String =
        notable.map(|(bytes, finding)| format!("{} MB {finding}.\n", bytes >> 20)).collect();
    session
        .reply
        .verbatim(b"txt", if report.is_empty() { "No memory problem found.\n" } else { &report });
    Ok(())
}

/// MEMORY MALLOC-STATS
fn malloc_stats(Request { node, session, .. }: &mut Request) -> Outcome {
    let (small, all) = (slab::used_bytes(), node.platform.system.used_memory());
    let report = format!(
        "slab:{small}\njemalloc:{}\nresident:{}\n",
        all.saturating_sub(small),
        node.platform.system.resident_memory()
    );
    session.reply.verbatim(b"txt", report);
    Ok(())
}

/// MEMORY PURGE
fn purge(Request { node, session, .. }: &mut Request) -> Outcome {
    while node.db.reclaim() || slab::trim() {}
    session.reply.ok();
    Ok(())
}
