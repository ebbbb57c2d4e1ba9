"""The convex hull of a point set, by Quickhull with a vertex budget."""

from itertools import chain, compress, product

import numpy as np

from sketch2symm.runtime.mesh.indexing import sort_unique
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.vectors import multiply_matrices

_INTEGER_VECTORS = np.array([vector for vector in product(range(-2, 3), repeat=3) if np.gcd.reduce(vector) == 1])
_SUPPORT_DIRECTIONS = _INTEGER_VECTORS[: len(_INTEGER_VECTORS) // 2].astype(np.float32)  # The others are opposite.
_MIN_THICKNESS = 1e-3  # Of the unit cube.
_COPLANAR_DISTANCE = 1e-9

Face = tuple[int, int, int]


def compute_convex_hull(points: np.ndarray, max_vertices: int, tolerance: float) -> Mesh | None:
    """Return the convex hull of at most `max_vertices` of float32 `points` (N, 3), or None if they are coplanar.

    The points are in the unit cube. Vertices are added, farthest first, until the extreme points in 98 directions are
    within `tolerance` of the hull.
    """
    candidates = points[_find_extreme_points(points)].astype(np.float64)
    faces = _find_initial_faces(candidates)
    if faces is None:
        return None
    coordinates = candidates.tolist()
    homogeneous = np.vstack([candidates.T, np.ones(len(candidates))])
    planes = [_compute_plane(coordinates, face) for face in faces]
    for _ in range(max_vertices - 4):
        distances = np.fromiter(chain.from_iterable(planes), np.float64).reshape(-1, 4) @ homogeneous
        apex = int(distances.argmax()) % len(candidates)
        apex_distances = distances[:, apex].tolist()
        if max(apex_distances) < tolerance:
            break
        is_hidden = [distance <= _COPLANAR_DISTANCE for distance in apex_distances]
        visible_faces = [face for face, hidden in zip(faces, is_hidden, strict=True) if not hidden]
        edges = {edge for a, b, c in visible_faces for edge in ((a, b), (b, c), (c, a))}
        new_faces = [(a, b, apex) for a, b in edges if (b, a) not in edges]  # One on each edge of the horizon.
        faces = [*compress(faces, is_hidden), *new_faces]
        planes = [*compress(planes, is_hidden), *(_compute_plane(coordinates, face) for face in new_faces)]
    return Mesh(candidates.astype(np.float32), np.array(faces, np.int32)).remove_unused_vertices()


def _find_extreme_points(points: np.ndarray) -> np.ndarray:
    """Return the distinct indices of the `points` (N, 3) that are farthest along or against `_SUPPORT_DIRECTIONS`."""
    projections = multiply_matrices(_SUPPORT_DIRECTIONS, np.ascontiguousarray(points.T))
    return sort_unique(np.concatenate([projections.argmax(axis=1), projections.argmin(axis=1)]))


def _find_initial_faces(points: np.ndarray) -> list[Face] | None:
    """Return the outward faces of a large tetrahedron among `points` (N, 3), or None if they are coplanar."""
    indices = [int(points.sum(axis=1).argmin())]
    offsets = points - points[indices[0]]
    for _ in range(3):  # Gram-Schmidt: each corner is the farthest point from the span of the previous ones.
        squared_distances = np.einsum("ij,ij->i", offsets, offsets)
        index = int(squared_distances.argmax())
        if squared_distances[index] < _MIN_THICKNESS**2:
            return None
        indices.append(index)
        offsets = offsets - np.outer(offsets @ offsets[index], offsets[index] / squared_distances[index])
    a, b, c, d = indices
    if np.linalg.det(points[[b, c, d]] - points[a]) > 0:
        b, c = c, b
    return [(a, b, c), (b, a, d), (c, b, d), (a, c, d)]


def _compute_plane(coordinates: list[list[float]], face: Face) -> tuple[float, float, float, float]:
    """Return the unit normal and offset of `face`, which indexes `coordinates`. NumPy is slower on so few values."""
    (x, y, z), (bx, by, bz), (cx, cy, cz) = coordinates[face[0]], coordinates[face[1]], coordinates[face[2]]
    ux, uy, uz, vx, vy, vz = bx - x, by - y, bz - z, cx - x, cy - y, cz - z
    nx, ny, nz = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    length = (nx * nx + ny * ny + nz * nz) ** 0.5 or 1.0
    return nx / length, ny / length, nz / length, -(nx * x + ny * y + nz * z) / length
