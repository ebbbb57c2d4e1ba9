"""The projection of a drawing's fills and lines onto the surface that it shows, and onto that surface's mirror twin."""

from functools import cached_property

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.registration import Registration, sample_lines
from sketch2symm.runtime.mesh.view import VIEW_SIZE, MeshView, to_pixel_indices
from sketch2symm.runtime.packed_colors import COLOR_BIN_COUNT, quantize_colors
from sketch2symm.runtime.sketch.colors import COLOR_IMAGE_SIZE
from sketch2symm.runtime.sketch.layers import separate_layers
from sketch2symm.runtime.sketch.morphology import close_plane, dilate_plane, erode_zero_padded, resize_plane
from sketch2symm.runtime.sketch.regions import label_components

_MIRROR = np.array([[-1], [1], [1]], np.float32)
_SHAPE = (COLOR_IMAGE_SIZE, COLOR_IMAGE_SIZE)
_EDGE_ZONE_RADIUS = round(0.03 * COLOR_IMAGE_SIZE)  # The registration error that is tolerated at an edge.
_OUTLINE_WIDTH = round(0.02 * COLOR_IMAGE_SIZE)
_MAX_STUB_LENGTH = round(0.06 * COLOR_IMAGE_SIZE)
_ORIENTATION_COUNT = 6


class DrawingProjection:
    """Looks up surface points in a drawing. Points and normals are float32 (3, N), and colors are packed."""

    def __init__(
        self, mesh: Mesh, camera: np.ndarray, color_image: np.ndarray | None, sketch: np.ndarray, foreground: np.ndarray
    ) -> None:
        """Register `mesh`, seen by the (3, 4) `camera`, to the drawing, and separate that into layers.

        `color_image` and `sketch` are as in `Result`, and `foreground` is the mask of the object in `sketch`.
        """
        self.view = MeshView(mesh, camera)
        self._registration = Registration(self.view, foreground, sketch > 127)
        self._covered_pixels = self._map_pixels(self.view.mask)
        foreground = resize_plane(foreground * np.uint8(255), _SHAPE) > 127
        coverage = _dilate_pixels(self._covered_pixels, COLOR_IMAGE_SIZE // VIEW_SIZE - 1)
        self.layers = separate_layers(color_image, sketch, foreground, coverage)
        # `foreground` may include a hole, such as a handle's, whose boundary is also an outline.
        self._silhouette = foreground & close_plane(coverage, 2)

    def sample_drawing(self, points: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Look up `points` with `normals`, or their mirror twins where the drawing does not show them.

        Returns each one's fill color or 0, the indices of the points that were found, and their positions (2, M).
        """
        direct = self.view.find_visible(points, normals)
        is_hidden = np.ones(points.shape[1], bool)
        is_hidden[direct] = False
        twin_points, twin_normals = points * _MIRROR, normals * _MIRROR
        mirrored = self.view.find_visible(twin_points, twin_normals)
        mirrored = mirrored[is_hidden[mirrored]]
        indices = np.concatenate([direct, mirrored])
        positions = self._registration.map_points(
            np.hstack([gather_columns(points, direct), gather_columns(twin_points, mirrored)])
        )
        colors = np.zeros(points.shape[1], np.uint32)
        if self.layers.fills is not None:
            pixel_indices = to_pixel_indices(positions, COLOR_IMAGE_SIZE)
            fills = self.layers.fills.take(pixel_indices)
            directions = classify_directions(
                np.hstack([gather_columns(normals, direct), gather_columns(twin_normals, mirrored)])
            )
            is_spill = self._spill_table[directions, quantize_colors(fills)] & self._edge_zone.take(pixel_indices)
            colors[indices] = fills * ~is_spill
        return colors, indices, positions

    @cached_property
    def inner_line_opacity(self) -> np.ndarray:
        """The uint8 opacity of the drawing's lines, without the outline and the lines that depict the mesh's edges."""
        opacity = self.layers.line_opacity
        is_line = opacity > 127
        is_removed = ~erode_zero_padded(self._silhouette, _OUTLINE_WIDTH)
        # A line that crosses an edge, as a door's does at the top of a wardrobe, is kept.
        lines = sample_lines(is_line & ~is_removed, is_line.size)
        edges = sample_lines(self.view.inner_edges, self.view.inner_edges.size)
        edge_pixels = self._map_pixels(self.view.inner_edges)
        is_depiction = np.zeros(is_line.shape, bool)
        for angle in np.arange(_ORIENTATION_COUNT) * (2 * np.pi / _ORIENTATION_COUNT):
            descriptor = np.array([np.cos(angle), np.sin(angle)])
            zone = _dilate_pixels(edge_pixels[descriptor @ edges.descriptors > 0.7], _EDGE_ZONE_RADIUS)
            is_parallel = descriptor @ lines.descriptors > np.cos(np.pi / _ORIENTATION_COUNT) - 1e-3
            is_depiction[lines.rows, lines.columns] |= zone[lines.rows, lines.columns] & is_parallel
        is_removed |= dilate_plane(is_depiction, 1)
        pieces = label_components(is_line & ~is_removed)
        was_cut = pieces.measure_overlap(dilate_plane(is_line & is_removed, 1)) > 0
        is_stub = was_cut & (pieces.extents < _MAX_STUB_LENGTH)
        return opacity * dilate_plane(pieces.to_mask(~is_stub), 1)

    @cached_property
    def _edge_zone(self) -> np.ndarray:
        """The mask of the drawing's pixels that are near the mesh's silhouette or inner edges."""
        contour = self.view.mask & ~erode_zero_padded(self.view.mask, 1)
        return _dilate_pixels(self._map_pixels(self.view.inner_edges | contour), _EDGE_ZONE_RADIUS)

    @cached_property
    def _spill_table(self) -> np.ndarray:
        """bool (6, `COLOR_BIN_COUNT`): whether a color reaches faces of a direction only by spilling over an edge."""
        assert self.layers.fills is not None
        pixel_indices = self._covered_pixels
        directions = classify_directions(self.view.normals[:, self.view.mask])
        keys = directions * COLOR_BIN_COUNT + quantize_colors(self.layers.fills.take(pixel_indices))
        counts, edge_counts = (
            np.bincount(keys, weights, 6 * COLOR_BIN_COUNT).reshape(6, -1)
            for weights in (None, self._edge_zone.take(pixel_indices))
        )
        is_minor = (counts < 0.25 * counts.max(axis=0)) & (counts < 0.5 * counts.max(axis=1, keepdims=True))
        return is_minor & (edge_counts >= 0.9 * counts)

    def _map_pixels(self, mask: np.ndarray) -> np.ndarray:
        """Return the flat index in the drawing of each of the view's pixels in `mask`, which the mesh must cover."""
        points = self.view.unproject_pixels(*np.nonzero(mask))
        return to_pixel_indices(self._registration.map_points(points), COLOR_IMAGE_SIZE)


def _dilate_pixels(pixel_indices: np.ndarray, radius: int) -> np.ndarray:
    """Return the mask of the drawing's pixels that are within `radius` of the flat `pixel_indices`."""
    mask = np.zeros(_SHAPE, bool)
    mask.ravel()[pixel_indices] = True
    return dilate_plane(mask, radius)


def classify_directions(normals: np.ndarray) -> np.ndarray:
    """Return the axis direction nearest to each of `normals` (3, N): 0 to 5 for +X, +Y, +Z, -X, -Y and -Z."""
    x, y, z = np.abs(normals)
    is_x = (x >= y) & (x >= z)
    is_y = ~is_x & (y >= z)
    is_negative = np.where(is_x, normals[0], np.where(is_y, normals[1], normals[2])) < 0
    return 2 - 2 * is_x - is_y + 3 * is_negative
