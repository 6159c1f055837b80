"""Nodes of the sizes and attributes that real models have, for any element type.

An operator that is not named here gets an image at each input.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from operator_samples import REDUCTIONS, Fed, Sample

IMAGE = (1, 32, 96, 96)
PHOTO = (1, 3, 320, 320)
DEEP = (1, 256, 32, 32)
VOLUME = (1, 16, 32, 32, 32)
TOKENS = (4, 128, 512)

# The operator, what sets this case apart, and the node's inputs and attributes.
Cases = Iterator[tuple[str, str, Sample]]


def integers(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def floats(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


class Tensors:
    """Seeded tensors: normal floats, integers from 1 to 99, or fair bools."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.random = np.random.default_rng(0)

    def constant(self, *shape: int, of: DTypeLike | None = None) -> NDArray[Any]:
        dtype = np.dtype(of or self.dtype)
        if dtype.kind == "f":
            return np.asarray(self.random.standard_normal(shape, np.float32), dtype)
        low, high = (0, 2) if dtype.kind == "b" else (1, 100)
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def fed(self, *shape: int, of: DTypeLike | None = None) -> Fed:
        return Fed(self.constant(*shape, of=of))

    def between(self, low: float, high: float, *shape: int, of: DTypeLike | None = None) -> Fed:
        return Fed(self.random.uniform(low, high, shape).astype(of or self.dtype))

    def indices(self, limit: int, *shape: int) -> Fed:
        return Fed(self.random.integers(0, limit, shape))

    def scalar(self, value: float) -> NDArray[Any]:
        return np.array(value, self.dtype)


def elementwise(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    for name in ("Acos", "Asin", "Atanh", "Bernoulli", "Log", "Log1p", "Sqrt"):
        yield name, "", Sample(t.between(0.01, 0.99, *IMAGE))
    yield "Acosh", "", Sample(t.between(1, 9, *IMAGE))
    for name in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Equal", "BitwiseAnd"):
        yield name, "", Sample(x, t.fed(*IMAGE))
        yield name, "by a scalar", Sample(x, t.scalar(7))
        yield name, "by channel", Sample(x, t.fed(1, IMAGE[1], 1, 1))
    yield "Add", "outer", Sample(t.fed(512, 1), t.fed(1, 512))
    yield "Mul", "rows of 2", Sample(t.fed(100_000, 2), t.fed(2))
    yield "Mul", "by pixel", Sample(t.fed(*PHOTO), t.fed(1, 1, *PHOTO[2:]))
    yield "Mod", "", Sample(x, t.fed(*IMAGE))
    yield "Mod", "by a scalar", Sample(x, t.scalar(7))
    yield "Mod", "fmod", Sample(x, t.between(1, 9, *IMAGE), fmod=1)
    yield "Pow", "", Sample(t.between(1, 4, *IMAGE), t.between(1, 4, *IMAGE))
    for exponent in (2, 3):
        yield "Pow", f"to {exponent}", Sample(x, t.scalar(exponent))
    for direction in ("LEFT", "RIGHT"):
        yield "BitShift", direction, Sample(x, t.scalar(3), direction=direction)
    yield "Clip", "", Sample(x, t.scalar(0), t.scalar(6))
    yield "PRelu", "", Sample(x, t.constant(IMAGE[1], 1, 1))
    yield "Gelu", "", Sample(x)
    yield "Gelu", "tanh", Sample(x, approximate="tanh")
    yield "Where", "", Sample(t.fed(*IMAGE, of=bool), x, t.fed(*IMAGE))
    yield "Where", "fill", Sample(t.fed(1, 1, *IMAGE[2:], of=bool), x, t.scalar(0))
    targets = {"float32": 1, "uint8": 2, "int32": 6, "int64": 7, "bool": 9, "float16": 10}
    positive = t.between(0, 100, *IMAGE)
    for name, code in (targets | {"int16": 5, "float64": 11}).items():
        yield "Cast", f"to {name}", Sample(positive, to=code)
    yield "CastLike", "", Sample(x, floats(0))


def convolutions(t: Tensors) -> Cases:
    def conv(shape: tuple[int, ...], outputs: int, side: int, **attributes: Any) -> Sample:
        axes = len(shape) - 2
        weights = t.constant(outputs, shape[1] // attributes.get("group", 1), *[side] * axes)
        pad = side // 2 * attributes.get("dilations", [1])[0]
        return Sample(t.fed(*shape), weights, pads=[pad] * 2 * axes, **attributes)

    def deconv(shape: tuple[int, ...], outputs: int, side: int, stride: int, group: int = 1) -> Any:
        axes = len(shape) - 2
        weights = t.constant(shape[1], outputs // group, *[side] * axes)
        pads = [(side - stride) // 2] * 2 * axes
        return Sample(t.fed(*shape), weights, strides=[stride] * axes, pads=pads, group=group)

    yield "Conv", "3x3", conv(IMAGE, 32, 3)
    yield "Conv", "1x1", conv(IMAGE, 64, 1)
    yield "Conv", "stem", conv(PHOTO, 32, 7, strides=[2, 2])
    yield "Conv", "patches", conv(PHOTO, 192, 16, strides=[16, 16])
    yield "Conv", "to one channel", conv(IMAGE, 1, 3)
    yield "Conv", "to three channels", conv(IMAGE, 3, 1)
    yield "Conv", "three to three", conv(PHOTO, 3, 5)
    yield "Conv", "grey", conv((1, 1, 480, 640), 1, 5)
    yield "Conv", "grey to four", conv((1, 1, 480, 640), 4, 3)
    yield "Conv", "blur", conv(PHOTO, 3, 11, group=3)
    yield "Conv", "gradients", conv(PHOTO, 6, 3, group=3)
    yield "Conv", "depthwise", conv(IMAGE, 32, 3, group=32)
    yield "Conv", "depthwise, stride 2", conv(IMAGE, 32, 5, group=32, strides=[2, 2])
    yield "Conv", "multiplier 2", conv(IMAGE, 64, 7, group=32, strides=[2, 2])
    yield "Conv", "multiplier 3", conv(IMAGE, 96, 3, group=32)
    yield "Conv", "groups of 2 to 1", conv(IMAGE, 16, 3, group=16)
    yield "Conv", "groups of 8", conv(DEEP, 256, 3, group=32)
    for dilation in (6, 24):
        yield "Conv", f"dilation {dilation}", conv(DEEP, 128, 3, dilations=[dilation] * 2)
    yield "Conv", "7x7 on 4x4", conv((8, 128, 4, 4), 128, 7)
    yield "Conv", "1-D", conv((1, 128, 2000), 128, 7, dilations=[3])
    yield "Conv", "1-D depthwise", conv((1, 256, 1000), 256, 31, group=256)
    yield "Conv", "1-D filter", conv((1, 1, 160_000), 1, 63)
    yield "Conv", "1-D filter bank", conv((1, 1, 48_000), 128, 401, strides=[160])
    yield "Conv", "3-D", conv(VOLUME, 16, 3)
    yield "Conv", "3-D depthwise", conv(VOLUME, 16, 3, group=16)
    yield "ConvTranspose", "2x2", deconv(DEEP, 64, 2, 2)
    yield "ConvTranspose", "4x4", deconv(IMAGE, 32, 4, 2)
    yield "ConvTranspose", "to three channels", deconv(IMAGE, 3, 4, 2)
    yield "ConvTranspose", "depthwise", deconv(IMAGE, 32, 4, 2, group=32)
    yield "ConvTranspose", "one channel", deconv((1, 1, 64, 64), 1, 16, 8)
    yield "ConvTranspose", "1-D", deconv((1, 256, 200), 128, 16, 8)
    yield "ConvTranspose", "1-D overlap-add", deconv((1, 514, 200), 1, 512, 128)
    yield "ConvTranspose", "3-D", deconv(VOLUME, 8, 2, 2)
    offsets = t.fed(1, 18, 46, 46)
    yield "DeformConv", "", Sample(t.fed(1, 32, 48, 48), t.constant(32, 32, 3, 3), offsets)
    yield "CausalConvWithState", "", Sample(t.fed(1, 512, 512), t.constant(512, 1, 4))
    patches = t.fed(1, 144, 62 * 62)
    yield "Col2Im", "", Sample(patches, integers(64, 64), integers(3, 3))


def pooling(t: Tensors) -> Cases:
    def pool(shape: tuple[int, ...], side: int, stride: int, outputs: int = 1) -> Sample:
        axes = len(shape) - 2
        window = {"kernel_shape": [side] * axes, "strides": [stride] * axes}
        pads = [(side - stride + 1) // 2] * 2 * axes
        return Sample(t.fed(*shape), outputs=outputs, pads=pads, **window)

    for name in ("MaxPool", "AveragePool", "LpPool"):
        yield name, "2x2", pool(IMAGE, 2, 2)
        yield name, "3x3", pool(IMAGE, 3, 1)
        yield name, "3x3, stride 2", pool(IMAGE, 3, 2)
        yield name, "13x13", pool((1, 128, 20, 20), 13, 1)
        yield name, "8x8, stride 8", pool(IMAGE, 8, 8)
        yield name, "photo", pool(PHOTO, 2, 2)
        yield name, "one channel", pool((1, 1, 256, 256), 9, 1)
        yield name, "1-D", pool((1, 64, 8000), 3, 3)
        yield name, "3-D", pool(VOLUME, 2, 2)
        yield name, "3-D, 3x3x3", pool(VOLUME, 3, 2)
    yield "MaxPool", "with indices", pool(IMAGE, 2, 2, outputs=2)
    places = Fed(4 * np.arange(np.prod(IMAGE)).reshape(IMAGE))
    yield "MaxUnpool", "", Sample(t.fed(*IMAGE), places, kernel_shape=[2, 2], strides=[2, 2])
    for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield name, "", Sample(t.fed(*IMAGE))
        yield name, "7x7", Sample(t.fed(8, 1024, 7, 7))


def reductions(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    short_rows = t.fed(100_000, 3)
    for name in REDUCTIONS:
        data = t.between(0.9, 1.1, *IMAGE) if name in ("Prod", "LogSum") else x
        for axes in ((1,), (2,), (3,), (2, 3), (0, 1, 2, 3)):
            yield f"Reduce{name}", f"axes {axes}", Sample(data, integers(*axes))
        if name != "LogSum":
            yield f"Reduce{name}", "rows of 3", Sample(short_rows, integers(1))
    for name in ("ArgMax", "ArgMin", "Softmax", "LogSoftmax", "Hardmax", "LpNormalization"):
        for axis in (1, 3):
            yield name, f"axis {axis}", Sample(x, axis=axis)
        yield name, "rows of 3", Sample(short_rows, axis=1)
        yield name, "vocabulary", Sample(t.fed(8, 50_000), axis=1)
    for name in ("CumSum", "CumProd", "LogCumSumExp"):
        data = t.between(0.9, 1.1, *IMAGE) if name == "CumProd" else x
        for axis in (1, 2, 3):
            yield name, f"axis {axis}", Sample(data, np.array(axis))
        yield name, "reverse", Sample(data, np.array(3), reverse=1, exclusive=1)
    yield "CumSum", "one row", Sample(t.fed(300_000), np.array(0))
    for count, shape in ((1, (8, 50_000)), (50, (8, 50_000)), (300, (1, 8400)), (2, (8192, 8))):
        yield "TopK", f"{count} of {shape[1]}", Sample(t.fed(*shape), integers(count))
    yield "TopK", "all of 4096", Sample(t.fed(8, 4096), integers(4096))
    yield "TopK", "of channels", Sample(x, integers(3), axis=1)
    yield "NonZero", "", Sample(Fed((t.random.random(IMAGE) < 0.1).astype(t.dtype)))
    yield "Unique", "", Sample(t.between(0, 100, 100_000))


def normalizations(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    channels = t.between(0.5, 2, IMAGE[1]).array
    features = t.constant(TOKENS[-1])
    yield "BatchNormalization", "", Sample(x, channels, channels, channels, channels)
    yield "InstanceNormalization", "", Sample(x, channels, channels)
    yield "GroupNormalization", "", Sample(x, channels, channels, num_groups=8)
    yield "LayerNormalization", "", Sample(t.fed(*TOKENS), features, features)
    yield "LayerNormalization", "rows of 24", Sample(t.fed(16384, 24), t.constant(24))
    yield "RMSNormalization", "", Sample(t.fed(*TOKENS), features)
    yield "LRN", "", Sample(x, size=5)


def products(t: Tensors) -> Cases:
    tokens = t.fed(*TOKENS)
    yield "MatMul", "by weights", Sample(tokens, t.constant(512, 256))
    yield "MatMul", "heads", Sample(t.fed(8, 128, 64), t.fed(8, 64, 128))
    yield "MatMul", "by a vector", Sample(t.fed(1024, 1024), t.fed(1024))
    yield "MatMul", "of a vector", Sample(t.fed(1024), t.fed(1024, 1024))
    yield "MatMul", "3x3 matrices", Sample(t.fed(10_000, 3, 3), t.fed(10_000, 3, 3))
    yield "MatMul", "points", Sample(t.fed(100_000, 3), t.fed(3, 3))
    yield "Gemm", "", Sample(t.fed(8, 1024), t.constant(1000, 1024), t.constant(1000), transB=1)
    yield "Gemm", "transposed", Sample(t.fed(256, 256), t.fed(256, 256), transA=1, transB=1)
    yield "Einsum", "scores", Sample(tokens, t.fed(*TOKENS), equation="bik,bjk->bij")
    yield "Einsum", "row by row", Sample(tokens, t.fed(*TOKENS), equation="bik,bik->bi")
    yield "Einsum", "outer", Sample(t.fed(512), t.fed(512), equation="i,j->ij")
    yield "Det", "", Sample(t.fed(10_000, 3, 3))
    heads = [t.fed(1, 8, 256, 64) for _ in "qkv"]
    yield "Attention", "", Sample(*heads)
    yield "Attention", "causal", Sample(*heads, is_causal=1)
    table = t.fed(1, 1024, 32)
    yield "RotaryEmbedding", "", Sample(t.fed(1, 8, 1024, 64), table, table)
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        weights = [t.constant(1, gates * 128, 128) for _ in "WR"]
        small = [(each / 32).astype(t.dtype) for each in weights]
        yield name, "", Sample(t.fed(100, 2, 128), *small, hidden_size=128)
    for length in (400, 512, 4096):
        yield "DFT", f"of {length}", Sample(t.fed(32768 // length, length, 2))
    signal = t.fed(1, 32_000, 1)
    yield "STFT", "", Sample(signal, np.array(128), t.constant(512))


def quantization(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    scale, zero = np.array(0.05, np.float32), t.scalar(3)
    scales, zeros = np.full(IMAGE[1], scale), np.zeros(IMAGE[1], np.uint8)
    weights, matrix = t.constant(32, 32, 3, 3), t.constant(512, 256)
    given, result = (scale, zero), (np.array(9, np.float32), zero)
    yield "QuantizeLinear", "", Sample(x, scale, np.array(128, np.uint8))
    yield "QuantizeLinear", "by channel", Sample(x, scales, zeros)
    yield "QuantizeLinear", "to int16", Sample(x, scale, np.array(0, np.int16))
    yield "DequantizeLinear", "", Sample(x, scale)
    yield "DequantizeLinear", "by channel", Sample(x, scales)
    yield "ConvInteger", "", Sample(x, weights)
    yield "MatMulInteger", "", Sample(t.fed(*TOKENS), matrix)
    yield "QLinearConv", "", Sample(x, *given, weights, *given, *result)
    depthwise = t.constant(32, 1, 3, 3)
    yield "QLinearConv", "depthwise", Sample(x, *given, depthwise, *given, *result, group=32)
    yield "QLinearMatMul", "", Sample(t.fed(*TOKENS), *given, matrix, *given, *result)


def resampling(t: Tensors) -> Cases:
    small, photo = t.fed(1, 32, 48, 48), t.fed(*PHOTO)
    for mode in ("nearest", "linear", "cubic"):
        yield "Resize", f"{mode} x2", Sample(small, None, floats(1, 1, 2, 2), mode=mode)
        yield "Resize", f"{mode} x4", Sample(small, None, floats(1, 1, 4, 4), mode=mode)
        for side in (224, 500):
            size = integers(1, 3, side, side)
            yield "Resize", f"{mode}, photo to {side}", Sample(photo, None, None, size, mode=mode)
        grid = t.between(-1, 1, 1, 96, 96, 2, of=np.float32)
        yield "GridSample", mode, Sample(small, grid, mode=mode)
        grid = t.between(-1, 1, 1, 256, 256, 2, of=np.float32)
        yield "GridSample", f"{mode}, photo", Sample(photo, grid, mode=mode, padding_mode="border")
    volume = t.fed(1, 4, 32, 32, 32)
    for mode in ("nearest", "linear"):
        yield "Resize", f"{mode}, 1-D", Sample(t.fed(1, 64, 999), None, floats(1, 1, 8), mode=mode)
        yield "Resize", f"{mode}, 3-D", Sample(volume, None, floats(1, 1, 2, 2, 2), mode=mode)
        grid = t.between(-1, 1, 1, 32, 32, 32, 3, of=np.float32)
        yield "GridSample", f"{mode}, 3-D", Sample(volume, grid, mode=mode)
    size = integers(1, 3, 128, 128)
    yield "Resize", "antialias", Sample(photo, None, None, size, mode="linear", antialias=1)
    yield "Upsample", "", Sample(small, floats(1, 1, 2, 2))
    yield "AffineGrid", "", Sample(t.fed(1, 2, 3), integers(*PHOTO))


def detection(t: Tensors) -> Cases:
    def boxes(count: int, extent: float) -> NDArray[Any]:
        corners = t.random.uniform(0, extent * 0.8, (count, 2))
        return np.hstack([corners, corners + extent * 0.15]).astype(t.dtype)

    features = t.fed(1, 128, 48, 48)
    size = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield "RoiAlign", "", Sample(features, Fed(boxes(100, 48)), np.zeros(100, np.int64), **size)
    regions = Fed(np.pad(boxes(100, 48), [(0, 0), (1, 0)]))
    yield "MaxRoiPool", "", Sample(features, regions, pooled_shape=[7, 7])
    limits = (integers(300), floats(0.5), floats(0.5))
    for label, classes, power in (("one class", 1, 2), ("80 classes", 80, 2000)):
        scores = Fed((t.random.random((1, classes, 8400)) ** power).astype(t.dtype))
        yield "NonMaxSuppression", label, Sample(Fed(boxes(8400, 640)[None]), scores, *limits)


def indexing(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    table = t.fed(128, 128, 32)
    yield "Gather", "embeddings", Sample(t.constant(8000, 384), t.indices(8000, 512))
    yield "Gather", "elements", Sample(t.fed(8000), t.indices(8000, 200_000))
    for axis in (1, 2, 3):
        yield "Gather", f"axis {axis}", Sample(x, t.indices(32, 64), axis=axis)
    for axis in (1, 3):
        indices = t.indices(32, *IMAGE)
        yield "GatherElements", f"axis {axis}", Sample(x, indices, axis=axis)
        for reduction in ("none", "add", "max"):
            sample = Sample(x, indices, t.fed(*IMAGE), axis=axis, reduction=reduction)
            yield "ScatterElements", f"axis {axis}, {reduction}", sample
    yield "Scatter", "", Sample(x, t.indices(32, *IMAGE), t.fed(*IMAGE), axis=1)
    for label, places, rest in (("rows", (20_000, 2), (32,)), ("elements", (100_000, 3), ())):
        indices = t.indices(32, *places)
        yield "GatherND", label, Sample(table, indices)
        for reduction in ("none", "add", "max"):
            sample = Sample(table, indices, t.fed(places[0], *rest), reduction=reduction)
            yield "ScatterND", f"{label}, {reduction}", sample
    yield "TensorScatter", "", Sample(t.fed(1, 8, 1024, 64), t.fed(1, 8, 4, 64), t.indices(999, 1))
    yield "Compress", "rows", Sample(t.fed(8400, 85), t.fed(8400, of=bool), axis=0)
    yield "Compress", "elements", Sample(t.fed(200_000), t.fed(200_000, of=bool))
    yield "OneHot", "", Sample(t.indices(100, 4000), integers(100), np.array([0, 1], t.dtype))
    lengths = Fed(1 + t.indices(128, 8).array)
    yield "ReverseSequence", "", Sample(t.fed(128, 8, 256), lengths)
    yield "Multinomial", "", Sample(t.fed(8, 50_000))


def movement(t: Tensors) -> Cases:
    x = t.fed(*IMAGE)
    for axis in (1, 3):
        yield "Concat", f"axis {axis}", Sample(x, t.fed(*IMAGE), axis=axis)
        yield "Split", f"axis {axis}", Sample(x, outputs=2, axis=axis, num_outputs=2)
    yield "Concat", "columns", Sample(*[t.fed(100_000, 1) for _ in range(4)], axis=1)
    yield "Split", "columns", Sample(t.fed(100_000, 4), outputs=4, axis=1, num_outputs=4)
    for order in ((0, 2, 3, 1), (0, 1, 3, 2), (0, 2, 1, 3), (3, 2, 1, 0)):
        yield "Transpose", f"{order}", Sample(x, perm=order)
    yield "Transpose", "photo to planar", Sample(t.fed(640, 640, 3), perm=(2, 0, 1))
    yield "Transpose", "photo from planar", Sample(t.fed(3, 640, 640), perm=(1, 2, 0))
    ends, axes = integers(9999, 9999), integers(2, 3)
    yield "Slice", "crop", Sample(x, integers(4, 4), integers(-4, -4), axes)
    yield "Slice", "step 2", Sample(x, integers(0, 1), ends, axes, integers(2, 2))
    yield "Slice", "flip", Sample(x, integers(-1, -1), -ends, axes, integers(-1, -1))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield "Pad", mode, Sample(x, integers(0, 0, 3, 3, 0, 0, 3, 3), mode=mode)
    yield "Pad", "a fourth channel", Sample(t.fed(320, 320, 3), integers(0, 0, 0, 0, 0, 1))
    yield "CenterCropPad", "", Sample(x, integers(1, 32, 80, 112))
    for mode in ("DCR", "CRD"):
        yield "DepthToSpace", mode, Sample(x, blocksize=2, mode=mode)
    yield "SpaceToDepth", "", Sample(x, blocksize=2)
    yield "Expand", "rows", Sample(t.fed(1, 1, 96, 96), integers(*IMAGE))
    yield "Expand", "columns", Sample(t.fed(100_000, 1), integers(100_000, 4))
    yield "Tile", "", Sample(t.fed(1, 32, 48, 48), integers(1, 1, 2, 2))
    yield "Trilu", "", Sample(t.fed(2, 512, 512))
    yield "EyeLike", "", Sample(t.fed(512, 512))
    yield "Reshape", "", Sample(x, integers(32, -1))
    yield "Unsqueeze", "", Sample(x, integers(0))
    yield "Range", "", Sample(Fed(t.scalar(0)), Fed(np.array(200_000).astype(t.dtype)), t.scalar(1))


FAMILIES = (
    *(elementwise, convolutions, pooling, reductions, normalizations, products, quantization),
    *(resampling, detection, indexing, movement),
)
