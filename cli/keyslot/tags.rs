//! Finding a hash tag that puts keys where they are wanted.

use anyhow::Context;
use serde_json::json;
use slotwise_topology::{SlotRange, Topology};
use slotwise_wire::slot::Slot;

use super::place;
use crate::output::{say, table};

/// The numbers below this reach every slot.
const CANDIDATES: u32 = 110_000;

fn find(slots: &[SlotRange]) -> Option<String> {
    let fits =
        |tag: &String| slots.iter().any(|it| it.contains(Slot::of(tag.as_bytes()).number().into()));
    (0..CANDIDATES).map(|number| format!("{{{number}}}")).find(fits)
}

pub fn show(slots: &[SlotRange], topology: Option<&Topology>, json: bool) -> anyhow::Result<()> {
    let tag = find(slots).context("that shard has no slots")?;
    let found = place(tag.as_bytes(), topology);
    if json {
        say(
            json!({ "tag": tag, "slot": found.slot, "shard": found.shard, "primary": found.primary }),
        );
    } else {
        table(["TAG", "SLOT", "OWNER"], [[tag.clone(), found.slot.to_string(), found.owner()]]);
        say(format!("\nA key such as {tag}:name is in that slot."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_tag() {
        let slots = (0..CANDIDATES).map(|number| Slot::of(number.to_string().as_bytes()));
        assert_eq!(slots.collect::<std::collections::HashSet<_>>().len(), Slot::COUNT);
    }
}
