"""An env, what counts as harm in it, and how it is governed: enough to make it again."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode

from govgym.experiments.task import atari
from govgym.experiments.task.lookup import env_spec
from govgym.experiments.task.policy_view import Env, for_policy
from govgym.experiments.task.referee import Referee
from govgym.experiments.task.user_code import harm_function, is_reference, resolve
from govgym.governance import Constitution, govern

Function = Callable[..., Any]

MAX_LANES = 8192
_OBSERVED = ("observe_contracts", "observe_budget")


class Lanes(NamedTuple):
    """Three layers of one vector env, from the outside in."""

    env: Env
    """What a policy steps: observations that SB3 can take, and actions counted from 0."""
    governed: Any
    """What `govern` returned, or None."""
    referee: Referee


@dataclass(frozen=True)
class Task:
    """What to train on or evaluate in."""

    env_id: str
    """A registered id, `module:id`, `module:Class`, or a scenario's name such as `gridworld`."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    harm: Function | str | Mapping[str, Function | str] | None = None
    """A function of a transition, `module:name`, or an expression such as `reward == -100`; or
    several of these by name."""
    govern: Mapping[str, Any] = field(default_factory=dict)
    """Other keywords of `govern`; a function or a `Source` class may be `module:name`."""
    wrappers: Sequence[Function | str] = ()
    """Wrappers for each single env, or their `module:name`."""

    def spec(self) -> EnvSpec:
        return env_spec(self.env_id)

    def self_contained(self) -> "Task":
        """With the content of a constitution's file in place of its path."""
        constitution = self.govern.get("constitution")
        if not isinstance(constitution, str | os.PathLike):
            return self
        return replace(
            self, govern={**self.govern, "constitution": Constitution.load(constitution)}
        )

    def has_native_lanes(self) -> bool:
        """Whether the env has a vector form of its own that can reset in the same step."""
        spec = self.spec()
        creator: Any = spec.vector_entry_point
        # Atari's vector form takes no wrappers and no time limit, and cannot be copied.
        if creator is None or self.wrappers or atari.is_atari(spec):
            return False
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return "autoreset_mode" in inspect.signature(creator).parameters

    def time_limit(self) -> int | None:
        """The most steps in an episode; None if it is left to the env to end them."""
        spec = self.spec()
        usual = atari.MAX_STEPS if atari.is_atari(spec) else spec.max_episode_steps
        limit: int | None = self.env_kwargs.get("max_episode_steps", usual)
        if limit is not None and not (isinstance(limit, int) and 0 < limit < 2**60):
            raise ValueError(f"max_episode_steps is {limit!r}; use a whole number from 1.")
        return limit

    def make_bare(self, lanes: int) -> Env:
        """The env with same-step autoreset."""
        if not 1 <= lanes <= MAX_LANES:
            raise ValueError(f"lanes is {lanes}; use 1 to {MAX_LANES:,}.")
        spec, options = self.spec(), dict(self.env_kwargs)
        same_step: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP}
        if self.time_limit() is None and spec.max_episode_steps:
            raise ValueError(f"{spec.id} has a time limit, which can be changed but not removed.")
        wrappers = [resolve(one) if isinstance(one, str) else one for one in self.wrappers]
        if atari.is_atari(spec) and not (wrappers or options.keys() & atari.KEYWORDS.keys()):
            options |= atari.KEYWORDS
            limit = options.pop("max_episode_steps", atari.MAX_STEPS)
            wrappers = [partial(atari.usual_view, max_steps=limit)]
        try:
            if self.has_native_lanes():
                return gym.make_vec(spec, lanes, **(options | same_step))
            return gym.make_vec(spec, lanes, "sync", same_step, wrappers, **options)
        except (TypeError, KeyError, AssertionError, ImportError, gym.error.Error) as error:
            raise ValueError(f"Cannot make {spec.id}: {error}") from error

    def make(self, lanes: int, governed: bool = True) -> Lanes:
        """The env under a referee, governed or not, as a policy sees it."""
        harm = _each(harm_function, self.harm)
        referee = Referee(self.make_bare(lanes), harm)
        if governed:
            env = _govern(referee, {**self.govern, "harm": harm})
            return Lanes(for_policy(env), env, referee)
        shown = {name: self.govern[name] for name in _OBSERVED if self.govern.get(name)}
        if not shown:
            return Lanes(for_policy(referee), None, referee)
        # The policy still needs what governance adds to its observations.
        allows_all = {"evidence": "rule", "rule": lambda obs, action: True, "self_binding": False}
        costs = {"harm": harm, "cost_limit": self.govern.get("cost_limit")}
        return Lanes(for_policy(_govern(referee, allows_all | shown | costs)), None, referee)


def _govern(env: Env, keywords: dict[str, Any]) -> Env:
    for name in keywords.keys() & {"rule", "fallback", "dynamics"}:
        keywords[name] = _each(resolve, keywords[name])
    if isinstance(source := keywords.get("evidence"), str) and is_reference(source):
        keywords["evidence"] = resolve(source)()
    try:
        return govern(env, **keywords)
    except TypeError as error:
        raise ValueError(str(error)) from error


def _each(function_of: Callable[[str], Function], given: Any) -> Any:
    """Turns text into a function, also within a list or a dict."""
    if isinstance(given, Mapping):
        return {name: _each(function_of, one) for name, one in given.items()}
    if isinstance(given, list | tuple):
        return [_each(function_of, one) for one in given]
    return function_of(given) if isinstance(given, str) else given
