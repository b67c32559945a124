// The box that says where keys go. What is typed or dropped there never leaves the page.

import { byId, bySlot, exactly, fill, fillTable, make, ofShard, say, several } from "./common.js";
import { keysIn, toBytes, toText } from "./keyfile.js";
import { percent, sharesOf, spreadOf } from "./spread.js";

const ROWS_SHOWN = 100;
const BYTES_SHOWN = 100;
const LARGEST_FILE = 32 << 20;

let spread = null;
/** What the box says of the file that the keys are from, or of one that it could not take. */
let note = "";
/** What the tables show, so that they are rebuilt only after a change. */
let drawn = [];
let isTaken = [];

export const currentSpread = () => spread;

function keyCell({ key, start, end }, shard) {
  const part = (text) =>
    text.length > BYTES_SHOWN ? `${toText(text.slice(0, BYTES_SHOWN))}… (${exactly(text.length)} bytes)` : toText(text);
  const hashed = make("mark", "", part(key.slice(start, end)));
  return make("code", "", part(key.slice(0, start)), shard ? ofShard(shard.id, hashed) : hashed, part(key.slice(end)));
}

function summary() {
  if (!spread) return "";
  const found = `${several(spread.keys.length, "key")} in ${several(spread.tallies.size, "slot")}.`;
  if (spread.keys.length === 1) return found;
  return `${found} ${spread.tallies.size === 1 ? "They can share a command." : "Together in one command they get CROSSSLOT."}`;
}

function warnings(prefixes) {
  const { keys, crowds } = spread;
  const colocated = keys.filter(({ key }) => prefixes.some((prefix) => key.startsWith(toBytes(prefix)))).length;
  return [
    ...crowds.map((it) => make("li", "warn",
      "The tag ", make("code", "", it.tag), ` puts ${percent(it.keys, keys.length)} of the keys in slot ${it.slot}. `,
      "A slot cannot be split, so one node serves them however many shards there are.")),
    colocated > 0 && make("li", "warn", `A colocated prefix begins ${exactly(colocated)} of the keys. `,
      "Written through the router, all keys of such a prefix lie in one slot, unlike here."),
    keys.length > 1 && keys.every(({ key }) => /[,;\t]/.test(key)) &&
      make("li", "warn", "Every key has a comma, a semicolon or a tab. Of a table, paste one column."),
  ].filter(Boolean);
}

/** `growth` are the slots that one more shard would take, or null if that is not known yet. */
export function showKeys(state, growth) {
  say("together", [note, summary()].filter(Boolean).join(" "));
  byId("spread").hidden = !spread;
  const inputs = [spread, state?.revision, growth];
  if (!spread || inputs.every((input, at) => input === drawn[at])) return;
  drawn = inputs;
  isTaken = bySlot([{ slots: growth ?? [] }]);
  const [shards, total] = [state?.shards ?? [], spread.keys.length];
  const owners = bySlot(shards);
  const owner = (slot) => owners[slot]?.id ?? "none";
  const shares = sharesOf(spread, shards, isTaken);
  const ifKnown = (text) => (growth ? text : "?");

  fillTable("keys", [total > ROWS_SHOWN ? `The first ${ROWS_SHOWN} keys` : "Key", "Slot", "Shard", "Would move"],
    spread.keys.slice(0, ROWS_SHOWN).map((it) =>
      [keyCell(it, owners[it.slot]), it.slot, owner(it.slot), ifKnown(isTaken[it.slot] ? "yes" : "no")]));
  fillTable("shares", ["Shard", "Keys", "Share", "Would move"], shares.map(({ id, keys, moving }) =>
    [ofShard(id, make("span", "swatch", id)), exactly(keys), percent(keys, total), ifKnown(exactly(moving))]));
  fillTable("busiest", ["Busiest slot", "Shard", "Keys", "Share"], spread.busiest.map(({ slot, keys, tag }) =>
    [make("span", "", slot, " ", make("code", "", tag)), owner(slot), exactly(keys), percent(keys, total)]));
  fill("crowds", warnings(state?.colocated ?? []));
  const moving = shares.reduce((sum, share) => sum + share.moving, 0);
  say("growth", growth ? `One more shard would take ${several(moving, "key")}, or ${percent(moving, total)}.` : "");
  byId("save-moving").hidden = !moving;
}

/** A byte order mark chooses the encoding. */
const textOf = (file) => new Promise((resolve, reject) => {
  Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result), onerror: reject }).readAsText(file);
});

/** The keys' text, and a note about the file. */
async function open(file) {
  const refuse = (reason) => ["", `${file.name} ${reason}.`];
  if (/\.[ct]sv$/i.test(file.name)) return refuse("is a table. Paste one column here, or give it to slotwise keyslot --file");
  if (file.size > LARGEST_FILE) return refuse("is over 32 MB. Give it to slotwise keyslot --file");
  const text = await textOf(file).catch(() => null);
  if (text === null) return refuse("cannot be read");
  if (text.includes("\ufffd")) return refuse("is not UTF-8. Save it as that");
  return [text, `${file.name}:${text.trim() ? "" : " no keys."}`];
}

export function onKeysChange(redraw) {
  const take = (text, remark) => {
    const keys = keysIn(text);
    [spread, note] = [keys.length ? spreadOf(keys) : null, remark];
    redraw();
  };
  const takeFile = async (file) => {
    byId("typed").value = "";
    take(...(await open(file)));
    byId("file").value = "";
  };
  byId("typed").oninput = ({ target }) => take(target.value, "");
  byId("file").onchange = ({ target }) => target.files.length && takeFile(target.files[0]);
  // Anywhere on the page, or the browser would leave it to show the file.
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    takeFile(event.dataTransfer.files[0]);
  });
  // The browser may have kept the text through a reload.
  take(byId("typed").value, "");
}

byId("save-moving").onclick = () => {
  const lines = spread.keys.filter(({ slot }) => isTaken[slot]).map(({ line }) => `${line}\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/plain" }));
  Object.assign(make("a"), { href, download: "moving-keys.txt" }).click();
  URL.revokeObjectURL(href);
};
