"""Projection of points, interpolation of features at them, and the reverse: splatting points onto a grid."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Sampler = Literal["matmul", "grid_sample"]


def project_points(points: Tensor, cameras: Tensor) -> Tensor:
    """Project `points` (N, P, 3) through `cameras` (N, 3, 4) to sketch coordinates (N, P, 2) in [-1, 1], y down."""
    # The points are on the last axis meanwhile, so that no exported operator has an inner loop of length 3.
    linear, offset = cameras.split([3, 1], 2)
    with torch.autocast(points.device.type, enabled=False):
        scaled_positions, depth = (linear @ points.transpose(1, 2) + offset).split([2, 1], 1)
    return (scaled_positions / depth.clamp(min=0.3)).transpose(1, 2)


class BilinearSampler(nn.Module):
    """Bilinear interpolation with zero padding. Both values of `method` give the same result.

    "matmul" trains faster on a CPU and works in every ONNX opset. "grid_sample" is faster otherwise and needs opset 16.
    """

    method: Sampler = "matmul"

    def forward(self, maps: Tensor, positions: Tensor) -> Tensor:
        """Sample the square `maps` (N, C, H, H) at `positions` (N, P, 2) in [-1, 1]: (N, C, P)."""
        if self.method == "grid_sample":
            return functional.grid_sample(maps, positions[:, :, None], align_corners=False).squeeze(3)
        size = int(maps.shape[-1])
        pixel_centers = torch.arange(size, device=positions.device).to(positions.dtype) + 0.5 - size / 2
        pixel_distances = (positions[..., None] * (size / 2) - pixel_centers).abs()
        axis_weights = (1 - pixel_distances).relu().to(maps.dtype)
        weights = (axis_weights[:, :, 1, :, None] * axis_weights[:, :, 0, None, :]).flatten(2)
        return (weights @ maps.flatten(2).transpose(1, 2)).transpose(1, 2)


def sample_volumes(volumes: Tensor, positions: Tensor) -> Tensor:
    """Sample `volumes` (N, C, X, Y, Z) trilinearly at `positions` (N, P, 3) in [-1, 1], clamped: (N, C, P)."""
    grid = positions.flip(-1)[:, None, None]
    return functional.grid_sample(volumes, grid, padding_mode="border", align_corners=False)[:, :, 0, 0]


def compute_cell_centers(count: int, device: torch.device | None = None) -> Tensor:
    """Compute, on `device`, the centers of `count` equal cells that divide [-1, 1]."""
    return (torch.arange(count, device=device) + 0.5) * (2 / count) - 1


def compute_hat_weights(positions: Tensor, centers: Tensor) -> Tensor:
    """Compute the linear interpolation weights (..., S, P) of `positions` (..., P) on the cell `centers` (S,)."""
    distances = (positions[..., None, :] - centers[:, None]).abs()
    return (1 - distances * (len(centers) / 2)).relu()


def _scatter_points(positions: Tensor, weights: Tensor, size: int) -> Tensor:
    """Compute what `Splat` does for `positions`, `weights` and `size` cells per axis, touching only nearby cells."""
    coordinates = (positions + 1) * (size / 2) - 0.5
    neighbors = coordinates.floor()[:, :, None] + torch.arange(2)[:, None]  # (N, D, 2, P)
    neighbor_weights = (1 - (coordinates[:, :, None] - neighbors).abs()) * (neighbors >= 0) * (neighbors < size)
    indices = torch.zeros_like(weights, dtype=torch.int64)[:, :, None]
    products = weights[:, :, None]  # (N, K, corners, P)
    for axis_indices, axis_weights in zip(neighbors.long().unbind(1), neighbor_weights.unbind(1), strict=True):
        indices = (indices[:, :, :, None] * size + axis_indices.clamp(0, size - 1)[:, None, None]).flatten(2, 3)
        products = (products[:, :, :, None] * axis_weights[:, None, None]).flatten(2, 3)
    grid_shape = [size] * positions.shape[1]
    sums = products.new_zeros(*weights.shape[:2], math.prod(grid_shape))
    return sums.scatter_add(2, indices.flatten(2), products.flatten(2)).unflatten(2, grid_shape).to(weights.dtype)


class Splat(nn.Module):
    """Accumulates weighted points on a grid with a matrix product, which suits a GPU.

    Store it in an attribute named `splat`: by that name, the INT8 graphs for CPUs replace it with a scatter.
    """

    def forward(self, positions: Tensor, weights: Tensor, centers: Tensor) -> Tensor:
        """Splat `weights` (N, K, P) at `positions` (N, D, P) onto cells at `centers` (S,): (N, K, S, ..., S)."""
        if self.training and positions.is_cpu:
            return _scatter_points(positions, weights, len(centers))
        *leading_axes, last_axis = compute_hat_weights(positions, centers).to(weights.dtype).unbind(1)
        products = weights
        for axis_weights in leading_axes:
            products = (products[:, :, None] * axis_weights[:, None]).flatten(1, 2)
        sums = products @ last_axis.transpose(1, 2)
        return sums.reshape(-1, int(weights.shape[1]), *[len(centers)] * (len(leading_axes) + 1))
