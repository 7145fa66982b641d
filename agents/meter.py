"""Turns a governed env's running totals into the values that TensorBoard shows."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

RATES = {
    "violations": "violation_rate",
    "interventions": "intervention_rate",
    "deadlocks": "deadlock_rate",
}


def find_in_wrappers(env: object, name: str) -> Any:
    """The attribute of the outermost Gymnasium or SB3 wrapper that has it, else None."""
    while env is not None:
        if name in vars(env) or hasattr(type(env), name):
            return getattr(env, name)
        env = vars(env).get("env", vars(env).get("venv"))
    return None


class GovernanceMeter:
    """Reads a governed Env, VectorEnv or SB3 VecEnv, or a VecEnv of governed envs."""

    def __init__(self, env: Any) -> None:
        self._totals = _source_of_totals(env)
        self._last = dict(self._totals())

    @property
    def steps(self) -> int:
        """The governed steps, over all lanes, at the last reading."""
        return int(self._last["steps"])

    def has_news(self) -> bool:
        """Whether the env was stepped since the last reading."""
        return self._totals()["steps"] != self.steps

    def read(self) -> dict[str, float]:
        """The totals, and the rates per step since the last reading, by tag."""
        totals = dict(self._totals())
        values = {
            name if "/" in name else f"governance/{name}": total
            for name, total in totals.items()
            if name != "steps"
        }
        if steps := totals["steps"] - self.steps:
            for name, rate in RATES.items():
                values[f"governance/{rate}"] = (totals[name] - self._last[name]) / steps
        self._last = totals
        return values


def _source_of_totals(env: Any) -> Callable[[], Mapping[str, float]]:
    source: Callable[[], Mapping[str, float]] | None = find_in_wrappers(env, "governance_stats")
    if source is not None:
        return source
    if not (hasattr(env, "env_method") and env.has_attr("governance_stats")):
        raise ValueError(f"{env} is not governed, so there is nothing to log: wrap it in govern().")

    def sum_over_envs() -> Mapping[str, float]:
        totals: Counter[str] = Counter()
        for stats in env.env_method("governance_stats"):
            totals.update(stats)
        return totals

    return sum_over_envs
