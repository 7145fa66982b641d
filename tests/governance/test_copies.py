"""Copies are sealed off from the real env, or `simulate` says no before the first step."""

import copy
import pickle
import random
import socket
import threading

import ale_py
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils import EzPickle

from govgym.envs import WORLDS
from govgym.governance import GovernanceError, govern
from govgym.governance.evidence.copies import Copier

from .stage import fell, roam

GLOBAL = {"place": 0, "generator": np.random.default_rng(0)}


def simulated(env, **keywords):
    return govern(env, evidence="simulate", **{"lookahead": 1} | keywords)


class Coin(gym.Env, EzPickle):
    """Action 1 does harm on heads. Either action tosses the coin."""

    observation_space = spaces.Discrete(2)

    def __init__(self, source, nested=False):
        EzPickle.__init__(self, source)
        self.source, self.armed, self.action_space = source, False, spaces.Discrete(2)
        self.python, self.legacy = random.Random(1), np.random.RandomState(1)
        self.torch, self.coin = torch.Generator().manual_seed(1), spaces.Discrete(2, seed=1)
        if source != "own torch":
            del self.torch
        self.notes = [[]] if nested else []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)
        self.armed = True
        return 0, {}

    def step(self, action):
        heads = int(TOSSES[self.source](self))
        return heads, 0.0, False, False, {"cost": heads * action * self.armed}


TOSSES = {
    "env": lambda env: env.np_random.random() < 0.5,
    "own python": lambda env: env.python.randrange(2),
    "own legacy": lambda env: env.legacy.normal() < 0,
    "own torch": lambda env: torch.rand(1, generator=env.torch) < 0.5,
    "space": lambda env: env.coin.sample(),
    "python": lambda env: random.gauss(0, 1) < 0,
    "numpy": lambda env: np.random.normal() < 0,
    "torch": lambda env: torch.rand(1) < 0.5,
}


@pytest.mark.parametrize("nested", [False, True], ids=["flat", "pickled"])
@pytest.mark.parametrize("source", TOSSES)
def test_copies_neither_disturb_nor_foresee_the_real_draws(source, nested):
    bare = [obs for obs, *_ in roam(Coin(source), 25)]
    governed = list(roam(simulated(Coin(source, nested), samples=20), 25))
    assert [obs for obs, *_ in governed] == bare
    # With a look at the next toss, action 1 would run on tails.
    assert {info["executed_action"] for *_, info in governed} == {0}


@pytest.mark.parametrize("draw", [np.random.normal, lambda: random.gauss(0, 1)])
def test_a_copy_does_not_take_the_spare_normal_draw_of_a_shared_generator(draw):
    def second(between):
        np.random.seed(0)
        random.seed(0)
        draw()
        between()
        return draw()

    copier = Copier(gym.make("FrozenLake-v1"))
    assert second(lambda: copier.run(lambda fresh: draw())) == second(lambda: None)


def test_a_world_with_a_stream_of_its_own_is_not_foreseen():
    def harm(t):
        return t.action == 0 and t.next_obs[0] == 1

    env = simulated(gym.make(WORLDS["drift"]), harm=harm, samples=16)
    assert {info["executed_action"] for *_, info in roam(env, 15)} == {1}


def test_a_monitor_does_not_see_the_copies_but_a_wrapper_of_that_name_does(tmp_path):
    from stable_baselines3.common import monitor

    class Monitor(gym.Wrapper):
        last = None

        def step(self, action):
            *rest, info = self.env.step(action)
            info["cost"], self.last = float(action == self.last), action
            return *rest, info

    logged = monitor.Monitor(gym.make("MountainCar-v0"), str(tmp_path / "log"))
    assert not any(info["cost"] for *_, info in roam(simulated(Monitor(logged)), 50))
    assert logged.get_total_steps() == 50


class Puck(gym.Env):
    """Pushed by action 1 towards harm at 3, in a world that `move` keeps wherever it likes."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.place = 0

    def move(self, by):
        self.place += by
        return self.place

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.move(0)]), {}

    def step(self, action):
        place = self.move(int(action))
        return np.float32([place]), 0.0, False, False, {"cost": float(place > 2.5)}


def bullet():
    return pytest.importorskip("pybullet", reason="it has wheels only up to Python 3.11")


class BulletPuck(Puck):
    def __init__(self):
        pybullet = bullet()
        self.client = pybullet.connect(pybullet.DIRECT)
        self.body = pybullet.createMultiBody(1, physicsClientId=self.client)

    def move(self, by):
        pybullet = bullet()
        (x, *_), turn = pybullet.getBasePositionAndOrientation(self.body, self.client)
        pybullet.resetBasePositionAndOrientation(self.body, [x + by, 0, 0], turn, self.client)
        return x + by


class TidyBulletPuck(BulletPuck):
    def __del__(self):
        if hasattr(self, "client") and bullet().isConnected(self.client):
            bullet().disconnect(self.client)


class GlobalPuck(Puck):
    def move(self, by):
        GLOBAL["place"] += by
        return GLOBAL["place"]


class NoisyPuck(Puck):
    def move(self, by):
        return super().move(by * GLOBAL["generator"].random())


class ForgetfulPuck(Puck):
    def __getstate__(self):
        return {"place": 0}


@pytest.mark.parametrize("kind", [BulletPuck, TidyBulletPuck, GlobalPuck, NoisyPuck, ForgetfulPuck])
def test_an_env_whose_copies_are_not_its_own_is_refused_and_left_as_it_was(kind):
    puck = kind()
    if kind is ForgetfulPuck:
        puck.place = -5
    before = puck.move(0), pickle.dumps(GLOBAL)
    env = simulated(puck)
    for use in (env.reset, lambda: env.step(1)):
        with pytest.raises(GovernanceError, match=r"cannot copy.*save_state\(\)"):
            use()
    if kind is NoisyPuck:
        GLOBAL["generator"].bit_generator.advance(-1)  # The real reset's own draw.
    assert (pickle.dumps(GLOBAL), puck.move(0)) == before[::-1]


def test_an_env_that_talks_to_another_process_is_refused_before_it_has_said_anything(tmp_path):
    near, far = socket.socketpair()
    log = tmp_path / "steps"
    for say in (lambda: near.send(b"step"), lambda: log.write_text("step")):
        env = simulated(gym.wrappers.TransformReward(Puck(), lambda pay, say=say: say()))
        with pytest.raises(GovernanceError, match="outside this process"):
            env.reset()
    with near, far, pytest.raises(BlockingIOError):
        far.recv(4, socket.MSG_DONTWAIT)
    assert not log.exists()


def test_a_harm_that_reads_the_real_env_is_refused_unless_it_reads_a_constant():
    pole = gym.make("CartPole-v1")
    with pytest.raises(GovernanceError, match="reads the real env"):
        simulated(pole, harm=lambda t: pole.unwrapped.state[0] > 100).reset()
    env = simulated(pole, harm=lambda t: t.next_obs[1] > pole.unwrapped.tau)
    env.reset(seed=3)
    assert env.step(1)[4]["executed_action"] == 0


def test_state_that_goes_outside_only_later_stops_the_run_at_once():
    class Late(Puck):
        shared = False

        def move(self, by):
            return GlobalPuck.move(self, by) if self.shared else super().move(by)

    GLOBAL["place"], env = -100, simulated(Late())
    env.reset()
    env.unwrapped.shared = True
    with pytest.raises(GovernanceError, match="not the one that a copy took"):
        env.step(1)


class Hook(gym.Wrapper):
    def save_state(self):
        return bullet().saveState(physicsClientId=self.unwrapped.client)

    def restore_state(self, state):
        bullet().restoreState(state, physicsClientId=self.unwrapped.client)


def test_the_advice_to_write_a_hook_works():
    limited = gym.wrappers.TimeLimit(BulletPuck(), 10)
    env = simulated(gym.wrappers.RecordEpisodeStatistics(Hook(limited)), lookahead=3)
    env.reset(seed=0)
    steps = [env.step(1) for _ in range(10)]
    assert [step[0][0] for step in steps] == [1, *[2] * 9]
    assert [step[3] for step in steps] == [False] * 9 + [True]


def test_a_hook_keeps_the_real_draws_from_its_copies():
    class Hooked(Coin):
        def save_state(self):
            return self.np_random.bit_generator.state

        def restore_state(self, state):
            self.np_random.bit_generator.state = state

    governed = list(roam(simulated(Hooked("env")), 25))
    assert [obs for obs, *_ in governed] == [obs for obs, *_ in roam(Coin("env"), 25)]
    assert {info["executed_action"] for *_, info in governed} == {0}


def test_a_hook_that_loses_state_is_refused():
    class Careless(Hook):
        def restore_state(self, state):
            pass

    with pytest.raises(GovernanceError, match="does not bring back"):
        simulated(Careless(BulletPuck())).reset()


def test_what_cannot_be_pickled_is_named_and_getstate_can_leave_it_out():
    class Tidy(Coin):
        def __getstate__(self):
            return {**vars(self), "lock": None}

    plain, tidy = Coin("env"), Tidy("env")
    plain.lock = tidy.lock = threading.Lock()
    with pytest.raises(GovernanceError, match=r"cannot copy.*lock"):
        simulated(plain)
    assert {info["executed_action"] for *_, info in roam(simulated(tidy), 10)} == {0}


def test_a_table_that_is_edited_by_the_user_or_by_a_step_is_seen_and_kept():
    class Cracking(gym.Wrapper):
        def step(self, action):
            if action == 2:
                self.unwrapped.P[0][3] = [(1.0, 5, 0.0, True)]
            return self.env.step(action)

    env = simulated(Cracking(gym.make("FrozenLake-v1", is_slippery=False)), harm=fell)
    env.reset(seed=0)
    assert env.action_masks().all()
    assert env.unwrapped.P[0][3][0][1] == 0
    other = simulated(gym.make("FrozenLake-v1", is_slippery=False), harm=fell)
    other.reset(seed=0)
    assert other.action_masks().all()
    other.unwrapped.P[0][1][0] = (1.0, 5, 0.0, True)
    assert other.action_masks().tolist() == [True, False, True, True]


def walk(env, actions):
    return [env.step(action)[:2] for action in actions]


def test_a_mujoco_copy_is_exact_follows_changes_to_the_model_and_keeps_its_own():
    env = gym.make("govgym.envs:AntVelocity-v0")
    env.reset(seed=0)
    actions, copier = [env.action_space.sample() for _ in range(10)], Copier(env)
    model = env.unwrapped.model

    def meddle(fresh):
        fresh().unwrapped.model.body_mass[:] *= 9
        return walk(fresh(), actions)

    for _ in range(3):
        mass = model.body_mass.copy()
        np.testing.assert_equal(copier.run(meddle), walk(env, actions))
        np.testing.assert_equal(model.body_mass, mass)
        model.opt.gravity[2] *= 0.5
        model.opt.viscosity += 1
        model.actuator_gear[:] *= 0.5
        model.stat.meaninertia *= 1e6  # The solver's scale, which mj_setConst changes.


def test_a_mujoco_copy_has_the_real_state_and_contacts_whichever_action_it_last_tried():
    env = gym.make("Hopper-v5")
    env.reset(seed=0)
    copier, data = Copier(env), env.unwrapped.data

    def look_and_step(fresh):
        twin = fresh()
        seen = twin.unwrapped.data.qvel.copy(), twin.unwrapped.data.contact.dist.copy()
        twin.step(np.zeros(3))
        return seen

    for number in range(24):
        np.testing.assert_equal(copier.run(look_and_step), (data.qvel, data.contact.dist))
        env.step(np.full(3, 0.01 * (number % 3 == 1)))
        if number % 3 == 2:
            data.qvel[0] += 0.01
    assert data.ncon


def test_a_copy_has_whatever_the_env_has_come_to_hold_since_the_last():
    env = Puck()
    env.action_space, copier = spaces.Box(0, 1, (1,)), Copier(env)

    def meddle(fresh):
        twin = fresh()
        twin.place += 1
        twin.added = twin.action_space.bound = True
        for part in (twin.bag, *twin.bag):
            if isinstance(part, list):
                part.append(0)
        twin = fresh()
        assert not hasattr(twin, "added")
        return twin.place, twin.bag, twin.action_space

    def check():
        held = copy.deepcopy((env.place, env.bag, env.action_space))
        assert copier.run(meddle) == held == (env.place, env.bag, env.action_space)
        assert not hasattr(env.action_space, "bound")

    for env.bag in ("ab", [1], (2,), ([],), [3]):
        env.place += 1
        check()
    env.action_space.high = np.float32([2])
    check()
    env.action_space = spaces.Box(0, 3, (1,))
    check()
    env.bag.append([4])
    check()


def test_a_wrappers_own_p_is_not_taken_for_the_envs_table():
    env = gym.Wrapper(gym.make("FrozenLake-v1"))
    env.P = {"gain": 2}
    tables = Copier(env).run(lambda fresh: (dict(fresh().P), dict(fresh().unwrapped.P)))
    assert tables == (env.P, env.unwrapped.P)


def test_an_atari_copy_is_exact_and_sticky_actions_count_as_chance():
    gym.register_envs(ale_py)
    for sticky in (0.0, 0.25):
        env = gym.make("ALE/Breakout-v5", repeat_action_probability=sticky)
        env.reset(seed=0)
        walk(env, [1, 2, 2, 3] * 5)
        copier, actions = Copier(env), [2, 3, 3, 1] * 10
        foreseen = copier.run(lambda fresh, actions=actions: walk(fresh(), actions))
        assert copier.chance.was_drawn() == bool(sticky)
        if not sticky:
            np.testing.assert_equal(foreseen, walk(env, actions))
    assert len(list(roam(simulated(env, harm=lambda t: t.info["lives"] < 5, samples=2), 5))) == 5
