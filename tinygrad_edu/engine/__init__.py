"""Reverse-mode differentiation.

Read `op.py`, `ops/arithmetic.py`, `value.py` and `backward.py`, in that order.
"""
