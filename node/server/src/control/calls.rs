//! What other nodes ask of the node's thread.

use slotwise_core::Handle;
use slotwise_topology::Topology;
use slotwise_topology::control::{MoveRequest, Publication, Weighing, Weights};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;
use tonic::Status;

use super::status::status_of;

pub type Responder<T> = oneshot::Sender<Result<T, Status>>;

pub enum Call {
    Migrate(MoveRequest, Responder<Option<Topology>>),
    Publish(Vec<Publication>, Responder<()>),
    Weigh(Weighing, Responder<Weights>),
    Report(Responder<()>),
}

pub struct Calls(pub(super) mpsc::Receiver<Call>);

impl Calls {
    pub async fn answer(mut self, node: Handle) {
        while let Some(call) = self.0.recv().await {
            let node = node.clone();
            spawn_local(async move {
                match call {
                    Call::Migrate(request, responder) => {
                        drop(responder.send(node.answer(request).await.map_err(status_of)))
                    }
                    Call::Weigh(weighing, responder) => {
                        drop(responder.send(Ok(node.weigh(weighing).await)))
                    }
                    Call::Report(responder) => {
                        node.report().await;
                        responder.send(Ok(())).ok();
                    }
                    Call::Publish(messages, responder) => {
                        node.deliver(&messages);
                        responder.send(Ok(())).ok();
                    }
                }
            });
        }
    }
}
