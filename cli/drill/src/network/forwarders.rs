//! Partitions without privileges: every process is announced at a port of the drill, which passes
//! the bytes on. Across a cut they wait, as they would in TCP's buffers, and arrive once it heals.
//! For a lost host the forwarder's sockets drop their packets, so not even a handshake completes.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use slotwise_admin::local::Place;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Cut, Party};

pub const CLIENTS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);
/// Where the drill calls from when no cut is to apply, while an application has the usual address.
pub const ONLOOKERS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);

pub fn source(process: usize) -> Ipv4Addr {
    Ipv4Addr::new(127, 0, 1, process as u8 + 1)
}

/// Everyone calls a process at the same port, so callers are known by where they call from.
fn caller(source: IpAddr, may_be_application: bool) -> Option<Party> {
    let IpAddr::V4(source) = source else { return None };
    match source.octets() {
        [127, 0, 1, number] => Some(Party::Process(number.checked_sub(1)?.into())),
        [127, 0, 0, 1] if may_be_application => Some(Party::Clients),
        _ => (source == CLIENTS).then_some(Party::Clients),
    }
}

pub struct Forwarders {
    places: Vec<Place>,
    cuts: watch::Sender<Vec<Cut>>,
    lost: watch::Sender<Vec<Party>>,
    /// For each process, unless it has ended.
    ports: Vec<Option<Ports>>,
    has_application: bool,
}

struct Ports {
    listeners: Vec<Arc<TcpListener>>,
    accepting: JoinSet<()>,
    /// Dropped when the process ends.
    life: watch::Sender<()>,
}

impl Forwarders {
    pub fn new(places: Vec<Place>) -> Self {
        let ports = places.iter().map(|_| None).collect();
        let (cuts, lost) = Default::default();
        Forwarders { places, cuts, lost, ports, has_application: false }
    }

    pub fn expect_application(&mut self) {
        self.has_application = true;
    }

    pub fn open(&mut self, process: usize) -> anyhow::Result<()> {
        let Place { bound, announced, .. } = &self.places[process];
        let mut ports = Ports {
            listeners: Vec::new(),
            accepting: JoinSet::new(),
            life: watch::Sender::new(()),
        };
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
                serves_application: is_data && self.has_application,
                cuts: self.cuts.subscribe(),
                lost: self.lost.subscribe(),
                life: ports.life.subscribe(),
            };
            let listener = Arc::new(TcpListener::from_std(listener)?);
            ports.accepting.spawn(gate.accept(Arc::clone(&listener)));
            ports.listeners.push(listener);
        }
        self.ports[process] = Some(ports);
        Ok(())
    }

    /// Returns once the ports are free.
    pub async fn close(&mut self, process: usize) {
        if let Some(mut ports) = self.ports[process].take() {
            ports.accepting.shutdown().await;
        }
    }

    pub fn impose(&mut self, cuts: &[Cut]) {
        self.cuts.send_replace(cuts.into());
    }

    pub fn lose(&mut self, processes: &[usize]) -> anyhow::Result<()> {
        self.lost.send_modify(|lost| lost.extend(processes.iter().copied().map(Party::Process)));
        let ports = processes.iter().filter_map(|&process| self.ports[process].as_ref());
        let mut listeners = ports.flat_map(|ports| &ports.listeners);
        listeners
            .try_for_each(|it| drop_packets(SockRef::from(&**it)))
            .context("cannot drop packets")
    }

    pub async fn reboot(&mut self, process: usize) {
        self.close(process).await;
        self.lost.send_modify(|lost| lost.retain(|&other| other != Party::Process(process)));
    }
}

/// Has the kernel discard all that arrives for a socket, before TCP sees it.
#[cfg(target_os = "linux")]
fn drop_packets(socket: SockRef) -> io::Result<()> {
    const RETURN: u16 = (nix::libc::BPF_RET | nix::libc::BPF_K) as u16;
    socket.attach_filter(&[socket2::SockFilter::new(RETURN, 0, 0, 0)])
}

#[cfg(not(target_os = "linux"))]
fn drop_packets(_: SockRef) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[derive(Clone)]
struct Gate {
    callee: Party,
    /// The port on which the callee really listens.
    behind: u16,
    is_data: bool,
    serves_application: bool,
    cuts: watch::Receiver<Vec<Cut>>,
    lost: watch::Receiver<Vec<Party>>,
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
    async fn accept(self, listener: Arc<TcpListener>) {
        loop {
            if let Ok((socket, peer)) = listener.accept().await {
                tokio::spawn(
                    self.clone().forward(socket, caller(peer.ip(), self.serves_application)),
                );
            }
        }
    }

    /// If the host at either end is lost, the other end hears nothing until the reboot resets it.
    async fn forward(self, mut caller: TcpStream, party: Option<Party>) {
        let (mut lost, mut callee) = (self.lost.clone(), None);
        let has_lost_end =
            |lost: &Vec<Party>| lost.iter().any(|&it| it == self.callee || Some(it) == party);
        tokio::select! {
            biased;
            _ = lost.wait_for(has_lost_end) => {}
            _ = self.relay(&mut caller, &mut callee, party) => return,
        }
        for socket in callee.iter().chain([&caller]).map(SockRef::from) {
            socket.set_linger(Some(Duration::ZERO)).and(drop_packets(socket)).ok();
        }
        lost.wait_for(|lost| !has_lost_end(lost)).await.ok();
    }

    /// Only borrows the sockets, which must stay open if a host is lost meanwhile.
    async fn relay(
        &self,
        caller: &mut TcpStream,
        callee: &mut Option<TcpStream>,
        party: Option<Party>,
    ) -> Option<()> {
        let inward = Way { from: party, to: Some(self.callee), is_data: false };
        let outward = Way { from: inward.to, to: inward.from, is_data: self.is_data };
        self.await_passage(inward).await?;
        self.await_passage(outward).await?;
        let callee =
            callee.insert(TcpStream::connect((Ipv4Addr::LOCALHOST, self.behind)).await.ok()?);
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

#[cfg(all(test, target_os = "linux"))]
#[tokio::test]
async fn a_lost_host_is_silent_until_its_reboot_resets_the_connections() {
    use slotwise_topology::Address;

    let listen = || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = |it: &std::net::TcpListener| u32::from(it.local_addr().unwrap().port());
    let address = |port, control_port| Address { host: "127.0.0.1".into(), port, control_port };
    let (server, free) = (listen(), [listen(), listen()].map(|it| port(&it)));
    let (bound, announced) = (address(port(&server), 0), address(free[0], free[1]));
    let mut forwarders = Forwarders::new(vec![Place { bound, announced, coordinators: vec![] }]);
    forwarders.open(0).unwrap();
    let connect = || TcpStream::connect((Ipv4Addr::LOCALHOST, free[0] as u16));
    let mut client = connect().await.unwrap();
    server.set_nonblocking(true).unwrap();
    let accepted = TcpListener::from_std(server).unwrap().accept().await.unwrap();

    forwarders.lose(&[0]).unwrap();
    drop(accepted);
    let while_lost = Duration::from_millis(100);
    assert!(tokio::time::timeout(while_lost, connect()).await.is_err());
    assert!(tokio::time::timeout(while_lost, client.read_u8()).await.is_err());

    forwarders.reboot(0).await;
    assert_eq!(client.read_u8().await.unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert_eq!(connect().await.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
}
