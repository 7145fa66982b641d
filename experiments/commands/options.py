"""What the benchmark and training commands share. Only click and the standard library load here."""

import ast
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import click

_WORDS = {"true": True, "false": False, "none": None, "null": None}
MAX_VALUE = 100_000


@contextmanager
def clear_errors() -> Iterator[None]:
    """Shows a bad value, a bad path or a warning as one line, without a traceback."""
    try:
        with warnings.catch_warnings():
            warn_once = cache(lambda text: click.echo(f"Warning: {text}", err=True))
            warnings.showwarning = lambda message, *_: warn_once(str(message))
            yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from error
    except RuntimeError as error:
        from govgym.governance import GovernanceError

        if isinstance(error, GovernanceError):
            raise click.ClickException(str(error)) from error
        raise
    except SystemError as error:
        # This is how Ctrl-C surfaces from inside a compiled kernel.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise click.Abort from error
        raise


def keywords(_context: object, _option: object, pairs: Sequence[str]) -> dict[str, Any]:
    """A click callback that turns repeated KEY=VALUE options into a dict."""
    parsed = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        if key in parsed:
            raise click.BadParameter(f"{key} is given twice.")
        if len(text) > MAX_VALUE:
            raise click.BadParameter(f"The value of {key} is over {MAX_VALUE:,} characters.")
        parsed[key] = _value(text)
    return parsed


def _value(text: str) -> Any:
    """A JSON or Python literal; anything else is a string."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return text
