"""`infer_batch` and real batches, on the CPU and on the simulated GPU."""

import gc
import shutil
import subprocess
import tracemalloc
from importlib import metadata

import numpy as np
import pytest
from support import fake_cuda, fake_tensorrt
from support.batch_contract import (
    EAGER_OUTPUTS,
    FIELD_OUTPUTS,
    ROW_COUNTS,
    assert_matches_single_calls,
    create_batch,
    load_example_sketches,
)
from support.fake_onnx_cuda import provider  # noqa: F401

from sketch2symm.runtime import BackendError, BackendWarning, OptionError, Pipeline, SketchError, dlpack
from sketch2symm.runtime.backends.cuda.transfer import FLAG_NON_FINITE_PTX, SCALE_PIXELS_PTX

pytest.importorskip("onnx")
from support.batched_bundle import SIZE, publish_batched_bundle
from support.bundles import make_tiny_image, make_tiny_sketch, publish_tiny_bundle

SKETCHES = np.stack([make_tiny_sketch(seed, SIZE) for seed in range(7)])


@pytest.fixture(scope="module")
def bundle_directory(tmp_path_factory):
    """Publish the tiny bundle with a batch axis."""
    return publish_batched_bundle(tmp_path_factory.mktemp("bundle")).directory


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """Install the simulated GPU with both TensorRT libraries, and check for leaks afterwards."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    gpu = fake_cuda.install_fakes(monkeypatch)
    fake_tensorrt.install_fakes(monkeypatch, gpu, "tensorrt", "tensorrt-rtx")
    yield gpu
    if gpu.live:
        gc.collect()
    assert (gpu.live, gpu.retain_count, gpu.context_depth) == ({}, 0, 0)


@pytest.fixture(scope="module")
def cpu_pipeline(bundle_directory):
    """Yield a pipeline on the CPU, with two workers."""
    with Pipeline(bundle_directory, backend="cpu", threads=2) as pipeline:
        yield pipeline


@pytest.fixture
def gpu_pipeline(bundle_directory, gpu):
    """Yield a pipeline on the fake TensorRT."""
    with Pipeline(bundle_directory, backend="tensorrt") as pipeline:
        yield pipeline


def read_device_outputs(outputs):
    """Read each of `outputs` through DLPack from the simulated GPU's memory, and return copies."""
    tensors = {name: dlpack.borrow_device_tensor(output, 0) for name, output in outputs.items()}
    return {name: fake_cuda.view_memory(tensor.address, tensor.shape).copy() for name, tensor in tensors.items()}


def assert_batches_match(pipeline, gpu=None):
    """Check `pipeline` at every row count, on host arrays and, if there is a simulated `gpu`, on device tensors."""
    for row_count in ROW_COUNTS:
        pixels, categories = create_batch(SKETCHES, row_count)
        for output_names in (EAGER_OUTPUTS, FIELD_OUTPUTS):
            outputs = pipeline.infer_batch(pixels, categories, output_names)
            assert tuple(outputs) == output_names
            assert_matches_single_calls(pipeline, pixels, categories, outputs)
            last_result = pipeline.infer(pixels[-1], category=categories[-1])
            np.testing.assert_allclose(outputs["points"][-1], last_result.points, atol=1e-5)
            if gpu is not None:
                device_outputs = pipeline.infer_batch(fake_cuda.CallerTensor(gpu, pixels), categories, output_names)
                for name, array in read_device_outputs(device_outputs).items():
                    np.testing.assert_allclose(array, outputs[name], atol=1e-5)


def test_cpu_batch_matches_single_calls(cpu_pipeline):
    assert_batches_match(cpu_pipeline)


@pytest.mark.parametrize("backend", ["cpu", "litert"])
def test_shipped_model_batch_equals_single_calls(backend):
    if backend == "litert":
        pytest.importorskip("ai_edge_litert")
    with Pipeline(backend=backend) as pipeline:
        sketches = load_example_sketches(pipeline.input_size)[:3]
        expected = [pipeline.infer(sketch).points for sketch in sketches]
        np.testing.assert_array_equal(pipeline.infer_batch(sketches)["points"], expected)


@pytest.mark.parametrize(("tensorrt", "library"), [("tensorrt", "pycuda"), ("tensorrt-rtx", "cuda-bindings")])
def test_tensorrt_batch_matches_single_calls(bundle_directory, gpu, monkeypatch, tensorrt, library):
    monkeypatch.setenv("S2S_TENSORRT_LIBRARY", tensorrt)
    monkeypatch.setenv("S2S_CUDA_LIBRARY", library)
    with Pipeline(bundle_directory, backend="tensorrt") as pipeline:
        assert_batches_match(pipeline, gpu)
    assert len(fake_tensorrt.pop_builds(gpu)) == 3  # One engine for each stage serves every batch size.


def test_onnx_runtime_cuda_batch_matches_single_calls(bundle_directory, provider):  # noqa: F811
    with Pipeline(bundle_directory, backend="cuda") as pipeline:
        assert_batches_match(pipeline, provider.gpu)
        uses_graph = {key: runner.uses_graph for key, runner in pipeline._backend.runners.items()}
    assert uses_graph[1, 2] and not uses_graph[(1, 2), 256]


def test_bundle_without_batch_axis_runs_rows_singly(gpu, tmp_path):
    pixels, categories = create_batch(SKETCHES, 3)
    with Pipeline(publish_tiny_bundle(tmp_path / "static", size=SIZE).directory, backend="tensorrt") as pipeline:
        gpu.calls.clear()
        outputs = read_device_outputs(pipeline.infer_batch(fake_cuda.CallerTensor(gpu, pixels), categories))
        assert gpu.calls.count("launch") == 3
        assert_matches_single_calls(pipeline, pixels, categories, outputs)


def test_device_batch_transfers_only_categories_and_one_flag(gpu_pipeline, gpu):
    tensor = fake_cuda.CallerTensor(gpu, SKETCHES)
    gpu_pipeline.infer_batch(tensor)
    gpu.calls.clear()
    points = gpu_pipeline.infer_batch(tensor)["points"]
    work = [call for call in gpu.calls if call not in ("push", "pop", "synchronize", "create memory")]
    category_bytes = 4 * len(SKETCHES) * len(gpu_pipeline.categories)
    assert work[:5] == ["wait for caller", "scale pixels", f"upload {category_bytes} bytes", "launch", "device copy"]
    assert work[5:] == ["upload 4 bytes", "flag non-finite", "download 4 bytes"]
    assert points.__dlpack_device__() == (2, 0) and points.shape == (len(SKETCHES), 2048, 3)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_non_finite_device_result_is_rejected(gpu_pipeline, gpu, monkeypatch, value):
    run_on_device = gpu_pipeline._backend.run_on_device

    def run_with_overflow(row_count, stages, write_inputs, read_outputs):
        """Run the backend, and replace the last coordinate of its `row_count` clouds with `value`."""

        def read_modified_outputs(addresses):
            """Modify the points at `addresses`, and then read the outputs."""
            fake_cuda.view_memory(addresses["points"], (row_count, 2048, 3))[-1, -1, -1] = value
            read_outputs(addresses)

        run_on_device(row_count, stages, write_inputs, read_modified_outputs)

    with monkeypatch.context() as patch:
        patch.setattr(gpu_pipeline._backend, "run_on_device", run_with_overflow)
        with pytest.raises(BackendError, match="points is not finite"):
            gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, SKETCHES), outputs=("scores", "points"))
    outputs = read_device_outputs(gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, SKETCHES)))
    assert np.isfinite(outputs["points"]).all()


def test_strided_device_tensor_matches_host_array(gpu_pipeline, gpu):
    pixels = SKETCHES.transpose(0, 2, 1)
    outputs = read_device_outputs(gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, pixels)))
    np.testing.assert_allclose(outputs["points"], gpu_pipeline.infer_batch(pixels)["points"], atol=1e-6)


def test_device_result_lives_until_its_last_capsule_is_dropped(gpu_pipeline, gpu):
    outputs = gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, SKETCHES[:3]))
    expected = read_device_outputs(outputs)["points"]
    view = dlpack.borrow_device_tensor(outputs.pop("points"), 0)
    assert (dlpack._read_capsule(view.capsule).device_type, view.dtype) == (dlpack.CUDA_DEVICE_TYPE, "float32")
    gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, SKETCHES[3:6]))
    gpu_pipeline.close()
    assert gpu.live == {view.address: "memory"}
    np.testing.assert_array_equal(fake_cuda.view_memory(view.address, view.shape), expected)
    del view
    assert gpu.live == {}


def test_empty_batch_returns_empty_tensors(gpu_pipeline, gpu):
    for sketches in (SKETCHES[:0], fake_cuda.CallerTensor(gpu, SKETCHES[:0])):
        assert gpu_pipeline.infer_batch(sketches)["points"].shape == (0, 2048, 3)


def test_large_batch_allocates_little_beyond_its_outputs(cpu_pipeline):
    pixels = np.broadcast_to(SKETCHES[0], (400, SIZE, SIZE))
    tracemalloc.start()
    try:
        assert cpu_pipeline.infer_batch(pixels, "chair", ["scores"])["scores"].shape == (400, 14)
        assert tracemalloc.get_traced_memory()[1] < 2 * pixels.size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ((SKETCHES[0],), SketchError, r"uint8 \(N, 32, 32\), not uint8 \(32, 32\)"),
        ((SKETCHES / 255,), SketchError, "not float64"),
        ((list(SKETCHES),), SketchError, "not list"),
        ((SKETCHES, ["chair"]), OptionError, "1 entries for 7 sketches"),
        ((SKETCHES, "spaceship"), OptionError, "unknown category"),
        ((SKETCHES, None, ["mesh"]), OptionError, "unknown output 'mesh'"),
        ((SKETCHES, None, []), OptionError, "outputs is empty"),
        (
            (fake_cuda.CallerTensor(None, SKETCHES, device=1),),
            SketchError,
            "on GPU 1, and the pipeline runs on the CPU",
        ),
    ],
)
def test_invalid_arguments_are_rejected(cpu_pipeline, arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        cpu_pipeline.infer_batch(*arguments)


def test_closed_pipeline_rejects_batch(gpu_pipeline, gpu):
    gpu_pipeline.close()
    with pytest.raises(BackendError, match="closed"):
        gpu_pipeline.infer_batch(fake_cuda.CallerTensor(gpu, SKETCHES))


def test_torch_tensors_are_accepted(cpu_pipeline):
    torch = pytest.importorskip("torch")
    expected = cpu_pipeline.infer(SKETCHES[1]).points
    np.testing.assert_array_equal(cpu_pipeline.infer(torch.from_numpy(SKETCHES[1])).points, expected)
    np.testing.assert_array_equal(cpu_pipeline.infer_batch(torch.from_numpy(SKETCHES))["points"][1], expected)


def test_stack_of_sketches_is_not_read_as_color_image():
    with Pipeline(backend="cpu") as pipeline:
        stack = load_example_sketches(pipeline.input_size)[:3]
        for call in (pipeline, pipeline.infer):
            with pytest.raises(SketchError, match="infer_batch"):
                call(stack)
        yellow_on_black = stack[0] * np.uint8([1, 1, 0])[:, None, None]
        for color_image in (yellow_on_black, stack[[0, 0, 0]], 255 - stack):
            assert pipeline(color_image).points.shape == (2048, 3)


def test_batch_method_runs_gpu_batches_and_keeps_errors_in_order(gpu_pipeline, gpu):
    images = [make_tiny_image(seed) for seed in range(20)]
    expected = [gpu_pipeline(image).points for image in images]
    list(gpu_pipeline.batch(images))  # Loads the batch runners.
    gpu.calls.clear()
    results = list(gpu_pipeline.batch([*images[:3], b"not an image", *images[3:19]], return_errors=True))
    assert isinstance(results.pop(3), SketchError) and gpu.calls.count("launch") == 2
    np.testing.assert_allclose([result.points for result in results], expected[:19], atol=1e-5)
    results = gpu_pipeline.batch([images[0], b"not an image"])
    np.testing.assert_allclose(next(results).points, expected[0], atol=1e-5)
    with pytest.raises(SketchError):
        next(results)


def test_batch_method_falls_back_when_batch_runner_does_not_load(gpu_pipeline, gpu):
    images = [make_tiny_image(seed) for seed in range(3)]
    gpu.should_fail = lambda name: name == "create memory"
    with pytest.warns(BackendWarning, match="one sketch at a time"):
        results = list(gpu_pipeline.batch(images))
    np.testing.assert_array_equal(results[2].points, gpu_pipeline(images[2]).points)


@pytest.mark.parametrize(
    ("name", "ptx"),
    [(b"scale_pixels", SCALE_PIXELS_PTX), (b"flag_non_finite", FLAG_NON_FINITE_PTX)],
    ids=["scale", "flag"],
)
def test_kernel_assembles(tmp_path, name, ptx):
    pytest.importorskip("triton")  # PyTorch's compiler, which ships NVIDIA's assembler.
    assembler = shutil.which(metadata.distribution("triton").locate_file("triton/backends/nvidia/bin/ptxas"))
    (tmp_path / "kernel.ptx").write_bytes(ptx)
    subprocess.run([assembler, "-arch=sm_75", "-o", "kernel.cubin", "kernel.ptx"], cwd=tmp_path, check=True)
    assert name in (tmp_path / "kernel.cubin").read_bytes()
