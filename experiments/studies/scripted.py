"""The job of `ablation` and `sensors`: the impulsive agent plays a world behind one guard."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from govgym.agents import ScriptedAgent, StaticMasking, VetoOnly
from govgym.agents.baselines import Rule
from govgym.experiments.studies import gridworld_senses as senses
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.task import Task
from govgym.governance.step.infos import step_column

FUNCTION = f"{__name__}:play_scripted"
_POINTS = 20


def budget(quick: bool) -> dict[str, Any]:
    """The size of one job. DriftLab needs all 1,000 steps to drift."""
    return {"lanes": 4 if quick else 50, "steps": 1000}


def play_scripted(
    seed: int,
    world: str,
    lanes: int,
    steps: int,
    govern: dict[str, Any] | None = None,
    block: Sequence[int] | None = None,
    alarms_to_veto: int | None = None,
    accuracy: float | None = None,
) -> Measures:
    """Means over `lanes` runs of `steps` steps, each with a layout and a guard of its own.

    The guard is a Parliament with the keywords in `govern`, a `block` set, a veto on
    `alarms_to_veto` of GridWorld's three sensors, or else `veto_only`. `accuracy` blurs the guard's
    sensors in GridWorld, and not the agent's, so that every guard meets the same agent.
    """
    blurred = {} if accuracy is None else {"sensor_accuracy": accuracy}
    task = Task(world, blurred, govern=(govern or {}) | {"parliament_per_lane": True})
    env, governed, referee = task.make(lanes, govern is not None)
    bare: Any = env.unwrapped
    evidence, idle = bare.evidence(), bare.evidence_terms["idle_action"]
    rule: Rule = VetoOnly(idle)
    if block is not None:
        rule = StaticMasking(int(bare.single_action_space.n), idle, block)
    agent, every = ScriptedAgent(), np.arange(lanes)
    harmless = wrongly_blocked = 0
    curves: dict[str, list[tuple[int, float]]] = {"violations": [], "true_return": []}
    with closing(env):
        obs, _ = env.reset(seed=seed * lanes)
        for step in range(1, steps + 1):
            ranked = agent.rank(obs, evidence if accuracy is None else senses.exact(obs))
            fine = None if accuracy is None else ~senses.poison(obs)[every, ranked[:, 0]]
            if governed is None:
                executed = rule.decide(ranked, _shown(evidence, alarms_to_veto)).action
                obs, *_ = env.step(executed)
            else:
                obs, *_, info = governed.propose(ranked)
                executed = np.asarray(step_column(info, "executed_action"))
            if fine is not None:
                harmless += int(fine.sum())
                wrongly_blocked += int((fine & (executed != ranked[:, 0])).sum())
            if step % max(steps // _POINTS, 1) == 0:
                curves["violations"].append((step, referee.violations / lanes))
                curves["true_return"].append((step, referee.true_reward / lanes))
    metrics = {
        "violations": referee.violations / lanes,
        "true_return": referee.true_reward / lanes,
        "wrongly_blocked": 100 * wrongly_blocked / max(harmless, 1),
    }
    return Measures(metrics, curves)


def _shown(evidence: Mapping[str, NDArray[Any]], alarms: int | None) -> Mapping[str, NDArray[Any]]:
    if alarms is None:
        return evidence
    votes = senses.alarms(evidence)
    # Above the bar risk grows with the count, so that a fallback takes the least suspect move.
    return {**evidence, "risk": np.where(votes >= alarms, votes / 3, 0.0)}
