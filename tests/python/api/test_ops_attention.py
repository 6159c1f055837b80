import numpy as np
import pytest

import tilewise
from small_models import assert_close, random
from tilewise import ops

Q, K, V = random(2, 4, 5, 8), random(2, 2, 7, 8, seed=1), random(2, 2, 7, 3, seed=2)
DISTANCES = np.arange(7) - np.arange(2, 7)[:, None]


def attend(seen, scale=8**-0.5, cap=np.inf):
    scores = scale * Q @ K.repeat(2, 1).swapaxes(2, 3)
    powers = np.exp(scores if cap == np.inf else cap * np.tanh(scores / cap)) * seen
    return np.float32(powers / powers.sum(-1, keepdims=True) @ V.repeat(2, 1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, attend(True)),
        ({"causal": True, "scale": 0.5}, attend(DISTANCES <= 0, 0.5)),
        ({"causal": True, "window": 2}, attend((DISTANCES <= 0) & (DISTANCES > -2))),
        ({"window": 2, "soft_cap": 2}, attend(abs(DISTANCES) < 2, cap=2)),
        ({"mask": DISTANCES % 2 == 0}, attend(DISTANCES % 2 == 0)),
        ({"key_counts": np.array([7, 3])}, attend(np.arange(7) < np.reshape([7, 3], (2, 1, 1, 1)))),
    ],
)
def test_attention_follows_its_formula(options, expected):
    assert_close(ops.attention(Q, K, V, **options), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 0}, "must be positive"),
        ({"mask": np.array([1, 1])}, "floats or bool"),
        ({"key_counts": np.ones(7, "f")}, "int32 or int64"),
        ({"mask": np.ones(6, bool)}, "broadcast"),
    ],
)
def test_attention_names_a_mistake(options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        ops.attention(Q, K, V, **options)


def test_rotary_embedding_multiplies_complex_numbers():
    turn = np.exp(1j * random(5, 4))
    y = ops.rotary_embedding(Q, turn.real, turn.imag, interleaved=True)
    assert_close(y, (Q.view(np.complex64) * turn).view(np.float32))


def test_rms_norm_divides_by_the_root_mean_square():
    scale = random(8)
    assert_close(
        ops.rms_norm(Q, scale, 0.5), Q / np.sqrt((Q * Q).mean(-1, keepdims=True) + 0.5) * scale
    )
