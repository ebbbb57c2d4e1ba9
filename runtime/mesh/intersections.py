"""Detection of triangles that intersect each other. Vectors are the columns of (3, N) arrays."""

from typing import NamedTuple

import numpy as np

from sketch2symm.runtime.mesh.indexing import concatenate_ranges, gather_columns
from sketch2symm.runtime.mesh.vectors import compute_area_vectors, cross_columns, dot_columns, normalize_columns

# Faces this close count as intersecting, so that rounding to float32 after a transform cannot make them intersect.
_CLEARANCE = 1e-6
_FOLDED_COSINE = -0.9995  # Two faces with a common edge overlap if their normals are this close to opposite.
_BIN_SIZE = 2.0  # Of the broad phase, as a multiple of the mean extent of a face.
_MAX_BINS_PER_AXIS = 64


class Intersections(NamedTuple):
    """Pairs of faces that intersect. A pair may occur more than once."""

    piercing_faces: np.ndarray  # (N,): the face with an edge that passes through the other
    pierced_faces: np.ndarray  # (N,)
    vertex_indices: np.ndarray  # (N,): the end of that edge that is nearer to the plane of the pierced face
    offsets: np.ndarray  # (3, N): moves that vertex onto that plane


def find_intersections(vertices: np.ndarray, faces: np.ndarray, max_cosine: float = np.inf) -> Intersections:
    """Find the `faces` (3, F) that intersect, or are folded onto each other. They index `vertices` (3, V).

    Pairs of faces whose normals have a dot product of `max_cosine` or more are skipped.
    """
    corners = gather_columns(vertices, faces).astype(np.float64, copy=False)  # (axis, corner, face)
    normals = normalize_columns(compute_area_vectors(corners))
    first, second = _find_overlapping_boxes(corners.min(1) - _CLEARANCE, corners.max(1) + _CLEARANCE)
    cosines = dot_columns(gather_columns(normals, first), gather_columns(normals, second))
    angled = np.flatnonzero(cosines < max_cosine)
    first, second, cosines = (
        gather_columns(first, angled),
        gather_columns(second, angled),
        gather_columns(cosines, angled),
    )

    # Each pair is tested in both orders: the edges of `piercing` against the interior of `pierced`.
    piercing, pierced = np.concatenate([first, second]), np.concatenate([second, first])
    piercing_indices, pierced_indices = gather_columns(faces, piercing), gather_columns(faces, pierced)
    is_free = (piercing_indices[:, None] != pierced_indices).all(1)
    plane_offsets = dot_columns(normals, corners[:, 0])
    heights = dot_columns(gather_columns(corners, piercing), gather_columns(normals, pierced)[:, None])
    heights -= gather_columns(plane_offsets, pierced)
    is_below, is_above = is_free & (heights < _CLEARANCE), is_free & (heights > -_CLEARANCE)
    next_corners = np.array([1, 2, 0])
    starts, pairs = np.nonzero(is_below & is_above[next_corners] | is_above & is_below[next_corners])
    ends = gather_columns(next_corners, starts)

    start_heights, end_heights = np.abs(heights[starts, pairs]), np.abs(heights[ends, pairs])
    fractions = (start_heights + 1e-30) / (start_heights + end_heights + 2e-30)
    start_points, end_points = corners[:, starts, piercing[pairs]], corners[:, ends, piercing[pairs]]
    hit_points = start_points + fractions * (end_points - start_points)
    is_hit = _contains_points(corners.take(pierced[pairs], axis=2), normals.take(pierced[pairs], axis=1), hit_points)
    hit_corners = np.where(fractions < 0.5, starts, ends)[is_hit]

    folds = np.flatnonzero((np.tile(cosines, 2) < _FOLDED_COSINE) & (is_free.sum(0) == 1))
    hit_pairs = np.concatenate([pairs[is_hit], folds])
    hit_corners = np.concatenate([hit_corners, is_free[:, folds].argmax(0)])
    offsets = -heights[hit_corners, hit_pairs] * normals[:, pierced[hit_pairs]]
    return Intersections(piercing[hit_pairs], pierced[hit_pairs], piercing_indices[hit_corners, hit_pairs], offsets)


def _contains_points(corners: np.ndarray, normals: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return whether each of `points` (3, N) projects along its `normals` into its triangle of `corners` (3, 3, N)."""
    edges = corners[:, [1, 2, 0]] - corners
    inward_normals = normalize_columns(cross_columns(normals[:, None], edges))
    is_within_edges = (dot_columns(points[:, None] - corners, inward_normals) > -_CLEARANCE).all(0)
    return is_within_edges & normals.any(0)


def _find_overlapping_boxes(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of indices of boxes that overlap, once. `lower` and `upper` (3, N) are their corners.

    The boxes are binned along X and Z, and swept along Y within each bin.
    """
    origin = lower.min(1, keepdims=True)
    lower, upper = lower - origin, upper - origin
    extents = upper.max(1, keepdims=True)
    bin_sizes = np.maximum(_BIN_SIZE * (upper - lower).mean(1, keepdims=True), extents / (_MAX_BINS_PER_AXIS - 1))
    first_bins = (lower[::2] / bin_sizes[::2]).astype(np.intp)
    x_counts, z_counts = (upper[::2] / bin_sizes[::2]).astype(np.intp) - first_bins + 1
    bin_counts = x_counts * z_counts
    boxes = np.repeat(np.arange(len(bin_counts)), bin_counts)
    x_steps, z_steps = np.divmod(concatenate_ranges(0 * bin_counts, bin_counts), gather_columns(z_counts, boxes))
    bins = (first_bins[0].take(boxes) + x_steps) * _MAX_BINS_PER_AXIS + first_bins[1].take(boxes) + z_steps
    bin_offsets = bins * 2 * extents[1]
    sweep_starts = bin_offsets + lower[1].take(boxes)
    order = sweep_starts.argsort()
    sweep_ends = (bin_offsets + upper[1].take(boxes)).take(order)
    next_entries = np.arange(1, len(order) + 1)
    pair_counts = np.searchsorted(gather_columns(sweep_starts, order), sweep_ends, "right") - next_entries
    second_entries = concatenate_ranges(next_entries, pair_counts)

    # A pair is reported in the first bin that both boxes cover: along each axis, one of them starts in that bin.
    continued_axes = ((x_steps > 0) + 2 * (z_steps > 0)).astype(np.uint8).take(order)
    is_first_bin = np.repeat(continued_axes, pair_counts) & gather_columns(continued_axes, second_entries) == 0
    boxes = gather_columns(boxes, order)
    first, second = np.repeat(boxes, pair_counts)[is_first_bin], boxes.take(second_entries[is_first_bin])
    for low, high in zip(lower[::2], upper[::2], strict=True):
        is_apart = (gather_columns(low, first) > gather_columns(high, second)) | (
            gather_columns(low, second) > gather_columns(high, first)
        )
        overlapping = np.flatnonzero(~is_apart)
        first, second = gather_columns(first, overlapping), gather_columns(second, overlapping)
    return first, second
