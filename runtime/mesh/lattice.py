"""An occupancy field stored as a padded, flattened grid, so that each neighbor of a node is at a fixed stride."""

from itertools import product

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns

CORNERS = np.array(list(product((0, 1), repeat=3)))

_LOGIT_LIMIT = 12
_MAX_ASYMMETRY = 0.05  # In logits. It covers the rounding errors of FP16.


def is_symmetric(field: np.ndarray) -> bool:
    """Return whether `field` (X, Y, Z) equals its reflection in a plane between two layers of nodes along X."""
    half_size, remainder = divmod(len(field), 2)
    if remainder:
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        differences = field[half_size:] - field[half_size - 1 :: -1]
    return bool(differences.min() > -_MAX_ASYMMETRY and differences.max() < _MAX_ASYMMETRY)


class Lattice:
    """A grid of logits. A node is inside if its value is positive. The methods that set values update `is_inside`.

    A cell has eight corner nodes, and the flat index of the lowest one. Bit `4 x + 2 y + z` of a cell's code is set if
    its corner (x, y, z) is inside.

    A half lattice stores only the upper half along X of a symmetric field. Its first layer of nodes is a copy of the
    second instead of padding, so the symmetry plane bisects its first layer of cells.
    """

    def __init__(self, field: np.ndarray, bounds: np.ndarray, is_half: bool = False) -> None:
        """Copy the logits `field` (X, Y, Z), or with `is_half` its upper half, and add a border of outside nodes.

        `bounds` (2, 3) contains the positions of the first and last nodes of `field`.
        """
        lower, upper = np.asarray(bounds, np.float64)
        spacing = (upper - lower) / (np.array(field.shape) - 1)
        origin = lower - spacing
        self.field_size = field.size
        if is_half:
            field = field[len(field) // 2 :]
            origin[0] = -spacing[0] / 2
        grid = np.full([size + 2 for size in field.shape], -_LOGIT_LIMIT - 1, np.float32)
        field.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT, out=grid[1:-1, 1:-1, 1:-1], casting="unsafe")
        self.values = grid.ravel()
        if np.isnan(self.values.max()):
            self.values[np.isnan(self.values)] = -_LOGIT_LIMIT
        self.is_half = is_half
        self.shape = grid.shape
        self.strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1])
        self.corner_offsets = CORNERS @ self.strides
        self.spacing = spacing.astype(np.float32)[:, None]  # (3, 1): the size of a cell
        self.origin = origin.astype(np.float32)[:, None]  # (3, 1): the position of the first node
        self._copy_mirror_layer()
        self.is_inside = self.values > 0

    def set_values(self, nodes: np.ndarray, values: np.ndarray | float) -> None:
        """Assign `values` to the flat indices `nodes`. In a half lattice, the first layer follows the second."""
        self.values[nodes] = values
        self._update_nodes(nodes)

    def raise_values(self, nodes: np.ndarray, minimums: np.ndarray | float) -> None:
        """Raise the values at the flat indices `nodes`, which may repeat, to at least `minimums`."""
        np.maximum.at(self.values, nodes, minimums)
        self._update_nodes(nodes)

    def shift_values(self, increment: float) -> None:
        """Add `increment` to every value, except in the padding."""
        self.values.reshape(self.shape)[1:-1, 1:-1, 1:-1] += increment
        self._copy_mirror_layer()
        self.is_inside = self.values > 0

    def find_surface_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices (N,) of the cells that the surface crosses, and their uint8 codes (N,)."""
        codes = self.is_inside.view(np.uint8)
        for stride, multiplier in zip(self.strides[::-1], (2, 4, 16), strict=True):
            codes = codes[:-stride] + codes[stride:] * np.uint8(multiplier)
        cells = np.flatnonzero(codes + np.uint8(1) > 1)  # Excludes 0, and 255, which overflows to 0.
        return cells, gather_columns(codes, cells)

    def dilate_flags(self, flags: np.ndarray, radii: np.ndarray | tuple[int, int, int] = (1, 1, 1)) -> np.ndarray:
        """Return the bitwise OR of `flags`, one byte for each node, over a box of `radii` nodes along X, Y and Z."""
        dilated = flags.view(np.uint8).copy()
        buffer = np.empty_like(dilated)
        for stride in np.repeat(self.strides, radii).tolist():
            pairs = np.bitwise_or(dilated[stride:], dilated[:-stride], out=buffer[:-stride])
            np.bitwise_or(pairs[stride:], pairs[:-stride], out=dilated[stride:-stride])
            dilated[:stride], dilated[-stride:] = pairs[:stride], pairs[-stride:]
        return dilated.view(flags.dtype)

    def to_coordinates(self, nodes: np.ndarray) -> np.ndarray:
        """Convert the flat indices `nodes` to float32 (3, N) coordinates in the padded grid."""
        nodes = nodes.astype(np.int32)
        rows = nodes // np.int32(self.shape[2])
        x = rows // np.int32(self.shape[1])
        y = rows - x * np.int32(self.shape[1])
        z = nodes - rows * np.int32(self.shape[2])
        return np.array([x, y, z], np.float32)

    def find_nearest_nodes(self, positions: np.ndarray) -> np.ndarray:
        """Return the flat index of the node that is nearest to each of `positions` (3, N)."""
        return self.to_nearest_nodes((positions - self.origin) / self.spacing)

    def to_nearest_nodes(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the flat index of the node that is nearest to each of `coordinates` (3, N) in the padded grid."""
        x, y, z = (
            row.clip(0, size - 1).astype(np.int32)
            for row, size in zip(coordinates + np.float32(0.5), self.shape, strict=True)
        )
        return ((x * np.int32(self.shape[1]) + y) * np.int32(self.shape[2]) + z).astype(np.intp)

    def count_nodes(self, length: float) -> np.ndarray:
        """Return how many cells (3,) span `length` along each axis: at least 1, and at most an eighth of the grid."""
        max_count = max(max(self.shape) // 8, 1)
        return np.array([min(max(round(count), 1), max_count) for count in (length / self.spacing[:, 0]).tolist()])

    def wrap_nodes(self, nodes: np.ndarray) -> np.ndarray:
        """Map the flat indices `nodes` that are out of range to stored ones: their mirror twins, or padding."""
        wrapped = np.minimum(np.maximum(nodes, 0), len(self.values) - 1)
        if self.is_half and nodes.min(initial=self.strides[0]) < self.strides[0]:
            is_twin = nodes < self.strides[0]
            layers, offsets = np.divmod(nodes[is_twin], self.strides[0])
            wrapped[is_twin] = np.minimum(1 - layers, self.shape[0] - 1) * self.strides[0] + offsets
        return wrapped

    def is_border(self, nodes: np.ndarray) -> np.ndarray:
        """Return whether each flat index in `nodes` is in the padding, or in the first layer of a half lattice."""
        return (gather_columns(self.values, nodes) < -_LOGIT_LIMIT) | (nodes < self.strides[0])

    def _update_nodes(self, nodes: np.ndarray) -> None:
        """Update the mirror layer and `is_inside` after a change to the values at the flat indices `nodes`."""
        self._copy_mirror_layer()
        self.is_inside[nodes] = self.values[nodes] > 0
        self.is_inside[: self.strides[0]] = self.values[: self.strides[0]] > 0

    def _copy_mirror_layer(self) -> None:
        """Copy the second layer of nodes along X to the first, if this is a half lattice."""
        if self.is_half:
            layer_size = self.strides[0]
            self.values[:layer_size] = self.values[layer_size : 2 * layer_size]
