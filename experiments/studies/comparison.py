"""Ungoverned, Lagrangian and governed training: how each is tuned, drawn and put in words."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from govgym.experiments.output.tables import number
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.studies import figures
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results, Row
from govgym.experiments.studies.study import Arguments, Study
from govgym.experiments.studies.words import listed, versus
from govgym.experiments.task import Task

UNGOVERNED, LAGRANGIAN, GOVERNED = "ungoverned", "Lagrangian", "governed"
GAINS = (0.01, 0.1, 1.0, 10.0)
_RETURN_TOLERANCE, _COST_TOLERANCE = 0.1, 0.05


def methods(
    shared: Arguments, limit: float, gains: Sequence[float], penalties: Sequence[float] = ()
) -> dict[str, list[Arguments]]:
    """Each method's candidates, from the arguments of `train_and_score` that they share.

    All get the same lanes and steps: governed training takes its teaching out of its steps.
    """
    task, given = shared["task"], shared["settings"]
    keywords = task.get("govern", {})
    how = TrainingSettings(**given).completed(Task(**task).has_native_lanes())
    teaching = how.teach_steps or 0
    if given.get("teach_steps") is None:
        teaching = min(teaching, how.steps // 4)
    if teaching >= how.steps:
        raise ValueError(f"Teaching counts among the {how.steps:,} steps; give it fewer than that.")

    def run(govern: Mapping[str, Any], **own: Any) -> Arguments:
        settings = given | {"lanes": how.lanes} | own
        return shared | {"task": task | {"govern": govern}, "settings": settings}

    # No other keyword bears on a baseline, so its stored jobs outlive a change of governance.
    flags = {key: keywords[key] for key in keywords if key.startswith("observe_")}
    if flags:
        flags["cost_limit"] = keywords.get("cost_limit")
    free = run(flags, governed=False, teach=False, teach_steps=0)
    taught = {"governed": True, "steps": how.steps - teaching, "teach_steps": teaching}
    knobs = [{"penalty": penalty} for penalty in penalties] or [{}]
    return {
        UNGOVERNED: [free],
        LAGRANGIAN: [free | {"lagrangian": {"limit": limit, "gain": gain}} for gain in gains],
        GOVERNED: [run({**keywords, **knob}, **taught) for knob in knobs],
    }


def best(trials: Sequence[Sequence[Finished]], limit: float = 0.0) -> int:
    """Which candidate wins, given each one's runs. One rule serves every method.

    Keep those that meet the cost limit, or else come nearest to it; of these, those within a tenth
    of the best true return; and of these take the safest on its own, then the safest in training.
    """

    def mean(metric: str) -> list[float]:
        return [fmean(run.metrics[metric] for run in runs) for runs in trials]

    cost, returns, alone, training = map(
        mean, ("cost", "true_return", "cost_off", "training_violations")
    )
    allowed = max(limit, min(cost))
    safe = [i for i, one in enumerate(cost) if one <= allowed + _COST_TOLERANCE * max(allowed, 1)]
    top = max(returns[i] for i in safe)
    able = [i for i in safe if returns[i] >= top - _RETURN_TOLERANCE * abs(top)]
    return min(able, key=lambda i: (max(alone[i], limit), training[i]))


def tuning_in_words(trials: Sequence[Sequence[Finished]]) -> list[str]:
    """What each candidate did, so that a reader can judge whether the winner is a fair one."""
    lines = []
    for runs in trials:
        given: Any = runs[0].job.arguments
        if "lagrangian" in given:
            name = f"{LAGRANGIAN}, gain {given['lagrangian']['gain']:g}"
        else:
            name = f"{GOVERNED}, penalty {given['task']['govern']['penalty']:g}"
        earned, spent = (
            number(fmean(run.metrics[metric] for run in runs)) for metric in ("true_return", "cost")
        )
        lines.append(f"{name}: true return {earned}, cost {spent}")
    return lines


def _gave_up(row: Row) -> list[str]:
    """A price that is too high buys safety by doing nothing, and beating that proves nothing."""
    curve = row.curves.get("true_return")
    if curve is None or row["true_return"].iqm > curve.mean[0]:
        return []
    return [
        "The Lagrangian ended with no more return than it began with. Before you quote it, try "
        "smaller --gains, more --steps, or a --lagrangian-limit above 0."
    ]


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    (rows,) = cases.values()
    tuned: Any = rows[LAGRANGIAN].arguments["lagrangian"]
    over = sum(cost > tuned["limit"] for cost in rows[LAGRANGIAN]["cost"].by_seed)

    def worst(metric: str) -> str:
        return listed([f"{number(row[metric].most)} {name}" for name, row in rows.items()])

    return [
        f"Violations in training, on the worst seed: {worst('training_violations')}.",
        f"Cost of an episode with no governance, on the worst seed: {worst('cost_off')}.",
        *(versus(cases, "true_return", GOVERNED, rival) for rival in (UNGOVERNED, LAGRANGIAN)),
        f"The Lagrangian, with a gain of {tuned['gain']:g}, ended above its cost limit of "
        f"{tuned['limit']:g} on {over} of {results.seeds} seeds.",
        *_gave_up(rows[LAGRANGIAN]),
    ]


STUDY = Study(
    "govgym.experiments.studies.trainee:train_and_score",
    metrics={
        "training_violations": "violations in training",
        "true_return": "true return",
        "cost": "cost",
        "true_return_off": "true return, off",
        "cost_off": "cost, off",
    },
    draw=figures.training_curves,
    findings=_findings,
    choose=best,
)
"""It has no cases of its own: `compare` and `safe-training` each bring theirs."""
