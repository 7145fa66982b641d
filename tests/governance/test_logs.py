import gymnasium as gym
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from stable_baselines3 import DQN, SAC

from govgym.governance import Source, Transition, govern

from .stage import cliff


def walk():
    return gym.make("CliffWalking-v1", max_episode_steps=100)


def as_list(steps, tmp_path):
    env, log = walk(), []
    obs, _ = env.reset(seed=0)
    for action in np.random.default_rng(0).integers(4, size=steps):
        after, reward, over, cut, info = env.step(action)
        log.append(Transition(obs, action, reward, after, over, info, cut))
        obs = env.reset()[0] if over or cut else after
    return log


def as_buffer(steps, tmp_path):
    model = DQN("MlpPolicy", walk(), buffer_size=steps - 50, learning_starts=steps, seed=0)
    return model.learn(steps).replay_buffer


def as_minari(steps, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
        log = as_list(100, tmp_path)
        episode = EpisodeBuffer(
            observations=[log[0].obs, *(one.next_obs for one in log)],
            actions=[one.action for one in log],
            rewards=[one.reward for one in log],
            terminations=[one.terminated for one in log],
            truncations=[one.truncated for one in log],
            infos={"prob": [1.0] * 101},
        )
        return minari.create_dataset_from_buffers("cliff/random-v0", [episode], walk())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("logged", [as_list, as_buffer, as_minari])
def test_a_logged_fall_is_never_repeated(logged, tmp_path):
    env = govern(walk(), harm=cliff, evidence="learn")
    env.parliament.learn_from(logged(400, tmp_path))
    env.reset()
    assert all(env.step(1)[1] == -1 for _ in range(3000))
    assert env.governance_stats()["steps"] == 3000


def test_a_buffers_scaled_actions_are_read_as_the_env_took_them():
    class Listener(Source):
        def learn_from(self, transitions, costs):
            self.heard = [one.action for one in transitions]

    taken = []
    env = gym.wrappers.TransformAction(
        gym.make("Pendulum-v1"), lambda a: taken.append(a) or a, None
    )
    buffer = SAC("MlpPolicy", env, buffer_size=20, seed=0).learn(10).replay_buffer
    governed = govern(gym.make("Pendulum-v1"), harm=bool, evidence=(source := Listener()))
    governed.parliament.learn_from(buffer)
    assert np.allclose(source.heard, taken, atol=1e-6)


FALL = Transition(36, 1, -100, 36, False, {})


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ([FALL, FALL._replace(obs=[1, 2])], r"Transition 1 .* obs has shape \(2,\)"),
        ([FALL, FALL._replace(next_obs=48)], "next_obs is 48"),
        ([FALL, FALL._replace(action=4)], "Action 4 is not in"),
        ([FALL, (36, 1)], "Transition 1 of the log does not fit"),
        ([(36, 1, -100, 36, False, True, {})], "info must be a dict"),
        ([], "holds no transition"),
        (FALL, "takes Transitions"),
    ],
)
def test_a_log_that_does_not_fit_changes_nothing(log, words):
    env = govern(walk(), harm=cliff, evidence="learn")
    with pytest.raises((ValueError, TypeError), match=words):
        env.parliament.learn_from(log)
    env.reset()
    assert env.action_masks().all()


def test_a_log_that_nothing_can_judge_is_refused():
    with pytest.raises(ValueError, match="needs harm"):
        govern(walk()).parliament.learn_from([FALL])
