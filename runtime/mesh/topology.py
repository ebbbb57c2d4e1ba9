"""Topology repair of an occupancy field, so that its surface is a single manifold component.

Pinholes, non-manifold cells and cavities are filled. Disconnected components are connected or, if small, removed.
"""

from itertools import product

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.indexing import concatenate_ranges, gather_columns, sort_unique
from sketch2symm.runtime.mesh.lattice import CORNERS, Lattice

# A disconnected component is kept if it is among the `_MAX_PARTS` largest and fills at least this fraction of the grid.
_MAX_PARTS = 12
_MIN_PART_FRACTION = 6e-5
_MAX_PATH_COST = 32  # For a part that fills the whole grid, with lengths as fractions of the grid's side.
_MAX_CONNECTION_ROUNDS = 4  # A part may connect to another part before either reaches the main component.
_WEAK_LOGIT = 0.3
_STRONG_LOGIT = 2.0


def repair_topology(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Repair `lattice` in place, and return its surface cells and their codes."""
    _fill_pinholes(lattice)
    remaining_rounds = _MAX_CONNECTION_ROUNDS
    while True:
        surface = _fill_nonmanifold_cells(lattice)
        run_starts, run_labels = _label_runs(lattice)
        if run_labels.max() <= 1:
            return surface
        run_lengths = np.diff(run_starts, append=len(lattice.values))
        node_counts = np.bincount(run_labels, run_lengths)
        # A component's label is its first run. Even runs are outside, odd runs are inside, and 0 is the exterior.
        labels = np.flatnonzero(node_counts)
        cavity_labels = labels[labels % 2 == 0][1:]
        solid_labels = labels[labels % 2 == 1]
        main_label, *other_labels = solid_labels[np.argsort(-node_counts[solid_labels], kind="stable")]
        max_parts = _MAX_PARTS if remaining_rounds > 0 else 0
        min_node_count = _MIN_PART_FRACTION * lattice.field_size
        part_labels = [label for label in other_labels[:max_parts] if node_counts[label] >= min_node_count]

        is_fragment = ~np.isin(run_labels, [main_label, *part_labels]) & (run_labels % 2 == 1)
        lattice.set_values(concatenate_ranges(run_starts[is_fragment], run_lengths[is_fragment]), -_WEAK_LOGIT)
        is_cavity = np.isin(run_labels, cavity_labels)
        lattice.set_values(concatenate_ranges(run_starts[is_cavity], run_lengths[is_cavity]), _STRONG_LOGIT)
        if not part_labels and not len(cavity_labels):
            return lattice.find_surface_cells()

        remaining_rounds -= 1
        for label in reversed(part_labels):
            is_part = run_labels == label
            part_nodes = concatenate_ranges(run_starts[is_part], run_lengths[is_part])
            path = _find_connecting_path(lattice, part_nodes)
            if path is None:
                lattice.set_values(part_nodes, -_WEAK_LOGIT)
            else:
                _fill_path(lattice, path)


def _fill_pinholes(lattice: Lattice) -> None:
    """Fill each node of `lattice` in a gap of one or two nodes along two axes. Slots, narrow along one axis, remain."""
    is_inside = lattice.is_inside
    narrow_axis_counts = np.zeros(len(is_inside), np.uint8)
    for stride in lattice.strides:
        is_gap = is_inside[: -2 * stride] & is_inside[2 * stride :]
        is_two_node_gap = is_inside[: -3 * stride] & is_inside[3 * stride :]
        is_gap[:-stride] |= is_two_node_gap
        is_gap[stride:] |= is_two_node_gap
        narrow_axis_counts[stride:-stride] += is_gap.view(np.uint8)
    if lattice.is_half:
        # A gap of two nodes across the symmetry plane ends in the other half.
        layer_size = lattice.strides[0]
        narrow_axis_counts[layer_size : 2 * layer_size] += is_inside[2 * layer_size : 3 * layer_size]
    nodes = np.flatnonzero((narrow_axis_counts > 1) & ~is_inside)
    lattice.set_values(nodes[~lattice.is_border(nodes)], _WEAK_LOGIT)


def _build_nonmanifold_table() -> np.ndarray:
    """Return bool (256, 8): for each cell code with two sheets of surface, the outside corners that separate them."""
    is_inside = ((np.arange(256)[:, None] >> np.arange(8)) & 1).astype(bool)
    table = np.zeros_like(is_inside)
    for corner, (u_bit, v_bit) in product(range(8), [(1, 2), (1, 4), (2, 4)]):
        has_face_diagonal = is_inside[:, corner ^ u_bit] & is_inside[:, corner ^ v_bit]
        table[:, corner] |= has_face_diagonal & ~is_inside[:, corner] & ~is_inside[:, corner ^ u_bit ^ v_bit]
    body_diagonal_codes = [(1 << corner) | (1 << (7 - corner)) for corner in range(4)]
    for code in [*body_diagonal_codes, *(255 - code for code in body_diagonal_codes)]:
        table[code] = ~is_inside[code]
    return table


_SEPARATING_CORNERS = _build_nonmanifold_table()
_IS_NONMANIFOLD_CODE = _SEPARATING_CORNERS.any(1)


def _fill_nonmanifold_cells(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Fill `lattice` wherever nodes touch only diagonally, and return its surface cells and their codes.

    The inside set is then well-composed, so its surface is a manifold.
    """
    while True:
        cells, codes = lattice.find_surface_cells()
        nonmanifold = np.flatnonzero(_IS_NONMANIFOLD_CODE.take(codes))
        if not len(nonmanifold):
            return cells, codes
        while len(nonmanifold):
            nodes = cells[nonmanifold, None] + lattice.corner_offsets
            values = np.where(_SEPARATING_CORNERS[codes[nonmanifold]], lattice.values[nodes], -np.inf)
            filled_nodes = nodes[values == values.max(1, keepdims=True)]  # Filling all ties preserves symmetry.
            lattice.set_values(filled_nodes, _WEAK_LOGIT)
            # Only the cells around the filled nodes can have changed.
            cells = (sort_unique(filled_nodes)[:, None] - lattice.corner_offsets).ravel()
            cells = cells[cells >= 0]
            is_inside = lattice.values[cells[:, None] + lattice.corner_offsets] > 0
            codes = np.packbits(is_inside, axis=1, bitorder="little")[:, 0]
            nonmanifold = np.flatnonzero(_IS_NONMANIFOLD_CODE.take(codes))


def _label_runs(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Run-length encode the inside and outside nodes of `lattice`. Returns each run's start and component label."""
    is_inside = lattice.is_inside
    starts = np.concatenate([[0], np.flatnonzero(is_inside[1:] != is_inside[:-1]) + 1])
    # Two runs are adjacent exactly if one of them starts next to a node of the other.
    offsets = np.concatenate([lattice.strides[:2], -lattice.strides[:2]])
    adjacent_nodes = (starts + offsets[:, None]).ravel()
    runs = np.tile(np.arange(len(starts)), len(offsets))
    is_same_class = is_inside.take(adjacent_nodes, mode="clip") == (runs & 1).astype(bool)
    edges = np.flatnonzero(is_same_class & (adjacent_nodes >= 0))
    adjacent_runs = np.searchsorted(starts, gather_columns(adjacent_nodes, edges), "right") - 1
    return starts, label_graph_components(len(starts), gather_columns(runs, edges), adjacent_runs)


def _find_connecting_path(lattice: Lattice, part_nodes: np.ndarray) -> np.ndarray | None:
    """Return the nodes of the cheapest path in `lattice` from `part_nodes` to another component.

    A step costs its length times the field's confidence that the node is empty, so the path follows
    thin structures with weak logits. Returns None if the cost exceeds a limit that grows with the part's size.
    """
    values = lattice.values
    offsets = np.concatenate([lattice.strides, -lattice.strides])
    step_lengths = np.tile(lattice.spacing.ravel() / lattice.spacing.max(), 2).clip(0.25)
    costs = np.full(len(values), np.inf, np.float32)
    costs[part_nodes] = 0
    predecessors = np.empty(len(values), np.int32)
    predecessors[part_nodes] = -1
    frontier = part_nodes[~lattice.is_border(part_nodes)]
    bucket_limit = 0.0
    max_cost = _MAX_PATH_COST * np.sqrt(len(part_nodes) / lattice.field_size) * max(lattice.shape)
    # Dijkstra's algorithm, vectorized over a bucket of similar costs.
    while len(frontier) and bucket_limit < max_cost:
        is_in_bucket = costs[frontier] <= bucket_limit
        sources = frontier[is_in_bucket]
        goals = sources[(values[sources] > 0) & (costs[sources] > 0)]
        if len(goals):
            path = [goals[costs[goals].argmin()]]
            while predecessors[path[-1]] >= 0:
                path.append(predecessors[path[-1]])
            return np.array(path)
        targets = sources + offsets[:, None]
        new_costs = costs.take(sources) + step_lengths[:, None] * (0.5 - np.minimum(values.take(targets), 0))
        improved = np.flatnonzero((new_costs < costs.take(targets)) & ~lattice.is_border(targets))
        targets, new_costs = targets.take(improved), new_costs.take(improved)
        np.minimum.at(costs, targets, new_costs)
        best = np.flatnonzero(new_costs == costs.take(targets))[::-1]  # Reversed, so that the first of a tie wins.
        predecessors[targets.take(best)] = sources.take(improved.take(best), mode="wrap")
        frontier = sort_unique(np.concatenate([frontier[~is_in_bucket], targets]))
        bucket_limit = max(bucket_limit, costs[frontier].min(initial=max_cost) + 0.5)
    return None


def _fill_path(lattice: Lattice, path: np.ndarray) -> None:
    """Mark the nodes `path` of `lattice` as inside, with a thickness of two nodes."""
    # Thickening toward the center makes a path next to the symmetry plane straddle that plane.
    center = (np.array(lattice.shape) - 1) / 2
    if lattice.is_half:
        center[0] = 0.5
    inward_offsets = np.sign(center - lattice.to_coordinates(path).T).astype(int) * lattice.strides
    nodes = (path[:, None] + inward_offsets @ CORNERS.T).ravel()
    lattice.raise_values(nodes, _STRONG_LOGIT)
