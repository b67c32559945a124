//! The options that change the settings of a whole cluster.

use std::time::Duration;

use clap::builder::BoolishValueParser;
use slotwise_admin::formation::Policy;
use slotwise_topology::Durability;

/// Changes to the settings that the coordinators keep for the whole cluster.
#[derive(Clone, Copy, clap::Args)]
pub struct PolicyOptions {
    /// How long a silent primary keeps its shard [default: 1s, or as the cluster has it]
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    failure_timeout: Option<Duration>,
    /// Whether a reply waits until every in-sync replica has the write [default: async, or as the
    /// cluster has it]
    #[arg(long, value_parser = parse_durability, value_name = "async|replicated")]
    durability: Option<Durability>,
    /// Take a refused connection as proof that a primary is dead [default: yes, or as the cluster
    /// has it]
    #[arg(long, value_name = "yes|no")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    fast_failover: Option<bool>,
}

fn parse_durability(text: &str) -> Result<Durability, &'static str> {
    Durability::from_str_name(&text.to_uppercase()).ok_or("choose async or replicated")
}

impl From<PolicyOptions> for Policy {
    fn from(PolicyOptions { failure_timeout, durability, fast_failover }: PolicyOptions) -> Policy {
        Policy { failure_timeout, durability, fast_failover }
    }
}
