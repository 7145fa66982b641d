import json

import pytest

PANEL = {"motion": "Promote", "size": 3, "use_models": True}
TOKEN = "a-token-for-the-whole-server"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "localhost.elsewhere.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_another_site_can_neither_vote_nor_spend_model_calls(api, council, chat, headers):
    council.create_proposal("emergency", "Stop", "agent")
    headers = headers | {"Authorization": f"Bearer {council.issue_token('reviewer-1')}"}
    for route, body in (("dojo/settle", PANEL), ("council/proposals/1/votes", {"approve": True})):
        assert api.post(route, json=body, headers=headers).status_code == 403
    assert (chat.requests, council.get_proposal(1).votes) == ([], {})


def test_only_json_from_the_page_itself_is_acted_on(api):
    own = {"Origin": f"http://127.0.0.1:{api.base_url.port}"}
    assert api.post("dojo/settle", json=PANEL, headers=own).status_code == 200
    for form in ({"Content-Type": "text/plain"}, {}):
        assert api.post("dojo/settle", content=json.dumps(PANEL), headers=form).status_code == 422
    assert "frame-ancestors 'none'" in api.get("council").headers["Content-Security-Policy"]


def test_an_exposed_server_needs_a_token_on_every_route(serve, council):
    api = serve(council.path, exposed=True)
    member = council.issue_token("reviewer-1")
    schema = api.get(api.base_url.join("/openapi.json"), auth=("", member)).json()
    routes = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    routes += [("get", path) for path in ("/", "/docs", "/openapi.json", "/page/main.js")]
    for method, path in routes:
        url = api.base_url.join(path.replace("{id}", "1"))
        for wrong in ("", "Bearer", "Bearer wrong", "Basic Og==", "Basic ?"):
            assert api.request(method, url, headers={"Authorization": wrong}).status_code == 401
        right = {"Authorization": f"Bearer {member}", "Host": "lab.example"}
        assert api.request(method, url, headers=right).status_code in (200, 404, 422)


def test_the_server_token_opens_the_routes_but_casts_no_vote(serve, council):
    council.create_proposal("emergency", "Stop", "agent")
    api = serve(council.path, token=TOKEN)
    assert api.get("council").headers["WWW-Authenticate"].startswith("Basic")
    api.headers["Authorization"] = f"Bearer {TOKEN}"
    assert api.get("council").status_code == 200
    assert api.post("council/proposals/1/votes", json={"approve": True}).status_code == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Forwarded": "for=192.0.2.1"},
        {"X-Forwarded-Host": "lab.example"},
        {"X-Real-IP": "192.0.2.1"},
        {"Via": "1.1 proxy"},
        {"Referer": "https://lab.example/", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_only_a_server_with_tokens_answers_through_a_proxy(serve, headers):
    assert serve().get("models", headers=headers).status_code == 403
    assert serve(token=TOKEN).get("models", headers=headers, auth=("", TOKEN)).status_code == 200
