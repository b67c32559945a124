//! With `slotwise up` running: `cargo run --example waiting_room [HOST:PORT,...]`.
//! Under `slotwise drill kill-primary --run`, it takes the addresses from the environment.

mod room;

use anyhow::{Context, ensure};

const PEOPLE: usize = 10_000;

fn main() -> anyhow::Result<()> {
    let nodes = std::env::args().nth(1).or(std::env::var("SLOTWISE_NODES").ok());
    let nodes = nodes.unwrap_or("127.0.0.1:7001,127.0.0.1:7002".into());
    let admitted = room::run(&nodes, PEOPLE)
        .with_context(|| format!("cannot use a cluster at {nodes}; is `slotwise up` running?"))?;
    let in_order = admitted.iter().cloned().eq((0..PEOPLE).map(room::name));
    ensure!(in_order, "someone was admitted twice, out of turn or not at all");
    println!("{PEOPLE} people were admitted, each once and in the order in which they came.");
    Ok(())
}
