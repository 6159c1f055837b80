"""Tensors that stay in a device's memory between calls."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tilewise import _arguments, _bfloat16, _core
from tilewise._core import Error


@final
class DeviceTensor:
    """Elements in a device's memory, from `upload`, `Model.run_on_device` or an operator.

    Slicing and `transpose` give views, which share the elements. It keeps its device open.
    """

    def __init__(self, tensor: _core.Tensor, device: str) -> None:
        self._tensor = tensor
        self._device = device

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        name = self._tensor.type
        return _bfloat16.dtype() if name == _bfloat16.NAME else np.dtype(name)

    @property
    def device(self) -> str:
        """A name from `tilewise.devices()`."""
        return self._device

    def numpy(self) -> NDArray[Any]:
        """Downloads the elements into a new C-contiguous array."""
        return self._tensor.clone().numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            # The type that NumPy's protocol asks for.
            raise ValueError("a DeviceTensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __getitem__(
        self, index: slice | EllipsisType | tuple[slice | EllipsisType, ...]
    ) -> "DeviceTensor":
        view = self._tensor
        for axis, item in enumerate(_slices(index, len(self.shape))):
            view = view.slice(axis, *_bounds(item, self.shape[axis]))
        return DeviceTensor(view, self._device)

    def transpose(self, *axes: int | Sequence[int]) -> "DeviceTensor":
        """A view with the axes in this order, or by default reversed."""
        rank = len(self.shape)
        given = _arguments.integers("axes", axes[0] if len(axes) == 1 else axes)
        order = [axis + rank if axis < 0 else axis for axis in given] or range(rank)[::-1]
        return DeviceTensor(self._tensor.transpose(order), self._device)

    def __repr__(self) -> str:
        return f"DeviceTensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def _slices(index: Any, rank: int) -> list[slice]:
    """One for each leading axis."""
    items = list(index) if isinstance(index, tuple) else [index]
    slices = [item for item in items if isinstance(item, slice)]
    ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
    if len(slices) + len(ellipses[:1]) < len(items):
        raise Error(f"a DeviceTensor is indexed by slices and at most one ..., not {index!r}")
    if len(slices) > rank:
        raise Error(f"the index has {len(slices)} slices, but the tensor has {rank} axes")
    for position in ellipses:
        slices[position:position] = [slice(None)] * (rank - len(slices))
    return slices


def _bounds(item: slice, size: int) -> tuple[int, int, int]:
    """A start, a stop and a step that select the same, and fit in 64 bits."""
    try:
        chosen = range(size)[item]
    except (TypeError, ValueError) as error:
        raise Error(f"cannot take {item}: {error}") from None
    if not chosen:
        return 0, 0, 1
    if len(chosen) == 1:
        return chosen.start, chosen.start + 1, 1
    # A stop of -1 would count from the end.
    return chosen.start, chosen.stop if chosen.stop >= 0 else -size - 1, chosen.step
