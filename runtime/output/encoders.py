"""Encoders from point clouds and meshes to the bytes of each format. Coordinates are little-endian float32.

A cloud is (N, 3), or (N, 6) with normals.
"""

import io
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from sketch2symm.runtime.mesh.mesh import Mesh, normalize_vectors
from sketch2symm.runtime.options import FORMATS, check_choice
from sketch2symm.runtime.output import gltf
from sketch2symm.runtime.output.colors import encode_png, get_sidecar_name, index_uvs
from sketch2symm.runtime.output.signature import SIGNATURE_PLACEHOLDER
from sketch2symm.runtime.output.text_columns import (
    format_floats,
    format_indices,
    format_rows,
    format_values,
    join_columns,
)

_MESH_FORMATS = sorted(name for name, spec in FORMATS.items() if spec.supports_mesh and not spec.is_rigid_body)
_PLY_FIELDS = ("x", "y", "z", "nx", "ny", "nz")
_PCL_FIELDS = ("x", "y", "z", "normal_x", "normal_y", "normal_z")
_ROS_FLOAT32 = 7
_XYZ_BLOCK_ROWS = 50_000  # Every number of a block is a Python object while the block is formatted.


def encode_cloud(cloud: np.ndarray, format: str) -> bytes:
    """Return the unsigned bytes of `cloud` in `format`."""
    encoders: dict[str, Callable[[np.ndarray], bytes]] = {
        "ply": _encode_ply,
        "pcd": _encode_pcd,
        "xyz": _encode_xyz,
        "npy": _encode_npy,
        "glb": gltf.encode_cloud,
    }
    return encoders[format](np.ascontiguousarray(cloud, "<f4"))


def encode_mesh(mesh: Mesh, format: str, normals: bool = False) -> bytes:
    """Return the unsigned bytes of `mesh` in `format`. STL and GLB always have normals; PLY and OBJ if `normals`."""
    check_choice("mesh format", format, _MESH_FORMATS)
    if format == "stl":
        return _encode_stl(mesh)
    if format == "glb":
        return gltf.encode_mesh(mesh)
    vertices = np.ascontiguousarray(np.hstack([mesh.vertices, mesh.normals]) if normals else mesh.vertices, "<f4")
    return _encode_ply(vertices, mesh.faces, mesh.colors) if format == "ply" else _encode_obj(vertices, mesh)


def encode_mesh_files(mesh: Mesh, name: str, format: str, normals: bool = False) -> dict[str, bytes]:
    """Return the file `name`, as `encode_mesh` of the other arguments, followed by a textured OBJ's MTL and PNG."""
    content = encode_mesh(mesh, format, normals)
    if format != "obj" or mesh.texture is None:
        return {name: content}
    library_name, image_name = get_sidecar_name(name, ".mtl"), get_sidecar_name(name, ".png")
    comment, statements = content.split(b"\n", 1)
    library = f"# {SIGNATURE_PLACEHOLDER}\nnewmtl drawing\nKd 1 1 1\nKs 0 0 0\nmap_Kd {image_name}\n"
    return {
        name: comment + f"\nmtllib {library_name}\nusemtl drawing\n".encode() + statements,
        library_name: library.encode(),
        image_name: encode_png(mesh.texture),
    }


def encode_zip(files: dict[str, bytes]) -> bytes:
    """Return a ZIP archive of `files`, contents by name. It has no timestamps, so its bytes are reproducible."""
    import zipfile

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def encode_point_cloud2(cloud: np.ndarray) -> dict[str, Any]:
    """Return the fields of a sensor_msgs/PointCloud2 of `cloud`, but the header. "fields" has PointField arguments."""
    names = _PCL_FIELDS[: cloud.shape[1]]
    fields = [
        {"name": name, "offset": 4 * index, "datatype": _ROS_FLOAT32, "count": 1} for index, name in enumerate(names)
    ]
    return {
        "height": 1,
        "width": len(cloud),
        "fields": fields,
        "is_bigendian": False,
        "point_step": 4 * len(names),
        "row_step": 4 * cloud.size,
        "data": np.asarray(cloud, "<f4").tobytes(),
        "is_dense": True,
    }


def _encode_ply(vertices: np.ndarray, faces: np.ndarray | None = None, colors: np.ndarray | None = None) -> bytes:
    """Return a binary PLY file of `vertices` (V, 3 or 6) and, for a mesh, `faces` (F, 3) and uint8 `colors` (V, 3)."""
    header = f"ply\nformat binary_little_endian 1.0\ncomment {SIGNATURE_PLACEHOLDER}\nelement vertex {len(vertices)}\n"
    header += "".join(f"property float {name}\n" for name in _PLY_FIELDS[: vertices.shape[1]])
    body = vertices.tobytes()
    if colors is not None:
        header += "property uchar red\nproperty uchar green\nproperty uchar blue\n"
        body = np.hstack([vertices.view(np.uint8), colors]).tobytes()
    if faces is not None:
        header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n"
        records = np.empty(len(faces), [("count", "u1"), ("indices", "<i4", 3)])
        records["count"] = 3
        records["indices"] = faces
        body += records.tobytes()
    return f"{header}end_header\n".encode() + body


def _encode_pcd(cloud: np.ndarray) -> bytes:
    """Return a binary PCD 0.7 file of `cloud`."""
    point_count, field_count = cloud.shape
    header = (
        f"# {SIGNATURE_PLACEHOLDER}\nVERSION 0.7\nFIELDS {' '.join(_PCL_FIELDS[:field_count])}\n"
        f"SIZE{' 4' * field_count}\nTYPE{' F' * field_count}\nCOUNT{' 1' * field_count}\n"
        f"WIDTH {point_count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {point_count}\nDATA binary\n"
    )
    return header.encode() + cloud.tobytes()


def _encode_xyz(cloud: np.ndarray) -> bytes:
    """Return `cloud` as text, one point per line, with seven decimals."""
    row_format = b" ".join([b"%.7f"] * cloud.shape[1]) + b"\n"
    starts = range(0, len(cloud), _XYZ_BLOCK_ROWS)
    return b"".join(format_rows(row_format, cloud[start : start + _XYZ_BLOCK_ROWS]) for start in starts)


def _encode_npy(cloud: np.ndarray) -> bytes:
    """Return an NPY file of `cloud`."""
    buffer = io.BytesIO()
    np.save(buffer, cloud)
    return buffer.getvalue()


def _encode_obj(vertices: np.ndarray, mesh: Mesh) -> bytes:
    """Return an OBJ file of `vertices` (V, 3 or 6), with the faces, the vertex colors and the UVs of `mesh`."""
    content = f"# {SIGNATURE_PLACEHOLDER}\n".encode()
    vertex_columns = list(format_floats(vertices[:, :3].T))
    if mesh.colors is not None:
        vertex_columns += list(format_values(b" %.4f", np.arange(256) / 255).take(mesh.colors.T))
    content += join_columns(b"v", vertex_columns)
    corner_fields = [format_indices(b" ", mesh.faces.T)]
    if mesh.uvs is not None:
        uvs, uv_indices = index_uvs(mesh)
        content += format_rows(b"vt %.6f %.6f\n", uvs)
        corner_fields.append(format_indices(b"/", uv_indices.T))
    if vertices.shape[1] == 6:
        content += join_columns(b"vn", list(format_floats(vertices[:, 3:].T)))
        corner_fields.append(format_indices(b"//" if mesh.uvs is None else b"/", mesh.faces.T))
    return content + join_columns(b"f", [field[corner] for corner in range(3) for field in corner_fields])


def _encode_stl(mesh: Mesh) -> bytes:
    """Return a binary STL file of `mesh`."""
    records = np.zeros(len(mesh.faces), [("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attributes", "<u2")])
    records["normal"] = normalize_vectors(mesh.compute_face_vectors())
    records["vertices"] = mesh.vertices.take(mesh.faces, axis=0)
    return struct.pack("<80sI", SIGNATURE_PLACEHOLDER.encode(), len(records)) + records.tobytes()
