//! The nodes' limits on a connection, which the router applies to each of its own clients.

use std::time::Instant;

use slotwise_wire::resp::routed::{Limits, OutputLimit};

use super::Client;
use crate::router::Stats;

const OUTPUT_OPTION: &str = "client-output-buffer-limit";

#[derive(Default)]
pub struct State {
    keepalive_seconds: u64,
    above_soft_limit_since: Option<Instant>,
}

impl Client {
    fn output_limit(&self, limits: &Limits) -> OutputLimit {
        if self.subscriptions.is_some() { limits.subscriber } else { limits.normal }
    }

    /// For output that the socket would not take.
    pub(super) fn check_output(&mut self, limits: &Limits, stats: &mut Stats) {
        if (1..=self.output.len() as u64).contains(&self.output_limit(limits).hard) {
            self.close_over_budget(OUTPUT_OPTION, stats);
        }
    }

    /// Applies the limits that take time to pass.
    pub fn tend(&mut self, limits: &Limits, now: Instant, stats: &mut Stats) {
        if self.limits.keepalive_seconds != limits.keepalive_seconds {
            self.limits.keepalive_seconds = limits.keepalive_seconds;
            // This fails only on a dead connection, which the next read reports.
            self.socket.keep_alive(limits.keepalive_seconds).ok();
        }
        let OutputLimit { soft, soft_seconds, .. } = self.output_limit(limits);
        let since = &mut self.limits.above_soft_limit_since;
        *since = (1..=self.output.len() as u64).contains(&soft).then(|| since.unwrap_or(now));
        if since.is_some_and(|since| (now - since).as_secs() > soft_seconds) {
            self.close_over_budget(OUTPUT_OPTION, stats);
        }
        let is_waiting = !self.calls.is_empty() || self.subscriptions.is_some();
        if !is_waiting && (1..(now - self.last_active).as_secs()).contains(&limits.idle_seconds) {
            self.close();
        }
    }
}
