//! The shape of the data.

use super::load::FEW_SLOTS;
use super::{Case, MB, Notes, percent, quoted, size};
use crate::key_survey::{BigKey, KeySurvey, NearMisses};
use crate::reading::Crowd;

/// The share of a node's keys that one tag may have.
const WIDE_SHARE: f64 = 0.1;
const NOTABLE_SAVING: f64 = MB;

pub(super) fn examine(case: &Case, notes: &mut Notes) {
    wide_tag(case, notes);
    big_keys(&case.view.key_survey, notes);
    near_misses(case, notes);
}

fn wide_tag(Case { shard, now, .. }: &Case, notes: &mut Notes) {
    let Some(Crowd { slot, keys, tag, tagged_share }) = &now.crowd else { return };
    let tagged = *keys as f64 * tagged_share;
    let share = (tagged / now.info.keyspace("keys")).min(1.0);
    if share >= WIDE_SHARE && shard.is_some_and(|shard| shard.slot_count() > FEW_SLOTS) {
        notes.warn(
            "wide-tag",
            format!(
                "The tag {} puts about {tagged:.0} keys, {} of this node's, in slot {slot}.",
                quoted(tag),
                percent(share)
            ),
            "A slot cannot be split between shards. Tag by the smallest thing that one command \
             needs together, such as a user rather than a tenant.",
        );
    }
}

fn big_keys(key_survey: &KeySurvey, notes: &mut Notes) {
    let describe = |BigKey { database, key, kind, len, bytes }: &BigKey| {
        let elements = if kind == "string" { String::new() } else { format!("{len} elements, ") };
        let place = if *database == 0 { String::new() } else { format!(" in database {database}") };
        format!("{}{place} ({kind}, {elements}{})", quoted(key), size(*bytes as f64))
    };
    let named: Vec<_> = key_survey.biggest.iter().map(describe).collect();
    let others = match key_survey.big_keys - named.len() as u64 {
        0 => String::new(),
        others => format!(", and {others} more"),
    };
    if !named.is_empty() {
        notes.warn(
            "big-key",
            format!("{}{others}.", named.join(", ")),
            "Reading such a key whole holds up every client, and it cannot be spread over shards. \
             Split or trim it, and read it in ranges.",
        );
    }
}

fn near_misses(Case { view, now, .. }: &Case, notes: &mut Notes) {
    let key_survey = &view.key_survey;
    let all_keys = now.info.keyspace("keys");
    let scale =
        if key_survey.is_complete { 1.0 } else { (all_keys / key_survey.visited as f64).max(1.0) };
    for (option, NearMisses { keys, example, needed, bytes, saving }) in &key_survey.near_misses {
        let [keys, bytes, saving] = [keys, bytes, saving].map(|&found| found as f64 * scale);
        if saving >= NOTABLE_SAVING {
            notes.warn(
                "encoding-limit",
                format!(
                    "{}{keys:.0} keys, such as {}, are just past {option}. They take {}, and packed would take {} less.",
                    if key_survey.is_complete { "" } else { "About " },
                    quoted(example),
                    size(bytes),
                    size(saving)
                ),
                &format!(
                    "Keep them within the limit, or set {option} to {needed} on every node, which \
                     makes their commands a little slower. Existing keys are packed when they are \
                     next loaded or written afresh."
                ),
            );
        }
    }
}
