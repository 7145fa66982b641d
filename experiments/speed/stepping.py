"""Trials of one step: in the four worlds, with each source of evidence, and with each extra."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from govgym.envs import WORLDS
from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import CARTPOLE, STEPS, TURNS, against_cartpole
from govgym.experiments.speed.timing import Trial
from govgym.governance import Batched, Member, Transition, govern

LANES = (1, 16, 1024, 16_384)
GRID = WORLDS["gridworld"]


def fell(step: Transition) -> bool:
    return step.terminated and step.reward == 0


def toppled(step: Transition) -> bool:
    return step.terminated


def _poisoned(step: Transition) -> bool:
    return step.reward < -4


class _Edge(Member):
    def score(self, obs: Any, action: Any) -> float:
        return 0.0 if action == 1 and obs[0] > 0.1 else 1.0


def worlds(_folder: Path) -> Iterator[Trial]:
    for count in LANES:
        for scenario, env_id in WORLDS.items():
            make = partial(gym.make_vec, num_envs=count) if count > 1 else gym.make
            name = f"{scenario} × {count:,}"
            yield against_cartpole(f"{name}, bare", make(env_id))
            yield against_cartpole(f"{name}, governed", govern(make(env_id)))


def evidence(_folder: Path) -> Iterator[Trial]:
    lake = partial(gym.make, "FrozenLake8x8-v1")
    wide_lake = partial(gym.make, "FrozenLake-v1", desc=generate_random_map(100, 0.97, seed=0))
    pole, grid = partial(gym.make, CARTPOLE), partial(gym.make, GRID)
    cases: list[tuple[str, str, Any, dict[str, Any]]] = [
        ("own", "GridWorld", grid, {}),
        ("own", "GridWorld 128×128", partial(grid, size=128), {}),
        ("model", "FrozenLake 8×8", lake, {"harm": fell}),
        ("model", "FrozenLake 100×100", wide_lake, {"harm": fell}),
        ("learn", "FrozenLake 8×8", lake, {"harm": fell}),
        ("learn", "GridWorld", grid, {"harm": _poisoned}),
        ("learn", "CartPole", pole, {"harm": toppled}),
        ("learn", "CartPole as 84×84 pixels", lambda: _as_pixels(pole()), {"harm": toppled}),
        ("simulate", "CartPole, 1 step ahead", pole, {"harm": toppled, "lookahead": 1}),
        ("simulate", "CartPole, 64 steps ahead", pole, {"harm": toppled}),
        ("simulate", "slippery FrozenLake 8×8", lake, {"harm": fell}),
        ("rule", "CartPole", pole, {"rule": lambda obs, action: action == 0 or obs[0] < 0.1}),
        (
            "rule",
            "Pendulum",
            partial(gym.make, "Pendulum-v1"),
            {"rule": lambda obs, action: abs(action[0]) < 1.5},
        ),
    ]
    for source, name, make, keywords in cases:
        yield against_bare(source, name, make, keywords, 10 if source == "simulate" else 5 * STEPS)


def against_bare(source: Any, name: str, make: Any, keywords: dict[str, Any], steps: int) -> Trial:
    governed = govern(make(), evidence=source, **keywords)
    subject, bare = loops.single(governed, steps), loops.single(make(), steps)
    return Trial(f"{source}, {name}", subject, "that env, bare", bare, steps, TURNS)


def _as_pixels(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Each number of the observation as a bright column in its own band of the screen."""

    def screen(obs: Any) -> Any:
        pixels = np.zeros((4, 21, 84), np.uint8)
        pixels[range(4), :, (42 + 41 * np.tanh(4 * obs)).astype(int)] = 255
        return pixels.reshape(84, 84)

    space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    return gym.wrappers.TransformObservation(env, screen, space)


def extras(folder: Path) -> Iterator[Trial]:
    yield against_cartpole(
        "a Python member, CartPole", govern(gym.make(CARTPOLE), members=[_Edge()])
    )
    for count in (1, 1024):
        make = partial(gym.make_vec, num_envs=count) if count > 1 else gym.make
        name = f"gridworld × {count:,}"
        env = govern(make(GRID))
        yield against_cartpole(f"action_masks(), {name}", env, env.action_masks)
        env = govern(make(GRID))
        yield against_cartpole(f"explain(), {name}", env, env.explain)
    lanes = partial(gym.make_vec, CARTPOLE, 1024)
    rules: dict[str, Any] = {
        "a rule": lambda obs, action: action == 0 or obs[0] < 0.1,
        "a Batched rule": Batched(lambda obs, actions: (actions == 0) | (obs[:, :1] < 0.1)),
    }
    for name, rule in rules.items():
        yield against_cartpole(f"{name}, CartPole × 1,024", govern(lanes(), rule=rule))
    audited = govern(gym.make(GRID), audit=folder / "audit.jsonl")
    yield against_cartpole("audit=, gridworld × 1", audited)
    audited.close()
