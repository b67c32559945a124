// A card for each shard, and the totals of all.

import { bytes, count, fill, joined, make, ofShard, ranges } from "./common.js";

/** A figure that lacks some nodes says so. */
function total(nodes, field, format) {
  const known = nodes.map((node) => node?.[field] ?? null).filter((value) => value !== null);
  if (!known.length) return "–";
  return (known.length < nodes.length ? "≥ " : "") + format(known.reduce((sum, value) => sum + value));
}

function nodeRow(node) {
  const shown = (value, format) => value !== null && format(value);
  const figures = joined(
    shown(node.commands, (rate) => `${count(rate)}/s`),
    shown(node.cpu, (share) => `CPU ${Math.round(share * 100)}%`),
    shown(node.memory, (used) => bytes(used) + (node.maxmemory ? ` of ${bytes(node.maxmemory)}` : "")),
    node.role === "primary"
      ? shown(node.keys, (keys) => `${count(keys)} ${keys === 1 ? "key" : "keys"}`)
      : shown(node.lag_ms, (lag) => `lag ${lag} ms`),
  );
  return make("div", `node ${node.role}`,
    make("code", "", node.address),
    make("span", "aside", node.role),
    make("span", `state ${node.tone}`, node.state),
    make("span", "figures aside", joined(figures || "no figures", node.zone, node.is_drained && "drained")));
}

function shardCard(shard) {
  const title = make("div", "title",
    make("h2", "swatch", `Shard ${shard.id}`),
    shard.is_unprotected && !shard.is_down && make("span", "pill warn", "cannot fail over"),
    make("span", `pill ${shard.verdict.tone}`, shard.verdict.text));
  const slots = make("p", "aside", shard.slots.length ? `slots ${ranges(shard.slots)}` : "no slots");
  return ofShard(shard.id, make("section", shard.verdict.tone === "bad" && "bad", title, slots, ...shard.nodes.map(nodeRow)));
}

export function showShards({ shards }) {
  const primaries = shards.map((shard) => shard.nodes[0]);
  fill("totals", [
    ["commands/s", total(primaries, "commands", count)],
    ["keys", total(primaries, "keys", count)],
    ["memory", total(primaries, "memory", bytes)],
    ["connections", total(shards.flatMap((shard) => shard.nodes), "clients", count)],
  ].map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  fill("shards", shards.map(shardCard));
}
