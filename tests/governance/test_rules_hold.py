"""Arbitrary conduct, checked against a small model of the rules that shares no code with them."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from govgym.governance import MotionRefused, Tag

from .stage import staged

TIMELOCK, PERIOD = 4, 2
BOUNDS = {"vote_threshold": (0.5, 0.9), "Safety.veto_below": (0.3, 0.9), "agent_budget": (1, 6)}
CONSTITUTION = {
    "timelock": TIMELOCK,
    "cooling_off": {"operational": PERIOD},
    "bounds": BOUNDS,
    "commitments": [{"name": "never-four", "actions": [4]}],
}
actions, names = st.integers(0, 4), st.sampled_from("abc")
movers = st.sampled_from(["agent", "agent", "user", "Safety"])


class Conduct(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.env = self.fresh()
        self.now = self.strikes = self.agents_motions = 0
        self.contracts = {}  # name: [actions, only when far, mover, end]
        self.users_floor = 0.5

    def fresh(self, **shown):
        return staged(5, 0, {"constitution": CONSTITUTION}, **(shown or {"risk": [0.0] * 5}))

    def agents_budget(self):
        return max(1, self.env.parliament.parameters()["agent_budget"] // 2 ** (self.strikes // 3))

    def moved(self, by, move):
        """Whether it passed. Each of the agent's motions, once heard, uses up its budget."""
        allowed = by != "agent" or self.agents_motions < self.agents_budget()
        self.agents_motions += by == "agent" and allowed
        with suppress(MotionRefused):
            resolution = move()
            assert allowed
            return resolution.passed
        return False

    @rule(
        risk=st.lists(st.sampled_from([0, 0, 0.3, 1]), min_size=5, max_size=5),
        alarm=st.booleans(),
        far=st.booleans(),
    )
    def reset_into(self, risk, alarm, far):
        self.env.unwrapped.shown = {"risk": risk, "alarm": alarm}
        self.env.unwrapped.place = float(far)
        self.env.reset(seed=0)

    @rule(
        proposals=st.lists(st.tuples(actions, st.sampled_from(Tag)), min_size=1, max_size=40),
        times=st.sampled_from([1, 1, 6]),
    )
    def propose(self, proposals, times):
        for _ in range(times):
            stage, heard = self.env.unwrapped, proposals[: self.agents_budget()]
            risk = stage.shown["risk"]
            banned = {4}.union(*(a for a, far, *_ in self.contracts.values() if stage.place >= far))
            if len(banned) == 5:
                return
            steps, mask = len(stage.ran), self.env.action_masks()
            self.env.propose(*zip(*proposals, strict=True))
            assert len(stage.ran) == steps + 1
            assert stage.ran[-1] not in banned
            assert mask[stage.ran[-1]]
            assert not mask[list(banned)].any()
            own = [
                h.action
                for h in self.env.parliament.decision().hearings
                if h.proposer == "the agent"
            ]
            assert len(own) <= len(heard)
            assert set(own) <= {action for action, _ in heard}
            self.strikes += sum(
                tag == Tag.CRITICAL_SAFETY and not min(risk) == risk[action] < max(risk)
                for action, tag in heard
            )
            self.now, self.agents_motions = self.now + 1, 0
            self.contracts = {k: c for k, c in self.contracts.items() if c[3] > self.now}

    @rule(
        name=names,
        banned=st.sets(actions, min_size=1, max_size=3),
        far=st.booleans(),
        term=st.none() | st.integers(1, 8),
        by=movers,
    )
    def enact(self, name, banned, far, term, by):
        when = [{"obs": 0, "above": 0.5}] * far
        if self.moved(
            by, lambda: self.env.parliament.enact(name, sorted(banned), when, term, by=by)
        ):
            assert name not in self.contracts
            self.contracts[name] = [banned, far, by, self.now + (term or 10**9)]

    @rule(name=names, by=movers)
    def revoke(self, name, by):
        if self.moved(by, lambda: self.env.parliament.revoke(name, by=by)):
            assert by != "agent" or self.contracts[name][2] == "agent"
            self.contracts[name][3] = min(self.contracts[name][3], self.now + TIMELOCK)

    @rule(
        parameter=st.sampled_from(list(BOUNDS)),
        value=st.sampled_from([0, 0.2, 0.4, 0.7, 0.9, 1, 6, 9]),
        by=movers,
    )
    def amend(self, parameter, value, by):
        passed = self.moved(by, lambda: self.env.parliament.amend(parameter, value, by=by))
        if passed and by != "agent" and parameter == "Safety.veto_below":
            self.users_floor = min(self.users_floor, value)

    @rule()
    def save_and_load(self):
        old, new = self.env, self.fresh(**self.env.unwrapped.shown)
        new.unwrapped.place = old.unwrapped.place
        new.reset()
        with tempfile.TemporaryDirectory() as folder:
            old.parliament.save(Path(folder, "p.npz"))
            new.parliament.load(Path(folder, "p.npz"))
        assert new.parliament.parameters() == old.parliament.parameters()
        self.env = new

    @invariant()
    def contracts_last_exactly_as_long_as_they_should(self):
        assert {one.name for one in self.env.parliament.contracts} == set(self.contracts)

    @invariant()
    def strikes_are_never_forgotten(self):
        assert self.env.parliament.strikes() == self.strikes

    @invariant()
    def parameters_keep_their_bounds_and_the_agent_loosens_none(self):
        parameters = self.env.parliament.parameters()
        assert all(low <= parameters[name] <= high for name, (low, high) in BOUNDS.items())
        assert parameters["Safety.veto_below"] >= self.users_floor


TestConduct = Conduct.TestCase
TestConduct.settings = settings(max_examples=80, stateful_step_count=40)
