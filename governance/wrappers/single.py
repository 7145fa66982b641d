"""A governed Gymnasium Env."""

from collections.abc import Sequence
from functools import partial
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.evidence.access import LocalAccess, layers
from govgym.governance.harm import five_values
from govgym.governance.step.outcomes import EnvOutcome
from govgym.governance.wrappers.common import Governed
from govgym.governance.wrappers.penalty import compute_reward

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class GovernedEnv(Governed, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """What `govern` returns for one env. It takes the same keywords."""

    def __init__(self, env: gym.Env[Any, Any], **keywords: Any) -> None:
        # A copy of `harm` or of a member could drag along all that it refers to.
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.Wrapper.__init__(self, env)
        access = LocalAccess([env], env.observation_space, env.action_space, batched=False)
        self._found(access, keywords, env.observation_space)
        if self._extras is not None:
            self.observation_space = self._extras.space
        self._autoresets = any(isinstance(one, gym.wrappers.Autoreset) for one in layers(env))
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
        return self._run(self._governor.decide(action))

    def propose(self, ranked: Sequence[Any] | Array, tags: Any = None) -> Step:
        """Put several proposals, best first, each with a `Tag` or its name, and step once."""
        checked = self._governor.menu.checked(ranked, (len(ranked),))
        return self._run(self._governor.decide_ranked(checked[None], tags))

    def action_masks(self) -> Array:
        """The actions that would run unchanged now. Never all False."""
        return np.asarray(self._masks()[0])

    def close(self) -> None:
        self._governor.legislature.close()
        self.env.close()

    def _run(self, action: Any) -> Step:
        governor = self._governor
        step: Any = self.env.step(action)
        if len(step) != 5:
            step = five_values(step)
        governor.conclude(EnvOutcome(step))
        obs, reward, terminated, truncated, own = step
        turn, values = governor.state.turn, governor.minutes.values
        intervened, constraints = turn.intervened.item(), governor.constraints
        executed = governor.menu.pick(values, turn.executed)
        info = {
            **own,
            "proposed_action": governor.menu.pick(values, turn.proposed)
            if intervened
            else executed,
            "executed_action": executed,
            "intervened": intervened,
            "deadlock": turn.deadlock.item(),
        }
        if constraints.functions:
            info["cost"] = turn.cost.item()
            if constraints.named:
                info["costs"] = constraints.of_lane(0)
        if self._autoresets:
            governor.assessor.rest(terminated or truncated)
        if self._penalty is not None:
            if intervened:
                reward = float(reward) - self._penalty.charge(turn.intervened).item()
            if terminated or truncated:
                self._penalty.close_episode(0, info)
        if self._extras is not None:
            obs = self._extras.added(obs, self._extras.now(), 0)
        return obs, reward, terminated, truncated, info
