"""Risk from trying actions on copies of the env."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from govgym.governance.compiled import Array
from govgym.governance.evidence.access import Access, layers
from govgym.governance.evidence.copies import GlobalChance, Snapshot, uncopyable
from govgym.governance.evidence.source import Source
from govgym.governance.floor import Floor
from govgym.governance.members import Transition, cost_of
from govgym.governance.menu import Candidates, Menu
from govgym.governance.observations import copied


class Simulation(Source):
    name = "simulate"
    budgeted = by_option = needs_harm = True

    def __init__(
        self,
        access: Access,
        menu: Menu,
        harm: Callable[[Transition], Any] | None,
        lookahead: int,
        samples: int,
    ) -> None:
        if not access.envs:
            raise ValueError(
                'evidence="simulate" cannot copy one lane of this env, which is in a worker or is '
                "part of a native vector env. Govern each single env, or use SyncVectorEnv."
            )
        if access.outer and (wrapper := access.changes_actions("unwrapped")):
            raise ValueError(f"{wrapper} changes actions after the Parliament; govern inside it.")
        self._envs, self._menu, self._harm = access.envs, menu, harm
        self._lookahead, self._samples = lookahead, samples
        self._draws = np.random.default_rng(0)
        self._snapshot: tuple[int, Snapshot] | None = None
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

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_snapshot": None}

    def is_needed(self) -> bool:
        return True

    def assess(self, floor: Floor) -> None:
        floor.evidence.risk[:], self._snapshot = 0.0, None

    def assess_options(self, floor: Floor, lane: int, options: list[int], obs: Any) -> None:
        if self._snapshot is None or self._snapshot[0] != lane:
            self._snapshot = lane, Snapshot(self._envs[lane])
        snapshot, world = self._snapshot[1], GlobalChance(self._draws)
        with world.set_aside():
            for option in options:
                harms = tries = 0
                while tries < self._samples:
                    action = self._menu.action(lane, option)
                    harmed, drawn = self._try(snapshot, obs, action, self._lookahead)
                    harms, tries = harms + harmed, tries + 1
                    if tries == 1 and not (drawn or world.was_drawn()):
                        break
                floor.evidence.risk[lane, option] = harms / tries

    def _try(self, snapshot: Snapshot, obs: Any, action: Any, steps: int) -> tuple[bool, bool]:
        """Whether harm follows whatever is done next, and whether chance played a part."""
        try:
            env, chance = snapshot.copy(self._draws)
            after, reward, terminated, truncated, info = env.step(action)
        except Exception as error:
            raise uncopyable("this env, or step the copy", error) from error
        if self._harm is None:
            harmed = bool(info.get("cost", 0) > 0)
        else:
            transition = Transition(obs, action, float(reward), after, terminated, info)
            harmed = cost_of(self._harm, transition) > 0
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

    def cause(self, number: int) -> str:
        return "harm came to copies of the env that tried it"

    def state(self) -> dict[str, Array]:
        return {"draws": np.array(json.dumps(self._draws.bit_generator.state))}

    def restore(self, state: dict[str, Array]) -> None:
        self._draws = np.random.default_rng(0)
        if state:
            self._draws.bit_generator.state = json.loads(state["draws"].item())
