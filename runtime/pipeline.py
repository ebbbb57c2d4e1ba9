"""The inference pipeline: a sketch in, a `Result` out."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np

from sketch2symm.runtime.backends.dynamic_batching import MAX_DYNAMIC_BATCH_SIZE
from sketch2symm.runtime.backends.selection import select_backend
from sketch2symm.runtime.batching import BatchInference, Categories, encode_inputs
from sketch2symm.runtime.bundle import Bundle, Tensors
from sketch2symm.runtime.cpu_info import count_usable_cores
from sketch2symm.runtime.dlpack import SupportsDLPack
from sketch2symm.runtime.errors import BackendError, BundleError, OptionError, SketchError
from sketch2symm.runtime.lazy_stages import LazyStageRunner
from sketch2symm.runtime.options import check_choice
from sketch2symm.runtime.parallel import create_batch_executor, is_batch_worker, map_ordered
from sketch2symm.runtime.result import Result
from sketch2symm.runtime.sketch import Sketch, SketchSource, read_sketch
from sketch2symm.runtime.sketch.pixels import convert_tensor
from sketch2symm.runtime.sketch.stacks import is_sketch_stack

if TYPE_CHECKING:
    from sketch2symm.runtime.output.scene import Scene
    from sketch2symm.runtime.sketch.page import PageSketch

T = TypeVar("T")
U = TypeVar("U")

# Each worker may keep a decoded photo in memory, and beyond a few they mostly wait for the interpreter lock.
_MAX_WORKERS = 8
_WARMUP_RUNS = 2  # The first run plans the memory, and the second allocates it.
_STACK_HINT = "pass a stack of preprocessed sketches to infer_batch"


class Pipeline:
    """A loaded, warmed-up model. Any number of threads may call it at once."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        *,
        backend: str = "auto",
        device: int | None = None,
        threads: int | None = None,
        precision: str | None = None,
    ) -> None:
        """Load the bundle in the directory `model`, by default the shipped one, on `backend`.

        `device` is a GPU index, `threads` the CPU threads of one call, and `precision` selects the bundle's graphs.
        """
        while True:
            self.bundle = Bundle.open(model)
            self.bundle.preload_on_demand_graphs()
            try:
                self._backend, self.backend_reason = select_backend(
                    self.bundle, backend, device=device, threads=threads, precision=precision
                )
                break
            except BundleError:
                if not self.bundle.is_replaced:  # Otherwise a concurrent export removed the graphs: load the new ones.
                    raise
        manifest = self.bundle.manifest
        self.categories = manifest.categories
        self.input_size = manifest.input_size
        self.makes_solids = bool(manifest.on_demand_stages)
        self.backend = self._backend.name
        self.precision = self._backend.precision
        self._worker_count = min(threads or count_usable_cores(), _MAX_WORKERS)
        self._batch_inference = BatchInference(manifest, self._backend, self._worker_count)
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise

    def __call__(self, sketch: SketchSource, *, category: str | None = None, rotate: float = 0) -> Result:
        """Preprocess and infer `sketch`: a path, bytes, a file object, a PIL image, an array or strokes.

        `category` overrides the predicted one, and `rotate` first rotates the sketch clockwise by that many degrees.
        """
        if is_sketch_stack(sketch, self.input_size):
            raise SketchError(f"the array contains several sketches, not one image; {_STACK_HINT}")
        return self._infer_sketch(read_sketch(sketch, self.input_size, rotate), category)

    def infer(self, cleaned: Sketch | np.ndarray | SupportsDLPack, *, category: str | None = None) -> Result:
        """Infer `cleaned`, a preprocessed sketch: what `read_sketch` returned, or its uint8 (S, S) pixels, ink 255.

        The pixels may be an array or a tensor. `category` overrides the predicted one.
        """
        if not isinstance(cleaned, Sketch):
            half_size = self.input_size / 2
            to_pixels = np.array([[half_size, 0, half_size], [0, half_size, half_size], [0, 0, 1]])
            cleaned = Sketch(np.asarray(convert_tensor(cleaned)), to_pixels, None)
        pixels = cleaned.pixels
        expected_shape = (self.input_size, self.input_size)
        if pixels.dtype != np.uint8 or pixels.shape != expected_shape:
            message = f"a preprocessed sketch is uint8 {expected_shape}, not {pixels.dtype} {pixels.shape}"
            raise SketchError(f"{message}; {_STACK_HINT}" if pixels.shape[1:] == expected_shape else message)
        return self._infer_sketch(replace(cleaned, pixels=pixels.copy()), category)

    def infer_batch(
        self, sketches: SupportsDLPack, category: Categories = None, outputs: Iterable[str] = ("points",)
    ) -> dict[str, Any]:
        """Infer `sketches`, a uint8 (N, S, S) DLPack tensor of preprocessed sketches on the host or the pipeline's GPU.

        `category` is one for all sketches, or one for each; None uses the predicted one. Returns a new float32 tensor
        (N, ...) for each name in `outputs`, on the device of `sketches`: a NumPy array, or a `DeviceTensor`. The work
        is ordered after that on the caller's current CUDA stream, and is complete when the call returns.
        """
        return self._batch_inference.run(sketches, category, outputs)

    @overload
    def batch(
        self,
        sketches: Iterable[SketchSource],
        *,
        category: str | None = ...,
        rotate: float = ...,
        workers: int | None = ...,
        return_errors: Literal[False] = ...,
    ) -> Iterator[Result]: ...

    @overload
    def batch(
        self,
        sketches: Iterable[SketchSource],
        *,
        category: str | None = ...,
        rotate: float = ...,
        workers: int | None = ...,
        return_errors: Literal[True],
    ) -> Iterator[Result | SketchError]: ...

    def batch(
        self,
        sketches: Iterable[SketchSource],
        *,
        category: str | None = None,
        rotate: float = 0,
        workers: int | None = None,
        return_errors: bool = False,
    ) -> Iterator[Result | SketchError]:
        """Yield a result for each of `sketches`, in order, from `workers` threads and with bounded read-ahead.

        `category` and `rotate` apply to every sketch. An invalid sketch raises SketchError when its result is due;
        with `return_errors` the error is yielded instead.
        """
        if isinstance(sketches, str | bytes | os.PathLike):
            raise OptionError("batch takes many sketches, such as a list of paths; call the pipeline itself with one")
        if category is not None:  # An unknown category is rejected before the first result is requested.
            check_choice("category", category, self.categories)

        def read_source(source: SketchSource | Sketch | SketchError) -> Sketch | SketchError:
            if isinstance(source, Sketch | SketchError):
                return source
            try:
                return read_sketch(source, self.input_size, rotate)
            except SketchError as error:
                # The original's traceback would keep the decoded image alive as long as the caller keeps the error.
                return type(error)(*error.args) if return_errors else error

        def convert_source(source: SketchSource | Sketch | SketchError) -> Result | SketchError:
            sketch = read_source(source)
            return self._infer_sketch(sketch, category) if isinstance(sketch, Sketch) else sketch

        # The caller may refill a buffer or close a file once the next item is requested, so those are read here.
        immutable_sources = (
            source if isinstance(source, str | bytes | os.PathLike) else read_source(source) for source in sketches
        )
        if self._backend.get_max_batch_size(self.bundle.manifest.eager_stages) > 1:
            results = self._infer_in_batches(self.map(read_source, immutable_sources, workers=workers), category)
        else:
            results = self.map(convert_source, immutable_sources, workers=workers)
        return results if return_errors else _raise_errors(results)

    def split_page(self, page: SketchSource, *, rotate: float = 0) -> list["PageSketch"]:
        """Return a preprocessed sketch for each drawing on `page`, in reading order, each with its `bounds`.

        Pass each to `infer`. `rotate` first rotates the drawings clockwise by that many degrees.
        """
        from sketch2symm.runtime.sketch.page import split_page

        return split_page(page, self.input_size, rotate)

    def infer_scene(self, page: SketchSource, *, category: str | None = None, rotate: float = 0) -> "Scene":
        """Infer every drawing on `page`, as a scene whose layout follows it. `category` and `rotate` apply to all."""
        from sketch2symm.runtime.scene_inference import infer_page_scene

        return infer_page_scene(self, self.split_page(page, rotate=rotate), category, rotate)

    def compose_scene(
        self,
        sketches: Iterable[SketchSource] | Mapping[str, SketchSource],
        *,
        category: str | None = None,
        rotate: float = 0,
    ) -> "Scene":
        """Infer `sketches`, a list or a mapping by name, as a scene in rows. `category` and `rotate` apply to all."""
        from sketch2symm.runtime.scene_inference import infer_collection_scene

        return infer_collection_scene(self, sketches, category, rotate)

    def map(
        self, function: Callable[[T], U], items: Iterable[T], *, workers: int | None = None
    ) -> Generator[U, None, None]:
        """Yield `function(item)` for each of `items`, in order, from `workers` threads and with bounded read-ahead.

        Use it to parallelize the work that follows inference, as in `lambda path: pipeline(path).encode("stl")`.
        """
        if workers is not None and workers < 1:
            raise OptionError(f"workers must be at least 1, not {workers}")
        worker_count = workers or self._worker_count
        return map_ordered(function, items, create_batch_executor(worker_count), worker_count)

    def close(self) -> None:
        """Wait for the calls in progress, then free the model, its threads and its GPU memory."""
        self._backend.close()
        self._batch_inference.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _warm_up(self) -> None:
        """Run the eager stages on zeros, so that the first real call is as fast as later ones."""
        manifest = self.bundle.manifest
        input_shapes = manifest.get_input_shapes(*manifest.eager_stages)
        inputs = {name: np.zeros(shape, np.float32) for name, shape in input_shapes.items()}
        for _ in range(_WARMUP_RUNS):
            self._backend.run(inputs, manifest.eager_stages)

    def _infer_in_batches(
        self, sketches: Generator[Sketch | SketchError, None, None], category: str | None
    ) -> Generator[Result | SketchError, None, None]:
        """Yield results for `sketches` and `category` from GPU batches. An error in `sketches` is yielded as it is."""
        with closing(sketches):
            for group in iter(lambda: list(islice(sketches, MAX_DYNAMIC_BATCH_SIZE)), []):
                samples = [self._encode_sketch(sketch, category) for sketch in group if isinstance(sketch, Sketch)]
                outputs = self._backend.run_samples(samples, self.bundle.manifest.eager_stages)
                tensors = zip(samples, outputs, strict=True)
                for sketch in group:
                    yield (
                        self._create_result(sketch, category, *next(tensors)) if isinstance(sketch, Sketch) else sketch
                    )

    def _encode_sketch(self, sketch: Sketch, category: str | None) -> Tensors:
        """Return the model's inputs for `sketch` and `category`, at batch size 1."""
        return encode_inputs(sketch.pixels[None], [category], self.categories)

    def _infer_sketch(self, sketch: Sketch, category: str | None) -> Result:
        """Run the eager stages on the preprocessed `sketch`, conditioned on `category` unless that is None."""
        inputs = self._encode_sketch(sketch, category)
        outputs = self._backend.run(inputs, self.bundle.manifest.eager_stages, in_batch=is_batch_worker())
        return self._create_result(sketch, category, inputs, outputs)

    def _create_result(self, sketch: Sketch, category: str | None, inputs: Tensors, outputs: Tensors) -> Result:
        """Create the result for `sketch` and `category` from the eager stages' `inputs` and `outputs`."""
        manifest = self.bundle.manifest
        if not (np.isfinite(outputs["points"]).all() and np.isfinite(outputs["scores"]).all()):
            raise BackendError(f"the model's output is not finite in {self.precision}; try another precision")
        scores = dict(zip(self.categories, outputs["scores"][0].tolist(), strict=True))
        top_category = self.categories[outputs["scores"].argmax()]
        is_low_score = scores[top_category] < manifest.uncertain_below
        stage3 = LazyStageRunner(self.bundle, inputs | outputs, self._backend) if manifest.on_demand_stages else None
        return Result(
            outputs={name: array[0] for name, array in outputs.items()},
            category=category or top_category,
            scores=scores,
            sketch=sketch.pixels,
            uncertain=top_category == "other" or is_low_score or sketch.doubt is not None,
            stage3=stage3,
            to_picture=sketch.to_picture,
            doubt=sketch.doubt,
            color_image=sketch.color_image,
        )


def _raise_errors(results: Generator[Result | SketchError, None, None]) -> Iterator[Result]:
    """Yield each of `results` until one is an error, and raise that. Closes `results`."""
    with closing(results):
        for result in results:
            if isinstance(result, SketchError):
                raise result
            yield result
