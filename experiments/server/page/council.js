// The open proposals, the news of fresh ones, and the closed ones.

import { call, session } from "./api.js";
import { confirmVote, reviewQuestion } from "./confirm.js";
import { byId, goTo, steadily, write } from "./elements.js";
import { Feed } from "./feed.js";
import { proposalCard } from "./proposal_card.js";

const TITLE = document.title;
const list = byId("proposals");
const cards = new Map();
const unseen = new Set();
const closed = new Feed("council/cards/closed", byId("closed-proposals"), byId("older-proposals"),
  (proposal) => proposalCard(proposal));
let loaded = false;

const isOpen = ({ proposal }) => proposal.status === "pending";

/** Runs `load`, and says in an empty list why it is empty: there may be no council yet. */
async function filling(list, whenEmpty, load) {
  try {
    await load();
    list.dataset.empty = whenEmpty;
  } catch (error) {
    if (error.status !== 404) throw error;
    list.dataset.empty = error.message;
  }
}

export async function refreshOpen() {
  await filling(list, "Nothing is waiting for a vote.", async () => {
    const open = await call("council/cards/open");
    const ids = new Set(open.map(({ id }) => id));
    const gone = [...cards].filter(([id, card]) => isOpen(card) && !ids.has(id));
    const ended = await Promise.all(gone.map(([id]) => call(`council/cards/${id}`)));
    show([...open, ...ended]);
  });
  loaded = true;
}

export const refreshClosed = () =>
  filling(closed.list, "No proposal has closed yet.", () => closed.refresh());

/** A card that closes stays in its place until the user leaves the view. */
export function dropClosedCards() {
  for (const [id, card] of cards) {
    if (!isOpen(card) && cards.delete(id)) card.element.remove();
  }
}

function show(proposals) {
  steadily(() => {
    for (const proposal of proposals) {
      if (!cards.has(proposal.id)) {
        cards.set(proposal.id, proposalCard(proposal, vote));
        list.append(cards.get(proposal.id).element);
        if (loaded) unseen.add(proposal.id);
      }
      cards.get(proposal.id).update(proposal);
    }
  });
  announce();
  reviewQuestion();
}

function vote(card, approve) {
  confirmVote(card, approve, (reply) => {
    unseen.delete(reply.id);
    show([{ ...card.proposal, ...reply }]);
  });
}

function announce() {
  for (const id of unseen) if (!isOpen(cards.get(id))) unseen.delete(id);
  const [first] = unseen;
  if (first) {
    const others = unseen.size > 1 ? ` and ${unseen.size - 1} more` : "";
    write(byId("news-text"), `New proposal #${first}${others}: ${cards.get(first).proposal.description}`);
  }
  byId("news").hidden = !first;
  write(byId("open-count"), String([...cards.values()].filter(isOpen).length));
  document.title = first ? `(${unseen.size} new) ${TITLE}` : TITLE;
}

byId("show-news").onclick = () => {
  const [first] = unseen;
  unseen.clear();
  announce();
  history.pushState(null, "", "#open");
  dispatchEvent(new Event("hashchange"));
  goTo(cards.get(first).element);
};
session.addEventListener("change", () => show([...cards.values()].map(({ proposal }) => proposal)));
