"""Generates the samples of a recipe, one object at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from sketch2symm.runtime.sketch.normalize import normalize_sketch
from sketch2symm.training.data.categories import get_category_traits
from sketch2symm.training.data.clouds import sample_cloud, sample_outer_cloud
from sketch2symm.training.data.deform import augment_mesh, stack_meshes
from sketch2symm.training.data.mesh import Mesh
from sketch2symm.training.data.plan import (
    FAITHFUL_FRACTIONS,
    Recipe,
    SampleJob,
    compute_mesh_weights,
    get_procedural_weights,
    list_directories,
    plan_jobs,
    select_validation_groups,
)
from sketch2symm.training.data.procedural import doodles
from sketch2symm.training.data.procedural.doodles.scribbles import draw_scribble
from sketch2symm.training.data.procedural.shapes import GENERATORS
from sketch2symm.training.data.readers.drawings import DrawingSampler, ImageDrawing, read_drawings
from sketch2symm.training.data.readers.mesh_files import MeshFile, read_meshes
from sketch2symm.training.data.rendering.pen import render_strokes
from sketch2symm.training.data.rendering.render import render_view, sample_style
from sketch2symm.training.data.store import OTHER, SPLITS, ShapeSample, Source, View

_SCRIBBLE_FRACTION = 0.5  # of the generated doodles of "other"
_STACKED_FRACTION = 0.25  # of the meshes of "other". The model cannot memorize a new combination.


def read_recipe_meshes(recipe: Recipe, worker_count: int = 1) -> list[MeshFile]:
    """Read the mesh files of `recipe` in `worker_count` processes."""
    if Source.MESH not in recipe.get_source_fractions():
        return []
    mesh_files = []
    for directory in list_directories(recipe.meshes):
        mesh_files += read_meshes(directory, recipe.up, recipe.front, worker_count)
    return mesh_files


class SampleGenerator:
    """A recipe's meshes and drawings, divided into splits, from which samples are generated on demand."""

    def __init__(self, recipe: Recipe, mesh_files: Sequence[MeshFile] = ()) -> None:
        """Split `mesh_files`, and read and split the drawings of `recipe`."""
        self.recipe = recipe
        self.source_fractions = recipe.get_source_fractions()
        self.meshes: dict[str, dict[str, list[Mesh]]] = {split: defaultdict(list) for split in SPLITS}
        self.drawings = {split: DrawingSampler([]) for split in SPLITS}
        self._mesh_weights: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._split_meshes(mesh_files)
        if Source.PERSON in self.source_fractions:
            self._load_drawings()

    def _load_drawings(self) -> None:
        """Read the recipe's drawing directories into one sampler for each split."""
        hold_out = self.recipe.hold_out > 0 and self.recipe.get_sample_counts()["val"] > 0
        sampler_pairs = [read_drawings(directory, hold_out) for directory in list_directories(self.recipe.drawings)]
        for split_index, split in enumerate(SPLITS):
            drawings = [drawing for pair in sampler_pairs for drawing in pair[split_index].drawings]
            self.drawings[split] = DrawingSampler(drawings)
            # Images are decoded on first use. Decode them now, so that a corrupt one stops the run at its start.
            for drawing in drawings:
                if isinstance(drawing, ImageDrawing):
                    drawing.render_ink()

    def _split_meshes(self, mesh_files: Sequence[MeshFile]) -> None:
        """Assign each of `mesh_files` to a split by its group, in an order that the seed shuffles."""
        group_sizes = Counter((file.category, file.group) for file in mesh_files)
        groups_by_category = defaultdict(list)
        for file in mesh_files:
            groups_by_category[file.category].append(file.group)
        validation_fraction = self.recipe.hold_out if self.recipe.get_sample_counts()["val"] else 0
        validation_groups = select_validation_groups(groups_by_category, validation_fraction)
        for index in np.random.default_rng(self.recipe.seed).permutation(len(mesh_files)):
            file = mesh_files[index]
            split = "val" if file.group in validation_groups else "train"
            # The total weight of a group of near-duplicates is the square root of its size.
            self._mesh_weights[split, file.category].append(group_sizes[file.category, file.group] ** -0.5)
            self.meshes[split][file.category].append(file.mesh)

    def list_categories(self) -> list[str]:
        """List the categories of all sources in alphabetical order, with "other" last."""
        names = {*self.meshes["train"], *self.drawings["train"].categories}
        if Source.PROCEDURAL in self.source_fractions:
            names.update(self.recipe.filter_categories(GENERATORS))
        if Source.DOODLE in self.source_fractions:
            names.update(self.recipe.filter_categories(doodles.CATEGORIES))
        return sorted(names, key=lambda name: (name == OTHER, name))

    def compute_category_weights(self, split: str) -> dict[Source, dict[str, float]]:
        """Compute, for each source, the sampling weight of each of its categories in `split`."""
        return {
            Source.PROCEDURAL: get_procedural_weights(self.recipe.filter_categories(sorted(GENERATORS))),
            Source.MESH: compute_mesh_weights({name: len(meshes) for name, meshes in self.meshes[split].items()}),
            Source.DOODLE: get_procedural_weights(self.recipe.filter_categories(doodles.CATEGORIES)),
            # `DrawingSampler` selects the category.
            Source.PERSON: {"": 1.0} if len(self.drawings[split]) else {},
        }

    def plan_jobs(self) -> list[SampleJob]:
        """Plan the jobs of the training split, followed by those of the validation split."""
        jobs = []
        for split, sample_count in self.recipe.get_sample_counts().items():
            rng = np.random.default_rng(self.recipe.seed)
            jobs += plan_jobs(split, sample_count, self.source_fractions, self.compute_category_weights(split), rng)
        return jobs

    def generate_sample(self, job: SampleJob) -> ShapeSample:
        """Generate the object of `job`. The result depends only on `job` and the recipe."""
        recipe, category = self.recipe, job.category
        seed = [recipe.seed, SPLITS.index(job.split), job.source, job.sequence_number, *category.encode()]
        rng = np.random.default_rng(seed)
        if job.source in (Source.PERSON, Source.DOODLE):
            category, sketch = self._sample_drawing(job, rng)
            return ShapeSample(category, job.source, job.split, [View(sketch)])
        mesh = GENERATORS[category](rng) if job.source == Source.PROCEDURAL else self._sample_mesh(job, rng)
        traits = get_category_traits(category)
        faithful_fraction = max(FAITHFUL_FRACTIONS[job.source], recipe.min_faithful_fraction)
        styles = [sample_style(faithful_fraction, rng, traits.flat_probability) for _ in range(job.view_count)]
        views = [render_view(mesh, category, style, recipe.sketch_size, recipe.image_size, rng) for style in styles]
        cloud = sample_cloud(mesh, rng) if traits.includes_inner_faces else sample_outer_cloud(mesh, rng)
        return ShapeSample(category, job.source, job.split, views, cloud.astype(np.float16), mesh)

    def _sample_drawing(self, job: SampleJob, rng: np.random.Generator) -> tuple[str, np.ndarray]:
        """Return the category and the preprocessed sketch for a `job` that has no shape."""
        size = self.recipe.sketch_size
        if job.source == Source.PERSON:
            category, ink = self.drawings[job.split].sample(rng)
            return category, normalize_sketch(ink, size)[0]
        if job.category == OTHER and rng.random() < _SCRIBBLE_FRACTION:
            return job.category, normalize_sketch(draw_scribble(rng), size)[0]
        strokes = doodles.draw_doodle(job.category, rng)
        return job.category, render_strokes(strokes, rng.uniform(0.15, 1), size, rng)

    def _sample_mesh(self, job: SampleJob, rng: np.random.Generator) -> Mesh:
        """Select the mesh file for `job`, and augment it if it is for training."""
        meshes = self.meshes[job.split][job.category]
        if job.split == "val" or not self.recipe.deform:
            return meshes[job.sequence_number % len(meshes)]
        cumulative_weights = np.cumsum(self._mesh_weights[job.split, job.category])
        index = int(np.searchsorted(cumulative_weights, (job.sequence_number + rng.random()) % cumulative_weights[-1]))
        mesh = augment_mesh(meshes[index], meshes[:index] + meshes[index + 1 :], job.category, rng)
        if job.category != OTHER or rng.random() >= _STACKED_FRACTION:
            return mesh
        donor_category = str(rng.choice(sorted(self.meshes["train"])))
        donors = self.meshes["train"][donor_category]
        return stack_meshes(mesh, donors[int(rng.integers(len(donors)))], rng)
