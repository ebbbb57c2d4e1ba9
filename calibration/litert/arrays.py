"""NumPy-style operations on views. Each selects the memory order in which XNNPACK is fastest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from sketch2symm.calibration.litert.views import OperatorBuilder, View, as_view

# XNNPACK calls a kernel once per row, so a large array is slow if its innermost axis is short.
_SHORT_ROW_LENGTH = 8
_LARGE_ROW_COUNT = 256


class ArrayBuilder(OperatorBuilder):
    """Adds elementwise operators, reductions, indexing and matrix products to `OperatorBuilder`."""

    def apply_unary(self, op_type: str, view: View, options: Any = None, dtype: Any = None) -> View:
        """Apply the elementwise `op_type` with `options` to `view`, in its memory order. `dtype` is the output's."""
        output = self.add_operator(op_type, [view.tensor], view.tensor.shape, options, dtype)
        return view._replace(tensor=output.tensor)

    def apply_binary(self, op_type: str, first: Any, second: Any, dtype: Any = None, options: Any = None) -> View:
        """Apply the broadcasting `op_type` with `options` to the views or constants `first` and `second`.

        `dtype` is the output's.
        """
        views = [as_view(first), as_view(second)]
        shape = np.broadcast_shapes(*(view.shape for view in views))
        views = [view.expand_rank(len(shape)) for view in views]
        largest = max(views, key=lambda view: (view.size, view.tensor.data is None))

        has_common_layout = all(
            view.size == 1 or (view.shape, view.runs) == (largest.shape, largest.runs) for view in views
        )
        if has_common_layout:
            stored_shape = largest.tensor.shape
            inputs = [
                View.from_tensor(view.tensor).reshape(*(stored_shape if view.size == largest.size else ()))
                for view in views
            ]
            return largest._replace(tensor=self.add_operator(op_type, inputs, stored_shape, options, dtype).tensor)

        # A long axis along which the largest operand is broadcast becomes the innermost one.
        order = sorted(
            largest.get_memory_order(), key=lambda axis: largest.shape[axis] == 1 and shape[axis] >= _SHORT_ROW_LENGTH
        )
        if any(view.size > 1 and view.shape != shape for view in views):
            order = _reorder_for_long_rows(shape, order, order[-1])
        inputs = [self.permute_axes(view, order) for view in views]
        output = self.add_operator(op_type, inputs, (shape[axis] for axis in order), options, dtype)
        return self.restore_axes(output, order)

    def clip_values(self, view: View, low: float | None, high: float | None) -> View:
        """Clip `view` to [`low`, `high`]. A bound that is None is not applied."""
        if low is not None:
            view = self.apply_binary("MAXIMUM", view, low)
        if high is not None:
            view = self.apply_binary("MINIMUM", view, high)
        return view

    def reduce_axes(self, op_type: str, view: View, axes: Sequence[int]) -> View:
        """Apply the reduction `op_type` to `axes` of `view`, and keep those axes with length 1."""
        axes = [axis % len(view.shape) for axis in axes]
        order = view.get_memory_order()
        if order[-1] not in axes or len(axes) == 1:
            order = _reorder_for_long_rows(view.shape, order, order[-1])
        inputs = [self.permute_axes(view, order), sorted(order.index(axis) for axis in axes)]
        shape = [1 if axis in axes else view.shape[axis] for axis in order]
        output = self.add_operator(op_type, inputs, shape, schema.ReducerOptionsT(keepDims=True))
        return self.restore_axes(output, order)

    def slice_axis(self, view: View, axis: int, start: int, stop: int, min_length: int | None = None) -> View:
        """Return the indices from `start` to `stop` along `axis` of `view`.

        When several slices of one view are taken, `min_length` is the shortest length, so that all use one layout.
        """
        length = stop - start
        if length == view.shape[axis]:
            return view
        order = _reorder_for_long_rows(view.shape, view.get_memory_order(), axis, min_length or length)
        source = self.permute_axes(view, order)
        starts = [start if stored_axis == axis else 0 for stored_axis in order]
        shape = [length if stored_axis == axis else view.shape[stored_axis] for stored_axis in order]
        return self.restore_axes(self.add_operator("SLICE", [source, starts, shape], shape), order)

    def concatenate_views(self, views: Sequence[View], axis: int) -> View:
        """Concatenate `views` along the non-negative `axis`."""
        lengths = [view.shape[axis] for view in views]
        shape = list(views[0].shape)
        shape[axis] = sum(lengths)
        largest = max(views, key=lambda view: view.size)
        order = _reorder_for_long_rows(shape, largest.get_memory_order(), axis, min(lengths))
        inputs = [self.permute_axes(view, order) for view in views]
        options = schema.ConcatenationOptionsT(order.index(axis))
        output = self.add_operator("CONCATENATION", inputs, (shape[stored_axis] for stored_axis in order), options)
        return self.restore_axes(output, order)

    def pad_with_zeros(self, view: View, widths: Sequence[Sequence[int]]) -> View:
        """Pad `view` with zeros. `widths` has one (before, after) pair per axis."""
        if not np.any(widths):
            return view
        order = view.get_memory_order()
        shape = [view.shape[axis] + sum(widths[axis]) for axis in order]
        inputs = [self.permute_axes(view, order), [widths[axis] for axis in order]]
        return self.restore_axes(self.add_operator("PAD", inputs, shape), order)

    def gather_rows(self, table: View, indices: View) -> View:
        """Return `table[indices]`."""
        row_count = table.shape[0]
        inputs = [table.reshape(row_count, -1), indices.reshape(-1)]
        rows = self.add_operator("GATHER", inputs, (indices.size, table.size // row_count), schema.GatherOptionsT())
        return rows.reshape(*indices.shape, *table.shape[1:])

    def gather_along_axis(self, view: View, axis: int, indices: View) -> View:
        """Return the entries of `view` at the flattened `indices` along `axis`."""
        order = _move_axis_first(view.get_memory_order(), axis)
        return self.restore_axes(self.gather_rows(self.permute_axes(view, order), indices.reshape(-1)), order)

    def multiply_matrices(self, first: View, second: View) -> View:
        """Return `first @ second` in FP32. If `second` is stored transposed, it is read without a copy."""
        rank = max(len(first.shape), len(second.shape), 3)
        first, second = first.expand_rank(rank), second.expand_rank(rank)
        shape = (*np.broadcast_shapes(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-1])
        is_transposed = second.get_memory_order()[-1] == rank - 2
        if is_transposed:
            second = self.permute_axes(second, [*range(rank - 2), rank - 1, rank - 2])
        return self.add_operator("BATCH_MATMUL", [first, second], shape, schema.BatchMatMulOptionsT(adjY=is_transposed))


def _reorder_for_long_rows(shape: Sequence[int], order: list[int], axis: int, length: int = 0) -> list[int]:
    """Return the memory `order` of an array of `shape`, with `axis` moved first if that avoids many short rows.

    `length` is the number of indices along `axis` that an operator processes at once, by default all of them.
    """
    inner_size = math.prod(shape[inner_axis] for inner_axis in order[order.index(axis) + 1 :])
    has_short_rows = (length or shape[axis]) * inner_size < _SHORT_ROW_LENGTH
    has_many_rows = math.prod(shape) >= _LARGE_ROW_COUNT * shape[axis] * inner_size
    return _move_axis_first(order, axis) if has_short_rows and has_many_rows else order


def _move_axis_first(order: Sequence[int], axis: int) -> list[int]:
    """Return `order` with `axis` at index 0."""
    return [axis, *(other_axis for other_axis in order if other_axis != axis)]
