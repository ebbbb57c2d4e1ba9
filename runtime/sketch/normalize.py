"""Normalization of ink: cropping, centering and redrawing, which remove the stroke width and the resolution."""

import math

import numpy as np

from sketch2symm.runtime.errors import SketchError
from sketch2symm.runtime.sketch.morphology import pad_zeros, resize_plane
from sketch2symm.runtime.sketch.regions import find_bounds
from sketch2symm.runtime.sketch.thinning import thin_strokes

MARGIN = 0.06  # Fraction of the output size, on each side.
_MAX_STROKE_WIDTH_FRACTION = 1 / 6  # Of the drawing's extent. Anything wider is a filled shape.
_GRID_BORDER = 2  # Empty cells around the grid, so that every cell has neighbors.


def normalize_sketch(ink: np.ndarray, size: int) -> tuple[np.ndarray, tuple[float, float, float]]:
    """Convert bool (H, W) `ink` to a uint8 (`size`, `size`) sketch: ink 255 on 0, with strokes 1.5 px wide.

    Also returns (left, top, side) of the square that the sketch covers, in pixels of `ink` from its top-left corner.
    """
    if not ink.any():
        raise SketchError("no strokes detected in the ink mask: it is blank")
    rows, columns = find_bounds(ink)
    crop = np.ascontiguousarray(ink[rows, columns], dtype=bool)

    height, width = crop.shape
    stroke_width = estimate_stroke_width(crop)
    # The square is fitted to the strokes' center lines, which do not depend on the stroke width.
    side = max(max(height, width) - stroke_width, 1.0) / (1 - 2 * MARGIN)
    left = (width - side) / 2
    top = (height - side) / 2

    # The grid has two cells per output pixel. Its padding contains the outer half of wide strokes until thinning.
    grid_size = 2 * size
    scale = grid_size / side
    padding = _GRID_BORDER + max(0, math.ceil(max(left, top) * scale))
    grid = np.zeros((grid_size + 2 * padding, grid_size + 2 * padding), np.uint8)
    x_offset = padding - left * scale
    y_offset = padding - top * scale
    resample_ink = _upsample_ink if scale > 1 else _downsample_ink
    resample_ink(crop, grid, x_offset, y_offset, scale)

    empty_rows = max(int(y_offset) - _GRID_BORDER, 0)
    empty_columns = max(int(x_offset) - _GRID_BORDER, 0)
    occupied = grid[empty_rows : len(grid) - empty_rows, empty_columns : len(grid) - empty_columns]
    # Enough passes for two adjacent strokes, and too few to reduce a filled area to its skeleton.
    thin_strokes(occupied, passes=math.ceil(stroke_width * scale + 1))
    window = slice(padding - 1, padding + grid_size + 1)
    sketch = _draw_skeleton(grid[window, window])
    return sketch, (float(columns.start + left), float(rows.start + top), float(side))


def estimate_stroke_width(ink: np.ndarray) -> float:
    """Estimate the stroke width of bool (H, W) `ink` in pixels, from run lengths on about 50 rows and 50 columns."""
    extent = max(ink.shape)
    step = max(1, extent // 50)
    rows, columns = ink[step // 2 :: step], ink[:, step // 2 :: step].T
    scanlines = np.zeros((len(rows) + len(columns), extent + 2), bool)
    scanlines[: len(rows), 1 : 1 + rows.shape[1]] = rows
    scanlines[len(rows) :, 1 : 1 + columns.shape[1]] = columns
    flat = scanlines.ravel()
    transitions = (flat[1:] != flat[:-1]).nonzero()[0]
    run_lengths = np.sort(transitions[1::2] - transitions[::2])
    # Slanted strokes give runs longer than their width, so this takes the 40th percentile and not the median.
    width = float(run_lengths[2 * run_lengths.size // 5]) if run_lengths.size else 1.0
    return width if width <= _MAX_STROKE_WIDTH_FRACTION * extent else 1.0


def _downsample_ink(ink: np.ndarray, grid: np.ndarray, x: float, y: float, scale: float) -> None:
    """Set each cell of `grid` that contains a pixel of `ink`, scaled by `scale` <= 1 and shifted by (`x`, `y`).

    Averaging would lose one-pixel strokes.
    """
    height, width = ink.shape
    grid_rows = (np.arange(0.5, height) * scale + y).astype(np.intp)
    grid_columns = (np.arange(0.5, width) * scale + x).astype(np.intp)
    indices = ink.ravel().nonzero()[0]
    rows = indices // width
    cell_indices = (grid_rows * grid.shape[1]).take(rows) + grid_columns.take(indices - rows * width)
    grid.ravel()[cell_indices] = 1


def _upsample_ink(ink: np.ndarray, grid: np.ndarray, x: float, y: float, scale: float) -> None:
    """Write `ink` into `grid`, scaled by `scale` > 1 and shifted by (`x`, `y`). Interpolation avoids aliasing."""
    height, width = ink.shape
    left = max(math.floor(x), 1)
    top = max(math.floor(y), 1)
    right = min(math.ceil(x + width * scale), grid.shape[1] - 1)
    bottom = min(math.ceil(y + height * scale), grid.shape[0] - 1)
    box = (2 + (left - x) / scale, 2 + (top - y) / scale, 2 + (right - x) / scale, 2 + (bottom - y) / scale)
    interpolated = resize_plane(pad_zeros(ink, 2) * np.uint8(255), (bottom - top, right - left), box)
    # The threshold is under one half, so that diagonally adjacent pixels stay connected.
    grid[top:bottom, left:right] = interpolated > 100


def _draw_skeleton(skeleton: np.ndarray) -> np.ndarray:
    """Draw the 0/1 `skeleton` (2 S + 2, 2 S + 2) with a round three-cell brush, and downsample it to uint8 (S, S)."""
    flat = skeleton.ravel()
    stride = len(skeleton)
    horizontal = flat[:-2] | flat[1:-1]
    horizontal |= flat[2:]
    cross = horizontal[stride:-stride] | flat[1 : -2 * stride - 1]
    cross |= flat[2 * stride + 1 : -1]
    square = cross | horizontal[: -2 * stride]
    square |= horizontal[2 * stride :]
    # The brush's corners have 3/5 of the weight, which makes diagonal lines as dense as vertical ones.
    coverage = cross
    coverage += square
    coverage += coverage
    coverage += square
    size = stride // 2 - 1
    upper_rows, lower_rows = (
        np.ndarray((size, 2 * size), np.uint8, coverage, offset, strides=(2 * stride, 1)) for offset in (0, stride)
    )
    # As uint16, two adjacent cells are one element, and multiplying by 257 adds them in its high byte.
    block_sums = (upper_rows + lower_rows).view(np.uint16)
    block_sums *= np.uint16(257)
    block_sums >>= np.uint16(8)
    block_sums *= np.uint16(51)
    block_sums >>= np.uint16(2)
    return block_sums.astype(np.uint8)
