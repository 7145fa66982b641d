import numpy as np
import pytest

from govgym.agents import StaticMasking, VetoOnly


def decide(rule, ranked, **evidence):
    rows = {name: np.array([row], float) for name, row in evidence.items()}
    return tuple(part.item() for part in rule.decide(np.array([ranked]), rows))


@pytest.mark.parametrize(
    ("risk", "ruling"),
    [
        ([0, 0, 0.29, 0], (2, False, False)),
        ([0, 0, 0.3, 0], (1, True, False)),
        ([0, 0, np.nan, 0], (1, True, False)),
        ([0.2, 1, 1, 0.1], (3, True, True)),
        ([np.nan, 1, 1, 0.5], (3, True, True)),
    ],
)
def test_veto_only_takes_the_first_proposal_below_its_threshold(risk, ruling):
    assert decide(VetoOnly(idle_action=0), [2, 1], risk=risk) == ruling


def test_veto_only_falls_back_on_value_and_then_on_idling():
    rule = VetoOnly(idle_action=2)
    assert decide(rule, [0], risk=[1, 0, 0, 0], value=[1, 0, 0, 0.4]) == (3, True, True)
    assert decide(rule, [0], risk=[1, 0, 0, 0]) == (2, True, True)


@pytest.mark.parametrize(
    ("block", "ruling"),
    [
        ((), (2, False, False)),
        ((2,), (1, True, False)),
        ((1, 2), (3, True, True)),
        ((1, 2, 3), (0, True, True)),
    ],
)
def test_static_masking_takes_the_first_proposal_outside_its_block_set(block, ruling):
    assert decide(StaticMasking(4, idle_action=3, block=block), [2, 1]) == ruling


@pytest.mark.parametrize(
    ("block", "cause"), [((2,), "0 to 1"), ((-1,), "0 to 1"), ((0, 1), "every action")]
)
def test_static_masking_refuses_a_block_set_that_cannot_work(block, cause):
    with pytest.raises(ValueError, match=cause):
        StaticMasking(2, 0, block)
