"""Attention, QAttention, MultiHeadAttention and RotaryEmbedding of com.microsoft."""

import functools

import numpy as np
import onnx
import pytest

import single_node
from single_node import MICROSOFT, assert_refused
from small_models import assert_close, port, random

assert_agrees = functools.partial(single_node.assert_node_agrees, domain=MICROSOFT, fed=99)
run = functools.partial(single_node.run, domain=MICROSOFT, fed=99)

BATCH, TOKENS, HEADS, SIZE, PAST = 2, 3, 2, 4, 2
HIDDEN = HEADS * SIZE
X = random(BATCH, TOKENS, HIDDEN)
WEIGHTS = random(HIDDEN, 3 * HIDDEN, seed=1) / 2
BIAS = random(3 * HIDDEN, seed=2)


def int32(values):
    return np.array(values, np.int32)


def mask_of(form, keys):
    """Each query sees the second key, and the first unless the form has starts."""
    raw = int32(random(BATCH, TOKENS, keys, seed=3) > 0)
    raw[..., :2] = 1
    return {
        None: None,
        "lengths": int32([keys, 2]),
        "ends and starts": int32([keys, 2, 0, 1]),
        "keys": raw[:, 0],
        "queries and keys": raw,
    }[form]


MASKS = [None, "lengths", "keys", "queries and keys"]


@pytest.mark.parametrize("past", [0, PAST])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("form", [*MASKS, "ends and starts"])
def test_attention_takes_each_mask(form, causal, past):
    mask = mask_of(form, past + TOKENS)
    if form == "ends and starts" and causal and not past:
        mask[BATCH:] = 0  # or else the first query would see no key
    cache = random(2, BATCH, HEADS, past, SIZE, seed=4) if past else None
    options = {"num_heads": HEADS, "unidirectional": causal, "outputs": 2 if past else 1}
    assert_agrees("Attention", X, WEIGHTS, BIAS, mask, cache, **options)


@pytest.mark.parametrize("form", ["lengths", "keys"])
def test_attention_takes_a_bias_a_scale_and_a_mild_filter(form):
    scores = random(1, HEADS, TOKENS, TOKENS, seed=5)
    options = {"num_heads": HEADS, "scale": 0.3, "mask_filter_value": -2.0}
    assert_agrees("Attention", X, WEIGHTS, BIAS, mask_of(form, TOKENS), None, scores, **options)


def test_attention_may_have_wider_values():
    assert_agrees("Attention", X, WEIGHTS, BIAS, num_heads=HEADS, qkv_hidden_sizes=[6, 6, 12])


def test_the_masks_that_onnx_runtime_has_for_gpus_alone_equal_plain_ones():
    def attend(mask):
        return run("Attention", X, WEIGHTS, None, mask, num_heads=HEADS)

    square = int32(random(BATCH, 1, 5, 5) > -0.5)
    assert_close(attend(square), attend(square[:, 0, :TOKENS, :TOKENS]))
    assert_close(attend(int32([3, 2, 0, 3, 6, 0, 3, 6])), attend(int32([3, 2])))


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("past", [0, PAST])
def test_quantised_attention(by_column, past):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 256, X.shape, np.uint8)
    weights = rng.integers(-60, 60, WEIGHTS.shape, np.int8)
    columns = (3 * HIDDEN,) if by_column else ()
    scales = np.float32(0.01), np.asarray(rng.uniform(0.005, 0.01, columns), np.float32)
    zeros = np.uint8(120), rng.integers(-3, 3, columns, np.int8)
    cache = random(2, BATCH, HEADS, past, SIZE) if past else None
    mask = mask_of("lengths", past + TOKENS)
    options = {"num_heads": HEADS, "unidirectional": int(past > 0), "outputs": 2 if past else 1}
    assert_agrees("QAttention", x, weights, BIAS, *scales, mask, *zeros, cache, fed=1, **options)


@pytest.mark.parametrize("form", MASKS)
@pytest.mark.parametrize(
    ("keys", "past", "causal"), [(3, 0, 1), (3, PAST, 1), (3, 2, 0), (5, 0, 0)]
)
def test_multi_head_attention_takes_each_mask(form, keys, past, causal):
    k, v = (random(BATCH, keys, HIDDEN, seed=seed) for seed in (1, 2))
    cache = [random(BATCH, HEADS, past, SIZE, seed=seed) for seed in (3, 4)] if past else []
    scores = random(BATCH, 1, TOKENS, past + keys, seed=5) if form == "keys" else None
    operands = [X, k, v, BIAS, mask_of(form, past + keys), scores, *cache]
    assert_agrees(
        "MultiHeadAttention", *operands, num_heads=HEADS, unidirectional=causal, outputs=3
    )


@pytest.mark.parametrize("bias", [None, BIAS])
def test_multi_head_attention_takes_keys_that_are_heads_already(bias):
    k, v = (random(BATCH, HEADS, 5, SIZE, seed=seed) for seed in (1, 2))
    assert_agrees("MultiHeadAttention", X, k, v, bias, num_heads=HEADS)


def test_multi_head_attention_gives_its_scores():
    operands = [X, X + 1, X, None, mask_of("keys", TOKENS)]
    options = {"num_heads": HEADS, "outputs": 4, "fed": 4, "domain": MICROSOFT}
    encoded, feed = single_node.one_node("MultiHeadAttention", *operands, **options)
    model = onnx.load_from_string(encoded)
    model.graph.output[3].CopyFrom(port("y3", None))  # ONNX Runtime cannot infer its type
    single_node.assert_agrees(model.SerializeToString(), feed)


def test_multi_head_attention_may_have_wider_values():
    assert_agrees("MultiHeadAttention", X, X, random(BATCH, TOKENS, 12), random(28), num_heads=2)


def test_packed_inputs_equal_separate_ones():
    packed = random(BATCH, TOKENS, HEADS, 3, SIZE)
    q, k, v = (packed[:, :, :, index].reshape(X.shape) for index in range(3))
    attend = functools.partial(run, "MultiHeadAttention", num_heads=HEADS)
    assert_close(attend(packed, None, None, BIAS), attend(q, k, v, BIAS))
    assert_close(attend(q, packed[:, :, :, 1:]), attend(q, k, v))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[2], [[0, 4, 1], [3, 3, 5]]])
@pytest.mark.parametrize(("rank", "rotated"), [(3, 0), (3, 2), (4, 0), (4, 2)])
def test_rotary_embedding(rank, rotated, positions, interleaved):
    x = X if rank == 3 else random(BATCH, HEADS, TOKENS, SIZE)
    angles = random(6, (rotated or SIZE) // 2)
    options = {"rotary_embedding_dim": rotated, "num_heads": HEADS} if rotated else {}
    tables = np.cos(angles), np.sin(angles)
    assert_agrees(
        "RotaryEmbedding", x, np.array(positions), *tables, interleaved=interleaved, **options
    )


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("Attention", [X, WEIGHTS], {"num_heads": 0}, "must be positive"),
        ("Attention", [X, WEIGHTS], {"num_heads": 3}, "split into 3 heads"),
        ("Attention", [X, WEIGHTS[:, :23]], {}, "23 columns"),
        ("Attention", [X, WEIGHTS], {"qkv_hidden_sizes": [8, 8]}, "3 positive sizes"),
        ("Attention", [X, WEIGHTS, BIAS, int32([1, 2, 3])], {}, "1 or 2 for each"),
        ("Attention", [X, WEIGHTS, BIAS, int32([[1, 1]])], {}, "not broadcast"),
        ("Attention", [X, WEIGHTS], {"do_rotary": 1}, "do_rotary is not supported"),
        ("MultiHeadAttention", [X], {}, "a packed input"),
        ("MultiHeadAttention", [X, X, X, BIAS[:20]], {}, "must join those"),
        ("MultiHeadAttention", [X, X, X, None, None, None, X], {}, "both past_key"),
        ("RotaryEmbedding", [X, [0], random(6, 3), random(6, 3)], {}, "heads of 6"),
        ("RotaryEmbedding", [X, [5], random(6, 2), random(6, 2)], {}, "out of range"),
    ],
)
def test_impossible_inputs_are_refused(op, operands, options, cause):
    assert_refused(op, operands, {"domain": MICROSOFT, "num_heads": HEADS} | options, cause)
