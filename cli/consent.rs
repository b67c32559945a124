//! Steps that leave a cluster less protected than it was.

use std::io::{self, IsTerminal};

use anyhow::ensure;

#[derive(clap::Args)]
pub struct Consent {
    /// Do not ask before a step that leaves less protection
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    /// Warns of each risk, and then asks if somebody is there. A script is never kept waiting, even
    /// one that was started from a terminal and takes our output.
    pub fn obtain(&self, risks: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
        let warnings = risks.into_iter().map(|risk| eprintln!("slotwise: warning: {risk}"));
        if warnings.count() == 0 || self.yes || !is_typed() {
            return Ok(());
        }
        eprint!("Go on? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "nothing was changed");
        Ok(())
    }
}

/// A shell gives each command that is typed a process group of its own. A script's share its own.
fn is_typed() -> bool {
    let terminals =
        [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()];
    terminals == [true; 3] && nix::unistd::tcgetpgrp(io::stdin()) == Ok(nix::unistd::getpid())
}
