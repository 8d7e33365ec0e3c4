"""Compare each module with PyTorch's: outputs, gradients and running statistics.

    python benchmarks/agreement.py

Prints the largest difference of each, as a share of the largest number compared, and exits with 1
if one is above the rounding of its dtype.
"""

import sys

import numpy as np
import torch
from torch import nn as tnn

from tinygrad_edu import Value, nn

TOLERANCE = {"float64": 1e-12, "float32": 1e-5}
IMAGES, SEQUENCES = (5, 3, 11, 9), (5, 7, 6)


class TorchAttention(tnn.MultiheadAttention):
    def __init__(self, dim, heads, causal):
        super().__init__(dim, heads, batch_first=True)
        self.causal = causal

    def forward(self, x):
        later = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        mask = later if self.causal else None
        return super().forward(x, x, x, attn_mask=mask, need_weights=False)[0]


def cases(dtype):
    """Our module, PyTorch's, and the shape of an input."""
    kind = {"dtype": dtype, "seed": 0}
    return [
        (nn.Conv2d(3, 4, 3, **kind), tnn.Conv2d(3, 4, 3), IMAGES),
        (nn.Conv2d(3, 4, 4, stride=2, padding=2, **kind), tnn.Conv2d(3, 4, 4, 2, 2), IMAGES),
        (
            nn.Conv2d(3, 2, (1, 3), stride=(3, 1), padding=(0, 1), bias=False, **kind),
            tnn.Conv2d(3, 2, (1, 3), (3, 1), (0, 1), bias=False),
            IMAGES,
        ),
        (nn.Conv2d(3, 2, 5, padding=2, **kind), tnn.Conv2d(3, 2, 5, padding=2), (1, 3, 3, 4)),
        (nn.MaxPool2d(2), tnn.MaxPool2d(2), IMAGES),
        (nn.MaxPool2d(3, 2), tnn.MaxPool2d(3, 2), IMAGES),
        (nn.AvgPool2d(2), tnn.AvgPool2d(2), IMAGES),
        (nn.AvgPool2d((3, 2), 1), tnn.AvgPool2d((3, 2), 1), IMAGES),
        (nn.Flatten(), tnn.Flatten(), IMAGES),
        (nn.BatchNorm(6, **kind), tnn.BatchNorm1d(6), (5, 6)),
        (nn.BatchNorm(7, 0.01, 0.5, **kind), tnn.BatchNorm1d(7, 0.01, 0.5), SEQUENCES),
        (nn.BatchNorm(3, **kind), tnn.BatchNorm2d(3), IMAGES),
        (nn.LayerNorm(6, **kind), tnn.LayerNorm(6), SEQUENCES),
        (nn.RNN(6, 4, **kind), tnn.RNN(6, 4, batch_first=True), SEQUENCES),
        (nn.LSTM(6, 4, **kind), tnn.LSTM(6, 4, batch_first=True), SEQUENCES),
        (nn.LSTM(6, 3, **kind), tnn.LSTM(6, 3, batch_first=True), (1, 1, 6)),
        (nn.Attention(6, 2, **kind), TorchAttention(6, 2, False), SEQUENCES),
        (nn.Attention(6, 3, True, **kind), TorchAttention(6, 3, True), SEQUENCES),
    ]


def in_torch_names(arrays):
    """Our weights, or their gradients, under the names that PyTorch gives them."""
    if "weight_hh" in arrays:
        names = {"weight_ih": "weight_ih_l0", "weight_hh": "weight_hh_l0", "bias": "bias_ih_l0"}
        return {names[name]: array for name, array in arrays.items()}
    if "query.weight" in arrays:
        renamed = {}
        for part in ("weight", "bias"):
            three = [arrays[f"{layer}.{part}"] for layer in ("query", "key", "value")]
            renamed[f"in_proj_{part}"] = np.concatenate(three)
            renamed[f"out_proj.{part}"] = arrays[f"output.{part}"]
        return renamed
    return arrays


def copy_weights(ours, theirs):
    """Give PyTorch's module our numbers. Its recurrent layers have a second bias, which is 0."""
    state = {name: torch.zeros_like(old) for name, old in theirs.state_dict().items()}
    state |= {name: torch.tensor(new) for name, new in in_torch_names(ours.state_dict()).items()}
    theirs.load_state_dict(state)


def results(module, x):
    """A list of all that `module` returns. A recurrent one runs again from its own last state."""
    first = module(x)
    if not isinstance(first, tuple):
        return [first]
    outputs, state = module(x, first[1])
    parts = state if isinstance(state, tuple) else (state,)
    # PyTorch's states have a first axis for a stack of layers.
    return [first[0], outputs, *(part.reshape(part.shape[-2:]) for part in parts)]


def differences(ours, theirs, shape, dtype, rng):
    """Yield what was compared and the difference, over three steps in training and one in eval."""
    for p in ours.parameters():
        p.data += rng.normal(0, 0.1, p.shape).astype(dtype)  # so that no bias is 0
    copy_weights(ours, theirs.to(getattr(torch, dtype)))
    for step, training in enumerate([True, True, True, False]):
        ours.train(training).zero_grad()
        theirs.train(training).zero_grad()
        data = rng.normal(0.5, 1, shape).astype(dtype)
        if step == 1:
            data = data.round()  # whole numbers, for ties in max pooling
        x, their_x = Value(data), torch.tensor(data, requires_grad=True)
        loss = their_loss = 0
        for y, their_y in zip(results(ours, x), results(theirs, their_x), strict=True):
            yield "outputs", gap(y.data, their_y)
            g = rng.normal(size=y.shape).astype(dtype)
            loss, their_loss = loss + (y * g).sum(), their_loss + (their_y * torch.tensor(g)).sum()
        loss.backward()
        their_loss.backward()
        yield "gradients", gap(x.grad, their_x.grad)
        grads = in_torch_names({name: p.grad for name, p in ours.named_parameters()})
        for name, grad in grads.items():
            yield "gradients", gap(grad, theirs.get_parameter(name).grad)
        for name in type(ours).declaration.state:
            yield "statistics", gap(getattr(ours, name).data, getattr(theirs, name))


def gap(ours, theirs):
    theirs = theirs.detach().numpy()
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return np.inf
    return np.nan_to_num(np.abs(ours - theirs).max() / np.abs(theirs).max(), nan=np.inf)


def main():
    rng, agree = np.random.default_rng(0), True
    columns = ("outputs", "gradients", "statistics")
    print(f"| Module | dtype | {' | '.join(columns)} |\n|---|---|---|---|---|")
    for dtype, tolerance in TOLERANCE.items():
        for ours, theirs, shape in cases(dtype):
            worst = {}
            for what, difference in differences(ours, theirs, shape, dtype, rng):
                worst[what] = max(worst.get(what, 0), difference)
            agree = agree and max(worst.values()) <= tolerance
            cells = [f"{worst[what]:.0e}" if what in worst else "" for what in columns]
            print(f"| {ours!r} | {dtype} | {' | '.join(cells)} |")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
