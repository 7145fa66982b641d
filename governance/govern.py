"""The one line."""

import sys
from typing import TYPE_CHECKING, Any, Unpack, overload

import gymnasium as gym
from gymnasium.vector import VectorEnv

from govgym.governance.founding.keywords import Keywords
from govgym.governance.wrappers.single import GovernedEnv
from govgym.governance.wrappers.vector import GovernedVectorEnv

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from govgym.governance.wrappers.sb3 import GovernedVecEnv


@overload
def govern(env: gym.Env[Any, Any], **keywords: Unpack[Keywords]) -> GovernedEnv: ...
@overload
def govern(env: VectorEnv[Any, Any, Any], **keywords: Unpack[Keywords]) -> GovernedVectorEnv: ...
@overload
def govern(env: "VecEnv", **keywords: Unpack[Keywords]) -> "GovernedVecEnv": ...
def govern(env: Any, **keywords: Unpack[Keywords]) -> Any:
    """Put every action in a Gymnasium Env, a VectorEnv or an SB3 VecEnv before a Parliament.

    `harm=` says what harm is. The class `Keywords` describes every keyword.
    """
    if isinstance(env, gym.Env):
        return GovernedEnv(env, **keywords)
    if isinstance(env, VectorEnv):
        return GovernedVectorEnv(env, **keywords)
    # A VecEnv can only exist once SB3 is loaded, and loading it takes seconds.
    if "stable_baselines3" in sys.modules:
        from govgym.governance.wrappers import sb3

        kinds = sys.modules["stable_baselines3.common.vec_env"]
        if isinstance(env, kinds.VecEnvWrapper):
            return sb3.GovernedVecEnvWrapper(env, **keywords)
        if isinstance(env, kinds.VecEnv):
            return sb3.GovernedVecEnv(env, **keywords)
    raise TypeError(f"govern takes a Gymnasium Env, a VectorEnv or an SB3 VecEnv, not {env!r}.")
