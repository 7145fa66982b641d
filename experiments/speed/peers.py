"""Trials of another library's shields, where it is installed, and of govgym on the same env."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path

import click

from govgym.experiments.speed import loops
from govgym.experiments.speed.loops import STEPS, TURNS
from govgym.experiments.speed.stepping import fell
from govgym.experiments.speed.timing import Trial
from govgym.governance import govern


def peer(_folder: Path) -> Iterator[Trial]:
    """On MASA-Safe-RL's own slippery FrozenLake, 4×4, the one map that its labels fit."""
    if importlib.util.find_spec("masa") is None:
        click.echo("peer: skipped, as masa-safe-rl is not installed.\n")
        return
    from masa.common.constraints.ltl_safety import LTLSafetyEnv
    from masa.common.labelled_env import LabelledEnv
    from masa.common.ltl import DFA, Atom
    from masa.common.utils import make_env
    from masa.deterministic_shield import PostposedLTLShield
    from masa.envs.tabular.frozen_lake import FrozenLake, label_fn
    from masa.prob_shield.prob_shield_wrapper_v1 import ProbShieldWrapperDisc

    never_a_hole = DFA([0, 1], 0, [1])
    never_a_hole.add_edge(0, 1, Atom("hole"))
    labelled = LTLSafetyEnv(LabelledEnv(FrozenLake(), label_fn), never_a_hole, obs_type="discrete")
    monitored = make_env("FrozenLake", "PCTL", 100, constraint_kwargs={"alpha": 0.01})
    shielded = {
        "govgym's model": govern(FrozenLake(), harm=fell, evidence="model"),
        "MASA's deterministic shield": PostposedLTLShield(labelled),
        "MASA's probabilistic shield": ProbShieldWrapperDisc(monitored, init_safety_bound=0.01),
    }
    for name, env in shielded.items():
        subject, bare = loops.single(env), loops.single(FrozenLake())
        yield Trial(f"{name}, FrozenLake 4×4", subject, "that env, bare", bare, STEPS, TURNS)
