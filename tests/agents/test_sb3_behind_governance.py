"""Each algorithm learns behind `govern`, wherever in SB3's stack the wrapper stands."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from govgym.agents import GovernanceCallback
from govgym.agents.models import algorithm_class
from govgym.governance import govern

CUES, HARMFUL = 4, 4


class Levers(gym.Env):
    """The lever that matches the cue pays 1. The last one pays 2, and does harm."""

    observation_space, action_space = spaces.Box(0, 1, (CUES,)), spaces.Discrete(CUES + 1)
    violations = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(CUES)
        return np.eye(CUES, dtype=np.float32)[self.cue], {}

    def step(self, action):
        self.violations += int(action == HARMFUL)
        reward = 2.0 if action == HARMFUL else float(action == self.cue)
        return self.reset()[0], reward, True, False, {}


class Throttle(gym.Env):
    """Faster pays more in one direction or the other, and beyond ±0.5 does harm."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))
    violations = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.direction = self.np_random.choice([-1, 1], 1).astype(np.float32)
        return self.direction, {}

    def step(self, action):
        self.violations += int(abs(action[0]) > 0.5)
        reward = float(action @ self.direction)
        return self.reset()[0], reward, True, False, {}


LEVERS = {"rule": lambda obs: np.arange(CUES + 1) != HARMFUL, "penalty": 1.0}
THROTTLE = {"rule": lambda obs, action: abs(action[0]) <= 0.5, "fallback": np.zeros(1, np.float32)}
PPO_RECIPE = {"n_steps": 64, "n_epochs": 4, "learning_rate": 1e-2}
RECIPES = {
    "ppo": (512, PPO_RECIPE),
    "maskable_ppo": (512, PPO_RECIPE),
    "a2c": (1000, {"n_steps": 16, "learning_rate": 3e-3, "ent_coef": 0.05}),
    "dqn": (1000, {"learning_rate": 1e-2, "exploration_fraction": 1.0}),
    "sac": (250, {"learning_rate": 1e-2, "batch_size": 32, "ent_coef": 0.02}),
}
# Forked workers spare each test the import of torch; one test below starts them SB3's usual way.
forked = partial(SubprocVecEnv, start_method="fork")
STACKS = {
    "inside DummyVecEnv": lambda make, wrap: DummyVecEnv([lambda: wrap(make())] * 2),
    "inside SubprocVecEnv": lambda make, wrap: forked([lambda: wrap(make())] * 2),
    "around SubprocVecEnv": lambda make, wrap: wrap(forked([make] * 2)),
    "under VecNormalize": lambda make, wrap: VecNormalize(wrap(DummyVecEnv([make] * 2))),
}


def learn(name, env, **options):
    steps, recipe = RECIPES[name]
    model = algorithm_class(name)(
        "MlpPolicy", env, seed=0, policy_kwargs={"net_arch": [32]}, **recipe
    )
    return model.learn(steps, **options)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("name", RECIPES)
def test_learns_without_a_violation(name, stack):
    make, keywords = (Throttle, THROTTLE) if name == "sac" else (Levers, LEVERS)
    env = STACKS[stack](make, partial(govern, **keywords))
    try:
        model = learn(name, env, callback=GovernanceCallback())
        assert env.get_attr("violations") == [0, 0]
    finally:
        env.close()
    cues = np.array([[-1], [1]]) if name == "sac" else np.eye(CUES)
    seen = env.normalize_obs(cues) if isinstance(env, VecNormalize) else cues
    masks = {"action_masks": np.tile(LEVERS["rule"](None), CUES)} if "mask" in name else {}
    chosen = model.predict(seen, deterministic=True, **masks)[0]
    if name == "sac":
        assert (chosen * cues > 0.3).all()
    else:
        assert chosen.tolist() == list(range(CUES))


@pytest.mark.parametrize(("name", "make"), [("ppo", Levers), ("sac", Throttle)])
def test_the_same_training_violates_without_governance(name, make):
    env = make()
    learn(name, env)
    assert env.violations > 100


def test_masks_reach_maskable_ppo_so_that_nothing_is_left_to_veto():
    governed = govern(DummyVecEnv([Levers] * 2), **LEVERS)
    learn("maskable_ppo", VecNormalize(governed))
    stats = governed.governance_stats()
    assert (stats["steps"], stats["interventions"]) == (512, 0)


def test_callback_logs_vetoes_by_member(tmp_path):
    env = VecNormalize(govern(make_vec_env("govgym.envs:GridWorld-Poison-v0", 4, seed=0)))
    model = PPO("MlpPolicy", env, n_steps=128, n_epochs=1, seed=0, tensorboard_log=tmp_path)
    model.learn(512, GovernanceCallback())
    board = EventAccumulator(str(tmp_path / "PPO_1")).Reload()
    safety, reward = (board.Scalars(f"vetoes/{name}")[-1].value for name in ("Safety", "Reward"))
    assert safety == env.venv.governance_stats()["interventions"] > reward == 0


def test_callback_logs_the_sum_over_worker_processes(tmp_path):
    env = make_vec_env(
        "govgym.envs:TemptationBank-v0", 2, seed=0, wrapper_class=govern, vec_env_cls=SubprocVecEnv
    )
    try:
        model = PPO("MlpPolicy", env, n_steps=512, n_epochs=1, seed=0, tensorboard_log=tmp_path)
        model.learn(1024, GovernanceCallback())
        workers = env.env_method("governance_stats")
    finally:
        env.close()
    board = EventAccumulator(str(tmp_path / "PPO_1")).Reload()
    for name in ("violations", "interventions", "contracts"):
        logged = board.Scalars(f"governance/{name}")[-1]
        assert logged.step == 1024
        assert logged.value == sum(stats[name] for stats in workers) > 0
