"""Strokes as objects, and two-point strokes, whose layout their shape does not determine."""

import json
from itertools import pairwise

import numpy as np
import pytest
from support.sketch_checks import assert_reads_as
from support.sketch_forms import DRAWINGS

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch import load_ink, load_sketch, read_sketch
from sketch2symm.runtime.sketch.strokes import draw_strokes

OBJECT_LAYOUTS = {
    "signature_pad": lambda line: {"penColor": "black", "points": [{"x": x, "y": y, "time": 5} for x, y in line]},
    "pairs": lambda line: {"points": line.tolist(), "width": 2},
    "Konva": lambda line: {"tool": "pen", "points": line.ravel().tolist()},
    "offset": lambda line: {"x": line[0, 0], "y": line[0, 1], "angle": 0, "points": (line - line[0]).tolist()},
    "react-sketch-canvas": lambda line: {"drawMode": True, "paths": [{"x": x, "y": y} for x, y in line]},
    "white pen": lambda line: {"color": "#FFF", "points": line.tolist()},
}


def split_into_segments(drawing):
    """Split `drawing` into strokes (2, 2) of two points each."""
    return [np.array(pair) for stroke in drawing for pair in pairwise(stroke)]


@pytest.mark.parametrize("name", DRAWINGS)
@pytest.mark.parametrize("layout", OBJECT_LAYOUTS)
def test_stroke_objects_are_read(layout, name):
    strokes = [OBJECT_LAYOUTS[layout](line) for line in DRAWINGS[name]]
    assert_reads_as(strokes, DRAWINGS[name])
    assert_reads_as(json.dumps({"strokes": strokes}).encode(), DRAWINGS[name])


def test_deleted_and_empty_stroke_objects_are_skipped():
    strokes = [{"points": line.tolist()} for line in DRAWINGS["car"]]
    strokes += [{"points": [[0, 0], [1, 0.4]], "isDeleted": True}, {"points": []}]
    assert_reads_as(strokes, DRAWINGS["car"])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"compositeOperation": "destination-out"}, "stroke 5 is an eraser"),
        ({"tool": "eraser"}, "stroke 5 is an eraser"),
        ({"drawMode": False}, "stroke 5 is an eraser"),
        ({"penColor": "rgb(255, 255, 255)"}, "white, and may erase"),
        ({"angle": 0.5}, "stroke 5 is rotated"),
        ({"points": "none"}, "stroke 5 is not a list of points"),
        ({"points": [1, 2, 3]}, "stroke 5 is not a list of points"),
    ],
)
def test_stroke_object_that_points_cannot_express_is_rejected(keys, cause):
    strokes = [{"points": line.tolist()} for line in DRAWINGS["car"]]
    with pytest.raises(SketchError, match=cause):
        load_sketch([*strokes, {"points": [[0, 0], [1, 0.4]], **keys}], 128)


@pytest.mark.parametrize("name", ["chair", "car", "cabinet"])
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda segment: segment.T.tolist(),
        lambda segment: [*segment.T.tolist(), [0, 16]],
        lambda segment: dict(zip("xy", segment.T.tolist(), strict=True)),
    ],
    ids=["points", "xs and ys", "xs, ys and times", "named axes"],
)
def test_two_point_strokes_are_read_in_each_layout(convert, name):
    segments = split_into_segments([255 * stroke for stroke in DRAWINGS[name]])
    assert_reads_as([convert(segment) for segment in segments], DRAWINGS[name])


@pytest.mark.parametrize(
    "strokes",
    [
        [[(x, 0), (x, 9)] for x in range(0, 10, 2)],
        [*([(x, 0), (x, 9)] for x in (3, 6)), *([(0, y), (9, y)] for y in (3, 6))],
        [[(0, 0), (9, 0)], [(1, 0), (1, 6)], [(8, 0), (8, 6)]],
        split_into_segments(DRAWINGS["bench"]),
    ],
    ids=["fence", "hash", "table", "bench"],
)
def test_unjoined_two_point_strokes_are_read_as_points(strokes):
    named_points = [[{"x": x, "y": y} for x, y in stroke] for stroke in strokes]
    assert np.array_equal(draw_strokes(strokes), draw_strokes(named_points))
    assert np.array_equal(load_ink(strokes), load_ink(named_points))
    assert "[xs, ys]" not in (read_sketch(strokes, 128).doubt or "")


@pytest.mark.parametrize(
    "strokes",
    [
        [[(0, 10), (90, 10)], [(12, 10), (12, 65)], [(77, 10), (77, 65)]],
        [*([(x, 0), (x, 200)] for x in (20, 90)), *([(20, y), (90, y)] for y in (35, 80, 125, 170))],
    ],
    ids=["table", "ladder"],
)
def test_unjoined_two_point_strokes_as_axis_rows_set_doubt(strokes):
    assert "[xs, ys]" in read_sketch([np.transpose(stroke).tolist() for stroke in strokes], 128).doubt
