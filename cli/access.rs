//! The arguments of every command that works on a running cluster.

use slotwise_admin::entries::Entries;

#[derive(clap::Args)]
pub struct Access {
    /// Nodes, coordinators or routers of the cluster; the first that answers is used
    #[arg(long, env = "SLOTWISE_CLUSTER", value_name = "HOST:PORT,...")]
    #[arg(default_value = "127.0.0.1:7001,127.0.0.1:7101")]
    pub cluster: Entries,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
