"""Layout, drawing and downloads, in Chromium and in Firefox."""

import io
import json
import os
import zipfile
from xml.etree import ElementTree

import numpy as np
import pytest
from support.browsers import WEBGL, click_element, draw_strokes, get_bounding_box, get_text, launch_chromium, wait_until
from support.firefox import launch_firefox
from support.page import (
    EXAMPLES,
    capture_ink_mask,
    capture_shape_mask,
    download_file,
    enter_size,
    fill_regions,
    force_webgl,
    get_sent_strokes,
    is_fully_visible,
    load_closed_mesh,
    measure_extent,
    open_page,
    open_sketch,
    select_example,
    serve_tiny_model,
    wait_until_idle,
    wait_until_loaded,
)
from support.serving import CHAIR_STROKES, run_server

from sketch2symm.runtime import Pipeline
from sketch2symm.training.data.categories import CATEGORIES, OTHER

SCREENS = {
    "laptop": (1366, 768),
    "laptop zoomed to 200%": (683, 384),
    "tablet": (820, 1180),
    "tablet on its side": (1024, 768),
    "phone": (390, 664),
    "small phone": (320, 500),
    "phone on its side": (568, 270),
}
LAYOUT_ERRORS_SCRIPT = """() => {
  const windows = [...document.querySelectorAll(".window")].map((pane) => pane.getBoundingClientRect());
  const shown = [...document.querySelectorAll("main :is(button, select, label, figure, #name, #certainty)")];
  return shown.filter((part) => part.checkVisibility()).flatMap((part) => {
    if (part.closest("#examples, #tools")) part.scrollIntoView({ block: "nearest", inline: "nearest" });
    const { left, right, top, bottom, width, height } = part.getBoundingClientRect();
    const panel = part.closest("section").getBoundingClientRect();
    const overlaps = (pane) => left < pane.right && right > pane.left && top < pane.bottom && bottom > pane.top;
    const faults = {
      "lies over a window": windows.some(overlaps),
      "leaves its panel": left < panel.left || right > panel.right || top < panel.top || bottom > panel.bottom,
      "is covered": ![left + 3, right - 3].every((x) => part.contains(document.elementFromPoint(x, top + height / 2))),
      "is cut short": part.scrollWidth > part.clientWidth + 1,
      "is too small to touch": part.matches("button, select, label") && Math.min(width, height) < 38,
      "is too small to read": parseFloat(getComputedStyle(part).fontSize) < 12,
    };
    const name = part.id || part.title || part.innerText;
    return Object.keys(faults).filter((fault) => faults[fault]).map((fault) => `${name} ${fault}`);
  });
}"""


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def tab(request):
    if request.param == "firefox":
        with launch_firefox() as tab:
            yield tab
    else:
        with launch_chromium(WEBGL) as browser:
            tab = browser.new_page(reduced_motion="reduce")
            force_webgl(tab)
            yield tab


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    categories = [name for name in CATEGORIES if name != OTHER]  # Every example and name must fit.
    with serve_tiny_model(tmp_path_factory.mktemp("page"), categories=categories) as site:
        yield site


@pytest.fixture
def page(tab, site):
    open_page(tab, site.url)
    yield tab
    assert not tab.evaluate("faults")


def test_shape_updates_during_stroke_and_ends_as_webgl_solid(page, site):
    assert not capture_shape_mask(page).any()
    draw_strokes(page, "#paper", CHAIR_STROKES[:1], lift=False)
    wait_until(page, lambda: capture_shape_mask(page).any())
    page.mouse.up()
    draw_strokes(page, "#paper", CHAIR_STROKES[1:])
    strokes = get_sent_strokes(page)
    assert len(strokes) == len(CHAIR_STROKES)
    assert page.evaluate("[solidInView, Boolean(shape.getContext('webgl2')), bridge.naturalWidth]") == [1, 1, 128]
    assert get_text(page, "#latency").endswith(" ms")

    solid = capture_shape_mask(page)
    click_element(page, "#points")
    wait_until_idle(page)
    points = capture_shape_mask(page)
    assert not page.evaluate("solidInView") and (points != solid).any()
    np.testing.assert_allclose(measure_extent(points), measure_extent(solid), rtol=0.15)
    np.testing.assert_array_equal(
        np.load(io.BytesIO(download_file(page, "npy points")[1])), site.pipeline(strokes).points
    )


def test_drawing_and_history_survive_reload(page):
    open_sketch(page, "lamp.png")
    ink_masks = [capture_ink_mask(page)]
    for stroke in CHAIR_STROKES[:2]:
        draw_strokes(page, "#paper", [stroke])
        wait_until_idle(page)
        ink_masks.append(capture_ink_mask(page))
    click_element(page, "#undo")
    page.reload()
    wait_until_loaded(page)
    assert capture_shape_mask(page).any()
    for button, step in ((None, 1), ("#redo", 2), ("#undo", 1), ("#undo", 0)):
        if button:
            click_element(page, button)
            wait_until_idle(page)
        differences = [(capture_ink_mask(page) != ink).sum() for ink in ink_masks]
        assert np.argmin(differences) == step and min(differences) < 0.05 * ink_masks[0].sum()


def test_ink_under_toolbar_can_be_erased(page):
    select_example(page, "table")
    table = get_sent_strokes(page)
    draw_strokes(page, "#paper", [[(0.5, 0.2), (0.5, -0.08), (0.7, -0.08)]])
    assert len(get_sent_strokes(page)) == len(table) + 1
    click_element(page, "#eraser")
    draw_strokes(page, "#paper", [[(0.5, 0.22), (0.5, 0.01)]])
    assert get_sent_strokes(page) == table


@pytest.mark.parametrize("screen", SCREENS)
def test_layout_is_readable_and_unclipped(page, screen):
    width, height = SCREENS[screen]
    page.set_viewport_size({"width": width, "height": height})
    select_example(page, "lamp")
    wait_until_idle(page)
    assert not page.evaluate(LAYOUT_ERRORS_SCRIPT)
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [
        width,
        height,
    ]
    ink, shape = capture_ink_mask(page), capture_shape_mask(page)
    assert is_fully_visible(ink) and is_fully_visible(shape)
    assert (
        measure_extent(ink).max() > 0.65 * min(ink.shape) > 90
        and measure_extent(shape).max() > 0.5 * min(shape.shape) > 65
    )
    if page.evaluate("sizing.checkVisibility()"):
        click_element(page, "#sizing")
        assert get_bounding_box(page, "#depth")[2] and not page.evaluate(LAYOUT_ERRORS_SCRIPT)
        click_element(page, "#sizing")

    click_element(page, "#known")
    click_element(page, "#choices [value=watercraft]")  # the last in the list
    wait_until_idle(page)
    assert get_text(page, "#name") == "Watercraft" and not page.evaluate(LAYOUT_ERRORS_SCRIPT)


def test_image_is_unclipped_on_phone(page):
    page.set_viewport_size({"width": 390, "height": 664})
    open_sketch(page, "lamp.png")
    ink = capture_ink_mask(page)
    assert is_fully_visible(ink) and measure_extent(ink)[0] > 0.75 * min(ink.shape)


def test_every_format_downloads_at_entered_size(page):
    select_example(page, "table")
    wait_until_idle(page)
    before = measure_extent(capture_shape_mask(page))
    enter_size(page, width=0.2, height=0.9, depth=0.25)
    after = measure_extent(capture_shape_mask(page))
    assert after[0] / after[1] > 1.5 * before[0] / before[1]

    files = {choice: download_file(page, choice) for choice in page.evaluate("[...format].map(({ value }) => value)")}
    suffixes = {choice: name.rpartition(".")[2] for choice, (name, _) in files.items()}
    assert suffixes == {
        **{f"{name} solid": name for name in ("glb", "obj", "stl", "ply")},
        **{"mjcf solid": "xml", "urdf solid": "zip", "glb textured": "glb", "glb scene": "glb", "mjcf scene": "xml"},
        **{f"{name} points": name for name in ("ply", "pcd", "xyz", "npy", "glb", "json")},
    }
    all_extents = [load_closed_mesh(files[f"{name} solid"][1], name).extents for name in ("glb", "obj", "stl", "ply")]
    all_extents.append(np.ptp(json.loads(files["json points"][1])["points"], 0))
    labels = page.evaluate("[...dimensions.children].map((label) => label.textContent)")  # for x, y and z
    expected = [{"Width 20 cm": 0.2, "Height 90 cm": 0.9, "Depth 25 cm": 0.25}[label] for label in labels]
    np.testing.assert_allclose(all_extents, [expected] * len(all_extents), atol=1e-5)
    assert ElementTree.fromstring(files["mjcf solid"][1]).tag == "mujoco"
    assert any(name.endswith(".urdf") for name in zipfile.ZipFile(io.BytesIO(files["urdf solid"][1])).namelist())


def test_mug_is_drawn_filled_sized_and_downloaded_as_closed_mesh(page):
    with Pipeline(os.environ.get("S2S_TEST_BUNDLE"), backend="cpu", threads=1) as pipeline, run_server(pipeline) as url:
        open_page(page, url)
        draw_strokes(
            page, "#paper", [(np.array([*stroke[:-1:2], stroke[-1]]) / 1000 + 0.5) for stroke in EXAMPLES["mug"]]
        )
        fill_regions(page, "orange", (0.4, 0.55))
        assert page.evaluate("format.value") == "glb textured"
        enter_size(page, width=0.12, height=0.095, depth=0.08)
        assert page.evaluate("solidInView") and is_fully_visible(capture_shape_mask(page))
        name, content = download_file(page, "stl solid")
    # The handle, which is drawn along the width, is on the model's z axis.
    np.testing.assert_allclose(load_closed_mesh(content, "stl").extents, [0.08, 0.095, 0.12], atol=1e-6)
    assert name == "mug.stl"
