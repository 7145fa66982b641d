"""The parts of the forecast, one at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.governance import govern
from govgym.governance.evidence.forecast import backup, dynamics
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.revision import revised
from govgym.governance.evidence.forecast.search import Search
from govgym.governance.evidence.forecast.watchdog import Watchdog
from govgym.governance.founding import choice

from .test_forecast import cart, charge


@settings(max_examples=20)
@given(st.integers(1, 70), st.sampled_from([32, 64]), st.integers(1, 100))
def test_a_networks_gradient_is_that_of_its_outputs(inputs, hidden, outputs):
    dice, network = np.random.default_rng(0), Network(inputs, hidden, outputs)
    network.weights[:] = dice.normal(0, 0.2, len(network.weights))
    cases, slope = dice.normal(size=(4, inputs)), dice.normal(size=(4, outputs))

    def loss(weights):
        first, second, last = network.split(weights)
        given = np.c_[cases, np.ones(4)]
        deep = np.maximum(np.c_[np.ones(4), np.maximum(given @ first, 0)] @ second, 0)
        return ((np.c_[deep, given] @ last)[:, :outputs] * slope).sum()

    tape, weights = network.tape(4), network.weights.astype(float)
    assert (network(cases, tape) * slope).sum() == pytest.approx(loss(weights), abs=1e-3)
    tape.outs[:], tape.outs[:, :outputs] = 0, slope
    network.go_back(tape)
    nudge = dice.normal(0, 1e-7, len(weights))
    change = loss(weights + nudge) - loss(weights)
    assert network.gradient(tape, 4) @ nudge == pytest.approx(change, rel=1e-2, abs=1e-8)


def cover(is_harmful):
    outcomes = np.random.default_rng(0).normal(size=(4000, 8)).astype(np.float32)
    harmful = is_harmful(outcomes)
    return Search(outcomes[~harmful], list(range(8)), 8).cover(outcomes[harmful])


@settings(max_examples=15)
@given(st.integers(0, 7), st.sampled_from([1, -1]), st.floats(1, 2.5))
def test_a_threshold_is_found_among_innocent_signals(signal, side, bound):
    (limit,) = cover(lambda y: side * y[:, signal] > bound)
    assert (limit.signals, limit.linear) == ([signal], [side])
    assert limit.bound == pytest.approx(bound, abs=0.05)


@pytest.mark.parametrize(
    "is_harmful",
    [
        lambda y: np.hypot(y[:, 2], y[:, 5]) > 2.7,
        lambda y: np.hypot(y[:, 2] - 1, y[:, 5] + 0.5) < 0.5,
        lambda y: y[:, 2] - y[:, 5] > 3,
    ],
    ids=["speed in a plane", "keep-out zone", "slant"],
)
def test_a_limit_curves_where_thresholds_fit_badly(is_harmful):
    limit = cover(is_harmful)[0]
    fresh = np.random.default_rng(1).normal(size=(20_000, 8))
    assert sorted(limit.signals) == [2, 5]
    assert (limit.passed(fresh) != is_harmful(fresh)).sum() < 0.15 * is_harmful(fresh).sum()


def test_a_threshold_stays_put_when_the_steps_next_to_it_are_forgotten():
    memory = Memory(Columns.of(1, 1, 1, 1), np.random.default_rng(0))
    for place in np.linspace(0, 1.1, 500):
        memory.add(0, np.array([place - 0.002, 0, place, place > 1, 0]), place > 1, False)
    rows = memory.everything()
    limits = revised([], rows, memory)
    (limit,) = revised(limits, rows[rows[:, 2] < 0.9], memory)
    assert limit.bound == pytest.approx(1, abs=0.005)


def test_harm_by_chance_gives_no_limit():
    assert not cover(lambda y: np.arange(len(y)) % 10 == 0)


@pytest.mark.parametrize(
    ("harms", "told", "lifted"), [(1, False, True), (6, False, False), (0, True, False)]
)
def test_a_limit_that_rests_on_few_harms_is_put_to_the_test(harms, told, lifted):
    limit = Limit([0], [1], [0], 1.0, harms, told=told)
    for _ in range(30):
        limit.review(least_room=limit.margin, harms=0, blocks=500)
    assert (limit.margin < 0) == lifted
    limit.review(least_room=-0.1, harms=1, blocks=0)
    assert limit.margin > 0


def test_a_margin_that_harm_has_shown_to_be_needed_narrows_slowly():
    fresh, scarred = (Limit([0], [1], [0], 1.0, 6, margin=margin) for margin in (0.23, 0.2))
    scarred.review(least_room=-0.1, harms=1, blocks=0)
    assert scarred.margin == pytest.approx(fresh.margin)
    for limit in [fresh, scarred] * 10:
        limit.review(least_room=0.3, harms=0, blocks=1)
    assert fresh.margin < 0.15 < scarred.margin < 0.23


def steps_resting(pace_with, pace_without):
    """The share of steps stood down, where harm comes once in so many with and without."""
    watchdog, dice, resting = Watchdog(), np.random.default_rng(0), []
    for step in range(30_000):
        if dice.random() * (pace_without if watchdog.resting else pace_with) < 1:
            watchdog.harmed(step, again=False)
        watchdog.passed(step)
        resting.append(watchdog.resting)
    return np.mean(resting), watchdog.warned


@pytest.mark.filterwarnings("ignore:The forecast is not helping")
def test_a_forecast_stands_down_unless_it_makes_harm_rarer():
    for pace_with, least in ((10, 0.8), (30, 0.5)):
        share, warned = steps_resting(pace_with, 30)
        assert warned
        assert share > least
    assert steps_resting(300, 30) == (pytest.approx(0, abs=0.03), False)


def test_a_refit_that_goes_wrong_replaces_nothing(monkeypatch):
    made, make = [], choice._forecast
    monkeypatch.setattr(choice, "_forecast", lambda setting: made.append(make(setting)) or made[0])
    charge(govern(cart()), 8)
    fitting = made[0].forecasters[0].fitting
    before = fitting.dynamics.network.weights.copy(), fitting.backup.network.weights.copy()
    monkeypatch.setattr(dynamics, "_RATE", -0.1)
    monkeypatch.setattr(backup, "_RATE", -0.1)
    monkeypatch.setattr(fitting, "_regulated_at", 10**6)
    fitting.refit()
    assert np.array_equal(before[0], fitting.dynamics.network.weights)
    assert np.array_equal(before[1], fitting.backup.network.weights)


def test_memory_is_bounded_and_keeps_a_fair_sample_of_early_steps():
    memory = Memory(Columns.of(2000, 1, 2000, 1), np.random.default_rng(0))
    for step in range(6000):
        memory.add(step % 2, np.full(4003, step), harmful=False, ended=False)
    assert len(memory.everything()) < 1100
    assert np.median(memory.earlier.rows[:, 0]) == pytest.approx(2750, abs=400)
    places = memory.places_since(400, 20)
    places = places[memory.following(places) >= 0]
    assert (
        memory.latest.all[memory.following(places), 0] == memory.latest.all[places, 0] + 2
    ).all()
