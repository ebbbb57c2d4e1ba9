"""A frame around a drawing is removed, and a rectangular object is not mistaken for one."""

from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw
from support.app_exports import FRAME_BOX, build_freehand_frame, render_in_dashed_frame, render_in_frame
from support.sketch_checks import assert_reads_as
from support.sketch_clutter import draw_text, encode_jpeg
from support.sketch_forms import DRAWINGS, add_alpha, build_circle, build_rectangle, render_clean, render_photo

from sketch2symm.runtime.sketch import load_ink, read_sketch
from sketch2symm.runtime.sketch.strokes import draw_strokes


def render_nested_frames(drawing):
    """Render `drawing` inside a black frame, inside a pale one."""
    page = render_in_frame(drawing)
    ImageDraw.Draw(page).rectangle([6, 6, 693, 553], outline="silver", width=2)
    return page


def render_framed_photo(drawing):
    """Render a photo of a worksheet with `drawing` in a tilted, printed box."""
    page = render_clean(drawing, size=(740, 600), width=3, fill_fraction=0.55)
    ImageDraw.Draw(page).polygon([(40, 70), (680, 40), (700, 530), (66, 562)], outline="black", width=3)
    return encode_jpeg(ImageChops.multiply(render_photo(None, size=page.size), page))


FRAMES = {
    "pale": lambda drawing: render_in_frame(drawing, "#bbb", 2, radius=8),
    "pale blue, labeled": lambda drawing: render_in_frame(drawing, "#9cf", 2, label="Frame 1"),
    "dark": render_in_frame,
    "dark and heavy, rounded": lambda drawing: render_in_frame(drawing, "navy", 9, radius=30),
    "dark, labeled": lambda drawing: render_in_frame(drawing, label="A4"),
    "dark theme": lambda drawing: ImageChops.invert(render_in_frame(drawing, "#bbb", 2)),
    "with a title inside": lambda drawing: draw_text(render_in_frame(drawing), (50, 40), "My first sketch", 22),
    "filled": lambda drawing: render_in_frame(drawing, fill="lightyellow"),
    "dashed": render_in_dashed_frame,
    "nested": render_nested_frames,
    "cropped to the frame": lambda drawing: render_in_frame(drawing).crop(np.add(FRAME_BOX, (0, 0, 1, 1)).tolist()),
    "on transparency": lambda drawing: add_alpha(
        Image.new("RGB", (700, 560)), ImageChops.invert(render_in_frame(drawing).convert("L"))
    ),
    "photographed": render_framed_photo,
    "strokes": lambda drawing: [*drawing, build_rectangle(-0.4, -0.4, *np.concatenate(drawing).max(axis=0) + 0.4)],
}

DOOR = build_rectangle(0, 0, 50, 100)
BOX = build_rectangle(0, 0, 100, 70)
PANES = [build_rectangle(8, 8, 92, 62), [(50, 8), (50, 62)], [(8, 35), (92, 35)]]
RECTANGULAR_OBJECTS = {
    "box": [BOX],
    "door with a knob": [DOOR, build_circle(42, 52, 2.5)],
    "paneled door": [DOOR, build_rectangle(8, 8, 42, 42), build_rectangle(8, 56, 42, 92), build_circle(44, 49, 2)],
    "door with a window": [DOOR, build_rectangle(10, 10, 40, 42), [(25, 10), (25, 42)], [(10, 26), (40, 26)]],
    "window": [BOX, *PANES],
    "speaker": [DOOR, build_circle(25, 24, 11), build_circle(25, 68, 19), build_circle(25, 68, 7)],
    "washing machine": [BOX, build_circle(50, 38, 24), build_circle(50, 38, 17), build_circle(10, 8, 3)],
    "phone": [DOOR, build_rectangle(5, 10, 45, 84), build_circle(25, 92, 3)],
    "microwave": [BOX, build_rectangle(8, 10, 68, 60), build_circle(84, 20, 5), build_circle(84, 40, 5)],
    "drawers": [BOX, *(build_rectangle(6, top, 94, top + 16) for top in (5, 27, 49)), build_circle(50, 35, 2)],
    "cabinet": DRAWINGS["cabinet"],
    "display that shows a car": [*DRAWINGS["display"], *(0.6 * line + (0.2, 0.15) for line in DRAWINGS["car"])],
}


@pytest.mark.parametrize("name", DRAWINGS)
@pytest.mark.parametrize("frame", FRAMES)
def test_frame_is_removed(frame, name):
    assert_reads_as(FRAMES[frame](DRAWINGS[name]), DRAWINGS[name])


@pytest.mark.parametrize("name", ["chair", "car", "bench"])
def test_freehand_frame_is_removed_with_doubt(name):
    drawing = DRAWINGS[name]
    framed = [*drawing, build_freehand_frame(drawing)]
    assert_reads_as(render_clean([stroke + 0.3 for stroke in framed], width=2), drawing, doubt="a frame around")


@pytest.mark.parametrize("name", ["car", "display"])
def test_freehand_rectangle_around_small_shape_is_kept_with_doubt(name):
    shape = [0.45 * stroke + (0.3, 0.3) for stroke in DRAWINGS[name]]
    strokes = [*shape, build_freehand_frame([np.ones((1, 2))])]
    assert np.array_equal(load_ink(strokes), draw_strokes(strokes))
    assert "a rectangle around a shape" in read_sketch(strokes, 128).doubt


@pytest.mark.parametrize("name", ["chair", "car", "display"])
def test_frame_with_curved_sides_is_kept_with_doubt(name):
    drawing = [stroke + 0.3 for stroke in DRAWINGS[name]]
    width, height = np.concatenate(drawing).max(axis=0) + 0.3
    corners = np.array([(0.05, 0.05), (width, 0.05), (width, height), (0.05, height), (0.05, 0.05)])
    fractions = np.linspace(0, 1, 20)[:, None]
    sides = [
        start + (end - start) * fractions + 0.042 * np.sin(2 * np.pi * fractions) * np.abs(end - start)[::-1]
        for start, end in pairwise(corners)
    ]
    page = [*drawing, *sides]
    assert_reads_as(render_clean(page, width=3), page, doubt="a rectangle around a shape")


def test_frame_is_removed_at_192_pixels():
    assert_reads_as(render_in_frame(DRAWINGS["chair"]), DRAWINGS["chair"], size=192)


@pytest.mark.parametrize("name", RECTANGULAR_OBJECTS)
def test_rectangular_object_keeps_every_stroke(name):
    strokes = [np.array(stroke, float) for stroke in RECTANGULAR_OBJECTS[name]]
    image = render_clean(strokes, width=3, supersampling=1)
    assert np.array_equal(load_ink(image), np.asarray(image)[..., 0] == 0)
    assert read_sketch(strokes, 128).doubt is None
    assert_reads_as(image, strokes)


def test_pale_door_with_dark_panels_keeps_its_outline():
    image = Image.new("RGB", (400, 600), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle([60, 30, 340, 570], outline="darkgray", width=3)
    for top in (70, 330):
        draw.rectangle([100, top, 300, top + 200], outline="black", width=3)
    assert np.array_equal(load_ink(image), np.asarray(image)[..., 0] < 255)


@pytest.mark.parametrize(
    "details",
    [
        [build_circle(0.5, 0.5, 0.3), *([(x, 0.26), (x, 0.74)] for x in (0.35, 0.45, 0.55, 0.65))],
        [build_rectangle(0.2, 0.3, 0.8, 0.7), [(0.2 + 0.06 * index, 0.3 + index % 2 * 0.4) for index in range(11)]],
        [1.35 * stroke - 0.18 for stroke in DRAWINGS["chair"]],
    ],
    ids=["speaker with a grille", "oven with a shaded window", "shape that nearly fills it"],
)
def test_freehand_rectangular_object_keeps_every_stroke(details):
    strokes = [*details, build_freehand_frame([np.ones((1, 2))])]
    assert np.array_equal(load_ink(strokes), draw_strokes(strokes))


@pytest.mark.parametrize(("color", "doubt"), [("black", "a frame around"), ("#bbb", None)])
@pytest.mark.parametrize(
    "strokes",
    [
        [[(0.02, 0), (0.55, 0.05), (0.6, 1), (0, 0.93), (0.02, 0)], build_circle(0.45, 0.5, 0.03)],
        [[(0, 1), (0.05, 0.3), (0.2, 0), (0.45, 0.35), (0.55, 0.95), (0, 1)]],
    ],
    ids=["door", "bottle"],
)
def test_exact_frame_around_simple_freehand_shape_is_removed(strokes, color, doubt):
    drawing = [np.array(stroke) for stroke in strokes]
    assert_reads_as(render_in_frame(drawing, color), drawing, doubt=doubt)


@pytest.mark.parametrize("name", ["chair", "car", "cabinet"])
@pytest.mark.parametrize("overflow", [5, 25])
def test_pale_frame_that_drawing_touches_is_removed_with_doubt(overflow, name):
    image = render_clean(DRAWINGS[name], size=(700, 560), width=3, fill_fraction=0.6)
    bottom = ImageChops.invert(image).getbbox()[3] - overflow
    frame = Image.new("RGB", image.size, "white")
    ImageDraw.Draw(frame).rectangle([24, 24, 676, bottom], outline="#bbb", width=2)
    assert_reads_as(ImageChops.darker(image, frame), DRAWINGS[name], doubt="a pale frame")


def test_pale_bookcase_with_dark_shelves_keeps_its_outline():
    image = Image.new("RGB", (400, 600), "white")
    draw = ImageDraw.Draw(image)
    draw.rectangle([60, 30, 340, 570], outline="darkgray", width=3)
    for y in (160, 300, 440):
        draw.line([60, y, 340, y], "black", 3)
    draw.line([200, 160, 200, 440], "black", 3)
    assert np.array_equal(load_ink(image), np.asarray(image)[..., 0] < 255)
