"""Several objects on one floor, as one MJCF or GLB file."""

import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from sketch2symm.runtime.errors import OptionError, OutputWarning, SketchError
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.options import FORMATS, OutputSettings, create_scene_settings, get_path_format, sanitize_name
from sketch2symm.runtime.output.encoders import encode_zip
from sketch2symm.runtime.output.geometry import build_colored_mesh, build_mesh, describe_size_adjustment
from sketch2symm.runtime.output.gltf import GlbBuilder
from sketch2symm.runtime.output.layout import arrange_as_drawn, arrange_in_rows
from sketch2symm.runtime.output.mjcf import MjcfBuilder
from sketch2symm.runtime.output.rigid_body import RigidBody, build_rigid_body
from sketch2symm.runtime.output.signature import sign_content
from sketch2symm.runtime.output.transform import compute_bounds
from sketch2symm.runtime.output.writer import save_output

if TYPE_CHECKING:
    from sketch2symm.runtime.result import Result


@dataclass(frozen=True, eq=False)
class SceneObject:
    """One object of a scene."""

    name: str
    """Unique within the scene."""
    result: "Result"
    bounds: tuple[float, float, float, float] | None = None
    """(left, top, right, bottom) of its drawing on the page. None if the scene is not from a page."""


@dataclass(frozen=True)
class EncodedScene:
    """The files of a scene, and what they contain."""

    files: dict[str, bytes]
    """The signed contents by file name: the scene, followed by any textures."""
    objects: list[dict[str, Any]]
    """A summary of each object, as JSON values."""
    errors: list[str]
    """One message for each object that was skipped."""

    def to_bytes(self) -> bytes:
        """Return the scene's file, or a ZIP archive if it has sidecar files."""
        return encode_zip(self.files) if len(self.files) > 1 else next(iter(self.files.values()))


@dataclass(frozen=True, eq=False)
class Scene:
    """Several results that are written as one file. The methods' keyword arguments are fields of `OutputSettings`."""

    objects: list[SceneObject]
    errors: list[str] = field(default_factory=list)
    """One message for each sketch that could not be read."""
    rotate: float = 0
    """The clockwise rotation of the page, in degrees. The objects' bounds are those before it."""

    def encode(self, format: str = "mjcf", **settings: Any) -> bytes:
        """Return the bytes of a file in `format`, "mjcf" or "glb". A textured MJCF is returned as a ZIP archive."""
        return self._encode_with_warnings(None, format, settings).to_bytes()

    def save(self, path: str | os.PathLike[str], format: str | None = None, **settings: Any) -> Path:
        """Write the scene to `path` as `Result.save` does. `format` defaults to that of the suffix."""
        path = Path(path)
        save_output(path, self._encode_with_warnings(path.name, format or get_path_format(path), settings).files)
        return path

    def _encode_with_warnings(self, file_name: str | None, format: str, settings: dict[str, Any]) -> EncodedScene:
        """Encode the scene as `file_name` in `format` with `settings`, and warn of each skipped or rotated object."""
        encoded = encode_scene(self, file_name, create_scene_settings(OutputSettings(format, **settings)))
        notes = [f"{summary['name']}: {summary['size_note']}" for summary in encoded.objects if summary["size_note"]]
        for message in [f"skipped {error}" for error in encoded.errors] + notes:
            warnings.warn(message, OutputWarning, stacklevel=3)
        return encoded


def encode_scene(scene: Scene, file_name: str | None, settings: OutputSettings) -> EncodedScene:
    """Encode `scene` as the file `file_name`, with `settings` from `create_scene_settings`.

    An object with no valid solid is skipped. Raises SketchError if none remains.
    """
    file_name = file_name or f"scene{FORMATS[settings.format].suffix}"
    errors = list(scene.errors)
    assets: dict[SceneObject, Mesh | RigidBody] = {}
    for scene_object in scene.objects:
        try:
            assets[scene_object] = _build_asset(scene_object, settings)
        except (SketchError, OptionError) as error:
            errors.append(f"{scene_object.name}: {error}")
    if not assets:
        raise SketchError(f"the scene has no object: {errors[0]}" if errors else "the scene has no object")

    # The layout is in glTF's axes. A drawn pose moves the center of the bounding box off the object's origin.
    layout_settings = replace(settings, format="glb", faces=None, mass=None, static=False)
    bounds = np.array([compute_bounds(build_mesh(entry.result, layout_settings).vertices) for entry in assets], float)
    sizes = bounds[:, 1] - bounds[:, 0]
    positions = np.zeros_like(sizes)
    positions[:, ::2] = _arrange_objects(list(assets), sizes, scene.rotate) - bounds.mean(axis=1)[:, ::2]
    if settings.format == "glb":
        files = {file_name: _encode_glb(assets, positions)}
    else:
        positions = np.roll(positions, 1, axis=1)  # To ROS's axes.
        builder = MjcfBuilder(settings.name or sanitize_name(PurePath(file_name).stem), file_name)
        builder.add_floor(half_extent=float(np.abs(positions).max() + sizes.max()))
        for body, position in zip(assets.values(), positions, strict=True):
            assert isinstance(body, RigidBody)
            builder.add_body(body, position)
        files = builder.encode_files()
    summaries = [
        _summarize_object(scene_object, settings)
        | {"size": size.round(5).tolist(), "position": position.round(5).tolist(), "mass": getattr(asset, "mass", None)}
        for (scene_object, asset), size, position in zip(assets.items(), sizes, positions, strict=True)
    ]
    return EncodedScene({name: sign_content(content) for name, content in files.items()}, summaries, errors)


def _build_asset(scene_object: SceneObject, settings: OutputSettings) -> Mesh | RigidBody:
    """Return the colored mesh or the rigid body of `scene_object`, according to `settings.format`."""
    if settings.format == "glb":
        return build_colored_mesh(scene_object.result, settings)
    return build_rigid_body(scene_object.result, settings, scene_object.name)


def _arrange_objects(objects: list[SceneObject], sizes: np.ndarray, degrees: float) -> np.ndarray:
    """Return the floor positions (N, 2) of `objects` with `sizes` (N, 3), for a page rotated clockwise by `degrees`."""
    footprints = sizes[:, ::2]
    if any(scene_object.bounds is None for scene_object in objects):
        return arrange_in_rows(footprints)
    corners = np.array([scene_object.bounds for scene_object in objects], float).reshape(-1, 2, 2)
    corners /= np.abs(corners).max()  # Strokes may have any magnitude.
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    page_centers = corners.mean(axis=1) @ [[cos, sin], [-sin, cos]]
    return arrange_as_drawn(footprints, page_centers, sizes.max(axis=1) / np.ptp(corners, axis=1).max(axis=1))


def _encode_glb(assets: dict[SceneObject, Any], positions: np.ndarray) -> bytes:
    """Return an unsigned GLB file with one named node for each mesh in `assets`, at `positions` (N, 3)."""
    builder = GlbBuilder()
    for (scene_object, mesh), position in zip(assets.items(), positions, strict=True):
        builder.add_mesh(mesh, name=scene_object.name, translation=position.tolist())
    return builder.encode()


def _summarize_object(scene_object: SceneObject, settings: OutputSettings) -> dict[str, Any]:
    """Return the name, the classification and the page bounds of `scene_object`, and any note on `settings.size`."""
    result = scene_object.result
    return {
        "name": scene_object.name,
        "category": result.category,
        "confidence": round(result.confidence, 4),
        "uncertain": result.uncertain,
        "doubt": result.doubt,
        "bounds": scene_object.bounds and list(scene_object.bounds),
        "size_note": describe_size_adjustment(result, settings),
    }
