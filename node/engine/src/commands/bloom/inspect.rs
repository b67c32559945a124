//! Asking a filter for items and for its figures.

use super::existing;
use crate::value::Bloom;
use crate::value::bloom::{Layer, Shape};
use crate::{Call, Error, Outcome};

/// What Redis adds to the bytes of the bits in the size that it reports.
const FILTER_BYTES: u64 = 32;
const LAYER_BYTES: u64 = 64;

/// BF.EXISTS key item
pub fn exists(call: &mut Call) -> Outcome {
    let (key, item) = (call.args.key()?, call.args.bytes()?);
    // As in Redis, a key of another type is a filter without the item.
    let filter = call.db.read::<Bloom>(key).ok().flatten();
    call.reply.boolean(filter.is_some_and(|filter| filter.contains(item)));
    Ok(())
}

/// BF.MEXISTS key item [item ...]
pub fn mexists(call: &mut Call) -> Outcome {
    let filter = call.db.read::<Bloom>(call.args.key()?).ok().flatten();
    call.reply.array(call.args.len());
    for item in call.args.rest() {
        call.reply.boolean(filter.as_ref().is_some_and(|filter| filter.contains(item)));
    }
    Ok(())
}

/// BF.CARD key
pub fn card(call: &mut Call) -> Outcome {
    let filter = call.db.read_or_empty::<Bloom>(call.args.key()?)?;
    call.reply.integer(clamped(filter.item_count()));
    Ok(())
}

/// BF.INFO key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]
pub fn info(call: &mut Call) -> Outcome {
    let (key, wanted) = (call.args.key()?, call.args.keyword());
    call.args.finish().map_err(|_| Error::arity(call.spec.name))?;
    let filter = existing(call.db, key)?;
    let layers = filter.layers().len() as u64;
    let mut figures = vec![
        ("CAPACITY", "Capacity", Some(filter.capacity())),
        ("SIZE", "Size", Some(FILTER_BYTES + layers * LAYER_BYTES + filter.byte_count())),
        ("FILTERS", "Number of filters", Some(layers)),
        ("ITEMS", "Number of items inserted", Some(filter.item_count())),
        ("EXPANSION", "Expansion rate", filter.expansion().map(u64::from)),
    ];
    figures.retain(|(word, ..)| wanted.as_deref().is_none_or(|it| it == word.as_bytes()));
    let has_labels = wanted.is_none() || call.reply.is_resp3();
    match figures.len() {
        0 => return Err("Invalid information value".into()),
        count if has_labels => call.reply.map(count),
        count => call.reply.array(count),
    }
    for (_, label, figure) in figures {
        if has_labels {
            call.reply.simple(label);
        }
        match figure {
            Some(figure) => call.reply.integer(clamped(figure)),
            None => call.reply.null(),
        }
    }
    Ok(())
}

/// BF.DEBUG key
pub fn debug(call: &mut Call) -> Outcome {
    let filter = existing(call.db, call.args.key()?)?;
    call.reply.array(1 + filter.layers().len());
    call.reply.bulk(format!("size:{}", filter.item_count()));
    filter.layers().iter().for_each(|layer| call.reply.bulk(describe(layer)));
    Ok(())
}

fn describe(layer: &Layer) -> String {
    let shape @ Shape { capacity, error_rate, hash_count, bit_count, .. } = layer.shape();
    let (bytes, items) = (shape.byte_count(), layer.item_count());
    format!(
        "bytes:{bytes} bits:{bit_count} hashes:{hash_count} hashwidth:64 capacity:{capacity} \
         size:{items} ratio:{error_rate:?}"
    )
}

/// A loaded filter may claim any count.
fn clamped(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
