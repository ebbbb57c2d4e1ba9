"""The quadrilateral mesh of a lattice's surface, before it is smoothed and triangulated."""

from itertools import product

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.lattice import CORNERS, Lattice

_MIN_EDGE_FRACTION = 0.05  # Keeps a crossing away from the nodes, so that no two vertices coincide.
_FACE_MASKS = np.packbits(np.vstack([CORNERS.T, 1 - CORNERS.T]), axis=1, bitorder="little")


class SurfaceNet:
    """One vertex in each cell that the surface crosses, and one quad around each lattice edge that it crosses.

    Attributes:
        vertices: float32 (3, V), each the mean of its cell's edge crossings.
        normals: float32 (3, V), outward, with the length of the gradient.
        neighbors: (6, V), the adjacent vertex along +X, +Y, +Z, -X, -Y and -Z, or the vertex itself if there is none.
        quads: (4, Q), counterclockwise from outside.
        mirror_vertex_count: how many of the first vertices are on the symmetry plane of a half lattice.
    """

    def __init__(self, lattice: Lattice, cells: np.ndarray, codes: np.ndarray) -> None:
        """Build the net of `lattice` from its surface `cells` and their `codes`."""
        self.lattice = lattice
        self.cells = cells
        self.mirror_vertex_count = int(np.searchsorted(cells, lattice.strides[0])) if lattice.is_half else 0
        self._vertex_indices = np.empty(len(lattice.values), np.int32)
        self._vertex_indices[cells] = np.arange(len(cells), dtype=np.int32)
        corner_values = gather_columns(lattice.values, cells + lattice.corner_offsets[:, None])
        cell_positions, gradients = _interpolate_cells(corner_values.reshape(2, 2, 2, -1), codes)
        self.vertices = lattice.origin + (lattice.to_coordinates(cells) + cell_positions) * lattice.spacing
        self.vertices[0, : self.mirror_vertex_count] = 0
        self.normals = gradients / -lattice.spacing
        self.neighbors = self._find_neighbors(codes)
        self.quads = np.concatenate([self._build_quads(codes, axis) for axis in range(3)], axis=1, dtype=np.intp)

    def find_vertices(self, cells: np.ndarray) -> np.ndarray:
        """Return the index of the vertex in each of `cells`, which must be surface cells."""
        return gather_columns(self._vertex_indices, cells)

    def _find_neighbors(self, codes: np.ndarray) -> np.ndarray:
        """Return `neighbors` for the cell `codes`. Two cells are adjacent if the surface crosses their common face."""
        face_codes = codes & _FACE_MASKS
        is_crossed = (face_codes != 0) & (face_codes != _FACE_MASKS)
        is_crossed[3, : self.mirror_vertex_count] = False
        offsets = np.concatenate([self.lattice.strides, -self.lattice.strides])[:, None]
        neighbors = self.find_vertices(self.cells + is_crossed * offsets).astype(np.intp)
        # Across the symmetry plane, the neighbor along +X stands in for its twin.
        neighbors[3, : self.mirror_vertex_count] = neighbors[0, : self.mirror_vertex_count]
        return neighbors

    def _build_quads(self, codes: np.ndarray, axis: int) -> np.ndarray:
        """Return the quads (4, Q) around the lattice edges along `axis`, from the cell `codes`."""
        u_stride, v_stride = self.lattice.strides[[(axis + 1) % 3, (axis + 2) % 3]]
        # Bit 0 is the edge's first node, and bit `4 >> axis` is its second.
        sign_changes = (codes ^ (codes >> (4 >> axis))) & 1
        sign_changes[: self.mirror_vertex_count] = 0  # These edges belong to the other half.
        crossed = np.flatnonzero(sign_changes.view(bool))
        nodes = gather_columns(self.cells, crossed)
        # Swapping the second and fourth cells reverses the winding, so that every quad faces outward.
        swap = (gather_columns(codes, crossed) & 1).view(bool) * (u_stride - v_stride)
        quad_cells = [nodes, nodes - v_stride - swap, nodes - u_stride - v_stride, nodes - u_stride + swap]
        return self.find_vertices(np.array(quad_cells))


def _interpolate_cells(corner_values: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean edge crossing (3, N) in 0..1 and the gradient (3, N) of cells with `codes`.

    `corner_values` is (2, 2, 2, N).
    """
    sums = gather_columns(_EDGE_START_SUMS, codes)
    position_sums, crossing_counts = sums[:3], sums[3]
    gradients = np.empty_like(position_sums)
    is_inside = corner_values > 0
    for axis in range(3):
        starts, ends = corner_values.swapaxes(0, axis)
        is_crossed = np.not_equal(*is_inside.swapaxes(0, axis))
        differences = starts - ends
        # The constant avoids a division by zero on an edge that is not crossed.
        fractions = np.abs(starts) / (np.abs(differences) + np.float32(1e-35))
        fractions.clip(_MIN_EDGE_FRACTION, 1 - _MIN_EDGE_FRACTION, out=fractions)
        fractions *= is_crossed
        position_sums[axis] += fractions.sum((0, 1))
        gradients[axis] = differences.sum((0, 1)) * np.float32(-0.25)
    return position_sums / crossing_counts, gradients


def _build_edge_table() -> np.ndarray:
    """Return float32 (4, 256): by cell code, the sum of the first corners of the crossed edges, and their count."""
    codes = np.arange(256)
    table = np.zeros((4, 256), np.float32)
    for corner, bit in product(range(8), (1, 2, 4)):
        is_crossed = (codes >> corner ^ codes >> (corner | bit)) & 1
        table += np.append(CORNERS[corner], 1)[:, None] * is_crossed
    return table


_EDGE_START_SUMS = _build_edge_table()
