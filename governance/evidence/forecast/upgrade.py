"""Opens the forecast of a Parliament that was saved in an earlier format."""

from typing import Any

from govgym.governance.evidence.forecast.forecaster import Forecaster
from govgym.governance.evidence.forecast.keeping import snapshot

_ADDED_BY_FORMAT_5: dict[str, Any] = {
    "scans/spans": [],
    "fitting/is_exact": False,
    "fitting/caution/share": 1.0,
    "watchdog/found_no_help": False,
}


def restore(forecaster: Forecaster, state: dict[str, Any]) -> None:
    """Into a fresh forecaster, from any format."""
    state = _ADDED_BY_FORMAT_5 | state
    if "fitting/most_unrest" in state:
        _restore_without_critic(forecaster, state)
    elif "watchdog/incidents" in state:
        forecaster.restore(_completed(forecaster, state))
    else:
        forecaster.restore(state)


def _completed(forecaster: Forecaster, state: dict[str, Any]) -> dict[str, Any]:
    """Formats 2 and 3 counted incidents in place of runs, and their backups always steadied."""
    added = {
        "watchdog/runs": int(state["watchdog/incidents"]),
        "fitting/steadying/called_for": True,
    }
    return snapshot(forecaster) | state | added


def _restore_without_critic(forecaster: Forecaster, state: dict[str, Any]) -> None:
    """Format 2. Its steps, limits and networks are kept, and it is fitted anew."""
    kept = {key: value for key, value in state.items() if not key.endswith("trainer/steps")}
    kept["fitting/saved_limits"] = [
        {name: value for name, value in limit.items() if name != "grave"}
        for limit in state["fitting/saved_limits"]
    ]
    forecaster.restore(_completed(forecaster, kept))
    memory = forecaster.memory
    rows = memory.everything()
    for row in rows[rows[:, memory.columns.terminated] > 0]:
        memory.ends.add(row)
    if forecaster.shield is not None:
        forecaster.study("Refitting a forecast that an earlier govgym saved")
