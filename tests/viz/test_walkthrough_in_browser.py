import shutil

import pytest

import tinygrad_edu as tg
from tests.viz import graphs
from tinygrad_edu import Value, nn

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        path = shutil.which("chromium") or shutil.which(driver.chromium.executable_path)
        if path is None:
            pytest.skip("no browser: put chromium on PATH, or run `playwright install chromium`")
        yield driver.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a walkthrough. Any script error or request for another file fails the test."""
    page, trouble = browser.new_page(viewport={"width": 1000, "height": 700}), []
    path = tmp_path / "page.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def opened(y, in_notebook=False):
        walk = tg.walkthrough(y)
        path.write_text(
            f"<meta charset=utf-8>{walk._repr_html_()}" if in_notebook else walk.html, "utf-8"
        )
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []


def numbers(page, where="#rows"):
    return page.locator(f"{where} .number").all_inner_texts()


def box(page, title):
    return page.locator(".node").filter(has=page.get_by_text(title, exact=True))


def lines(shape):
    return [text for text in shape.locator("text").all_text_contents() if text]


def test_buttons_keys_and_slider_step_both_ways(show):
    page = show(graphs.used_thrice())
    start = page.inner_html("#graph svg")
    assert lines(box(page, "v1 = a · a")) == ["v1 = a · a"]
    page.click("#next")
    assert lines(page.locator(".node.lit")) == ["v1 = a · a", "9"]
    assert page.locator(".edge.lit").count() == 2
    assert "y = a * a + a" in page.inner_text("#code .lit")

    page.fill("#slider", "5")
    page.keyboard.press("ArrowRight")  # the slider has the focus, and must not step twice
    assert numbers(page) == ["1", "3", "3", "1", "3", "4"]
    assert lines(page.locator(".node.target")) == ["a", "3", "grad 4 …"]
    assert lines(page.locator(".edge.lit")) == ["local 3", "← 3"]
    page.keyboard.press("End")
    assert lines(box(page, "a")) == ["a", "3", "grad 7"]
    expect(page.locator("#next")).to_be_disabled()

    page.click("#back")
    for _ in range(9):
        page.keyboard.press("ArrowLeft")
    assert page.inner_html("#graph svg") == start


def test_play_runs_to_the_end_and_can_be_paused(show):
    page = show(graphs.used_thrice())
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.click("#play")
    page.clock.run_for(3100)
    page.click("#play")
    page.clock.run_for(9000)
    assert page.inner_text("#count") == "3 / 8"
    page.click("#play")
    page.clock.run_for(60_000)
    assert (page.inner_text("#count"), page.inner_text("#play")) == ("8 / 8", "Play")


def test_the_quiz_hides_a_number_everywhere_until_it_is_tried(show):
    page = show(Value(7.0, "a") * 6 * 13)
    page.check("#quiz")
    page.click("#next")
    page.click(".node.lit")
    assert "42" not in page.inner_text("body")
    page.fill("#guess", "no idea")
    page.click("#check")
    assert "42" not in page.inner_text("body")
    page.fill("#guess", "84/2")
    page.keyboard.press("Enter")
    assert page.inner_text("#verdict") == "Right: 42."
    assert numbers(page) == ["7", "6", "42"]

    page.fill("#slider", "5")
    box(page, "a").click()
    assert numbers(page) == ["13", "?", "?"]
    assert "78" not in page.inner_text("body")
    page.fill("#guess", "19")
    page.click("#check")
    assert page.inner_text("#verdict") == "Not quite: it is 78, not 19."
    assert lines(box(page, "a")) == ["a", "7", "grad 78"]


def test_tensors_have_heat_maps_and_the_quiz_asks_their_shape(show):
    page = show(graphs.batch_loss(nn.MLP(20, [12, 3], seed=0)))
    page.keyboard.press("End")
    box(page, "layers.0.weight").click()
    sizes = page.eval_on_selector_all(
        "#inspector canvas", "all => all.map(c => [c.height, c.width])"
    )
    assert sizes == [[12, 20], [12, 20]]
    box(page, "layers.1.bias").dispatch_event("click")
    assert page.locator("#inspector td").count() == 6

    page.keyboard.press("Home")
    page.check("#quiz")
    page.click("#next")
    page.fill("#guess", "(32, 12)")
    page.click("#check")
    assert page.inner_text("#verdict") == "Right: 32×12."


def test_pan_and_zoom(show):
    page = show(graphs.neuron())
    w = box(page, "w")
    first = w.bounding_box()
    page.mouse.move(first["x"] + 5, first["y"] + 5)
    page.mouse.down()
    page.mouse.move(first["x"] + 105, first["y"] + 5, steps=2)
    page.mouse.up()
    assert w.bounding_box()["x"] == pytest.approx(first["x"] + 100, abs=1)
    expect(page.locator("#inspector")).to_be_hidden()
    page.dispatch_event("#graph", "wheel", {"deltaY": -100})
    assert w.bounding_box()["width"] > 1.2 * first["width"]
    page.click("#fit")
    assert w.bounding_box() == pytest.approx(first, abs=1)


def test_the_view_follows_the_steps_through_a_wide_graph(show):
    page = show(graphs.batch_loss(nn.MLP(4, [4] * 12, seed=0)))
    for step in ("1", "24", "50"):
        page.fill("#slider", step)
        lit = page.locator(".node.lit").bounding_box()
        assert 0 <= lit["x"] <= 1000 - lit["width"]
        assert lit["height"] > 40


def test_labels_and_source_lines_stay_text(show):
    labels = [*graphs.AWKWARD_LABELS, "<img src=x>"]
    y = sum(Value(1.0, label) for label in labels)  # </script><img src=y>
    y.label = "</title><img src=z>"
    page = show(y)
    page.keyboard.press("End")
    assert page.locator("#rows .caption").all_inner_texts() == [f"∂{y.label}/∂{x}" for x in labels]
    assert "# </script><img src=y>" in page.inner_text("#code")
    assert page.locator("img").count() == 0


def test_every_step_of_every_sort_of_graph_shows(show):
    for y in [sum(y.sum() for y in [*graphs.assorted_graphs().values()][n::4]) for n in range(4)]:
        titles = show(y).evaluate("steps.map((_, i) => (goTo(i), byId('title').textContent))")
        assert titles[-1] == "Every parameter has its gradient"


def test_it_runs_inside_a_notebook_frame(show):
    frame = show(graphs.used_thrice(), in_notebook=True).frame_locator("iframe")
    frame.locator("#next").click()
    expect(frame.locator("#title")).to_have_text("v1 = a · a")
