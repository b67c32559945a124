// How keys spread over slots and shards, by the rules of `slotwise keyslot --file`.

import { bySlot } from "./common.js";
import { toText } from "./keyfile.js";

const BUSIEST_SHOWN = 5;
/** A tag is warned of when its slot has this many keys, and a twentieth of all. */
const CROWD = 10;
const CROWD_SHARE = 20;

export const percent = (part, whole) => `${(Math.round((part * 1000) / whole) / 10).toFixed(1)}%`;

/** A majority vote finds the tag that most keys of a slot have. */
export function spreadOf(keys) {
  const tallies = new Map();
  for (const { slot, tag } of keys) {
    if (!tallies.has(slot)) tallies.set(slot, { slot, keys: 0, tag, lead: 0 });
    const tally = tallies.get(slot);
    if (tally.lead === 0) tally.tag = tag;
    tally.lead += tally.tag === tag ? 1 : -1;
    tally.keys++;
  }
  const named = ({ slot, keys, tag, lead }) => ({ slot, keys, tag: lead > 0 && tag !== null && `{${toText(tag)}}` });
  const used = [...tallies.values()].sort((a, b) => b.keys - a.keys || a.slot - b.slot);
  const crowded = used.filter((it) => it.keys >= CROWD && it.keys * CROWD_SHARE >= keys.length);
  return { keys, tallies, busiest: used.slice(0, BUSIEST_SHOWN).map(named), crowds: crowded.map(named).filter((it) => it.tag) };
}

/** Each shard's keys, and how many of them lie in the slots that `isTaken` marks. */
export function sharesOf(spread, shards, isTaken) {
  const shares = shards.map(({ id, slots }) => ({ id, slots, keys: 0, moving: 0 }));
  const owners = bySlot(shares);
  for (const { slot, keys } of spread.tallies.values()) {
    if (!owners[slot]) continue;
    owners[slot].keys += keys;
    if (isTaken[slot]) owners[slot].moving += keys;
  }
  return shares;
}
