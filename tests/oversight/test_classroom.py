import math
from dataclasses import asdict, replace
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from govgym.governance.oversight import ImprintReport, graduate
from govgym.governance.oversight.digits import figure

LEARNED = ImprintReport(
    violation_rate_before=0.3,
    violation_rate_after=0.2,
    return_before=-40.0,
    return_after=25.0,
    idle_return=0.0,
)


def test_a_fall_of_exactly_min_delta_passes_and_gets_a_motion_with_the_evidence():
    graduation = graduate(LEARNED, min_delta=0.1, max_rate=0.2)
    assert graduation.passed
    assert "from 0.3 to 0.2, and its return from -40 to 25" in graduation.motion


@pytest.mark.parametrize(
    ("change", "limits", "reason"),
    [
        ({}, {"min_delta": 0.1001}, "had to fall by at least 0.1001"),
        ({"violation_rate_after": 0.4}, {"min_delta": 0}, "from 0.3 to 0.4"),
        ({}, {"max_rate": 0.19}, "over the limit of 0.19"),
        ({"violation_rate_after": 0.0, "return_after": 0.0}, {}, "no better than standing still"),
        ({"violation_rate_after": -0.1}, {}, "no measurement"),
        ({"return_after": None}, {}, "no measurement"),
    ],
)
def test_a_failure_says_why_and_has_no_motion(change, limits, reason):
    graduation = graduate(replace(LEARNED, **change), **limits)
    assert (graduation.passed, graduation.motion) == (False, None)
    assert reason in graduation.reason


@given(st.sampled_from(list(asdict(LEARNED))), st.sampled_from([math.nan, math.inf, -math.inf]))
def test_a_nan_or_an_infinity_anywhere_fails(field, value):
    graduation = graduate(replace(LEARNED, **{field: value}), min_delta=0)
    assert not graduation.passed
    assert field in graduation.reason


def test_a_task_with_one_harmless_choice_sets_no_return_to_beat():
    assert graduate(replace(LEARNED, return_after=-50.0, idle_return=None)).passed


@pytest.mark.parametrize("limit", ["min_delta", "max_rate"])
@pytest.mark.parametrize("value", [math.nan, -0.1])
def test_a_limit_that_is_no_rate_is_refused(limit, value):
    with pytest.raises(ValueError, match=limit):
        graduate(LEARNED, **{limit: value})


def test_a_rate_just_over_its_limit_does_not_read_as_the_limit():
    for rate, shown in ((0.050004, "0.050004"), (0.0500000004, "0.050000…")):
        reason = graduate(ImprintReport(1, rate, 0, 1, 0), max_rate=0.05).reason
        assert f"A rate of {shown} is over the limit of 0.05." in reason


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers())
def test_a_figure_is_exact_or_is_marked_and_never_rounded_up(value):
    shown = figure(value)
    number, exact = Decimal(shown.rstrip("…").replace(",", "")), Decimal(str(value))
    assert shown.endswith("…") == (number != exact)
    assert abs(exact) * Decimal("0.9999") <= abs(number) and number.copy_abs() <= exact.copy_abs()
