"""Reads logged experience, in the forms that people keep it, as checked `Transition`s."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from govgym.governance.actions import Menu
from govgym.governance.harm import Transition
from govgym.governance.observations import Observations


def read_log(log: Any, observations: Observations, menu: Menu) -> list[Transition]:
    """Raises ValueError, naming the first transition that does not fit the env."""
    steps: Iterable[Any] = log
    if hasattr(log, "iterate_episodes"):
        steps = _of_minari(log, observations)
    elif hasattr(log, "buffer_size") and hasattr(log, "dones"):
        steps = _of_replay_buffer(log, observations, menu)
    elif not isinstance(log, Iterable) or isinstance(log, str | bytes | dict | Transition):
        raise TypeError(
            "learn_from takes Transitions, an SB3 replay buffer or a Minari dataset, "
            f"not {type(log).__name__}."
        )
    checked: list[Transition] = []
    try:
        for step in steps:
            checked.append(_checked(step, observations.space, menu))
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"Transition {len(checked)} of the log does not fit: {error}") from None
    return checked


def _checked(given: Any, space: spaces.Space[Any], menu: Menu) -> Transition:
    step = Transition(*given)
    if not (step.info is None or isinstance(step.info, Mapping)):
        raise ValueError(f"info must be a dict. The order is: {', '.join(Transition._fields)}.")
    for name in ("obs", "next_obs"):
        check_observation(space, getattr(step, name), name)
    flat = menu.checked(step.action, ()).reshape(-1)
    flat = menu.flat(step.action if menu.fixed else np.clip(flat, menu.low, menu.high))
    action, info = menu.unflat(flat), {} if step.info is None else step.info
    return step._replace(action=action, reward=float(step.reward), info=info)


def check_observation(space: spaces.Space[Any], obs: Any, name: str) -> None:
    """Raise ValueError unless it has the space's form. It may lie outside a `Box`'s bounds."""
    if isinstance(space, spaces.Dict):
        if not isinstance(obs, dict) or not obs.keys() >= space.keys():
            raise ValueError(f"{name} must be a dict with the keys {list(space)}.")
        for key, part in space.items():
            check_observation(part, obs[key], f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        if not isinstance(obs, tuple | list) or len(obs) != len(space):
            raise ValueError(f"{name} must be a tuple of {len(space)} parts.")
        for place, part in enumerate(space):
            check_observation(part, obs[place], f"{name}[{place}]")
    elif space.shape is not None:
        array = np.asarray(obs)
        if array.shape != space.shape:
            raise ValueError(f"{name} has shape {array.shape}, but the env's has {space.shape}.")
        if array.dtype.kind not in "biuf" or np.isnan(array).any():
            raise ValueError(f"{name} holds something that is not a number.")
        if isinstance(space, spaces.Discrete) and not 0 <= array - space.start < space.n:
            raise ValueError(f"{name} is {obs}, which is not in {space}.")


def _of_minari(dataset: Any, observations: Observations) -> Iterator[Transition]:
    for episode in dataset.iterate_episodes():
        seen, count = observations.split(episode.observations), len(episode.rewards)
        # Minari keeps the reset's info too, ahead of those of the steps.
        infos = {k: v[-count:] for k, v in (episode.infos or {}).items() if not isinstance(v, dict)}
        for at in range(count):
            info = {key: column[at] for key, column in infos.items()}
            step = seen[at], episode.actions[at], episode.rewards[at], seen[at + 1]
            over = bool(episode.terminations[at])
            yield Transition(*step, over, info, at == count - 1 and not over)


def _of_replay_buffer(buffer: Any, observations: Observations, menu: Menu) -> Iterator[Transition]:
    size, space = buffer.buffer_size, observations.space
    if isinstance(buffer.action_space, spaces.Box) and not menu.fixed:
        # SB3 keeps a Box action scaled to between -1 and 1.
        actions = menu.low + (buffer.actions + 1) / 2 * (menu.high - menu.low)
    else:
        actions = buffer.actions
    lean = buffer.optimize_memory_usage
    order = (buffer.pos + np.arange(lean, size)) % size if buffer.full else range(buffer.pos)
    for lane in range(buffer.n_envs):
        for at in order:
            after = (
                (buffer.observations, (at + 1) % size) if lean else (buffer.next_observations, at)
            )
            done, cut = bool(buffer.dones[at, lane]), bool(buffer.timeouts[at, lane])
            yield Transition(
                _stored(space, buffer.observations, at, lane),
                actions[at, lane].reshape(menu.shape),
                buffer.rewards[at, lane],
                _stored(space, *after, lane),
                done and not cut,
                buffer.infos[at, lane] if hasattr(buffer, "infos") else {},
                cut,
                lane,
            )


def _stored(space: spaces.Space[Any], kept: Any, at: int, lane: int) -> Any:
    if isinstance(space, spaces.Dict) and isinstance(kept, dict):
        return {key: _stored(part, kept[key], at, lane) for key, part in space.items()}
    obs = kept[at, lane]
    return obs.item() if isinstance(space, spaces.Discrete) and obs.size == 1 else obs
