"""The contracts, commitments and holds in force, and the options that they strike out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from govgym.envs.compiled import Array
from govgym.governance.actions import Menu
from govgym.governance.harm import GovernanceError, truth
from govgym.governance.kernels.state import State
from govgym.governance.law.clauses import Action, Clause, Commitment, Contract, Event
from govgym.governance.observations import Observations

HOLD = "a hold until the council approves it"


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
        words = f"{self.terms} (moved by {self.mover} at step {self.enacted_at}{until})"
        return f"{words}: {self.reason}" if self.reason else words


@dataclass(frozen=True)
class Page:
    """One house's restrictions."""

    contracts: tuple[InForce, ...] = ()
    commitments: tuple[Commitment, ...] = ()
    held: tuple[Action, ...] = ()
    """Actions that wait for the council."""

    def clauses(self) -> dict[str, Clause]:
        """Each clause, by the words that name it in an explanation."""
        hold = {}
        if self.held:
            hold[HOLD] = Clause(name="oversight.actions", actions=self.held)
        return {
            **hold,
            **{f"the contract {one.terms}": one.terms for one in self.contracts},
            **{f"the commitment {one}": one for one in self.commitments},
        }


@dataclass
class _Ban:
    """A clause, its number in `state.barred`, and the lanes that it binds."""

    clause: Clause
    number: int
    lanes: Array
    marks: Array
    """For a ban over time, each lane's steps still to wait, uses so far, or 1 if it is armed."""


class Restrictions:
    """Keeps the bans that hold in every state in `state.barred`; `numbers` gives the rest."""

    def __init__(
        self, state: State, menu: Menu, observations: Observations, changed: Callable[[], None]
    ) -> None:
        """`changed` is called after each change."""
        self._changed = changed
        self._state, self._menu, self._observations = state, menu, observations
        self.pages = [Page()] * len(state.house)
        self.standing = np.zeros_like(state.barred)
        """[lanes, options]: the numbers of the bans that hold whatever the state."""
        self._bans: dict[tuple[str, Any], _Ban] = {}
        self.conditional: list[_Ban] = []
        self.temporal: list[_Ban] = []
        self._labels = {"a commitment of the env": 0}

    def number(self, label: str) -> int:
        """The number that stands for this restriction in `state.barred`."""
        return self._labels.setdefault(label, len(self._labels))

    def label(self, number: int) -> str:
        return list(self._labels)[number]

    def exist(self) -> bool:
        return bool(self._bans)

    def clear(self) -> None:
        """Leave only the standing bans in `state.barred`."""
        self._state.barred[:] = self.standing

    def marks(self) -> dict[str, Array]:
        """What the bans over time remember of each lane's episode, by their labels."""
        return {self.label(ban.number): ban.marks for ban in self.temporal}

    def restart(self, lanes: Array) -> None:
        for ban in self.temporal:
            ban.marks[lanes] = 0

    def advance(self, lanes: Array, obs: Any, executed: Array) -> None:
        """Let the bans over time see a step: its observations, and flat actions [n, 1, numbers]."""

        def happened(event: Event | None, broken: bool = True) -> Any:
            if event is None or not event.reads_action:
                return np.False_
            return self._holds(event, obs, len(lanes), broken) & self.covers(event, executed)[:, 0]

        for ban in self.temporal:
            clause, marks = ban.clause, ban.marks[lanes]
            if clause.cool_down:
                marks = np.where(happened(clause), clause.cool_down, np.maximum(marks - 1, 0))
            elif clause.quota:
                marks = marks + happened(clause)
            else:
                marks = self._binds(ban, lanes, obs) & ~happened(
                    clause.until, broken=False
                ) | happened(clause.after)
            ban.marks[lanes] = np.where(ban.lanes[lanes], marks, 0)

    @contextmanager
    def trial(self, house: int) -> Iterator[None]:
        """Whatever is written for this house in the block is undone after it."""
        page, kept = self.pages[house], {label: one.copy() for label, one in self.marks().items()}
        try:
            yield
        finally:
            self.write(house, page)
            for label, marks in self.marks().items():
                marks[:] = kept[label]

    def write(self, house: int, page: Page) -> None:
        """Put a page in force."""
        lanes = slice(house, house + 1) if len(self.pages) > 1 else slice(None)
        self.pages[house], self.standing[lanes] = page, 0
        for ban in self._bans.values():
            ban.lanes[lanes] = False
        for label, clause in page.clauses().items():
            nowhere = np.zeros(len(self.standing), np.bool_)
            new = _Ban(clause, self.number(label), nowhere, nowhere.astype(np.int64))
            # Two houses may give one name to different functions.
            function = id(clause.when) if callable(clause.when) else None
            self._bans.setdefault((label, function), new).lanes[lanes] = True
            if self._is_standing(clause):
                self.standing[lanes, self.covers(clause, self._menu.values)[0]] = new.number
        self._bans = {key: ban for key, ban in self._bans.items() if ban.lanes.any()}
        self.conditional = [ban for ban in self._bans.values() if not self._is_standing(ban.clause)]
        self.temporal = [ban for ban in self.conditional if ban.clause.is_temporal]
        self._state.terms["restricting"] |= page != Page()
        if self._menu.fixed:
            self._state.barred[lanes] = self.standing[lanes]
        self._changed()

    def numbers(self, lanes: Array, obs: Any, values: Array) -> Array:
        """For flat actions [1 or n, k, numbers], the conditional ban on each now, or 0: [n, k]."""
        numbers = np.zeros((len(lanes), values.shape[1]), np.int32)
        for ban in self.conditional:
            met = ban.lanes[lanes] & self._holds(ban.clause, obs, len(lanes))
            if ban.clause.is_temporal:
                met &= self._binds(ban, lanes, obs)
            numbers[met[:, None] & self.covers(ban.clause, values)] = ban.number
        return numbers

    def foreseen(self, lane: int, obs: Any, values: Array) -> Array:
        """Which flat actions [n, k, numbers] would be banned in other states, whatever the past."""
        banned = np.zeros(values.shape[:2], np.bool_)
        for ban in self._bans.values():
            clause = ban.clause
            if (
                ban.lanes[lane]
                and not clause.is_temporal
                and not (obs is None and clause.reads_obs)
            ):
                banned |= self._holds(clause, obs, len(values))[:, None] & self.covers(
                    clause, values
                )
        return banned

    def covers(self, clause: Event, values: Array) -> Array:
        """Which flat actions a clause forbids where its conditions on the state hold."""
        covered = np.full(values.shape[:2], not clause.actions)
        for action in clause.actions:
            covered |= self._menu.matching(action, values)
        for test in clause.conditions:
            if test.action is not None:
                if test.action >= values.shape[2]:
                    raise ValueError(f"Actions in {self._menu.space} have no index {test.action}.")
                covered &= test.holds(values[:, :, test.action])
        return covered

    def check(self, clause: Clause, page: Page) -> None:
        """Raise ValueError if the clause does not fit the env, or with this page leaves nothing."""
        space, values = self._observations.space, self._menu.values
        events = [*filter(None, (clause, clause.after, clause.until))]
        for test in (test for event in events for test in event.conditions):
            if test.obs is not None:
                try:
                    test.holds(self._observations.column(create_empty_array(space, 1), test.obs))
                except (LookupError, TypeError, ValueError):
                    raise ValueError(
                        f"{clause.name!r} tests obs at {list(test.obs)}, which is not one number "
                        f"in {space}."
                    ) from None
        try:
            covered, *_ = (self.covers(event, values) for event in events)
        except ValueError as error:
            raise ValueError(f"{clause.name!r} does not fit this env. {error}") from None
        if self._menu.fixed and not clause.is_temporal:
            others = page.clauses().items()
            beside = {
                label: one for label, one in others if self._is_standing(one) and one != clause
            }
            if np.any([covered, *(self.covers(one, values) for one in beside.values())], 0).all():
                words = f" beside {' and '.join(beside)}" if beside else ""
                raise ValueError(f"{clause.name!r} would leave no action{words}.")

    def _is_standing(self, clause: Clause) -> bool:
        return self._menu.fixed and not (clause.reads_obs or clause.is_temporal)

    def _binds(self, ban: _Ban, lanes: Array, obs: Any) -> Array:
        """Whether a ban over time is on. An event with no action counts as soon as it shows."""
        clause, marks = ban.clause, ban.marks[lanes]
        binds: Array = marks >= (clause.quota or 1)
        if clause.until is not None and not clause.until.reads_action:
            binds &= ~self._holds(clause.until, obs, len(lanes), broken=False)
        if clause.after is not None and not clause.after.reads_action:
            binds |= self._holds(clause.after, obs, len(lanes))
        return binds

    def _holds(self, clause: Event, obs: Any, count: int, broken: bool = True) -> Array:
        """For each observation of a batch, whether the conditions hold; `broken` for a NaN."""
        met = np.ones(count, np.bool_)
        when: Any = clause.when
        if callable(when):
            try:
                met[:] = [truth(when(one)) for one in self._observations.split(obs)]
            except Exception as error:
                message = f"The condition of {getattr(clause, 'name', '')!r} failed: {error!r}"
                raise GovernanceError(message) from error
        for test in clause.conditions:
            if test.obs is not None:
                column = self._observations.column(obs, test.obs)
                met &= np.where(np.isnan(column), broken, test.holds(column))
        return met
