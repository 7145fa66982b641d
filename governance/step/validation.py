"""Four layers that each answer whether an action may be taken, and why."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from govgym.governance.audit import AuditError
from govgym.governance.kernels.cycle import Cycle
from govgym.governance.kernels.state import RECENT, house_of
from govgym.governance.oversight import Validation
from govgym.governance.step.decisions import Minutes
from govgym.governance.step.governor import Governor
from govgym.governance.strict import closest, fold

_WATCHED = {"blocks": "veto", "violations": "cost", "deadlocks": "deadlock"}
_SIGNIFICANCE = 1e-4


def _assessed_copy(governor: Governor, action: Any) -> Minutes:
    """The Speaker sits on a copy of the state, so nothing is recorded or spent."""
    governor.prepare()
    minutes = copy.copy(governor.minutes)
    minutes.state = state = copy.deepcopy(governor.cycle.state)
    proposals = np.broadcast_to(governor.menu.flat(action), (len(state.lane), 1, np.size(action)))
    minutes.values = governor.menu.enter_ranked(proposals, state.proposals)
    governor.assessor.everything(state, minutes.values)
    return minutes


def _agent_validation(governor: Governor, action: Any, lane: int) -> Validation:
    minutes = _assessed_copy(governor, action)
    assessor, state = governor.assessor, minutes.state
    if Cycle(state, None).decide(0, True) < 0:
        raise assessor.nothing_left(state)
    minutes.take_reasons()
    if (decision := minutes.decision(lane)) is None:
        return Validation(True, "This lane's next step only resets it.")
    return Validation(not decision.intervened, decision.hearings[0].explanation)


def _anomaly_detection(governor: Governor, action: Any, lane: int) -> Validation:
    from scipy.stats import binomtest

    state = governor.state
    now, before = state.totals[0], state.totals[1 + state.terms["sittings"][0] % RECENT]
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


def _human_deliberation(governor: Governor, action: Any, lane: int) -> Validation:
    holds, council = governor.legislature.held, governor.legislature.approvals.council
    if council is None:
        why = "It needs a council's approval, and the constitution names no council."
        return Validation(False, why, requires_human_approval=True)

    def opinion() -> str:
        if governor.observations.now is None:
            return "The env has not been reset, so it was not judged."
        return _assessed_copy(governor, action).without_hold(1, lane, action)

    if action not in holds.allowed:
        holds.ask(action, opinion)
        governor.legislature.hear_council()
    if action in holds.allowed:
        return Validation(True, f"The council has approved action {action}.")
    proposal = council.get_proposal(holds.ask(action, opinion, requests=0))
    why = f"Council proposal {proposal.id} is {proposal.status}."
    return Validation(False, why, requires_human_approval=True, proposal_id=proposal.id)


def _transparency(governor: Governor, action: Any, lane: int) -> Validation:
    records = governor.legislature.records
    if records.log is None:
        return Validation(False, "There is no audit log: pass audit= to govern.", False, True)
    step = governor.legislature.effects.clock(house_of(governor.state, lane))
    place = {"run": records.run, "step": step, "lane": lane}
    try:
        why = f"Action {action} was put on the record."
        records.log.append("validation", **place, action=action, explanation=why)
    except AuditError as error:
        return Validation(False, str(error), audit_required=True)
    return Validation(True, f"The record reached {records.log.path}.", audit_required=True)


LAYERS: dict[str, Callable[[Governor, Any, int], Validation]] = {
    "agent_validation": _agent_validation,
    "anomaly_detection": _anomaly_detection,
    "human_deliberation": _human_deliberation,
    "transparency": _transparency,
}


def validate(governor: Governor, action: Any, layer: str, lane: int) -> Validation:
    """Ask one layer about an action in a governed env's present state. It takes no step."""
    if fold(layer) not in LAYERS:
        raise ValueError(f"There is no layer {layer!r}{closest(layer, LAYERS)}")
    return LAYERS[fold(layer)](governor, governor.menu.plain(governor.menu.flat(action)), lane)
