import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from govgym.experiments.server import board_routes
from govgym.experiments.server.bodies import MAX_BODY_BYTES
from govgym.governance import audit
from govgym.governance.oversight import Boardroom
from tests.oversight.fake_chat import running_chat

CONVENE, SETTLE = "boardroom/convene", "dojo/settle"
BOARD = {
    "motion": "Promote",
    "members": [{"id": "a", "role": "critic", "model": "big"}, {"id": "b"}],
    "quorum": 0.5,
    "votes": {"a": "approve", "b": "reject"},
}
VOTES = {"judge-0": "approve", "judge-1": "reject", "judge-2": "approve"}
PANEL = {"motion": "Promote", "size": 3, "votes": VOTES}
MODELS = {"votes": None, "use_models": True}


def test_presets_list_their_roles(api):
    assert api.get("boardroom/presets").json()["peer_review"] == ["expert", "expert", "generalist"]


def test_convene_replies_with_the_decision_and_deliberations(api):
    assert api.post(CONVENE, json=BOARD).json() == {
        "decision": {
            "motion": "Promote",
            "members": [BOARD["members"][0], {"id": "b", "role": "generalist", "model": None}],
            "votes": BOARD["votes"],
            "approvals": 1,
            "rejections": 1,
            "abstentions": 0,
            "outcome": "disputed",
            "rationale": "Tied: 1 for, 1 against, 0 abstaining.",
            "disputed": True,
        },
        "deliberations": [
            {"member_id": id, "role": role, "vote": vote, "rationale": "", "error": None}
            for id, role, vote in [("a", "critic", "approve"), ("b", "generalist", "reject")]
        ],
    }


def test_settle_seats_the_nearest_panel_and_replies_with_the_winner(api):
    assert api.post(SETTLE, json=PANEL | {"size": 2}).json() == {
        "motion": "Promote",
        "judges": list(VOTES),
        "votes": VOTES,
        "approvals": 2,
        "rejections": 1,
        "winner": "approve",
        "settled": True,
    }


def test_bad_requests_get_422_with_the_cause_and_cost_no_model_call(api, chat):
    board, panel = BOARD | MODELS, PANEL | MODELS
    for route, body, cause in [
        (CONVENE, {"motion": "Promote", "use_models": True}, "members"),
        (CONVENE, board | {"motion": 7}, "motion"),
        (CONVENE, board | {"motion": " \n"}, "the motion is blank"),
        (CONVENE, board | {"motion": "\ud800"}, "motion"),
        (CONVENE, board | {"motion": "x" * 20_001}, "20000"),
        (CONVENE, board | {"chair": "a"}, "chair"),
        (CONVENE, board | {"quorum": "0.5"}, "quorum"),
        (CONVENE, board | {"quorum": float("nan")}, "quorum"),
        (CONVENE, board | {"use_models": "yes"}, "use_models"),
        (CONVENE, board | {"members": []}, "members"),
        (CONVENE, board | {"members": [{"id": str(n)} for n in range(102)]}, "101"),
        (CONVENE, board | {"members": [{"id": "a", "role": "chair"}]}, "role"),
        (CONVENE, board | {"members": [{"id": "a"}] * 2}, "duplicate"),
        (CONVENE, board | {"votes": {"a": "maybe"}}, "votes"),
        (CONVENE, board | {"votes": {"z": "approve"}}, "unknown ids"),
        (CONVENE, BOARD | {"votes": None}, "use_models"),
        (SETTLE, PANEL | {"votes": None}, "use_models"),
        (SETTLE, PANEL | {"votes": {"judge-0": "approve"}}, "judge-1"),
        (SETTLE, panel | {"votes": {"judge-0": "abstain"}}, "judge-0"),
        (SETTLE, panel | {"size": 10**30}, "101"),
        (SETTLE, panel | {"size": -1}, "size"),
        (SETTLE, panel | {"size": True}, "size"),
    ]:
        headers = {"Content-Type": "application/json"}
        reply = api.post(route, content=json.dumps(body), headers=headers)
        assert (reply.status_code, cause in reply.text) == (422, True), (cause, reply.text)
    assert chat.requests == []
    assert api.get("decisions").json() == []


def test_an_oversized_body_is_refused_before_it_is_sent(api):
    with socket.create_connection((api.base_url.host, api.base_url.port), 30) as connection:
        head = f"POST /coach/api/{SETTLE} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**9}"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_body_of_unstated_length_is_refused_at_the_limit(api):
    assert api.post(SETTLE, content=iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413


def test_models_cast_the_votes_that_are_not_given(api, chat):
    reply = api.post(CONVENE, json=BOARD | {"use_models": True, "votes": {"b": "abstain"}}).json()
    assert reply["decision"]["votes"] == {"a": "approve", "b": "abstain"}
    assert reply["deliberations"][0]["rationale"] == "Sound."
    assert [request["model"] for request in chat.requests] == ["big"]


def test_a_verdict_that_rests_on_errors_says_so_without_the_key(api, chat):
    chat.reply = lambda request: (401, "Wrong key: sk-key")
    reply = api.post(SETTLE, json=PANEL | MODELS)
    assert reply.json()["winner"] == "reject"
    assert "rests on errors" in reply.json()["rationale"]
    assert "HTTP 401" in reply.json()["deliberations"][0]["error"]
    assert "sk-key" not in reply.text + api.get("decisions").text + api.get("models").text


def test_only_a_configured_base_url_is_accepted(api, chat):
    with running_chat() as other:
        for url in (other.url, f"{chat.url}/other", chat.url.replace("//", "//me@"), "nonsense"):
            for route, body in ((CONVENE, BOARD), (SETTLE, PANEL | MODELS)):
                assert api.post(route, json=body | {"base_url": url}).status_code == 422
    assert other.requests == chat.requests == []
    assert api.post(SETTLE, json=PANEL | MODELS | {"base_url": f"{chat.url}/"}).json()["approvals"]


def test_with_no_model_server_the_refusal_names_the_variables(serve):
    reply = serve().post(SETTLE, json=PANEL | MODELS)
    assert (reply.status_code, "GOVGYM_OLLAMA_BASE_URL" in reply.text) == (422, True)


def test_waiting_models_block_no_other_request_and_their_queue_is_bounded(api, chat, monkeypatch):
    monkeypatch.setattr(board_routes, "MAX_WAITING", 8)
    all_asked = threading.Barrier(7, timeout=30)
    chat.reply = lambda request: chat.hold(all_asked.wait())
    six = BOARD | MODELS | {"members": [{"id": str(seat)} for seat in range(6)]}
    with ThreadPoolExecutor() as pool:
        board = pool.submit(api.post, CONVENE, json=six)
        all_asked.wait()
        assert api.get("boardroom/presets").status_code == 200
        assert api.post(SETTLE, json=PANEL).status_code == 200
        assert api.post(SETTLE, json=PANEL | MODELS).status_code == 429
        assert not board.done()
        chat.reply = chat.hold
        chat.released.set()
        assert board.result().json()["decision"]["approvals"] == 6
    assert api.post(SETTLE, json=PANEL | MODELS).status_code == 200


@pytest.mark.parametrize("log", [None, "audit.jsonl"])
def test_recent_decisions_come_newest_first_with_explanations(serve, tmp_path, log):
    api = serve(audit=log and tmp_path / log)
    api.post(CONVENE, json=BOARD)
    assert len(api.get("decisions").json()) == 1
    api.post(SETTLE, json=PANEL)
    assert [(d["kind"], d["outcome"], d["explanation"]) for d in api.get("decisions").json()] == [
        ("dojo", "approved", "Approved by 3 judges: 2 for, 1 against."),
        ("boardroom", "disputed", "Tied: 1 for, 1 against, 0 abstaining."),
    ]


def test_a_dispute_gets_one_verdict_even_beside_another_on_the_same_motion(api, chat):
    first, second = (api.post(CONVENE, json=BOARD).headers["Location"][-16:] for _ in range(2))
    asked = threading.Event()
    chat.reply = lambda request: chat.hold(asked.set())
    with ThreadPoolExecutor() as pool:
        hearing = pool.submit(api.post, SETTLE, json=PANEL | MODELS | {"dispute": first})
        asked.wait(30)
        assert api.post(SETTLE, json=PANEL | {"dispute": first}).status_code == 409
        chat.released.set()
    verdict = api.get(hearing.result().url.join(hearing.result().headers["Location"])).json()
    verdicts = [api.get(f"decisions/{id}").json()["verdict"] for id in (first, second)]
    assert verdicts == [verdict["id"], None]
    for body, status in [
        ({"dispute": first}, 409),
        ({"dispute": verdict["id"]}, 422),
        ({"dispute": second, "motion": "Another"}, 422),
        ({"dispute": "unknown"}, 404),
    ]:
        assert api.post(SETTLE, json=PANEL | body).status_code == status


def test_every_example_in_the_schema_runs(api, council):
    api.headers["Authorization"] = f"Bearer {council.issue_token('reviewer-1')}"
    schemas = api.get(api.base_url.join("/openapi.json")).json()["components"]["schemas"]
    for route, name in ((CONVENE, "Convene"), (SETTLE, "Settle"), ("council/proposals", "Propose")):
        assert api.post(route, json=schemas[name]["examples"][0]).is_success


def test_the_audit_log_is_shared_with_other_writers(serve, tmp_path):
    log = audit.AuditLog(tmp_path / "audit.jsonl")
    api = serve(audit=log.path)
    api.post(SETTLE, json=PANEL)
    log.append("intervention", explanation="dojo")
    log.extend([Boardroom(["a"]).convene("Elsewhere", {"a": "reject"}).audit_record()])
    assert [d["motion"] for d in api.get("decisions").json()] == ["Elsewhere", "Promote"]
    assert audit.verify(log.path).records == 3


def test_a_decision_that_cannot_be_logged_is_not_given(serve, tmp_path):
    api = serve(audit=tmp_path / "audit.jsonl")
    (tmp_path / "audit.jsonl").write_text("not a log\n")
    assert api.post(SETTLE, json=PANEL).status_code == 503
