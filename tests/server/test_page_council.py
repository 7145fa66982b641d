"""Reading and voting on proposals in a real browser."""

import re
import time

from playwright.sync_api import expect

from govgym.governance.oversight import Council
from tests.oversight.test_binding import BANK, GRID, NO_LOANS, overseen, runs
from tests.oversight.test_council_logs import FORMAT_1

from .user import HTML


def propose(council, description="Stop the run", **more):
    return council.create_proposal("emergency", description, "agent", **more).id


def decide(council, id, approve=True):
    for member in ("safety-lead", "reviewer-2"):
        council.vote(id, member, approve)


def test_a_press_after_others_close_a_proposal_lands_on_no_other(user, serve, council):
    page = user.page
    for _ in range(4):
        propose(council, evidence={"violations": 3})
    user.visit(serve(council.path))
    user.sign_in(f" {council.issue_token('reviewer-1')} ")
    user.press(user.card(2).get_by_text("Evidence"))
    expect(user.button("Approve #2")).to_be_enabled()
    user.reach(user.button("Approve #2"))
    buttons = page.get_by_role("button", name=re.compile("Approve #"))
    places, scroll = [one.bounding_box() for one in buttons.all()], page.evaluate("scrollY")

    decide(council, 1, approve=False)
    decide(council, 2)
    user.refresh()
    expect(user.card(1)).to_contain_text("Closed: rejected")
    expect(user.card(2)).to_contain_text("Closed: approved")
    assert [one.bounding_box() for one in buttons.all()] == places
    assert page.evaluate("scrollY") == scroll
    expect(user.card(2).get_by_text("violations")).to_be_hidden()
    if user.way == "keyboard":
        expect(user.button("Approve #2")).to_be_focused()
    user.press_where(places[1])
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert [one.votes for one in council.open_proposals()] == [{}, {}]


def test_a_vote_is_cast_only_from_a_question_that_names_its_proposal(user, serve, council):
    page = user.page
    propose(council, HTML), propose(council), propose(council)
    council.vote(1, "safety-lead", True)
    user.visit(serve(council.path))
    user.sign_in(council.issue_token("reviewer-1"))
    page.clock.install()
    page.clock.pause_at(time.time() + 60)

    user.press("Approve #1")
    expect(page.get_by_role("dialog", name="Vote to approve proposal #1?")).to_contain_text(HTML)
    yes = user.button("Yes, approve #1").bounding_box()
    user.press_where(yes)  # The second half of a double press.
    page.clock.resume()
    if user.way == "keyboard":
        user.press("Approve #1")  # It was Cancel that had the focus.
    expect(user.button("Yes, approve #1")).to_be_enabled()
    assert council.get_proposal(1).status == "pending"
    user.press("Yes, approve #1")
    expect(user.card(1)).to_contain_text("Closed: approved")
    if user.way == "keyboard":
        expect(user.button("Approve #1")).to_be_focused()

    user.press("Reject #2")
    decide(council, 2)
    user.refresh()
    expect(page.get_by_role("dialog")).to_contain_text("Closed: approved")
    expect(user.button("Yes, reject #2")).to_be_disabled()
    user.press("Cancel")
    assert [one.votes.get("reviewer-1") for one in council.proposals()] == [True, None, None]


def test_evidence_shows_exactly_and_as_text(user, serve, council):
    evidence = {"after": {"safe": 0.99996, "rate": 0.050004}, "seeds": [2**63 - 1], HTML: HTML}
    propose(council, HTML, change={"seed": 2**53 + 1}, evidence=evidence | {"hash": "f" * 200})
    user.visit(serve(council.path))
    for text in ("safe0.99996", "rate0.050004", f"[{2**63 - 1}]", f"seed{2**53 + 1}", HTML * 2):
        expect(user.card(1)).to_contain_text(text)


def test_a_new_proposal_is_announced_below_the_fold(user, serve, council):
    for _ in range(4):
        propose(council)
    user.visit(serve(council.path))
    expect(user.card(4)).to_be_visible()
    propose(council, HTML)
    user.refresh()
    news = user.page.get_by_role("status").get_by_text(f"New proposal #5: {HTML}")
    expect(news).to_be_in_viewport()
    expect(user.card(5)).not_to_be_in_viewport()
    expect(user.page).to_have_title("(1 new) govgym oversight")
    user.press("Show")
    expect(user.card(5)).to_be_in_viewport()
    expect(user.card(5)).to_be_focused()
    expect(news).to_be_hidden()


def test_closed_proposals_keep_their_content_and_page_by_closing_time(user, serve, council):
    ids = [propose(council, evidence={"seed": 100 + n}) for n in range(1, 24)]
    for id in reversed(ids[1:]):
        council.vote(id, "reviewer-1", False), council.vote(id, "reviewer-2", False)
    user.visit(serve(council.path), "Closed")
    titles = user.page.locator("#closed-proposals strong")
    expect(titles).to_have_text([f"Proposal #{id}" for id in range(2, 22)])
    user.press("Show older proposals")
    expect(user.card(23)).to_contain_text("seed123")
    expect(user.button("Show older proposals")).to_be_hidden()

    place = user.card(22).bounding_box()
    decide(council, 1)
    user.refresh()
    expect(titles).to_have_text([f"Proposal #{id}" for id in ids])
    assert abs(user.card(22).bounding_box()["y"] - place["y"]) < 1


def test_messages_about_a_token_last_as_long_as_they_are_true(user, serve, council):
    page = user.page
    user.visit(serve(council.path))
    user.sign_in("wrong")
    wrong = page.get_by_text("not a council member's current token")
    expect(wrong).to_be_visible()
    propose(council)
    user.refresh()
    expect(user.card(1)).to_contain_text("Sign in to vote")
    expect(wrong).to_be_visible()

    user.sign_in(council.issue_token("reviewer-1"))
    expect(page.get_by_text("Voting as reviewer-1")).to_be_visible()
    expect(wrong).to_be_hidden()
    newer = council.issue_token("reviewer-1")
    user.refresh()
    expect(page.get_by_text("token no longer works")).to_be_visible()
    expect(page.get_by_text("Voting as")).to_be_hidden()
    expect(user.button("Approve #1")).to_be_disabled()
    user.sign_in(newer)
    expect(page.get_by_text("token no longer works")).to_be_hidden()


def test_a_council_that_is_founded_later_appears(phone_user, serve, tmp_path):
    phone_user.visit(serve(tmp_path / "later.db"))
    empty = phone_user.page.locator("#proposals")
    expect(empty).to_have_attribute("data-empty", re.compile("no council yet"))
    propose(Council(tmp_path / "later.db", ["a", "b", "c"]))
    expect(phone_user.card(1)).to_be_visible()  # By the page's own timer.


def test_a_member_sees_what_a_run_asks_and_approves_it_for_that_env_alone(user, serve, council):
    rules = {"actions": [1], "changes": ["revoke", "veto_below"]}
    bank = overseen(council, **rules, contracts=[NO_LOANS])
    for _ in range(3):
        bank.step(1)
    bank.parliament.amend("Safety.veto_below", 0.4)
    bank.parliament.revoke("no-loans")
    bank.close()
    user.visit(serve(council.path))
    run = council.get_proposal(1).evidence["run"]
    for text in (f"In {BANK}", "1 (borrow)", f"run{run}", "Asked for 3 times", "without the hold"):
        expect(user.card(1)).to_contain_text(text)
    expect(user.card(2)).to_contain_text("from 0.5 to 0.4. This loosens the rules.")
    expect(user.card(3)).to_contain_text("forbids1 (borrow)")

    council.vote(1, "safety-lead", True)
    user.sign_in(council.issue_token("reviewer-1"))
    user.vote("approve", 1)
    expect(user.card(1)).to_contain_text("Closed: approved")
    assert not runs(overseen(council, GRID, actions=[1]), 1)
    user.refresh()
    expect(user.card(4)).to_contain_text("1 (up)")


def test_a_promotion_shows_its_conclusion_first_and_then_a_table(user, serve, council):
    stored = Council(FORMAT_1 / "council.db").get_proposal(5)
    stored.evidence["measured"]["after training"]["harm_rate"] = 0.050004
    propose(council, stored.description, change=stored.change, evidence=stored.evidence)
    user.visit(serve(council.path))
    expect(user.card(1)).to_contain_text(re.compile(r"from agentPromoted\. The board decided"))
    row = user.card(1).get_by_role("row", name="after training")
    expect(row.get_by_role("cell")).to_have_text(["5.0004%", "0", "0", "50"])
    expect(user.card(1).get_by_role("row", name="tolerance")).to_contain_text("5%")
    expect(user.card(1).get_by_role("row", name="before")).to_contain_text("[24.083…, 25.683…]")
