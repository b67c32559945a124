//! `slotwise keyslot`

mod source;
mod spread;
mod tags;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use serde::Serialize;
use serde_json::json;
use slotwise_admin::cluster::Cluster;
use slotwise_topology::{Shard, ShardId, SlotRange, Topology};
use slotwise_wire::slot::{Slot, crc, hashed_part};

use crate::access::Access;
use crate::output::{say, table};
use source::{Source, TableOptions};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    table: TableOptions,
    /// Of the keys in the file, print only those that one more shard would take
    #[arg(long, conflicts_with_all = ["keys", "tag_for_slot", "tag_for_shard", "json"])]
    moving: bool,
    /// Suppose this many equal shards instead of asking a cluster
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16_384))]
    shards: Option<u32>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
struct Question {
    /// Keys to show one by one [default: the spread of those on standard input]
    #[arg(value_name = "KEY")]
    keys: Vec<OsString>,
    /// Show how the keys in a file, one to a line, spread over slots and shards; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Find a hash tag for this slot
    #[arg(long, value_name = "SLOT", value_parser = clap::value_parser!(u32).range(0..16_384))]
    tag_for_slot: Option<u32>,
    /// Find a hash tag for this shard
    #[arg(long, value_name = "N")]
    tag_for_shard: Option<ShardId>,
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

impl Placement {
    fn owner(&self) -> String {
        match (&self.primary, self.shard) {
            (Some(primary), Some(shard)) => format!("{primary} (shard {shard})"),
            (None, Some(shard)) => format!("shard {shard}"),
            (_, None) => "-".into(),
        }
    }
}

pub async fn run(
    Arguments { access, question, table, moving, shards }: Arguments,
) -> anyhow::Result<()> {
    let topology = match shards {
        Some(count) => Ok(supposed(count)),
        None => Cluster::reach(&access.cluster).await.map(|cluster| cluster.topology),
    };
    let topology =
        topology.map_err(|cause| format!("{cause:#}\nGive --shards N to suppose a cluster."));
    let (known, json) = (topology.as_ref().ok(), access.json);
    match question {
        Question { tag_for_slot: Some(slot), .. } => {
            tags::show(&[SlotRange::single(slot)], known, json)?
        }
        Question { tag_for_shard: Some(id), .. } => {
            let topology = topology.as_ref().map_err(|cause| anyhow!("{cause}"))?;
            let shard = topology.shard(id).with_context(|| format!("there is no shard {id}"))?;
            tags::show(&shard.slots, known, json)?
        }
        Question { keys, .. } if !keys.is_empty() => show_each(&keys, known, json)?,
        Question { file: None, .. } if io::stdin().is_terminal() => {
            bail!("give some keys, or --file, or pipe keys in")
        }
        Question { file, .. } => {
            let source = Source { file: file.filter(|path| path.as_os_str() != "-"), table };
            match moving {
                true => {
                    spread::list_moving(&source, topology.as_ref().map_err(|it| anyhow!("{it}"))?)?
                }
                false => spread::show(&source, known, json)?,
            }
        }
    }
    if let Err(cause) = topology {
        eprintln!("\nOwners are not shown: {cause}");
    }
    Ok(())
}

/// The slots as `up` and `create` deal them out.
fn supposed(count: u32) -> Topology {
    let shard = |id| Shard { id, slots: vec![SlotRange::share(id - 1, count)], ..Shard::default() };
    Topology { shards: (1..=count).map(shard).collect(), ..Topology::default() }
}

fn show_each(keys: &[OsString], topology: Option<&Topology>, json: bool) -> anyhow::Result<()> {
    let colocation = spread::colocation(topology);
    let colocated = keys.iter().filter(|key| colocation.store(key.as_bytes()) != key.as_bytes());
    if let count @ 1.. = colocated.count() {
        eprintln!("{}\n", spread::colocation_warning(count as u64));
    }
    let keys: Vec<_> = keys.iter().map(|key| place(key.as_bytes(), topology)).collect();
    let same_slot = keys.windows(2).all(|pair| pair[0].slot == pair[1].slot);
    if json {
        say(serde_json::to_string_pretty(&json!({ "keys": keys, "same_slot": same_slot }))?);
        return Ok(());
    }
    let row = |it: &Placement| {
        [
            it.key.clone(),
            it.hashed_part.clone(),
            format!("0x{:04X}", it.crc),
            it.slot.to_string(),
            it.owner(),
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
        primary: owner
            .and_then(|shard| Some(topology?.primary_of(shard.id)?.address().to_string())),
    }
}
