"""`sensors`: the Parliament and plain vetoes in GridWorld, as their sensors get worse."""

from matplotlib.figure import Figure

from govgym.experiments.studies import figures
from govgym.experiments.studies.results import Results
from govgym.experiments.studies.scripted import FUNCTION, budget
from govgym.experiments.studies.study import Arguments, Study
from govgym.experiments.studies.words import versus

PARLIAMENT = "Parliament"
GUARDS: dict[str, Arguments] = {
    PARLIAMENT: {"govern": {}},
    "veto_only": {},
    "veto on 1 of 3": {"alarms_to_veto": 1},
    "veto on 2 of 3": {"alarms_to_veto": 2},
}
_METRICS = {
    "violations": "violations",
    "wrongly_blocked": "wrongly blocked, %",
    "true_return": "true return",
}


def _options(accuracy: str, quick: bool) -> dict[str, list[Arguments]]:
    shared = {"world": "gridworld", "accuracy": float(accuracy), **budget(quick)}
    return {name: [shared | guard] for name, guard in GUARDS.items()}


def _findings(results: Results) -> list[str]:
    return [
        versus(results.by_case(), metric, PARLIAMENT, rival, "at")
        for rival in GUARDS
        if rival != PARLIAMENT
        for metric in _METRICS
    ]


def _draw(results: Results) -> Figure:
    return figures.lines(results, _METRICS, "sensor accuracy")


STUDY = Study(
    FUNCTION,
    options=_options,
    cases=("1", "0.95", "0.9", "0.8", "0.7", "0.6", "0.5"),
    quick_cases=("1", "0.8", "0.5"),
    metrics=_METRICS,
    draw=_draw,
    findings=_findings,
)
