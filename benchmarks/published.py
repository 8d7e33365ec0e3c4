"""Reproduce published accuracies over several seeds, and print the table of docs/results.md.

    python benchmarks/published.py --uci DIR --mnist DIR --fashion DIR

Every recipe is fixed beforehand. The test rows are used once a seed, for the score. The exit
status is 1 if a mean misses its target, or if scikit-learn trains on Fashion-MNIST in less time.
"""

import argparse
import statistics
import sys
import time
import warnings
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.cli.recipe import prepare, recipe_for


@dataclass
class Result:
    data: str
    recipe: str
    target: float | None
    network: str = ""
    accuracies: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    def add(self, sizes, accuracy, seconds):
        parameters = sum((n + 1) * m for n, m in pairwise(sizes))
        self.network = f"{'-'.join(map(str, sizes))} ({parameters:,})"
        self.accuracies.append(float(accuracy))
        self.seconds.append(seconds)
        print(f"{self.data}, {self.network}: {accuracy:.2%} in {seconds:.1f} s", file=sys.stderr)

    @property
    def met(self):
        return self.target is None or statistics.mean(self.accuracies) >= self.target

    def row(self):
        target = (
            "" if self.target is None else f"{self.target * 100:g}%" + " (missed)" * (not self.met)
        )
        mean, low, high = (f(self.accuracies) for f in (statistics.mean, min, max))
        cells = [
            self.data,
            self.network,
            self.recipe,
            target,
            f"{mean:.2%}",
            f"{low:.2%} to {high:.2%}",
        ]
        return f"| {' | '.join(cells)} | {len(self.accuracies)} |"


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def as_the_command(result, files, seeds, **options):
    """What `tinygrad-edu train` does, less the gradient check and the report."""
    for seed in seeds:
        data, test = tg.data.load_split(*files, seed=seed)
        run = prepare(data, recipe_for(data, seed=seed, **options))
        seconds = timed(run.fit)
        accuracy = np.mean(run.predictor.predict(test.X) == test.y)
        result.add(run.predictor.model.sizes, accuracy, seconds)
    return [result]


def with_defaults(name, target, folder, seeds):
    files = [name] if folder is None else [folder / f"{name}_{x}.txt" for x in ("training", "test")]
    return as_the_command(Result(name, "the command's defaults", target), files, seeds)


def small_mnist(hidden, target, folder, seeds):
    files = folder / "mnist_5k.csv.gz", folder / "t10k-images-idx3-ubyte.gz"
    result = Result("MNIST, 5,000 images", f"the command, `--hidden {hidden}`", target)
    return as_the_command(result, files, seeds, hidden=(hidden,))


def fashion(folder, seeds):
    """Both libraries get the same arrays, layers and recipe, and take turns."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    (X, y), (X_test, y_test) = ((part.X / 255, part.y) for part in tg.data.load_split(folder))
    hidden, epochs, batch_size, lr = [256, 128, 100], 15, 128, 0.001
    sizes = [X.shape[1], *hidden, 10]
    ours = Result("Fashion-MNIST", f"Adam {lr}, batch {batch_size}, {epochs} epochs", 0.8833)
    theirs = Result("Fashion-MNIST", "the same, in scikit-learn", None)
    for seed in seeds:
        model = nn.MLP(sizes[0], sizes[1:], "relu", seed=seed, dtype=np.float32)
        settings = {"epochs": epochs, "batch_size": batch_size, "seed": seed, "progress": False}
        optimizer = nn.Adam(model, lr)
        seconds = timed(
            partial(tg.fit, model, X, y, loss=nn.cross_entropy, optimizer=optimizer, **settings)
        )
        ours.add(sizes, tg.training.accuracy(model, X_test, y_test), seconds)

        peer = MLPClassifier(
            hidden,
            alpha=0,
            batch_size=batch_size,
            learning_rate_init=lr,
            max_iter=epochs,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds = timed(partial(peer.fit, X, y))
        theirs.add(sizes, peer.score(X_test, y_test), seconds)
    return [ours, theirs]


# The name of a row, then the option that gives its folder, and what runs it.
BENCHMARKS = {
    "digits": (None, partial(with_defaults, "digits", 0.96)),
    "pendigits": ("uci", partial(with_defaults, "pendigits", 0.955)),
    "satellite": ("uci", partial(with_defaults, "satellite", 0.885)),
    "yeast": ("uci", partial(with_defaults, "yeast", 0.58)),
    "mnist-15": ("mnist", partial(small_mnist, 15, 0.90)),
    "mnist-100": ("mnist", partial(small_mnist, 100, 0.94)),
    "fashion": ("fashion", fashion),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--uci", type=Path, help="folder of pendigits_training.txt, pendigits_test.txt, and so on")
    add("--mnist", type=Path, help="folder of mnist_5k.csv.gz and the two t10k IDX files")
    add("--fashion", type=Path, help="folder of Fashion-MNIST's four IDX files")
    add("--seeds", type=int, default=5, help="how many, from 0 (default: 5)")
    add("--only", nargs="+", choices=BENCHMARKS, help="default: all whose folder is given")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    folders = {name: option and getattr(args, option) for name, (option, _) in BENCHMARKS.items()}
    names = args.only or [name for name in BENCHMARKS if folders[name] or not BENCHMARKS[name][0]]
    for name in names:
        if (option := BENCHMARKS[name][0]) and not (folders[name] and folders[name].is_dir()):
            parser.error(f"{name} needs its folder, as --{option} DIR")

    results = {name: BENCHMARKS[name][1](folders[name], range(args.seeds)) for name in names}
    rows = [result for group in results.values() for result in group]
    print("| Data | Network (parameters) | Recipe | Target | Test accuracy | Range | Seeds |")
    print("|---|---|---|---|---|---|---|")
    print(*(result.row() for result in rows), sep="\n")
    is_faster = True
    if "fashion" in results:
        ours, theirs = (statistics.median(result.seconds) for result in results["fashion"])
        is_faster = ours < theirs
        print(
            f"\nFashion-MNIST trains in {ours / theirs:.2f} times scikit-learn's time "
            f"(medians: {ours:.1f} s and {theirs:.1f} s)."
        )
    return 0 if is_faster and all(result.met for result in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
