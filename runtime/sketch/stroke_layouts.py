"""The layouts in which drawing libraries store a stroke, converted to arrays of (x, y) points."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.pixels import convert_tensor

# Keys and values with which signature_pad, Konva and react-sketch-canvas mark a stroke that erases.
_ERASER_MARKERS = (
    ("compositeOperation", "destination-out"),
    ("globalCompositeOperation", "destination-out"),
    ("tool", "eraser"),
    ("drawMode", False),
)
_POINT_KEYS = ("points", "paths")
_COLOR_KEYS = ("penColor", "strokeColor", "brushColor", "stroke", "color")
_WHITE_NAMES = frozenset(["white", "#fff", "#ffffff", "rgb(255,255,255)", "rgba(255,255,255,1)"])
_MAX_COMPARED_STROKES = 400


def extract_coordinates(stroke: Any, index: int) -> np.ndarray:
    """Return the coordinates of `stroke`, which has `index` in its list, as a float64 array.

    In a point with "x" and "y", other keys such as time and pressure are ignored. A nonzero "z" is kept, so that the
    caller rejects the stroke: its view direction is unknown.
    """
    if isinstance(stroke, Mapping):
        point_key = next((key for key in _POINT_KEYS if key in stroke), None)
        if point_key:
            return _extract_object_coordinates(stroke, stroke[point_key], index)
        # One point, or a list of values for each axis.
        return np.array([stroke[axis] for axis in ("xyz" if stroke.get("z") else "xy")], np.float64).T
    if isinstance(stroke, list | tuple) and stroke and isinstance(stroke[0], Mapping):
        has_depth = any(isinstance(point, Mapping) and point.get("z") for point in stroke)
        return np.array([[point[axis] for axis in ("xyz" if has_depth else "xy")] for point in stroke], np.float64)
    return np.asarray(convert_tensor(stroke), np.float64)


def has_named_keys(stroke: Any) -> bool:
    """Return whether the non-empty `stroke` is a mapping or a list of mappings, whose layout is unambiguous."""
    return isinstance(stroke, Mapping) or (isinstance(stroke, list | tuple) and isinstance(stroke[0], Mapping))


def is_white(stroke: Any) -> bool:
    """Return whether `stroke` is a mapping whose color is white."""
    if not isinstance(stroke, Mapping):
        return False
    return any(str(stroke.get(key)).lower().replace(" ", "") in _WHITE_NAMES for key in _COLOR_KEYS)


def has_axis_rows(arrays: list[np.ndarray]) -> bool:
    """Return whether `arrays`, all (2, 2) or all (3, 2), are two-point strokes as [xs, ys] and not lists of points.

    Both readings fit the shape. In the right one, the strokes of a drawing meet end to end.
    """
    return _compare_readings(arrays, _measure_joined_fraction) >= 0.3


def resembles_axis_rows(arrays: list[np.ndarray]) -> bool:
    """Return whether `arrays`, as in `has_axis_rows`, have many more horizontal and vertical strokes as [xs, ys]."""
    return len(arrays) > 2 and _compare_readings(arrays, _measure_aligned_fraction) >= 0.3


def _compare_readings(arrays: list[np.ndarray], measure_score: Callable[[np.ndarray], float]) -> float:
    """Return `measure_score` of the endpoints (N, 2, 2) of `arrays` as [xs, ys], minus that as lists of points."""
    strokes = np.stack(arrays[:_MAX_COMPARED_STROKES])
    if not np.abs(strokes).max() < 1e150:  # Also false for NaN, which the caller rejects.
        return 0
    return measure_score(strokes[:, :2].transpose(0, 2, 1)) - measure_score(strokes[:, [0, -1]])


def _measure_aligned_fraction(endpoints: np.ndarray) -> float:
    """Return the fraction of the strokes in `endpoints` (N, 2, 2) that are within 6 degrees of an axis."""
    extents = np.abs(endpoints[:, 0] - endpoints[:, 1])
    return float((extents.min(axis=1) < 0.1 * extents.max(axis=1)).mean())


def _extract_object_coordinates(stroke: Mapping, points: Any, index: int) -> np.ndarray:
    """Return `points` (N, 2), moved by any "x" and "y" of the object `stroke`, which has `index` in its list."""
    if stroke.get("isDeleted"):
        return np.empty((0, 2))
    if any(stroke.get(key) == value for key, value in _ERASER_MARKERS):
        raise SketchError(f"stroke {index} is an eraser stroke, which points cannot express; export the drawing as PNG")
    if stroke.get("angle") or stroke.get("rotation") or any(stroke.get(key, 1) != 1 for key in ("scaleX", "scaleY")):
        raise SketchError(
            f"stroke {index} is rotated or scaled; apply that to its points, or export the drawing as PNG"
        )
    coordinates = extract_coordinates(points, index)
    if coordinates.ndim == 1:
        coordinates = coordinates.reshape(-1, 2)  # [x0, y0, x1, y1, ...]
    if coordinates.shape[1:] != (2,):
        return coordinates
    return coordinates + np.array([stroke.get("x", 0), stroke.get("y", 0)], np.float64)


def _measure_joined_fraction(endpoints: np.ndarray) -> float:
    """Return the fraction of the strokes in `endpoints` (N, 2, 2) that meet one to three other strokes at both ends."""
    points = endpoints.reshape(-1, 2)
    lengths = np.abs(endpoints[:, 0] - endpoints[:, 1]).max(axis=1)
    tolerances = np.minimum(0.025 * np.ptp(points, axis=0).max(), 0.25 * lengths).repeat(2)
    is_near = np.abs(points[:, None] - points).max(axis=2) <= np.minimum.outer(tolerances, tolerances)
    # Strokes that coincide, or have no length, are artifacts of the wrong reading.
    pairs = is_near.reshape(len(endpoints), 2, len(endpoints), 2)
    is_duplicate = (pairs[:, 0, :, 0] & pairs[:, 1, :, 1]) | (pairs[:, 0, :, 1] & pairs[:, 1, :, 0])
    neighbor_counts = (pairs.any(axis=3) & ~is_duplicate[:, None]).sum(axis=2)
    is_joined = ((neighbor_counts >= 1) & (neighbor_counts <= 3)).all(axis=1) & (lengths > 0)
    return float(is_joined.mean())
