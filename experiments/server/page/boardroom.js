// The form that convenes a board, and the decisions of boards and dojos.

import { call, request } from "./api.js";
import { ballotFields } from "./ballot.js";
import { action, badge, byId, enable, make, moment, set, words } from "./elements.js";
import { Feed } from "./feed.js";

const PANELS = [3, 5, 7, 11, 13];
const decisions = new Feed("decisions", byId("decisions"), byId("older-decisions"), decisionCard);
let presets, servers, ballot;

/** Runs at each refresh until it has worked once. */
async function setUp() {
  if (ballot) return;
  [presets, servers] = await Promise.all([call("boardroom/presets"), call("models")]);
  if (ballot) return;
  ballot = ballotFields(servers, ["approve", "reject", "abstain"], "abstain");
  byId("board-ballot").append(ballot.element);
  byId("preset").append(...Object.keys(presets).map((name) => new Option(words(name), name)));
  byId("preset").onchange = () => ballot.seat(members().map(({ id }) => id));
  byId("preset").onchange();
}

export async function refreshBoardroom() {
  await setUp();
  await decisions.refresh();
  decisions.list.dataset.empty = "No decisions yet.";
}

export async function showDecision(id) {
  await setUp();
  await decisions.reveal(id);
}

const members = () => presets[byId("preset").value].map((role, seat) =>
  ({ id: `${role}-${seat}`, role, model: ballot.model() }));
const idOf = (reply) => reply.headers.get("Location").split("/").at(-1);
const linkTo = (id, text) => set(make("a", text), {
  href: `#boardroom/${encodeURIComponent(id)}`,
  onclick: () => decisions.cards.has(id) && void decisions.reveal(id),
});

function reasons(deliberations) {
  return make("ul.reasons", deliberations.map(({ member_id, vote, rationale, error }) =>
    make("li", make("strong", member_id), " ", badge(vote), " ",
      error ? make("span.failed", `Failed: ${error}`) : make("span.quiet", rationale))));
}

function decisionCard(decision) {
  const { id, kind, time, motion, outcome, explanation, deliberations, dispute, run } = decision;
  // A promotion takes its own disputes to a dojo.
  const sequel = make("div", outcome === "disputed" && !run && dojoForm(decision));
  // A promotion's motion ends in a table of plain text.
  const [title, ...table] = run ? motion.split("\n") : [motion];
  const element = make("article.card.stack",
    make("p.row", make("span.meta", `${kind} · ${moment(time)}`), badge(outcome)),
    make("h3.text", title),
    table.length > 0 && set(make("pre", table.join("\n")), { tabIndex: 0 }),
    make("p.text", explanation),
    deliberations.length > 0 && make("details", make("summary", "Votes"), reasons(deliberations)),
    dispute && make("p", linkTo(dispute, "See the dispute that this settled")),
    sequel);
  set(element, { id: `decision-${id}`, tabIndex: -1, ariaLabel: `${kind}: ${outcome}` });

  function update({ verdict }) {
    if (!verdict || sequel.querySelector("a")) return;
    const hadFocus = sequel.contains(document.activeElement);
    sequel.replaceChildren(linkTo(verdict, "Settled in the dojo: see the verdict"));
    if (hadFocus) sequel.firstChild.focus({ preventScroll: true });
  }
  return { element, update };
}

function dojoForm({ id, motion }) {
  const size = make("select", PANELS.map((judges) => new Option(judges)));
  const judges = ballotFields(servers, ["approve", "reject"]);
  const button = make("button.primary", "Settle in the dojo");
  const problem = set(make("p.problem"), { role: "alert" });
  const form = make("form.stack", make("label", "Judges", size), judges.element, button, problem);
  size.onchange = () => judges.seat(Array.from({ length: size.value }, (_, seat) => `judge-${seat}`));
  size.onchange();
  form.onsubmit = action(button, problem, async () => {
    const body = { dispute: id, motion, size: Number(size.value), model: judges.model(), ...judges.body() };
    const verdict = idOf(await request("dojo/settle", { body }));
    decisions.cards.get(id).update({ verdict });
    await decisions.reveal(verdict);
  });
  return make("details", make("summary", "Take it to the dojo"), form);
}

/** The same form is not sent twice, however the second press comes about. */
function markConvened(convened) {
  enable(byId("convene"), !convened);
  byId("convened").hidden = !convened;
}

byId("board").oninput = () => {
  markConvened(false);
  byId("board-problem").textContent = "";
};
byId("board").onsubmit = action(byId("convene"), byId("board-problem"), async () => {
  const motion = byId("motion").value;
  if (!motion.trim()) {
    byId("motion").focus();
    throw new Error("Write the motion first.");
  }
  await setUp();
  const body = { motion, quorum: byId("quorum").valueAsNumber, members: members(), ...ballot.body() };
  const decision = idOf(await request("boardroom/convene", { body }));
  markConvened(true);
  await decisions.reveal(decision);
});
