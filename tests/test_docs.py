"""Every Python example in the README and the docs runs, and prints what the page says it does.

The `python` blocks of a page run in order, in one namespace. A `text` block straight after one is
its expected output, in which `...` stands for anything. `<!-- needs NAME -->` on the line before a
block runs it only where that package is installed.
"""

import doctest
import importlib
import importlib.util
import linecache
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import tinygrad_edu

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"(?:<!-- needs (?P<needs>\w+) -->\n)?```python\n(?P<code>.*?)```\n"
    r"(?:\n```text\n(?P<output>.*?)```)?",
    re.DOTALL,
)
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        if example["needs"] and not importlib.util.find_spec(example["needs"]):
            continue
        script = tmp_path / "example.py"
        script.write_text(example["code"], "utf-8")
        linecache.clearcache()  # each block is a new example.py
        exec(compile(example["code"], script, "exec"), namespace)
        printed = capsys.readouterr().out
        if example["output"] is not None:
            flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert doctest.OutputChecker().check_output(example["output"], printed, flags), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstring_examples():
    names = [m.name for m in pkgutil.walk_packages(tinygrad_edu.__path__, "tinygrad_edu.")]
    results = [doctest.testmod(importlib.import_module(n)) for n in names if "__main__" not in n]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("name", ["ops", "api"])
def test_a_generated_page_is_current(name):
    written = runpy.run_path(str(ROOT / "docs" / f"make_{name}.py"))["page"]()
    assert (ROOT / "docs" / f"{name}.md").read_text("utf-8") == written, f"run docs/make_{name}.py"
