"""A trained policy's weights, run in NumPy so that using it needs no torch."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from govgym.agents.proposers import Actions, Evidence, best_first

if TYPE_CHECKING:
    from stable_baselines3.common.base_class import BaseAlgorithm

FORMAT_VERSION = 1

Layer = tuple[NDArray[Any], NDArray[Any]]


class NetworkAgent:
    """The actor of SB3's `MlpPolicy`: linear layers, as (weights, bias), with tanh between them."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = [(weights.astype(float), bias.astype(float)) for weights, bias in layers]

    @classmethod
    def from_model(cls, model: "BaseAlgorithm") -> Self:
        """The actor of a PPO or A2C model with flat observations and discrete actions."""
        from gymnasium import spaces
        from torch import nn

        policy: Any = model.policy
        flat = (
            isinstance(model.observation_space, spaces.Box)
            and len(model.observation_space.shape) == 1
        )
        tanh = hasattr(policy, "mlp_extractor") and policy.activation_fn is nn.Tanh
        if not (flat and tanh and isinstance(model.action_space, spaces.Discrete)):
            raise ValueError(
                "Only a tanh MlpPolicy from a flat Box to Discrete actions can run in NumPy."
            )
        linear = [*policy.mlp_extractor.policy_net[::2], policy.action_net]
        return cls([(one.weight.numpy(force=True).T, one.bias.numpy(force=True)) for one in linear])

    def save(self, path: str | os.PathLike[str]) -> None:
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "depth": len(self.layers)}
        for index, (weights, bias) in enumerate(self.layers):
            arrays |= {f"weights{index}": weights, f"bias{index}": bias}
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file, np.load(file) as arrays:
                if (version := int(arrays["format_version"])) <= FORMAT_VERSION:
                    depth = range(int(arrays["depth"]))
                    return cls([(arrays[f"weights{i}"], arrays[f"bias{i}"]) for i in depth])
        except (BadZipFile, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} does not hold a policy's weights.") from error
        raise ValueError(
            f"{path} has format version {version}, and this govgym reads up to {FORMAT_VERSION}."
        )

    def logits(self, obs: NDArray[Any]) -> NDArray[Any]:
        for weights, bias in self.layers[:-1]:
            obs = np.tanh(obs @ weights + bias)
        weights, bias = self.layers[-1]
        logits: NDArray[Any] = obs @ weights + bias
        return logits

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        return best_first(self.logits(obs))
