"""The positions of a scene's objects on the floor. Coordinates are (right, front), and footprints (width, depth)."""

import numpy as np

_GAP_FRACTION = 0.15  # Of the smaller neighbor's longer side.


def arrange_as_drawn(footprints: np.ndarray, page_centers: np.ndarray, page_scales: np.ndarray) -> np.ndarray:
    """Return positions (N, 2) that are a scaled copy of `page_centers` (N, 2), at which no `footprints` (N, 2) overlap.

    `page_scales` (N,) is each object's meters per unit of the page. The scale is their median, or more if necessary.
    """
    first, second = np.triu_indices(len(footprints), 1)
    longer_sides = footprints.max(axis=1)
    gaps = _GAP_FRACTION * np.minimum(longer_sides[first], longer_sides[second])
    min_distances = (footprints[first] + footprints[second]) / 2 + gaps[:, None]
    page_distances = np.abs(page_centers[first] - page_centers[second])
    # Two footprints are disjoint if they are apart along either axis.
    min_scales = 1 / (page_distances / min_distances).max(axis=1)
    scale = min_scales.max(initial=np.median(page_scales))
    return _center_positions(page_centers * scale, footprints)


def arrange_in_rows(footprints: np.ndarray) -> np.ndarray:
    """Return positions (N, 2) that put `footprints` (N, 2) in rows, from left to right and from back to front."""
    cells = footprints + 2 * _GAP_FRACTION * footprints.max(axis=1, keepdims=True)
    max_row_width = 1.3 * np.sqrt(cells.prod(axis=1).sum())
    positions = np.empty_like(cells)
    row_width = row_start = row_depth = 0.0
    for index, (width, depth) in enumerate(cells):
        if row_width + width / 2 > max_row_width:
            row_start += row_depth
            row_width = row_depth = 0.0
        positions[index] = row_width + width / 2, row_start + depth / 2
        row_width += width
        row_depth = max(row_depth, depth)
    return _center_positions(positions, footprints)


def _center_positions(positions: np.ndarray, footprints: np.ndarray) -> np.ndarray:
    """Return `positions` (N, 2), translated to center the bounding box of `footprints` (N, 2) on the origin."""
    return positions - ((positions - footprints / 2).min(axis=0) + (positions + footprints / 2).max(axis=0)) / 2
