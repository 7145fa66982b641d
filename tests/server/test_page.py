import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium")
HTML = '<img src="x" onerror="document.title = 1"><b>Promote</b>'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="these tests need `chromium` on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A phone-sized tab that fails the test on a script error or a request to another host."""
    with browser.new_context(viewport={"width": 360, "height": 740}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: "127.0.0.1:" in r.url or faults.append(r.url))
        page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
        yield page
    assert faults == []


def visit(page, api, path="/"):
    page.goto(str(api.base_url.join(path)))


def press(page, name):
    page.get_by_role("button", name=name).click()


def sign_in(page, token):
    page.get_by_label("Council token").fill(token)
    press(page, "Sign in")


def choose(page, votes):
    for seat, vote in votes.items():
        page.get_by_role("radiogroup", name=seat).get_by_label(vote).check()


def test_members_read_the_evidence_and_vote_a_proposal_through(page, api, council):
    evidence = {"after": {"violation_rate": 0.0123456}, HTML: HTML, "hash": "f" * 200}
    council.create_proposal("policy_change", HTML, "agent", {"risk_budget": 0.123456}, evidence)
    visit(page, api)
    proposals = page.get_by_role("region", name="Open proposals")
    for text in ("violation_rate0.01235", "risk_budget0.123456", HTML + HTML):
        expect(proposals).to_contain_text(text)
    assert page.locator("img, b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("current token")
    sign_in(page, f" {council.issue_token('reviewer-1')} ")
    page.get_by_role("button", name="Reject").dispatch_event("click", {"detail": 2})
    press(page, "Approve")
    expect(proposals).to_contain_text("Your vote is counted")
    press(page, "Sign out")
    sign_in(page, council.issue_token("reviewer-2"))
    press(page, "Approve")
    expect(page.locator("#decisions")).to_contain_text("2 of the 2 approvals")
    assert council.get_proposal(1).status == "approved"


def test_a_dispute_is_settled_in_the_dojo_and_its_html_shows_as_text(page, serve):
    visit(page, serve())
    expect(page.locator("#proposals")).to_contain_text("no council yet")
    page.get_by_label("Motion").fill(HTML)
    choose(page, {"advocate-0": "approve", "critic-1": "reject"})
    press(page, "Convene")
    expect(page.locator("#decision")).to_contain_text("Tied")
    page.get_by_label("Motion").fill("Edited after the board met")
    choose(page, {"judge-0": "reject", "judge-1": "approve", "judge-2": "approve"})
    press(page, "Settle in the dojo")
    expect(page.locator("#verdict")).to_contain_text("approved")
    expect(page.locator("#decisions h3")).to_have_text([HTML, HTML])
    assert page.locator("img, b").count() == 0


def test_models_vote_from_the_page_and_their_words_show_as_text(page, api, chat):
    chat.reply = lambda request: f"{HTML}\nVERDICT: ABSTAIN"
    visit(page, api)
    page.get_by_label("Motion").fill("Promote")
    page.get_by_label("Votes come from").select_option(chat.url)
    press(page, "Convene")
    expect(page.locator("#decision")).to_contain_text(HTML)
    press(page, "Settle in the dojo")
    expect(page.locator("#verdict")).to_contain_text("rests on errors")


def test_a_member_can_reject_on_an_exposed_server(page, serve, council):
    council.create_proposal("emergency", "Stop", "safety-lead")
    token = council.issue_token("reviewer-1")
    page.goto(f"http://me:{token}@127.0.0.1:{serve(council.path, exposed=True).base_url.port}/")
    expect(page.locator("#proposals")).to_contain_text("Stop")
    sign_in(page, token)
    press(page, "Reject")
    expect(page.locator("#decisions")).to_contain_text("rejected")


def test_the_api_docs_load_nothing_from_other_hosts(page, serve):
    visit(page, serve(), "/docs")
    expect(page.locator("body")).to_contain_text("/coach/api/dojo/settle")
