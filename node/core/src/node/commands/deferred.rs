//! Commands that answer only when other processes have done their part. Other clients are served
//! meanwhile.

use slotwise_engine::Error;
use slotwise_wire::resp::Reply;

use crate::node::{Handle, Node};
use crate::session::{Session, Suspension};

/// Suspends `session` until `work` gives what writes its reply. The work goes on if the client leaves.
pub fn answer_later<A: FnOnce(&mut Reply) + 'static>(
    node: &Node,
    session: &mut Session,
    work: impl AsyncFnOnce(&Handle) -> Result<A, Error> + 'static,
) {
    let (handle, id) = (Handle::to(node), session.id);
    session.suspend(Suspension::Deferred, None);
    node.platform.runtime.spawn(Box::pin(async move {
        let outcome = work(&handle).await;
        handle.with(|node| {
            outcome.as_ref().err().inspect(|error| node.stats.count_error(error.text()));
            node.sessions.deliver(id, |session| {
                session.resume_with(|reply| match outcome {
                    Ok(answer) => answer(reply),
                    Err(error) => reply.error(error.text()),
                });
            });
        });
    }));
}
