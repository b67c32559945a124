// Building blocks. Whatever comes from the cluster enters the page through `make` or as a text node.

export const SLOTS = 16384;
const SHARD_COLOURS = 8;

export const byId = (id) => document.getElementById(id);

export function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

/** Leaves alone what has not changed, so that it can be selected and scrolled. */
export function fill(id, children) {
  const parent = byId(id);
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
export const shardVariable = (shard) => `--shard${(shard + SHARD_COLOURS - 1) % SHARD_COLOURS}`;

export function ofShard(shard, element) {
  element.style.setProperty("--shard", `var(${shardVariable(shard)})`);
  return element;
}

export const owner = (state, slot) =>
  state?.shards.find((shard) => shard.slots.some(([first, last]) => first <= slot && slot <= last));

export const ranges = (slots) =>
  slots.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const count = (number) => compact.format(Math.round(number));

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(number, 1)) / 10));
  const scaled = number / 1024 ** power;
  return `${+scaled.toFixed(scaled < 100 ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** A cleared context whose units are the screen's own pixels. */
export function surface(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  return canvas.getContext("2d");
}
