"""The restrictions in force, and the options that they strike out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from govgym.governance.clauses import Action, Clause, Commitment, Contract
from govgym.governance.compiled import Array
from govgym.governance.floor import Floor
from govgym.governance.members import GovernanceError, truth
from govgym.governance.menu import Menu
from govgym.governance.observations import Observations


@dataclass(frozen=True)
class InForce:
    """A contract in force. Times are steps of its Parliament."""

    terms: Contract
    lane: int | None
    """None if all lanes share it."""
    mover: str
    enacted_at: int
    reason: str = ""
    ends_at: int | None = None
    """The first step that it no longer binds, by its term or by a revocation."""
    revoked: bool = False

    @property
    def name(self) -> str:
        return self.terms.name

    @property
    def actions(self) -> tuple[Action, ...]:
        return self.terms.actions

    def __str__(self) -> str:
        until = "" if self.ends_at is None else f", until step {self.ends_at}"
        origin = f"moved by {self.mover} at step {self.enacted_at}{until}"
        return f"{self.terms} ({origin})" + f": {self.reason}" * bool(self.reason)


@dataclass(frozen=True)
class Page:
    """One house's restrictions."""

    contracts: tuple[InForce, ...] = ()
    commitments: tuple[Commitment, ...] = ()
    held: tuple[Action, ...] = ()
    """Actions that wait for the council."""


@dataclass
class _Conditional:
    clause: Clause
    number: int
    lanes: Array
    options: Array | None


class Book:
    def __init__(self, floor: Floor, menu: Menu, observations: Observations) -> None:
        self._floor, self._menu, self._observations = floor, menu, observations
        self.pages = [Page()] * len(floor.house)
        self._standing = np.zeros_like(floor.barred)
        self.conditional: dict[str, _Conditional] = {}
        self._numbers = {"a commitment of the env": 0}

    def label(self, number: int) -> str:
        """The restriction that this number stands for in `floor.barred`."""
        return next(label for label, its in self._numbers.items() if its == number)

    def lanes_of(self, house: int) -> slice:
        return slice(house, house + 1) if len(self.pages) > 1 else slice(None)

    def standing_bans(self) -> Array:
        """[lanes, options]: what is struck out whatever the state."""
        return np.asarray(self._standing != 0)

    def write(self, house: int, page: Page) -> None:
        """Put a page in force."""
        lanes, self.pages[house] = self.lanes_of(house), page
        self._standing[lanes] = 0
        for conditional in self.conditional.values():
            conditional.lanes[lanes] = False
        for label, clause in _labelled(page):
            number = self._numbers.setdefault(label, len(self._numbers))
            options = self.options(clause) if self._menu.fixed else None
            if options is not None and not clause.reads_obs:
                self._standing[lanes, options[0]] = number
                continue
            nowhere = np.zeros(len(self._standing), np.bool_)
            entry = _Conditional(clause, number, nowhere, options)
            key = f"{label} {id(clause.when) * callable(clause.when)}"
            self.conditional.setdefault(key, entry).lanes[lanes] = True
        self.conditional = {key: c for key, c in self.conditional.items() if c.lanes.any()}
        self._floor.terms["restricting"] |= page != Page()
        self._floor.barred[lanes] = self._standing[lanes]

    def apply(self) -> None:
        """Strike out what the conditions forbid in the present state."""
        barred = self._floor.barred
        barred[:] = self._standing
        if self._observations.now is not None:
            for entry in self.conditional.values():
                options = self.options(entry.clause) if entry.options is None else entry.options
                lanes = entry.lanes & self._lanes_where(entry.clause)
                barred[lanes[:, None] & options] = entry.number

    def options(self, clause: Clause) -> Array:
        """[1 or lanes, options]: what a clause forbids where its conditions on the state hold."""
        values = self._menu.values
        options = np.full(values.shape[:2], not clause.actions)
        for action in clause.actions:
            options |= self._menu.matching(action)
        for test in clause.conditions:
            if test.action is not None:
                if test.action >= values.shape[2]:
                    raise ValueError(f"Actions in {self._menu.space} have no index {test.action}.")
                options &= test.holds(values[:, :, test.action])
        return options

    def check(self, clause: Clause, page: Page) -> None:
        """Raise ValueError if the clause does not fit the env, or with this page leaves nothing."""
        blank = Observations(self._observations.space, 1, batched=True)
        for test in clause.conditions:
            if test.obs is not None:
                try:
                    blank.now = create_empty_array(blank.space, 1)
                    test.holds(blank.column(test.obs))
                except (LookupError, TypeError, ValueError):
                    raise ValueError(
                        f"{clause.name!r} tests obs at {list(test.obs)}, which is not one number "
                        f"in {blank.space}."
                    ) from None
        try:
            covered = self.options(clause)
        except ValueError as error:
            raise ValueError(f"{clause.name!r} does not fit this env. {error}") from None
        if self._menu.fixed:
            others = {label: c for label, c in _labelled(page) if not c.reads_obs and c != clause}
            if np.any([covered, *map(self.options, others.values())], axis=0).all():
                beside = f" beside {' and '.join(others)}" * bool(others)
                raise ValueError(f"{clause.name!r} would leave no action{beside}.")

    def _lanes_where(self, clause: Clause) -> Array:
        met = np.ones(len(self._standing), np.bool_)
        when: Any = clause.when
        if callable(when):
            try:
                met[:] = [truth(when(obs)) for obs in self._observations.each()]
            except Exception as error:
                message = f"The condition of {clause.name!r} failed: {error!r}"
                raise GovernanceError(message) from error
        for test in clause.conditions:
            if test.obs is not None:
                met &= test.holds(self._observations.column(test.obs))
        return met


def _labelled(page: Page) -> list[tuple[str, Clause]]:
    hold = [Clause(name="hold", actions=page.held)] if page.held else []
    return [
        *(("a hold until the council approves it", clause) for clause in hold),
        *((f"the contract {one.terms}", one.terms) for one in page.contracts),
        *((f"the commitment {one}", one) for one in page.commitments),
    ]
