"""What the summary and the report say of a run, above all of one that goes wrong."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tinygrad_edu import nn
from tinygrad_edu.cli import main
from tinygrad_edu.cli.predictor import Predictor
from tinygrad_edu.cli.recipe import Recipe, prepare
from tinygrad_edu.data import load_split
from tinygrad_edu.support.text import number

OWLS = [f"Northern kind of the {size} spotted woodland owl" for size in ("great", "small", "brown")]
JAPANESE = ["ヒオウギアヤメ（北海道産の多年草）", "ブルーフラッグアイリス（北米東部産）"]
PERSIAN = "گل\u200cهای سرخ"
DEEP = "--hidden " + ",".join(["32"] * 10)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    area = np.random.default_rng(0).uniform(50, 250, 200).round(1)
    price = 2700 * area + np.random.default_rng(1).normal(0, 27_000, 200)
    pd.DataFrame({"area": area, "price": price.round()}).to_csv("prices.csv", index=False)


def train(arguments, status=0):
    assert main(["train", *arguments.split(), "--out", "out", "--force"]) == status
    return json.loads(Path("out/metrics.json").read_text())


def page():
    return Path("out/report.html").read_text("utf-8")


def words(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", markup)).split())


def pictures(section):
    """The text in each picture of a section of the page."""
    part = re.search(rf'(?s)<section id="{section}">.*?</section>', page())[0]
    return [words(svg) for svg in re.findall(r"(?s)<svg id=.*?</svg>", part)]


def table_of(classes, path="t.csv"):
    y = np.repeat(range(len(classes)), 12)
    X = np.column_stack([y % 6, y // 6]) + np.random.default_rng(0).normal(0, 0.1, (len(y), 2))
    frame = pd.DataFrame(X, columns=["wing span", "翼の長さ"]).assign(kind=np.array(classes)[y])
    frame.to_csv(path, index=False)
    return str(path)


@pytest.mark.parametrize(
    ("arguments", "cause", "remedy"),
    [
        (f"digits {DEEP} --activation sigmoid --epochs 8", "slope", "--activation relu"),
        ("digits --lr 1e-7 --epochs 3", "too low", "--lr"),
        ("circles --hidden none", "linear", "--hidden"),
        ("spirals --hidden 1", "too narrow", "--hidden"),
        ("prices.csv --lr 50", "too high", "--lr"),
        ("iris --weight-decay 1000 --epochs 100", "weight decay", "--weight-decay"),
    ],
)
def test_a_failed_run_says_why_and_its_advice_helps(arguments, cause, remedy, capsys):
    assert not train(f"{arguments} --no-report")["learned"]
    found = re.search(r"\nresult +It .*\nadvice +(.*) Try (.*?):", capsys.readouterr().out)
    assert cause in found[1] and found[2].startswith(remedy)
    after = train(f"{arguments} {found[2]} --no-report")
    assert after["learned"] and (after["test_accuracy"] or after["test_r2"]) > 0.7


def test_a_network_that_memorises_noise_is_told_so(capsys):
    noise = np.random.default_rng(0).normal(size=(100, 11))
    np.savetxt("noise.csv", noise, delimiter=",")
    assert not train("noise.csv --epochs 100 --patience 100 --no-report --seed 1")["learned"]
    assert re.search("advice .*too little about column 11", capsys.readouterr().out)


def test_a_run_at_the_baseline_says_so_first():
    train("xor --hidden none")
    text = words(page().split("</h1>")[1])
    assert text.startswith("result It did not learn") and "No findings" not in text
    assert "training rows" in text and "test rows" not in text and "test accuracy" not in text


def test_a_diverged_run_gets_its_report(capsys):
    assert train("iris --lr 10 --optimizer sgd", status=1)["stopped"] == "diverged"
    assert "training diverged" in words(page())[:300]
    remedy = re.search("Try (.*?):", capsys.readouterr().err)[1]
    assert train(f"iris --optimizer sgd {remedy} --no-report")["test_accuracy"] > 0.9


def test_the_loss_on_the_card_is_that_of_the_saved_model():
    metrics = train("iris --lr 10 --epochs 10")
    rows = prepare(load_split("iris")[0], Recipe()).training
    loss = nn.cross_entropy(Predictor.load("out/model.safetensors").outputs(rows.X), rows.y).item()
    assert f"{number(loss, 3)} training loss" in words(page())
    assert number(loss, 3) != number(metrics["history"]["loss"][metrics["kept_epoch"] - 1], 3)
    assert "Try --lr" in words(page())


def test_prices_are_written_out_and_the_axes_have_the_columns_names():
    error = train("prices.csv")["test_rmse"]
    assert f"{error:,.0f} test error" in words(page()) and "standardised" in words(page())
    predictions, curve = pictures("results")
    assert "true price" in predictions and "area" in curve and "price" in curve
    assert "area" in pictures("network")[0] and "price" in pictures("network")[0]


def test_names_are_whole_and_told_apart():
    train(f"{table_of([*OWLS, *JAPANESE, PERSIAN])} --hidden 4 --epochs 60")
    assert all(name in words(page()) for name in (*OWLS, *JAPANESE, PERSIAN))
    assert "u200c" not in words(page())
    matrix, regions, network = *pictures("results"), *pictures("network")
    for picture in (matrix, regions, network):
        assert all(part in picture for part in ("great", "small", "brown", "ヒオウギ", PERSIAN))
    assert all(
        name in picture for name in ("wing span", "翼の長さ") for picture in (regions, network)
    )


def test_32_classes_have_a_legend():
    classes = [f"kind-{k:02}" for k in range(32)]
    train(f"{table_of(classes)} --epochs 30")
    assert all(name in picture for name in classes for picture in pictures("results"))


@pytest.fixture(scope="module", params=["long names", "deep"])
def opened(request, browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    arguments = [table_of([*OWLS, *JAPANESE], folder / "t.csv"), "--epochs", "40"]
    if request.param == "deep":
        arguments = ["digits", "--hidden", "16,16,16,16,16,16", "--epochs", "5"]
    assert main(["train", *arguments, "--out", str(folder)]) == 0
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto((folder / "report.html").as_uri())
    yield tab
    tab.close()


SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")]
    .filter(text => text.getBoundingClientRect().width)
    .map(text => [parseFloat(getComputedStyle(text).fontSize), text.getScreenCTM()])
    .map(([size, m]) => size * Math.hypot(m.a, m.b)))"""


def test_the_page_reads_on_a_phone(opened):
    assert opened.evaluate("document.documentElement.scrollWidth") == 390
    assert opened.evaluate(SMALLEST_TEXT) >= 8
    for cell in opened.locator("th").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 390
    assert opened.frame_locator("iframe").locator("#graph svg .node").count() > 5


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not installed")
def test_the_page_prints_whole_on_a4(opened):
    opened.pdf(path="report.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", "-layout", "report.pdf", "-"], encoding="utf-8")
    assert len(re.findall(r"layer +units .* dead +saturated", text)) == 2
    for row in opened.locator("#flow tr:has(td)").all():
        assert " ".join(row.locator("td").all_text_contents()) in " ".join(text.split())
    headings = opened.locator("h2, h3").all_text_contents()
    for sheet in text.split("\f")[:-1]:
        assert sheet.strip().splitlines()[-1].strip() not in headings
