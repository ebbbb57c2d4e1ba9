"""Checkpoints: one safetensors file that contains every stage, with the configuration in its header.

Calibration sketches are renders of a user's meshes, so they are stored in a sidecar file, which need not be shared.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from sketch2symm.runtime.errors import Sketch2SymmError
from sketch2symm.runtime.files import replace_atomically
from sketch2symm.training.config import ModelConfig, UnknownSettingError
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.seeding import seed_rng

FORMAT_VERSION = 2
SHIPPED = Path(__file__).parent / "weights" / "fast.safetensors"
_SKETCH_PREFIX = "sketches/"


class CheckpointError(Sketch2SymmError):
    """A checkpoint is missing, corrupt, too new, or incompatible with the run."""


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], header: dict) -> None:
    """Write `tensors` to `path` atomically. `header` is one JSON entry, so that equal contents give equal bytes."""
    metadata = {"sketch2symm": json.dumps({"format_version": FORMAT_VERSION, **header})}
    host_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with replace_atomically(path) as temporary_path:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode  # safetensors would make the file readable only by its owner.
        try:
            save_file(host_tensors, temporary_path, metadata)
        except SafetensorError as error:
            raise CheckpointError(f"cannot write {path}: {error}") from error
        with suppress(OSError):  # FAT and some network drives have no permissions.
            temporary_path.chmod(default_mode)


@contextmanager
def _open_checkpoint(path: Path) -> Iterator[tuple[safe_open, dict]]:
    """Yield the open file at `path` and its header. Parsing errors, in the block too, become `CheckpointError`."""
    if not path.is_file():
        raise CheckpointError(f"there is no checkpoint file at {path}")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})["sketch2symm"])
            if header["format_version"] > FORMAT_VERSION:
                raise CheckpointError(f"{path} has the newer format {header['format_version']}; upgrade sketch2symm")
            yield file, header
    except UnknownSettingError as error:
        raise CheckpointError(f"{path} is from a newer release, which has {error}; upgrade sketch2symm") from error
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"{path} is corrupt, or is not a checkpoint from s2s-train ({error})") from error


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict]:
    """Read the tensors and the header that `write_tensors` wrote to `path`."""
    with _open_checkpoint(path) as (file, header):
        return {name: file.get_tensor(name) for name in file.keys()}, header  # noqa: SIM118


def read_config(path: Path) -> ModelConfig:
    """Read the model configuration of the checkpoint at `path`."""
    with _open_checkpoint(path) as (_, header):
        if "step" in header:
            raise CheckpointError(f"{path} is a run's resumable state; the model is model.safetensors, beside it")
        return ModelConfig.from_dict(header["config"])


def read_untrained_stages(path: Path) -> set[int]:
    """Read the numbers of the stages that have never been trained in the checkpoint at `path`."""
    with _open_checkpoint(path) as (_, header):
        return set(header.get("untrained", ()))


def read_licence(path: Path) -> str | None:
    """Read the licence of the checkpoint at `path`, or None if it records none."""
    with _open_checkpoint(path) as (_, header):
        return header.get("licence")


def read_run_id(path: Path) -> str | None:
    """Read the identifier of the pretraining run that wrote the checkpoint at `path`, if any."""
    with _open_checkpoint(path) as (_, header):
        return header.get("run_id")


def get_calibration_path(path: Path) -> Path:
    """Return the path of the sidecar file with the calibration sketches of the checkpoint at `path`."""
    return path.with_name(f"{path.name}.calibration")


def read_calibration_sketches(path: Path) -> dict[str, np.ndarray]:
    """Read the INT8 calibration sketches, uint8 (N, S, S), of the custom categories of the checkpoint at `path`.

    They are in its sidecar file, if that exists. Release 0.2 stored them in the checkpoint itself.
    """
    config = read_config(path)
    sketches = _read_sketch_tensors(path)
    if get_calibration_path(path).exists():
        sketches |= _read_sketch_tensors(get_calibration_path(path))
    # A sidecar file may remain from a different model that had the same path.
    return {
        name: pixels
        for name, pixels in sketches.items()
        if name in config.categories and pixels.shape[-1] == config.size
    }


def contains_sketches(path: Path) -> bool:
    """Return whether the checkpoint at `path` contains renders of a user's meshes, as one that 0.2 fine-tuned does."""
    return bool(_read_sketch_tensors(path))


def _read_sketch_tensors(path: Path) -> dict[str, np.ndarray]:
    """Read the sketches in the safetensors file at `path`, by category."""
    with _open_checkpoint(path) as (file, _):
        names = [name for name in file.keys() if name.startswith(_SKETCH_PREFIX)]  # noqa: SIM118
        return {name.removeprefix(_SKETCH_PREFIX): file.get_tensor(name).numpy().copy() for name in names}


def save_model(
    model: Sketch2Symm,
    path: Path,
    half: bool = False,
    untrained: Collection[int] = (),
    licence: str | None = None,
    sketches: Mapping[str, np.ndarray] | None = None,
    run_id: str | None = None,
) -> None:
    """Write `model` to `path`, with its `untrained` stage numbers and `licence`, and `sketches` to the sidecar file.

    `half` stores FP16, as the shipped checkpoint does. `run_id` lets a pretraining run recognize its own output.
    """
    tensors = model.state_dict()
    if half:
        tensors = {name: tensor.half() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    if sketches:  # First, so that a kill cannot lose sketches that only the checkpoint at `path` contains.
        sketch_tensors = {_SKETCH_PREFIX + name: torch.tensor(pixels) for name, pixels in sketches.items()}
        write_tensors(get_calibration_path(path), sketch_tensors, {})
    header = {"config": asdict(model.config), "untrained": sorted(untrained), "licence": licence}
    if run_id:
        header["run_id"] = run_id
    write_tensors(path, tensors, header)


def load_model(path: Path = SHIPPED) -> Sketch2Symm:
    """Load the checkpoint at `path` in FP32 on the CPU, in evaluation mode. Nothing is downloaded."""
    config = read_config(path)
    tensors, _ = read_tensors(path)
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(_SKETCH_PREFIX)}
    try:
        with seed_rng(0):
            model = Sketch2Symm(config)
        model.load_state_dict(weights)
    except RuntimeError as error:
        raise CheckpointError(f"{path} does not contain a whole model: {str(error).splitlines()[0]}") from error
    return model.eval()
