"""Joint training of all stages, and s2s-pretrain."""

import copy
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support import pretraining
from support.training import ENVIRONMENT, hash_weights, write_boxes

from sketch2symm.runtime.errors import OptionError
from sketch2symm.training.categories import add_categories
from sketch2symm.training.checkpoint import (
    CheckpointError,
    load_model,
    read_calibration_sketches,
    read_licence,
    read_tensors,
    save_model,
)
from sketch2symm.training.config import Schedule
from sketch2symm.training.data.dataset import Batch
from sketch2symm.training.data.generator import SampleGenerator
from sketch2symm.training.data.plan import Recipe
from sketch2symm.training.data.stream import SOLIDS, count_sketches, make_shard
from sketch2symm.training.networks.growth import grow_model
from sketch2symm.training.networks.model import Sketch2Symm
from sketch2symm.training.networks.reconstructor import mirror_to_side
from sketch2symm.training.objectives.distillation import Teacher
from sketch2symm.training.objectives.joint import JointObjective
from sketch2symm.training.optimizers import Muon
from sketch2symm.training.pretraining.cli import main
from sketch2symm.training.pretraining.config import PretrainingConfig
from sketch2symm.training.pretraining.ring_buffer import SampleRingBuffer, StreamBatchSource
from sketch2symm.training.pretraining.run import pretrain
from sketch2symm.training.train_step import TrainStep
from sketch2symm.training.trainer import Progress

pytestmark = pytest.mark.usefixtures("narrow")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def shard():
    """Return one shard for the narrow model."""
    return pretraining.generate_shard()


def test_joint_step_trains_every_stage(shard, tmp_path):
    pretraining.assert_every_stage_learns(shard, "cpu", tmp_path)


def test_cloud_losses_reach_generator(shard):
    ring_buffer, model = SampleRingBuffer(shard, 1, CPU), Sketch2Symm(pretraining.SOLID)
    JointObjective(model, ring_buffer.get_shape_index()).train()(ring_buffer.sample_batch(16))["surface"].backward()
    assert model.stage1.generator.paint[0].weight.grad.abs().sum() > 0


def test_frozen_stage1_is_unchanged_by_training(shard):
    ring_buffer, model = SampleRingBuffer(shard, 1, CPU), Sketch2Symm(pretraining.SOLID)
    expected = copy.deepcopy(model.stage1.state_dict())
    objective = JointObjective(model, ring_buffer.get_shape_index(), first_stage=2)
    optimizers = objective.create_optimizers(0.01)
    TrainStep(objective, lambda: ring_buffer.sample_batch(16), optimizers, clip_norm=5).run_steps()
    torch.testing.assert_close(model.stage1.state_dict(), expected, rtol=0, atol=0)
    assert model.stage2.seeds.grad.abs().sum() > 0


def test_first_stage_3_trains_only_that_stage_on_solids(shard):
    solid_shard = {key: array for key, array in shard.items() if key.startswith(SOLIDS)}
    ring_buffer, model = SampleRingBuffer(solid_shard, 1, CPU), Sketch2Symm(pretraining.SOLID)
    initial_state = copy.deepcopy(model.state_dict())
    objective = JointObjective(model, ring_buffer.get_shape_index(), first_stage=3)
    optimizers = objective.create_optimizers(0.01)
    TrainStep(objective, lambda: ring_buffer.sample_batch(16), optimizers, clip_norm=5).run_steps()
    changed_names = [name for name, value in model.state_dict().items() if not torch.equal(value, initial_state[name])]
    assert {name.split(".")[0] for name in changed_names} == {"stage3"}
    assert len(ring_buffer.sample_batch(16).solids.bounds) == 16


@torch.no_grad()
def test_teacher_distance_covers_only_known_categories_that_it_predicts_well():
    teacher_model = Sketch2Symm(pretraining.SOLID)
    student = add_categories(teacher_model, ("crate",)).eval()
    names = student.category_names
    classes = torch.tensor([names.index(name) for name in ("chair", "crate", "other", "table", "chair", "chair")])
    sketches = torch.rand(6, 1, 32, 32)
    student.stage1.fold()
    (image,) = student.stage1(sketches, torch.zeros(6, len(names)))
    decoding = student.stage2.decode(student.stage2.encode(image), torch.eye(len(names))[classes])
    clouds, cameras = mirror_to_side(decoding.side, decoding.points, decoding.cameras[-1])
    clouds[4] += 1  # The teacher is wrong on the fifth sample, and the sixth has no shape.
    batch = Batch(sketches, image, clouds, cameras, classes, has_shape=torch.arange(6) < 5)
    teacher = Teacher(teacher_model, names, CPU, excluded_categories=["table"])
    assert teacher.compute_distance(decoding, batch, batch.has_shape).tolist() == pytest.approx([0] * 6, abs=0.01)
    drifted = decoding._replace(points=decoding.points + torch.tensor([0, 0.3, 0]))
    assert teacher.compute_distance(drifted, batch, batch.has_shape).tolist() == pytest.approx(
        [0.3, 0, 0, 0, 0, 0], abs=0.01
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--teacher", "shipped"], "--teacher needs --from"),
        (["--first-stage", "2"], "--first-stage needs --from"),
        (["--first-stage", "3", "--from", "shipped", "--teacher", "shipped"], "--teacher distills stage 2"),
        (["--first-stage", "2", "--from", "shipped", "--preset", "large"], "--first-stage needs the preset"),
        (["--focus", "hose", "2"], "--focus takes built-in categories; got hose"),
    ],
)
def test_conflicting_options_are_rejected(tmp_path, options, message):
    result = CliRunner().invoke(main, ["-o", str(tmp_path / "model"), *options])
    assert result.exit_code == 1 and message in result.output


def test_focus_multiplies_frequency_of_shapes_only():
    names = ("box", "table", "other")
    recipe = Recipe(1, sketch_size=32, image_size=16, categories=names, focus={"box": 1e6})
    shard = make_shard(SampleGenerator(recipe), names, np.random.default_rng(0))
    assert set(shard["solids/classes"]) == set(shard["shapes/classes"]) == {0}
    assert 1 in shard["drawings/classes"]


def test_cpu_source_reads_shards_at_the_rate_of_consumption(shard):
    stream = SimpleNamespace(wait_for_shard=lambda: shard, read_ready_shards=lambda: [shard])
    source = StreamBatchSource(stream, count_sketches(shard) // 4, 1, CPU)
    for _ in range(100):
        source.refill_buffers()
    initial_count = source.ring_buffer.shard_count
    for step in range(12):
        source.get_batch(step)
        source.refill_buffers()
    assert initial_count < 50
    assert source.ring_buffer.shard_count == initial_count + 3


def test_from_requires_meshes_of_custom_categories(tmp_path):
    save_model(Sketch2Symm(replace(pretraining.SOLID, categories=("chair", "crate"))), tmp_path / "tuned")
    result = CliRunner().invoke(main, ["-o", str(tmp_path / "model"), "--from", str(tmp_path / "tuned")])
    assert result.exit_code == 1 and "has no crate" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["tuned"]


def test_command_prints_median_loss_and_metrics_at_each_save(tmp_path, monkeypatch):
    validation = {"mesh/cd": 2, "mesh/f02": 0.5, "doodle/category": 1}
    steps = [
        Progress(1, {"surface": 90}),
        Progress(2, {"surface": 1, "camera": 2}),
        Progress(3, {"surface": 1}, saved=True, validation=validation, minutes=1),
    ]
    monkeypatch.setattr("sketch2symm.training.pretraining.run.pretrain", lambda config: steps)
    result = CliRunner().invoke(main, ["-o", str(tmp_path / "model")])
    assert result.stdout == f"{tmp_path / 'model'}\n"
    assert result.stderr.splitlines() == [
        "1.0 min, step 3, loss 3.000",
        "  mesh: cd 2.000, f02 0.500",
        "  doodle: category 1.000",
    ]


def test_batch_keeps_arrays_of_each_sample_together(shard):
    batch = SampleRingBuffer(shard, 3, CPU).sample_batch(64)
    sketches = torch.from_numpy(shard["solids/sketches"]).flatten(0, 1)
    for index, bits in enumerate(batch.solids.bits):
        row, view = divmod(int((sketches / 255 == batch.sketches[index]).all(2).all(1).nonzero()[0]), 3)
        assert np.array_equal(bits, shard["solids/bits"][row])
        assert np.array_equal(batch.clouds[index], shard["solids/clouds"][row])
        assert np.array_equal(batch.cameras[index], shard["solids/cameras"][row, view])
    assert torch.equal(batch.has_shape, batch.clouds.abs().sum((1, 2)) > 0)


def test_new_shards_replace_oldest(shard):
    def label_shard(label):
        """Copy the shard with `label` as the class of every sample."""
        return {name: np.full_like(rows, label) if "classes" in name else rows for name, rows in shard.items()}

    ring_buffer = SampleRingBuffer(label_shard(1), 2, CPU)
    for label, expected in ((2, {1, 2}), (3, {2, 3})):
        ring_buffer.add_shard(label_shard(label))
        assert set(ring_buffer.sample_batch(64).classes.tolist()) == expected


def test_muon_matches_pytorch():
    initial_weights = [torch.randn(shape) for shape in ((24, 40), (24, 40), (40, 8))]
    actual_weights, expected_weights = (
        [weight.clone().requires_grad_() for weight in initial_weights] for _ in range(2)
    )
    optimizers = (
        Muon(actual_weights, 0.01),
        torch.optim.Muon(expected_weights, 0.01, 0.05, 0.92, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for actual, expected in zip(actual_weights, expected_weights, strict=True):
            actual.grad = expected.grad = torch.randn_like(actual)
        for optimizer in optimizers:
            optimizer.step()
    for actual, expected, initial in zip(actual_weights, expected_weights, initial_weights, strict=True):
        assert (actual - expected).norm() < 0.05 * (expected - initial).norm()


def test_joint_training_resumes_exactly(shard, tmp_path):
    hashes = {}
    for name, steps in (("uninterrupted", 2), ("resumed", 1), ("resumed", 2)):
        torch.manual_seed(steps if name in hashes else 0)  # A resumed run does not depend on its initial weights.
        schedule = Schedule(steps, 16, 4e-3, warmup_steps=0, decay_share=0)
        trainer, source = pretraining.create_joint_trainer(shard, "cpu", schedule, tmp_path / name)
        list(trainer.run(source, pretraining.NO_VALIDATION))
        hashes[name] = (hash_weights(trainer.objective), hash_weights(trainer.average.model))
    assert hashes["resumed"] == hashes["uninterrupted"]


@pytest.mark.slow
def test_run_adds_categories_and_resumes_after_kill(tmp_path):
    write_boxes(tmp_path / "meshes" / "crate")
    start_path = tmp_path / "start"
    save_model(Sketch2Symm(pretraining.SOLID), start_path)
    config = PretrainingConfig(tmp_path / "new" / "model", [tmp_path / "meshes"], start_from=start_path)
    config = replace(config, teacher=start_path, minutes=2, batch_size=16, gigabytes=0.01, validation_samples=60)
    (tmp_path / "config").write_bytes(pickle.dumps(replace(config, licence="MIT")))
    command = [sys.executable, "-m", "support.pretraining", tmp_path / "config"]
    environment = ENVIRONMENT | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        saved_step = process.stdout.readline()
        process.kill()
    assert int(saved_step) == 2
    killed_hash = hash_weights(load_model(config.checkpoint))
    with pytest.raises(CheckpointError, match="differs in --teacher"):
        next(pretrain(replace(config, teacher=None)))

    with pretraining.mock_training_clock():
        first, last = pretrain(config)
    assert (first.step, last.step, last.minutes, last.saved) == (3, 4, 2, True)
    assert {"mesh/cd", "procedural/cd"} <= last.validation.keys() and last.losses["teacher"] > 0
    state, _ = read_tensors(config.run_path / "joint.state.safetensors")
    assert {tensor.item() for name, tensor in state.items() if name.endswith("/step")} == {4}
    assert list((config.run_path / "tensorboard" / "joint").iterdir())
    model = load_model(config.checkpoint)
    assert hash_weights(model) != killed_hash and {"crate", "mug"} <= set(model.category_names)
    assert model.stage1.references[model.category_names.index("crate")].min() < 0.9
    assert read_licence(config.checkpoint) == "MIT" and list(read_calibration_sketches(config.checkpoint)) == ["crate"]

    save_model(model, config.checkpoint)  # The user replaces the output with a file that this run did not write.
    with pytest.raises(OptionError, match="has no run to resume"):
        next(pretrain(config))


def test_grown_model_keeps_image_encoder_and_references():
    source = Sketch2Symm(pretraining.SOLID).eval()
    source.stage1.references.uniform_()
    deeper = replace(source.config.stage2, depth=source.config.stage2.depth + 1)
    grown = grow_model(source, replace(source.config, stage2=deeper)).eval()
    image = torch.rand(2, *source.stage2.inputs["image"])
    assert len(grown.stage2.vit.blocks) == deeper.depth
    torch.testing.assert_close(grown.stage2.encode(image).logits, source.stage2.encode(image).logits)
    torch.testing.assert_close(grown.stage1.references, source.stage1.references)


def test_existing_file_is_not_overwritten(tmp_path):
    (tmp_path / "model").write_text("mine")
    result = CliRunner().invoke(main, ["-o", str(tmp_path / "model")])
    assert result.exit_code == 1 and "--from" in result.output
    assert (tmp_path / "model").read_text() == "mine"
