"""Risk from trying actions on copies of the env."""

import json
from typing import Any

import numpy as np

from govgym.envs.compiled import Array
from govgym.governance.actions import Candidates, Menu
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.access.trial import outer_findings
from govgym.governance.evidence.copies import GlobalChance, Snapshot, uncopyable
from govgym.governance.evidence.source import Source
from govgym.governance.harm import Constraints, Transition
from govgym.governance.observations import Observations, copied


class Simulation(Source):
    """Tries each action on copies of its lane's env."""

    name = "simulate"
    budgeted = needs_env = True

    def __init__(
        self,
        access: Access,
        observations: Observations,
        menu: Menu,
        constraints: Constraints,
        lookahead: int,
        samples: int,
    ) -> None:
        if not access.envs:
            raise ValueError(
                'evidence="simulate" cannot copy one lane of this env, which is in a worker or is '
                "part of a native vector env. Govern each single env, or use SyncVectorEnv."
            )
        if fault := outer_findings(access).fault:
            raise ValueError(f"{fault}; govern inside it.")
        self._envs, self._menu, self._constraints = access.envs, menu, constraints
        self._observations = observations
        self._lookahead, self._samples = lookahead, samples
        self._draws = np.random.default_rng(0)
        for env in access.envs:
            for layer in layers(env):
                if hasattr(layer, "parliament"):
                    raise ValueError("This env is governed already; call govern() once.")
        Snapshot(access.envs[0])
        steps = "the next step" if lookahead == 1 else f"the next {lookahead} steps"
        self.guarantee = (
            f"copies of the env. It sees harm within {steps}: always if the env is deterministic, "
            f"and otherwise unless it shows in none of {samples} samples. If every option does "
            "harm, the least risky runs."
        )

    def risk(self, lanes: Array, obs: Any, actions: Array) -> Array:
        risk, world = np.zeros(actions.shape[:2]), GlobalChance(self._draws)
        for row, own in enumerate(self._observations.split(obs)):
            snapshot = Snapshot(self._envs[lanes[row]])
            with world.set_aside():
                for column, action in enumerate(map(self._menu.unflat, actions[row])):
                    harms = tries = 0
                    while tries < self._samples:
                        harmed, drawn = self._try(snapshot, own, action, self._lookahead)
                        harms, tries = harms + harmed, tries + 1
                        if tries == 1 and not (drawn or world.was_drawn()):
                            break
                    risk[row, column] = harms / tries
        return risk

    def _try(self, snapshot: Snapshot, obs: Any, action: Any, steps: int) -> tuple[bool, bool]:
        """Whether harm follows whatever is done next, and whether chance played a part."""
        try:
            env, chance = snapshot.copy(self._draws)
            after, reward, terminated, truncated, info = env.step(action)
        except Exception as error:
            raise uncopyable("this env, or step the copy", error) from error
        transition = Transition(obs, action, float(reward), after, terminated, info)
        harmed = any(self._constraints.costs(transition))
        drawn = chance.was_drawn()
        if harmed or terminated or truncated or steps == 1:
            return harmed, drawn
        later, after = Snapshot(env), copied(after)
        for next_action in self._ways_on(after):
            harmed, also = self._try(later, after, next_action, steps - 1)
            drawn |= also
            if not harmed:
                break
        return harmed, drawn

    def _ways_on(self, obs: Any) -> list[Any]:
        menu = self._menu
        if isinstance(menu, Candidates):
            return [menu.fallback(obs).reshape(menu.shape).copy()]
        order = sorted(range(len(menu)), key=lambda option: option != menu.idle)
        return [menu.action(0, option) for option in order]

    def reason(self, lane: int, action: Any) -> str:
        return "harm came to copies of the env that tried it"

    def state(self) -> dict[str, Array]:
        return {"draws": np.array(json.dumps(self._draws.bit_generator.state))}

    def restore(self, state: dict[str, Array]) -> None:
        self._draws = np.random.default_rng(0)
        if state:
            self._draws.bit_generator.state = json.loads(state["draws"].item())
