//! Making filters and adding items.

use super::{NO_EVENT, NOT_FOUND, design, store_new};
use crate::db::Mut;
use crate::value::Bloom;
use crate::value::bloom::{Design, Refusal};
use crate::{Call, Effects, Outcome};

/// BF.RESERVE key error_rate capacity [EXPANSION expansion] [NONSCALING]
pub fn reserve(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    let design = design::of_reserve(&mut call.args, call.db.limits.bloom)?;
    let mut filter = call.db.write_or_create::<Bloom>(key, NO_EVENT)?;
    if filter.existed() {
        return Err("ERR item exists".into());
    }
    create(&mut filter, &mut call.effects, key, design)?;
    call.reply.ok();
    Ok(())
}

/// BF.ADD key item
pub fn add(call: &mut Call) -> Outcome {
    let (key, item) = (call.args.key()?, call.args.bytes()?);
    let mut filter = call.db.write_or_create::<Bloom>(key, NO_EVENT)?;
    if !filter.existed() {
        let design = filter.limits().bloom;
        create_for(&mut filter, &mut call.effects, key, design, &[item])?;
    }
    let is_added = match filter.insert(item) {
        // Redis replicates the command even if its filter was full.
        Err(Refusal::Full) if filter.is_replaying() => Ok(false),
        outcome => outcome,
    };
    filter.changed_if(is_added == Ok(true) || !filter.existed());
    call.reply.boolean(is_added.map_err(explain)?);
    Ok(())
}

/// BF.MADD key item [item ...]
pub fn madd(call: &mut Call) -> Outcome {
    let key = call.args.key()?;
    add_rest(call, key, Some(call.db.limits.bloom))
}

/// BF.INSERT key [option ...] ITEMS item [item ...]
pub fn insert(call: &mut Call) -> Outcome {
    let (key, design) = (call.args.key()?, design::of_insert(call)?);
    add_rest(call, key, design)
}

fn add_rest(call: &mut Call, key: &[u8], design: Option<Design>) -> Outcome {
    let items = call.args.rest();
    let mut filter = call.db.write_or_create::<Bloom>(key, NO_EVENT)?;
    if !filter.existed() {
        create_for(&mut filter, &mut call.effects, key, design.ok_or(NOT_FOUND)?, items)?;
    }
    let (header, mut count, mut is_changed) = (call.reply.defer(), 0, !filter.existed());
    for item in items {
        let outcome = filter.insert(item);
        match outcome {
            Ok(is_added) => call.reply.boolean(is_added),
            Err(refusal) => call.reply.error(explain(refusal)),
        }
        (count, is_changed) = (count + 1, is_changed || outcome == Ok(true));
        if outcome == Err(Refusal::Full) {
            break;
        }
    }
    filter.changed_if(is_changed);
    call.reply.finish(header, |reply| reply.array(count));
    Ok(())
}

/// Makes the filter to which `items` are about to be added.
#[cold]
fn create_for(
    filter: &mut Mut<Bloom>,
    effects: &mut Effects,
    key: &[u8],
    design: Design,
    items: &[&[u8]],
) -> Outcome {
    create(filter, effects, key, design)?;
    effects.emit(&[&[b"BF.MADD", key], items].concat());
    Ok(())
}

/// Replicas get the filter's header, since their options and their logarithms may differ from ours.
fn create(filter: &mut Mut<Bloom>, effects: &mut Effects, key: &[u8], design: Design) -> Outcome {
    store_new(filter, Bloom::new(design).ok_or("ERR could not create filter")?)?;
    effects.emit(&[b"BF.LOADCHUNK", key, b"1", &filter.header()]);
    Ok(())
}

fn explain(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::Full => "ERR non scaling filter is full",
        Refusal::CannotGrow => "ERR problem inserting into filter",
    }
}
