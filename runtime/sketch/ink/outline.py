"""Shape tests on the outline of a mask, which tell a complete drawing from a part of one."""

import numpy as np

from sketch2symm.runtime.sketch.morphology import dilate_plane, divide_ceil, downsample_max
from sketch2symm.runtime.sketch.normalize import estimate_stroke_width
from sketch2symm.runtime.sketch.regions import Components, fill_enclosed, label_components

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_MAX_TESTED_COMPONENTS = 24
_GRID_SIZE = 120  # Cells along the longer side of a drawing.


def measure_hull_fraction(mask: np.ndarray, stroke_width: float) -> float:
    """Return the fraction of the non-empty `mask` that is on its convex hull, for strokes of `stroke_width`.

    It is about 1 for a primitive such as a line, a rectangle or a circle, and lower with concavities or inner detail.
    """
    points = np.array(np.divmod(np.flatnonzero(mask), mask.shape[1]), float)
    projections = _DIRECTIONS @ points
    depths = (projections.max(axis=1, keepdims=True) - projections).min(axis=0)
    max_depth = stroke_width + 1 + 0.07 * np.ptp(points, axis=1).sum() / 2
    return np.count_nonzero(depths <= max_depth) / depths.size


def measure_primitive_fraction(components: Components, stroke_width: float) -> float:
    """Return the fraction of the ink of `components`, with strokes of `stroke_width`, that is in convex primitives."""
    primitive_area = tested_area = 0.0
    for label in np.argsort(-components.areas)[: min(len(components.areas) - 1, _MAX_TESTED_COMPONENTS)]:
        top, left, bottom, right = components.boxes[label]
        tested_area += components.areas[label]
        if measure_hull_fraction(components.labels[top:bottom, left:right] == label, stroke_width) > 0.93:
            primitive_area += components.areas[label]
    return primitive_area / tested_area


def measure_enclosed_fraction(mask: np.ndarray) -> float:
    """Return the fraction of the tightly cropped `mask` that is unset and has set pixels on all four sides."""
    return float((fill_enclosed(mask) & ~mask).mean())


def measure_complete_area(crop: np.ndarray) -> float:
    """Return the area that the tightly cropped mask `crop` encloses, or 0 if it could be a part of a drawing."""
    cell_size = divide_ceil(max(crop.shape), _GRID_SIZE)
    cells = downsample_max(np.ascontiguousarray(crop), cell_size)
    filled_count = np.count_nonzero(fill_enclosed(cells))
    if filled_count - np.count_nonzero(cells) < 0.14 * cells.size:
        return 0
    components = label_components(cells)
    is_connected = components.areas.max() > 0.5 * components.areas.sum()
    if not is_connected or measure_primitive_fraction(components, estimate_stroke_width(cells)) > 0.6:
        return 0
    return float(filled_count * cell_size**2)


def is_mirror_symmetric(mask: np.ndarray) -> bool:
    """Return whether the tightly cropped `mask` equals its horizontal or vertical mirror image, within one pixel."""
    near_marks = dilate_plane(mask, 1)
    return any(np.flip(near_marks, axis)[mask].mean() > 0.97 for axis in (0, 1))
