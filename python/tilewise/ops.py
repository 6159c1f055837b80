"""Single operators on NumPy arrays and device tensors.

Images are in NCHW order, and an input may have any strides. Each result is a new C-contiguous
array, or a `DeviceTensor` if an input is one; `fill` and `copy` write in place. `device` and
`threads` are as for `tilewise.Model`, but the default device is that of the inputs: for arrays, the
CPU. Every failure raises `tilewise.Error`.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike

from tilewise import _arguments, _arrays, _compute, _quantized, _windows
from tilewise._arguments import Activation, Pads, Size
from tilewise._arrays import Array
from tilewise._attention import attention, rms_norm, rotary_embedding
from tilewise._compute import Data, Operands, compute, compute_into, compute_values
from tilewise._core import Error, Operator, Quantization
from tilewise._device_tensor import DeviceTensor
from tilewise._quantized import Quantized, fixed_point

__all__ = [
    "Quantized",
    "attention",
    "average_pool2d",
    "batch_norm",
    "binary",
    "concat",
    "conv2d",
    "copy",
    "crop_and_resize",
    "cumulative_sum",
    "deconv2d",
    "deconv2d_inner_border",
    "fill",
    "fixed_point",
    "gather_elements",
    "grid_sample",
    "local_response_norm",
    "matmul",
    "max_pool2d",
    "mean",
    "non_max_suppression",
    "pad",
    "reduce",
    "resize",
    "rms_norm",
    "roi_align",
    "rotary_embedding",
    "scaled_multiply",
    "scatter_elements",
    "softmax",
    "top_indices",
    "unary",
    "winograd_filter_transform",
    "winograd_input_transform",
    "winograd_output_transform",
]

_Operand: TypeAlias = Array | DeviceTensor
_Plain = TypeVar("_Plain", Array, DeviceTensor)


def _bias(bias: _Operand | None) -> Operands:
    return {} if bias is None else {"bias": bias}


def _shape(name: str, value: _Operand) -> tuple[int, ...]:
    return tuple(_arrays.source(name, value).shape)


def _axis(axis: int) -> int:
    return _arguments.integer("axis", axis, bits=32)


# Elementwise


def unary(
    x: _Plain, function: Activation, *, device: str | None = None, threads: int = 0
) -> _Plain:
    """A function of each element, given as an activation is: "log", or ("elu", 0.5)."""
    return compute(Operator.unary(_arguments.activation(function)), {"x": x}, {}, device, threads)


def binary(
    a: _Plain, b: _Plain, function: str, *, device: str | None = None, threads: int = 0
) -> _Plain:
    """A function such as "add" or "less" of each pair of elements, broadcast as in NumPy."""
    op = Operator.binary(_arguments.text("function", function), _arguments.activation(None))
    return compute(op, {"a": a, "b": b}, {}, device, threads)


def scaled_multiply(
    a: Data,
    b: _Operand | Quantized,
    scale: float = 1,
    *,
    rounding: str = "half_even",
    overflow: str = "saturate",
    dtype: DTypeLike | None = None,
    fractional_bits: int | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Data:
    """`a * b * scale` of 8- or 16-bit integers or fixed point, which is exact but for one rounding.

    `rounding` is "half_even", "half_up" or "toward_zero", and `overflow` is "saturate" or "wrap".
    The result is fixed point if a is, and by default has its `dtype` and `fractional_bits`.
    """
    quantization = None
    if fractional_bits is not None:
        if not isinstance(a, Quantized):
            raise Error("fractional_bits is for an a in fixed point")
        bits = _arguments.integer("fractional_bits", fractional_bits, bits=32)
        quantization = Quantization.fixed_point(bits)
    op = Operator.scaled_multiply(
        scale=_arguments.real("scale", scale),
        rounding=_arguments.text("rounding", rounding),
        overflow=_arguments.text("overflow", overflow),
        type=None if dtype is None else _arguments.type_name(dtype),
        quantization=quantization,
    )
    values = compute_values(op, {"a": a, "b": b}, {}, device, threads)
    if isinstance(a, Quantized):
        return Quantized(values, a.scale if quantization is None else quantization.scale)
    return cast(Data, values)


# Convolution and matrix product


def conv2d(
    x: _Plain,
    w: _Operand,
    bias: _Operand | None = None,
    stride: Size = 1,
    pads: Pads = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    activation: Activation = None,
    algorithm: str | None = None,
    winograd: bool = True,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """Convolves x[N,C,H,W] with w[K,C/groups,kh,kw]. Negative pads crop.

    `algorithm` forces one in place of the cheapest, and `winograd=False` rules those out.
    """
    op = _windows.conv2d(stride, pads, dilation, groups, activation)
    constants = {"w": w, **_bias(bias)}
    return compute(op, {"x": x}, constants, device, threads, algorithm=algorithm, winograd=winograd)


def deconv2d(
    x: _Plain,
    w: _Operand,
    bias: _Operand | None = None,
    stride: Size = 1,
    pads: Pads = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    activation: Activation = None,
    algorithm: str | None = None,
    winograd: bool = True,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """ONNX's ConvTranspose of x[N,C,H,W] with w[C,K/groups,kh,kw]. Pads crop the output."""
    op = _windows.deconv2d(stride, pads, output_padding, dilation, groups, activation)
    constants = {"w": w, **_bias(bias)}
    return compute(op, {"x": x}, constants, device, threads, algorithm=algorithm, winograd=winograd)


def deconv2d_inner_border(
    x: _Plain,
    w: _Operand,
    bias: _Operand | None = None,
    stride: Size = 1,
    pad: Size = 0,
    top: int = 0,
    right: int = 0,
    *,
    activation: Activation = None,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """A deconvolution stated as "upsample, then convolve".

    x is spread out by `stride`, gains `top` rows of zeros above and `right` columns on the right
    (each fewer than the stride), gains `pad` zeros all round, and goes through an ordinary
    convolution with w[K,C,kh,kw].
    """
    op, weights = Operator.deconv2d_inner_border(
        _arrays.source("w", w),
        _arguments.pair("stride", stride),
        _arguments.pair("pad", pad),
        _arguments.integer("top", top),
        _arguments.integer("right", right),
        _arguments.activation(activation),
    )
    flipped = DeviceTensor(weights, w.device) if isinstance(w, DeviceTensor) else weights.numpy()
    return compute(op, {"x": x}, {"w": flipped, **_bias(bias)}, device, threads)


def matmul(
    a: _Plain,
    b: _Plain,
    bias: _Operand | None = None,
    *,
    activation: Activation = None,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """a[...,M,K] times b[...,K,N], plus bias[N]. The leading axes broadcast."""
    op = Operator.matmul(_arguments.activation(activation))
    return compute(op, {"a": a, "b": b}, _bias(bias), device, threads)


# The three stages of Winograd convolution


def winograd_input_transform(
    x: _Plain,
    tile: Size,
    kernel: Size,
    pads: Pads = 0,
    *,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """x[N,C,H,W] to [N,elements,tiles,C], with tiles in row order.

    `tile` is the outputs per tile. With a kernel of one row or column, a single number is the
    tile's length along the kernel.
    """
    kernel = _arguments.pair("kernel", kernel)
    tile = _arguments.tile(tile, kernel)
    op = Operator.winograd_input_transform(tile, kernel, _arguments.sides(pads))
    return compute(op, {"x": x}, {}, device, threads)


def winograd_filter_transform(
    w: _Plain, tile: Size, *, device: str | None = None, threads: int = 0
) -> _Plain:
    """w[K,C,kh,kw] to [elements,C,K]."""
    shape = _shape("w", w)
    if len(shape) != 4:
        raise Error(f"w must be [K,C,kh,kw], not {list(shape)}")
    op = Operator.winograd_filter_transform(_arguments.tile(tile, (shape[2], shape[3])))
    return compute(op, {"w": w}, {}, device, threads)


def winograd_output_transform(
    products: _Plain,
    tile: Size,
    kernel: Size,
    output_size: Size,
    bias: _Operand | None = None,
    *,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """products[N,elements,tiles,K], the matmul of the other two, to [N,K,*output_size]."""
    kernel = _arguments.pair("kernel", kernel)
    tile = _arguments.tile(tile, kernel)
    op = Operator.winograd_output_transform(
        tile, kernel, _arguments.pair("output_size", output_size)
    )
    return compute(op, {"products": products}, _bias(bias), device, threads)


# Pooling, reduction and normalisation


def max_pool2d(
    x: _Plain,
    kernel: Size,
    stride: Size | None = None,
    pads: Pads = 0,
    dilation: Size = 1,
    *,
    ceil_mode: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """The largest of each window of x[N,C,H,W]. The stride defaults to the kernel."""
    op = _windows.pool2d(
        kernel, stride, pads, dilation, average=False, ceil_mode=ceil_mode, count_pads=False
    )
    return compute(op, {"x": x}, {}, device, threads)


def average_pool2d(
    x: _Plain,
    kernel: Size,
    stride: Size | None = None,
    pads: Pads = 0,
    dilation: Size = 1,
    *,
    ceil_mode: bool = False,
    count_pads: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """The mean of each window of x[N,C,H,W]. The stride defaults to the kernel."""
    op = _windows.pool2d(
        kernel, stride, pads, dilation, average=True, ceil_mode=ceil_mode, count_pads=count_pads
    )
    return compute(op, {"x": x}, {}, device, threads)


def softmax(x: _Plain, axis: int = -1, *, device: str | None = None, threads: int = 0) -> _Plain:
    """Exponentials that sum to 1 along `axis`."""
    op = Operator.softmax(_axis(axis))
    return compute(op, {"x": x}, {}, device, threads)


def reduce(
    x: _Plain,
    function: str,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """The "mean", "sum", "min", "max" or "product" along one axis, several, or by default all."""
    axes = _arguments.integers("axis", range(len(_shape("x", x))) if axis is None else axis)
    op = Operator.reduce(_arguments.text("function", function), axes, bool(keepdims))
    return compute(op, {"x": x}, {}, device, threads)


def mean(
    x: _Plain,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """The mean along one axis, several, or by default all."""
    return reduce(x, "mean", axis, keepdims=keepdims, device=device, threads=threads)


def cumulative_sum(
    x: _Plain, axis: int = -1, *, device: str | None = None, threads: int = 0
) -> _Plain:
    """The running sums along `axis`, each of which includes its own element."""
    return compute(Operator.cumulative_sum(_axis(axis)), {"x": x}, {}, device, threads)


def top_indices(
    x: _Plain,
    count: int = 1,
    axis: int = -1,
    *,
    largest: bool = True,
    nan_first: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """The indices of the `count` largest or smallest elements along `axis`, best first.

    NaN counts as the largest. `nan_first` puts it first among the smallest too, as argmin does.
    """
    count = _arguments.integer("count", count)
    op = Operator.top_indices(_axis(axis), count, bool(largest), bool(nan_first))
    return compute(op, {"x": x}, {}, device, threads)


def batch_norm(
    x: _Plain,
    scale: _Operand,
    shift: _Operand,
    mean: _Operand,
    variance: _Operand,
    epsilon: float = 1e-5,
    *,
    activation: Activation = None,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """`(x - mean) / sqrt(variance + epsilon) * scale + shift`, by channel of x[N,C,...]."""
    op = Operator.batch_norm(_arguments.real("epsilon", epsilon), _arguments.activation(activation))
    constants = {"scale": scale, "shift": shift, "mean": mean, "variance": variance}
    return compute(op, {"x": x}, constants, device, threads)


def local_response_norm(
    x: _Plain,
    size: int = 5,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1,
    *,
    region: str = "across_maps",
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """`x / (bias + alpha * mean(x**2)) ** beta`, over a window around each element of x[N,C,H,W].

    The window is `size` channels ("across_maps"), `size` pixels of a row ("within_row"), or a
    square of them ("within_map"). It has zeros beyond the edges.
    """
    op = Operator.local_response_norm(
        _arguments.integer("size", size),
        _arguments.real("alpha", alpha),
        _arguments.real("beta", beta),
        _arguments.real("bias", bias),
        _arguments.text("region", region),
    )
    return compute(op, {"x": x}, {}, device, threads)


# Resampling


def resize(
    x: Data,
    size: Size | None = None,
    scale: float | Sequence[float] | None = None,
    mode: str = "nearest",
    *,
    coordinates: str = "half_pixel",
    rounding: str = "half_down",
    antialias: bool = False,
    exclude_outside: bool = False,
    cubic_coefficient: float = -0.75,
    regions: Iterable[Sequence[float]] = (),
    outside_value: float | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Data:
    """Resamples x to a `size` or by a `scale`, as ONNX's Resize.

    Each list ends at the last axis, and one number stands for the last two. `mode` is "nearest",
    "linear" or "cubic". `regions` and `outside_value` are for `coordinates="crop"`.
    """
    op = Operator.resize(
        size=_arguments.integers("size", _arguments.last_axes(size)),
        scale=[_arguments.real("scale", item) for item in _arguments.last_axes(scale)],
        mode=_arguments.text("mode", mode),
        coordinates=_arguments.text("coordinates", coordinates),
        rounding=_arguments.text("rounding", rounding),
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        cubic_coefficient=_arguments.real("cubic_coefficient", cubic_coefficient),
        regions=_arguments.regions(regions),
        outside_value=_arguments.element(outside_value),
    )
    return compute(op, {"x": x}, {}, device, threads)


def grid_sample(
    x: _Plain,
    grid: _Plain,
    mode: str = "linear",
    border: str = "zeros",
    *,
    align_corners: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """x[N,C,...] at the points of grid[N,...,axes], as ONNX's GridSample.

    `mode` is "nearest", "linear" or "cubic", and `border` is "zeros", "edge" or "reflect".
    """
    op = Operator.grid_sample(
        _arguments.text("mode", mode), _arguments.text("border", border), bool(align_corners)
    )
    return compute(op, {"x": x, "grid": grid}, {}, device, threads)


# Detection


def roi_align(
    x: _Plain,
    boxes: _Plain,
    images: _Plain,
    size: Size,
    mode: str = "average",
    *,
    samples: int = 0,
    scale: float = 1,
    half_pixel: bool = True,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """Pools each of boxes[R,4], in its one of images[R] of x[N,C,H,W], as ONNX's RoiAlign."""
    op = Operator.roi_align(
        _arguments.text("mode", mode),
        _arguments.pair("size", size),
        _arguments.integer("samples", samples),
        _arguments.real("scale", scale),
        bool(half_pixel),
    )
    return compute(op, {"x": x, "boxes": boxes, "images": images}, {}, device, threads)


def crop_and_resize(
    x: _Plain,
    boxes: _Plain,
    images: _Plain,
    size: Size,
    mode: str = "linear",
    *,
    outside_value: float = 0,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """Each of boxes[R,4], from its one of images[R] of x[N,C,H,W], as float32 [R,C,*size].

    As in TensorFlow, a box is (top, left, bottom, right), where 0 and 1 are the centres of the
    outermost pixels. `mode` is "linear" or "nearest".
    """
    op = Operator.crop_and_resize(
        _arguments.pair("size", size),
        _arguments.text("mode", mode),
        _arguments.real("outside_value", outside_value),
    )
    return compute(op, {"x": x, "boxes": boxes, "images": images}, {}, device, threads)


def non_max_suppression(
    boxes: _Plain,
    scores: _Plain,
    most: int | None = None,
    overlap: float = 0.5,
    score: float | None = None,
    *,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """For each row of scores[N,classes,B], the boxes[N,B,4] that stay, best first, and then -1."""
    op = Operator.non_max_suppression(
        None if most is None else _arguments.integer("most", most),
        _arguments.real("overlap", overlap),
        None if score is None else _arguments.real("score", score),
    )
    return compute(op, {"boxes": boxes, "scores": scores}, {}, device, threads)


# Data movement, for every element type and for quantised arrays


def gather_elements(
    x: Data, indices: _Operand, axis: int = 0, *, device: str | None = None, threads: int = 0
) -> Data:
    """As NumPy's take_along_axis, but the indices may be smaller than x and do not broadcast."""
    op = Operator.gather_elements(_axis(axis))
    return compute(op, {"x": x}, {"indices": indices}, device, threads)


def scatter_elements(
    x: Data,
    indices: _Operand,
    updates: Data,
    axis: int = 0,
    combine: str | None = None,
    *,
    device: str | None = None,
    threads: int = 0,
) -> Data:
    """A copy of x, with each update put where `gather_elements` would take it from.

    With `combine` as "add", "multiply", "min" or "max", an update joins what is there.
    """
    op = Operator.scatter_elements(
        _axis(axis), None if combine is None else _arguments.text("combine", combine)
    )
    return compute(op, {"x": x}, {"indices": indices, "updates": updates}, device, threads)


def pad(
    x: Data,
    pads: Iterable[Sequence[int]],
    mode: str = "constant",
    value: float | None = None,
    *,
    device: str | None = None,
    threads: int = 0,
) -> Data:
    """Adds (before, after) elements along each axis, or crops where a number is negative.

    The list ends at the last axis, and one longer than the rank adds leading axes. `mode` is
    "constant", "reflect", "symmetric", "edge" or "wrap". `value` is an element as it is stored:
    by default zero, or the zero point.
    """
    op = Operator.pad(
        _arguments.amounts(pads), _arguments.text("mode", mode), _arguments.element(value)
    )
    return compute(op, {"x": x}, {}, device, threads)


@overload
def concat(
    inputs: Iterable[_Plain], axis: int = 0, *, device: str | None = None, threads: int = 0
) -> _Plain: ...
@overload
def concat(
    inputs: Iterable[Quantized],
    axis: int = 0,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized: ...
def concat(
    inputs: Iterable[_Operand | Quantized],
    axis: int = 0,
    *,
    scale: float | None = None,
    zero_point: int | None = None,
    device: str | None = None,
    threads: int = 0,
) -> _Operand | Quantized:
    """Joins inputs along an axis.

    Quantised inputs are requantised to `scale` and `zero_point`: by default, the first input's.
    """
    parts = list(inputs) if np.iterable(inputs) else []
    if not parts:
        raise Error("concat needs a list of one or more inputs")
    op = Operator.concat(_axis(axis))
    named = {f"inputs[{index}]": part for index, part in enumerate(parts)}
    first = parts[0]
    if not isinstance(first, Quantized):
        if scale is not None or zero_point is not None:
            raise Error("scale and zero_point are for quantised inputs")
        return compute_values(op, named, {}, device, threads)

    scale = first.scale if scale is None else scale
    zero_point = first.zero_point if zero_point is None else zero_point
    quantization = _quantized.quantization(scale, zero_point)
    values = compute_values(op, named, {}, device, threads, quantization=quantization)
    return Quantized(values, scale, zero_point)


def fill(
    destination: _Operand | Quantized,
    value: float | None = None,
    *,
    device: str | None = None,
    threads: int = 0,
) -> None:
    """Sets each element of an array or a view to `value`: by default zero, or the zero point."""
    op = Operator.fill(_compute.output(destination), _arguments.element(value))
    compute_into(op, {}, destination, device, threads)


def copy(
    source: _Operand | Quantized,
    destination: _Operand | Quantized,
    *,
    device: str | None = None,
    threads: int = 0,
) -> None:
    """Writes `source` into an array or a view of the same shape and type. The two may overlap.

    If both are quantised and differ, it requantises.
    """
    compute_into(Operator.copy(), {"source": source}, destination, device, threads)
