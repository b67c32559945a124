//! The number of shards and replicas that the coordinators maintain, and the nodes that they let go
//! for it.

use super::change::{Notice, invalid};
use super::{Feature, Refusal, Release, Reshaping, Shape, Shard, Topology};

const MOST_SHARDS: u32 = 1000;
const MOST_REPLICAS: u32 = 15;

impl Shape {
    /// The members of one shard.
    pub fn copies(self) -> usize {
        self.replicas as usize + 1
    }

    pub fn node_count(self) -> usize {
        self.shards as usize * self.copies()
    }

    pub fn check(self) -> Result<(), Refusal> {
        match self.shards <= MOST_SHARDS && self.replicas <= MOST_REPLICAS {
            true => Ok(()),
            false => invalid(format!(
                "a shape has at most {MOST_SHARDS} shards, and {MOST_REPLICAS} replicas in each"
            )),
        }
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let shards = counted(self.shards as usize, "shard");
        write!(f, "{shards} with {} each", counted(self.replicas as usize, "replica"))
    }
}

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

impl Topology {
    /// `None` if the cluster never had a shape, or that has been turned off.
    pub fn maintained_shape(&self) -> Option<Shape> {
        self.shape.filter(|shape| shape.shards > 0)
    }

    /// In words, how the cluster differs from its shape.
    pub fn shape_gap(&self) -> Option<String> {
        let shape = self.maintained_shape()?;
        let gap = |shard: &Shard| match self.members(shard.id).count() {
            copies if copies != shape.copies() => {
                Some(format!("shard {} has {}", shard.id, counted(copies - 1, "replica")))
            }
            _ => shard.slots.is_empty().then(|| format!("shard {} has no slots", shard.id)),
        };
        let gap = match self.shards.len() {
            count if count == shape.shards as usize => self.shards.iter().find_map(gap)?,
            count => format!("the cluster has {}", counted(count, "shard")),
        };
        Some(format!("{gap}, but its shape is {shape}"))
    }

    pub(super) fn reshape(&mut self, change: &Reshaping) -> Result<Notice, Refusal> {
        let &Reshaping { shape, replaces } = change;
        self.require(Feature::Shapes)?;
        shape.check()?;
        if self.shape.is_some() && !replaces {
            return Err(Refusal::Outdated);
        } else if shape.shards > 0 && shape.replicas == 0 && self.settings.is_replicated() {
            return invalid("with durability replicated, each shard needs a replica");
        } else if shape.shards > 1 && self.sentinel_name.is_some() {
            return invalid("a cluster with a Sentinel name has one shard");
        }
        let text = match shape.shards {
            0 => "the cluster has no shape any more".into(),
            _ => format!("the cluster's shape is {shape}"),
        };
        Ok((self.shape.replace(shape) != Some(shape)).then_some(("shaped", text)))
    }

    pub(super) fn release(
        &mut self,
        &Release { node, version }: &Release,
    ) -> Result<Notice, Refusal> {
        self.require(Feature::Shapes)?;
        self.shard_of(node).filter(|shard| shard.version == version).ok_or(Refusal::Outdated)?;
        let name = self.name(node);
        self.dismiss(node)?;
        self.released.push(node);
        Ok(Some(("released", format!("{name} ({node}) is not needed, and was released"))))
    }
}
