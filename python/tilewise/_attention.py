"""Attention and the operators around it, for `tilewise.ops`."""

from typing import TypeVar

from tilewise import _arguments
from tilewise._arrays import Array
from tilewise._compute import compute
from tilewise._core import Error, Operator
from tilewise._device_tensor import DeviceTensor

_Plain = TypeVar("_Plain", Array, DeviceTensor)


def attention(
    q: _Plain,
    k: _Plain,
    v: _Plain,
    mask: _Plain | None = None,
    *,
    key_counts: _Plain | None = None,
    scale: float | None = None,
    causal: bool = False,
    window: int | None = None,
    soft_cap: float = 0,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """softmax(scale * q kᵀ + mask) v, for q[...,Q,D], k[...,K,D] and v[...,K,E].

    The scores are never stored. A head of k and v may serve several heads of q. `mask` is added to
    the scores or, if it is bool, says which keys are seen. `key_counts` has the number of keys that
    count, for each item of the first axis. `scale` is by default 1 / sqrt(D).

    The last query lies at the last key that counts. If it is `causal`, a query sees no later key.
    With a `window`, it sees none that is that far away. A query that sees no key gives zeros.
    """
    reach = None if window is None else _arguments.integer("window", window) - 1
    if reach is not None and reach < 0:
        raise Error(f"window must be positive, not {window}")
    op = Operator.attention(
        None if scale is None else _arguments.real("scale", scale),
        _arguments.real("soft_cap", soft_cap),
        reach,
        0 if causal else reach,
    )
    inputs = {"q": q, "k": k, "v": v}
    if mask is not None:
        # The operator would take it for the key counts.
        if getattr(getattr(mask, "dtype", None), "kind", None) in ("i", "u"):
            raise Error(f"mask must be floats or bool, not {mask.dtype}")
        inputs["mask"] = mask
    if key_counts is not None:
        if getattr(getattr(key_counts, "dtype", None), "kind", None) in ("b", "f"):
            raise Error(f"key_counts must be int32 or int64, not {key_counts.dtype}")
        inputs["key_counts"] = key_counts
    return compute(op, inputs, {}, device, threads)


def rotary_embedding(
    x: _Plain,
    cos: _Plain,
    sin: _Plain,
    *,
    size: int = 0,
    interleaved: bool = False,
    device: str | None = None,
    threads: int = 0,
) -> _Plain:
    """Rotates pairs among the first `size` elements of the last axis, or among all of them.

    A pair is one element from each half, or two neighbours if they are `interleaved`. The tables
    have a number for each pair or for each element, and their other axes broadcast.
    """
    op = Operator.rotary_embedding(_arguments.integer("size", size), bool(interleaved))
    return compute(op, {"x": x, "cos": cos, "sin": sin}, {}, device, threads)


def rms_norm(
    x: _Plain, scale: _Plain, epsilon: float = 1e-5, *, device: str | None = None, threads: int = 0
) -> _Plain:
    """x / sqrt(mean(x²) + epsilon) * scale, along the last axis."""
    op = Operator.rms_norm(_arguments.real("epsilon", epsilon))
    return compute(op, {"x": x, "scale": scale}, {}, device, threads)
