"""With no layer quantized, a converted model must compute the same outputs as ONNX Runtime."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import narrow
from support.graphs import GraphBuilder, generate_random_sketches

from sketch2symm.calibration.graph.execution import run_graphs
from sketch2symm.calibration.graph.ir import Graph
from sketch2symm.calibration.graph.layers import find_quantizable_layers
from sketch2symm.calibration.graph.targets import TARGETS
from sketch2symm.calibration.inputs import create_model_inputs
from sketch2symm.export.tracing import trace_stage
from sketch2symm.training.config import FieldConfig
from sketch2symm.training.networks.hull_fit import HullFit

interpreter = pytest.importorskip("ai_edge_litert.interpreter")
converter = pytest.importorskip("sketch2symm.calibration.litert.converter")

FIELD = FieldConfig(side=16, picture_widths=(8, 8), volume_widths=(16, 16), lifted_width=4, cell_width=4)
CONFIG = replace(narrow.FAST, stage3=FIELD)


def assert_conversion_matches(model, samples, tolerance=2e-5):
    """Assert that `model` converts to within `tolerance` on `samples`, and return ONNX Runtime's results.

    Both XNNPACK and LiteRT's own kernels are checked, since the latter validate shapes more strictly.
    """
    graph = Graph(model)
    expected_results = run_graphs([model], samples)
    content = converter.convert_to_litert(graph, ())
    for resolver in (interpreter.OpResolverType.AUTO, interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        loaded = interpreter.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
        run_signature = loaded.get_signature_runner()
        for expected in expected_results:
            actual = run_signature(**graph.select_inputs(expected))
            assert set(actual) == {output.name for output in graph.outputs}
            for name, tensor in actual.items():
                magnitude = max(1, np.abs(expected[name]).max())
                np.testing.assert_allclose(tensor, expected[name], atol=tolerance * magnitude)
    return expected_results


def create_random_samples(builder):
    """Return one sample with a random tensor for each input of `builder`."""
    return [{name: builder.random(*shape) for name, shape in builder.inputs.items()}]


def trace_lowered_stages(config):
    """Trace each stage of a random model with `config`, and apply the passes that precede LiteRT conversion."""
    model = narrow.build_perturbed_model(config).reparameterize()
    return [TARGETS["int8-litert"].lower_model(trace_stage(stage)) for stage in model.stages.values()]


def create_sketch_samples(config):
    """Return two inputs for a model with `config`, of which the second has a category."""
    return create_model_inputs(generate_random_sketches(2, config.size), len(config.category_names), label_interval=2)


@pytest.fixture(scope="module")
def stage_models():
    """Return the three lowered stages of a narrow model."""
    return trace_lowered_stages(CONFIG)


def test_every_stage_matches_onnx_runtime(stage_models, monkeypatch):
    samples = create_sketch_samples(CONFIG)
    for model in stage_models[:2]:
        samples = assert_conversion_matches(model, samples)
    # The hull fit amplifies rounding: in PyTorch alone, FP32 and FP64 differ by 3e-5.
    assert_conversion_matches(stage_models[2], samples, 2e-4)
    # Without the hull fit, stage 3 meets the default tolerance.
    monkeypatch.setattr(HullFit, "forward", lambda self, sketch, points, camera: camera)
    assert_conversion_matches(trace_lowered_stages(CONFIG)[2], samples)


def test_xnnpack_runs_every_weighted_layer(stage_models):
    for graph in map(Graph, stage_models):
        content = converter.convert_to_litert(graph, find_quantizable_layers(graph))
        loaded = interpreter.Interpreter(model_content=content)
        loaded.allocate_tensors()
        delegated_tensors = set()
        weights = set()
        for operator in loaded._get_ops_details():
            if operator["op_name"] == "DELEGATE":
                delegated_tensors.update(operator["inputs"])
            elif operator["op_name"] in ("CONV_2D", "FULLY_CONNECTED"):
                weights.add(operator["inputs"][1])
        assert weights and weights <= delegated_tensors


def test_field_is_upsampled_by_one_resize_for_each_component(stage_models):
    loaded = interpreter.Interpreter(model_content=converter.convert_to_litert(Graph(stage_models[2]), ()))
    assert [operator["op_name"] for operator in loaded._get_ops_details()].count("RESIZE_BILINEAR") == 4


@given(st.data())
@settings(max_examples=40, deadline=None)
def test_reshape_and_transpose_sequences_preserve_element_order(data):
    lengths = data.draw(st.lists(st.sampled_from([1, 2, 3]), min_size=2, max_size=8))
    builder = GraphBuilder(x=(1, int(np.prod(lengths))))
    tensor = builder.op("Neg", "x")
    for _ in range(data.draw(st.integers(1, 3))):
        shape = data.draw(st.permutations(lengths))
        order = data.draw(st.permutations(range(len(lengths))))
        tensor = builder.op("Transpose", builder.op("Reshape", tensor, np.int64(shape)), perm=order)
    builder.op("Sub", builder.op("Reshape", tensor, np.int64([1, -1])), "x", name="y")
    assert_conversion_matches(builder.model(y=builder.inputs["x"]), create_random_samples(builder))


@pytest.mark.parametrize(
    ("spatial_rank", "channel_count", "kernel_size", "stride", "padding"),
    [
        (2, 1, 8, 4, 2),
        (2, 4, 6, 4, 1),
        (2, 3, 3, 2, 1),
        (2, 8, 3, 2, 1),
        (2, 3, 4, 4, 0),
        (3, 8, 3, 1, 1),
        (3, 8, 2, 2, 0),
    ],
)
def test_convolution_matches_at_borders(spatial_rank, channel_count, kernel_size, stride, padding):
    input_sizes = (8, 12, 16)[:spatial_rank]
    output_sizes = [(size + 2 * padding - kernel_size) // stride + 1 for size in input_sizes]
    builder = GraphBuilder(x=(1, channel_count, *input_sizes))
    weight = builder.random(5, channel_count, *[kernel_size] * spatial_rank)
    attributes = {"strides": [stride] * spatial_rank, "pads": [padding] * 2 * spatial_rank}
    builder.op("Relu", builder.op("Conv", "x", weight, builder.random(5), **attributes), name="y")
    assert_conversion_matches(builder.model(y=(1, 5, *output_sizes)), create_random_samples(builder))


def test_grid_sample_is_zero_outside_feature_map():
    builder = GraphBuilder(maps=(1, 5, 4, 4), grid=(1, 200, 1, 2))
    builder.op("GridSample", "maps", "grid", name="y")
    (expected,) = assert_conversion_matches(builder.model(y=(1, 5, 200, 1)), create_random_samples(builder))
    assert 0.1 < (expected["y"] == 0).mean() < 0.9


def test_unsupported_operator_is_named_in_error():
    builder = GraphBuilder(x=(1, 4))
    builder.op("Tanh", "x", name="y")
    with pytest.raises(converter.UnsupportedOperatorError, match="Tanh"):
        converter.convert_to_litert(Graph(builder.model(y=(1, 4))), ())
