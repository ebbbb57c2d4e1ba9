"""Stage 3's losses. The true shape is first registered to stage 2's points, so they supervise only its surface."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sketch2symm.training.data.dataset import SolidBatch
from sketch2symm.training.losses.geometry import gather_points, sample_points
from sketch2symm.training.losses.registration import Registration
from sketch2symm.training.networks.field import DEPTH_CHANNEL, MASK_CHANNEL, CoarseField, combine_components
from sketch2symm.training.networks.sampling import sample_volumes
from sketch2symm.training.networks.stage import create_constant

# Queries per sample, besides one near each true surface point.
_PREDICTED_QUERY_COUNT = 1024  # near stage 2's points
_UNIFORM_QUERY_COUNT = 768
_NORMAL_QUERY_COUNT = 1024
_DETAIL_QUERY_COUNT = 640  # near thin parts and parts on one side, which have little area
_TETRAHEDRON = (1, 1, 1, 1, -1, -1, -1, 1, -1, -1, -1, 1)
_THIN_RADIUS = 0.045  # A point is in a thin part or gap if the occupancy changes within this distance on both sides.
_THIN_DIRECTIONS = (1, 0, 0, 0, 1, 0, 0, 0, 1, *(value / 3**0.5 for value in _TETRAHEDRON))
# Most queries are near the true surface, which biases an uncertain field toward a solid sheet. This weight on the
# queries in the gaps between slats cancels that bias.
_GAP_WEIGHT = 4.0
_MIN_GAP_DISTANCE = 0.016  # from the solid
_GRADIENT_STEP = 0.006  # half the step of the finite differences that estimate the field's gradient


class OccupancyTargets(NamedTuple):
    """Query positions, in [-1, 1] across the field's bounding box, and their labels."""

    positions: Tensor  # (N, Q, 3)
    inside: Tensor  # (N, Q), 1 or 0
    weights: Tensor  # (N, Q), of the occupancy loss
    surface: Tensor  # (N, R, 3), the positions at which the normal is supervised
    normals: Tensor  # (N, R, 3)


def _lookup_occupancy(solids: SolidBatch, points: Tensor) -> Tensor:
    """Return the occupancy (N, Q) of `solids` at the nearest node to each of `points` (N, Q, 3). Borders are empty."""
    minimum, maximum = solids.bounds.split(1, 1)
    size = solids.bits.shape[1]
    coordinates = (points - minimum) / (maximum - minimum) * (size - 1)
    x, y, z = coordinates.round().clamp(0, size - 1).long().unbind(2)
    node_indices = (x * size + y) * size + z
    packed_bytes = solids.bits.flatten(1).gather(1, node_indices >> 3).long()
    return ((packed_bytes >> (node_indices & 7)) & 1).float()


def _probe_occupancy(solids: SolidBatch, points: Tensor, radius: float) -> Tensor:
    """Return the occupancy (2 D, N, Q) of `solids` at `radius` from `points`, along and against D directions."""
    offsets = create_constant(points, *_THIN_DIRECTIONS).view(-1, 1, 3) * radius
    probes = points[:, None] + torch.cat([offsets, -offsets])
    return _lookup_occupancy(solids, probes.flatten(1, 2)).unflatten(1, (2 * len(offsets), -1)).transpose(0, 1)


def _measure_thinness(solids: SolidBatch, points: Tensor, occupancy: Tensor | float) -> Tensor:
    """Return the squared fraction of the lines through `points` (N, Q, 3) that differ from `occupancy` at both ends.

    The result (N, Q) is 0 at a flat face of a thick part of `solids`, about 0.5 in a board and about 0.75 in a rod.
    """
    forward, backward = (_probe_occupancy(solids, points, _THIN_RADIUS) != occupancy).chunk(2)
    return (forward & backward).float().mean(0).square()


def _sample_detail_surface(solids: SolidBatch) -> Tensor:
    """Sample the indices (N, `_DETAIL_QUERY_COUNT`) of surface points of `solids`, most on thin or one-sided parts."""
    interior = solids.surface.float() - 0.005 * solids.normals.float()
    deep_interior = interior - 0.02 * solids.normals.float()
    mirrored_occupancy = _lookup_occupancy(solids, deep_interior * create_constant(interior, -1, 1, 1))
    is_one_sided = _lookup_occupancy(solids, deep_interior) > mirrored_occupancy
    cumulative = (_measure_thinness(solids, interior, 1.0).square() + is_one_sided + 0.01).cumsum(1)
    draws = torch.rand_like(cumulative[:, :_DETAIL_QUERY_COUNT]) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, draws).clamp(max=cumulative.shape[1] - 1)


@torch.no_grad()
def sample_targets(
    solids: SolidBatch, field: CoarseField, points: Tensor, registration: Registration, has_slats: Tensor
) -> OccupancyTargets:
    """Sample queries in the box of `field`, mostly near the surface of `solids` or near the predicted `points`.

    `registration` maps between the frame of `solids` and that of `points` (N, P, 3). Where `has_slats` (N,), the empty
    space that the upper half of `points` covers has a higher weight.
    """
    surface = registration.from_truth(solids.surface.float())
    normals = functional.normalize(solids.normals[:, :_NORMAL_QUERY_COUNT].float() / registration.scale, dim=2)
    detail_surface = gather_points(surface, _sample_detail_surface(solids))
    anchors = torch.cat([surface, detail_surface, sample_points(points, _PREDICTED_QUERY_COUNT)], 1)
    jittered = anchors + torch.randn_like(anchors) * (0.005 + 0.035 * torch.rand_like(anchors[..., :1]))
    uniform_positions = torch.rand_like(jittered[:, :_UNIFORM_QUERY_COUNT]) * 2 - 1
    near_positions = ((jittered - field.center) / field.half_extent).clamp(-1, 1)
    positions = torch.cat([near_positions, uniform_positions], 1)
    true_positions = registration.to_truth(positions * field.half_extent + field.center)
    inside = _lookup_occupancy(solids, true_positions)
    # Thin parts and thin gaps get the same weight, because a higher weight for parts alone thickens them.
    weights = 1 + _measure_thinness(solids, true_positions, inside)
    point_queries = slice(anchors.shape[1] - _PREDICTED_QUERY_COUNT, anchors.shape[1])
    is_near_solid = _probe_occupancy(solids, true_positions[:, point_queries], _MIN_GAP_DISTANCE).amax(0)
    is_gap = (1 - torch.maximum(is_near_solid, inside[:, point_queries])) * has_slats[:, None]
    is_gap = is_gap * (anchors[:, point_queries, 1] > 0)  # Around the legs, the weight would make them thinner.
    weights[:, point_queries] += _GAP_WEIGHT * is_gap
    normal_offsets = normals * (0.002 + 0.012 * torch.rand_like(normals[..., :1]))
    offset_surface = surface[:, :_NORMAL_QUERY_COUNT] + normal_offsets
    return OccupancyTargets(positions, inside, weights, (offset_surface - field.center) / field.half_extent, normals)


def interpolate_logits(field: CoarseField, positions: Tensor) -> Tensor:
    """Compute the logits (N, Q) that the upsampled `field` has at `positions` (N, Q, 3)."""
    return combine_components(sample_volumes(field.values, positions))


def compute_field_losses(field: CoarseField, targets: OccupancyTargets, images: Tensor) -> dict[str, Tensor]:
    """Compute the unweighted losses (N,) of `field` against `targets` and the true `images` (N, 3, S/2, S/2)."""
    corners = create_constant(targets.surface, *_TETRAHEDRON).view(4, 3)
    probes = targets.surface[:, :, None] + corners * _GRADIENT_STEP / field.half_extent[:, None]
    all_logits = interpolate_logits(field, torch.cat([targets.positions, probes.flatten(1, 2)], 1))
    logits, probe_logits = all_logits.split([targets.positions.shape[1], 4 * _NORMAL_QUERY_COUNT], 1)
    outward_gradient = -probe_logits.unflatten(1, (-1, 4)) @ corners
    predicted_normals = outward_gradient / (outward_gradient.square().sum(2, keepdim=True) + 0.1).sqrt()
    normal_errors = predicted_normals - targets.normals

    features = field.image_features.float()
    true_pixels = images.permute(0, 2, 3, 1)
    is_foreground = true_pixels[..., 1:].amin(-1) < 0.9
    centered_pixels = true_pixels.roll(1, -1) - create_constant(true_pixels, 0.45, 0.5, 0.45)
    true_geometry = centered_pixels * create_constant(true_pixels, 5, 2.5, 2.5)  # depth, and two normal components
    geometry_loss = (features[..., DEPTH_CHANNEL : DEPTH_CHANNEL + 3] - true_geometry).abs().mean(-1) * is_foreground
    mask_logits = features[..., MASK_CHANNEL] * 3
    mask_loss = functional.binary_cross_entropy_with_logits(mask_logits, is_foreground.float(), reduction="none")
    occupancy_loss = functional.binary_cross_entropy_with_logits(logits, targets.inside, reduction="none")
    return {
        "occupancy": (occupancy_loss * targets.weights).mean(1),
        # Not squared: the squared error's optimum is a tilted normal wherever the network is uncertain.
        "normals": (normal_errors.square().sum(2) + 0.003).sqrt().mean(1),
        "picture": (mask_loss + geometry_loss).mean((1, 2)),
    }
