"""All three stages in one step, so that stage 2's losses also train stage 1."""

from typing import ClassVar

import torch
from timm.models.vision_transformer import Block
from torch import Tensor

from sketch2symm.training.data.dataset import Batch
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.networks.reconstructor import mirror_to_side
from sketch2symm.training.objectives.base import Objective
from sketch2symm.training.objectives.distillation import Teacher
from sketch2symm.training.objectives.nearest_shapes import NearestShapeIndex
from sketch2symm.training.objectives.reconstruction import ReconstructionObjective, sample_conditioning
from sketch2symm.training.objectives.surface import SurfaceObjective, UpstreamOutputs
from sketch2symm.training.objectives.translation import TranslationObjective, compute_image_losses
from sketch2symm.training.optimizers import create_muon_and_adamw
from sketch2symm.training.precision import use_mixed_precision

_WEIGHT_DECAY = 0.1  # A long run sees each mesh many times.


class JointObjective(Objective):
    """The losses of all stages, except stage 1's adversarial ones. It never synchronizes, so it suits a CUDA graph."""

    loss_weights: ClassVar = {
        **ReconstructionObjective.loss_weights,
        **SurfaceObjective.loss_weights,
        **{name: TranslationObjective.loss_weights[name] for name in ("pixels", "warp", "domain")},
        "reference": 0.2,  # stage 1's category loss
        "teacher": 40,
    }

    def __init__(
        self,
        model: Sketch2Symm,
        shape_index: NearestShapeIndex,
        teacher: Teacher | None = None,
        first_stage: int = 1,
    ) -> None:
        """Train `model`, from `first_stage` on. With 3, every sample must have a solid.

        `shape_index` provides targets for drawings, and a `teacher` adds a distillation loss.
        """
        super().__init__()
        self._trains_stage1 = model.stage1.bridges and first_stage == 1
        self._trains_stage2 = first_stage <= 2
        for frozen_stage in (model.stage1, model.stage2)[: first_stage - 1]:
            frozen_stage.requires_grad_(False)
        # Each stage is registered once, here or in its own objective, so that the state dict has no duplicates.
        self.translator = model.stage1
        self.teacher = teacher
        self.reconstruction = ReconstructionObjective(model, shape_index)
        self.surface = SurfaceObjective(model) if model.stage3 else None
        self._translate_sketch = model.stage1.translate_sketch

    def compile_networks(self) -> None:
        """Compile stage 1, stage 3 and the transformer blocks. The whole step would take minutes longer to compile."""
        self._translate_sketch = torch.compile(self._translate_sketch, dynamic=False)
        if self.surface is not None:
            self.surface.predict_coarse_field = torch.compile(self.surface.predict_coarse_field, dynamic=False)
        for module in self.reconstruction.stage.modules():
            if isinstance(module, Block):
                module.compile(dynamic=False)

    @staticmethod
    def is_hidden_weight(name: str, parameter: Tensor) -> bool:
        """Return whether Muon trains the `parameter` called `name`: a wide layer, not an embedding or an output."""
        is_hidden_layer = name.endswith("weight") and not name.endswith(("coordinates.weight", "head.weight"))
        return is_hidden_layer and min(len(parameter), parameter[0].numel()) >= 24

    def create_optimizers(self, learning_rate: float) -> list[torch.optim.Optimizer]:
        """Create Muon and AdamW. Their `learning_rate` is a tensor, so that it can change in a CUDA graph."""
        rate_tensor = next(self.parameters()).new_full((), learning_rate)
        return create_muon_and_adamw(self, rate_tensor, self.is_hidden_weight, _WEIGHT_DECAY)

    def compute_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the losses of `batch`. Only its first samples, which have solids, supervise stage 3."""
        assert batch.solids is not None
        translator = self.translator.train(self._trains_stage1 and self.training)
        if self.surface is not None and not self._trains_stage2:
            return self.surface.compute_losses(batch)
        solid_count = len(batch.solids.bounds)
        device = batch.sketches.device
        # Images and solids are not mirrored, so only unmirrored samples supervise stages 1 and 3.
        is_mirrored = torch.rand(len(batch.classes), device=device) < 0.5
        is_mirrored = is_mirrored & (torch.arange(len(is_mirrored), device=device) >= solid_count)
        batch = batch.mirror_samples(is_mirrored)
        conditioning = sample_conditioning(batch, self.reconstruction.class_count)
        losses = {}
        if self._trains_stage1:
            with use_mixed_precision(device):
                translation = self._translate_sketch(batch.sketches, conditioning.stage1_category)
            losses = compute_image_losses(translator, translation, batch, batch.has_shape & ~is_mirrored)
            losses["reference"] = losses.pop("category")
            image = translator.compose_image(translation.generated.float(), batch.sketches)
        else:
            (image,) = translator(batch.sketches, conditioning.stage1_category)
        shape_losses, decoding = self.reconstruction.compute_stage_losses(image, batch, conditioning)
        losses |= shape_losses
        if self.teacher is not None:
            losses["teacher"] = self.teacher.compute_distance(decoding, batch, conditioning.has_target).mean()
        if self.surface is not None:
            points, camera = mirror_to_side(decoding.side, decoding.points, decoding.cameras[-1])
            upstream = UpstreamOutputs(*[tensor[:solid_count].detach() for tensor in (image, points, camera)])
            losses |= self.surface.compute_stage_losses(upstream, batch.slice_first(solid_count))
        return losses
