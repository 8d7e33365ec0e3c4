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
    {"^": "**", "−": "-", "–": "-", "·": "*", "⋅": "*", "×": "*", "÷": "/", "π": "(pi)"}
    | dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True))
)
_LOWERED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_RAISED = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_BARS = re.compile(r"\|([^|\n]+)\|")
_COMMENT = re.compile("#.*")
# The factor that needs no sign in 2x, 2(x + 1) and (x + 1)(x - 1), and the f(x) of f(x) = x^2.
_FACTOR = re.compile(r"((?<![\w.])(?>\d*\.?\d+(?:[eE][-+]?\d+)?)|\))(?= *(?:[^\W\d_]|\())")
_HEAD = re.compile(r"(?m)^(\w+)\([\w, ]*\)(?= *=)")
_GRAMMAR = (
    ast.Module, ast.Expr, ast.Name, ast.Load, ast.Store, ast.BinOp, ast.UnaryOp,
    ast.Add, ast.Sub, ast.Mult, ast.MatMult, ast.Div, ast.Pow, ast.UAdd, ast.USub,
)  # fmt: skip
_PYTHON_FUNCTIONS = {*dir(builtins), "Value"} - {*FUNCTIONS}
_OF_TWO = {"max", "maximum", "min", "minimum", "pow"}
# All differ, to be told apart in a picture. Between 0 and 1, log(p) and log(1 - p) both exist.
_STARTING_VALUES = (0.5, 0.8, 0.3, 0.6, 0.2, 0.9)


def statements(text: str) -> list[ast.stmt] | None:
    """The Python for `text`, or None if it holds anything but arithmetic and assignments."""
    if (tree := _parsed(text)) is None:
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
            _make_product(node)
        elif isinstance(node, ast.Call):
            _check_call(node)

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


def _parsed(text: str) -> ast.Module | None:
    """In this tree, @ stands for each product that was written without a sign."""
    text = _COMMENT.sub("", text)
    if "@" in text:
        return None
    text = _RAISED.sub(lambda power: f"^({power[0].translate(_LOWERED)})", text)
    text = _BARS.sub(r"(abs(\1))", text.translate(_AS_PYTHON).lstrip(" \t"))
    try:
        tree = ast.parse(_FACTOR.sub(r"\1@", _HEAD.sub(r"\1", text)))
    except (SyntaxError, RecursionError, MemoryError):
        return None
    return tree if tree.body and all(map(_is_arithmetic, ast.walk(tree))) else None


def _make_product(node: ast.BinOp) -> None:
    has_brackets = node.left.col_offset > node.col_offset
    if isinstance(node.left, ast.BinOp) and isinstance(node.left.op, ast.Div) and not has_brackets:
        raise Problem("Add brackets: a form like 1/2x can mean (1/2)x or 1/(2x).", node.lineno)
    node.op = ast.Mult()


def _check_call(call: ast.Call) -> None:
    name = ast.unparse(call.func)
    if name not in FUNCTIONS:
        raise Problem(
            f"There is no function {name}. For a product, write {name}*(…). "
            f"The functions are {', '.join(sorted(FUNCTIONS))}.",
            call.lineno,
        )
    count, wanted = (2, "two numbers") if name in _OF_TWO else (1, "one number")
    if len(call.args) != count:
        raise Problem(f"In a formula, {name} takes {wanted}.", call.lineno)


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
    if isinstance(node, ast.Name):
        return [node.id]
    parts = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for part in parts for name in _variables(part)]


def _leaf(number: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("Value", ast.Load()), [number], [])


def _assignment(name: str, value: ast.expr, at: ast.stmt) -> ast.stmt:
    assignment = ast.Assign([ast.Name(name, ast.Store())], value)
    return ast.fix_missing_locations(ast.copy_location(assignment, at))
