"""Numbers for people who decide by them: never rounded, and marked where they are cut short."""

import math
from decimal import ROUND_DOWN, Context, Decimal

_DIGITS = 5


def figure(value: float | None) -> str:
    """The value itself, or its first digits and an ellipsis. A dash if there is none."""
    if value is None:
        return "-"
    return _cut(Decimal(str(value))) if math.isfinite(value) else str(value)


def percent(share: float) -> str:
    return f"{_cut(Decimal(str(share)) * 100)}%"


def _cut(exact: Decimal) -> str:
    # Rounding could show a value on the wrong side of its limit.
    digits = Context(max(_DIGITS, exact.adjusted() + 1), ROUND_DOWN)
    if (shown := digits.plus(exact)) == exact:
        return f"{digits.normalize(exact):,f}"
    return f"{shown:,f}…"
