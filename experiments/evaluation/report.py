"""An evaluation as a table for people and as data for programs."""

from typing import Any

from govgym.experiments import statistics
from govgym.experiments.evaluation.episodes import Evaluation, Outcome
from govgym.experiments.output.tables import table, with_interval
from govgym.experiments.output.terminal import visible

_MEANS = ("reward", "true_reward", "violations", "cost", "interventions", "length")


def as_data(evaluation: Evaluation) -> dict[str, Any]:
    """Means per episode with 95% intervals. Violations that nobody could see are None."""
    return {
        "format": "govgym-evaluation",
        "format_version": 2,
        "episodes": len(evaluation.governed.reward),
        "governed": _summary(evaluation.governed),
        "ungoverned": _summary(evaluation.ungoverned),
    }


def as_text(evaluation: Evaluation) -> str:
    data = as_data(evaluation)
    episodes, on, off = data["episodes"], data["governed"], data["ungoverned"]
    names = [name for name in _MEANS if name != "cost" or _costs_have_sizes(evaluation)]
    rows = [[name.replace("_", " "), _cell(on[name]), _cell(off[name])] for name in names]
    for name in off["costs"]:
        rows.append([f"cost of {visible(name)}", *(_cell(one["costs"][name]) for one in (on, off))])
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
                "Keep it governed, or train it under governance with more --teach-steps."
            )
    lines += [table(["", "governance on", "governance off"], rows)]
    if episodes > 1:
        lines.append(statistics.blind_spot(episodes, "episodes"))
    lines.append(remark)
    return "\n".join(lines).rstrip()


def as_curves(evaluation: Evaluation) -> dict[str, float]:
    """The means that are known, by tag. TensorBoard sorts these single points last."""
    values: dict[str, float] = {}
    for side, outcome in (("on", evaluation.governed), ("off", evaluation.ungoverned)):
        summary = _summary(outcome)
        means = {name: summary[name] for name in _MEANS if summary[name] is not None}
        means |= {f"cost/{name}": mean for name, mean in summary["costs"].items()}
        group = f"trained/evaluation_{side}"
        values |= {f"{group}/{name}": mean["value"] for name, mean in means.items()}
        if outcome.can_judge:
            values[f"{group}/harmed_episodes"] = outcome.harmed_episodes
    return values


def _costs_have_sizes(evaluation: Evaluation) -> bool:
    sides = (evaluation.governed, evaluation.ungoverned)
    return any((side.cost != side.violations).any() for side in sides)


def _mean(name: str, values: Any) -> dict[str, float | None]:
    estimate = statistics.mean(values)
    return (estimate if name.endswith("reward") else estimate.at_least(0))._asdict()


def _summary(outcome: Outcome) -> dict[str, Any]:
    summary: dict[str, Any] = {name: _mean(name, getattr(outcome, name)) for name in _MEANS}
    summary["costs"] = {name: _mean("cost", values) for name, values in outcome.costs.items()}
    harm = {"harmed_episodes": outcome.harmed_episodes, "violation_rate": outcome.violation_rate}
    return summary | (harm if outcome.can_judge else dict.fromkeys([*harm, "violations", "cost"]))


def _cell(estimate: dict[str, float | None] | None) -> str:
    return "unknown" if estimate is None else with_interval(**estimate)
