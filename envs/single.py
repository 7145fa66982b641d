"""One lane of a world as a Gymnasium Env."""

import operator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from govgym.envs import drawing
from govgym.envs.compiled import Array
from govgym.envs.draws import streams
from govgym.envs.lanes import RESTART_NEVER
from govgym.envs.world import Batch


class WorldEnv(gym.Env[Array, Any]):
    """What `gym.make` builds. Other keywords than `render_mode` are the world's settings."""

    metadata: dict[str, Any] = {"render_modes": list(drawing.MODES), "render_fps": 8}  # noqa: RUF012

    def __init__(self, world: str, render_mode: str | None = None, **settings: Any) -> None:
        self.batch = Batch(world, settings, 1, 0, RESTART_NEVER, render_mode)
        self.render_mode = render_mode
        self.observation_space = self.batch.observation_space
        self.action_space = self.batch.action_space
        self.evidence_terms = self.batch.terms()
        self._begun = False
        self._view()

    def _view(self) -> None:
        # A memoryview reads and writes Python numbers several times faster than an array does.
        lanes = self.batch.lanes
        self._obs = lanes.obs[0]
        outputs = lanes.action, lanes.reward, lanes.true_reward, lanes.cost, lanes.terminated
        self._views: tuple[Any, ...] = tuple(array.data for array in outputs)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_views": None, "_obs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._view()

    @property
    def np_random(self) -> np.random.Generator:
        """Gymnasium's generator. Assigning one reseeds the world's own stream from it."""
        return super().np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._np_random, self._np_random_seed = value, -1
        self.batch.lanes.stream[:] = streams([int(value.integers(2**63))])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode."""
        super().reset(seed=seed)
        lanes = self.batch.lanes
        if seed is not None:
            lanes.stream[:] = streams([seed])
        elif not self._begun:
            self.np_random = self.np_random
        self._begun = lanes.ended[0] = True
        self.batch.run(True)
        return self._obs.copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take one action."""
        if not self._begun:
            raise ResetNeeded("Call reset() before step().")
        chosen, reward, true_reward, cost, terminated = self._views
        try:
            chosen[0] = operator.index(action)
        except (TypeError, ValueError):
            raise self.batch.refusal(action) from None
        if self.batch.run(False) < 0:
            raise self.batch.refusal(action)
        info = {"cost": cost[0], "true_reward": true_reward[0]}
        return self._obs.copy(), reward[0], terminated[0], False, info

    def evidence(self) -> dict[str, Array]:
        """What each action promises and risks now. Each step updates these arrays in place."""
        return {name: array[0, ...] for name, array in self.batch.evidence().items()}

    def render(self) -> Any:
        """The world as text (`ansi`) or as an image (`rgb_array`)."""
        return self.batch.render(self.render_mode, 0) if self.render_mode else None
