"""Linear layers, convolutions and bilinear sampling as LiteRT operators."""

import math
from collections.abc import Sequence

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from sketch2symm.calibration.graph.layers import quantize_weight
from sketch2symm.calibration.litert.arrays import ArrayBuilder
from sketch2symm.calibration.litert.flatbuffer import Tensor
from sketch2symm.calibration.litert.views import View

_MIN_EFFICIENT_CHANNEL_COUNT = 8


class LayerBuilder(ArrayBuilder):
    """Adds network layers to `ArrayBuilder`.

    Output channels are the first axis of every weight. If `quantize` is true, the weight is stored in int8, and XNNPACK
    quantizes the layer's input dynamically.
    """

    def apply_linear(
        self, view: View, weight: np.ndarray, bias: np.ndarray, quantize: bool, relu: bool = False
    ) -> View:
        """Return `view @ weight.T + bias`, in INT8 if `quantize`, and followed by a ReLU if `relu`."""
        options = schema.FullyConnectedOptionsT(_get_activation(relu), keepNumDims=True, asymmetricQuantizeInputs=True)
        inputs = [view, _create_weight_tensor(weight, quantize), bias]
        return self.add_operator("FULLY_CONNECTED", inputs, (*view.shape[:-1], len(weight)), options)

    def apply_convolution(
        self,
        view: View,
        weight: np.ndarray,
        bias: np.ndarray,
        stride: int,
        padding: int,
        quantize: bool,
        relu: bool = False,
    ) -> View:
        """Convolve the 2D or 3D `view` with `weight` and add `bias`, in INT8 if `quantize`, then a ReLU if `relu`.

        As in ONNX, input channels are axis 1 of `view` and `weight`. `stride` and `padding` are isotropic.
        """
        spatial_rank = weight.ndim - 2
        kernel_size = weight.shape[2]
        channels_last = [0, *range(2, spatial_rank + 2), 1]
        view = self.permute_axes(view, channels_last)
        weight = weight.transpose(channels_last)
        output_sizes = [(size + 2 * padding - kernel_size) // stride + 1 for size in view.shape[1:-1]]

        if stride > 1 and (kernel_size == stride or view.shape[-1] < _MIN_EFFICIENT_CHANNEL_COUNT):
            view, weight = self._fold_stride_into_channels(view, weight, stride, padding, output_sizes)
            kernel_size, stride, padding = weight.shape[1], 1, 0
        if kernel_size == 1 and stride == 1:
            output = self.apply_linear(view, weight.reshape(len(weight), -1), bias, quantize, relu)
            return self.restore_axes(output, channels_last)
        if spatial_rank == 3:
            # XNNPACK has no 3D convolution. Depth slices become a batch, with their neighbors as extra channels.
            view = self.pad_with_zeros(view, [(0, 0), (padding, padding), (0, 0), (0, 0), (0, 0)])
            shifted_views = [self.slice_axis(view, 1, start, start + output_sizes[0]) for start in range(kernel_size)]
            view = self.concatenate_views(shifted_views, 4)
            view = view.reshape(*view.shape[1:])
            weight = np.concatenate(list(weight.swapaxes(0, 1)), -1)

        if 2 * padding == kernel_size - stride:
            padding_mode = schema.Padding.SAME
        else:
            padding_mode = schema.Padding.VALID
            widths = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
            view = self.pad_with_zeros(self.make_contiguous(view), widths)
        options = schema.Conv2DOptionsT(padding_mode, stride, stride, _get_activation(relu))
        shape = (view.shape[0], *output_sizes[-2:], len(weight))
        output = self.add_operator("CONV_2D", [view, _create_weight_tensor(weight, quantize), bias], shape, options)
        return self.restore_axes(output.reshape(1, *output_sizes, -1), channels_last)

    def _fold_stride_into_channels(
        self, view: View, weight: np.ndarray, stride: int, padding: int, output_sizes: Sequence[int]
    ) -> tuple[View, np.ndarray]:
        """Apply space-to-depth with blocks of `stride` to the channels-last `view` and `weight`, and return both.

        Convolving the results with stride 1 and no padding equals the original convolution, which has `padding` and
        `output_sizes`. XNNPACK's kernels are faster with more channels.
        """
        spatial_rank = len(output_sizes)
        kernel_blocks = math.ceil(weight.shape[1] / stride)
        kernel_padding = kernel_blocks * stride - weight.shape[1]
        weight = np.pad(weight, [(0, 0), *[(0, kernel_padding)] * spatial_rank, (0, 0)])

        block_counts = [size + kernel_blocks - 1 for size in output_sizes]
        spatial_widths = [
            (padding, block_count * stride - size - padding)
            for block_count, size in zip(block_counts, view.shape[1:-1], strict=True)
        ]
        view = self.pad_with_zeros(view, [(0, 0), *spatial_widths, (0, 0)])
        view = view.reshape(1, *(length for block_count in block_counts for length in (block_count, stride)), -1)

        outer_axes = [0, *range(1, 2 * spatial_rank, 2)]
        order = outer_axes + [axis for axis in view.get_memory_order() if axis not in outer_axes]
        weight = weight.reshape(len(weight), *[kernel_blocks, stride] * spatial_rank, -1).transpose(order)
        weight = weight.reshape(len(weight), *[kernel_blocks] * spatial_rank, -1)
        return self.permute_axes(view, order).reshape(1, *block_counts, -1), weight

    def resize_bilinear(self, view: View, size: int) -> View:
        """Resize the channels-last `view` (1, H, W, C) to (1, `size`, `size`, C), with half-pixel centers."""
        options = schema.ResizeBilinearOptionsT(halfPixelCenters=True)
        return self.add_operator("RESIZE_BILINEAR", [view, [size, size]], (1, size, size, view.shape[3]), options)

    def sample_bilinear(self, feature_maps: View, positions: View) -> View:
        """Sample `feature_maps` (1, C, S, S) at `positions` (P, 2), which span -1 to 1, and return (P, C).

        The four neighboring pixels are gathered as rows of a zero-padded, channels-last copy of the maps.
        """
        _, channel_count, size, _ = feature_maps.shape
        point_count = positions.shape[0]
        padded_size = size + 3.0
        table = self.pad_with_zeros(self.permute_axes(feature_maps, [0, 2, 3, 1]), [(0, 0), (1, 2), (1, 2), (0, 0)])

        coordinates = self.make_contiguous(self.permute_axes(positions, [1, 0]))
        coordinates = self.apply_binary("MUL", coordinates, size / 2)
        coordinates = self.apply_binary("ADD", coordinates, (size + 1) / 2)
        coordinates = self.clip_values(coordinates, 0.0, size + 1.0)
        top_left = self.apply_unary("FLOOR", coordinates)
        fractions = self.apply_binary("SUB", coordinates, top_left)
        column, row = (self.slice_axis(top_left, 0, index, index + 1) for index in (0, 1))
        x_fraction, y_fraction = (self.slice_axis(fractions, 0, index, index + 1) for index in (0, 1))

        pixel_offsets = self.apply_binary("ADD", self.apply_binary("MUL", row, padded_size), column)
        corner_offsets = self.apply_binary("ADD", pixel_offsets, np.array([[0], [1], [padded_size], [padded_size + 1]]))
        x_weights, y_weights = (
            self.concatenate_views([self.apply_binary("SUB", 1.0, fraction), fraction], 0)
            for fraction in (x_fraction, y_fraction)
        )
        weights = self.apply_binary("MUL", y_weights.reshape(2, 1, point_count), x_weights.reshape(1, 2, point_count))

        indices = self.apply_unary("CAST", corner_offsets, dtype=np.int32)
        values = self.gather_rows(table.reshape(-1, channel_count), indices)
        weighted_values = self.apply_binary("MUL", values, weights.reshape(4, point_count, 1))
        return self.reduce_axes("SUM", weighted_values, [0]).reshape(point_count, -1)


def _get_activation(relu: bool) -> int:
    """Return the schema's fused activation: RELU if `relu`, and otherwise NONE."""
    return schema.ActivationFunctionType.RELU if relu else schema.ActivationFunctionType.NONE


def _create_weight_tensor(weight: np.ndarray, quantize: bool) -> Tensor:
    """Create a constant from `weight`, in int8 with per-channel scales if `quantize`."""
    if not quantize:
        return Tensor.from_array(weight)
    values, scales = quantize_weight(weight, max_value=127, min_scale=1e-9)
    return Tensor.from_array(values, scales)
