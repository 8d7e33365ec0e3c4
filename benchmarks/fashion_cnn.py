"""Train a network with two convolutions on Fashion-MNIST, for docs/results.md.

    python benchmarks/fashion_cnn.py FOLDER           # score 5,000 of the training images
    python benchmarks/fashion_cnn.py FOLDER --test    # train on all 60,000, score the test images

FOLDER holds the four IDX files of Fashion-MNIST (Zalando, MIT licence). With --test, the exit
status is 1 if the accuracy misses the target.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn

TARGET = 0.916  # "2 Conv+pooling" in the data set's own table of results
VALIDATION_IMAGES = 5000


def network(seed):
    common = {"seed": np.random.default_rng(seed), "dtype": np.float32}

    def stage(n_in, n_out):
        # Pooling comes first, so the norm and the ReLU have a quarter of the pixels to work on.
        convolution = nn.Conv2d(n_in, n_out, 3, padding=1, bias=False, **common)
        return [convolution, nn.MaxPool2d(2), nn.BatchNorm(n_out, **common), "relu"]

    return nn.Sequential(
        *stage(1, 32),
        *stage(32, 64),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Layer(64 * 7 * 7, 128, "relu", **common),
        nn.Dropout(0.3),
        nn.Layer(128, 10, "identity", **common),
    )


def images(part):
    return part.X.astype(np.float32).reshape(-1, 1, 28, 28) / 255, part.y


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test", action="store_true", help="the final run")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    (X, y), held_out = map(images, tg.data.load_split(args.folder))
    if not args.test:
        n = len(X) - VALIDATION_IMAGES
        (X, y), held_out = (X[:n], y[:n]), (X[n:], y[n:])

    model, start = network(args.seed), time.process_time()
    tg.fit(
        model,
        X,
        y,
        loss=nn.cross_entropy,
        optimizer=nn.Adam(model),
        schedule=tg.training.cosine_decay(0.002, args.epochs),
        epochs=args.epochs,
        batch_size=64,
        seed=args.seed,
        validation=None if args.test else held_out,
        on_epoch=lambda history: print(history.figures(history.epochs), file=sys.stderr),
        progress=False,
    )
    minutes = (time.process_time() - start) / 60
    accuracy = tg.training.accuracy(model, *held_out)
    print(
        f"{model.n_parameters():,} parameters, {minutes:.1f} minutes of process time, "
        f"{'test' if args.test else 'validation'} accuracy {accuracy:.2%}"
    )
    return 1 if args.test and accuracy < TARGET else 0


if __name__ == "__main__":
    sys.exit(main())
