"""A checkpoint contains no render of a user's meshes."""

from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from support.narrow import FAST, NARROW_PRESETS
from support.training import hash_weights, load_run_model, run_train, write_boxes

from sketch2symm.export.exporter import Exporter
from sketch2symm.training.checkpoint import (
    get_calibration_path,
    load_model,
    read_calibration_sketches,
    read_tensors,
    save_model,
    write_tensors,
)
from sketch2symm.training.data.build import build_dataset
from sketch2symm.training.data.dataset import SketchDataset
from sketch2symm.training.data.plan import Recipe
from sketch2symm.training.data.store import Source, open_dataset
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.references import choose_references

pytestmark = pytest.mark.usefixtures("narrow")
CRATE_CONFIG = replace(FAST, categories=("chair", "crate"))
CRATE_SKETCHES = np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8)


def find_renders(checkpoint_path, dataset):
    """Find the tensors at `checkpoint_path` of which an entry is a sketch or an image of a mesh in `dataset`."""
    renders = set()
    for split in (dataset.train, dataset.val):
        is_mesh = split.source == Source.MESH
        renders.update(sketch.tobytes() for sketch in split.sketches[is_mesh])
        renders.update(image.transpose(2, 0, 1).tobytes() for image in split.images[is_mesh])
    assert renders
    names = []
    for name, tensor in read_tensors(checkpoint_path)[0].items():
        pixels = (tensor * 255).round().byte() if tensor.is_floating_point() else tensor
        if pixels.ndim >= 3 and any(entry.numpy().tobytes() in renders for entry in pixels):
            names.append(name)
    return names


def test_fine_tuned_checkpoint_has_no_render_of_meshes(tmp_path):
    save_model(Sketch2Symm(FAST), tmp_path / "parent")
    write_boxes(tmp_path / "meshes" / "crate", 2)
    options = "--from", tmp_path / "parent", "--meshes", tmp_path / "meshes", "--stage", 1, "--steps", 1
    run_train(*options, "-o", tmp_path / "run")
    checkpoint_path = tmp_path / "run" / "model.safetensors"
    dataset = open_dataset(tmp_path / "run" / "generated-data")
    assert find_renders(checkpoint_path, dataset) == []
    assert find_renders(get_calibration_path(checkpoint_path), dataset) == ["sketches/crate"]


@pytest.mark.parametrize("preset", NARROW_PRESETS)
def test_new_model_has_procedural_references_for_mesh_categories(preset, tmp_path):
    for category in ("crate", "chair", "other"):
        write_boxes(tmp_path / "meshes" / category, 1)
    config = NARROW_PRESETS[preset].model
    recipe = Recipe(9, 0, meshes=tmp_path / "meshes", sketch_size=config.size, image_size=config.stage1.image_size)
    dataset = build_dataset(tmp_path / "data", recipe)
    run_train("--preset", preset, "--data", tmp_path / "data", "--stage", 1, "--steps", 1, "-o", tmp_path / "run")
    assert find_renders(tmp_path / "run" / "model.safetensors", dataset) == []
    assert (load_run_model(tmp_path / "run").stage1.references.amin((1, 2, 3)) < 0.9).all()


def test_published_dataset_provides_references(tmp_path):
    write_boxes(tmp_path / "meshes" / "crate", 1)
    dataset = build_dataset(tmp_path / "data", Recipe(3, 0, meshes=tmp_path / "meshes", sketch_size=32, image_size=16))
    model = Sketch2Symm(CRATE_CONFIG)
    split = SketchDataset(dataset.train, dataset.categories, CRATE_CONFIG.categories, torch.device("cpu"))
    choose_references(model, split, [1], is_public=True)
    save_model(model, tmp_path / "model")
    assert find_renders(tmp_path / "model", dataset) == ["stage1.references"]


def test_checkpoint_with_embedded_sketches_opens_and_fine_tunes_without_them(narrow_data, tmp_path):
    """Release 0.2 wrote this layout."""
    model = Sketch2Symm(CRATE_CONFIG)
    tensors = model.state_dict() | {"sketches/crate": torch.tensor(CRATE_SKETCHES)}
    write_tensors(tmp_path / "old", tensors, {"config": asdict(CRATE_CONFIG), "untrained": [], "licence": None})
    assert hash_weights(load_model(tmp_path / "old")) == hash_weights(model)
    np.testing.assert_array_equal(read_calibration_sketches(tmp_path / "old")["crate"], CRATE_SKETCHES)
    messages = []
    Exporter(tmp_path / "old", sketches=2, on_progress=messages.append)
    assert "contain renders of your meshes" in messages[0]

    options = "--data", narrow_data["fast"], "--stage", 1, "--steps", 1, "--allow-forgetting"
    run_train("--from", tmp_path / "old", *options, "-o", tmp_path / "run")
    checkpoint_path = tmp_path / "run" / "model.safetensors"
    assert "sketches/crate" not in read_tensors(checkpoint_path)[0]
    np.testing.assert_array_equal(read_calibration_sketches(checkpoint_path)["crate"], CRATE_SKETCHES)


def test_sidecar_is_optional_and_is_ignored_for_different_model(tmp_path):
    path = tmp_path / "model.safetensors"
    save_model(Sketch2Symm(CRATE_CONFIG), path, sketches={"crate": CRATE_SKETCHES})
    shared_path = path.rename(tmp_path / "shared.safetensors")
    assert load_model(shared_path).config == CRATE_CONFIG and read_calibration_sketches(shared_path) == {}
    save_model(Sketch2Symm(FAST), path)
    assert get_calibration_path(path).exists() and read_calibration_sketches(path) == {}


def test_export_without_sidecar_succeeds_and_names_categories(tmp_path):
    save_model(Sketch2Symm(CRATE_CONFIG), tmp_path / "model")
    messages = []
    exporter = Exporter(tmp_path / "model", sketches=2, on_progress=messages.append)
    assert "crate" in exporter.write_bundle(tmp_path / "bundle", precisions=("fp32",)).manifest.categories
    assert f"calibrating without sketches of crate: none in {tmp_path / 'model.calibration'}" in messages
