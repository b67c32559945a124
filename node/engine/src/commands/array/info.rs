//! An array's size, cursor and layout.

use super::reply_index;
use crate::value::array::{Array, MAX_INDEX, SLICE_ELEMENTS};
use crate::{Call, Error, Outcome};

/// ARCOUNT key
pub fn arcount(call: &mut Call) -> Outcome {
    call.reply.count(call.db.read_or_empty::<Array>(call.args.key()?)?.count());
    Ok(())
}

/// ARLEN key
pub fn arlen(call: &mut Call) -> Outcome {
    reply_index(call.reply, call.db.read_or_empty::<Array>(call.args.key()?)?.length());
    Ok(())
}

/// ARNEXT key
pub fn arnext(call: &mut Call) -> Outcome {
    match call.db.read_or_empty::<Array>(call.args.key()?)?.cursor {
        index @ ..=MAX_INDEX => reply_index(call.reply, index),
        _ => call.reply.null(),
    }
    Ok(())
}

/// ARINFO key [FULL]
pub fn arinfo(call: &mut Call) -> Outcome {
    let (key, is_full) = (call.args.key()?, call.args.accept("FULL"));
    call.args.finish()?;
    let array = call.db.read::<Array>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let mut numbers = vec![
        ("count", array.count() as u64),
        ("len", array.length()),
        ("next-insert-index", if array.cursor > MAX_INDEX { 0 } else { array.cursor }),
        ("slices", array.slices().len() as u64),
        ("directory-size", array.directory_size() as u64),
        // The directory has one level.
        ("super-dir-entries", 0),
        ("slice-size", SLICE_ELEMENTS as u64),
    ];
    let mut means = Vec::new();
    if is_full {
        let [(dense, dense_size), (sparse, sparse_size)] = [true, false].map(|is_dense| {
            let slices = array.slices().filter(|slice| slice.is_dense() == is_dense);
            let (count, elements) = slices.fold((0, 0), |(n, sum), it| (n + 1, sum + it.len()));
            (count, elements as f64 / u64::max(count, 1) as f64)
        });
        numbers.extend([("dense-slices", dense), ("sparse-slices", sparse)]);
        means.extend([
            ("avg-dense-size", dense_size),
            // A dense slice has no gaps.
            ("avg-dense-fill", dense_size.min(1.0)),
            ("avg-sparse-size", sparse_size),
        ]);
    }
    call.reply.map(numbers.len() + means.len());
    for (name, number) in numbers {
        call.reply.bulk(name);
        reply_index(call.reply, number);
    }
    for (name, mean) in means {
        call.reply.bulk(name);
        call.reply.double(mean);
    }
    Ok(())
}
