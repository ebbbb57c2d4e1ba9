"""Restores the parts that a field shows just under its threshold, without moving the faces that are over it.

The network is unsure where exactly a thin part is, so a leg, a handle or a board is a ridge of the field whose crest
may be negative. Lowering the threshold everywhere would swell every face, so the field is raised only along ridges.
Lengths are for an object whose longest side is near 1.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.indexing import concatenate_ranges, gather_columns
from sketch2symm.runtime.mesh.lattice import Lattice

_MIN_ROD_LOGIT = -2.5
_MIN_SHEET_LOGIT = -1.5
_RIDGE_RADIUS = 0.04  # The prominence of a ridge is its height over the field at this distance, on both sides.
_MIN_ROD_PROMINENCE = 0.25
# Of a rod's prominences along two axes. A lower ratio is a ripple in a sheet, such as the gap between two slats.
_MIN_PROMINENCE_RATIO = 0.3
_MIN_SHEET_PROMINENCE = 0.8
_MAX_SLOPE_RATIO = 0.7  # Of the slope along a ridge to its prominence. The end of a part has a steeper slope.
_CREST_RATIO = 0.4  # The crest is raised to this fraction of its prominence, which sets the part's thickness.
_MAX_CREST_LOGIT = 0.8
_SUPPORT_RADIUS = 0.035  # A point supports the nodes within this distance along each axis.
_MIN_SUPPORTED_FRACTION = 0.6
_MIN_LOOSE_ROD_LENGTH = 0.15
_MIN_MEAN_SHEET_LOGIT = -0.6  # A real opening, such as one between two slats, has lower logits.
_MAX_FREE_RIM_FRACTION = 0.4  # A shelf has one free edge of four.
_MIN_INTERIOR_NEIGHBORS = 7  # Of the 8 that a node has in the interior of a sheet.

_MAX_GAP_LENGTH = 0.14
_MIN_GAP_LOGIT = -3.5
_GAP_PROMINENCE = 1.2

_MAX_UNCOVERED_FRACTION = 0.2  # Of the points, that may be farther than `_SUPPORT_RADIUS` from the solid.
_MIN_THRESHOLD_SHIFT, _MAX_THRESHOLD_SHIFT = 0.05, 1.0

_NEIGHBOR_STEPS = np.array(list(product((-1, 0, 1), repeat=3)))
_AXIS_BITS = np.array([1, 2, 4])


def _build_stencils() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the concatenated steps (N, 3) and weights (N,) of a ridge's cross sections, and their sizes (8,).

    There is one cross section for each sum of the `_AXIS_BITS` of the axes that cross the ridge. The first is empty.
    """
    steps = np.array(list(product(range(-2, 3), repeat=3)))
    weights = (1.25 - np.square(steps).sum(1) / 8).clip(0, 1).astype(np.float32)
    axis_codes = np.arange(8)[:, None]
    is_included = ((steps != 0) @ _AXIS_BITS & ~axis_codes == 0) & (weights > 0) & (axis_codes > 0)
    step_indices = is_included.nonzero()[1]
    return steps[step_indices], weights[step_indices], is_included.sum(1)


_STENCIL_STEPS, _STENCIL_WEIGHTS, _STENCIL_SIZES = _build_stencils()
_STENCIL_STARTS = _STENCIL_SIZES.cumsum() - _STENCIL_SIZES


class _Ridges(NamedTuple):
    """The nodes on the crests of weak ridges."""

    nodes: np.ndarray  # (N,)
    is_across: np.ndarray  # (3, N): whether each axis crosses the ridge. One crosses a sheet, and two or three a rod.
    prominences: np.ndarray  # (N,)


def restore_thin_parts(lattice: Lattice, points: np.ndarray) -> None:
    """Raise `lattice` in place along the weak ridges that `points` (N, 3) support.

    If the solid then still misses many of the points, the field is weak as a whole, and all of it is raised.
    """
    positions = np.array(points.T, np.float32, order="C")
    if lattice.is_half:
        positions[0] = np.abs(positions[0])
    point_nodes = lattice.find_nearest_nodes(positions)
    is_point = np.zeros(len(lattice.values), bool)
    is_point[point_nodes] = True
    is_supported = lattice.dilate_flags(is_point, lattice.count_nodes(_SUPPORT_RADIUS))
    ridges, rod_nodes = _find_ridges(lattice)
    is_selected = _select_ridges(lattice, ridges, is_supported.take(ridges.nodes))
    _raise_ridges(lattice, _Ridges(*(array[..., is_selected] for array in ridges)))
    _close_gaps(lattice, rod_nodes[is_supported.take(rod_nodes)])
    _cover_points(lattice, point_nodes)


def _find_ridges(lattice: Lattice) -> tuple[_Ridges, np.ndarray]:
    """Find the nodes of `lattice` that are weak, and are a prominent maximum along at least one axis.

    Also returns the weak nodes on the axes of rods, including those at their ends, which are not part of a ridge.
    """
    values = lattice.values
    peak_flags = np.zeros(len(values), np.uint8)
    for axis, stride in enumerate(lattice.strides):
        centers = values[stride:-stride]
        is_peak = (centers >= values[: -2 * stride]) & (centers >= values[2 * stride :])
        peak_flags[stride:-stride] += is_peak.view(np.uint8) * np.uint8(1 << axis)
    nodes = np.flatnonzero((peak_flags > 0) & (values > _MIN_ROD_LOGIT) & (values < _MAX_CREST_LOGIT))
    crests = values.take(nodes)
    is_peak = peak_flags.take(nodes) & np.array([[1], [2], [4]], np.uint8) > 0

    offsets = (lattice.count_nodes(_RIDGE_RADIUS).clip(2) * lattice.strides)[:, None]
    before, after = (gather_columns(values, lattice.wrap_nodes(nodes + sign * offsets)) for sign in (-1, 1))
    heights = crests - np.maximum(before, after)
    min_heights = np.maximum(_MIN_PROMINENCE_RATIO * (heights * is_peak).max(0), _MIN_ROD_PROMINENCE)
    is_across = is_peak & (heights > min_heights)
    axis_counts = is_across.sum(0)
    prominences = (heights * is_across).sum(0) / axis_counts.clip(1)
    # A rise toward the body that a part joins is no slope, and neither is the fall on both sides of a slanted part.
    slopes = (np.minimum(np.abs(after - before) / 2, crests - np.minimum(before, after)) * ~is_across).max(0)
    is_sheet = (axis_counts == 1) & (prominences > _MIN_SHEET_PROMINENCE) & (crests > _MIN_SHEET_LOGIT)
    selected = np.flatnonzero((is_sheet | (axis_counts > 1)) & (slopes < _MAX_SLOPE_RATIO * prominences))
    ridges = _Ridges(nodes.take(selected), is_across.take(selected, axis=1), prominences.take(selected))
    return ridges, nodes[axis_counts > 1]


def _select_ridges(lattice: Lattice, ridges: _Ridges, is_supported: np.ndarray) -> np.ndarray:
    """Return whether each node of `ridges` is to be raised.

    Most of its ridge must be near a point, by `is_supported` (N,). A rod must be attached to the solid, or long. A
    sheet must span the space between solid parts: one with a free edge is usually a ragged fin on a rod.
    """
    nodes = ridges.nodes
    if not len(nodes):
        return is_supported
    is_attached = lattice.dilate_flags(lattice.is_inside, (2, 2, 2)).take(nodes)
    crests = lattice.values.take(nodes)
    is_rod = ridges.is_across.sum(0) > 1
    is_weak_sheet = ~is_rod & (crests <= 0)
    labels, neighbor_counts = _label_nodes(lattice, nodes, is_rod + 2 * is_weak_sheet)
    node_counts = np.bincount(labels).take(labels)

    def average_by_ridge(values: np.ndarray) -> np.ndarray:
        """Return, for each node, the mean of `values` (N,) over its connected ridge."""
        return np.bincount(labels, values).take(labels) / node_counts

    is_anchored = (node_counts * lattice.spacing.max() > _MIN_LOOSE_ROD_LENGTH) | (average_by_ridge(is_attached) > 0)
    is_rim = neighbor_counts < _MIN_INTERIOR_NEIGHBORS
    is_spanning = average_by_ridge(is_rim & ~is_attached) <= _MAX_FREE_RIM_FRACTION * average_by_ridge(is_rim)
    is_plausible = np.where(is_rod, is_anchored, is_spanning & (average_by_ridge(crests) > _MIN_MEAN_SHEET_LOGIT))
    return is_plausible & (average_by_ridge(is_supported) >= _MIN_SUPPORTED_FRACTION) | ~(is_rod | is_weak_sheet)


def _close_gaps(lattice: Lattice, rod_nodes: np.ndarray) -> None:
    """Close the gaps in `lattice` between the end of a rod, among `rod_nodes`, and the solid straight ahead of it.

    The field next to a wall is no ridge, so a handle often stops short of it. Each rod gets its best gap only.
    """
    values = lattice.values
    rod_nodes = rod_nodes[(values.take(rod_nodes) > 0) & ~lattice.is_border(rod_nodes)]
    offsets = _NEIGHBOR_STEPS @ lattice.strides
    is_near_inside, is_far_inside = (
        values.take(lattice.wrap_nodes(rod_nodes + step_count * offsets[:, None])) > 0 for step_count in (1, 2)
    )
    # A ray starts where the rod is behind a node and space is ahead. Reversing the steps gives their opposites.
    directions, starts = np.nonzero((is_near_inside & is_far_inside)[::-1] & ~is_far_inside)
    if not len(starts):
        return

    step_counts = np.arange(1, lattice.count_nodes(_MAX_GAP_LENGTH).max() + 2)[:, None]
    ray_nodes = lattice.wrap_nodes(rod_nodes.take(starts) + step_counts * offsets.take(directions))
    ray_values = values.take(ray_nodes)
    has_landed = np.logical_or.accumulate((ray_values > 0) & (step_counts > 2))
    step_lengths = np.linalg.norm(_NEIGHBOR_STEPS * lattice.spacing.T, axis=1).take(directions)
    bottlenecks = np.where(has_landed, 0, ray_values).min(0)
    is_short = (~has_landed).sum(0) * step_lengths <= _MAX_GAP_LENGTH
    rays = np.flatnonzero(has_landed[-1] & is_short & (bottlenecks > _MIN_GAP_LOGIT))
    if not len(rays):
        return
    rays = rays.take(np.argsort(-bottlenecks.take(rays), kind="stable"))
    rod_labels = _label_nodes(lattice, rod_nodes, np.ones(len(rod_nodes), np.uint8))[0]
    rays = rays.take(np.unique(rod_labels.take(starts.take(rays)), return_index=True)[1])

    steps, ray_indices = np.nonzero(~has_landed[:, rays])
    is_along = _NEIGHBOR_STEPS[directions[rays[ray_indices]]].T != 0
    is_across = ~is_along | (is_along.sum(0) > 1)  # Every axis crosses a diagonal rod.
    _raise_ridges(
        lattice, _Ridges(ray_nodes[steps, rays[ray_indices]], is_across, np.full(len(steps), _GAP_PROMINENCE))
    )


def _label_nodes(lattice: Lattice, nodes: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the label of the 26-connected component of each of the ascending `nodes`, and its number of neighbors.

    Only nodes of `lattice` that have equal, nonzero `classes` (N,) are neighbors.
    """
    members = np.flatnonzero(classes)
    node_classes = np.zeros(len(lattice.values), np.uint8)
    node_classes[nodes] = classes
    forward_offsets = _NEIGHBOR_STEPS[len(_NEIGHBOR_STEPS) // 2 + 1 :] @ lattice.strides
    neighbors = nodes[members] + forward_offsets[:, None]
    edges = np.flatnonzero(node_classes.take(neighbors, mode="clip") == classes[members])
    first, second = members[edges % max(len(members), 1)], nodes.searchsorted(neighbors.take(edges))
    neighbor_counts = np.bincount(np.concatenate([first, second]), minlength=len(nodes))
    return label_graph_components(len(nodes), first, second), neighbor_counts


def _raise_ridges(lattice: Lattice, ridges: _Ridges) -> None:
    """Raise each cross section of `ridges` in `lattice` as a whole, so that the field still determines its shape."""
    crest_targets = np.minimum(_CREST_RATIO * ridges.prominences, _MAX_CREST_LOGIT)
    increments = (crest_targets - lattice.values.take(ridges.nodes)).astype(np.float32)
    axis_codes = _AXIS_BITS @ ridges.is_across * (increments > 0)
    if not axis_codes.any():
        return
    step_counts = _STENCIL_SIZES.take(axis_codes)
    steps = concatenate_ranges(_STENCIL_STARTS.take(axis_codes), step_counts)
    nodes = lattice.wrap_nodes(
        ridges.nodes.repeat(step_counts) + gather_columns(_STENCIL_STEPS @ lattice.strides, steps)
    )
    new_values = gather_columns(lattice.values, nodes) + gather_columns(_STENCIL_WEIGHTS, steps) * increments.repeat(
        step_counts
    )
    is_interior = ~lattice.is_border(nodes)
    lattice.raise_values(nodes[is_interior], new_values[is_interior])


def _cover_points(lattice: Lattice, point_nodes: np.ndarray) -> None:
    """Raise all of `lattice` until few of `point_nodes` are far from the solid, by at most `_MAX_THRESHOLD_SHIFT`."""
    radii = lattice.count_nodes(_SUPPORT_RADIUS)
    allowed_count = int(_MAX_UNCOVERED_FRACTION * len(point_nodes))
    # A few nodes around each point usually show that it is covered, which saves the dilation.
    probe_offsets = np.concatenate([[0], lattice.strides, -lattice.strides])[:, None]
    is_touching = lattice.is_inside.take(point_nodes + probe_offsets, mode="clip").any(0)
    if np.count_nonzero(~is_touching) <= allowed_count:
        return
    uncovered_nodes = point_nodes[~lattice.dilate_flags(lattice.is_inside, radii).take(point_nodes)]
    if len(uncovered_nodes) <= allowed_count:
        return
    sampled_nodes = lattice.wrap_nodes(uncovered_nodes + (_NEIGHBOR_STEPS @ (radii * lattice.strides))[:, None])
    nearby_maxima = np.sort(lattice.values.take(sampled_nodes).max(0))
    shift = min(_MIN_THRESHOLD_SHIFT - nearby_maxima[allowed_count], _MAX_THRESHOLD_SHIFT)
    lattice.shift_values(shift)
