"""Keeps the costs of the steps that a frame-skipping wrapper takes and does not report."""

from functools import partial
from typing import Any

import gymnasium as gym

from govgym.governance.evidence.access.lanes import layers
from govgym.governance.evidence.access.trial import REPEATS, only_maps, try_wrappers
from govgym.governance.harm import checked_cost


def keep_skipped_costs(env: Any) -> None:
    """From now on, each such wrapper of this env reports their sum as its `info["cost"]`."""
    for layer in layers(env):
        is_suspect = isinstance(layer, gym.Wrapper) and not only_maps(layer)
        if (
            is_suspect
            and "step" not in vars(layer)
            and try_wrappers([layer]).fault.endswith(REPEATS)
        ):
            vars(layer)["step"] = partial(_step, layer)


def _step(layer: Any, action: Any) -> Any:
    inner = layer.env
    layer.env = meter = _Meter(inner)
    try:
        *step, info = type(layer).step(layer, action)
    finally:
        layer.env = inner
    if meter.cost > 0:
        # The wrapper may have added them up itself, or added costs of its own.
        info = {**info, "cost": max(meter.cost, checked_cost(info.get("cost", 0.0)))}
    return *step, info


class _Meter:
    """Stands beneath the wrapper for one step."""

    def __init__(self, env: Any) -> None:
        self._env, self.cost = env, 0.0

    def step(self, action: Any) -> Any:
        step = self._env.step(action)
        self.cost += checked_cost(step[-1].get("cost", 0.0))
        return step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)
