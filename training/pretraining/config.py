"""The options of a pretraining run, and the schedule and data recipe that they imply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sketch2symm.runtime.errors import OptionError
from sketch2symm.training.config import ModelConfig, TimedSchedule
from sketch2symm.training.data.categories import CATEGORIES
from sketch2symm.training.data.plan import Recipe


@dataclass(frozen=True)
class PretrainingConfig:
    """The options of s2s-pretrain."""

    checkpoint: Path
    meshes: Sequence[Path] = ()
    drawings: Sequence[Path] = ()
    preset: str | None = None
    start_from: Path | None = None
    teacher: Path | None = None
    minutes: float = 20
    batch_size: int = 384
    rate: float = 1.5e-3  # the peak learning rate
    decay_share: float = 0.7  # the final fraction of `minutes`, over which the learning rate decays to 0
    gigabytes: float = 4  # the size of the sample buffer on the device
    workers: int = 1
    compiled: bool = False
    no_bridge: bool = False
    licence: str | None = None
    validation_samples: int = 3000
    allow_forgetting: bool = False
    focus: Mapping[str, float] = field(default_factory=dict)  # factors on procedural shapes' frequency, by category
    first_stage: int = 1  # The earlier stages are frozen.
    save_minutes: float = TimedSchedule.save_minutes

    def __post_init__(self) -> None:
        """Reject options that conflict."""
        if self.teacher and not self.start_from:
            raise OptionError("--teacher needs --from, because a new model's points do not correspond to a teacher's")
        if self.first_stage > 1 and not self.start_from:
            raise OptionError("--first-stage needs --from, because a new model's stages are untrained")
        if self.first_stage == 3 and self.teacher:
            raise OptionError("--teacher distills stage 2, which --first-stage 3 freezes")
        unknown_names = sorted(set(self.focus) - set(CATEGORIES))
        if unknown_names:
            raise OptionError(f"--focus takes built-in categories; got {', '.join(unknown_names)}")
        if self.no_bridge and self.start_from:
            raise OptionError("--from keeps the checkpoint's networks; omit --no-bridge")

    @property
    def run_path(self) -> Path:
        """Return the directory of the run's resumable state and logs, beside `checkpoint`."""
        return self.checkpoint.with_name(f"{self.checkpoint.name}.run")

    def build_schedule(self) -> TimedSchedule:
        """Build the schedule of the run."""
        return TimedSchedule(
            self.minutes, self.batch_size, self.rate, decay_share=self.decay_share, save_minutes=self.save_minutes
        )

    def build_recipe(self, model_config: ModelConfig) -> Recipe:
        """Build the data recipe for a model of `model_config`.

        Its few stored samples serve for validation and for reference images. Its fractions apply to the stream too.
        """
        return Recipe(
            samples=self.validation_samples,
            validation_samples=self.validation_samples,
            meshes=self.meshes or None,
            drawings=self.drawings or None,
            procedural_share=0.45,
            mesh_share=0.55 * bool(self.meshes),
            doodle_share=0.04,
            drawing_share=0.2 * bool(self.drawings),
            sketch_size=model_config.size,
            image_size=model_config.stage1.image_size,
            focus=self.focus,
            # Stage 3 learns details, such as slats, only from sketches that show them.
            min_faithful_fraction=0.8 * (self.first_stage == 3),
        )
