"""Each format is checked with a third-party reader."""

import io
import json
import struct
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.bundles import make_asymmetric_cloud
from support.fields import ARM_BOXES, build_box_field, create_result
from support.tools import TESTS_DIRECTORY, require_module, require_node_package

from sketch2symm.runtime import Result
from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.output.colors import encode_png
from sketch2symm.runtime.output.encoders import encode_mesh

CLOUD = make_asymmetric_cloud()
X, Y, Z = CLOUD.T
RESULT = Result({"points": CLOUD}, "chair", {"chair": 0.9}, np.zeros((16, 16), np.uint8), False)
VALIDATOR_SCRIPT = """require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(0)))
    .then(report => console.log(JSON.stringify(report)))"""


def test_ply_round_trips(tmp_path):
    path = RESULT.save(tmp_path / "cloud.PLY", axes="unity")
    ply = require_module("plyfile").PlyData.read(path)
    assert (ply.text, ply.byte_order) == (False, "<")
    assert ply["vertex"].data.dtype == np.dtype([(axis, "<f4") for axis in "xyz"])
    assert_array_equal([ply["vertex"][axis] for axis in "xyz"], [-X, Y, Z])
    assert b"\r" not in path.read_bytes().split(b"end_header")[0]


def test_pcd_round_trips(tmp_path):
    cloud = require_module("pypcd4").PointCloud.from_path(RESULT.save(tmp_path / "cloud.pcd", axes="ros"))
    header = cloud.metadata
    assert (header.version, header.height, header.size, header.type) == ("0.7", 1, (4, 4, 4), ("F", "F", "F"))
    assert_array_equal(cloud.numpy(("x", "y", "z")).T, [Z, X, Y])


def test_xyz_round_trips(tmp_path):
    assert_allclose(np.loadtxt(RESULT.save(tmp_path / "cloud.xyz", axes="unreal")).T, [Z, -X, Y], atol=1e-7)


def test_npy_round_trips():
    points = np.load(io.BytesIO(RESULT.encode("npy")))
    assert points.dtype == np.float32
    assert points.flags.c_contiguous
    assert_array_equal(points, CLOUD)


@pytest.mark.parametrize("placement", [{}, {"size": 0.37, "floor": True}])
def test_glb_passes_khronos_validator(placement):
    command = [require_node_package("gltf-validator"), "-e", VALIDATOR_SCRIPT]
    completed = subprocess.run(
        command, input=RESULT.encode("glb", **placement), cwd=TESTS_DIRECTORY, capture_output=True, check=True
    )
    report = json.loads(completed.stdout)
    assert report["issues"]["messages"] == []
    assert report["info"]["totalVertexCount"] == 2048


def test_glb_always_uses_gltf_axes():
    content = RESULT.encode("glb", axes="ros")
    (length,) = struct.unpack_from("<I", content, 12)
    assert json.loads(content[20 : 20 + length])["meshes"][0]["primitives"][0]["mode"] == 0
    assert_array_equal(np.frombuffer(content[28 + length :], "<f4", CLOUD.size).reshape(-1, 3), CLOUD)


@pytest.mark.parametrize("normals", [False, True])
def test_point_cloud2_round_trips_through_ros_serialization(normals):
    result = create_result(*build_box_field(ARM_BOXES, side=16)) if normals else RESULT
    expected = result.cloud(axes="ros", normals=True) if normals else np.transpose([Z, X, Y])
    names = ("x", "y", "z", "normal_x", "normal_y", "normal_z")[: expected.shape[1]]
    typesys = require_module("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    types, name, fields = store.types, "sensor_msgs/msg/PointCloud2", result.point_cloud2(normals=normals)
    fields["header"] = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "map")
    fields["fields"] = [types["sensor_msgs/msg/PointField"](**field) for field in fields["fields"]]
    fields["data"] = np.frombuffer(fields["data"], np.uint8)
    message = store.deserialize_cdr(store.serialize_cdr(types[name](**fields), name), name)
    assert (message.height, message.point_step, message.row_step) == (1, 4 * len(names), len(message.data))
    assert {field.datatype for field in message.fields} == {types["sensor_msgs/msg/PointField"].FLOAT32}
    assert_array_equal(require_module("pypcd4").PointCloud.from_msg(message).numpy(names), expected)


def test_unknown_suffix_is_rejected_and_nothing_is_written(tmp_path):
    with pytest.raises(OptionError, match="ply, pcd"):
        RESULT.save(tmp_path / "chair.png")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("shape", [(1, 1), (5, 7), (6, 3, 3)])
def test_png_round_trips(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    content = encode_png(pixels)
    Image.open(io.BytesIO(content)).verify()
    assert_array_equal(Image.open(io.BytesIO(content)), pixels)


def test_unknown_mesh_format_is_rejected():
    with pytest.raises(OptionError, match="unknown mesh format 'pcd'"):
        encode_mesh(Mesh(CLOUD, np.array([[0, 1, 2]], np.int32)), "pcd")
