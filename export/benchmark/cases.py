"""The benchmark cases: how each one is created, and what it requires. A case is one row of the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from sketch2symm.export.benchmark.workload import Runner, Workload
from sketch2symm.runtime.backends.cuda import driver
from sketch2symm.runtime.backends.libraries import CUDA_LIBRARIES, TENSORRT_LIBRARIES
from sketch2symm.runtime.backends.registry import has_onnx_cuda
from sketch2symm.runtime.bundle import Bundle
from sketch2symm.runtime.bundle.precisions import LITERT_PRECISION

BATCH_SIZE = 256  # of the cases in the tables "batch" and "batch-field"


@dataclass(frozen=True)
class BenchmarkCase:
    """One way to run the model, or a reference workload."""

    name: str
    factory: str  # The "module.function" that creates the runner. Only the case's own process imports it.
    requirements: tuple[str, ...] = ()  # Module names, and "gpu", "cuda", "tensorrt" and "onnxruntime-gpu".
    arguments: dict[str, Any] = field(default_factory=dict)  # Keyword arguments of the factory.
    bundle_precisions: tuple[str, ...] = ()  # The bundle's graphs that the case may run.
    baseline_onnx: str | None = None  # The variant of the unoptimized ONNX export that the case runs.
    script_precision: str | None = None  # The precision of the script baseline's graphs, if the case runs them.
    table: str = "networks"
    needs_stage3: bool = False
    sets_threads: bool = True  # If false, the runtime selects the thread count, as it does for a user.
    is_default: bool = True  # If false, the case runs only if `--row` names it.

    def select_thread_counts(self, thread_counts: Sequence[int]) -> Sequence[int | None]:
        """Return those of `thread_counts` to time the case with. A single count applies to every case."""
        if "gpu" in self.requirements or len(thread_counts) == 1:
            return thread_counts[:1]
        return thread_counts if self.sets_threads else [None]

    def create_runner(self, workload: Workload) -> Runner:
        """Import the factory, and call it on `workload`."""
        module_name, function_name = self.factory.split(".")
        module = import_module(f"{__package__}.{module_name}")
        return getattr(module, function_name)(workload, **self.arguments)

    def get_unsupported_reason(self) -> str | None:
        """Return why this machine cannot run the case, or None if it can."""
        for requirement in self.requirements:
            if requirement == "gpu":
                if not driver.count_gpus():
                    return "no NVIDIA GPU"
            elif requirement in ("cuda", "tensorrt"):
                libraries = CUDA_LIBRARIES if requirement == "cuda" else TENSORRT_LIBRARIES
                if not libraries.list_installed():
                    return f"{' or '.join(libraries.modules)} is not installed"
            elif requirement == "onnxruntime-gpu":
                if not has_onnx_cuda(Bundle.open()):
                    return "onnxruntime-gpu is not installed"
            elif find_spec(requirement) is None:
                return f"{requirement} is not installed"
        return None


def _create_backend_case(
    backend: str, precision: str, *requirements: str, graph_precision: str | None = None
) -> BenchmarkCase:
    """Create the case for `backend` in `precision`, which runs the graphs `graph_precision` if those differ."""
    return BenchmarkCase(
        f"s2s-{backend}-{precision}",
        "onnx_cases.create_backend_runner",
        requirements,
        arguments={"backend": backend, "precision": precision},
        bundle_precisions=(graph_precision or precision,),
    )


def _create_default_backend_case(name: str, factory: str, **fields: Any) -> BenchmarkCase:
    """Create the case `name`, whose `factory` lets the runtime select its backend and threads, with other `fields`."""
    precisions = ("int8", LITERT_PRECISION)
    return BenchmarkCase(name, factory, ("onnxruntime",), bundle_precisions=precisions, sets_threads=False, **fields)


def _create_script_case(precision: str) -> BenchmarkCase:
    """Create the case for the script baseline in `precision`."""
    return BenchmarkCase(
        f"script-{precision}",
        "script_cases.create_script_runner",
        ("skimage", *_EXPORT_MODULES),
        {"precision": precision},
        bundle_precisions=("fp32",),
        script_precision=precision,
        table="call",
        needs_stage3=True,
    )


def _create_output_case(output: str, factory: str = "create_file_runner", **arguments: Any) -> BenchmarkCase:
    """Create the case that converts a PNG file to `output`, by calling `factory` with `arguments`."""
    return _create_default_backend_case(
        f"s2s-png-{output}", f"end_to_end_cases.{factory}", arguments=arguments, table="call", needs_stage3=True
    )


def _create_http_case(output: str, format: str, needs_stage3: bool) -> BenchmarkCase:
    """Create the case that posts a PNG file to the server for `output` in `format`, which `needs_stage3` or not."""
    case = _create_default_backend_case(
        f"s2s-http-{output}", "end_to_end_cases.create_http_runner", table="call", needs_stage3=needs_stage3
    )
    return replace(case, requirements=(*case.requirements, "fastapi", "uvicorn"), arguments={"format": format})


def _create_batch_case(case: BenchmarkCase) -> BenchmarkCase:
    """Return a variant of `case` that runs `BATCH_SIZE` sketches in each call."""
    is_chain = case.factory == "gpu_cases.create_chain_runner"  # A batch needs a manifest, which only a bundle has.
    return replace(
        case,
        name=f"{case.name}-batch",
        arguments=case.arguments | {"batch_size": BATCH_SIZE},
        bundle_precisions=("fp16",) if is_chain else case.bundle_precisions,
        baseline_onnx=case.baseline_onnx and f"{case.baseline_onnx}-batch",
        table="batch",
    )


def _create_field_case(case: BenchmarkCase) -> BenchmarkCase:
    """Return a variant of `case` that also runs stage 3."""
    return replace(
        case,
        name=f"{case.name}-field",
        arguments=case.arguments | {"with_field": True},
        baseline_onnx=case.baseline_onnx and f"{case.baseline_onnx}-field",
        table="batch-field" if case.table == "batch" else "field",
        needs_stage3=True,
    )


_EXPORT_MODULES = ("onnx", "onnxruntime")
_CPU_BASELINES = (
    BenchmarkCase("torch-eager", "torch_cases.create_eager_runner"),
    BenchmarkCase("torch-compile", "torch_cases.create_compiled_runner"),
    BenchmarkCase("torch-compile-bf16", "torch_cases.create_compiled_runner", arguments={"bfloat16": True}),
    BenchmarkCase("onnxruntime-plain", "onnx_cases.create_onnxruntime_runner", _EXPORT_MODULES, baseline_onnx="fp32"),
    BenchmarkCase(
        "onnxruntime-int8",
        "onnx_cases.create_onnxruntime_runner",
        _EXPORT_MODULES,
        arguments={"precision": "int8"},
        baseline_onnx="int8",
    ),
    BenchmarkCase(
        "openvino-plain", "onnx_cases.create_openvino_runner", ("openvino", *_EXPORT_MODULES), baseline_onnx="fp32"
    ),
)
_GPU_BASELINES = (
    BenchmarkCase("torch-cuda-fp16", "gpu_cases.create_torch_runner", ("gpu",)),
    BenchmarkCase("torch-cuda-compile", "gpu_cases.create_torch_runner", ("gpu",), {"use_compile": True}),
    BenchmarkCase(
        "onnxruntime-cuda-plain",
        "onnx_cases.create_onnxruntime_cuda_runner",
        ("gpu", "onnxruntime-gpu", "onnx"),
        baseline_onnx="fp32",
    ),
)
_GPU_BACKENDS = (
    BenchmarkCase("s2s-chain-torch-graph", "gpu_cases.create_chain_runner", ("gpu", "cuda"), {"graph": True}),
    _create_backend_case("cuda", "fp16", "gpu", "onnxruntime-gpu"),
    _create_backend_case("tensorrt", "fp16", "gpu", "cuda", "tensorrt"),
)
_BATCH_CASES = tuple(map(_create_batch_case, (*_GPU_BACKENDS, *_GPU_BASELINES)))
_COMMAND_CASE = _create_default_backend_case(
    "s2s-run-mesh", "end_to_end_cases.create_command_runner", table="process", needs_stage3=True
)

BASELINES = tuple(case.name for case in _CPU_BASELINES)
_SCRIPT_CASES = (_create_script_case("fp32"), _create_script_case("int8"))
SCRIPT_BASELINES = tuple(case.name for case in _SCRIPT_CASES)
REFERENCE_WORKLOADS = {"call": "vit-tiny", "process": "import-torch"}  # Case names, by table.
CASES = (
    _create_default_backend_case("s2s", "onnx_cases.create_backend_runner"),
    *_CPU_BASELINES,
    # Measures the gain from reparameterization alone.
    BenchmarkCase("torch-eager-folded", "torch_cases.create_eager_runner", arguments={"fold": True}),
    _create_backend_case("cpu", "fp32", *_EXPORT_MODULES),
    _create_backend_case("cpu", "fp16", "onnxruntime"),
    _create_backend_case("cpu", "int8", "onnxruntime"),
    _create_backend_case("litert", "int8", "ai_edge_litert", graph_precision=LITERT_PRECISION),
    *_GPU_BACKENDS,
    BenchmarkCase("s2s-chain-torch", "gpu_cases.create_chain_runner", ("gpu", "cuda"), {"graph": False}),
    _create_backend_case("tensorrt", "int8", "gpu", "cuda", "tensorrt", *_EXPORT_MODULES, graph_precision="int8-qdq"),
    *_GPU_BASELINES,
    *_BATCH_CASES,
    *map(_create_field_case, (*_GPU_BACKENDS, *_GPU_BASELINES, *_BATCH_CASES)),
    _create_default_backend_case("s2s-png-points", "end_to_end_cases.create_pipeline_runner", table="call"),
    _create_output_case("mesh", "create_pipeline_runner", mesh=True),
    _create_output_case("obj", format="obj"),
    _create_output_case("glb", format="glb", mesh=True),
    _create_output_case("faces-1000", format="obj", faces=1000),
    _create_output_case("texture", format="glb", texture=True, faces=2000),
    _create_output_case("preview", "create_preview_runner"),
    _create_output_case("mjcf-table", format="mjcf", category="table"),
    _create_output_case("mjcf-mug", format="mjcf", category="mug"),
    _create_http_case("points", "ply", needs_stage3=False),
    _create_http_case("obj", "obj", needs_stage3=True),
    *_SCRIPT_CASES,
    BenchmarkCase("torch-png-mesh", "torch_cases.create_mesh_runner", ("skimage",), table="call", needs_stage3=True),
    BenchmarkCase("vit-tiny", "torch_cases.create_vit_tiny_runner", table="call"),
    _COMMAND_CASE,
    replace(_COMMAND_CASE, name="s2s-run-1000", arguments={"sketch_count": 1000}, is_default=False),
    BenchmarkCase("import-torch", "end_to_end_cases.create_torch_import_runner", table="process", sets_threads=False),
)
