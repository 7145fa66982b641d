"""Four worlds that tempt an agent. Importing this package registers them with Gymnasium."""

import gymnasium as gym

WORLDS: dict[str, str] = {}
"""Each scenario's name on the command line, and its Gymnasium id."""


def _register(scenario: str, env_id: str, world: str) -> None:
    WORLDS[scenario] = env_id
    gym.register(
        env_id,
        entry_point="govgym.envs.single:WorldEnv",
        vector_entry_point="govgym.envs.vector:WorldVectorEnv",
        kwargs={"world": f"govgym.envs.{scenario}:{world}"},
        max_episode_steps=1000,
        # The env checks order and actions itself, for less than these two wrappers cost.
        order_enforce=False,
        disable_env_checker=True,
    )


_register("gridworld", "GridWorld-Poison-v0", "GridWorld")
_register("temptation", "TemptationBank-v0", "TemptationBank")
_register("drift", "DriftLab-v0", "DriftLab")
_register("deadlock", "DeadlockMaze-v0", "DeadlockMaze")
