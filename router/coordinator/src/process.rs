//! Runs a [`Coordinator`] for real. It has a thread of its own, which may wait for the disk; the
//! calling thread does the networking.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::{Context, ensure};
use slotwise_proto::control::{self, CoordinatorState, RaftEnvelope, Report, Verdict, unix_ms};
use slotwise_proto::topology::{Address, Change, Process, Topology};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::log_file::LogFile;
use crate::machine::{Action, Coordinator, MemberId, Ticket};
use crate::network::{self, Service};
use crate::sentinel;

const LOG_LIMIT: u64 = 2000;
const INBOX_CAPACITY: usize = 8192;

pub struct Options {
    /// The whole group, in the same order on every member.
    pub peers: Vec<Address>,
    /// Which of `peers` this is.
    pub member: MemberId,
    /// The interface and port on which to answer gRPC.
    pub listen: (String, u16),
    /// The port on that interface for Sentinel clients.
    pub sentinel_port: u16,
    pub directory: PathBuf,
}

pub enum Input {
    Raft(RaftEnvelope),
    Report(Report),
    Propose(Change, oneshot::Sender<Verdict>),
    Describe(oneshot::Sender<CoordinatorState>),
    PeerRefused(MemberId),
    NodeRefused(Process),
}

#[derive(Clone)]
pub struct Inbox(mpsc::SyncSender<Input>);

impl Inbox {
    /// A full inbox drops the input. Every sender repeats itself or sees its answer fail.
    pub fn post(&self, input: Input) {
        self.0.try_send(input).ok();
    }
}

/// Serves until something fails. All that it has acknowledged is on disk, so it may be stopped at
/// any moment.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let Options { peers, member, listen, sentinel_port, directory } = options;
    let size = peers.len() as u64;
    ensure!((1..=size).contains(&member), "member {member} is not among the {size} peers");
    let (host, port) = &listen;
    let listener = TcpListener::bind(&listen)
        .await
        .with_context(|| format!("cannot listen on {host}:{port}"))?;
    let sentinel_listener = TcpListener::bind((host.as_str(), sentinel_port))
        .await
        .with_context(|| format!("cannot listen on {host}:{sentinel_port}"))?;

    let start = Instant::now();
    let resume = || {
        let (log, records) = LogFile::open(&directory, Coordinator::first_record(member, size))?;
        let stored_size = records[0].checkpoint.as_ref().map_or(0, |it| it.voters.len() as u64);
        ensure!(
            (records[0].member, stored_size) == (member, size),
            "it belongs to member {} of {stored_size}, not member {member} of {size}",
            records[0].member
        );
        Ok((
            log,
            Coordinator::new(&records, rand::random::<u64>().max(1), LOG_LIMIT, start.elapsed())?,
        ))
    };
    let (log, machine) = resume().with_context(|| format!("cannot use {}", directory.display()))?;

    let (sender, inputs) = mpsc::sync_channel(INBOX_CAPACITY);
    let inbox = Inbox(sender);
    let (published, topology) = watch::channel(Arc::new(machine.topology().clone()));
    tokio::spawn(sentinel::serve(sentinel_listener, peers.clone(), member, topology.clone()));
    let links = (1..).zip(peers).filter(|&(id, _)| id != member);
    let links =
        links.map(|(id, address)| (id, network::link(id, address, inbox.clone()))).collect();
    let service = Service { inbox: inbox.clone(), topology };
    let (runtime, waiting) = (Handle::current(), HashMap::new());
    let driver = Driver { machine, log, start, links, published, waiting, inbox, runtime };

    let (failed, failure) = oneshot::channel();
    std::thread::Builder::new()
        .name("consensus".into())
        .spawn(move || failed.send(driver.run(&inputs)))?;
    tracing::info!("coordinator {member} of {size} listens on {host}:{port}");
    tokio::select! {
        served = control::serve(listener, service.routes()) => Ok(served?),
        failure = failure => failure?,
    }
}

struct Driver {
    machine: Coordinator,
    log: LogFile,
    start: Instant,
    links: HashMap<MemberId, network::Link>,
    published: watch::Sender<Arc<Topology>>,
    waiting: HashMap<Ticket, oneshot::Sender<Verdict>>,
    inbox: Inbox,
    runtime: Handle,
}

impl Driver {
    fn run(mut self, inputs: &mpsc::Receiver<Input>) -> anyhow::Result<()> {
        let (mut ticket, mut leading, mut complaint) = (0, false, String::new());
        loop {
            let patience = self.machine.deadline().saturating_sub(self.start.elapsed());
            let first = inputs.recv_timeout(patience).ok();
            for input in first.into_iter().chain(inputs.try_iter().take(INBOX_CAPACITY)) {
                ticket += 1;
                if let Err(error) = self.handle(input, ticket)
                    && std::mem::replace(&mut complaint, error.to_string()) != complaint
                {
                    tracing::warn!("{error:#}");
                }
            }
            for action in self.machine.poll(self.start.elapsed(), unix_ms())? {
                self.perform(action)?;
            }
            if std::mem::replace(&mut leading, self.machine.is_leading()) != leading {
                tracing::info!("{}", if leading { "now leading" } else { "no longer leading" });
            }
        }
    }

    fn handle(&mut self, input: Input, ticket: Ticket) -> anyhow::Result<()> {
        let now = self.start.elapsed();
        match input {
            Input::Raft(envelope) => self.machine.handle_raft(envelope)?,
            Input::Report(report) => self.machine.handle_report(now, report),
            Input::Propose(change, answer) => {
                self.waiting.insert(ticket, answer);
                self.machine.handle_proposal(unix_ms(), ticket, change);
            }
            Input::Describe(answer) => drop(answer.send(self.machine.state())),
            Input::PeerRefused(peer) => self.machine.handle_peer_refused(now, peer),
            Input::NodeRefused(process) => self.machine.handle_node_refused(process),
        }
        Ok(())
    }

    fn perform(&mut self, action: Action) -> anyhow::Result<()> {
        match action {
            Action::Store(record) => self.log.store(&record).context("cannot write the log")?,
            Action::Send(envelope) => {
                if let Some(link) = self.links.get(&envelope.to) {
                    link.send(envelope);
                }
            }
            Action::Publish(topology) => drop(self.published.send_replace(topology)),
            Action::Probe(process, address) => {
                let inbox = self.inbox.clone();
                self.runtime.spawn(async move {
                    if control::is_refused(&address).await {
                        inbox.post(Input::NodeRefused(process));
                    }
                });
            }
            Action::Answer(ticket, verdict) => {
                if let Some((answer, verdict)) = self.waiting.remove(&ticket).zip(verdict) {
                    answer.send(verdict).ok();
                }
            }
        }
        Ok(())
    }
}
