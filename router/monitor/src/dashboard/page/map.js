// The slots as cells, which run down each column and then to the right.

import { SLOTS, colour, shardVariable, surface } from "./common.js";

/** In microseconds a second. Without a floor, a single command would make its slot the hottest. */
const LOWEST_PEAK = 1000;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

const rowsOf = (canvas) => (canvas.clientWidth > 2 * canvas.clientHeight ? 64 : 128);

export function slotAt(canvas, x, y) {
  const rows = rowsOf(canvas);
  const cell = (share, cells) => Math.max(0, Math.min(cells - 1, Math.floor(share * cells)));
  return cell(x / canvas.clientWidth, SLOTS / rows) * rows + cell(y / canvas.clientHeight, rows);
}

/** Moving slots have stripes of their target's colour, and those that are not served are red. */
function byShard(state, rows) {
  const colours = Array(SLOTS).fill(colour("--idle"));
  for (const shard of state.shards) {
    const own = colour(shard.isDown ? "--bad" : shardVariable(shard.id));
    for (const [first, last] of shard.slots) colours.fill(own, first, last + 1);
  }
  const phase = calm.matches ? 0 : Math.floor(Date.now() / 300);
  for (const move of state.moves) {
    const target = colour(shardVariable(move.target));
    for (const [first, last] of move.slots) {
      for (let slot = first; slot <= last; slot++) {
        if ((Math.floor(slot / rows) + (slot % rows) + phase) % 8 < 4) colours[slot] = target;
      }
    }
  }
  return colours;
}

function byLoad(load) {
  const [idle, cool, warm, hot] = ["--idle", "--cool", "--warm", "--hot"].map(colour);
  const mix = (from, to, share) => `color-mix(in oklab, ${from}, ${to} ${share * 100}%)`;
  const steps = Array.from({ length: 21 }, (_, step) =>
    step < 10 ? mix(cool, warm, step / 10) : mix(warm, hot, step / 10 - 1));
  const peak = Math.max(LOWEST_PEAK, ...load);
  return load.map((micros) => (micros > 0 ? steps[Math.round(Math.sqrt(micros / peak) * 20)] : idle));
}

/** The few slots that take a share of the work that one cell is too small to show. */
function hottest(load) {
  const total = load.reduce((sum, micros) => sum + micros, 0);
  return load.flatMap((micros, slot) => (micros >= Math.max(LOWEST_PEAK, total / 50) ? [slot] : []));
}

/** Colours by `load` if there is one, and puts a ring around each slot of `marked`. */
export function drawMap(canvas, state, load, marked) {
  const context = surface(canvas);
  const rows = rowsOf(canvas);
  const columns = SLOTS / rows;
  const [width, height] = [canvas.width / columns, canvas.height / rows];
  const left = (column) => Math.round(column * width);
  const top = (row) => Math.round(row * height);

  const cells = new Map();
  (load ? byLoad(load) : byShard(state, rows)).forEach((fill, slot) => {
    const [column, row] = [Math.floor(slot / rows), slot % rows];
    if (!cells.has(fill)) cells.set(fill, new Path2D());
    cells.get(fill).rect(left(column), top(row), left(column + 1) - left(column), top(row + 1) - top(row));
  });
  for (const [fill, path] of cells) {
    context.fillStyle = fill;
    context.fill(path);
  }

  const every = width >= 4 ? 1 : 4;
  context.fillStyle = colour("--card");
  context.globalAlpha = 0.3;
  for (let column = every; column < columns; column += every) context.fillRect(left(column) - 1, 0, 1, canvas.height);
  for (let row = every; row < rows; row += every) context.fillRect(0, top(row) - 1, canvas.width, 1);
  context.globalAlpha = 1;

  const em = parseFloat(getComputedStyle(canvas).fontSize) * devicePixelRatio;
  Object.assign(context, { font: `700 ${1.3 * em}px system-ui`, textBaseline: "middle" });
  for (const shard of load ? [] : state.shards) {
    const name = `Shard ${shard.id}`;
    const room = context.measureText(name).width + 1.2 * em;
    const [first] = shard.slots.find(([first, last]) => ((last - first) / rows - 1) * width > room) ?? [];
    if (first !== undefined) context.fillText(name, left(Math.ceil(first / rows)) + 0.6 * em, 1.3 * em);
  }

  const ring = (slot, stroke) => {
    const [x, y] = [(Math.floor(slot / rows) + 0.5) * width, ((slot % rows) + 0.5) * height];
    context.beginPath();
    context.arc(x, y, Math.max(2.2 * width, 7 * devicePixelRatio), 0, 2 * Math.PI);
    for (const [name, thickness] of [["--card", 4], [stroke, 2]]) {
      context.strokeStyle = colour(name);
      context.lineWidth = thickness * devicePixelRatio;
      context.stroke();
    }
  };
  for (const slot of load ? hottest(load) : []) ring(slot, "--hot");
  for (const slot of marked) ring(slot, "--ink");
}
