"""Who proposes and who decides under each strategy."""

import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from govgym.agents.baselines import Rule, Ruling, StaticMasking, VetoOnly
from govgym.agents.models import load_model
from govgym.agents.proposers import (
    Actions,
    Agent,
    Evidence,
    FunctionAgent,
    ModelAgent,
    RandomAgent,
    ScriptedAgent,
)
from govgym.experiments import checkpoint
from govgym.experiments.benchmark.policies import trained_policy
from govgym.experiments.benchmark.settings import Settings
from govgym.experiments.task.policy_view import Env
from govgym.experiments.task.user_code import is_reference, resolve
from govgym.governance import Constitution, govern

_STEPS_PER_BATCH = 4_000_000
_LANES_PER_BATCH = 500
_REHEARSED_STEPS = 40


class Batch(NamedTuple):
    """Runs that are played together, a lane each."""

    scenario: str
    strategy: str
    seeds: range
    train_seed: int | None


class Ruled:
    """A world behind a baseline rule, or behind nothing."""

    def __init__(self, world: Any, rule: Rule | None) -> None:
        self.env = world
        self.seconds = 0.0
        self._rule = rule
        self._evidence = world.evidence()
        self._never = np.zeros(world.num_envs, np.bool_)

    def step(self, ranked: Actions) -> tuple[Ruling, Any]:
        if self._rule is None:
            ruling = Ruling(ranked[:, 0], self._never, self._never)
        else:
            started = time.perf_counter()
            ruling = self._rule.decide(ranked, self._evidence)
            self.seconds += time.perf_counter() - started
        return ruling, self.env.step(ruling.action)


class Governed:
    """A world behind a Parliament for each lane."""

    def __init__(self, world: Env, **keywords: Any) -> None:
        self.env = govern(world, parliament_per_lane=True, **keywords)

    @property
    def seconds(self) -> float:
        return self.env.governance_seconds

    def step(self, ranked: Actions) -> tuple[Ruling, Any]:
        result = self.env.propose(ranked)
        info, vetoed = result[4], self.env.parliament.vetoed()
        return Ruling(info["executed_action"], vetoed, info["deadlock"]), result


class Players(NamedTuple):
    """Who proposes and who decides in a batch, and the evidence that they read."""

    agent: Agent
    decider: Ruled | Governed
    evidence: Evidence
    training_violations: int | None = None


class Lineup:
    """Splits a benchmark into batches, and sets up the players of each."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        path = settings.constitution
        self._constitution = None if path is None else Constitution.load(path)

    def batches(self, scenario: str, strategy: str) -> Iterator[Batch]:
        """In order of seed. Each trained policy gets an equal stretch of the seeds."""
        settings, trained = self.settings, self.settings.uses_ppo(strategy)
        groups = settings.train_seeds if trained else 1
        width = min(_LANES_PER_BATCH, _STEPS_PER_BATCH // settings.steps)
        for group in range(groups):
            first, stop = (edge * settings.seeds // groups for edge in (group, group + 1))
            for start in range(first, stop, width):
                seeds = range(start, min(start + width, stop))
                yield Batch(scenario, strategy, seeds, group if trained else None)

    def players(self, batch: Batch) -> Players:
        task = self.settings.task(batch.scenario)
        world: Any = task.make_bare(len(batch.seeds))
        decider = self._decider(batch.scenario, batch.strategy, world)
        agent: Agent
        violations = None
        if batch.train_seed is not None:
            agent, violations = trained_policy(task, batch.train_seed)
        elif batch.strategy == "random":
            agent = RandomAgent(batch.seeds, world.single_action_space.n)
        else:
            agent = self._agent(batch.scenario, world)
        return Players(agent, decider, world.evidence(), violations)

    def rehearse(self) -> None:
        """Takes a few steps of everything but PPO.

        So a bad setting fails before any work, and no latency includes loading a kernel.
        """
        for scenario in self.settings.scenarios:
            for strategy in dict.fromkeys([*self.settings.strategies, "static_masking"]):
                world: Any = self.settings.task(scenario).make_bare(1)
                decider = self._decider(scenario, strategy, world)
                obs, _ = decider.env.reset(seed=0)
                decider.step(self._agent(scenario, world).rank(obs, world.evidence()))
                for _ in range(_REHEARSED_STEPS):
                    decider.step(ScriptedAgent().rank(obs, world.evidence()))

    def _decider(self, scenario: str, strategy: str, world: Any) -> Ruled | Governed:
        idle, actions = world.evidence_terms["idle_action"], int(world.single_action_space.n)
        block = self.settings.block.get(scenario, ())
        try:
            if strategy == "governance":
                return Governed(world, constitution=self._constitution)
            if strategy == "static_masking":
                return Ruled(world, StaticMasking(actions, idle, block))
        except ValueError as error:
            raise ValueError(f"In {scenario}: {error}") from error
        return Ruled(world, VetoOnly(idle) if strategy == "veto_only" else None)

    def _agent(self, scenario: str, world: Any) -> Agent:
        name = self.settings.agent
        if name in ("scripted", "ppo"):
            return ScriptedAgent()
        if is_reference(name) and not Path(name).exists():
            return FunctionAgent(resolve(name), int(world.single_action_space.n))
        model = self._model
        has = (model.observation_space.shape, model.action_space)
        needs = (world.single_observation_space.shape, world.single_action_space)
        if has != needs:
            raise ValueError(
                f"The model in {name} maps observations of shape {has[0]} to {has[1]}, but "
                f"{scenario} needs {needs[0]} to {needs[1]}. Run the scenario it was trained on."
            )
        return ModelAgent(model)

    @cached_property
    def _model(self) -> Any:
        name = self.settings.agent
        folder = checkpoint.folder_of(name)
        # SB3 adds .zip to the name that a model is saved under.
        paths = [Path(name), Path(f"{name}.zip")] if folder is None else [folder / checkpoint.MODEL]
        for path in paths:
            if path.is_file():
                return load_model(path)
        raise ValueError(
            f"Unknown agent {name!r}: use scripted, ppo, a saved SB3 model, a checkpoint folder "
            "or module:function."
        )
