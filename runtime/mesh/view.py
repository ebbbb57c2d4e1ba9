"""A mesh as the drawing's camera sees it: its depth buffer and its visible edges."""

from functools import cached_property

import numpy as np

from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows
from sketch2symm.runtime.mesh.mesh import Mesh, normalize_vectors
from sketch2symm.runtime.mesh.raster import cull_faces, rasterize_triangles, resolve_depth
from sketch2symm.runtime.mesh.vectors import multiply_matrices

VIEW_SIZE = 128
_DEPTH_TOLERANCE = 0.035  # In the model's frame, where the longest side is about 1.
_MIN_FACING_COSINE = 0.15
_MIN_OCCLUSION_DEPTH = 0.06
_CREASE_COSINE = np.cos(np.radians(48))


class MeshView:
    """A rendering of a mesh. Points and normals are float32 (3, N), and image positions (2, N) from -1 to 1."""

    def __init__(self, mesh: Mesh, camera: np.ndarray) -> None:
        """Render `mesh` through the (3, 4) `camera`."""
        self.backward = normalize_vectors(np.cross(camera[1:2, :3], camera[:1, :3]))[0]
        # The third row gives a projective depth, which is linear in the image and increases towards the camera.
        self._matrix = np.stack([camera[0], camera[1], np.append(self.backward, 0), camera[2]]).astype(np.float32)
        self._inverse_matrix = np.linalg.pinv(self._matrix)
        points = np.ascontiguousarray(mesh.vertices.T)
        self.bounds = np.stack([points.min(axis=1), points.max(axis=1)])
        projected = self.project_points(points)
        projected[:2] = (projected[:2] + 1) * (VIEW_SIZE / 2)
        faces = gather_rows(mesh.faces, cull_faces(mesh.faces, projected))
        face_indices, pixel_indices, depths = rasterize_triangles(gather_columns(projected, faces.T).T, VIEW_SIZE)
        self.depth, front_faces = resolve_depth(face_indices, pixel_indices, depths, VIEW_SIZE)
        self.mask = np.isfinite(self.depth)
        self.depth[~self.mask] = -10
        self.normals = np.zeros((3, VIEW_SIZE, VIEW_SIZE), np.float32)
        shown = Mesh(mesh.vertices, faces[front_faces[self.mask]])
        self.normals[:, self.mask] = normalize_vectors(shown.compute_face_vectors()).T

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the image x, the image y and the depth (3, N) of `points`."""
        projected = multiply_matrices(self._matrix[:, :3], points) + self._matrix[:, 3:]
        return projected[:3] / np.maximum(projected[3], 1e-3)

    def unproject_pixels(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the surface point at each of the covered pixels (`rows`, `columns`)."""
        projected = np.vstack([to_positions(rows, columns, VIEW_SIZE), self.depth[rows, columns], np.ones(len(rows))])
        points = multiply_matrices(self._inverse_matrix, projected)
        return (points[:3] / points[3]).astype(np.float32)

    def find_visible(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return the indices of the `points` that are on the visible surface, with `normals` that face the camera."""
        cosines = multiply_matrices(self.backward[None], normals)[0]
        facing = np.flatnonzero(cosines > _MIN_FACING_COSINE)
        projected = self.project_points(gather_columns(points, facing))
        surface_depths = gather_columns(self.depth.ravel(), to_pixel_indices(projected[:2], VIEW_SIZE))
        # On a slanted surface, the depth changes within one pixel.
        tolerances = _DEPTH_TOLERANCE / 2 + 1 / (VIEW_SIZE * gather_columns(cosines, facing))
        return facing[np.abs(projected[2] - surface_depths) < tolerances]

    @cached_property
    def inner_edges(self) -> np.ndarray:
        """The mask of the creases, and of the near side of each occlusion boundary inside the silhouette."""
        edges = np.zeros_like(self.mask)
        for transpose in (np.asarray, np.transpose):
            depth, mask = transpose(self.depth), transpose(self.mask)
            cosines = sum(transpose(plane)[:-2] * transpose(plane)[2:] for plane in self.normals)
            is_near_side = 2 * depth[1:-1] - depth[:-2] - depth[2:] > _MIN_OCCLUSION_DEPTH
            is_continuous = np.abs(depth[:-2] - depth[2:]) < 2 * _MIN_OCCLUSION_DEPTH
            is_crease = (cosines < _CREASE_COSINE) & is_continuous
            transpose(edges)[1:-1] |= (is_near_side | is_crease) & mask[:-2] & mask[1:-1] & mask[2:]
        return edges


def to_positions(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """Return the positions (2, N), from -1 to 1, of the pixels (`rows`, `columns`) of an image of side `size`."""
    return ((np.stack([columns, rows]) + 0.5) * (2 / size) - 1).astype(np.float32)


def to_pixel_indices(positions: np.ndarray, size: int) -> np.ndarray:
    """Return the flat index of the pixel nearest to each of `positions` (2, N), in an image of side `size`."""
    columns, rows = ((positions + 1) * (size / 2)).clip(0, size - 1).astype(np.int32)
    return (rows * np.int32(size) + columns).astype(np.intp)
