//! Calls that take turns on one open stream, which costs far less than a gRPC call for each.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Response, Status, Streaming};

/// A stream keeps buffers as large as its largest message.
const MOST_REQUEST_BYTES: usize = 16 << 10;

/// Keeps the stream of the last call that was answered. A call that fails or is given up takes its
/// stream with it, so no answer can pass for that of a later call.
#[derive(Clone, Default)]
pub struct CallStream<Q, A> {
    idle: Arc<Mutex<Option<Open<Q, A>>>>,
}

struct Open<Q, A> {
    requests: mpsc::Sender<Q>,
    answers: Streaming<A>,
}

impl<Q: Message + Clone, A> CallStream<Q, A> {
    /// `None` if the request needs a call of its own, because it is large or the callee is of
    /// version 0.1. It has had no effect then.
    pub async fn call<Opening>(
        &self,
        request: &Q,
        open: impl FnOnce(ReceiverStream<Q>) -> Opening,
    ) -> Option<Result<A, Status>>
    where
        Opening: Future<Output = Result<Response<Streaming<A>>, Status>>,
    {
        if request.encoded_len() > MOST_REQUEST_BYTES {
            return None;
        }
        let mut stream = match self.take_live().await {
            Some(stream) => {
                stream.requests.try_send(request.clone()).ok()?;
                stream
            }
            None => {
                let (requests, queue) = mpsc::channel(1);
                requests.try_send(request.clone()).ok()?;
                match open(queue.into()).await {
                    Ok(answers) => Open { requests, answers: answers.into_inner() },
                    Err(status) if status.code() == Code::Unimplemented => return None,
                    Err(status) => return Some(Err(status)),
                }
            }
        };
        let answer = stream.answers.message().await.transpose();
        if let Some(Ok(_)) = answer {
            *self.idle() = Some(stream);
        }
        answer.or_else(|| Some(Err(Status::unavailable("the stream ended without an answer"))))
    }

    /// An idle stream has something to read only if it has ended, as when the callee restarted.
    async fn take_live(&self) -> Option<Open<Q, A>> {
        let mut stream = self.idle().take()?;
        let is_silent = poll_fn(|context| {
            Poll::Ready(Pin::new(&mut stream.answers).poll_next(context).is_pending())
        });
        is_silent.await.then_some(stream)
    }

    fn idle(&self) -> MutexGuard<'_, Option<Open<Q, A>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
