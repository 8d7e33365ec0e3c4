"""`jit`: a training step traced once and written out as NumPy.

`tracing` records the step as Values, `vectorise` batches a scalar graph, `terms` simplifies,
`emit` writes the source, and `watch` notices when any of it has gone out of date.
"""

from .step import CompiledStep, is_library_code, jit
from .tracing import CompileError

__all__ = ["CompileError", "CompiledStep", "is_library_code", "jit"]
