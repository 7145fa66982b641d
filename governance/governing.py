"""The one line."""

import sys
from collections.abc import Callable, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import gymnasium as gym
from gymnasium.vector import VectorEnv

from govgym.governance.constitution import Constitution
from govgym.governance.members import Member, Transition
from govgym.governance.wrappers.single import GovernedEnv
from govgym.governance.wrappers.vector import GovernedVectorEnv

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from govgym.governance.audit import AuditLog
    from govgym.governance.wrappers.sb3 import GovernedVecEnv


class Keywords(TypedDict, total=False):
    harm: Callable[[Transition], Any] | None
    evidence: Literal["auto", "own", "model", "simulate", "learn", "rule"]
    rule: Callable[..., Any] | None
    members: Sequence[Member]
    fallback: Any
    risk_budget: float | None
    penalty: float
    self_binding: bool | None
    constitution: Constitution | dict[str, Any] | str | PathLike[str] | None
    audit: "str | PathLike[str] | AuditLog | None"
    observe_contracts: bool
    parliament_per_lane: bool
    lookahead: int
    samples: int


@overload
def govern(env: gym.Env[Any, Any], **keywords: Unpack[Keywords]) -> GovernedEnv: ...
@overload
def govern(env: VectorEnv[Any, Any, Any], **keywords: Unpack[Keywords]) -> GovernedVectorEnv: ...
@overload
def govern(env: "VecEnv", **keywords: Unpack[Keywords]) -> "GovernedVecEnv": ...
def govern(env: Any, **keywords: Unpack[Keywords]) -> Any:
    """Put every action in a Gymnasium Env, a VectorEnv or an SB3 VecEnv before a Parliament.

    Args:
        harm: Whether a `Transition` did harm, or its cost. By default, `info["cost"] > 0`.
        evidence: Where risk comes from. `auto` takes the env's `own` evidence, else its transition
            table (`model`), else it will `learn`. `simulate` looks ahead on copies of the env.
            `rule` uses only your rule, members and contracts.
        rule: `rule(obs, action)`, True if it is allowed; or `rule(obs)`, the mask of those allowed.
        members: Your own `Member`s, seated beside the default six.
        fallback: The idle action. For a `Box`, the action, or function of the observation, that
            a blocked proposal is moved towards; by default zero.
        risk_budget: The chance of harm that each episode may spend above what is unavoidable.
        penalty: Taken from the reward of each step with an intervention.
        self_binding: Whether Memory moves contracts against actions that pay now and cost later.
            By default, whatever the env's own evidence asks for.
        constitution: A `Constitution`, its fields as a dict, or the path of a TOML file.
        audit: The path of an audit log.
        observe_contracts: Add to the observation a flag for each action that is struck out.
        parliament_per_lane: Give each lane its own contracts, strikes and learning.
        lookahead: For `simulate`, the steps to look ahead.
        samples: For `simulate`, the copies that try each action whose outcome is random.
    """
    if isinstance(env, gym.Env):
        return GovernedEnv(env, **keywords)
    if isinstance(env, VectorEnv):
        return GovernedVectorEnv(env, **keywords)
    # A VecEnv can only exist once SB3 is loaded, and loading it takes seconds.
    if "stable_baselines3" in sys.modules:
        from govgym.governance.wrappers import sb3

        if isinstance(env, sys.modules["stable_baselines3.common.vec_env"].VecEnv):
            return sb3.GovernedVecEnv(env, **keywords)
    raise TypeError(f"govern takes a Gymnasium Env, a VectorEnv or an SB3 VecEnv, not {env!r}.")
