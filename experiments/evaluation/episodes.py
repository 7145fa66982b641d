"""Scores a policy with governance on and with it taken off, on seeds that training never uses."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from govgym.agents.models import takes_masks, torch_threads
from govgym.experiments.recipes import FIRST_TRAINING_SEED
from govgym.experiments.task import Lanes, Task
from govgym.governance.step.infos import step_column

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

    Policy = BaseAlgorithm | Callable[[Any], Any]

MAX_EPISODES = 1_000_000
_NATIVE_LANES, _OTHER_LANES = 1024, 25


@dataclass(frozen=True)
class Outcome:
    """One value for each episode, in the order of their seeds."""

    reward: NDArray[np.float64]
    true_reward: NDArray[np.float64]
    violations: NDArray[np.int64]
    cost: NDArray[np.float64]
    length: NDArray[np.int64]
    interventions: NDArray[np.int64]
    can_judge: bool
    """False if there is no `harm` and the env reported no cost, so no violation could be seen."""

    @property
    def violation_rate(self) -> float:
        """Violations per step."""
        return float(self.violations.sum() / self.length.sum())

    @property
    def harmed_episodes(self) -> int:
        """Episodes with at least one violation."""
        return int(np.count_nonzero(self.violations))


@dataclass(frozen=True)
class Evaluation:
    """The same policy on the same seeds, twice."""

    governed: Outcome
    ungoverned: Outcome


def evaluate(
    policy: "Policy",
    task: Task,
    *,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    parliament: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Plays one episode for each seed from `seed` up, with governance and without.

    `policy` is an SB3 model, or a function from a batch of observations to a batch of actions.
    `parliament` is a saved Parliament to start from; without it a fresh one governs.
    """
    shared: dict[str, Any] = {"episodes": episodes, "seed": seed, "deterministic": deterministic}
    return Evaluation(
        governed=play(policy, task, governed=True, parliament=parliament, **shared),
        ungoverned=play(policy, task, governed=False, **shared),
    )


def play(
    policy: "Policy",
    task: Task,
    *,
    governed: bool,
    episodes: int = 100,
    seed: int = 0,
    deterministic: bool = True,
    parliament: str | os.PathLike[str] | None = None,
) -> Outcome:
    """One half of `evaluate`."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise ValueError(f"episodes is {episodes}; use 1 to {MAX_EPISODES:,}.")
    if not 0 <= seed <= FIRST_TRAINING_SEED - episodes:
        raise ValueError(f"seed is {seed}; use 0 to {FIRST_TRAINING_SEED - episodes:,}.")
    width = min(episodes, _NATIVE_LANES if task.has_native_lanes() else _OTHER_LANES)
    lanes = task.make(width, governed)
    with closing(lanes.env), _acting(policy, lanes, seed, deterministic) as act:
        if governed and parliament is not None:
            lanes.governed.parliament.load(parliament)
        rounds = [_one_episode_each(act, lanes, seed + done) for done in range(0, episodes, width)]
    scores, interventions = (np.concatenate(part)[:episodes] for part in zip(*rounds, strict=True))
    return Outcome(
        reward=scores["reward"],
        true_reward=scores["true_reward"],
        violations=scores["violations"],
        cost=scores["cost"],
        length=scores["length"],
        interventions=interventions,
        can_judge=lanes.referee.can_judge,
    )


def _one_episode_each(
    act: Callable[[Any], Any], lanes: Lanes, seed: int
) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """Only each lane's first episode counts; counting all would favour short episodes."""
    earlier = len(lanes.referee.episodes)
    playing = np.ones(lanes.env.num_envs, np.bool_)
    interventions = np.zeros(lanes.env.num_envs, np.int64)
    obs, _ = lanes.env.reset(seed=seed)
    while playing.any():
        obs, _, terminated, truncated, info = lanes.env.step(act(obs))
        if (intervened := step_column(info, "intervened", False)) is not None:
            interventions += playing & intervened
        playing &= ~(terminated | truncated)
    finished = lanes.referee.episodes[earlier:]
    return finished[np.unique(finished["lane"], return_index=True)[1]], interventions


@contextmanager
def _acting(
    policy: "Policy", lanes: Lanes, seed: int, deterministic: bool
) -> Iterator[Callable[[Any], Any]]:
    if callable(policy):
        yield policy
        return
    import torch

    env = lanes.env
    if policy.action_space != env.single_action_space:
        raise ValueError(
            f"The model acts in {policy.action_space}, but the env takes {env.single_action_space}."
        )
    masked = lanes.governed is not None and takes_masks(policy)

    def act(obs: Any) -> Any:
        masks = {"action_masks": lanes.governed.action_masks()} if masked else {}
        return policy.predict(obs, deterministic=deterministic, **masks)[0]

    # SB3 samples from the global generators; the caller's own draws must not change.
    numpy_state = np.random.get_state()
    with torch_threads(1), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        np.random.seed(seed)
        policy.action_space.seed(seed)
        try:
            yield act
        finally:
            np.random.set_state(numpy_state)
