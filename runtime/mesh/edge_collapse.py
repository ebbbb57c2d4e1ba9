"""Quadric edge collapse that preserves the topology of a mesh, vectorized over many edges in each round.

Arrays have one column for each vertex, face or edge. The cost of a collapse is the integral of the squared distance
from the new vertex to the faces that it replaces, so its unit is a length to the fourth power.
"""

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.intersections import find_intersections
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.symmetry import MIN_PLANE_DISTANCE
from sketch2symm.runtime.mesh.vectors import compute_area_vectors, cross_columns, dot_columns, normalize_columns

_MIN_NORMAL_COSINE = 0.3  # Between a face before and after a round.
_MIN_AREA = 1e-7
_MIN_FACES = 8
_REGULARIZATION = 1e-5  # Pulls a new vertex toward the midpoint of its edge, in directions that no plane constrains.
_CONSTRAINT_WEIGHT = 10.0  # Of the floor and the symmetry plane, as an area.
_FLOOR_TOLERANCE = 5e-4
_MATCHING_ITERATIONS = 2
_NEXT_CORNERS = np.array([1, 2, 0])


class EdgeCollapser:
    """Reduces a closed mesh, or the half of a symmetric one, whose longest side is near 1."""

    def __init__(self, mesh: Mesh, is_half: bool, checks_intersections: bool) -> None:
        """Start from `mesh`. With `checks_intersections`, no collapse may make faces intersect, which is slower."""
        self._vertices = np.array(mesh.vertices.T, np.float64, order="C")
        self._faces = np.array(mesh.faces.T, np.intp, order="C")
        self._is_half = is_half
        self._checks_intersections = checks_intersections
        self._rng = np.random.default_rng(0)
        self._floor = self._vertices[1].min()
        self._is_boundary = (self._vertices[0] == 0) & is_half
        area_vectors = compute_area_vectors(gather_columns(self._vertices, self._faces))
        self._normals = normalize_columns(area_vectors)
        self._quadrics, self._areas = self._compute_quadrics(dot_columns(area_vectors, self._normals) / 2)
        self._evaluate_edges()

    @property
    def face_count(self) -> int:
        """Return the current number of faces."""
        return self._faces.shape[1]

    def get_cost_quantile(self, fraction: float) -> float:
        """Return the cost that is not exceeded by `fraction` of the current edges."""
        rank = min(int(fraction * len(self._costs)), len(self._costs) - 1)
        return float(np.partition(self._costs, rank)[rank])

    def build_mesh(self) -> Mesh:
        """Return the current mesh."""
        return Mesh(self._vertices.T.astype(np.float32), self._faces.T.astype(np.int32)).remove_unused_vertices()

    def run_round(self, max_cost: float, min_faces: int) -> int:
        """Collapse disjoint edges of up to `max_cost`, down to `min_faces`. Returns the number of faces removed."""
        max_collapses = min((self.face_count - min_faces + 1) // 2, (self.face_count - _MIN_FACES) // 2)
        if max_collapses <= 0:
            return 0
        edges = self._match_edges(max_cost)
        # Near `min_faces` few collapses are needed, and the cheapest may all be invalid, such as those of a thin rod.
        for start in range(0, len(edges), max_collapses):
            removed_count = self._apply_collapses(edges[start : start + max_collapses])
            if removed_count:
                return removed_count
        return 0

    def _apply_collapses(self, edges: np.ndarray) -> int:
        """Collapse those of the disjoint `edges` whose result is valid. Returns the number of faces removed."""
        # All collapses are applied at once. Those at an invalid face are withdrawn, until there is no such face.
        while len(edges):
            kept, removed = gather_columns(self._edges, edges)
            vertices, is_boundary = self._vertices.copy(), self._is_boundary.copy()
            vertices[:, kept] = gather_columns(self._positions, edges)
            is_boundary[kept] |= is_boundary[removed]
            new_indices = np.arange(len(is_boundary))
            new_indices[removed] = kept
            faces = gather_columns(new_indices, self._faces)
            remaining = np.flatnonzero((faces != faces.take(_NEXT_CORNERS, axis=0)).all(0))
            faces = gather_columns(faces, remaining)
            area_vectors = compute_area_vectors(gather_columns(vertices, faces))
            normals = normalize_columns(area_vectors)

            is_invalid = dot_columns(normals, gather_columns(self._normals, remaining)) < _MIN_NORMAL_COSINE
            is_invalid |= dot_columns(normals, area_vectors) < 2 * _MIN_AREA
            is_rejected = np.zeros(len(is_boundary), bool)
            is_rejected[faces[:, is_invalid]] = True
            is_rejected[_find_repeated_edges(faces, is_boundary)] = True
            if self._checks_intersections and not is_rejected[kept].any():
                intersections = find_intersections(vertices, faces)
                is_rejected[faces[:, [intersections.piercing_faces, intersections.pierced_faces]]] = True
            if not is_rejected[kept].any():
                removed_count = self.face_count - len(remaining)
                self._vertices, self._faces, self._normals = vertices, faces, normals
                self._is_boundary = is_boundary
                self._quadrics[..., kept] += self._quadrics[..., removed]
                self._areas[kept] += self._areas[removed]
                self._evaluate_edges()
                return removed_count
            edges = edges[~is_rejected[kept]]
        return 0

    def _compute_quadrics(self, face_areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the error quadric (4, 4, V) and the area (V,) of each vertex: a third of each of its `face_areas`."""
        vertex_count = self._vertices.shape[1]
        corners = self._faces.ravel()
        offsets = -dot_columns(self._normals, self._vertices.take(self._faces[0], axis=1))
        planes = np.tile(np.vstack([self._normals, offsets]), 3)
        weights = np.tile(face_areas / 3, 3)
        quadrics = np.empty((4, 4, vertex_count))
        for row, column in zip(*np.triu_indices(4), strict=True):
            products = weights * planes[row] * planes[column]
            quadrics[row, column] = quadrics[column, row] = np.bincount(corners, products, vertex_count)
        is_on_floor = self._vertices[1] < self._floor + _FLOOR_TOLERANCE
        for plane, is_constrained in (([1, 0, 0, 0], self._is_boundary), ([0, 1, 0, -self._floor], is_on_floor)):
            quadrics[..., is_constrained] += _CONSTRAINT_WEIGHT * np.outer(plane, plane)[..., None]
        return quadrics, np.bincount(corners, weights, vertex_count)

    def _evaluate_edges(self) -> None:
        """List the edges, and compute the best position and the cost of collapsing each."""
        tails, heads = self._faces.ravel(), self._faces.take(_NEXT_CORNERS, axis=0).ravel()
        # A boundary edge has only one half-edge.
        selected = np.flatnonzero(
            (tails < heads) | gather_columns(self._is_boundary, tails) & gather_columns(self._is_boundary, heads)
        )
        first, second = gather_columns(tails, selected), gather_columns(heads, selected)
        quadrics = gather_columns(self._quadrics, first) + gather_columns(self._quadrics, second)
        midpoints = (gather_columns(self._vertices, first) + gather_columns(self._vertices, second)) / 2
        weights = _REGULARIZATION * (gather_columns(self._areas, first) + gather_columns(self._areas, second)) + 1e-12

        # Cramer's rule, on the symmetric 3 x 3 part of each quadric.
        matrices = quadrics[:3, :3] + weights * np.eye(3)[..., None]
        adjugates = cross_columns(matrices.take([1, 2, 0], axis=1), matrices.take([2, 0, 1], axis=1))
        gradients = dot_columns(quadrics[:3, :3], midpoints[:, None]) + quadrics[:3, 3]
        positions = midpoints - dot_columns(adjugates, gradients[:, None]) / dot_columns(
            matrices[:, 0], adjugates[:, 0]
        )
        np.maximum(positions[1], self._floor, out=positions[1])
        if self._is_half:
            is_interior = ~(gather_columns(self._is_boundary, first) | gather_columns(self._is_boundary, second))
            positions[0] = np.maximum(positions[0], MIN_PLANE_DISTANCE) * is_interior
        products = dot_columns(quadrics[:3], positions[:, None]) + quadrics[3]
        self._edges = np.array([first, second])
        self._positions = positions
        self._costs = dot_columns(products, positions) + products[3]

    def _match_edges(self, max_cost: float) -> np.ndarray:
        """Return the indices of edges of up to `max_cost` that share no vertex, the cheaper ones first."""
        candidates = np.flatnonzero(self._costs <= max_cost)
        # The noise keeps a cheap edge whose collapse is invalid from blocking its neighbors in every round.
        priorities = gather_columns(self._costs, candidates) + max_cost * self._rng.random(len(candidates)) ** 2
        candidates = candidates.take(priorities.argsort())
        is_matched = np.zeros(len(self._areas), bool)
        best_edges = np.empty(len(self._areas), np.intp)
        matches = []
        for _ in range(_MATCHING_ITERATIONS):
            ends = gather_columns(self._edges, candidates)
            best_edges[ends.T.ravel()[::-1]] = np.repeat(candidates, 2)[::-1]  # The last assignment remains.
            is_best = (gather_columns(best_edges, ends) == candidates).all(0)
            matches.append(candidates[is_best])
            is_matched[ends[:, is_best]] = True
            candidates = candidates[~gather_columns(is_matched, ends).any(0)]
        return np.concatenate(matches)


def _find_repeated_edges(faces: np.ndarray, is_boundary: np.ndarray) -> np.ndarray:
    """Return the ends (2, N) of the edges of `faces` (3, F) that are non-manifold, in a half once it is mirrored."""
    tails, heads = faces.ravel(), faces.take(_NEXT_CORNERS, axis=0).ravel()
    # Mirroring adds the reverse of each half-edge whose ends are both on the boundary.
    is_mirrored = gather_columns(is_boundary, tails) & gather_columns(is_boundary, heads)
    vertex_count = len(is_boundary)
    keys = np.concatenate([tails * vertex_count + heads, heads[is_mirrored] * vertex_count + tails[is_mirrored]])
    keys.sort()
    return np.array(np.divmod(keys[1:][keys[1:] == keys[:-1]], vertex_count))
