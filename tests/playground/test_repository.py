import json
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def test_the_lock_file_names_no_host_to_download_from():
    packages = json.loads((ROOT / "playground/package-lock.json").read_text("utf-8"))["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []


def test_the_site_ships_all_that_the_library_needs_in_a_browser():
    lines = (ROOT / "playground/requirements.txt").read_text("utf-8").splitlines()
    shipped = dict(line.split()[0].split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    browser = {"sys_platform": "emscripten", "platform_machine": "wasm32"}
    needed = [
        needs
        for needs in map(Requirement, project["dependencies"])
        if needs.marker is None or needs.marker.evaluate(browser)
    ]
    assert {needs.name for needs in needed} == set(shipped)
    assert all(shipped[needs.name] in needs.specifier for needs in needed)
