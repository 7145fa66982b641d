import { call } from "./api.js";
import { action, badge, byId, make, reasons, words } from "./elements.js";

function showSeats(fieldset, ids, votes, preset) {
  fieldset.replaceChildren(...ids.map((id) => {
    const choices = make("span.choices", votes.map((vote) => {
      const radio = { type: "radio", name: id, value: vote, required: true, checked: vote === preset };
      return make("label", Object.assign(make("input"), radio), vote);
    }));
    Object.assign(choices, { role: "radiogroup", ariaLabel: id });
    return make("div.row", make("span", id), choices);
  }));
}

function showResult(id, who, outcome, rationale, deliberations) {
  const explained = deliberations?.filter((each) => each.rationale || each.error);
  byId(id).replaceChildren(
    make("h3.row", who, badge(outcome)), make("p", rationale), reasons(explained));
}

/** Sets up the Boardroom card. `onDecision` runs after each decision and verdict. */
export async function startBoardroom(onDecision) {
  const [presets, servers] = await Promise.all([call("boardroom/presets"), call("models")]);
  const [board, dojo, source] = ["board", "dojo", "source"].map(byId);
  const model = () => (source.value && byId("model").value.trim()) || null;
  const members = () =>
    presets[byId("preset").value].map((role, seat) => ({ id: `${role}-${seat}`, role, model: model() }));
  const ballot = (form) => source.value
    ? { use_models: true, base_url: source.value }
    : { votes: Object.fromEntries(new FormData(form)) };
  let disputedMotion;

  byId("preset").append(...Object.keys(presets).map((name) => new Option(words(name), name)));
  byId("preset").onchange = () =>
    showSeats(byId("seats"), members().map(({ id }) => id), ["approve", "reject", "abstain"], "abstain");
  byId("size").onchange = () => {
    const judges = Array.from({ length: byId("size").value }, (_, seat) => `judge-${seat}`);
    showSeats(byId("judges"), judges, ["approve", "reject"]);
  };
  byId("preset").onchange();

  byId("models").hidden = servers.length === 0;
  source.append(...servers.map((url) => new Option(`Models at ${new URL(url).host}`, url)));
  source.onchange = () => {
    byId("model").disabled = !source.value;
    for (const seats of [byId("seats"), byId("judges")]) seats.hidden = seats.disabled = !!source.value;
  };

  board.onsubmit = action(board.querySelector("button"), byId("board-problem"), async () => {
    dojo.hidden = true;
    for (const id of ["decision", "verdict"]) byId(id).replaceChildren();
    const body = { motion: byId("motion").value, quorum: byId("quorum").valueAsNumber };
    const { decision, deliberations } =
      await call("boardroom/convene", { body: { ...body, members: members(), ...ballot(board) } });
    showResult("decision", "The board", decision.outcome, decision.rationale, deliberations);
    disputedMotion = decision.motion;
    byId("size").onchange();
    dojo.hidden = !decision.disputed;
    await onDecision();
  });

  dojo.onsubmit = action(dojo.querySelector("button"), byId("board-problem"), async () => {
    const body = { motion: disputedMotion, size: Number(byId("size").value), model: model() };
    const verdict = await call("dojo/settle", { body: { ...body, ...ballot(dojo) } });
    const outcome = verdict.winner === "approve" ? "approved" : "rejected";
    const tally = `Settled: ${verdict.approvals} for, ${verdict.rejections} against.`;
    showResult("verdict", "The dojo", outcome, verdict.rationale ?? tally, verdict.deliberations);
    dojo.hidden = true;
    await onDecision();
  });
}
