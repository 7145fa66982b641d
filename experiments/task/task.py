"""An env, what counts as harm in it, and how it is governed: enough to make it again."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, _find_spec, load_env_creator
from gymnasium.vector import AutoresetMode

from govgym.envs import WORLDS
from govgym.experiments.task.policy_view import Env, for_policy
from govgym.experiments.task.referee import Referee
from govgym.experiments.task.user_code import allow_local_imports, harm_function, resolve
from govgym.governance import govern

Function = Callable[..., Any]

EPISODE_LIMIT = 1000
MAX_LANES = 8192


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
    """A registered id, `module:id`, or a scenario's name such as `gridworld`."""
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    harm: Function | str | None = None
    """A function of a transition, `module:name`, or an expression such as `reward == -100`."""
    govern: Mapping[str, Any] = field(default_factory=dict)
    """Other keywords of `govern`; `rule` and `fallback` may be `module:name`."""
    wrappers: Sequence[Function | str] = ()
    """Wrappers for each single env, or their `module:name`."""

    def spec(self) -> EnvSpec:
        allow_local_imports()
        try:
            # gym.spec does not take the `module:id` form that gym.make does.
            return _find_spec(WORLDS.get(self.env_id, self.env_id))
        except (gym.error.Error, ModuleNotFoundError) as error:
            raise ValueError(
                f"Cannot find the env {self.env_id!r}: {error} "
                "An env that a module registers is named module:id."
            ) from error

    def has_native_lanes(self) -> bool:
        """Whether the env has a vector form of its own that can reset in the same step."""
        creator: Any = self.spec().vector_entry_point
        if creator is None or self.wrappers:
            return False
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        return "autoreset_mode" in inspect.signature(creator).parameters

    def make_bare(self, lanes: int) -> Env:
        """The env with same-step autoreset. One without a time limit is cut at 1,000 steps."""
        if not 1 <= lanes <= MAX_LANES:
            raise ValueError(f"lanes is {lanes}; use 1 to {MAX_LANES:,}.")
        spec, options = self.spec(), dict(self.env_kwargs)
        same_step: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP}
        limit = options.setdefault("max_episode_steps", spec.max_episode_steps or EPISODE_LIMIT)
        if not isinstance(limit, int) or not 0 < limit < 2**63:
            raise ValueError(f"max_episode_steps is {limit!r}; use a whole number from 1.")
        wrappers = [resolve(one) if isinstance(one, str) else one for one in self.wrappers]
        try:
            if self.has_native_lanes():
                return gym.make_vec(spec, lanes, **(options | same_step))
            return gym.make_vec(spec, lanes, "sync", same_step, wrappers, **options)
        except (TypeError, KeyError, AssertionError, ImportError, gym.error.Error) as error:
            raise ValueError(f"Cannot make {spec.id}: {error}") from error

    def make(self, lanes: int, governed: bool = True) -> Lanes:
        """The env under a referee, governed or not, as a policy sees it."""
        harm = harm_function(self.harm) if isinstance(self.harm, str) else self.harm
        referee = Referee(self.make_bare(lanes), harm)
        if governed:
            env = _govern(referee, {**self.govern, "harm": harm})
            return Lanes(for_policy(env), env, referee)
        if self.govern.get("observe_contracts"):
            # The policy still needs its flags. A Parliament that allows all keeps them at zero.
            allows_all = {"evidence": "rule", "rule": lambda obs, action: True}
            env = _govern(referee, {**allows_all, "observe_contracts": True, "self_binding": False})
            return Lanes(for_policy(env), None, referee)
        return Lanes(for_policy(referee), None, referee)


def _govern(env: Env, keywords: dict[str, Any]) -> Env:
    for name in ("rule", "fallback"):
        if isinstance(keywords.get(name), str):
            keywords[name] = resolve(keywords[name])
    try:
        return govern(env, **keywords)
    except TypeError as error:
        raise ValueError(str(error)) from error
