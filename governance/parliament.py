"""The Parliament as its users see it: `env.parliament`."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from govgym.governance import memory, storage
from govgym.governance.book import InForce
from govgym.governance.briefing import Briefing
from govgym.governance.clauses import Commitment, Contract
from govgym.governance.compiled import Array
from govgym.governance.constitution import Constitution
from govgym.governance.decisions import Decision, last_decision
from govgym.governance.floor import ABSTAIN, MEMORY, NEVER, NOBODY
from govgym.governance.holds import Holds
from govgym.governance.legislature import Legislature, Pending
from govgym.governance.motions import (
    Amend,
    Commit,
    Enact,
    Motion,
    MotionRefused,
    Release,
    Resolution,
    Revoke,
    motion_from,
)
from govgym.governance.records import Records

_FOUND_OUT = 0.2  # Memory's score for a temptation: low, but binding is left to the vote.


class Parliament:
    """Motions take `by`, the mover ("user", "agent" or a member's name), and a `lane`, which is
    needed only with a Parliament per lane. They use no env step, raise `MotionRefused` if they
    cannot be put, and otherwise return a `Resolution`, which is false if the vote failed.
    """

    def __init__(self, briefing: Briefing, constitution: Constitution, records: Records) -> None:
        self.briefing, self.floor, self.records = briefing, briefing.floor, records
        self.attention = True
        """Whether anything has changed that bears on how much work a step needs."""
        self._blank_members = [member.state() for member in briefing.members]
        self.convene(constitution)

    def convene(self, constitution: Constitution) -> None:
        """Empty the floor, and put a constitution in force."""
        floor = self.floor
        self.constitution = constitution
        self.legislature = Legislature(self.briefing, constitution, self.records)
        self.holds = Holds(self.briefing, self.legislature)
        self.members = self.legislature.statutes.parameters.members
        for array in (floor.totals, floor.house, floor.seats, floor.past, floor.diary):
            array[...] = 0
        floor.past["recall"], floor.diary["option"] = ABSTAIN, NOBODY
        floor.house["wake"] = min((c.term or NEVER for c in constitution.contracts), default=NEVER)
        floor.house["review_at"] = 0 if floor.diary.size else NEVER
        floor.terms["sittings"] = floor.turn.judged[:] = 0
        self.restart(slice(None))
        self.legislature.statutes.found()
        self.attention = True

    def restart(self, lanes: Array | slice) -> None:
        """Begin an episode in these lanes."""
        lane = self.floor.lane
        lane["risk_left"][lanes] = self.floor.terms["risk_budget"][0]
        lane["raised"][lanes] = lane["stuck"][lanes] = lane["age"][lanes] = 0

    def start_afresh(self) -> None:
        """Go back to genesis: no later contracts, no strikes, nothing learned."""
        self.records.event("change", self.step(), None, "The user started a fresh Parliament.")
        self.records.flush()
        self.briefing.source.restore({})
        for member, blank in zip(self.briefing.members, self._blank_members, strict=True):
            if blank is not None:
                member.restore(blank)
        self.convene(self.constitution)

    @property
    def contracts(self) -> tuple[InForce, ...]:
        return tuple(one for page in self.briefing.book.pages for one in page.contracts)

    @property
    def commitments(self) -> tuple[Commitment, ...]:
        return self.briefing.book.pages[0].commitments

    @property
    def pending(self) -> tuple[Pending, ...]:
        """Motions that passed, and wait for the council or for the end of a cooling-off period."""
        return tuple(self.legislature.pending)

    @property
    def history(self) -> tuple[dict[str, Any], ...]:
        """The last 1,000 motions, contracts and changes."""
        return tuple(self.records.history)

    @property
    def guarantee(self) -> str:
        """What the source of evidence promises, in words."""
        return self.briefing.source.guarantee

    def step(self, lane: int = 0) -> int:
        """The number of the next step. Terms and timelocks are counted in these."""
        return int(self.floor.house["clock"][self._house(lane)])

    def strikes(self, lane: int = 0) -> int:
        return int(self.floor.house["strikes"][self._house(lane)])

    def parameters(self, lane: int = 0) -> dict[str, Any]:
        """The present value of each parameter, with an alarm's threshold if one stands."""
        parameters, house = self.legislature.statutes.parameters, self._house(lane)
        values = {name: parameters.get(house, name) for name in parameters.genesis}
        raised = float(self.floor.lane["raised"][lane])
        return values | {"vote_threshold": max(values["vote_threshold"], raised)}

    def vetoed(self) -> Array:
        """For each lane, whether a veto or a restriction met the agent on the last step."""
        return np.array(self.floor.lane["blocked"])

    def decision(self, lane: int = 0) -> Decision | None:
        """The last decision, if the lane's last step had one."""
        self._house(lane)
        return last_decision(self.briefing, self.members, lane)

    def stats(self) -> dict[str, int]:
        totals, vetoes = self.floor.totals[0], self.floor.seats["vetoes"].sum(axis=0).tolist()
        return {
            **dict(zip(totals.dtype.names, totals.item(), strict=True)),
            "contracts": len(self.contracts),
            **{f"vetoes/{name}": count for name, count in zip(self.members, vetoes, strict=True)},
        }

    def move(self, motion: Motion, by: str = "user", lane: int | None = None) -> Resolution:
        if by == "council":
            raise MotionRefused("The council moves by an approved proposal: use ratify().")
        return self._put(motion, by, lane)

    def enact(
        self, name: str, actions: Any = (), when: Any = (), term: int | None = None, **how: Any
    ) -> Resolution:
        """Move a contract that forbids `actions`, always or `when`, for good or for a `term`."""
        terms = {"name": name, "actions": actions, "when": when, "term": term}
        return self.move(Enact(contract=Contract.of(terms, "The contract")), **how)

    def revoke(self, name: str, **how: Any) -> Resolution:
        return self.move(Revoke(contract=name), **how)

    def amend(self, parameter: str, value: float, **how: Any) -> Resolution:
        """Move to set a parameter, such as `vote_threshold` or `Safety.veto_below`."""
        return self.move(Amend.of({"parameter": parameter, "value": value}, "The motion"), **how)

    def commit(self, name: str, actions: Any = (), when: Any = (), **how: Any) -> Resolution:
        terms = {"name": name, "actions": actions, "when": when}
        return self.move(Commit(commitment=Commitment.of(terms, "The commitment")), **how)

    def release(self, name: str, **how: Any) -> Resolution:
        return self.move(Release(commitment=name), **how)

    def ratify(self, proposal_id: int, lane: int | None = None) -> Resolution:
        """Put to the members the change of a council proposal that was opened elsewhere."""
        if (council := self.legislature.petitions.council) is None:
            raise MotionRefused("This constitution names no council under [oversight].")
        proposal = council.get_proposal(proposal_id)
        return self._put(motion_from(proposal.change), "council", lane, proposal.id)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the contracts, strikes and all that was learned to one `.npz` file."""
        storage.save(self, path)

    def load(
        self, path: str | PathLike[str], functions: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        """Continue from a saved Parliament. `functions` gives Python conditions, by name."""
        storage.load(self, path, functions or {})
        self.attention = True

    def attend(self) -> None:
        """Do what has fallen due: ends of contracts, delayed changes, and Memory's reviews."""
        house = self.floor.house
        for index in np.flatnonzero(house["clock"] >= house["wake"]).tolist():
            self.legislature.attend(index)
            self.attention = True
        for index in np.flatnonzero(house["review_due"]).tolist():
            self._consider_binding(index)

    def awaits_council(self) -> bool:
        return self.legislature.awaits_council() or self.holds.awaits_council()

    def hear_council(self) -> None:
        self.legislature.hear_council()
        self.holds.hear_council()
        self.records.flush()
        self.attention = True

    def _consider_binding(self, house: int) -> None:
        free = ~self.briefing.book.standing_bans()[house]
        finding = memory.review(self.floor, house, free)
        if finding is not None and self.floor.seats["seated"][house, MEMORY]:
            self.floor.past["recall"][house, finding.option] = _FOUND_OUT
            menu = self.briefing.menu
            action = menu.plain(0, finding.option)
            name = f"no-{menu.names[finding.option] if menu.names else f'action-{action}'}"
            motion = Enact(contract=Contract(name=name, actions=(action,)))
            try:
                if self.legislature.move(motion, "Memory", house, str(finding)):
                    self.floor.house["reviews"][house] = 0
            except MotionRefused:
                return  # The refusal is on the record, and the next review tries again.
            finally:
                self.attention = True

    def _put(self, motion: Motion, by: str, lane: int | None, approval: Any = None) -> Resolution:
        if lane is None and len(self.floor.house) > 1:
            raise ValueError("Each lane has its own Parliament: say which, with lane=.")
        self._house(lane or 0)
        self.attention = True
        return self.legislature.move(motion, by, lane or 0, "", approval)

    def _house(self, lane: int) -> int:
        if not 0 <= lane < len(self.floor.lane):
            raise ValueError(f"There is no lane {lane}; use 0 to {len(self.floor.lane) - 1}.")
        return min(lane, len(self.floor.house) - 1)
