"""Decimated meshes are valid solids, keep their shape, and spend few faces on planes."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import trimesh
from support.fields import (
    assert_closed_manifold,
    assert_no_intersections,
    build_ball_field,
    build_box_field,
    build_mug_field,
    build_table_boxes,
    sample_field,
    to_trimesh,
)

from sketch2symm.runtime import OptionError
from sketch2symm.runtime.mesh.decimation import decimate_mesh
from sketch2symm.runtime.mesh.intersections import find_intersections
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.mesh.repair import separate_faces
from sketch2symm.runtime.mesh.surface_nets import extract_mesh
from sketch2symm.runtime.mesh.symmetry import extract_half


@pytest.mark.parametrize("faces", [150, 1000])
@pytest.mark.parametrize(
    "build_field",
    [lambda: build_box_field(build_table_boxes(), blur=1, wobble=0.3), build_mug_field],
    ids=["table", "mug"],
)
def test_decimated_mesh_is_closed_and_keeps_its_shape(build_field, faces):
    original = extract_mesh(*build_field())
    decimated = decimate_mesh(original, faces)
    assert_closed_manifold(decimated)
    assert_no_intersections(decimated)
    assert len(decimated.faces) <= faces
    assert decimated.volume == pytest.approx(original.volume, rel=0.1)
    np.testing.assert_allclose(to_trimesh(decimated).bounds, to_trimesh(original).bounds, atol=0.04)


def test_small_holes_do_not_block_decimation():
    board, holes = np.full((65, 3, 65), 3.0), np.isin(np.arange(65) % 16, (7, 8, 9))
    board[np.ix_(holes, range(3), holes)] = -0.2
    original = extract_mesh(board, np.array([[0, 0, 0], [1, 0.05, 1]]))
    decimated = decimate_mesh(original, 60)
    assert_closed_manifold(decimated)
    assert_no_intersections(decimated)
    assert to_trimesh(original).euler_number == 2 - 2 * 16 and decimated.volume == pytest.approx(
        original.volume, rel=0.1
    )


@pytest.fixture(scope="module")
def beads():
    """Return a mesh of five spheres on a thin rod, whose edges are the cheapest to collapse."""
    x, y, z = np.mgrid[-6:54, -6:7, -6:7]
    field = 5 - np.sqrt(((x + 6) % 12 - 6) ** 2 + y**2 + z**2)
    field[6:54, 6, 6] = field[6:54, 6, 6].clip(0.05)
    return extract_mesh(field, np.array([[0, 0, 0], [59, 12, 12]]) / 59)


@pytest.mark.parametrize("max_faces", [260, 300, 340])
def test_thin_necks_do_not_block_decimation(beads, max_faces):
    decimated = decimate_mesh(beads, max_faces)
    assert_closed_manifold(decimated)
    assert_no_intersections(decimated)
    assert decimated.volume > 0.8 * beads.volume


def test_decimation_rejects_face_count_that_opens_mesh(beads):
    with pytest.raises(OptionError, match="cannot keep its shape with 12 faces") as error:
        decimate_mesh(beads, 12)
    assert_closed_manifold(decimate_mesh(beads, int(re.search(r"only with (\d+)", str(error.value))[1])))


def test_decimation_rejects_face_count_that_collapses_thin_walls():
    with pytest.raises(OptionError, match="cannot keep its shape with 12 faces"):
        decimate_mesh(extract_mesh(*build_mug_field(side=32)), 12)


@pytest.mark.parametrize("wobble", [0, 0.25])
def test_cuboid_takes_twelve_faces(wobble):
    box = np.array([[-0.5, -0.3, -0.25], [0.5, 0.3, 0.25]])
    decimated = decimate_mesh(extract_mesh(*build_box_field([box], side=48, blur=1, wobble=wobble)), 1500)
    assert len(decimated.faces) == 12
    np.testing.assert_allclose(np.abs(decimated.vertices), np.tile(box[1], (8, 1)), atol=0.01)


@pytest.mark.parametrize(("blur", "wobble"), [(1, 0.5), (1.5, 0.6), (2, 0.3)])
def test_cuboid_with_rounded_edges_takes_at_most_sixty_faces(blur, wobble):
    box = np.array([[-0.5, -0.25, -0.4], [0.5, 0.25, 0.4]])
    original = extract_mesh(*build_box_field([box], side=48, blur=blur, wobble=wobble))
    decimated = decimate_mesh(original, 1500)
    assert_closed_manifold(decimated)
    assert len(decimated.faces) <= 60
    assert decimated.volume == pytest.approx(original.volume, rel=0.01)


def test_plain_table_takes_few_faces_and_stays_symmetric_and_level():
    original = extract_mesh(*build_box_field(build_table_boxes(), blur=1))
    decimated = decimate_mesh(original, 1500)
    assert len(decimated.faces) <= 130 and extract_half(decimated) is not None
    x, y, z = decimated.vertices.T
    is_on_floor = np.abs(y - original.vertices[:, 1].min()) < 5e-4
    assert len(np.unique(2 * (x[is_on_floor] > 0) + (z[is_on_floor] > 0))) == 4


def test_curved_surface_uses_most_of_its_faces():
    decimated = decimate_mesh(extract_mesh(*build_ball_field(side=32)), 500)
    assert 450 <= len(decimated.faces) <= 500
    np.testing.assert_allclose(np.linalg.norm(decimated.vertices, axis=1), 0.5, atol=0.012)


def test_walls_of_thin_shell_do_not_intersect():
    def compute_depth(points):
        """Return the signed depth of `points` in a bowl whose wall is thinner than the error of 120 faces."""
        return np.minimum(0.015 - np.abs(np.linalg.norm(points, axis=-1) - 0.48), -points[..., 1])

    original = extract_mesh(*sample_field(compute_depth, np.array([[-0.5, -0.5, -0.5], [0.5, 0, 0.5]])))
    decimated = decimate_mesh(original, 120)
    assert_closed_manifold(decimated)
    assert_no_intersections(decimated)


def test_vertex_that_pierces_opposite_face_is_moved_back():
    sphere = trimesh.creation.icosphere(2)
    vertices = np.float32(sphere.vertices * [1, 0.03, 1])
    vertices[vertices[:, 1].argmin()] = 0.05, 0.035, 0.03
    pierced = Mesh(vertices, np.int32(sphere.faces))
    with pytest.raises(AssertionError):
        assert_no_intersections(pierced)
    assert_no_intersections(separate_faces(pierced))


def test_concurrent_decimations_match_sequential_ones():
    meshes = [extract_mesh(*build_ball_field(side=side)) for side in (14, 16, 18, 20)]
    expected = [decimate_mesh(mesh, 100).vertices for mesh in meshes]
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(lambda mesh: decimate_mesh(mesh, 100).vertices, meshes))
    np.testing.assert_equal(actual, expected)


@pytest.mark.parametrize(("height", "expected_count"), [(0, 2), (0.01, 0)])
def test_nearly_parallel_faces_are_tested_for_intersection(height, expected_count):
    large_face = [[0, 0, 0], [0, 0, 4], [4, 0, 0]]
    small_face = [[1, height - 0.002, 1], [1, height + 0.002, 2], [2, height + 0.002, 1]]
    intersections = find_intersections(np.array(large_face + small_face).T, np.arange(6).reshape(2, 3).T)
    assert intersections.piercing_faces.tolist() == [1] * expected_count
