"""ONNX Runtime, imported with its telemetry disabled, and sessions that are checked against the manifest."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sketch2symm.runtime.bundle import Bundle
from sketch2symm.runtime.bundle.manifest import BATCH_AXIS_NAME, Shapes
from sketch2symm.runtime.errors import BackendError, BundleError, format_single_line

# The only global state that this library sets. The official wheels store a device identifier and upload usage events
# unless this variable is set when they load; their API can only disable some of the events afterwards.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import onnxruntime

    # The CPU and GPU packages share their files, so uninstalling one leaves the other as an empty directory.
    from onnxruntime import InferenceSession, SessionOptions
except ImportError as error:
    raise BackendError(
        f"onnxruntime does not load ({format_single_line(error)}); run pip uninstall -y onnxruntime onnxruntime-gpu, "
        'then pip install onnxruntime, or "onnxruntime-gpu[cuda,cudnn]" for a GPU'
    ) from error

# The variable has no effect if the program imported onnxruntime first, nor on Windows' TraceLogging provider.
if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
    onnxruntime.disable_telemetry_events()


def open_session(
    bundle: Bundle, stage: int, precision: str, options: SessionOptions, providers: Sequence[Any]
) -> InferenceSession:
    """Load the `precision` graph of `stage` with `options` on `providers`, and check its tensors against `bundle`.

    A batch axis is fixed at size 1.
    """
    path = bundle.directory / bundle.get_graph(stage, precision).file
    session = _load_session(bundle.get_graph_source(stage, precision), path, options, providers)
    tensors = [*session.get_inputs(), *session.get_outputs()]
    actual_tensors = {tensor.name: (tensor.type, _get_static_shape(tensor)) for tensor in tensors}
    expected_shapes = bundle.manifest.get_input_shapes(stage) | bundle.manifest.get_output_shapes(stage)
    for name, shape in expected_shapes.items():
        if actual_tensors.get(name) != ("tensor(float)", shape):
            raise BundleError(
                f"{path} should have a float32 tensor {name!r} of shape {shape}, and has {actual_tensors.get(name)}; "
                "run s2s-export again"
            )
    return session


def read_tensor_shapes(path: Path) -> tuple[Shapes, Shapes]:
    """Read the input shapes and the output shapes of the ONNX graph at `path`, as a manifest lists them."""
    options = SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = _load_session(str(path), path, options, ["CPUExecutionProvider"])
    input_shapes = {tensor.name: _get_static_shape(tensor) for tensor in session.get_inputs()}
    output_shapes = {tensor.name: _get_static_shape(tensor) for tensor in session.get_outputs()}
    return input_shapes, output_shapes


def _get_static_shape(tensor: Any) -> tuple[int, ...]:
    """Return the shape of a session's input or output `tensor` at batch size 1."""
    return tuple(1 if length == BATCH_AXIS_NAME else length for length in tensor.shape)


def _load_session(
    source: str | bytes, path: Path, options: SessionOptions, providers: Sequence[Any]
) -> InferenceSession:
    """Load `source`, a file name or its content, with `options` on `providers`. A BundleError names `path`."""
    options.log_severity_level = 4  # Failures are raised as exceptions; the log would print them a second time.
    options.add_free_dimension_override_by_name(BATCH_AXIS_NAME, 1)  # The shape computations become constants.
    try:
        return InferenceSession(source, options, providers=providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base class.
        raise BundleError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load {path} ({format_single_line(error)}); "
            "upgrade onnxruntime, or run s2s-export again"
        ) from error
