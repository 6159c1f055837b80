"""A small, typical node of each ONNX operator, for any element type."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

IMAGE = (1, 8, 6, 6)
REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")


@dataclass(frozen=True)
class Fed:
    """An input of the model. A plain array is a constant."""

    array: NDArray[Any]


class Sample:
    def __init__(
        self, *inputs: Fed | NDArray[Any] | None, outputs: int = 1, **attributes: Any
    ) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.attributes = attributes


@functools.cache
def special_samples(dtype: str) -> dict[str, Sample]:
    """For the operators that need more than an image at each input."""

    def constant(*shape: int, of: DTypeLike = dtype) -> NDArray[Any]:
        return np.ones(shape, of)

    def fed(*shape: int, of: DTypeLike = dtype) -> Fed:
        return Fed(constant(*shape, of=of))

    def integers(*values: int) -> NDArray[np.int64]:
        return np.array(values, np.int64)

    def recurrent(gates: int) -> Sample:
        weights = constant(1, gates * 8, 8)
        return Sample(fed(3, 2, 8), weights, weights, hidden_size=8)

    x = fed(*IMAGE)
    matrix = fed(8, 8)
    indices = fed(*IMAGE, of="int64")
    weights = constant(8, 8, 3, 3)
    channels = constant(8)
    scale = constant(of="float32")
    quantization = (scale, constant())
    doubling = np.array([1, 1, 2, 2], np.float32)
    other = np.dtype("int32" if dtype == "float32" else "float32")
    pooling = Sample(x, kernel_shape=[2, 2])
    count = np.array(4, np.int64)
    typed = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    same_width = np.dtype(f"u{np.dtype(dtype).itemsize}")
    tokens = fed(1, 3, 8)
    heads = {"q_num_heads": 2, "kv_num_heads": 2}
    window = Sample(count, output_datatype=typed)
    noise = Sample(shape=IMAGE, dtype=typed)
    return {
        **{f"Reduce{name}": Sample(x, integers(-1)) for name in REDUCTIONS},
        "AffineGrid": Sample(fed(1, 2, 3), integers(*IMAGE)),
        "Attention": Sample(x, x, x),
        "AveragePool": pooling,
        "BatchNormalization": Sample(x, channels, channels, channels, channels),
        "BitCast": Sample(x, to=helper.np_dtype_to_tensor_dtype(same_width)),
        "BitShift": Sample(x, x, direction="RIGHT"),
        "BlackmanWindow": window,
        "Cast": Sample(x, to=helper.np_dtype_to_tensor_dtype(other)),
        "CastLike": Sample(x, constant(of=other)),
        "CausalConvWithState": Sample(fed(1, 8, 6), constant(8, 1, 3)),
        "CenterCropPad": Sample(matrix, integers(6, 10)),
        "Clip": Sample(x, np.zeros((), dtype), constant()),
        "Col2Im": Sample(fed(1, 8, 9), integers(4, 4), integers(2, 2)),
        "Compress": Sample(matrix, constant(8, of="bool"), axis=0),
        "Concat": Sample(x, x, axis=1),
        "Constant": Sample(value=numpy_helper.from_array(channels)),
        "ConstantOfShape": Sample(integers(*IMAGE), value=numpy_helper.from_array(constant(1))),
        "Conv": Sample(x, weights),
        "ConvInteger": Sample(x, weights),
        "ConvTranspose": Sample(x, weights, strides=[2, 2]),
        "CumProd": Sample(x, constant(of="int64")),
        "CumSum": Sample(x, constant(of="int64")),
        "DeformConv": Sample(x, weights, fed(1, 18, 4, 4)),
        "DepthToSpace": Sample(x, blocksize=2),
        "DequantizeLinear": Sample(x, scale),
        "DFT": Sample(fed(2, 8, 2)),
        "Einsum": Sample(matrix, matrix, equation="ij,jk->ik"),
        "Expand": Sample(x, integers(2, 1, 1, 1)),
        "EyeLike": Sample(matrix),
        "Gather": Sample(matrix, fed(4, of="int64")),
        "GatherElements": Sample(x, indices, axis=1),
        "GatherND": Sample(matrix, fed(4, 2, of="int64")),
        "Gemm": Sample(matrix, constant(8, 8), channels),
        "GridSample": Sample(x, fed(1, 4, 4, 2, of="float32")),
        "GroupNormalization": Sample(x, channels, channels, num_groups=2),
        "GRU": recurrent(gates=3),
        "HammingWindow": window,
        "HannWindow": window,
        "InstanceNormalization": Sample(x, channels, channels),
        "LayerNormalization": Sample(matrix, channels, channels),
        "LinearAttention": Sample(tokens, tokens, tokens, update_rule="linear", **heads),
        "LpPool": pooling,
        "LRN": Sample(x, size=3),
        "LSTM": recurrent(gates=4),
        "MaxPool": pooling,
        "MaxRoiPool": Sample(x, np.zeros((2, 5), dtype), pooled_shape=[2, 2]),
        "MaxUnpool": Sample(x, indices, kernel_shape=[2, 2], strides=[2, 2]),
        "MeanVarianceNormalization": Sample(x, axes=[0, 2, 3]),
        "MelWeightMatrix": Sample(count, count, count, scale, scale, output_datatype=typed),
        "Mod": Sample(x, x, fmod=1),
        "Multinomial": Sample(matrix),
        "NonMaxSuppression": Sample(fed(1, 8, 4), fed(1, 2, 8), integers(3)),
        "OneHot": Sample(fed(8, of="int64"), integers(4), np.array([0, 1], dtype)),
        "Pad": Sample(x, integers(0, 0, 1, 1, 0, 0, 1, 1)),
        "Pow": Sample(x, x if dtype.startswith("float") else indices),
        "QLinearConv": Sample(x, *quantization, weights, *quantization, *quantization),
        "QLinearMatMul": Sample(x, *quantization, constant(6, 6), *quantization, *quantization),
        "QuantizeLinear": Sample(x, constant()),
        "RandomNormal": noise,
        "RandomUniform": noise,
        "Range": Sample(np.zeros((), dtype), constant(), constant()),
        "Reshape": Sample(x, integers(8, -1)),
        "Resize": Sample(x, None, doubling),
        "ReverseSequence": Sample(matrix, fed(8, of="int64")),
        "RMSNormalization": Sample(matrix, channels),
        "RNN": recurrent(gates=1),
        "RoiAlign": Sample(x, fed(2, 4), np.zeros(2, np.int64)),
        "RotaryEmbedding": Sample(x, fed(1, 6, 3), fed(1, 6, 3)),
        "Scatter": Sample(x, indices, x, axis=1),
        "ScatterElements": Sample(x, indices, x, axis=1),
        "ScatterND": Sample(matrix, fed(1, 1, of="int64"), fed(1, 8)),
        "Slice": Sample(matrix, integers(1), integers(5)),
        "SpaceToDepth": Sample(x, blocksize=2),
        "Split": Sample(matrix, num_outputs=1),
        "STFT": Sample(fed(1, 16, 1), count, channels),
        "TensorScatter": Sample(x, fed(1, 8, 2, 6), fed(1, of="int64")),
        "Tile": Sample(matrix, integers(2, 3)),
        "TopK": Sample(x, integers(2)),
        "Unsqueeze": Sample(x, integers(0)),
        "Upsample": Sample(x, doubling),
        "Where": Sample(fed(*IMAGE, of="bool"), x, x),
    }


def plain_sample(schema: onnx.defs.OpSchema, image: Callable[[], Fed]) -> Sample:
    """An image at each input that the operator needs, and two where it takes any number."""
    is_variadic = any(each.option == each.option.Variadic for each in schema.inputs)
    return Sample(*[image() for _ in range(schema.min_input + is_variadic)])


def sample_graph(schema: onnx.defs.OpSchema, dtype: str) -> onnx.GraphProto:
    """The graph, its node and its tensors have names that no other sample uses."""
    plain = plain_sample(schema, lambda: Fed(np.ones(IMAGE, dtype)))
    sample = special_samples(dtype).get(schema.name, plain)
    return graph_of(schema, sample, f"{schema.name}/{dtype}")


def graph_of(schema: onnx.defs.OpSchema, sample: Sample, name: str) -> onnx.GraphProto:
    graph = onnx.GraphProto(name=name)
    inputs = []
    for index, given in enumerate(sample.inputs):
        inputs.append("" if given is None else f"{name}/input{index}")
        if isinstance(given, Fed):
            element = helper.np_dtype_to_tensor_dtype(given.array.dtype)
            port = helper.make_tensor_value_info(inputs[-1], element, given.array.shape)
            graph.input.append(port)
        elif given is not None:
            graph.initializer.append(numpy_helper.from_array(given, inputs[-1]))
    output_count = max(schema.min_output, sample.outputs)
    outputs = [f"{name}/output{index}" for index in range(output_count)]
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    graph.node.append(helper.make_node(schema.name, inputs, outputs, name, **sample.attributes))
    return graph
