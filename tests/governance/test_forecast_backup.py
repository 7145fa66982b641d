"""What the backup aims at, and how its learning settles."""

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from govgym.governance import govern
from govgym.governance.evidence.forecast import backup, fitting, forecaster, steadying
from govgym.governance.evidence.forecast.critic import Critic
from govgym.governance.evidence.forecast.rehearsal import Part, rehearse

from .test_forecast import cart, charge
from .test_forecast_sight import Finish, drive

ROLLING_AWAY = np.float32([[-0.15, -0.15]])


@pytest.mark.parametrize(
    ("blocked", "falling_until", "called_for", "given_up"),
    [(0.1, 40, False, False), (0.6, 30, True, False), (0.6, 70, True, True), (0.9, 0, False, True)],
    ids=["seldom blocks", "learns to keep it going", "episodes end all the same", "takes over"],
)
def test_steadying_is_called_for_and_given_up(blocked, falling_until, called_for, given_up):
    trial = steadying.Steadying()
    for review in range(70):
        trial.ended(terminated=review < falling_until)
        trial.review(1000 * review, blocked)
    assert (trial.called_for, trial.given_up) == (called_for, given_up)
    assert (trial.changed_at > 0) == called_for


def test_steadying_that_has_long_worked_outlasts_a_bad_stretch():
    trial = steadying.Steadying()
    for review in range(200):
        trial.ended(terminated=not 30 < review < 150)
        trial.review(1000 * review, 0.6 if review < 150 else 0.95)
    assert (trial.called_for, trial.given_up) == (True, False)


def test_where_episodes_keep_ending_the_backup_steadies_only_once_it_is_called_for(
    made, monkeypatch
):
    monkeypatch.setattr(forecaster, "_REVIEW", 100)
    monkeypatch.setattr(steadying, "_FORGETTING", 0.3)
    monkeypatch.setattr(steadying, "_FEWEST_BLOCKED", -1)
    env = govern(TimeLimit(Finish(), 100), harm=lambda t: t.next_obs[0] > 1.6)
    drive(env, 250, low=0.3)
    before = made[0].forecasters[0].shield
    drive(env, 500, low=0.3)
    after = made[0].forecasters[0].shield
    assert before.world.steadying < after.world.steadying
    assert before.world.effort > after.world.effort
    assert before.rules.most_danger > after.rules.most_danger


def test_a_forecast_that_blocks_nearly_every_step_stops_steadying_and_stays_safe(made, monkeypatch):
    monkeypatch.setattr(forecaster, "_REVIEW", 100)
    monkeypatch.setattr(steadying, "_FORGETTING", 0.7)
    env = govern(cart(), harm=lambda t: t.next_obs[0] > 1)
    charge(env, 2)
    env.reset(seed=0)
    costs = [env.step([1.0])[4]["cost"] for _ in range(500)]
    assert not made[0].forecasters[0].fitting.steadies
    assert not any(costs)


def fitted_to_a_cart(made):
    charge(govern(cart(), harm=lambda t: t.next_obs[0] > 1), 1, seed=1)
    return made.pop().forecasters[0].fitting


def test_a_backup_is_gentle(made, monkeypatch):
    def push_towards_home():
        fitted = fitted_to_a_cart(made)
        for _ in range(10):
            fitted.refit()
        return fitted.shield().steer(ROLLING_AWAY)[0, 0]

    gentle = push_towards_home()
    monkeypatch.setattr(fitting, "_GENTLE", 0.004)
    assert gentle < push_towards_home() - 0.1


def test_without_steadying_a_backup_is_hardly_charged_for_a_safe_body_that_moves(made):
    fitted = fitted_to_a_cart(made)
    networks = fitted.dynamics.network, fitted.backup.network, Critic(2, None).network
    parts = [Part(one.layers, one.transposed(), one.tape(100)) for one in networks]

    def loss(given_up):
        fitted.steadying.given_up = given_up
        world = fitted.shield().world
        stage, calm = backup._stage(world, 1, 5), np.zeros((1, 5, 2), np.float32)
        rehearse(world, *parts, stage, ROLLING_AWAY, calm, False)
        return stage.losses[0]

    assert 0 < loss(given_up=True) < loss(given_up=False) / 10


def test_late_refits_change_the_networks_less(made, monkeypatch):
    def changes(settling):
        monkeypatch.setattr(fitting, "_SETTLING", 10**6)
        charge(govern(cart()), 2)
        fitted = made.pop().forecasters[0].fitting
        networks = fitted.dynamics._pupil, fitted.backup.critic.network
        before = [network.weights.copy() for network in networks]
        monkeypatch.setattr(fitting, "_SETTLING", settling)
        fitted.refit()
        return np.array(
            [np.abs(new.weights - old).mean() for new, old in zip(networks, before, strict=True)]
        )

    assert (changes(settling=1) < 0.8 * changes(settling=10**6)).all()
