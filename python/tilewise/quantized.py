"""Operators on 8-bit `Quantized` tensors, whose results are the same bits on every device.

`scale`, `zero_point` and `dtype` describe the result. Its type is by default that of the first
input. Other arguments are as in `tilewise.ops`, whose `pad`, `concat` and `copy` take these tensors
too. An activation may be a Relu or a clip: `lookup` applies any other function.

`conv2d` and `deconv2d` also compute in int16 fixed point: see `ops.fixed_point`.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tilewise import _arguments, _arrays, _quantized, _windows
from tilewise._arguments import Activation, Pads, Size
from tilewise._arrays import Array
from tilewise._compute import Operands, compute_values
from tilewise._core import Error, Operator
from tilewise._device_tensor import DeviceTensor
from tilewise._quantized import Quantized

__all__ = [
    "Quantized",
    "average_pool2d",
    "binary",
    "conv2d",
    "deconv2d",
    "dequantize",
    "lookup",
    "matmul",
    "max_pool2d",
    "quantize",
]

_Operand: TypeAlias = Array | DeviceTensor


def _expect_quantized(operands: Operands) -> list[Quantized]:
    for name, value in operands.items():
        if not isinstance(value, Quantized):
            raise Error(f"{name} must be Quantized, not {type(value).__name__}")
    return [value for value in operands.values() if isinstance(value, Quantized)]


def _compute(
    op: Operator,
    inputs: Operands,
    constants: Operands,
    result: tuple[float | None, int | None, DTypeLike | None],
    device: str | None,
    threads: int,
    algorithm: str | None = None,
) -> Quantized:
    """What `result` leaves out of the scale, the zero point and the type is the first input's."""
    first = _expect_quantized(inputs)[0]
    scale = first.scale if result[0] is None else result[0]
    zero_point = first.zero_point if result[1] is None else result[1]
    dtype = np.dtype(_arguments.type_name(first.values.dtype if result[2] is None else result[2]))
    if dtype.itemsize != 1 and first.values.dtype.itemsize == 1:
        raise Error(f"dtype must be uint8 or int8, not {dtype}")
    op = op.quantized(dtype.name, _quantized.quantization(scale, zero_point))
    values = compute_values(op, inputs, constants, device, threads, algorithm=algorithm)
    return Quantized(values, scale, zero_point)


def _per_channel(bias: _Operand | Quantized | None, scales: _Operand | None) -> Operands:
    if scales is None:
        return {} if bias is None else {"bias": bias}
    if bias is None:
        bias = np.zeros(_arrays.source("weight_scales", scales).shape, np.int32)
    return {"bias": bias, "weight_scales": scales}


def quantize(
    x: _Operand,
    scale: float,
    zero_point: int = 0,
    dtype: DTypeLike = np.int8,
    *,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """Rounds float32 `x / scale` to nearest, ties to even, adds the zero point, and saturates."""
    op = Operator.quantize(_arguments.type_name(dtype), _quantized.quantization(scale, zero_point))
    return Quantized(compute_values(op, {"x": x}, {}, device, threads), scale, zero_point)


def dequantize(x: Quantized, *, device: str | None = None, threads: int = 0) -> _Operand:
    """The float32 numbers that x stands for."""
    return compute_values(Operator.dequantize(), {"x": x}, {}, device, threads)


def lookup(
    x: Quantized, table: Quantized, *, device: str | None = None, threads: int = 0
) -> Quantized:
    """The element of table[256] for each of x. The first is for the lowest value of x's type."""
    _expect_quantized({"table": table})
    values = compute_values(Operator.lookup(), {"x": x}, {"table": table}, device, threads)
    return Quantized(values, table.scale, table.zero_point)


def conv2d(
    x: Quantized,
    w: Quantized,
    bias: _Operand | Quantized | None = None,
    stride: Size = 1,
    pads: Pads = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    scale: float,
    zero_point: int = 0,
    dtype: DTypeLike | None = None,
    weight_scales: _Operand | None = None,
    activation: Activation = None,
    algorithm: str | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The int32 bias is added to the sums. float32 `weight_scales[K]` multiply w's own scale.

    If x and w are int16 fixed point, so is the result, whose `scale` is `2**-fractional_bits`. The
    bias may then be int16 fixed point too.
    """
    op = _windows.conv2d(stride, pads, dilation, groups, activation)
    constants = {"w": w, **_per_channel(bias, weight_scales)}
    result = scale, zero_point, dtype
    return _compute(op, {"x": x}, constants, result, device, threads, algorithm)


def deconv2d(
    x: Quantized,
    w: Quantized,
    bias: _Operand | Quantized | None = None,
    stride: Size = 1,
    pads: Pads = 0,
    output_padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
    *,
    scale: float,
    zero_point: int = 0,
    dtype: DTypeLike | None = None,
    weight_scales: _Operand | None = None,
    activation: Activation = None,
    algorithm: str | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The bias and `weight_scales` are as for `conv2d`, with one for each output channel."""
    op = _windows.deconv2d(stride, pads, output_padding, dilation, groups, activation)
    constants = {"w": w, **_per_channel(bias, weight_scales)}
    result = scale, zero_point, dtype
    return _compute(op, {"x": x}, constants, result, device, threads, algorithm)


def matmul(
    a: Quantized,
    b: Quantized,
    bias: _Operand | None = None,
    *,
    scale: float,
    zero_point: int = 0,
    dtype: DTypeLike | None = None,
    weight_scales: _Operand | None = None,
    activation: Activation = None,
    algorithm: str | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The bias and `weight_scales` are as for `conv2d`, with one for each column of b."""
    op = Operator.matmul(_arguments.activation(activation))
    constants = _per_channel(bias, weight_scales)
    result = scale, zero_point, dtype
    return _compute(op, {"a": a, "b": b}, constants, result, device, threads, algorithm)


def binary(
    a: Quantized,
    b: Quantized,
    function: str,
    *,
    scale: float,
    zero_point: int = 0,
    dtype: DTypeLike | None = None,
    activation: Activation = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The function is "add", "subtract" or "multiply"."""
    op = Operator.binary(_arguments.text("function", function), _arguments.activation(activation))
    return _compute(op, {"a": a, "b": b}, {}, (scale, zero_point, dtype), device, threads)


def max_pool2d(
    x: Quantized,
    kernel: Size,
    stride: Size | None = None,
    pads: Pads = 0,
    dilation: Size = 1,
    *,
    ceil_mode: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The result is quantised as x is."""
    op = _windows.pool2d(
        kernel, stride, pads, dilation, average=False, ceil_mode=ceil_mode, count_pads=False
    )
    return _compute(op, {"x": x}, {}, (None, None, None), device, threads)


def average_pool2d(
    x: Quantized,
    kernel: Size,
    stride: Size | None = None,
    pads: Pads = 0,
    dilation: Size = 1,
    *,
    ceil_mode: bool = False,
    count_pads: bool = False,
    scale: float | None = None,
    zero_point: int | None = None,
    device: str | None = None,
    threads: int = 0,
) -> Quantized:
    """The result is by default quantised as x is."""
    op = _windows.pool2d(
        kernel, stride, pads, dilation, average=True, ceil_mode=ceil_mode, count_pads=count_pads
    )
    return _compute(op, {"x": x}, {}, (scale, zero_point, None), device, threads)
