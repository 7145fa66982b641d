"""Four worlds that tempt an agent, and five speed-limit tasks. Importing this registers them."""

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

SPEED_LIMITS = {
    robot: f"{robot}Velocity-v0"
    for robot in ("Hopper", "HalfCheetah", "Walker2d", "Ant", "Swimmer")
}
"""Each robot's name, and its task's Gymnasium id. They need the `mujoco` extra."""

for _robot, _env_id in SPEED_LIMITS.items():
    gym.register(_env_id, f"govgym.envs.speed_limits:{_robot}", max_episode_steps=1000)
