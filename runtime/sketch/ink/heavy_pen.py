"""Center lines of a drawing in a pen so wide that its strokes merge, as in an icon or a small marker sketch."""

import numpy as np

from sketch2symm.runtime.sketch.morphology import dilate_plane, erode_zero_padded, pad_zeros, resize_plane
from sketch2symm.runtime.sketch.pixels import compute_quantile
from sketch2symm.runtime.sketch.regions import label_components
from sketch2symm.runtime.sketch.thinning import thin_strokes

_MERGED_STROKES_MESSAGE = "the pen is so wide that strokes merge, and detail may be lost; use a thinner pen"

_TRACE_SIZE = 320  # Pixels along the drawing's longer side during tracing.
_MARGIN = 2
_MIN_RADIUS = 6  # Of the pen, in traced pixels.
_MAX_RADIUS = 19
_MAX_MERGED_FRACTION = 0.1  # Of the skeleton's length. Junctions alone stay below it.


def trace_heavy_pen(contrast: np.ndarray) -> tuple[np.ndarray, float, float, str | None] | None:
    """Trace the center lines of the tightly cropped uint8 `contrast`, if it shows one wide pen, or else return None.

    Where strokes merge into an area, the line runs half a pen's width inside its contour. Returns the one-pixel bool
    lines, their pixel size and the width of their margin, both in input pixels, and a message if many strokes merge.
    """
    pen_level = compute_quantile(contrast[contrast > contrast.max() // 2], 0.7)
    has_midtones = erode_zero_padded((contrast > 8) & (contrast < 0.75 * pen_level), 1 + max(contrast.shape) // 100)
    if has_midtones.any():
        return None  # A fill in a second color.
    pixel_size = max(contrast.shape) / _TRACE_SIZE
    shape = tuple(max(1, round(size / pixel_size)) for size in contrast.shape)
    mask = pad_zeros(resize_plane(contrast, shape) > pen_level // 2, _MARGIN)
    holes = label_components(~mask)
    hole_ratio = holes.areas[2:].sum() / max(mask.sum(), 1)  # Label 1 is the outside.
    is_open = hole_ratio < 0.03
    if is_open and erode_zero_padded(mask, 2 * _MAX_RADIUS).any():
        return None  # A silhouette. The tests below would also reject it, but are slower.
    distances = _compute_distances(mask)
    radii = distances[_compute_skeleton(mask)]
    if not radii.size:
        return None
    pen_radius = compute_quantile(radii, 0.2)
    if not _MIN_RADIUS <= pen_radius <= _MAX_RADIUS:
        return None
    # A silhouette's limbs vary in width, and its body is many times wider than they are.
    constant_fraction = (np.abs(radii.astype(np.intp) - pen_radius) <= 1 + 0.15 * pen_radius).mean()
    body_fraction = (dilate_plane(distances > 3 * pen_radius, 3 * pen_radius) & mask).sum() / mask.sum()
    if is_open:  # Strokes that enclose no paper need more evidence.
        is_one_pen = constant_fraction > 0.55 and body_fraction == 0 and radii.size > 1.5 * _TRACE_SIZE
    else:  # Doubled strokes vary in width too, but enclose more paper than a silhouette does.
        is_one_pen = (constant_fraction > 0.25 or (hole_ratio > 0.5 and body_fraction == 0)) and body_fraction <= 0.4
    if not is_one_pen:
        return None
    # The skeleton would loop around each pinhole that two adjacent strokes leave.
    mask = mask | holes.to_mask(holes.areas < pen_radius**2)
    # Carving out the middle of a merged area leaves a stroke along each side. A junction is too short for that.
    merged_radius = 1.45 * pen_radius + 1
    merged = label_components(_compute_distances(mask) > merged_radius)
    mask &= ~merged.to_mask(merged.extents > 4 * pen_radius)
    doubt = _MERGED_STROKES_MESSAGE if (radii > merged_radius).mean() > _MAX_MERGED_FRACTION else None
    return _compute_skeleton(mask), pixel_size, _MARGIN * pixel_size, doubt


def _compute_distances(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's octagonal distance to the background of `mask`, as uint8. `mask` is unset on its border."""
    distances = np.zeros(mask.shape, np.uint8)
    remaining = mask
    for step in range(255):
        if not remaining.any():
            break
        distances += remaining
        if step % 2:
            remaining = erode_zero_padded(remaining, 1)
        else:
            padded = pad_zeros(remaining, 1)
            remaining = remaining & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return distances


def _compute_skeleton(mask: np.ndarray) -> np.ndarray:
    """Return the one-pixel skeleton of `mask`, which is unset on its border."""
    grid = mask.astype(np.uint8)
    thin_strokes(grid, passes=_TRACE_SIZE // 2)
    return grid > 0
