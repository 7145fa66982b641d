"""A run's interventions, over HTTP and in a real browser."""

import shutil

import gymnasium as gym
import pytest
from playwright.sync_api import expect

import govgym.envs  # noqa: F401
from govgym.experiments.server import log_index, runs
from govgym.governance import govern
from govgym.governance.audit import AuditLog
from tests.oversight.test_council_logs import FORMAT_1

from .user import HTML


def blocked(step, proposed=1, by=("Safety",), run="r", lane=0):
    place = {"kind": "intervention", "run": run, "step": step, "lane": lane}
    return place | {"proposed": proposed, "vetoed_by": by, "explanation": f"Why {step}.{lane}"}


def ranking(api, run):
    return [(b["action"], b["by"], b["count"]) for b in api.get(f"runs/{run}").json()["blocked"]]


@pytest.fixture
def log(tmp_path):
    return AuditLog(tmp_path / "audit.jsonl")


def test_a_reviewer_picks_a_run_sees_what_is_blocked_most_and_finds_a_step(user, serve, log):
    page = user.page
    rules = {"contracts": [{"name": HTML, "actions": [3]}]}
    env = govern(
        gym.make("CliffWalking-v1"), harm=lambda t: t.reward == -100, audit=log, constitution=rules
    )
    for action in (3, 1, 0, 1, 1):
        env.reset(seed=0)
        env.step(action)
    log.extend([blocked(7, run="a-later-run")])
    user.visit(serve(audit=log.path), "Runs")
    expect(page.locator("#step-records")).to_contain_text("Why 7.0")

    user.reach(page.get_by_role("combobox"))
    if user.way == "keyboard":
        page.keyboard.press("ArrowDown")
    else:
        page.get_by_role("combobox").select_option(index=1)
    rows = page.locator("#blocked tbody tr")
    expect(rows.first.locator("td")).to_have_text(["1", "Safety", "3", "step 4"])
    expect(rows.last).to_contain_text(HTML)
    user.press("step 0")
    expect(page.locator("#step-records")).to_contain_text("struck out by")
    user.write("Step", "2")
    user.press("Find")
    expect(page.locator("#step-records")).to_contain_text("has no record")
    user.press("Later")
    expect(page.locator("#step-records")).to_contain_text("Step 3: 1 was blocked")


def test_the_runs_and_decisions_in_a_councils_log_of_format_1_are_shown(serve, tmp_path):
    api = serve(shutil.copytree(FORMAT_1, tmp_path / "old") / "council.db")
    cliff, bank = (one["run"] for one in api.get("runs").json())
    assert ranking(api, cliff) == [("1", ["Safety"], 1)]
    assert ranking(api, bank) == [("1 (borrow)", ["a hold until the council approves it"], 3)]
    *_, verdict, dispute = api.get("decisions").json()
    assert (dispute["verdict"], verdict["dispute"]) == (verdict["id"], dispute["id"])


def test_a_step_is_found_by_lane_and_an_edited_record_is_flagged(serve, log):
    log.extend(blocked(step, lane=lane) for step, lane in [(1, 0), (5, 0), (5, 1), (9, 1)])
    log.path.write_bytes(log.path.read_bytes().replace(b"Why 5.0", b"Who 5.0"))
    api = serve(audit=log.path)
    found = api.get("runs/r/steps/5").json()
    assert [(r["lane"], r["altered"]) for r in found["records"]] == [(0, True), (1, False)]
    found = api.get("runs/r/steps/5?lane=1").json()
    assert (found["total"], found["earlier"], found["later"]) == (1, None, 9)
    assert api.get("runs/other").status_code == 404


def test_each_record_is_parsed_once_unless_the_log_is_replaced(log, monkeypatch):
    parsed, parse = [], log_index.chain.parse
    log.extend(blocked(step) for step in range(50))
    index = log_index.LogIndex(log.path)
    index.catch_up()
    log.extend([blocked(50)])
    with monkeypatch.context() as patch:
        patch.setattr(log_index.chain, "parse", lambda line: parsed.append(line) or parse(line))
        index.catch_up()
    assert (len(parsed), index.runs["r"].blocked()[0].count) == (1, 51)
    log.path.unlink()
    log.extend(blocked(step, run="s") for step in range(99))
    index.catch_up()
    assert list(index.runs) == ["s"]


def test_endless_actions_and_odd_records_make_a_short_report(serve, log, monkeypatch):
    monkeypatch.setattr(runs, "MAX_GROUPS", 2)
    log.extend(blocked(step, [step / 7]) for step in range(9))
    log.extend(blocked(step, [step, 1]) for step in range(4))
    log.extend([blocked("soon"), blocked(2**63), blocked(1, lane="all"), blocked(1, by=5)])
    assert [(action, count) for action, _, count in ranking(serve(audit=log.path), "r")] == [
        ("a continuous action", 9),
        ("other actions", 3),
        ("[0, 1]", 1),
    ]
