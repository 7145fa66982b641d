"""What follows from a notable decision: audit records, cold boots, and requests to the council."""

from functools import partial

import numpy as np

from govgym.governance.kernels.speaker import BOOTED
from govgym.governance.kernels.state import ALARM_CARRIED, house_of
from govgym.governance.legislature.procedure import Legislature
from govgym.governance.legislature.records import Records
from govgym.governance.step.decisions import Minutes, alarm_words


def report(minutes: Minutes, legislature: Legislature, news: int, proposals: int) -> None:
    """`news` is the Speaker's, and `proposals` counts those of each lane."""
    state, records = minutes.state, legislature.records
    if news and records.log is not None:
        notable = state.turn.intervened | state.turn.deadlock
        notable |= (state.lane["alarm"] != 0) | (state.lane["false_tags"] != 0)
        for lane in np.flatnonzero(notable).tolist():
            _audit(minutes, records, lane)
    if news & BOOTED and (records.log is not None or legislature.effects.undo):
        for lane in np.flatnonzero(state.lane["booted"]).tolist():
            undone = legislature.effects.cold_boot(house_of(state, lane))
            why = "A cold boot lifted any alarm's threshold" + "".join(
                f", and set {name} back to {value:g}" for name, value in undone.items()
            )
            step = int(state.lane["step"][lane])
            records.event("cold_boot", step, lane, f"{why}.", restored=undone)
    records.flush()
    if news and legislature.held.exist():
        opinion = partial(minutes.without_hold, proposals)
        legislature.held.notice(minutes.values, proposals, opinion)


def _audit(minutes: Minutes, records: Records, lane: int) -> None:
    decision, own = minutes.decision(lane), minutes.state.lane[lane]
    assert decision is not None
    place = {"step": decision.step, "lane": lane}
    if alarm := int(own["alarm"]):
        motion = {"mover": "Safety", "motion": "raise the vote threshold"}
        outcome = {"passed": alarm == ALARM_CARRIED, "explanation": alarm_words(alarm, own["bar"])}
        records.add({"kind": "motion", **place, **motion, **outcome})
    if decision.intervened or decision.deadlock or own["false_tags"]:
        kind = "intervention" if decision.intervened or decision.deadlock else "strike"
        first, fields = decision.hearings[0], ("proposed", "executed", "deadlock", "vetoed_by")
        records.add(
            {
                "kind": kind,
                **place,
                **{name: getattr(decision, name) for name in fields},
                "action": minutes.words(lane, int(minutes.state.turn.proposed[lane])),
                "blocked_by": first.vetoed_by or list(filter(None, [first.restriction])),
                "explanation": decision.explanation,
            }
        )
