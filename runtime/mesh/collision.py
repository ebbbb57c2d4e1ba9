"""Convex decomposition for physics simulators, which otherwise collide with a mesh's convex hull."""

import numpy as np

from sketch2symm.runtime.components import label_graph_components
from sketch2symm.runtime.mesh.box_fitting import fit_boxes
from sketch2symm.runtime.mesh.convex_hull import compute_convex_hull
from sketch2symm.runtime.mesh.convex_partition import partition_solid
from sketch2symm.runtime.mesh.indexing import gather_columns
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.raster import rasterize_triangles

MAX_PARTS = 32

_BOX_GRID_SIZE = 72
_HULL_GRID_SIZE = 48
_INTERIOR_STRIDE = 3  # In voxels, between the samples of the interior.
_MIN_CUBOID_VOLUME = 0.93  # Of the bounding box.
_MIN_CONVEX_VOLUME = 0.94  # Of the convex hull.
_MIN_ALIGNED_AREA_FRACTION = 0.55
_ALIGNED_COSINE = np.cos(np.radians(12))
_MAX_FEET = 8
# These lengths are fractions of the bounding box's sides.
_FOOT_HEIGHT = 0.03
_FLOOR_SNAP_HEIGHT = 0.02
_HULL_TOLERANCE = 0.006
_MAX_PART_VERTICES = 24
_MAX_SINGLE_HULL_VERTICES = 64


def decompose_convex(mesh: Mesh) -> tuple[np.ndarray, list[Mesh]]:
    """Decompose the finely tessellated `mesh`, with +Z up, into axis-aligned boxes or into convex hulls.

    Returns boxes (B, 2, 3) as minimum and maximum corners, and a list of hulls. Exactly one of the two is empty.
    A cuboid is one box, and any other convex solid one hull. Otherwise boxes are used if most of the surface is
    axis-aligned: their tops are level, so objects rest on them stably.
    """
    coordinates = np.ascontiguousarray(mesh.vertices.T)
    origin, extents = coordinates.min(axis=1), np.ptp(coordinates, axis=1)
    # Each axis is normalized separately, so that a thin object gets as many voxels as a thick one.
    unit_mesh = Mesh((mesh.vertices - origin) / extents, mesh.faces)
    boxes, hulls = _decompose_unit_mesh(unit_mesh, extents)
    return origin + boxes * extents, [Mesh(origin + hull.vertices * extents, hull.faces) for hull in hulls]


def _decompose_unit_mesh(mesh: Mesh, extents: np.ndarray) -> tuple[np.ndarray, list[Mesh]]:
    """Return what `decompose_convex` does for `mesh`, which fills the unit cube and whose true sides are `extents`."""
    no_boxes = np.empty((0, 2, 3))
    face_vectors = mesh.compute_face_vectors()
    volume = np.einsum("ij,ij->", mesh.vertices.take(mesh.faces[:, 0], axis=0), face_vectors) / 6
    grounded_vertices = _snap_to_floor(mesh.vertices)
    hull = compute_convex_hull(grounded_vertices, _MAX_SINGLE_HULL_VERTICES, _HULL_TOLERANCE / 2)
    if volume > _MIN_CUBOID_VOLUME or hull is None:
        return np.array([[[0.0, 0, 0], [1, 1, 1]]]), []
    if volume > _MIN_CONVEX_VOLUME * hull.volume:
        return no_boxes, [hull]
    if _is_axis_aligned(face_vectors / extents):
        foot_boxes = _find_foot_boxes(mesh)
        occupancy = _voxelize_mesh(mesh, face_vectors, _BOX_GRID_SIZE)
        boxes = fit_boxes(occupancy, MAX_PARTS - len(foot_boxes) - 1) / _BOX_GRID_SIZE
        if len(boxes):
            return _add_missing_support(_add_floor_contacts(boxes, foot_boxes)), []
    occupancy = _voxelize_mesh(mesh, face_vectors, _HULL_GRID_SIZE)
    return no_boxes, _fit_hulls(Mesh(grounded_vertices, mesh.faces), occupancy) or [hull]


def _snap_to_floor(vertices: np.ndarray) -> np.ndarray:
    """Return a copy of `vertices` (V, 3) with the lowest ones on the floor, so that a hull rests without rocking."""
    snapped = vertices.astype(np.float32)
    snapped[snapped[:, 2] < _FLOOR_SNAP_HEIGHT, 2] = 0
    return snapped


def _is_axis_aligned(face_vectors: np.ndarray) -> bool:
    """Return whether most of the area of the faces with `face_vectors` (F, 3) has a normal close to an axis."""
    x, y, z = np.abs(face_vectors.T)
    areas = np.sqrt(x * x + y * y + z * z)
    is_aligned = np.maximum(np.maximum(x, y), z) > _ALIGNED_COSINE * areas
    return bool(areas[is_aligned].sum() > _MIN_ALIGNED_AREA_FRACTION * areas.sum())


def _add_floor_contacts(boxes: np.ndarray, foot_boxes: np.ndarray) -> np.ndarray:
    """Extend the low `boxes` to the floor in place, and return them with each of `foot_boxes` that they do not cover.

    The tip of a tapered leg scores too little to get a box, but the body would tip over without it.
    """
    boxes[boxes[:, 0, 2] <= _FOOT_HEIGHT, 0, 2] = 0
    floor_boxes = boxes[boxes[:, 0, 2] == 0]
    foot_centers = foot_boxes.mean(1)[:, None]
    is_within = (floor_boxes[:, 0] <= foot_centers) & (foot_centers <= floor_boxes[:, 1])
    is_covered = is_within[..., :2].all(2).any(1)
    return np.concatenate([boxes, foot_boxes[~is_covered]])


def _add_missing_support(boxes: np.ndarray) -> np.ndarray:
    """Return `boxes`, with the mirror image of their floor contact if that is all on one side of their centroid.

    A solid often lacks the short rear feet that its drawing hides, and the body would then tip over.
    """
    floor_boxes = boxes[boxes[:, 0, 2] == 0]
    if not len(floor_boxes):
        return boxes
    centroid = np.average(boxes.mean(1), axis=0, weights=np.ptp(boxes, axis=1).prod(1))
    support = np.array([floor_boxes[:, 0].min(0), floor_boxes[:, 1].max(0)])
    is_outside = (centroid < support[0]) | (centroid > support[1])
    if not is_outside[:2].any():
        return boxes
    mirrored_support = np.where(is_outside, 1 - support[::-1], support)
    mirrored_support[:, 2] = 0, 2 * _FOOT_HEIGHT
    return np.concatenate([boxes, mirrored_support[None]])


def _find_foot_boxes(mesh: Mesh) -> np.ndarray:
    """Return boxes (B, 2, 3) around the largest surface patches near the floor of `mesh`, which fills the unit cube."""
    is_low_vertex = mesh.vertices[:, 2] < _FOOT_HEIGHT
    low_faces = mesh.faces[gather_columns(is_low_vertex, mesh.faces.T).all(0)]
    labels = label_graph_components(len(mesh.vertices), low_faces[:, :2].ravel(), low_faces[:, 1:].ravel())
    patch_labels, face_counts = np.unique(labels[low_faces[:, 0]], return_counts=True)
    largest_labels = patch_labels[np.argsort(-face_counts)[:_MAX_FEET]]
    patches = [mesh.vertices[labels == label] for label in largest_labels]
    boxes = np.array([[vertices.min(0), vertices.max(0)] for vertices in patches]).reshape(-1, 2, 3)
    boxes[:, :, 2] = 0, 2 * _FOOT_HEIGHT
    return boxes[(boxes[:, 1] > boxes[:, 0]).all(1)]


def _voxelize_mesh(mesh: Mesh, face_vectors: np.ndarray, size: int) -> np.ndarray:
    """Return the bool occupancy (`size`,) * 3 of `mesh`, which fills the unit cube, from winding numbers along +Z."""
    coordinates = mesh.vertices.T[[1, 0, 2]] * size
    # Most faces of a fine mesh lie between two rows or two columns of voxel centers.
    corner_cells = gather_columns(np.ceil(coordinates[:2] - 0.5).astype(np.int16), mesh.faces.T)
    spanning = np.flatnonzero(np.ptp(corner_cells, axis=1).all(axis=0))
    face_indices, pixel_indices, depths = rasterize_triangles(
        gather_columns(coordinates, mesh.faces[spanning].T).T, size
    )
    voxel_indices = np.rint(depths).astype(np.intp).clip(0, size) * size**2 + pixel_indices
    crossing_signs = gather_columns(-np.sign(face_vectors[spanning, 2]).astype(np.int16), face_indices)
    winding_numbers = np.zeros((size + 1, size, size), np.int16)
    np.add.at(winding_numbers.ravel(), voxel_indices, crossing_signs)
    for layer in range(1, size):
        winding_numbers[layer] += winding_numbers[layer - 1]
    return np.ascontiguousarray((winding_numbers[:-1] > 0).transpose(1, 2, 0))


def _fit_hulls(mesh: Mesh, occupancy: np.ndarray) -> list[Mesh]:
    """Return at most `MAX_PARTS` hulls around `mesh`, which fills the unit cube and has the grid `occupancy`."""
    vertices, size = mesh.vertices, len(occupancy)
    spacing = float(np.median(np.ptp(gather_columns(vertices.T, mesh.faces[::16].T), axis=1).max(axis=0)))
    interior_voxels = np.argwhere(occupancy[1::_INTERIOR_STRIDE, 1::_INTERIOR_STRIDE, 1::_INTERIOR_STRIDE])
    points = np.vstack([vertices, (interior_voxels * _INTERIOR_STRIDE + 1.5) / size]).astype(np.float32)
    is_empty = ~occupancy
    is_empty[tuple((vertices.T * size).astype(np.intp).clip(0, size - 1))] = False
    parts = partition_solid(points, spacing, is_empty, MAX_PARTS)
    hulls = (
        compute_convex_hull(points.take(indices, axis=0), _MAX_PART_VERTICES, _HULL_TOLERANCE) for indices in parts
    )
    return [hull for hull in hulls if hull is not None]
