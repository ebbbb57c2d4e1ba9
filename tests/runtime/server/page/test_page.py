"""The page's history, categories, view, requests and files, in Chromium."""

import io
import json
import time

import numpy as np
import pytest
from support.browsers import draw_strokes, get_bounding_box, get_text, wait_until
from support.bundles import CATEGORIES
from support.page import (
    SKETCHES,
    capture_ink_mask,
    capture_shape_mask,
    download_file,
    download_points,
    get_sent_strokes,
    is_fully_visible,
    measure_extent,
    open_page,
    open_sketch,
    override_view_fields,
    select_example,
    select_tool,
    serve_tiny_model,
    wait_until_idle,
    wait_until_loaded,
)
from support.serving import CHAIR_STROKES

from sketch2symm.runtime.server.settings import MEGABYTE

pytestmark = pytest.mark.slow


def show_example(page, name):
    """Select the example `name` in `page`, and return the shape's mask."""
    select_example(page, name)
    wait_until_idle(page)
    return capture_shape_mask(page)


def block_example(page, site, name):
    """Select the example `name` in `page`, and wait until its request is blocked in the server of `site`."""
    site.gated.gate.clear()
    select_example(page, name)
    wait_until(page, lambda: site.gated.entered.acquire(blocking=False))


def test_history_navigation_restores_drawing_category_and_undo(page, site):
    draw_strokes(page, "#paper", CHAIR_STROKES[:2])
    page.click("#known")
    page.click("#choices [value=bench]")
    strokes = get_sent_strokes(page)
    page.goto(f"{site.url}/health")
    page.go_back()
    wait_until_loaded(page)
    assert capture_ink_mask(page).any() and get_text(page, "#name") == "Bench"
    page.click("#undo")
    assert get_sent_strokes(page) == strokes and get_text(page, "#certainty") != "your choice"
    page.click("#undo")
    assert get_sent_strokes(page) == strokes[:1]


def test_category_and_size_reset_with_drawing(page, site):
    show_example(page, "chair")
    page.click("#known")
    page.click("#choices [value=bench]")
    page.fill("#width", "3")
    page.press("#width", "Enter")
    strokes = get_sent_strokes(page)
    name, content = download_file(page, "npy points")
    expected = site.pipeline(strokes, category="bench").cloud(size=(3, None, None))
    assert name == "bench.npy" and np.array_equal(np.load(io.BytesIO(content)), expected)

    page.click("#clear")
    select_example(page, "airplane")
    airplane = site.pipeline(get_sent_strokes(page))
    name, content = download_file(page)
    assert np.array_equal(np.load(io.BytesIO(content)), airplane.points) and page.input_value("#width") == ""
    assert name == ("shape.npy" if airplane.uncertain else f"{airplane.category}.npy")


def test_unknown_object_is_labelled_and_one_click_sets_category(page, site):
    scores = dict.fromkeys(CATEGORIES, 0.0) | {"other": 0.7, "sofa": 0.2, "lamp": 0.1}
    override_view_fields(page, category="other", confidence=0.7, uncertain=True, scores=scores)
    show_example(page, "car")
    assert get_text(page, "#name") == "Unknown" and "%" not in get_text(page, "#verdict")
    assert page.locator("#corrections button:visible").all_inner_texts()[:2] == ["sofa?", "lamp?"]

    page.unroute_all()
    page.click("#corrections [value=lamp]")
    strokes = get_sent_strokes(page)
    assert get_text(page, "#verdict").split("\n") == ["Lamp", "your choice"]
    np.testing.assert_array_equal(download_points(page), site.pipeline(strokes, category="lamp").points)
    page.click("#corrections [value='']")
    np.testing.assert_array_equal(download_points(page), site.pipeline(strokes).points)

    page.click("#known")
    assert page.locator("#choices button").all_inner_texts() == ["let the model decide", *CATEGORIES, "something else"]


def test_long_suggestions_are_omitted_not_truncated(page):
    scores = dict.fromkeys(CATEGORIES, 0.0) | {"other": 0.6, "loudspeaker": 0.2, "watercraft": 0.1, "telephone": 0.05}
    override_view_fields(page, category="other", confidence=0.6, uncertain=True, scores=scores)
    show_example(page, "car")
    for width, height, count in ((390, 664, 1), (820, 1180, 3)):
        page.set_viewport_size({"width": width, "height": height})
        wait_until_idle(page)
        suggestions = page.locator("#corrections button:visible").all_inner_texts()
        assert suggestions == ["loudspeaker?", "watercraft?", "telephone?"][:count]
        assert get_bounding_box(page, f"#corrections > :nth-child({count})")[2] < get_bounding_box(page, "#known")[0]


def test_doubt_and_missing_solid_are_displayed(page):
    override_view_fields(
        page, doubt="the picture may hold two drawings", no_solid="no surface", arrays={"points": 2048}
    )
    assert show_example(page, "car").any()
    assert get_text(page, "#notice") == "The picture may hold two drawings" and "no solid" in get_text(
        page, "#certainty"
    )


def test_view_rotates_to_drawn_side(page, site):
    views = {"front": [[1, 0, 0, 0], [0, -1, 0, 0]], "right": [[0, 0, -1, 0], [0, -1, 0, 0]]}
    show_example(page, "car")
    page.click("#drawn")
    for rows in views.values():
        override_view_fields(page, camera=[*rows, [0, 0, 0, 1]])
        shape = show_example(page, "lamp")
        drawn = (site.pipeline(get_sent_strokes(page)).mesh().vertices @ np.array(rows)[::-1, :3].T).T
        # The shape is asymmetric, so its centroid is off center: a reflection or another view would move it.
        for actual, expected in zip(np.nonzero(shape), drawn, strict=True):
            assert np.sign(actual.mean() - (actual.min() + actual.max()) / 2) == np.sign(
                expected.mean() - (expected.min() + expected.max()) / 2
            )
        assert measure_extent(shape)[0] / measure_extent(shape)[1] == pytest.approx(
            np.divide(*np.ptp(drawn, axis=1)), rel=0.2
        )
    draw_strokes(page, "#view", [[(0.4, 0.5), (0.6, 0.5)]])
    assert page.get_attribute("#drawn", "aria-pressed") == "false"


def test_latest_drawing_supersedes_slow_response(page, site):
    lamp = show_example(page, "lamp")
    block_example(page, site, "car")
    for name in ("sofa", "table", "lamp"):
        select_example(page, name)
    assert page.evaluate("inFlight") == 1
    site.gated.gate.set()
    wait_until_idle(page)
    np.testing.assert_array_equal(capture_shape_mask(page), lamp)

    block_example(page, site, "car")
    page.click("#clear")
    wait_until_idle(page)
    assert not capture_shape_mask(page).any() and page.is_disabled("#download")


def test_download_name_matches_content_while_view_lags(page, site):
    override_view_fields(page, category="car", confidence=0.9, uncertain=False)
    show_example(page, "car")
    page.route("**/v1/points?format=view*", lambda route: None)
    select_example(page, "lamp")
    assert get_text(page, "#name") == "Car"
    name, content = download_file(page, "json points")
    summary = json.loads(content)
    assert name == f"{'shape' if summary['uncertain'] else summary['category']}.json" != "car.json"


def test_busy_server_is_retried(page):
    page.route("**/v1/points*", lambda route: route.fulfill(status=503, json={"detail": "full"}), times=2)
    assert show_example(page, "lamp").any() and not get_text(page, "#status")


def test_slow_upload_shows_progress_and_survives_touch(page, cdp_session):
    content = (SKETCHES / "lamp.png").read_bytes() + bytes(300_000)
    link = {"offline": False, "latency": 0, "downloadThroughput": -1}
    cdp_session.send("Network.enable")
    cdp_session.send("Network.emulateNetworkConditions", link | {"uploadThroughput": 50_000})
    page.set_input_files("#file", {"name": "lamp.png", "mimeType": "image/png", "buffer": content})
    wait_until(page, r"/Opening lamp.png… \d+%/.test(notice.innerText)")
    draw_strokes(page, "#paper", [[(0.1, 0.1)]])
    cdp_session.send("Network.emulateNetworkConditions", link | {"uploadThroughput": -1})
    wait_until(page, f"sent.size === {len(content)} && !notice.innerText")
    wait_until_idle(page)
    assert measure_extent(capture_ink_mask(page)).max() > 250 and capture_shape_mask(page).any()


def test_keyboard_zooms_and_resets_and_result_is_announced(page):
    override_view_fields(page, category="chair", confidence=0.93, uncertain=False)
    page.press('[title="Example: chair"]', "Enter")
    wait_until_idle(page)
    assert page.text_content("[aria-live]") == "chair, 93% sure"
    initial_mask = capture_shape_mask(page)

    def press_keys(*keys):
        for key in keys:
            page.press("#view", key)
        wait_until_idle(page)
        return capture_shape_mask(page)

    assert press_keys("+").sum() > 1.3 * initial_mask.sum() > 1.3**2 * press_keys("-", "-").sum()
    assert np.array_equal(press_keys("ArrowLeft", "0"), initial_mask) and not np.array_equal(
        press_keys("ArrowLeft"), initial_mask
    )
    page.click("#reset")
    assert np.array_equal(press_keys(), initial_mask)
    assert not is_fully_visible(press_keys(*"++++++"))
    assert is_fully_visible(show_example(page, "lamp"))


def test_size_field_does_not_trigger_drawing_shortcuts(page):
    show_example(page, "chair")
    page.focus("#width")
    for key in ("0", "5", "Backspace", "Enter"):
        page.keyboard.press(key)
    wait_until_idle(page)
    assert capture_ink_mask(page).any() and page.evaluate("width.value + width.validity.valid") == "0false"


def test_pending_size_edit_does_not_truncate_next_stroke(page):
    draw_strokes(page, "#paper", CHAIR_STROKES[:1])
    page.focus("#width")
    page.keyboard.type("2")
    draw_strokes(page, "#paper", CHAIR_STROKES[1:2])
    assert len(get_sent_strokes(page)[1]) > 50 and page.get_attribute("#width", "placeholder") == "2"


def test_points_are_shown_while_solid_is_slow(page):
    page.route("**/v1/points*mesh=true*", lambda route: (time.sleep(0.1), route.continue_()))
    for name in ("lamp", "chair"):
        show_example(page, name)
    page.evaluate("window.solids = []; view.addEventListener('drawn', ({ detail }) => solids.push(detail.solid))")
    draw_strokes(page, "#paper", CHAIR_STROKES[:1])
    wait_until_idle(page)
    solids = page.evaluate("solids")
    assert not solids[0] and solids[-1]


def test_points_of_colored_drawing_are_requested_with_strokes(page):
    select_tool(page, "pen", "blue")
    draw_strokes(page, "#paper", CHAIR_STROKES[:2])
    wait_until_idle(page)
    assert page.evaluate("sent.type") == "image/png"
    page.click("#points")
    assert len(get_sent_strokes(page)) == 2


def test_examples_and_categories_load_after_health_failure(page):
    requests = []
    page.route("**/health*", lambda route: (requests.append(route), route.abort()), times=1)
    page.reload()
    wait_until_loaded(page)
    assert requests and not get_text(page, "#notice")
    assert page.locator("#examples button").count() == 7 and "It knows 13 things" in get_text(page, "#repertoire")


@pytest.mark.parametrize(
    ("name", "media_type", "content", "message_part"),
    [
        ("notes.rtf", "application/rtf", rb"{\rtf1\ansi a chair}", "unsupported format"),
        ("empty.png", "image/png", b"", "the file is empty"),
        ("film.mp4", "video/mp4", bytes(2 * MEGABYTE), "video files are not supported"),
        ("huge.png", "image/png", bytes(2 * MEGABYTE), "the file size of 2 MB exceeds the limit of 1 MB"),
        ("<img src=x id=injected>", "", b"123", "unsupported format"),
    ],
    ids=["rtf", "empty", "video", "huge", "markup"],
)
def test_invalid_file_shows_message_and_keeps_drawing(page, name, media_type, content, message_part):
    select_example(page, "lamp")
    page.set_input_files("#file", {"name": name, "mimeType": media_type, "buffer": content})
    wait_until(page, lambda: get_text(page, "#notice").startswith(f"Cannot open {name}: {message_part}"))
    wait_until_idle(page)
    assert page.is_enabled("#download") and not page.locator("#injected").count()


def test_dropped_directory_is_reported(page, cdp_session, tmp_path):
    data = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        cdp_session.send("Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": 250, "data": data})
    wait_until(page, lambda: "directories are not supported" in get_text(page, "#notice"))


@pytest.mark.parametrize("event_type", ["drop", "paste"])
def test_image_matches_library_cloud_and_can_be_drawn_on(page, site, event_type):
    open_sketch(page, "table.png", event_type)
    expected = site.pipeline(SKETCHES / "table.png").points
    np.testing.assert_array_equal(download_points(page), expected)
    draw_strokes(page, "#paper", [[(0.3, 0.2), (0.7, 0.2)]])
    assert not np.array_equal(download_points(page), expected)


def test_eraser_splits_stroke_and_can_be_undone(page):
    draw_strokes(page, "#paper", CHAIR_STROKES[:1])
    original_strokes = get_sent_strokes(page)
    page.click("#eraser")
    draw_strokes(page, "#paper", [[(0.3, 0.35), (0.55, 0.35)]])
    assert (len(original_strokes), len(get_sent_strokes(page))) == (1, 2)
    page.keyboard.press("Control+z")
    assert get_sent_strokes(page) == original_strokes
    page.click("#redo")
    assert len(get_sent_strokes(page)) == 2


def test_erasing_nothing_keeps_redo_and_erasing_everything_resets_page(page):
    open_sketch(page, "lamp.png")
    draw_strokes(page, "#paper", CHAIR_STROKES[:1])
    page.click("#undo")
    page.click("#eraser")
    draw_strokes(page, "#paper", [[(0.05, 0.1), (0.05, 0.9)]])
    assert page.is_enabled("#redo")

    draw_strokes(page, "#paper", [[(x, y) for x in np.arange(0.15, 0.9, 0.04) for y in (0.02, 0.98, 0.02)]])
    wait_until_idle(page)
    assert page.is_visible("text=Draw here") and page.get_attribute("#pen", "aria-pressed") == "true"
    assert not (get_text(page, "#notice") or get_text(page, "#status") or get_text(page, "#verdict"))


def test_model_without_solids_shows_points_and_escapes_names(page, tmp_path):
    name = "<img src=x id=injected>"
    with serve_tiny_model(tmp_path, solid=False, categories=(name,)) as site:
        open_page(page, site.url)
        draw_strokes(page, "#paper", CHAIR_STROKES[:2])
        page.click("#known")
        page.click("#choices button >> nth=1")
        wait_until_idle(page)
        assert is_fully_visible(capture_shape_mask(page)) and page.is_hidden("#points") and page.is_hidden("#drawn")
        assert "solid" not in page.inner_text("#format")
        assert (page.text_content("#name"), page.locator("#injected").count()) == (name, 0)
