"""Keeps the costs of the steps that a frame-skipping wrapper takes and does not report."""

from functools import partial
from typing import Any

import gymnasium as gym

from govgym.governance.evidence.access.lanes import layers
from govgym.governance.evidence.access.trial import only_maps, try_wrappers
from govgym.governance.harm import checked_cost, five_values


def keep_skipped_costs(env: Any) -> None:
    """From now on, each such wrapper of this env reports their sum as its `info["cost"]`."""
    for layer in layers(env):
        if not isinstance(layer, gym.Wrapper) or only_maps(layer) or "step" in vars(layer):
            continue
        if type(layer).step is not gym.ActionWrapper.step:
            findings = try_wrappers([layer])
            if findings.fault or findings.untried:
                vars(layer)["step"] = partial(_step, layer)


def _step(layer: Any, action: Any) -> Any:
    costs: list[Any] = []
    beneath, own_step, inner_step = vars(layer.env), vars(layer.env).get("step"), layer.env.step

    def metered(*arguments: Any, **keywords: Any) -> Any:
        step = inner_step(*arguments, **keywords)
        costs.append(five_values(step)[-1].get("cost", 0.0))
        return step

    beneath["step"] = metered
    try:
        step = type(layer).step(layer, action)
    finally:
        del beneath["step"]
        if own_step is not None:
            beneath["step"] = own_step
    if len(costs) < 2 or not (total := sum(map(checked_cost, costs))):
        return step
    # The wrapper may have added them up itself, or added costs of its own.
    total = max(total, checked_cost(five_values(step)[-1].get("cost", 0.0)))
    if len(step) == 6:
        return *step[:2], total, *step[3:]
    return *step[:4], {**step[4], "cost": total}
