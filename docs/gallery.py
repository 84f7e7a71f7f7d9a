"""Make every picture in the README and the docs: `python docs/gallery.py`.

The screenshot of the explorer needs Playwright, and Chromium on PATH.
"""

import random
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

import micrograd as mg
from micrograd import Value, nn

IMAGES = Path(__file__).parent / "images"


def expression() -> tuple[Value, dict[str, Value]]:
    """Two hidden neurons and an output, written out in ops."""
    x, a, b, c, d, e, f, h = map(Value, (0.5, 1, 2, -1, -0.5, 1.5, 0.2, 0.1))
    y = mg.tanh(a * mg.tanh(b * x + c) + d * mg.tanh(e * x + f) + h)
    return y, locals()


def first_nan() -> tuple[Value, dict[str, Value]]:
    """A nan, a zero gradient and a value that is used twice."""
    x, w = Value(3), Value(-1)
    y = x * x + x * w.relu() + mg.log(w)
    return y, locals()


def ops() -> tuple[Value, dict[str, object]]:
    """A 2-2-1 network with one dead neuron."""
    x = [Value(1), Value(-2)]
    loss = nn.mse_loss(nn.MLP(2, [2, 1], rng=1)(x), 1)
    return loss, locals()


def neurons() -> tuple[Value, dict[str, object]]:
    """A 3-4-4-1 network."""
    x = [Value(2), Value(3), Value(-1)]
    loss = nn.mse_loss(nn.MLP(3, [4, 4, 1], activation="tanh", rng=1)(x), 1)
    return loss, locals()


def vanishing() -> tuple[Value, dict[str, object]]:
    """Six sigmoid layers."""
    model = nn.MLP(8, [8] * 6 + [1], activation="sigmoid", init="xavier", rng=1)
    loss = nn.mse_loss(model([0.5] * 8), 1)
    return loss, {"loss": loss}


def batch() -> tuple[Value, dict[str, object]]:
    """A 784-64-10 network on 32 samples."""
    rng = random.Random(0)
    model = nn.MLP(784, [64, 10], init="he", rng=rng)
    rows = [[rng.random() for _ in range(784)] for _ in range(32)]
    loss = sum(nn.cross_entropy(model(row), i % 10) for i, row in enumerate(rows)) / 32
    return loss, locals()


def chain() -> tuple[Value, dict[str, Value]]:
    """100,000 sines."""
    y = x = Value(1)
    for _ in range(100_000):
        y = y.sin()
    return y, {"x": x, "y": y}


def screenshot() -> None:
    """The explorer, at the step where the two paths meet."""
    y, names = expression()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 640})
        page.set_content(mg.explore(y, names=names).html)
        page.keyboard.press("End")
        page.screenshot(path=IMAGES / "explorer.png", animations="disabled")


if __name__ == "__main__":
    for make in expression, first_nan, ops, neurons, vanishing, batch, chain:
        root, names = make()
        root.backward()
        (IMAGES / f"{make.__name__}.svg").write_bytes(mg.draw_dot(root, names=names).pipe())
    screenshot()
