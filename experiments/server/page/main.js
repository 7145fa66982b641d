import { call } from "./api.js";
import { startBoardroom } from "./boardroom.js";
import { action, badge, byId, facts, make, moment, reasons, words } from "./elements.js";

const REFRESH_MS = 10_000;
const RECENT = 20;
const drawn = new Map();
// The token stays in this tab's memory: no cookie for another site to ride on, nothing on disk.
let voter = null;
let refreshes = 0;

const rounded = (number) => String(Number.isInteger(number) ? number : +number.toPrecision(4));
const councilVotes = ({ votes }) => Object.entries(votes).map(([member_id, approve]) =>
  ({ member_id, vote: approve ? "approve" : "reject" }));
const tally = ({ votes, approvals_needed }) =>
  `${Object.values(votes).filter(Boolean).length} of the ${approvals_needed} approvals needed.`;

/** Redraws only on a change, so that a refresh takes away no focus, selection or open panel. */
function draw(id, items, card, whenEmpty, ...alsoShown) {
  const state = JSON.stringify([items, whenEmpty, alsoShown]);
  if (drawn.get(id) === state) return;
  drawn.set(id, state);
  byId(id).replaceChildren(...(items.length ? items.map(card) : [make("p.empty", whenEmpty)]));
}

function voteButtons(proposal) {
  if (!voter) return make("p.quiet", "Sign in with your council token to vote.");
  if (!proposal.waiting_for.includes(voter.member)) {
    const own = proposal.proposer === voter.member;
    return make("p.quiet", own ? "You cannot vote on your own proposal." : "Your vote is counted.");
  }
  const buttons = make("fieldset.row", make("button.primary", "Approve"), make("button", "Reject"));
  const problem = Object.assign(make("p.problem"), { role: "alert" });
  [true, false].forEach((approve, index) => {
    buttons.children[index].onclick = action(buttons, problem, async () => {
      await call(`council/proposals/${proposal.id}/votes`, { body: { approve }, token: voter.token });
      await refresh();
    });
  });
  return [buttons, problem];
}

function proposalCard(proposal) {
  const { id, category, proposer, change, evidence } = proposal;
  const closes = moment(proposal.expires_at * 1000);
  return make("article.card.stack",
    make("p.meta", `#${id} · ${words(category)} · from ${proposer} · closes ${closes}`),
    make("h3.text", proposal.description),
    change && make("div", make("h4", "Change"), facts(change)),
    evidence && make("div", make("h4", "Evidence"), facts(evidence, rounded)),
    make("div", make("h4", "Votes"), reasons(councilVotes(proposal)),
      make("p", `${tally(proposal)} Waiting for ${proposal.waiting_for.join(", ")}.`)),
    voteButtons(proposal));
}

function closedProposal(proposal) {
  return {
    kind: `council #${proposal.id}`,
    time: proposal.created_at * 1000,
    motion: proposal.description,
    outcome: proposal.status,
    explanation: tally(proposal) + (proposal.redeemed ? " The approval has been used." : ""),
    deliberations: councilVotes(proposal),
  };
}

function decisionCard({ kind, time, motion, outcome, explanation, deliberations }) {
  const when = `${kind.startsWith("council") ? "opened " : ""}${moment(time)}`;
  return make("article",
    make("p.row", make("span.meta", `${kind} · ${when}`), badge(outcome)),
    make("h3.text", motion),
    make("p.text", explanation),
    deliberations.length > 0 && make("details", make("summary", "Votes"), reasons(deliberations)));
}

async function refresh() {
  const turn = ++refreshes;
  let whenEmpty = "Nothing is waiting for a vote.";
  const proposals = (query) => call(`council/proposals?${query}`).catch((error) => {
    if (error.status !== 404) throw error;
    whenEmpty = error.message;
    return [];
  });
  const closed = ["approved", "rejected", "timed_out"];
  const [decisions, open, ...ended] = await Promise.all([
    call("decisions"),
    proposals("status=pending&last=1000"),
    ...closed.map((status) => proposals(`status=${status}&last=${RECENT}`)),
  ]);
  if (turn !== refreshes) return;
  const recent = [...decisions, ...ended.flat().map(closedProposal)]
    .sort((a, b) => new Date(b.time) - new Date(a.time));
  draw("proposals", open, proposalCard, whenEmpty, voter?.member);
  draw("decisions", recent.slice(0, RECENT), decisionCard, "No decisions yet.");
  byId("problem").textContent = "";
}

function setVoter(next) {
  voter = next;
  byId("token").value = "";
  byId("member").textContent = voter?.member;
  byId("sign-in").hidden = !!voter;
  byId("signed-in").hidden = !voter;
  return refresh();
}

byId("sign-in").onsubmit = action(byId("token"), byId("problem"), async () => {
  const token = byId("token").value.replace(/[^!-~]/g, "");
  await setVoter({ token, ...(await call("council/me", { token })) });
});
byId("sign-out").onclick = action(byId("sign-out"), byId("problem"), () => setVoter(null));

const report = (error) => { byId("problem").textContent = error.message; };
startBoardroom(refresh).then(refresh).catch(report);
setInterval(() => document.hidden || refresh().catch(report), REFRESH_MS);
