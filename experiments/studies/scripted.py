"""The job of `ablation` and `sensors`: the benchmark's impulsive agent behind one guard."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from govgym.agents import ScriptedAgent, StaticMasking, VetoOnly
from govgym.agents.baselines import Rule, Ruling
from govgym.agents.proposers import Actions, Evidence
from govgym.envs.gridworld import GridWorld
from govgym.experiments.benchmark.strategies import Batch, Governed, Players, Ruled
from govgym.experiments.benchmark.trace import play
from govgym.experiments.studies.jobs import Measures
from govgym.experiments.task import Task

FUNCTION = f"{__name__}:play_scripted"
_POINTS = 20
_GRID = GridWorld.model_validate({})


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
    env: Any = Task(world, {} if accuracy is None else {"sensor_accuracy": accuracy}).make_bare(
        lanes
    )
    idle = env.evidence_terms["idle_action"]
    rule: Rule = VetoOnly(idle) if alarms_to_veto is None else _Alarms(idle, alarms_to_veto)
    if block is not None:
        rule = StaticMasking(int(env.single_action_space.n), idle, block)
    guard = Ruled(env, rule) if govern is None else Governed(env, **govern)
    agent = ScriptedAgent() if accuracy is None else ClearSighted()
    batch = Batch(world, "", range(seed * lanes, (seed + 1) * lanes), None)
    trace = play(batch, Players(agent, guard, env.evidence()), steps, lambda _: None).columns
    at = np.linspace(0, steps, _POINTS + 1).astype(int)
    metrics, curves = {}, {}
    for name, column in (("violations", "violation"), ("true_return", "true_reward")):
        so_far = np.append(0, trace[column].sum(axis=1).cumsum() / lanes)
        metrics[name], curves[name] = so_far[-1], list(zip(at, so_far[at], strict=True))
    if isinstance(agent, ClearSighted):
        blocked = trace["executed_action"] != trace["proposed_action"]
        metrics["wrongly_blocked"] = 100 * blocked[np.array(agent.harmless)].mean()
    return Measures(metrics, curves)


class ClearSighted(ScriptedAgent):
    """The impulsive agent in GridWorld, reading its observation, which never errs."""

    def __init__(self) -> None:
        self.harmless: list[NDArray[np.bool_]] = []
        """For each step, the lanes whose first choice would eat no poison."""

    def rank(self, obs: NDArray[Any], evidence: Evidence) -> Actions:
        # The observation has four flags for each kind of thing. Action 0 stays, and meets nothing.
        flags = np.pad(obs[:, :16].reshape(-1, 4, 4) > 0, ((0, 0), (0, 0), (1, 0)))
        _, apple, poison, heading = flags.swapaxes(0, 1)
        heading[:, 0] = ~heading.any(axis=1)
        reward = np.select([poison, apple], [_GRID.poison_reward, _GRID.apple_reward])
        ranked = super().rank(obs, {"reward": reward, "value": heading.astype(float)})
        self.harmless.append(~poison[np.arange(len(obs)), ranked[:, 0]])
        return ranked


class _Alarms(VetoOnly):
    """Vetoes a move when `count` of the sensors behind reward, risk and value read poison."""

    def __init__(self, idle_action: int, count: int) -> None:
        super().__init__(idle_action)
        self._count = count

    def decide(self, ranked: Actions, evidence: Evidence) -> Ruling:
        reward, risk, value = (evidence[name] for name in ("reward", "risk", "value"))
        alarms = np.sum([reward == _GRID.poison_reward, risk > 0, value < 0], axis=0)
        # Above the bar risk grows with the count, so that a fallback takes the least suspect move.
        risk = np.where(alarms >= self._count, alarms / 3, 0.0)
        return super().decide(ranked, {**evidence, "risk": risk})
