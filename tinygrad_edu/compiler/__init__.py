"""`jit`: a training step traced once and written out as NumPy."""
