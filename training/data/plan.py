"""The plan of a dataset: the recipe, the validation split of the meshes, and the list of jobs."""

import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sketch2symm.training.data.categories import CATEGORIES, get_category_traits
from sketch2symm.training.data.store import DataError, Source

FAITHFUL_FRACTIONS = {Source.PROCEDURAL: 0.45, Source.MESH: 0.7}  # of the sketches, for each source that has shapes
_FULL_WEIGHT_MESH_COUNT = 400  # A category with fewer meshes gets a lower weight, to limit overfitting.
_MIN_GROUPS_FOR_VALIDATION, _LARGE_GROUP_COUNT = 5, 500
Directories = Path | Sequence[Path] | None


@dataclass(frozen=True)
class Recipe:
    """The options of a dataset. The `*_share` fields are relative weights, and None selects the default.

    With `meshes`, procedural shapes and doodles have a default weight of 0.
    """

    samples: int = 50_000
    validation_samples: int | None = None  # in addition; by default a twentieth as many, and at most 2,000
    meshes: Directories = None
    drawings: Directories = None
    procedural_share: float | None = None
    mesh_share: float | None = None
    doodle_share: float | None = None
    drawing_share: float | None = None
    hold_out: float = 0.06  # of each category's groups of meshes; at 0 no drawing is held out either
    deform: bool = True
    sketch_size: int = 128
    image_size: int = 64
    seed: int = 0
    up: str | None = None  # in the mesh files: "+y" by default
    front: str | None = None  # "+z" by default, or "-y" where up is "+z"
    categories: Sequence[str] = ()  # if any, the only ones that get procedural shapes and doodles
    focus: Mapping[str, float] = field(default_factory=dict)  # factors on procedural shapes' weights in a stream
    min_faithful_fraction: float = 0.0  # raises each source's entry in `FAITHFUL_FRACTIONS`

    def filter_categories(self, available: Iterable[str]) -> list[str]:
        """Return the names in `available` that `categories` allows. An empty `categories` allows all."""
        return [name for name in available if name in (self.categories or [name])]

    def get_source_fractions(self) -> dict[Source, float]:
        """Return the relative weight of each source whose weight is above 0."""
        if self.mesh_share and self.meshes is None:
            raise DataError(f"the mesh source, with weight {self.mesh_share}, needs a directory of meshes")
        if self.drawing_share and self.drawings is None:
            raise DataError(f"the drawing source, with weight {self.drawing_share}, needs a directory of drawings")
        if (self.up or self.front) and self.meshes is None:
            raise DataError("up and front describe mesh files, and need a directory of meshes")
        requested_and_default = {
            Source.PROCEDURAL: (self.procedural_share, 0.55 * (self.meshes is None)),
            Source.MESH: (self.mesh_share, 0.3 * (self.meshes is not None)),
            Source.DOODLE: (self.doodle_share, 0.1 * (self.meshes is None)),
            Source.PERSON: (self.drawing_share, 0.05 * (self.drawings is not None)),
        }
        weights = {
            source: default if weight is None else weight for source, (weight, default) in requested_and_default.items()
        }
        if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
            raise DataError("the source weights (--*-share) must be finite and non-negative, and at least one above 0")
        return {source: weight for source, weight in weights.items() if weight}

    def get_sample_counts(self) -> dict[str, int]:
        """Return the number of samples in each split."""
        default_count = min(2000, math.ceil(self.samples / 20))
        return {
            "train": self.samples,
            "val": default_count if self.validation_samples is None else self.validation_samples,
        }


class SampleJob(NamedTuple):
    """One object to generate. `sequence_number` counts per source and category, to cycle through meshes."""

    split: str
    source: Source
    category: str
    sequence_number: int
    view_count: int


def list_directories(directories: Directories) -> list[Path]:
    """Convert `directories`, which is None, one path or a sequence of paths, to a list."""
    if directories is None:
        return []
    if isinstance(directories, str | Path):
        return [Path(directories)]
    return list(directories)


def select_validation_groups(groups_by_category: Mapping[str, Sequence[str]], fraction: float) -> set[str]:
    """Select about `fraction` of `groups_by_category` for validation. Every category keeps a group to train on.

    The hash of a group's name decides, so adding meshes does not move a training group to validation. With few groups
    in total, each category that has enough also holds out the one with the lowest hash. A group that is added later can
    replace that one, but an older group cannot.
    """
    hashes = {name: zlib.crc32(name.encode()) for names in groups_by_category.values() for name in names}
    validation_groups = {name for name, name_hash in hashes.items() if name_hash < fraction * 2**32}
    if fraction and len(hashes) < _LARGE_GROUP_COUNT:
        validation_groups |= {
            min(names, key=hashes.__getitem__)
            for names in groups_by_category.values()
            if len(set(names)) >= _MIN_GROUPS_FOR_VALIDATION
        }
    for names in groups_by_category.values():
        if validation_groups.issuperset(names):
            validation_groups.remove(max(names, key=hashes.__getitem__))
    return validation_groups


def get_procedural_weights(categories: Sequence[str]) -> dict[str, float]:
    """Return the built-in sampling weight of each of `categories`."""
    return {name: get_category_traits(name).weight for name in categories}


def compute_mesh_weights(mesh_counts: Mapping[str, int]) -> dict[str, float]:
    """Compute each category's sampling weight from `mesh_counts`. A custom category has a full weight of 1."""
    full_weights = {name: CATEGORIES[name].weight if name in CATEGORIES else 1.0 for name in mesh_counts}
    return {
        name: full_weights[name] * min(count / _FULL_WEIGHT_MESH_COUNT, 1) ** 0.5 for name, count in mesh_counts.items()
    }


def allocate_counts(total: int, weights: Sequence[float]) -> list[int]:
    """Divide `total` into integers that are proportional to `weights`."""
    cumulative_weights = np.cumsum([0, *weights])
    return np.diff(np.rint(cumulative_weights / cumulative_weights[-1] * total)).astype(int).tolist()


def plan_jobs(
    split: str,
    sample_count: int,
    source_weights: Mapping[Source, float],
    category_weights: Mapping[Source, Mapping[str, float]],
    rng: np.random.Generator,
) -> list[SampleJob]:
    """Plan shuffled jobs for exactly `sample_count` samples of `split`.

    Samples are allocated by `source_weights`, and within each source by `category_weights`.
    """
    sources = [source for source in source_weights if category_weights[source]]
    if not sources:
        return []
    source_counts = allocate_counts(sample_count, [source_weights[source] for source in sources])
    jobs = []
    for source, source_count in zip(sources, source_counts, strict=True):
        category_counts = allocate_counts(source_count, list(category_weights[source].values()))
        for category, remaining_count in zip(category_weights[source], category_counts, strict=True):
            sequence_number = 0
            while remaining_count:
                max_view_count = 2 + sequence_number % 2 if source in FAITHFUL_FRACTIONS else 1
                view_count = min(remaining_count, max_view_count)
                jobs.append(SampleJob(split, source, category, sequence_number, view_count))
                remaining_count -= view_count
                sequence_number += 1
    return [jobs[index] for index in rng.permutation(len(jobs))]
