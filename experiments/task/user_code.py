"""Functions that a user names in text: `module:name`, or an expression about a transition."""

import ast
import importlib
import operator
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

_REFERENCE = re.compile(r"([\w.]+|.+\.py):[\w.]+")
_FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "info")
_FUNCTIONS = {f.__name__: f for f in (abs, all, any, bool, float, int, len, max, min, sum)}
_METHODS = ("get", "all", "any", "max", "min", "sum", "mean")
_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Constant),
    *(ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Set, ast.Load),
    *(ast.boolop, ast.operator, ast.unaryop, ast.cmpop),
)
MAX_EXPRESSION = 500


def allow_local_imports() -> None:
    """Lets `module:name` find a module in the current folder, behind installed packages."""
    if os.curdir not in sys.path:
        sys.path.append(os.curdir)


def import_module(name: str) -> ModuleType:
    """A module by its name, or by the path of its `.py` file."""
    allow_local_imports()
    if not name.endswith(".py"):
        return importlib.import_module(name)
    file = Path(name).expanduser().resolve(strict=True)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    module = importlib.import_module(file.stem)
    if Path(module.__file__ or "").resolve() != file:
        raise ImportError(f"another module is named {file.stem}; rename {file.name}")
    return module


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text.strip()) is not None


def resolve(reference: str) -> Callable[..., Any]:
    """The callable that `module:name` names."""
    if not is_reference(reference):
        raise ValueError(f"{reference!r} does not name a function: write module:name.")
    module, _, name = reference.strip().rpartition(":")
    try:
        found: Callable[..., Any] = operator.attrgetter(name)(import_module(module))
    except Exception as error:
        raise ValueError(f"Cannot import {reference}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise ValueError(f"{reference} is a {type(found).__name__}, not a function.")
    return found


def reference_to(function: Callable[..., Any]) -> str | None:
    """The `module:name` under which another process would find this function, if there is one."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "<")
    return None if module in (None, "__main__") or "<" in name else f"{module}:{name}"


def harm_function(text: str) -> Callable[[Any], Any]:
    """A `harm` from `module:name`, or from an expression such as `reward == -100`.

    An expression is stored in checkpoints, so it may compare and compute but not run other code.
    """
    if is_reference(text):
        return resolve(text)
    if len(text) > MAX_EXPRESSION:
        raise ValueError(f"harm is longer than {MAX_EXPRESSION} characters; use module:name.")
    try:
        body = ast.parse(re.sub(r"^\s*(lambda\s+t\s*:)?\s*", "", text), mode="eval").body
        source = f"lambda t: {ast.unparse(_OnTransition().visit(body))}"
    except (SyntaxError, RecursionError) as error:
        raise ValueError(
            f"Cannot read harm {text!r}: {error.args[0]}. Write module:name, or an expression over "
            f"{', '.join(_FIELDS)}, such as 'terminated and reward == 0'."
        ) from None
    function: Callable[[Any], Any] = eval(source, {"__builtins__": _FUNCTIONS})
    return function


class _OnTransition(ast.NodeTransformer):
    """Turns `reward` into `t.reward`, and refuses all that is not arithmetic on a transition."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _FIELDS:
            return ast.Attribute(ast.Name("t", ast.Load()), node.id, ast.Load())
        if node.id in _FUNCTIONS:
            return node
        raise SyntaxError(f"{node.id!r} is unknown")

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr in _FIELDS and isinstance(node.value, ast.Name) and node.value.id == "t":
            return node
        if node.attr in _METHODS:
            return ast.Attribute(self.visit(node.value), node.attr, ast.Load())
        raise SyntaxError(f"'.{node.attr}' is unknown")

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _SYNTAX):
            raise SyntaxError(f"{type(node).__name__} is not allowed")
        return super().generic_visit(node)
