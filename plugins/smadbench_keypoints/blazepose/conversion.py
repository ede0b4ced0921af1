"""Converts a TensorFlow Lite model to ncnn's format. Only the operators and options of BlazePose are supported."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tflite
from numpy.typing import NDArray

INPUT_BLOB = "input"
PARAM_MAGIC = "7767517"  # the first line of an ncnn param file
FLOAT32_TAG = bytes(4)  # precedes a float32 kernel in an ncnn weight file
SAME_PADDING = -233  # ncnn's value for TensorFlow's SAME padding
RELU6_LIMITS = "2,0.0,6.0"  # an ncnn array: its length, then its values

_DTYPES = {tflite.TensorType.FLOAT32: "<f4", tflite.TensorType.FLOAT16: "<f2", tflite.TensorType.INT32: "<i4"}
_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


@dataclass(frozen=True)
class ConvertedModel:
    """A model in ncnn's format.

    Attributes
    ----------
    param_text, weight_bytes
        The contents of ncnn's ``.param`` and ``.bin`` files.
    output_blobs
        For each TensorFlow Lite output name, the blobs that form it when flattened channels-last and concatenated.
    """

    param_text: str
    weight_bytes: bytes
    output_blobs: dict[str, list[str]]


@dataclass(frozen=True)
class _Layer:
    layer_type: str
    inputs: list[str]
    outputs: list[str]
    parameters: dict[int, object] = field(default_factory=dict)  # by ncnn's parameter ID


def _read_table(table: Any, table_class: Any) -> Any:
    """Read a member of a FlatBuffers union as ``table_class``."""
    instance = table_class()
    instance.Init(table.Bytes, table.Pos)
    return instance


def _read_constant(model: Any, tensor: Any) -> NDArray[Any]:
    """Read a constant tensor as a dense array. A sparse tensor is in CSR format along its last axis."""
    values = model.Buffers(tensor.Buffer()).DataAsNumpy().view(_DTYPES[tensor.Type()])
    shape = tensor.ShapeAsNumpy()
    if tensor.Sparsity() is None:
        return values.reshape(shape)
    axis = tensor.Sparsity().DimMetadata(len(shape) - 1)
    row_offsets = _read_table(axis.ArraySegments(), _INDEX_VECTORS[axis.ArraySegmentsType()]).ValuesAsNumpy()
    columns = _read_table(axis.ArrayIndices(), _INDEX_VECTORS[axis.ArrayIndicesType()]).ValuesAsNumpy()
    row_count = len(row_offsets) - 1
    dense = np.zeros((row_count, shape[-1]), values.dtype)
    dense[np.repeat(np.arange(row_count), np.diff(row_offsets)), columns] = values
    return dense.reshape(shape)


class _Converter:
    """Accumulates ncnn layers and weights from TensorFlow Lite operators, which are given in execution order."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.graph = model.Subgraphs(0)
        self.layers = [_Layer("Input", [], [INPUT_BLOB])]
        self.weights: list[bytes] = []
        self.blobs = {self.graph.Inputs(0): [INPUT_BLOB]}  # by tensor index
        self.constant_sources: dict[int, int] = {}  # the stored tensor of each dequantised or densified tensor

    def get_constant(self, tensor_index: int) -> NDArray[Any]:
        stored_index = self.constant_sources.get(tensor_index, tensor_index)
        return _read_constant(self.model, self.graph.Tensors(stored_index))

    def add_layer(self, layer_type: str, inputs: list[str], parameters: dict[int, object]) -> list[str]:
        outputs = [f"blob{len(self.layers)}"]
        self.layers.append(_Layer(layer_type, inputs, outputs, parameters))
        return outputs

    def add_convolution(self, inputs: list[int], options: Any, *, depthwise: bool) -> list[str]:
        # TensorFlow Lite stores (out, height, width, in), or (1, height, width, out) if depthwise.
        kernel = self.get_constant(inputs[1]).transpose((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        bias = self.get_constant(inputs[2])
        self.weights += [FLOAT32_TAG, kernel.astype("<f4").tobytes(), bias.astype("<f4").tobytes()]
        parameters: dict[int, object] = {
            0: len(kernel),  # num_output
            1: kernel.shape[-1],  # kernel_w and kernel_h
            3: options.StrideW(),  # stride_w and stride_h
            4: SAME_PADDING if options.Padding() == tflite.Padding.SAME else 0,
            5: 1,  # bias_term
            6: kernel.size,  # weight_data_size
        }
        if options.FusedActivationFunction() == tflite.ActivationFunctionType.RELU6:
            parameters |= {9: 3, -23310: RELU6_LIMITS}  # activation_type is clip; activation_params
        if depthwise:
            parameters[7] = len(kernel)  # group
        return self.add_layer("ConvolutionDepthWise" if depthwise else "Convolution", self.blobs[inputs[0]], parameters)

    def add_operator(self, operator: Any) -> None:  # noqa: C901 - a flat dispatch, with one case per operator
        inputs = operator.InputsAsNumpy().tolist()
        output = operator.Outputs(0)
        sources = [blob for tensor_index in inputs for blob in self.blobs.get(tensor_index, ())]
        table = operator.BuiltinOptions()
        match tflite.opcode2name(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()):
            case "DEQUANTIZE" | "DENSIFY":
                self.constant_sources[output] = self.constant_sources.get(inputs[0], inputs[0])
                return
            case "RESHAPE" | "CONCATENATION":  # only on outputs, where they keep the channels-last order
                blobs = sources
            case "CONV_2D":
                blobs = self.add_convolution(inputs, _read_table(table, tflite.Conv2DOptions), depthwise=False)
            case "DEPTHWISE_CONV_2D":
                blobs = self.add_convolution(inputs, _read_table(table, tflite.DepthwiseConv2DOptions), depthwise=True)
            case "ADD":
                blobs = self.add_layer("BinaryOp", sources, {0: 0})  # op_type is add
                activation = _read_table(table, tflite.AddOptions).FusedActivationFunction()
                if activation == tflite.ActivationFunctionType.RELU6:
                    blobs = self.add_layer("Clip", blobs, {0: 0.0, 1: 6.0})
            case "PAD":
                _, (top, bottom), (left, right), _ = self.get_constant(inputs[1])
                blobs = self.add_layer("Padding", sources, {0: top, 1: bottom, 2: left, 3: right})
            case "RESIZE_BILINEAR":
                height, width = self.get_constant(inputs[1])
                blobs = self.add_layer("Interp", sources, {0: 2, 3: height, 4: width})  # resize_type is bilinear
            case "MAX_POOL_2D":
                options = _read_table(table, tflite.Pool2DOptions)
                # pooling_type is max; kernel; stride; pad_mode is valid
                blobs = self.add_layer("Pooling", sources, {0: 0, 1: options.FilterWidth(), 2: options.StrideW(), 5: 1})
            case "DEPTH_TO_SPACE":
                block_size = _read_table(table, tflite.DepthToSpaceOptions).BlockSize()
                blobs = self.add_layer("PixelShuffle", sources, {0: block_size, 1: 1})  # mode is TensorFlow's order
            case "LOGISTIC":
                blobs = self.add_layer("Sigmoid", sources, {})
            case operator_name:
                raise NotImplementedError(f"the TensorFlow Lite operator {operator_name} is not supported")
        self.blobs[output] = blobs


def _insert_splits(layers: list[_Layer]) -> list[_Layer]:
    """Give each consumer of a blob its own alias, since ncnn allows one consumer per blob."""
    consumer_counts = Counter(blob for layer in layers for blob in layer.inputs)
    aliases: dict[str, list[str]] = {}
    split_layers = []
    for layer in layers:
        inputs = [aliases[blob].pop() if blob in aliases else blob for blob in layer.inputs]
        split_layers.append(_Layer(layer.layer_type, inputs, layer.outputs, layer.parameters))
        blob = layer.outputs[0]
        if consumer_counts[blob] > 1:
            aliases[blob] = [f"{blob}_{index}" for index in range(consumer_counts[blob])]
            split_layers.append(_Layer("Split", [blob], aliases[blob].copy()))
    return split_layers


def _format_layers(layers: list[_Layer]) -> str:
    """Format ``layers`` as an ncnn param file."""
    blob_count = sum(len(layer.outputs) for layer in layers)
    lines = [PARAM_MAGIC, f"{len(layers)} {blob_count}"]
    for index, layer in enumerate(layers):
        header = f"{layer.layer_type} layer{index} {len(layer.inputs)} {len(layer.outputs)}"
        parameters = [f"{parameter_id}={value}" for parameter_id, value in layer.parameters.items()]
        lines.append(" ".join([header, *layer.inputs, *layer.outputs, *parameters]))
    return "\n".join(lines) + "\n"


def convert_model(content: bytes) -> ConvertedModel:
    """Convert a model.

    Parameters
    ----------
    content
        A ``.tflite`` file whose checksum has been verified.
    """
    converter = _Converter(tflite.Model.GetRootAs(content))
    graph = converter.graph
    for index in range(graph.OperatorsLength()):
        converter.add_operator(graph.Operators(index))
    output_blobs = {graph.Tensors(index).Name().decode(): converter.blobs[index] for index in graph.OutputsAsNumpy()}
    return ConvertedModel(_format_layers(_insert_splits(converter.layers)), b"".join(converter.weights), output_blobs)
