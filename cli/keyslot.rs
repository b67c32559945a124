//! `slotwise keyslot`

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde::Serialize;
use serde_json::json;
use slotwise_proto::slot::{Slot, crc, hashed_part};
use slotwise_proto::topology::Topology;

use crate::cluster::{Access, Cluster};
use crate::output::{say, table};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    #[arg(required = true, value_name = "KEY")]
    keys: Vec<OsString>,
}

#[derive(Serialize)]
struct Placement {
    key: String,
    hashed_part: String,
    crc: u16,
    slot: u16,
    shard: Option<u32>,
    primary: Option<String>,
}

pub async fn run(Arguments { access, keys }: Arguments) -> anyhow::Result<()> {
    let topology = Cluster::reach(&access.cluster).await.ok().map(|cluster| cluster.topology);
    let keys: Vec<_> = keys.iter().map(|key| place(key.as_bytes(), topology.as_ref())).collect();
    let same_slot = keys.windows(2).all(|pair| pair[0].slot == pair[1].slot);
    if access.json {
        say(serde_json::to_string_pretty(&json!({ "keys": keys, "same_slot": same_slot }))?);
        return Ok(());
    }
    let row = |it: &Placement| {
        let owner = it.primary.as_ref().zip(it.shard);
        let owner =
            owner.map_or("-".into(), |(primary, shard)| format!("{primary} (shard {shard})"));
        [
            it.key.clone(),
            it.hashed_part.clone(),
            format!("0x{:04X}", it.crc),
            it.slot.to_string(),
            owner,
        ]
    };
    table(["KEY", "HASHED PART", "CRC16", "SLOT", "OWNER"], keys.iter().map(row));
    match (keys.len(), same_slot) {
        (1, _) => {}
        (_, true) => say("\nThese keys share a slot, so one command can use them together."),
        (_, false) => say(
            "\nThese keys cannot share a command. Give them the same {tag} to put them in one slot.",
        ),
    }
    if topology.is_none() {
        say(format!("\nNo cluster answers at {}, so owners are not shown.", access.cluster));
    }
    Ok(())
}

fn place(key: &[u8], topology: Option<&Topology>) -> Placement {
    let (part, slot) = (hashed_part(key), Slot::of(key).number());
    let owner = topology.and_then(|topology| topology.owner(slot.into()));
    Placement {
        key: String::from_utf8_lossy(key).into(),
        hashed_part: String::from_utf8_lossy(part).into(),
        crc: crc(part),
        slot,
        shard: owner.map(|shard| shard.id),
        primary: topology.zip(owner).map(|(topology, shard)| topology.name(shard.primary.node)),
    }
}
