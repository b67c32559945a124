//! The arguments of `HOTKEYS START`.

use std::time::Duration;

use slotwise_engine::{Args, Error};
use slotwise_topology::SlotRange;
use slotwise_wire::number::parse_i64;
use slotwise_wire::slot::{Slot, SlotSet};

use crate::observation::slot_meter::parse_slot;

pub struct Options {
    pub by_time: bool,
    pub by_bytes: bool,
    /// How many keys to list.
    pub count: usize,
    pub duration: Option<Duration>,
    /// One command in this many is put down to its keys.
    pub sample_ratio: u32,
    /// The slots that `SLOTS` names.
    pub selection: Option<SlotSet>,
    /// Those, or else all that the node has.
    pub slots: Vec<SlotRange>,
}

impl Options {
    pub fn parse(args: &mut Args, owned: Option<&[SlotRange]>) -> Result<Options, Error> {
        let (by_time, by_bytes) = metrics(args)?;
        let mut options = Options {
            by_time,
            by_bytes,
            count: 10,
            duration: None,
            sample_ratio: 1,
            selection: None,
            slots: owned.map_or_else(|| vec![SlotRange::ALL], Vec::from),
        };
        while let Some(word) = args.keyword() {
            match &*word {
                b"COUNT" => {
                    options.count = up_to(args, 64, "ERR COUNT must be between 1 and 64")? as usize
                }
                b"DURATION" => {
                    let seconds =
                        up_to(args, 1_000_000, "ERR DURATION must be between 1 and 1000000")?;
                    options.duration = Some(Duration::from_secs(seconds.into()));
                }
                b"SAMPLE" => {
                    options.sample_ratio =
                        up_to(args, i32::MAX as u32, "ERR SAMPLE ratio must be positive")?;
                }
                b"SLOTS" if options.selection.is_some() => {
                    return Err("ERR SLOTS parameter already specified".into());
                }
                b"SLOTS" if !args.is_empty() => {
                    let owned =
                        owned.ok_or("ERR SLOTS parameter cannot be used in non-cluster mode")?;
                    let selection = selection(args, owned)?;
                    options.slots = SlotRange::merged(selection.iter().map(SlotRange::from));
                    options.selection = Some(selection);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn up_to(args: &mut Args, most: u32, error: &'static str) -> Result<u32, Error> {
    let number = parse_i64(args.optional().ok_or(Error::SYNTAX)?).and_then(|it| it.try_into().ok());
    Ok(number.filter(|number| (1..=most).contains(number)).ok_or(error)?)
}

/// Whether `CPU` and `NET` are named.
fn metrics(args: &mut Args) -> Result<(bool, bool), Error> {
    if !args.accept("METRICS") || args.is_empty() {
        return Err("ERR METRICS parameter is required".into());
    }
    let count = up_to(args, 2, "ERR METRICS count must be > 0 and <= 2")?;
    let names = args.take(count as usize);
    let names =
        names.or(Err("ERR METRICS count does not match number of metric types provided"))?;
    let has = |metric: &str| match names
        .iter()
        .filter(|name| name.eq_ignore_ascii_case(metric.as_bytes()))
        .count()
    {
        2 => Err(format!("ERR METRICS {metric} defined more than once!")),
        times => Ok(times == 1),
    };
    match (has("CPU")?, has("NET")?) {
        (false, false) => Err("ERR METRICS no valid metrics passed. Supported: CPU|NET".into()),
        metrics => Ok(metrics),
    }
}

fn selection(args: &mut Args, owned: &[SlotRange]) -> Result<SlotSet, Error> {
    let count = up_to(args, Slot::COUNT as u32, "ERR SLOTS count must be between 1 and 16384")?;
    if args.len() < count as usize {
        return Err("ERR not enough slot numbers provided".into());
    }
    let mut slots = SlotSet::default();
    for _ in 0..count {
        let slot = parse_slot(args)?;
        if !SlotRange::any_contains(owned, slot.number().into()) {
            return Err(format!("ERR slot {slot} not handled by this node").into());
        } else if slots.contains(slot) {
            return Err("ERR duplicate slot number".into());
        }
        slots.insert(slot, slot);
    }
    Ok(slots)
}
