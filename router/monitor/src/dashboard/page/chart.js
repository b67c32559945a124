// A line for each shard over the last two minutes, with a rule at each change of primary.

import { byId, bytes, chosen, colour, count, fill, make, ofShard, say, shardColour, surface } from "./common.js";

const SPAN_MS = 120_000;
const SHORTEST_SPAN_MS = 20_000;
/** A longer time between two samples is drawn as a gap. */
const GAP_MS = 3000;
const RULES = { "failing-over": "--bad", "switching-over": "--warn" };

/** For each moment, the primary of each shard. */
let history = [];

const spanOf = () => Math.max(SHORTEST_SPAN_MS, history.at(-1).time - history[0].time);

/** A round number at or above `peak`. */
function ceiling(peak, base) {
  const unit = base ** Math.floor(Math.log(peak) / Math.log(base));
  const decade = unit * 10 ** Math.floor(Math.log10(peak / unit));
  return decade * [1, 2, 3, 4, 6, 8, 10].find((step) => step * decade >= peak * 0.999);
}

/** `field` is the figure to draw. */
function drawChart(canvas, events, { field, label, base }) {
  const context = surface(canvas);
  const em = parseFloat(getComputedStyle(canvas).fontSize) * devicePixelRatio;
  const [left, top, bottom] = [4.2 * em, 0.6 * em, canvas.height - 0.6 * em];
  const now = history.at(-1).time;
  const span = spanOf();
  const values = history.flatMap(({ primaries }) => [...primaries.values()].map((node) => node?.[field] ?? 0));
  const most = ceiling(values.reduce((a, b) => Math.max(a, b), 10), base);
  const x = (time) => canvas.width - ((now - time) / span) * (canvas.width - left);
  const y = (value) => bottom - (value / most) * (bottom - top);

  Object.assign(context, { font: `${0.875 * em}px system-ui`, textAlign: "right", textBaseline: "middle" });
  for (const value of [0, most / 2, most]) {
    context.fillStyle = colour("--line");
    context.fillRect(left, Math.round(y(value)), canvas.width, 1);
    context.fillStyle = colour("--soft");
    context.fillText(label(value), left - 0.5 * em, y(value));
  }
  for (const { kind, unix_ms } of events) {
    if (!RULES[kind] || x(unix_ms) < left) continue;
    context.fillStyle = colour(RULES[kind]);
    context.fillRect(Math.round(x(unix_ms)), top, devicePixelRatio, bottom - top);
  }
  Object.assign(context, { lineWidth: 0.14 * em, lineJoin: "round" });
  const picked = Number(chosen("shard"));
  for (const shard of [...history.at(-1).primaries.keys()].sort((a, b) => (a === picked) - (b === picked))) {
    let drawn = -Infinity;
    context.beginPath();
    for (const { time, primaries } of history) {
      const value = primaries.get(shard)?.[field] ?? null;
      if (value !== null) context[time - drawn > GAP_MS ? "moveTo" : "lineTo"](x(time), y(value));
      drawn = value === null ? -Infinity : time;
    }
    context.strokeStyle = picked && picked !== shard ? colour("--line") : shardColour(shard);
    context.stroke();
  }
}

function choice(value, name) {
  const radio = Object.assign(make("input"), { type: "radio", name: "shard", value, defaultChecked: value === 0 });
  return make("label", "", radio, name);
}

export function record(state) {
  history = history.filter(({ time }) => time > state.unix_ms - SPAN_MS);
  history.push({ time: state.unix_ms, primaries: new Map(state.shards.map((it) => [it.id, it.nodes[0]])) });
}

export function showCharts({ shards, events }) {
  const name = (id) => ofShard(id, make("span", "swatch", shards.length > 8 ? id : `Shard ${id}`));
  fill("legend", [choice(0, "All shards"), ...shards.map(({ id }) => choice(id, name(id)))]);
  say("span", `last ${Math.round(spanOf() / 1000)} s`);
  drawChart(byId("commands"), events, { field: "commands", label: count, base: 10 });
  drawChart(byId("memory"), events, { field: "memory", label: bytes, base: 1024 });
}
