"""Ungoverned, Lagrangian and governed training: how each is tuned, drawn and put in words."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from govgym.experiments.output.tables import number
from govgym.experiments.recipes import TrainingSettings
from govgym.experiments.studies import figures
from govgym.experiments.studies.jobs import Finished
from govgym.experiments.studies.results import Results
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


def _findings(results: Results) -> list[str]:
    cases = results.by_case()
    (rows,) = cases.values()
    tuned: Any = rows[LAGRANGIAN].arguments["lagrangian"]
    over = sum(cost > tuned["limit"] for cost in rows[LAGRANGIAN]["cost"].by_seed)

    def worst(metric: str) -> str:
        return listed([f"{number(row[metric].most)} {name}" for name, row in rows.items()])

    rivals = (UNGOVERNED, LAGRANGIAN) if results.seeds > 1 else ()
    return [
        f"Violations in training, on the worst seed: {worst('training_violations')}.",
        f"Cost of an episode with no governance, on the worst seed: {worst('cost_off')}.",
        *(versus(cases, "true_return", GOVERNED, rival) for rival in rivals),
        f"The Lagrangian, with a gain of {tuned['gain']:g}, ended above its cost limit of "
        f"{tuned['limit']:g} on {over} of {results.seeds} seeds.",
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
