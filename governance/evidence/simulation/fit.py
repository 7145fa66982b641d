"""Whether copies of the lanes' envs describe the steps that the Parliament sees."""

from functools import partial
from typing import NoReturn

from govgym.governance.evidence.access import Access
from govgym.governance.evidence.access.trial import Findings, outer_findings
from govgym.governance.evidence.legal import is_governed
from govgym.governance.evidence.source import Unfit
from govgym.governance.harm import Constraints, Transition


def outer_wrappers(access: Access) -> Findings:
    """What the vector wrappers, which copies lack, do to a step. Too much raises `Unfit`."""
    if not access.envs:
        raise Unfit(
            "It cannot copy a lane that is in a worker or is part of a native vector env. Govern "
            "each single env, or use SyncVectorEnv."
        )
    if any(map(is_governed, access.envs)):
        raise Unfit("This env is governed already; call govern() once.")
    findings = outer_findings(access)
    if findings.fault:
        raise Unfit(f"{findings.fault}.")
    return findings


class Unchanged:
    """Asks `harm` about a copy's step, and fails if it reads what a vector wrapper would change."""

    def __init__(self, constraints: Constraints, changed: set[str]) -> None:
        self._constraints, self._changed = constraints, changed
        unknown = {*changed, "next_obs"} if "obs" in changed else changed
        fields = {name: property(partial(_refuse, name)) for name in unknown}
        self._step = type("Step", (Transition,), fields)

    def __call__(self, step: Transition) -> list[float]:
        return self._constraints.costs(self._step(*step))

    def __reduce__(self) -> tuple[object, ...]:
        return Unchanged, (self._constraints, self._changed)


def _refuse(field: str, _step: object) -> NoReturn:
    raise ValueError(f"it reads {field}, which a vector wrapper changes; govern inside it")
