"""The page's warnings, errors, progress and suggestions, in Chromium."""

import numpy as np
import pytest
from support.browsers import draw_strokes, get_bounding_box, get_text, wait_until
from support.bundles import CATEGORIES
from support.page import capture_shape_mask, override_view_fields, select_example, send_file, wait_until_idle
from support.serving import CHAIR_STROKES

pytestmark = pytest.mark.slow

ANGLES = np.linspace(0, 2 * np.pi, 9)
WHEELS = [np.column_stack([x + 0.08 * np.cos(ANGLES), 0.6 + 0.08 * np.sin(ANGLES)]) for x in (0.2, 0.8)]
CAR_BODY = [(0.05, 0.58), (0.95, 0.58), (0.9, 0.35), (0.1, 0.35), (0.05, 0.58)]


def hold_requests(page, pattern):
    """Leave the requests of `page` that match `pattern` unanswered. Returns the list that receives their routes."""
    routes = []
    page.route(pattern, lambda route: routes.append(route))
    return routes


def test_several_objects_warning_ends_with_its_cause(page):
    draw_strokes(page, "#paper", WHEELS)
    wait_until_idle(page)
    assert get_text(page, "#notice p") == "Several objects; the largest is shown"
    draw_strokes(page, "#paper", [CAR_BODY])
    wait_until_idle(page)
    assert not get_text(page, "#notice")
    for has_warning in (True, False):
        page.click("#undo")
        wait_until_idle(page)
        assert bool(get_text(page, "#notice")) == has_warning


def test_objects_read_as_one_are_not_called_the_largest(page):
    override_view_fields(page, doubt="there are several drawings or detached parts, and they were read as one; crop it")
    select_example(page, "chair")
    wait_until_idle(page)
    assert get_text(page, "#notice p") == "Several objects; they are shown as one"


def test_error_is_steady_while_slow_requests_fail(clock_page):
    page = clock_page
    routes = hold_requests(page, "**/v1/points*")
    select_example(page, "chair")
    wait_until(page, lambda: routes)
    routes.pop().abort()
    wait_until(page, lambda: "cannot be reached" in get_text(page, "#status"))
    expected = get_text(page, "#status")
    for stroke in CHAIR_STROKES[:2]:
        draw_strokes(page, "#paper", [stroke])
        wait_until(page, lambda: routes)
        page.clock.fast_forward(2000)
        assert get_text(page, "#status") == expected
        routes.pop().abort()
    page.unroute_all()
    wait_until_idle(page)
    assert not get_text(page, "#status")


def test_unresponsive_server_shows_progress_error_and_retry(clock_page):
    page = clock_page
    select_example(page, "car")
    wait_until_idle(page)
    routes = hold_requests(page, "**/v1/points*")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
    select_example(page, "lamp")
    wait_until(page, lambda: routes)
    page.clock.fast_forward(400)
    assert get_text(page, "#status") == "Working…" and page.evaluate("getComputedStyle(verdict).opacity") != "1"
    page.clock.fast_forward(4000)
    assert get_text(page, "#status p") == "The server is not answering"
    assert not get_text(page, "#verdict") and page.is_disabled("#download")
    page.clock.resume()
    wait_until(page, "!solidInView")
    page.click("text=Try again")
    wait_until(page, lambda: len(routes) == 2)
    routes[1].continue_()
    wait_until_idle(page)
    assert capture_shape_mask(page).any() and not get_text(page, "#status")


def test_slow_download_shows_progress_by_button(clock_page):
    page = clock_page
    select_example(page, "chair")
    wait_until_idle(page)
    routes = hold_requests(page, "**/v1/points?*format=stl*")
    page.select_option("#format", "stl solid")
    page.click("#download")
    wait_until(page, lambda: routes)
    for milliseconds in (400, 5000):
        page.clock.fast_forward(milliseconds)
        assert get_text(page, "#output-message").startswith("Making the file…")
        assert not page.locator(".problem:has(p:not(:empty))").count()
    _, _, message_right, message_bottom = get_bounding_box(page, "#output-message")
    button_left, button_top, _, _ = get_bounding_box(page, "#download")
    assert abs(button_left - message_right) < 80 and 0 < button_top - message_bottom < 30
    with page.expect_download():
        routes[0].continue_()
    assert not get_text(page, "#output-message")


def test_only_likely_categories_are_suggested(page):
    scores = dict.fromkeys(CATEGORIES, 0.002) | {"chair": 0.85, "bench": 0.12}
    override_view_fields(page, category="chair", confidence=0.85, uncertain=False, scores=scores)
    select_example(page, "chair")
    wait_until_idle(page)
    assert page.locator("#corrections button:visible").all_inner_texts() == ["bench?"]


def test_file_error_on_phone_is_small_and_dismissible(page):
    page.set_viewport_size({"width": 360, "height": 640})
    send_file(page, "notes.txt", b"a chair")
    wait_until(page, lambda: get_text(page, "#notice").startswith("Cannot open notes.txt: unsupported format"))
    message_height, paper_height = (np.ptp(get_bounding_box(page, part)[1::2]) for part in ("#notice", "#paper"))
    assert message_height < paper_height / 4
    page.click("#notice .dismiss")
    assert not get_text(page, "#notice")


def test_download_stays_visible_beside_size_on_phone(page):
    page.set_viewport_size({"width": 360, "height": 640})
    select_example(page, "chair")
    page.click("#sizing")
    assert page.is_visible("#depth")
    with page.expect_download():
        page.click("#download")
