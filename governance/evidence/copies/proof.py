"""Shows that an env's copies are sealed off from it, and behave as it does.

Stepping a copy that is not sealed off moves the real env, as with a PyBullet client. So the test
runs in a forked process, whose simulators are its own and which is cut off from files and sockets.
"""

import copy
import gc
import os
import pickle
import re
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from govgym.governance.evidence.copies.copier import Copier, Fresh, uncopyable
from govgym.governance.evidence.copies.snapshots import Env, acting_layers
from govgym.governance.harm import GovernanceError, Transition, five_values
from govgym.governance.observations import copied

# A walk has at least the fewest steps, and more while there is time.
_FEWEST, _STEPS, _SECONDS = 8, 128, 0.05
_PATIENCE = 60
_NUMPY = np.ndarray, np.generic
_APART = (
    "its copies share state with it or draw on chance that govgym cannot see, as when a simulator "
    "or a generator is held in a library, a global or a closure"
)
_UNLIKE = "a copy does not do what it does, so some of its state is lost in copying"
_READS_REAL = (
    "harm, or a function given to a wrapper, reads the real env where it should read a copy "
    "(put what it needs in the observation or in info)"
)
_PERMITS_REAL = "a mask or a rule reads the real env"
_UNRESTORED = "restore_state(state) does not bring back all that a step changes"
_OUTSIDE = "a step reaches outside this process, where a copy's step would count as a real one"

Permits = Callable[[Env, Any, Any], bool]
"""`permits(env, obs, action)`: whether the action may be tried there."""


def prove_independent(
    copier: Copier, obs: Any, permits: Permits, judge: Callable[[Transition], Any]
) -> bool:
    """Raise `GovernanceError` unless copies are sound. False if `permits` reads the real env.

    The env has been reset, and shows `obs`. `judge` is asked about each step.
    """
    test = _Test(copier, obs, permits, judge)
    fault = _in_child(test.whole) if _can_fork() else None
    if fault is None:
        fault = _caught(test.copies_alone)
    if fault.startswith("harm") or fault == _UNRESTORED:
        raise GovernanceError(f"On a copy of {copier.env}, {fault}.")
    if fault not in ("", _PERMITS_REAL):
        raise uncopyable(copier.env, fault)
    return not fault


def same(one: Any, other: Any) -> bool:
    """Whether two observations or rewards are equal, with NaN equal to itself."""
    if isinstance(other, _NUMPY):
        # A vector env casts what it is given to its space's dtype.
        return np.asarray(one, other.dtype).tobytes() == other.tobytes()
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(np.all(one == other) or (one != one and other != other))


class _Step(NamedTuple):
    """What two walks must agree on. `drawn` says that chance has played a part by now."""

    action: Any
    after: Any
    reward: Any
    ended: bool
    verdict: Any
    drawn: bool


class _Test:
    """Random walks from one state, which must agree. Each check gives a fault, or ""."""

    def __init__(
        self, copier: Copier, obs: Any, permits: Permits, judge: Callable[[Transition], Any]
    ) -> None:
        self._copier, self._obs, self._permits, self._judge = copier, obs, permits, judge
        self._space = copy.deepcopy(copier.env.action_space)
        self._space.seed(0)

    def whole(self) -> str:
        """This moves the real env, so it is only for a forked process."""
        copier, layers = self._copier, acting_layers(self._copier.env)
        for layer, inner in pairwise(layers):
            layer.env = inner
        real, base = layers[0], layers[-1]
        vars(base)["render_mode"] = None if base.render_mode == "human" else base.render_mode
        # A state in mid-episode shows what a copy loses; at the start, much of it is zero.
        self._move_on(real, [*islice(self._walk(real), 2)])
        if copier.borrows:
            # The real walk comes first, as restoring may itself be what loses state.
            return copier.run(partial(self._restores, real))
        if fault := self.copies_alone():
            return fault
        certain = copier.run(lambda fresh: [*takewhile(_certain, self._walk(self._seeded(fresh)))])
        walked = [*self._walk(real, certain)]
        if not _agree(certain, walked):
            return _UNLIKE
        self._move_on(real, walked)
        return copier.run(partial(self._missing, self._changing(layers)))

    def _changing(self, layers: list[Any]) -> list[tuple[Any, str]]:
        """The attributes of the real env that some step changes."""
        first = [_fingerprints(layer) for layer in layers]
        changed: set[tuple[int, str]] = set()
        for _ in range(_FEWEST):
            self._move_on(layers[0], [*islice(self._walk(layers[0]), 1)])
            for place, now in enumerate(map(_fingerprints, layers)):
                changed |= {(place, name) for name in now if now[name] != first[place].get(name)}
        return [(layers[place], name) for place, name in changed]

    def copies_alone(self) -> str:
        return "" if self._copier.run(self._repeats) else _APART

    def _repeats(self, fresh: Fresh) -> bool:
        """Whether a walk comes out the same after another copy has been stepped and dropped."""
        first = [*self._walk(self._seeded(fresh))]
        for _ in self._walk(self._seeded(fresh)):
            pass
        gc.collect(1)
        return _agree(first, [*self._walk(self._seeded(fresh), first)])

    def _restores(self, real: Env, fresh: Fresh) -> str:
        walked = [*self._walk(real)]
        if not _agree(walked, [*takewhile(_certain, self._walk(self._seeded(fresh), walked))]):
            return _UNRESTORED
        return "" if self._repeats(fresh) else _UNRESTORED

    def _missing(self, changing: list[tuple[Any, str]], fresh: Fresh) -> str:
        """Take all that changes from the real env. Whatever then fails on a copy was reading it."""
        walked, env = [*islice(self._walk(self._seeded(fresh)), _FEWEST)], self._seeded(fresh)
        taken = [(layer, name, vars(layer).pop(name)) for layer, name in changing]
        fault = ""
        try:
            for step in self._walk(env, walked):
                try:
                    if not step.ended:
                        self._permits(env, step.after, step.action)
                except Exception:
                    fault = _PERMITS_REAL
        except (AttributeError, GovernanceError):
            return _READS_REAL
        finally:
            for layer, name, part in taken:
                vars(layer)[name] = part
        return fault

    def _seeded(self, fresh: Fresh) -> Env:
        self._copier.chance.seed()
        return fresh()

    def _move_on(self, real: Env, walked: list[_Step]) -> None:
        if walked:
            self._obs = copied(real.reset()[0]) if walked[-1].ended else walked[-1].after

    def _walk(self, env: Env, model: list[_Step] | None = None) -> Iterator[_Step]:
        """The model's actions, or else random ones for as long as there is time."""
        chance, obs, until = self._copier.chance, self._obs, time.process_time() + _SECONDS
        for number in range(_STEPS if model is None else len(model)):
            if model is None:
                actions = (self._space.sample() for _ in range(256))
                action = next((one for one in actions if self._permits(env, obs, one)), None)
                if action is None or (number >= _FEWEST and time.process_time() > until):
                    return
            else:
                action = model[number].action
            after, reward, ended, cut, info = five_values(env.step(copied(action)))
            step = Transition(obs, action, float(reward), copied(after), ended, info, cut)
            obs = step.next_obs
            yield _Step(action, obs, reward, ended or cut, self._judge(step), chance.was_drawn())
            if ended or cut:
                return


def _certain(step: _Step) -> bool:
    """A copy and the real env draw different numbers, so they agree only until one is drawn."""
    return not step.drawn


def _agree(one: list[_Step], other: list[_Step]) -> bool:
    return all(same(a[:-1], b[:-1]) for a, b in zip(one, other, strict=False))


def _fingerprints(layer: gym.Env[Any, Any]) -> dict[str, bytes]:
    prints = {}
    for name, part in vars(layer).items():
        # What cannot be pickled, or only with the whole env, is taken not to change.
        if not (isinstance(part, gym.Env | gym.Space | EnvSpec) or callable(part)):
            with suppress(Exception):
                prints[name] = pickle.dumps(part)
    return prints


def _caught(check: Callable[[], str]) -> str:
    try:
        return check()
    except OSError as error:
        return f"{_OUTSIDE} ({error})"
    except GovernanceError as error:
        cause = error.__cause__
        return str(error) if str(error).startswith("harm") else repr(cause or error)
    except Exception as error:
        return f"stepping a copy raised {error!r}"


def _can_fork() -> bool:
    """A child cannot use the threads of JAX or the GPU of its parent."""
    torch = sys.modules.get("torch")
    busy = "jax" in sys.modules or (torch is not None and torch.cuda.is_initialized())
    return hasattr(os, "fork") and not busy


def _in_child(check: Callable[[], str]) -> str | None:
    """The check's answer from a forked process, or None if that hangs."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Of forking beside other threads.
        child = os.fork()
    if child == 0:
        try:
            _cut_off(but=writer)
            os.write(writer, f"!{_caught(check)}"[:1000].encode())
        finally:
            os._exit(0)
    os.close(writer)
    try:
        if not select.select([reader], [], [], _PATIENCE)[0]:
            return None
        answer = os.read(reader, 4096).decode()
        return answer[1:] if answer else "stepping a copy crashed the process"
    finally:
        os.close(reader)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _cut_off(but: int) -> None:
    """Leave this process no way to touch what its parent has open, or to write elsewhere."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in {int(entry.name) for entry in Path("/dev/fd").iterdir()} - {but, null}:
        os.dup2(null, descriptor)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    sys.addaudithook(_refuse_to_reach_out)


def _refuse_to_reach_out(event: str, arguments: tuple[Any, ...]) -> None:
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    # Python and Numba keep compiled code in folders with "cache" in their names.
    harmless = event == "open" and re.search(r"(?i)cache|^/dev/|^\d+$", str(arguments[0]))
    if (writes and not harmless) or event in (
        "socket.connect",
        "socket.sendto",
        "subprocess.Popen",
        "os.system",
    ):
        raise PermissionError(f"{event} {arguments[0]!r}")
