"""Conversion of an ONNX graph to LiteRT operators, in one pass over its nodes."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import NodeProto, TensorProto

from sketch2symm.calibration.graph.ir import Graph, get_attributes
from sketch2symm.calibration.graph.layers import Layer, match_layer
from sketch2symm.calibration.graph.passes.fp32_cpu import compute_interpolation_matrix
from sketch2symm.calibration.graph.passes.lowering import is_default_grid_sample
from sketch2symm.calibration.litert.flatbuffer import Tensor, serialize_model
from sketch2symm.calibration.litert.layers import LayerBuilder
from sketch2symm.calibration.litert.views import View, as_view

# LiteRT operators by ONNX operator.
_UNARY_OPERATORS = {
    "Abs": "ABS",
    "Floor": "FLOOR",
    "Neg": "NEG",
    "Relu": "RELU",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
}
_BINARY_OPERATORS = {"Add": "ADD", "Div": "DIV", "Max": "MAXIMUM", "Mul": "MUL", "Sub": "SUB"}
_REDUCTIONS = {"ReduceMax": "REDUCE_MAX", "ReduceMean": "MEAN", "ReduceSum": "SUM"}
_RESHAPE_OPERATORS = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")


class UnsupportedOperatorError(Exception):
    """The graph has an operator, or an attribute value, that the converter does not support."""


def convert_to_litert(graph: Graph, int8_layers: Collection[str]) -> bytes:
    """Convert the FP32 `graph` to a .tflite file with the same inputs and outputs, quantizing `int8_layers` by name."""
    return _Converter(graph, int8_layers).convert_graph()


class _Converter(LayerBuilder):
    """Maps each ONNX tensor to a view.

    A method in `_NODE_CONVERTERS` receives the node, its inputs as views, and its attributes as keywords. It returns
    the node's first output, in any shape that has the right element order.
    """

    def __init__(self, graph: Graph, int8_layers: Collection[str]) -> None:
        """Prepare to convert `graph` with the layers named in `int8_layers` quantized."""
        super().__init__()
        self._graph = graph
        self._int8_layers = int8_layers
        # All of these are keyed by ONNX tensor name.
        self._views = {name: as_view(value) for name, value in graph.constants.items()}
        self._linear_layers: dict[str, Layer] = {}
        self._layer_norms: dict[str, tuple[View, np.ndarray, np.ndarray]] = {}  # (normalized input, scale, shift)
        self._centered_views: dict[str, View] = {}

    def convert_graph(self) -> bytes:
        """Convert every node, and return the serialized model."""
        shapes = self._graph.shapes
        inputs = {tensor.name: Tensor(shapes[tensor.name]) for tensor in self._graph.inputs}
        self._views |= {name: View.from_tensor(tensor) for name, tensor in inputs.items()}
        for node in self._graph.nodes:
            name = node.output[0]
            if name not in self._views:  # Otherwise, the node was fused into an earlier one.
                self._views[name] = self._convert_node(node).reshape(*shapes[name])
        outputs = {tensor.name: self.materialize_view(self._views[tensor.name]) for tensor in self._graph.outputs}
        return serialize_model(self.operators, inputs, outputs)

    def _convert_node(self, node: NodeProto) -> View:
        """Convert `node`, and return its first output."""
        op_type = node.op_type
        inputs = [self._views.get(name) for name in node.input]
        layer = match_layer(self._graph, node)
        if layer is not None:
            return self._convert_layer(layer)
        if op_type in _UNARY_OPERATORS:
            return self.apply_unary(_UNARY_OPERATORS[op_type], self._views[node.input[0]])
        relu = self._graph.get_only_consumer(node, "Relu")
        if op_type == "Add" and relu is not None:
            options = schema.AddOptionsT(schema.ActivationFunctionType.RELU)
            output = self.apply_binary("ADD", self._views[node.input[0]], self._views[node.input[1]], options=options)
            self._views[relu.output[0]] = output
            return output
        if op_type in _BINARY_OPERATORS:
            return self.apply_binary(_BINARY_OPERATORS[op_type], *inputs)
        if op_type in _RESHAPE_OPERATORS:
            return self._views[node.input[0]]
        if op_type not in _NODE_CONVERTERS:
            raise UnsupportedOperatorError(f"the LiteRT converter does not support {op_type}")
        return _NODE_CONVERTERS[op_type](self, node, *inputs, **get_attributes(node))

    def _convert_layer(self, layer: Layer) -> View:
        """Convert `layer`, fusing its bias and a ReLU that follows it."""
        node = layer.node
        relu = self._graph.get_only_consumer(layer.nodes[-1], "Relu")
        if node.op_type == "Conv":
            attributes: dict[str, Any] = {"group": 1, "dilations": [1]} | get_attributes(node)
            strides, pads = set(attributes["strides"]), set(attributes["pads"])
            is_dense = attributes["group"] == 1 and set(attributes["dilations"]) == {1}
            _require_support(node, is_dense and len(strides) == len(pads) == 1)
            source = self._views[node.input[0]]
            quantize = node.name in self._int8_layers
            output = self.apply_convolution(
                source, layer.weight, layer.bias, strides.pop(), pads.pop(), quantize, bool(relu)
            )
        else:
            self._linear_layers[layer.nodes[-1].output[0]] = layer
            output = self._apply_linear_layer(layer, layer.weight, layer.bias, bool(relu))
        self._views.update({fused_node.output[0]: output for fused_node in (*layer.nodes, relu) if fused_node})
        return output

    def _apply_linear_layer(self, layer: Layer, weight: np.ndarray, bias: np.ndarray, relu: bool = False) -> View:
        """Apply `weight`, `bias` and `relu` to the input of `layer`, folding in a preceding layer norm's affine map."""
        input_name = layer.node.input[0]
        source = self._views[input_name]
        if input_name in self._layer_norms:
            source, scale, shift = self._layer_norms[input_name]
            bias = bias + weight @ shift
            weight = weight * scale
        return self.apply_linear(source, weight, bias, layer.node.name in self._int8_layers, relu)

    def _subtract_mean(self, name: str) -> View:
        """Return the tensor `name` minus its mean over the last axis.

        A residual stream is a sum of linear layers, so centering their weights removes the subtraction at run time.
        """
        if name in self._centered_views:
            return self._centered_views[name]
        producer = self._graph.producers.get(name)
        if name in self._linear_layers:
            layer = self._linear_layers[name]
            view = self._apply_linear_layer(layer, layer.weight - layer.weight.mean(0), layer.bias - layer.bias.mean())
        elif name in self._graph.constants:
            values = self._graph.constants[name]
            view = as_view(values - values.mean(-1, keepdims=True))
        elif producer is not None and producer.op_type == "Add":
            view = self.apply_binary("ADD", *map(self._subtract_mean, producer.input))
        else:
            mean = self.reduce_axes("MEAN", self._views[name], [-1])
            view = self.apply_binary("SUB", self._views[name], mean)
        self._centered_views[name] = view
        return view

    def _convert_layer_norm(self, node: NodeProto, _: View, scale: View, shift: View, **attributes: Any) -> View:
        """Normalize the last axis, then apply `scale` and `shift`. A linear layer that follows folds those in."""
        _require_support(node, len(scale.shape) == 1)
        centered = self._subtract_mean(node.input[0])
        variance = self.reduce_axes("MEAN", self.apply_unary("SQUARE", centered), [-1])
        inverse_deviation = self.apply_unary("RSQRT", self.apply_binary("ADD", variance, attributes["epsilon"]))
        normalized = self.apply_binary("MUL", centered, inverse_deviation)
        self._layer_norms[node.output[0]] = normalized, _get_values(scale), _get_values(shift)
        return self.apply_binary("ADD", self.apply_binary("MUL", normalized, scale), shift)

    def _convert_gelu(self, node: NodeProto, _: View) -> View:
        """Convert the Erf `node` as part of a GELU, which opset 18 writes as x * (erf(x / sqrt(2)) + 1) * 0.5."""
        source = self._graph.producers[node.input[0]].input[0]
        nodes = [node]
        for op_type in ("Add", "Mul", "Mul"):
            consumer = self._graph.get_only_consumer(nodes[-1], op_type)
            if consumer is not None:
                nodes.append(consumer)
        _require_support(node, len(nodes) == 4 and source in nodes[2].input)
        output = self.apply_unary("GELU", self._views[source], schema.GeluOptionsT())
        self._views.update({fused_node.output[0]: output for fused_node in nodes})
        return output

    def _convert_matmul(self, node: NodeProto, first: View, second: View) -> View:
        """Multiply the matrices `first` and `second`, where `second` is not a layer's constant weight.

        Two products in `node` and its producers that interpolate adjacent axes become one resize, which is faster.
        """
        source = self._find_interpolated_source(node)
        if source is None:
            return self.multiply_matrices(first, second)
        return self.resize_bilinear(source, first.shape[0])

    def _find_interpolated_source(self, node: NodeProto) -> View | None:
        """Return x (1, S, S, C) if `node` is M @ reshape(M @ x) with the linear upsampling matrix M, else None."""
        graph = self._graph
        matrix = graph.constants.get(node.input[0])
        reshape = graph.producers.get(node.input[1])
        if matrix is None or matrix.ndim != 2 or reshape is None or reshape.op_type not in _RESHAPE_OPERATORS:
            return None
        product = graph.producers.get(reshape.input[0])
        if product is None or product.op_type != "MatMul" or product.input[0] not in graph.constants:
            return None
        output_size, input_size = matrix.shape
        source = self._views[product.input[1]]
        is_interpolation = (
            output_size == 2 * input_size
            and source.shape[:-1] == (1, input_size, input_size)
            and graph.shapes[node.input[1]][:-1] == (1, input_size)
            and np.array_equal(graph.constants[product.input[0]], matrix)
            and np.allclose(matrix, compute_interpolation_matrix(input_size, output_size), rtol=0, atol=1e-5)
        )
        return source if is_interpolation else None

    def _convert_softmax(self, node: NodeProto, view: View, axis: int = -1) -> View:
        """Apply a softmax to `view` along `axis`, which must be the last."""
        _require_support(node, axis in (-1, len(view.shape) - 1))
        return self.add_operator("SOFTMAX", [view], view.shape, schema.SoftmaxOptionsT(beta=1.0))

    def _convert_leaky_relu(self, _: NodeProto, view: View, alpha: float) -> View:
        """Apply a leaky ReLU with the negative slope `alpha` to `view`."""
        return self.apply_unary("LEAKY_RELU", view, schema.LeakyReluOptionsT(alpha))

    def _convert_clip(self, _: NodeProto, view: View, low: View | None = None, high: View | None = None) -> View:
        """Clip `view` to the optional scalar constants `low` and `high`."""
        low_value, high_value = (None if bound is None else _get_values(bound).item() for bound in (low, high))
        return self.clip_values(view, low_value, high_value)

    def _convert_greater(self, _: NodeProto, first: View, second: View) -> View:
        """Return `first > second`."""
        return self.apply_binary("GREATER", first, second, np.bool_)

    def _convert_cast(self, node: NodeProto, view: View, to: int, **_: Any) -> View:
        """Cast `view` to the ONNX type `to`, which is FLOAT or INT64. Integers are int32 in LiteRT."""
        _require_support(node, to in (TensorProto.FLOAT, TensorProto.INT64))
        dtype = np.float32 if to == TensorProto.FLOAT else np.int32
        return view if view.tensor.dtype == dtype else self.apply_unary("CAST", view, dtype=dtype)

    def _convert_argmax(self, _: NodeProto, view: View, axis: int, **__: Any) -> View:
        """Return the int32 index of the maximum along `axis` of `view`."""
        options = schema.ArgMaxOptionsT(schema.TensorType.INT32)
        return self.add_operator("ARG_MAX", [view, [axis]], np.delete(view.shape, axis), options, np.int32)

    def _convert_top_k(self, node: NodeProto, view: View, count: View, axis: int, largest: int, **_: Any) -> View:
        """Return the `count` largest values along the last `axis` of `view`. The indices must be unused."""
        _require_support(node, axis == -1 and largest and not self._graph.consumers[node.output[1]])
        values = self.add_operator("TOPK_V2", [view, count.reshape()], self._graph.shapes[node.output[0]])
        self.operators[-1].outputs.append(Tensor(values.shape, np.dtype(np.int32)))
        return values

    def _convert_reduction(self, node: NodeProto, view: View, axes: View, **_: Any) -> View:
        """Apply the reduction of `node` to the constant `axes` of `view`."""
        return self.reduce_axes(_REDUCTIONS[node.op_type], view, _get_values(axes).tolist())

    def _convert_l2_norm(self, _: NodeProto, view: View, axes: View, **__: Any) -> View:
        """Return the Euclidean norm over the constant `axes` of `view`."""
        squared_norm = self.reduce_axes("SUM", self.apply_unary("SQUARE", view), _get_values(axes).tolist())
        return self.apply_unary("SQRT", squared_norm)

    def _convert_global_average_pool(self, _: NodeProto, view: View) -> View:
        """Return the mean over the spatial axes of `view`."""
        return self.reduce_axes("MEAN", view, range(2, len(view.shape)))

    def _convert_transpose(self, _: NodeProto, view: View, perm: Sequence[int]) -> View:
        """Permute the axes of `view` by `perm`."""
        return self.permute_axes(view, perm)

    def _convert_expand(self, node: NodeProto, view: View, _: View) -> View:
        """Broadcast `view` to the output shape of `node`, by multiplying it with ones."""
        return self.apply_binary("MUL", view, np.ones(self._graph.shapes[node.output[0]], np.float32))

    def _convert_concat(self, _: NodeProto, *views: View, axis: int) -> View:
        """Concatenate `views` along `axis`."""
        return self.concatenate_views(views, axis % len(views[0].shape))

    def _convert_split(self, node: NodeProto, view: View, *_: View, axis: int, **__: Any) -> View:
        """Split `view` along `axis` into the outputs of `node`.

        A linear layer that is split by output channel becomes several layers, so that attention's queries, keys and
        values are never copied.
        """
        axis %= len(view.shape)
        layer = self._linear_layers.get(node.input[0])
        lengths = [self._graph.shapes[name][axis] for name in node.output]
        start = 0
        for name, length in zip(node.output, lengths, strict=True):
            stop = start + length
            if layer is not None and axis == len(view.shape) - 1:
                self._views[name] = self._apply_linear_layer(layer, layer.weight[start:stop], layer.bias[start:stop])
            else:
                self._views[name] = self.slice_axis(view, axis, start, stop, min(lengths))
            start = stop
        return self._views[node.output[0]]

    def _convert_slice(self, node: NodeProto, view: View, *arguments: View) -> View:
        """Slice `view`. The constant `arguments` are the starts, ends, axes and optional steps."""
        _require_support(node, len(arguments) > 2)
        for start, stop, axis, *step in zip(*(_get_values(argument).tolist() for argument in arguments), strict=True):
            indices = range(view.shape[axis])[slice(start, stop, *step)]
            if indices.step == 1:
                view = self.slice_axis(view, axis % len(view.shape), indices.start, indices.stop)
            else:
                view = self.gather_along_axis(view, axis, as_view(list(indices)))
        return view

    def _convert_gather(self, _: NodeProto, view: View, indices: View, axis: int) -> View:
        """Select `indices` along `axis` of `view`. A single constant index becomes a slice."""
        if indices.tensor.data is None or indices.size > 1:
            return self.gather_along_axis(view, axis, indices)
        index = _get_values(indices).item() % view.shape[axis]
        return self.slice_axis(view, axis, index, index + 1)

    def _convert_constant_of_shape(self, node: NodeProto, _: View, **attributes: Any) -> View:
        """Return zeros in the output shape of `node`. Another fill value in `attributes` is unsupported."""
        _require_support(node, not attributes)
        return as_view(np.zeros(self._graph.shapes[node.output[0]], np.float32))

    def _convert_scatter(self, node: NodeProto, zeros: View, indices: View, values: View, reduction: bytes) -> View:
        """Add `values` at `indices` to the constant vector `zeros`. `reduction` must be "add"."""
        _require_support(node, reduction == b"add" and len(zeros.shape) == 1 and not _get_values(zeros).any())
        inputs = [indices.reshape(-1, 1), values, zeros.shape]
        return self.add_operator("SCATTER_ND", inputs, zeros.shape, dtype=np.float32)

    def _convert_pad(self, node: NodeProto, view: View, pads: View, value: View | None = None, *, mode: bytes) -> View:
        """Pad `view` by `pads` with the constant `value`, by default zero. `mode` must be "constant"."""
        _require_support(node, mode == b"constant")
        widths = _get_values(pads).reshape(2, -1).T.tolist()
        padded = self.pad_with_zeros(view, widths)
        if value is None or not _get_values(value).any():
            return padded
        border = np.pad(np.zeros(view.shape), widths, constant_values=_get_values(value))
        return self.apply_binary("ADD", padded, border)

    def _convert_depth_to_space(self, node: NodeProto, view: View, blocksize: int, mode: bytes) -> View:
        """Move channels of `view` into square blocks of `blocksize` pixels. `mode` must be "CRD"."""
        _require_support(node, mode == b"CRD")
        return self.permute_axes(view.reshape(-1, blocksize, blocksize, *view.shape[2:]), [0, 3, 1, 4, 2])

    def _convert_resize(self, node: NodeProto, view: View, *_: View, mode: bytes, **attributes: Any) -> View:
        """Upsample `view` by integer factors: with matrix products if `mode` is linear, by concatenation if nearest."""
        channel_count, input_height, input_width = view.shape[1:]
        height, width = self._graph.shapes[node.output[0]][2:]
        modes = mode, attributes["coordinate_transformation_mode"]
        _require_support(node, not (height % input_height or width % input_width))
        if modes == (b"linear", b"half_pixel"):
            row_matrix = compute_interpolation_matrix(input_height, height)
            column_matrix = compute_interpolation_matrix(input_width, width)
            widened = self.apply_linear(view, column_matrix, np.zeros(width, np.float32), quantize=False)
            return self.multiply_matrices(as_view(row_matrix), widened)
        _require_support(node, modes == (b"nearest", b"asymmetric"))
        pixels = self.make_contiguous(self.permute_axes(view, [0, 2, 3, 1]))
        rows = self.concatenate_views([pixels] * (width // input_width), 3).reshape(input_height, -1)
        upsampled = self.concatenate_views([rows] * (height // input_height), 1)
        return self.permute_axes(upsampled.reshape(1, height, width, channel_count), [0, 3, 1, 2])

    def _convert_grid_sample(self, node: NodeProto, feature_maps: View, grid: View, **_: Any) -> View:
        """Sample the square `feature_maps` bilinearly at the positions in `grid`."""
        _require_support(node, is_default_grid_sample(node) and feature_maps.shape[2] == feature_maps.shape[3])
        return self.permute_axes(self.sample_bilinear(feature_maps, grid.reshape(-1, 2)), [1, 0])


_NODE_CONVERTERS: dict[str, Callable[..., View]] = {
    "ArgMax": _Converter._convert_argmax,
    "Cast": _Converter._convert_cast,
    "Clip": _Converter._convert_clip,
    "Concat": _Converter._convert_concat,
    "ConstantOfShape": _Converter._convert_constant_of_shape,
    "DepthToSpace": _Converter._convert_depth_to_space,
    "Erf": _Converter._convert_gelu,
    "Expand": _Converter._convert_expand,
    "Gather": _Converter._convert_gather,
    "GlobalAveragePool": _Converter._convert_global_average_pool,
    "Greater": _Converter._convert_greater,
    "GridSample": _Converter._convert_grid_sample,
    "LayerNormalization": _Converter._convert_layer_norm,
    "LeakyRelu": _Converter._convert_leaky_relu,
    "MatMul": _Converter._convert_matmul,
    "Pad": _Converter._convert_pad,
    "ReduceL2": _Converter._convert_l2_norm,
    "Resize": _Converter._convert_resize,
    "ScatterElements": _Converter._convert_scatter,
    "Slice": _Converter._convert_slice,
    "Softmax": _Converter._convert_softmax,
    "Split": _Converter._convert_split,
    "TopK": _Converter._convert_top_k,
    "Transpose": _Converter._convert_transpose,
    **dict.fromkeys(_REDUCTIONS, _Converter._convert_reduction),
}


def _get_values(view: View) -> np.ndarray:
    """Return the data of `view`, which must be a constant."""
    assert view.tensor.data is not None
    return view.tensor.data


def _require_support(node: NodeProto, is_supported: object) -> None:
    """Raise UnsupportedOperatorError for `node` unless `is_supported` is true."""
    if not is_supported:
        raise UnsupportedOperatorError(
            f"the LiteRT converter does not support the attributes or input shapes of {node.op_type} node {node.name}"
        )
