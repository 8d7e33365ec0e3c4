"""Every lesson runs, its solutions pass its checks, and it is stored fit to be read unrun."""

import re

import nbformat
import pytest

from notebooks import refresh

each_lesson = pytest.mark.parametrize("path", refresh.LESSONS, ids=lambda path: path.stem)


def tagged(notebook, tag):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def printed(cell, stream="stdout"):
    return "".join(out.text for out in cell.get("outputs", []) if out.get("name") == stream)


def notebook_of(*sources):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in sources])


def test_the_index_lists_every_lesson():
    linked = re.findall(r"\]\((\S+\.ipynb)\)", (refresh.FOLDER / "README.md").read_text("utf-8"))
    assert linked == [path.name for path in refresh.LESSONS]


@each_lesson
def test_a_lesson_runs_unsolved_and_solved(path):
    notebook = nbformat.read(path, as_version=4)
    checks, solved = tagged(notebook, "check"), []
    for check, solution in zip(checks, tagged(notebook, "solution"), strict=True):
        code = re.search(r"```python\n(.*?)```", solution.source, re.DOTALL)[1]
        solved.append(nbformat.v4.new_code_cell(f"{code}\n{check.source}"))
    notebook.cells += solved
    refresh.execute(notebook)
    assert not [text for cell in notebook.cells if (text := printed(cell, "stderr"))]
    assert not any("Correct" in printed(cell) for cell in checks)
    assert all("Correct" in printed(cell) for cell in solved)


@each_lesson
def test_a_lesson_is_stored_small_and_tidy_with_its_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    kinds = [kind for cell in code for out in cell.outputs for kind in out.get("data", {})]
    assert sum(kind.startswith("image/") for kind in kinds) >= 3
    assert not any("%|" in printed(cell) or printed(cell, "stderr") for cell in code)
    assert notebook.metadata == refresh.METADATA
    assert path.stat().st_size < 500_000


def test_fit_shows_a_bar_in_a_notebook_but_refresh_stores_none(tmp_path):
    fit = "import tinygrad_edu as tg\ntg.fit(tg.nn.MLP(1, [1], seed=0), [[1]], [1], loss=tg.nn.mse)"
    as_for_a_user = notebook_of("import os\ndel os.environ['TQDM_DISABLE']", fit)
    assert "epoch 100/100 100%|" in printed(refresh.execute(as_for_a_user).cells[1])

    nbformat.write(notebook_of(fit), path := tmp_path / "lesson.ipynb")
    refresh.refresh(path)
    first = path.read_text("utf-8")
    refresh.refresh(path)
    assert path.read_text("utf-8") == first
    assert "History(100 epochs" in first and "%|" not in first


def test_refresh_refuses_a_local_path_and_keeps_the_file(tmp_path):
    nbformat.write(notebook_of("import os\nprint(os.getcwd())"), path := tmp_path / "lesson.ipynb")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="local path"):
        refresh.refresh(path)
    assert path.read_bytes() == before
