// The slots as cells. They read like a page: in bands, each of which runs from left to right in short columns.

import { SLOTS, bySlot, colour, shardColour, surface } from "./common.js";

export const ROWS = 16;
/** The share of a band's height that its cells take. */
const FILLED = 0.92;
/** In microseconds a second. Without a floor, a single command would make its slot the hottest. */
const LOWEST_PEAK = 1000;
/** More slots than this are marked by dots, not rings. */
const MOST_RINGS = 40;
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export class Grid {
  constructor(canvas) {
    this.columns = canvas.clientWidth > 2 * canvas.clientHeight ? 256 : 128;
    this.perBand = this.columns * ROWS;
    this.bands = SLOTS / this.perBand;
  }

  /** A slot's cell, in shares of the map's width and height. */
  cell(slot) {
    const height = FILLED / this.bands / ROWS;
    const x = Math.floor((slot % this.perBand) / ROWS) / this.columns;
    return { x, y: Math.floor(slot / this.perBand) / this.bands + (slot % ROWS) * height, width: 1 / this.columns, height };
  }

  slotAt(x, y) {
    const index = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
    const band = index(y, this.bands);
    return band * this.perBand + index(x, this.columns) * ROWS + index((y * this.bands - band) / FILLED, ROWS);
  }
}

/** Slots that are not served are red. Moving ones have their target's colour, with stripes. */
export function coloursByShard(shards, moves) {
  const [bad, ink] = ["--unserved", "--ink"].map(colour);
  const colours = bySlot(shards, (shard) => (shard.is_down ? bad : shardColour(shard.id))).map((own) => own ?? bad);
  const phase = calm.matches ? 0 : Math.floor(Date.now() / 300);
  bySlot(moves, (move) => shardColour(move.target)).forEach((target, slot) => {
    const step = (Math.floor(slot / ROWS) + (slot % ROWS) + phase) % 8;
    if (target && step < 5) colours[slot] = step === 0 ? ink : target;
  });
  return colours;
}

export function coloursByLoad(load) {
  const [idle, cool, warm, hot] = ["--idle", "--cool", "--warm", "--hot"].map(colour);
  const mix = (from, to, share) => `color-mix(in oklab, ${from}, ${to} ${share * 100}%)`;
  const steps = Array.from({ length: 21 }, (_, step) =>
    step < 10 ? mix(cool, warm, step / 10) : mix(warm, hot, step / 10 - 1));
  const peak = Math.max(LOWEST_PEAK, ...load);
  return load.map((micros) => (micros > 0 ? steps[Math.round(Math.sqrt(micros / peak) * 20)] : idle));
}

/** The few slots that take a share of the work that one cell is too small to show. */
export function hottest(load) {
  const total = load.reduce((sum, micros) => sum + micros, 0);
  return load.flatMap((micros, slot) => (micros >= Math.max(LOWEST_PEAK, total / 50) ? [slot] : []));
}

/** `marked` and `ringed` are lists of slots, and `cursor` is one or null. */
export function paint(canvas, grid, colours, { marked, ringed, cursor }) {
  const context = surface(canvas);
  const [card, ink, hot] = ["--card", "--ink", "--hot"].map(colour);
  const box = (slot) => {
    const { x, y, width, height } = grid.cell(slot);
    const [left, top] = [Math.round(x * canvas.width), Math.round(y * canvas.height)];
    return [left, top, Math.round((x + width) * canvas.width) - left, Math.round((y + height) * canvas.height) - top];
  };
  const gap = canvas.width / grid.columns >= 4 ? 1 : 0;
  const cells = new Map();
  colours.forEach((fill, slot) => {
    if (!cells.has(fill)) cells.set(fill, new Path2D());
    cells.get(fill).rect(...box(slot));
  });
  for (const [fill, path] of cells) {
    context.fillStyle = fill;
    context.fill(path);
  }
  Object.assign(context, { fillStyle: card, globalAlpha: 0.25 });
  for (let slot = 0; slot < grid.perBand; slot += ROWS) context.fillRect(box(slot)[0], 0, gap, canvas.height);
  for (let slot = 0; slot < SLOTS; slot += grid.perBand) {
    for (let row = 1; row < ROWS; row++) context.fillRect(0, box(slot + row)[1], canvas.width, gap);
  }
  context.globalAlpha = 1;

  const ring = (slot, stroke, radius) => {
    const [left, top, width, height] = box(slot);
    context.beginPath();
    context.arc(left + width / 2, top + height / 2, radius * devicePixelRatio, 0, 2 * Math.PI);
    for (const [style, thickness] of [[card, 4], [stroke, 2]]) {
      Object.assign(context, { strokeStyle: style, lineWidth: thickness * devicePixelRatio });
      context.stroke();
    }
  };
  context.fillStyle = ink;
  for (const slot of marked) {
    const [left, top, width, height] = box(slot);
    context.fillRect(left + width / 4, top + height / 4, Math.max(1, width / 2), Math.max(1, height / 2));
    if (marked.length <= MOST_RINGS) ring(slot, ink, 7);
  }
  for (const slot of ringed) ring(slot, hot, 10);
  if (cursor !== null) ring(cursor, ink, 5);
}
