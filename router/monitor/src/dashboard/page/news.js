// What is wrong and what has happened: the problems, the doctor's findings and the timeline.

import { byId, fill, joined, make, say, several } from "./common.js";

const EVENT_TONES = {
  good: ["in-sync", "promoted", "resharded", "resumed", "up"],
  warn: ["flushed", "out-of-sync", "reshard-retried", "reshard-stopped", "slow-clients", "switching-over", "switchover-aborted"],
  bad: ["down", "failing-over"],
};
const words = (code) => code.replaceAll("-", " ");
const clock = new Intl.DateTimeFormat("en-GB", {
  hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: 3,
});

function eventRow(event, now) {
  const day = new Date(event.unix_ms).toDateString();
  const when = make("div", "when",
    make("b", "", words(event.kind)),
    make("span", "aside", event.shard !== null && `shard ${event.shard}`),
    make("time", "aside", (day === new Date(now).toDateString() ? "" : `${day.slice(4, 10)} `) + clock.format(event.unix_ms)));
  return make("li", Object.keys(EVENT_TONES).find((tone) => EVENT_TONES[tone].includes(event.kind)), when, make("p", "", event.text));
}

const findingRow = (finding) => make("li", finding.severity === "critical" ? "bad" : "warn",
  make("b", "", words(finding.code)), " ", make("span", "aside", finding.subject),
  make("p", "", finding.evidence),
  make("p", "aside", ...finding.remedy.split("`").map((part, at) => (at % 2 ? make("code", "", part) : part))));

function doctorRows({ findings, examined, problems }) {
  if (!findings) {
    return [make("li", "aside", "Findings name keys, and the nodes have a password while this page has none. "
      + "Give it one with --password-file, or run slotwise doctor.")];
  }
  if (findings.length) return findings.map(findingRow);
  if (!examined) return [make("li", "aside", "Examining…")];
  return [problems.length ? make("li", "aside", "Nothing beyond the problems above.") : make("li", "good", "No findings.")];
}

export function showNews(state) {
  byId("trouble").hidden = !state.problems.length;
  fill("problems", state.problems.map(findingRow));
  const { scrollHeight, clientHeight } = byId("problems");
  say("problem-count", joined(several(state.problems.length, "problem"), scrollHeight > clientHeight && "scroll for the rest"));
  fill("findings", doctorRows(state));
  const events = state.events.map((event) => eventRow(event, state.unix_ms));
  fill("events", events.length ? events : [make("li", "aside", "The coordinators keep the events, and none has answered.")]);
  say("policy", state.shards.length ? joined(`timeout ${state.failure_timeout_ms} ms`, `durability ${state.durability}`) : "");
}
