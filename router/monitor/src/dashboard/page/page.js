// Asks for the cluster's state a few times a second, and shows it.

import { SPAN_MS, drawChart, spanOf } from "./chart.js";
import { byId, bytes, count, fill, make, ofShard, owner, ranges } from "./common.js";
import { showKeys, typedKeys } from "./keys.js";
import { drawMap, slotAt } from "./map.js";

const STATE_INTERVAL_MS = 300;
const LOAD_INTERVAL_MS = 1000;
const PATIENCE_MS = 3000;

const TONES = {
  good: ["serving", "in sync", "leading", "following", "in-sync", "promoted", "resharded", "up"],
  warn: ["holding", "catching up", "loading", "switching over", "switching-over", "switchover-aborted",
    "resharding", "reshard-retried", "reshard-stopped", "restarted", "warning"],
  bad: ["unreachable", "refusing writes", "failing over", "failing-over", "down", "critical"],
};
const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "";
const words = (code) => code.replaceAll("-", " ");
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const clock = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3,
});

let state = null;
let load = null;
let pointed = null;
let history = [];

const showsLoad = () => byId("by-load").ariaPressed === "true";

function verdict() {
  const troubled = state.shards.find((shard) => shard.isDown)
    ?? state.shards.find((shard) => !["serving", "asking"].includes(shard.state));
  const absent = [...state.shards.flatMap((shard) => shard.nodes), ...state.coordinators]
    .filter((process) => ["unreachable", "catching up", "loading", "waiting", "in another cluster"].includes(process.state));
  if (troubled) return [tone(troubled.state), `Shard ${troubled.id} is ${troubled.state}`];
  if (!state.shards.length) return absent.length ? ["bad", "No coordinator answers"] : ["", "Looking"];
  if (state.shards.some((shard) => shard.state === "asking")) return ["", "Looking"];
  if (absent.length) return ["warn", `Serving; ${absent[0].address} is ${absent[0].state}`];
  if (state.findings?.some((it) => it.severity === "critical")) return ["warn", "Serving, but see the doctor"];
  return ["good", state.moves.length ? "Serving while slots move" : "All shards serving"];
}

function showVerdict([mood, text]) {
  const pill = byId("verdict");
  pill.className = `pill ${mood}`;
  if (pill.textContent !== text) pill.textContent = text;
  document.title = `${text} · Slotwise`;
}

function totals() {
  const primaries = state.shards.map((shard) => shard.nodes[0]);
  const all = state.shards.flatMap((shard) => shard.nodes);
  const sum = (nodes, field) => nodes.reduce((total, node) => total + (node?.[field] ?? 0), 0);
  return [
    ["commands/s", count(sum(primaries, "commands"))],
    ["keys", count(sum(primaries, "keys"))],
    ["memory", bytes(sum(primaries, "memory"))],
    ["connections", count(sum(all, "clients"))],
  ].map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value)));
}

function nodeRow(node) {
  const shown = (value, format) => value !== null && format(value);
  const figures = joined(
    shown(node.commands, (rate) => `${count(rate)}/s`),
    shown(node.cpu, (share) => `CPU ${Math.round(share * 100)}%`),
    shown(node.memory, (used) => bytes(used) + (node.maxmemory ? ` of ${bytes(node.maxmemory)}` : "")),
    node.role === "primary"
      ? shown(node.keys, (keys) => `${count(keys)} keys`)
      : shown(node.lag_ms, (lag) => `lag ${lag} ms`),
  );
  return make("div", `node ${node.role}`,
    make("code", "", node.address),
    make("span", "aside", node.role),
    make("span", `state ${tone(node.state)}`, node.state),
    make("span", "figures aside", figures || "no figures"));
}

function shardCard(shard) {
  const title = make("div", "title",
    make("h2", "", `Shard ${shard.id}`),
    make("p", "aside", ranges(shard.slots) || "no slots"),
    make("span", `pill ${tone(shard.state)}`, shard.state));
  return ofShard(shard.id, make("section", shard.isDown && "bad", title, ...shard.nodes.map(nodeRow)));
}

function moveRow(move) {
  const done = make("div");
  done.style.width = `${move.total_keys ? (100 * move.keys) / move.total_keys : 0}%`;
  const progress = move.total_keys && `${count(move.keys)} of ${count(move.total_keys)} keys, ${bytes(move.bytes)}`;
  return ofShard(move.target, make("div", "move",
    make("b", "", `Shard ${move.source} → ${move.target}`),
    make("span", "", `slots ${ranges(move.slots.slice(0, 3))}${move.slots.length > 3 ? ", …" : ""}`),
    make("div", "bar", done),
    make("span", "aside", joined(move.mode, move.phase, progress, move.obstacle))));
}

function eventRow(event) {
  const day = new Date(event.unix_ms).toDateString();
  const isToday = day === new Date(state.unix_ms).toDateString();
  const when = make("div", "when",
    make("b", "", words(event.kind)),
    make("span", "aside", event.shard !== null && `shard ${event.shard}`),
    make("time", "aside", (isToday ? "" : `${day.slice(4, 10)} `) + clock.format(event.unix_ms)));
  return make("li", tone(event.kind), when, make("p", "", event.text));
}

function findingRows() {
  if (!state.findings) {
    return [make("li", "aside", "Findings name keys, and the nodes have a password while this page has none. "
      + "Give it one with --password-file, or run slotwise doctor.")];
  }
  if (!state.findings.length) {
    return [state.examined ? make("li", "good", "No findings.") : make("li", "aside", "Examining…")];
  }
  return state.findings.map((finding) => make("li", tone(finding.severity),
    make("b", "", words(finding.code)), " ", make("span", "aside", finding.subject),
    make("p", "", finding.evidence),
    make("p", "aside", ...finding.remedy.split("`").map((part, at) => (at % 2 ? make("code", "", part) : part)))));
}

function showPointed() {
  const peak = load && Math.max(...load);
  const slot = pointed ?? (peak ? load.indexOf(peak) : null);
  const shard = slot !== null && owner(state, slot);
  byId("pointed").textContent = slot === null ? "" : joined(
    `${pointed === null ? "busiest: " : ""}slot ${slot}`,
    shard ? `shard ${shard.id}` : "no owner",
    load && `${(load[slot] / 1000).toFixed(2)} ms of commands a second`,
  );
}

function draw() {
  showKeys(state);
  if (!state) return;
  showPointed();
  drawMap(byId("map"), state, load, typedKeys().map((key) => key.slot));
  byId("span").textContent = `last ${Math.round(spanOf(history) / 1000)} s`;
  drawChart(byId("commands"), history, state.events, { field: "commands", label: count, base: 10 });
  drawChart(byId("memory"), history, state.events, { field: "memory", label: bytes, base: 1024 });
}

function show(news) {
  state = news;
  for (const shard of state.shards) shard.isDown = tone(shard.state) === "bad";
  history = history.filter(({ time }) => time > state.unix_ms - SPAN_MS);
  history.push({ time: state.unix_ms, primaries: new Map(state.shards.map((it) => [it.id, it.nodes[0]])) });
  showVerdict(verdict());
  fill("totals", totals());
  fill("shards", state.shards.map(shardCard));
  fill("moves", state.moves.map(moveRow));
  fill("events", state.events.map(eventRow));
  fill("findings", findingRows());
  fill("coordinators", state.coordinators.map((it) =>
    make("span", tone(it.state), it.address + (it.state === "following" ? "" : ` ${it.state}`))));
  byId("policy").textContent = joined(`timeout ${state.failure_timeout_ms} ms`, state.durability);
  draw();
}

/** Null if there is no answer. The address is built afresh, since it may not carry a password. */
async function ask(path) {
  const address = new URL(path, location.origin + location.pathname);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function followState() {
  const news = await ask("state.json");
  setTimeout(followState, STATE_INTERVAL_MS);
  document.body.classList.toggle("stale", !news);
  if (news) show(news);
  else showVerdict(["bad", "This page has lost its server"]);
}

async function refreshLoad() {
  const news = showsLoad() ? await ask("load.json") : null;
  load = showsLoad() ? news : null;
  draw();
}

const buttons = [byId("by-shard"), byId("by-load")];
for (const button of buttons) {
  button.onclick = () => {
    for (const other of buttons) other.ariaPressed = other === button;
    refreshLoad();
  };
}
byId("map").onpointermove = byId("map").onpointerleave = (event) => {
  pointed = event.type === "pointerleave" ? null : slotAt(event.target, event.offsetX, event.offsetY);
  showPointed();
};
byId("typed").oninput = window.onresize = draw;
setInterval(() => showsLoad() && refreshLoad(), LOAD_INTERVAL_MS);
followState();
