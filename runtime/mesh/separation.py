"""Keeps a surface net free of self-intersections when its vertices move.

Smoothing and plane snapping move vertices out of their cells, and move each side of a part independently. Without
constraints, the two sides of a thin part pass through each other, and a face overtakes the rim of the next one.
"""

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns, sort_unique
from sketch2symm.runtime.mesh.intersections import find_intersections
from sketch2symm.runtime.mesh.net import SurfaceNet
from sketch2symm.runtime.mesh.vectors import compute_area_vectors, dot_columns

# Minimum distances along an axis, in cells: between adjacent vertices, and between the two sides of a part or a gap.
_MIN_VERTEX_GAP = 0.01
_MIN_THICKNESS = 0.4
_MAX_PROJECTION_ITERATIONS = 12
_OPPOSITE_DISTANCES = np.array([[1], [2], [3]])  # In cells.
_FACING_COSINE = 0.4  # A face or a vertex points along an axis if its normal has a larger component than this.
_AXIS_BITS = np.array([[1], [2], [4]], np.int8)
_PARALLEL_COSINE = 0.95  # Small faces that are this parallel intersect only next to others that are not.
# The steps by which a vertex of an intersecting face returns to its position in the net. The last is its cell's center.
_RETREAT_FRACTIONS = np.array([0, 0.4, 1, 1], np.float32)


def preserve_vertex_order(net: SurfaceNet, vertices: np.ndarray) -> np.ndarray:
    """Adjust the moved `vertices` (3, V) of `net` in place, so that each row of cells keeps its order. Returns them."""
    mirror_count = net.mirror_vertex_count
    is_positive, is_negative = _classify_facing(net.normals)
    for axis, coordinates in enumerate(vertices):
        lower, upper, min_gaps = _list_order_constraints(net, axis, is_positive[axis] - is_negative[axis])
        tolerances = min_gaps / 2
        for _ in range(_MAX_PROJECTION_ITERATIONS):
            deficits = min_gaps - (gather_columns(coordinates, upper) - gather_columns(coordinates, lower))
            violated = np.flatnonzero(deficits > tolerances)
            if not len(violated):
                break
            coordinates[lower[violated]] -= deficits[violated] / 2
            coordinates[upper[violated]] += deficits[violated] / 2
    if mirror_count:
        vertices[0] = np.maximum(vertices[0], net.lattice.spacing[0] * np.float32(_MIN_THICKNESS / 2))
        vertices[0, :mirror_count] = 0
    return vertices


def triangulate_without_intersections(net: SurfaceNet, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangulate `net` at the moved `vertices` (3, V). Returns vertices (3, V) and faces (3, F).

    The vertices of faces that intersect retreat in steps toward the centers of their cells. That always terminates,
    because the net of cell centers has no intersections.
    """
    faces = _triangulate_quads(vertices, net.quads)
    moved_vertices = vertices.copy()
    steps = np.zeros(vertices.shape[1], np.intp)
    last_step = len(_RETREAT_FRACTIONS) - 1
    face_nodes, direction_flags = _locate_faces(net, vertices, faces)
    candidates = _find_opposed_faces(net, face_nodes, direction_flags)
    while len(candidates):
        candidate_faces = gather_columns(faces, candidates)
        intersections = find_intersections(vertices, candidate_faces, _PARALLEL_COSINE)
        involved = sort_unique(candidate_faces[:, [intersections.piercing_faces, intersections.pierced_faces]])
        involved = involved[steps[involved] < last_step]
        if not len(involved):
            break
        steps[involved] += 1
        lattice = net.lattice
        centers = lattice.origin + (lattice.to_coordinates(net.cells[involved]) + np.float32(0.5)) * lattice.spacing
        targets = np.where(steps[involved] == last_step, centers, net.vertices[:, involved])
        sources = moved_vertices[:, involved]
        vertices[:, involved] = sources + _RETREAT_FRACTIONS[steps[involved]] * (targets - sources)

        is_involved = np.zeros(len(steps), bool)
        is_involved[involved] = True
        changed = np.flatnonzero(gather_columns(is_involved, faces).any(0))
        face_nodes[changed], direction_flags[changed] = _locate_faces(net, vertices, faces[:, changed])
        is_dirty = np.zeros(len(lattice.values), bool)
        is_dirty[face_nodes[changed]] = True
        candidates = _find_opposed_faces(net, face_nodes, direction_flags)
        candidates = candidates[gather_columns(lattice.dilate_flags(is_dirty, (2, 2, 2)), face_nodes[candidates])]
    return vertices, faces


def _list_order_constraints(
    net: SurfaceNet, axis: int, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pairs of vertices of `net` in one row of cells along `axis`, in order, and each pair's minimum gap.

    `directions` (V,) is 1 or -1 for a vertex that faces along `axis`, and otherwise 0.
    """
    cell_size = net.lattice.spacing[axis]
    adjacent = np.flatnonzero(net.neighbors[axis] != np.arange(len(net.cells)))
    facing = np.flatnonzero(directions != 0)
    cell_directions = np.zeros(len(net.lattice.values), np.int8)
    cell_directions[net.cells] = directions
    cells_ahead = gather_columns(net.cells, facing) + _OPPOSITE_DISTANCES * net.lattice.strides[axis]
    opposed = np.flatnonzero(cell_directions.take(cells_ahead, mode="clip") == -gather_columns(directions, facing))
    behind, ahead = facing[opposed % max(len(facing), 1)], net.find_vertices(cells_ahead.take(opposed))
    # A flat index past the end of a row is at the start of the next one.
    is_in_row = net.vertices[axis].take(ahead) > net.vertices[axis].take(behind)
    lower = np.concatenate([adjacent, behind[is_in_row]])
    upper = np.concatenate([gather_columns(net.neighbors[axis], adjacent), ahead[is_in_row]])
    min_gaps = np.full(len(lower), _MIN_THICKNESS * cell_size, np.float32)
    min_gaps[: len(adjacent)] = _MIN_VERTEX_GAP * cell_size
    return lower, upper, min_gaps


def _triangulate_quads(vertices: np.ndarray, quads: np.ndarray) -> np.ndarray:
    """Split each of `quads` (4, Q), which index `vertices` (3, V), along its shorter diagonal. Returns (3, 2 Q)."""
    a, b, c, d = (gather_columns(vertices, corners) for corners in quads)
    is_bd_shorter = ((a - c) ** 2).sum(0) > ((b - d) ** 2).sum(0)
    first, second, third, fourth = quads
    first_triangles = first, second, third + is_bd_shorter * (fourth - third)
    second_triangles = third, fourth, first + is_bd_shorter * (second - first)
    return np.concatenate([first_triangles, second_triangles], axis=1)


def _locate_faces(net: SurfaceNet, vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lattice node nearest to each of `faces` (3, F), and uint8 flags of the directions in which it points.

    Bits 0 to 2 are +X, +Y and +Z, and bits 3 to 5 are their opposites.
    """
    corners = gather_columns((vertices - net.lattice.origin) / net.lattice.spacing, faces)
    is_positive, is_negative = _classify_facing(compute_area_vectors(corners))
    flags = dot_columns(is_positive + is_negative * np.int8(8), _AXIS_BITS).view(np.uint8)
    return net.lattice.to_nearest_nodes(corners.sum(1) * np.float32(1 / 3)), flags


def _classify_facing(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return int8 (3, N): whether each of `vectors` (3, N) points along each axis, and whether against it."""
    thresholds = _FACING_COSINE * np.sqrt(dot_columns(vectors, vectors))
    return (vectors > thresholds).view(np.int8), (vectors < -thresholds).view(np.int8)


def _find_opposed_faces(net: SurfaceNet, face_nodes: np.ndarray, direction_flags: np.ndarray) -> np.ndarray:
    """Return the indices of the faces within one node of two faces that point in opposite directions.

    A closed surface intersects itself only at such a place, so most faces need no exact test. `face_nodes` and
    `direction_flags` come from `_locate_faces`.
    """
    node_flags = np.zeros(len(net.lattice.values), np.uint8)
    nodes, flags = face_nodes, direction_flags
    # Of several assignments to one node, only the last remains. Repeating the others is faster than `bitwise_or.at`.
    while len(nodes):
        node_flags[nodes] = gather_columns(node_flags, nodes) | flags
        missing = np.flatnonzero(flags & ~gather_columns(node_flags, nodes) != 0)
        nodes, flags = gather_columns(nodes, missing), gather_columns(flags, missing)
    nearby_flags = gather_columns(net.lattice.dilate_flags(node_flags), face_nodes)
    return np.flatnonzero(nearby_flags & (nearby_flags >> 3) != 0)
