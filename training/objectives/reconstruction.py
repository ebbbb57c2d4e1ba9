"""Stage 2's objective in a model with a refiner. It trains on stage 1's outputs, not on the true images."""

import math
from typing import ClassVar, NamedTuple

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional

from sketch2symm.training.data.dataset import Batch
from sketch2symm.training.losses.geometry import (
    SUBSET_SIZE,
    compute_cloud_metrics,
    compute_sinkhorn_targets,
    compute_soft_distance,
    compute_squared_distances,
    compute_thickness,
    sample_points,
)
from sketch2symm.training.losses.outline import compute_outline_error
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.networks.reconstructor import Decoding, mirror_to_side
from sketch2symm.training.networks.sampling import BilinearSampler, project_points
from sketch2symm.training.networks.stage import create_constant
from sketch2symm.training.networks.symmetry import reflect
from sketch2symm.training.objectives.base import StageObjective
from sketch2symm.training.objectives.nearest_shapes import NearestShapeIndex
from sketch2symm.training.optimizers import create_muon_and_adamw
from sketch2symm.training.precision import use_mixed_precision

_WRONG_CATEGORY_FRACTION = 0.02  # Conditioning on a wrong category trains the decoder to follow the user's choice.
_PREDICTED_CATEGORY_FRACTION = 0.6  # conditioned on the network's own prediction, as at inference
_STAGE1_CATEGORY_FRACTION = 0.1  # whose category stage 1 is also given
_RETRIEVED_TARGET_WEIGHT = 0.4  # of a sample whose target comes from the `NearestShapeIndex`
_RETRIEVED_OTHER_WEIGHT = 0.15  # of such a sample in "other", where no indexed shape is very similar
_OUTLINE_WEIGHT_WITH_SHAPE = 0.3  # of the outline loss for a sample that also has a true shape
_MIN_THICKNESS = 0.03  # The thickness loss is constant below this. Otherwise it would flatten details such as wheels.
_MASK_SIZE = 32  # of the grid on which ink is compared with the true shape
_REPROJECTED_POINT_COUNT = 64
_MIN_ONE_SIDED_FRACTION = 0.006  # of the points of an asymmetric shape


def _to_distances(squared_distances: Tensor) -> Tensor:
    """Take the square root of `squared_distances`, with a finite gradient at 0."""
    return (squared_distances + 1e-6).sqrt()


def _average_weighted(values: Tensor, weights: Tensor) -> Tensor:
    """Average `values` (N,) times `weights` (N,) over the batch."""
    return (values * weights).mean()


def _find_one_sided_points(clouds: Tensor) -> Tensor:
    """Return which points (N, P) of the shuffled `clouds` (N, P, 3) have no mirror image, as those of a chimney.

    The tolerance follows the point spacing, so that sampling noise on a large surface does not count as a part.
    """
    squared_spacing, _ = compute_squared_distances(*clouds.chunk(2, 1))
    tolerance = (2.3 * _to_distances(squared_spacing).mean(1, keepdim=True)).clamp(min=0.055)
    squared_distances, _ = compute_squared_distances(clouds * create_constant(clouds, -1, 1, 1), clouds)
    return _to_distances(squared_distances) > tolerance


def _measure_distortion(cameras: Tensor) -> Tensor:
    """Measure the anisotropy, shear and perspective (N,) of `cameras` (N, 3, 4).

    Without a true camera, this loss prevents the predicted one from stretching a wrong shape onto the outline.
    """
    right = cameras[:, 0, :3]
    down = cameras[:, 1, :3]
    log_aspect = (right.square().sum(1) + 0.1).log() - (down.square().sum(1) + 0.1).log()
    anisotropy = log_aspect.abs() / 2
    shear = functional.cosine_similarity(right, down, eps=0.1).abs()
    return anisotropy + shear + cameras[:, 2, :3].square().sum(1) / 4


def _render_position_map(clouds: Tensor, cameras: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Project `clouds` through `cameras` onto a grid of `size` cells a side.

    Returns the mean position (N, size * size, 3) of each cell's points, and whether it has any (N, size * size).
    """
    cells = ((project_points(clouds, cameras) + 1) * size / 2).long().clamp(0, size - 1)
    cell_indices = (cells[..., 1] * size + cells[..., 0])[..., None].expand(-1, -1, 4)
    sums = clouds.new_zeros(len(clouds), size * size, 4)
    sums.scatter_add_(1, cell_indices, functional.pad(clouds, (0, 1), value=1))
    return sums[..., :3] / sums[..., 3:].clamp(min=1), sums[..., 3] > 0


def _compute_location_error(locations: Tensor, clouds: Tensor, cameras: Tensor) -> Tensor:
    """Compute the L1 error (N,) of `locations` (N, tokens, 12) against `clouds` projected through `cameras`.

    Each token predicts the mean 3D position in each of its four quadrants.
    """
    token_grid_size = math.isqrt(locations.shape[1])
    true_positions, is_covered = _render_position_map(clouds, cameras, 2 * token_grid_size)
    token_maps = locations.mT.unflatten(2, (token_grid_size, token_grid_size))
    positions = functional.pixel_shuffle(token_maps, 2).flatten(2).mT
    errors = (positions * 0.2 - true_positions).abs().sum(-1)
    return (errors * is_covered).sum(1) / is_covered.sum(1)


def _mask_object_ink(batch: Batch) -> Tensor:
    """Return the sketches of `batch` without the ink that is far from the true shape, such as steam or a shadow.

    A sketch with no true shape or camera is unchanged.
    """
    _, is_covered = _render_position_map(batch.clouds, batch.cameras, _MASK_SIZE)
    is_covered = is_covered | ~batch.has_camera[:, None]
    mask = functional.max_pool2d(is_covered.float().view(-1, 1, _MASK_SIZE, _MASK_SIZE), 3, 1, 1)
    return batch.sketches * functional.interpolate(mask, batch.sketches.shape[2:])


def _compute_symmetry_losses(
    decoding: Decoding, planes: Tensor, targets: Tensor, target_distances: Tensor, weights: Tensor
) -> dict[str, Tensor]:
    """Compute the losses of `decoding` reflected in `planes` (N, 4), against `targets` with sample `weights` (N,).

    `target_distances` (N, P) is each target point's distance from the cloud.
    """
    is_one_sided = _find_one_sided_points(targets)
    one_sided_counts = is_one_sided.sum(1)
    is_asymmetric = one_sided_counts > _MIN_ONE_SIDED_FRACTION * targets.shape[1]
    # Averaged separately, because a small part hardly changes the mean distance of all points.
    one_sided_errors = (target_distances * is_one_sided).sum(1) / one_sided_counts.clamp(min=1)
    squared_distances, _ = compute_squared_distances(reflect(sample_points(decoding.points), planes), targets)
    reflection_errors = _to_distances(squared_distances).mean(1)
    return {
        "symmetry": _average_weighted(reflection_errors, weights * ~is_asymmetric),  # equation 6
        "one_sided": _average_weighted(one_sided_errors, weights * is_asymmetric),
        "asymmetry": functional.binary_cross_entropy_with_logits(
            decoding.asymmetry_logit, is_asymmetric.float(), weights
        ),
    }


def _compute_shape_losses(
    decoding: Decoding, planes: Tensor | None, targets: Tensor, weights: Tensor
) -> dict[str, Tensor]:
    """Compare `decoding` with `targets` (N, P, 3), with sample `weights` (N,). `planes` add the symmetry losses.

    Distances are not squared, because a diffuse cloud between the likely surfaces minimizes a squared distance.
    """
    to_target, to_points = compute_squared_distances(decoding.points, targets)
    symmetry_losses = {}
    if planes is not None:
        symmetry_losses = _compute_symmetry_losses(decoding, planes, targets, _to_distances(to_points), weights)
    center_targets = compute_sinkhorn_targets(decoding.centers[-1], targets[:, : 2 * SUBSET_SIZE])
    transport_distances = [compute_soft_distance(centers, center_targets, 0.02) for centers in decoding.centers]
    return {
        "surface": _average_weighted(_to_distances(to_target).mean(1) + _to_distances(to_points).mean(1), weights),
        "outliers": _average_weighted((to_target.mean(1) + to_points.mean(1)).clamp(max=0.03), weights),
        "rounds": _average_weighted(torch.stack(transport_distances[:-1]).mean(0), weights),
        "spread": _average_weighted(transport_distances[-1], weights),
        "thickness": compute_thickness(decoding.points).clamp(min=_MIN_THICKNESS).mean(),
        **symmetry_losses,
    }


class CategoryConditioning(NamedTuple):
    """The category inputs of one step. A row is one-hot, or zero where the network must predict the category."""

    classes: Tensor  # (N,), a few of them deliberately wrong
    has_target: Tensor  # (N,) bool: the sample has a true shape, and its entry in `classes` is correct
    stage1_category: Tensor  # (N, C)
    stage2_category: Tensor  # (N, C)


def sample_conditioning(batch: Batch, class_count: int) -> CategoryConditioning:
    """Sample the category inputs of stages 1 and 2 for `batch`, in a model with `class_count` classes."""
    draws = torch.rand(len(batch.classes), device=batch.classes.device)
    classes = torch.where(draws < _WRONG_CATEGORY_FRACTION, batch.classes.roll(1), batch.classes)
    uses_prediction = draws > 1 - _PREDICTED_CATEGORY_FRACTION * torch.where(batch.has_shape, 1.0, 0.5)
    one_hot = (classes[:, None] == torch.arange(class_count, device=draws.device)).float()
    return CategoryConditioning(
        classes=classes,
        has_target=batch.has_shape & (classes == batch.classes),
        stage1_category=one_hot * (draws < _STAGE1_CATEGORY_FRACTION)[:, None],
        stage2_category=one_hot * ~uses_prediction[:, None],
    )


class _Prediction(NamedTuple):
    """The network outputs that the losses use."""

    logits: Tensor  # (N, C)
    decoding: Decoding
    planes: Tensor | None  # (N, 4)
    locations: Tensor  # (N, tokens, 12)


class ReconstructionObjective(StageObjective):
    """Shape, symmetry, category and camera losses. docs/network.md describes each."""

    loss_weights: ClassVar = {
        "surface": 20,
        "outliers": 30,
        "rounds": 6,
        "spread": 10,
        "thickness": 0.6,
        "symmetry": 2,
        "asymmetry": 0.3,
        "one_sided": 6,
        "category": 0.7,
        "side": 0.4,
        "camera": 4,
        "location": 5,
        "outline": 4,
        "shear": 0.3,
    }

    def __init__(self, model: Sketch2Symm, shape_index: NearestShapeIndex) -> None:
        """Train stage 2 of `model`. `shape_index` provides targets for samples that have no shape."""
        super().__init__()
        self.stage = model.stage2
        self.class_count = len(model.category_names)
        # A bound method is not a submodule, so stage 1 stays out of this objective's training mode and state dict.
        self._run_stage1 = model.stage1.eval().forward
        model.stage1.fold()
        is_cuda = shape_index.clouds.is_cuda
        for module in self.stage.modules():
            if isinstance(module, Attention):
                # On a CPU, the fused kernel's backward pass is several times slower than plain matrix products.
                module.fused_attn = is_cuda  # type: ignore[misc]
            elif isinstance(module, BilinearSampler) and is_cuda:
                module.method = "grid_sample"
        self.shape_index = shape_index
        # Predicting each token's 3D position trains the encoder far faster than the cloud losses alone.
        self.locator = nn.Linear(self.stage.vit.embed_dim, 4 * 3)

    @staticmethod
    def is_hidden_weight(name: str, parameter: Tensor) -> bool:
        """Return whether Muon trains the `parameter` called `name`: a wide matrix other than the output layer's."""
        return parameter.ndim == 2 and min(parameter.shape) >= 96 and "coordinates" not in name

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        """Create Muon and AdamW at `learning_rate`."""
        return create_muon_and_adamw(self, learning_rate, self.is_hidden_weight)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Mirror half of `batch` at random, run the frozen stage 1, and compute stage 2's losses."""
        batch = batch.mirror_samples(torch.rand(len(batch.classes), device=batch.classes.device) < 0.5)
        conditioning = sample_conditioning(batch, self.class_count)
        with torch.no_grad(), use_mixed_precision(batch.classes.device):
            (image,) = self._run_stage1(batch.sketches, conditioning.stage1_category)
        losses, _ = self.compute_stage_losses(image.float(), batch, conditioning)
        return losses

    def run_networks(self, image: Tensor, category: Tensor, side: Tensor) -> _Prediction:
        """Run stage 2 on `image`, `category` (N, C) and `side` (N, 1). It has no losses, so that it can be compiled."""
        encoding = self.stage.encode(image)
        decoding = self.stage.decode(encoding, category, side)
        planes = None if self.stage.symmetry_predictor is None else self.stage.symmetry_predictor(encoding.features)
        return _Prediction(encoding.logits, decoding, planes, self.locator(encoding.tokens))

    def compute_stage_losses(
        self, image: Tensor, batch: Batch, conditioning: CategoryConditioning
    ) -> tuple[dict[str, Tensor], Decoding]:
        """Compute the losses and the decoding of `batch`, from its bridge `image` (N, 3, S, S) and `conditioning`."""
        to_viewer = functional.normalize(torch.linalg.cross(batch.cameras[:, 1, :3], batch.cameras[:, 0, :3]))
        side = to_viewer[:, :1].sign()
        clouds, cameras = mirror_to_side(torch.where(side < 0, -1.0, 1.0), batch.clouds, batch.cameras)
        has_camera = batch.has_camera
        with use_mixed_precision(image.device):
            logits, decoding, planes, locations = self.run_networks(image, conditioning.stage2_category, side)

        retrieved_clouds = self.shape_index.find_clouds(batch.sketches, conditioning.classes, decoding.points)
        targets = torch.where(conditioning.has_target[:, None, None], clouds, retrieved_clouds)
        side_errors = functional.binary_cross_entropy_with_logits(
            decoding.side_logit.float(), (side > 0).float(), reduction="none"
        )
        test_points = clouds[:, :_REPROJECTED_POINT_COUNT]
        true_positions = project_points(test_points, cameras)
        camera_errors = [
            (project_points(test_points, camera) - true_positions).abs().mean((1, 2)) for camera in decoding.cameras
        ]
        camera_errors.append(camera_errors[-1])  # The final camera counts twice.
        final_camera = decoding.cameras[-1]
        outline_errors = compute_outline_error(project_points(decoding.points, final_camera), _mask_object_ink(batch))
        is_other = conditioning.classes == self.class_count - 1
        retrieved_weights = torch.where(is_other, _RETRIEVED_OTHER_WEIGHT, _RETRIEVED_TARGET_WEIGHT)
        target_weights = torch.where(conditioning.has_target, 1.0, retrieved_weights)
        losses = {
            **_compute_shape_losses(decoding, planes, targets, target_weights),
            "category": functional.cross_entropy(logits.float(), batch.classes, label_smoothing=0.05),
            "side": _average_weighted(side_errors[:, 0], to_viewer[:, 0].abs()),
            "camera": _average_weighted(torch.stack(camera_errors).mean(0), has_camera),
            "outline": _average_weighted(outline_errors, torch.where(batch.has_shape, _OUTLINE_WEIGHT_WITH_SHAPE, 1.0)),
            "shear": _average_weighted(_measure_distortion(final_camera), ~has_camera),
            "location": _average_weighted(_compute_location_error(locations.float(), clouds, cameras), has_camera),
        }
        return losses, decoding

    def _run_inference(self, batch: Batch) -> tuple[Tensor, ...]:
        """Run stages 1 and 2 on `batch` with no category. Return the image, points, scores and camera."""
        no_category = batch.sketches.new_zeros(len(batch.classes), self.class_count)
        (image,) = self._run_stage1(batch.sketches, no_category)
        return image, *self.stage(image, no_category)

    def compute_metrics(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the cloud metrics, thickness, outline error and accuracy on `batch`."""
        _, points, scores, camera = self._run_inference(batch)
        cloud_metrics = compute_cloud_metrics(points, batch.clouds)
        return {
            **{name: values[batch.has_shape] for name, values in cloud_metrics.items()},
            "thickness": compute_thickness(points),
            "outline": compute_outline_error(project_points(points, camera), batch.sketches),
            "category": (scores.argmax(1) == batch.classes).float(),
        }

    def generate_examples(self, batch: Batch) -> list[Tensor]:
        """Return the bridge images, the predicted clouds and the true clouds of `batch`."""
        image, points, _, _ = self._run_inference(batch)
        return [image, points, batch.clouds]
