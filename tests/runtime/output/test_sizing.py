"""Units, typical sizes, sizes that would distort, and the placement of points against their mesh."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.fields import ARM_BOXES, build_box_field, create_result, load_welded_mesh

from sketch2symm.runtime import OptionError, OutputWarning
from sketch2symm.runtime.bundle import Bundle
from sketch2symm.runtime.options import OutputSettings
from sketch2symm.runtime.sizes import get_typical_object

SIDE_CAMERA = [[0, 0, -1.5, 0], [0, -1.5, 0, 0], [0, 0, 0, 1]]  # Drawn from +x.


@pytest.fixture(scope="module")
def arms():
    """Return a table that is 1 wide, 0.6 high and 0.4 deep."""
    return create_result(*build_box_field(np.add(ARM_BOXES, [0.2, 0, 0.1]), side=32), SIDE_CAMERA)


def measure_sides(mesh):
    """Return the sides of the bounding box of `mesh`."""
    return np.ptp(mesh.vertices, axis=0)


@pytest.mark.parametrize(
    ("size", "units", "expected"),
    [
        ("10cm", "m", 0.1),
        (" 2 IN ", "mm", 0.0508),
        ("1e2mm", "m", 0.1),
        (80, "mm", 0.08),
        ("1m,,40", "cm", (1, None, 0.4)),
        (("1ft", np.float32(2), None), "m", (0.3048, 2, None)),
    ],
)
def test_size_is_converted_to_meters(size, units, expected):
    assert OutputSettings(size=size, units=units).metric_size == pytest.approx(expected)


def test_stl_is_written_in_millimeters(arms):
    assert load_welded_mesh(arms.encode("stl", size="10cm", units="mm")).extents.max() == pytest.approx(100)


@pytest.mark.parametrize("format", ["glb", "mjcf", "urdf"])
def test_metric_format_rejects_other_units(format):
    with pytest.raises(OptionError, match="always in meters"):
        OutputSettings(format, units="mm")


def test_each_shipped_category_has_a_typical_mass():
    categories = Bundle.open(None).manifest.categories
    assert [category for category in categories if get_typical_object(category).mass is None] == ["other"]


@pytest.mark.parametrize(("category", "longest_side"), [("table", 1.25), ("car", 4.4), ("my_part", 0.5)])
def test_typical_size_keeps_proportions(arms, category, longest_side):
    sides = measure_sides(replace(arms, category=category).mesh(size="typical"))
    assert_allclose(sides, np.multiply([1, 0.6, 0.4], longest_side), rtol=0.02)


@pytest.mark.parametrize("pose", ["upright", "drawn"])
def test_size_with_exchanged_sides_turns_the_drawn_side_to_the_front(arms, pose):
    with pytest.warns(OutputWarning, match="width and depth were exchanged"):
        mesh = arms.mesh(size=(0.4, 0.6, 1), pose=pose)
    assert_allclose(measure_sides(mesh), [0.4, 0.6, 1], rtol=1e-5)
    assert_allclose(mesh.vertices, arms.mesh(pose="drawn").vertices, atol=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings", [{"size": (0.4, 0.6, 1), "stretch": True}, {"size": (1, 2, 0.4)}, {"size": (0.9, 0.6, 0.5)}]
)
def test_other_sizes_apply_to_the_objects_own_sides(arms, settings):
    vertices = arms.mesh().vertices
    assert_allclose(arms.mesh(**settings).vertices, vertices / np.ptp(vertices, axis=0) * settings["size"], atol=1e-5)


def test_fit_solid_gives_points_the_transform_of_the_mesh(arms):
    settings = {"size": (2, 1, None), "floor": True, "axes": "unreal", "pose": "drawn"}
    vertices = arms.mesh().vertices
    matrix = np.linalg.lstsq(np.c_[vertices, np.ones(len(vertices))], arms.mesh(**settings).vertices, rcond=None)[0]
    assert_allclose(arms.cloud(fit_solid=True, **settings), arms.points @ matrix[:3] + matrix[3], atol=0.01)


@pytest.mark.parametrize("mesh", [False, True])
@pytest.mark.parametrize(("name", "expected"), [(None, "table"), ('désk "1"', 'désk "1"')])
def test_glb_node_has_a_name(arms, mesh, name, expected):
    content = arms.encode("glb", mesh=mesh, name=name)
    (json_length,) = struct.unpack_from("<I", content, 12)
    assert [node["name"] for node in json.loads(content[20 : 20 + json_length])["nodes"]] == [expected]
