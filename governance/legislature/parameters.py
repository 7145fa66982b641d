"""The numbers that motions can change: where each lives, its tier and its bounds."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from govgym.governance.kernels.state import DEFAULT_MEMBERS, State
from govgym.governance.law.constitution import HOUSE_PARAMETERS, SEAT_PARAMETERS, Constitution, Seat
from govgym.governance.law.motions import MotionRefused
from govgym.governance.members import Member
from govgym.governance.strict import closest, fold

_BARS = ("_threshold", ".veto_below")
_IMMUTABLE = ("procedure", "actions", "action_space", "bounds", "timelock", "cooling_off")


class Tier(StrEnum):
    """How hard a parameter is to change."""

    CONSTITUTIONAL = "constitutional"
    OPERATIONAL = "operational"
    DYNAMIC = "dynamic"


class Parameters:
    """Reads and writes them in the kernels' state, by name."""

    def __init__(self, state: State, constitution: Constitution, members: Sequence[Member]) -> None:
        self._state = state
        self.members = (*DEFAULT_MEMBERS, *(member.name for member in members))
        self.genesis: dict[str, Any] = {
            name: getattr(constitution, name) for name in (*HOUSE_PARAMETERS, "world_commitments")
        }
        for name, seat in zip(self.members, _seats(constitution, members), strict=True):
            self.genesis |= {f"{name}.{k}": getattr(seat, k) for k in (*SEAT_PARAMETERS, "seated")}
        self.bounds = {
            name: constitution.bounds_of(name, start)
            for name, start in self.genesis.items()
            if not isinstance(start, bool)
        }
        # An alarm moves the vote threshold, so it obeys that threshold's bounds too.
        ceiling = self.bounds["vote_threshold"][1]
        low, high = self.bounds["alarm_threshold"]
        self.bounds["alarm_threshold"] = min(low, ceiling), min(high, ceiling)
        self.genesis["alarm_threshold"] = min(constitution.alarm_threshold, ceiling)

    def _column(self, name: str) -> Any:
        member, _, kind = name.rpartition(".")
        state = self._state
        return state.seats[kind][:, self.members.index(member)] if member else state.house[kind]

    def get(self, house: int, name: str) -> Any:
        return self._column(name)[house].item()

    def set(self, house: int | slice, name: str, value: float) -> None:
        self._column(name)[house] = value

    def checked(self, name: str, value: float) -> tuple[str, Any]:
        """The parameter's own spelling and the value in its type, if a motion may set it so."""
        if fold(name).partition(".")[0] in _IMMUTABLE:
            raise MotionRefused(f"{name} is immutable: no motion can change it.")
        spellings = {fold(known): known for known in self.genesis}
        if fold(name) not in spellings:
            raise MotionRefused(f"There is no parameter {name!r}{closest(name, self.genesis)}")
        name = spellings[fold(name)]
        kind = type(self.genesis[name])
        if (kind is bool) != isinstance(value, bool) or kind(value) != value:
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
            raise MotionRefused(f"{name} takes {wanted}, not {value}.")
        low, high = self.bounds.get(name, (False, True))
        if not low <= value <= high:
            raise MotionRefused(f"{name} must stay within [{low:g}, {high:g}]; {value:g} does not.")
        return name, kind(value)

    def tier(self, name: str) -> Tier:
        if isinstance(self.genesis[name], bool):
            return Tier.CONSTITUTIONAL
        return Tier.DYNAMIC if name.endswith(".weight") else Tier.OPERATIONAL

    def tightens(self, house: int, name: str, value: float) -> bool:
        """Whether this change can only make it harder for the agent to get its way."""
        now = self.get(house, name)
        if name == "agent_budget":
            return bool(value <= now)
        return bool(value >= now) and name.endswith(_BARS)

    def direction(self, house: int, name: str, value: float) -> str:
        """`tightens`, `loosens`, or `either way` where that depends on the members' scores."""
        if name in ("world_commitments", "Safety.seated"):
            return "tightens" if value >= self.get(house, name) else "loosens"
        if name == "agent_budget" or name.endswith(_BARS):
            return "tightens" if self.tightens(house, name, value) else "loosens"
        return "either way"


def _seats(constitution: Constitution, members: Sequence[Member]) -> list[Seat]:
    written = {fold(name): seat for name, seat in constitution.members.items()}
    names = [fold(name) for name in (*DEFAULT_MEMBERS, *(member.name for member in members))]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two members are named {twice[0]!r}; set another `name` on one.")
    if absent := [name for name in constitution.members if fold(name) not in names]:
        raise ValueError(f"The constitution seats {absent[0]!r}: pass it in govern(members=...).")
    seats = [written[fold(name)] for name in DEFAULT_MEMBERS]
    for member in members:
        own = {kind: getattr(member, kind) for kind in SEAT_PARAMETERS}
        given = written.get(fold(member.name), Seat()).model_dump(exclude_none=True)
        seats.append(Seat.of(own | given, f"The member {member.name}"))
    return seats
