"""Parsing and rasterization of strokes, which are lists of points."""

import json
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.stroke_layouts import (
    extract_coordinates,
    has_axis_rows,
    has_named_keys,
    is_white,
    resembles_axis_rows,
)

EXTENT = 512  # Pixels along the drawing's longer side.
MAX_STROKES = 20_000
MAX_POINTS = 500_000

_LAYOUT_HINT = "pass a list of strokes, each a list of (x, y) points"
_JSON_HINT = 'write [[[x, y], ...], ...] or {"strokes": [[[x, y], ...], ...]}'
_AMBIGUOUS_LAYOUT_MESSAGE = (
    'the strokes were read as lists of points, but also fit [xs, ys]; name the axes, as in {"x": xs, "y": ys}'
)
_POINT_LIMIT_MESSAGE = f"there are more than {MAX_POINTS:,} points, which is the limit"


def parse_strokes(content: bytes) -> list[Any]:
    """Parse the JSON `content` as a list of strokes. For malformed JSON, the SketchError's cause is the parse error."""
    # Checked first, because parsing keeps the GIL and can take twenty times the size of `content` in memory.
    if max(content.count(b","), content.count(b"["), content.count(b"{")) > 3 * (MAX_POINTS + MAX_STROKES):
        raise SketchError(_POINT_LIMIT_MESSAGE)
    try:
        strokes = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise SketchError(f"the content is not valid JSON ({error}); {_JSON_HINT}") from error
    if isinstance(strokes, dict) and "strokes" in strokes:
        if len(strokes) > 1:  # Ignoring a key such as "category" would give a plausible but wrong shape.
            raise SketchError('the JSON object may hold only "strokes"; give settings as options, or in the query')
        strokes = strokes["strokes"]
    if not isinstance(strokes, list):
        raise SketchError(f"the JSON does not hold strokes; {_JSON_HINT}")
    return strokes


def draw_strokes(strokes: Iterable[Any]) -> np.ndarray:
    """Rasterize `strokes`, each a sequence of (x, y) points with y down and in any unit, as bool (H, W) ink."""
    return draw_polylines(to_polylines(strokes))[0]


def draw_polylines(polylines: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rasterize `polylines`, each (N, 2), one pixel wide and `EXTENT` pixels along the longer side.

    Returns the bool (H, W) ink, the (3, 3) matrix from its pixels to the polylines' coordinates, and the pixel (x, y)
    at which each polyline starts.
    """
    points = np.concatenate(polylines) / 2  # Halved, so that no difference overflows.
    if not np.isfinite(points).all():
        raise SketchError("the strokes contain NaN, infinite or missing coordinates")
    origin = points.min(axis=0)
    extent = np.ptp(points, axis=0).max()
    if not extent > 0:
        raise SketchError("the drawing has only one distinct point: it is blank")
    pixels = np.rint((points - origin) / extent * (EXTENT - 1)).astype(np.intp)
    canvas = Image.new("L", tuple((pixels.max(axis=0) + 1).tolist()))
    draw = ImageDraw.Draw(canvas)
    coordinates = pixels.ravel().tolist()
    offsets = list(accumulate(map(len, polylines), initial=0))
    for start, stop in pairwise(offsets):
        path = coordinates[2 * start : 2 * stop]
        draw.line(path if len(path) > 2 else path * 2, fill=1)  # Pillow draws nothing for a single point.
    pixel_size = extent / (EXTENT - 1) * 2
    left, top = 2 * (origin - pixel_size / 4)
    transform = np.array([[pixel_size, 0, left], [0, pixel_size, top], [0, 0, 1]])
    return np.array(canvas).view(bool), transform, pixels[offsets[:-1]]


def to_polylines(strokes: Iterable[Any]) -> list[np.ndarray]:
    """Return the polylines of `read_polylines(strokes)`."""
    return read_polylines(strokes)[0]


def read_polylines(strokes: Iterable[Any]) -> tuple[list[np.ndarray], str | None]:
    """Convert each of `strokes` to a float64 (N, 2) array. The layout is inferred from the shapes of all strokes.

    Also returns a message if another layout is plausible.
    """
    arrays, may_have_axis_rows = _to_arrays(strokes)
    shapes = {array.shape for array in arrays}
    if shapes == {(2,)}:
        return [np.stack(arrays)], None  # One stroke, without the outer list.
    if all(len(shape) == 2 for shape in shapes):
        row_counts = {shape[0] for shape in shapes}
        column_counts = {shape[1] for shape in shapes}
        can_be_axis_rows = may_have_axis_rows and row_counts in ({2}, {3})
        if column_counts == {2} and not (can_be_axis_rows and has_axis_rows(arrays)):
            is_ambiguous = can_be_axis_rows and resembles_axis_rows(arrays)
            return arrays, _AMBIGUOUS_LAYOUT_MESSAGE if is_ambiguous else None
        if can_be_axis_rows and column_counts not in ({1}, {3}):
            return [array[:2].T for array in arrays], None  # [xs, ys] or [xs, ys, times], as in Quick, Draw!
    if all(shape[-1:] == (3,) and len(shape) <= 2 for shape in shapes):
        raise SketchError(
            "the points have three numbers; pass only (x, y), with y down: drop time and pressure, "
            "and project 3D strokes onto the plane that the person was facing"
        )
    raise SketchError(f"the strokes are not all lists of (x, y) points; {_LAYOUT_HINT}, or an image as a NumPy array")


def _to_arrays(strokes: Iterable[Any]) -> tuple[list[np.ndarray], bool]:
    """Convert each non-empty stroke in `strokes` to a float64 array, and enforce `MAX_STROKES` and `MAX_POINTS`.

    Also returns whether rows may be axes, which strokes with named keys rule out.
    """
    may_have_axis_rows = True
    arrays = []
    value_count = white_count = 0
    for index, stroke in enumerate(strokes):
        if index == MAX_STROKES:
            raise SketchError(f"there are more than {MAX_STROKES:,} strokes, which is the limit")
        try:
            array = extract_coordinates(stroke, index)
        except SketchError:
            raise
        except (KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
            raise SketchError(f"stroke {index} is not a list of points made of numbers; {_LAYOUT_HINT}") from error
        value_count += array.size
        if value_count > 2 * MAX_POINTS:
            raise SketchError(_POINT_LIMIT_MESSAGE)
        if array.size:
            arrays.append(array)
            may_have_axis_rows &= not has_named_keys(stroke)
            white_count += is_white(stroke)
    if 0 < white_count < len(arrays):
        raise SketchError("some strokes are white, and may erase others; remove them, or export the drawing as PNG")
    if not arrays:
        raise SketchError("the drawing has no strokes: it is blank")
    return arrays, may_have_axis_rows
