"""The geometry that output settings describe: a result's points, mesh or camera, transformed."""

from typing import TYPE_CHECKING

import numpy as np

from sketch2symm.runtime.errors import BundleError
from sketch2symm.runtime.mesh.mesh import Mesh
from sketch2symm.runtime.options import FORMATS, OutputSettings
from sketch2symm.runtime.output.sizing import compute_scale, should_exchange_sides
from sketch2symm.runtime.output.transform import (
    Transform,
    compute_bounds,
    compute_camera_azimuth,
    compute_inlier_bounds,
)
from sketch2symm.runtime.sizes import METERS_PER_UNIT

if TYPE_CHECKING:
    from sketch2symm.runtime.result import Result


def build_cloud(result: "Result", settings: OutputSettings) -> np.ndarray:
    """Return the point cloud of `result` for `settings`: float32 (N, 3), or (N, 6) with normals.

    If `settings` describe a mesh, the cloud has that mesh's transform.
    """
    if settings.samples_solid:
        points, normals = build_mesh(result, settings).sample_surface(settings.points or len(result.points))
        return np.hstack([points, normals]) if settings.normals else points
    bounds = _compute_output_bounds(result, settings)
    # Outliers are clamped to the bounds, so that the cloud has the requested size and no point below the floor.
    points = result.points.clip(*bounds) if settings.size is not None or settings.floor else result.points
    return _create_transform(result, settings, bounds).transform_points(points)


def build_mesh(result: "Result", settings: OutputSettings) -> Mesh:
    """Return a new mesh of `result` for `settings`."""
    return compute_transform(result, settings).transform_mesh(result.solid.get_mesh(settings.faces))


def build_colored_mesh(result: "Result", settings: OutputSettings) -> Mesh:
    """Return a new mesh of `result` for `settings`, with its colors or its texture if the format can store them."""
    return compute_transform(result, settings).transform_mesh(get_colored_mesh(result, settings))


def get_colored_mesh(result: "Result", settings: OutputSettings) -> Mesh:
    """Return the shared mesh of `result`, in the model's frame, that `build_colored_mesh` transforms for `settings`."""
    color = settings.color if FORMATS[settings.format].supports_color else "none"
    return result.colors.get_mesh(settings.faces, color, settings.texture)


def compute_transform(result: "Result", settings: OutputSettings) -> Transform:
    """Return the transform from the model's frame of `result` to the coordinates that `settings` describe."""
    return _create_transform(result, settings, _compute_output_bounds(result, settings))


def compute_yaw(result: "Result", settings: OutputSettings) -> float:
    """Return the rotation about the vertical, in radians, from the upright pose of `result` to `settings.pose`."""
    if settings.pose == "upright":
        return 0
    return _compute_fitting_azimuth(result, settings) - _compute_drawn_azimuth(result)


def describe_size_adjustment(result: "Result", settings: OutputSettings) -> str | None:
    """Return a message if the width and the depth of `settings.size` are exchanged for `result`."""
    if not _compute_fitting_azimuth(result, settings):
        return None
    return (
        f"the size would distort this {result.category}, so its width and depth were exchanged and it was turned "
        "by 90 degrees; set stretch to apply the size as given"
    )


def _compute_fitting_azimuth(result: "Result", settings: OutputSettings) -> float:
    """Return 0, or plus or minus pi / 2 if `settings.size` fits `result` only with that side turned to the front."""
    size = settings.metric_size
    if settings.stretch or not isinstance(size, tuple):
        return 0
    # The points decide, so that the cloud and every mesh of one result agree.
    if not should_exchange_sides(np.ptp(compute_inlier_bounds(result.points), axis=0), size):
        return 0
    return float(np.copysign(np.pi / 2, _compute_drawn_azimuth(result) if "camera" in result.outputs else 1))


def _compute_drawn_azimuth(result: "Result") -> float:
    """Return the azimuth, in radians, from which `result` was drawn. Raises BundleError if it has no camera."""
    if "camera" not in result.outputs:
        raise BundleError(
            "this bundle predicts no camera, which the drawn pose needs; use the shipped model (omit --model), "
            "or export the checkpoint again with s2s-export"
        )
    return compute_camera_azimuth(result.outputs["camera"])


def _compute_output_bounds(result: "Result", settings: OutputSettings) -> np.ndarray:
    """Return the (2, 3) bounding box of `result` to which `settings.size` and `settings.floor` apply."""
    if settings.needs_solid:
        return compute_bounds(result.solid.get_mesh(settings.faces).vertices)
    if settings.size is not None or settings.floor:
        return compute_inlier_bounds(result.points)
    return compute_bounds(result.points)


def _create_transform(result: "Result", settings: OutputSettings, bounds: np.ndarray) -> Transform:
    """Return the transform that `settings` describe for the geometry of `result` with the (2, 3) `bounds`."""
    size = settings.metric_size
    azimuth = _compute_fitting_azimuth(result, settings)
    if azimuth and isinstance(size, tuple):
        size = size[::-1]
    return Transform.from_bounds(
        bounds,
        compute_scale(bounds[1] - bounds[0], size, result.category) / METERS_PER_UNIT[settings.units],
        axes=settings.effective_axes,
        floor=settings.floor or FORMATS[settings.format].is_rigid_body,
        azimuth=azimuth if settings.pose == "upright" else _compute_drawn_azimuth(result),
    )
