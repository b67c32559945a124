// The map of the slots: its labels, and the slot that a pointer or the keyboard has chosen.

import { SLOTS, byId, bySlot, bytes, count, fill, joined, make, ofShard, ranges, say, several } from "./common.js";
import { Grid, ROWS, coloursByLoad, coloursByShard, hottest, paint } from "./paint.js";

/** In pixels: the narrowest run of slots that is labelled if its shard has a wider one. */
const LABEL_ROOM = 26;
const WORD_ROOM = 110;
const MOST_MOVE_LABELS = 8;
const EXPLANATIONS = {
  shards: "Slots run from left to right. Striped ones are moving, and red ones are not served.",
  load: "The warmer a slot, the more time its commands take. The hottest have rings.",
  growth: "One more shard would take the striped slots.",
};

const map = byId("map");
const canvas = byId("cells");
let cursor = null;
let shown = null;

/** The ranges cut at the ends of the bands, the widest first. */
function runs(slots, grid) {
  const cut = [];
  for (const [start, last] of slots) {
    for (let first = start; first <= last; first = cut.at(-1)[1] + 1) {
      cut.push([first, Math.min(last, first - (first % grid.perBand) + grid.perBand - 1)]);
    }
  }
  const width = ([first, last]) => ((last - first + 1) / grid.perBand) * canvas.clientWidth;
  return cut.map((run) => ({ middle: Math.floor((run[0] + run[1]) / 2), width: width(run) })).sort((a, b) => b.width - a.width);
}

/** `row` says how far down its band it stands. */
function label(grid, slot, row, classes, text) {
  const { x, y } = grid.cell(slot - (slot % ROWS) + row);
  const element = make("span", classes, text);
  const margin = `${text.length * 0.3 + 0.5}em`;
  Object.assign(element.style, { left: `clamp(${margin}, ${x * 100}%, 100% - ${margin})`, top: `${y * 100}%` });
  return element;
}

function labels(grid, shards, moves) {
  const ofShards = shards.flatMap((shard) =>
    runs(shard.slots, grid).filter(({ width }, rank) => rank === 0 || width > LABEL_ROOM).map(({ middle, width }) =>
      label(grid, middle, 0, shard.verdict.tone === "bad" && "alarm", width > WORD_ROOM ? `Shard ${shard.id}` : `${shard.id}`)));
  const ofMoves = moves.slice(0, MOST_MOVE_LABELS).flatMap((move) =>
    runs(move.slots, grid).slice(0, 1).map(({ middle }) => label(grid, middle, ROWS / 2, "moving", `${move.source} → ${move.target}`)));
  return [...ofShards, ...ofMoves];
}

function moveRow(move) {
  const done = make("div");
  done.style.width = `${move.total_keys ? (100 * move.keys) / move.total_keys : 0}%`;
  const progress = move.total_keys && `${count(move.keys)} of ${count(move.total_keys)} keys, ${bytes(move.bytes)}`;
  return ofShard(move.target, make("div", "move",
    make("b", "", `Shard ${move.source} → ${move.target}`),
    make("span", "", `slots ${ranges(move.slots)}`),
    make("div", "bar", done),
    make("span", "aside", joined(move.mode, move.phase, progress, move.obstacle))));
}

function describe(slot, { state, load, spread }) {
  const shard = bySlot(state.shards)[slot];
  const move = bySlot(state.moves)[slot];
  return joined(
    `slot ${slot}`,
    shard ? `shard ${shard.id}` : "no owner",
    shard?.nodes[0]?.address,
    move && `moving to shard ${move.target}`,
    spread?.tallies.has(slot) && `${several(spread.tallies.get(slot).keys, "key")} of yours`,
    load && `${(load[slot] / 1000).toFixed(2)} ms of commands a second`,
  );
}

/** `load` is given for that view only. `growth` are the slots that one more shard would take. */
export function showMap(scene) {
  const { state, view, load, growth, spread } = (shown = scene);
  const grid = new Grid(canvas);
  const newcomer = { target: Math.max(0, ...state.shards.map((shard) => shard.id)) + 1, slots: growth ?? [] };
  const byShard = () => coloursByShard(state.shards, view === "growth" ? [newcomer] : state.moves);
  const colours = load || !state.shards.length ? coloursByLoad(load ?? Array(SLOTS).fill(0)) : byShard();
  const ringed = load ? hottest(load) : spread?.crowds.map((crowd) => crowd.slot) ?? [];
  paint(canvas, grid, colours, { marked: [...(spread?.tallies.keys() ?? [])], ringed, cursor });
  fill("labels", load ? [] : labels(grid, state.shards, view === "growth" ? [] : state.moves));
  fill("axis", Array.from({ length: grid.bands }, (_, band) => make("span", "", band * grid.perBand)));
  fill("moves", state.moves.map(moveRow));
  say("map-key", EXPLANATIONS[view] + (spread ? " Dots are your keys." : ""));

  const peak = load ? Math.max(...load) : 0;
  const busiest = peak > 0 && `busiest: ${describe(load.indexOf(peak), scene)}`;
  say("pointed", cursor === null ? busiest || "Point, tap, or use the arrow keys." : describe(cursor, scene));
  Object.assign(map, { ariaValueNow: cursor ?? 0, ariaValueText: describe(cursor ?? 0, scene) });
}

function choose(slot) {
  cursor = slot === null ? null : Math.max(0, Math.min(SLOTS - 1, slot));
  if (shown) showMap(shown);
}

map.onpointerdown = map.onpointermove = ({ clientX, clientY }) => {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  choose(new Grid(canvas).slotAt((clientX - left) / width, (clientY - top) / height));
};
map.onpointerleave = ({ pointerType }) => pointerType === "mouse" && choose(null);
map.onfocus = () => choose(cursor ?? 0);
map.onblur = () => choose(null);
map.onkeydown = (event) => {
  const at = cursor ?? 0;
  const starts = (shown?.state.shards ?? []).flatMap((shard) => shard.slots.map(([first]) => first)).sort((a, b) => a - b);
  const next = {
    ArrowUp: at - 1, ArrowDown: at + 1, ArrowLeft: at - ROWS, ArrowRight: at + ROWS, Home: 0, End: SLOTS - 1,
    PageUp: starts.findLast((first) => first < at) ?? 0, PageDown: starts.find((first) => first > at) ?? SLOTS - 1,
  }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  choose(next);
};
