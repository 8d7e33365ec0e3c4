"""Networks beyond the MLP, from the library's modules and written by hand, with their losses."""

import numpy as np

from tinygrad_edu import Value, nn

N, CLASSES = 32, 27


def normal(std):
    return lambda shape, rng: rng.normal(0, std, shape)


def tokens(steps, seed=0):
    """Sequences that mostly count upwards, and the next token at each step."""
    rng = np.random.default_rng(seed)
    x = np.cumsum(rng.choice([1, 1, 1, 2, 5], (N, steps + 1)), axis=1) + rng.integers(0, 27, (N, 1))
    return x[:, :-1] % CLASSES, x[:, 1:] % CLASSES


def images(seed=0):
    rng = np.random.default_rng(1000 + seed)
    x, y = rng.normal(size=(N, 1, 8, 8)), rng.integers(0, 4, N)
    x[np.arange(N), 0, 2 * y] += 1
    return x, y


class HandRNN:
    def __init__(self, n_in, n, seed):
        rng = np.random.default_rng(seed)
        self.Wx, self.Wh = (Value(rng.normal(size=(m, n)) / m**0.5) for m in (n_in, n))
        self.b = Value(np.zeros(n))

    def parameters(self):
        return [self.Wx, self.Wh, self.b]

    def __call__(self, x):
        h, outputs = np.zeros((len(x), len(self.b))), []
        for t in range(x.shape[1]):
            h = (x[:, t] @ self.Wx + h @ self.Wh + self.b).tanh()
            outputs.append(h)
        return np.stack(outputs, axis=1), h


class HandLSTM(nn.Module):
    def __init__(self, n_in, n, seed):
        rng, self.n = np.random.default_rng(seed), n
        self.write, self.forget, self.show = (
            nn.Layer(n_in + n, n, "sigmoid", bias=bias, seed=rng) for bias in (0.0, 1.0, 0.0)
        )
        self.candidate = nn.Layer(n_in + n, n, "tanh", seed=rng)

    def forward(self, x):
        h = c = np.zeros((len(x), self.n))
        outputs = []
        for t in range(x.shape[1]):
            both = np.concatenate([x[:, t], h], axis=1)
            c = self.forget(both) * c + self.write(both) * self.candidate(both)
            h = self.show(both) * c.tanh()
            outputs.append(h)
        return np.stack(outputs, axis=1), h


class HandGRU(nn.Module):
    def __init__(self, n_in, n, seed):
        rng, self.n = np.random.default_rng(seed), n
        self.keep, self.reset = (nn.Layer(n_in + n, n, "sigmoid", seed=rng) for _ in range(2))
        self.candidate = nn.Layer(n_in + n, n, "tanh", seed=rng)

    def forward(self, x):
        h, outputs = np.zeros((len(x), self.n)), []
        for t in range(x.shape[1]):
            both = np.concatenate([x[:, t], h], axis=1)
            new = self.candidate(np.concatenate([x[:, t], self.reset(both) * h], axis=1))
            keep = self.keep(both)
            h = keep * h + (1 - keep) * new
            outputs.append(h)
        return np.stack(outputs, axis=1), h


class Reader:
    """A plain class, as in micrograd. It predicts after every step, or after the last."""

    def __init__(self, cell, every_step=False, seed=0, n=32):
        self.table, self.cell = nn.Embedding(CLASSES, 8, seed=seed), cell(8, n, seed=seed + 100)
        self.head, self.every_step = nn.Layer(n, CLASSES, "identity", seed=seed + 200), every_step

    def parameters(self):
        return [p for part in (self.table, self.cell, self.head) for p in part.parameters()]

    def loss(self, x, y):
        outputs, _ = self.cell(self.table(x))
        if self.every_step:
            return nn.cross_entropy(self.head(outputs), y)
        return nn.cross_entropy(self.head(outputs[:, -1]), y[:, -1])


class HandNorm(nn.Module):
    def __init__(self, n, axis=-1):
        self.gain, self.shift, self.axis = Value(np.ones(n)), Value(np.zeros(n)), axis

    def forward(self, x):
        centred = x - x.mean(axis=self.axis, keepdims=True)
        spread = ((centred**2).mean(axis=self.axis, keepdims=True) + 1e-5).sqrt()
        return self.gain * centred / spread + self.shift


class HandAttention(nn.Module):
    def __init__(self, dim, heads, causal, init, seed):
        self.query, self.key, self.value, self.output = (
            nn.Layer(dim, dim, "identity", init=init, seed=seed) for _ in range(4)
        )

    def forward(self, x):
        scores = self.query(x) @ self.key(x).transpose(0, 2, 1) / x.shape[-1] ** 0.5
        e = (scores - scores.data.max(axis=-1, keepdims=True).clip(0)).exp() + 1e-300
        e = e * np.tri(x.shape[1])
        return self.output(e / e.sum(axis=-1, keepdims=True) @ self.value(x))


class Block(nn.Module):
    def __init__(self, dim, attention, norm, init, rng, norm_first):
        self.attend, self.norms = (
            attention(dim, 4, True, init=init, seed=rng),
            [norm(dim), norm(dim)],
        )
        self.mlp = nn.MLP(dim, [2 * dim, dim], "relu", init=init, seed=rng)
        self.norm_first = norm_first

    def forward(self, x):
        for f, norm in zip((self.attend, self.mlp), self.norms, strict=True):
            x = x + f(norm(x)) if self.norm_first else norm(x + f(x))
        return x


class Transformer(nn.Module):
    def __init__(self, blocks=2, by_hand=False, std=None, norm_first=True, seed=0, dim=16):
        rng, init = np.random.default_rng(seed), std and normal(std)
        attention, norm = (HandAttention, HandNorm) if by_hand else (nn.Attention, nn.LayerNorm)
        self.table = nn.Embedding(CLASSES, dim, weights=rng.normal(0, std or 1, (CLASSES, dim)))
        self.places = Value(rng.normal(0, std or 1, (32, dim)))
        self.blocks = [Block(dim, attention, norm, init, rng, norm_first) for _ in range(blocks)]
        self.norm, self.head = norm(dim), nn.Layer(dim, CLASSES, "identity", init=init, seed=rng)

    def loss(self, x, y):
        return nn.cross_entropy(self(x), y)

    def forward(self, x):
        h = self.table(x) + self.places[: x.shape[1]]
        for block in self.blocks:
            h = block(h)
        return self.head(self.norm(h))


class HandConv(nn.Module):
    def __init__(self, n_in, n_out, size, padding=0, seed=0):
        rng, self.size, self.padding = np.random.default_rng(seed), size, padding
        self.weight = Value(rng.normal(size=(n_in * size**2, n_out)) * (2 / n_in / size**2) ** 0.5)
        self.bias = Value(np.zeros(n_out))

    def forward(self, x):
        x = np.pad(x, [(0, 0), (0, 0), *[(self.padding, self.padding)] * 2])
        windows = np.lib.stride_tricks.sliding_window_view(x, (self.size,) * 2, axis=(2, 3))
        n, _, rows, columns, _, _ = windows.shape
        patches = windows.transpose(0, 2, 3, 1, 4, 5).reshape(n * rows * columns, -1)
        z = patches @ self.weight + self.bias
        return z.reshape(n, rows, columns, -1).transpose(0, 3, 1, 2)


def cnn(conv=nn.Conv2d, norm=False, seed=0):
    rng = np.random.default_rng(seed)
    parts = []
    for n_in, n_out in ((1, 8), (8, 16)):
        parts += [conv(n_in, n_out, 3, padding=1, seed=rng), *[nn.BatchNorm(n_out)] * norm]
        parts += ["relu", nn.MaxPool2d(2)]
    return nn.Sequential(*parts, nn.Flatten(), nn.Layer(64, 4, "identity", seed=rng))


class Skip(nn.Module):
    def __init__(self, *parts):
        self.branch = nn.Sequential(*parts)

    def forward(self, x):
        return x + self.branch(x)


def resnet(blocks=4, seed=0):
    rng = np.random.default_rng(seed)

    def normed(n_in):
        return nn.Conv2d(n_in, 8, 3, padding=1, seed=rng), nn.BatchNorm(8)

    parts = [*normed(1), "relu"]
    for _ in range(blocks):
        parts += [Skip(*normed(8), "relu", *normed(8)), "relu"]
    head = nn.Layer(8, 4, "identity", seed=rng)
    return nn.Sequential(*parts, lambda x: x.mean(axis=(2, 3)), head)


def deep_mlp(depth, activation, norm=None, init=None, seed=0):
    rng, parts = np.random.default_rng(seed), [nn.Flatten()]
    for n_in in [64] + [32] * (depth - 1):
        parts += [nn.Layer(n_in, 32, "identity", init=init, seed=rng)]
        parts += [norm(32), activation] if norm else [activation]
    return nn.Sequential(*parts, nn.Layer(32, 4, "identity", seed=rng))
