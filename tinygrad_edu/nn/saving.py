"""Models as safetensors files: PyTorch's weight layout, with the architecture as JSON metadata."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..support.files import write_atomically
from .dropout import Dropout
from .embedding import Embedding
from .layers import MLP, Layer, Perceptron
from .module import Module
from .sequential import Sequential

FORMAT, FORMAT_VERSION = "tinygrad_edu", 1

Tensors = dict[str, np.ndarray[Any, Any]]


def save(
    model: Module, path: str | os.PathLike[str], notes: Mapping[str, Any] | None = None
) -> None:
    """Write `model` to `path`, whole or not at all. `notes` is any JSON to keep with it."""
    from safetensors.numpy import save as to_bytes

    if not isinstance(model, Module):
        raise TypeError(f"save takes the model, then the path; got {type(model).__name__} first")
    state = dict(model.named_state())
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "architecture": json.dumps(_architecture(model)),
        "frozen": json.dumps([name for name, v in state.items() if not v.requires_grad]),
        "notes": json.dumps(dict(notes or {})),
    }
    write_atomically(path, to_bytes(model.state_dict(), metadata))


def load(path: str | os.PathLike[str], into: Module | None = None) -> Any:
    """The model saved at `path`, in eval mode. Loading runs no code from the file.

    A model with classes or functions of your own has to be built first, and passed as `into`.
    """
    metadata, tensors = _read(path)
    if into is None and metadata["architecture"] is None:
        raise ValueError(
            f"{path} holds the weights of a model with its own classes, functions or shared "
            "parts. Build that model, then call nn.load(path, into=model)"
        )
    if into is not None:
        into.load_state_dict(tensors)
        return into.eval()
    try:
        model = _build(metadata["architecture"], tensors, "")
        model.load_state_dict(tensors)
        for name, v in model.named_state():
            v.requires_grad = name not in metadata["frozen"]
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: its weights do not fit its architecture") from error
    return model.eval()


def load_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `notes` that were saved with a model."""
    return _read(path)[0]["notes"]  # type: ignore[no-any-return]


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Tensors]:
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file at {path}")
    try:
        with safe_open(os.fspath(path), framework="numpy") as file:
            header = file.metadata() or {}
            _check_format(path, header)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        metadata = {key: json.loads(header[key]) for key in ("architecture", "frozen", "notes")}
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a safetensors file ({error})"
        ) from error
    if not isinstance(metadata["notes"], dict):
        raise ValueError(f"{path} is damaged: its notes are not a JSON object")
    return metadata, tensors


def _check_format(path: str | os.PathLike[str], header: dict[str, str]) -> None:
    if header.get("format") != FORMAT:
        raise ValueError(
            f"{path} was not saved by tinygrad_edu. To use its weights, build the model and call "
            "model.load_state_dict(safetensors.numpy.load_file(path))"
        )
    if header.get("format_version") != str(FORMAT_VERSION):
        raise ValueError(
            f"{path} has format version {header.get('format_version')}, and this tinygrad_edu "
            f"reads version {FORMAT_VERSION}. Upgrade to a newer tinygrad_edu to open it"
        )


def _architecture(model: Module) -> Any:
    """What it takes to rebuild `model`, or None if that needs the user's code. Sizes are left to
    the tensors, so a file cannot ask for more memory than it fills."""
    parameters: list[Any] = []

    def describe(part: Any) -> Any:
        kind = type(part)
        if kind is str:
            return part
        if kind in (MLP, Sequential):
            return {"kind": kind.__name__, "layers": [describe(step) for step in part.layers]}
        if kind is Dropout:
            return {"kind": "Dropout", "p": part.p}
        if kind not in (Perceptron, Layer, Embedding):
            raise LookupError
        parameters.extend(v for v in (part.weight, getattr(part, "bias", None)) if v is not None)
        if kind is Embedding:
            return {"kind": "Embedding"}
        return {"kind": kind.__name__, "activation": describe(part.activation)}

    try:
        description = describe(model)
    except LookupError:
        return None
    nothing_shared_or_added = [*map(id, parameters)] == [id(v) for _, v in model.named_state()]
    return description if nothing_shared_or_added else None


def _build(description: Any, tensors: Tensors, prefix: str) -> Any:
    if isinstance(description, str):
        return description
    kind = description["kind"]
    if kind in ("MLP", "Sequential"):
        steps = enumerate(description["layers"])
        chain = Sequential([_build(step, tensors, f"{prefix}layers.{i}.") for i, step in steps])
        if kind == "Sequential":
            return chain
        model = MLP(1, [1])
        model.layers = list(chain)
        return model
    if kind == "Dropout":
        return Dropout(description["p"])
    weights, bias = tensors[prefix + "weight"], tensors.get(prefix + "bias")
    if kind == "Embedding":
        return Embedding(*weights.shape, weights=weights)
    unit = {"Layer": Layer, "Perceptron": Perceptron}[kind]
    return unit(*weights.shape[::-1], description["activation"], weights=weights, bias=bias)
