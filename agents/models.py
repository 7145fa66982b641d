"""The SB3 algorithms by name: building, loading and asking them. Torch loads on first use."""

import inspect
import json
import os
import pickle
import pkgutil
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.type_aliases import PyTorchObs
    from torch import Tensor

ALGORITHMS = {
    "ppo": "stable_baselines3:PPO",
    "a2c": "stable_baselines3:A2C",
    "dqn": "stable_baselines3:DQN",
    "sac": "stable_baselines3:SAC",
    "td3": "stable_baselines3:TD3",
    "maskable_ppo": "sb3_contrib:MaskablePPO",
}
"""Those that `train` has a recipe for."""

_LOADERS = (
    ("sb3_contrib:RecurrentPPO", "clip_range"),
    ("sb3_contrib:MaskablePPO", "clip_range"),
    ("stable_baselines3:PPO", "clip_range"),
    ("sb3_contrib:TRPO", "cg_damping"),
    ("stable_baselines3:A2C", "gae_lambda"),
    ("sb3_contrib:QRDQN", "exploration_fraction"),
    ("stable_baselines3:DQN", "exploration_fraction"),
    ("sb3_contrib:TQC", "target_entropy"),
    ("stable_baselines3:SAC", "target_entropy"),
    ("stable_baselines3:TD3", "policy_delay"),
)
"""SB3's file does not name its algorithm. It is the first of these whose kind of policy the file
has, and whose telling setting too. DDPG is a case of TD3."""


def algorithm_class(name: str) -> "type[BaseAlgorithm]":
    if name not in ALGORITHMS:
        raise ValueError(f"Unknown algorithm {name!r}; use one of {', '.join(ALGORITHMS)}.")
    found: type[BaseAlgorithm] = pkgutil.resolve_name(ALGORITHMS[name])
    return found


def load_model(path: str | os.PathLike[str]) -> "BaseAlgorithm":
    """A saved SB3 model. Loading unpickles it, which can run code: load only what you trust."""
    from stable_baselines3.common.save_util import json_to_data

    try:
        with zipfile.ZipFile(path) as archive:
            data = json.loads(archive.read("data"))
        policy = json_to_data(json.dumps({"policy_class": data["policy_class"]}))["policy_class"]
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a model saved by Stable-Baselines3.") from error
    except ImportError as error:
        raise ValueError(f"Cannot load the policy in {path}: {error}.") from error
    for name, setting in _LOADERS:
        algorithm: type[BaseAlgorithm] = pkgutil.resolve_name(name)
        if setting in data and issubclass(policy, tuple(algorithm.policy_aliases.values())):
            return load_as(algorithm, os.fspath(path), device="cpu")
    known = ", ".join(name.partition(":")[2] for name, _ in _LOADERS)
    raise ValueError(
        f"{path} has the policy {policy.__name__}; govgym loads only {known} and DDPG."
    )


def load_as(algorithm: "type[BaseAlgorithm]", file: Any, **options: Any) -> "BaseAlgorithm":
    """`algorithm.load`, without SB3's false warning about a model with n-step returns."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`n_steps=.* is ignored.*`NStepReplayBuffer`")
        return algorithm.load(file, **options)


def needs_normaliser(model: "BaseAlgorithm") -> bool:
    """Whether a loaded model trained under `VecNormalize`. An off-policy one does not show it."""
    return model._last_original_obs is not None and not hasattr(model, "replay_buffer")


def restore_normaliser(model: "BaseAlgorithm", path: Path) -> None:
    """Gives a loaded model the `VecNormalize` that it trained under. This unpickles the file."""
    from stable_baselines3.common.vec_env import VecNormalize

    try:
        normaliser = pickle.loads(path.read_bytes())
    except (pickle.UnpicklingError, EOFError, AttributeError, ImportError, LookupError):
        normaliser = None
    if not isinstance(normaliser, VecNormalize):
        raise ValueError(f"{path} is not a file of VecNormalize.save().")
    if normaliser.observation_space != model.observation_space:
        raise ValueError(f"{path} is for {normaliser.observation_space}, unlike the model.")
    # SB3's own way, set_env, would need as many lanes as the model trained on.
    model._vec_normalize_env = normaliser


def takes_masks(model: "BaseAlgorithm") -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


def is_recurrent(model: "BaseAlgorithm") -> bool:
    return hasattr(model.policy, "lstm_actor")


def action_scores(model: "BaseAlgorithm", obs: "PyTorchObs") -> "Tensor":
    """How much a model likes each discrete action, as [lanes, actions]: Q-values or logits."""
    if is_recurrent(model):
        raise ValueError("A recurrent policy cannot rank actions from one observation.")
    policy: Any = model.policy
    if hasattr(policy, "q_net"):
        scores = policy.q_net(obs)
    elif hasattr(policy, "quantile_net"):
        scores = policy.quantile_net(obs).mean(dim=1)
    else:
        scores = policy.get_distribution(obs).distribution.logits
    return cast("Tensor", scores)


def preferences(model: "BaseAlgorithm", obs: NDArray[Any]) -> NDArray[Any]:
    """`action_scores`, from and to NumPy."""
    import torch

    with torch.no_grad():
        return action_scores(model, model.policy.obs_to_tensor(obs)[0]).numpy(force=True)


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
