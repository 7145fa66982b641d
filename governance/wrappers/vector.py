"""A governed Gymnasium VectorEnv, under any autoreset mode."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import vector_access
from govgym.governance.founding import Options, found
from govgym.governance.members import Transition
from govgym.governance.observations import LaneInfo
from govgym.governance.wrappers.common import INFO_KEYS, GovernedLanes
from govgym.governance.wrappers.flags import Flags

Step = tuple[Any, Array, Array, Array, dict[str, Any]]


class GovernedVectorEnv(GovernedLanes, VectorWrapper[Any, Any, Any]):
    """What `govern` returns for a VectorEnv. It takes the same keywords."""

    def __init__(self, env: VectorEnv[Any, Any, Any], **keywords: Any) -> None:
        VectorWrapper.__init__(self, env)
        options = Options.of(keywords)
        mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._rests = mode is AutoresetMode.NEXT_STEP
        self.clerk = found(vector_access(env), options)
        self._masks = [f"_{key}" for key in INFO_KEYS] + ["_cost"] * (options.harm is not None)
        self._flags = None
        if options.observe_contracts:
            self._flags = Flags(env.single_observation_space, self.clerk.briefing)
            self.single_observation_space = self._flags.space
            self.observation_space = batch_space(self._flags.space, env.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in every lane, or in those of `options["reset_mask"]`."""
        lanes = (options or {}).get("reset_mask", slice(None))
        obs, info = self.env.reset(seed=seed, options=options)
        self.clerk.begin(obs, lanes)
        return obs if self._flags is None else self._flags.added(obs, self._flags.now()), info

    def step(self, actions: Any) -> Step:
        """Put one routine proposal for each lane, and step the env once."""
        return self._sit(*self._decide(actions, False, None))

    def propose(self, ranked: Any, tags: Any = None) -> Step:
        """Put several proposals for each lane, [lanes, rank], best first, and step once."""
        return self._sit(*self._decide(ranked, True, tags))

    def close(self, **kwargs: Any) -> None:
        self.parliament.records.close()
        self.env.close(**kwargs)

    def _sit(self, proposed: Array, executed: Array) -> Step:
        obs, reward, terminated, truncated, own = self.env.step(executed.copy())
        started, clerk, turn = time.perf_counter(), self.clerk, self.clerk.floor.turn
        ended, judged = terminated | truncated, turn.judged.copy()
        transitions = self._transitions(executed, obs, reward, terminated, own)
        self._settle(reward, ended, _cost(own), transitions)
        if self._rests:
            turn.resting[:] = ended
        added = {
            "proposed_action": proposed,
            "executed_action": executed,
            "intervened": turn.intervened.copy(),
            "deadlock": turn.deadlock.copy(),
        }
        if clerk.harm is not None:
            added["cost"] = turn.cost.copy()
        info = {**own, **added, **dict.fromkeys(self._masks, judged)}
        if "final_info" in own:
            masks = dict.fromkeys(self._masks, own["_final_info"])
            info["final_info"] = own["final_info"] | added | masks
        clerk.conclude(obs)
        if self._flags is not None:
            flags = self._flags.now()
            obs = self._flags.added(obs, flags)
            for over in np.flatnonzero(own.get("_final_obs", ())):
                info["final_obs"][over] = self._flags.added(own["final_obs"][over], flags[over])
        self.governance_seconds += time.perf_counter() - started
        return obs, self._penalised(reward), terminated, truncated, info

    def _transitions(
        self, executed: Array, obs: Any, reward: Array, terminated: Array, info: dict[str, Any]
    ) -> Iterator[tuple[int, Transition]]:
        observations = self.clerk.observations
        before, after = observations.each(), observations.split(obs)
        actions = executed if executed.ndim > 1 else executed.tolist()
        rewards, ends, final = reward.tolist(), terminated.tolist(), info.get("_final_obs")
        for lane in np.flatnonzero(self.clerk.floor.turn.judged).tolist():
            next_obs, own = after[lane], info
            if final is not None and final[lane]:
                next_obs, own = info["final_obs"][lane], info.get("final_info", {})
            step = before[lane], actions[lane], rewards[lane], next_obs, ends[lane]
            yield lane, Transition(*step, LaneInfo(own, lane))


def _cost(info: dict[str, Any]) -> Array | None:
    """Each lane's cost for this step. A lane that was reset in it has its cost in `final_info`."""
    cost = info.get("cost")
    if "final_info" not in info:
        return cost
    final = info["final_info"].get("cost")
    if cost is None and final is None:
        return None
    return np.where(info["_final_info"], 0 if final is None else final, 0 if cost is None else cost)
