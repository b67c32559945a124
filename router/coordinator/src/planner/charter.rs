//! What a cluster starts with, from the command line of the coordinator that leads it.

use slotwise_topology::{Change, ChangeKind, LEVEL, Refusal, Reshaping, Settings, Shape, Topology};

#[derive(Clone, Copy, Default)]
pub struct Charter {
    pub shape: Option<Shape>,
    pub settings: Option<Settings>,
}

impl Charter {
    /// Tries it on a new cluster.
    pub fn check(self) -> Result<(), Refusal> {
        let mut topology = Topology { level: Some(LEVEL), ..Topology::default() };
        while let Some(change) = self.next_change(&topology) {
            topology.apply(&change, 0)?;
        }
        Ok(())
    }

    /// Nothing that an operator has chosen is replaced.
    pub(super) fn next_change(self, topology: &Topology) -> Option<Change> {
        let is_new = topology.nodes.is_empty() && topology.settings == Settings::default();
        let settings = self.settings.filter(|&it| is_new && it != topology.settings);
        let shape =
            self.shape.map(|shape| ChangeKind::Reshape(Reshaping { shape, replaces: false }));
        let change = settings.map(ChangeKind::Configure).or(shape);
        change.filter(|_| topology.shape.is_none()).map(Change::from)
    }

    /// Says which parts the cluster does not have, since they have no effect on it.
    pub fn report_differences(self, topology: &Topology) {
        let size = |shape: Shape| (shape.shards, shape.replicas);
        if self.shape.zip(topology.shape).is_some_and(|(ours, its)| size(ours) != size(its)) {
            tracing::warn!(
                "the cluster keeps its shape; `slotwise scale` changes that, --shards does not"
            );
        }
        if self.settings.is_some_and(|it| it != topology.settings) && !topology.nodes.is_empty() {
            tracing::warn!(
                "the cluster keeps its durability, failure-timeout and fast-failover; \
                 `slotwise config set` changes them, this command line does not"
            );
        }
    }
}
