from types import SimpleNamespace

import click
import numpy as np
import pytest

from govgym.experiments.commands.options import keywords
from govgym.experiments.task.user_code import harm_function

FALL = SimpleNamespace(
    obs=np.zeros(2), action=1, reward=-100, next_obs=np.ones(2), terminated=True, info={"ice": 1}
)


@pytest.mark.parametrize(
    "text",
    [
        "reward == -100",
        "  terminated and t.reward < 0 ",
        "lambda t: t.action in (1, 2)",
        "abs(next_obs - obs).max() > 0.5",
        "info.get('ice') and not info.get('lava')",
    ],
)
def test_harm_can_be_an_expression(text):
    assert harm_function(text)(FALL)
    assert not harm_function(f"not ({text.replace('lambda t:', '')})")(FALL)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("reward = -100", "invalid syntax"),
        ("rewrd < 0", "'rewrd' is unknown"),
        ("obs.__class__", "'.__class__' is unknown"),
        ("[x for x in obs]", "ListComp is not allowed"),
        ("1 + " * 200 + "1", "longer than 500"),
        ("math:pi", "not a function"),
    ],
)
def test_other_text_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        harm_function(text)


def test_keywords_are_read_as_people_type_them():
    typed = ["a = TRUE", "b=None", "c=1e-3", "d=8x8", "e={'net_arch': [8]}", 'f=["SG"]']
    expected = {"a": True, "b": None, "c": 0.001, "d": "8x8", "e": {"net_arch": [8]}, "f": ["SG"]}
    assert keywords(None, None, typed) == expected
    with pytest.raises(click.BadParameter, match="given twice"):
        keywords(None, None, ["a=1", "a=2"])
