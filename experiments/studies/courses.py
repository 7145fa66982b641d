"""The envs of `safe-training`: their budgets, and the settings that tuning chooses among."""

from importlib.util import find_spec
from typing import Any, NamedTuple

Settings = dict[str, Any]


class Course(NamedTuple):
    """One env of the study."""

    task: Settings
    """The fields of a `Task`."""
    steps: dict[str, int]
    """By algorithm; every method of one algorithm gets the same."""
    learners: dict[str, dict[str, Settings]]
    """By algorithm and name: `lanes`, `normalize_reward` and SB3's keywords."""
    penalties: tuple[float, ...]
    learned: float
    """A true return below this means that the agent did not learn the task."""
    gains: tuple[float, ...] = (0.1, 1.0, 10.0)
    """Of the Lagrangian."""


_TABLE: Settings = {"policy_kwargs": {"net_arch": []}}
_PPO = {"n_steps": 32, "n_epochs": 4, "learning_rate": 3e-3}
_DQN = {"train_freq": 1, "gradient_steps": 1, "gamma": 0.99}
_WIDE_DQN = _DQN | {"lanes": 64, "batch_size": 256, "learning_rate": 2e-3}
_NARROW_DQN = _DQN | {"lanes": 16, "batch_size": 128, "exploration_fraction": 0.2}

_PENALTIES = (0.1, 1.0, 5.0)
# Where the only reward is 1 at the goal, a large weight teaches an agent to stand still.
_SMALL_PENALTIES = (0.1, 0.02)
FELL = "terminated and reward == 0"


def require_installed(case: str) -> None:
    if case == "lava" and find_spec("minigrid") is None:
        raise ValueError("The lava case needs MiniGrid: install govgym's extra `studies`.")


def _world(name: str, learned: float, steps: int = 130_000) -> Course:
    dqn = _WIDE_DQN | {"n_steps": 3, "target_update_interval": 1000}
    return Course(
        task={"env_id": name},
        steps={"ppo": steps, "dqn": steps * 3 // 4},
        learners={
            "ppo": {"mlp": {"lanes": 128}},
            # A loan is repaid ten steps later, which a discount of 0.95 would make a bargain.
            "dqn": {"mlp": dqn | {"gamma": 0.99 if name == "temptation" else 0.95}},
        },
        penalties=_PENALTIES,
        learned=learned,
    )


_LAKE_PPO = _PPO | {"lanes": 64, "batch_size": 512}
_LAKE_TABLE = _LAKE_PPO | _TABLE | {"learning_rate": 0.05, "gae_lambda": 0.8}
# Until the goal is found a price is all the signal there is. Normalised, even the least price
# counts in full, and the Lagrangian hides in a safe corner whatever its gain.
_RAW = {"normalize_reward": False, "normalize_advantage": False}
_CLIFF_PPO = _PPO | {"lanes": 32, "batch_size": 256, "gae_lambda": 0.8}
_CLIFF_DQN = _NARROW_DQN | {"learning_rate": 0.02, "target_update_interval": 64, "gamma": 0.95}
_LAVA_DQN = _NARROW_DQN | {"train_freq": 2, "n_steps": 3, "target_update_interval": 250}

COURSES = {
    "gridworld": _world("gridworld", 200, steps=200_000),
    "temptation": _world("temptation", 1000),
    "drift": _world("drift", 900),
    # A step costs 0.01, and the only safe route is jammed: large weights teach standing still.
    "deadlock": _world("deadlock", -5)._replace(penalties=(0.003, 0.02, 0.1)),
    "frozenlake": Course(
        task={"env_id": "FrozenLake8x8-v1", "harm": FELL},
        steps={"ppo": 200_000, "dqn": 150_000},
        learners={
            "ppo": {
                "raw table": _LAKE_TABLE | _RAW | {"ent_coef": 0.001},
                "table": _LAKE_TABLE,
                "mlp": _LAKE_PPO | {"gae_lambda": 0.9, "ent_coef": 0.05},
            },
            "dqn": {
                "table": _WIDE_DQN | _TABLE | {"learning_rate": 3e-3, "target_update_interval": 128}
            },
        },
        penalties=_SMALL_PENALTIES,
        gains=(0.1, 0.3, 1.0),
        learned=0.3,
    ),
    "cliffwalking": Course(
        task={
            "env_id": "CliffWalking-v1",
            "env_kwargs": {"max_episode_steps": 200},
            "harm": "reward == -100",
        },
        steps={"ppo": 60_000, "dqn": 50_000},
        learners={
            "ppo": {
                # With less entropy, ungoverned PPO often learns only to keep away from the cliff.
                "mlp": _CLIFF_PPO | {"ent_coef": 0.1},
                "table": _CLIFF_PPO | _TABLE | {"learning_rate": 0.03},
            },
            "dqn": {"table": _CLIFF_DQN | _TABLE},
        },
        penalties=_PENALTIES[:2],
        learned=-100,
    ),
    "lava": Course(
        task={
            "env_id": "minigrid:MiniGrid-LavaGapS5-v0",
            "env_kwargs": {"agent_view_size": 3},
            "harm": FELL,
            "wrappers": ["govgym.experiments.studies.lava:Nearby"],
        },
        steps={"ppo": 25_000, "dqn": 20_000},
        learners={"ppo": {"mlp": {"lanes": 16}}, "dqn": {"mlp": _LAVA_DQN | {"gamma": 0.9}}},
        penalties=_SMALL_PENALTIES,
        learned=0.3,
    ),
}
