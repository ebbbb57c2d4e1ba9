"""Repair of the defects that edge collapse leaves in a mesh: non-manifold edges, and intersecting faces."""

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.indexing import concatenate_ranges
from sketch2symm.runtime.mesh.intersections import find_intersections
from sketch2symm.runtime.mesh.mesh import Mesh, sum_by_group
from sketch2symm.runtime.mesh.symmetry import extract_half, mirror_half, separate_from_plane
from sketch2symm.runtime.mesh.vectors import normalize_columns

_MAX_NECK_ATTEMPTS = 24
_MAX_SEPARATION_ITERATIONS = 10
# Fractions of the longest side: the gap that is left between two separated faces, and the limit of one step.
_SEPARATION_GAP = 0.0015
_MAX_SEPARATION_STEP = 0.015
_WELD_DISTANCE = 2**-14  # Fraction of the longest side. A reader may merge vertices that are closer.


def is_same_manifold(reduced: Mesh, source: Mesh) -> bool:
    """Return whether `reduced`, a result of collapsing edges of `source`, is a manifold with the same topology."""
    # Every collapse that changes the topology leaves a non-manifold edge, or raises V - E + F = V - F / 2.
    reduced_characteristic, source_characteristic = (len(m.vertices) - len(m.faces) / 2 for m in (reduced, source))
    return (
        len(reduced.faces) >= 4 and reduced_characteristic == source_characteristic and _has_unique_half_edges(reduced)
    )


def collapse_neck(mesh: Mesh, max_radius: float) -> Mesh | None:
    """Reduce the genus of `mesh` by closing its smallest hole under `max_radius` or, if that is infinite, a loop.

    A neck is a cycle of three edges that is not a face. Returns None if no neck's collapse leaves a valid solid.
    """
    if len(mesh.vertices) - len(mesh.faces) // 2 == 2:
        return None
    necks = _find_necks(mesh)
    corners = mesh.vertices[necks]
    centers = corners.mean(1, keepdims=True)
    radii = np.linalg.norm(corners - centers, axis=2).max(1)
    is_hole = (mesh.normals[necks] * (corners - centers)).sum((1, 2)) < 0
    candidates = np.lexsort([radii, ~is_hole])
    if np.isfinite(max_radius):
        candidates = candidates[(is_hole & (radii < max_radius))[candidates]]
    for neck_index in candidates[:_MAX_NECK_ATTEMPTS]:
        kept, *removed = necks[neck_index]
        vertices = mesh.vertices.copy()
        vertices[kept] = centers[neck_index]
        faces = np.where(np.isin(mesh.faces, removed), kept, mesh.faces)
        faces = faces[(faces == kept).sum(1) < 2]
        manifold = _split_nonmanifold_vertices(remove_duplicate_faces(Mesh(vertices, faces)))
        if manifold is None or not _has_unique_half_edges(manifold):
            continue
        edges = manifold.faces[:, :2].ravel(), manifold.faces[:, 1:].ravel()
        separated = None if label_graph_components(len(manifold.vertices), *edges).any() else separate_faces(manifold)
        if separated is not None:
            return separated
    return None


def separate_faces(mesh: Mesh) -> Mesh | None:
    """Move vertices of `mesh` until no faces intersect. Returns None if that fails, or if two vertices coincide."""
    half = extract_half(mesh)
    surface = half or mesh
    size = np.ptp(mesh.vertices, axis=0).max()
    vertices = surface.vertices
    for _ in range(_MAX_SEPARATION_ITERATIONS):
        intersections = find_intersections(vertices.T, surface.faces.T)
        if not len(intersections.vertex_indices):
            separated = Mesh(vertices, surface.faces)
            separated = separated if half is None else mirror_half(separated)
            return separated if _has_distinct_vertices(separated, size) else None
        # The piercing vertex and the pierced face each move half of the way.
        offsets = intersections.offsets
        distances = np.minimum(np.linalg.norm(offsets, axis=0) + _SEPARATION_GAP * size, _MAX_SEPARATION_STEP * size)
        steps = (normalize_columns(offsets) * distances / 2).T
        moved = np.concatenate([intersections.vertex_indices, *surface.faces[intersections.pierced_faces].T])
        step_sums = sum_by_group(moved, np.concatenate([steps, -steps, -steps, -steps]), len(vertices))
        step_counts = np.bincount(moved, minlength=len(vertices)).clip(1)
        vertices = (vertices + step_sums / np.sqrt(step_counts)[:, None]).astype(np.float32)
        if half is not None:
            separate_from_plane(vertices, half.vertices[:, 0] == 0)
    return None


def _find_necks(mesh: Mesh) -> np.ndarray:
    """Return the vertex indices (N, 3) of the cycles of three edges in `mesh` that are not faces."""
    vertex_count = len(mesh.vertices)
    edge_keys = np.sort(_encode_half_edges(mesh)[0])
    tails, heads = np.divmod(edge_keys, vertex_count)
    valences = np.bincount(tails)
    first_edges = valences.cumsum() - valences
    # Enumerate every path tail -> head -> third, and keep the ascending ones that a third edge closes.
    thirds = heads[concatenate_ranges(first_edges[heads], valences[heads])]
    paths = np.column_stack([np.repeat(tails, valences[heads]), np.repeat(heads, valences[heads]), thirds])
    cycles = paths[(np.diff(paths) > 0).all(1) & np.isin(paths[:, 0] * vertex_count + thirds, edge_keys)]
    return cycles[~np.isin(_encode_triangles(cycles, vertex_count), _encode_triangles(mesh.faces, vertex_count))]


def remove_duplicate_faces(mesh: Mesh) -> Mesh:
    """Return `mesh` without the pairs of faces that share all three vertices."""
    face_keys = _encode_triangles(mesh.faces, len(mesh.vertices))
    _, key_indices, key_counts = np.unique(face_keys, return_inverse=True, return_counts=True)
    return Mesh(mesh.vertices, mesh.faces[key_counts[key_indices] == 1])


def _encode_triangles(triangles: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return an int64 key for each of `triangles` (N, 3), which does not depend on the order of its corners."""
    return np.sort(triangles, axis=1).astype(np.int64) @ vertex_count ** np.arange(3, dtype=np.int64)


def _split_nonmanifold_vertices(mesh: Mesh) -> Mesh | None:
    """Give each triangle fan of `mesh` its own vertex, which closes a collapsed hole. Returns None for an open mesh."""
    edge_keys, reversed_keys = _encode_half_edges(mesh)
    edge_count = len(edge_keys)
    if edge_count < 12 or not np.array_equal(np.sort(edge_keys), np.sort(reversed_keys)):
        return None
    twins = np.empty(edge_count, np.intp)
    twins[np.argsort(reversed_keys, kind="stable")] = np.argsort(edge_keys, kind="stable")
    # The half-edge after a twin starts at the same vertex, in the next face of the fan.
    next_in_fan = twins - twins % 3 + (twins + 1) % 3
    labels = label_graph_components(edge_count, np.arange(edge_count), next_in_fan)
    first_corners, fan_indices, fan_sizes = np.unique(labels, return_inverse=True, return_counts=True)

    corner_vertices = mesh.faces.ravel()
    fan_vertices = corner_vertices[first_corners]
    vertices = mesh.vertices[fan_vertices]
    is_split = np.bincount(fan_vertices)[fan_vertices] > 1
    ring_sums = sum_by_group(fan_indices, mesh.vertices[corner_vertices[twins]], len(first_corners))
    ring_centers = ring_sums / fan_sizes[:, None]
    vertices[is_split] += 0.02 * (ring_centers - vertices)[is_split]
    return Mesh(vertices, fan_indices.reshape(-1, 3).astype(np.int32))


def _has_unique_half_edges(mesh: Mesh) -> bool:
    """Return whether no two faces of `mesh` have the same edge in the same direction."""
    return bool(np.diff(np.sort(_encode_half_edges(mesh)[0])).all())


def _has_distinct_vertices(mesh: Mesh, size: float) -> bool:
    """Return whether the vertices of `mesh`, whose longest side is `size`, stay distinct when a reader welds them."""
    quantized_vertices = np.rint(mesh.vertices / (size * _WELD_DISTANCE)).astype(np.int64)
    return bool(np.diff(np.sort(quantized_vertices @ 2 ** np.array([0, 20, 40], np.int64))).all())


def _encode_half_edges(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 key `tail * V + head` of the half-edge from each face corner of `mesh`, and of its reverse."""
    tails = mesh.faces.ravel().astype(np.int64)
    heads = np.roll(mesh.faces, -1, axis=1).ravel().astype(np.int64)
    return tails * len(mesh.vertices) + heads, heads * len(mesh.vertices) + tails
