//! `slotwise fault`

use std::path::PathBuf;

use slotwise_admin::local::Action;
use slotwise_admin::local::fault_socket::{self, Request};

use crate::output::say;

#[derive(clap::Args)]
pub struct Arguments {
    fault: Fault,
    /// A port, an address, or a directory such as node-1, coordinator-2 or router [heal: all]
    #[arg(value_name = "NODE")]
    #[arg(required_if_eq_any = [("fault", "kill"), ("fault", "freeze"), ("fault", "isolate")])]
    names: Vec<String>,
    /// Isolate in one direction only
    #[arg(long, ignore_case = true, value_name = "DIRECTION")]
    only: Option<Direction>,
    /// The directory of `slotwise up`
    #[arg(long, default_value = "slotwise-data")]
    dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Fault {
    /// Send SIGKILL, and keep the process down
    Kill,
    /// Send SIGSTOP
    Freeze,
    /// Cut the process off from the other nodes, the coordinators and the router
    Isolate,
    /// Undo its faults, and start it if it is down
    Heal,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Direction {
    /// It hears nothing, but is heard
    Inbound,
    /// It hears, but is not heard
    Outbound,
}

pub async fn run(Arguments { fault, names, only, dir }: Arguments) -> anyhow::Result<()> {
    anyhow::ensure!(only.is_none() || fault == Fault::Isolate, "--only is for isolate");
    let action = match fault {
        Fault::Kill => Action::Kill,
        Fault::Freeze => Action::Freeze,
        Fault::Isolate => Action::Isolate {
            inbound: only != Some(Direction::Outbound),
            outbound: only != Some(Direction::Inbound),
        },
        Fault::Heal => Action::Heal,
    };
    let lines = fault_socket::call(&dir, &Request { action, names }).await?;
    if lines.is_empty() {
        say("There was no fault to heal.");
    }
    lines.into_iter().for_each(say);
    Ok(())
}
