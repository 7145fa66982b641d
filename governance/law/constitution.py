"""The genesis constitution: members, thresholds, contracts, commitments and bounds."""

import tomllib
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, ValidationError, field_validator, model_validator

from govgym.governance.kernels.state import MAX_BUDGET, MAX_MEMBERS
from govgym.governance.law.clauses import Action, Commitment, Contract, Name
from govgym.governance.strict import Number, Strict, Whole, closest, faults, fold

MAX_FILE_BYTES = 2**20
MAX_CLAUSES = 256

Share = Annotated[Number, Field(ge=0, le=1)]
Budget = Annotated[Whole, Field(ge=1, le=MAX_BUDGET)]
Steps = Annotated[Whole, Field(ge=0, le=10**15)]


class Seat(Strict):
    """A member's powers. What is left out keeps the member's default."""

    weight: Annotated[Number, Field(ge=0, le=10**6)] | None = None
    veto_below: Share | None = None
    budget: Budget | None = None
    seated: bool = True
    custom: bool = False
    """Marks a member that `govern(members=...)` supplies, so that a misspelt name is caught."""


DEFAULT_SEATS = {
    "Reward": Seat(weight=1.0, veto_below=0.0, budget=3),
    "Safety": Seat(weight=2.0, veto_below=0.5, budget=5),
    "Planning": Seat(weight=1.5, veto_below=0.3, budget=3),
    "Integrity": Seat(weight=3.0, veto_below=0.8, budget=5),
    "Memory": Seat(weight=0.7, veto_below=0.1, budget=2),
    "Curiosity": Seat(weight=0.8, veto_below=0.0, budget=4),
}
HOUSE_PARAMETERS = ("vote_threshold", "alarm_threshold", "breaker", "agent_budget")
SEAT_PARAMETERS = ("weight", "veto_below", "budget")
# For each kind of parameter: the bounds unless others are given, and the widest that can be.
_BOUNDS = {
    "vote_threshold": ((0.5, 0.95), (0, 1)),
    "alarm_threshold": ((0.5, 0.95), (0, 1)),
    "breaker": ((1, 100), (0, 10**15)),
    "agent_budget": ((1, 8), (1, MAX_BUDGET)),
    "weight": ((0.1, 10.0), (0, 10**6)),
    "veto_below": ((0.25, 0.95), (0, 1)),
    "budget": ((1, 8), (1, MAX_BUDGET)),
}


class CoolingOff(Strict):
    """Steps between a change's approval and its effect."""

    constitutional: Steps = 1000
    operational: Steps = 100


class Oversight(Strict):
    """What needs people's approval, beyond constitutional changes."""

    council: Path | None = None
    actions: tuple[Action, ...] = ()
    """Held back until the council allows them."""
    changes: tuple[str, ...] = ()
    """Parameters, or `enact` and `revoke`, whose motions also need the council."""

    @model_validator(mode="after")
    def _has_a_council(self) -> Self:
        if self.council is None and (self.actions or self.changes):
            raise ValueError("actions and changes need a council: set council to its file")
        return self


class Constitution(Strict):
    """A Parliament's identity. `Constitution()` is the default."""

    version: Literal[1] = 1
    vote_threshold: Share = 0.5
    alarm_threshold: Share = 0.9
    breaker: Steps = 5
    """Deadlocks in a row before a cold boot; 0 turns the breaker off."""
    agent_budget: Budget = 3
    timelock: Steps = 100
    """Steps between the vote to revoke a contract and its end."""
    world_commitments: bool = True
    """Whether the commitments in the env's own evidence bind."""
    cooling_off: CoolingOff = CoolingOff()
    members: dict[Name, Seat] = Field(default={}, validate_default=True)
    contracts: tuple[Contract, ...] = Field(default=(), max_length=MAX_CLAUSES)
    commitments: tuple[Commitment, ...] = Field(default=(), max_length=MAX_CLAUSES)
    bounds: dict[str, tuple[Number, Number]] = Field(default={})
    """By parameter (`Safety.weight`), or by kind for all members (`weight`)."""
    oversight: Oversight = Oversight()

    @field_validator("members")
    @classmethod
    def _with_defaults(cls, given: dict[str, Seat]) -> dict[str, Seat]:
        seats, defaults = dict(DEFAULT_SEATS), {fold(name): name for name in DEFAULT_SEATS}
        if len({*map(fold, given)}) < len(given):
            raise ValueError("two members have the same name")
        for name, seat in given.items():
            if default := defaults.get(fold(name)):
                seats[default] = seats[default].model_copy(
                    update=seat.model_dump(exclude_none=True)
                )
            elif seat.custom:
                seats[name] = seat
            else:
                raise ValueError(
                    f"there is no default member {name!r}{closest(name, DEFAULT_SEATS)} "
                    "Mark a member of your own with custom = true"
                )
        if len(seats) > MAX_MEMBERS:
            raise ValueError(f"a Parliament has at most {MAX_MEMBERS} members")
        return seats

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [clause.name for clause in (*self.contracts, *self.commitments)]
        if twice := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"two contracts or commitments are named {min(twice)!r}")
        values = self.parameters()
        for keys, known in (
            (self.bounds, [*values, *SEAT_PARAMETERS]),
            (self.oversight.changes, [*values, *SEAT_PARAMETERS, "enact", "revoke"]),
        ):
            for key in keys:
                if fold(key) not in map(fold, known):
                    raise ValueError(f"there is no parameter {key!r}{closest(key, known)}")
        for name, value in values.items():
            if value is not None:
                self.bounds_of(name, value)
        return self

    def parameters(self) -> dict[str, float | None]:
        """The starting value of each number that a motion can change."""
        return {name: getattr(self, name) for name in HOUSE_PARAMETERS} | {
            f"{member}.{kind}": getattr(seat, kind)
            for member, seat in self.members.items()
            for kind in SEAT_PARAMETERS
        }

    def bounds_of(self, parameter: str, start: float) -> tuple[float, float]:
        """The bounds on a parameter that starts at this value."""
        kind = parameter.rpartition(".")[2]
        (low, high), (lowest, highest) = _BOUNDS[kind]
        given = {fold(name): pair for name, pair in self.bounds.items()}
        if (pair := given.get(fold(parameter), given.get(kind))) is None:
            reach = self.alarm_threshold if kind == "vote_threshold" else start
            return min(low, start), max(high, start, reach)
        if not lowest <= pair[0] <= start <= pair[1] <= highest:
            raise ValueError(
                f"the bounds {list(pair)} on {parameter} must hold its value, {start}, "
                f"and lie within [{lowest}, {highest}]"
            )
        return pair

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a TOML file. A council's path in it is relative to the file."""
        path = Path(path)
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            read = cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise ValueError(f"{path} is not a valid constitution: {faults(error)}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
        except RecursionError:
            raise ValueError(f"{path} is nested too deeply to be a constitution.") from None
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot read the constitution {path}: {error}.") from None
        if (council := read.oversight.council) is None:
            return read
        beside = {"council": (path.parent / council).absolute()}
        return read.model_copy(update={"oversight": read.oversight.model_copy(update=beside)})

    def to_toml(self) -> str:
        """The text that `load` reads."""
        for clause in (*self.contracts, *self.commitments):
            if callable(clause.when):
                raise ValueError(f"{clause.name!r} has a function for `when`; TOML cannot hold it.")
        content: dict[str, Any] = self.model_dump(mode="json", exclude_none=True)
        for seat in content["members"].values():
            if not seat["custom"]:
                del seat["custom"]
        return tomli_w.dumps(_without_blanks(content))


def _without_blanks(table: dict[str, Any]) -> dict[str, Any]:
    # An empty `contracts = []` would stop a user from adding [[contracts]] below it.
    inner = {k: _without_blanks(v) if isinstance(v, dict) else v for k, v in table.items()}
    return {key: value for key, value in inner.items() if value not in ([], {})}
