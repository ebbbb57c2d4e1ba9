"""Non-rigid registration of a true shape to the points that stage 2 predicted for it.

Stage 2 predicts a board or a leg slightly off its true position. A field that had to estimate that offset would
thicken the part or omit it. So stage 3 is supervised by the true shape after it is deformed onto the points.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sketch2symm.training.losses.geometry import find_nearest, gather_points, sample_points
from sketch2symm.training.networks.sampling import Splat, compute_cell_centers, sample_volumes
from sketch2symm.training.networks.stage import create_constant

_MATCH_COUNT = 512  # points of each cloud
_ITERATION_COUNT = 4
_GRID_EXTENT = 0.6  # The displacement grid covers [-0.6, 0.6] on each axis.
_GRID_SIZE = 16
_INLIER_DISTANCE = 0.05  # A match much longer than this belongs to a part that only one of the clouds has.
_STIFFNESS = 0.5  # in matches per cell: where there are fewer, the displacement fades out
_VIEW_ATTENUATION = 2.0  # An axis that is parallel to the image plane keeps a third of its displacement.


class Registration(NamedTuple):
    """A scale and shift along each axis, followed by a smooth displacement. Both preserve the plane of symmetry."""

    scale: Tensor  # (N, 1, 3)
    shift: Tensor  # (N, 1, 3)
    displacement: Tensor  # (N, 3, S, S, S), from a position among the points to that position on the scaled truth
    residual: Tensor  # (N,), the mean distance that remains after the scale and shift

    def to_truth(self, positions: Tensor) -> Tensor:
        """Map `positions` (N, Q, 3) from the predicted points to the true shape."""
        return (positions + _sample_displacement(self.displacement, positions) - self.shift) / self.scale

    def from_truth(self, positions: Tensor) -> Tensor:
        """Map `positions` (N, Q, 3) from the true shape to the predicted points, in two fixed-point iterations."""
        scaled = positions * self.scale + self.shift
        first_estimate = scaled - _sample_displacement(self.displacement, scaled)
        return scaled - _sample_displacement(self.displacement, first_estimate)

    def transform_cameras(self, true_cameras: Tensor) -> Tensor:
        """Compute cameras (N, 3, 4) that project the scaled truth to where `true_cameras` project the truth."""
        linear = true_cameras[..., :3] / self.scale
        cameras = torch.cat([linear, true_cameras[..., 3:] - linear @ self.shift.mT], 2)
        return cameras / cameras[:, 2:, 3:]

    def attenuate_in_view(self, cameras: Tensor) -> "Registration":
        """Reduce the displacement along the image axes of `cameras` (N, 3, 4), where the sketch locates the parts.

        An all-zero camera leaves its sample unchanged.
        """
        visibility = functional.normalize(cameras[:, :2, :3], dim=2).square().sum(1)
        divisors = 1 + _VIEW_ATTENUATION * visibility
        return self._replace(displacement=self.displacement / divisors[..., None, None, None])


@torch.no_grad()
def register_clouds(truth: Tensor, points: Tensor, has_slats: Tensor | None = None) -> Registration:
    """Register `truth` to `points`, both (N, P, 3), by iterative closest points.

    Where `has_slats` (N,), the points in a gap must not distort the slats around it. In the upper half, only the
    truth's nearest points are therefore matched, and there is no displacement along x.
    """
    truth = truth[:, :_MATCH_COUNT]
    points = sample_points(points, _MATCH_COUNT)
    scale, shift = _fit_scale_and_shift(truth, points)
    for _ in range(_ITERATION_COUNT):
        source, target = _match_points(truth, truth * scale + shift, points)
        scale, shift = _fit_scale_and_shift(source, target)
    residual = (source * scale + shift - target).norm(dim=2).mean(1)
    slat_flags = (points.new_zeros(1) if has_slats is None else has_slats.float())[:, None, None]
    point_weights = 1 - slat_flags * (points[..., 1:2] > 0)
    match_weights = torch.cat([point_weights, torch.ones_like(truth[..., :1])], 1)
    displacement = _fit_displacement(points, truth * scale + shift, match_weights)
    displacement[:, 0, :, _GRID_SIZE // 2 :] *= 1 - slat_flags[..., None]
    return Registration(scale, shift, displacement, residual)


def _match_points(source: Tensor, moved_source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Pair points of `source` and `target` that are nearest neighbors, either way, when `source` is `moved_source`."""
    in_target, in_source = find_nearest(moved_source, target)
    source_points = torch.cat([source, gather_points(source, in_source)], 1)
    target_points = torch.cat([gather_points(target, in_target), target], 1)
    return source_points, target_points


def _compute_moments(clouds: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the mean of `clouds`, with x fixed at 0, and the mean absolute deviation from it: (N, 1, 3) each."""
    mean = clouds.mean(1, keepdim=True) * create_constant(clouds, 0, 1, 1)
    return mean, (clouds - mean).abs().mean(1, keepdim=True)


def _fit_scale_and_shift(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Fit the scale and shift (N, 1, 3) that give `source` the mean and the deviation of `target`."""
    source_mean, source_deviation = _compute_moments(source)
    target_mean, target_deviation = _compute_moments(target)
    scale = ((target_deviation + 0.003) / (source_deviation + 0.003)).clamp(0.5, 2)
    return scale, target_mean - source_mean * scale


def _fit_displacement(points: Tensor, truth: Tensor, match_weights: Tensor) -> Tensor:
    """Fit a displacement grid (N, 3, S, S, S) from `points` to `truth`.

    `match_weights` (N, 2 P, 1) apply to the match of each of `points`, and then to that of each of `truth`.
    In each iteration, a cell moves by the weighted mean of the residuals around it and around its mirror twin.
    """
    centers = compute_cell_centers(_GRID_SIZE, points.device)
    displacement = points.new_zeros(len(points), 3, _GRID_SIZE, _GRID_SIZE, _GRID_SIZE)
    for _ in range(_ITERATION_COUNT):
        source, target = _match_points(points, points + _sample_displacement(displacement, points), truth)
        residuals = target - source - _sample_displacement(displacement, source)
        weights = match_weights / (1 + residuals.square().sum(2, keepdim=True) / _INLIER_DISTANCE**2)
        sums = Splat()(source.mT / _GRID_EXTENT, torch.cat([residuals * weights, weights], 2).mT, centers)
        sums = sums + sums.flip(2) * create_constant(sums, -1, 1, 1, 1)[:, None, None, None]
        sums = functional.avg_pool3d(sums, 3, 1, 1, divisor_override=2)
        displacement = displacement + sums[:, :3] / (sums[:, 3:] + _STIFFNESS)
    return displacement


def _sample_displacement(displacement: Tensor, positions: Tensor) -> Tensor:
    """Interpolate the grid `displacement` at `positions` (N, Q, 3): (N, Q, 3)."""
    return sample_volumes(displacement, positions / _GRID_EXTENT).mT
