"""Reverse-mode differentiation.

Read `op.py`, `ops/arithmetic.py`, `node.py`, `value.py`, `backward.py` and `broadcast.py`, in that
order. Each of the other files keeps one promise, or adds to what those six can do.
"""
