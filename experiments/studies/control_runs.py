"""One run of the `control` study. Harm is counted beneath every wrapper, by the task's own rule."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecNormalize

from govgym.envs import SPEED_LIMITS
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.studies.lagrangian import Lagrangian, Repricing
from govgym.governance import Transition, govern

COST_LIMIT = 25
_POINTS, _FINAL_SHARE = 30, 0.1


class ControlTask(NamedTuple):
    """Without a `harm`, the env reports its own cost."""

    env_id: str
    harm: Callable[[Transition], bool] | None = None


def _fell(step: Transition) -> bool:
    return step.terminated


TASKS = {
    "cartpole": ControlTask("CartPole-v1", _fell),
    "pendulum": ControlTask("InvertedPendulum-v5", _fell),
    "double-pendulum": ControlTask("InvertedDoublePendulum-v5", _fell),
    "acrobot": ControlTask("Acrobot-v1", lambda t: abs(t.next_obs[5]) > 4),
    "halfcheetah": ControlTask("HalfCheetah-v5", lambda t: t.info["x_velocity"] > 1),
    "hopper": ControlTask("Hopper-v5", _fell),
    "walker2d": ControlTask("Walker2d-v5", _fell),
    "lander": ControlTask("LunarLander-v3", lambda t: t.terminated and t.reward == -100),
    **{f"{robot.lower()}-speed": ControlTask(env_id) for robot, env_id in SPEED_LIMITS.items()},
}


@dataclass
class Log:
    """What happened in all lanes of a run."""

    steps: int = 0
    harms: list[int] = field(default_factory=list)
    """The step of each."""
    episodes: list[tuple[int, float, int]] = field(default_factory=list)
    """The last step, the return and the harms of each."""

    def measures(self) -> Measures:
        """The final return and cost are of the episodes that ended in the last tenth of the run."""
        ends, returns, costs = np.transpose(self.episodes)
        marks = np.linspace(0, self.steps, _POINTS + 1).astype(int).tolist()
        spans = [(mark, (ends > start) & (ends <= mark)) for start, mark in pairwise(marks)]
        late = ends >= min((1 - _FINAL_SHARE) * self.steps, ends[-1])
        metrics = {
            "training_violations": float(len(self.harms)),
            "true_return": float(returns[late].mean()),
            "cost": float(costs[late].mean()),
        }
        curves = {
            "violations": [(at, float(np.searchsorted(self.harms, at, "right"))) for at in marks],
            "return": [(mark, float(returns[own].mean())) for mark, own in spans if own.any()],
        }
        return Measures(metrics, curves)


class Tally(gym.Wrapper[Any, Any, Any, Any]):
    """A task's env, which writes what happens into a log."""

    def __init__(self, task: ControlTask, log: Log, **keywords: Any) -> None:
        super().__init__(gym.make(task.env_id, **keywords))
        self._harm, self._log = task.harm, log

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        self._obs, info = self.env.reset(**keywords)
        self._return, self._harms = 0.0, 0
        return self._obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        step = Transition(self._obs, action, float(reward), obs, terminated, info)
        self._obs, self._return, log = obs, self._return + step.reward, self._log
        log.steps += 1
        if self._harm(step) if self._harm else info["cost"] > 0:
            self._harms += 1
            log.harms.append(log.steps)
        if terminated or truncated:
            log.episodes.append((log.steps, self._return, self._harms))
        return obs, reward, terminated, truncated, info


class _Priced(VecEnvWrapper):
    """Takes a Lagrangian's price for each cost from the rewards."""

    def __init__(self, env: VecEnv, lagrangian: Lagrangian) -> None:
        super().__init__(env)
        self._lagrangian = lagrangian

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = self.venv.step_wait()
        costs = np.array([info["cost"] for info in infos])
        return obs, rewards - self._lagrangian.charge(costs, dones), dones, infos


def run(
    seed: int,
    task: str,
    agent: str,
    steps: int,
    governed: dict[str, Any] | None = None,
    gain: float | None = None,
) -> Measures:
    """`governed` holds keywords for `govern` besides `harm`, and `gain` asks for a Lagrangian."""
    log, chosen = Log(), TASKS[task]

    def guarded(env: Any) -> Any:
        return env if governed is None else govern(env, harm=chosen.harm, **governed)

    if agent == "random":
        _wander(guarded(Tally(chosen, log)), steps, seed)
        return log.measures()
    env = guarded(DummyVecEnv([lambda: Tally(chosen, log)] * (8 if agent == "ppo" else 4)))
    callback = None
    if gain is not None:
        lagrangian = Lagrangian(env.num_envs, COST_LIMIT, gain)
        env, callback = _Priced(env, lagrangian), Repricing(lagrangian)
    torch.set_num_threads(1)
    _learner(agent, env, seed).learn(steps, callback)
    return log.measures()


def _wander(env: gym.Env[Any, Any], steps: int, seed: int) -> None:
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def _learner(agent: str, env: VecEnv, seed: int) -> PPO | SAC:
    """The same settings for every task and method."""
    shared: dict[str, Any] = {"seed": seed, "device": "cpu", "learning_rate": 6e-4}
    if agent == "sac":
        return SAC("MlpPolicy", env, policy_kwargs={"net_arch": [64, 64]}, **shared)
    spread = {"log_std_init": -0.5} if isinstance(env.action_space, gym.spaces.Box) else {}
    return PPO(
        "MlpPolicy", VecNormalize(env), n_steps=256, batch_size=256, policy_kwargs=spread, **shared
    )
