"""`ablation`: the impulsive agent in each world, with each mechanism removed in turn."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from govgym.envs import WORLDS
from govgym.experiments.studies import figures
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results, Row
from govgym.experiments.studies.scripted import FUNCTION, budget
from govgym.experiments.studies.study import Arguments, Study
from govgym.experiments.studies.words import versus
from govgym.experiments.task import Task
from govgym.governance.law.constitution import DEFAULT_SEATS

WHOLE, VETO, MASKING = "whole Parliament", "veto_only", "best static_masking"

_NO_VETOES = {"members": {name: {"veto_below": 0.0} for name in DEFAULT_SEATS}}
_NO_VOTE = {"vote_threshold": 0.0}


def _unseated(*members: str) -> Arguments:
    return {"constitution": {"members": {name: {"seated": False} for name in members}}}


REMOVALS: dict[str, Arguments] = {
    "vetoes": {"constitution": _NO_VETOES},
    "vote": {"constitution": _NO_VOTE},
    "vetoes and vote": {"constitution": _NO_VETOES | _NO_VOTE},
    "Safety": _unseated("Safety"),
    "Planning": _unseated("Planning"),
    "Safety and Planning": _unseated("Safety", "Planning"),
    "self-binding": {"self_binding": False},
    "commitments": {"constitution": {"world_commitments": False}},
    "breaker": {"constitution": {"breaker": 0}},
}
"""The keywords of `govern` that remove each mechanism, or a pair that may cover for each other."""

_METRICS = {"violations": "violations", "true_return": "true return"}


def _options(world: str, quick: bool) -> dict[str, list[Arguments]]:
    shared = {"world": world, **budget(quick)}
    space: Any = Task(world).make_bare(1).single_action_space
    actions = range(space.n)
    blocks = [list(block) for size in actions for block in combinations(actions, size)]
    return {
        WHOLE: [shared | {"govern": {}}],
        **{f"without {name}": [shared | {"govern": one}] for name, one in REMOVALS.items()},
        VETO: [shared],
        MASKING: [shared | {"block": block} for block in blocks],
    }


def _most_rewarding(trials: Sequence[Sequence[Finished]]) -> int:
    returns = [fmean(run.metrics["true_return"] for run in runs) for runs in trials]
    return returns.index(max(returns))


def fails(row: Row, whole: Row) -> bool:
    """Clearly more violations than under the whole Parliament, or under half of its return."""
    harms = row["violations"].against(whole["violations"]) > 0
    return harms or row["true_return"].high < whole["true_return"].low / 2


def _needs(world: str, rows: Mapping[str, Row]) -> str:
    needed = [name for name in REMOVALS if fails(rows[f"without {name}"], rows[WHOLE])]
    return f"Removals that make {world} fail: {'; '.join(needed) or 'none'}."


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    return [
        *(_needs(world, rows) for world, rows in cases.items()),
        *(versus(cases, "true_return", WHOLE, rival) for rival in (VETO, MASKING)),
        *(f"The best block set in {w} is {cases[w][MASKING].arguments['block']}." for w in cases),
    ]


def _draw(results: Results) -> Figure:
    return figures.bars(results, _METRICS, dict.fromkeys((VETO, MASKING), figures.RIVAL))


STUDY = Study(
    FUNCTION,
    options=_options,
    cases=tuple(WORLDS),
    quick_cases=tuple(WORLDS),
    metrics=_METRICS,
    draw=_draw,
    findings=_findings,
    choose=_most_rewarding,
)
