import shutil

import pytest

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with playwright.sync_playwright() as driver:
        path = shutil.which("chromium") or shutil.which(driver.chromium.executable_path)
        if path is None:
            pytest.skip("no browser: put chromium on PATH, or run `playwright install chromium`")
        yield driver.chromium.launch(executable_path=path, args=OFFLINE)
