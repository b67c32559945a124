//! Runs a [`Coordinator`] for real. It has a thread of its own, which may wait for the disk; the
//! calling thread does the networking.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context;
use slotwise_topology::{Address, Change, DeltaCache, Process, Topology};
use slotwise_transport::control::{self, CoordinatorState, RaftEnvelope, Report, Verdict, unix_ms};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use crate::log_file::LogFile;
use crate::machine::{Action, Coordinator, MemberId, ProposalId};
use crate::network::{Link, Service};
use crate::planner::Charter;
use crate::presence::Presence;
use crate::sentinel;
use crate::start::{Origin, refound};

const LOG_LIMIT: u64 = 2000;
const MOST_LINKS: usize = 64;
const INBOX_CAPACITY: usize = 8192;
/// For the answer to `Recover` to leave.
const FAREWELL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Options {
    pub origin: Origin,
    pub charter: Charter,
    /// The interface and port on which to answer gRPC.
    pub listen: (String, u16),
    /// The port on that interface for Sentinel clients.
    pub sentinel_port: u16,
    pub directory: PathBuf,
    pub introspection: Introspection,
}

/// Lets this process ask its coordinator how it is, even while its name leads elsewhere or nowhere.
#[derive(Clone, Default)]
pub struct Introspection(watch::Sender<Option<Service>>);

impl Introspection {
    pub async fn state(self) -> Option<CoordinatorState> {
        let service = self.0.borrow().clone()?;
        service.state().await.ok()
    }
}

pub enum Input {
    Raft(RaftEnvelope),
    Report(Report),
    Propose(Change, oneshot::Sender<Verdict>),
    Describe(oneshot::Sender<CoordinatorState>),
    PeerRefused(MemberId),
    NodeRefused(Process),
    Stop,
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
///
/// It also returns when an operator has replaced its group. Drop the runtime then, so that nothing
/// remembers the old one, and run it again with these options.
pub async fn run(mut options: Options) -> anyhow::Result<Options> {
    let Options { origin, listen, sentinel_port, directory, .. } = &options;
    let (host, port) = listen;
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {host}:{port}"))?;
    let sentinel_listener = TcpListener::bind((host.as_str(), *sentinel_port))
        .await
        .with_context(|| format!("cannot listen on {host}:{sentinel_port}"))?;
    slotwise_transport::systemd::notify_ready();

    let (sender, inputs) = mpsc::sync_channel(INBOX_CAPACITY);
    let (published, topology) = watch::channel(Arc::default());
    let (recoveries, mut recovery) = tokio::sync::mpsc::channel(1);
    let service = Service {
        companions: Default::default(),
        inbox: Inbox(sender),
        topology,
        presence: Presence::new(origin.address.clone(), origin.founders.clone()),
        recoveries,
        deltas: DeltaCache::default(),
    };
    options.introspection.0.send_replace(Some(service.clone()));
    let mut serving = tokio::spawn(control::serve(listener, service.clone().routes()));
    let (mut consensus, charter) = (None, options.charter);
    let take_part = async {
        let driver = Driver::resume(&options, &service, published).await;
        let driver = driver.with_context(|| format!("cannot use {}", directory.display()))?;
        let (own, founders) = (driver.own.clone(), driver.founders.clone());
        tokio::spawn(sentinel::serve(sentinel_listener, own, founders, service.topology.clone()));
        tracing::info!("coordinator {} listens on {host}:{port}", driver.machine.id());
        let (failed, failure) = oneshot::channel();
        let thread = std::thread::Builder::new().name("consensus".into());
        consensus = Some(thread.spawn(move || drop(failed.send(driver.run(&inputs, charter))))?);
        failure.await?.and(Err(anyhow::anyhow!("the Raft member has stopped")))
    };
    let topology: Topology = tokio::select! {
        served = &mut serving => return Err(served?.err().context("gRPC has stopped")?.into()),
        failure = take_part => return failure,
        Some(topology) = recovery.recv() => topology,
    };

    if let Some(thread) = consensus {
        service.inbox.0.send(Input::Stop).ok();
        thread.join().ok();
    }
    tracing::warn!("an operator has replaced the group; its log is kept as coordinator.log.old");
    LogFile::set_aside(directory)?;
    let first = topology.coordinators[0].address.clone();
    if first == origin.address {
        refound(directory, topology)?;
    }
    tokio::time::sleep(FAREWELL).await;
    options.origin.contacts.push(first);
    Ok(options)
}

struct Driver {
    machine: Coordinator,
    log: LogFile,
    start: Instant,
    own: Address,
    founders: Vec<Address>,
    links: HashMap<MemberId, Link>,
    published: watch::Sender<Arc<Topology>>,
    waiting: HashMap<ProposalId, oneshot::Sender<Verdict>>,
    inbox: Inbox,
    runtime: Handle,
}

impl Driver {
    async fn resume(
        Options { origin, charter, directory, .. }: &Options,
        Service { inbox, presence, .. }: &Service,
        published: watch::Sender<Arc<Topology>>,
    ) -> anyhow::Result<Driver> {
        let (log, records) = origin.open_log(directory, presence).await?;
        let (start, cluster_id) = (Instant::now(), rand::random::<u64>().max(1));
        let mut machine = Coordinator::new(&records, cluster_id, LOG_LIMIT, start.elapsed())?;
        let founders = origin.verify(&machine, &records[0])?;
        machine.adopt_charter(*charter);
        published.send_replace(Arc::new(machine.topology().clone()));
        presence.become_member(machine.id(), founders.clone());
        let (own, inbox, runtime) = (origin.address.clone(), inbox.clone(), Handle::current());
        let (waiting, links) = (HashMap::new(), HashMap::new());
        Ok(Driver { machine, log, start, own, founders, links, published, waiting, inbox, runtime })
    }

    fn run(mut self, inputs: &mpsc::Receiver<Input>, charter: Charter) -> anyhow::Result<()> {
        let mut unreported = Some(charter);
        let (mut proposal_id, mut leading, mut complaint) = (0, false, String::new());
        self.link_to_group();
        loop {
            let patience = self.machine.deadline().saturating_sub(self.start.elapsed());
            let first = inputs.recv_timeout(patience).ok();
            for input in first.into_iter().chain(inputs.try_iter().take(INBOX_CAPACITY)) {
                if matches!(input, Input::Stop) {
                    return Ok(());
                }
                proposal_id += 1;
                if let Err(error) = self.handle(input, proposal_id)
                    && std::mem::replace(&mut complaint, error.to_string()) != complaint
                {
                    tracing::warn!("{error:#}");
                }
            }
            for action in self.machine.poll(self.start.elapsed(), unix_ms())? {
                self.perform(action)?;
            }
            if let Some(charter) = unreported.take_if(|_| !self.machine.topology().nodes.is_empty())
            {
                charter.report_differences(self.machine.topology());
            }
            if std::mem::replace(&mut leading, self.machine.is_leading()) != leading {
                tracing::info!("{}", if leading { "now leading" } else { "no longer leading" });
            }
        }
    }

    fn handle(&mut self, input: Input, proposal_id: ProposalId) -> anyhow::Result<()> {
        let now = self.start.elapsed();
        match input {
            Input::Raft(mut envelope) => {
                let (peer, address) = (envelope.from, envelope.sender.take());
                self.machine.handle_raft(envelope)?;
                address.into_iter().for_each(|address| self.link_to(peer, address));
            }
            Input::Report(report) => self.machine.handle_report(now, report),
            Input::Propose(change, answer) => {
                self.waiting.insert(proposal_id, answer);
                self.machine.handle_proposal(unix_ms(), proposal_id, change);
            }
            Input::Describe(answer) => drop(answer.send(self.machine.state(now))),
            Input::PeerRefused(peer) => self.machine.handle_peer_refused(now, peer),
            Input::NodeRefused(process) => self.machine.handle_node_refused(process),
            Input::Stop => {}
        }
        Ok(())
    }

    fn link_to_group(&mut self) {
        self.links.retain(|&peer, _| !self.machine.has_removed(peer));
        for member in self.machine.topology().group(&self.founders) {
            self.link_to(member.id, member.address);
        }
    }

    fn link_to(&mut self, peer: MemberId, address: Address) {
        if peer != self.machine.id() && self.links.len() < MOST_LINKS {
            let open = || Link::open(peer, address, self.inbox.clone(), &self.runtime);
            self.links.entry(peer).or_insert_with(open);
        }
    }

    fn perform(&mut self, action: Action) -> anyhow::Result<()> {
        match action {
            Action::Store(record) => self.log.store(&record).context("cannot write the log")?,
            Action::Send(envelope) => {
                if let Some(link) = self.links.get(&envelope.to) {
                    link.send(RaftEnvelope { sender: Some(self.own.clone()), ..envelope });
                }
            }
            Action::Publish(topology) => {
                let before = self.published.send_replace(Arc::clone(&topology));
                if before.coordinators != topology.coordinators {
                    self.link_to_group();
                    if self.machine.has_removed(self.machine.id()) {
                        tracing::warn!("removed from the group; this process can be stopped");
                    }
                }
            }
            Action::Probe(process, address) => {
                let inbox = self.inbox.clone();
                self.runtime.spawn(async move {
                    if control::is_refused(&address).await {
                        inbox.post(Input::NodeRefused(process));
                    }
                });
            }
            Action::Answer(proposal_id, verdict) => {
                if let Some((answer, verdict)) = self.waiting.remove(&proposal_id).zip(verdict) {
                    answer.send(*verdict).ok();
                }
            }
        }
        Ok(())
    }
}
