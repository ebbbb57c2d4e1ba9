"""The convex decomposition, checked with SciPy's hulls."""

import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay
from support.fields import build_ball_field, build_box_field, create_result, sample_field, to_trimesh

from sketch2symm.runtime.mesh.collision import MAX_PARTS, decompose_convex
from sketch2symm.runtime.mesh.convex_hull import compute_convex_hull


def compute_mug_depth(points):
    """Return the signed depth of `points` in a mug whose handle is a ring around (0.5, 0, 0), in the plane z = 0."""
    x, y, z = np.moveaxis(points, -1, 0)
    radius = np.hypot(x, z)
    outer_depth = np.minimum(0.4 - radius, 0.5 - np.abs(y))
    handle_depth = 0.05 - np.hypot(np.hypot(x - 0.45, y) - 0.25, z)
    return np.minimum(np.maximum(outer_depth, handle_depth), np.maximum(radius - 0.34, -0.42 - y))


def test_mug_keeps_its_cavity_and_handle_hole_and_has_no_gaps():
    field = sample_field(compute_mug_depth, np.array([[-0.4, -0.5, -0.4], [0.75, 0.5, 0.4]]), side=48)
    mesh = create_result(*field).mesh(axes="ros")
    boxes, hulls = decompose_convex(mesh)
    assert len(boxes) == 0 and 8 <= len(hulls) <= MAX_PARTS
    points = np.random.default_rng(0).uniform([-0.4, -0.5, -0.4], [0.75, 0.5, 0.4], (20_000, 3))
    is_covered = np.any([Delaunay(hull.vertices).find_simplex(np.roll(points, 1, axis=1)) >= 0 for hull in hulls], 0)
    depths = compute_mug_depth(points)
    assert is_covered[depths > 0.02].mean() > 0.99
    assert not is_covered[depths < -0.07].any()


def test_sphere_is_one_hull():
    mesh = create_result(*build_ball_field(side=32)).mesh(axes="ros")
    boxes, (hull,) = decompose_convex(mesh)
    assert len(boxes) == 0 and hull.volume == pytest.approx(mesh.volume, rel=0.12)


@pytest.mark.parametrize("foot_starts", [(0.2,), (-0.3, 0.2)])
def test_floor_contacts_surround_center_with_or_without_rear_feet(foot_starts):
    feet = [[[-0.5, -0.3, z], [0.5, -0.1, z + 0.1]] for z in foot_starts]
    field = build_box_field([[[-0.5, -0.15, -0.3], [0.5, 0.3, 0.3]], *feet], side=48)
    boxes, _ = decompose_convex(create_result(*field).mesh(axes="ros", floor=True))
    floor_boxes = boxes[boxes[:, 0, 2] < 1e-4]
    assert floor_boxes[:, 0, 0].min() < -0.2 and floor_boxes[:, 1, 0].max() > 0.2


def test_cuboid_is_one_box():
    mesh = create_result(*build_box_field([[[-0.5, -0.3, -0.2], [0.5, 0.3, 0.2]]], side=32)).mesh()
    (box,), hulls = decompose_convex(mesh)
    assert hulls == []
    np.testing.assert_allclose(box, [[-0.5, -0.3, -0.2], [0.5, 0.3, 0.2]], atol=0.01)


@pytest.mark.parametrize("max_vertices", [4, 12, 64])
@pytest.mark.parametrize("level_count", [3, 1000])  # Three levels give many coplanar and repeated points.
def test_hull_is_closed_convex_and_within_budget(level_count, max_vertices):
    points = np.float32(np.random.default_rng(0).integers(level_count, size=(300, 3)) / (level_count - 1))
    hull = compute_convex_hull(points, max_vertices, 0.001)
    assert len(hull.vertices) <= max_vertices and to_trimesh(hull).is_volume
    assert hull.volume == pytest.approx(ConvexHull(hull.vertices).volume, rel=1e-5)
    assert max_vertices < 64 or hull.volume > 0.93 * ConvexHull(points).volume


def test_coplanar_points_have_no_hull():
    assert compute_convex_hull(np.float32(np.random.default_rng(0).random((50, 3)) * [1, 1, 0]), 12, 0.001) is None
