"""A governed Gymnasium Env."""

from collections.abc import Sequence
from functools import cached_property
from operator import index
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import LocalAccess
from govgym.governance.founding import Options, found
from govgym.governance.members import Transition
from govgym.governance.menu import Numbered
from govgym.governance.wrappers.common import Governed
from govgym.governance.wrappers.flags import Flags

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
_VIEWED = ("proposed", "executed", "intervened", "deadlock", "reward", "cost", "ended")


class GovernedEnv(Governed, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """What `govern` returns for one env. It takes the same keywords."""

    def __init__(self, env: gym.Env[Any, Any], **keywords: Any) -> None:
        # A copy of `harm` or of a member could drag along all that it refers to.
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **keywords)
        gym.Wrapper.__init__(self, env)
        options = Options.of(keywords)
        access = LocalAccess([env], env.observation_space, env.action_space, batched=False)
        self.clerk = found(access, options)
        menu = self.clerk.menu
        self._start = menu.start if isinstance(menu, Numbered) else None
        self._flags = None
        if options.observe_contracts:
            self._flags = Flags(env.observation_space, self.clerk.briefing)
            self.observation_space = self._flags.space

    @cached_property
    def _views(self) -> tuple[Any, ...]:
        # A memoryview reads and writes Python numbers several times faster than an array does.
        floor = self.clerk.floor
        return (floor.docket[0].data, *(getattr(floor.turn, name).data for name in _VIEWED))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Contracts, strikes and all that was learned stay."""
        obs, info = self.env.reset(seed=seed, options=options)
        self.clerk.begin(obs)
        return obs if self._flags is None else self._flags.added(obs, self._flags.now()[0]), info

    def step(self, action: Any) -> Step:
        """Put one routine proposal before the Parliament, and step the env once."""
        if self._start is not None and self.clerk.routine:
            try:
                self._views[0][0] = index(action) - self._start
            except (TypeError, ValueError):
                pass
            else:
                return self._sit(action)
        menu = self.clerk.menu
        checked = menu.checked(action, None)
        if checked.shape != menu.shape:
            raise menu.refusal(action)
        self.clerk.submit(checked[None, None])
        return self._sit(action)

    def propose(self, ranked: Sequence[Any] | Array, tags: Any = None) -> Step:
        """Put several proposals, best first, each with a `Tag` or its name, and step once."""
        self.clerk.submit(self.clerk.menu.checked(ranked, (len(ranked),))[None], tags)
        return self._sit(ranked)

    def action_masks(self) -> Array:
        """The actions that would run unchanged now. Never all False."""
        return np.asarray(self.clerk.menu.masks(self.clerk.possible())[0])

    def close(self) -> None:
        self.parliament.records.close()
        self.env.close()

    def _sit(self, proposals: Any) -> Step:
        clerk, start = self.clerk, self._start
        clerk.decide(proposals)
        _, proposed, executed, intervened, deadlock, rewards, costs, ended = self._views
        if start is None:
            asked, action = clerk.menu.action(0, proposed[0]), clerk.menu.action(0, executed[0])
            obs, reward, terminated, truncated, own = self.env.step(action.copy())
        else:
            asked, action = proposed[0] + start, executed[0] + start
            obs, reward, terminated, truncated, own = self.env.step(action)
        rewards[0] = paid = float(reward)
        ended[0] = terminated or truncated
        info = {
            **own,
            "proposed_action": asked,
            "executed_action": action,
            "intervened": intervened[0],
            "deadlock": deadlock[0],
        }
        if clerk.wants_transitions:
            transition = Transition(clerk.observations.now, action, paid, obs, terminated, own)
            clerk.judge(((0, transition),), costs)
        if clerk.harm is None:
            costs[0] = float(own.get("cost", 0.0))
            if clerk.awaits_cost:
                clerk.note_cost("cost" in own)
        else:
            info["cost"] = costs[0]
        clerk.conclude(obs)
        if clerk.penalty and intervened[0]:
            reward = paid - clerk.penalty
        if self._flags is not None:
            obs = self._flags.added(obs, self._flags.now()[0])
        return obs, reward, terminated, truncated, info
