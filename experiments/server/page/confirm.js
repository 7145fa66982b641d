// A vote is final, so it is cast only from a dialog that names its proposal.

import { call, session } from "./api.js";
import { action, byId, enable, write } from "./elements.js";
import { obstacle } from "./proposal_card.js";

// Longer than the gap in a double tap, whose second half may land on the button that has appeared.
const ARMING_MS = 600;
const [dialog, cast, problem] = ["confirm", "cast", "confirm-problem"].map(byId);
let asking = null;

export function confirmVote(card, approve, afterVote) {
  if (obstacle(card.proposal)) {
    if (session.member === null && card.proposal.status === "pending") byId("token").focus();
    return;
  }
  const { id, description, sheet } = card.proposal;
  const choice = approve ? "approve" : "reject";
  const question = { card, armed: false };
  asking = question;
  write(byId("confirm-title"), `Vote to ${choice} proposal #${id}?`);
  write(byId("confirm-text"), description);
  write(byId("confirm-effect"), sheet.effect);
  write(cast, `Yes, ${choice} #${id}`);
  write(problem, "");
  cast.onclick = action(cast, problem, async () => {
    const reply = await call(`council/proposals/${id}/votes`, { body: { approve } });
    if (asking === question) dialog.close();
    afterVote(reply);
  });
  reviewQuestion();
  dialog.showModal();
  byId("cancel").focus();
  setTimeout(() => {
    question.armed = true;
    reviewQuestion();
  }, ARMING_MS);
}

/** Call when a proposal or the session has changed: the vote may no longer be possible. */
export function reviewQuestion() {
  if (asking === null) return;
  const why = obstacle(asking.card.proposal);
  enable(cast, asking.armed && !why);
  if (why) write(problem, why);
}

byId("cancel").onclick = () => dialog.close();
