"""Partition of a solid into nearly convex parts: recursive bisection, followed by greedy merging.

A part is bounded by a discrete oriented polytope (k-DOP), which is its greatest projection on each of 50 directions.
Two parts merge by an elementwise maximum. A part's concavity is the volume of empty space in its polytope.
"""

import heapq
from itertools import count, permutations, product
from typing import NamedTuple

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows
from sketch2symm.runtime.mesh.vectors import multiply_matrices

_AXES = [*np.eye(3), *-np.eye(3)]
_DIAGONALS = [vector for vector in product((-1, 0, 1), repeat=3) if np.count_nonzero(vector) > 1]
_HALF_DIAGONALS = [vector for a, b in product((-1, 1), (-2, 2)) for vector in permutations((a, b, 0))]
_DIRECTIONS = np.array([*_AXES, *_DIAGONALS, *_HALF_DIAGONALS], np.float32)
_DIRECTION_INDICES = np.arange(len(_DIRECTIONS))[:, None]
_LEVEL_COUNT = 128  # Projections are quantized to this many levels across the unit cube.
_MAX_SAMPLES = 5120
_MAX_LEAVES = 112
_LEAF_CONCAVITY = 1e-4  # Volumes are fractions of the unit cube.
_MERGED_CONCAVITY = 4e-4
_OVERLAP = 0.6  # Point spacings on each side of a cut, so that no gap opens between the parts.
_MIN_CUT_EXTENT = 4  # In point spacings.
_ADJACENT_LEVELS = 2
_FOLDED_ROWS = 16
_PAIR_BLOCK_SIZE = 16  # Keeps the bitsets of the pairs that are measured together in the CPU cache.


class _Part(NamedTuple):
    """A subset of the solid's points."""

    indices: np.ndarray
    polytope: np.ndarray
    """uint8: the greatest level along each direction."""
    concavity: float


class _EmptySpace:
    """Random samples of the empty space around a solid, as bitsets that count those in a polytope quickly."""

    def __init__(self, is_empty: np.ndarray) -> None:
        """Sample the centers of the voxels that are set in `is_empty`, a cubic grid over the unit cube."""
        voxels = np.flatnonzero(is_empty)
        sample_count = min(_MAX_SAMPLES, len(voxels)) // 64 * 64
        self._sample_volume = len(voxels) / is_empty.size / max(sample_count, 1)
        samples = np.random.default_rng(0).choice(voxels, sample_count, replace=False)
        centers = (np.column_stack(np.unravel_index(samples, is_empty.shape)) + 0.5) / len(is_empty)
        levels = _project_points(centers)
        # Bit s of row (level, direction) is set if the projection of sample s is below that level.
        table = np.zeros((_LEVEL_COUNT + 1, len(_DIRECTIONS), sample_count // 8), np.uint8)
        offsets = np.arange(table[0].size).reshape(table[0].shape) + table[0].size
        for bit, bit_levels in enumerate(np.split(levels, 8, axis=1)):
            table.ravel()[bit_levels.astype(np.intp) * table[0].size + offsets] |= 1 << bit
        words = table.view(np.uint64)
        for level in range(1, _LEVEL_COUNT):
            words[level] |= words[level - 1]
        self._rows = words.reshape(len(words) * len(_DIRECTIONS), sample_count // 64)

    def measure_volumes(self, polytopes: np.ndarray) -> list[float]:
        """Return the empty volume in each of `polytopes` (N, directions)."""
        row_indices = polytopes.T.astype(np.intp) * len(_DIRECTIONS) + _DIRECTION_INDICES
        bitsets = np.bitwise_and.reduce(gather_rows(self._rows, row_indices))
        return [int.from_bytes(bitset.tobytes(), "little").bit_count() * self._sample_volume for bitset in bitsets]


def partition_solid(points: np.ndarray, spacing: float, is_empty: np.ndarray, max_parts: int) -> list[np.ndarray]:
    """Return the indices of `points` (N, 3) in each of at most `max_parts` nearly convex parts, which overlap slightly.

    `points` sample a solid in the unit cube, `spacing` apart on its surface. `is_empty` is a cubic grid of the rest.
    """
    empty_space = _EmptySpace(is_empty)
    return _merge_parts(_bisect_solid(points, spacing, empty_space), empty_space, max_parts)


def _project_points(points: np.ndarray) -> np.ndarray:
    """Return the uint8 level (directions, N) of each of `points` (N, 3), which are in the unit cube."""
    scaled_directions = _DIRECTIONS * ((_LEVEL_COUNT - 1) / np.abs(_DIRECTIONS).sum(axis=1, keepdims=True))
    projections = multiply_matrices(scaled_directions, points.T.astype(np.float32, order="C") - np.float32(0.5))
    projections += _LEVEL_COUNT / 2
    return projections.astype(np.uint8)


def _compute_polytope(levels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the maximum (directions,) of the rows `indices` of `levels` (N, directions)."""
    # NumPy reduces a few long rows faster than many short ones. Repeated indices complete the last long row.
    padded_indices = np.concatenate([indices, indices[:1].repeat(-len(indices) % _FOLDED_ROWS)])
    long_rows = gather_rows(levels, padded_indices).reshape(-1, _FOLDED_ROWS * levels.shape[1])
    return long_rows.max(axis=0).reshape(_FOLDED_ROWS, -1).max(axis=0)


def _bisect_solid(points: np.ndarray, spacing: float, empty_space: _EmptySpace) -> list[_Part]:
    """Halve the most concave part of `points` across its longest side, until all are convex or there are too many."""
    levels = np.ascontiguousarray(_project_points(points).T)
    coordinates = np.ascontiguousarray(points.T)
    leaves: list[_Part] = []
    heap: list[tuple[float, int, _Part]] = []
    counter = count()

    def push_parts(*index_sets: np.ndarray) -> None:
        polytopes = np.array([_compute_polytope(levels, indices) for indices in index_sets])
        for part in map(_Part, index_sets, polytopes, empty_space.measure_volumes(polytopes)):
            heapq.heappush(heap, (-part.concavity, next(counter), part))

    push_parts(np.arange(len(points)))
    while heap and len(heap) + len(leaves) < _MAX_LEAVES and heap[0][2].concavity > _LEAF_CONCAVITY:
        part = heapq.heappop(heap)[2]
        lower, upper = _get_level_bounds(part.polytope) / (_LEVEL_COUNT - 1)
        axis = (upper - lower).argmax()
        if upper[axis] - lower[axis] < _MIN_CUT_EXTENT * max(spacing, 2 / _LEVEL_COUNT):
            leaves.append(part)
            continue
        offsets = gather_columns(coordinates[axis], part.indices) - np.float32(lower[axis] + upper[axis]) / 2
        push_parts(part.indices[offsets < _OVERLAP * spacing], part.indices[offsets > -_OVERLAP * spacing])
    return leaves + [part for _, _, part in heap]


def _merge_parts(leaves: list[_Part], empty_space: _EmptySpace, max_parts: int) -> list[np.ndarray]:
    """Merge the adjacent `leaves` whose union is least concave, down to `max_parts`, and then while it is convex."""
    index_sets = {key: [leaf.indices] for key, leaf in enumerate(leaves)}
    polytopes = np.zeros((2 * len(leaves), len(_DIRECTIONS)), np.uint8)  # By key. Each merge creates a new key.
    polytopes[: len(leaves)] = [leaf.polytope for leaf in leaves]
    heap: list[tuple[float, int, int]] = []

    def push_pairs(keys: np.ndarray, other_keys: np.ndarray, max_gap: int = _ADJACENT_LEVELS) -> None:
        """Push those of the pairs of `keys` and `other_keys` (N,) whose boxes are within `max_gap` levels."""
        bounds, other_bounds = (polytopes[:, :6].take(indices, axis=0) for indices in (keys, other_keys))
        reaches = np.add(bounds, other_bounds.take([3, 4, 5, 0, 1, 2], axis=1), dtype=np.int16)
        adjacent = np.flatnonzero(reaches.min(axis=1) >= _LEVEL_COUNT - 1 - max_gap)
        for start in range(0, len(adjacent), _PAIR_BLOCK_SIZE):
            block = adjacent[start : start + _PAIR_BLOCK_SIZE]
            first, second = keys[block], other_keys[block]
            concavities = empty_space.measure_volumes(np.maximum(polytopes[first], polytopes[second]))
            for entry in zip(concavities, first.tolist(), second.tolist(), strict=True):
                heapq.heappush(heap, entry)

    push_pairs(*np.tril_indices(len(leaves), -1))
    new_keys = count(len(leaves))
    while len(index_sets) > 1:
        if not heap:  # The remaining parts are not adjacent.
            first, *others = index_sets
            push_pairs(np.full(len(others), first), np.array(others), _LEVEL_COUNT)
        concavity, first, second = heapq.heappop(heap)
        if first not in index_sets or second not in index_sets:
            continue
        if len(index_sets) <= max_parts and concavity > _MERGED_CONCAVITY:
            break
        key = next(new_keys)
        polytopes[key] = np.maximum(polytopes[first], polytopes[second])
        merged_sets = index_sets.pop(first) + index_sets.pop(second)
        push_pairs(np.full(len(index_sets), key), np.array(list(index_sets), np.intp))
        index_sets[key] = merged_sets
    return [np.concatenate(sets) for sets in index_sets.values()]


def _get_level_bounds(polytopes: np.ndarray) -> np.ndarray:
    """Return the minimum and maximum corners (2, ..., 3), in levels, of `polytopes` (..., directions)."""
    return np.array([_LEVEL_COUNT - 1 - polytopes[..., 3:6], polytopes[..., :3]], np.int16)
