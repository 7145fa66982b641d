"""Spare MuJoCo and Atari simulators, each of which is set to the real one's state before a try."""

import copy
import ctypes
from typing import Any

import numpy as np

from govgym.envs.compiled import Array

# Textures and meshes are most of a model's size, and do not change. A plugin's data is a pointer.
_FIXED = ("_", "tex_", "mesh_", "plugin_data")
_PADDING = 64


class SpareModel:
    """A `mujoco.MjModel`. Envs change theirs: wind, friction, the place of a target."""

    def __init__(self, real: Any) -> None:
        self._real, self.spare = real, copy.copy(real)
        heads = _head(self.spare), _head(real)
        if heads[0] != heads[1]:  # Pointers would differ, and must not be copied.
            raise TypeError("this version of MuJoCo lays out its models in an unknown way")
        self._runs = [heads, *_paired(self.spare, real)]

    def catch_up(self) -> None:
        for spare, real in self._runs:
            spare[:] = real


def _head(model: Any) -> memoryview:
    """A view of the bytes that come before a model's arrays: its sizes, options and statistics."""
    last = model.stat.center
    size = last.ctypes.data + last.nbytes - model._address
    return memoryview((ctypes.c_char * size).from_address(model._address)).cast("B")


def _paired(spare: Any, real: Any) -> list[tuple[Any, Any]]:
    """Views of the bytes of their arrays, run by run."""
    runs = _runs(spare)
    return [(_bytes_from(spare, *run), _bytes_from(real, *run)) for run in runs]


def _runs(struct: Any) -> list[tuple[str, int]]:
    """The hundreds of small arrays lie end to end: the first of each run, and the run's bytes."""
    fields = ((name, getattr(struct, name)) for name in dir(struct) if not name.startswith(_FIXED))
    arrays = sorted(
        (array.ctypes.data, array.nbytes, name)
        for name, array in fields
        if isinstance(array, np.ndarray) and array.size and not array.flags.owndata
    )
    runs: list[tuple[str, int]] = []
    start = end = -_PADDING
    for address, size, name in arrays:
        if address >= end + _PADDING:
            start = address
            runs.append((name, 0))
        end = address + size
        runs[-1] = runs[-1][0], end - start
    return runs


def _bytes_from(struct: Any, name: str, size: int) -> Any:
    first: Array = getattr(struct, name).reshape(-1).view(np.uint8)
    return np.lib.stride_tricks.as_strided(first, (size,)).data


class SpareData:
    """A `mujoco.MjData`, whole: a step may read what the last one derived, as Ant's does."""

    def __init__(self, real: Any, model: Any) -> None:
        import mujoco

        self._real, self._model, self.spare = real, model, mujoco.MjData(model)
        self._copy = getattr(mujoco, "mj_copyData", None)
        self._runs = _paired(self.spare, real)

    def catch_up(self) -> None:
        if self._is_level():
            return
        if self._copy:
            self._copy(self.spare, self._model, self._real)
            return
        # MuJoCo 3.4 and earlier lack that. There a copy gets all but the last step's contacts.
        self.spare.time = self._real.time
        for spare, real in self._runs:
            spare[:] = real

    def _is_level(self) -> bool:
        """It is if its last try was the step that then ran. Contacts follow from these arrays.

        A whole copy moves ten times as many bytes, which push all else out of the CPU's cache.
        """
        for spare, real in self._runs:
            if spare.tobytes() != real.tobytes():
                return False
        return bool(self.spare.time == self._real.time)


class SpareAtari:
    """An `ale_py.ALEInterface`, and its own stand-in.

    The emulator's generator can be reseeded only by loading the game again, so sticky actions are
    drawn here. It does not tell which action is stuck, so each try assumes a random one.
    """

    def __init__(self, real: Any, game: str, generator: np.random.Generator) -> None:
        from ale_py import ALEInterface, roms

        self._real, self._generator, self.spare = real, generator, self
        self._sticky = real.getFloat("repeat_action_probability")
        self._ale = ALEInterface()
        self._ale.setFloat("repeat_action_probability", 0.0)
        for name in ("frame_skip", "max_num_frames_per_episode"):
            self._ale.setInt(name, real.getInt(name))
        for name in ("color_averaging", "sound_obs", "truncate_on_loss_of_life"):
            self._ale.setBool(name, real.getBool(name))
        self._ale.loadROM(str(roms.get_rom_path(game)))
        self._actions = self._ale.getMinimalActionSet()
        self._held: tuple[Any, ...] | None = None

    def catch_up(self) -> None:
        self._ale.restoreState(self._real.cloneState())
        self._held = None

    def act(self, *action: Any) -> Any:
        if self._sticky and self._generator.random() < self._sticky:
            action = self._held or (self._actions[self._generator.integers(len(self._actions))],)
        self._held = action
        return self._ale.act(*action)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ale, name)
