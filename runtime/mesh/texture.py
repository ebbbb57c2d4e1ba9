"""Baking of a drawing's fills and inner lines into a texture."""

from dataclasses import replace

import numpy as np

from sketch2symm.runtime.mesh.atlas import AXIS_DIRECTIONS, CHART_PADDING, build_atlas
from sketch2symm.runtime.mesh.coloring import SurfaceColors
from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.mesh import Mesh, normalize_vectors
from sketch2symm.runtime.mesh.projection import DrawingProjection
from sketch2symm.runtime.mesh.view import to_pixel_indices
from sketch2symm.runtime.packed_colors import inpaint_colors, pack_colors, unpack_colors
from sketch2symm.runtime.sketch.morphology import dilate_plane

_TEXTURE_SIZE = 512
_HIDDEN_DENSITY = 0.4  # Charts that the drawing cannot show have no lines, and need fewer texels.


def bake_texture(mesh: Mesh, projection: DrawingProjection, fill: SurfaceColors | tuple[int, int, int]) -> Mesh:
    """Return `mesh` with UVs and a texture: the lines of `projection` over `fill`, which may be one sRGB color."""
    backward = projection.view.backward
    cosines = np.maximum(AXIS_DIRECTIONS @ backward, AXIS_DIRECTIONS @ (backward * [-1, 1, 1]))
    densities = np.interp(cosines, [-0.2, 0.6], [_HIDDEN_DENSITY, 1])
    coordinates, size, face_indices, texel_indices = build_atlas(mesh, _TEXTURE_SIZE, densities)
    points = _interpolate_positions(mesh, coordinates, face_indices, texel_indices, size)
    # A face that covers no texel center is sampled at its centroid. Those samples come first, to be overwritten.
    small_faces = np.flatnonzero(np.bincount(face_indices, minlength=len(mesh.faces)) == 0)
    columns, rows = coordinates[small_faces].mean(axis=1).astype(np.intp).T
    texel_indices = np.concatenate([rows * size + columns, texel_indices])
    points = np.hstack([mesh.vertices[mesh.faces[small_faces]].mean(axis=1).T, points])
    face_normals = np.ascontiguousarray(normalize_vectors(mesh.compute_face_vectors()).T)
    normals = gather_columns(face_normals, np.concatenate([small_faces, face_indices]))

    colors, shown, positions = projection.sample_drawing(points, normals)
    if isinstance(fill, SurfaceColors):
        colors = fill.complete_colors(colors, points, normals)
    else:
        colors[:] = pack_colors(np.array([fill]))
    _blend_lines(colors, shown, positions, projection)
    texture = np.zeros((size, size), np.uint32)
    texture.ravel()[texel_indices] = colors
    texture = unpack_colors(inpaint_colors(texture, CHART_PADDING))
    return replace(mesh, uvs=(coordinates / size).astype(np.float32), texture=np.ascontiguousarray(texture))


def _interpolate_positions(
    mesh: Mesh, coordinates: np.ndarray, face_indices: np.ndarray, texel_indices: np.ndarray, size: int
) -> np.ndarray:
    """Return the float32 (3, N) point of `mesh` at each of `texel_indices`, in a texture of side `size`.

    Texel i is in the face `face_indices[i]`, and the faces' corners have the texel `coordinates` (F, 3, 2).
    """
    corners = mesh.vertices[mesh.faces]
    (u1, v1), (u2, v2) = (coordinates[:, 1:] - coordinates[:, :1]).transpose(1, 2, 0)
    edge1, edge2 = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    determinants = u1 * v2 - u2 * v1
    determinants[determinants == 0] = 1
    u_gradient = (edge1 * v2 - edge2 * v1) / determinants
    v_gradient = (edge2 * u1 - edge1 * u2) / determinants
    origin = corners[:, 0].T + u_gradient * (0.5 - coordinates[:, 0, 0]) + v_gradient * (0.5 - coordinates[:, 0, 1])
    rows = texel_indices // size
    columns = texel_indices - rows * size
    points = gather_columns(origin.astype(np.float32), face_indices)
    for gradient, offsets in ((u_gradient, columns), (v_gradient, rows)):
        points += gather_columns(gradient.astype(np.float32), face_indices) * offsets.astype(np.float32)
    return points


def _blend_lines(colors: np.ndarray, indices: np.ndarray, positions: np.ndarray, projection: DrawingProjection) -> None:
    """Blend the inner lines of `projection`, at the drawing's `positions` (2, N), into the packed `colors[indices]`."""
    size = len(projection.inner_line_opacity)
    is_near_line = dilate_plane(projection.inner_line_opacity, 1).take(to_pixel_indices(positions, size)) > 0
    indices, positions = indices[is_near_line], positions[:, is_near_line]
    # Four samples around each position antialias the lines.
    offsets = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]], np.float32)[..., None] * np.float32(0.8 / size)
    pixel_indices = np.stack([to_pixel_indices(positions + offset, size) for offset in offsets])
    weights = projection.inner_line_opacity.take(pixel_indices)[..., None] / np.float32(255 * len(offsets))
    line_colors = (unpack_colors(projection.layers.line_colors.take(pixel_indices)) * weights).sum(axis=0)
    colors[indices] = pack_colors(unpack_colors(colors[indices]) * (1 - weights.sum(axis=0)) + line_colors + 0.5)
