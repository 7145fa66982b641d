"""Scores a policy with governance on and with it taken off, on seeds that training never uses."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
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
_TRIAL_LIMIT, _ENDLESS_LIMIT, _LEAST_LIMIT = 50_000, 1000, 10_000

Act = Callable[[Any], Any]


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
    costs: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """The cost under each named constraint."""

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
    transfer: bool = False,
) -> Evaluation:
    """Plays one episode for each seed from `seed` up, with governance and without.

    `policy` is an SB3 model, or a function from a batch of observations to a batch of actions.
    `parliament` is a saved Parliament to start from; without it a fresh one governs. One that
    was saved in another env, or with other keywords of the env, needs `transfer`.
    """
    shared: dict[str, Any] = {"episodes": episodes, "seed": seed, "deterministic": deterministic}
    return Evaluation(
        governed=play(
            policy, task, governed=True, parliament=parliament, transfer=transfer, **shared
        ),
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
    transfer: bool = False,
) -> Outcome:
    """One half of `evaluate`."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise ValueError(f"episodes is {episodes}; use 1 to {MAX_EPISODES:,}.")
    if not 0 <= seed <= FIRST_TRAINING_SEED - episodes:
        raise ValueError(f"seed is {seed}; use 0 to {FIRST_TRAINING_SEED - episodes:,}.")
    game = _Game(policy, governed, deterministic, parliament, transfer)
    if task.time_limit() is not None:
        return game.play(task, episodes, seed)
    limit = _patience(game, task, seed)
    outcome = game.play(_cut_at(task, limit), episodes, seed)
    if cut := np.count_nonzero(outcome.length == limit):
        warnings.warn(
            f"{cut:,} of {episodes:,} episodes with governance {'on' if governed else 'off'} did "
            f"not end, and were cut at {limit:,} steps. Set max_episode_steps to choose the limit.",
            stacklevel=2,
        )
    return outcome


@dataclass(frozen=True)
class _Game:
    """A policy, with governance on or off."""

    policy: "Policy"
    governed: bool
    deterministic: bool
    parliament: str | os.PathLike[str] | None
    transfer: bool

    def play(self, task: Task, episodes: int, seed: int) -> Outcome:
        width = min(episodes, _NATIVE_LANES if task.has_native_lanes() else _OTHER_LANES)
        lanes = task.make(width, self.governed)
        with closing(lanes.env), _acting(self.policy, lanes, seed, self.deterministic) as start:
            if self.governed and self.parliament is not None:
                lanes.governed.parliament.load(self.parliament, transfer=self.transfer)
            seeds = range(seed, seed + episodes, width)
            rounds = [_one_episode_each(start(), lanes, first) for first in seeds]
        scores, interventions, costs = (
            np.concatenate(part)[:episodes] for part in zip(*rounds, strict=True)
        )
        constraints = lanes.referee.constraints
        return Outcome(
            reward=scores["reward"],
            true_reward=scores["true_reward"],
            violations=scores["violations"],
            cost=scores["cost"],
            length=scores["length"],
            interventions=interventions,
            can_judge=lanes.referee.can_judge,
            costs=dict(zip(constraints.names, costs.T, strict=True)) if constraints.named else {},
        )


def _patience(game: _Game, task: Task, seed: int) -> int:
    """Where to cut the episodes of an env without a time limit, in which a policy may get stuck."""
    with closing(task.make_bare(1)) as bare:
        sub_envs = getattr(bare.unwrapped, "envs", None)
        table = getattr(sub_envs[0].unwrapped, "P", None) if sub_envs else None
    if isinstance(table, dict):
        # An env that is a transition table has no clock, so a long episode is a loop.
        return max(_ENDLESS_LIMIT, 10 * len(table))
    length = int(game.play(_cut_at(task, _TRIAL_LIMIT), 1, seed).length[0])
    return _ENDLESS_LIMIT if length == _TRIAL_LIMIT else max(_LEAST_LIMIT, 10 * length)


def _cut_at(task: Task, limit: int) -> Task:
    return replace(task, env_kwargs={**task.env_kwargs, "max_episode_steps": limit})


def _one_episode_each(
    act: Act, lanes: Lanes, seed: int
) -> tuple[NDArray[np.void], NDArray[np.int64], NDArray[np.float64]]:
    """Only each lane's first episode counts; counting all would favour short episodes."""
    earlier, constraints = len(lanes.referee.episodes), lanes.referee.constraints
    playing = np.ones(lanes.env.num_envs, np.bool_)
    interventions = np.zeros(lanes.env.num_envs, np.int64)
    costs = np.zeros_like(constraints.last)
    obs, _ = lanes.env.reset(seed=seed)
    while playing.any():
        obs, _, terminated, truncated, info = lanes.env.step(act(obs))
        if (intervened := step_column(info, "intervened", False)) is not None:
            interventions += playing & intervened
        if constraints.named:
            costs[playing] += constraints.last[playing]
        playing &= ~(terminated | truncated)
    finished = lanes.referee.episodes[earlier:]
    return finished[np.unique(finished["lane"], return_index=True)[1]], interventions, costs


@contextmanager
def _acting(
    policy: "Policy", lanes: Lanes, seed: int, deterministic: bool
) -> Iterator[Callable[[], Act]]:
    """Yields a maker of actors. Each starts with no memory, as a recurrent policy must."""
    if callable(policy):
        yield lambda: policy
        return
    import torch

    env = lanes.env
    if policy.action_space != env.single_action_space:
        raise ValueError(
            f"The model acts in {policy.action_space}, but the env takes {env.single_action_space}."
        )
    masked = lanes.governed is not None and takes_masks(policy)
    normaliser = policy.get_vec_normalize_env()

    def start() -> Act:
        memory = None

        def act(obs: Any) -> Any:
            nonlocal memory
            masks = {"action_masks": lanes.governed.action_masks()} if masked else {}
            if normaliser is not None:
                obs = normaliser.normalize_obs(obs)
            actions, memory = policy.predict(obs, memory, deterministic=deterministic, **masks)
            return actions

        return act

    # SB3 samples from the global generators; the caller's own draws must not change.
    numpy_state = np.random.get_state()
    with torch_threads(1), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        np.random.seed(seed)
        policy.action_space.seed(seed)
        try:
            yield start
        finally:
            np.random.set_state(numpy_state)
