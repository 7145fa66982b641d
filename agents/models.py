"""The SB3 algorithms by name: building, loading and asking them. Torch loads on first use."""

import inspect
import json
import os
import pkgutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

ALGORITHMS = {
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
    "dqn": "stable_baselines3:DQN",
    "sac": "stable_baselines3:SAC",
    "maskable_ppo": "sb3_contrib:MaskablePPO",
}


def algorithm_class(name: str) -> "type[BaseAlgorithm]":
    if name not in ALGORITHMS:
        raise ValueError(f"Unknown algorithm {name!r}; use one of {', '.join(ALGORITHMS)}.")
    found: type[BaseAlgorithm] = pkgutil.resolve_name(ALGORITHMS[name])
    return found


def algorithm_of(path: str | os.PathLike[str]) -> str:
    """Which algorithm saved this model; SB3's file does not say so itself."""
    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        package = data["policy_class"]["__module__"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a model saved by Stable-Baselines3.") from error
    if "maskable" in package:
        return "maskable_ppo"
    for name, mark in (("dqn", "exploration_fraction"), ("sac", "target_entropy")):
        if mark in data:
            return name
    if "clip_range" in data:
        return "ppo"
    if "gae_lambda" in data:
        return "a2c"
    raise ValueError(f"{path} was saved by none of {', '.join(ALGORITHMS)}.")


def load_model(path: str | os.PathLike[str]) -> "BaseAlgorithm":
    """A saved SB3 model. Loading unpickles it, which can run code: load only what you trust."""
    return algorithm_class(algorithm_of(path)).load(os.fspath(path), device="cpu")


def takes_masks(model: "BaseAlgorithm") -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


def preferences(model: "BaseAlgorithm", obs: NDArray[Any]) -> NDArray[Any]:
    """How much a model likes each discrete action, as [lanes, actions]: Q-values or logits."""
    import torch

    policy: Any = model.policy
    tensor, _ = policy.obs_to_tensor(obs)
    with torch.no_grad():
        if hasattr(policy, "q_net"):
            liking: NDArray[Any] = policy.q_net(tensor).numpy()
        else:
            liking = policy.get_distribution(tensor).distribution.logits.numpy()
    return liking


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Runs the block on this many threads. Results depend on the count, so seeded runs fix it."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
