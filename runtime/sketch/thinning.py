"""Guo and Hall's parallel thinning, which preserves the connectivity and the endpoints of strokes."""

from functools import cache

import numpy as np


def thin_strokes(grid: np.ndarray, passes: int) -> None:
    """Remove up to `passes` cells from each side of every stroke in `grid`, in place.

    `grid` is uint8 (H, W) with values 0 and 1, and 0 on its border.
    """
    width = grid.shape[1]
    cells = grid.flatten()
    # Strokes are sparse, so only set cells are visited. Each is indexed by the top-left cell of its 3 x 3 window.
    centers = cells[width + 1 :]
    indices = centers.view(bool).nonzero()[0]
    unchanged_count = 0
    for subiteration in range(2 * passes):
        is_deletable = _build_lookup_table(bool(subiteration % 2)).take(_encode_windows(cells, width, indices))
        deleted_indices = indices[is_deletable]
        unchanged_count = 0 if deleted_indices.size else unchanged_count + 1
        if unchanged_count == 2:
            break
        centers[deleted_indices] = 0
        indices = indices[~is_deletable]
    grid[:] = cells.reshape(grid.shape)


def _encode_windows(cells: np.ndarray, width: int, indices: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 window at each of `indices` as nine bits in row-major order, from the lowest.

    `cells` is a flat grid whose rows have `width` cells.
    """
    row_codes = cells[2:] + cells[2:]  # NumPy adds bytes faster than it shifts them.
    row_codes += cells[1:-1]
    row_codes += row_codes
    row_codes += cells[:-2]
    codes = row_codes[2 * width :].take(indices).astype(np.uint16)
    codes *= np.uint16(64)
    codes += row_codes[width:].take(indices) * np.uint8(8) + row_codes.take(indices)
    return codes


@cache
def _build_lookup_table(is_odd: bool) -> np.ndarray:
    """Return whether a subiteration deletes the center of each window code. `is_odd` selects the side of the strokes.

    A cell is deletable if its neighbors form one component, and occupy two or three of the four adjacent pairs.
    """
    nw, n, ne, w, _, e, sw, s, se = (np.arange(512) >> np.arange(9)[:, None]) % 2 == 1
    corner_first_pairs = np.array([nw | n, ne | e, se | s, sw | w])
    side_first_pairs = np.array([n | ne, e | se, s | sw, w | nw])
    component_counts = (corner_first_pairs & ~np.array([w, n, e, s])).sum(axis=0)
    pair_counts = np.minimum(corner_first_pairs.sum(axis=0), side_first_pairs.sum(axis=0))
    is_opposite_side = e & (n | ne | ~se) if is_odd else w & (s | sw | ~nw)
    return (component_counts == 1) & (pair_counts >= 2) & (pair_counts <= 3) & ~is_opposite_side
