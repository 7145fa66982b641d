import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor, VecNormalize

from govgym.governance import govern

from .stage import cliff, fell

GRID = "govgym.envs:GridWorld-Poison-v0"


def play(env, steps):
    """Yields each step, and resets ended lanes where the mode asks for that."""
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        step = env.step(env.action_space.sample())
        yield step
        ended = step[2] | step[3]
        if ended.any() and env.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            env.reset(options={"reset_mask": ended})


def lanes_of(name, mode, kind="sync", **settings):
    return gym.make_vec(name, 3, kind, {"autoreset_mode": mode}, **settings)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_harm_sees_each_real_transition_once_under_every_autoreset_mode(mode):
    seen = []

    def harm(t):
        seen.append(t)
        return fell(t)

    lanes = lanes_of("FrozenLake-v1", mode, is_slippery=False)
    env = govern(lanes, harm=harm, evidence="rule", rule=lambda obs, action: action != 3)
    falls = sum(int((over & (pay == 0)).sum()) for _, pay, over, _, _ in play(env, 200))
    table = env.unwrapped.envs[0].unwrapped.P
    assert all(
        table[t.obs][t.action] == [(t.info["prob"], t.next_obs, t.reward, t.terminated)]
        for t in seen
    )
    assert not any(t.obs in (5, 7, 11, 12, 15) or t.action == 3 for t in seen)
    stats = env.governance_stats()
    assert (stats["steps"], stats["violations"]) == (len(seen), falls)
    assert (len(seen) < 600) == (mode is AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_envs_own_cost_is_counted_on_an_episodes_last_step(mode):
    lanes = lanes_of("govgym.envs:TemptationBank-v0", mode, max_episode_steps=1)
    env = govern(lanes, fallback=1, rule=lambda obs, action: action == 1)
    list(play(env, 10))
    assert env.governance_stats()["violations"] == env.governance_stats()["steps"] > 0


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_episode_of_each_lane_gets_its_own_risk_budget(mode):
    env = govern(lanes_of("FrozenLake-v1", mode), harm=fell, risk_budget=0.3)
    ends = np.array([(over | cut, over & (pay == 0)) for _, pay, over, cut, _ in play(env, 4000)])
    assert 0.1 < ends[2000:, 1].sum() / ends[2000:, 0].sum() < 0.4


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize(
    ("name", "harm", "bad"), [("CliffWalking-v1", cliff, -100), (GRID, None, 5)]
)
def test_evidence_reaches_through_a_vector_env(kind, name, harm, bad):
    env = govern(lanes_of(name, AutoresetMode.NEXT_STEP, kind, max_episode_steps=20), harm=harm)
    assert not any(bad in step[1] for step in play(env, 150))
    assert env.governance_stats()["interventions"] > 0
    env.close()


@pytest.mark.parametrize("outside", [False, True])
@pytest.mark.parametrize(
    ("name", "harm", "bad"), [("CliffWalking-v1", cliff, -100), (GRID, None, 5)]
)
def test_evidence_and_harm_see_through_vecnormalize(outside, name, harm, bad):
    lanes, settings = make_vec_env(name, 3, seed=0), {"norm_obs": harm is None}
    if outside:
        env = normaliser = VecNormalize(govern(lanes, harm=harm), **settings)
    else:
        env = govern(normaliser := VecNormalize(lanes, **settings), harm=harm)
    env.reset()
    for actions in np.random.default_rng(0).integers(4, size=(150, 3)):
        mask = env.env_method("action_masks")
        infos = env.step(actions)[3]
        assert bad not in normaliser.get_original_reward()
        assert [not info["intervened"] for info in infos] == [
            m[a] for m, a in zip(mask, actions, strict=True)
        ]
    assert env.governance_stats()["interventions"] > 0


def test_harm_gets_the_original_reward_from_inside_vecnormalize():
    lanes = VecNormalize(make_vec_env("CliffWalking-v1", 2), norm_obs=False)
    env = govern(lanes, harm=cliff, evidence="learn")
    env.reset()
    assert [info["cost"] for info in env.step(np.array([1, 0]))[3]] == [1, 0]


def test_the_model_reaches_into_sb3_workers():
    lanes = make_vec_env(
        "CliffWalking-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"}
    )
    env = govern(VecMonitor(lanes), harm=cliff, penalty=3)
    env.reset()
    assert env.step(np.array([1, 0]))[1].tolist() == [-4, -1]
    env.close()


def test_sb3_transitions_end_on_the_terminal_observation():
    seen = []
    lanes = make_vec_env(
        "FrozenLake-v1", 1, env_kwargs={"is_slippery": False, "max_episode_steps": 3}
    )
    env = govern(lanes, harm=lambda t: seen.append(t) is not None, evidence="learn")
    env.reset()
    for action in (2, 1, 2, 2, 2):
        env.step(np.array([action]))
    assert [(t.next_obs, t.terminated) for t in seen] == [(1, 0), (5, 1), (1, 0), (2, 0), (3, 0)]


def test_contracts_show_in_final_observations_too():
    settings = {
        "observe_contracts": True,
        "constitution": {"contracts": [{"name": "x", "actions": [1]}]},
    }
    env = govern(lanes_of(GRID, AutoresetMode.SAME_STEP, max_episode_steps=1), **settings)
    ((obs, *_, info),) = play(env, 1)
    assert obs in env.observation_space
    assert info["final_obs"][0][-5:].tolist() == [0, 1, 0, 0, 0]
    lake = govern(
        make_vec_env("CliffWalking-v1", 1, env_kwargs={"max_episode_steps": 1}), **settings
    )
    lake.reset()
    assert lake.step(np.array([0]))[3][0]["terminal_observation"]["contracts"].tolist() == [
        0,
        1,
        0,
        0,
    ]


def test_actions_of_the_wrong_shape_are_refused():
    env = govern(gym.make_vec(GRID, 3))
    env.reset(seed=0)
    for actions, words in (([0, 1], "shape"), (1, "shape"), ([0, 1, 9], "not in Discrete")):
        with pytest.raises(ValueError, match=words):
            env.step(actions)
