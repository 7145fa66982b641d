"""Rounds of governed play, each followed by a fit to all that the Parliament has run so far."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from numpy.typing import NDArray
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, unwrap_vec_normalize

from govgym.agents.meter import is_governed
from govgym.agents.models import action_scores, is_recurrent, takes_masks
from govgym.agents.teaching.imitation import fit
from govgym.agents.teaching.lessons import Lessons
from govgym.agents.vec_env import LanesVecEnv

_ROUND_ENDS = (3 / 8, 4 / 8, 5 / 8, 6 / 8, 7 / 8, 1)
"""As shares of the steps. The first round is the longest: it alone shows the trained policy."""
_ENOUGH_EPISODES, _FEW_EPISODES = 500, 200
_LATE_SHARE, _OPENING_STEPS = 5 / 8, 25
_TOLERATED_STRAYING = 0.01
"""The share of steps on which the policy may do something harmless that it was not trained to."""
_KEPT_BYTES, _KEPT_STEPS = 2**29, 600_000


@dataclass(frozen=True)
class Teaching:
    """What `teach` did."""

    steps: int
    """Governed steps, over all lanes. They are added to the model's `num_timesteps`."""
    correction_rates: tuple[float, ...]
    """For each round, the share of steps on which the policy had to be corrected."""


def teach(
    model: BaseAlgorithm,
    env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any] | VecEnv | None = None,
    *,
    steps: int = 50_000,
    seed: int = 0,
    pulse: Callable[[], object] = lambda: None,
) -> Teaching:
    """Changes the model's policy so that its likeliest action is the one that governance would run.

    Args:
        env: A governed env, which is reset; by default the one that the model trained on.
        steps: The most to take. Teaching ends sooner once 500 episodes need no correction.
        seed: For the order of the lessons.
        pulse: Called after each step of the env and each update of the policy.
    """
    if steps < 1:
        raise ValueError(f"steps is {steps}; use at least 1.")
    if is_recurrent(model):
        raise ValueError("A recurrent policy cannot be taught: a lesson is a single step.")
    lanes, rates = _lanes(model, env), []
    with _ready(model, lanes), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        pupil = _Pupil(model, lanes, pulse)
        for share in _ROUND_ENDS:
            if pupil.steps < share * steps and not pupil.has_passed():
                rates.append(pupil.take_round(share * steps, late=share > _LATE_SHARE))
    return Teaching(pupil.steps, tuple(rates))


class _Pupil:
    """A model at play behind governance, with the lessons that it has gathered."""

    def __init__(self, model: BaseAlgorithm, env: VecEnv, pulse: Callable[[], object]) -> None:
        self._model, self._env, self._pulse = model, env, pulse
        self._chooses = isinstance(model.action_space, spaces.Discrete)
        self._trained_weights = copy.deepcopy(model.policy.state_dict())
        self._changed = False
        self._kept: list[Lessons] = []
        self._episodes, self._episodes_since_fit = np.zeros((2, env.num_envs), np.int64)
        self._obs: Any = env.reset()
        self.steps = 0

    def has_passed(self) -> bool:
        """Whether enough episodes have ended since the last fit, and not only the short ones."""
        episodes = self._episodes_since_fit
        return bool(episodes.sum() >= _ENOUGH_EPISODES and episodes.all())

    def take_round(self, until: float, late: bool) -> float:
        """Plays, then learns if it erred. Returns the share of steps that were corrected."""
        started, new = self.steps, [self._step()]
        # The lessons of all rounds must fit in memory, which makes a round of images short.
        room = min(new[0].rows_in(_KEPT_BYTES), _KEPT_STEPS) // len(_ROUND_ENDS)
        while self.steps < min(until, started + room) and not self.has_passed():
            if late and len(new) % _OPENING_STEPS == 0 and self._lacks_openings():
                self._obs = self._env.reset()
            new.append(self._step())
        played = Lessons.joined(new)
        corrections = int(played.corrected.sum())
        if isinstance(self._model.action_space, spaces.Box) and not self._changed:
            # Only imitate at first: to shun all that a leaning policy proposes costs its skill.
            played = replace(played, corrected=torch.zeros_like(played.corrected))
        self._kept.append(self._as_trained(played))
        strayed = int((self._kept[-1].right != played.right).sum())
        if corrections or strayed > _TOLERATED_STRAYING * len(played):
            fit(self._model, Lessons.joined(self._kept), self._pulse)
            self._changed = True
            self._episodes_since_fit[:] = 0
        return corrections / (self.steps - started)

    def _lacks_openings(self) -> bool:
        """Whether episodes are so long that few layouts were met, though each lane saw a whole one.

        New starts then teach more than going on does. A continuous policy must go on: its mistakes
        need time to build up.
        """
        few = self._episodes.all() and self._episodes.sum() < _FEW_EPISODES
        return bool(few) and not isinstance(self._model.action_space, spaces.Box)

    def _step(self) -> Lessons:
        model, env, obs = self._model, self._env, self._obs
        masked = takes_masks(model) and not self._changed
        allowed = get_action_masks(env) if self._chooses or masked else np.empty((env.num_envs, 0))
        sent = proposed = model.predict(obs, deterministic=True)[0]
        if masked:
            sent = model.predict(obs, deterministic=True, action_masks=allowed)[0]  # type: ignore[call-arg]
        seen = model.policy.obs_to_tensor(copy.deepcopy(obs))[0]  # The env may reuse its array.
        self._obs, _, done, infos = env.step(sent)
        executed = _executed(infos, sent)
        corrected = (executed != proposed).reshape(len(done), -1).any(axis=1)
        columns = (proposed, executed, corrected, allowed.astype(np.bool_))
        lessons = Lessons(seen, *(torch.as_tensor(one, device=model.device) for one in columns))
        self._episodes += done
        self._episodes_since_fit += done
        self.steps += env.num_envs
        model.num_timesteps += env.num_envs
        self._pulse()
        if isinstance(model.action_space, spaces.Box):
            return lessons
        # In a deadlock the idle action runs, and a policy taught that would stand still for ever.
        return lessons[torch.tensor([not info["deadlock"] for info in infos])]

    def _as_trained(self, lessons: Lessons) -> Lessons:
        """The trained policy's choice is right wherever it was allowed, so no skill is lost."""
        if not (self._chooses and self._changed and len(lessons)):
            return lessons
        model, right = self._model, []
        taught_weights = copy.deepcopy(model.policy.state_dict())
        model.policy.load_state_dict(self._trained_weights)
        try:
            for part in lessons.chunks():
                scores = action_scores(model, part.obs).detach()
                if takes_masks(model):
                    scores = scores.masked_fill(~part.allowed, -torch.inf)
                choice = scores.argmax(1)
                passes = part.allowed.gather(1, choice[:, None])[:, 0]
                right.append(torch.where(passes, choice, part.right))
        finally:
            model.policy.load_state_dict(taught_weights)
        return replace(lessons, right=torch.cat(right))


def _executed(infos: Sequence[dict[str, Any]], sent: NDArray[Any]) -> NDArray[Any]:
    heard, executed = (
        np.array([info[key] for info in infos], sent.dtype).reshape(sent.shape)
        for key in ("proposed_action", "executed_action")
    )
    if not np.allclose(heard, sent, rtol=1e-3, atol=1e-3):
        raise ValueError(
            "A wrapper changes the actions between the model and govern(), so what ran cannot be "
            "taught. Put govern() around that wrapper."
        )
    intervened = np.array([info["intervened"] for info in infos], np.bool_)
    return np.where(intervened.reshape(-1, *[1] * (sent.ndim - 1)), executed, sent)


def _lanes(model: BaseAlgorithm, env: Any) -> VecEnv:
    lanes: VecEnv | None = model.get_env() if env is None else env
    if lanes is None:
        raise ValueError("The model has no env: give teach() a governed one.")
    if isinstance(env, gym.Env):
        lanes = DummyVecEnv([lambda: env])
    elif isinstance(env, VectorEnv):
        lanes = LanesVecEnv(env)
    if not is_governed(lanes):
        raise ValueError("The env is not governed, so there is nothing to teach: use govern().")
    if lanes.action_space != model.action_space:
        raise ValueError(
            f"The model acts in {model.action_space}, but the env takes {lanes.action_space}."
        )
    trained_under = model.get_vec_normalize_env()
    if trained_under is not None and trained_under.norm_obs and not unwrap_vec_normalize(lanes):
        # The model must see this env as it saw its own. A copy has the statistics, but no env.
        normalised = copy.deepcopy(trained_under)
        normalised.set_venv(lanes)
        return normalised
    return lanes


@contextmanager
def _ready(model: BaseAlgorithm, env: VecEnv) -> Iterator[None]:
    """Holds normalisation still and turns infos on, and leaves the model fit to `learn` again."""
    with ExitStack() as afterwards:
        if (normaliser := unwrap_vec_normalize(env)) is not None:
            afterwards.callback(setattr, normaliser, "training", normaliser.training)
            normaliser.training = False
        if isinstance(base := env.unwrapped, LanesVecEnv):
            afterwards.callback(setattr, base, "infos", base.infos)
            base.infos = True
        # The env moves on, so the model's next rollout must begin with a reset.
        model._last_obs = None
        yield
