"""A check that users can run on their own env's evidence."""

from typing import Any

import gymnasium as gym
import numpy as np

from govgym.governance.actions import menu_for
from govgym.governance.evidence.access import LocalAccess
from govgym.governance.evidence.own import OwnEvidence, terms_of
from govgym.governance.harm import GovernanceError
from govgym.governance.kernels.state import allocate

_RANGES = {"reward": (-1e308, 1e308), "risk": (0, 1), "value": (-1, 1), "breach": (0, 1)}


def check_evidence(env: gym.Env[Any, Any], steps: int = 200, seed: int = 0) -> None:
    """Take random steps, and raise `GovernanceError` if the evidence breaks the protocol."""
    access = LocalAccess([env], env.observation_space, env.action_space, batched=False)
    if not access.has("evidence"):
        raise GovernanceError(f"{env} has no method evidence().")
    terms = terms_of(access)
    menu = menu_for(env.action_space, None, terms.action_names, terms.idle_action)
    state, draws = allocate(1, 1, len(menu), (), 6, diary=False), np.random.default_rng(seed)
    env.reset(seed=seed)
    live = OwnEvidence(access, terms, alone=True).live(state)
    afresh = OwnEvidence(access, terms, alone=False)
    for step in range(steps):
        afresh.forget_arrays()
        afresh.read(state)
        for name, now in state.evidence._asdict().items():
            low, high = _RANGES.get(name, (0, 1))
            if not ((low <= now) & (now <= high)).all():
                raise GovernanceError(f"Step {step}: {name} {now[0]} is not in [{low}, {high}].")
            if name in live and not np.array_equal(live[name], now):
                raise GovernanceError(f"Step {step}: live {name} was not updated in place.")
        if (state.evidence.breach >= 1).all():
            raise GovernanceError(f"Step {step}: every action breaches a commitment.")
        _, _, terminated, truncated, _ = env.step(menu.action(0, int(draws.integers(len(menu)))))
        if terminated or truncated:
            env.reset()
