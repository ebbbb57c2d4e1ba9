"""Encodings of a mesh's colors that several formats share."""

import io
import re
import zlib

import numpy as np
from PIL import Image

from sketch2symm.runtime.mesh.mesh import DEFAULT_SRGB_COLOR, Mesh, normalize_vectors
from sketch2symm.runtime.packed_colors import pack_colors, quantize_colors

_SRGB_LEVELS = np.arange(256) / 255
_LINEAR_LEVELS = np.where(_SRGB_LEVELS <= 0.04045, _SRGB_LEVELS / 12.92, ((_SRGB_LEVELS + 0.055) / 1.055) ** 2.4)
_MAX_PALETTE_SIZE = 8
_MIN_PALETTE_DISTANCE = 36  # In levels of 255.
_MIN_PALETTE_FRACTION = 0.003  # Of the surface.
_MIN_SPLIT_EXTENT = 0.01  # In meters. The parts of a smaller mesh may have too little volume for MuJoCo.
_TETRAHEDRON_DEPTH = 0.006  # Of the longest side: less than the thinnest wall.


def convert_to_linear(colors: np.ndarray) -> np.ndarray:
    """Convert the uint8 sRGB `colors` to linear intensities from 0 to 1."""
    return _LINEAR_LEVELS.take(colors)


def encode_png(pixels: np.ndarray | Image.Image) -> bytes:
    """Return the uint8 grayscale or RGB image `pixels` as a PNG file, compressed for speed."""
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(pixels)).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def get_sidecar_name(name: str, suffix: str) -> str:
    """Return the name of the sidecar file of `name` with `suffix`, without the spaces that OBJ and MTL cannot quote."""
    safe_name = re.sub(r"^-|[^\w.-]", "_", name)  # In an MTL file, a leading hyphen starts an option.
    checksum = "" if safe_name == name else f"{zlib.crc32(name.encode(errors='replace')):08x}-"
    return f"{checksum}{safe_name}{suffix}"


def index_uvs(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct UVs (N, 2) of `mesh`, with V up as in OBJ and MJCF, and each corner's index (F, 3)."""
    assert mesh.uvs is not None
    keys, indices = np.unique(np.ascontiguousarray(mesh.uvs, np.float32).view(np.int64).ravel(), return_inverse=True)
    return keys.view(np.float32).reshape(-1, 2) * [1, -1] + [0, 1], indices.reshape(-1, 3)


def split_by_color(mesh: Mesh) -> list[tuple[np.ndarray, Mesh]]:
    """Reduce `mesh` to a few colors, for formats with one color per mesh. Returns each uint8 (3,) color and its faces.

    The most frequent color is first. A mesh with no vertex colors is one part, white if it has a texture.
    """
    if mesh.colors is None:
        return [(np.array(DEFAULT_SRGB_COLOR if mesh.texture is None else (255, 255, 255), np.uint8), mesh)]
    colors = mesh.colors[mesh.faces[:, 0]] if mesh.face_colors is None else mesh.face_colors
    areas = np.linalg.norm(mesh.compute_face_vectors(), axis=1)
    bins = quantize_colors(pack_colors(colors))
    is_pending = np.ones(len(colors), bool)
    palette: list[np.ndarray] = []
    distances = []
    while len(palette) < _MAX_PALETTE_SIZE and areas[is_pending].sum() > _MIN_PALETTE_FRACTION * areas.sum():
        is_selected = is_pending & (bins == np.bincount(bins, areas * is_pending).argmax())
        palette.append(np.average(colors[is_selected], axis=0, weights=areas[is_selected]).round())
        distances.append(np.abs(colors - palette[-1]).max(axis=1))
        is_pending &= distances[-1] > _MIN_PALETTE_DISTANCE
    extent = np.ptp(mesh.vertices, axis=0).max()
    if len(palette) == 1 or extent < _MIN_SPLIT_EXTENT:
        return [(palette[0].astype(np.uint8), Mesh(mesh.vertices, mesh.faces))]
    labels = np.argmin(distances, axis=0)
    parts = {label: Mesh(mesh.vertices, mesh.faces[labels == label]) for label in np.unique(labels)}
    return [
        (palette[label].astype(np.uint8), _add_volume(part.remove_unused_vertices(), _TETRAHEDRON_DEPTH * extent))
        for label, part in parts.items()
    ]


def _add_volume(patch: Mesh, depth: float) -> Mesh:
    """Return `patch` with a tetrahedron hidden at most `depth` under its largest face. MuJoCo rejects a flat mesh."""
    face_vectors = patch.compute_face_vectors()
    largest = np.linalg.norm(face_vectors, axis=1).argmax(keepdims=True)
    corners = patch.vertices[patch.faces[largest[0]]]
    centroid = corners.mean(axis=0)
    inward = -depth * normalize_vectors(face_vectors[largest])
    tetrahedron = np.vstack([(corners + centroid) / 2 + inward / 2, centroid + inward]).astype(np.float32)
    faces = np.array([[0, 1, 2], [1, 0, 3], [2, 1, 3], [0, 2, 3]], np.int32) + len(patch.vertices)
    return Mesh(np.vstack([patch.vertices, tetrahedron]), np.vstack([patch.faces, faces]))
