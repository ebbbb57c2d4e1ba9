"""Registration of a mesh's view to its drawing, by point-to-line ICP. It changes the color lookup, never the mesh."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from sketch2symm.runtime.mesh.vectors import multiply_matrices
from sketch2symm.runtime.mesh.view import VIEW_SIZE, MeshView, to_positions
from sketch2symm.runtime.sketch.morphology import erode_zero_padded, pad_zeros

_MONOMIALS = [axes for degree in range(4) for axes in combinations_with_replacement(range(3), degree)]
_STIFFNESS = np.array([(0.0002, 0.001, 0.003, 0.006)[len(axes)] for axes in _MONOMIALS])
_MATCH_RADII = (0.12, 0.08, 0.06, 0.04, 0.03, 0.025)  # One per iteration, in half sides of the image.
_ORIENTATION_WEIGHT = 0.1
_MAX_MATCH_POINTS = 256
_WINDOW_RADIUS = 3


@dataclass(frozen=True, eq=False)
class EdgePixels:
    """Oriented pixels of the curves in a mask."""

    rows: np.ndarray
    columns: np.ndarray
    positions: np.ndarray
    """(2, N), from -1 to 1."""
    normals: np.ndarray
    """(2, N) unit vectors."""
    descriptors: np.ndarray
    """(2, N): equal for curves of equal orientation."""


class Registration:
    """Maps surface points to the drawing: the camera's projection plus an offset that is cubic in the 3D position.

    An offset that depended on the image position could not move a leg separately from the leg behind it.
    """

    def __init__(self, view: MeshView, foreground: np.ndarray, lines: np.ndarray) -> None:
        """Fit the silhouette of `view` to the mask `foreground`, and its inner edges to the mask `lines`."""
        self._view = view
        self._center = view.bounds.mean(axis=0)[:, None].astype(np.float32)
        self._half_extent = np.maximum(np.ptp(view.bounds, axis=0) / 2, 0.15)[:, None].astype(np.float32)
        self._coefficients = np.zeros((2, len(_MONOMIALS)), np.float32)
        contour = sample_contour(view.mask, _MAX_MATCH_POINTS)
        inner_edges = sample_lines(view.inner_edges, _MAX_MATCH_POINTS // 2)
        targets = sample_contour(foreground, 2 * _MAX_MATCH_POINTS), sample_lines(lines, 2 * _MAX_MATCH_POINTS)
        pairs = list(zip((contour, inner_edges), targets, strict=True))
        pairs = [(source, target) for source, target in pairs if len(source.rows) and len(target.rows)]
        if pairs:
            self._fit_offsets(pairs)

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Return the position (2, N) in the drawing, from -1 to 1, of each of `points` (3, N)."""
        offsets = multiply_matrices(self._coefficients, self._evaluate_basis(points))
        return self._view.project_points(points)[:2] + offsets

    def _evaluate_basis(self, points: np.ndarray) -> np.ndarray:
        """Return the value (M, N) of each monomial at `points` (3, N)."""
        coordinates = (points - self._center) / self._half_extent
        basis = np.ones((len(_MONOMIALS), points.shape[1]), np.float32)
        for index, axes in enumerate(_MONOMIALS[1:], 1):
            np.multiply(basis[_MONOMIALS.index(axes[:-1])], coordinates[axes[-1]], out=basis[index])
        return basis

    def _fit_offsets(self, pairs: list[tuple[EdgePixels, EdgePixels]]) -> None:
        """Fit the coefficients so that the view's edges, first in each of `pairs`, move onto the drawing's."""
        bases = [self._evaluate_basis(self._view.unproject_pixels(edges.rows, edges.columns)) for edges, _ in pairs]
        point_count = sum(basis.shape[1] for basis in bases)
        for radius in _MATCH_RADII:
            normal_matrix = np.diag(np.tile(_STIFFNESS, 2) * point_count)
            right_side = np.zeros(len(normal_matrix))
            for (source, target), basis in zip(pairs, bases, strict=True):
                moved = source.positions + self._coefficients @ basis
                matches, squared_distances = _match_edges(moved, source.descriptors, target)
                normals = target.normals[:, matches]
                jacobian = np.vstack([normals[0] * basis, normals[1] * basis])
                weighted = jacobian / (1 + squared_distances / radius**2) ** 2
                normal_matrix += weighted @ jacobian.T
                right_side += weighted @ (normals * (target.positions[:, matches] - source.positions)).sum(axis=0)
            self._coefficients = np.linalg.solve(normal_matrix, right_side).reshape(2, -1).astype(np.float32)


def sample_contour(mask: np.ndarray, max_count: int) -> EdgePixels:
    """Return at most `max_count` pixels of the boundary of `mask`. Their descriptors are their inward normals."""
    rows, columns, offsets, windows = _gather_windows(mask & ~erode_zero_padded(mask, 1), mask, max_count, 2)
    normals = offsets @ windows
    normals /= np.maximum(np.hypot(*normals), 1e-6)
    return EdgePixels(rows, columns, to_positions(rows, columns, len(mask)), normals, normals)


def sample_lines(mask: np.ndarray, max_count: int) -> EdgePixels:
    """Return at most `max_count` pixels of the lines in `mask`. A descriptor is the unit vector at twice the angle."""
    radius = _WINDOW_RADIUS * max(1, round(len(mask) / VIEW_SIZE / 1.5))
    rows, columns, (x, y), windows = _gather_windows(mask, mask, max_count, radius)
    counts = windows.sum(axis=0)
    mean_x, mean_y, xx_minus_yy, xy = multiply_matrices(np.stack([x, y, x * x - y * y, x * y]), windows) / counts
    angles = np.arctan2(2 * (xy - mean_x * mean_y), xx_minus_yy - mean_x**2 + mean_y**2)
    normals = np.stack([-np.sin(angles / 2), np.cos(angles / 2)])
    descriptors = np.stack([np.cos(angles), np.sin(angles)])
    return EdgePixels(rows, columns, to_positions(rows, columns, len(mask)), normals, descriptors)


def _gather_windows(
    centers: np.ndarray, mask: np.ndarray, max_count: int, radius: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Select at most `max_count` pixels of the mask `centers`, and read `mask` in a disc of `radius` around each.

    Returns their rows, their columns, the disc's (x, y) offsets (2, K), and the float32 values (K, N).
    """
    rows, columns = np.nonzero(centers)
    if len(rows) > max_count:  # A regular stride could select only one side of a shape.
        selected = np.random.default_rng(0).permutation(len(rows))[:max_count]
        rows, columns = rows[selected], columns[selected]
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    offsets = np.stack([x, y])[:, x * x + y * y <= radius * (radius + 1)]
    stride = len(mask) + 2 * radius
    indices = (rows + radius) * stride + columns + radius + (offsets[1] * stride + offsets[0])[:, None]
    return rows, columns, offsets.astype(np.float32), pad_zeros(mask, radius).take(indices).astype(np.float32)


def _match_edges(positions: np.ndarray, descriptors: np.ndarray, target: EdgePixels) -> tuple[np.ndarray, np.ndarray]:
    """Return the index in `target` nearest to each of `positions` and `descriptors`, and its squared distance."""
    queries = np.vstack([positions, _ORIENTATION_WEIGHT * descriptors])
    keys = np.vstack([target.positions, _ORIENTATION_WEIGHT * target.descriptors])
    # The last row adds minus half of each key's squared norm, so the highest score is that of the nearest key.
    homogeneous_queries = np.vstack([queries, np.ones_like(queries[:1])])
    scores = multiply_matrices(homogeneous_queries.T, np.vstack([keys, (keys**2).sum(axis=0) / -2]))
    matches = scores.argmax(axis=1)
    return matches, ((queries - keys[:, matches]) ** 2).sum(axis=0)
