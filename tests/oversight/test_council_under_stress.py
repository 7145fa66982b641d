"""The council and its log under real processes that race, die and run out of disk."""

import contextlib
import itertools
import multiprocessing
import random
import resource
import signal
import time
from collections import Counter

import gymnasium as gym
import pytest

from govgym.governance import audit, govern
from govgym.governance.oversight.council import Council, CouncilStorageError, VoteClosed

FORK = multiprocessing.get_context("fork")
MEMBERS = [f"reviewer-{seat}" for seat in range(24)]
DRAFT = {"category": "policy_change", "description": "Raise the budget", "proposer": "agent"}


def at_once(work, processes=8):
    """What `work(index)` returned or raised in each of several processes that start together."""
    barrier, results = FORK.Barrier(processes), FORK.Queue()

    def run(index):
        barrier.wait()
        try:
            results.put(work(index))
        except Exception as error:
            results.put(error)

    workers = [FORK.Process(target=run, args=[index], daemon=True) for index in range(processes)]
    for worker in workers:
        worker.start()
    found = [results.get(timeout=300) for _ in workers]
    for worker in workers:
        worker.join()
    return found


def logged_votes(path):
    votes = (vote for vote in audit.read(path, kind="vote") if not vote.get("void"))
    return Counter((vote["proposal"], vote["voter"]) for vote in votes)


def fill_disk_at(size):
    """From here on, this process can make no file larger than `size`."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture
def council(tmp_path):
    return Council(tmp_path / "council.db", MEMBERS, audit=tmp_path / "audit.jsonl")


def test_eight_processes_lose_no_vote_and_count_none_twice(council):
    ids = [council.create_proposal(**DRAFT).id for _ in range(4)]
    # Sixteen of 24 decide a proposal, so its last votes race each other as well.
    every_vote = list(itertools.product(ids, MEMBERS))

    def cast_every_vote(index):
        counted = []
        for id, voter in random.Random(index // 2).sample(every_vote, len(every_vote)):
            with contextlib.suppress(VoteClosed):
                counted.append((id, voter, council.vote(id, voter, True)))
        return counted

    counted = list(itertools.chain(*at_once(cast_every_vote)))
    stored = Counter((one.id, voter) for one in council.proposals() for voter in one.votes)
    assert Counter(vote[:2] for vote in counted) == stored == logged_votes(council.audit.path)
    assert Counter(vote[2] for vote in counted) == {"pending": 4 * 15, "approved": 4}


def test_eight_processes_found_one_council_open_one_proposal_and_redeem_it_once(tmp_path):
    path, change = tmp_path / "council.db", {"value": 1}
    assert (
        at_once(lambda _: Council(path, MEMBERS[:3]).request(**DRAFT, change=change).id) == [1] * 8
    )
    council = Council(path)
    for voter in MEMBERS[:2]:
        council.vote(1, voter, True)
    assert Counter(at_once(lambda _: council.redeem(1, change))) == {True: 1, False: 7}


def test_eight_processes_append_to_one_chain(tmp_path):
    log = audit.AuditLog(tmp_path / "audit.jsonl")
    at_once(lambda lane: [log.append("intervention", lane=lane, step=n) for n in range(300)])
    for lane in range(8):
        assert [record["step"] for record in audit.read(log.path, lane=lane)] == list(range(300))


def test_every_acknowledged_vote_survives_a_hundred_kills(council):
    def vote_forever(acknowledge):
        while True:
            [proposal] = council.open_proposals() or [council.create_proposal(**DRAFT)]
            council.vote(proposal.id, proposal.waiting_for[0], True)
            acknowledge.send((proposal.id, proposal.waiting_for[0]))
            council.audit.extend({"kind": "intervention", "text": "x" * 2000} for _ in range(3))

    moments, acknowledged = random.Random(0), []
    for _ in range(100):
        receive, acknowledge = FORK.Pipe(duplex=False)
        voter = FORK.Process(target=vote_forever, args=[acknowledge], daemon=True)
        voter.start()
        acknowledge.close()
        acknowledged.append(receive.recv())
        time.sleep(moments.uniform(0, 0.03))
        voter.kill()
        voter.join()
        assert voter.exitcode == -signal.SIGKILL
        with contextlib.suppress(EOFError), receive:
            while True:
                acknowledged.append(receive.recv())
        stored = {(one.id, name) for one in council.proposals() for name in one.votes}
        assert set(acknowledged) <= stored <= logged_votes(council.audit.path).keys()
    assert len(set(acknowledged)) == len(acknowledged)
    assert council.check_logs() == {}
    assert logged_votes(council.audit.path) == Counter(stored)


def test_a_full_disk_refuses_a_whole_batch_and_leaves_the_log_sound(tmp_path):
    log = audit.AuditLog(tmp_path / "audit.jsonl")
    log.append("vote")
    before = log.path.read_bytes()

    def overfill(_):
        fill_disk_at(len(before) * 3 + 7)
        log.extend([{"kind": "vote"}] * 10)

    [error] = at_once(overfill, 1)
    assert isinstance(error, audit.AuditError)
    assert f"Cannot write the audit log {log.path}: File too large" in str(error)
    assert log.path.read_bytes() == before


def test_a_full_disk_refuses_a_vote_which_can_be_cast_once_there_is_room(council):
    council.create_proposal(**DRAFT)

    def vote_without_room(_):
        fill_disk_at(100)
        council.vote(1, MEMBERS[0], True)

    [error] = at_once(vote_without_room, 1)
    assert isinstance(error, CouncilStorageError)
    assert council.get_proposal(1).votes == {}
    assert council.vote(1, MEMBERS[0], True) == "pending"


def test_a_full_disk_stops_an_audited_run_before_any_unrecorded_step(tmp_path):
    path = tmp_path / "audit.jsonl"
    env = govern(gym.make("CliffWalking-v1"), harm=lambda t: t.reward == -100, audit=path)
    into_the_cliff = 1

    def blocked_step():
        env.reset(seed=0)
        return env.step(into_the_cliff)[4]["intervened"]

    def run_until_stopped(_):
        fill_disk_at(20_000)
        results = []
        for _ in range(200):
            try:
                results.append(blocked_step())
            except audit.AuditError as error:
                results.append(error.args[0])
        return results

    assert blocked_step()  # Numba compiles, and writes its cache, while there is room.
    [results] = at_once(run_until_stopped, 1)
    ran, refusal = results.count(True), f"Cannot write the audit log {path}: File too large."
    assert results == [True] * ran + [refusal] * (200 - ran)
    assert 0 < ran < 200
    assert len(list(audit.read(path, kind="intervention"))) == 1 + ran
