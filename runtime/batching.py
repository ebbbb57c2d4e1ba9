"""Inference on a stack of sketches of any length, in chunks, on the host or on the GPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from sketch2symm.runtime import dlpack
from sketch2symm.runtime.backends.lifecycle import Backend
from sketch2symm.runtime.bundle import Tensors
from sketch2symm.runtime.bundle.manifest import Manifest, Shapes, resize_batch
from sketch2symm.runtime.dlpack import DeviceTensor, SupportsDLPack
from sketch2symm.runtime.errors import BackendError, OptionError, SketchError
from sketch2symm.runtime.options import check_choice
from sketch2symm.runtime.parallel import create_batch_executor, is_batch_worker, map_ordered

if TYPE_CHECKING:
    from sketch2symm.runtime.backends.cuda.transfer import TransferStream

Categories = str | Sequence[str | None] | None


def split_rows(row_count: int, chunk_size: int) -> Iterator[range]:
    """Yield consecutive ranges of at most `chunk_size` rows that cover `row_count` rows."""
    for start in range(0, row_count, chunk_size):
        yield range(start, min(start + chunk_size, row_count))


def encode_categories(categories: Sequence[str | None], names: Sequence[str]) -> np.ndarray:
    """Return the one-hot float32 (N, C) rows of `categories` among `names`, with zeros for None."""
    one_hot = np.zeros((len(categories), len(names)), np.float32)
    for row, category in enumerate(categories):
        if category is not None:
            check_choice("category", category, names)
            one_hot[row, names.index(category)] = 1
    return one_hot


def encode_inputs(pixels: np.ndarray, categories: Sequence[str | None], names: Sequence[str]) -> Tensors:
    """Return the model's inputs for the uint8 `pixels` (N, S, S), and their `categories` among `names`."""
    ink = np.divide(pixels[:, None], 255, dtype=np.float32, order="C")
    return {"sketch": ink, "category": encode_categories(categories, names)}


class BatchInference:
    """Runs stacks of sketches through the model of `manifest` on `backend`. A CPU backend uses `worker_count` cores."""

    def __init__(self, manifest: Manifest, backend: Backend, worker_count: int = 1) -> None:
        self._manifest = manifest
        self._backend = backend
        self._worker_count = worker_count
        self._transfer: TransferStream | None = None

    def run(self, sketches: SupportsDLPack, category: Categories, output_names: Iterable[str]) -> dict[str, Any]:
        """Compute `output_names` for `sketches` and `category`, as `Pipeline.infer_batch` describes."""
        self._backend.check_usable()
        stages, shapes = self._select_outputs(output_names)
        device = dlpack.get_gpu_index(sketches)
        if device is None:
            return self._run_on_host(dlpack.view_host_tensor(sketches), category, stages, shapes)
        if device != self._backend.device:
            location = "the CPU" if self._backend.device is None else f"GPU {self._backend.device}"
            raise SketchError(
                f"the sketches are on GPU {device}, and the pipeline runs on {location}; "
                f"move them to the CPU, or open the pipeline with device={device}"
            )
        return self._run_on_device(sketches, device, category, stages, shapes)

    def close(self) -> None:
        """Drop the CUDA stream, which is destroyed when the last call that uses it returns."""
        self._transfer = None

    def _select_outputs(self, output_names: Iterable[str]) -> tuple[tuple[int, ...], Shapes]:
        """Return the stages that compute `output_names`, and those outputs' shapes at batch size 1."""
        manifest = self._manifest
        names = [output_names] if isinstance(output_names, str) else list(output_names)
        all_shapes = manifest.get_output_shapes(*manifest.stages)
        if not names:
            raise OptionError(f"outputs is empty; name some of {', '.join(all_shapes)}")
        for name in names:
            check_choice("output", name, all_shapes)
        stages = manifest.eager_stages
        if not manifest.get_output_shapes(*stages).keys() >= set(names):
            stages += manifest.on_demand_stages
        return stages, {name: all_shapes[name] for name in names}

    def _check_inputs(self, dtype: str, shape: tuple[int, ...], category: Categories) -> Sequence[str | None]:
        """Check the `dtype` and `shape` of the sketches, and return the validated `category` of each."""
        size = self._manifest.input_size
        if dtype != "uint8" or shape[1:] != (size, size):
            raise SketchError(f"a batch of preprocessed sketches is uint8 (N, {size}, {size}), not {dtype} {shape}")
        is_shared = isinstance(category, str) or not isinstance(category, Iterable)
        categories: list[Any] = [category] if is_shared else list(category)  # type: ignore[arg-type]
        for name in categories:
            if name is not None:
                check_choice("category", name, self._manifest.categories)
        if is_shared:
            return categories * shape[0]
        if len(categories) != shape[0]:
            raise OptionError(f"category has {len(categories)} entries for {shape[0]} sketches; give one, or one each")
        return categories

    def _run_on_host(self, pixels: np.ndarray, category: Categories, stages: Sequence[int], shapes: Shapes) -> Tensors:
        """Run `stages` on the host array `pixels` and `category`, and return the outputs in `shapes` as arrays."""
        categories = self._check_inputs(pixels.dtype.name, pixels.shape, category)
        results = {name: np.empty(shape, np.float32) for name, shape in resize_batch(shapes, len(pixels)).items()}

        def run_chunk(chunk: range) -> None:
            """Compute the rows in `chunk`, and store them in `results`."""
            rows = slice(chunk.start, chunk.stop)
            inputs = encode_inputs(pixels[rows], categories[rows], self._manifest.categories)
            outputs = self._run_stages(inputs, stages)
            for name, array in results.items():
                if not np.isfinite(outputs[name]).all():
                    raise self._create_non_finite_error(name)
                array[rows] = outputs[name]

        for _ in self._map_chunks(run_chunk, len(pixels), stages):
            pass
        return results

    def _create_non_finite_error(self, output_name: str) -> BackendError:
        """Return the error for a NaN or an infinite value in the output `output_name`."""
        precision = self._backend.precision
        return BackendError(f"the model's {output_name} is not finite in {precision}; try another precision")

    def _map_chunks(self, function: Callable[[range], None], row_count: int, stages: Sequence[int]) -> Iterator[None]:
        """Apply `function` to each chunk of `row_count` rows for `stages`: in turn on a GPU, in parallel on a CPU."""
        chunks = split_rows(row_count, self._backend.get_max_batch_size(stages))
        worker_count = min(self._worker_count, row_count)
        if self._backend.device is not None or worker_count <= 1 or is_batch_worker():
            return map(function, chunks)
        return map_ordered(function, chunks, create_batch_executor(worker_count), worker_count)

    def _run_stages(self, inputs: Tensors, stages: Sequence[int]) -> Tensors:
        """Run the eager stages on the host arrays `inputs`, and then any others of `stages`."""
        is_single = len(inputs["sketch"]) == 1
        run = partial(self._backend.run, in_batch=is_batch_worker()) if is_single else self._backend.run_rows
        eager_stages = self._manifest.eager_stages
        outputs = run(inputs, eager_stages)
        if len(stages) > len(eager_stages):
            outputs |= run(inputs | outputs, stages[len(eager_stages) :])
        return outputs

    def _run_on_device(
        self, sketches: SupportsDLPack, device: int, category: Categories, stages: Sequence[int], shapes: Shapes
    ) -> dict[str, DeviceTensor]:
        """Run `stages` on `category` and on `sketches` on GPU `device`, and return the outputs in `shapes` there."""
        from sketch2symm.runtime.backends.cuda.transfer import TransferStream

        transfer = self._transfer = self._transfer or TransferStream(device)
        with transfer.make_current():
            pixels = dlpack.borrow_device_tensor(sketches, transfer.handle)
            categories = self._check_inputs(pixels.dtype, pixels.shape, category)
            row_count = pixels.shape[0]
            results = {name: transfer.allocate_tensor(shape) for name, shape in resize_batch(shapes, row_count).items()}

        def write_inputs(rows: range, addresses: Mapping[str, int]) -> None:
            """Write `rows` of the inputs to the runner's `addresses`. Padding rows keep their earlier values."""
            one_hot = encode_categories(categories[rows.start : rows.stop], self._manifest.categories)
            with transfer.run_and_wait():
                transfer.enqueue_pixel_scaling(addresses["sketch"], pixels, rows)
                transfer.enqueue_upload(addresses["category"], one_hot)

        def read_outputs(rows: range, addresses: Mapping[str, int]) -> None:
            """Copy the outputs at the runner's `addresses` to `rows` of `results`."""
            with transfer.run_and_wait():
                for name, tensor in results.items():
                    transfer.enqueue_rows_copy(tensor, rows, addresses[name])

        for rows in split_rows(row_count, self._backend.get_max_batch_size(stages)):
            self._backend.run_on_device(len(rows), stages, partial(write_inputs, rows), partial(read_outputs, rows))
        for name, tensor in results.items():
            if not transfer.is_finite(tensor):
                raise self._create_non_finite_error(name)
        return results
