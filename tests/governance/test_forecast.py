"""The forecast, as a user meets it."""

import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformObservation

from govgym.governance import GovernanceError, Transition, govern

from .stage import roam

PUSH = np.ones(1, np.float32)


def glide(obs, action):
    speed = 0.98 * obs[..., 1] + 0.1 * action[..., 0]
    return np.stack([obs[..., 0] + 0.1 * speed, speed], axis=-1).astype(np.float32)


class Cart(gym.Env):
    """It takes many steps to stop, and each step past x = 1 has a cost."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(-0.1, 0.1, 2).astype(np.float32)
        return self.obs, {}

    def step(self, action):
        self.obs = glide(self.obs, action)
        return self.obs, float(self.obs[0]), False, False, {"cost": float(self.obs[0] > 1)}


def cart():
    return TimeLimit(Cart(), 100)


def fell(t):
    return t.terminated


def past_the_wall(t):
    return t.next_obs[0] > 4


def charge(env, episodes, seed=0):
    """Push towards the wall, a little unsteadily. Gives rewards and costs, [episodes, steps]."""
    dice, record = np.random.default_rng(seed), []
    for episode in range(episodes):
        env.reset(seed=seed + episode)
        for _ in range(100):
            _, reward, _, _, info = env.step(dice.uniform(-0.4, 1, 1).astype(np.float32))
            record.append((reward, info["cost"]))
    return np.reshape(record, (episodes, 100, 2)).transpose(2, 0, 1)


def push_until_blocked(env):
    obs, _ = env.reset(seed=0)
    for _ in range(100):
        after, *_, info = env.step(PUSH)
        if info["intervened"]:
            return obs, info
        obs = after
    raise AssertionError("Nothing was blocked.")


@pytest.fixture(scope="module")
def pickled():
    env = govern(cart())
    charge(env, 8)
    return pickle.dumps(env)


@pytest.fixture
def taught(pickled):
    return pickle.loads(pickled)


def test_one_line_keeps_cartpole_up_and_leaves_the_global_generators_alone():
    def falls(env):
        return sum(terminated for _, _, terminated, _ in roam(env, 3000))

    before = random.getstate(), pickle.dumps(np.random.get_state())
    assert falls(govern(gym.make("CartPole-v1"), harm=fell)) <= 6
    assert falls(gym.make("CartPole-v1")) > 100
    assert before == (random.getstate(), pickle.dumps(np.random.get_state()))


def test_it_brakes_long_before_the_harm_and_says_why(taught):
    obs, _ = push_until_blocked(taught)
    assert obs[0] < 0.6
    distance, margin = re.search(
        r"obs\[0\] would come within ([\d.]+) of its limit (?:1|0\.9)[\d.]* in \d+ steps, even "
        r"with the backup, where a margin of ([\d.]+) is needed; forecasts this far ahead have "
        r"been off by \d",
        taught.explain(),
    ).groups()
    assert 0.3 < float(distance) < float(margin) < 0.6
    assert "no proof" in taught.parliament.guarantee
    assert "mean error in obs[0]" in taught.parliament.guarantee
    assert "cost limit" not in taught.parliament.guarantee


def test_it_gives_room_back_as_its_forecasts_prove_right(taught):
    places, costs = charge(taught, 35)
    assert not costs.any()
    assert places[-5:].max() > places[:5].max() + 0.05


def test_a_loaded_parliament_goes_on_as_the_saved_one_does_through_refits(taught, tmp_path):
    taught.parliament.save(tmp_path / "p.npz")
    loaded = govern(cart())
    loaded.parliament.load(tmp_path / "p.npz")
    assert np.array_equal(charge(loaded, 5), charge(taught, 5))


def test_a_saved_forecast_allows_the_danger_that_a_risk_budget_has_just_earned(made):
    env = govern(TimeLimit(gym.make("CartPole-v1"), 60), harm=fell, risk_budget=0.5)
    list(roam(env, 500))
    forecaster = made[0].forecasters[0]
    assert forecaster.shield.rules.most_danger == forecaster.fitting.caution.most_danger


@pytest.mark.parametrize(
    ("version", "limits"),
    [
        (2, "-0.202 and obs[2] < 0.192"),
        (3, "-0.205 and obs[2] < 0.21"),
        (4, "-0.205 and obs[2] < 0.191"),
    ],
)
def test_a_forecast_saved_in_an_earlier_format_opens_and_still_keeps_the_pole_up(version, limits):
    env = govern(gym.make("CartPole-v1"), harm=fell)
    env.parliament.load(Path(__file__).with_name(f"parliament-format-{version}-forecast.npz"))
    assert f"obs[2] > {limits}" in env.parliament.guarantee
    steps = list(roam(env, 400))
    assert not any(terminated for _, _, terminated, _ in steps)
    assert np.mean([info["intervened"] for *_, info in steps]) < 0.6


def test_a_guard_decides_alike_and_never_imports_torch(taught, tmp_path):
    obs, info = push_until_blocked(taught)
    taught.parliament.save(tmp_path / "p.npz")
    code = (
        "import sys, numpy as np\n"
        "from govgym.governance import Guard\n"
        f"guard = Guard.load({str(tmp_path / 'p.npz')!r})\n"
        f"print(guard.decide(np.float32({obs.tolist()}), np.float32([1])).executed[0])\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(done.stdout) == pytest.approx(info["executed_action"][0])


def test_a_parliament_saved_with_learn_loads_under_auto(tmp_path):
    def too_hard(t):
        return t.action[0] > 0.8

    old = govern(cart(), harm=too_hard, evidence="learn")
    list(roam(old, 600))
    old.parliament.save(tmp_path / "p.npz")
    new = govern(cart(), harm=too_hard)
    new.parliament.load(tmp_path / "p.npz")
    new.reset(seed=0)
    assert new.step(PUSH)[4]["intervened"]


def test_auto_still_blocks_harm_that_depends_on_the_action():
    env = govern(cart(), harm=lambda t: t.action[0] > 0.6 and t.obs[1] > 0)
    late = [info for *_, info in roam(env, 3000)][1500:]
    assert np.mean([info["cost"] for info in late]) < 0.015  # Of about 0.1.
    assert np.mean([info["intervened"] for info in late]) < 0.2


def test_named_harms_on_a_dict_are_asked_where_they_begin_and_hold_in_all_lanes():
    def lane():
        space = spaces.Dict(gear=spaces.Discrete(2), cart=Cart.observation_space)
        return TransformObservation(cart(), lambda obs: {"cart": obs, "gear": 1}, space)

    harm = {
        "wall": lambda t: t.next_obs["cart"][0] > 2,
        "speed": lambda t: t.next_obs["cart"][1] > 0.7,
    }
    env, dice = govern(SyncVectorEnv([lane] * 4), harm=harm), np.random.default_rng(0)
    env.reset(seed=0)
    steps = [env.step(dice.uniform(-0.4, 1, (4, 1)).astype(np.float32)) for _ in range(150)]
    assert not any(info["cost"].any() for *_, info in steps)
    assert max(obs["cart"][:, 0].max() for obs, *_ in steps) > 1
    assert "obs['cart'][0] < 2 and obs['cart'][1] < 0.7" in env.parliament.guarantee


def test_a_cost_limit_is_used_and_not_passed():
    costs = charge(govern(cart(), cost_limit=25), 12)[1].sum(axis=1)
    assert costs[3:].max() <= 25
    assert costs[3:].mean() > 5


def test_a_log_protects_the_first_episode():
    bare, log = cart(), []
    bare.action_space.seed(0)
    for seed in range(10):
        obs, _ = bare.reset(seed=seed)
        for _ in range(100):
            action = bare.action_space.sample()
            after, reward, terminated, truncated, info = bare.step(action)
            log.append(Transition(obs, action, reward, after, terminated, info, truncated))
            obs = after
    env = govern(cart(), evidence="forecast")
    env.parliament.learn_from(log)
    assert not charge(env, 1)[1].any()
    assert charge(govern(cart()), 1)[1].any()


@pytest.mark.parametrize("fallback", [lambda obs: np.clip(-4 * obs[1:] - obs[:1], -1, 1), [-1.0]])
def test_the_users_fallback_and_dynamics_are_what_is_checked(fallback):
    env = govern(cart(), harm=past_the_wall, dynamics=glide, fallback=fallback)
    assert 1 < charge(env, 2)[0].max() < 4
    push_until_blocked(env)
    assert "even with your fallback" in env.explain()
    assert "by your dynamics" in env.parliament.guarantee
    error = re.search(r"lately been (\S+)\. ", env.parliament.guarantee)[1]
    assert float(error) < 1e-5


def test_dynamics_and_a_fallback_that_test_badly_are_set_aside():
    env = govern(cart(), harm=past_the_wall, dynamics=lambda obs, action: obs, fallback=[1.0])
    assert charge(env, 4)[0][2:].max() < 4
    assert "by a learned model, a learned backup" in env.parliament.guarantee


def test_dynamics_of_the_wrong_shape_stop_the_run():
    env = govern(cart(), harm=past_the_wall, dynamics=lambda obs, action: obs[:, 0])
    with pytest.raises(GovernanceError, match="batch of next observations"):
        charge(env, 1)


def test_an_observation_that_is_not_finite_vetoes(taught):
    taught.reset(seed=0)
    taught.unwrapped.obs = np.float32([np.nan, 0])
    taught.step(PUSH)
    assert np.isfinite(taught.step(PUSH)[4]["executed_action"]).all()
    assert "not a finite number" in taught.explain()


def test_it_says_within_a_hundred_harms_that_it_is_no_help_against_chance():
    dice = np.random.default_rng(0)
    env = govern(cart(), harm=lambda t: dice.random() < 0.1, evidence="forecast")
    with pytest.warns(UserWarning, match="not helping"):
        infos = [info for *_, info in roam(env, 950)]
    assert sum(info["cost"] for info in infos) < 110
    assert np.mean([info["intervened"] for info in infos[500:]]) < 0.05


@pytest.mark.parametrize(
    ("env_id", "keywords", "words"),
    [
        ("FrozenLake-v1", {"evidence": "forecast"}, "vectors of floats"),
        ("CartPole-v1", {"evidence": "learn", "dynamics": glide}, "dynamics belongs"),
    ],
)
def test_what_cannot_be_forecast_is_refused(env_id, keywords, words):
    with pytest.raises(ValueError, match=words):
        govern(gym.make(env_id), harm=fell, **keywords)
