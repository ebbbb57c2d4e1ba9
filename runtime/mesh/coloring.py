"""The color of each surface point: from the drawing where it shows the point, and else from the point's part."""

from functools import cached_property

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.projection import DrawingProjection
from sketch2symm.runtime.packed_colors import (
    COLOR_BIN_COUNT,
    dilate_colors,
    find_dominant_colors,
    quantize_colors,
)

_SLICE_COUNT = 48  # Along the mesh's longest side.
_GRID_SIZE = 56  # Likewise.
_GRID_MARGIN = 3
_MIN_BORDER_RATIO = 0.03  # Edges to hidden vertices, per vertex of a color.


class SurfaceColors:
    """The fill colors of a densely and evenly tessellated mesh, and of any point near it. Colors are packed."""

    def __init__(self, mesh: Mesh, projection: DrawingProjection) -> None:
        """Color the vertices of `mesh` from the drawing of `projection`."""
        self.projection = projection
        self._points = np.ascontiguousarray(mesh.vertices.T)
        self._normals = np.ascontiguousarray(mesh.normals.T)
        self._lower = self._points.min(axis=1, keepdims=True)
        self._extent = self._points.max(axis=1, keepdims=True) - self._lower
        shown_colors = projection.sample_drawing(self._points, self._normals)[0]
        self.vertex_colors = self._color_hidden_vertices(shown_colors, mesh.faces)

    def sample_colors(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the colors at the surface `points` (3, N), which have `normals` (3, N)."""
        return self.complete_colors(self.projection.sample_drawing(points, normals)[0], points, normals)

    def complete_colors(self, colors: np.ndarray, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return `colors`, with that of a near vertex for each of `points` and `normals` (3, N) whose color is 0."""
        return np.where(colors, colors, self._color_grid.take(self._find_cells(points, normals)))

    def _color_hidden_vertices(self, colors: np.ndarray, faces: np.ndarray) -> np.ndarray:
        """Return the vertex `colors` with each 0 replaced by the main color of its part of the mesh `faces`.

        A part is a connected piece of a horizontal slice. That separates legs from a seat and a label from a bottle,
        and a door or a window is not its main color.
        """
        if not colors.any():
            assert self.projection.layers.fills is not None
            fills = self.projection.layers.fills[::8, ::8].ravel()
            return find_dominant_colors(np.zeros(len(fills), np.intp), fills, np.ones(len(fills)), 1).repeat(
                len(colors)
            )
        corners = faces.T.astype(np.intp, order="C")
        starts, ends = corners.ravel(), np.roll(corners, -1, axis=0).ravel()
        forward = np.flatnonzero(starts < ends)
        starts, ends = gather_columns(starts, forward), gather_columns(ends, forward)
        heights = (self._points[1] - self._lower[1]) * (_SLICE_COUNT / self._extent.max())
        # A top is a part of its own, so that its color does not run down the sides.
        slices = 2 * heights.astype(np.int32) + (self._normals[1] > 0.5)
        is_in_slice = gather_columns(slices, starts) == gather_columns(slices, ends)
        inner_edges, outer_edges = np.flatnonzero(is_in_slice), np.flatnonzero(~is_in_slice)
        roots = label_graph_components(
            len(colors), gather_columns(starts, inner_edges), gather_columns(ends, inner_edges)
        )
        part_numbers = (roots == np.arange(len(roots))).cumsum()
        parts, part_count = gather_columns(part_numbers - 1, roots), int(part_numbers[-1])
        known = np.flatnonzero(colors != 0)
        bins = quantize_colors(colors[known])
        # A color that is frequent overall is preferred, so that a row of windows does not become a stripe. One that
        # does not border on the hidden surface, as a screen's does not, is a last resort.
        start_colors, end_colors = gather_columns(colors, starts), gather_columns(colors, ends)
        border_colors = (start_colors | end_colors)[(start_colors == 0) != (end_colors == 0)]
        border_counts = np.bincount(quantize_colors(border_colors), minlength=COLOR_BIN_COUNT)
        counts = np.bincount(bins, minlength=COLOR_BIN_COUNT)
        weights = (np.sqrt(counts) * np.where(border_counts > _MIN_BORDER_RATIO * counts, 1, 0.01)).take(bins)
        part_colors = find_dominant_colors(parts[known], colors[known], weights, part_count)
        # A part that is entirely hidden takes the main color of its neighbors.
        first, second = (gather_columns(parts, gather_columns(vertices, outer_edges)) for vertices in (starts, ends))
        keys, edge_counts = np.unique(first * part_count + second, return_counts=True)
        first, second = np.divmod(keys, part_count)
        targets, sources = np.concatenate([first, second]), np.concatenate([second, first])
        edge_counts = np.tile(edge_counts, 2)
        while len(targets):
            is_pending = part_colors.take(targets) == 0
            targets, sources, edge_counts = targets[is_pending], sources[is_pending], edge_counts[is_pending]
            source_colors = part_colors.take(sources)
            front = np.flatnonzero(source_colors)
            if not len(front):
                break
            part_colors |= find_dominant_colors(targets[front], source_colors[front], edge_counts[front], part_count)
        colors = np.where(colors, colors, part_colors.take(parts))
        return np.where(colors, colors, colors[known[weights.argmax()]])

    @cached_property
    def _grid_shape(self) -> np.ndarray:
        """The number of cells (3,) of `_color_grid` along each axis."""
        return (self._extent[:, 0] * (_GRID_SIZE / self._extent.max())).astype(np.intp) + 2 * _GRID_MARGIN + 1

    @cached_property
    def _color_grid(self) -> np.ndarray:
        """A voxel grid of the vertex colors, with the main color in the cells far from any vertex."""
        grid = np.zeros(tuple(self._grid_shape), np.uint32)
        grid.ravel()[self._find_cells(self._points, self._normals)] = self.vertex_colors
        grid = dilate_colors(grid, 2)
        bins = quantize_colors(self.vertex_colors)
        return np.where(grid, grid, self.vertex_colors[(bins == np.bincount(bins).argmax()).argmax()])

    def _find_cells(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the flat grid index of each of `points`, offset along `normals` to separate a thin plate's sides."""
        coordinates = (points - self._lower) * (_GRID_SIZE / self._extent.max()) + normals + _GRID_MARGIN
        x, y, z = coordinates.clip(0, self._grid_shape[:, None].astype(np.float32) - 1).astype(np.int32)
        return (x * self._grid_shape[1] + y) * self._grid_shape[2] + z
