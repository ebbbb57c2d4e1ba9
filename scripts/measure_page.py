"""Measure the page's update rate during a stroke, or take the manual's screenshot of the page.

python scripts/measure_page.py
python scripts/measure_page.py --colored
python scripts/measure_page.py --picture docs/images/page.png
"""

import io
import itertools
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # The browser helpers belong to the tests.
from support import browsers
from support.page import enter_size, fill_regions, open_page, select_example, wait_until_idle

STROKE_SECONDS = 4
# For some examples, the points at which each color is filled, as in `browsers.draw_strokes`.
EXAMPLE_FILLS = {
    "chair": {"brown": [(0.5, 0.53)]},
    "mug": {"teal": [(0.4, 0.55), (0.78, 0.45)], "yellow": [(0.4, 0.28)]},
}
EXAMPLE_SIZES = {"mug": {"width": "12cm", "height": "10cm", "depth": "8cm"}}
# Counts rendered shapes, so two responses that arrive within one frame are one update.
RECORD_UPDATES_SCRIPT = """() => {
  let [start, solids] = [0, []];
  paper.addEventListener("pointerdown", () => ([start, solids] = [performance.now(), []]));
  view.addEventListener("drawn", ({ detail }) => solids.push(detail.solid));
  paper.addEventListener("pointerup", () => (window.stroke = { ms: performance.now() - start, solids: [...solids] }));
}"""


@contextmanager
def start_server(model):
    """Run s2s-serve in a subprocess with the bundle directory `model`, or the shipped model. Yield its URL."""
    command = [sys.executable, "-u", "-c", "from sketch2symm.runtime.server.cli import main; main()", "--port", "0"]
    command += ["--model", model] if model else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


def show_example(page, name, is_colored):
    """Select the example `name` in `page`, apply its `EXAMPLE_FILLS` if `is_colored`, and wait for its shape."""
    select_example(page, name)
    if is_colored:
        for color, points in EXAMPLE_FILLS.get(name, {}).items():
            fill_regions(page, color, *points)
    wait_until_idle(page)


def save_screenshot(page, example_name, path):
    """Write a screenshot of `page` to `path`, at half its resolution, with the example `example_name` in color."""
    for _ in range(3):  # Warm up the server, because the screenshot shows its latency.
        show_example(page, example_name, is_colored=True)
    enter_size(page, **EXAMPLE_SIZES.get(example_name, {}))
    page.mouse.move(0, 0)
    Image.open(io.BytesIO(page.screenshot())).convert("RGB").reduce(2).save(path, optimize=True)


def measure_stroke(page, is_colored):
    """Draw on the chair example in `page` for `STROKE_SECONDS`, with one pointer move per frame.

    `is_colored` fills its seat first. Return the updates per second, and the fraction of them that are meshes.
    """
    show_example(page, "chair", is_colored)
    browsers.click_element(page, "#pen")
    left, top, right, bottom = browsers.get_bounding_box(page, "#paper")
    deadline = time.monotonic() + STROKE_SECONDS
    for step in itertools.count():
        x = (left + right) / 2 + 90 * np.cos(step / 30)
        y = (top + bottom) / 2 - 100 + 60 * np.sin(step / 23)
        page.mouse.move(x, y)
        if not step:
            page.mouse.down()
        if time.monotonic() > deadline:
            break
    page.mouse.up()
    stroke = page.evaluate("stroke")
    return 1000 * len(stroke["solids"]) / stroke["ms"], np.mean(stroke["solids"])


@click.command(help=__doc__.splitlines()[0])
@click.option("--model", metavar="BUNDLE", help="[default: the shipped model]")
@click.option(
    "--picture",
    "screenshot_path",
    type=click.Path(dir_okay=False),
    help="Write a screenshot here, and measure nothing.",
)
@click.option("--example", "example_name", default="mug", show_default=True, help="What the screenshot shows.")
@click.option("--colored", "is_colored", is_flag=True, help="Measure on a drawing with a fill.")
def main(model, screenshot_path, example_name, is_colored):
    with start_server(model) as url, browsers.launch_chromium(browsers.WEBGL) as browser:
        # The screenshot is taken at twice the size and downsampled, for antialiasing.
        page = browser.new_page(device_scale_factor=2 if screenshot_path else 1)
        open_page(page, url, (1440, 810) if screenshot_path else (1366, 768))
        if screenshot_path:
            save_screenshot(page, example_name, screenshot_path)
            return
        page.evaluate(RECORD_UPDATES_SCRIPT)
        rates, mesh_fractions = zip(*(measure_stroke(page, is_colored) for _ in range(5)), strict=True)
        click.echo(
            f"{statistics.median(rates):.1f} updates a second (five strokes: {min(rates):.1f} to {max(rates):.1f}), "
            f"{np.mean(mesh_fractions):.0%} of them solids; Chromium {browser.version}, no GPU"
        )


if __name__ == "__main__":
    main()
