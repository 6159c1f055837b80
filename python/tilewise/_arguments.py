"""Puts settings in the form that the extension takes, or says what is wrong."""

import contextlib
import numbers
import operator
import os
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tilewise import _core
from tilewise._core import Error

Size: TypeAlias = int | Sequence[int]
"""(height, width), or one number for both."""

Pads: TypeAlias = int | Sequence[int]
"""(top, left, bottom, right), or (vertical, horizontal), or one number for all."""

Activation: TypeAlias = str | tuple[str, float] | tuple[str, float, float] | None
"""A name such as "relu", or a name and its parameters, such as ("leaky_relu", 0.2)."""


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise Error(f"{name} must be a string, not {value!r}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise Error(f"{name} is not valid Unicode: {value!r}") from None
    return value


def path(value: str | os.PathLike[str]) -> bytes:
    with contextlib.suppress(UnicodeEncodeError):
        if b"\0" not in (encoded := os.fsencode(value)):
            return encoded
    raise Error(f"{os.fspath(value)!r} has a character that no path can have")


def integer(name: str, value: Any, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"{name} takes whole numbers, not {value!r}") from None
    if number.bit_length() >= bits:
        raise Error(f"{name} is out of range: {number}")
    return number


def integers(name: str, value: Any) -> list[int]:
    """Takes one integer or several."""
    items = value if np.iterable(value) else [value]
    return [integer(name, item) for item in items]


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise Error(f"{name} must be a number, not {value!r}")
    return float(value)


def type_name(dtype: DTypeLike) -> str:
    try:
        return np.dtype(dtype).name
    except TypeError as error:
        raise Error(f"dtype must be a type of elements, not {dtype!r}") from error


def element(value: object) -> float | None:
    """Keeps an integer as one, because a float cannot hold every 64-bit value."""
    if value is None:
        return None
    if isinstance(value, numbers.Integral | np.bool_):
        return integer("value", int(value), bits=65)
    return real("value", value)


def pair(name: str, value: Size) -> tuple[int, int]:
    match integers(name, value):
        case [both]:
            return both, both
        case [first, second]:
            return first, second
    raise Error(f"{name} must be one number or a pair, not {value!r}")


def sides(value: Pads) -> tuple[int, int, int, int]:
    match integers("pads", value):
        case [each]:
            return each, each, each, each
        case [vertical, horizontal]:
            return vertical, horizontal, vertical, horizontal
        case [top, left, bottom, right]:
            return top, left, bottom, right
    raise Error(f"pads must be one number, a pair or (top, left, bottom, right), not {value!r}")


def amounts(value: Any) -> list[tuple[int, int]]:
    """Takes no bare numbers: (1, 2) could mean one axis or two."""
    if np.iterable(value):
        pairs = [integers("pads", item) for item in value]
        if all(len(item) == 2 for item in pairs):
            return [(before, after) for before, after in pairs]
    raise Error(f"pads must be a list of (before, after) pairs, not {value!r}")


def last_axes(value: Any) -> list[Any]:
    """A list that ends at the last axis. One number stands for the height and the width."""
    if value is None:
        return []
    return list(value) if np.iterable(value) else [value, value]


def regions(value: Any) -> list[tuple[float, float]]:
    if np.iterable(value):
        pairs = [list(item) if np.iterable(item) else [] for item in value]
        if all(len(item) == 2 for item in pairs):
            return [(real("regions", start), real("regions", end)) for start, end in pairs]
    raise Error(f"regions must be a list of (start, end) pairs, not {value!r}")


def tile(value: Size, kernel: tuple[int, int]) -> tuple[int, int]:
    """One number stands for those axes along which the kernel is longer than 1."""
    height, width = pair("tile", value)
    if np.iterable(value):
        return height, width
    return 1 if kernel[0] == 1 else height, 1 if kernel[1] == 1 else width


def activation(value: Activation) -> _core.Activation:
    match value:
        case None:
            return _core.Activation.named("identity", [])
        case str(name):
            return _core.Activation.named(name, [])
        case (str(name), *parameters):
            values = [real("an activation's parameter", item) for item in parameters]
            return _core.Activation.named(name, values)
    raise Error(f"activation must be a name, or a name and its parameters, not {value!r}")


def algorithm(value: str | None) -> str:
    return "" if value is None else text("algorithm", value)
