"""Distillation from an earlier model, which limits forgetting while a model learns new categories."""

from collections.abc import Collection

import torch
from torch import Tensor

from sketch2symm.training.data.dataset import Batch
from sketch2symm.training.losses.geometry import compute_chamfer, compute_soft_distance
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.networks.reconstructor import Decoding, mirror_to_side
from sketch2symm.training.precision import use_mixed_precision

_HALF_WEIGHT_ERROR = 0.008  # the Chamfer distance from the true shape at which the weight of a sample is halved


class Teacher:
    """A frozen model. The student must descend from it, because their clouds are compared point by point."""

    def __init__(
        self,
        model: Sketch2Symm,
        student_categories: tuple[str, ...],
        device: torch.device,
        excluded_categories: Collection[str] = (),
    ) -> None:
        """Freeze `model` on `device`, and map the `student_categories`, less `excluded_categories`, to its own."""
        self._model = model.eval().requires_grad_(False).to(device)
        model.stage1.fold()
        # One one-hot row per student class. That of "other" is zero, because new categories change its meaning.
        distilled_names = set(model.config.categories) - set(excluded_categories)
        rows = [
            [name == student_name and name in distilled_names for name in model.category_names]
            for student_name in student_categories
        ]
        self._category_rows = torch.tensor(rows, dtype=torch.float32, device=device)

    def compute_distance(self, decoding: Decoding, batch: Batch, has_target: Tensor) -> Tensor:
        """Compute the weighted distance (N,) from the student's `decoding` to the teacher's clouds for `batch`.

        The teacher is given the true classes and the student's side. The weight is 0 for a class that it lacks and
        where `has_target` (N,) is false. It approaches 0 where the teacher is far from the true shape.
        """
        categories = self._category_rows[batch.classes]
        is_distilled = has_target & categories.any(1)
        # A CUDA graph needs fixed shapes, so only a CPU skips the other samples.
        rows = is_distilled.nonzero()[:, 0] if is_distilled.is_cpu else slice(None)
        distances = torch.zeros_like(is_distilled, dtype=decoding.points.dtype)
        sketches = batch.sketches[rows]
        if not len(sketches):
            return distances
        with torch.no_grad(), use_mixed_precision(sketches.device):
            (image,) = self._model.stage1(sketches, torch.zeros_like(categories[rows]))
            encoding = self._model.stage2.encode(image.float())
            targets = self._model.stage2.decode(encoding, categories[rows], decoding.side[rows]).points
        true_clouds, _ = mirror_to_side(decoding.side, batch.clouds, batch.cameras)
        weights = 1 / (1 + (compute_chamfer(targets, true_clouds[rows]) / _HALF_WEIGHT_ERROR) ** 2)
        distances[rows] = compute_soft_distance(decoding.points[rows], targets, epsilon=0.005) * weights
        return distances * is_distilled
