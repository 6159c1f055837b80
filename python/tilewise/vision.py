"""Image functions for the work before and after a network.

An image is uint8 or float32, and [H,W] or [H,W,C], with any strides. A size is (height, width), and
a point is (x, y). `border` is "replicate", or "constant" with `value`. Results, `device`, `threads`
and failures are as in `tilewise.ops`: by default an array is computed on the CPU, and a
`DeviceTensor` where it lies.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from tilewise import _arguments, _arrays, _core
from tilewise._arguments import Size
from tilewise._arrays import Array
from tilewise._compute import compute_values
from tilewise._core import Error
from tilewise._device_tensor import DeviceTensor
from tilewise._devices import shared_device

__all__ = [
    "Extrema",
    "ExtremaLocations",
    "extrema",
    "extrema_locations",
    "gaussian_pyramid",
    "magnitude",
    "mean_and_deviation",
    "median3x3",
    "non_max_suppression3x3",
    "nonlinear_filter",
    "optical_flow",
    "phase",
    "preprocess",
    "scharr",
    "sobel",
    "warp_affine",
    "warp_perspective",
]

_Image = TypeVar("_Image", Array, DeviceTensor)
_PIXEL_TYPES = (np.dtype(np.uint8), np.dtype(np.float32))


def _is_ordinary(x: object) -> TypeGuard[Array]:
    return type(x) is np.ndarray and x.dtype in _PIXEL_TYPES and x.ndim <= 3 and x.flags.aligned


def _apply(op: _core.Operator, device: str | None, threads: int, **inputs: _Image) -> _Image:
    # Some functions take tens of microseconds, so ordinary arrays go round the general checks.
    tensors = [_core.Tensor.view(x) for x in inputs.values() if _is_ordinary(x)]
    result: Array | DeviceTensor
    if len(tensors) == len(inputs):
        opened = shared_device("cpu" if device is None else device, threads)
        result = opened.compute(op, tensors, [], "", None, False).numpy()
    else:
        result = compute_values(op, inputs, {}, device, threads)
    return cast("_Image", result)


def _border(mode: str, value: float) -> _core.Border:
    return _core.Border(_arguments.text("border", mode), _arguments.real("value", value))


def _numbers(name: str, value: object) -> Array:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} must be an array of numbers, not {value!r}")
    return array.astype(np.float64)


def _as_float32(array: Array) -> Any:
    """An operand to go with an array or a DeviceTensor. What is too large becomes infinite."""
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


# Geometry


def _output_to_input(matrix: ArrayLike, rows: int, is_inverted: bool) -> Any:
    given = _numbers("matrix", matrix)
    if given.shape != (rows, 3):
        raise Error(f"matrix must be {rows} x 3, not of shape {given.shape}")
    if not np.isfinite(given).all():
        raise Error("matrix must be finite")
    if not is_inverted:
        # The determinant is weighed against its own terms, since their scales vary widely.
        (a, b, c), (d, e, f), (g, h, i) = square = np.vstack([given, [0, 0, 1]])[:3]
        terms = np.array([a * e * i, b * f * g, c * d * h, -c * e * g, -b * d * i, -a * f * h])
        if not abs(terms.sum()) > 1e-14 * np.abs(terms).sum():
            raise Error("matrix is singular, so it cannot be inverted")
        given = np.linalg.inv(square)[:rows]
    return _as_float32(given)


def _warp(size: Size | None, interpolation: str, border: str, value: float) -> _core.Operator:
    return _core.warp(
        None if size is None else _arguments.pair("size", size),
        _arguments.text("interpolation", interpolation),
        _border(border, value),
    )


def warp_affine(
    image: _Image,
    matrix: ArrayLike,
    size: Size | None = None,
    interpolation: str = "linear",
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
    inverse: bool = False,
) -> _Image:
    """Moves each point of the image to `matrix @ (x, y, 1)`, for a 2 x 3 matrix.

    With `inverse`, the matrix leads from the result to the image instead, and may be singular.
    `size` is by default the image's, and `interpolation` is "nearest" or "linear".
    """
    op = _warp(size, interpolation, border, value)
    return _apply(op, device, threads, image=image, matrix=_output_to_input(matrix, 2, inverse))


def warp_perspective(
    image: _Image,
    matrix: ArrayLike,
    size: Size | None = None,
    interpolation: str = "linear",
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
    inverse: bool = False,
) -> _Image:
    """As `warp_affine`, for a 3 x 3 matrix whose last row gives the divisor."""
    op = _warp(size, interpolation, border, value)
    return _apply(op, device, threads, image=image, matrix=_output_to_input(matrix, 3, inverse))


# Non-linear filters


def _neighborhood(mask: str | ArrayLike, size: Size | None) -> _core.Neighborhood:
    if not isinstance(mask, str):
        cells = _numbers("mask", mask) != 0
        if cells.ndim != 2 or size is not None:
            raise Error("a mask that is an array must have two axes, and takes no size")
        return _core.Neighborhood((cells.shape[0], cells.shape[1]), cells.ravel().tolist())
    height, width = _arguments.pair("size", 3 if size is None else size)
    if mask == "box":
        return _core.Neighborhood((height, width), [])
    if mask not in ("cross", "disk"):
        raise Error(f'mask must be "box", "cross", "disk" or an array, not {mask!r}')
    if height != width:
        raise Error(f"a {mask} must be as high as it is wide, not {height} x {width}")
    return _core.Neighborhood.cross(width) if mask == "cross" else _core.Neighborhood.disk(width)


def nonlinear_filter(
    image: _Image,
    function: str,
    size: Size | None = None,
    mask: str | ArrayLike = "box",
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> _Image:
    """The "median", "min" or "max" around each pixel; or "keep_maxima", which zeroes the rest.

    `mask` is a "box", "cross" or "disk" of `size`, by default 3; or an array, whose cells count
    where they are not 0. The pixel itself is at (width // 2, height // 2) in it.
    """
    op = _core.nonlinear_filter(
        _arguments.text("function", function), _neighborhood(mask, size), _border(border, value)
    )
    return _apply(op, device, threads, image=image)


def median3x3(
    image: _Image,
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> _Image:
    """The median of each pixel and its eight neighbours."""
    return nonlinear_filter(image, "median", 3, "box", border, device, threads, value=value)


def non_max_suppression3x3(
    image: _Image,
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> _Image:
    """Keeps each pixel that is at least as great as its eight neighbours, and zeroes the rest."""
    return nonlinear_filter(image, "keep_maxima", 3, "box", border, device, threads, value=value)


# Gradients


def _unstack(pair: _Image) -> tuple[_Image, _Image]:
    if isinstance(pair, DeviceTensor):
        dx, dy = (pair[i : i + 1]._tensor.reshape(pair.shape[1:]) for i in (0, 1))
        return DeviceTensor(dx, pair.device), DeviceTensor(dy, pair.device)
    return pair[0], pair[1]


def sobel(
    image: _Image,
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> tuple[_Image, _Image]:
    """(dx, dy) by the 3 x 3 Sobel filter. They are int16 for a uint8 image."""
    op = _core.gradient(False, _border(border, value))
    return _unstack(_apply(op, device, threads, image=image))


def scharr(
    image: _Image,
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> tuple[_Image, _Image]:
    """As `sobel`, with the weights 3 10 3, which depend less on the direction."""
    op = _core.gradient(True, _border(border, value))
    return _unstack(_apply(op, device, threads, image=image))


def magnitude(dx: _Image, dy: _Image, device: str | None = None, threads: int = 0) -> _Image:
    """The float32 length of (dx, dy), which are int16 or float32."""
    return _apply(_core.polar(False), device, threads, dx=dx, dy=dy)


def phase(dx: _Image, dy: _Image, device: str | None = None, threads: int = 0) -> _Image:
    """The float32 angle of (dx, dy), in radians from 0 to 2 pi."""
    return _apply(_core.polar(True), device, threads, dx=dx, dy=dy)


# Statistics, which always come to the host


_MEAN_AND_DEVIATION = _core.mean_and_deviation()
_EXTREMA = _core.extrema()


class Extrema(NamedTuple):
    """Numbers and (x, y) for an [H,W] image, and arrays [C] and [C,2] for [H,W,C]."""

    min: Any
    max: Any
    min_location: Any
    max_location: Any


class ExtremaLocations(NamedTuple):
    """Numbers and arrays [N,2] of (x, y) for an [H,W] image, and lists of those for [H,W,C]."""

    min_count: Any
    max_count: Any
    min_locations: Any
    max_locations: Any


def mean_and_deviation(
    image: _Image, device: str | None = None, threads: int = 0
) -> tuple[Any, Any]:
    """Two numbers for an [H,W] image, and two arrays [C] for [H,W,C]. The divisor is H * W."""
    both = np.asarray(_apply(_MEAN_AND_DEVIATION, device, threads, image=image))
    mean, deviation = both.tolist() if both.ndim == 1 else both
    return mean, deviation


def extrema(image: _Image, device: str | None = None, threads: int = 0) -> Extrema:
    """The least and greatest pixel of each channel, and where each first comes in row order."""
    both = np.asarray(_apply(_EXTREMA, device, threads, image=image))
    if both.ndim == 2:
        (low, low_x, low_y), (high, high_x, high_y) = both.tolist()
        return Extrema(low, high, (int(low_x), int(low_y)), (int(high_x), int(high_y)))
    locations = both[:, 1:].transpose(0, 2, 1).astype(np.int64)
    return Extrema(both[0, 0], both[1, 0], locations[0], locations[1])


def extrema_locations(
    image: _Image, device: str | None = None, threads: int = 0, *, most: int | None = None
) -> ExtremaLocations:
    """How many pixels of each channel equal its `extrema`, and where they lie, in row order.

    With `most`, only the first so many are listed. That saves a pass, and all are still counted.
    """

    def entries(room: int) -> Array:
        return np.asarray(_apply(_core.extrema_locations(room), device, threads, image=image))

    if most is None:
        most = int(entries(0)[:, 0, 0].max(initial=0))
    pixels = math.prod(_arrays.source("image", image).shape[:2])
    both = entries(min(_arguments.integer("most", most), pixels))
    lists = np.moveaxis(both.reshape(*both.shape[:3], math.prod(both.shape[3:])), 3, 1)
    fields: list[list[Any]] = lists[:, :, 0, 0].tolist()
    fields += [[each[1 : 1 + each[0, 1]].copy() for each in channels] for channels in lists]
    return ExtremaLocations(*(field[0] if both.ndim == 3 else field for field in fields))


# Motion


def gaussian_pyramid(
    image: _Image,
    levels: int,
    border: str = "replicate",
    device: str | None = None,
    threads: int = 0,
    *,
    value: float = 0,
) -> list[_Image]:
    """The image itself and `levels - 1` more, each blurred and halved. Sizes are rounded up."""
    most_levels = 32
    if not 1 <= _arguments.integer("levels", levels) <= most_levels:
        raise Error(f"levels must be from 1 to {most_levels}, not {levels}")
    op = _core.pyramid_down(_border(border, value))
    _arrays.source("image", image)
    pyramid = [image]
    while len(pyramid) < levels:
        pyramid.append(_apply(op, device, threads, image=pyramid[-1]))
    return pyramid


def optical_flow(
    previous: _Image,
    following: _Image,
    points: ArrayLike | DeviceTensor,
    device: str | None = None,
    threads: int = 0,
    *,
    window: int = 21,
    levels: int = 4,
    iterations: int = 30,
    epsilon: float = 0.01,
    min_eigenvalue: float = 1e-6,
) -> _Image:
    """Where the points [N,2] of one frame lie in the following one, by pyramidal Lucas-Kanade.

    A point is lost, and becomes NaN, if it starts or ends outside the image or has too little
    texture around it. `levels` counts the image itself. docs/vision.md describes the settings.
    """
    op = _core.optical_flow(
        _arguments.integer("window", window),
        _arguments.integer("levels", levels),
        _arguments.integer("iterations", iterations),
        _arguments.real("epsilon", epsilon),
        _arguments.real("min_eigenvalue", min_eigenvalue),
    )
    starts: Any = points
    if not isinstance(points, DeviceTensor):
        starts = _as_float32(_numbers("points", points))
        starts = starts.reshape(0, 2) if starts.shape == (0,) else starts
    return _apply(op, device, threads, previous=previous, following=following, points=starts)


# The input of a network


def preprocess(
    image: _Image,
    size: Size,
    device: str | None = None,
    threads: int = 0,
    *,
    resized: Size | None = None,
    interpolation: str = "linear",
    antialias: bool = False,
    channels: Sequence[int] = (),
    grey: bool = False,
    mean: float | Sequence[float] = 0,
    deviation: float | Sequence[float] = 1,
    channels_last: bool = False,
    format: str = "interleaved",
    chroma: _Image | None = None,
    matrix: str = "bt601",
    full_range: bool = False,
) -> _Image:
    """A uint8 image as float32 [1,C,*size], or [1,*size,C] with `channels_last`, in one step.

    It is resized to `resized`, by default `size`, and the middle `size` of that is kept.
    `interpolation` is "nearest", "linear" or "cubic": OpenCV's or, with `antialias`, Pillow's.
    Nearest is OpenCV's INTER_NEAREST_EXACT, and a cubic's overshoot is clamped to 0 to 255.
    `channels` picks and orders the channels, so (2, 1, 0) turns BGR into RGB, and `grey` mixes red,
    green and blue into one. The result is (pixel / 255 - mean) / deviation.

    A camera's frame is decoded to red, green and blue on the way. With `format` "nv12" or "nv21" it
    is [H*3/2,W], or else the luma [H,W] with `chroma` [H/2,W/2,2]. With "yuyv" it is [H,W,2].
    `matrix` is "bt601" or "bt709", and Y runs from 16 to 235 unless it has the `full_range`.
    """
    op = _core.preprocess(
        _arguments.pair("size", size),
        _arguments.pair("resized", size if resized is None else resized),
        _arguments.text("interpolation", interpolation),
        bool(antialias),
        [
            _arguments.integer("channels", c, bits=32)
            for c in _arguments.integers("channels", channels)
        ],
        bool(grey),
        _numbers("mean", mean).ravel().tolist(),
        _numbers("deviation", deviation).ravel().tolist(),
        bool(channels_last),
        _arguments.text("format", format),
        _arguments.text("matrix", matrix),
        bool(full_range),
    )
    if chroma is None:
        return _apply(op, device, threads, image=image)
    return _apply(op, device, threads, image=image, chroma=chroma)
