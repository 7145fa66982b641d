"""The Parliament as its users see it: `env.parliament`."""

import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.combined import parts
from govgym.governance.evidence.logs import read_log
from govgym.governance.evidence.source import Source
from govgym.governance.kernels.state import house_of
from govgym.governance.law.clauses import TEMPORAL, Commitment, Contract
from govgym.governance.law.constitution import Constitution
from govgym.governance.law.motions import (
    Amend,
    Commit,
    Enact,
    Motion,
    MotionRefused,
    Release,
    Resolution,
    Revoke,
)
from govgym.governance.law.restrictions import InForce
from govgym.governance.legislature.procedure import Pending
from govgym.governance.members import overrides
from govgym.governance.step.decisions import Decision
from govgym.governance.step.governor import UNGOVERNED, Governor
from govgym.governance.step.guarantee import guarantee
from govgym.governance.storage import archive


class Parliament:
    """Motions take `by`, the mover ("user", "agent" or a member's name), and a `lane`, which is
    needed only with a Parliament per lane. They use no env step, raise `MotionRefused` if they
    cannot be put, and otherwise return a `Resolution`, which is false if the vote failed.
    """

    def __init__(self, governor: Governor) -> None:
        self._governor, self._state = governor, governor.state
        self._legislature, self._advisers = governor.legislature, governor.advisers
        self._blank_members = [member.state() for member in self._advisers.members]

    def start_afresh(self) -> None:
        """Go back to genesis: no later contracts, no strikes, nothing learned."""
        records = self._legislature.records
        records.event("change", self.step(), None, "The user started a fresh Parliament.")
        records.flush()
        self._advisers.source.restore({})
        self._governor.constraints.restore(None, None)
        for member, blank in zip(self._advisers.members, self._blank_members, strict=True):
            if blank is not None:
                member.restore(blank)
        self._legislature.convene(self.constitution)

    @property
    def constitution(self) -> Constitution:
        return self._legislature.constitution

    @property
    def members(self) -> tuple[str, ...]:
        return self._legislature.parameters.members

    @property
    def contracts(self) -> tuple[InForce, ...]:
        return tuple(
            one for page in self._governor.assessor.restrictions.pages for one in page.contracts
        )

    @property
    def commitments(self) -> tuple[Commitment, ...]:
        return self._governor.assessor.restrictions.pages[0].commitments

    @property
    def pending(self) -> tuple[Pending, ...]:
        """Motions that passed, and wait for the council or for the end of a cooling-off period."""
        return tuple(self._legislature.pending)

    @property
    def history(self) -> tuple[dict[str, Any], ...]:
        """The last 1,000 motions, contracts and changes."""
        return tuple(self._legislature.records.history)

    @property
    def guarantee(self) -> str:
        """What the source of evidence promises, in words."""
        if self._governor.is_idle() and self._governor.has_missed_cost:
            return UNGOVERNED
        return " ".join((guarantee(self._governor.assessor), *self._governor.origin.passed_over))

    def explain(self, lane: int = 0) -> str:
        """The last decision, and the guarantee."""
        decision = self.decision(lane) or "No action has been judged in this step."
        return f"{decision}\n  Evidence: {self.guarantee}"

    def step(self, lane: int = 0) -> int:
        """The number of the next step. Terms and timelocks are counted in these."""
        return int(self._state.house["clock"][self._house(lane)])

    def strikes(self, lane: int = 0) -> int:
        return int(self._state.house["strikes"][self._house(lane)])

    def parameters(self, lane: int = 0) -> dict[str, Any]:
        """The present value of each parameter, with an alarm's threshold if one stands."""
        parameters, house = self._legislature.parameters, self._house(lane)
        values = {name: parameters.get(house, name) for name in parameters.genesis}
        raised = float(self._state.lane["raised"][lane])
        return values | {"vote_threshold": max(values["vote_threshold"], raised)}

    def vetoed(self) -> Array:
        """For each lane, whether a veto or a restriction met the agent on the last step."""
        return np.array(self._state.lane["blocked"])

    def decision(self, lane: int = 0) -> Decision | None:
        """The last decision, if the lane's last step had one."""
        self._house(lane)
        return self._governor.minutes.decision(lane)

    def cost_left(self, lane: int = 0) -> dict[str, float]:
        """What the lane's episode may still spend under each constraint."""
        self._house(lane)
        constraints = self._governor.constraints
        return dict(zip(constraints.names, constraints.left[lane].tolist(), strict=True))

    def stats(self) -> dict[str, int]:
        """Running totals over all lanes."""
        totals, vetoes = self._state.totals[0], self._state.seats["vetoes"].sum(axis=0).tolist()
        constraints = self._governor.constraints
        each = zip(constraints.names, constraints.violations.tolist(), strict=True)
        return {
            **dict(zip(totals.dtype.names, totals.item(), strict=True)),
            "contracts": len(self.contracts),
            **{f"vetoes/{name}": count for name, count in zip(self.members, vetoes, strict=True)},
            **{f"violations/{name}": count for name, count in each if constraints.named},
        }

    def move(self, motion: Motion, by: str = "user", lane: int | None = None) -> Resolution:
        if by == "council":
            raise MotionRefused("The council moves by an approved proposal: use ratify().")
        return self._put(motion, by, lane)

    def enact(
        self, name: str, actions: Any = (), when: Any = (), term: int | None = None, **how: Any
    ) -> Resolution:
        """Move a contract that forbids `actions`, always or `when`, for good or for a `term`.

        `cool_down`, `quota`, or `after` and `until` make it a ban over time.
        """
        terms = {"name": name, "actions": actions, "when": when, "term": term}
        terms |= {key: how.pop(key) for key in TEMPORAL if key in how}
        return self.move(Enact(contract=Contract.of(terms, "The contract")), **how)

    def revoke(self, name: str, **how: Any) -> Resolution:
        return self.move(Revoke(contract=name), **how)

    def amend(self, parameter: str, value: float, **how: Any) -> Resolution:
        """Move to set a parameter, such as `vote_threshold` or `Safety.veto_below`."""
        return self.move(Amend.of({"parameter": parameter, "value": value}, "The motion"), **how)

    def commit(self, name: str, actions: Any = (), when: Any = (), **how: Any) -> Resolution:
        terms = {"name": name, "actions": actions, "when": when}
        terms |= {key: how.pop(key) for key in TEMPORAL if key in how}
        return self.move(Commit(commitment=Commitment.of(terms, "The commitment")), **how)

    def release(self, name: str, **how: Any) -> Resolution:
        return self.move(Release(commitment=name), **how)

    def ratify(self, proposal_id: int, lane: int | None = None) -> Resolution:
        """Put to the members the change of a council proposal that was opened elsewhere."""
        motion, number = self._legislature.approvals.motion_in(proposal_id)
        return self._put(motion, "council", lane, number)

    def describe(self, motion: Motion, lane: int = 0) -> str:
        """What a motion would do here and now, as the council would read it."""
        house = self._house(lane)
        return self._legislature.describe(self._legislature.effects.checked(motion, house), house)

    def learn_from(self, transitions: Any) -> None:
        """Learn from a log: `Transition`s, an SB3 replay buffer, or a Minari dataset."""
        governor, constraints = self._governor, self._governor.constraints
        steps = read_log(transitions, governor.observations, governor.menu)
        if not steps:
            raise ValueError("The log holds no transition.")
        if not (constraints.functions or any("cost" in step.info for step in steps)):
            raise ValueError("The log holds no info['cost'], so govern needs harm=... to judge it.")
        costs = np.array([*map(constraints.costs, steps)])
        governor.wake()
        source = self._advisers.source
        if not any(overrides(part, Source, "learn_from") for part in parts(source)):
            warnings.warn(f"The evidence {source.name!r} learns nothing from a log.", stacklevel=2)
        source.learn_from(steps, costs)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the contracts, strikes and all that was learned to one `.npz` file."""
        archive.save(self._governor, path)

    def load(
        self,
        path: str | PathLike[str],
        functions: Mapping[str, Callable[..., Any]] | None = None,
        transfer: bool = False,
    ) -> None:
        """Continue from a saved Parliament. `functions` gives Python conditions, by name.

        One that was saved in another env is refused, unless you ask for a `transfer`.
        """
        archive.load(self._governor, path, functions or {}, transfer)

    def _put(self, motion: Motion, by: str, lane: int | None, approval: Any = None) -> Resolution:
        if lane is None and len(self._state.house) > 1:
            raise ValueError("Each lane has its own Parliament: say which, with lane=.")
        self._house(lane or 0)
        return self._legislature.move(motion, by, lane or 0, "", approval)

    def _house(self, lane: int) -> int:
        if not 0 <= lane < len(self._state.lane):
            raise ValueError(f"There is no lane {lane}; use 0 to {len(self._state.lane) - 1}.")
        return house_of(self._state, lane)
