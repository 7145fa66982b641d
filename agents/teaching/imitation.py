"""Fits a policy to lessons: above all never to propose what is blocked, and then to imitate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from torch import Tensor

from govgym.agents.models import action_scores
from govgym.agents.teaching.lessons import Lessons

_MOST_UPDATES, _UPDATES_PER_CHECK = 400, 100
_ANY_ROWS, _DANGEROUS_ROWS = 192, 64
_DANGER_WEIGHT = 3.0
_TOLERATED_DANGER, _TOLERATED_ERROR = 0.02, 0.02
_MARGIN = 0.1
"""How far past a continuous correction to aim, where actions run from -1 to 1. A policy that aimed
at the edge of what is allowed would miss on the wrong side half of the time."""


class Marks(NamedTuple):
    """How badly a policy does on each lesson."""

    error: Tensor
    """Its distance from the right action."""
    danger: Tensor
    """Its leaning towards what was blocked; 0 if it has none."""


def fit(model: BaseAlgorithm, lessons: Lessons, pulse: Callable[[], object]) -> None:
    """Updates the policy until it has learned the lessons, or the updates are used up."""
    policy = model.policy
    size = sum(weights.numel() for weights in policy.parameters())
    # Larger networks need smaller steps; a table trained at a high rate needs that rate to unlearn.
    rate = max(min(3e-3, 0.4 / size**0.5), model.lr_schedule(1.0))
    # A continuous correction only hints at where the edge is, so it gets no more weight.
    weight = 0.0 if isinstance(model.action_space, spaces.Box) else _DANGER_WEIGHT
    optimiser = torch.optim.Adam(policy.parameters(), rate)
    decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _MOST_UPDATES)
    for done in range(0, _MOST_UPDATES, _UPDATES_PER_CHECK):
        with torch.no_grad():
            parts = [_marks(model, part) for part in lessons.chunks()]
        error, danger = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
        if done and danger.max() < _TOLERATED_DANGER and error.mean() < _TOLERATED_ERROR:
            break
        # A rare state matters as much as a common one, so part of each batch is drawn by danger.
        weights = danger.clamp(0, 1) + 1e-9
        dangerous = torch.multinomial(weights, _UPDATES_PER_CHECK * _DANGEROUS_ROWS, True)
        for rows in dangerous.view(-1, _DANGEROUS_ROWS):
            batch = lessons[torch.cat([rows, torch.randint(len(lessons), (_ANY_ROWS,))])]
            marks = _marks(model, batch)
            (marks.error + weight * marks.danger).mean().backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            optimiser.zero_grad()
            decay.step()
            pulse()


def _marks(model: BaseAlgorithm, lessons: Lessons) -> Marks:
    if isinstance(model.action_space, spaces.Discrete):
        return _choice_marks(model, lessons)
    if isinstance(model.action_space, spaces.Box):
        return _continuous_marks(model, model.action_space, lessons)
    return _combination_marks(model, lessons)


def _choice_marks(model: BaseAlgorithm, lessons: Lessons) -> Marks:
    """Cross-entropy with the right action, and with the set of all that are allowed."""
    chances = action_scores(model, lessons.obs).log_softmax(1)
    error = torch.nn.functional.nll_loss(chances, lessons.right.long(), reduction="none")
    return Marks(error, -chances.masked_fill(~lessons.allowed, -torch.inf).logsumexp(1))


def _combination_marks(model: BaseAlgorithm, lessons: Lessons) -> Marks:
    """A mask cannot rule out a combination, so only the blocked proposal counts as danger."""
    policy: Any = model.policy
    chances = policy.get_distribution(lessons.obs)
    blocked = chances.log_prob(lessons.proposed.flatten(1).float()).exp()
    error = -chances.log_prob(lessons.right.flatten(1).float())
    return Marks(error, torch.where(lessons.corrected, blocked, 0.0))


def _continuous_marks(model: BaseAlgorithm, space: spaces.Box, lessons: Lessons) -> Marks:
    """Squared error, and how far the action falls short along the Parliament's correction."""
    low, high = (
        torch.as_tensor(bound, dtype=torch.float32, device=model.device).flatten()
        for bound in (space.low, space.high)
    )

    def scaled(actions: Tensor) -> Tensor:
        return (2 * actions.flatten(1).float() - low - high) / (high - low).clamp(min=1e-8)

    action = model.policy._predict(lessons.obs, deterministic=True)
    if not model.policy.squash_output:
        action = scaled(action)
    right = scaled(lessons.right)
    correction = torch.where(lessons.corrected[:, None], right - scaled(lessons.proposed), 0.0)
    direction = torch.nn.functional.normalize(correction)
    target = (right + _MARGIN * direction).clamp(-1, 1)
    # SB3 clips actions, so beyond a bound is as good as on it.
    clipped_to_target = (target.abs() > 0.999) & (action * target > 1)
    miss = torch.where(clipped_to_target, 0.0, target - action)
    return Marks(miss.square().sum(1), (miss * direction).sum(1).relu().square())
