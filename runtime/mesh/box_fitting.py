"""A greedy cover of a voxel grid with axis-aligned boxes."""

from itertools import permutations

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns

_OCCUPIED_SCORE, _EMPTY_SCORE = 1000, -700  # Of one voxel in a box.
# The one-voxel shell around a box scores too little for its own box, but enough that later boxes touch it.
_SHELL_SCORE, _COVERED_SCORE = 10, -1
_MIN_BOX_SCORE = 6 * _OCCUPIED_SCORE
_SEED_COUNT = 96
_AXIS_ORDERS = np.resize(list(permutations(range(3))), (_SEED_COUNT, 3))
_CANDIDATE_COUNTS = (_SEED_COUNT, 32, 8)  # Of the best boxes so far, that each round of the ascent continues.


def fit_boxes(occupancy: np.ndarray, max_boxes: int) -> np.ndarray:
    """Cover the cubic bool grid `occupancy` with at most `max_boxes` boxes. Returns corners (B, 2, 3) in voxels."""
    scores = occupancy * np.int32(_OCCUPIED_SCORE - _EMPTY_SCORE) + np.int32(_EMPTY_SCORE)
    summed_volume = np.zeros(np.add(scores.shape, 1), np.int32)
    _add_scores(summed_volume, scores, np.zeros(3, np.intp))
    uncovered_voxels = np.flatnonzero(occupancy)
    rng = np.random.default_rng(0)
    boxes: list[np.ndarray] = []
    while len(boxes) < max_boxes and len(uncovered_voxels):
        seeds = np.array(np.unravel_index(rng.choice(uncovered_voxels, _SEED_COUNT), scores.shape))
        box, score = _find_best_box(summed_volume, seeds)
        if score < _MIN_BOX_SCORE:
            break
        boxes.append(box)
        shell_start = np.maximum(box[0] - 1, 0)
        shell_scores = scores[tuple(map(slice, shell_start, box[1] + 1))]
        previous_scores = shell_scores.copy()
        np.minimum(shell_scores, _SHELL_SCORE, out=shell_scores)
        scores[tuple(map(slice, *box))] = _COVERED_SCORE
        _add_scores(summed_volume, shell_scores - previous_scores, shell_start)
        uncovered_voxels = uncovered_voxels[gather_columns(scores.ravel(), uncovered_voxels) == _OCCUPIED_SCORE]
    return np.array(boxes, np.float64).reshape(-1, 2, 3)


def _add_scores(summed_volume: np.ndarray, scores: np.ndarray, start: np.ndarray) -> None:
    """Update the summed-volume table `summed_volume` for a block of added `scores` whose first voxel is `start`."""
    x, y, z = start + 1
    affected = summed_volume[x:, y:, z:]
    sums = scores.cumsum(2, np.int32).cumsum(1, np.int32)
    for index in range(1, len(sums)):  # Faster than `cumsum` along the first axis.
        sums[index] += sums[index - 1]
    # Past the end of the block, the sums stay constant.
    for axis in (2, 1):
        sums = sums.take(np.arange(affected.shape[axis]), axis, mode="clip")
    affected[: len(sums)] += sums
    affected[len(sums) :] += sums[-1]


def _find_best_box(summed_volume: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, int]:
    """Grow a box from each voxel in `seeds` (3, N). Return the box (2, 3) with the highest sum, and that sum.

    Uses coordinate ascent: each step solves the maximum-subarray problem along one axis of `summed_volume`.
    """
    positions = np.arange(len(summed_volume))
    # In `corners` (2, 3, N) and `strides` (3, N), each box has its own order of axes.
    corners = np.take_along_axis(np.array([seeds, seeds + 1]), _AXIS_ORDERS.T[None], axis=1)
    strides = len(summed_volume) ** (2 - _AXIS_ORDERS.T)
    sums = np.zeros(_SEED_COUNT, np.int32)
    for candidate_count in _CANDIDATE_COUNTS:
        best = np.argsort(-sums, kind="stable")[:candidate_count]
        corners, strides = corners[..., best], strides[:, best]
        rows = np.arange(candidate_count)
        for axis in range(3):
            u_offsets, v_offsets = corners[:, axis - 1] * strides[axis - 1], corners[:, axis - 2] * strides[axis - 2]
            line_starts = (u_offsets[:, None] + v_offsets)[..., None]
            lines = gather_columns(summed_volume.ravel(), line_starts + positions * strides[axis, :, None])
            prefix_sums = lines[1, 1] - lines[0, 1] - lines[1, 0] + lines[0, 0]
            minimums = np.minimum.accumulate(prefix_sums, axis=1)
            ends = (prefix_sums - minimums).argmax(axis=1)
            start_sums = minimums[rows, ends]
            corners[:, axis] = (minimums == start_sums[:, None]).argmax(axis=1), ends
            sums = prefix_sums[rows, ends] - start_sums
    best_index = int(sums.argmax())
    return corners[:, np.argsort(-strides[:, best_index]), best_index], int(sums[best_index])
