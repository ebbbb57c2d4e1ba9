import io
import itertools
import multiprocessing
import sys
import threading
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.bundles import CATEGORIES, make_tiny_image, make_tiny_sketch, publish_tiny_bundle
from support.memory import HAS_MALLINFO2, measure_pipeline_growth, measure_resident_megabytes
from support.processes import get_thread_ids

from sketch2symm.runtime import BackendError, Pipeline, Result, SketchError
from sketch2symm.runtime.backends.onnxruntime.cpu import OnnxCpuRunner
from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.sketch import read_sketch

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return publish_tiny_bundle(
        tmp_path_factory.mktemp("bundle"), precisions=("fp32", "fp16", "int8", "int8-qdq")
    ).directory


@pytest.fixture
def pipeline(model):
    with Pipeline(model, backend="cpu", threads=1) as pipeline:
        yield pipeline


def encode_sketch_png(seed):
    """Return the tiny sketch for `seed` as a PNG file."""
    file = io.BytesIO()
    make_tiny_image(seed).save(file, "PNG")
    return file.getvalue()


def test_result_has_documented_arrays_and_scores(pipeline):
    result = pipeline(encode_sketch_png(0))
    assert (result.points.shape, result.points.dtype) == ((2048, 3), np.float32)
    assert (result.image.shape, result.image.dtype) == ((128, 128, 3), np.uint8)
    assert result.image[result.sketch == 255].mean() > result.image[result.sketch == 0].mean() + 50
    assert tuple(result.scores) == CATEGORIES
    assert result.confidence == max(result.scores.values()) == result.scores[result.category]


@pytest.mark.parametrize(("margin", "uncertain"), [(0.01, True), (0, False)])
def test_uncertain_compares_top_score_with_manifest_threshold(pipeline, margin, uncertain):
    manifest = replace(pipeline.bundle.manifest, uncertain_below=pipeline(encode_sketch_png(0)).confidence + margin)
    pipeline.bundle = replace(pipeline.bundle, manifest=manifest)
    assert pipeline(encode_sketch_png(0)).uncertain == uncertain


def test_category_conditions_model(pipeline):
    predicted, overridden = pipeline(encode_sketch_png(0)), pipeline(encode_sketch_png(0), category="lamp")
    assert overridden.category == "lamp" != predicted.category
    assert np.abs(overridden.points - predicted.points).max() > 0.005
    with pytest.raises(OptionError, match=r"'dog'.*airplane, bench"):
        pipeline(encode_sketch_png(0), category="dog")


@pytest.mark.parametrize("precision", ["fp16", "int8", "int8-qdq"])
def test_each_precision_runs_its_own_graphs(model, pipeline, precision):
    with Pipeline(model, backend="cpu", precision=precision) as other:
        assert other.precision == precision
        assert 0 < np.abs(other(encode_sketch_png(0)).points - pipeline(encode_sketch_png(0)).points).max() < 0.005


@pytest.mark.parametrize("settings", [{"backend": "gpu"}, {"threads": 0}, {"precision": "fp8"}, {"device": "cuda"}])
def test_invalid_arguments_are_rejected(model, settings):
    with pytest.raises(OptionError):
        Pipeline(model, **settings)


def test_infer_rejects_non_uint8_sketch(pipeline):
    with pytest.raises(SketchError, match="uint8"):
        pipeline.infer(make_tiny_sketch() / 255)


def test_non_finite_output_raises(pipeline, monkeypatch):
    monkeypatch.setattr(
        OnnxCpuRunner, "run", lambda *_: {"points": np.full((1, 2048, 3), np.nan), "scores": np.zeros((1, 13))}
    )
    with pytest.raises(BackendError, match="not finite"):
        pipeline(encode_sketch_png(0))


def test_results_do_not_share_buffers(pipeline):
    first = pipeline(encode_sketch_png(0))
    points, image = first.points.copy(), first.image
    pipeline(encode_sketch_png(1)).points[:] = 0
    pipeline(encode_sketch_png(0)).points[:] = 0
    pipeline.close()
    assert_array_equal(first.points, points)
    assert_array_equal(first.image, image)


@pytest.mark.parametrize(("call_count", "png_interval"), [(400, 1), pytest.param(10_000, 7, marks=pytest.mark.slow)])
def test_concurrent_calls_return_their_own_results(model, call_count, png_interval):
    """Every `png_interval`-th call preprocesses its PNG file. The others skip that, and so overlap in the backend."""
    with Pipeline(model, backend="cpu", threads=2) as pipeline, ThreadPoolExecutor(8) as pool:
        cases = [(encode_sketch_png(seed), category) for seed in range(8) for category in (None, "lamp")]
        preprocessed = [read_sketch(png, pipeline.input_size) for png, _ in cases]
        expected = [pipeline(png, category=category).points for png, category in cases]
        assert len({points.tobytes() for points in expected}) == 16

        def is_result_correct(call_index):
            case_index = call_index % 16
            png, category = cases[case_index]
            if call_index % png_interval:
                result = pipeline.infer(preprocessed[case_index], category=category)
            else:
                result = pipeline(png, category=category)
            return np.array_equal(result.points, expected[case_index])

        assert sum(pool.map(is_result_correct, range(call_count))) == call_count


@linux_only
def test_memory_does_not_grow(pipeline):
    """Keeping only each call's points would add 12 MB."""
    sketch = encode_sketch_png(0)
    for _ in range(50):
        pipeline(sketch)
    before = measure_resident_megabytes()
    for _ in range(500):
        pipeline(sketch)
    assert measure_resident_megabytes() - before < 3


@linux_only
@pytest.mark.slow
def test_memory_does_not_grow_over_100_000_inferences(tmp_path):
    with Pipeline(publish_tiny_bundle(tmp_path, size=32).directory, backend="cpu", threads=1) as pipeline:
        sketch = make_tiny_sketch(size=32)
        for _ in range(50):
            pipeline.infer(sketch)
        before = measure_resident_megabytes()
        for _ in range(100_000):
            pipeline.infer(sketch)
        assert measure_resident_megabytes() - before < 3


@pytest.mark.skipif(not HAS_MALLINFO2, reason="needs glibc 2.33 or later")
@pytest.mark.slow
def test_call_with_preprocessing_leaks_under_30_bytes(model, monkeypatch):
    """That is 3 MB in 100,000 calls. Counting allocations resolves it in fewer calls than resident memory does."""
    call_count = 2000
    monkeypatch.setenv("PYTHONMALLOC", "malloc")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        future = pool.submit(measure_pipeline_growth, model, encode_sketch_png(0), call_count)
        allocated_bytes, resident_megabytes = future.result()
    assert allocated_bytes < 30 * call_count
    assert resident_megabytes < 3  # One page for each call, mapped without `malloc`, would add 8 MB.


@linux_only
def test_threads_are_idle_between_calls_and_exit_on_close(model, capfd):
    before = get_thread_ids()
    pipeline = Pipeline(model, backend="cpu", threads=2)
    workers = get_thread_ids() - before
    pipeline(encode_sketch_png(0))
    cpu_time = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - cpu_time < 0.01
    pipeline.close()
    assert workers and not workers & get_thread_ids()
    assert capfd.readouterr() == ("", "")


def test_close_waits_for_running_call_and_rejects_later_calls(pipeline, monkeypatch):
    entered, release, run = threading.Event(), threading.Event(), OnnxCpuRunner.run

    def run_when_released(*arguments):
        entered.set()
        release.wait(30)
        return run(*arguments)

    monkeypatch.setattr(OnnxCpuRunner, "run", run_when_released)
    with ThreadPoolExecutor(2) as pool:
        call = pool.submit(pipeline, encode_sketch_png(0))
        entered.wait(30)
        closing = pool.submit(pipeline.close)
        time.sleep(0.05)
        assert not closing.done()
        release.set()
    assert call.result().points.shape == (2048, 3)
    with pytest.raises(BackendError, match="closed"):
        pipeline(encode_sketch_png(0))


def test_batch_keeps_order_and_isolates_invalid_sketches(model):
    sketches = [
        encode_sketch_png(0),
        b"not an image",
        *map(encode_sketch_png, range(1, 12)),
        np.full((64, 64), 255, np.uint8),
    ]
    with Pipeline(model, backend="cpu", threads=2) as pipeline:
        results = list(pipeline.batch(sketches, category="car", return_errors=True))
        assert [index for index, result in enumerate(results) if isinstance(result, SketchError)] == [1, 13]
        for index in (0, *range(2, 13)):
            assert_allclose(results[index].points, pipeline(sketches[index], category="car").points, atol=1e-6)
        raising_batch = pipeline.batch(sketches)
        assert isinstance(next(raising_batch), Result)
        with pytest.raises(SketchError):
            next(raising_batch)


def test_batch_bounds_read_ahead_and_joins_threads(pipeline):
    read_counter, threads, sketch = itertools.count(), threading.active_count(), encode_sketch_png(0)
    results = pipeline.batch((sketch for _ in read_counter), workers=2)
    assert len(list(itertools.islice(results, 20))) == 20
    assert next(read_counter) <= 28
    results.close()
    assert threading.active_count() == threads


def test_batch_reads_reused_buffer_before_next_item(pipeline):
    def generate_frames():
        frame = np.empty((128, 128), np.uint8)
        for seed in range(10):
            frame[:] = make_tiny_image(seed)
            yield frame

    for seed, result in enumerate(pipeline.batch(generate_frames(), workers=2)):
        assert_array_equal(result.points, pipeline(encode_sketch_png(seed)).points)


def test_pipeline_survives_export_into_its_directory(tmp_path):
    with Pipeline(publish_tiny_bundle(tmp_path).directory, backend="cpu", threads=2) as pipeline:
        expected = pipeline(encode_sketch_png(0)).points
        publish_tiny_bundle(tmp_path, seed=1)
        assert_array_equal(next(pipeline.batch([encode_sketch_png(0)])).points, expected)


def test_batch_rejects_single_path(pipeline):
    with pytest.raises(OptionError, match="many sketches"):
        pipeline.batch("chair.png")


def test_rotate_applies_to_call_and_batch(pipeline):
    rotated = np.rot90(np.asarray(make_tiny_image(0)))
    for result in (pipeline(rotated, rotate=90), *pipeline.batch([rotated], rotate=90)):
        assert_array_equal(result.points, pipeline(encode_sketch_png(0)).points)


def test_map_runs_on_workers_in_order_and_releases_results(pipeline):
    result_references = []

    def infer_seed(seed):
        result = pipeline(encode_sketch_png(seed % 8))
        result_references.append(weakref.ref(result))
        return threading.current_thread(), seed, result

    for expected, (thread, seed, _) in enumerate(pipeline.map(infer_seed, range(60), workers=2)):
        assert seed == expected and thread is not threading.current_thread()
        assert sum(result() is not None for result in result_references.copy()) <= 11
