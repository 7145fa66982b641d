"""The boardroom, the dojo and the API docs in a real browser."""

import re

from playwright.sync_api import expect

from .user import HTML

TIE = {"advocate-0": "approve", "critic-1": "reject"}


def test_a_double_press_convenes_once_and_the_dispute_outlasts_a_reload(user, serve, tmp_path):
    page, api = user.page, serve(audit=tmp_path / "audit.jsonl")
    user.visit(api, "Boardroom")
    user.write("Motion", HTML)
    user.choose(page, TIE)
    user.reach(user.button("Convene"))
    place = user.button("Convene").bounding_box()
    user.press_where(place), user.press_where(place)
    dispute = page.get_by_role("article", name="boardroom: disputed")
    expect(dispute).to_contain_text(HTML)
    user.reach(user.button("Convene"))
    user.press_where(user.button("Convene").bounding_box())

    page.reload()
    user.press(dispute.get_by_text("Take it to the dojo"))
    user.choose(dispute, {"judge-0": "reject", "judge-1": "approve", "judge-2": "approve"})
    user.press("Settle in the dojo")
    verdict = page.get_by_role("article", name="dojo: approved")
    expect(verdict).to_contain_text(HTML)

    page.reload()
    user.press(dispute.get_by_role("link", name="see the verdict"))
    expect(verdict).to_be_focused()
    expect(page.get_by_text("Take it to the dojo")).to_have_count(0)
    assert [one["kind"] for one in api.get("decisions").json()] == ["dojo", "boardroom"]


def test_the_boardroom_outlives_a_failed_request_and_speaks_plainly(user, serve):
    page = user.page
    page.route("**/coach/api/**", lambda route: route.abort())
    user.visit(serve(), "Boardroom")
    user.write("Motion", " \n")
    user.press("Convene")
    expect(page.locator("#board-problem")).to_have_text("Write the motion first.")
    user.write("Motion", "Promote")
    user.press("Convene")
    outage = page.get_by_text("The server cannot be reached.")
    expect(outage).to_have_count(2)

    page.unroute_all()
    user.refresh()
    expect(outage).to_have_count(0)
    user.choose(page, {"advocate-0": "approve", "critic-1": "approve"})
    user.press("Convene")
    expect(page.get_by_role("article", name="boardroom: approved")).to_be_in_viewport()


def test_a_link_reaches_a_decision_behind_many_newer_ones(phone_user, serve):
    api, page = serve(), phone_user.page
    board = {"members": [{"id": "a"}], "votes": {"a": "approve"}}
    replies = [api.post("boardroom/convene", json=board | {"motion": f"M{n}"}) for n in range(45)]
    first = replies[0].headers["Location"].rpartition("/")[2]
    page.goto(str(api.base_url.join(f"/#boardroom/{first}")))
    expect(page.locator("article:focus h3")).to_have_text("M0")
    for n in range(45, 70):
        api.post("boardroom/convene", json=board | {"motion": f"M{n}"})
    phone_user.refresh()
    expect(page.locator("#decisions h3")).to_have_text([f"M{n}" for n in reversed(range(70))])


def test_models_vote_from_the_page_and_their_words_show_as_text(phone_user, api, chat):
    user, page = phone_user, phone_user.page
    chat.reply = lambda request: f"{HTML}\nVERDICT: ABSTAIN"
    user.visit(api, "Boardroom")
    user.write("Motion", "Promote")
    page.get_by_label("Votes come from").select_option(chat.url)
    user.press("Convene")
    dispute = page.get_by_role("article", name="boardroom: disputed")
    expect(dispute).to_contain_text(HTML)
    user.press(dispute.get_by_text("Take it to the dojo"))
    dispute.get_by_label("Votes come from").select_option(chat.url)
    user.press("Settle in the dojo")
    expect(page.get_by_role("article", name="dojo")).to_contain_text("rests on errors")


def try_the_example(user, route):
    user.press(user.page.get_by_role("button", name=re.compile(f"POST.*{route}")).first)
    user.press("Try it out")
    user.press("Execute")
    expect(user.page.locator(".live-responses-table .response .response-col_status")).to_have_text(
        "200"
    )


def test_the_example_in_the_api_docs_runs(user, serve):
    user.page.goto(str(serve().base_url.join("/docs")))
    try_the_example(user, "convene")
