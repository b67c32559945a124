// Building blocks. Whatever comes from the cluster enters the page through `make` or `say`.

export const SLOTS = 16384;

export const byId = (id) => document.getElementById(id);

/** Control characters, and those that reverse the text around them. */
const UNPRINTABLE = /[\p{Cc}\p{Bidi_Control}]/gu;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** Spells them out, as `slotwise status` does. */
const printable = (text) => text.replace(UNPRINTABLE, (it) => ESCAPES[it] ?? `\\u{${it.codePointAt(0).toString(16)}}`);

export function make(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  const shown = children.filter((child) => child || child === 0);
  element.append(...shown.map((child) => (typeof child === "string" ? printable(child) : child)));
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

/** Does not repeat itself to a screen reader. */
export function say(id, text) {
  if (byId(id).textContent !== printable(text)) byId(id).textContent = printable(text);
}

export function fillTable(id, headings, rows) {
  const row = (tag, cells) => make("tr", "", ...cells.map((cell) => make(tag, "", cell)));
  fill(id, [make("thead", "", row("th", headings)), make("tbody", "", ...rows.map((cells) => row("td", cells)))]);
}

export const chosen = (group) => document.querySelector(`input[name=${group}]:checked`)?.value;

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

/** Steps of the golden ratio keep neighbours apart. Red is left for trouble. */
export function shardColour(shard) {
  const hue = 70 + 270 * ((0.7 + (shard - 1) * 0.618034) % 1);
  return `oklch(${[0.64, 0.77, 0.52][Math.floor((shard - 1) / 4) % 3]} 0.14 ${hue.toFixed(1)})`;
}

export function ofShard(shard, element) {
  element.style.setProperty("--shard", shardColour(shard));
  return element;
}

/** For each slot, what `of` gives for the item whose `slots` hold it. */
export function bySlot(items, of = (item) => item) {
  const all = Array(SLOTS).fill(null);
  for (const item of items) for (const [first, last] of item.slots) all.fill(of(item), first, last + 1);
  return all;
}

export const ranges = (slots) =>
  slots.map(([first, last]) => (first === last ? first : `${first}–${last}`)).join(", ");

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const count = (number) => compact.format(Math.round(number));
export const exactly = (number) => number.toLocaleString("en");
export const several = (number, noun) => `${exactly(number)} ${noun}${number === 1 ? "" : "s"}`;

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
