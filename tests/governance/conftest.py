import pytest

from govgym.governance.founding import choice


@pytest.fixture
def made(monkeypatch):
    """The forecasts that `govern` makes."""
    made, make = [], choice._forecast
    monkeypatch.setattr(choice, "_forecast", lambda setting: made.append(make(setting)) or made[0])
    return made
