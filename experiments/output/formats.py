"""Reads and writes the versioned JSON files of the experiments."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

MAX_BYTES = 2**28


class Part(BaseModel):
    """A part of a stored file."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class _Header(BaseModel):
    format: str
    format_version: int


class StoredFile(_Header, Part):
    """A JSON file that names its format and version. Subclasses give both fields a default."""

    described_as: ClassVar[str]

    def write(self, path: Path) -> None:
        path.write_text(self.model_dump_json(), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(
                f"{path} is over {MAX_BYTES >> 20} MB, too large for {cls.described_as}."
            )
        name, version = (cls.model_fields[key].default for key in _Header.model_fields)
        try:
            text = path.read_text(encoding="utf-8-sig")
            header = _Header.model_validate_json(text)
            if header.format != name:
                raise ValueError(
                    f"{path} is not {cls.described_as}: its format is {header.format!r}."
                )
            if header.format_version > version:
                raise ValueError(
                    f"{path} has format version {header.format_version}, and this govgym reads up "
                    f"to {version}. Upgrade govgym."
                )
            return cls.model_validate_json(text)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not {cls.described_as}: it is not UTF-8 text.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"])) or "its content"
            raise ValueError(
                f"{path} is not {cls.described_as}: {where}: {fault['msg']}."
            ) from None
