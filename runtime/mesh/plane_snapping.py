"""Mesh post-processing that gives manufactured objects planar faces, sharp edges and level feet.

Vertices and normals are (3, V), with +Y up and a longest side near 1. `neighbors` is that of a `SurfaceNet`.
"""

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows
from sketch2symm.runtime.mesh.net import SurfaceNet
from sketch2symm.runtime.mesh.vectors import dot_columns, normalize_columns

_DISPLACEMENT_BLUR_ITERATIONS = 2
# Cosines of the angle between a normal and an axis: the limit for a planar patch, and where its weight starts and
# stops fading.
_PATCH_COSINE, _FADE_START_COSINE, _FADE_END_COSINE = np.cos(np.radians([20, 55, 80])).tolist()
_MAX_CURVATURE = np.radians(9)  # A cylinder's normals spread by 11.5 degrees within one patch.
_MIN_SLOPE = np.radians(6)
_MIN_PATCH_AREA = 0.001
_MAX_DISPLACEMENT = 0.018
_RING_WEIGHTS = np.array([1, 1, 1, 0.67, 0.33], np.float32)  # By a vertex's distance from a patch, in edges.
# Pairs of (maximum gap between a foot and the floor, minimum foot count), tried in order until the object is stable.
_FOOT_LEVELING_STEPS = ((0.025, 2), (0.012, 2), (0.06, 3))
_SOLE_THICKNESS = 0.004
_SNAP_FRACTION = 0.98  # At 1, two vertices could coincide, and a reader would weld them.


def snap_to_planes(net: SurfaceNet) -> np.ndarray:
    """Return the vertices of `net` smoothed, snapped to near-axis-aligned planes, and leveled at the floor."""
    vertices, normals = _smooth_net(net)
    # Rows of 16 bytes are the fastest to gather.
    displacements, is_on_plane = (_to_rows(array) for array in _compute_displacements(net, vertices, normals))
    for _ in range(_DISPLACEMENT_BLUR_ITERATIONS):
        # Diffusing the displacement avoids a visible step at the boundary of a patch.
        blurred = _average_neighbors(displacements, net.neighbors)
        displacements = blurred + is_on_plane * (displacements - blurred)
    snapped = vertices + _SNAP_FRACTION * np.ascontiguousarray(displacements.T[:3])
    for max_gap, min_foot_count in _FOOT_LEVELING_STEPS:
        _align_feet(net, snapped[1], max_gap, min_foot_count)
        if _is_stable(snapped, net.lattice.is_half):
            break
    return snapped


def _smooth_net(net: SurfaceNet) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of `net` after Taubin smoothing, which does not shrink it, and its blurred unit normals."""
    # NumPy gathers a row of 32 bytes about as fast as one number, so positions and normals are blurred together.
    rows = np.zeros((len(net.cells), 8), np.float32)
    for index, values in enumerate([*net.vertices, *normalize_columns(net.normals)]):
        rows[:, index] = values
    blurred_columns = []
    for _ in range(2):
        rows = _average_neighbors(rows, net.neighbors)
        rows[: net.mirror_vertex_count, [0, 3]] = 0
        blurred_columns.append(np.ascontiguousarray(rows.T[:6]))
    once, twice = blurred_columns
    return 2 * once[:3] - twice[:3], normalize_columns(twice[3:])


def _compute_displacements(net: SurfaceNet, vertices: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the displacements (3, V) that move `vertices`, along each axis, onto the plane of their nearest patch.

    A patch consists of vertices of `net` whose `normals` are close to one axis. A rounded edge is projected onto the
    planes on both of its sides, which sharpens it. Also returns whether each displacement reaches its plane.
    """
    signs = (normals > _PATCH_COSINE).view(np.int8) - (normals < -_PATCH_COSINE).view(np.int8)
    directions = signs[0] + signs[1] * np.int8(2) + signs[2] * np.int8(3)  # The axis from 1, with the normal's sign.
    members = np.flatnonzero(directions != 0)
    if not len(members):
        return np.zeros_like(vertices), np.zeros(vertices.shape, bool)
    labels = _label_patches(members, net.neighbors, directions)
    member_axes = np.abs(gather_columns(directions, members)) - 1
    planes, is_planar = _fit_planes(net, vertices, normals, members, labels, member_axes)
    plane_numbers = np.zeros((len(directions), 4), np.int32)  # From 1, by vertex and axis.
    plane_numbers.ravel()[4 * members + member_axes] = (labels + 1) * gather_columns(is_planar, labels)
    ring_counts = _grow_patches(plane_numbers, _to_rows(np.abs(normals) > _FADE_END_COSINE), net.neighbors)

    coefficients = gather_columns(np.hstack([np.zeros((5, 1), np.float32), planes]), plane_numbers.T[:3])
    distances = coefficients[3] + dot_columns(coefficients, vertices)
    angle_weights = (normals * coefficients[4] - _FADE_END_COSINE) / (_FADE_START_COSINE - _FADE_END_COSINE)
    weights = np.minimum(gather_columns(_RING_WEIGHTS, ring_counts.T[:3]), angle_weights.clip(0, 1))
    is_exact = (weights >= 1) & (np.abs(distances) <= _MAX_DISPLACEMENT)
    return distances.clip(-_MAX_DISPLACEMENT, _MAX_DISPLACEMENT) * weights, is_exact


def _grow_patches(plane_numbers: np.ndarray, is_eligible: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Extend `plane_numbers` (V, 4; 0 if unassigned) in place, by rings of `neighbors` where `is_eligible` (V, 4).

    Returns the number of the ring (V, 4) in which each was assigned, as an index of `_RING_WEIGHTS`.
    """
    ring_counts = np.zeros(plane_numbers.shape, np.uint8)
    for _ in _RING_WEIGHTS[1:]:
        is_pending = is_eligible & (plane_numbers == 0)
        ring_counts += is_pending.view(np.uint8)
        plane_numbers += _reduce_neighbors(np.maximum, plane_numbers, neighbors) * is_pending
    return ring_counts


def _fit_planes(
    net: SurfaceNet,
    vertices: np.ndarray,
    normals: np.ndarray,
    members: np.ndarray,
    labels: np.ndarray,
    member_axes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane to the `vertices` and `normals` of each of the P patches into which `labels` divides `members`.

    Returns (5, P): the coefficients of x, y, z and 1 in the distance to the plane along the patch's axis, which is in
    `member_axes`, and the normal's sign. Also returns whether each patch is planar and large enough.
    """
    patch_sizes = np.bincount(labels)
    patch_starts = patch_sizes.cumsum() - patch_sizes
    order = labels.astype(np.min_scalar_type(len(patch_sizes))).argsort(kind="stable")  # A radix sort, up to 16 bits.

    def average_by_patch(rows: np.ndarray) -> np.ndarray:
        """Return the mean (R, P) of each of `rows` (R, M), which are in `order`, over each patch."""
        return np.add.reduceat(rows, patch_starts, axis=1) / patch_sizes.astype(np.float32)

    sorted_members = gather_columns(members, order)
    vertices, normals = gather_columns(vertices, sorted_members), gather_columns(normals, sorted_members)
    centers, mean_normals = average_by_patch(vertices), average_by_patch(normals)
    axes = member_axes[order[patch_starts]]
    areas = patch_sizes * (net.lattice.spacing.prod() / net.lattice.spacing[axes, 0])
    # A patch that reaches the symmetry plane continues in the other half.
    is_mirrored = sorted_members[patch_starts] < net.mirror_vertex_count
    centers[0, is_mirrored] = mean_normals[0, is_mirrored] = 0
    areas[is_mirrored] *= 2

    # On a curved patch the normals correlate with position, whereas noise averages out.
    positions = vertices - centers.repeat(patch_sizes, axis=1)
    spreads = np.sqrt(average_by_patch(positions**2) + 1e-7)
    is_tangent = np.arange(3)[:, None] != axes
    curvatures = np.linalg.norm(is_tangent * average_by_patch(positions * normals) / spreads, axis=0)
    axial_components = mean_normals[axes, np.arange(len(axes))]
    slopes = -mean_normals / np.where(axial_components, axial_components, 1)
    slopes *= np.abs(slopes) > _MIN_SLOPE
    planes = np.array([*slopes, -dot_columns(slopes, centers), np.sign(axial_components)], np.float32)
    return planes, (curvatures < _MAX_CURVATURE) & (areas > _MIN_PATCH_AREA) & (axial_components != 0)


def _align_feet(net: SurfaceNet, heights: np.ndarray, max_gap: float, min_foot_count: int) -> None:
    """Stretch each part that ends within `max_gap` of the floor down to it, and flatten its sole.

    Modifies the `heights` (V,) of `net` in place, and only if there are at least `min_foot_count` such parts.
    """
    floor = heights.min()
    band_top = floor + 2 * max_gap
    members = np.flatnonzero(heights < band_top)
    labels = _label_patches(members, net.neighbors, heights < band_top)
    member_heights = heights.take(members)
    patch_bottoms = np.full(labels.max() + 1, band_top)
    np.minimum.at(patch_bottoms, labels, member_heights)
    is_foot = patch_bottoms < floor + max_gap
    copy_counts = np.full(len(is_foot), 2 if net.lattice.is_half else 1)
    copy_counts[labels[members < net.mirror_vertex_count]] = 1
    if copy_counts[is_foot].sum() >= min_foot_count:
        sole_heights = np.where(is_foot, patch_bottoms + _SOLE_THICKNESS, floor)
        depth_fractions = (band_top - member_heights) / (band_top - sole_heights).take(labels)
        clamped_fractions = np.minimum(depth_fractions, _SNAP_FRACTION + (1 - _SNAP_FRACTION) * depth_fractions)
        heights[members] = band_top - (band_top - floor) * clamped_fractions


def _is_stable(vertices: np.ndarray, is_half: bool) -> bool:
    """Return whether `vertices` touch the floor on both sides of their centroid, along Z and, unless `is_half`, X."""
    is_contact = vertices[1] < vertices[1].min() + _SOLE_THICKNESS
    coordinates = vertices[2:] if is_half else vertices[::2]
    contact_offsets = gather_columns(coordinates, np.flatnonzero(is_contact)) - coordinates.mean(1, keepdims=True)
    return bool((contact_offsets.min(1) < 0).all() and (contact_offsets.max(1) > 0).all())


def _label_patches(members: np.ndarray, neighbors: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Label `members`, the indices of the nonzero `classes` (V,), from 0. `neighbors` of one class share a label."""
    member_classes = gather_columns(classes, members)
    forward_neighbors = gather_columns(neighbors[:3], members)
    is_connected = (gather_columns(classes, forward_neighbors) == member_classes) & (forward_neighbors != members)
    # The neighbor along +Z is the next vertex, so only runs of vertices along Z need to be connected.
    member_runs = np.concatenate([[0], (~is_connected[2, :-1]).cumsum()])
    vertex_runs = np.empty(len(classes), np.intp)
    vertex_runs[members] = member_runs
    edges = np.flatnonzero(is_connected[:2])
    first = gather_columns(np.tile(member_runs, 2), edges)
    second = gather_columns(vertex_runs, gather_columns(forward_neighbors.ravel(), edges))
    roots = label_graph_components(member_runs[-1] + 1, first, second)
    return gather_columns(gather_columns((roots == np.arange(len(roots))).cumsum() - 1, roots), member_runs)


def _to_rows(columns: np.ndarray) -> np.ndarray:
    """Return the transpose of `columns` (3, V), with a fourth column of zeros."""
    rows = np.zeros((columns.shape[1], 4), columns.dtype)
    for axis, values in enumerate(columns):
        rows[:, axis] = values
    return rows


def _average_neighbors(values: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return the mean of `values` (V, ...) over the six `neighbors` of each vertex."""
    total = _reduce_neighbors(np.add, values, neighbors)
    total *= np.float32(1 / 6)
    return total


def _reduce_neighbors(operator: np.ufunc, values: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Reduce `values` (V, ...) over the six `neighbors` of each vertex with the binary `operator`."""
    total = gather_rows(values, neighbors[0])
    for indices in neighbors[1:]:
        operator(total, gather_rows(values, indices), out=total)
    return total
