import threading

from govgym.experiments.server import app
from govgym.governance.oversight import Council

YES = {"approve": True}


def as_member(council, member):
    return {"Authorization": f"Bearer {council.issue_token(member)}"}


def test_members_propose_and_vote_in_their_own_names(api, council):
    lead, first, second = (as_member(council, member) for member in council.members)
    draft = {"category": "emergency", "description": "Stop", "evidence": {"violations": 3}}
    opened = api.post("council/proposals", json=draft, headers=lead)
    assert (opened.status_code, opened.json()["proposer"]) == (201, "safety-lead")
    assert api.get("council/proposals?status=pending").json()[0]["evidence"] == {"violations": 3}

    votes = "council/proposals/1/votes"
    assert api.post(votes, json=YES, headers=lead).status_code == 403
    assert api.post(votes, json=YES, headers=first).json()["status"] == "pending"
    assert api.post(votes, json=YES, headers=first).status_code == 409
    assert api.post(votes, json=YES, headers=second).json()["status"] == "approved"
    assert council.get_proposal(1).votes == {"reviewer-1": True, "reviewer-2": True}
    assert api.get("council/proposals?status=pending").json() == []
    assert api.get("council/proposals/2").status_code == 404


def test_a_vote_needs_a_current_token_and_a_real_boolean(api, council):
    council.create_proposal("emergency", "Stop", "agent")
    replaced, current = as_member(council, "reviewer-1"), as_member(council, "reviewer-1")
    for body, headers, status in [
        (YES, {}, 401),
        (YES, {"Authorization": "Bearer reviewer-1"}, 401),
        (YES, replaced, 401),
        ({"approve": "false"}, current, 422),
        ({"approve": 1}, current, 422),
        (YES | {"voter": "reviewer-2"}, current, 422),
    ]:
        reply = api.post("council/proposals/1/votes", json=body, headers=headers)
        assert reply.status_code == status
    assert council.get_proposal(1).votes == {}


def test_a_council_founded_later_is_served_without_a_restart(serve, tmp_path):
    api = serve(tmp_path / "later.db")
    assert "govgym council init" in api.get("council").json()["detail"]
    Council(tmp_path / "later.db", ["a", "b", "c"])
    assert api.get("council").json() == {"members": ["a", "b", "c"], "approvals_needed": 2}


def test_the_server_keeps_sweeping_after_a_sweep_fails(serve, council, monkeypatch):
    sweeps = threading.Semaphore(0)

    def failing_sweep(self):
        sweeps.release()
        raise OSError("disk full")

    monkeypatch.setattr(app, "SWEEP_SECONDS", 0.01)
    monkeypatch.setattr(Council, "sweep", failing_sweep)
    serve(council.path)
    assert all(sweeps.acquire(timeout=30) for _ in range(3))
