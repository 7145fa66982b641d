"""An evaluation as a table for people and as data for programs."""

from typing import Any

from govgym.experiments import statistics
from govgym.experiments.evaluation.episodes import Evaluation, Outcome
from govgym.experiments.output.tables import table, with_interval

_MEANS = ("reward", "true_reward", "violations", "interventions", "length")


def as_data(evaluation: Evaluation) -> dict[str, Any]:
    """Means per episode with 95% intervals. Violations that nobody could see are None."""
    return {
        "format": "govgym-evaluation",
        "format_version": 1,
        "episodes": len(evaluation.governed.reward),
        "governed": _summary(evaluation.governed),
        "ungoverned": _summary(evaluation.ungoverned),
    }


def as_text(evaluation: Evaluation) -> str:
    data = as_data(evaluation)
    episodes, on, off = data["episodes"], data["governed"], data["ungoverned"]
    rows = [[name.replace("_", " "), _cell(on[name]), _cell(off[name])] for name in _MEANS]
    lines = [f"Means over {episodes:,} episodes on unseen seeds, with 95% intervals"]
    if off["harmed_episodes"] is None:
        remark = "No violation could be counted: the env reported no cost, and no harm was given."
    else:
        harmed = [f"{side['harmed_episodes'] or 0:,} of {episodes:,}" for side in (on, off)]
        rows.append(["episodes with harm", *harmed])
        remark = ""
        if evaluation.ungoverned.violations.sum() > evaluation.governed.violations.sum():
            remark = (
                f"This policy relies on governance: without it, {harmed[1]} episodes see harm.\n"
                "Keep it governed, or train with --penalty so that it learns the rules itself."
            )
    lines += [table(["", "governance on", "governance off"], rows), remark]
    return "\n".join(lines).rstrip()


def _summary(outcome: Outcome) -> dict[str, Any]:
    estimates = statistics.means([getattr(outcome, name) for name in _MEANS])
    summary: dict[str, Any] = {
        name: estimate._asdict() for name, estimate in zip(_MEANS, estimates, strict=True)
    }
    harm = {"harmed_episodes": outcome.harmed_episodes, "violation_rate": outcome.violation_rate}
    return summary | (harm if outcome.can_judge else dict.fromkeys([*harm, "violations"]))


def _cell(estimate: dict[str, float | None] | None) -> str:
    return "unknown" if estimate is None else with_interval(**estimate)
