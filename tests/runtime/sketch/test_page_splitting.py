"""Splitting a page into its drawings."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from support.sketch_forms import DRAWINGS, encode_image

from sketch2symm.runtime import SketchError
from sketch2symm.runtime.sketch import read_sketch
from sketch2symm.runtime.sketch.page import split_page

SIZE = 96
BOUNDS = [(60, 100, 360, 300), (420, 60, 540, 320), (700, 180, 820, 300), (200, 450, 600, 640)]


def draw_cabinet(left, top, right, bottom):
    """Return the strokes of a cabinet within these bounds. Its door and its two legs do not touch its outline."""
    unit_strokes = [
        [(0, 0), (1, 0), (1, 0.8), (0, 0.8), (0, 0)],
        [(0.2, 0.15), (0.8, 0.15), (0.8, 0.6), (0.2, 0.6), (0.2, 0.15)],
        *([(x, 0.84), (x, 1)] for x in (0.1, 0.9)),
    ]
    return [(np.array(stroke) * [right - left, bottom - top] + [left, top]).tolist() for stroke in unit_strokes]


def draw_page(all_bounds=BOUNDS):
    """Return the strokes of one cabinet within each of `all_bounds`."""
    return [stroke for bounds in all_bounds for stroke in draw_cabinet(*bounds)]


def render_page(strokes):
    """Return `strokes` as an RGB image of 900 x 720 pixels."""
    image = Image.new("RGB", (900, 720), "white")
    for stroke in strokes:
        ImageDraw.Draw(image).line(list(map(tuple, stroke)), "black", 3)
    return image


def simulate_photo(image):
    """Return `image` as a JPEG file, with uneven lighting and noise."""
    pixels = np.asarray(image) * np.linspace(0.55, 0.9, image.width)[:, None]
    pixels += np.random.default_rng(0).normal(0, 4, (image.height, image.width, 1))
    buffer = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG")
    return buffer.getvalue()


@pytest.mark.parametrize("convert", [list, render_page, lambda strokes: simulate_photo(render_page(strokes))])
def test_each_drawing_is_read_as_if_alone_in_reading_order(convert):
    sketches = split_page(convert(draw_page(BOUNDS[::-1])), SIZE)
    assert_allclose([sketch.bounds for sketch in sketches], BOUNDS, atol=4)
    for sketch, bounds in zip(sketches, BOUNDS, strict=True):
        expected = read_sketch(draw_cabinet(*bounds), SIZE)
        assert sketch.doubt is None
        assert_allclose(sketch.to_picture, expected.to_picture, atol=4)
        assert sketch.pixels.mean() == pytest.approx(expected.pixels.mean(), rel=0.1)


def test_frame_caption_rule_and_dust_are_skipped():
    image = render_page([*draw_page(), [(60, 380), (840, 380)]])
    draw = ImageDraw.Draw(image)
    draw.rectangle((15, 15, 885, 705), outline="black", width=3)
    draw.text((650, 520), "living room plan", "black", ImageFont.load_default(26))
    draw.ellipse((100, 600, 105, 605), "black")
    assert_allclose([sketch.bounds for sketch in split_page(image, SIZE)], BOUNDS, atol=4)


def test_each_drawing_keeps_its_own_color():
    image = render_page(draw_page(BOUNDS[:2]))
    ImageDraw.floodfill(image, (210, 180), (220, 30, 30))
    ImageDraw.floodfill(image, (480, 180), (30, 30, 220))
    images = [sketch.color_image for sketch in split_page(image, SIZE)]
    assert [image[len(image) // 2, len(image) // 2, :3].tolist() for image in images] == [[220, 30, 30], [30, 30, 220]]


def test_single_drawing_equals_its_ordinary_reading():
    image = render_page(draw_page(BOUNDS[:1]))
    (sketch,) = split_page(image, SIZE, 90)
    assert_array_equal(sketch.pixels, read_sketch(image, SIZE, 90).pixels)


def test_too_many_drawings_are_rejected():
    strokes = draw_page([(x, y, x + 70, y + 70) for x in range(0, 900, 100) for y in range(0, 900, 100)])
    with pytest.raises(SketchError, match="81 drawings"):
        split_page(strokes, SIZE)


def test_small_complete_drawing_is_kept_and_small_loop_is_not():
    small_chair = [64 * stroke + (800, 200) for stroke in DRAWINGS["chair"]]
    loop = [(800, 500), (850, 500), (850, 550), (800, 550), (800, 500)]
    sketches = split_page([*draw_cabinet(0, 0, 720, 600), *small_chair, loop], SIZE)
    assert_allclose([sketch.bounds[:2] for sketch in sketches], [(0, 0), (800, 200)], atol=4)


def test_doubt_about_file_does_not_hide_doubt_about_drawings():
    image = render_page(draw_page())
    doubt = read_sketch(encode_image(image, "TIFF", save_all=True, append_images=[image]), SIZE).doubt
    assert "only the first was read" in doubt and read_sketch(image, SIZE).doubt in doubt


def test_doubt_about_file_applies_to_each_drawing():
    image = render_page(draw_page())
    sketches = split_page(encode_image(image, "TIFF", save_all=True, append_images=[image]), SIZE)
    assert ["only the first was read" in sketch.doubt for sketch in sketches] == [True] * len(BOUNDS)
