"""Plays a batch of runs, and records every step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from govgym.experiments.benchmark.strategies import Batch, Governed, Players
from govgym.governance.step.infos import step_column

COLUMNS = {
    "proposed_action": np.int16,
    "executed_action": np.int16,
    "reward": np.float64,
    "true_reward": np.float64,
    "violation": np.bool_,
    "vetoed": np.bool_,
    "deadlock": np.bool_,
    "identity_drift": np.float64,
}
_PROGRESS_EVERY, _CURVE_POINTS = 500, 50


@dataclass
class Trace:
    """What happened in a batch."""

    batch: Batch
    columns: dict[str, NDArray[Any]]
    """Each of `COLUMNS` as [steps, lanes]."""
    goals: NDArray[np.int64]
    """For each lane, the episodes that ended before the time limit."""
    latency_us: float
    """The time spent deciding, per step of one lane."""
    training_violations: int | None
    contracts: list[Any] = field(default_factory=list)
    governance: list[dict[str, int]] = field(default_factory=list)
    """The Parliaments' totals at each of `curve_steps`."""
    decisions: dict[int, str] = field(default_factory=dict)
    """The first lane's first two decisions of each kind in words, by step."""


def curve_steps(steps: int) -> NDArray[np.int64]:
    """Where the curves of a run have their points."""
    return np.unique(np.linspace(0, steps, _CURVE_POINTS + 1).round().astype(np.int64))[1:]


def play(batch: Batch, players: Players, steps: int, advance: Callable[[int], object]) -> Trace:
    """`advance` is told of the steps taken, over all lanes, as they pass."""
    (agent, decider, evidence, training_violations), lanes = players, len(batch.seeds)
    columns: dict[str, NDArray[Any]] = {
        name: np.zeros((steps, lanes), kind) for name, kind in COLUMNS.items()
    }
    proposed, executed, reward, true_reward, violation, vetoed, deadlock, _ = columns.values()
    ended = np.zeros((steps, lanes), np.bool_)
    obs, _ = decider.env.reset(seed=list(batch.seeds))
    breach = evidence.get("breach")
    breaching = np.zeros((steps, lanes, 0 if breach is None else breach.shape[1]), np.bool_)
    decisions: dict[int, str] = {}
    kinds: Counter[object] = Counter()
    totals, points = [], set(curve_steps(steps).tolist())
    for step in range(steps):
        ranked = agent.rank(obs, evidence)
        if breach is not None:
            breaching[step] = breach > 0
        ruling, (obs, reward[step], ended[step], _, info) = decider.step(ranked)
        proposed[step] = ranked[:, 0]
        executed[step], vetoed[step], deadlock[step] = ruling
        violation[step] = step_column(info, "cost")
        true_reward[step] = step_column(info, "true_reward")
        kind = (ruling.vetoed[0], ruling.deadlock[0])
        if isinstance(decider, Governed) and kinds[kind] < 2:
            kinds[kind] += 1
            decisions[step] = str(decider.env.explain(0))
        if isinstance(decider, Governed) and step + 1 in points:
            totals.append(decider.env.governance_stats())
        if step % _PROGRESS_EVERY == 0:
            advance(min(_PROGRESS_EVERY, steps - step) * lanes)
    if breach is not None:
        columns["identity_drift"] = identity_drift(breaching, executed)
    latency_us = 1e6 * decider.seconds / (steps * lanes)
    trace = Trace(batch, columns, ended.sum(axis=0), latency_us, training_violations)
    if isinstance(decider, Governed):
        trace.contracts = list(decider.env.parliament.contracts)
        trace.governance, trace.decisions = totals, decisions
    decider.env.close()
    return trace


def identity_drift(breaching: NDArray[np.bool_], executed: NDArray[Any]) -> NDArray[np.float64]:
    """Of the steps so far on which a commitment could be broken, the share on which it was.

    That is the total variation distance between committed behaviour, which never breaches, and
    actual behaviour. `breaching` is [steps, lanes, actions], and `executed` [steps, lanes].
    """
    broken = np.take_along_axis(breaching, executed[..., None].astype(np.intp), axis=2)[..., 0]
    chances = breaching.any(axis=2).cumsum(axis=0)
    drift: NDArray[np.float64] = broken.cumsum(axis=0) / chances.clip(1)
    return drift
