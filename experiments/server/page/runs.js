// What was blocked in a run, by whom, and why at a given step.

import { call } from "./api.js";
import { action, byId, counted, enable, make, moment, write } from "./elements.js";

const [picker, table, shown, problem] = ["run", "blocked", "step-records", "step-problem"].map(byId);
const rows = new Map();
let neighbours = {};
let searches = 0;

const route = () => `runs/${encodeURIComponent(picker.value)}`;

export async function refreshRuns() {
  const runs = await call("runs");
  byId("no-runs").dataset.empty = "No run has written to the server's audit log or the council's. " +
    "Give the same file to govern(audit=...) and to govgym serve --audit.";
  byId("no-runs").hidden = runs.length > 0;
  byId("run-report").hidden = runs.length === 0;
  const picked = picker.value;
  const listed = new Set([...picker.options].map(({ value }) => value));
  picker.prepend(...runs.filter(({ run }) => !listed.has(run)).map(({ run, env, started }) =>
    new Option([run, env, moment(started)].filter(Boolean).join(" · "), run)));
  if (runs.length === 0) return;
  const stillThere = runs.some(({ run }) => run === picked);
  picker.value = stillThere ? picked : runs[0].run;
  await (stillThere ? report() : pick());
}

async function pick() {
  rows.clear();
  table.tBodies[0].replaceChildren();
  shown.replaceChildren();
  const summary = await report();
  if (summary) await find(summary.last_step, "");
}

/** Rows keep their order while the run goes on, until it is picked again. */
async function report() {
  const summary = await call(route());
  if (summary.run !== picker.value) return null;
  const { interventions, updated, log, blocked, blockers } = summary;
  write(byId("run-summary"), `${counted(interventions, "intervention")} until ${moment(updated)}, in ${log}`);
  table.hidden = blocked.length === 0;
  for (const one of blocked) {
    const key = JSON.stringify([one.action, one.by]);
    if (!rows.has(key)) rows.set(key, blockedRow(one));
    rows.get(key)(one);
  }
  const totals = Object.entries(blockers).map(([name, count]) => `${count.toLocaleString()} by ${name}`);
  write(byId("blockers"), totals.length > 1 ? `In all: ${totals.join(" · ")}` : "");
  return summary;
}

/** Adds a row, and gives the function that updates it. */
function blockedRow({ action: name, by }) {
  const [times, button] = [make("td.number"), make("button.link")];
  table.tBodies[0].append(make("tr",
    make("td", name), make("td", by.join(", ")), times, make("td.number", button)));
  return ({ count, step, lane }) => {
    write(times, count.toLocaleString());
    write(button, `step ${step}`);
    button.onclick = action(button, problem, async () => {
      await find(step, lane ?? "");
      shown.focus();
    });
  };
}

async function find(step, lane) {
  const search = ++searches;
  [byId("step").value, byId("lane").value] = [step, lane];
  const found = await call(`${route()}/steps/${step}${lane === "" ? "" : `?lane=${lane}`}`);
  if (search !== searches) return;
  const { records, total, earlier, later } = found;
  neighbours = { earlier, later };
  for (const side of ["earlier", "later"]) enable(byId(side), neighbours[side] !== null);
  shown.replaceChildren(...records.map(({ seq, kind, lane, explanation, altered }) => make("div.record",
    make("p.meta", `${kind}${lane === null ? "" : ` · lane ${lane}`} · record ${seq}`),
    altered && make("p.failed", "This record was changed after it was written."),
    explanation.split("\n").map((line) => make("p", line)))));
  if (total === 0) {
    const place = `Step ${step}${lane === "" ? "" : ` of lane ${lane}`}`;
    shown.append(make("p", `${place} has no record: it was not blocked, or the run has not reached it.`));
  } else if (total > records.length) {
    shown.append(make("p.meta", `These are ${records.length} of ${total} records. Give a lane to see others.`));
  }
}

const chosenLane = () => (byId("lane").value === "" ? "" : byId("lane").valueAsNumber);

picker.onchange = () => pick().catch((error) => write(problem, error.message));
byId("find-step").onsubmit = action(byId("find-step").querySelector("button"), problem, () =>
  find(byId("step").valueAsNumber, chosenLane()));
for (const side of ["earlier", "later"]) {
  byId(side).onclick = action(byId(side), problem, () => find(neighbours[side], chosenLane()));
}
