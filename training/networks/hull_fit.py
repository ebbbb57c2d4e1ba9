"""Camera correction for a tilted sketch. Stage 2 predicts an upright camera, which would misalign stage 3's inputs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sketch2symm.training.networks.sampling import compute_cell_centers, project_points

_DIRECTION_COUNT = 24
_ITERATION_COUNT = 4
_SOFTMAX_TEMPERATURE = 0.02  # A hull vertex is the mean of the points within about this distance of the outermost.
_HULL_INSET = 0.035  # the distance from those vertices to the ink's hull under a correct camera
_DAMPING = 0.005  # A circular outline does not constrain the rotation, and then the camera is unchanged.
# The correction fades in between these angles, in radians, because it does more harm than good on upright sketches.
_MIN_TILT = 0.07
_FULL_TILT = 0.12
# It fades out between these translations. A larger one means ink outside the object, such as steam, and not a tilt.
_FULL_TRANSLATION = 0.045
_MAX_TRANSLATION = 0.07
# The first two rows of the generators, acting on (u, v, 1), of: translation in u, translation in v, rotation, scaling.
_GENERATORS = [[0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1], [0, -1, 0, 1, 0, 0], [1, 0, 0, 0, 1, 0]]
_ROTATION_INDEX = 2
_SCALING_INDEX = 3


class HullFit(nn.Module):
    """Fits a 2D similarity transform that matches the support functions of the projected points and of the ink.

    It has no weights.
    """

    pixels: Tensor  # (S,): the pixel centers along one axis
    directions: Tensor  # (D, 3): unit vectors in the image, with a zero appended
    moves: Tensor  # (4, 3, 3): the generators

    def __init__(self, size: int, limits_shift: bool = True) -> None:
        """Register the constants for sketches of `size` pixels. `limits_shift` skips a fit with a large translation."""
        super().__init__()
        self.limits_shift = limits_shift
        angles = torch.arange(_DIRECTION_COUNT) * (2 * torch.pi / _DIRECTION_COUNT)
        generators = functional.pad(torch.tensor(_GENERATORS).float(), (0, 3)).unflatten(1, (3, 3))
        self.register_buffer("pixels", compute_cell_centers(size), persistent=False)
        self.register_buffer("directions", torch.stack([angles.cos(), angles.sin(), 0 * angles], 1), persistent=False)
        self.register_buffer("moves", generators, persistent=False)

    def _compute_ink_support(self, sketch: Tensor) -> Tensor:
        """Compute the extent (N, D) of the ink of `sketch` in each direction, from each row's first and last ink."""
        blank_penalty = (9 - 18 * sketch[:, 0]).relu()
        direction_u, direction_v, _ = self.directions.T
        right, left, row_penalty = ((sign * self.pixels - blank_penalty).amax(2, keepdim=True) for sign in (1, -1, 0))
        horizontal_support = right * direction_u.relu() + left * (-direction_u).relu()
        row_support = horizontal_support + row_penalty + self.pixels[:, None] * direction_v
        return row_support.amax(1).clamp(min=0)

    def _find_support_points(self, positions: Tensor) -> Tensor:
        """Find the soft extreme point (N, D, 3) of the homogeneous `positions` (N, P, 3) in each direction."""
        logits = (self.directions / _SOFTMAX_TEMPERATURE) @ positions.transpose(1, 2)
        return logits.softmax(2) @ positions

    def forward(self, sketch: Tensor, points: Tensor, camera: Tensor) -> Tensor:
        """Rotate, scale and translate `camera` (N, 3, 4) to project `points` (N, P, 3) onto `sketch` (N, 1, S, S)."""
        target_support = self._compute_ink_support(sketch.to(points.dtype))[:, None] - _HULL_INSET
        hull = self._find_support_points(functional.pad(project_points(points, camera), (0, 1), value=1.0))
        fitted_camera = camera
        all_steps = []
        for _ in range(_ITERATION_COUNT):
            jacobian = ((self.directions @ self.moves) * self._find_support_points(hull)[:, None]).sum(3)
            # The support's derivative with respect to scaling is the current support itself.
            residuals = target_support - jacobian[:, _SCALING_INDEX : _SCALING_INDEX + 1]
            # The rows of the Jacobian are nearly orthogonal, so each parameter is fitted separately.
            steps = (jacobian * residuals).mean(2) / ((jacobian * jacobian).mean(2) + _DAMPING)
            update = (steps @ self.moves.flatten(1)).unflatten(1, (3, 3))
            hull = hull + hull @ update.transpose(1, 2)
            fitted_camera = fitted_camera + update @ fitted_camera
            all_steps.append(steps)
        total_steps = sum(all_steps[1:], all_steps[0])
        tilt = total_steps[:, _ROTATION_INDEX].abs()
        blend_weight = ((tilt - _MIN_TILT) / (_FULL_TILT - _MIN_TILT)).clamp(0, 1)
        if self.limits_shift:
            translation = total_steps[:, :_ROTATION_INDEX].square().sum(1).sqrt()
            shift_weight = (_MAX_TRANSLATION - translation) / (_MAX_TRANSLATION - _FULL_TRANSLATION)
            blend_weight = blend_weight * shift_weight.clamp(0, 1)
        return camera + blend_weight[:, None, None] * (fitted_camera - camera)
