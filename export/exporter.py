"""Export of a checkpoint to ONNX graphs that are checked against PyTorch, and to a bundle."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import onnx
import torch
from onnx import ModelProto

from sketch2symm.calibration.bundler import ON_DEMAND_PARITY_COUNT, Bundler
from sketch2symm.calibration.calibrator import ProgressCallback, ignore_progress
from sketch2symm.calibration.graph.parity import ParityError, check_parity
from sketch2symm.calibration.graph.passes.lowering import OPSET
from sketch2symm.calibration.inputs import CalibrationInputs, create_model_inputs
from sketch2symm.export.tracing import trace_stage
from sketch2symm.runtime.bundle import Bundle, Tensors, hash_file
from sketch2symm.runtime.bundle.manifest import REQUIRED_STAGES, Manifest
from sketch2symm.runtime.errors import BundleError
from sketch2symm.runtime.publish import StageArtifacts
from sketch2symm.training.checkpoint import (
    SHIPPED,
    CheckpointError,
    contains_sketches,
    get_calibration_path,
    load_model,
    read_calibration_sketches,
    read_licence,
    read_untrained_stages,
)
from sketch2symm.training.data.build import generate_sketches
from sketch2symm.training.data.categories import CATEGORIES
from sketch2symm.training.networks.model import Sketch2Symm

_DEFAULT_GRAPHS = ("int8", "fp16", "int8-litert")
# The graphs in a bundle for each value of `--precision`. ONNX Runtime runs the first one on the CPU.
GRAPHS_BY_PRECISION = {
    None: _DEFAULT_GRAPHS,
    "fp32": ("fp32",),
    "fp16": ("fp16",),
    "int8": (*_DEFAULT_GRAPHS, "int8-qdq"),
}
# INT8 needs both stages trained: its ranges come from stage 1's images, and its error from stage 2's points.
_PARTIALLY_TRAINED_GRAPHS = ("fp32", "fp16")
_DEFAULT_SKETCH_COUNT = 64
_PAPER_SKETCH_COUNT = 8  # One forward pass of the `paper` preset takes seconds on a CPU.


class Exporter:
    """Traces the stages of one checkpoint, and converts them to a bundle."""

    def __init__(
        self,
        checkpoint: Path,
        sketches: int | None = None,
        on_progress: ProgressCallback = ignore_progress,
        licence: str | None = None,
        uncertain_below: float = Manifest.uncertain_below,
    ) -> None:
        """Load and reparameterize the model in `checkpoint`.

        `sketches` is the number of generated sketches for INT8 ranges; the search and parity use separate ones.
        `on_progress` receives a message at the start of each step. `licence` and `uncertain_below` go in the manifest.
        """
        self.model = load_model(checkpoint)
        self.model_hash = hash_file(checkpoint)
        self.categories = tuple(self.model.category_names)
        self.uncertain_below = uncertain_below
        self._checkpoint = checkpoint
        self._on_progress = on_progress
        self._untrained_stages = read_untrained_stages(checkpoint)
        self._licence = licence or read_licence(checkpoint)
        if not self._licence:
            self._licence = "MIT" if self.model_hash == hash_file(SHIPPED) else "unspecified"
        if contains_sketches(checkpoint):
            on_progress(f"{checkpoint} and its exports contain renders of your meshes; fine-tune again before sharing")
        on_progress("folding")
        self._folded_model = self.model.reparameterize()

        default_count = _PAPER_SKETCH_COUNT if self.model.config.preset == "paper" else _DEFAULT_SKETCH_COUNT
        self._sketch_count = sketches or default_count
        # Every second parity input is labeled, so this covers each category once. A quick export uses fewer.
        is_quick = self._sketch_count < _DEFAULT_SKETCH_COUNT
        parity_count = max(4, self._sketch_count // 2) if is_quick else 2 * len(self.categories)
        self._parity_inputs = self._generate_inputs(parity_count, seed=2, label_interval=2)

    def create_fp32_models(
        self, opset: int = OPSET, dynamic_batch: bool = False, *, stages: Sequence[int] = REQUIRED_STAGES
    ) -> dict[int, ModelProto]:
        """Trace `stages` at `opset`, with a batch size of 1 unless `dynamic_batch`, and check their parity."""
        self._require_trained(stages)
        models = self._trace_stages(stages, opset, dynamic_batch)
        expected = run_model(self.model, self._parity_inputs, REQUIRED_STAGES)
        check_parity({number: models[number] for number in REQUIRED_STAGES}, "fp32", expected)
        for number in set(stages) - set(REQUIRED_STAGES):
            expected = run_model(self.model, self._parity_inputs[:ON_DEMAND_PARITY_COUNT], stages)
            check_parity({number: models[number]}, "fp32", expected)
        return models

    def write_bundle(
        self, directory: Path, stages: Collection[int] = (), precisions: Sequence[str] = _DEFAULT_GRAPHS
    ) -> Bundle:
        """Export `stages`, by default all that are trained, in `precisions` to the bundle in `directory`.

        `directory` is modified only if every graph passes the parity check against PyTorch.
        """
        traced_stages = [
            number for number in self.model.stages if number in REQUIRED_STAGES or number not in self._untrained_stages
        ]
        skipped_stages = set(self.model.stages) - set(traced_stages)
        if not stages and skipped_stages:
            self._on_progress(f"skipping stage {min(skipped_stages)}, which is untrained")
        stages = stages or traced_stages
        self._require_trained(stages)
        precisions = self._resolve_precisions(precisions)

        fp32_models = self._trace_stages(traced_stages)
        inputs = self._create_calibration_inputs()
        expected = run_model(self.model, inputs.parity, traced_stages)
        empty_stages = {
            number: StageArtifacts(self.model_hash, {}, "", on_demand=self._is_on_demand(number))
            for number in traced_stages
        }
        bundler = Bundler(fp32_models, empty_stages, inputs, expected, self._on_progress)
        if "fp32" not in precisions:
            bundler.check_models("fp32", fp32_models)
        for number in set(traced_stages).difference(stages):
            self._check_retained_stage(directory, number, expected)
        for precision in precisions:
            bundler.add_precision(precision)

        # A bundle may be distributed, so its references are generated sketches and never the user's own.
        generated_results = expected[-len(self._parity_inputs) :]
        return bundler.publish_bundle(
            directory,
            bundler.select_reference_inputs(generated_results),
            stages,
            preset=self.model.config.preset,
            categories=self.categories,
            licence=self._licence,
            uncertain_below=self.uncertain_below,
        )

    def _resolve_precisions(self, precisions: Sequence[str]) -> Sequence[str]:
        """Return `precisions`, or floating-point ones if stage 1 or 2 is untrained and INT8 is only the default."""
        if "int8-qdq" in precisions:
            self._require_trained(REQUIRED_STAGES)
        elif "int8" in precisions and self._untrained_stages.intersection(REQUIRED_STAGES):
            self._on_progress("skipping int8, which needs stages 1 and 2 trained")
            return _PARTIALLY_TRAINED_GRAPHS
        return precisions

    def _is_on_demand(self, stage_number: int) -> bool:
        """Return whether stage `stage_number` runs only when its outputs are requested."""
        return getattr(self.model.stages[stage_number], "on_demand", stage_number not in REQUIRED_STAGES)

    def _require_trained(self, stages: Collection[int]) -> None:
        """Raise CheckpointError if one of `stages` is missing from the checkpoint or untrained."""
        missing_stages = set(stages) - set(self.model.stages)
        if missing_stages:
            raise CheckpointError(f"{self._checkpoint} has no stage {min(missing_stages)}; use --stage all")
        untrained_stages = self._untrained_stages.intersection(stages)
        if untrained_stages:
            stage = min(untrained_stages)
            raise CheckpointError(f"stage {stage} of {self._checkpoint} is untrained; run s2s-train --stage {stage}")

    def _check_retained_stage(self, directory: Path, stage_number: int, expected: Sequence[Tensors]) -> None:
        """Raise ParityError if the existing stage `stage_number` in `directory` does not reproduce `expected`.

        The new stages are checked together with this checkpoint's stage, so a retained one must be equivalent to it.
        """
        with suppress(BundleError):  # Either there is no bundle, or `publish` will report the error.
            bundle = Bundle.open(directory, partial=True)
            manifest = bundle.manifest
            stage = manifest.stages.get(stage_number)
            is_compatible = (manifest.input_size, manifest.categories) == (self.model.config.size, self.categories)
            if stage is None or stage.model_hash == self.model_hash or not is_compatible:
                return
            model = onnx.load(bundle.get_graph_path(stage_number, stage.highest_precision))
            try:
                check_parity({stage_number: model}, stage.highest_precision, expected)
            except ParityError as error:
                raise ParityError(
                    f"stage {stage_number} in {directory} differs from that of {self._checkpoint}; "
                    "use --stage all, or another output directory"
                ) from error

    def _trace_stages(
        self, stages: Sequence[int], opset: int = OPSET, dynamic_batch: bool = False
    ) -> dict[int, ModelProto]:
        """Trace `stages` of the reparameterized model, passing `opset` and `dynamic_batch` to `trace_stage`."""
        self._on_progress("tracing")
        modules = self._folded_model.stages
        return {number: trace_stage(modules[number], opset=opset, dynamic_batch=dynamic_batch) for number in stages}

    def _create_calibration_inputs(self) -> CalibrationInputs:
        """Create inputs from the checkpoint's sketches of user-added categories, followed by generated ones."""
        inputs = CalibrationInputs(
            ranges=self._generate_inputs(self._sketch_count, seed=0),
            search=self._generate_inputs(self._sketch_count // 2, seed=1),
            parity=self._parity_inputs,
        )
        custom_sketches = read_calibration_sketches(self._checkpoint)
        missing_names = [name for name in self.categories if name not in CATEGORIES and name not in custom_sketches]
        if missing_names:
            sidecar_path = get_calibration_path(self._checkpoint)
            self._on_progress(f"calibrating without sketches of {', '.join(missing_names)}: none in {sidecar_path}")
        for category, sketches in custom_sketches.items():
            category_index = self.categories.index(category)
            stored = CalibrationInputs.from_sketches(list(sketches), len(self.categories), category_index)
            inputs = CalibrationInputs(*(first + second for first, second in zip(stored, inputs, strict=True)))
        return inputs

    def _generate_inputs(self, count: int, seed: int, label_interval: int = 8) -> list[Tensors]:
        """Generate `count` model inputs from `seed`, of which every `label_interval`-th has a category."""
        sketches = generate_sketches(count, self.model.config.size, seed)
        return create_model_inputs(sketches, len(self.categories), label_interval=label_interval)


@torch.inference_mode()
def run_model(model: Sketch2Symm, samples: Sequence[Tensors], stages: Sequence[int] | None = None) -> list[Tensors]:
    """Run `stages` of the PyTorch `model` on each of `samples`, and return each sample's inputs and outputs."""
    results = []
    for inputs in samples:
        outputs = model(torch.from_numpy(inputs["sketch"]), torch.from_numpy(inputs["category"]), stages)
        results.append(inputs | {name: tensor.numpy() for name, tensor in outputs.items()})
    return results
