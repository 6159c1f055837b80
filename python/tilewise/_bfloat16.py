"""bfloat16 as a NumPy type, which comes from the optional package ml_dtypes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tilewise._core import Error

NAME = "bfloat16"


def dtype() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bfloat16 of its own: pip install ml_dtypes") from None
    found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return found


def is_type_of(array: NDArray[Any]) -> bool:
    # A name is slow to work out, so the kind is asked first.
    return bool(array.dtype.kind == "V" and array.dtype.name == NAME)
