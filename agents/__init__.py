"""Agents, the baseline rules, and the glue to SB3. Torch loads only with a name that needs it."""

import importlib
from typing import TYPE_CHECKING, Any

from govgym.agents.baselines import StaticMasking, VetoOnly
from govgym.agents.network import NetworkAgent
from govgym.agents.proposers import Agent, FunctionAgent, ModelAgent, RandomAgent, ScriptedAgent

if TYPE_CHECKING:
    from govgym.agents.callback import GovernanceCallback
    from govgym.agents.teaching import teach
    from govgym.agents.vec_env import LanesVecEnv

__all__ = [
    "Agent",
    "FunctionAgent",
    "GovernanceCallback",
    "LanesVecEnv",
    "ModelAgent",
    "NetworkAgent",
    "RandomAgent",
    "ScriptedAgent",
    "StaticMasking",
    "VetoOnly",
    "teach",
]

_NEED_TORCH = {"GovernanceCallback": "callback", "LanesVecEnv": "vec_env", "teach": "teaching"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
