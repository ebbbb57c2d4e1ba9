"""Model configurations, training schedules and presets.

A checkpoint stores its model's configuration, and run.json stores schedules, so field names must not change. A field's
default applies to checkpoints that predate the field, so it must not change either. To change a model, edit its preset.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from sketch2symm.runtime.errors import OptionError
from sketch2symm.training.data.categories import CATEGORIES, OTHER

_PAPER_CATEGORIES = tuple(CATEGORIES)[:13]  # A run replaces them with those of its dataset.


@dataclass(frozen=True)
class TranslatorConfig:
    """Stage 1. It generates an image of `image_size` pixels, and upsamples that to the sketch's size."""

    image_size: int
    widths: tuple[int, ...]
    shared_width: int
    temperature: float
    dace_width: int
    discriminator_widths: tuple[int, ...]
    matching_blocks: int  # residual blocks that both domains share, with the sketch appended
    neighbourhood: int  # the size of the square window of pixels that forms one descriptor
    overlay_strokes: bool
    blocks: Literal["plain", "spade"]
    # Only SPADE blocks, which imply VGG-19, use these fields.
    spade_width: int = 128
    vgg_width: int = 64
    generator_widths: tuple[int, ...] = (1024, 1024, 1024, 512, 256, 128, 64)


@dataclass(frozen=True)
class ReconstructorConfig:
    """Stage 2. The projection predicts `patch_pairs` seeds, which the refiner expands into mirrored patch pairs.

    If `patch_pairs` is 0 there is no refiner, and the projection predicts the points.
    """

    backbone: str
    depth: int
    frozen: bool  # whether the backbone is frozen
    pool_patches: bool  # whether the mean patch token is appended to the class token
    integrator_width: int
    projection_widths: tuple[int, ...]
    symmetry_widths: tuple[int, ...]
    patch_pairs: int
    refiner_width: int = 192
    refiner_depth: int = 3
    detail_width: int = 32
    points: int = 2048
    refines_camera: bool = False  # whether each round of the refiner corrects the camera
    sharpening: float = 3.0  # multiplies the logits from which the decoder's class probabilities are computed

    def __post_init__(self) -> None:
        """Check that `points` divides into equal grids of at least two rows."""
        if self.patch_pairs and (self.points % (2 * self.patch_pairs) or self.patch_grid[0] < 2):
            raise OptionError(f"{self.patch_pairs} pairs of patches cannot share {self.points} points as equal grids")

    @property
    def patch_grid(self) -> tuple[int, int]:
        """Return the row and column counts of one patch's points, as close to square as possible."""
        point_count = self.points // (2 * self.patch_pairs)
        divisors = [divisor for divisor in range(1, math.isqrt(point_count) + 1) if point_count % divisor == 0]
        row_count = max(divisors, default=1)
        return row_count, point_count // row_count


@dataclass(frozen=True)
class FieldConfig:
    """Stage 3. Its field has `side` nodes per axis. The network runs on half as many, and upsamples."""

    side: int
    picture_widths: tuple[int, ...]
    volume_widths: tuple[int, ...]
    lifted_width: int  # the number of image feature channels that each cell reads
    cell_width: int
    fits_hull: bool = True  # Corrects the camera of a leaning sketch. Not needed if stage 2 trained on such sketches.
    limits_hull_shift: bool = False  # Skip a fit that needs a large translation. Checkpoints of 0.2 do not.


@dataclass(frozen=True)
class ModelConfig:
    """The architecture of a model, for sketches of `size` pixels."""

    preset: str
    categories: tuple[str, ...]  # without "other"
    size: int
    stage1: TranslatorConfig
    stage2: ReconstructorConfig
    # The paper's two ablations.
    bridge: bool = True
    symmetry: bool = True
    stage3: FieldConfig | None = None

    def __post_init__(self) -> None:
        """Check that stage 3, if present, has a camera as input."""
        if self.stage3 and not self.stage2.patch_pairs:
            raise OptionError("stage 3 needs the camera that only a stage 2 with a refiner predicts")

    @property
    def category_names(self) -> tuple[str, ...]:
        """Return the names of the columns of `category` and `scores`."""
        return (*self.categories, OTHER)

    @property
    def stages(self) -> tuple[int, ...]:
        """Return the numbers of the stages that have weights."""
        configured = [int(name.removeprefix("stage")) for name in _STAGE_CONFIGS if getattr(self, name)]
        return tuple(stage for stage in configured if stage > 1 or self.bridge)

    def get_upstream_stages(self, stage: int) -> tuple[int, ...]:
        """Return the stages on whose outputs `stage` trains. The paper's stage 2 trains on the true images instead."""
        if stage == 2 and not self.stage2.patch_pairs:
            return ()
        return tuple(number for number in self.stages if number < stage)

    @classmethod
    def from_dict(cls, stored: dict) -> "ModelConfig":
        """Restore a configuration from `stored`, the JSON form of `dataclasses.asdict`."""
        stages = {
            name: _restore_dataclass(config_class, stored[name])
            for name, config_class in _STAGE_CONFIGS.items()
            if stored.get(name)
        }
        return _restore_dataclass(cls, stored | stages)


_STAGE_CONFIGS = {"stage1": TranslatorConfig, "stage2": ReconstructorConfig, "stage3": FieldConfig}


class UnknownSettingError(OptionError):
    """A stored configuration has a field that this release does not define."""


def _restore_dataclass(config_class: type, stored: dict) -> Any:
    """Construct `config_class` from the JSON object `stored`, converting lists to tuples."""
    unknown_names = sorted(set(stored) - {field.name for field in fields(config_class)})
    if unknown_names:
        raise UnknownSettingError(", ".join(unknown_names))
    return config_class(**{name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()})


@dataclass(frozen=True)
class Schedule:
    """One stage's schedule. The learning rate warms up to `rate`, and decays to 0 over the last `decay_share` of steps.

    It is also multiplied by `plateau_factor` whenever more than `patience` consecutive validations do not improve.
    """

    steps: int
    batch_size: int  # over all processes
    rate: float
    warmup_steps: int = 100
    decay_share: float = 0.5
    clip_norm: float = 5.0
    save_every: int = 250  # Each save is preceded by a validation.
    plateau_factor: float = 1.0
    patience: int = 5

    def compute_rate_factor(self, step: int, minutes: float = 0) -> float:
        """Compute the learning rate of the zero-based `step` as a fraction of `rate`. `minutes` is ignored."""
        return _compute_trapezoid(step, self.warmup_steps, step / self.steps, self.decay_share)

    def is_finished(self, step: int, minutes: float) -> bool:
        """Return whether `step` steps complete the schedule. `minutes` is ignored."""
        return step >= self.steps

    def is_save_due(self, step: int, unsaved_minutes: float) -> bool:
        """Return whether to save after `step` steps. `unsaved_minutes` is ignored."""
        return step % self.save_every == 0


@dataclass(frozen=True)
class TimedSchedule:
    """A `Schedule` whose length, decay and save interval are measured in minutes of training."""

    minutes: float
    batch_size: int
    rate: float
    warmup_steps: int = 200
    decay_share: float = 0.7
    clip_norm: float = 5.0
    save_minutes: float = 1.0
    plateau_factor: float = 1.0
    patience: int = 5

    def compute_rate_factor(self, step: int, minutes: float) -> float:
        """Compute the learning rate of the zero-based `step`, which starts after `minutes`, as a fraction of `rate`."""
        return _compute_trapezoid(step, self.warmup_steps, minutes / self.minutes, self.decay_share)

    def is_finished(self, step: int, minutes: float) -> bool:
        """Return whether `minutes` of training complete the schedule. `step` is ignored."""
        return minutes >= self.minutes

    def is_save_due(self, step: int, unsaved_minutes: float) -> bool:
        """Return whether to save `unsaved_minutes` after the previous save. `step` is ignored."""
        return unsaved_minutes >= self.save_minutes


def _compute_trapezoid(step: int, warmup_steps: int, elapsed_fraction: float, decay_fraction: float) -> float:
    """Rise to 1 as `step` reaches `warmup_steps`. Fall to 0 over the last `decay_fraction` of `elapsed_fraction`."""
    warmup_factor = (step + 1) / warmup_steps if warmup_steps else 1.0
    decay_factor = (1 - elapsed_fraction) / decay_fraction if decay_fraction else 1.0
    return min(1.0, warmup_factor, decay_factor)


@dataclass(frozen=True)
class Preset:
    """A model configuration, and its default training settings."""

    model: ModelConfig
    schedules: dict[int, Schedule]  # by stage
    tuning: dict[int, Schedule]  # replaces `schedules` when fine-tuning
    samples: int  # the maximum that a run generates when it is given no dataset
    pretrained: bool = True


_FAST = ModelConfig(
    preset="fast",
    categories=_PAPER_CATEGORIES,
    size=128,
    stage1=TranslatorConfig(
        image_size=64,
        widths=(32, 64, 96),
        shared_width=32,
        temperature=0.05,
        dace_width=8,
        discriminator_widths=(16, 32, 64),
        matching_blocks=0,
        neighbourhood=1,
        overlay_strokes=True,
        blocks="plain",
    ),
    stage2=ReconstructorConfig(
        backbone="vit_tiny_patch16_224.augreg_in21k_ft_in1k",
        depth=6,
        integrator_width=256,
        projection_widths=(512, 384),
        symmetry_widths=(64, 32),
        patch_pairs=64,
        refiner_width=192,
        refiner_depth=3,
        detail_width=32,
        frozen=False,
        pool_patches=True,
        refines_camera=True,
        sharpening=1.0,
    ),
    stage3=FieldConfig(
        side=64,
        picture_widths=(32, 48, 64),
        volume_widths=(40, 72, 112),
        lifted_width=8,
        cell_width=24,
        limits_hull_shift=True,
    ),
)

_LARGE = replace(
    _FAST,
    preset="large",
    size=192,
    stage1=replace(_FAST.stage1, image_size=96, widths=(48, 96, 128, 160)),
    stage2=replace(_FAST.stage2, depth=10, patch_pairs=128, refiner_width=288, refiner_depth=4, detail_width=48),
    # With `lifted_width` 15 and the density channel, the widths of the linear layers are multiples of 16.
    stage3=FieldConfig(
        side=96,
        picture_widths=(48, 80, 128),
        volume_widths=(64, 112, 160),
        lifted_width=15,
        cell_width=32,
        fits_hull=False,
    ),
)

_PAPER = ModelConfig(
    preset="paper",
    categories=_PAPER_CATEGORIES,
    size=224,
    stage1=TranslatorConfig(
        image_size=224,
        widths=(64, 128, 256, 512, 512),
        shared_width=256,
        temperature=0.01,
        dace_width=64,
        discriminator_widths=(64, 128, 256, 512),
        matching_blocks=4,
        neighbourhood=3,
        overlay_strokes=False,
        blocks="spade",
    ),
    stage2=ReconstructorConfig(
        backbone="vit_base_patch16_224.augreg2_in21k_ft_in1k",
        depth=12,
        integrator_width=4096,
        projection_widths=(2048, 2048),
        symmetry_widths=(512, 256),
        patch_pairs=0,
        frozen=True,
        pool_patches=False,
    ),
)


def _build_paper_schedules(steps: int) -> dict[int, Schedule]:
    """Build schedules with the paper's rates, decay and clipping. Stage 2 has `steps` steps, and stage 1 twice that."""
    return {
        1: Schedule(2 * steps, 4, 1e-4, warmup_steps=0, decay_share=0, clip_norm=math.inf, save_every=2000),
        2: Schedule(steps, 32, 5e-4, warmup_steps=0, decay_share=0, save_every=1000, plateau_factor=0.7),
    }


_FAST_PRESET = Preset(
    _FAST,
    schedules={
        1: Schedule(3500, 32, 3e-3),
        2: Schedule(8150, 64, 1.2e-3, decay_share=0.8),
        3: Schedule(6000, 16, 3e-3, decay_share=0.8),
    },
    tuning={
        1: Schedule(150, 32, 5e-4, warmup_steps=10),
        2: Schedule(250, 32, 4e-4, warmup_steps=10),
        3: Schedule(150, 16, 5e-4, warmup_steps=10),
    },
    samples=200_000,
)

PRESETS = {
    "fast": _FAST_PRESET,
    "large": replace(_FAST_PRESET, model=_LARGE),
    "paper": Preset(
        _PAPER, schedules=_build_paper_schedules(100_000), tuning=_build_paper_schedules(5000), samples=30_000
    ),
}
