// A proposal's card is built once. What can change has a line of its own that keeps its height,
// so that no vote of others moves another proposal's button under the pointer.

import { session } from "./api.js";
import { badge, counted, enable, facts, make, moment, set, words, write } from "./elements.js";

const MANY = 12;

function measurements({ caption, header, rows }) {
  const table = make("table",
    make("caption.meta", caption),
    make("thead", make("tr", header.map((name) => make("th.number", name)))),
    make("tbody", rows.map(([name, ...cells]) =>
      make("tr", set(make("th", name), { scope: "row" }), cells.map((cell) => make("td.number", cell))))));
  return set(make("div.scrolls", table), { tabIndex: 0, role: "group", ariaLabel: "Measurements" });
}

const panel = (title, content, open) => set(make("details", make("summary", title), content), { open });

function sheet({ effect, terms, measurements: table, evidence }) {
  const items = Object.keys(evidence).length;
  return [
    table && measurements(table),
    make("div.effect", make("p", effect), facts(terms)),
    items > 0 && panel("Evidence", facts(evidence), !table && items <= MANY),
  ];
}

function when({ status, created_at, expires_at, closed_at }) {
  if (status === "pending") return `Closes ${moment(expires_at * 1000)}`;
  return closed_at ? `Closed ${moment(closed_at * 1000)}` : `Opened ${moment(created_at * 1000)}`;
}

function requests({ asked }) {
  const counts = Object.values(asked);
  const times = counted(counts.reduce((sum, count) => sum + count, 0), "time");
  return counts.length ? `Asked for ${times}, in ${counted(counts.length, "run")}` : "";
}

/** Why the member cannot vote, if they cannot. */
export function obstacle({ status, votes, waiting_for }) {
  const { member } = session;
  if (status === "timed_out") return "Closed: time ran out.";
  if (status !== "pending") return `Closed: ${status}.`;
  if (member === null) return "Sign in to vote.";
  if (Object.hasOwn(votes, member)) return "Your vote is counted.";
  return waiting_for.includes(member) ? "" : "You cannot vote on your own proposal.";
}

/** With `onVote(card, approve)` the card has buttons. */
export function proposalCard(first, onVote) {
  const { id, category, proposer, description } = first;
  const voters = [...Object.keys(first.votes), ...first.waiting_for].sort();
  const seats = new Map(voters.map((name) => [name, make("span.badge")]));
  const roster = make("ul.roster", voters.map((name) =>
    make("li.row.start", seats.get(name), set(make("span.line", name), { title: name }))));
  const [status, asked] = [make("span.badge"), make("p.line.asked")];
  const [tally, time] = [make("p.line"), make("p.line.meta")];
  const note = set(make("p.line.meta"), { role: "status" });
  const buttons = [make("button.primary", `Approve #${id}`), make("button", `Reject #${id}`)];

  const element = make("article.card.stack",
    make("div",
      make("p.row", make("strong", `Proposal #${id}`), status),
      make("p.meta", `${words(category)} · from ${proposer}`)),
    first.sheet.conclusion && make("p.conclusion", first.sheet.conclusion),
    make("h3.text", description),
    asked,
    sheet(first.sheet),
    make("div", tally, time, voters.length > MANY ? panel("Votes", roster, false) : roster),
    onVote != null && make("div", make("div.row.start", buttons), note));
  set(element, { tabIndex: -1, ariaLabel: `Proposal #${id}` });

  const card = { element, proposal: first, update };
  buttons.forEach((button, index) => { button.onclick = () => onVote(card, index === 0); });

  function update(next = card.proposal) {
    const progress = ({ votes, status }) => Object.keys(votes).length + (status === "pending" ? 0 : 1);
    // A slow refresh can arrive after the reply to a vote.
    if (progress(next) >= progress(card.proposal)) card.proposal = next;
    const { proposal } = card;
    const approvals = Object.values(proposal.votes).filter(Boolean).length;
    badge(proposal.status, status);
    write(asked, requests(proposal));
    write(tally, `${approvals} of the ${proposal.approvals_needed} approvals needed` +
      (proposal.redeemed ? " · used" : ""));
    write(time, when(proposal));
    for (const [name, seat] of seats) {
      const silent = proposal.status === "pending" ? "waiting" : "no vote";
      const vote = proposal.votes[name] ? "approve" : "reject";
      badge(Object.hasOwn(proposal.votes, name) ? vote : silent, seat);
    }
    write(note, obstacle(proposal));
    for (const button of buttons) enable(button, !obstacle(proposal));
  }
  return card;
}
