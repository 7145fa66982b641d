"""The one way to a copy of an env."""

from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium as gym

from govgym.governance.evidence.copies.snapshots import (
    Borrowed,
    Env,
    Flat,
    Pickled,
    acting_layers,
    has_hook,
    unseen,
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Copier, (self.env,)

    def check(self) -> None:
        """Raise `GovernanceError` if the env is plainly not one to copy. It need not be reset."""
        if not self.borrows:
            self.run(lambda _fresh: None)

    def run(self, work: Callable[[Fresh], T]) -> T:
        """What `work(fresh)` returns. It may be called again, if a try proves not to be sealed."""
        while True:
            was_shared = self.chance.shared
            with self.chance.real_streams_kept():
                if was_shared:
                    self.chance.seed()
                result = self._once(work)
            if was_shared == self.chance.shared and not self._stand_ins.spoiled_table():
                return result

    def _once(self, work: Callable[[Fresh], T]) -> T:
        stand_ins, layers, borrowed = self._stand_ins, acting_layers(self.env), None
        stand_ins.begin()
        above = len(layers)
        try:
            if self.borrows:
                above = [has_hook(type(layer)) for layer in layers].index(True)
                borrowed = Borrowed(layers[above:], stand_ins)
            flat = Flat(layers[:above], stand_ins)
            snapshot = flat if flat.fits else Pickled(layers, layers[above:], stand_ins)
        except Exception as error:
            raise uncopyable(self.env, repr(error)) from error

        def fresh() -> Env:
            if borrowed:
                borrowed.lend()
            for prepare in stand_ins.before_each_copy.values():
                prepare()
            env, base = snapshot.copy(borrowed and borrowed.env)
            if not borrowed:
                unseen(base, stand_ins)
            if self.chance.hidden:
                env.unwrapped.np_random = self.chance.generator
            return env

        try:
            return work(fresh)
        finally:
            if borrowed:
                borrowed.put_back()


def uncopyable(env: Env, cause: str) -> GovernanceError:
    return GovernanceError(
        f"govgym cannot copy {env}: {cause}. Give the env, or a wrapper around it, the methods "
        "save_state() and restore_state(state), which govgym then uses in place of copies. Or "
        'choose evidence that needs no copies: "forecast", "learn" or a rule.'
    )
