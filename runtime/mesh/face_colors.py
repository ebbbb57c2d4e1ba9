"""Colors for a simplified mesh, whose triangles are too large to interpolate between vertex colors."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.mesh.coloring import SurfaceColors
from sketch2symm.runtime.mesh.decimation import decimate_mesh
from sketch2symm.runtime.mesh.indexing import concatenate_ranges
from sketch2symm.runtime.mesh.mesh import Mesh, normalize_vectors
from sketch2symm.runtime.packed_colors import find_dominant_colors, unpack_colors

_SAMPLE_AREA = 0.013**2  # In the model's frame, where the longest side is about 1.
_MIN_ERROR_AREA = 0.6 * _SAMPLE_AREA
_SLIVER_SAMPLE_SPACING = 0.025
_MAX_ERROR_FRACTION = 0.01  # Of the surface. Above it, a mesh at its limit trades some geometry for color boundaries.
_RESERVED_FRACTION = 0.3
_MIN_COLOR_DISTANCE = 40  # In levels of 255.
_EDGE_SAMPLE_COUNT = 40
_MAX_ROUNDS = 10
_R2_SEQUENCE_STEP = np.array([[0.7548776662], [0.5698402910]])


def color_faces(mesh: Mesh, surface: SurfaceColors, max_faces: int) -> Mesh:
    """Return `mesh` with one color from `surface` for each face, and split along color boundaries up to `max_faces`."""
    colors, errors = _measure_faces(mesh.vertices, mesh.faces, surface)
    geometry_faces = int((1 - _RESERVED_FRACTION) * max_faces)
    if len(mesh.faces) > geometry_faces and errors.sum() > _MAX_ERROR_FRACTION * _compute_areas(mesh).sum():
        with suppress(OptionError):  # The solid needs all of its faces.
            mesh = _fit_bounds(decimate_mesh(mesh, geometry_faces), mesh)
            colors, errors = _measure_faces(mesh.vertices, mesh.faces, surface)
    for _ in range(_MAX_ROUNDS):
        # The worst faces come first, and a split adds two faces.
        mixed_faces = np.argsort(-errors)[: min(np.count_nonzero(errors > _MIN_ERROR_AREA), max_faces)]
        edges, fractions = _plan_splits(mesh, mixed_faces, surface, (max_faces - len(mesh.faces)) // 2)
        if not len(edges):
            break
        mesh, is_kept = _split_edges(mesh, edges, fractions)
        new_colors, new_errors = _measure_faces(mesh.vertices, mesh.faces[np.count_nonzero(is_kept) :], surface)
        colors, errors = np.append(colors[is_kept], new_colors), np.append(errors[is_kept], new_errors)
    weights = _compute_areas(mesh).repeat(3) + 1e-12
    vertex_colors = find_dominant_colors(
        mesh.faces.ravel().astype(np.intp), colors.repeat(3), weights, len(mesh.vertices)
    )
    return replace(mesh, colors=unpack_colors(vertex_colors), face_colors=unpack_colors(colors))


def _compute_areas(mesh: Mesh) -> np.ndarray:
    """Return the area of each face of `mesh`."""
    return np.linalg.norm(mesh.compute_face_vectors(), axis=1) / 2


def _fit_bounds(mesh: Mesh, reference: Mesh) -> Mesh:
    """Return `mesh` scaled to the bounding box of `reference`, from which the output's size and floor are computed."""
    scale = np.ptp(reference.vertices, axis=0) / np.ptp(mesh.vertices, axis=0)
    return Mesh((mesh.vertices - mesh.vertices.min(axis=0)) * scale + reference.vertices.min(axis=0), mesh.faces)


def _measure_faces(vertices: np.ndarray, faces: np.ndarray, surface: SurfaceColors) -> tuple[np.ndarray, np.ndarray]:
    """Return the packed main color in `surface` of each of `faces` of `vertices`, and the area that differs from it."""
    mesh = Mesh(vertices, faces)
    areas = _compute_areas(mesh)
    corners = vertices[faces]
    lengths = np.linalg.norm(corners - corners[:, [1, 2, 0]], axis=2).max(axis=1)
    counts = np.maximum(areas / _SAMPLE_AREA, 3 + lengths / _SLIVER_SAMPLE_SPACING).astype(np.intp)
    face_indices = np.arange(len(faces)).repeat(counts)
    u, v = ((0.4 + _R2_SEQUENCE_STEP * concatenate_ranges(np.zeros_like(counts), counts)) % 1).astype(np.float32)
    a, b, c = corners.transpose(1, 2, 0).repeat(counts, axis=2)
    normals = normalize_vectors(mesh.compute_face_vectors()).T.repeat(counts, axis=1)
    samples = surface.sample_colors(a + np.sqrt(u) * (b - a + v * (c - b)), normals)
    colors = find_dominant_colors(face_indices, samples, np.ones(len(samples)), len(faces))
    differences = np.abs(unpack_colors(samples).T.astype(np.int16, order="C") - unpack_colors(colors.repeat(counts)).T)
    return colors, np.bincount(face_indices, differences.max(axis=0) > _MIN_COLOR_DISTANCE) * areas / counts


def _plan_splits(
    mesh: Mesh, face_indices: np.ndarray, surface: SurfaceColors, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `max_count` edges (N, 2) of the faces `face_indices` of `mesh`, and the fraction to split each at.

    An edge is split where its color in `surface` changes. A face with no such edge is split in its longest one.
    """
    faces = mesh.faces[face_indices[:max_count]]
    if not len(faces):
        return np.empty((0, 2), np.int32), np.empty(0)
    edges = np.stack([faces, faces[:, [1, 2, 0]]], axis=2).reshape(-1, 2)
    starts, ends = mesh.vertices.T[:, edges.T].transpose(1, 0, 2)[..., None]
    steps = (np.arange(_EDGE_SAMPLE_COUNT, dtype=np.float32) + 0.5) / _EDGE_SAMPLE_COUNT
    centroids = mesh.vertices[faces].mean(axis=1).T.repeat(3, axis=1)[..., None]
    points = 0.97 * (starts + steps * (ends - starts)) + 0.03 * centroids
    normals = normalize_vectors(Mesh(mesh.vertices, faces).compute_face_vectors()).T.repeat(3 * len(steps), axis=1)
    samples = unpack_colors(surface.sample_colors(points.reshape(3, -1), normals)).T.reshape(points.shape)
    # The best boundary separates the two means most, as in Otsu's method.
    sums = samples.cumsum(axis=2, dtype=np.float32)
    counts = np.arange(1, len(steps), dtype=np.float32)
    contrasts = np.abs(sums[..., :-1] / counts - (sums[..., -1:] - sums[..., :-1]) / counts[::-1]).max(axis=0)
    boundaries = (contrasts**2 * counts * counts[::-1]).argmax(axis=1)
    fractions = counts[boundaries] / len(steps)
    lengths = np.linalg.norm(ends - starts, axis=0)[:, 0]
    has_boundary = contrasts[np.arange(len(edges)), boundaries] > _MIN_COLOR_DISTANCE / 2
    has_boundary &= np.minimum(fractions, 1 - fractions) * lengths > 0.004
    is_split = has_boundary.reshape(-1, 3).copy()
    unsplit = np.flatnonzero(~is_split.any(axis=1))
    is_split[unsplit, lengths.reshape(-1, 3)[unsplit].argmax(axis=1)] = True
    edges, fractions = edges[is_split.ravel()], np.where(has_boundary, fractions, 0.5)[is_split.ravel()]
    selected = np.sort(np.unique(_get_edge_keys(edges[:, 0], edges[:, 1]), return_index=True)[1])[:max_count]
    return edges[selected], fractions[selected]


def _get_edge_keys(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return one integer for each edge between the vertex indices `starts` and `ends`, equal in both directions."""
    return np.minimum(starts, ends).astype(np.int64) << 32 | np.maximum(starts, ends)


def _split_edges(mesh: Mesh, edges: np.ndarray, fractions: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Insert a vertex at `fractions` along each of `edges` (N, 2) of `mesh`, in both adjacent faces.

    Also returns the mask of the faces that are unchanged, which come first in the new mesh.
    """
    starts, ends = mesh.vertices[edges.T]
    vertices = np.vstack([mesh.vertices, starts + fractions[:, None].astype(np.float32) * (ends - starts)])
    keys = _get_edge_keys(edges[:, 0], edges[:, 1])
    order = keys.argsort()
    finished_faces, kept_masks = [], []
    faces = mesh.faces
    while len(faces):
        face_keys = _get_edge_keys(faces, faces[:, [1, 2, 0]])
        matches = order[keys[order].searchsorted(face_keys).clip(0, len(keys) - 1)]
        is_split = keys[matches] == face_keys
        kept_masks.append(~is_split.any(axis=1))
        finished_faces.append(faces[kept_masks[-1]])
        rows = np.flatnonzero(~kept_masks[-1])
        sides = is_split[rows].argmax(axis=1)
        a, b, c = (faces[rows, (sides + offset) % 3] for offset in range(3))
        middle = len(mesh.vertices) + matches[rows, sides]
        faces = np.vstack([np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)])
    return Mesh(vertices, np.vstack(finished_faces).astype(np.int32)), kept_masks[0]
