//! Replication as `INFO` and `ROLE` show it.

use slotwise_wire::resp::Reply;

use super::replica::ReplicaState;
use super::{Replication, Role, SyncCounts};
use crate::config::Config;
use crate::observation::report::Report;

impl Replication {
    pub fn report(&self, config: &Config, report: &mut Report) {
        let offset = self.offset();
        if let Role::Replica(upstream) = &self.role {
            report.add("role", "slave");
            report.add("master_host", &upstream.host);
            report.add("master_port", upstream.port);
            report.add("master_link_status", if self.link_is_up() { "up" } else { "down" });
            report.seconds(
                "master_last_io_seconds_ago",
                self.link.as_ref().map(|link| self.clock.since(link.last_heard())),
            );
            report.flag("master_sync_in_progress", upstream.is_syncing && !self.link_is_up());
            report.add("slave_repl_offset", offset);
            if !self.link_is_up() {
                report.seconds(
                    "master_link_down_since_seconds",
                    upstream.down_since.map(|since| self.clock.since(since)),
                );
            }
            report.add("slave_priority", config.replica_priority);
            report.flag("slave_read_only", config.replica_read_only);
            report.flag("replica_announced", config.replica_announced);
        } else {
            report.add("role", "master");
        }
        report.add("replay_failures", self.replay_failures);
        report.add("connected_slaves", self.replicas.len());
        if config.min_replicas_to_write > 0 {
            report.add("min_slaves_good_slaves", self.good_replicas(config));
        }
        for (index, replica) in self.replicas.iter().enumerate() {
            let (ip, port) = replica.address();
            let (offset, lag) = (
                replica.acknowledged.unwrap_or_default(),
                self.clock.since(replica.last_heard).as_secs(),
            );
            let lag_ms = self.lag_of(replica).as_millis();
            let stage = match replica.state {
                ReplicaState::AwaitingSnapshot => "wait_bgsave",
                ReplicaState::Online if replica.acknowledged.is_some() || replica.is_legacy => {
                    "online"
                }
                _ => "send_bulk",
            };
            // Lettuce skips a line that has an underscore.
            report.add(
                format_args!("slave{index}"),
                format_args!(
                    "ip={ip},port={port},state={stage},offset={offset},lag={lag},lagms={lag_ms}"
                ),
            );
        }
        let backlog = self.backlog_len() as u64;
        report.add("master_failover_state", self.failover_state());
        report.add("standby_promotions", self.standby_promotions);
        report.add("master_replid", &self.id);
        report.add(
            "master_replid2",
            self.previous.as_ref().map_or_else(|| "0".repeat(40), |(id, _)| id.clone()),
        );
        report.add("master_repl_offset", offset);
        report.add(
            "second_repl_offset",
            self.previous.as_ref().map_or(-1, |(_, end)| end.0 as i64 + 1),
        );
        report.flag("repl_backlog_active", self.backlog.is_some());
        report.add("repl_backlog_size", config.repl_backlog_size);
        report.add(
            "repl_backlog_first_byte_offset",
            self.backlog.as_ref().map_or(0, |_| self.published.0 - backlog + 1),
        );
        report.add("repl_backlog_histlen", backlog);
    }

    fn failover_state(&self) -> &'static str {
        match (&self.failover, &self.role) {
            (None, _) => "no-failover",
            (Some(_), Role::Replica(_)) => "failover-in-progress",
            (Some(_), _) => "waiting-for-sync",
        }
    }

    pub fn report_syncs(&self, report: &mut Report) {
        report.add("sync_full", self.syncs.full);
        report.add("sync_partial_ok", self.syncs.partial);
        report.add("sync_partial_err", self.syncs.partial_refused);
    }

    pub fn reset_counts(&mut self) {
        self.syncs = SyncCounts::default();
    }

    /// ROLE
    pub fn show_role(&self, reply: &mut Reply) {
        if let Role::Replica(upstream) = &self.role {
            reply.array(5);
            reply.bulk("slave");
            reply.bulk(&upstream.host);
            reply.integer(upstream.port.into());
            reply.bulk(match (self.link_is_up(), upstream.is_syncing) {
                (true, _) => "connected",
                (_, true) => "sync",
                _ => "connect",
            });
            reply.integer(if self.link_is_up() { self.offset().0 as i64 } else { -1 });
            return;
        }
        reply.array(3);
        reply.bulk("master");
        reply.integer(self.offset().0 as i64);
        let online = self
            .replicas
            .iter()
            .filter_map(|replica| Some((replica.address(), replica.acknowledged?)));
        reply.array(online.clone().count());
        for ((ip, port), offset) in online {
            reply.bulks([ip, port.to_string(), offset.to_string()]);
        }
    }
}
