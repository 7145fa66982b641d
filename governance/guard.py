"""A saved Parliament that decides with no env, for deployment."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box

from govgym.governance.evidence.access import Access
from govgym.governance.evidence.access.identity import Identity
from govgym.governance.evidence.logs import check_observation
from govgym.governance.evidence.own import Terms
from govgym.governance.founding.assembly import Described, found
from govgym.governance.founding.keywords import checked
from govgym.governance.harm import UNNAMED, GovernanceError, Transition
from govgym.governance.observations import copied
from govgym.governance.parliament import Parliament
from govgym.governance.step.decisions import Decision
from govgym.governance.step.solo import SoloGovernor
from govgym.governance.storage import archive, spaces


class Guard:
    """Make one with `Guard.load`. Call `decide` for each step, and run its `executed` action."""

    def __init__(self, governor: SoloGovernor) -> None:
        self._governor = governor
        self.parliament = Parliament(governor)
        self._awaits_outcome = False

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        functions: Mapping[str, Callable[..., Any]] | None = None,
        **keywords: Any,
    ) -> Self:
        """A file holds no code, so give `govern`'s `rule`, `members` and other functions again.

        `functions` gives contracts' Python conditions, by name. `harm` is needed only to `observe`.
        """
        header, _ = archive.read(path)
        if "setting" not in header:
            raise ValueError(f"{path} does not describe its env. Load it there, and save it again.")
        setting, source = header["setting"], header["fit"]["evidence"]
        if setting["needs_env"]:
            raise ValueError(
                f"{path} has the evidence {source!r}, which needs the live env. A Guard takes "
                '"rule", "model", "learn", "forecast", or a Source of your own.'
            )
        for name in set(setting["code"]) - {"harm", *keywords}:
            raise ValueError(f"{path} was governed with {name}=..., which is code: give it again.")
        saved = dict(setting["keywords"])
        if source == "model":
            saved["evidence"] = source
        if "harm" in setting["code"] and "harm" not in keywords:
            names = setting["constraints"]
            told = {name: partial(_told, name) for name in names or [UNNAMED]}
            saved["harm"] = told if names else told[UNNAMED]
        access = Access(1, *map(spaces.from_json, (setting["observations"], setting["actions"])))
        access.batched = False
        envs, terms = [Identity(*one) for one in setting["envs"]], Terms(**setting["terms"])
        governor = found(
            access, checked(saved | keywords), Described(envs, terms, setting["ruled"])
        )
        assert isinstance(governor, SoloGovernor)
        archive.load(governor, path, functions or {}, transfer=True)
        governor.advisers.source.deploy()
        return cls(governor)

    def reset(self, obs: Any) -> None:
        """Start an episode. Until this is called, the episode that was saved goes on."""
        check_observation(self._governor.observations.space, obs, "obs")
        self._close_step()
        self._governor.begin(obs, np.arange(1))

    def decide(self, obs: Any, action: Any, mask: Any = None) -> Decision:
        """`mask` flags the legal actions, if the env has such a mask."""
        governor = self._governor
        check_observation(governor.observations.space, obs, "obs")
        self._close_step()
        governor.observations.now = copied(obs)
        if mask is not None and isinstance(governor.menu.space, Box):
            raise TypeError(f"{governor.menu.space} has no mask.")
        governor.assessor.take_mask(mask)
        governor.decide_one(action)
        self._awaits_outcome = True
        decision = governor.minutes.decision(0)
        assert decision is not None
        return decision

    def observe(
        self,
        next_obs: Any,
        reward: float = 0.0,
        terminated: bool = False,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        """What came of the last decision, in the order that `step` gives it."""
        if not self._awaits_outcome:
            raise ValueError("Call decide() before each observe().")
        check_observation(self._governor.observations.space, next_obs, "next_obs")
        step = next_obs, reward, bool(terminated), bool(truncated), dict(info or {})
        self._governor.conclude_one(step)
        self._awaits_outcome = False

    def explain(self) -> str:
        """The last decision: who vetoed, on what evidence, and what ran instead."""
        return self.parliament.explain()

    def close(self) -> None:
        """Close the audit log."""
        self._governor.legislature.close()

    def _close_step(self) -> None:
        if self._awaits_outcome:
            if self._governor.constraints.limited:
                raise GovernanceError("To keep a cost_limit, call observe() after each decide().")
            self._governor.conclude_untold()
            self._awaits_outcome = False


def _told(name: str, transition: Transition) -> Any:
    try:
        return transition.info["cost"] if name == UNNAMED else transition.info["costs"][name]
    except KeyError:
        key = "'cost'" if name == UNNAMED else f"'costs'][{name!r}"
        raise ValueError(
            f"give Guard.load the same harm=, or put the cost in info[{key}]"
        ) from None
