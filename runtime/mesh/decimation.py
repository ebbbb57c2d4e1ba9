"""Mesh decimation that preserves a single closed manifold surface with no self-intersections.

A compiled library removes most faces quickly, but it preserves neither topology nor planes, so it runs only at a small
tolerance. `EdgeCollapser` then makes the collapses that change the shape. Both reduce half of a symmetric mesh.
"""

import threading

import numpy as np

from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.mesh.edge_collapse import EdgeCollapser
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.repair import collapse_neck, is_same_manifold, remove_duplicate_faces, separate_faces
from sketch2symm.runtime.mesh.symmetry import extract_half, mirror_half, separate_from_plane

# Tolerances and costs are for a longest side of 1 and `_REFERENCE_FACES`, and fall as more faces are allowed.
_REFERENCE_FACES = 1000
_COARSENING_TOLERANCES = (0.016, 0.005, 0)  # Tried in order, until the result is valid.
# The cost of a collapse that is made even under the face limit depends on the fraction of the area that is
# perpendicular to an axis. On a planar object, small deviations are the field's noise. On a curved one, they are shape.
_PLANAR_FRACTIONS = (0.45, 0.8)
_CURVED_COST, _PLANAR_COST = 2e-8, 1.5e-6
_REFERENCE_AREA = 1.2  # A slender object has less area, and finer detail.
_REFERENCE_VOLUME, _MAX_BULK_FACTOR = 0.1, 4  # A bulky object has no thin parts to lose.
_PLANAR_COSINE = np.cos(np.radians(3))
_COST_LEVELS = (3e-6, 2e-5, 1e-4, 5e-4, np.inf)  # Of the collapses that the face limit forces.
_MIN_VOLUME_FRACTION = 0.6  # Below this, thin parts such as boards and legs have collapsed.
_MAX_ASYMMETRIC_FACES = 80  # In a mesh this small, the vertices on the symmetry plane are worth removing.

_EDGE_FRACTION = 0.3  # Of the edges, the cheapest, that are candidates in a round that has to remove faces.
_MIN_ROUND_REDUCTION = 0.04
_MAX_SLOW_ROUNDS = 3
# In a small mesh most collapses are invalid, so a round often fails by chance. A round also costs little there.
_MAX_SMALL_FACES, _MAX_SLOW_SMALL_ROUNDS = 60, 12
_MAX_FAILED_ROUNDS = 40

# In sweep i of 100, the library collapses the edges whose squared error is under 1e-9 * (i + 3) ** aggressiveness.
_AGGRESSIVENESS = 1.0
_LIBRARY_TOLERANCE = (1e-9 * 102**_AGGRESSIVENESS) ** 0.5
_LIBRARY_LOCK = threading.Lock()  # The library keeps the mesh in global variables between its calls.


def decimate_mesh(mesh: Mesh, max_faces: int) -> Mesh:
    """Reduce `mesh` to at most `max_faces` triangles, and further while that hardly changes its shape.

    Raises OptionError, with a face count that is enough, if no valid mesh with `max_faces` is found.
    """
    size = np.float32(max(np.ptp(coordinates) for coordinates in mesh.vertices.T))
    unit_mesh = Mesh(mesh.vertices / size, mesh.faces)
    reduced = _find_reduction(unit_mesh, max_faces)
    if reduced is not None:
        return Mesh(reduced.vertices * size, reduced.faces)
    if len(mesh.faces) <= max_faces:
        return mesh
    sufficient_faces = 2 * max_faces
    while sufficient_faces < len(mesh.faces) and _find_reduction(unit_mesh, sufficient_faces) is None:
        sufficient_faces *= 2
    raise OptionError(
        f"this solid cannot keep its shape with {max_faces} faces, only with {sufficient_faces}; increase faces"
    )


def _find_reduction(mesh: Mesh, max_faces: int) -> Mesh | None:
    """Return a valid reduction of `mesh`, whose longest side is 1, to at most `max_faces`, or None."""
    error_scale = min(_REFERENCE_FACES / max_faces, 1.0)
    for tolerance in _COARSENING_TOLERANCES:
        coarse = _coarsen_mesh(mesh, tolerance * error_scale**0.5) if tolerance else mesh
        if not is_same_manifold(coarse, mesh):
            continue
        negligible_cost = _compute_negligible_cost(coarse) * error_scale**2
        # Intersections are rare, so they are first only removed from the result. If that fails, they are prevented.
        reduced = separate_faces(_reduce_mesh(coarse, max_faces, negligible_cost, checks_intersections=False))
        if reduced is not None and _is_acceptable(reduced, coarse, max_faces):
            return reduced
        separated = separate_faces(coarse)
        if separated is not None:
            reduced = separate_faces(_reduce_mesh(separated, max_faces, negligible_cost, checks_intersections=True))
            return reduced if reduced is not None and _is_acceptable(reduced, coarse, max_faces) else None
    return None


def _is_acceptable(reduced: Mesh, source: Mesh, max_faces: int) -> bool:
    """Return whether `reduced` has at most `max_faces`, and enough of the volume of `source`."""
    return len(reduced.faces) <= max_faces and reduced.volume > _MIN_VOLUME_FRACTION * source.volume


def _coarsen_mesh(mesh: Mesh, tolerance: float) -> Mesh:
    """Collapse edges of `mesh` with the library. The result may be non-manifold, and may intersect itself.

    `tolerance` limits the root of the summed squared distances from a vertex to the planes of the faces it replaces.
    """
    from fast_simplification import simplify

    half = extract_half(mesh)
    surface = half or mesh
    scale = _LIBRARY_TOLERANCE / tolerance
    with _LIBRARY_LOCK:
        vertices, faces = simplify(
            surface.vertices * np.float64(scale), surface.faces, target_count=4, agg=_AGGRESSIVENESS
        )
    coarse = remove_duplicate_faces(Mesh((vertices / scale).astype(np.float32), faces)).remove_unused_vertices()
    if half is None:
        return coarse
    separate_from_plane(coarse.vertices, coarse.vertices[:, 0] == 0)
    return mirror_half(coarse)


def _compute_negligible_cost(mesh: Mesh) -> float:
    """Return the cost up to which a collapse does not visibly change `mesh`."""
    face_vectors = mesh.compute_face_vectors()
    areas = np.linalg.norm(face_vectors, axis=1)
    planar_fraction = areas[np.abs(face_vectors).max(1) > _PLANAR_COSINE * areas].sum() / areas.sum()
    bulk_factor = np.clip(mesh.volume / _REFERENCE_VOLUME, 1, _MAX_BULK_FACTOR)
    cost = np.exp(np.interp(planar_fraction, _PLANAR_FRACTIONS, np.log([_CURVED_COST, _PLANAR_COST * bulk_factor])))
    slenderness_factor = min(areas.sum() / 2 / _REFERENCE_AREA, 1) ** 2
    return float(cost * slenderness_factor)


def _reduce_mesh(mesh: Mesh, max_faces: int, negligible_cost: float, checks_intersections: bool) -> Mesh:
    """Make each collapse of `mesh` up to `negligible_cost`, then others until `max_faces` remain or none is valid."""
    mesh = _collapse_edges(mesh, max_faces, (negligible_cost, _COST_LEVELS[0]), True, checks_intersections)
    for max_cost in _COST_LEVELS:
        while len(mesh.faces) > max_faces:
            mesh = _collapse_edges(mesh, max_faces, (0, max_cost), max_cost < np.inf, checks_intersections)
            # Each hole needs faces of its own, so those as small as the other details that are lost are closed.
            simpler = collapse_neck(mesh, max_cost**0.25) if len(mesh.faces) > max_faces else None
            if simpler is None:
                break
            mesh = simpler
    if len(mesh.faces) <= _MAX_ASYMMETRIC_FACES:
        mesh = _collapse_edges(mesh, max_faces, (negligible_cost, 0), False, checks_intersections)
    return mesh


def _collapse_edges(
    mesh: Mesh, max_faces: int, cost_limits: tuple[float, float], keeps_symmetry: bool, checks_intersections: bool
) -> Mesh:
    """Make the collapses of `mesh` up to `cost_limits[0]`, and those up to `cost_limits[1]` that `max_faces` needs."""
    half = extract_half(mesh) if keeps_symmetry else None
    collapser = EdgeCollapser(half or mesh, half is not None, checks_intersections)
    max_faces = max_faces if half is None else max_faces // 2
    negligible_cost, max_cost = cost_limits
    slow_rounds = failed_rounds = 0
    edge_fraction = _EDGE_FRACTION
    while failed_rounds < _MAX_FAILED_ROUNDS:
        face_count = collapser.face_count
        excess_fraction = 1 - max_faces / face_count
        if excess_fraction <= 0:
            max_slow_rounds = _MAX_SLOW_SMALL_ROUNDS if face_count <= _MAX_SMALL_FACES else _MAX_SLOW_ROUNDS
            if (
                slow_rounds >= max_slow_rounds
                or not negligible_cost
                or collapser.get_cost_quantile(0) > negligible_cost
            ):
                break
        needed_cost = collapser.get_cost_quantile(edge_fraction) if excess_fraction > 0 else 0
        if needed_cost <= negligible_cost:
            removed_count = collapser.run_round(negligible_cost, 0)
        else:
            removed_count = collapser.run_round(min(needed_cost, max_cost), max_faces)
        is_slow = removed_count < _MIN_ROUND_REDUCTION * face_count
        slow_rounds += is_slow
        failed_rounds += not removed_count
        if is_slow and needed_cost > max_cost and slow_rounds > _MAX_SLOW_ROUNDS:
            break
        # If the cheapest collapses are invalid, more expensive ones become candidates.
        edge_fraction = min(1.0, edge_fraction * 1.15) if is_slow else _EDGE_FRACTION
    reduced = collapser.build_mesh()
    return reduced if half is None else mirror_half(reduced)
