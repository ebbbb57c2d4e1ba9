"""Raster images from drawing apps and scanners: patterns, thumbnails, heavy pens, erasers and adjacent views."""

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw
from support.app_exports import encode_whitened_grid, render_pattern_fill, render_thumbnail, render_tile
from support.sketch_checks import assert_reads_as
from support.sketch_forms import (
    DRAWINGS,
    build_circle,
    build_rectangle,
    fill_silhouette,
    paint_coverage,
    render_clean,
    render_coverage,
    render_multicolor,
    render_on_transparency,
    render_ruling,
)

from sketch2symm.runtime.sketch import load_ink, read_sketch
from sketch2symm.runtime.sketch.strokes import draw_strokes

CLOSED_DRAWINGS = ("chair", "car", "cabinet", "display")
TILES = {
    "dashes": render_tile(16, (1, 3, 3, 1), (3, 7, 5, 5), (6, 4, 8, 2)),
    "cross-hatching": render_tile(14, (0, 0, 8, 8), (0, 8, 8, 0)),
    "horizontal lines": render_tile(10, (0, 4, 8, 4)),
}


@pytest.mark.parametrize("name", CLOSED_DRAWINGS)
@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("colors", [("#f2f2f2", "#101011"), ("black", "white")], ids=["dark theme", "light theme"])
def test_pattern_fill_is_removed(colors, tile, name):
    assert_reads_as(render_pattern_fill(DRAWINGS[name], TILES[tile], *colors), DRAWINGS[name])


@pytest.mark.parametrize("name", ["car", "cabinet", "display"])
def test_hatching_as_heavy_as_outline_sets_doubt(name):
    outline = render_coverage(DRAWINGS[name], (800, 800), 2)
    interior = fill_silhouette(render_coverage(DRAWINGS[name], (800, 800), 7))
    hatching = ImageChops.multiply(render_ruling((800, 800), tilt=1, gap=1 / 64, width=2), interior)
    assert "as heavy as the pen" in read_sketch(paint_coverage(ImageChops.lighter(outline, hatching)), 128).doubt


@pytest.mark.parametrize("name", DRAWINGS)
@pytest.mark.parametrize(("retained_level", "line_width"), [(100, 1), (150, 1), (180, 2)])
def test_whitened_grid_is_removed(retained_level, line_width, name):
    assert_reads_as(encode_whitened_grid(DRAWINGS[name], retained_level, line_width), DRAWINGS[name])


@pytest.mark.parametrize("name", ["chair", "car"])
def test_whitened_grid_as_heavy_as_pen_sets_doubt(name):
    assert "as heavy as the pen" in read_sketch(encode_whitened_grid(DRAWINGS[name], 130, 4), 128).doubt


@pytest.mark.parametrize("name", DRAWINGS)
@pytest.mark.parametrize("size", [120, 150, 200])
def test_thumbnail_keeps_fine_strokes(size, name):
    points = np.concatenate(DRAWINGS[name])
    heavy_stroke = np.array([(0.2, 0.3), (0.8, 0.7)]) * points.max(axis=0)
    drawing = [*DRAWINGS[name], heavy_stroke]
    assert_reads_as(render_thumbnail(drawing, heavy_stroke, size), drawing, max_mismatch=0.05)


@pytest.mark.parametrize("name", CLOSED_DRAWINGS)
@pytest.mark.parametrize(("size", "width"), [(48, 3.5), (64, 5), (96, 8), (128, 10)])
def test_heavy_pen_gives_center_lines(size, width, name):
    image = render_clean(DRAWINGS[name], size=(size, size), width=width, fill_fraction=0.9, supersampling=4)
    assert_reads_as(image, DRAWINGS[name], max_mismatch=0.15)


@pytest.mark.parametrize(
    "strokes",
    [
        [[(0, 1), (0, 0.55), (0.3, 0.55), (0.5, 0), (0.7, 0.55), (1, 0.55), (1, 1)]],
        [[(0, 0.7), (0, 0), (1, 0), (1, 0.7)], [(0.5, 0), (0.5, 0.45)]],
    ],
    ids=["house", "table"],
)
@pytest.mark.parametrize(("size", "width"), [(64, 4), (128, 9)])
def test_heavy_pen_that_encloses_no_paper_gives_center_lines(size, width, strokes):
    drawing = [np.array(stroke) for stroke in strokes]
    image = render_clean(drawing, size=(size, size), width=width, fill_fraction=0.9, supersampling=4)
    assert_reads_as(image, drawing, max_mismatch=0.1)


@pytest.mark.parametrize("name", ["cabinet", "display"])
@pytest.mark.parametrize(("size", "width"), [(64, 4), (128, 8)])
def test_heavy_pen_that_merges_parallel_strokes_sets_doubt(size, width, name):
    drawing_width, drawing_height = np.concatenate(DRAWINGS[name]).max(axis=0)
    slats = [np.array([(0, y), (drawing_width, y)]) for y in 0.25 * drawing_height + 0.05 * np.arange(3)]
    image = render_clean([*DRAWINGS[name], *slats], size=(size, size), width=width, fill_fraction=0.9, supersampling=4)
    assert "strokes merge" in read_sketch(image, 128).doubt


def test_icon_with_merged_strokes_is_not_read_as_blackboard():
    image = Image.new("L", (96, 96), 255)
    draw = ImageDraw.Draw(image)
    draw.rectangle([10, 4, 86, 92], 0)
    draw.rectangle([20, 42, 76, 76], outline=255, width=2)
    draw.line([20, 30, 76, 30], 255, 2)
    top, bottom = (read_sketch(image, 128).to_picture @ [[0, 0], [-1, 1], [1, 1]])[1]
    assert top < 8 and bottom > 88


@pytest.mark.parametrize("name", DRAWINGS)
def test_white_eraser_on_transparency_is_not_ink(name):
    strokes = render_on_transparency(DRAWINGS[name], "black")
    image = Image.new("RGBA", strokes.size)
    draw = ImageDraw.Draw(image)
    draw.line([210, 230, 290, 250], "black", 4)
    draw.line([195, 228, 305, 254, 230, 250], "white", 13, "curve")
    image.alpha_composite(strokes)
    assert_reads_as(image, DRAWINGS[name])


@pytest.mark.parametrize("name", ["chair", "car", "cabinet"])
def test_white_strokes_as_thin_as_pen_set_doubt(name):
    image = render_multicolor(DRAWINGS[name], ["black", "white", "black"], None)
    assert_reads_as(image, DRAWINGS[name], doubt="white strokes")


@pytest.mark.parametrize("gap", [0.015, 0.04])
@pytest.mark.parametrize(("name", "other_name"), [("chair", "chair"), ("cabinet", "chair"), ("car", "car")])
@pytest.mark.parametrize("render", [list, lambda page: render_clean(page, size=(900, 600), width=3)])
def test_largest_of_nearly_touching_views_is_read_with_doubt(render, name, other_name, gap):
    drawing = DRAWINGS[name]
    width, height = np.concatenate(drawing).max(axis=0)
    other_view = [0.8 * stroke + (width + gap, 0.2 * height) for stroke in DRAWINGS[other_name]]
    assert_reads_as(render([*drawing, *other_view]), drawing, doubt="several drawings")


@pytest.mark.parametrize(
    ("name", "other_name", "offset"),
    [("chair", "car", (0.52, -0.05)), ("chair", "chair", (0.52, -0.5)), ("car", "display", (0.9, -0.75))],
)
@pytest.mark.parametrize("render", [list, lambda page: render_clean(page, size=(900, 600), width=3)])
def test_views_with_overlapping_bounding_boxes_set_doubt(render, name, other_name, offset):
    assert offset[0] < np.concatenate(DRAWINGS[name])[:, 0].max()
    strokes = [*DRAWINGS[name], *(stroke + offset for stroke in DRAWINGS[other_name])]
    origin = np.concatenate(strokes).min(axis=0)
    assert "read as one" in read_sketch(render([stroke - origin for stroke in strokes]), 128).doubt


@pytest.mark.parametrize("name", ["car", "cabinet"])
def test_stacked_views_set_doubt(name):
    drawing = DRAWINGS[name]
    height = np.concatenate(drawing)[:, 1].max()
    page = render_clean([*drawing, *(0.9 * stroke + (0, height + 0.02) for stroke in drawing)], width=2)
    assert "several drawings" in read_sketch(page, 128).doubt


@pytest.mark.parametrize(
    "strokes",
    [
        [
            build_rectangle(0, 0, 70, 40),
            build_circle(15, 47, 7),
            build_rectangle(72, 15, 100, 40),
            build_circle(86, 47, 7),
        ],
        [
            stroke
            for x in (0, 42)
            for stroke in (build_rectangle(x, 0, x + 40, 90), build_rectangle(x + 6, 6, x + 34, 50))
        ],
    ],
    ids=["truck with a detached cab", "two paneled doors"],
)
def test_simple_shapes_side_by_side_are_kept_with_doubt(strokes):
    assert np.array_equal(load_ink(strokes), draw_strokes(strokes))
    assert "read as one" in read_sketch(strokes, 128).doubt


def test_small_detailed_drawing_beside_long_stroke_sets_doubt():
    ladder = [*([(x, 30), (x, 75)] for x in (0, 14)), *([(0, y), (14, y)] for y in range(35, 75, 7))]
    assert "several drawings" in read_sketch([*ladder, [(70, 0), (55, 90), (125, 100)]], 128).doubt


def test_two_plain_doors_of_wardrobe_are_one_drawing():
    image = Image.new("RGB", (500, 500), "white")
    for left in (60, 254):
        ImageDraw.Draw(image).rectangle([left, 40, left + 186, 460], outline="black", width=3)
    sketch = read_sketch(image, 128)
    assert sketch.doubt is None
    assert sketch.pixels[:, :20].any() and sketch.pixels[:, -20:].any()
