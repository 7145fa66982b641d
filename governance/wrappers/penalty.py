"""`penalty=`, kept in every place where a learner or a log takes its rewards from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.harm import GovernanceError


class Penalty:
    """A monitor outside `govern` sums penalised rewards, so one inside is made to agree."""

    def __init__(self, size: float, lanes: int) -> None:
        self.size, self._of_episode = size, np.zeros(lanes)

    def charge(self, intervened: Array) -> Array:
        """Each lane's penalty for this step."""
        penalties = np.where(intervened, self.size, 0.0)
        self._of_episode += penalties
        return penalties

    def restart(self, lanes: Any) -> None:
        self._of_episode[lanes] = 0.0

    def close_episode(self, lane: int, info: dict[str, Any]) -> None:
        """Correct the return in one lane's own `info`."""
        if isinstance(episode := info.get("episode"), Mapping) and "r" in episode:
            info["episode"] = {**episode, "r": episode["r"] - self._of_episode.item(lane)}
        self.restart(lane)

    def close_episodes(self, ended: Array, info: dict[str, Any]) -> None:
        """Correct the returns in a vector env's `info`."""
        for own in (info, info.get("final_info", {})):
            if isinstance(episode := own.get("episode"), Mapping) and "r" in episode:
                own["episode"] = {
                    **episode,
                    "r": episode["r"] - np.where(ended, self._of_episode, 0),
                }
        self.restart(ended)


def relabelled(rewards: Any, infos: Any, size: float) -> Any:
    """Rewards that a goal env has worked out again, as for HER, less the steps' penalties."""
    if isinstance(infos, Mapping):
        return rewards - size if infos.get("intervened") else rewards
    if not all("intervened" in info for info in infos):
        raise GovernanceError(
            "Rewards are being worked out again without each step's info, which would drop "
            "penalty=. Give HER replay_buffer_kwargs={'copy_info_dict': True}."
        )
    return rewards - np.array([size if info["intervened"] else 0.0 for info in infos])


def compute_reward(
    own: Callable[..., Any], size: float, reached: Any, wanted: Any, info: Any
) -> Any:
    """Takes the place of a goal env's method of this name."""
    return relabelled(own(reached, wanted, info), info, size)
