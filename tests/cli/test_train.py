import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tinygrad_edu
from tinygrad_edu import Op, nn
from tinygrad_edu.cli import main, recipe
from tinygrad_edu.cli.predictor import Predictor
from tinygrad_edu.data import Dataset, load

QUICK = ["--hidden", "4", "--epochs", "5", "--no-report"]


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(*arguments, out="out"):
    assert main(["train", *arguments, "--out", out]) == 0
    return json.loads(Path(out, "metrics.json").read_text(), parse_constant=pytest.fail)


def table(name, rows, header="a,b,y"):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), "utf-8")
    return name


def blobs(n=60, labels=("no", "yes"), shift=0):
    points = np.random.default_rng(0).normal(size=(n, 2))
    return [(a + 6 * (i % 2) + shift, b, labels[i % 2]) for i, (a, b) in enumerate(points)]


def test_digits_with_the_defaults():
    metrics = train("digits")
    assert metrics["test_accuracy"] >= 0.96 and metrics["train_loss"] < 0.05
    assert metrics["train_rows"] + metrics["validation_rows"] + metrics["test_rows"] == 1797
    assert metrics["gradient_check"] in ("pass", "kink")
    page = Path("out/report.html").read_text("utf-8")
    for part in ("loss curves", "confusion matrix", "Sample test images", "Diagnosis", "<iframe"):
        assert part in page
    assert page.count("<svg") >= 7
    assert not re.search(r'(src|href)="(?!#|data:)|url\((?!#)|@import', page)
    assert str(Path(tinygrad_edu.__file__).parent) not in page and str(Path.cwd()) not in page


def test_xor_needs_neither_scikit_learn_nor_pandas():
    script = (
        "import runpy, sys; sys.modules.update(sklearn=None, pandas=None); "
        "runpy.run_module('tinygrad_edu', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "train"]
    done = subprocess.run([*command, "xor"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert "Decision regions" in Path("runs/xor/report.html").read_text("utf-8")
    assert nn.load("runs/xor/model.safetensors")(load("xor").X).data.argmax(1).tolist() == [
        0,
        1,
        1,
        0,
    ]
    done = subprocess.run([*command, table("t.csv", blobs())], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert 'pip install ".[data]"' in done.stderr


def test_without_a_hidden_layer_xor_is_not_learned():
    assert train("xor", "--hidden", "none", "--no-report")["test_accuracy"] <= 0.75


@pytest.mark.parametrize("name", ["moons", "circles", "spirals"])
def test_made_up_sets_are_learned(name):
    assert train(name, "--no-report")["test_accuracy"] >= 0.95


def test_regression_is_scored_in_its_own_units(capsys):
    rows = [(x, 1e6 + 5e4 * x) for x in np.random.default_rng(0).random(100)]
    metrics = train(table("t.csv", rows, "size,price"))
    assert "regression of 'price'" in capsys.readouterr().out
    assert metrics["test_accuracy"] is None and metrics["test_r2"] > 0.99
    assert 1 < metrics["test_rmse"] < metrics["baseline_rmse"] / 10
    assert Predictor.load("out/model.safetensors").predict([[0.5]]) == pytest.approx(
        1.025e6, abs=2e3
    )


def test_the_same_seed_gives_the_same_numbers():
    a, b, c = (train("moons", *QUICK, "--seed", s, out=out) for s, out in ("1a", "1b", "2c"))
    assert a == b and a["train_loss"] != c["train_loss"]


def test_the_test_rows_do_not_touch_the_model():
    source = table("t.csv", blobs())
    for out, shift in (("a", 0), ("b", 1000)):
        train(source, "--test", table("test.csv", blobs(10, shift=shift)), *QUICK, out=out)
    a, b = (Predictor.load(f"{out}/model.safetensors") for out in "ab")
    assert np.array_equal(a.outputs([[1, 2], [3, 4]]), b.outputs([[1, 2], [3, 4]]))


def test_scaling_is_fitted_on_the_training_rows():
    run = recipe.prepare(load("iris"), recipe.Recipe())
    assert (len(run.training), len(run.validation)) == (135, 15)
    assert np.allclose(run.predictor.inputs.mean, run.training.X.mean(axis=0), rtol=1e-12)


def test_an_overfitted_network_gives_way_to_an_earlier_one():
    rng = np.random.default_rng(0)
    noise = Dataset(rng.normal(size=(400, 20)), rng.integers(2, size=400), ("a", "b"))
    run = recipe.prepare(noise, recipe.Recipe(weight_decay=0, lr=0.01, epochs=30))
    run.fit()
    X, y = run.predictor.examples(run.validation)
    losses = run.history.validation_loss
    kept = run.loss(run.predictor.model(X), y).item()
    assert kept == pytest.approx(losses[run.history.kept_epoch - 1]) and kept < losses[-1] / 1.1


def test_pixels_in_a_table_are_told_from_other_columns():
    digits = load("digits")
    shuffled = np.random.default_rng(0).permutation(64)
    tables = (Dataset(X, digits.y, digits.classes) for X in (digits.X, digits.X[:, shuffled]))
    assert [recipe.prepare(t, recipe.Recipe()).training.image_shape for t in tables] == [(8, 8), ()]


def test_an_earlier_run_is_kept_unless_forced(capsys, monkeypatch):
    first = train("xor", *QUICK)
    Path("out/report.html").write_text("of the first run")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(recipe, "fit", lambda *_, **__: pytest.fail("it trained first"))
        assert main(["train", "xor", "--out", "out"]) == 1
    assert "--force" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}
    assert train("xor", *QUICK, "--seed", "1", "--force") != first
    assert not Path("out/report.html").exists()


def test_each_run_gets_a_new_folder():
    assert [main(["train", "xor", *QUICK]) for _ in range(2)] == [0, 0]
    assert sorted(path.name for path in Path("runs").iterdir()) == ["xor", "xor-2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "DATA"),
        ("digitz", "no file 'digitz'.*digits"),
        (".", "folder"),
        ("xor --hidden 8,,4", "--hidden"),
        ("xor --hidden 0", "--hidden"),
        ("xor --hidden 9000,9000", "too large.*parameters"),
        ("xor --activation step", "no gradient"),
        ("xor --activation rellu", "relu"),
        ("xor --epochs 0", "--epochs"),
        ("xor --lr nan", "--lr"),
        ("xor --lr -1", "--lr"),
        ("xor --seed -1", "--seed"),
        ("xor --target y", "for files"),
        ("xor --out t.csv", "it is a file"),
        ("xor --colour red", "unrecognized"),
        ("t.csv --target z", "no column 'z'.*'a', 'b', 'y'"),
        ("t.csv --task regression", "row 2, column 3.*not a number"),
        ("t.csv --test missing.csv", "no file"),
        ("same.csv", "only one class"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message, capsys):
    table("t.csv", blobs())
    table("same.csv", blobs(labels="xx"))
    with pytest.raises(SystemExit) as status:
        sys.exit(main(["train", *arguments.split()]))
    error = capsys.readouterr().err
    assert status.value.code in (1, 2) and error.count("\n") == 1 and re.search(message, error)
    assert not Path("runs").exists()


def test_wrong_gradients_stop_the_run(monkeypatch, capsys):
    wrong = Op("bent", np.tanh, lambda g, out, x: g * (1 + out * out))
    monkeypatch.setitem(nn.ACTIVATIONS, "tanh", wrong)
    assert main(["train", "xor"]) == 1
    assert "wrong gradient in bent" in capsys.readouterr().err


@pytest.mark.parametrize("finished", [0, 6])
def test_ctrl_c_keeps_the_best_model(finished, monkeypatch, capsys):
    def interrupting(lr, epochs):
        def schedule(epoch):
            if epoch == finished:
                raise KeyboardInterrupt
            return lr if epoch < 4 else 100.0  # the last epochs wreck the weights

        return schedule

    monkeypatch.setattr(recipe, "cosine_decay", interrupting)
    assert main(["train", "spirals", "--out", "out"]) == 130
    assert "interrupted" in capsys.readouterr().err
    if not finished:
        assert not Path("out").exists()
        return
    metrics, data = json.loads(Path("out/metrics.json").read_text()), load("spirals")
    assert metrics["history"]["validation_loss"][-1] > 2
    assert metrics["stopped"] == "interrupted" and metrics["kept_epoch"] <= 4
    assert nn.cross_entropy(nn.load("out/model.safetensors")(data.X), data.y).item() < 0.7


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_report_on_colour_images_with_chinese_labels():
    images = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3))
    np.savez("pets.npz", X=images, y=["猫", "狗"] * 10)
    train("pets.npz", *QUICK[:-1])
    page = Path("out/report.html").read_text("utf-8")
    assert "Sample test images" in page and "猫</text>" in page


def test_names_stay_text_in_the_report():
    labels = ("<img src=x>", r"$\frac$ </script>")
    train(table("a&b.csv", blobs(labels=labels), "<i>,$x^$,<u>"), *QUICK[:-1])
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;img src=x&gt;" in page and "$x^$" in page and "a&amp;b.csv" in page
    assert not re.search("<img|<u>|</script>", page)
