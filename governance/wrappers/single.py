"""A governed Gymnasium Env."""

from collections.abc import Sequence
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.access import LocalAccess, layers
from govgym.governance.step.solo import SoloGovernor
from govgym.governance.wrappers.common import Governed
from govgym.governance.wrappers.penalty import compute_reward

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class GovernedEnv(Governed, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """What `govern` returns for one env. It takes the same keywords."""

    _governor: SoloGovernor

    def __init__(self, env: gym.Env[Any, Any], **keywords: Any) -> None:
        # A copy of `harm` or of a member could drag along all that it refers to.
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.Wrapper.__init__(self, env)
        access = LocalAccess([env], env.observation_space, env.action_space, batched=False)
        self._found(access, keywords, env.observation_space)
        if self._extras is not None:
            self.observation_space = self._extras.space
        self._autoresets = any(isinstance(one, gym.wrappers.Autoreset) for one in layers(env))
        self._amends = bool(self._autoresets or self._penalty or self._extras)
        if self._penalty is not None and access.has("compute_reward"):
            own = access.get("compute_reward")[0]
            self.compute_reward = partial(compute_reward, own, self._penalty.size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Contracts, strikes and all that was learned stay."""
        obs, info = self.env.reset(seed=seed, options=options)
        self._begin(obs, np.arange(1))
        if self._extras is not None:
            obs = self._extras.added(obs, self._extras.now(), 0)
        return obs, info

    def step(self, action: Any) -> Step:
        """Put one routine proposal before the Parliament, and step the env once."""
        governor = self._governor
        step = self.env.step(governor.decide_one(action))
        step = governor.conclude_one(step)
        return self._amended(*step) if self._amends else step

    def propose(self, ranked: Sequence[Any] | Array, tags: Any = None) -> Step:
        """Put several proposals, best first, each with a `Tag` or its name, and step once."""
        checked = self._governor.menu.checked(ranked, (len(ranked),))
        step = self.env.step(self._governor.decide_ranked(checked[None], tags))
        return self._amended(*self._governor.conclude_one(step))

    def action_masks(self) -> Array:
        """The actions that would run unchanged now. Never all False."""
        return np.asarray(self._masks()[0])

    def close(self) -> None:
        self._governor.legislature.close()
        self.env.close()

    def _amended(
        self, obs: Any, reward: Any, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> Step:
        """What an `Autoreset` beneath, a penalty, or additions to the observation call for."""
        governor = self._governor
        if self._autoresets:
            governor.assessor.rest(terminated or truncated)
        if self._penalty is not None:
            if info["intervened"]:
                reward = float(reward) - self._penalty.charge(governor.state.turn.intervened).item()
            if terminated or truncated:
                self._penalty.close_episode(0, info)
        if self._extras is not None:
            obs = self._extras.added(obs, self._extras.now(), 0)
        return obs, reward, terminated, truncated, info
