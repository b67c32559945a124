// The box that says where keys live. What is typed there never leaves the page.

import { SLOTS, byId, fill, make, ofShard, owner } from "./common.js";

const MOST_KEYS = 50;

function crc16(text) {
  let crc = 0;
  for (const byte of new TextEncoder().encode(text)) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc;
}

function locate(key) {
  const open = key.indexOf("{");
  const close = open < 0 ? -1 : key.indexOf("}", open);
  const [start, end] = close > open + 1 ? [open + 1, close] : [0, key.length];
  const hashed = key.slice(start, end);
  return { before: key.slice(0, start), hashed, after: key.slice(end), slot: crc16(hashed) % SLOTS };
}

export const typedKeys = () =>
  byId("typed").value.split("\n").filter(Boolean).slice(0, MOST_KEYS).map(locate);

export function showKeys(state) {
  const keys = typedKeys();
  const row = ({ before, hashed, after, slot }) => {
    const shard = owner(state, slot);
    const cells = [
      make("td", "", make("code", "", before, make("mark", "", hashed), after)),
      make("td", "slot", `slot ${slot}`),
      make("td", "aside", shard ? `shard ${shard.id} · ${shard.nodes[0]?.address}` : "no owner"),
    ];
    return ofShard(shard?.id ?? 0, make("tr", "", ...cells));
  };
  fill("keys", keys.map(row));
  const verdict = keys.every((key) => key.slot === keys[0].slot)
    ? "One slot: these can share a command."
    : "Several slots: together in one command they get CROSSSLOT.";
  byId("together").textContent = keys.length > 1 ? verdict : "";
}
