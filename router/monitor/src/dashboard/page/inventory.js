// What the cluster is made of, beside its shards: hosts, databases, coordinators, routers and copies.

import { bytes, count, fill, fillTable, joined, make, several } from "./common.js";

const KINDS = { router: "Router", archive: "Archive in", follower: "Following" };

const distinct = (values) => [...new Set(values)].join(", ");

function hostRows({ shards }) {
  const hosts = Map.groupBy(shards.flatMap((shard) => shard.nodes), (node) => node.host);
  return [...hosts].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true })).map(([host, nodes]) => {
    const down = nodes.filter((node) => ["unreachable", "cut off"].includes(node.state)).length;
    const drained = nodes.filter((node) => node.is_drained).length;
    const remarks = joined(down > 0 && `${down} down`, drained > 0 && `${drained} of ${nodes.length} drained`);
    return [
      make("span", "", make("code", "", host), " ", make("span", `state ${down ? "bad" : "warn"}`, remarks)),
      distinct(nodes.map((node) => node.zone ?? "–")),
      `${nodes.filter((node) => node.role === "primary").length} of ${nodes.length}`,
      // That release does not say which it is.
      distinct(nodes.map((node) => node.version ?? "0.1")),
    ];
  });
}

const databaseRow = ({ number, kind, shard, keys, closed }) =>
  [number, joined(kind === "whole" ? `on shard ${shard ?? "none"}` : "spread", closed && "closed"), keys === null ? "?" : count(keys)];

function companionRows({ companions, last_backup: backup, spares, coordinators }) {
  const row = (tone, title, subject, detail) =>
    make("li", tone, make("b", "", title), " ", make("code", "", subject), make("p", "aside", detail));
  const isKnown = coordinators.some((it) => it.state === "leading");
  const lacks = (kind) => isKnown && !companions.some((it) => it.kind === kind) && make("li", "aside", `No ${kind} runs.`);
  return [
    ...(isKnown ? companions : []).map((it) => row(it.tone, KINDS[it.kind], it.subject, joined(it.state, `on ${it.host}`, it.version))),
    backup
      ? row("", "Last backup", backup.directory, joined(`${backup.age} ago`, several(backup.keys, "key"), bytes(backup.bytes)))
      : make("li", "aside", "No backup is recorded."),
    !isKnown && make("li", "aside", "Routers and copies are unknown while no coordinator leads."),
    lacks("archive"),
    lacks("router"),
    spares.length > 0 && row("", "Spares", spares.join(", ")),
  ].filter(Boolean);
}

export function showInventory(state) {
  fillTable("hosts", ["Host", "Zone", "Primaries", "Version"], hostRows(state));
  fillTable("databases", ["Database", "Keys lie", "Keys"], state.shards.length ? state.databases.map(databaseRow) : []);
  fill("companions", companionRows(state));
  fill("coordinators", state.coordinators.map((it) =>
    make("li", "title", make("code", "", it.address), make("span", `state ${it.tone}`, it.state))));
}
