"""Stage 3's objective. It trains on the outputs of stages 1 and 2, including their errors."""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sketch2symm.training.data.categories import get_category_traits
from sketch2symm.training.data.dataset import Batch, SketchDataset
from sketch2symm.training.losses.occupancy import (
    OccupancyTargets,
    compute_field_losses,
    interpolate_logits,
    sample_targets,
)
from sketch2symm.training.losses.registration import register_clouds
from sketch2symm.training.networks.field import CoarseField
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.networks.sampling import project_points
from sketch2symm.training.objectives.base import StageObjective
from sketch2symm.training.optimizers import create_muon_and_adamw
from sketch2symm.training.precision import use_mixed_precision

_RESIDUAL_TOLERANCE = 0.045  # A larger registration residual lowers a sample's weight, because it would train blur.
_DRAWING_TOLERANCE_FACTOR = 1.5  # multiplies that tolerance in the categories that follow the drawing
_TRUE_CAMERA_FRACTION = 0.5  # of the samples get the true camera, in the categories that follow the points
# The other categories keep at most this fraction of the camera's error. With all of it, the stage ignores the drawing.
_MAX_CAMERA_ERROR_FRACTION = 0.7
_MAX_CAMERA_ERROR = 0.1  # in sketch coordinates; a larger error is first scaled down to this
_DROPOUT_FRACTION = 0.25  # of the samples lose a ball of points
_DROPOUT_RADII = (0.06, 0.18)


class UpstreamOutputs(NamedTuple):
    """The outputs of stages 1 and 2 that stage 3 reads."""

    image: Tensor  # (N, 3, S, S)
    points: Tensor  # (N, P, 3)
    camera: Tensor  # (N, 3, 4)


def _sample_cameras(true_cameras: Tensor, upstream: UpstreamOutputs, follows_drawing: Tensor) -> Tensor:
    """Interpolate at random between `true_cameras` (N, 3, 4) and the predicted cameras of `upstream`.

    Where `follows_drawing` (N,), the result is near the true camera. Elsewhere it is one of the two.
    """
    points = upstream.points[:, ::16]
    errors = (project_points(points, true_cameras) - project_points(points, upstream.camera)).norm(dim=2).mean(1)
    draws = torch.rand_like(errors)
    small_weights = _MAX_CAMERA_ERROR_FRACTION * draws * _MAX_CAMERA_ERROR / errors.clamp(min=_MAX_CAMERA_ERROR)
    weights = torch.where(follows_drawing, small_weights, draws > _TRUE_CAMERA_FRACTION)
    return true_cameras.lerp(upstream.camera, weights[:, None, None])


def _drop_points(points: Tensor) -> Tensor:
    """Remove a random ball and its mirror image from some clouds of `points` (N, P, 3).

    Stage 3 then learns to restore a part that only the sketch shows. Copies of the farthest point keep P unchanged.
    """
    folded = torch.cat([points[..., :1].abs(), points[..., 1:]], 2)
    center_indices = torch.randint(points.shape[1], (len(points), 1, 1), device=points.device)
    distances = (folded - folded.take_along_dim(center_indices, 1)).norm(dim=2, keepdim=True)
    radii = torch.empty_like(distances[:, :1]).uniform_(*_DROPOUT_RADII)
    is_dropped = (distances < radii) & (torch.rand_like(radii) < _DROPOUT_FRACTION)
    return torch.where(is_dropped, points.take_along_dim(distances.argmax(1, keepdim=True), 1), points)


class SurfaceObjective(StageObjective):
    """Occupancy, normal and image losses, against the true shape registered to stage 2's points."""

    loss_weights: ClassVar = {"occupancy": 4, "normals": 1, "picture": 2}
    follows_drawing: Tensor  # (C,) bool: whether a category's parts are located by the drawing or by the points
    has_slats: Tensor  # (C,) bool

    def __init__(self, model: Sketch2Symm) -> None:
        """Train stage 3 of `model`."""
        super().__init__()
        assert model.stage3 is not None
        self.stage = model.stage3
        self.class_count = len(model.category_names)
        self.predict_coarse_field = self.stage.predict_coarse_field  # A compiled training step replaces it.
        categories = [get_category_traits(name) for name in model.category_names]
        has_reliable_points = torch.tensor([category.has_reliable_points for category in categories])
        self.register_buffer(
            "has_slats", torch.tensor([category.has_slats for category in categories]), persistent=False
        )
        self.register_buffer("follows_drawing", ~has_reliable_points, persistent=False)
        # A bound method is not a submodule, so stages 1 and 2 stay out of this objective's mode and state dict.
        self._run_model = model.eval().forward
        model.stage1.fold()

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        """Create Muon for the wide matrices and AdamW for the rest, at `learning_rate`."""
        return create_muon_and_adamw(self, learning_rate, lambda _, parameter: min(parameter.shape) >= 24)

    def select_rows(self, dataset: SketchDataset) -> np.ndarray:
        """Select the rows of `dataset` that have a mesh."""
        return np.flatnonzero(dataset.split.has_mesh())

    def load_batch(self, dataset: SketchDataset, rows: np.ndarray) -> Batch:
        """Load `rows` of `dataset` with their solids."""
        return dataset.load_batch(rows, with_solids=True)

    @torch.no_grad()
    def _run_upstream_stages(self, sketches: Tensor) -> UpstreamOutputs:
        """Run stages 1 and 2 on `sketches` (N, 1, S, S) with no category."""
        with use_mixed_precision(sketches.device):
            outputs = self._run_model(sketches, sketches.new_zeros(len(sketches), self.class_count), (1, 2))
        return UpstreamOutputs(outputs["image"].float(), outputs["points"], outputs["camera"])

    def _correct_camera(self, sketches: Tensor, upstream: UpstreamOutputs) -> UpstreamOutputs:
        """Replace the camera of `upstream` with the one that inference uses for `sketches`."""
        return upstream._replace(camera=self.stage.correct_camera(sketches, upstream.points, upstream.camera))

    def _predict_with_targets(
        self, upstream: UpstreamOutputs, batch: Batch
    ) -> tuple[CoarseField, OccupancyTargets, Tensor]:
        """Run stage 3 on `batch` and `upstream`. Return its field, its targets, and sample weights (N,)."""
        assert batch.solids is not None
        has_slats = self.has_slats[batch.classes]
        registration = register_clouds(batch.clouds, upstream.points, has_slats)
        follows_drawing = self.follows_drawing[batch.classes]
        if self.stage.training:
            registered_cameras = registration.transform_cameras(batch.cameras)
            true_cameras = torch.where(batch.has_camera[:, None, None], registered_cameras, upstream.camera)
            points = _drop_points(upstream.points)
            inputs = UpstreamOutputs(upstream.image, points, _sample_cameras(true_cameras, upstream, follows_drawing))
        else:
            inputs = self._correct_camera(batch.sketches, upstream)
        registration = registration.attenuate_in_view(batch.cameras * follows_drawing[:, None, None])
        with use_mixed_precision(batch.sketches.device):
            field = self.predict_coarse_field(batch.sketches, *inputs)
        tolerance_factors = torch.where(follows_drawing, _DRAWING_TOLERANCE_FACTOR, 1)
        relative_residuals = registration.residual / _RESIDUAL_TOLERANCE / tolerance_factors
        targets = sample_targets(batch.solids, field, upstream.points, registration, has_slats)
        return field, targets, 2 / (1 + relative_residuals**4)

    def compute_stage_losses(self, upstream: UpstreamOutputs, batch: Batch) -> dict[str, Tensor]:
        """Compute the losses of `batch`, whose samples must all have solids, given its `upstream` outputs."""
        field, targets, weights = self._predict_with_targets(upstream, batch)
        losses = compute_field_losses(field, targets, batch.images)
        return {name: (loss * weights).mean() for name, loss in losses.items()}

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Run the frozen stages 1 and 2 on `batch`, and compute stage 3's losses."""
        return self.compute_stage_losses(self._run_upstream_stages(batch.sketches), batch)

    def average_metrics(self, dataset: SketchDataset, rows: np.ndarray, batch_size: int) -> dict[str, float]:
        """Average the metrics over those `rows` of `dataset` that have a mesh, `batch_size` at a time."""
        return super().average_metrics(dataset, rows[dataset.split.has_mesh()[rows]], batch_size)

    def compute_metrics(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the unweighted losses and the intersection over union on `batch`."""
        field, targets, _ = self._predict_with_targets(self._run_upstream_stages(batch.sketches), batch)
        predicted_inside = interpolate_logits(field, targets.positions) > 0
        true_inside = targets.inside > 0
        iou = (predicted_inside & true_inside).sum(1) / (predicted_inside | true_inside).sum(1).clamp(min=1)
        return {**compute_field_losses(field, targets, batch.images), "iou": iou}

    def generate_examples(self, batch: Batch) -> list[Tensor]:
        """Return the input clouds, the predicted depth and normals, and the true images of `batch`."""
        upstream = self._correct_camera(batch.sketches, self._run_upstream_stages(batch.sketches))
        features = self.stage.predict_coarse_field(batch.sketches, *upstream).image_features
        return [upstream.points, features[..., 1:4].permute(0, 3, 1, 2) * 0.4 + 0.5, batch.images]
