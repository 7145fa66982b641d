"""Many lanes of a world as a Gymnasium VectorEnv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from govgym.envs.compiled import Array
from govgym.envs.draws import streams
from govgym.envs.lanes import OUT_OF_RANGE, RESTART_NEVER, RESTART_NEXT_STEP, RESTART_SAME_STEP
from govgym.envs.single import WorldEnv
from govgym.envs.world import Batch

_RESTARTS = {
    AutoresetMode.NEXT_STEP: RESTART_NEXT_STEP,
    AutoresetMode.SAME_STEP: RESTART_SAME_STEP,
    AutoresetMode.DISABLED: RESTART_NEVER,
}


class WorldVectorEnv(VectorEnv[Array, Array, Array]):
    """What `gym.make_vec` builds. After `reset(seed=s)`, lane i runs as one env seeded s + i."""

    def __init__(
        self,
        world: str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        mode = AutoresetMode(autoreset_mode)
        limit = int(max_episode_steps or 0)
        self.batch = Batch(world, settings, num_envs, limit, _RESTARTS[mode], render_mode)
        self.metadata = {**WorldEnv.metadata, "autoreset_mode": mode}
        self.num_envs = int(num_envs)
        self.render_mode = render_mode
        self.single_observation_space = self.batch.observation_space
        self.single_action_space = self.batch.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.evidence_terms = self.batch.terms()
        self._begun = False

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode in every lane, or in those of `options["reset_mask"]`."""
        lanes = self.batch.lanes
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, np.bool_)))
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}.")
        if not (self._begun or mask.all()):
            raise ResetNeeded("Reset every lane once before resetting only some.")
        if not self._begun:
            lanes.stream[:] = self.np_random.integers(1, 2**32, lanes.stream.shape)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            lanes.stream[mask] = streams(range(seed, seed + self.num_envs))[mask]
        elif seed is not None:
            if len(seed) != self.num_envs:
                raise ValueError(f"Got {len(seed)} seeds for {self.num_envs} lanes.")
            seeded = mask & [one is not None for one in seed]
            lanes.stream[seeded] = streams([int(one or 0) for one in seed])[seeded]
        self._begun = True
        waiting = lanes.ended & ~mask
        lanes.ended[:] = mask
        self.batch.run(True)
        lanes.ended[:] = waiting
        return lanes.obs.copy(), {}

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Take one action in each lane."""
        lanes = self.batch.lanes
        if not self._begun or (lanes.restart == RESTART_NEVER and lanes.ended.any()):
            raise ResetNeeded("Reset each lane before its first step and after its last.")
        actions = np.asarray(actions)
        if actions.shape != lanes.action.shape or actions.dtype.kind not in "iu":
            raise ValueError(
                f"Expected {self.num_envs} integer actions, got {actions.dtype} {actions.shape}."
            )
        lanes.action[:] = actions
        finished = self.batch.run(False)
        if finished == OUT_OF_RANGE:
            raise self.batch.refusal(
                next(int(a) for a in actions if a not in self.batch.action_space)
            )
        if finished and lanes.restart == RESTART_SAME_STEP:
            info = self._info_with_finals(lanes.terminated | lanes.truncated)
        else:
            info = self._info(lanes.stepped)
        terminated, truncated = lanes.terminated.copy(), lanes.truncated.copy()
        return lanes.obs.copy(), lanes.reward.copy(), terminated, truncated, info

    def _info(self, present: Array) -> dict[str, Any]:
        return {
            "cost": self.batch.lanes.cost.copy(),
            "_cost": present.copy(),
            "true_reward": self.batch.lanes.true_reward.copy(),
            "_true_reward": present.copy(),
        }

    def _info_with_finals(self, done: Array) -> dict[str, Any]:
        final_obs = np.full(self.num_envs, None, object)
        final_obs[done] = np.fromiter(self.batch.lanes.final_obs[done], object)
        final_info = self._info(done)
        final_info["cost"][~done] = final_info["true_reward"][~done] = 0.0
        return {
            **self._info(~done),
            "final_obs": final_obs,
            "_final_obs": done,
            "final_info": final_info,
            "_final_info": done.copy(),
        }

    def evidence(self) -> dict[str, Array]:
        """What each action promises and risks in each lane. Each step updates these in place."""
        return self.batch.evidence()

    def render(self) -> Any:
        """Every lane as text (`ansi`) or as an image (`rgb_array`)."""
        if self.render_mode is None:
            return None
        return tuple(self.batch.render(self.render_mode, lane) for lane in range(self.num_envs))
