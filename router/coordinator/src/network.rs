//! The coordinator's gRPC service, and its links to the other members.

use std::sync::Arc;
use std::time::Instant;

use slotwise_topology::{Address, ChangeKind, DeltaCache, Topology, UpdateWriter};
use slotwise_transport::control::Routes;
use slotwise_transport::control::coordinator_client::CoordinatorClient;
use slotwise_transport::control::coordinator_server::{self, CoordinatorServer};
use slotwise_transport::control::{
    self, Backoff, Companion, CoordinatorState, Empty, Proposal, RaftEnvelope, Report, Update,
    Verdict, Watching,
};
use tokio::runtime::Handle;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::AbortHandle;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::{BroadcastStream, ReceiverStream, WatchStream};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::companions::Companions;
use crate::machine::MemberId;
use crate::presence::Presence;
use crate::process::{Inbox, Input};

const LINK_CAPACITY: usize = 512;

type Answer<T> = Result<Response<T>, Status>;

/// The way to another member. Raft repeats whatever a broken or slow link drops.
pub struct Link {
    outbox: broadcast::Sender<RaftEnvelope>,
    task: AbortHandle,
}

impl Link {
    pub fn open(peer: MemberId, address: Address, inbox: Inbox, runtime: &Handle) -> Link {
        let outbox = broadcast::Sender::new(LINK_CAPACITY);
        let task = runtime.spawn(carry(outbox.clone(), peer, address, inbox)).abort_handle();
        Link { outbox, task }
    }

    pub fn send(&self, envelope: RaftEnvelope) {
        self.outbox.send(envelope).ok();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(
    outbox: broadcast::Sender<RaftEnvelope>,
    peer: MemberId,
    address: Address,
    inbox: Inbox,
) {
    let mut backoff = Backoff::default();
    loop {
        if let Ok(channel) = control::channel(&address).await {
            let envelopes = BroadcastStream::new(outbox.subscribe()).filter_map(Result::ok);
            backoff.during(CoordinatorClient::new(channel).consent(envelopes)).await.ok();
        }
        if control::is_refused(&address).await {
            inbox.post(Input::PeerRefused(peer));
        }
        backoff.wait().await;
    }
}

#[derive(Clone)]
pub struct Service {
    pub inbox: Inbox,
    pub topology: watch::Receiver<Arc<Topology>>,
    pub presence: Presence,
    /// Takes the topology of a group that replaces this one.
    pub recoveries: mpsc::Sender<Topology>,
    pub deltas: DeltaCache,
    pub companions: Companions,
}

impl Service {
    pub fn routes(self) -> Routes {
        let (presence, topology) = (self.presence.clone(), self.topology.clone());
        let is_for_another = move |name: &str| presence.is_for_another(name, &topology.borrow());
        control::refusing_misdirected_calls(
            Routes::new(CoordinatorServer::new(self)),
            is_for_another,
        )
    }

    fn require_member(&self) -> Result<MemberId, Status> {
        self.presence.member().ok_or_else(|| Status::unavailable("in no group yet"))
    }

    pub async fn state(&self) -> Result<CoordinatorState, Status> {
        if self.presence.member().is_none() {
            return Ok(self.presence.while_waiting());
        }
        let (answer, state) = oneshot::channel();
        self.inbox.post(Input::Describe(answer));
        let state = state.await.map_err(|_| Status::unavailable("overloaded"))?;
        let companions = self.companions.list(Instant::now());
        Ok(self.presence.complete(CoordinatorState { companions, ..state }))
    }

    /// 0 stands for a cluster that one side does not know yet.
    fn require_cluster(&self, theirs: u64) -> Result<(), Status> {
        match self.topology.borrow().cluster_id {
            ours if ours == theirs || ours == 0 || theirs == 0 => Ok(()),
            ours => Err(Status::permission_denied(format!(
                "this coordinator belongs to cluster {ours:016x}, not {theirs:016x}"
            ))),
        }
    }

    /// Passes on a node's reports, and sends it each topology that it is or was part of.
    async fn attend(
        mut self,
        mut reports: Streaming<Report>,
        updates: &mpsc::Sender<Result<Update, Status>>,
    ) -> Result<(), Status> {
        let (mut node, mut writer) = (None, None);
        self.topology.mark_changed();
        loop {
            tokio::select! {
                report = reports.message() => {
                    let Some(report) = report? else { return Ok(()) };
                    if ![0, self.topology.borrow().cluster_id].contains(&report.cluster_id) {
                        self.presence.note_foreign_call();
                    }
                    self.require_cluster(report.cluster_id)?;
                    if node.replace(report.identity.process.node).is_none() && report.takes_deltas() {
                        writer = Some(UpdateWriter::new(self.deltas.clone()));
                    }
                    if self.presence.member().is_some() {
                        self.inbox.post(Input::Report(report));
                    }
                }
                Ok(()) = self.topology.changed(), if node.is_some() => {
                    let topology = Arc::clone(&self.topology.borrow_and_update());
                    if node.is_some_and(|id| topology.node(id).is_some() || topology.has_removed(id)) {
                        let update = match &mut writer {
                            Some(writer) => writer.write(&topology),
                            None => Topology::clone(&topology).into(),
                        };
                        updates.send(Ok(update)).await.map_err(|_| Status::cancelled("detached"))?;
                    }
                }
            }
        }
    }
}

#[tonic::async_trait]
impl coordinator_server::Coordinator for Service {
    type AttachStream = ReceiverStream<Result<Update, Status>>;

    async fn attach(&self, request: Request<Streaming<Report>>) -> Answer<Self::AttachStream> {
        let (service, (updates, stream)) = (self.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            if let Err(status) = service.attend(request.into_inner(), &updates).await {
                updates.send(Err(status)).await.ok();
            }
        });
        Ok(Response::new(stream.into()))
    }

    async fn propose(&self, request: Request<Proposal>) -> Answer<Verdict> {
        let Proposal { cluster_id, mut change, is_attached } = request.into_inner();
        self.require_cluster(cluster_id)?;
        self.require_member()?;
        if let Some(ChangeKind::Regroup(regroup)) = &mut change.kind {
            regroup.founders = self.presence.founders();
        }
        let (answer, verdict) = oneshot::channel();
        self.inbox.post(Input::Propose(change, answer));
        let verdict = verdict.await.map_err(|_| Status::unavailable("not the leader"))?;
        Ok(Response::new(if is_attached == Some(true) { verdict.abridged() } else { verdict }))
    }

    type ProposeEachStream = BoxStream<Verdict>;

    async fn propose_each(
        &self,
        request: Request<Streaming<Proposal>>,
    ) -> Answer<Self::ProposeEachStream> {
        let service = Arc::new(self.clone());
        Ok(Response::new(Box::pin(request.into_inner().then(move |proposal| {
            let service = Arc::clone(&service);
            async move { Ok(service.propose(Request::new(proposal?)).await?.into_inner()) }
        }))))
    }

    async fn describe(&self, _: Request<Empty>) -> Answer<CoordinatorState> {
        self.state().await.map(Response::new)
    }

    async fn announce(&self, request: Request<Companion>) -> Answer<Empty> {
        self.companions.note(Instant::now(), request.into_inner());
        Ok(Response::new(Empty {}))
    }

    type WatchStream = BoxStream<Topology>;

    async fn watch(&self, request: Request<Watching>) -> Answer<Self::WatchStream> {
        self.require_cluster(request.into_inner().cluster_id)?;
        let topologies = WatchStream::new(self.topology.clone());
        Ok(Response::new(Box::pin(topologies.map(|topology| Ok(Topology::clone(&topology))))))
    }

    type FollowStream = BoxStream<Update>;

    async fn follow(&self, request: Request<Watching>) -> Answer<Self::FollowStream> {
        self.require_cluster(request.into_inner().cluster_id)?;
        let topologies = WatchStream::new(self.topology.clone());
        let mut writer = UpdateWriter::new(self.deltas.clone());
        Ok(Response::new(Box::pin(topologies.map(move |topology| Ok(writer.write(&topology))))))
    }

    async fn claim_recovery(&self, request: Request<Address>) -> Answer<Empty> {
        crate::recovery_claim::claim(request.into_inner()).map_err(|first| {
            Status::aborted(format!("a recovery for {first} began in the last seconds"))
        })?;
        Ok(Response::new(Empty {}))
    }

    async fn recover(&self, request: Request<Topology>) -> Answer<Empty> {
        let (new, CoordinatorState { leading, topology, .. }) =
            (request.into_inner(), self.state().await?);
        if new.coordinators.len() != 1 || new.cluster_id == 0 {
            return Err(Status::invalid_argument("the topology must name one coordinator"));
        }
        // A cluster without nodes was founded in ignorance of the real one, and holds nothing.
        if !topology.nodes.is_empty() {
            if topology.cluster_id != new.cluster_id {
                return Err(Status::failed_precondition(
                    "it has another cluster, with nodes. If that was founded by mistake, stop its \
                     nodes and the coordinators, empty their directories, and start the coordinators",
                ));
            }
            if leading || new.revision <= topology.revision {
                return Err(Status::failed_precondition("this coordinator's group is not lost"));
            }
        }
        self.recoveries.try_send(new).ok();
        Ok(Response::new(Empty {}))
    }

    async fn consent(&self, request: Request<Streaming<RaftEnvelope>>) -> Answer<Empty> {
        let mut envelopes = request.into_inner();
        while let Some(envelope) = envelopes.message().await? {
            // Ending the stream has the caller resolve our name again.
            let (member, to) = (self.require_member()?, envelope.to);
            let outcome = self.require_cluster(envelope.cluster_id);
            self.inbox.post(Input::Raft(envelope));
            outcome?;
            if to != member {
                return Err(Status::not_found(format!("this is member {member}, not {to}")));
            }
        }
        Ok(Response::new(Empty {}))
    }
}
