"""Random NumPy programs, differentiated here and by HIPS autograd."""

import autograd
import autograd.numpy as anp
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_edu as tg

# Each step takes two 3×3 matrices to a third, and is smooth and tame for any input. None uses
# prod at a zero, a transpose with negative axes or a broadcast in where: HIPS autograd itself
# gets those wrong.
STEPS = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a - 2 * b[0],
    lambda xp, a, b: xp.tanh(a * b),
    lambda xp, a, b: a / (1 + b**2),
    lambda xp, a, b: xp.sin(a @ b),
    lambda xp, a, b: (2 + xp.cos(a)) ** xp.tanh(b),
    lambda xp, a, b: xp.log1p(a * a) * xp.arctan(b.T),
    lambda xp, a, b: xp.sqrt(1 + a * a) - xp.exp(-(b**2)),
    lambda xp, a, b: xp.logaddexp(a, b[:, :1]),
    lambda xp, a, b: a - xp.mean(b, axis=-1, keepdims=True),
    lambda xp, a, b: xp.arcsinh(a * xp.sum(b, axis=0)),
    lambda xp, a, b: a[[2, 0, 0]] + b[::-1, [1, 1, 2]],
    lambda xp, a, b: xp.concatenate([a[:, :1], b[:, 1:]], axis=1),
    lambda xp, a, b: xp.stack([a[0], b[1], xp.diag(a)], axis=1),
    lambda xp, a, b: xp.reshape(xp.cumsum(xp.ravel(a)), (3, 3)) / 3 + xp.trace(b) / 3,
    lambda xp, a, b: xp.tanh(xp.outer(a[0], b[:, 1]) + xp.einsum("ij,kj->ik", a, b)),
    lambda xp, a, b: xp.where(np.eye(3) > 0, a, b * xp.var(b, axis=0) / (1 + b * b)),
    lambda xp, a, b: xp.linalg.solve(xp.tanh(a) + 5 * np.eye(3), b),
    lambda xp, a, b: xp.linalg.inv(xp.sin(a) + 5 * np.eye(3)) * xp.linalg.norm(2 + xp.cos(b)),
    lambda xp, a, b: a * xp.prod(1 + xp.tanh(b) / 2, axis=0),
]
programs = st.lists(
    st.tuples(st.integers(0, len(STEPS) - 1), st.integers(0, 3), st.integers(0, 3)),
    min_size=1,
    max_size=8,
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(programs, st.integers(0, 1000))
def test_value_gradient_and_hessian(program, seed):
    rng = np.random.default_rng(seed)
    x, weights = rng.normal(size=(2, 3, 3))

    def written_in(xp):
        def f(x):
            results = [x]
            for step, i, j in program:
                a, b = (results[-1 - k % len(results)] for k in (i, j))
                results.append(STEPS[step](xp, a, b))
            return xp.sum(weights * xp.sin(results[-1] + results[len(results) // 2]))

        return f

    ours, theirs = written_in(np), written_in(anp)
    value, gradient = tg.value_and_grad(ours)(x)
    assert_allclose(value, theirs(x), rtol=1e-10)
    assert_allclose(gradient, autograd.grad(theirs)(x), rtol=1e-8, atol=1e-10)
    assert_allclose(tg.hessian(ours)(x), autograd.hessian(theirs)(x), rtol=1e-7, atol=1e-9)
