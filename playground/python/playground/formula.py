"""Turns bare formulas, such as `tanh(w*x + b)`, into Python whose variables are Values."""

from __future__ import annotations

import ast
import builtins
import math
import re
from itertools import cycle
from typing import Any

import numpy as np

import tinygrad_edu as tg

from .problem import Problem

_OF_NUMPY = "arccos arcsin arctan cosh sinh log2 log10"
_OF_LIBRARY = (
    "abs cos exp expm1 gelu leaky_relu log log1p maximum minimum relu sigmoid sign sin softplus "
    "sqrt step tan tanh"
)
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _OF_NUMPY.split()},
    **{name: getattr(tg, name) for name in _OF_LIBRARY.split()},
    **{"ln": tg.log, "max": tg.maximum, "min": tg.minimum, "pow": pow, "σ": tg.sigmoid},
}
CONSTANTS = {"pi": math.pi, "e": math.e}

_AS_PYTHON = str.maketrans(
    {"^": "**", "−": "-", "·": "*", "×": "*", "²": "**2", "³": "**3", "π": "(pi)"}
)
# The factor that needs no sign in 2x, 2(x + 1) and (x + 1)(x - 1), and the f(x) of f(x) = x^2.
_FACTOR = re.compile(r"((?<![\w.])(?>\d*\.?\d+(?:[eE][-+]?\d+)?)|\))(?= *(?:[^\W\d_]|\())")
_HEAD = re.compile(r"(?m)^(\w+)\([\w, ]*\)(?= *=)")
_GRAMMAR = (
    ast.Module, ast.Expr, ast.Name, ast.Load, ast.Store, ast.BinOp, ast.UnaryOp,
    ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UAdd, ast.USub,
)  # fmt: skip
_PYTHON_FUNCTIONS = {*dir(builtins), "Value"} - {*FUNCTIONS}
_STARTING_VALUES = (0.5, 2.0, -1.5, 1.5, -0.5, 3.0)  # all different, to be told apart in a picture


def statements(text: str) -> list[ast.stmt] | None:
    """The Python for `text`, or None if it holds anything but arithmetic and assignments."""
    text = _HEAD.sub(r"\1", text.translate(_AS_PYTHON).lstrip(" "))
    try:
        tree = ast.parse(_FACTOR.sub(r"\1*", text))
    except (SyntaxError, RecursionError, MemoryError):
        return None
    if not tree.body or not all(map(_is_arithmetic, ast.walk(tree))):
        return None

    known, constants, starts = set(CONSTANTS), set(CONSTANTS), cycle(_STARTING_VALUES)
    program: list[ast.stmt] = []
    for statement in tree.body:
        assert isinstance(statement, ast.Assign | ast.Expr)
        for name in _variables(statement.value):
            if name not in known:
                known.add(name)
                program.append(_assignment(name, _leaf(ast.Constant(next(starts))), statement))
        if isinstance(statement, ast.Assign):
            target = ast.unparse(statement.targets[0])
        else:
            target = next((name for name in ("y", "f", "L") if name not in known), "result")
        is_number = set(_variables(statement.value)) <= constants
        value = _leaf(statement.value) if is_number else statement.value
        program.append(_assignment(target, value, statement))
        known.add(target)
        constants.discard(target)
    return program


def _is_arithmetic(node: ast.AST) -> bool:
    match node:
        case ast.Constant(value=number):
            return type(number) in (int, float)
        case ast.Assign(targets=[ast.Name()]):
            return True
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            return name not in _PYTHON_FUNCTIONS
    return isinstance(node, _GRAMMAR)


def _variables(node: ast.AST) -> list[str]:
    """The names in an expression that are not called, from left to right."""
    match node:
        case ast.Name(id=name):
            return [name]
        case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
            raise Problem(
                f"There is no function {name}. For a product, write {name}*(…). "
                f"The functions are {', '.join(sorted(FUNCTIONS))}.",
                node.lineno,
            )
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for part in parts for name in _variables(part)]


def _leaf(number: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("Value", ast.Load()), [number], [])


def _assignment(name: str, value: ast.expr, at: ast.stmt) -> ast.stmt:
    assignment = ast.Assign([ast.Name(name, ast.Store())], value)
    return ast.fix_missing_locations(ast.copy_location(assignment, at))
