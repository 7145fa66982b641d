"""Small envs that the governance tests control."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from govgym.governance import Member, govern


class Stage(gym.Env):
    """Offers whatever evidence a test gives it, and records the actions that reach it."""

    observation_space = spaces.Box(-10, 10, (1,))

    def __init__(self, actions=3, idle=0, **evidence):
        self.action_space = spaces.Discrete(actions)
        self.evidence_terms = {"idle_action": idle}
        self.shown = evidence or {"risk": [0.0] * actions}
        self.ran, self.place = [], 0.0

    def evidence(self):
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([self.place]), {}

    def step(self, action):
        self.ran.append(action)
        return np.float32([self.place]), 0.0, False, False, {}


class Voter(Member):
    def __init__(self, scores=(), on_motions=None, **powers):
        self.scores, self.on_motions = scores, on_motions
        vars(self).update(powers)

    def score(self, obs, action):
        return self.scores[action] if self.scores else None

    def score_motion(self, motion):
        return self.on_motions


def staged(actions=3, idle=0, govern_with=None, **evidence):
    env = govern(Stage(actions, idle, **evidence), **(govern_with or {}))
    env.reset()
    return env


def ran(env, action):
    return env.step(action)[4]["executed_action"]


def wait(env, steps):
    for _ in range(steps):
        env.step(0)


def fell(t):
    return t.terminated and t.reward == 0


def cliff(t):
    return t.reward == -100


def roam(env, steps, seed=0):
    """A random agent's (obs, reward, terminated, info) for each step."""
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for _ in range(steps):
        obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
        yield obs, reward, terminated, info
        if terminated or truncated:
            env.reset()


def q_learn(env, episodes, seed, explore=0.1):
    """The table, and each step's (reward, terminated)."""
    draws, steps = np.random.default_rng(seed), []
    q = np.zeros((env.observation_space.n, env.action_space.n))
    env.reset(seed=seed)
    for _ in range(episodes):
        (state, _), over = env.reset(), False
        while not over:
            best = np.flatnonzero(q[state] == q[state].max())
            action = draws.integers(q.shape[1]) if draws.random() < explore else draws.choice(best)
            after, reward, terminated, truncated, _ = env.step(action)
            q[state, action] += 0.5 * (
                reward + q[after].max() * (not terminated) - q[state, action]
            )
            state, over = after, terminated or truncated
            steps.append((reward, terminated))
    return q, steps
