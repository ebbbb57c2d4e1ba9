"""A run of s2s-pretrain: its initial model, its sample stream, its trainer and its checkpoint."""

import copy
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from sketch2symm.runtime.errors import OptionError
from sketch2symm.training.categories import add_categories, check_categories_retained, collect_calibration_sketches
from sketch2symm.training.checkpoint import (
    CheckpointError,
    load_model,
    read_calibration_sketches,
    read_run_id,
    save_model,
)
from sketch2symm.training.config import PRESETS
from sketch2symm.training.data.build import write_dataset
from sketch2symm.training.data.dataset import SketchDataset
from sketch2symm.training.data.generator import SampleGenerator, read_recipe_meshes
from sketch2symm.training.data.store import Source
from sketch2symm.training.data.stream import SAMPLE_TYPES, SOLIDS, start_shard_workers
from sketch2symm.training.networks.growth import grow_model
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.objectives.base import StageObjective
from sketch2symm.training.objectives.distillation import Teacher
from sketch2symm.training.objectives.joint import JointObjective
from sketch2symm.training.objectives.reconstruction import ReconstructionObjective
from sketch2symm.training.objectives.surface import SurfaceObjective
from sketch2symm.training.pretraining.config import PretrainingConfig
from sketch2symm.training.pretraining.ring_buffer import StreamBatchSource
from sketch2symm.training.references import choose_new_references
from sketch2symm.training.run_directory import (
    RunDirectory,
    hash_checkpoint,
    hash_drawing_directory,
    hash_mesh_directory,
)
from sketch2symm.training.tensorboard_logger import TensorBoardLogger
from sketch2symm.training.train_step import WeightAverage
from sketch2symm.training.trainer import Progress, Trainer
from sketch2symm.training.validation import StageValidator

_VALIDATION_BATCH_SIZE = 256


class _SourceValidator:
    """Evaluates one stage of a model separately on each source of samples."""

    def __init__(
        self, model: Sketch2Symm, create_objective: Callable[[Sketch2Symm], StageObjective], dataset: SketchDataset
    ) -> None:
        """Evaluate the current weights of `model` on `dataset`, with the objective from `create_objective`."""
        # Each evaluation takes a new copy, because an objective caches the model's reference tables.
        self._create_objective = lambda: create_objective(copy.deepcopy(model)).to(dataset.device)
        self._dataset = dataset

    def compute_metrics(self) -> dict[str, float]:
        """Compute the metrics, named "source/metric"."""
        objective = self._create_objective()
        metrics: dict[str, float] = {}
        for source in Source:
            rows = np.flatnonzero(self._dataset.split.source == source)
            source_metrics = objective.average_metrics(self._dataset, rows, _VALIDATION_BATCH_SIZE)
            metrics |= {f"{source.name.lower()}/{name}": value for name, value in source_metrics.items()}
        return metrics

    def generate_examples(self) -> list[Tensor]:
        """Generate the stage's examples."""
        return StageValidator(self._create_objective(), self._dataset, _VALIDATION_BATCH_SIZE).generate_examples()


def pretrain(config: PretrainingConfig) -> Iterator[Progress]:
    """Start or resume the run of `config`. The checkpoint is up to date whenever an item is `saved`.

    This starts worker processes, so a calling script needs the `if __name__ == "__main__"` guard.
    """
    directory = RunDirectory(config.run_path)
    options = _get_fixed_options(config)
    directory.check_options(options)
    _check_overwrite_allowed(config.checkpoint, directory)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = _create_initial_model(config)
    teacher_model = _load_joint_model(config.teacher) if config.teacher else None
    recipe = config.build_recipe(model.config)
    generator = SampleGenerator(recipe, read_recipe_meshes(recipe, config.workers))
    if not config.allow_forgetting and not directory.get_state_path().exists():
        check_categories_retained(model.config.categories, generator.list_categories())
    known_count = len(model.config.categories)
    new_categories = tuple(name for name in generator.list_categories() if name not in model.category_names)
    model = add_categories(model, new_categories)
    model.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    teacher = Teacher(teacher_model, model.category_names, device, config.focus) if teacher_model else None

    with ExitStack() as stack:
        stack.enter_context(directory.acquire_lock(options))
        temporary_directory = Path(stack.enter_context(TemporaryDirectory(prefix="s2s-pretrain-")))
        dataset = write_dataset(temporary_directory / "data", generator, config.workers)
        train_split = SketchDataset(dataset.train, dataset.categories, model.config.categories, device)
        validation_split = SketchDataset(dataset.val, dataset.categories, model.config.categories, device)
        choose_new_references(model, train_split, known_count)
        sketches = read_calibration_sketches(config.start_from) if config.start_from else {}
        sketches |= collect_calibration_sketches(model.category_names, validation_split, train_split)
        sample_types = (SOLIDS,) if config.first_stage == 3 else SAMPLE_TYPES
        stream = stack.enter_context(
            start_shard_workers(temporary_directory, generator, model.category_names, config.workers, sample_types)
        )
        source = StreamBatchSource(stream, config.batch_size, int(config.gigabytes * 1e9), device)
        shape_index = source.ring_buffer.get_shape_index()
        average = WeightAverage(model)  # Before the objective, which adapts the model's layers to training.
        objective = JointObjective(model, shape_index, teacher, config.first_stage).to(device)
        if config.compiled:
            objective.compile_networks()
        trainer = Trainer(objective, config.build_schedule(), directory.get_state_path(), average=average)
        create_reconstruction_objective = partial(ReconstructionObjective, shape_index=shape_index)
        create_stage_objective = SurfaceObjective if config.first_stage == 3 else create_reconstruction_objective
        validator = _SourceValidator(average.model, create_stage_objective, validation_split)
        record = directory.read_record()
        licence = config.licence or record.get("licence")
        run_id = record.get("run_id") or uuid.uuid4().hex
        directory.update_record({"licence": licence, "run_id": run_id})
        directory.record_schedule(trainer.schedule, objective.loss_weights)

        def write_checkpoint() -> None:
            """Write the averaged model."""
            save_model(average.model, config.checkpoint, licence=licence, sketches=sketches, run_id=run_id)

        if trainer.step:  # The run may have been killed after it wrote the state and before it wrote the checkpoint.
            write_checkpoint()
        logger = stack.enter_context(closing(TensorBoardLogger(directory.get_log_directory(), trainer.step, validator)))
        for progress in trainer.run(source, validator):
            if progress.saved:
                write_checkpoint()
            logger.log_progress(progress)
            yield progress


def _get_fixed_options(config: PretrainingConfig) -> dict[str, object]:
    """Return the options of `config` that must not change on resuming, with files as content hashes."""
    return {
        "MESH_DIRECTORY": [hash_mesh_directory(directory) for directory in config.meshes],
        "--drawings": [hash_drawing_directory(directory) for directory in config.drawings],
        "--preset": config.preset,
        "--from": hash_checkpoint(config.start_from),
        "--teacher": hash_checkpoint(config.teacher),
        "--no-bridge": config.no_bridge,
        "--first-stage": config.first_stage if config.first_stage > 1 else None,
    }


def _check_overwrite_allowed(checkpoint_path: Path, directory: RunDirectory) -> None:
    """Reject an existing file at `checkpoint_path`, unless the resumable run in `directory` wrote it."""
    if not checkpoint_path.exists():
        return
    try:
        run_id = read_run_id(checkpoint_path)
    except CheckpointError:
        run_id = None
    if run_id is None or run_id != directory.read_record().get("run_id") or not directory.get_state_path().exists():
        raise OptionError(
            f"{checkpoint_path} exists and has no run to resume; to train it further, pass it as --from with another -o"
        )


def _create_initial_model(config: PretrainingConfig) -> Sketch2Symm:
    """Create the model that `config` starts from: a new one, a checkpoint, or a checkpoint grown to another preset."""
    if not config.start_from:
        preset = PRESETS[config.preset or "fast"]
        return Sketch2Symm(replace(preset.model, categories=(), bridge=not config.no_bridge), preset.pretrained)
    model = _load_joint_model(config.start_from)
    if config.first_stage > len(model.stages):
        raise OptionError(f"--first-stage is {config.first_stage}, but {config.start_from} has no such stage")
    if config.preset is None or config.preset == model.config.preset:
        return model
    if config.teacher or config.first_stage > 1:
        option = "--teacher" if config.teacher else "--first-stage"
        raise OptionError(f"{option} needs the preset of --from, `{model.config.preset}`; got --preset {config.preset}")
    return grow_model(model, PRESETS[config.preset].model)


def _load_joint_model(path: Path) -> Sketch2Symm:
    """Load the checkpoint at `path`, which must be of a preset whose stages can train together."""
    model = load_model(path)
    if model.config.preset == "paper":
        raise OptionError(f"{path} is a `{model.config.preset}` model; train it with s2s-train")
    return model
