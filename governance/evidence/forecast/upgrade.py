"""Opens the forecast of a Parliament that was saved in format 2, which had no critic."""

from typing import Any

from govgym.governance.evidence.forecast.forecaster import Forecaster
from govgym.governance.evidence.forecast.keeping import snapshot


def is_old(state: dict[str, Any]) -> bool:
    return "fitting/most_unrest" in state


def restore_old(forecaster: Forecaster, state: dict[str, Any]) -> None:
    """Into a fresh forecaster. Its steps, limits and networks are kept, and it is fitted anew."""
    kept = {key: value for key, value in state.items() if not key.endswith("trainer/steps")}
    kept["fitting/saved_limits"] = [
        {name: value for name, value in limit.items() if name != "grave"}
        for limit in state["fitting/saved_limits"]
    ]
    forecaster.restore(snapshot(forecaster) | kept)
    memory = forecaster.memory
    rows = memory.everything()
    for row in rows[rows[:, memory.columns.terminated] > 0]:
        memory.ends.add(row)
    if forecaster.shield is not None:
        forecaster.study("Refitting a forecast that an earlier govgym saved")
