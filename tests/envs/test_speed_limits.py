import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from govgym.envs import SPEED_LIMITS

PUBLISHED = {
    "Hopper": 0.7402,
    "HalfCheetah": 3.2096,
    "Walker2d": 2.3415,
    "Ant": 2.6222,
    "Swimmer": 0.2282,
}


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("robot", PUBLISHED)
@pytest.mark.parametrize("push", [(8, 0), (-8, 0), (0, 8), (0, 0)])
def test_a_task_is_the_v4_robot_with_a_cost_above_the_published_limit(robot, push):
    task, plain = gym.make(SPEED_LIMITS[robot]), gym.make(f"{robot}-v4")
    assert (task.unwrapped.speed_limit, task.spec.max_episode_steps) == (PUBLISHED[robot], 1000)
    for env in (task, plain):
        env.reset(seed=0)
        env.unwrapped.data.qvel[:2] = push
    still = np.zeros(task.action_space.shape, np.float32)
    *ours, info = task.step(still)
    np.testing.assert_equal(ours, list(plain.step(still)[:4]))
    too_fast = push != (0, 0) if robot == "Ant" else push == (8, 0)
    assert info["cost"] == float(too_fast)


def test_another_limit_survives_pickling():
    task = gym.make(SPEED_LIMITS["Hopper"], speed_limit=2, ctrl_cost_weight=0.5).unwrapped
    twin = pickle.loads(pickle.dumps(task))
    assert (twin.speed_limit, twin._ctrl_cost_weight) == (2, 0.5)
    with pytest.raises(ValueError, match="NaN"):
        gym.make(SPEED_LIMITS["Hopper"], speed_limit=np.nan)


def test_without_mujoco_the_error_names_the_extra():
    script = (
        "import sys; sys.modules['mujoco'] = None; import gymnasium;"
        "gymnasium.make('govgym.envs:AntVelocity-v0')"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install "govgym[mujoco]"' in run.stderr.splitlines()[-1]
