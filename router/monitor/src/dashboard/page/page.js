// Asks for the cluster's state a few times a second, and hands it to the parts of the page.

import { record, showCharts } from "./chart.js";
import { byId, chosen, say } from "./common.js";
import { showInventory } from "./inventory.js";
import { currentSpread, onKeysChange, showKeys } from "./keys.js";
import { showMap } from "./map.js";
import { showNews } from "./news.js";
import { showShards } from "./shards.js";

const STATE_INTERVAL_MS = 300;
const LOAD_INTERVAL_MS = 1000;
const PATIENCE_MS = 3000;
const REFUSALS = {
  401: "The password is no longer accepted. Reload to sign in",
  403: "This page is no longer allowed to ask",
};

let state = null;
let load = null;
/** The slots that one more shard would take, as of a revision of the topology. */
let growth = { revision: null, slots: null };

/** Gives `{ answer }` or `{ trouble }`. The address is built afresh, since it may not carry a password. */
async function ask(path) {
  const address = new URL(path, location.origin + location.pathname);
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) return { answer: await response.json() };
    return { trouble: REFUSALS[response.status] ?? `This page's server answers ${response.status}` };
  } catch {
    return { trouble: "This page has lost its server" };
  }
}

function showVerdict({ tone, text }) {
  byId("verdict").className = `pill ${tone}`;
  say("verdict", text);
  document.title = `${text} · Slotwise`;
}

function draw() {
  const view = chosen("view");
  const slots = growth.revision === state?.revision ? growth.slots : null;
  showKeys(state, slots);
  if (!state) return;
  showMap({ state, view, load: view === "load" ? load : null, growth: slots, spread: currentSpread() });
  showCharts(state);
}

async function refreshGrowth() {
  const { revision } = state;
  if (revision === growth.revision || !(currentSpread() || chosen("view") === "growth")) return;
  const { answer } = await ask("growth.json");
  if (answer) growth = { revision, slots: answer };
}

async function followState() {
  const { answer, trouble } = await ask("state.json");
  setTimeout(followState, STATE_INTERVAL_MS);
  document.body.classList.toggle("stale", !answer);
  if (!answer) return showVerdict({ tone: "bad", text: state ? `${trouble}. What follows is out of date` : trouble });
  state = answer;
  record(state);
  showVerdict(state.verdict);
  byId("standby").hidden = !state.is_standby;
  [showShards, showNews, showInventory].forEach((show) => show(state));
  await refreshGrowth();
  draw();
}

async function refreshLoad() {
  if (chosen("view") === "load") load = (await ask("load.json")).answer ?? null;
  draw();
}

byId("views").onchange = refreshLoad;
byId("legend").onchange = window.onresize = draw;
onKeysChange(draw);
setInterval(() => chosen("view") === "load" && refreshLoad(), LOAD_INTERVAL_MS);
followState();
