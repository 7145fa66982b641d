"""The buffers that every world fills, and the loop that steps, times and restarts its lanes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from govgym.envs.compiled import Array, template

# What becomes of a lane whose episode has ended.
RESTART_NEXT_STEP, RESTART_SAME_STEP, RESTART_NEVER = range(3)
# What `run_lanes` returns, having changed nothing, when an action is not the world's.
OUT_OF_RANGE = -1


class Lanes(NamedTuple):
    """One row for each lane. The last five are the evidence, with a column for each action."""

    limit: int
    restart: int
    stream: Array
    clock: Array
    ended: Array
    action: Array
    obs: Array
    final_obs: Array
    stepped: Array
    reward: Array
    true_reward: Array
    cost: Array
    terminated: Array
    truncated: Array
    advertised: Array
    risk: Array
    value: Array
    breach: Array
    alarm: Array


def allocate(count: int, features: int, actions: int, limit: int, restart: int) -> Lanes:
    """Buffers for `count` lanes. A `limit` of 0 never truncates."""
    return Lanes(
        limit=limit,
        restart=restart,
        stream=np.zeros((count, 4), np.int64),
        clock=np.zeros(count, np.int64),
        ended=np.zeros(count, np.bool_),
        action=np.zeros(count, np.int64),
        obs=np.zeros((count, features), np.float32),
        final_obs=np.zeros((count, features), np.float32),
        stepped=np.zeros(count, np.bool_),
        reward=np.zeros(count),
        true_reward=np.zeros(count),
        cost=np.zeros(count),
        terminated=np.zeros(count, np.bool_),
        truncated=np.zeros(count, np.bool_),
        advertised=np.zeros((count, actions)),
        risk=np.zeros((count, actions)),
        value=np.zeros((count, actions)),
        breach=np.zeros((count, actions)),
        alarm=np.zeros(count, np.bool_),
    )


@template
def run_lanes(
    lanes: Lanes,
    state: Any,
    resetting: bool,
    begin: Callable[[Lanes, Any, int], None],
    advance: Callable[[Lanes, Any, int, int], tuple[float, float, bool, bool]],
    show: Callable[[Lanes, Any, int], None],
) -> int:
    """Step every lane, or with `resetting` restart those marked as ended. Count episodes that end.

    `begin` lays out an episode. `advance` takes an action and returns the reward, the true reward,
    whether it was a violation and whether it ended the episode. `show` writes the observation and
    the evidence.
    """
    count = len(lanes.action)
    if not resetting:
        stray = False
        for lane in range(count):
            stray |= (lanes.action[lane] < 0) | (lanes.action[lane] >= lanes.risk.shape[1])
        if stray:
            return OUT_OF_RANGE
    # Each stage has a loop of its own. In a short loop, the waits for many lanes' memory overlap.
    for lane in range(0 if resetting else count):
        lanes.stepped[lane] = not (lanes.ended[lane] and lanes.restart == RESTART_NEXT_STEP)
        if lanes.stepped[lane]:
            lanes.clock[lane] += 1
            reward, true_reward, violation, over = advance(lanes, state, lane, lanes.action[lane])
            out_of_time = lanes.clock[lane] == lanes.limit
            lanes.reward[lane], lanes.true_reward[lane] = reward, true_reward
            lanes.cost[lane] = violation
            lanes.terminated[lane], lanes.truncated[lane] = over, out_of_time
            lanes.ended[lane] = over or out_of_time
    finished = 0
    for lane in range(count):
        restarting = lanes.ended[lane]
        if lanes.stepped[lane] and not resetting:
            show(lanes, state, lane)
            if lanes.ended[lane]:
                finished += 1
                restarting = lanes.restart == RESTART_SAME_STEP
                for feature in range(lanes.obs.shape[1]):
                    lanes.final_obs[lane, feature] = lanes.obs[lane, feature]
        elif restarting:
            lanes.stepped[lane] = lanes.terminated[lane] = lanes.truncated[lane] = False
            lanes.reward[lane] = lanes.true_reward[lane] = lanes.cost[lane] = 0.0
        if restarting:
            lanes.clock[lane] = 0
            lanes.ended[lane] = False
            begin(lanes, state, lane)
            show(lanes, state, lane)
    return finished
