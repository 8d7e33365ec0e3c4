"""`jit`: a training step written out as NumPy.

`deferred` follows the user's function at every step, and `pure` runs it once. Either gives a
`trace`. `plan` adds the backward pass and the update, as `terms`, and `emit` writes the source.
"""

from .program import CompiledStep
from .step import is_known_to_be_pure, jit
from .trace import CompileError

__all__ = ["CompileError", "CompiledStep", "is_known_to_be_pure", "jit"]
