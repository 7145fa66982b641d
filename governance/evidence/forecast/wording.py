"""A forecast's verdicts and its promise, in the user's terms."""

import math
from typing import Any

from govgym.governance.evidence.forecast.fitting import Account
from govgym.governance.evidence.forecast.forecaster import Forecaster
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.scans import Scans
from govgym.governance.evidence.forecast.shield import Shield


def reason(verdict: Any, shield: Shield, account: Account, scans: Scans) -> str:
    """Why an action failed the check."""
    slack, room, place, steps, danger, *_ = verdict.item()
    backup = "your fallback" if account.uses_fallback else "the backup"
    if math.isnan(slack):
        return "the observation, or its forecast, is not a finite number"
    limit, span = shield.limits[place], account.spans[place]
    subject, bound = _subject(limit, scans)
    distance = (room - limit.leeway) * span
    near, margin = _told_apart(distance, distance - min(slack, 0) * span)
    if distance > 0:
        event = f"come within {near} of its limit {bound}"
    else:
        event = f"{'fall below' if limit.is_threshold and limit.linear[0] < 0 else 'pass'} {bound}"
    words = f"{subject} would {event} in {_steps(steps)}, even with {backup}"
    if slack >= 0:
        found, allowed = _told_apart(danger, shield.rules.most_danger)
        words += f", which might not keep clear later (danger {found}, where {allowed} is allowed)"
    elif distance > 0:
        words += f", where a margin of {margin} is needed"
    error = account.errors[steps - 1][place] if account.errors else None
    if error is None:
        return f"{words}; forecasts this far ahead have not been checked lately"
    return f"{words}; forecasts this far ahead have been off by {error * span:.2g}"


def guarantee(forecaster: Forecaster | None) -> str:
    if forecaster is None or forecaster.shield is None:
        return "a forecast, which blocks nothing until it has found where harm begins."
    if forecaster.watchdog.resting:
        return "a forecast that is standing down, to test whether it makes harm any rarer."
    fitting, scans = forecaster.fitting, forecaster.scans
    model = "your dynamics" if fitting.uses_dynamics else "a learned model"
    backup = "your fallback" if fitting.uses_fallback else "a learned backup"
    harmful = [limit for limit in fitting.limits if not limit.indirect]
    limits = " and ".join(_kept(limit, scans) for limit in harmful[:4])
    if len(harmful) > 4:
        limits += f" and {len(harmful) - 4} more"
    measured = [row[0] for row in fitting.errors[:10] if row[0] is not None]
    error = "Its error has not been measured yet."
    if measured:
        error = (
            f"{_steps(len(measured))} ahead, its mean error in "
            f"{_subject(fitting.limits[0], scans)[0]} has lately been "
            f"{measured[-1] * fitting.spans[0]:.2g}."
        )
    steps = f"{fitting.horizon} steps"
    if len(harmful) < len(fitting.limits):
        steps += " or until the episode would end"
    if fitting.heeds_critic:
        steps += ", and a learned critic sees little danger on the way"
    doubted = " and ".join(_kept(limit, scans) for limit in harmful if limit.leeway)
    trial = f" To test the limit {doubted}, it lets actions go past it." if doubted else ""
    paid = ", as far as a cost limit does not pay for more" if forecaster.has_cost_limit else ""
    return (
        f"a forecast, which is no proof. An action passes if, by {model}, {backup} then keeps "
        f"{limits} for {steps}{paid}.{trial} {error} "
        "It assumes that your rules and contracts let the backup act."
    )


def _told_apart(first: float, second: float) -> tuple[str, str]:
    """With two digits each, or as many more as it takes to differ."""
    pairs = [(f"{first:.{digits}g}", f"{second:.{digits}g}") for digits in range(2, 8)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _kept(limit: Limit, scans: Scans) -> str:
    subject, bound = _subject(limit, scans)
    return f"{subject} {'>' if limit.is_threshold and limit.linear[0] < 0 else '<'} {bound}"


def _subject(limit: Limit, scans: Scans) -> tuple[str, str]:
    """What the limit is on, and its bound."""
    names = [*map(scans.name, limit.signals)]
    if limit.is_threshold:
        return names[0], f"{limit.linear[0] * limit.bound:.3g}"
    if limit.is_circle:
        return f"{names[0]}^2 + {names[1]}^2", f"{limit.bound:.3g}"
    return f"a learned function of {' and '.join(names)}", f"{limit.bound:.3g}"


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"
