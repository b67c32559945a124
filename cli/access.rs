//! The arguments of every command that works on a running cluster.

use slotwise_topology::Address;

#[derive(clap::Args)]
pub struct Access {
    /// Any node of the cluster
    #[arg(long, default_value = "127.0.0.1:7001", value_name = "HOST:PORT")]
    pub cluster: Address,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
