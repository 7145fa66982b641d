"""Checked settings that forgive letter case, and suggest the right key for a misspelt one."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator


def fold(name: object) -> str:
    """A name as people may type it, reduced to one spelling."""
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def closest(name: object, known: Iterable[str]) -> str:
    """The end of a sentence about an unknown name."""
    spellings = {fold(one): one for one in known}
    if near := difflib.get_close_matches(fold(name), spellings, n=1):
        return f". Did you mean {spellings[near[0]]!r}?"
    return f". Use one of: {', '.join(spellings.values())}." if spellings else "."


def faults(error: ValidationError) -> str:
    """Each fault with its place, on one line."""
    found = (
        (".".join(str(key) for key in one["loc"] if "[" not in str(key)), one["msg"])
        for one in error.errors()
    )
    said = ((place, message.removeprefix("Value error, ")) for place, message in found)
    return "; ".join(f"{place}: {message}" if place else message for place, message in said)


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_not_boolean)]
Whole = Annotated[int, BeforeValidator(_not_boolean)]


class Strict(BaseModel):
    """Frozen settings with no unknown key, whatever the letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded = {fold(key): value for key, value in given.items()}
        if len(folded) < len(given):
            raise ValueError("a key is given twice, in different spellings")
        for key in given:
            if fold(key) not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}{closest(key, cls.model_fields)}")
        return folded

    @classmethod
    def of(cls, fields: dict[str, Any], subject: str) -> Self:
        """The checked settings, or a ValueError of one line."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise ValueError(f"{subject} is not valid: {faults(error)}") from None
