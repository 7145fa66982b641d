"""The one way to a copy of an env."""

from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium as gym

from govgym.governance.evidence.copies.flat import Flat
from govgym.governance.evidence.copies.snapshots import (
    Borrowed,
    Env,
    Pickled,
    acting_layers,
    has_hook,
)
from govgym.governance.evidence.copies.stand_ins import StandIns
from govgym.governance.harm import GovernanceError

T = TypeVar("T")
Fresh = Callable[[], Env]
"""Gives a copy of the env in its present state. The copy before it must no longer be used."""


class Copier:
    """Makes copies of one env. `chance` gives all their random numbers.

    State outside the env's attributes is not copied: see `prove_independent`.
    """

    def __init__(self, env: Env) -> None:
        self.env = env
        self._stand_ins = StandIns(env.unwrapped)
        self.chance = self._stand_ins.chance
        # Such an env keeps a stream of its own, which assigning a generator reseeds.
        self.chance.hidden = type(env.unwrapped).np_random is not gym.Env.np_random
        self.borrows = any(has_hook(type(layer)) for layer in acting_layers(env))
        """Whether the env's own hook saves and restores it, so a "copy" steps the real one."""
        self._flat: Flat | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Copier, (self.env,)

    def check(self) -> None:
        """Raise `GovernanceError` if the env is plainly not one to copy. It need not be reset."""
        if not self.borrows:
            self.run(lambda _fresh: None)

    def run(self, work: Callable[[Fresh], T]) -> T:
        """What `work(fresh)` returns. It is called again if a try was not sealed or seeded."""
        while True:
            self.chance.take_over()
            try:
                result = self._once(work)
            finally:
                seeded = self.chance.hand_back()
            if self._stand_ins.spoiled_table():
                self._flat = None
            elif seeded:
                return result

    def _once(self, work: Callable[[Fresh], T]) -> T:
        stand_ins, layers, borrowed = self._stand_ins, acting_layers(self.env), None
        own = len(layers)
        try:
            if self.borrows:
                own = [has_hook(type(layer)) for layer in layers].index(True)
                borrowed = Borrowed(layers[own:], stand_ins)
            snapshot = self._snapshot(layers, own)
        except Exception as error:
            raise uncopyable(self.env, repr(error)) from error
        preparations, hidden = stand_ins.before_each_copy, self.chance.hidden

        def fresh() -> Env:
            if borrowed:
                borrowed.lend()
            for prepare in preparations.values():
                prepare()
            env = snapshot.copy()
            if hidden:
                env.unwrapped.np_random = self.chance.generator
            return env

        try:
            return work(fresh if borrowed or preparations or hidden else snapshot.copy)
        finally:
            if borrowed:
                borrowed.put_back()

    def _snapshot(self, layers: list[Any], own: int) -> Flat | Pickled:
        """The first `own` layers are copied, and the rest are borrowed."""
        if self._flat is not None and not self.borrows and self._flat.retake(layers):
            return self._flat
        self._stand_ins.begin()
        flat = Flat(layers, own, self._stand_ins)
        self._flat = flat if flat.retake(layers) else None
        return self._flat or Pickled(layers, own, self._stand_ins)


def uncopyable(env: Env, cause: str) -> GovernanceError:
    return GovernanceError(
        f"govgym cannot copy {env}: {cause}. Give the env, or a wrapper around it, the methods "
        "save_state() and restore_state(state), which govgym then uses in place of copies. Or "
        'choose evidence that needs no copies: "forecast", "learn" or a rule.'
    )
