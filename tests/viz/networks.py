"""Networks past the MLP, from library modules and written by hand. Each comes with a batch."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tinygrad_edu as tg
from tinygrad_edu import Value, nn


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def weights(*shape):
    return Value(normal(*shape) / np.sqrt(shape[0]))


def labels(n, *shape):
    return np.random.default_rng(shape).integers(n, size=shape)


def dense(n_in, n_out, activation="identity"):
    return nn.Layer(n_in, n_out, activation, seed=n_in + n_out)


def cnn():
    model = nn.Sequential(
        nn.Conv2d(1, 8, 5, "relu", seed=0), nn.MaxPool2d(2),
        nn.Conv2d(8, 16, 5, "relu", seed=1), nn.MaxPool2d(2), nn.Flatten(), dense(256, 10),
    )  # fmt: skip
    return model, normal(3, 1, 28, 28), labels(10, 3)


class Patches(nn.Module):
    """A convolution by indexing, on images with their channels last."""

    def __init__(self, n_in, n_out):
        self.w = weights(9 * n_in, n_out)

    def forward(self, x):
        n, side = len(x), x.shape[1] - 2
        places = np.arange(side)[:, None] + np.arange(3)
        cut = x[:, places[:, None, :, None], places[None, :, None, :]]
        return (cut.reshape(n, side, side, -1) @ self.w).relu()


def indexed_cnn():
    steps = Patches(1, 8), Patches(8, 16), lambda x: x.reshape(len(x), -1), dense(64, 10)
    return nn.Sequential(*steps), normal(3, 6, 6, 1), labels(10, 3)


def _windows(x):
    return sliding_window_view(x, (3, 3), (1, 2))


slide = tg.Op(
    "slide",
    lambda x, w: np.einsum("nhwij,oij->nohw", _windows(x), w),
    None,
    lambda g, out, x, w: np.einsum("nhwij,nohw->oij", _windows(x), g),
)


class WithOp(nn.Module):
    def __init__(self):
        self.filters, self.head = weights(4, 3, 3), dense(144, 10)

    def forward(self, x):
        return self.head(slide(x, self.filters).reshape(len(x), -1))


def op_cnn():
    return WithOp(), normal(3, 8, 8), labels(10, 3)


class OwnNorm(nn.Module):
    def __init__(self, n):
        self.gain, self.mean = Value(np.ones(n)), np.zeros(n)

    def forward(self, x):
        if not self.training:
            return self.gain * (x - self.mean)
        self.mean += 0.1 * (x.data.mean(0) - self.mean)
        return self.gain * (x - x.mean(0)) / (x.var(0) + 1e-5).sqrt()


def normalised(norm=OwnNorm):
    return nn.Sequential(dense(4, 6), norm(6), "tanh", dense(6, 3)), normal(9, 4), labels(3, 9)


class Residual(nn.Module):
    def __init__(self):
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1, seed=0), nn.BatchNorm(4)

    def forward(self, x):
        return (x + self.norm(self.conv(x))).relu()


def resnet():
    blocks = [Residual() for _ in range(20)]
    model = nn.Sequential(nn.Conv2d(1, 4, 1, seed=0), *blocks, nn.Flatten(), dense(64, 3))
    return model, normal(3, 1, 4, 4), labels(3, 3)


class Reader(nn.Module):
    def __init__(self):
        self.table, self.memory = nn.Embedding(27, 5, seed=0), nn.LSTM(5, 7, seed=0)
        self.head = dense(7, 27)

    def forward(self, x):
        return self.head(self.memory(self.table(x))[0])


def lstm():
    return Reader(), labels(27, 3, 30), labels(27, 3, 30)


class PlainRNN:
    """No module: it only has `parameters()`."""

    def __init__(self):
        self.E, self.U, self.V = weights(27, 5), weights(5, 7), weights(7, 27)
        self.W, self.states = Value(0.3 * weights(7, 7).data), []

    def parameters(self):
        return [self.E, self.U, self.W, self.V]

    def __call__(self, x):
        h, self.states = np.zeros((len(x), 7)), []
        for t in range(x.shape[1]):
            h = (self.E[x[:, t]] @ self.U + h @ self.W).tanh()
            self.states.append(h)
        return h @ self.V


def plain_rnn():
    return PlainRNN(), labels(27, 3, 12), labels(27, 3)


class OwnLSTM(nn.Module):
    def __init__(self):
        self.forget, self.write, self.show = (dense(12, 7, "sigmoid") for _ in range(3))
        self.new, self.head = dense(12, 7, "tanh"), dense(7, 3)

    def forward(self, x):
        h = c = np.zeros((len(x), 7))
        for t in range(x.shape[1]):
            both = np.concatenate([x[:, t], h], axis=1)
            c = self.forget(both) * c + self.write(both) * self.new(both)
            h = self.show(both) * c.tanh()
        return self.head(h)


def own_lstm():
    return OwnLSTM(), normal(3, 6, 5), labels(3, 3)


class Head(nn.Module):
    def __init__(self, seed):
        self.q, self.k, self.v = (nn.Layer(8, 2, "identity", seed=seed + i) for i in range(3))

    def forward(self, x):
        shares = (self.q(x) @ self.k(x).transpose(0, 2, 1)).exp()
        return shares / shares.sum(-1, keepdims=True) @ self.v(x)


class OwnAttention(nn.Module):
    def __init__(self):
        self.heads = [Head(3 * i) for i in range(4)]

    def forward(self, x):
        return np.concatenate([head(x) for head in self.heads], axis=-1)


class Block(nn.Module):
    def __init__(self, attention):
        self.norm, self.attend = nn.LayerNorm(8), attention()
        self.up, self.down = dense(8, 32, "gelu"), dense(32, 8)

    def forward(self, x):
        x = x + self.attend(self.norm(x))
        return x + self.down(self.up(x))


class Transformer(nn.Module):
    def __init__(self, n, attention):
        self.table, self.blocks = nn.Embedding(27, 8, seed=0), [Block(attention) for _ in range(n)]
        self.head = dense(8, 27)

    def forward(self, x):
        h = self.table(x)
        for block in self.blocks:
            h = block(h)
        return self.head(h)


def transformer():
    model = Transformer(4, lambda: nn.Attention(8, 2, causal=True, seed=0))
    return model, labels(27, 3, 5), labels(27, 3, 5)


def own_transformer():
    return Transformer(2, OwnAttention), labels(27, 3, 5), labels(27, 3, 5)


ALL = [
    cnn, indexed_cnn, op_cnn, normalised, resnet, lstm, plain_rnn, own_lstm, transformer,
    own_transformer,
]  # fmt: skip
