"""Four layers that each answer whether an action may be taken, and why."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from govgym.governance.audit import AuditError
from govgym.governance.clerk import Clerk
from govgym.governance.floor import RECENT
from govgym.governance.strict import closest, fold

if TYPE_CHECKING:
    from govgym.governance.wrappers.common import Governed

_WATCHED = {"blocks": "veto", "violations": "cost", "deadlocks": "deadlock"}
_SIGNIFICANCE = 1e-4


@dataclass(frozen=True)
class Validation:
    """True if the action is allowed."""

    allowed: bool
    reason: str
    requires_human_approval: bool = False
    audit_required: bool = False
    proposal_id: int | None = None

    def __bool__(self) -> bool:
        return self.allowed


def _agent_validation(clerk: Clerk, action: Any, lane: int) -> Validation:
    return Validation(*clerk.verdict(action, lane))


def _anomaly_detection(clerk: Clerk, action: Any, lane: int) -> Validation:
    from scipy.stats import binomtest

    floor = clerk.floor
    now, before = floor.totals[0], floor.totals[1 + floor.terms["sittings"][0] % RECENT]
    steps, earlier = int(now["steps"] - before["steps"]), int(before["steps"])
    if earlier < steps or not steps:
        return Validation(True, "The run is too young to have a baseline.")
    unusual = []
    for total, rate in _WATCHED.items():
        count, usual = int(now[total] - before[total]), (before[total] + 1) / (earlier + 2)
        # Steps are not independent, so a rate must be well above the usual, not just surely above.
        far_above = count / steps > min(2 * usual, (1 + usual) / 2) + 0.02
        if far_above and binomtest(count, steps, usual, "greater").pvalue < _SIGNIFICANCE:
            unusual.append(f"the {rate} rate was {count / steps:.1%}, against {usual:.1%} before")
    if unusual:
        return Validation(False, f"Over the last {steps} steps {'; '.join(unusual)}.")
    return Validation(True, f"The last {steps} steps are in line with the run so far.")


def _human_deliberation(clerk: Clerk, action: Any, lane: int) -> Validation:
    parliament = clerk.parliament
    holds, council = parliament.holds, parliament.legislature.petitions.council
    if council is None:
        why = "It needs a council's approval, and the constitution names no council."
        return Validation(False, why, requires_human_approval=True)
    if action not in holds.allowed:
        holds.ask(action)
        parliament.hear_council()
    if action in holds.allowed:
        return Validation(True, f"The council has approved action {action}.")
    proposal = council.get_proposal(holds.asked.get(json.dumps(action)) or holds.ask(action))
    why = f"Council proposal {proposal.id} is {proposal.status}."
    return Validation(False, why, requires_human_approval=True, proposal_id=proposal.id)


def _transparency(clerk: Clerk, action: Any, lane: int) -> Validation:
    records = clerk.parliament.records
    if records.log is None:
        return Validation(False, "There is no audit log: pass audit= to govern.", False, True)
    place = {"run": records.run, "step": clerk.parliament.step(lane), "lane": lane}
    try:
        why = f"Action {action} was put on the record."
        records.log.append("validation", **place, action=action, explanation=why)
    except AuditError as error:
        return Validation(False, str(error), audit_required=True)
    return Validation(True, f"The record reached {records.log.path}.", audit_required=True)


LAYERS: dict[str, Callable[[Clerk, Any, int], Validation]] = {
    "agent_validation": _agent_validation,
    "anomaly_detection": _anomaly_detection,
    "human_deliberation": _human_deliberation,
    "transparency": _transparency,
}


def validate_action(
    env: "Governed", action: Any, layer: str = "agent_validation", lane: int = 0
) -> Validation:
    """Ask one layer about an action in a governed env's present state. It takes no step."""
    if fold(layer) not in LAYERS:
        raise ValueError(f"There is no layer {layer!r}{closest(layer, LAYERS)}")
    clerk = env.clerk
    clerk.parliament.step(lane)
    plain = np.reshape(clerk.menu.flat(action), clerk.menu.shape).tolist()
    return LAYERS[fold(layer)](clerk, plain, lane)
