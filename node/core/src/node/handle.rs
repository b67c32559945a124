//! How tasks reach their node.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;

use super::Node;
use crate::platform::Runtime;

#[derive(Clone)]
pub struct Handle {
    node: Rc<RefCell<Node>>,
    runtime: Rc<dyn Runtime>,
}

impl Handle {
    pub(super) fn of(node: Rc<RefCell<Node>>, runtime: Rc<dyn Runtime>) -> Handle {
        Handle { node, runtime }
    }

    /// For a task that `node` is about to start.
    pub(super) fn to(node: &Node) -> Handle {
        let this = node.this.upgrade().expect("the node is alive while it is borrowed");
        Handle::of(this, node.platform.runtime.clone())
    }

    /// Takes one turn. Whatever `act` has written is then on its way to the disk and the replicas,
    /// and whoever waited for it has been served.
    pub fn with<T>(&self, act: impl FnOnce(&mut Node) -> T) -> T {
        let node = &mut *self.node.borrow_mut();
        node.begin_turn();
        let outcome = act(node);
        node.end_turn();
        outcome
    }

    /// A connection's turn, which decides for itself when to publish.
    #[inline]
    pub(super) fn for_connection<T>(&self, act: impl FnOnce(&mut Node) -> T) -> T {
        act(&mut self.node.borrow_mut())
    }

    /// For what does not depend on the time.
    pub fn inspect<T>(&self, look: impl FnOnce(&Node) -> T) -> T {
        look(&self.node.borrow())
    }

    pub(super) fn runtime(&self) -> &(dyn Runtime + 'static) {
        &*self.runtime
    }

    /// Ends when a replica's offset has changed. In a cluster it also does for the topology, the
    /// duty, the lease and the moves, and otherwise within a tenth of a second.
    pub(super) fn change(&self) -> impl Future<Output = ()> + use<> {
        self.inspect(|node| node.changed.listen())
    }

    /// Waits until `look` finds something. It looks again after each [change](Handle::change).
    pub(super) async fn until<T>(&self, mut look: impl FnMut(&mut Node) -> Option<T>) -> T {
        loop {
            if let Some(found) = self.with(&mut look) {
                return found;
            }
            self.change().await;
        }
    }

    /// Repeats `step`, which says whether there is more, and lets other tasks run in between.
    pub(super) async fn in_slices(
        &self,
        mut step: impl FnMut(&mut Node) -> Result<bool>,
    ) -> Result<()> {
        while self.with(&mut step)? {
            self.runtime.pass().await;
        }
        Ok(())
    }
}
