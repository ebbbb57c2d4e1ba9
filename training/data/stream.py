"""An endless stream of new samples. Worker processes pass them to the trainer as files, one shard at a time."""

import math
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from sketch2symm.training.data.generator import SampleGenerator
from sketch2symm.training.data.plan import FAITHFUL_FRACTIONS, SampleJob
from sketch2symm.training.data.store import ShapeSample, Source
from sketch2symm.training.data.voxels import voxelize_mesh
from sketch2symm.training.data.workers import open_worker_pool, process_chunk

# The sample types.
SOLIDS = "solids"  # shapes with occupancy targets for stage 3, which cost as much to generate as two more sketches
SHAPES = "shapes"
DRAWINGS = "drawings"  # sketches with no shape
SAMPLES_PER_SHARD = {SOLIDS: 28, SHAPES: 36, DRAWINGS: 48}
SAMPLE_TYPES = tuple(SAMPLES_PER_SHARD)
_VIEWS_PER_SHAPE = 3
_BACKLOG_PER_WORKER = 40  # shards. They accumulate while the training step is compiled.
Shard = dict[str, np.ndarray]  # by "sample type/array name". Sketches, images and cameras have an axis of views.


def _sample_jobs(generator: SampleGenerator, has_shape: bool, count: int, rng: np.random.Generator) -> list[SampleJob]:
    """Sample `count` jobs with `rng`, from those sources of `generator` that match `has_shape`."""
    category_weights = generator.compute_category_weights("train")
    choices: list[tuple[Source, str]] = []
    probabilities = []
    for source, fraction in generator.source_fractions.items():
        if (source in FAITHFUL_FRACTIONS) != has_shape:
            continue
        factors = generator.recipe.focus if source == Source.PROCEDURAL else {}
        total_weight = sum(category_weights[source].values())
        for category, weight in category_weights[source].items():
            choices.append((source, category))
            probabilities.append(factors.get(category, 1) * fraction * weight / total_weight)
    indices = rng.choice(len(choices), count, p=np.array(probabilities) / np.sum(probabilities))
    view_count = _VIEWS_PER_SHAPE if has_shape else 1
    selected = [choices[index] for index in indices]
    return [SampleJob("train", source, category, int(rng.integers(2**31)), view_count) for source, category in selected]


def _build_row(
    sample: ShapeSample, sample_type: str, class_names: Sequence[str], rng: np.random.Generator
) -> dict[str, object]:
    """Extract from `sample` the arrays of `sample_type`, and its index in `class_names`. `rng` samples its surface."""
    row: dict[str, object] = {"classes": class_names.index(sample.category)}
    row["sketches"] = [view.sketch for view in sample.views]
    if sample_type != DRAWINGS:
        row["images"] = [view.image for view in sample.views]
        row["cameras"] = [view.camera for view in sample.views]
        row["clouds"] = sample.cloud
    if sample_type == SOLIDS:
        assert sample.mesh is not None
        row |= voxelize_mesh(sample.mesh, rng, sample.views[0].sketch.shape[0])._asdict()
    return row


def make_shard(
    generator: SampleGenerator,
    class_names: Sequence[str],
    rng: np.random.Generator,
    sample_types: Sequence[str] = SAMPLE_TYPES,
) -> Shard:
    """Generate a shard of `sample_types` with `generator` and `rng`. `class_names` are the model's `category_names`."""
    shard: Shard = {}
    for sample_type in sample_types:
        jobs = _sample_jobs(generator, sample_type != DRAWINGS, SAMPLES_PER_SHARD[sample_type], rng)
        rows = [_build_row(generator.generate_sample(job), sample_type, class_names, rng) for job in jobs]
        shard |= {f"{sample_type}/{name}": np.array([row[name] for row in rows]) for name in rows[0]}
    return shard


def count_sketches(shard: Shard) -> int:
    """Count the sketches of `shard`, over all samples and views."""
    return sum(math.prod(array.shape[:2]) for key, array in shard.items() if key.endswith("/sketches"))


@cache
def _load_generator(path: Path) -> SampleGenerator:
    """Unpickle the generator at `path`, once per worker process."""
    return pickle.loads(path.read_bytes())


def _write_shard(generator_path: Path, class_names: Sequence[str], sample_types: Sequence[str], path: Path) -> None:
    """Write a shard of `sample_types` to `path`, from the generator at `generator_path`, indexed by `class_names`."""
    if generator_path.exists():  # It is deleted when the stream closes, so that the remaining jobs return at once.
        shard = make_shard(_load_generator(generator_path), class_names, np.random.default_rng(), sample_types)
        np.savez(path, **shard)  # type: ignore[arg-type]


class ShardStream:
    """Keeps a fixed number of shards in production or on disk, and orders a new one for each that is read."""

    def __init__(self, pool: Executor, directory: Path, worker_count: int) -> None:
        """Order shard files in `directory` from `pool`, enough to keep its `worker_count` processes busy."""
        self._pool = pool
        self._max_shards_per_read = worker_count
        paths = [directory / f"shard-{index}.npz" for index in range(_BACKLOG_PER_WORKER * worker_count)]
        self._pending_paths = {pool.submit(process_chunk, [path]): path for path in paths}

    def _read_shard(self, future: Future) -> Shard:
        """Read and delete the shard of the completed `future`, or raise its error, and order a replacement."""
        future.result()
        path = self._pending_paths.pop(future)
        with np.load(path) as arrays:
            shard = dict(arrays)
        path.unlink()
        self._pending_paths[self._pool.submit(process_chunk, [path])] = path
        return shard

    def wait_for_shard(self) -> Shard:
        """Read one shard, waiting for it if necessary."""
        completed, _ = wait(self._pending_paths, return_when=FIRST_COMPLETED)
        return self._read_shard(completed.pop())

    def read_ready_shards(self) -> Iterator[Shard]:
        """Read the oldest shards that are ready, at most one per worker. Never waits."""
        completed = [future for future in self._pending_paths if future.done()]
        for future in completed[: self._max_shards_per_read]:
            yield self._read_shard(future)


@contextmanager
def start_shard_workers(
    directory: Path,
    generator: SampleGenerator,
    class_names: Sequence[str],
    worker_count: int,
    sample_types: Sequence[str] = SAMPLE_TYPES,
) -> Iterator[ShardStream]:
    """Generate `sample_types` with `generator` in `worker_count` processes, through files in `directory`.

    `class_names` define the class indices.
    """
    # As an argument, `generator` would go through a pipe to one worker after another, which takes seconds for each.
    generator_path = directory / "generator.pickle"
    generator_path.write_bytes(pickle.dumps(generator))
    with open_worker_pool(partial(_write_shard, generator_path, class_names, sample_types), worker_count) as pool:
        try:
            yield ShardStream(pool, directory, worker_count)
        finally:
            generator_path.unlink()
