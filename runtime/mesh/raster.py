"""A scanline triangle rasterizer, for previews and voxelization."""

import numpy as np

from sketch2symm.runtime.mesh.indexing import concatenate_ranges, gather_columns


def rasterize_triangles(triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rasterize `triangles` (F, 3, 3), whose corners are (column, row, depth), on a `size` x `size` image.

    Returns the face index, pixel index (`row * size + column`) and float32 depth of each fragment. A pixel center on
    an edge that two triangles share belongs to exactly one of them.
    """
    corners = triangles.T.astype(np.float64, order="C")  # (coordinate, corner, face)
    face_range = np.arange(len(triangles))
    top, middle, bottom = (
        gather_columns(corners.reshape(3, -1), order * len(triangles) + face_range)
        for order in _sort_corners(corners[1])
    )
    first_rows, row_counts = _clip_intervals(top[1], bottom[1], size)
    rows = concatenate_ranges(first_rows, row_counts)
    face_indices = face_range.repeat(row_counts)

    # Each scanline runs between the triangle's long edge and one of its two short edges.
    y = rows + 0.5
    short_edge_indices = face_indices + len(triangles) * (y >= gather_columns(middle[1], face_indices))
    start_x, start_depths = _interpolate_edges(top, bottom, face_indices, y)
    end_x, end_depths = _interpolate_edges(np.hstack([top, middle]), np.hstack([middle, bottom]), short_edge_indices, y)
    first_columns, lengths = _clip_intervals(np.minimum(start_x, end_x), np.maximum(start_x, end_x), size)
    slopes = (end_depths - start_depths) / np.where(lengths, end_x - start_x, 1)
    first_depths = start_depths + slopes * (first_columns + 0.5 - start_x)

    # The large arrays, with one element for each fragment, are updated in place.
    scanlines = np.arange(len(rows)).repeat(lengths)
    pixel_indices = np.arange(len(scanlines))
    pixel_indices -= gather_columns(lengths.cumsum() - lengths, scanlines)  # So far, the offset in the scanline.
    depths = pixel_indices.astype(np.float32)
    depths *= gather_columns(slopes.astype(np.float32), scanlines)
    depths += gather_columns(first_depths.astype(np.float32), scanlines)
    pixel_indices += gather_columns(rows * size + first_columns, scanlines)
    return gather_columns(face_indices, scanlines), pixel_indices, depths


def _sort_corners(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the indices (F,) of each triangle's top, middle and bottom corner, from the corners' `rows` (3, F)."""
    first, second, third = rows
    top = np.where(third < np.minimum(first, second), 2, second < first)
    bottom = np.where(third >= np.maximum(first, second), 2, second >= first)
    return top, 3 - top - bottom, bottom


def cull_faces(faces: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the indices of the `faces` that face the camera and may cover a pixel center.

    `pixels` (C, V) starts with each vertex's column and row.
    """
    x, y = gather_columns(pixels[:2], faces.T)
    is_kept = (x[1] - x[0]) * (y[2] - y[0]) < (y[1] - y[0]) * (x[2] - x[0])
    for coordinates in (x, y):
        is_kept &= np.ceil(coordinates.min(axis=0) - 0.5) < np.ceil(coordinates.max(axis=0) - 0.5)
    return np.flatnonzero(is_kept)


def resolve_depth(
    primitive_indices: np.ndarray, pixel_indices: np.ndarray, heights: np.ndarray, resolution: int
) -> tuple[np.ndarray, np.ndarray]:
    """Depth-test fragments, given each one's primitive, flat pixel index, and height towards the camera.

    Return two (`resolution`, `resolution`) arrays: the greatest height (-inf if empty), and its primitive's index.
    """
    depth = np.full(resolution**2, -np.inf, np.float32)
    np.maximum.at(depth, pixel_indices, heights)
    # Hidden fragments are written to a spare first element, which is faster than removing them.
    targets = pixel_indices + 1
    targets *= heights == gather_columns(depth, pixel_indices)
    front_primitives = np.zeros(1 + resolution**2, np.int32)
    front_primitives[targets] = primitive_indices
    return depth.reshape(resolution, resolution), front_primitives[1:].reshape(resolution, resolution)


def _interpolate_edges(
    starts: np.ndarray, ends: np.ndarray, edge_indices: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and depth at row `y` of each of `edge_indices`. Edges run from `starts` to `ends` (3, E)."""
    heights = ends[1] - starts[1]
    slopes = (ends[::2] - starts[::2]) / np.where(heights > 0, heights, 1)
    row_offsets = y - gather_columns(starts[1], edge_indices)
    columns = gather_columns(starts[0], edge_indices) + gather_columns(slopes[0], edge_indices) * row_offsets
    return columns, gather_columns(starts[2], edge_indices) + gather_columns(slopes[1], edge_indices) * row_offsets


def _clip_intervals(lower: np.ndarray, upper: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first index and the count of the pixels below `size` with centers in each [`lower`, `upper`)."""
    starts, stops = (np.ceil(bound - 0.5).clip(0, size).astype(np.intp) for bound in (lower, upper))
    return starts, stops - starts
