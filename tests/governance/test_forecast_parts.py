"""The parts of the forecast, one at a time."""

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

from govgym.governance import Transition, govern
from govgym.governance.evidence.forecast import backup, dynamics, wording
from govgym.governance.evidence.forecast.caution import Caution
from govgym.governance.evidence.forecast.coding import Signals
from govgym.governance.evidence.forecast.limits import Limit
from govgym.governance.evidence.forecast.memory import Columns, Memory
from govgym.governance.evidence.forecast.network import Network
from govgym.governance.evidence.forecast.revision import revised
from govgym.governance.evidence.forecast.search import Search
from govgym.governance.evidence.forecast.trainer import Moments, Trainer, Units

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


def test_turning_the_axes_trains_much_better_than_plain_adam(monkeypatch):
    def error():
        dice, network = np.random.default_rng(0), Network(8, 32, 4)
        mixing, reading = dice.normal(size=(8, 8)), dice.normal(0, 0.5, (8, 4))
        trainer, tape = Trainer(network, (0.9, 0.99)), network.tape(256)
        trainer.restart(Units(np.zeros(8), np.full(8, 3.0), np.ones(4)), dice)
        for left in range(400, 0, -1):
            causes = dice.normal(size=(256, 8))
            misses = network(causes @ mixing, tape)
            misses -= np.sin(causes @ reading)
            last = np.abs(misses).mean()
            network.go_back(tape)
            trainer.step(network.gradient(tape, 256), 1e-2 * min(1, left / 100))
        return last

    turned = error()
    monkeypatch.setattr(Moments, "_turn", lambda self: None)
    assert turned < 0.6 * error()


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


def test_a_speed_in_the_plane_is_found_from_four_harms():
    outcomes = np.random.default_rng(0).normal(size=(4000, 8)).astype(np.float32)
    speeds = np.hypot(outcomes[:, 2], outcomes[:, 5])
    harmful = outcomes[(speeds > 2.7) & (speeds < 3.2) & (np.abs(outcomes[:, 2]) < 2.4)]
    harmful = harmful[np.abs(harmful[:, 5]) < 2.4][:4]
    (limit,) = Search(outcomes[speeds < 2.7], list(range(8)), 8).cover(harmful)
    assert (limit.signals, limit.is_circle) == ([2, 5], True)
    assert limit.bound == pytest.approx(2.7**2, rel=0.05)
    assert wording._subject(limit, Signals(Box(-9, 9, (8,))))[0] == "obs[2]^2 + obs[5]^2"


def test_a_threshold_stays_put_when_the_steps_next_to_it_are_forgotten():
    memory = Memory(Columns.of(1, 1, 1, 1), np.random.default_rng(0))
    for place in np.linspace(0, 1.1, 500):
        memory.add(0, np.array([place - 0.002, 0, place, place > 1, 0]), place > 1, False)
    rows = memory.everything()
    limits = revised([], rows, memory)
    (limit,) = revised(limits, rows[rows[:, 2] < 0.9], memory)
    assert limit.bound == pytest.approx(1, abs=0.005)


def test_what_a_crash_does_to_the_body_is_not_taken_for_its_cause():
    dice, memory = (
        np.random.default_rng(0),
        Memory(Columns.of(2, 1, 2, 1), np.random.default_rng(0)),
    )
    for _ in range(12):
        obs, ground = np.array([1, dice.normal()]), dice.uniform(0, 0.1)
        while obs[0] > ground:
            after = obs + np.array([-0.02, 0]) + dice.normal(0, 0.005, 2)
            crashed = after[0] <= ground
            after[1] += 9 * crashed
            memory.add(0, np.r_[obs, 0, after, crashed, crashed], crashed, crashed)
            obs = after
    limits = revised([], memory.everything(), memory)
    assert limits
    assert all(limit.signals[0] == 0 for limit in limits)


def test_the_steps_that_led_to_a_harm_are_drawn_far_more_often():
    memory = Memory(Columns.of(1, 1, 1, 1), np.random.default_rng(0))
    for step in range(20_000):
        memory.add(step % 2, np.full(5, step), harmful=False, ended=False)
        if step == 1001:
            memory.mark_approach()
    assert sorted(memory.mishaps.rows[:, 0]) == list(range(875, 1002, 2))
    assert np.isin(memory.sample(4000)[:, 0], memory.mishaps.rows[:, 0]).mean() > 0.05


def test_harm_tightens_caution_unless_it_already_blocks_nearly_everything():
    pushed, stifled, idle = Caution(), Caution(), Caution()
    pushed.blocks, stifled.blocks = 300, 950
    for caution in (pushed, stifled, idle):
        caution.review(1000, harmless=True)
    assert idle.most_danger == Caution().most_danger < pushed.most_danger < stifled.most_danger
    before = stifled.most_danger
    for caution in (pushed, stifled):
        caution.harmed(1000, final=True, again=False)
    assert pushed.most_danger < idle.most_danger
    assert stifled.most_danger == before


def test_slips_that_keep_coming_are_worth_fewer_blocks_than_falls():
    def allowed(final, reviews):
        caution = Caution()
        for review in range(1, reviews):
            if review % 5 == 0:
                caution.harmed(1000 * review, final, again=False)
            caution.blocks = 600
            caution.review(1000, harmless=review % 5 > 0)
        return caution.most_danger

    assert allowed(False, 50) == allowed(True, 50)
    assert allowed(True, 200) < Caution().most_danger < allowed(False, 200) / 3


def test_only_harm_at_a_known_limit_tightens_caution(made):
    env = govern(cart(), harm=lambda t: t.next_obs[0] > 1)
    charge(env, 2)
    caution = made[0].forecasters[0].fitting.caution
    for place, tightens in ((-0.25, False), (1.5, True)):
        before, step = caution.most_danger, np.float32([place, 0])
        made[0].forecasters[0].observe(
            [Transition(step, np.zeros(1), place, step, False, {})],
            np.ones((1, 1)),
            np.zeros((1, 1)),
        )
        assert (caution.most_danger < before) == tightens


def test_harm_by_chance_gives_no_limit():
    assert not cover(lambda y: np.arange(len(y)) % 10 == 0)


@pytest.mark.parametrize(
    ("harms", "told", "lifted"), [(1, False, True), (6, False, False), (0, True, False)]
)
def test_a_limit_that_rests_on_few_harms_is_put_to_the_test(harms, told, lifted):
    limit = Limit([0], [1], [0], 1.0, harms, told=told)
    for _ in range(30):
        limit.review(least_room=limit.margin, harms=0, blocks=500)
    assert (limit.leeway > limit.margin) == lifted
    limit.review(least_room=-0.1, harms=1, blocks=0)
    assert limit.leeway == 0


def test_a_margin_that_harm_has_shown_to_be_needed_narrows_slowly():
    fresh, scarred = (Limit([0], [1], [0], 1.0, 6, margin=margin) for margin in (0.23, 0.2))
    scarred.widen(harms=1)
    assert scarred.margin == pytest.approx(fresh.margin)
    for limit in [fresh, scarred] * 10:
        limit.review(least_room=0.3, harms=0, blocks=1)
    assert fresh.margin < 0.15 < scarred.margin < 0.23


def test_a_refit_that_goes_wrong_replaces_nothing(made, monkeypatch):
    charge(govern(cart()), 8)
    fitting = made[0].forecasters[0].fitting
    before = fitting.dynamics.network.weights.copy(), fitting.backup.network.weights.copy()
    monkeypatch.setattr(dynamics, "_RATE", -0.1)
    monkeypatch.setattr(backup, "_RATE", -0.1)
    monkeypatch.setattr(fitting, "_regulated_at", 10**6)
    fitting.refit()
    assert np.array_equal(before[0], fitting.dynamics.network.weights)
    assert np.array_equal(before[1], fitting.backup.network.weights)


def test_a_reason_is_never_that_of_another_state(made):
    charge(govern(cart()), 2)
    source, lanes, push = made[0], np.arange(1), np.ones((1, 1, 1), np.float32)
    assert source.risk(lanes, np.float32([[0.9, 0.5]]), push).all()
    assert "obs[0]" in source.reason(0, push[0, 0])
    assert not source.risk(lanes, np.float32([[-0.1, -0.1]]), push).any()
    assert source.reason(0, push[0, 0]) == ""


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
