"""The explorer page, driven in headless Chromium."""

import math
import shutil

import pytest

import micrograd as mg
from micrograd import Value, nn


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("the explorer's tests need chromium or google-chrome on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    """Open a saved page. It may raise no error, and ask for no other file."""
    context = browser.new_context(offline=True)
    problems = []

    def visit(explorer, width=1280):
        path = tmp_path / "page.html"
        explorer.save(path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 720})
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url == path.as_uri() or problems.append(r.url))
        page.goto(path.as_uri())
        return page

    yield visit
    context.close()
    assert not problems


@pytest.fixture(scope="module")
def explorer():
    """Nodes n0 to n4 are x, its square, w, their product and y."""
    x, w = Value(3), Value(-2)
    y = x**2 * w + x
    return mg.explore(y, names=locals())


def panel(page):
    return dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts()))


def shown(page, what):
    return [page.text_content(f"#n{i} .{what}").split()[1] for i in range(5)]


def press(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


def test_the_keyboard_steps_forward_and_then_backward(visit, explorer):
    page = visit(explorer)
    assert shown(page, "value") == ["3", "?", "-2", "?", "?"]
    press(page, "ArrowRight", 2)
    assert panel(page) == {"op": "v2 = v1 × w", "value": "9 × (-2) = -18"}
    assert shown(page, "value") == ["3", "9", "-2", "-18", "?"]
    assert shown(page, "gradient") == ["?"] * 5
    press(page, "ArrowRight", 4)
    assert panel(page)["running sum"] == "∂y/∂x = 1, with 1 edge to come"
    assert shown(page, "gradient") == ["1", "?", "?", "1", "1"]
    press(page, "End")
    assert panel(page) == {
        "op": "v1 = x**2",
        "rule": "∂v1/∂x = 2 × x",
        "upstream × local": "-2 × 6 = -12",
        "running sum": "∂y/∂x = 1 + (-12) = -11",
    }
    assert shown(page, "gradient") == ["-11", "-2", "9", "1", "1"]
    press(page, "ArrowLeft")
    assert shown(page, "gradient")[0] == "1"
    press(page, "Home")
    assert shown(page, "gradient") == ["?"] * 5


def test_the_mouse_steps_scrubs_and_plays(visit, explorer):
    page = visit(explorer)
    page.clock.install()
    for button, position in ("#next", 1), ("#next", 2), ("#previous", 1):
        page.click(button)
        assert page.inner_text("#position") == f"{position} / 9"
    page.click("#scrub")
    assert page.input_value("#scrub") in ("4", "5")
    assert page.inner_text("#phase") == "backward"
    page.click("#play")
    assert page.inner_text("#play") == "Pause"
    page.clock.run_for(10_000)
    assert (page.inner_text("#position"), page.inner_text("#play")) == ("9 / 9", "Play")
    press(page, "Space")
    assert page.inner_text("#play") == "Pause"


def test_a_click_shows_the_paths_and_the_sum_over_consumers(visit, explorer):
    page = visit(explorer)
    page.click("#n0")
    assert panel(page) == {
        "from v1": "-2 × 6 = -12",
        "from y": "1 × 1 = 1",
        "sum": "∂y/∂x = (-12) + 1 = -11",
    }
    aside = "elements => elements.map(e => e.id).sort()"
    assert page.locator(".aside").evaluate_all(aside) == ["e2", "n2"]
    press(page, "Escape")
    assert page.locator(".aside").count() == 0


def test_pan_and_zoom(visit, explorer):
    page = visit(explorer)
    start = page.locator("#n0").bounding_box()
    page.mouse.move(start["x"] + 9, start["y"] + 9)
    page.mouse.down()
    page.mouse.move(start["x"] + 59, start["y"] + 9)
    page.mouse.up()
    assert page.locator("#n0").bounding_box()["x"] == pytest.approx(start["x"] + 50, abs=1)
    assert page.inner_text("#phase") == "start"  # a drag is not a click
    page.mouse.wheel(0, -200)
    page.wait_for_function(f"n0.getBoundingClientRect().width > {start['width'] * 1.3}")
    page.click("#fit")
    assert page.locator("#n0").bounding_box() == pytest.approx(start, abs=1)


def test_on_a_phone_the_picture_follows_the_steps(visit):
    page = visit(mg.explore(nn.MLP(2, [2, 1], rng=1)([Value(1), Value(2)]) ** 2), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    for _ in range(12):
        press(page, "ArrowRight")
        box = page.locator(".node.active").bounding_box()
        assert 0 < box["x"] + box["width"] / 2 < 360
        assert box["width"] > 40


def test_a_folded_network_steps_by_layer(visit):
    model = nn.MLP(8, [16, 16, 1], rng=0)
    loss = sum(model([i / 9] * 8) ** 2 for i in range(9))
    page = visit(mg.explore(loss))
    press(page, "End")
    loss.backward()
    norm = math.hypot(*(p.grad for p in model.layers[0].parameters()))
    assert page.inner_text("#title") == "From layer1 back to layer0"
    assert panel(page)["parameters of layer0"] == f"grad norm {norm:.3g}"


def test_the_first_nan_is_named_at_its_step(visit):
    page = visit(mg.explore(Value(-1).log() + 1))
    press(page, "ArrowRight")
    assert panel(page)["first nan"] == "log(-1) is nan"


def test_labels_stay_text(visit):
    label = "</script><!--<img src=x onerror=fail()>$svg&lt;"
    page = visit(mg.explore(Value(1, label=label).exp()))
    press(page, "End")
    assert page.inner_text("#title") == f"From out back to {label}"
    assert page.locator("#n0 text").first.text_content() == label
    assert page.locator("img").count() == 0


def test_two_pages_in_a_notebook_keep_apart(browser, explorer):
    page = browser.new_page()
    page.set_content(explorer._repr_html_() * 2)
    first, second = page.frames[1:]
    first.click("#next")
    press(page, "ArrowRight")
    assert (first.inner_text("#position"), second.inner_text("#position")) == ("2 / 9", "0 / 9")
    assert shown(second, "value") == ["3", "?", "-2", "?", "?"]


def test_numbers_find_their_places_in_a_page_that_loads_hidden(browser, explorer):
    page = browser.new_page()
    page.set_content(f"{explorer._repr_html_()}<div hidden>{explorer._repr_html_()}</div>")
    seen, hidden = (
        [float(frame.get_attribute(f"#n{i} .value", "x")) for i in range(5)]
        for frame in page.frames[1:]
    )
    assert hidden == seen
    assert 0 < seen[0] < seen[1] < seen[4]


def test_it_takes_one_root():
    with pytest.raises(TypeError, match="root must be a Value, got list"):
        mg.explore([Value(1), Value(2)])
