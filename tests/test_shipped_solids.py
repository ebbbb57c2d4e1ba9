"""The shipped model's mesh has a distinguishing part if and only if the sketch shows it."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from sketch2symm.runtime import Pipeline
from sketch2symm.training.data.mesh import Mesh, join_meshes
from sketch2symm.training.data.procedural.shapes import primitives
from sketch2symm.training.data.rendering.render import render_view, sample_base_style
from sketch2symm.training.data.voxels import compute_hull

VIEW_COUNT = 8
GRID_SIZE = 100


@pytest.fixture(scope="module")
def pipeline():
    with Pipeline(backend="cpu") as pipeline:
        yield pipeline


def build_shelves(board_count):
    """Return the parts of a shelf unit with `board_count` horizontal boards."""
    sides = primitives.mirror_x(primitives.build_block(0.04, -0.02, 1.22, 0.3, 0.42))
    return [sides, *(primitives.build_cuboid((0.8, 0.04, 0.3), (0, y, 0)) for y in np.linspace(0, 1.2, board_count))]


def build_chair(slat_count=0, has_rockers=False):
    """Return the parts of a chair whose back has `slat_count` slats, or is solid for 0."""
    legs = primitives.mirror_x(
        primitives.build_block(0.05, 0, 0.45, 0.05, 0.22, 0.22), primitives.build_block(0.05, 0, 1, 0.05, 0.22, -0.22)
    )
    back = [primitives.build_block(0.4, y - 0.07, y, 0.04, 0, -0.22) for y in np.linspace(1, 0.66, slat_count)]
    runner = primitives.build_tube([(0.22, 0.55 * z**2 - 0.03, z) for z in np.linspace(-0.45, 0.42, 9)], 0.025)
    parts = [
        legs,
        primitives.build_block(0.5, 0.43, 0.48, 0.5),
        *(back or [primitives.build_block(0.4, 0.48, 1, 0.04, 0, -0.22)]),
    ]
    return parts + [primitives.mirror_x(runner)] * has_rockers


def build_stool(leg_count):
    """Return the parts of a round stool with `leg_count` legs."""
    leg = primitives.build_rod((0, 0, 0.36), (0, 0.75, 0.2), 0.03)
    return [
        primitives.revolve_profile([(0.32, 0.74), (0.32, 0.81)]),
        *primitives.repeat_radially(primitives.rotate_mesh(leg, np.pi / 4 * (leg_count == 4), "y"), leg_count),
    ]


def build_vehicle(cab_rear_z=-0.5, has_wheels=True):
    """Return the parts of a van, or of a pickup if its cab ends at z = `cab_rear_z` > -0.5."""
    body = [(0.08, -0.5), (0.08, 0.5), (0.23, 0.5), (0.25, 0.32), (0.41, 0.22), (0.41, cab_rear_z)]
    body += [(0.24, cab_rear_z), (0.24, -0.5)] * (cab_rear_z > -0.5)
    axles = [primitives.revolve_profile([(0.095, 0.15), (0.095, 0.225)], (0, 0.095, z), axis="x") for z in (-0.3, 0.3)]
    return [primitives.extrude_outline(body, -0.21, 0.21, "x"), *[primitives.mirror_x(*axles)] * has_wheels]


def build_cup(has_handle=True, has_cavity=True):
    """Return the parts of a mug, optionally without its handle or its cavity."""
    wall = [(0.4, 0), (0.4, 0.9), *[(0.35, 0.9), (0.35, 0.06)] * has_cavity]
    handle_path = [(0, 0.45 + 0.27 * np.cos(angle), -0.38 - 0.32 * np.sin(angle)) for angle in np.linspace(0, np.pi, 9)]
    return [primitives.revolve_profile(wall, side_count=32), *[primitives.build_tube(handle_path, 0.05)] * has_handle]


def voxelize_mesh(vertices, faces):
    """Return the occupancy of the mesh of `vertices` and `faces` over its bounding box, as bool (x, y, z)."""
    low, high = vertices.min(0), vertices.max(0)
    inset = (high - low) / (2 * GRID_SIZE)
    mesh = Mesh(vertices, faces, np.zeros(len(faces), np.int32))
    return compute_hull(mesh, np.stack([low + inset, high - inset]), GRID_SIZE).inside


def count_components(mask):
    """Return the number of connected components of `mask`."""
    return ndimage.label(mask)[1]


def count_boards(grid):
    """Count the occupied runs along the central vertical axis of `grid`."""
    return count_components(grid[45:55, :, 40:60].any((0, 2)))


def count_backrest_gaps(grid):
    """Count the empty runs of rows in the upper half of the plane of symmetry of `grid`."""
    return count_components(~grid[50, 55:95].any(1))


def count_feet(grid):
    """Count the components of `grid` just above the floor."""
    return count_components(grid[:, 3:9].any(1))


def count_wheels(grid):
    """Count the components of `grid` just above the floor, projected along x."""
    return count_components(grid[:, 6].any(0))


def has_low_rear(grid):
    """Return whether the top rear of `grid` is empty, as for a pickup."""
    return not grid[:, 75:, 5:25].any()


def is_hollow(grid):
    """Return whether the column of `grid` below the center of the rim is empty in its upper half."""
    x, z = (int(axis.mean()) for axis in grid[:, 88:].any(1).nonzero())
    return not grid[x, 45:, z].any()


def has_handle_hole(grid):
    """Return whether a side view of `grid` has a hole whose diameter is at least 15% of the grid's side."""
    holes = [ndimage.binary_fill_holes(silhouette) & ~silhouette for silhouette in (grid.any(0), grid.any(2))]
    return max(ndimage.distance_transform_edt(hole).max() for hole in holes) >= 0.075 * GRID_SIZE


# For each case: the category, a function that measures a voxel grid, and the shape for each expected measurement.
SHAPE_PAIRS = {
    "two shelves or four": ("shelf", count_boards, {3: build_shelves(3), 5: build_shelves(5)}),
    "slats": ("chair", count_backrest_gaps, {0: build_chair(), 3: build_chair(slat_count=3)}),
    "rockers": ("chair", count_feet, {4: build_chair(), 2: build_chair(has_rockers=True)}),
    "three legs": ("chair", count_feet, {4: build_stool(4), 3: build_stool(3)}),
    "wheels": ("car", count_wheels, {1: build_vehicle(has_wheels=False), 2: build_vehicle()}),
    "a van or a pickup": ("car", has_low_rear, {False: build_vehicle(), True: build_vehicle(cab_rear_z=-0.08)}),
    "a hollow": ("mug", is_hollow, {False: build_cup(has_handle=False, has_cavity=False), True: build_cup()}),
    "a handle": ("mug", has_handle_hole, {False: build_cup(has_handle=False), True: build_cup()}),
}


UNRELIABLE_CASES = {"a van or a pickup"}  # correct in about half of the views
FAILING_CASES = {"slats"}
EXPECTED_FAILURE = pytest.mark.xfail(reason="the shipped model misses this part; see the model card", strict=True)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[EXPECTED_FAILURE] if name in FAILING_CASES else []) for name in SHAPE_PAIRS]
)
def test_mesh_reflects_sketched_part(pipeline, name):
    """Both meshes of a pair must give the expected measurement. A model that ignores the part passes no pair."""
    category, measure, cases = SHAPE_PAIRS[name]
    is_correct = np.ones(VIEW_COUNT, bool)
    for expected, parts in cases.items():
        shape = join_meshes(parts).normalize_bounds()
        assert measure(voxelize_mesh(shape.vertices, shape.faces)) == expected
        for seed in range(VIEW_COUNT):
            rng = np.random.default_rng(seed)
            sketch = render_view(shape, category, sample_base_style(1.0, rng), 128, 8, rng).sketch
            solid = pipeline.infer(sketch).mesh()
            is_correct[seed] &= measure(voxelize_mesh(solid.vertices, solid.faces)) == expected
    assert is_correct.sum() > VIEW_COUNT / (4 if name in UNRELIABLE_CASES else 2), is_correct


@pytest.mark.parametrize("degrees", [-20, 15])
def test_tilted_bottle_is_upright_and_keeps_its_neck(pipeline, degrees):
    image = Image.open(Path(__file__).parents[1] / "examples/sketches/bottle.png").convert("L")
    solid = pipeline(image.rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor=255)).mesh()
    areas = voxelize_mesh(solid.vertices, solid.faces).sum((0, 2))
    assert areas[80:95].max() < areas[20:50].min() / 3
