//! The node's gRPC service.

use std::sync::Arc;
use std::time::Duration;

use slotwise_transport::control::node_server::{self, NodeServer};
use slotwise_transport::control::{
    Empty, Enlistment, LeaseGrant, LeaseRequest, MoveRequest, NodeState, Publications, Routes,
    Update, Weighing, Weights, refusing_misdirected_calls,
};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::calls::{Call, Responder};
use super::mailbox::{Input, Mailbox};

/// Room for the largest string, and for what travels with it.
const LARGEST_MESSAGE: usize = 1 << 30;

/// A node that is stuck in a command must still describe itself.
const REPORT_LIMIT: Duration = Duration::from_millis(500);

type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Service {
    pub mailbox: Mailbox,
    pub calls: mpsc::Sender<Call>,
}

impl Service {
    pub fn routes(self) -> Routes {
        let orders = self.mailbox.orders.clone();
        let is_for_another = move |id: &str| id.parse() != Ok(orders.borrow().me.node);
        let server = NodeServer::new(self).max_decoding_message_size(LARGEST_MESSAGE);
        refusing_misdirected_calls(Routes::new(server), is_for_another)
    }

    /// A node on its own may be about to join, and must not lose keys that it has only just taken.
    async fn refresh_if_alone(&self) {
        if self.mailbox.cluster_id() == 0 {
            tokio::time::timeout(REPORT_LIMIT, self.ask_engine(Call::Report)).await.ok();
        }
    }

    async fn ask_engine<T>(&self, call: impl FnOnce(Responder<T>) -> Call) -> Result<T, Status> {
        let (responder, answer) = oneshot::channel();
        self.calls.send(call(responder)).await.ok();
        answer.await.map_err(|_| Status::unavailable("the node is stopping"))?
    }
}

fn require_cluster(mailbox: &Mailbox, theirs: u64) -> Result<(), Status> {
    match mailbox.cluster_id() {
        0 => Err(Status::unavailable("this node has not joined a cluster")),
        ours if ours == theirs => Ok(()),
        ours => Err(Status::permission_denied(format!("this node belongs to cluster {ours:016x}"))),
    }
}

#[tonic::async_trait]
impl node_server::Node for Service {
    type LeaseStream = ReceiverStream<Result<LeaseRequest, Status>>;

    async fn describe(&self, _: Request<Empty>) -> Answer<NodeState> {
        self.refresh_if_alone().await;
        self.mailbox.describe().await.map(Response::new)
    }

    async fn enlist(&self, request: Request<Enlistment>) -> Answer<Update> {
        self.refresh_if_alone().await;
        Ok(Response::new(self.mailbox.enlist(request.into_inner()).await?.into()))
    }

    async fn inform(&self, request: Request<Update>) -> Answer<Empty> {
        let topology = request.into_inner().topology.unwrap_or_default();
        require_cluster(&self.mailbox, topology.cluster_id)?;
        self.mailbox.learn(topology).await;
        self.mailbox.save().await.map_err(|error| Status::internal(error.to_string()))?;
        Ok(Response::new(Empty {}))
    }

    async fn weigh(&self, request: Request<Weighing>) -> Answer<Weights> {
        require_cluster(&self.mailbox, request.get_ref().cluster_id)?;
        self.ask_engine(|responder| Call::Weigh(request.into_inner(), responder))
            .await
            .map(Response::new)
    }

    async fn lease(&self, request: Request<Streaming<LeaseGrant>>) -> Answer<Self::LeaseStream> {
        let (mut grants, mailbox) = (request.into_inner(), self.mailbox.clone());
        let greeting = grants.message().await?.ok_or_else(|| Status::cancelled("no greeting"))?;
        require_cluster(&mailbox, greeting.cluster_id)?;
        let (requests, stream) = mpsc::channel(2);
        mailbox.post(Input::Linked(greeting.replica.node, requests)).await;
        mailbox.post(Input::Grant(greeting)).await;
        tokio::spawn(async move {
            while let Ok(Some(grant)) = grants.message().await {
                mailbox.post(Input::Grant(grant)).await;
            }
        });
        Ok(Response::new(stream.into()))
    }

    async fn migrate(&self, request: Request<MoveRequest>) -> Answer<Update> {
        require_cluster(&self.mailbox, request.get_ref().cluster_id)?;
        let topology =
            self.ask_engine(|responder| Call::Migrate(request.into_inner(), responder)).await?;
        Ok(Response::new(Update { topology, delta: None }))
    }

    type MigrateEachStream = BoxStream<Update>;

    async fn migrate_each(
        &self,
        request: Request<Streaming<MoveRequest>>,
    ) -> Answer<Self::MigrateEachStream> {
        let service = Arc::new(self.clone());
        Ok(Response::new(Box::pin(request.into_inner().then(move |request| {
            let service = Arc::clone(&service);
            async move { Ok(service.migrate(Request::new(request?)).await?.into_inner()) }
        }))))
    }

    /// Answers once the engine has delivered, so the sender's bounded queue takes the strain.
    async fn relay(&self, request: Request<Publications>) -> Answer<Empty> {
        require_cluster(&self.mailbox, request.get_ref().cluster_id)?;
        self.ask_engine(|responder| Call::Publish(request.into_inner().messages, responder))
            .await?;
        Ok(Response::new(Empty {}))
    }
}
