"""A software renderer for previews. Points are splatted as shaded, oriented discs, because flat dots hide a shape."""

from dataclasses import replace
from functools import reduce

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from sketch2symm.runtime.mesh.indexing import gather_columns, gather_rows
from sketch2symm.runtime.mesh.mesh import Mesh, normalize_vectors
from sketch2symm.runtime.mesh.raster import cull_faces, rasterize_triangles, resolve_depth
from sketch2symm.runtime.mesh.vectors import cross_columns, dot_columns, multiply_matrices

_NEIGHBOR_COUNT = 20
_SQUARING_COUNT = 6
_SEARCH_BLOCK_SIZE = 64
_SEARCH_DIRECTION = np.array([0.62, 0.67, 0.41], np.float32)  # Oblique, so that a flat face is rarely normal to it.
_MESH_OVERSAMPLING = 2  # Of the mesh's own panel, where straight edges would show aliasing.
_LIGHT_DIRECTION = np.array([-0.25, 0.72, 0.65], np.float32)  # In camera axes: from the upper left.
_SHADOW_COLOR = np.array([18, 38, 78], np.float32)
_HIGHLIGHT_COLOR = np.array([176, 212, 250], np.float32)
_PALETTE = np.linspace(_SHADOW_COLOR, _HIGHLIGHT_COLOR, 256).astype(np.uint8).tobytes()
_LINEAR_TO_SRGB = [round(255 * (level / 255) ** (1 / 2.2)) for level in range(256)]


def draw_preview(
    sketch: np.ndarray,
    image: np.ndarray,
    points: np.ndarray,
    caption: str,
    mesh: Mesh | None,
    camera: np.ndarray | None,
    side: int = 384,
) -> Image.Image:
    """Render a row of captioned panels, each `side` pixels square.

    The panels are the uint8 `sketch` (ink 255 on 0), the uint8 RGB `image`, `points` with `caption`, `mesh` if it is
    given, and `mesh` projected under the sketch if the (3, 4) `camera` is given too.
    """
    panels = {
        "cleaned sketch": Image.fromarray(255 - sketch).resize((side, side), Image.Resampling.BICUBIC),
        "bridge image": Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC),
        caption: draw_cloud(points, side),
    }
    if mesh is not None:
        panels["solid"] = draw_mesh(mesh, side)
        if camera is not None:
            background = _draw_projected_mesh(mesh, camera, side)
            panels["over the drawing"] = ImageChops.multiply(background, panels["cleaned sketch"].convert("RGB"))
    margin = side // 24
    font = ImageFont.load_default(side // 22)
    preview = Image.new("RGB", (len(panels) * (side + margin) + margin, side + 4 * margin), "white")
    drawing = ImageDraw.Draw(preview)
    for index, (text, panel) in enumerate(panels.items()):
        left = margin + index * (side + margin)
        preview.paste(panel, (left, margin))
        drawing.text((left + side / 2, side + 2.5 * margin), text, fill="#444", font=font, anchor="mm")
    return preview


def draw_cloud(points: np.ndarray, side: int = 384, *, azimuth: float = 42, elevation: float = 22) -> Image.Image:
    """Render a few thousand `points` (N, 3), in glTF's axes, on white and scaled to fit an RGB square of `side` pixels.

    The camera is `azimuth` degrees from the front (+Z) towards +X, and `elevation` degrees above the horizon.
    """
    view_points = _transform_to_view(points, azimuth, elevation)
    normals, spacing = _estimate_normals(view_points)
    depth, point_indices = _rasterize_discs(view_points * side, normals, spacing * side, side)
    return _render_shading(depth, point_indices, normals, side)


def draw_mesh(mesh: Mesh, side: int = 384, *, azimuth: float = 42, elevation: float = 22) -> Image.Image:
    """Render `mesh` in its colors or its texture, with `side`, `azimuth` and `elevation` as in `draw_cloud`."""
    view_mesh = replace(mesh, vertices=_transform_to_view(mesh.vertices, azimuth, elevation))
    return _draw_faces(view_mesh, view_mesh.vertices[:, :2] * [1, -1] + 0.5, side, _MESH_OVERSAMPLING)


def _draw_projected_mesh(mesh: Mesh, camera: np.ndarray, side: int) -> Image.Image:
    """Render `mesh` through the (3, 4) `camera` into a square of `side` pixels, lightened so that ink shows on it."""
    projected = mesh.vertices @ camera[:, :3].T + camera[:, 3]
    positions = projected[:, :2] / projected[:, 2:].clip(1e-3) / 2 + 0.5
    right, backward = normalize_vectors(np.array([camera[0, :3], np.cross(camera[1, :3], camera[0, :3])]))
    rotation = np.stack([right, np.cross(backward, right), backward], axis=1)
    image = _draw_faces(Mesh(mesh.vertices @ rotation, mesh.faces), positions, side)
    return image.point([round(0.7 * level + 0.3 * 255) for level in range(256)] * 3)


def _draw_faces(view_mesh: Mesh, positions: np.ndarray, side: int, oversampling: int = 1) -> Image.Image:
    """Render `view_mesh`, in camera axes, at `side` pixels, with `oversampling` samples along each side of a pixel.

    `positions` (V, 2) run from 0 to 1 from the top left.
    """
    resolution = side * oversampling
    pixels = np.vstack([positions.T, view_mesh.vertices[:, 2]]) * resolution
    visible_indices = cull_faces(view_mesh.faces, pixels)
    if not len(visible_indices):
        return Image.new("RGB", (side, side), "white")
    faces = gather_rows(view_mesh.faces, visible_indices)
    triangles = gather_columns(pixels, faces.T).T
    face_indices, pixel_indices, heights = rasterize_triangles(triangles, resolution)
    depth, front_faces = resolve_depth(face_indices, pixel_indices, heights, resolution)
    albedo = _compute_albedo(view_mesh, visible_indices, triangles, front_faces)
    normals = normalize_vectors(Mesh(view_mesh.vertices, faces).compute_face_vectors())
    return _render_shading(depth, front_faces, normals, side, albedo)


def _compute_albedo(
    mesh: Mesh, visible_indices: np.ndarray, triangles: np.ndarray, front_faces: np.ndarray
) -> np.ndarray | None:
    """Return the uint8 RGB image of the colors of `mesh`, or None if it has none.

    `triangles` (F, 3, 3) are its faces `visible_indices` in pixels, and `front_faces` has each pixel's triangle index.
    """
    if mesh.texture is None or mesh.uvs is None:
        if mesh.colors is None:
            return None
        if mesh.face_colors is not None:
            return mesh.face_colors[visible_indices].take(front_faces, axis=0)
        face_colors = mesh.colors.take(mesh.faces[visible_indices].T, axis=0).mean(axis=0)
        return face_colors.astype(np.uint8).take(front_faces, axis=0)
    texels = np.zeros((2, front_faces.size), np.intp)
    for axis in range(2):
        # The rasterizer interpolates the third coordinate, whatever it stands for.
        corners = np.dstack([triangles[..., :2], mesh.uvs[visible_indices, :, axis] * len(mesh.texture)])
        face_indices, pixel_indices, coordinates = rasterize_triangles(corners, len(front_faces))
        is_front = front_faces.take(pixel_indices) == face_indices
        texels[axis, pixel_indices[is_front]] = coordinates[is_front]
    return mesh.texture[texels[1], texels[0]].reshape(*front_faces.shape, 3)


def _render_shading(
    depth: np.ndarray, primitive_indices: np.ndarray, normals: np.ndarray, side: int, albedo: np.ndarray | None = None
) -> Image.Image:
    """Downsample the `depth` buffer to `side` pixels, and shade it. `primitive_indices` has each sample's normal index.

    The surface has the colors of the uint8 RGB image `albedo`, or else shades of blue.
    """
    image = Image.new("RGB", (side, side), "white")
    covered = np.isfinite(depth)
    if not covered.any():
        return image
    oversampling = len(depth) // side
    rows, columns = (_find_covered_range(covered.any(axis=axis), oversampling) for axis in (1, 0))
    depth, primitive_indices, covered = depth[rows, columns], primitive_indices[rows, columns], covered[rows, columns]
    coverage = Image.fromarray(covered * np.uint8(255)).reduce(oversampling)
    diffuse_levels = (255 * (0.42 + 0.58 * (normals @ _LIGHT_DIRECTION)).clip(0.15, 1)).astype(np.uint8)
    diffuse = Image.fromarray(gather_columns(diffuse_levels, primitive_indices) * covered).reduce(oversampling)
    samples = [depth[row::oversampling, column::oversampling] for row, column in np.ndindex(oversampling, oversampling)]
    pixel_depth = reduce(np.maximum, samples) / (side * oversampling)
    # `diffuse` and the downsampled `albedo` are premultiplied by the coverage.
    weights = 255 / np.maximum(np.asarray(coverage, np.float32), 1)
    intensity = 1.1 * np.asarray(diffuse) * weights * _compute_depth_shading(pixel_depth, side / 40)
    brightness = Image.fromarray(intensity.clip(0, 255).astype(np.uint8))
    if albedo is None:
        brightness.putpalette(_PALETTE)
        surface = brightness.convert("RGB")
    else:
        premultiplied = Image.new("RGB", depth.shape[::-1])
        premultiplied.paste(Image.fromarray(albedo[rows, columns]), mask=Image.fromarray(covered))
        colors = (np.asarray(premultiplied.reduce(oversampling)) * weights[..., None]).clip(0, 255).astype(np.uint8)
        surface = ImageChops.multiply(Image.fromarray(colors), brightness.point(_LINEAR_TO_SRGB).convert("RGB"))
    if oversampling == 1:  # Feathering the silhouette hides its aliasing.
        coverage = ImageChops.darker(coverage, coverage.filter(ImageFilter.BoxBlur(0.5)))
    image.paste(surface, (columns.start // oversampling, rows.start // oversampling), coverage)
    return image


def _find_covered_range(covered: np.ndarray, oversampling: int) -> slice:
    """Return the range of the true samples in `covered` (N,), in whole pixels of `oversampling` samples, plus one."""
    first_pixel, last_pixel = (np.flatnonzero(covered)[[0, -1]] // oversampling).tolist()
    return slice(max(first_pixel - 1, 0) * oversampling, (last_pixel + 2) * oversampling)


def _transform_to_view(points: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """Return `points` in the axes of a camera at `azimuth` and `elevation` degrees, centered in an image of side 1.

    In those axes x points right, y up, and z towards the camera.
    """
    yaw, pitch = np.radians([azimuth, elevation])
    right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    backward = np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    # NumPy reduces (3, N) much faster than (N, 3).
    coordinates = np.stack([right, np.cross(backward, right), backward]) @ np.asarray(points, np.float64).T
    lower, upper = coordinates.min(axis=1, keepdims=True), coordinates.max(axis=1, keepdims=True)
    extent = max((upper - lower)[:2].max(), 1e-9)
    return ((coordinates - (lower + upper) / 2) * (0.88 / extent)).T.astype(np.float32, order="C")


def _find_neighbors(points: np.ndarray, neighbor_count: int) -> np.ndarray:
    """Return the indices (N, `neighbor_count`) of the approximate nearest neighbors of `points` (N, 3) on a surface.

    The points are sorted along one direction, and each is compared only with those near it in that order.
    """
    order = np.argsort(points @ _SEARCH_DIRECTION)
    coordinates = gather_columns(points.T, order)
    squared_norms, ones = dot_columns(coordinates, coordinates), np.ones(len(points), np.float32)
    # The product of a query and a target is their squared distance.
    queries, targets = np.vstack([coordinates, squared_norms, ones]), np.vstack([-2 * coordinates, ones, squared_norms])
    margin = neighbor_count + 4 * round(len(points) ** 0.5)
    neighbor_indices = np.empty((len(points), neighbor_count), np.intp)
    for start in range(0, len(points), _SEARCH_BLOCK_SIZE):
        block = slice(start, start + _SEARCH_BLOCK_SIZE)
        window = slice(max(start - margin, 0), block.stop + margin)
        # Nonnegative floats sort as their bits do. Partitioning them, with an index in the lowest bits, is
        # several times as fast as `argpartition`.
        keys = multiply_matrices(queries[:, block].T, targets[:, window]).view(np.int32)
        index_mask = np.int32((1 << keys.shape[1].bit_length()) - 1)
        keys &= ~index_mask
        keys |= np.arange(keys.shape[1], dtype=np.int32)
        keys.partition(neighbor_count - 1)
        neighbor_indices[order[block]] = order[window].take(keys[:, :neighbor_count] & index_mask)
    return neighbor_indices


def _estimate_normals(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the camera-facing normal of each of `points` (N, 3), and the median distance to the third neighbor."""
    neighbor_count = min(_NEIGHBOR_COUNT, len(points))
    neighbor_indices = _find_neighbors(points, neighbor_count)
    offsets = gather_columns(points.T, neighbor_indices.T) - points.T[:, None]  # (3, K, N)
    squared_distances = np.sort(dot_columns(offsets, offsets).T, axis=1)
    spacing = float(np.sqrt(np.median(squared_distances[:, min(3, neighbor_count - 1)])))
    offsets -= offsets.mean(axis=1, keepdims=True)
    covariances = np.einsum("ikn,jkn->nij", offsets, offsets, order="C")
    # Summing the neighbors' covariances stabilizes the normals of a plate that is thinner than the point spacing.
    summed_covariances = gather_rows(covariances, neighbor_indices.T).sum(axis=0)
    normals = _find_least_eigenvectors(summed_covariances.T.astype(np.float64, order="C"))
    return normalize_vectors(np.where(normals[2] < 0, -normals, normals).T), spacing


def _find_least_eigenvectors(covariances: np.ndarray) -> np.ndarray:
    """Return an eigenvector (3, N) of the least eigenvalue of each of `covariances` (3, 3, N), of any length.

    It dominates the powers of the adjugate. `numpy.linalg.eigh` takes ten times as long.
    """
    regularized = covariances + (1e-6 * np.trace(covariances) + 1e-30) * np.eye(3)[..., None]
    powers = cross_columns(regularized[:, [1, 2, 0]], regularized[:, [2, 0, 1]])
    for _ in range(_SQUARING_COUNT):
        powers /= np.trace(powers)
        powers = np.einsum("ikn,kjn->ijn", powers, powers)
    return powers[:, np.diagonal(powers).argmax(axis=1), np.arange(powers.shape[2])]


def _rasterize_discs(
    points: np.ndarray, normals: np.ndarray, spacing: float, resolution: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `resolve_depth` of one disc for each of `points` and `normals`. `points` and `spacing` are in pixels."""
    radius = float(np.clip(0.95 * spacing, 0.005 * resolution, 0.022 * resolution))
    offsets = np.arange(-int(radius), int(radius) + 1)
    right, up = np.meshgrid(offsets, offsets)
    is_in_circle = right**2 + up**2 <= radius**2
    right, up = right[is_in_circle], up[is_in_circle]
    # The slope is limited because a disc seen edge-on covers no pixel, and thin parts would disappear.
    slopes = -normals[:, :2] / np.maximum(normals[:, 2:], 0.45)
    depth_offsets = multiply_matrices(slopes, np.array([right, up], np.float32))
    is_inside = depth_offsets**2 <= (radius**2 - right**2 - up**2).astype(np.float32)
    rows = np.rint(resolution / 2 - points[:, 1]).astype(np.intp)
    columns = np.rint(resolution / 2 + points[:, 0]).astype(np.intp)
    pixel_indices = (rows * resolution + columns)[:, None] + (right - up * resolution)
    heights = points[:, 2:] + depth_offsets
    inside = np.flatnonzero(is_inside)
    disc_indices = inside.astype(np.int32) // np.int32(len(right))
    return resolve_depth(
        disc_indices, gather_columns(pixel_indices.ravel(), inside), gather_columns(heights.ravel(), inside), resolution
    )


def _compute_depth_shading(depth: np.ndarray, radius: float) -> np.ndarray:
    """Return a brightness factor in (0, 1] that darkens pixels of far `depth`, or behind the mean within `radius`."""
    covered = np.isfinite(depth)
    minimum = depth[covered].min()
    depth_range = max(float(depth.max() - minimum), 1e-6)
    proximity = np.maximum(depth - minimum, 0) / depth_range
    levels = (255 * proximity).astype(np.uint8)
    blur = ImageFilter.BoxBlur(radius)
    blurred_levels = np.asarray(Image.fromarray(levels).filter(blur), np.float32)
    blurred_coverage = np.asarray(Image.fromarray(covered * np.uint8(255)).filter(blur), np.float32)
    distance_behind = (blurred_levels * 255 / blurred_coverage.clip(1) - levels) * (depth_range / 255)
    return (0.7 + 0.3 * proximity) / (1 + 4 * distance_behind.clip(0))
