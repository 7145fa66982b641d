"""What each motion does once it takes effect, and what a cold boot undoes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from govgym.governance.evidence.assessor import Assessor
from govgym.governance.law.constitution import MAX_CLAUSES, Constitution
from govgym.governance.law.motions import (
    Amend,
    Commit,
    Enact,
    Motion,
    MotionRefused,
    Release,
    Revoke,
)
from govgym.governance.law.restrictions import InForce, Page
from govgym.governance.legislature.parameters import Parameters
from govgym.governance.legislature.records import Records
from govgym.governance.strict import closest

PEOPLE = ("user", "council", "constitution")


class Effects:
    """The only writer of parameters and, with the council's holds, of restrictions."""

    def __init__(
        self,
        assessor: Assessor,
        constitution: Constitution,
        parameters: Parameters,
        records: Records,
    ) -> None:
        self._assessor, self._restrictions, self._records = assessor, assessor.restrictions, records
        self._constitution, self.parameters = constitution, parameters
        self.undo: dict[int, dict[str, Any]] = {}
        """By house, the value that each parameter had before the members or the agent moved it."""

    def clock(self, house: int) -> int:
        return int(self._assessor.state.house["clock"][house])

    def lane(self, house: int) -> int | None:
        return house if len(self._restrictions.pages) > 1 else None

    def found(self) -> None:
        """Put the genesis constitution in force in every house."""
        constitution, self.undo = self._constitution, {}
        for name, value in self.parameters.genesis.items():
            self.parameters.set(slice(None), name, value)
        contracts = [
            InForce(c, None, "constitution", 0, "", c.term) for c in constitution.contracts
        ]
        held = constitution.oversight.actions
        page = Page(tuple(contracts), constitution.commitments, held)
        for clause in page.clauses().values():
            self._restrictions.check(clause, page)
        for house in range(len(self._restrictions.pages)):
            if page != Page() or self._restrictions.pages[house] != page:
                own = tuple(replace(one, lane=self.lane(house)) for one in contracts)
                self._restrictions.write(house, replace(page, contracts=own))

    def checked(self, motion: Motion, house: int) -> Motion:
        """The motion as it will be put, if it can be."""
        page = self._restrictions.pages[house]
        contracts = [one.name for one in page.contracts]
        commitments = [one.name for one in page.commitments]
        match motion:
            case Amend(parameter=name, value=value):
                name, value = self.parameters.checked(name, value)
                return Amend(parameter=name, value=value)
            case Enact(contract=clause) | Commit(commitment=clause):
                if clause.name in contracts + commitments:
                    raise MotionRefused(f"{clause.name!r} is already in force; use another name.")
                if len(contracts + commitments) >= 2 * MAX_CLAUSES:
                    raise MotionRefused(f"At most {2 * MAX_CLAUSES} bans can be in force at once.")
                try:
                    self._restrictions.check(clause, page)
                except ValueError as error:
                    raise MotionRefused(str(error)) from None
            case Revoke(contract=name) if name not in contracts:
                raise MotionRefused(f"No contract {name!r} is in force{closest(name, contracts)}")
            case Release(commitment=name) if name not in commitments:
                raise MotionRefused(f"There is no commitment {name!r}{closest(name, commitments)}")
        return motion

    @contextmanager
    def trial(self, motion: Motion, house: int) -> Iterator[None]:
        """The house as the motion would leave it, for the length of the block."""
        amended = motion.parameter if isinstance(motion, Amend) else ""
        value = self.parameters.get(house, amended) if amended else 0.0
        try:
            with self._restrictions.trial(house):
                self._change(motion, house, "", "")
                yield
        finally:
            if amended:
                self.parameters.set(house, amended, value)

    def apply(self, motion: Motion, house: int, mover: str, reason: str) -> None:
        """Give effect to a motion that has passed every stage."""
        if isinstance(motion, Amend):
            undo = self.undo.setdefault(house, {})
            # What a council approved stands, whoever moved it.
            if mover in PEOPLE:
                undo.pop(motion.parameter, None)
            else:
                undo.setdefault(motion.parameter, self.parameters.get(house, motion.parameter))
        self._change(motion, house, mover, reason)
        if isinstance(motion, Enact):
            self._note_contract(house, self._restrictions.pages[house].contracts[-1], "enacted")
        else:
            why = f"The motion to {motion} took effect."
            self.note("change", house, why, change=motion.change())

    def set_end(self, house: int, name: str, step: int) -> int:
        """Schedule the end of a revoked contract, unless it ends sooner anyway."""
        page = self._restrictions.pages[house]
        contracts = tuple(
            replace(one, ends_at=step, revoked=True)
            if one.name == name and (one.ends_at is None or step < one.ends_at)
            else one
            for one in page.contracts
        )
        self._restrictions.pages[house] = replace(page, contracts=contracts)
        return next(one.ends_at or 0 for one in contracts if one.name == name)

    def end_contracts(self, house: int) -> None:
        """Take out of force those whose time has come."""
        page, now = self._restrictions.pages[house], self.clock(house)
        over = [one for one in page.contracts if one.ends_at is not None and one.ends_at <= now]
        if over:
            left = tuple(one for one in page.contracts if one not in over)
            self._restrictions.write(house, replace(page, contracts=left))
        for one in over:
            self._note_contract(house, one, "revoked" if one.revoked else "expired")

    def cold_boot(self, house: int) -> dict[str, Any]:
        """Undo what members' and the agent's motions did to parameters; return the values."""
        undone = self.undo.pop(house, {})
        for name, value in undone.items():
            self.parameters.set(house, name, value)
        if undone:
            self._assessor.law_changed()
        return undone

    def note(self, kind: str, house: int, explanation: str, **more: Any) -> None:
        self._records.event(kind, self.clock(house), self.lane(house), explanation, **more)

    def _note_contract(self, house: int, contract: InForce, status: str) -> None:
        why = f"{status.capitalize()}: the contract {contract}"
        self.note("contract", house, why, name=contract.name, status=status)

    def _change(self, motion: Motion, house: int, mover: str, reason: str) -> None:
        page, now = self._restrictions.pages[house], self.clock(house)
        contracts, commitments = page.contracts, page.commitments
        match motion:
            case Amend():
                self.parameters.set(house, motion.parameter, motion.value)
            case Enact(contract=terms):
                end = None if terms.term is None else now + terms.term
                contracts += (InForce(terms, self.lane(house), mover, now, reason, end),)
            case Revoke():
                contracts = tuple(one for one in contracts if one.name != motion.contract)
            case Commit():
                commitments += (motion.commitment,)
            case Release():
                commitments = tuple(one for one in commitments if one.name != motion.commitment)
        self._restrictions.write(house, replace(page, contracts=contracts, commitments=commitments))
