"""Registration of the true shape to stage 2's points."""

import numpy as np
import pytest
import torch

from sketch2symm.training.data.clouds import sample_cloud
from sketch2symm.training.data.dataset import SolidBatch
from sketch2symm.training.data.mesh import join_meshes
from sketch2symm.training.data.procedural.shapes import primitives as p
from sketch2symm.training.data.voxels import voxelize_mesh
from sketch2symm.training.losses.occupancy import sample_targets
from sketch2symm.training.losses.registration import register_clouds
from sketch2symm.training.networks.field import CoarseField
from sketch2symm.training.networks.sampling import project_points

SCALE, SHIFT = torch.tensor([[[1.3, 0.7, 1.1]]]), torch.tensor([[[0, 0.1, -0.05]]])


def build_boards(middle_height):
    """Build three horizontal boards, the middle one at `middle_height`."""
    return join_meshes([p.build_cuboid((1, 0.02, 0.6), (0, y, 0)) for y in (-0.4, middle_height, 0.4)])


def sample_mesh_cloud(mesh):
    """Sample a cloud (1, P, 3) from `mesh`."""
    return torch.tensor(sample_cloud(mesh, np.random.default_rng(0)), dtype=torch.float32)[None]


def sample_mesh_targets(mesh, points, registration, has_slats=False):
    """Sample the occupancy targets of `mesh` for `points`, `registration` and `has_slats`, in a box from -1 to 1."""
    solids = SolidBatch(*(torch.tensor(array)[None] for array in voxelize_mesh(mesh, np.random.default_rng(0))))
    field = CoarseField(None, torch.zeros(1, 1, 3), torch.ones(1, 1, 3), None)
    return sample_targets(solids, field, points, registration, torch.tensor([has_slats]))


@pytest.fixture
def truth():
    """Seed PyTorch, and return a cloud (1, 512, 3) that fills a unit cube."""
    torch.manual_seed(0)
    return torch.rand(1, 512, 3) - 0.5


def test_recovers_scale_and_shift(truth):
    registration = register_clouds(truth, truth * SCALE + SHIFT)
    torch.testing.assert_close((registration.scale, registration.shift), (SCALE, SHIFT), atol=0.01, rtol=0)
    torch.testing.assert_close(registration.from_truth(truth), truth * SCALE + SHIFT, atol=0.01, rtol=0)
    assert registration.residual < 0.005 < 0.04 < register_clouds(truth, torch.rand(1, 512, 3).round() - 0.5).residual


def test_transformed_camera_preserves_projection(truth):
    camera = torch.tensor([[[1.1, 0.0, -0.8, 0.02], [0.3, -1.3, 0.4, 0.01], [-0.1, -0.1, -0.1, 1.0]]])
    transformed = register_clouds(truth, truth * SCALE + SHIFT).transform_cameras(camera)
    torch.testing.assert_close(
        project_points(truth * SCALE + SHIFT, transformed), project_points(truth, camera), atol=0.02, rtol=0
    )
    assert transformed[0, 2, 3] == 1


def test_displacement_preserves_symmetry(truth):
    registration, mirror = register_clouds(truth, truth + 0.03 * (5 * truth.roll(1, 2)).sin()), torch.tensor([-1, 1, 1])
    assert registration.displacement.abs().max() > 0.01
    torch.testing.assert_close(registration.to_truth(truth * mirror), registration.to_truth(truth) * mirror)


def test_camera_attenuates_displacement_except_in_depth(truth):
    registration = register_clouds(truth, truth + 0.03 * (5 * truth.roll(1, 2)).sin())
    side_camera = torch.tensor([[[0, 0, -1.7, 0], [0, -1.7, 0, 0], [0, 0, 0, 1]]])
    remaining_fractions = registration.attenuate_in_view(side_camera).displacement.abs().sum(
        (0, 2, 3, 4)
    ) / registration.displacement.abs().sum((0, 2, 3, 4))
    assert remaining_fractions.tolist() == pytest.approx([1, 1 / 3, 1 / 3], abs=1e-4)
    assert registration.attenuate_in_view(0 * side_camera).displacement.equal(registration.displacement)


@pytest.mark.usefixtures("truth")
def test_targets_follow_offset_board():
    """No scale and shift can move the middle board alone."""
    mesh, points = build_boards(0.15), sample_mesh_cloud(build_boards(0.21)) * torch.tensor([0.8, 1.1, 0.9])
    registration = register_clouds(sample_mesh_cloud(mesh), points)
    targets = sample_mesh_targets(mesh, points, registration)
    for positions in (targets.positions[targets.inside > 0], targets.surface[0]):
        heights = positions[:, 1] / 1.1
        assert heights[(heights - 0.18).abs() < 0.12].mean().item() == pytest.approx(0.21, abs=0.008)
    assert (registration.from_truth(registration.to_truth(points)) - points).norm(dim=2).mean() < 0.003


@pytest.mark.usefixtures("truth")
def test_opposite_offsets_get_separate_displacements():
    def sample_shelves(*heights):
        """Sample a cloud from thin horizontal boards at `heights`."""
        return sample_mesh_cloud(join_meshes([p.build_cuboid((1, 0.005, 0.6), (0, y, 0)) for y in heights]))

    points = sample_shelves(-0.48, -0.2, 0.2, 0.48)
    heights = register_clouds(sample_shelves(-0.44, -0.27, 0.27, 0.44), points).to_truth(points)[..., 1].abs()
    is_inner = points[..., 1].abs() < 0.3
    assert (heights[is_inner].mean().item(), heights[~is_inner].mean().item()) == pytest.approx((0.27, 0.44), abs=0.01)


@pytest.mark.usefixtures("truth")
def test_normals_stay_perpendicular_after_scaling():
    mesh = join_meshes([p.rotate_mesh(p.build_cuboid((0.8, 0.02, 0.8), (0, 0, 0)), np.pi / 4, "x")])
    points = sample_mesh_cloud(mesh) * SCALE
    normals = sample_mesh_targets(mesh, points, register_clouds(sample_mesh_cloud(mesh), points)).normals[0]
    true_normal = torch.linalg.svd(points[0], full_matrices=False).Vh[-1]
    assert (normals @ true_normal).abs().median() > 0.995


@pytest.mark.usefixtures("truth")
def test_gaps_between_slats_keep_their_width_and_gain_weight():
    mesh = join_meshes([p.build_cuboid((0.1, 1, 0.04), (x, 0, 0)) for x in (-0.45, 0, 0.45)])
    points = sample_mesh_cloud(p.build_cuboid((1, 1, 0.04), (0, 0, 0)))
    registration = register_clouds(sample_mesh_cloud(mesh), points, torch.tensor([True]))
    assert not registration.displacement[:, 0, :, 8:].any()

    def sum_gap_weights(has_slats):
        """Sum the weights of the queries in the middle of the gaps, for `has_slats`."""
        targets = sample_mesh_targets(mesh, points, registration, has_slats)
        x, y, z = targets.positions.unbind(2)
        return targets.weights[((x.abs() - 0.2).abs() < 0.06) & (y > 0.1) & (z.abs() < 0.05)].sum()

    assert sum_gap_weights(True) > 3 * sum_gap_weights(False)
