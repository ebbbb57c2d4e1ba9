"""The transform from the model's frame to another program's axes, scale and origin."""

from dataclasses import dataclass

import numpy as np

from sketch2symm.runtime.mesh.mesh import Mesh

# Unity and Unreal are left-handed.
_AXES_FROM_GLTF = {
    "gltf": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "ros": [[0, 0, 1], [1, 0, 0], [0, 1, 0]],
    "unity": [[-1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "unreal": [[0, 0, 1], [-1, 0, 0], [0, 1, 0]],
}
_MAX_OUTLIERS = 4  # On each side of the box: two points and their reflections.
_OUTLIER_GAP_FRACTION = 0.03  # Of the longest side.
_MIN_POINTS_FOR_OUTLIERS = 500  # In a sparser cloud such gaps are normal.


@dataclass(frozen=True, eq=False)
class Transform:
    """Maps from glTF's axes: multiply by `scale` (3,), add `translation` (3,), then apply `rotation` (3, 3).

    `rotation` includes the pose and the change of axes, so it is a reflection for left-handed axes.
    """

    scale: np.ndarray
    translation: np.ndarray
    rotation: np.ndarray

    @classmethod
    def from_bounds(
        cls, bounds: np.ndarray, scale: np.ndarray, *, axes: str, floor: bool, azimuth: float
    ) -> "Transform":
        """Build the transform for an object with the (2, 3) `bounds`, which is multiplied by `scale` (3,).

        `axes` and `floor` are as in `OutputSettings`. The side at `azimuth` radians from the front turns to the front.
        """
        scale = scale.astype(np.float32)
        cos, sin = np.round([np.cos(azimuth), np.sin(azimuth)], 15)  # Exact for a quarter turn.
        rotation = np.array(_AXES_FROM_GLTF[axes]) @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]
        origin = np.zeros(3, np.float32)
        if floor:
            origin[:] = bounds.mean(axis=0)
            origin[1] = bounds[0, 1]
        return cls(scale, 0 - origin * scale, rotation.astype(np.float32))

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Return `points` (..., 3), transformed, as a new float32 array."""
        # NumPy is slow to broadcast over a last axis of length 3, so each coordinate is scaled separately.
        scaled = np.empty(points.shape, np.float32)
        for axis in range(3):
            scaled[..., axis] = points[..., axis].astype(np.float32) * self.scale[axis] + self.translation[axis]
        return scaled if np.array_equal(self.rotation, np.eye(3)) else scaled @ self.rotation.T

    def transform_camera(self, camera: np.ndarray) -> np.ndarray:
        """Return the (3, 4) camera that projects the transformed object as `camera` projects the original."""
        matrix = np.eye(4)
        matrix[:3] = self.rotation @ np.column_stack([np.diag(self.scale), self.translation])
        return camera @ np.linalg.inv(matrix)

    def transform_mesh(self, mesh: Mesh) -> Mesh:
        """Return a transformed copy of `mesh`. A reflection reverses the winding, so that faces still point outward."""
        is_reflection = np.linalg.det(self.rotation) < 0
        arrays = {name: array for name, array in vars(mesh).items() if array is not None and name != "vertices"}
        if is_reflection:
            arrays |= {name: arrays[name][:, ::-1] for name in ("faces", "uvs") if name in arrays}
        return Mesh(self.transform_points(mesh.vertices), **{name: array.copy() for name, array in arrays.items()})


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """Return the minimum and maximum corners (2, 3) of `points` (N, 3)."""
    coordinates = np.ascontiguousarray(points.T)
    return np.stack([coordinates.min(1), coordinates.max(1)])


def compute_inlier_bounds(points: np.ndarray) -> np.ndarray:
    """Return the bounds (2, 3) of `points` (N, 3), without the few on each side that a gap separates from the rest."""
    if len(points) < _MIN_POINTS_FOR_OUTLIERS:
        return compute_bounds(points)
    coordinates = np.sort(points.T, axis=1)
    # (2, 3, _MAX_OUTLIERS + 1): each axis's lowest and highest coordinates, outermost first.
    extremes = np.stack([coordinates[:, : _MAX_OUTLIERS + 1], coordinates[:, : -_MAX_OUTLIERS - 2 : -1]])
    longest_side = (extremes[1, :, -1] - extremes[0, :, -1]).max()
    is_gap = np.abs(np.diff(extremes)) > _OUTLIER_GAP_FRACTION * longest_side
    outlier_counts = (is_gap * np.arange(1, _MAX_OUTLIERS + 1)).max(-1, keepdims=True)
    return np.take_along_axis(extremes, outlier_counts, -1)[..., 0]


def compute_camera_azimuth(camera: np.ndarray) -> float:
    """Return the azimuth of the (3, 4) `camera` in radians, from the front (+Z) towards +X."""
    # The world direction of the image's x axis. Unlike the viewing direction, it is well conditioned in a top view.
    right = camera[0, :3] * camera[2, 3] - camera[2, :3] * camera[0, 3]
    return float(np.arctan2(-right[2], right[0]))
