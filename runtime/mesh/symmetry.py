"""Conversion between a mesh that is symmetric about x = 0 and its half at x >= 0, which costs half as much to process.

A half is an open mesh. Its boundary vertices have an x of exactly 0, and all others a positive one.
"""

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows
from sketch2symm.runtime.mesh.mesh import Mesh

MIN_PLANE_DISTANCE = 2e-4


def mirror_half(half: Mesh) -> Mesh:
    """Return the closed mesh that consists of the vertices and faces of `half`, followed by their reflections."""
    vertex_count = len(half.vertices)
    interior = np.flatnonzero(half.vertices[:, 0] != 0)
    twin_indices = np.arange(vertex_count, dtype=np.int32)
    twin_indices[interior] = vertex_count + np.arange(len(interior))
    vertices = np.concatenate([half.vertices, gather_rows(half.vertices, interior)])
    vertices[vertex_count:, 0] *= -1
    # Reversing all corners at once is faster than reversing each face, and also reverses the winding.
    twin_faces = gather_columns(twin_indices, half.faces.ravel()[::-1]).reshape(-1, 3)
    return Mesh(vertices, np.concatenate([half.faces, twin_faces]))


def extract_half(mesh: Mesh) -> Mesh | None:
    """Return the half from which `mirror_half` builds exactly `mesh`, or None if there is none."""
    vertex_count = np.count_nonzero(mesh.vertices[:, 0] >= 0)
    half = Mesh(mesh.vertices[:vertex_count], mesh.faces[: len(mesh.faces) // 2])
    if half.faces.max() >= vertex_count:
        return None
    mirrored = mirror_half(half)
    is_equal = np.array_equal(mirrored.vertices, mesh.vertices) and np.array_equal(mirrored.faces, mesh.faces)
    return half if is_equal else None


def separate_from_plane(vertices: np.ndarray, is_boundary: np.ndarray) -> None:
    """Move the `vertices` (V, 3) of a half in place: onto x = 0 where `is_boundary` (V,), and otherwise past it."""
    vertices[:, 0] = np.where(is_boundary, 0, np.maximum(vertices[:, 0], MIN_PLANE_DISTANCE))
