"""A closed triangle mesh and its geometric properties."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows

DEFAULT_SRGB_COLOR = (89, 137, 203)
"""The color of a mesh that has none: a blue of medium luminance."""

_CREASE_COSINE = np.cos(np.radians(35))


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """An indexed triangle mesh."""

    vertices: np.ndarray
    """float32 (V, 3)."""
    faces: np.ndarray
    """int32 (F, 3). The cross product of a face's first two edges points outward."""
    colors: np.ndarray | None = None
    """uint8 sRGB (V, 3), if the mesh has vertex colors."""
    face_colors: np.ndarray | None = None
    """uint8 sRGB (F, 3). A simplified mesh has them as well as `colors`, because they keep boundaries sharp."""
    uvs: np.ndarray | None = None
    """float32 (F, 3, 2): each corner's position in `texture`, from 0 to 1 and from the top left."""
    texture: np.ndarray | None = None
    """uint8 sRGB (H, W, 3)."""

    @property
    def normals(self) -> np.ndarray:
        """Return outward unit vertex normals, float32 (V, 3): the area-weighted mean of the adjacent faces' normals."""
        return normalize_vectors(_sum_over_corners(self.faces.T, self._compute_face_components(), len(self.vertices)))

    @property
    def volume(self) -> float:
        """Return the enclosed volume, which is negative if the faces point inward."""
        return float(_compute_cone_volumes(self._gather_corners(self.vertices[0])).sum())

    def compute_face_vectors(self) -> np.ndarray:
        """Return each face's outward normal times twice its area, as float64 (F, 3)."""
        return np.stack(self._compute_face_components(), axis=1)

    def _compute_face_components(self) -> list[np.ndarray]:
        """Return the x, y and z (F,) of `compute_face_vectors`. NumPy is faster on separate, contiguous components."""
        first, second = zip(*((b - a, c - a) for a, b, c in self._gather_corners(np.zeros(3))), strict=True)
        return [first[axis - 2] * second[axis - 1] - first[axis - 1] * second[axis - 2] for axis in range(3)]

    def _gather_corners(self, origin: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the float64 x, y and z (3, F) of each face's corners, relative to `origin` (3,)."""
        corner_indices = self.faces.T.astype(np.intp, order="C")
        for axis in range(3):
            yield gather_columns(self.vertices[:, axis].astype(np.float64) - origin[axis], corner_indices)

    def remove_unused_vertices(self) -> "Mesh":
        """Return a mesh with the same faces, and only the vertices that they use."""
        is_used = np.zeros(len(self.vertices), bool)
        is_used[self.faces] = True
        return Mesh(self.vertices[is_used], (is_used.cumsum(dtype=np.int32) - 1).take(self.faces))

    def sample_surface(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points uniformly distributed over the surface, and their normals. Deterministic."""
        rng = np.random.default_rng(0)
        face_vectors = self.compute_face_vectors()
        cumulative_areas = np.linalg.norm(face_vectors, axis=1).cumsum()
        # Stratified sampling avoids clusters and gaps. After the shuffle, any slice is also a uniform sample.
        strata = (np.arange(count) + 0.5) * (cumulative_areas[-1] / count)
        face_indices = rng.permutation(np.searchsorted(cumulative_areas, strata))
        a, b, c = (self.vertices.take(corners[face_indices], axis=0) for corners in self.faces.T)
        u, v = rng.random((2, count, 1), np.float32)
        return a + np.sqrt(u) * (b - a + v * (c - b)), normalize_vectors(face_vectors)[face_indices]

    def split_at_creases(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return vertices, normals and faces for rendering, with a copy of a vertex for each side of a crease."""
        components = self._compute_face_components()
        lengths = np.sqrt(sum(component * component for component in components))
        face_normals = np.zeros((len(lengths), 4), np.float32)  # Rows of 16 bytes are the fastest to gather.
        inverse_lengths = 1 / np.maximum(lengths, 1e-300)
        for axis, component in enumerate(components):
            face_normals[:, axis] = component * inverse_lengths
        # Nonnegative floats sort as their bits do, so the greatest key is that of the largest face.
        face_keys = lengths.astype(np.float32).view(np.int32).astype(np.int64) << 32 | np.arange(len(lengths))
        corner_copies = self.faces.T.astype(np.intp, order="C").ravel()
        copy_sources = np.arange(len(self.vertices))
        pending = np.arange(len(corner_copies))
        pending_copies, pending_faces = corner_copies, np.tile(np.arange(len(lengths)), 3)
        while len(pending):
            # At each copy, the largest pending face forms a smoothing group with the faces that have similar normals.
            largest_keys = np.zeros(len(copy_sources), np.int64)
            np.maximum.at(largest_keys, pending_copies, gather_columns(face_keys, pending_faces))
            largest = gather_columns(largest_keys & 0xFFFFFFFF, pending_copies)
            products = gather_rows(face_normals, pending_faces)
            products *= gather_rows(face_normals, largest)
            cosines = products[:, 0] + products[:, 1] + products[:, 2]
            remaining = np.flatnonzero((cosines <= _CREASE_COSINE) & (largest != pending_faces))
            # The other faces move to a new copy of the vertex.
            pending, pending_faces = pending.take(remaining), pending_faces.take(remaining)
            split_copies, new_indices = np.unique(pending_copies.take(remaining), return_inverse=True)
            corner_copies[pending] = pending_copies = len(copy_sources) + new_indices
            copy_sources = np.concatenate([copy_sources, copy_sources.take(split_copies)])
        corners = corner_copies.reshape(3, -1)
        normals = normalize_vectors(_sum_over_corners(corners, components, len(copy_sources)))
        return self.vertices.take(copy_sources, axis=0), normals, np.stack(list(corners), axis=1)

    def compute_inertia(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the center of mass (3,), and the inertia tensor (3, 3) about it for a mass of 1."""
        origin = np.array([coordinates.mean(dtype=np.float64) for coordinates in self.vertices.T])
        # Integrate over the tetrahedra between `origin` and each face.
        corners = list(self._gather_corners(origin))
        volumes = _compute_cone_volumes(corners)
        total_volume = volumes.sum()
        points = np.array([[*coordinates, coordinates.sum(axis=0)] for coordinates in corners])  # (axis, 4, F)
        weighted_points = points * volumes
        center = weighted_points[:, 3].sum(axis=1) / (4 * total_volume)
        second_moment = np.einsum("ik,jk->ij", weighted_points.reshape(3, -1), points.reshape(3, -1))
        covariance = second_moment / (20 * total_volume) - np.outer(center, center)
        return origin + center, np.trace(covariance) * np.eye(3) - covariance

    def __repr__(self) -> str:
        """Return the vertex and face counts, without the arrays."""
        return f"<Mesh: {len(self.vertices)} vertices, {len(self.faces)} faces>"


def sum_by_group(group_indices: np.ndarray, rows: np.ndarray, group_count: int) -> np.ndarray:
    """Sum `rows` (N, C) by `group_indices` (N,). Returns (`group_count`, C)."""
    return np.stack([np.bincount(group_indices, column, group_count) for column in rows.T], axis=1)


def _compute_cone_volumes(corners: Iterable[np.ndarray]) -> np.ndarray:
    """Return the signed volume (F,) between the origin and each face, from the x, y and z (3, F) of its `corners`."""
    x, y, z = corners
    terms = [x[index] * (y[index - 2] * z[index - 1] - y[index - 1] * z[index - 2]) for index in range(3)]
    return (terms[0] + terms[1] + terms[2]) / 6


def _sum_over_corners(corners: np.ndarray, face_components: list[np.ndarray], vertex_count: int) -> np.ndarray:
    """Return each vertex's sum (`vertex_count`, C) of `face_components`, C arrays (F,), over `corners` (3, F)."""
    indices = corners.astype(np.intp, order="C", copy=False).ravel()
    return np.stack([np.bincount(indices, np.tile(values, 3), vertex_count) for values in face_components], axis=1)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` (N, 3) as float32 unit vectors. A zero vector becomes +Y, as readers reject non-unit normals."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    is_nonzero = lengths > 0
    unit_vectors = (vectors / np.where(is_nonzero, lengths, 1)).astype(np.float32)
    unit_vectors[~is_nonzero[:, 0]] = (0, 1, 0)
    return unit_vectors
