//! Sends a mix of requests over many connections. It reads a [`Job`] from standard input as JSON,
//! and prints how many commands were answered. Any error reply ends it.

mod connection;
mod mix;
mod placeholder;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::{Events, Poll, Token};
use serde::Deserialize;

use connection::Connection;
use mix::{Mix, Step};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Job {
    port: u16,
    connections: usize,
    /// A connection sends this many commands, and then waits for all their replies.
    pipeline: usize,
    /// It starts no step after this time, or once `serials` have run out.
    seconds: f64,
    serials: (u64, u64),
    steps: Vec<Step>,
    /// Each is sent by one more connection, which then only reads.
    subscriptions: Vec<Vec<String>>,
}

fn main() -> Result<()> {
    let job: Job = serde_json::from_reader(std::io::stdin())?;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    let mut connections = Vec::new();
    for number in 0..job.connections + job.subscriptions.len() {
        let subscription = number.checked_sub(job.connections).map(|at| &job.subscriptions[at][..]);
        connections.push(Connection::open(job.port, subscription, poll.registry(), Token(number))?);
    }
    let mut mix = Mix::new(&job.steps, job.serials.0..job.serials.1)?;
    let end = Instant::now() + Duration::from_secs_f64(job.seconds);
    let (mut ready, mut busy) = (Vec::from_iter(0..job.connections), job.connections);
    loop {
        if Instant::now() > end {
            mix.stop();
        }
        for number in ready.drain(..) {
            let connection = &mut connections[number];
            if connection.receive()? && !connection.send_batch(&mut mix, number, job.pipeline)? {
                busy -= 1;
            }
        }
        if busy == 0 {
            break;
        }
        poll.poll(&mut events, Some(PATIENCE))?;
        ensure!(!events.is_empty(), "the server has stopped answering");
        ready.extend(events.iter().map(|event| event.token().0));
    }
    let commands: u64 = connections.iter().map(Connection::commands).sum();
    println!("{}", serde_json::json!({ "commands": commands, "next_serial": mix.next_serial() }));
    Ok(())
}
