"""How each op is spelled in NumPy."""

from __future__ import annotations

import keyword
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine import ops
from ..engine.arrays import Params
from ..engine.op import Op
from ..engine.ops.layout import key_text, whole_numbers
from ..engine.ops.reductions import axes_of, count
from .terms import Term, copy
from .tracing import CompileError

COMPARISON, SUM, PRODUCT, NEGATIVE, POWER, ATOM = range(6)

INFIX = {
    ops.add: ("+", SUM), ops.sub: ("-", SUM), ops.mul: ("*", PRODUCT), ops.div: ("/", PRODUCT),
    ops.power: ("**", POWER), ops.matmul: ("@", PRODUCT),
    ops.less: ("<", COMPARISON), ops.less_equal: ("<=", COMPARISON),
    ops.greater: (">", COMPARISON), ops.greater_equal: (">=", COMPARISON),
    ops.equal: ("==", COMPARISON), ops.not_equal: ("!=", COMPARISON),
}  # fmt: skip
_LONGEST_DOT = 4096  # past this, the pairwise adding of .sum() is worth its time
_RESERVED = {"np", "step", "float", "bool", "True", "False", "None", "__debug__"}


class Code(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Scope:
    """The names of the generated code. The user's text only ever gets in as a safe identifier."""

    def __init__(self) -> None:
        self.globals: dict[str, Any] = {"np": np}
        self.notes: dict[str, str] = {}
        self._taken = set(_RESERVED)
        self._uses: Counter[str] = Counter()
        self._named: dict[Any, str] = {}

    def new_name(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint)[:40].strip("_") or "t"
        name = stem = f"v{stem}" if stem[0].isdigit() else stem
        while name in self._taken or keyword.iskeyword(name):
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem] + 1}"
        self._taken.add(name)
        return name

    def refer(self, key: Any, thing: Any, hint: str, note: str = "") -> str:
        """A name by which the code can use `thing`."""
        if key not in self._named:
            name = self._named[key] = self.new_name(hint)
            self.globals[name] = thing
            self.notes[name] = note
        return self._named[key]


def takes_out(term: Term) -> bool:
    """Whether NumPy can write this term into an array that is already there."""
    op = term.op
    if op is None or op.kind == "custom":
        return False
    return op is ops.relu or op.ufunc is not None


def literal(x: Any) -> Code:
    if 0 < x < 1 and len(repr(x)) > 16 and 1 - round(1 - x, 6) == x:
        return Code(f"1 - {round(1 - x, 6)!r}", SUM)  # rather than 0.09999999999999998
    text = repr(x).removesuffix(".0") if isinstance(x, float) and 1 <= abs(x) < 1e6 else repr(x)
    return Code(re.sub("inf|nan", r"np.\g<0>", text), NEGATIVE if text[0] == "-" else ATOM)


def spelled(term: Term, args: Sequence[Code], scope: Scope, out: str = "") -> Code:
    """`term` as an expression of `args`, written into the array named `out` if there is one."""
    op = term.op
    assert op is not None
    # Whole numbers read better as 2 than 2.0, but only beside floats do they mean the same.
    beside_floats = any(not x.is_constant and x.dtype.kind == "f" for x in term.args)
    if not (beside_floats and op in INFIX):
        args = [
            Code(f"{code.text}.0", code.binding) if re.fullmatch(r"-?\d+", code.text) else code
            for code in args
        ]
    if op is ops.relu:
        into = f", out={out}" if out else ""
        return _as_float(term, Code(f"np.maximum({args[0].text}, 0.0{into})"))
    if out:
        return Code(
            f"np.{(op.ufunc or op.forward).__name__}({', '.join(x.text for x in args)}, out={out})"
        )
    if op is ops.identity:
        return args[0]
    if not term.shape and _is_safe_on_floats(term):
        return _operator(op, args)
    return _as_float(term, _numpy(term, args, scope))


def _as_float(term: Term, code: Code) -> Code:
    """Scalars are Python's, as in the engine: NumPy's own would change the dtype of an array."""
    if term.shape or (term.op is not None and term.op.kind == "custom"):
        return code
    return Code(f"{type(term.sample).__name__}({code.text})")


def _is_safe_on_floats(term: Term) -> bool:
    """Python's operators raise where NumPy's give inf or nan, but only / and ** can."""
    if any(x.shape for x in term.args):
        return False
    if term.op in (ops.div, ops.power) and term.section != "update":  # which uses them eagerly too
        return term.op is ops.div and bool(term.args[1].uniform)
    return term.op is ops.neg or term.op in INFIX


def _operator(op: Op, args: Sequence[Code]) -> Code:
    if op is ops.neg:
        return Code(f"-{args[0].within(POWER)}", NEGATIVE)
    sign, binding = INFIX[op]
    left = args[0].within(binding + (binding in (POWER, COMPARISON)))
    return Code(f"{left} {sign} {args[1].within(binding + 1)}", binding)


def _numpy(term: Term, args: Sequence[Code], scope: Scope) -> Code:
    op, params, x = term.op, term.params, args[0].within(ATOM)
    assert op is not None
    texts = [arg.text for arg in args]
    on_arrays = any(arg.shape for arg in term.args)
    if op is ops.matmul and all(len(arg.shape) <= 2 for arg in term.args):
        return Code(f"{x}.dot({texts[1]})")  # the same as @, and quicker to start
    if on_arrays and (op in INFIX or op is ops.neg):
        return _operator(op, args)
    if op.ufunc is not None or op in (ops.where, ops.clip):
        if op.kind != "custom":
            return Code(f"np.{(op.ufunc or op.forward).__name__}({', '.join(texts)})")
    elif op is ops.sigmoid:
        return Code(f"1 / (1 + np.exp(-{args[0].within(POWER)}))", PRODUCT)
    elif op is copy:
        return Code(f"{x}.copy()")
    elif op in (ops.stack, ops.concatenate):
        return Code(f"np.{op.name}([{', '.join(texts)}], axis={int(params['axis'])})")
    elif term.args[0].shape and (code := _array_method(term, args, scope)):
        return code
    return _call(term, texts, scope)


def _array_method(term: Term, args: Sequence[Code], scope: Scope) -> Code | None:
    op, params, source, x = term.op, term.params, term.args[0], args[0].within(ATOM)
    if op is ops.transpose:
        return Code(f"{x}.T" if params["axes"] == (1, 0) else f"{x}.transpose{params['axes']}")
    if op is ops.reshape:
        return Code(f"{x}.ravel()" if len(term.shape) == 1 else f"{x}.reshape({term.shape})")
    if op is ops.astype:
        return Code(f"{x}.astype(np.{term.dtype.name})")
    if op is ops.broadcast_to:
        return Code(f"np.broadcast_to({args[0].text}, {term.shape})")
    if op is ops.index and _is_plain(params["key"]):
        indices = [_index(t, code, scope) for t, code in zip(term.args[1:], args[1:], strict=True)]
        if params["key"] == (ops.Slot.ARRAY,) and term.args[1].dtype.kind == "i":
            return Code(f"{x}.take({indices[0]}, axis=0)")
        return Code(f"{x}[{key_text(params['key'], indices)}]")
    if op is ops.scatter and params["key"] == (ops.Slot.ARRAY,) and len(term.shape) == 1:
        places = term.args[1]
        simple = places.is_constant and places.dtype.kind == "i" and len(places.shape) == 1
        if (
            simple
            and source.dtype == np.float64
            and places.sample.size
            and places.sample.min() >= 0
        ):
            return Code(f"np.bincount({args[1].text}, {args[0].text}, {term.shape[0]})")
    if op in (ops.sum, ops.mean) and source.dtype.name in ("float32", "float64"):
        total = _total(term, args[0], scope)
        n = count(source.sample, params.get("axis"))
        return Code(f"{total} / {n}", PRODUCT) if op is ops.mean else Code(total)
    if op in (ops.max, ops.min):
        return Code(f"{x}.{op.name}({_settings(params)})")
    return None


def _settings(params: Params) -> str:
    return ", ".join(f"{key}={x}" for key, x in params.items())


def _total(term: Term, x: Code, scope: Scope) -> str:
    """A sum over one axis of a small matrix is a product with ones, in a third of the time."""
    source, axis = term.args[0], term.params.get("axis")
    axes, keepdims = axes_of(source.sample, axis), term.params.get("keepdims")
    last = axes == (len(source.shape) - 1,)
    n = count(source.sample, axis)
    if len(source.shape) > 2 or n > _LONGEST_DOT or not (last or (axes == (0,) and not keepdims)):
        return f"{x.within(ATOM)}.sum({_settings(term.params)})"
    shape = (n, 1) if keepdims else (n,)
    note = "a product with ones is a sum, and quicker than .sum()"
    ones = scope.refer((shape, source.dtype), np.ones(shape, source.dtype), f"ones{n}", note)
    return f"{x.within(ATOM)}.dot({ones})" if last else f"{ones}.dot({x.text})"


def _is_plain(key: tuple[Any, ...]) -> bool:
    parts = [y for x in key for y in ((x.start, x.stop, x.step) if isinstance(x, slice) else (x,))]
    return all(x is None or x is ... or isinstance(x, int | np.integer | ops.Slot) for x in parts)


def _index(term: Term, code: Code, scope: Scope) -> str:
    if term.dtype.kind != "f":
        return code.text
    check = scope.refer("indices", partial(whole_numbers, what="indices"), "as_indices")
    return f"{check}({code.text})"


def _call(term: Term, texts: list[str], scope: Scope) -> Code:
    op = term.op
    assert op is not None
    if op.kind == "custom":
        run = partial(_run_custom, op, term.params, term.shape, term.dtype)
        key = (op, id(term.params) if term.params else term.shape, term.dtype)
        return Code(f"{scope.refer(key, run, op.name, 'your own op')}({', '.join(texts)})")
    settings = [
        f"{key}={x!r}" if _reads_back(x) else f"{key}={scope.refer(id(x), x, key)}"
        for key, x in term.params.items()
    ]
    name = scope.refer(op, op.forward, op.name, _NOTES.get(op.name, ""))
    return Code(f"{name}({', '.join(texts + settings)})")


def _reads_back(x: Any) -> bool:
    if type(x) is tuple:
        return all(map(_reads_back, x))
    return x is None or type(x) in (int, bool, str) or (type(x) is float and np.isfinite(x))


def _run_custom(op: Op, params: Any, shape: tuple[int, ...], dtype: Any, *inputs: Any) -> Any:
    out = op.run_forward(inputs, params)
    if np.shape(out) != shape or np.result_type(out) != dtype:
        raise CompileError(
            f"the op '{op.name}' gave shape {shape} when traced, and now {np.shape(out)}"
        )
    return out


_NOTES = {
    "keep_zero": "keep_zero(g, x) is x, but 0 wherever g is 0, even if 0 * inf made it nan",
    "zero_safe_mul": "zero_safe_mul(w, x) is w * x, but 0 wherever w is 0, even if x is inf or nan",
    "class_indices": "refuses a label that is out of range",
    "dropout_mask": "fresh noise at every step",
    "scatter": "puts gradients back where their elements were taken from",
}
