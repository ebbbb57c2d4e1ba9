"""Meshes and dense clouds, checked with third-party readers on an asymmetric shape."""

import io
import json
import pickle
import subprocess

import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose, assert_array_equal
from support.fields import ARM_BOXES, build_ball_field, build_box_field, create_result, load_welded_mesh
from support.tools import TESTS_DIRECTORY, require_module, require_node_package

from sketch2symm.runtime import BundleError, OptionError, Result, SketchError
from sketch2symm.runtime.options import AXES, FORMATS, OutputSettings
from sketch2symm.runtime.output.signature import is_signed

FIELD = build_box_field(ARM_BOXES, side=40)
VOLUME, CENTER_OF_MASS = 0.064, np.array([-0.15, -0.125, -0.075])  # Computed from the three boxes.
VALIDATOR_SCRIPT = """require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(0)))
    .then(report => console.log(JSON.stringify(report)))"""


def create_camera(degrees, perspective=0.0):
    """Return a (3, 4) camera at an azimuth of `degrees`. A `perspective` of 0 is orthographic."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return [[1.5 * cos, 0, -1.5 * sin, 0], [0, -1.5, 0, 0], [-perspective * sin, 0, -perspective * cos, 1]]


def project_points(camera, points):
    """Return the image coordinates (N, 2) of `points` through `camera`."""
    projected = np.c_[points, np.ones(len(points))] @ np.transpose(camera)
    return projected[:, :2] / projected[:, 2:]


def convert_axes(vector, axes):
    """Return `vector`, given in glTF's axes, in the convention `axes`."""
    x, y, z = vector
    return {"gltf": [x, y, z], "ros": [z, x, y], "unity": [-x, y, z], "unreal": [z, -x, y]}[axes]


@pytest.fixture(scope="module")
def arms():
    return create_result(*FIELD, create_camera(30, 0.3), np.array([[200, 0, 300], [0, 200, 250], [0, 0, 1]]))


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("format", ["obj", "stl", "ply", "glb"])
def test_mesh_has_expected_size_volume_and_handedness(arms, format, axes):
    mesh = load_welded_mesh(arms.encode(format, mesh=True, axes=axes, size=(2, 0.9, 1.2), floor=True), format)
    effective_axes, scale = "gltf" if format == "glb" else axes, np.array([2, 1.5, 3])
    assert mesh.is_volume
    assert_allclose(mesh.extents, np.abs(convert_axes([2, 0.9, 1.2], effective_axes)), rtol=1e-6)
    assert mesh.volume == pytest.approx(VOLUME * scale.prod(), rel=0.04)
    assert_allclose(mesh.center_mass, convert_axes(CENTER_OF_MASS * scale + [0, 0.45, 0], effective_axes), atol=0.015)


@pytest.mark.parametrize("size", [0.001, 100_000, (0.01, 10, 1)])
@pytest.mark.parametrize("format", ["obj", "stl"])
def test_mesh_stays_closed_at_any_size(arms, format, size):
    assert load_welded_mesh(arms.encode(format, size=size, floor=True, stretch=True), format).is_volume


@pytest.mark.parametrize(
    ("text", "extents"), [("2", [2, 1.2, 0.8]), (",1.2,", [2, 1.2, 0.8]), ("4, ,0.4", [4, 1.2, 0.4])]
)
def test_unconstrained_side_follows_given_sides(arms, text, extents):
    assert_allclose(np.ptp(arms.mesh(size=text, stretch=True).vertices, axis=0), extents, rtol=0.02)


@pytest.mark.parametrize("axes", AXES)
def test_normals_point_outward_on_ellipsoid(axes):
    ball, size = create_result(*build_ball_field(side=32)), (3, 1, 2)
    mesh, cloud = ball.mesh(axes=axes, size=size), ball.cloud(axes=axes, size=size, points=5000, normals=True)
    radii = np.abs(convert_axes(size, axes)) / 2
    for points, normals in [(mesh.vertices, mesh.normals), np.hsplit(cloud, 2)]:
        assert_allclose(np.linalg.norm(points / radii, axis=1), 1, atol=0.03)
        assert (trimesh.unitize(points / radii**2) * normals).sum(1).min() > 0.95


def test_dense_cloud_samples_surface_by_area(arms):
    cloud = arms.cloud(points=20_000, normals=True)
    assert (cloud.shape, cloud.dtype) == ((20_000, 6), np.float32)
    # Seen along x, y and z, the arms cover 0.16, 0.24 and 0.28.
    assert_allclose(np.bincount(np.abs(cloud[:, 3:]).argmax(1)) / 20_000, np.array([4, 6, 7]) / 17, atol=0.02)
    assert_array_equal(cloud[:, :3], arms.cloud(points=20_000))
    assert arms.cloud(points=1).shape == (1, 3) and arms.cloud(normals=True).shape == (2048, 6)


def test_each_cloud_format_stores_normals(arms):
    settings, pcl_names = {"points": 500, "normals": True}, ("x", "y", "z", "normal_x", "normal_y", "normal_z")
    expected = arms.cloud(**settings)
    ply, pcd, xyz, npy = (io.BytesIO(arms.encode(format, **settings)) for format in ("ply", "pcd", "xyz", "npy"))
    vertices = require_module("plyfile").PlyData.read(ply)["vertex"]
    assert_array_equal(np.transpose([vertices[name] for name in ("x", "y", "z", "nx", "ny", "nz")]), expected)
    assert_array_equal(require_module("pypcd4").PointCloud.from_fileobj(pcd).numpy(pcl_names), expected)
    assert_allclose(np.loadtxt(xyz), expected, atol=1e-7)
    assert_array_equal(np.load(npy), expected)


@pytest.mark.parametrize("format", ["obj", "ply"])
def test_mesh_stores_normals_on_request(arms, format):
    content = arms.encode(format, mesh=True, normals=True)
    loaded = trimesh.exchange.load.mesh_loaders[format](io.BytesIO(content), maintain_order=True)
    (loaded,) = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    assert_allclose(loaded["vertex_normals"], arms.mesh().normals, atol=1e-5)


@pytest.mark.parametrize("settings", [{"mesh": True}, {"faces": 100, "size": 0.001}, {"points": 9, "normals": True}])
def test_glb_passes_khronos_validator(arms, settings):
    command = [require_node_package("gltf-validator"), "-e", VALIDATOR_SCRIPT]
    completed = subprocess.run(
        command, input=arms.encode("glb", **settings), cwd=TESTS_DIRECTORY, capture_output=True, check=True
    )
    report = json.loads(completed.stdout)
    assert report["issues"]["messages"] == []
    assert report["info"]["materialCount"] == 1


def test_glb_splits_vertices_only_at_creases(arms):
    def load_glb_mesh(result):
        (mesh,) = trimesh.load_scene(io.BytesIO(result.encode("glb", mesh=True)), file_type="glb").geometry.values()
        return mesh

    boxes, ball = load_glb_mesh(arms), create_result(*build_ball_field(side=32))
    agreement = (boxes.vertex_normals[boxes.faces] * boxes.face_normals[:, None]).sum(-1).min(1)
    assert np.average(agreement > 0.99, weights=boxes.area_faces) > 0.95
    assert boxes.visual.material.metallicFactor == 0
    assert len(load_glb_mesh(ball).vertices) == len(ball.mesh().vertices)


def test_glb_point_color_contrasts_with_white_and_black(arms):
    (cloud,) = trimesh.load_scene(io.BytesIO(arms.encode("glb")), file_type="glb").geometry.values()
    luminance = cloud.colors[:, :3] / 255 @ [0.2126, 0.7152, 0.0722]
    assert (1.05 / (luminance + 0.05) > 3).all() and ((luminance + 0.05) / 0.05 > 3).all()  # WCAG's contrast ratio


@pytest.mark.parametrize("degrees", [-120, 0, 30, 180])
def test_drawn_pose_matches_sketch_from_front(degrees):
    result = create_result(*FIELD, create_camera(degrees, 0.3))
    for get_points in (result.cloud, lambda **settings: result.mesh(**settings).vertices):
        drawn = project_points(create_camera(degrees, 0.3), get_points())
        assert_allclose(project_points(create_camera(0, 0.3), get_points(pose="drawn")), drawn, atol=1e-5)


def test_camera_projects_into_source_image(arms):
    assert_allclose(project_points(arms.camera, [[0, 0, 0], [0, 0.5, 0]]), [[300, 250], [300, 100]], atol=1e-4)


@pytest.mark.parametrize("mesh", [False, True])
def test_camera_for_settings_matches_original_projection(arms, mesh):
    settings = {"axes": "unreal", "size": (2, None, 0.5), "floor": True, "pose": "drawn"}
    transformed, original = (
        arms.mesh(**arguments).vertices if mesh else arms.cloud(**arguments) for arguments in (settings, {})
    )
    camera = arms.camera_for(OutputSettings(mesh=mesh, **settings))
    assert_allclose(project_points(camera, transformed), project_points(arms.camera, original), atol=1e-2)


@pytest.mark.parametrize("format", FORMATS)
def test_every_file_is_signed(arms, format, tmp_path):
    arms.save(tmp_path / f"arms{FORMATS[format].suffix}")
    files = list(tmp_path.iterdir())
    assert all(map(is_signed, files)) and len(files) == 1 + (format == "urdf")


def test_stage_3_runs_once_and_only_for_solid(arms):
    calls = []
    outputs = {"points": arms.points}
    result = Result(outputs, "table", {"table": 1}, arms.sketch, False, lambda: calls.append(1) or arms.stage3())
    result.encode("glb", size=2)
    assert not calls
    modified_mesh = result.mesh()
    modified_mesh.vertices[:], modified_mesh.faces[:] = 0, 0
    assert result.encode("stl") == arms.encode("stl") and len(calls) == 1


def test_result_can_be_pickled(arms):
    result = create_result(*FIELD)
    with pytest.raises(BundleError, match=r"call mesh\(\) first"):
        pickle.loads(pickle.dumps(result)).mesh()
    result.mesh()
    assert pickle.loads(pickle.dumps(result)).encode("stl") == arms.encode("stl")


def test_missing_stage_3_or_camera_is_reported_with_hint(arms):
    result = Result({"points": arms.points}, "table", {"table": 1}, arms.sketch, False)
    assert result.camera is None
    with pytest.raises(BundleError, match=r"no stage 3.*s2s-export"):
        result.encode("obj")
    with pytest.raises(BundleError, match=r"no camera.*s2s-export"):
        result.cloud(pose="drawn")


def test_empty_field_writes_nothing(tmp_path):
    with pytest.raises(SketchError, match="no solid"):
        create_result(FIELD[0] - 1000, FIELD[1]).save(tmp_path / "nothing.urdf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(
            ({"size": size}, "size must be")
            for size in [(1, 2), (None,) * 3, (1, 0, 1), (1, np.nan, 1), "1 meter", [[1]] * 3]
        ),
        *(({"points": count}, "number of points") for count in [0, -1, 10**9, 2.5]),
        *(({"faces": count}, "number of faces") for count in [0, 3, 10**9]),
        ({"format": "mjcf", "mass": 0}, "kilograms"),
        ({"mass": 1}, "no mass"),
        ({"format": "xyz", "mesh": True}, "only points"),
        ({"format": "stl", "points": 100}, "set its faces"),
        ({"pose": "sideways"}, "upright, drawn"),
    ],
)
def test_invalid_setting_is_rejected(arms, settings, message):
    with pytest.raises(OptionError, match=message):
        arms.encode(**settings)


@pytest.mark.parametrize("text", ["", ",,", "1,2", "1,2,3,4", "1x2x3", "nan", "1,-2,3", "cm", "10km", "0.5mm"])
def test_unparsable_size_is_rejected(text):
    with pytest.raises(OptionError, match="size must be"):
        OutputSettings(size=text)
