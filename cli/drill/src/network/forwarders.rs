//! Partitions without privileges: every process is announced at a port of the drill, which passes
//! the bytes on. Across a cut they wait, as they would in TCP's buffers, and arrive once it heals.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Context;
use slotwise_admin::local::Place;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Cut, Party};

pub const CLIENTS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

pub fn source(process: usize) -> Ipv4Addr {
    Ipv4Addr::new(127, 0, 1, process as u8 + 1)
}

/// Everyone calls a process at the same port, so callers are known by where they call from.
fn caller(source: IpAddr) -> Option<Party> {
    let IpAddr::V4(source) = source else { return None };
    match source.octets() {
        [127, 0, 1, number] => Some(Party::Process(number.checked_sub(1)?.into())),
        _ => (source == CLIENTS).then_some(Party::Clients),
    }
}

pub struct Forwarders {
    places: Vec<Place>,
    cuts: watch::Sender<Vec<Cut>>,
    /// For each process, the tasks that accept its connections, and a sign of its life.
    gates: Vec<Option<(JoinSet<()>, watch::Sender<()>)>>,
}

impl Forwarders {
    pub fn new(places: Vec<Place>) -> Self {
        let gates = places.iter().map(|_| None).collect();
        Forwarders { places, cuts: watch::Sender::default(), gates }
    }

    pub fn open(&mut self, process: usize) -> anyhow::Result<()> {
        let Place { bound, announced, .. } = &self.places[process];
        let (mut tasks, life) = (JoinSet::new(), watch::Sender::new(()));
        for (port, behind, is_data) in [
            (announced.port, bound.port, true),
            (announced.control_port, bound.control_port, false),
        ] {
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port as u16))
                .with_context(|| {
                    format!("cannot listen on port {port}; choose others with --port")
                })?;
            listener.set_nonblocking(true)?;
            let (callee, behind) = (Party::Process(process), behind as u16);
            let gate = Gate {
                callee,
                behind,
                is_data,
                cuts: self.cuts.subscribe(),
                life: life.subscribe(),
            };
            tasks.spawn(gate.accept(TcpListener::from_std(listener)?));
        }
        self.gates[process] = Some((tasks, life));
        Ok(())
    }

    /// Returns once the ports are free.
    pub async fn close(&mut self, process: usize) {
        if let Some((mut tasks, _life)) = self.gates[process].take() {
            tasks.shutdown().await;
        }
    }

    pub fn impose(&mut self, cuts: &[Cut]) {
        self.cuts.send_replace(cuts.into());
    }
}

#[derive(Clone)]
struct Gate {
    callee: Party,
    /// The port on which the callee really listens.
    behind: u16,
    is_data: bool,
    cuts: watch::Receiver<Vec<Cut>>,
    life: watch::Receiver<()>,
}

/// One direction of a connection.
#[derive(Clone, Copy)]
struct Way {
    from: Option<Party>,
    to: Option<Party>,
    is_data: bool,
}

impl Gate {
    async fn accept(self, listener: TcpListener) {
        loop {
            if let Ok((socket, peer)) = listener.accept().await {
                tokio::spawn(self.clone().forward(socket, caller(peer.ip())));
            }
        }
    }

    async fn forward(self, mut caller: TcpStream, party: Option<Party>) -> Option<()> {
        let inward = Way { from: party, to: Some(self.callee), is_data: false };
        let outward = Way { from: inward.to, to: inward.from, is_data: self.is_data };
        self.await_passage(inward).await?;
        self.await_passage(outward).await?;
        let mut callee = TcpStream::connect((Ipv4Addr::LOCALHOST, self.behind)).await.ok()?;
        caller.set_nodelay(true).and(callee.set_nodelay(true)).ok()?;
        let ((from_caller, to_caller), (from_callee, to_callee)) = (caller.split(), callee.split());
        tokio::select! {
            end = self.pump(from_caller, to_callee, inward) => end,
            end = self.pump(from_callee, to_caller, outward) => end,
        }
    }

    /// Returns when the sender has closed and that news has got through.
    async fn pump(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, way: Way) -> Option<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let len = from.read(&mut buffer).await.unwrap_or(0);
            self.await_passage(way).await?;
            if len == 0 {
                return None;
            }
            // If the receiver is gone, what it had sent must still be passed on.
            to.write_all(&buffer[..len]).await.ok();
        }
    }

    /// `None` if the callee ends while the way is cut: what was held back ends with it.
    async fn await_passage(&self, way: Way) -> Option<()> {
        let blocks = |cut: &Cut| {
            (Some(cut.from), Some(cut.to)) == (way.from, way.to) && (way.is_data || !cut.only_data)
        };
        if !self.cuts.borrow().iter().any(blocks) {
            return Some(());
        }
        let Gate { mut cuts, mut life, .. } = self.clone();
        tokio::select! {
            biased;
            _ = life.changed() => None,
            mended = cuts.wait_for(|cuts| !cuts.iter().any(blocks)) => mended.ok().map(drop),
        }
    }
}
