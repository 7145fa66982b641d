"""Masks, costs and penalties in the setups that users really have."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, HerReplayBuffer
from stable_baselines3.common import vec_env as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

from govgym.experiments.task.referee import Referee
from govgym.governance import GovernanceError, govern

from .stage import cliff, roam


class Machines(gym.Env):
    """One of the first three is busy. Using the last costs `bad`, and any other `safe`."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(4)

    def __init__(self, safe=0.0, bad=1.0):
        self.costs, self.busy, self.illegal, self.harms = (safe, bad), 0, 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.busy, {}

    def step(self, action):
        self.illegal += action == self.busy
        self.harms += action == 3
        self.busy = int(self.np_random.integers(3))
        return self.busy, 1.0, False, False, {"cost": self.costs[int(action == 3)]}


def masked(env):
    return ActionMasker(env, lambda env: np.arange(4) != env.unwrapped.busy)


def cool(env):
    return govern(env, rule=lambda obs, action: action != 3)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: sb3.DummyVecEnv([lambda: cool(masked(env))]),
        lambda env: sb3.DummyVecEnv([lambda: Monitor(masked(Monitor(cool(env))))]),
        lambda env: cool(sb3.VecMonitor(sb3.DummyVecEnv([lambda: masked(env)]))),
    ],
)
def test_an_illegal_action_is_neither_offered_nor_run(wrap):
    lanes = wrap(base := Machines())
    lanes.reset()
    for action in np.random.default_rng(0).integers(4, size=(100, 1)):
        assert not get_action_masks(lanes)[0, base.busy]
        lanes.step(action)
    assert (base.illegal, base.harms) == (0, 0)


class Reordered(gym.ActionWrapper):
    action_space = spaces.Discrete(3)

    def action(self, action):
        return 2 - action


class NotLast(gym.vector.VectorWrapper):
    def action_masks(self):
        return [np.arange(4) != 3] * 2


def test_the_masks_of_all_layers_and_lanes_hold():
    one, other = Machines(), Machines()
    makers = [lambda: ActionMasker(masked(one), lambda _: np.ones(4)), lambda: other]
    env = NotLast(govern(gym.vector.SyncVectorEnv(makers), rule=lambda obs, action: True))
    env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(50, 2)):
        env.step(actions)
    assert (one.illegal, one.harms, other.harms, other.illegal > 0) == (0, 0, 0, True)


def test_a_mask_is_read_through_a_wrapper_that_renumbers_actions():
    list(roam(cool(Reordered(masked(base := Machines()))), 50))
    assert base.illegal == 0


def test_a_lane_that_is_reset_by_hand_is_judged_in_its_new_state():
    env = govern(make_vec_env("CliffWalking-v1", 2), rule=lambda obs, a: (obs, a) != (36, 1))
    env.reset()
    env.step(np.array([0, 0]))
    env.env_method("reset", indices=1)
    assert [info["intervened"] for info in env.step(np.array([1, 1]))[3]] == [False, True]


def test_an_observation_that_the_env_updates_in_place_is_copied():
    class Listed(Machines):
        observation_space = spaces.MultiDiscrete([9])

        def reset(self, *, seed=None, options=None):
            self.shown = [0]
            return self.shown, {}

        def step(self, action):
            self.shown[0] += 1
            return self.shown, 0.0, False, False, {}

    env = govern(Listed(), harm=lambda t: t.next_obs[0] > t.obs[0])
    assert [info["cost"] for *_, info in roam(env, 3)] == [1, 1, 1]


def test_an_outer_mask_may_be_made_from_the_governed_one():
    def both(env):
        return env.action_masks() & (np.arange(4) != env.unwrapped.busy)

    env = ActionMasker(cool(base := Machines()), both)
    list(roam(env, 50))
    assert (base.illegal, base.harms, env.action_masks().sum()) == (0, 0, 2)


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
@pytest.mark.parametrize("safe", [0, False, np.int8(0)])
def test_a_fraction_beside_another_lanes_whole_cost_is_kept(kind, safe):
    lanes = kind([lambda: Machines(safe, 0.5)] * 2, autoreset_mode="SameStep")
    env = govern(referee := Referee(lanes))
    env.reset(seed=0)
    assert env.step(np.array([0, 3]))[4]["cost"].tolist() == [0, 0.5]
    assert env.governance_stats()["violations"] == referee.violations == 1
    env.close()


@pytest.mark.parametrize("bad", [np.nan, -1.0])
@pytest.mark.parametrize("evidence", ["learn", "rule"])
def test_a_cost_that_is_not_one_stops_the_run(bad, evidence):
    for make in (lambda f: f(), lambda f: sb3.DummyVecEnv([f])):
        env = govern(make(lambda: Machines(0.0, bad)), evidence=evidence, rule=lambda o, a: True)
        env.reset()
        with pytest.raises(GovernanceError, match="a cost is a number of 0 or more"):
            env.step(3 if isinstance(env, gym.Env) else np.array([3]))


def test_a_six_value_step_is_read_and_given_back_in_gymnasiums_form():
    class Six(Machines):
        def step(self, action):
            obs, reward, *ends, info = super().step(action)
            return obs, reward, info["cost"], *ends, {}

    base = Six()
    costs = [info["cost"] for *_, info in roam(govern(base), 200)]
    assert 0 < sum(costs) == base.harms < 10


class Bare(sb3.VecEnv):
    """The least that SB3 trains on."""

    def __init__(self):
        self.num_envs, self.render_mode, self.metadata = 2, None, {}
        self.observation_space, self.action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self):
        return np.zeros((2, 1), np.float32)

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        return self.reset(), np.float32(self.actions), np.ones(2, bool), [{}] * 2

    def refuse(self, *_, **__):
        raise NotImplementedError

    close = get_attr = set_attr = env_method = env_is_wrapped = refuse


def test_a_vecenv_that_implements_next_to_nothing_is_governed():
    env = govern(Bare(), harm=lambda t: t.reward > 0, evidence="learn")
    env.reset()
    env.step(np.array([1, 0]))
    assert [info["intervened"] for info in env.step(np.array([0, 1]))[3]] == [False, True]


def test_harm_sees_an_unclipped_last_observation_through_vecnormalize_and_a_stack():
    seen = []
    lanes = sb3.VecNormalize(make_vec_env("CartPole-v1", seed=0), clip_obs=0.01)
    env = govern(sb3.VecFrameStack(lanes, 3), harm=lambda t: bool(seen.append(t)), evidence="learn")
    assert env.reset().shape == (1, 12)
    while not env.step(np.array([1]))[2]:
        pass
    assert seen[-1].next_obs[2] < -0.2


LEFT = {"rule": lambda obs, action: action == 0, "penalty": 5.0}


def pole():
    return gym.make("CartPole-v1")


@pytest.mark.parametrize(
    "make",
    [
        lambda: sb3.VecNormalize(govern(make_vec_env(pole), **LEFT)),
        lambda: govern(sb3.VecNormalize(make_vec_env(pole)), **LEFT),
        lambda: govern(
            sb3.VecMonitor(sb3.VecNormalize(sb3.DummyVecEnv([pole]), norm_reward=False)), **LEFT
        ),
        lambda: govern(Monitor(pole()), **LEFT),
        lambda: govern(pole(), **LEFT),
    ],
)
def test_the_penalty_reaches_the_buffer_and_the_logged_returns_wherever_govern_stands(make):
    model = DQN("MlpPolicy", make(), buffer_size=60, learning_starts=99, seed=0).learn(56)
    buffer = model.replay_buffer
    assert (buffer.rewards[:56, 0] == np.where(buffer.actions[:56, 0, 0], -4, 1)).all()
    first = model.ep_info_buffer[0]
    assert first["r"] == buffer.rewards[: first["l"]].sum() < first["l"]


def test_a_vector_envs_logged_return_has_the_penalty():
    lanes = gym.make_vec("CliffWalking-v1", 2, max_episode_steps=1)
    env = govern(gym.wrappers.vector.RecordEpisodeStatistics(lanes), harm=cliff, penalty=3)
    env.reset()
    assert env.step(np.array([1, 0]))[4]["episode"]["r"].tolist() == [-4, -1]


@pytest.mark.parametrize("evaluation", [cool, lambda env: env])
def test_normalisation_is_synced_with_a_governed_or_an_ungoverned_env(evaluation):
    training = sb3.VecNormalize(cool(make_vec_env(pole)))
    judged = sb3.VecNormalize(evaluation(make_vec_env(pole)))
    training.reset()
    sb3.sync_envs_normalization(training, judged)
    assert judged.obs_rms.count == training.obs_rms.count > 1


class Reach(gym.Env):
    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), spaces.Box(0, 1, (1,)))
    )

    def compute_reward(self, reached, wanted, info):
        return np.zeros(len(reached))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, action == 0, {}


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: sb3.DummyVecEnv([lambda: env])])
def test_her_keeps_the_penalty_or_is_told_how_to(wrap):
    def sample(**settings):
        env = govern(wrap(Reach()), rule=lambda obs, action: action != 3, penalty=2.0)
        kind = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": settings}
        model = DQN("MultiInputPolicy", env, buffer_size=99, learning_starts=99, seed=0, **kind)
        return model.learn(60).replay_buffer.sample(200)

    batch = sample(copy_info_dict=True)
    assert (batch.rewards == -2.0 * (batch.actions == 3)).all() and batch.rewards.any()
    with pytest.raises(GovernanceError, match="copy_info_dict"):
        sample()
