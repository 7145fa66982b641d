"""Turns a governed env's running totals into the values that TensorBoard shows."""

from collections import Counter
from typing import Any

RATES = {
    "violations": "violation_rate",
    "interventions": "intervention_rate",
    "deadlocks": "deadlock_rate",
}


def holder_of(env: object, name: str) -> object | None:
    """The outermost Gymnasium or SB3 wrapper that has the attribute itself."""
    while env is not None and name not in vars(env) and not hasattr(type(env), name):
        env = vars(env).get("env", vars(env).get("venv"))
    return env


def find_in_wrappers(env: object, name: str) -> Any:
    """The attribute of the outermost wrapper that has it, else None."""
    return getattr(holder_of(env, name), name, None)


def is_governed(env: Any) -> bool:
    """Whether `govern` stands around this env, or inside each env of an SB3 VecEnv."""
    if holder_of(env, "governance_stats") is not None:
        return True
    return hasattr(env, "env_method") and bool(env.has_attr("governance_stats"))


class GovernanceMeter:
    """Reads a governed Env, VectorEnv or SB3 VecEnv, or a VecEnv of governed envs."""

    def __init__(self, env: Any) -> None:
        if not is_governed(env):
            raise ValueError(
                f"{env} is not governed, so there is nothing to log: wrap it in govern()."
            )
        self._env = env
        self._last = self._totals()

    @property
    def steps(self) -> int:
        """The governed steps, over all lanes, at the last reading."""
        return self._last["steps"]

    def has_news(self) -> bool:
        """Whether the env was stepped since the last reading."""
        return self._totals()["steps"] != self.steps

    def read(self) -> dict[str, float]:
        """The totals, and the rates per step since the last reading, by tag.

        Violations are left out while nothing says what one is: a zero would claim that none came.
        """
        totals = self._totals()
        values: dict[str, float] = {
            name if "/" in name else f"governance/{name}": total
            for name, total in totals.items()
            if name != "steps"
        }
        if steps := totals["steps"] - self.steps:
            for name, rate in RATES.items():
                values[f"governance/{rate}"] = (totals[name] - self._last[name]) / steps
        self._last = totals
        if not any(self._ask("counts_harm")):
            values.pop("governance/violations")
            values.pop("governance/violation_rate", None)
        return values

    def _totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for stats in self._ask("governance_stats"):
            totals.update(stats)
        return totals

    def _ask(self, method: str) -> list[Any]:
        """The answer of each Parliament."""
        shared = find_in_wrappers(self._env, method)
        return list(self._env.env_method(method)) if shared is None else [shared()]
