"""The page's two renderers: WebGL, and its own rasterizer for browsers without a GPU."""

import numpy as np
import pytest
from support.browsers import capture_element
from support.page import (
    capture_shape_mask,
    fill_regions,
    force_webgl,
    open_page,
    select_example,
    wait_until_idle,
)


@pytest.fixture
def webgl_page(tab, site):
    """Yield the loaded page, rendering with WebGL although that is emulated."""
    with tab.context.browser.new_page(reduced_motion="reduce") as page:
        force_webgl(page)
        open_page(page, site.url)
        yield page


def capture_views(page):
    """Return screenshots of the lamp example in `page`: as a mesh, as a colored mesh, and as points."""
    views = []
    for edit in (
        lambda: select_example(page, "lamp"),
        lambda: fill_regions(page, "red", (0.5, 0.25)),
        lambda: page.click("#points"),
    ):
        edit()
        wait_until_idle(page)
        views.append(capture_element(page, "#view").astype(int))
    return np.array(views)


def test_rasterizer_replaces_emulated_webgl_and_matches_it(page, webgl_page):
    actual, expected = capture_views(page), capture_views(webgl_page)
    assert [tab.evaluate("Boolean(shape.getContext('2d'))") for tab in (page, webgl_page)] == [True, False]
    for actual_view, expected_view, other_view in zip(actual, expected, np.roll(expected, 1, 0), strict=True):
        assert np.abs(actual_view - expected_view).mean() < 0.3 * np.abs(other_view - expected_view).mean()


def test_shape_is_restored_after_webgl_context_loss(webgl_page):
    select_example(webgl_page, "lamp")
    wait_until_idle(webgl_page)
    expected = capture_shape_mask(webgl_page)
    webgl_page.evaluate("""async () => {
      const switcher = shape.getContext("webgl2").getExtension("WEBGL_lose_context");
      await new Promise((lost) => (shape.addEventListener("webglcontextlost", lost), switcher.loseContext()));
      setTimeout(() => switcher.restoreContext());
      await new Promise((restored) => shape.addEventListener("webglcontextrestored", restored));
    }""")
    wait_until_idle(webgl_page)
    assert expected.any()
    np.testing.assert_array_equal(capture_shape_mask(webgl_page), expected)
