"""Thin parts just under the field's threshold are restored along the points, and nothing else changes."""

import numpy as np
import pytest
from support.fields import assert_closed_manifold, build_box_field, build_table_boxes, sample_field, to_trimesh

from sketch2symm.runtime.mesh.surface_nets import extract_mesh

SIDES = [48, 96]


def sample_points(field, bounds):
    """Return 2,048 points on the surface of `field` within `bounds`."""
    return extract_mesh(field, bounds).sample_surface(2048)[0]


def weaken_field(field, region, crest):
    """Return a copy of `field` that is lowered in the index `region`, so that its maximum there is `crest`."""
    weakened = field.copy()
    weakened[region] -= field[region].max() - crest
    return weakened


def build_weak_table(side, crest):
    """Return a table's field with `side` nodes, its bounds, and the field with the legs' logits at most `crest`."""
    field, bounds = build_box_field(build_table_boxes(), side=side, blur=0.7)
    return field, bounds, weaken_field(field, np.s_[:, : int(0.8 * side)], crest)


@pytest.mark.parametrize("side", SIDES)
def test_weak_legs_are_restored_and_top_does_not_swell(side):
    field, bounds, weak_field = build_weak_table(side, -1)
    legless = extract_mesh(weak_field, bounds)
    mesh = extract_mesh(weak_field, bounds, sample_points(field, bounds))
    assert_closed_manifold(mesh)
    x, y, z = mesh.vertices.T
    assert legless.vertices[:, 1].min() > 0.15
    assert len(np.unique(2 * (x[y < -0.24] > 0) + (z[y < -0.24] > 0))) == 4
    assert y.max() == pytest.approx(legless.vertices[:, 1].max(), abs=0.001)


@pytest.mark.parametrize(("crest", "has_leg_points"), [(-1, False), (-5, True)])
def test_legs_need_both_points_and_field(crest, has_leg_points):
    field, bounds, weak_field = build_weak_table(48, crest)
    points = sample_points(field if has_leg_points else weak_field, bounds)
    assert extract_mesh(weak_field, bounds, points).vertices[:, 1].min() > 0.1


@pytest.mark.parametrize("side", SIDES)
def test_handle_is_joined_at_both_ends(side):
    def compute_depth(points):
        """Return the signed depth of `points` in a block with half of a torus on its side."""
        x, y, z = np.moveaxis(points, -1, 0)
        handle_depth = 0.035 - np.hypot(np.hypot(y, z - 0.1) - 0.3, x)
        block_depth = (np.array([0.3, 0.5, 0.25]) - np.abs(points + np.array([0, 0, 0.15]))).min(-1)
        return np.maximum(block_depth, handle_depth)

    field, bounds = sample_field(compute_depth, np.array([[-0.3, -0.5, -0.4], [0.3, 0.5, 0.44]]), side=side)
    hook_field = weaken_field(field, np.s_[:, side // 2 :, int(0.6 * side) : int(0.72 * side)], -1)
    assert to_trimesh(extract_mesh(hook_field, bounds)).euler_number == 2
    assert to_trimesh(extract_mesh(hook_field, bounds, sample_points(field, bounds))).euler_number == 0


@pytest.mark.parametrize(("crest", "hole_count"), [(-0.3, 0), (-3, 1)])
def test_only_shallow_hole_in_board_is_closed(crest, hole_count):
    board = np.array([[-0.5, -0.02, -0.5], [0.5, 0.02, 0.5]])
    field, bounds = sample_field(lambda points: (board[1] - np.abs(points)).min(-1), board * [1, 10, 1], side=48)
    points = sample_points(field, bounds)
    mesh = extract_mesh(weaken_field(field, np.s_[18:30, :, 18:30], crest), bounds, points)
    assert to_trimesh(mesh).euler_number == 2 - 2 * hole_count


def test_ripple_in_gap_does_not_join_slats():
    board = np.array([[-0.5, -0.02, -0.5], [0.5, 0.02, 0.5]])
    field, bounds = sample_field(lambda points: (board[1] - np.abs(points)).min(-1), board * [1, 10, 1], side=48)
    field *= 3 / field.max()
    gap_field = weaken_field(field, np.s_[18:30, :, 8:40], -1.8)
    gap_field[18:30, :, 24] += 0.4
    assert to_trimesh(extract_mesh(gap_field, bounds, sample_points(field, bounds))).euler_number == 0


def test_weak_field_is_raised_until_mesh_covers_its_points():
    field, bounds = build_box_field([[[-0.5, -0.3, -0.25], [0.5, 0.3, 0.25]]], side=32)
    points = sample_points(field, bounds)
    weak_field = weaken_field(field.clip(None, 1), np.s_[:, :, 12:], -0.5)
    assert extract_mesh(weak_field, bounds).vertices[:, 2].max() < 0
    assert extract_mesh(weak_field, bounds, points).vertices[:, 2].max() > 0.2


def test_points_do_not_change_confident_field():
    field, bounds = build_box_field([[[-0.5, -0.3, -0.25], [0.5, 0.3, 0.25]]], side=32, blur=1, wobble=0.2)
    actual = extract_mesh(field, bounds, sample_points(field, bounds))
    np.testing.assert_array_equal(actual.vertices, extract_mesh(field, bounds).vertices)
