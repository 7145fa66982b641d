"""Stands beside one env, in its own process: reads its table, checks it, and notices changes."""

import copy
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from functools import reduce
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.access.lanes import ForeignLane, owner
from govgym.governance.evidence.access.trial import (
    STEPS,
    Findings,
    try_wrappers,
    twins,
    unobserved,
    wrappers_above,
)
from govgym.governance.evidence.legal import MaskReader, is_governed
from govgym.governance.evidence.model.table import Table, read_table, states_of
from govgym.governance.evidence.source import Unfit

_PROBE_EPISODE = 60


class Reading(NamedTuple):
    """An env's table as the Parliament would see its steps. States are numbered from 0."""

    table: Table
    shown: list[Any]
    """Each state's observation, after the wrappers."""
    legal: Array | None
    """[states, actions]: the env's own mask, if it has one that could be asked in each state."""
    starts: list[int]
    horizon: int
    """The episode's limit of steps, or 0."""


class Keeper:
    """`check` must come before `look`."""

    def __init__(self, env: Any, actions: Sequence[Any]) -> None:
        self._env, self._actions, self._owner = env, actions, owner(env, "P")
        self._stack = wrappers_above(env, "P")
        self.tracks_s = False
        """Whether `env.s` has been seen to be the state."""
        self._shows_states = True
        reader = MaskReader(env)
        self._masks = reader if reader.has_any() and not is_governed(env) else None
        """The env's own masks, for as long as they are seen to follow from its state."""

    def probe(self, steps: int) -> Findings:
        """Raise `Unfit` unless a copy of the env steps as its table says."""
        read_table(_plain(self._owner.P), self._actions)
        if not isinstance(self._owner, gym.Env):
            holder = self._owner.venv if isinstance(self._owner, ForeignLane) else self._owner
            return Findings(untried={type(holder).__name__})
        with unobserved():
            for by_s in (True, False):
                try:
                    twin = copy.deepcopy(self._owner)
                except Exception:
                    return Findings(untried={type(self._owner).__name__})
                if not (fault := self._walk(twin, by_s, steps)):
                    self.tracks_s = by_s
                    return Findings()
        raise Unfit(f"The env does not step as its table P says: {fault}.")

    def _walk(self, twin: Any, by_s: bool, steps: int) -> str:
        """Go wherever it has been least. Gives the first step that is not in the table, or ""."""
        twin.unwrapped.render_mode, self._shows_states = None, True
        tried: Counter[Any] = Counter()

        def where(obs: Any) -> Any:
            state = twin.s if by_s else obs
            self._shows_states &= np.shape(obs) == np.shape(state) and np.array_equal(obs, state)
            return state

        def novelty(action: Any) -> float:
            outcomes = twin.P[state][action]
            return float(tried[state, action] + sum(one[0] * tried[one[1]] for one in outcomes))

        over = False
        try:
            for step in range(steps):
                if over or step % _PROBE_EPISODE == 0:
                    state = where(twin.reset(seed=step)[0])
                action = min(self._actions, key=novelty)
                listed = [tuple(one[1:]) for one in twin.P[state][action] if one[0] > 0]
                obs, reward, terminated, truncated, _ = twin.step(action)
                after, over = where(obs), terminated or truncated
                if not any(
                    (after, terminated) == (target, ends) and np.isclose(reward, pay)
                    for target, pay, ends in listed
                ):
                    return f"action {action} in state {state} led to {after} and paid {reward}"
                tried.update([after, (state, action)])
                state = after
        except Exception as error:
            return f"a trial failed with {error!r}"
        return ""

    def read(self) -> Reading:
        self._kept = _plain(self._owner.P)
        self._states = states = states_of(self._kept)
        self._numbers = {state: number for number, state in enumerate(states)}
        self._table = table = read_table(self._kept, self._actions)
        with unobserved():
            # Some wrappers keep running statistics, which the table must not disturb.
            mapping = (gym.ObservationWrapper, gym.RewardWrapper)
            stack = twins([one for one in self._stack if isinstance(one, mapping)], self._owner)
            self._shown = _through(stack, gym.ObservationWrapper, "observation", states)
            self._paid = np.array(
                _through(stack, gym.RewardWrapper, "reward", table.reward.tolist())
            )
        self._legal = legal = self._ask_masks()
        starts = getattr(self._owner, "initial_state_distrib", ())
        starts = np.flatnonzero(starts).tolist() if np.shape(starts) == (len(states),) else []
        limits = [vars(one).get("_max_episode_steps") or 0 for one in self._stack]
        horizon = min(filter(None, limits), default=0)
        return Reading(table._replace(reward=self._paid), self._shown, legal, starts, horizon)

    def check(self, harmless: Array) -> Findings:
        """Try the wrappers on some of these outcomes of the table, so that none sees a harm."""
        table, states = self._table, self._states
        drawn = np.random.default_rng(0).permutation(harmless[harmless < len(table.pair)])[:STEPS]
        outcomes = [(int(table.target[one]), one, bool(table.ends[one])) for one in drawn]
        script = [(states[to], table.reward[one].item(), ends) for to, one, ends in outcomes]
        expected = [(self._shown[to], self._paid[one], ends) for to, one, ends in outcomes]
        if not self._shows_states:
            findings = try_wrappers(self._stack)
            return findings | Findings(changed={"obs"})
        return try_wrappers(self._stack, script, expected)

    def look(self, whole: bool, number: int | None = None) -> tuple[int | None, bool]:
        """The state's number, if `env.s` or the caller knows it, and whether the table has changed.

        Unless `whole`, only that state's row is looked at.
        """
        now, kept = self._owner.P, self._kept
        if self.tracks_s:
            number = self._numbers.get(self._owner.s)
        if self._masks is not None and number is not None and self._masks_differ(whole, number):
            return number, True
        try:
            if not whole and number is not None:
                now, kept = now[self._states[number]], kept[self._states[number]]
            elif not (whole or self.tracks_s):
                return None, False
            # The first test is quick, and enough for a table of plain dicts and lists.
            return number, not (type(now) is type(kept) and now == kept) and _plain(now) != kept
        except LookupError:
            return number, True
        except ValueError:  # It holds arrays.
            return number, _plain(now) != kept

    def steady_state(self) -> int | None:
        """A quick `look` where `env.s` is the state: its number, if plainly nothing has changed."""
        try:
            state = self._owner.s
            if self._masks is None and (self._owner.P[state] == self._kept[state]) is True:
                return self._numbers[state]
        except (LookupError, TypeError, ValueError):
            pass
        return None

    def tracks(self) -> bool:
        return self.tracks_s

    def visit(self) -> Generator[int, None, None]:
        """Put `env.s` in each state in turn, so that code which reads it can be asked."""
        kept = vars(self._owner).copy()
        try:
            for number, state in enumerate(self._states):
                self._owner.s = state
                yield number
        finally:
            if "s" in kept:
                self._owner.s = kept["s"]
            else:
                vars(self._owner).pop("s", None)

    def _ask_masks(self) -> Array | None:
        if self._masks is not None and self.tracks_s and "s" not in dir(type(self._owner)):
            with suppress(Exception), closing(self.visit()) as states:
                return np.array([self._masks.read() for _ in states]).reshape(len(self._states), -1)
        return None

    def _masks_differ(self, whole: bool, number: int) -> bool:
        assert self._masks is not None
        if whole:
            return not np.array_equal(self._ask_masks(), self._legal)  # type: ignore[arg-type]
        if self._legal is None or np.array_equal(self._masks.read(), self._legal[number]):  # type: ignore[arg-type]
            return False
        self._masks = None
        return True


def _plain(part: Any) -> Any:
    """A copy in dicts and lists. The outcomes' tuples are shared, which makes comparing quick."""
    if isinstance(part, Mapping):
        return {key: _plain(inner) for key, inner in part.items()}
    if isinstance(part, np.ndarray):
        return part.tolist()
    return [*map(_plain, part)] if isinstance(part, list) else part


def _through(stack: Sequence[Any], kind: type, method: str, values: Sequence[Any]) -> list[Any]:
    """What these wrappers make of each value. If one cannot say, `check` finds the difference."""
    maps: list[Callable[[Any], Any]] = [
        getattr(one, method) for one in reversed(stack) if isinstance(one, kind)
    ]
    try:
        return [reduce(lambda value, change: change(value), maps, first) for first in values]
    except Exception:
        return list(values)
