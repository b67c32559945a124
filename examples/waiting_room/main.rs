//! With `slotwise up` running: `cargo run --example waiting_room [HOST:PORT]`.

mod room;

use anyhow::{Context, ensure};

const PEOPLE: usize = 10_000;

fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7001".into());
    let announced = room::run(&address, PEOPLE)
        .with_context(|| format!("cannot use a cluster at {address}; is `slotwise up` running?"))?;
    let in_order = announced.iter().cloned().eq((0..PEOPLE).map(room::name));
    ensure!(in_order, "someone was admitted twice, out of turn or not at all");
    println!("{PEOPLE} people were admitted, each once and in the order in which they came.");
    Ok(())
}
