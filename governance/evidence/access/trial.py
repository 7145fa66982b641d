"""Finds out what wrappers do to a step, by stepping copies of them around a stand-in env.

No real env is stepped. Evidence describes the env beneath the wrappers, so it holds above them only
if each action reaches that env once and unchanged.
"""

import copy
import random
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import VectorActionWrapper, VectorEnv
from gymnasium.vector.utils import batch_space

from govgym.governance.evidence.access.lanes import Access, ForeignLane, inner_of, layers, owner
from govgym.governance.observations import copied

STEPS = 256
Script = Sequence[tuple[Any, Any, Any]]
"""What the stand-in answers: for each step an observation, a reward and whether it terminates."""
# The libraries' own classes whose `step` leaves actions, observations and rewards as they are.
_LIBRARIES = ("gymnasium.", "stable_baselines3.")
_WATCHERS = {
    *("Wrapper", "VectorWrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
    *("Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder", "VecEnv", "VecEnvWrapper"),
}
# And those whose `step` changes only observations or rewards.
_MAPPERS = {
    *_WATCHERS,
    *("ObservationWrapper", "RewardWrapper", "VectorObservationWrapper", "VectorRewardWrapper"),
    *("VecNormalize", "VecFrameStack", "VecTransposeImage", "VecExtractDictObs"),
}


@dataclass
class Findings:
    """What some wrappers were seen to do."""

    fault: str = ""
    """Why evidence from beneath them does not hold above them, if it does not."""
    changed: set[str] = field(default_factory=set)
    """The fields of a `Transition` that they change in a way that cannot be foreseen."""
    assumed: set[str] = field(default_factory=set)
    """The wrappers whose own code was tried, and passed: a trial is no proof."""
    untried: set[str] = field(default_factory=set)

    def __or__(self, other: "Findings") -> "Findings":
        sets = ("changed", "assumed", "untried")
        merged = (getattr(self, name) | getattr(other, name) for name in sets)
        return Findings(self.fault or other.fault, *merged)

    def caveat(self) -> str:
        """What a guarantee must add, after a space."""
        words = ""
        for names, basis in (
            (self.assumed, f"as it did in {STEPS} trial steps"),
            (self.untried, "which could not be tried"),
        ):
            if names:
                words += (
                    f" It assumes that {' and '.join(sorted(names))} passes each step on, {basis}."
                )
        return words


def findings_for(access: Access, name: str) -> Findings:
    """About all the wrappers between the Parliament and the envs' attribute of this name."""
    findings = outer_findings(access)
    for own in access.each(_try_above, name):
        findings |= own
    return findings


def outer_findings(access: Access) -> Findings:
    """About the vector wrappers."""
    findings = Findings()
    for layer in access.outer:
        own = try_wrappers([layer])
        findings |= replace(own, changed=set()) if layer in access.unseen else own
    return findings


def wrappers_above(env: Any, name: str) -> list[Any]:
    """Those between the outside and the layer that has this attribute, outermost first."""
    beneath = owner(env, name)
    return list(takewhile(lambda layer: layer is not beneath, layers(env)))


def _try_above(env: Any, name: str) -> Findings:
    if isinstance(env, ForeignLane):
        return Findings(untried={type(env.venv).__name__})
    return try_wrappers(wrappers_above(env, name))


def try_wrappers(stack: Sequence[Any], script: Script = (), expected: Script = ()) -> Findings:
    """`expected` is what should come out for each step of the script; by default, the same."""
    acting = [layer for layer in stack if not only_watches(layer)]
    for layer in acting:
        inner = inner_of(layer)
        reshapes = inner is not None and layer.action_space != inner.action_space
        if reshapes or isinstance(layer, gym.ActionWrapper | VectorActionWrapper):
            return Findings(f"{type(layer).__name__} changes actions on their way to the env")
    if not acting:
        return Findings()
    names = {type(layer).__name__ for layer in acting if not only_maps(layer)}
    try:
        with unobserved():
            stand_in = StandIn(inner_of(acting[-1]), script)
            changed = stand_in.play(twins(acting, stand_in)[0], expected or stand_in.script)
    except _Tampered as tampering:
        return Findings(f"{' or '.join(sorted(names))} {tampering}")
    except Exception:
        mapped = any(map(only_maps, acting))
        return Findings(changed={"obs", "reward"} if mapped else set(), untried=names)
    return Findings(changed=changed, assumed=names)


def twins(stack: Sequence[Any], core: Any) -> list[Any]:
    """Copies of these wrappers around another core, outermost first."""
    made: list[Any] = []
    for layer in reversed(stack):
        beneath = [*layers(inner_of(layer)), inner_of(layer).unwrapped]
        memo = {id(real): core for real in beneath}
        memo[id(layer)] = twin = object.__new__(type(layer))
        for name, value in vars(layer).items():
            # A file or a lock is left out. If the copy needs it, the trial fails and says so.
            with suppress(Exception):
                vars(twin)[name] = copy.deepcopy(value, memo)
        made.insert(0, core := twin)
    return made


@contextmanager
def unobserved() -> Iterator[None]:
    """A trial shows no warning, and leaves the process's random streams where they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def only_watches(layer: Any) -> bool:
    """A wrapper of one's own says so with `passes_through = True`."""
    if vars(layer).get("passes_through", getattr(type(layer), "passes_through", False)):
        return True
    return _steps_as(layer, _WATCHERS)


def only_maps(layer: Any) -> bool:
    """Whether it is known to leave actions alone."""
    return only_watches(layer) or _steps_as(layer, _MAPPERS)


def _steps_as(layer: Any, classes: set[str]) -> bool:
    sb3 = not isinstance(layer, gym.Env | VectorEnv)
    methods: list[Callable[..., Any]] = [layer.step_async, layer.step_wait] if sb3 else [layer.step]
    return all(
        getattr(method, "__module__", "").startswith(_LIBRARIES)
        and getattr(method, "__qualname__", "").partition(".")[0] in classes
        for method in methods
    )


class _Tampered(BaseException):
    """Not an Exception, so that no handler in a wrapper swallows it."""


class StandIn:
    """Takes the place of `real`, of any API, and answers from a script."""

    def __init__(self, real: Any, script: Script) -> None:
        self._real, self.unwrapped, self.np_random = real, self, np.random.default_rng(0)
        self._sb3 = not isinstance(real, gym.Env | VectorEnv)
        self._shape = () if isinstance(real, gym.Env) else (real.num_envs,)
        seen, self._taken = copy.deepcopy((real.observation_space, real.action_space))
        if self._sb3:
            seen, self._taken = (batch_space(one, real.num_envs) for one in (seen, self._taken))
        seen.seed(0)
        self._taken.seed(0)
        shown = [seen.sample() for _ in range(1 if script else 8)]
        rewards = (np.full(self._shape, reward)[()] for reward in (0.375, 40.0))
        never = np.zeros(self._shape, np.bool_)[()]
        self.script = script or [(obs, pay, never) for pay in rewards for obs in shown]
        self._place = 0
        self._pending: list[Any] | None = None

    def __getattr__(self, name: str) -> Any:
        """A wrapper may read the env beneath it, but not call it."""
        if name.startswith("__") or name == "_real":
            raise AttributeError(name)
        holder = owner(self._real, name) or owner(self._real.unwrapped, name)
        if callable(value := getattr(holder, name)):
            raise AttributeError(name)
        return copy.deepcopy(value)

    def play(self, outermost: Any, expected: Script) -> set[str]:
        """The fields that did not come out as expected."""
        changed: set[str] = set()
        self._place = -1
        outermost.reset()
        for self._place in range(STEPS):
            self._pending = [action := self._taken.sample()]
            obs, reward, terminated, *_ = outermost.step(copied(action))
            if self._pending:
                raise _Tampered("holds actions back from the env")
            self._pending, due = None, expected[self._place % len(expected)]
            if np.any(due[2] & ~np.asarray(terminated)):
                raise _Tampered("goes on after the env has ended an episode")
            same = {
                "obs": data_equivalence(obs, due[0], exact=True),
                "reward": np.allclose(reward, due[1], rtol=1e-6, atol=0),
                "terminated": np.array_equal(terminated, due[2]),
            }
            changed |= {name for name, is_same in same.items() if not is_same}
            if np.ndim(terminated) == 0 and terminated:
                outermost.reset()
        return changed

    def reset(self, **_: Any) -> Any:
        obs = copied(self.script[0][0])
        return obs if self._sb3 else (obs, self._info())

    def step(self, action: Any) -> Any:
        # While nothing is pending, a wrapper is taking steps of its own in a reset.
        if self._pending is not None:
            if not self._pending:
                raise _Tampered("takes several steps of the env for one action")
            if not np.array_equal(action, self._pending.pop()):
                raise _Tampered("changes actions on their way to the env")
        obs, reward, terminated = map(copied, self.script[self._place % len(self.script)])
        if self._sb3:
            return obs, reward, terminated, [self._info() for _ in reward]
        return obs, reward, terminated, np.zeros(self._shape, np.bool_)[()], self._info()

    def step_async(self, actions: Any) -> None:
        self._answer = self.step(actions)

    def step_wait(self) -> Any:
        return self._answer

    def close(self, **_: Any) -> None:
        """A vector wrapper closes what it wraps when it is deleted."""

    def _info(self) -> dict[str, Any]:
        return defaultdict(lambda: np.zeros(() if self._sb3 else self._shape)[()])
