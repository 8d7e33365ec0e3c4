"""RNN, LSTM and Attention."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import tinygrad_edu as tg
from tinygrad_edu import Value, nn

X = np.random.default_rng(0).normal(size=(2, 5, 6))
recurrent = pytest.mark.parametrize("module", [nn.RNN, nn.LSTM])
inputs = pytest.mark.parametrize("x", [X, X[:1], X[:, :1]], ids=["batch", "one row", "one step"])


def with_random_weights(module):
    rng = np.random.default_rng(1)
    for p in module.parameters():
        p.data = rng.normal(0, 0.5, p.shape)
    return module


@inputs
def test_an_rnn_is_the_textbooks_loop(x):
    rnn = with_random_weights(nn.RNN(6, 4))
    w = rnn.state_dict()
    outputs, state = rnn(x)
    assert outputs.shape == (*x.shape[:2], 4)
    for n, sequence in enumerate(x):
        h = np.zeros(4)
        for t, step in enumerate(sequence):
            h = np.tanh(w["weight_ih"] @ step + w["weight_hh"] @ h + w["bias"])
            assert_allclose(outputs.data[n, t], h)
        assert_allclose(state.data[n], h)


@inputs
def test_an_lstm_is_the_textbooks_loop(x):
    lstm = with_random_weights(nn.LSTM(6, 4))
    w = lstm.state_dict()
    outputs, state = lstm(x)
    assert outputs.shape == (*x.shape[:2], 4)
    for n, sequence in enumerate(x):
        h = c = np.zeros(4)
        for t, step in enumerate(sequence):
            i, f, g, o = np.split(w["weight_ih"] @ step + w["weight_hh"] @ h + w["bias"], 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
            assert_allclose(outputs.data[n, t], h)
        assert_allclose([part.data[n] for part in state], [h, c])


def test_an_rnns_gradient_is_multiplied_by_the_recurrent_weight_at_each_step():
    rnn, start = nn.RNN(1, 1, init="zeros"), Value([[0.0]])
    rnn.weight_hh.data = [[0.5]]
    rnn(np.zeros((1, 10, 1)), start)[1].sum().backward()
    assert_array_equal(start.grad, [[0.5**10]])


def test_a_cells_gradient_is_multiplied_by_the_forget_gate_which_starts_open():
    lstm, cell = nn.LSTM(1, 1, init="zeros"), Value([[0.3]])
    _, (_, c) = lstm(np.zeros((1, 10, 1)), ([[0.0]], cell))
    c.sum().backward()
    assert_allclose(cell.grad, [[expit(1) ** 10]])


@recurrent
def test_a_carried_state_continues_the_sequence_and_its_gradient(module):
    layer = with_random_weights(module(6, 4))

    def in_two_parts(x):
        _, state = layer(x[:, :2])
        return layer(x[:, 2:], state=state)[0]

    def whole(x):
        return layer(x)[0][:, 2:]

    assert_allclose(in_two_parts(X).data, whole(X).data)
    ours, expected = (tg.grad(lambda x, f=f: f(x).sum())(X).data for f in (in_two_parts, whole))
    assert expected[:, 0].all()
    assert_allclose(ours, expected)


def test_a_detached_state_carries_numbers_but_no_gradient():
    lstm, x = with_random_weights(nn.LSTM(6, 4)), Value(X)
    _, (h, c) = lstm(x[:, :2])
    outputs, _ = lstm(x[:, 2:], (h.detach(), c.detach()))
    outputs.sum().backward()
    assert_allclose(outputs.data, lstm(X)[0].data[:, 2:])
    assert not x.grad[:, :2].any()


@recurrent
def test_a_long_sequence_needs_no_recursion(module):
    layer = module(1, 2, seed=0)
    layer(np.ones((1, 1200, 1)))[0].mean().backward()
    assert layer.weight_hh.grad.all()


@pytest.mark.parametrize(
    ("module", "state", "message"),
    [
        (nn.RNN, np.zeros((1, 2, 4)), r"a state of shape \(2, 4\).*got shape \(1, 2, 4\)"),
        (nn.RNN, np.zeros((3, 4)), "a row for each sequence"),
        (nn.LSTM, np.zeros((2, 4)), r"the pair \(h, c\)"),
        (nn.LSTM, (np.zeros((2, 4)), np.zeros(4)), r"got shape \(4,\)"),
    ],
)
def test_a_wrong_state(module, state, message):
    with pytest.raises(ValueError, match=message):
        module(6, 4)(X, state)


@recurrent
def test_in_a_sequential_a_function_chooses_from_the_pair(module):
    layer = module(6, 4, seed=0)
    last = nn.Sequential(layer, lambda pair: pair[0][:, -1], "relu")
    assert_allclose(last(X).data, np.maximum(layer(X)[0].data[:, -1], 0))
    assert_allclose(nn.Sequential("identity", layer)(X)[0].data, layer(X)[0].data)
    for step in (nn.Layer(4, 2), module(4, 2), "relu"):
        with pytest.raises(ValueError, match=r"returns \(outputs, state\)"):
            nn.Sequential(layer, step)(X)


@inputs
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("heads", [1, 2, 6])
def test_attention_is_the_textbooks_loop(x, causal, heads):
    attention = with_random_weights(nn.Attention(6, heads, causal))
    q, k, v = (layer(x).data for layer in (attention.query, attention.key, attention.value))
    n, steps, _ = x.shape
    mixed, weights = np.zeros(x.shape), np.zeros((n, heads, steps, steps))
    for row, head, t in np.ndindex(n, heads, steps):
        seen, own = slice(t + 1 if causal else steps), np.split(np.arange(6), heads)[head]
        shares = softmax(k[row, seen][:, own] @ q[row, t, own] / np.sqrt(len(own)))
        weights[row, head, t, seen], mixed[row, t, own] = shares, shares @ v[row, seen][:, own]
    assert_allclose(attention.weights(x).data, weights)
    assert_allclose(attention(x).data, attention.output(mixed).data)


@pytest.mark.parametrize("scale", [1, 1e6])
def test_causal_attention_takes_nothing_from_later_steps(scale):
    attention, x = nn.Attention(6, 2, causal=True, seed=0), Value(X * scale)
    y = attention(x)
    y[:, 2].sum().backward()
    assert_allclose(y.data[:, :3], attention(x.data[:, :3]).data)
    assert np.isfinite(x.grad).all()
    assert x.grad[:, :3].any()
    assert not x.grad[:, 3:].any()


def test_attentions_four_layers_start_differently():
    attention = nn.Attention(6, 2, seed=0)
    assert len({p.data.tobytes() for p in attention.parameters() if p.ndim == 2}) == 4


def test_a_state_is_carried_from_one_compiled_step_to_the_next():
    lstm, state = with_random_weights(nn.LSTM(6, 4)), None

    def loss(x):
        nonlocal state
        outputs, (h, c) = lstm(x, state)
        state = h.detach(), c.detach()
        return outputs.sum()

    step = tg.jit(loss, nn.SGD(lstm, lr=0))
    losses = [step(X[:, t : t + 1]) for t in range(5)]
    assert_allclose(losses, lstm(X)[0].data.sum((0, 2)))
