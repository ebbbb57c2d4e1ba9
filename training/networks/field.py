"""Stage 3: predicts an occupancy field, with its layout from the points and its detail from the sketch."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sketch2symm.training.config import FieldConfig
from sketch2symm.training.networks.hull_fit import HullFit
from sketch2symm.training.networks.sampling import Splat, compute_cell_centers, compute_hat_weights
from sketch2symm.training.networks.stage import Float32, StageModule, create_constant
from sketch2symm.training.networks.unet import Convolution, UNet, to_channels_first, to_channels_last, unfold_cells

_OUTLIER_COUNT = 5  # points that may be outside each face of the bounding box
_COMPONENT_COUNT = 4  # the smooth fields that `combine_components` combines
# The supervised channels of `CoarseField.image_features`. The two channels after the depth are the normal's.
MASK_CHANNEL = 0
DEPTH_CHANNEL = 1


class CoarseField(NamedTuple):
    """The components of the field, before they are upsampled to G nodes per axis and combined."""

    values: Tensor  # (N, 4, G/2, G/2, G/2), at the centers of the cells that divide the bounding box
    center: Tensor  # (N, 1, 3), of the bounding box
    half_extent: Tensor  # (N, 1, 3)
    image_features: Tensor  # (N, S/2, S/2, lifted_width)


class _GridLayout(NamedTuple):
    """The placement of the grid, and the projection of its cells and of the points into the image."""

    center: Tensor  # (N, 1, 3)
    half_extent: Tensor  # (N, 1, 3)
    side: Tensor  # (N, 1): 1 if the viewer is on the +x side, otherwise -1
    viewpoint: Tensor  # (N, 6): the bounding box's proportions, and the direction to the viewer
    point_positions: Tensor  # (N, 3, P), in [-1, 1] across the grid
    projected_points: tuple[Tensor, Tensor, Tensor]  # each point's u, v and nearness, (N, P)
    pixel_indices: Tensor  # (N, cells): the pixel that each cell projects to
    cell_nearness: Tensor  # (N, cells): each cell's coordinate along the direction to the viewer


def combine_components(components: Tensor) -> Tensor:
    """Compute occupancy logits (N, ...) as a + |b| - |c| - |d|, from the smooth fields `components` (N, 4, ...)."""
    return _compute_logits(*components.unbind(1))


def _compute_logits(base: Tensor, valley: Tensor, first_ridge: Tensor, second_ridge: Tensor) -> Tensor:
    """Compute `base` + |`valley`| - |`first_ridge`| - |`second_ridge`|, whose creases form edges, boards and rods."""
    return base + valley.abs() - first_ridge.abs() - second_ridge.abs()


class PointsToField(StageModule):
    """Stage 3. The grid covers the bounding box of the points.

    The network processes only the half of the grid on the viewer's side of x = 0. Each cell also has the features of
    its mirror twin, and the outputs of the two differ only in proportion to the asymmetry of the points.
    """

    centres: Tensor  # (G/2,): the cell centers along one axis
    pixels: Tensor  # (S/2,): the pixel centers along one axis
    twins: Tensor  # (3, cells): all cell centers, each followed by its mirror twin
    cells: Tensor  # (cells / 16, 3): the centers of the 3D U-Net's cells
    enlarge: Tensor  # (G, G/2): the linear upsampling matrix

    def __init__(self, config: FieldConfig, size: int, point_count: int) -> None:
        """Build the network of `config`, for sketches of `size` pixels and clouds of `point_count` points."""
        super().__init__(
            inputs={"sketch": (1, size, size), "image": (3, size, size), "points": (point_count, 3), "camera": (3, 4)},
            outputs={"field": (config.side,) * 3, "bounds": (2, 3)},
        )
        self.float32 = Float32()
        self.splat = Splat()
        self.hull_fit = HullFit(size, config.limits_hull_shift) if config.fits_hull else None
        self.grid_size = config.side // 2
        self.feature_size = size // 2
        image_width = config.picture_widths[0]
        volume_width = config.volume_widths[0]
        twin_pair_width = 2 * (config.lifted_width + 1)  # image features and point density, for a cell and its twin
        self.stem = Convolution(2, 4, image_width, 6, 4, gain=2)
        self.shadow_stem = Convolution(2, 2, image_width, 4, 2)
        self.picture_net = UNet(2, config.picture_widths)
        self.paint = nn.Linear(image_width, 4 * config.lifted_width)
        self.gather = nn.Linear(8 * twin_pair_width, volume_width)
        self.place = nn.Linear(9, volume_width)
        self.volume_net = UNet(3, config.volume_widths)
        self.slabs = nn.ModuleList(nn.Sequential(nn.ReLU(), nn.Linear(volume_width, volume_width)) for _ in "xyz")
        self.blend = Convolution(3, volume_width, volume_width, 1)
        self.scatter = nn.Linear(volume_width, 8 * config.cell_width)
        self.skip = nn.Linear(twin_pair_width, config.cell_width)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(config.cell_width, 2 * _COMPONENT_COUNT))
        self._register_grid_buffers(config.side)

    def _register_grid_buffers(self, node_count: int) -> None:
        """Register the constant coordinates, and the matrix that upsamples to `node_count` nodes per axis."""
        half_size = self.grid_size // 2
        centers = compute_cell_centers(self.grid_size)
        self.register_buffer("centres", centers, persistent=False)
        self.register_buffer("pixels", compute_cell_centers(self.feature_size), persistent=False)
        near_cells = torch.cartesian_prod(centers[half_size:], centers, centers)
        # Ordered by (U-Net cell, its eight subcells, twin), so that no operator has to transpose them.
        near_cells = near_cells.reshape(half_size // 2, 2, half_size, 2, half_size, 2, 3).permute(0, 2, 4, 1, 3, 5, 6)
        far_cells = near_cells * torch.tensor([-1, 1, 1])
        twins = torch.stack([near_cells, far_cells], -2).reshape(-1, 3)
        self.register_buffer("twins", twins.T.contiguous(), persistent=False)
        self.register_buffer("cells", near_cells.mean((3, 4, 5)).flatten(0, 2), persistent=False)
        nodes = compute_cell_centers(node_count).clamp(centers[0], centers[-1])
        self.register_buffer("enlarge", compute_hat_weights(nodes, centers).T.contiguous(), persistent=False)

    def forward(self, sketch: Tensor, image: Tensor, points: Tensor, camera: Tensor) -> tuple[Tensor, Tensor]:
        """Predict logits (N, G, G, G) and their bounds (N, 2, 3).

        The inputs are `sketch` (N, 1, S, S), `image` (N, 3, S, S), `points` (N, P, 3) and `camera` (N, 3, 4).
        """
        camera = self.correct_camera(sketch, points, camera)
        coarse = self.predict_coarse_field(sketch, image, points, camera)
        # Upsampled separately, each component fits in the CPU cache.
        components = [self._upsample_component(component) for component in coarse.values.unbind(1)]
        field = _compute_logits(*components).unflatten(2, (2 * self.grid_size, 2 * self.grid_size))
        return field, self.float32(self._compute_bounds, coarse.center, coarse.half_extent)

    def correct_camera(self, sketch: Tensor, points: Tensor, camera: Tensor) -> Tensor:
        """Fit `camera` (N, 3, 4) so that `points` match the hull of `sketch`, if the model has a hull fit."""
        return camera if self.hull_fit is None else self.float32(self.hull_fit, sketch, points, camera)

    def predict_coarse_field(self, sketch: Tensor, image: Tensor, points: Tensor, camera: Tensor) -> CoarseField:
        """Run both U-Nets on `sketch`, `image`, `points` and the corrected `camera`, shaped as for `forward`."""
        layout = self.float32(self._compute_grid_layout, points, camera)
        image_features = self._encode_image(sketch, image, *layout.projected_points)
        lifted_features = self._gather_cell_features(image_features, layout.pixel_indices, layout.cell_nearness)
        density = self._compute_density(layout.point_positions, image_features.dtype)
        cell_features = torch.cat([lifted_features, density.flatten(1)[..., None]], 2)
        values = self._run_volume_network(cell_features, layout.viewpoint).to(points.dtype) * 4
        symmetric, antisymmetric = values.split(_COMPONENT_COUNT, 1)
        density_difference = (density[..., 0] - density[..., 1]).abs().mean(1)
        asymmetry = density_difference / (density.mean((1, 2)) + 1e-3)
        signed_gate = (asymmetry * 3 - 0.1).clamp(0, 1) * layout.side[:, 0]
        antisymmetric = antisymmetric * signed_gate[:, None, None, None, None]
        negative_half = (symmetric - antisymmetric).flip(2)
        values = torch.cat([negative_half, symmetric + antisymmetric], 2)
        return CoarseField(values, layout.center, layout.half_extent, image_features)

    def _compute_grid_layout(self, points: Tensor, camera: Tensor) -> _GridLayout:
        """Compute the grid's bounds and each cell's pixel index from `points` (N, P, 3) and `camera` (N, 3, 4)."""
        right = camera[:, 0, :3]
        down = camera[:, 1, :3]
        to_viewer = down.roll(-1, 1) * right.roll(1, 1) - down.roll(1, 1) * right.roll(-1, 1)  # a cross product
        to_viewer = to_viewer / (to_viewer.square().sum(1, keepdim=True) + 1e-4).sqrt()
        side = (to_viewer[:, :1] > 0).to(points.dtype) * 2 - 1
        axis_signs = functional.pad(side, (0, 2), value=1.0)
        center, half_extent = _compute_bounding_box(points)
        axis_scales = half_extent * axis_signs[:, None]
        # `linear` and `offset` map grid coordinates, with the viewer on +x, to (u w, v w, w, nearness).
        view_matrix = torch.cat([camera, functional.pad(to_viewer, (0, 1))[:, None]], 1)
        linear = view_matrix[..., :3] * axis_scales
        offset = view_matrix[..., 3:] + view_matrix[..., :3] @ center.transpose(1, 2)
        positions = (points.transpose(1, 2) - center.transpose(1, 2)) / axis_scales.transpose(1, 2)
        cell_u, cell_v, cell_nearness = _divide_by_depth(linear @ self.twins + offset)
        columns = self._to_pixel_index(cell_u)
        rows = self._to_pixel_index(cell_v)
        viewpoint = torch.cat([half_extent[:, 0] * 4 - 1.5, to_viewer * axis_signs], 1)
        pixel_indices = rows * self.feature_size + columns
        projected_points = _divide_by_depth(linear @ positions + offset)
        return _GridLayout(
            center, half_extent, side, viewpoint, positions, projected_points, pixel_indices, cell_nearness
        )

    def _to_pixel_index(self, coordinates: Tensor) -> Tensor:
        """Convert `coordinates` in [-1, 1] to row or column indices of the image features."""
        return ((coordinates + 1) * (self.feature_size / 2)).clamp(0, self.feature_size - 1).long()

    def _encode_image(self, sketch: Tensor, image: Tensor, u: Tensor, v: Tensor, nearness: Tensor) -> Tensor:
        """Encode `sketch`, `image` and the points at `u`, `v` and `nearness` (N, P) as (N, S/2, S/2, lifted_width)."""
        weights = torch.stack([torch.ones_like(nearness), nearness], 1)
        counts, nearness_sums = self.splat(torch.stack([v, u], 1), weights, self.pixels).unbind(1)
        point_maps = torch.stack([counts.clamp(max=1), 3 * nearness_sums / (counts + 0.1)], 1)
        maps = self.stem(torch.cat([2 * sketch, 1 - image], 1)).relu() + self.shadow_stem(point_maps)
        return unfold_cells(self.paint(to_channels_last(self.picture_net(maps))))

    def _gather_cell_features(self, image_features: Tensor, pixel_indices: Tensor, cell_nearness: Tensor) -> Tensor:
        """Gather `image_features` at `pixel_indices` (N, cells): (N, cells, lifted_width).

        The depth channel is replaced by the cell's signed distance in front of that depth, from `cell_nearness`.
        """
        sample_indices = torch.arange(image_features.shape[0], device=pixel_indices.device)
        sample_offsets = sample_indices[:, None] * self.feature_size**2
        feature_rows = image_features.flatten(0, 2).float()
        features = feature_rows.index_select(0, (pixel_indices + sample_offsets).flatten()).to(image_features.dtype)
        features = features.reshape(-1, int(pixel_indices.shape[1]), int(image_features.shape[3]))
        mask, depth, remainder = features.split([1, 1, int(features.shape[2]) - 2], 2)
        # Flattened, because elementwise operators are slow on a last axis of length 1.
        signed_distance = (cell_nearness.to(features.dtype) * 10 - depth.flatten(1) * 3).clamp(-2, 2)
        return torch.cat([mask, signed_distance[..., None], remainder], 2)

    def _compute_density(self, positions: Tensor, dtype: torch.dtype) -> Tensor:
        """Compute the saturated density of `positions` (N, 3, P) in `dtype`: (N, cells / 2, 2), ordered as `twins`."""
        half_size = self.grid_size // 2
        counts = self.splat(positions, torch.ones_like(positions[:, :1], dtype=dtype), self.centres)[:, 0]
        counts = torch.stack([counts[:, half_size:], counts[:, :half_size].flip(1)], 2)
        counts = counts.reshape(-1, half_size // 2, 2, 2, half_size, 2, half_size, 2).permute(0, 1, 4, 6, 2, 5, 7, 3)
        return (counts / (counts + 0.5) * 4).reshape(-1, half_size * self.grid_size**2, 2)

    def _run_volume_network(self, cell_features: Tensor, viewpoint: Tensor) -> Tensor:
        """Map `cell_features` (N, cells, lifted_width + 1) and `viewpoint` (N, 6) to (N, 8, G/4, G/2, G/2).

        The first four channels are the symmetric part of the components, and the last four the antisymmetric part.
        """
        cell_count = int(self.cells.shape[0])
        half_size = self.grid_size // 2
        # One linear layer on (position, viewpoint), applied in two parts so that the first folds into a constant.
        embedding = self.cells @ self.place.weight[:, :3].T + self.place(functional.pad(viewpoint, (3, 0)))[:, None]
        volume = self.gather(cell_features.reshape(-1, cell_count, self.gather.in_features)) + embedding
        volume = self.volume_net(to_channels_first(volume.unflatten(1, (half_size // 2, half_size, half_size))))
        # Features that are averaged over each axis-aligned slice keep flat faces flat.
        activations = to_channels_last(self.blend(volume).relu())
        x_context, y_context, z_context = (
            layer(activations.mean(other_axes, keepdim=True) * 3)
            for layer, other_axes in zip(self.slabs, ((2, 3), (1, 3), (1, 2)), strict=True)
        )
        subcells = self.scatter(to_channels_last(volume) + (x_context + y_context + z_context))
        subcells = subcells.reshape(-1, 8 * cell_count, self.skip.out_features)
        skip_features = self.skip(cell_features.reshape(-1, 8 * cell_count, self.skip.in_features))
        values = self.head(subcells + skip_features)
        values = values.reshape(-1, half_size // 2, half_size, half_size, 16 * _COMPONENT_COUNT)
        return to_channels_first(unfold_cells(values))

    def _compute_bounds(self, center: Tensor, half_extent: Tensor) -> Tensor:
        """Compute the positions (N, 2, 3) of the field's first and last nodes from `center` and `half_extent`."""
        node_extent = half_extent * (1 - 0.5 / self.grid_size)
        return torch.cat([center - node_extent, center + node_extent], 1)

    def _upsample_component(self, component: Tensor) -> Tensor:
        """Upsample `component` (N, G/2, G/2, G/2) trilinearly to (N, G, G * G)."""
        return self.enlarge @ (self.enlarge @ (component @ self.enlarge.T)).flatten(2)


def _compute_bounding_box(points: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the center and half extent (N, 1, 3) of a padded box around `points`, symmetric about x = 0."""
    coordinates = points.transpose(1, 2)
    largest = torch.cat([coordinates, -coordinates], 1).topk(_OUTLIER_COUNT + 1).values
    maximum, negated_minimum = largest[:, None, :, -1].split(3, 2)
    center = (maximum - negated_minimum) / 2 * create_constant(points, 0, 1, 1)
    half_extent = torch.maximum(maximum - center, negated_minimum + center)
    return center, half_extent.clamp(min=0.1) * 1.06 + 0.03


def _divide_by_depth(projected: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Convert `projected` (N, 4, P), which is (u w, v w, w, nearness), to u, v and nearness (N, P)."""
    scaled_u, scaled_v, depth, nearness = projected.unbind(1)
    depth = depth.clamp(min=0.3)
    return scaled_u / depth, scaled_v / depth, nearness
