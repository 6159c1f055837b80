"""Attention and RotaryEmbedding, held to the onnx package's reference."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tilewise
from single_node import ints, one_node
from small_models import assert_identical, random
from test_onnx_windows import run


def assert_as_defined(op, *operands, **options):
    model, feed = one_node(op, *operands, **options)
    expected = ReferenceEvaluator(model).run(None, feed)
    for got, wanted in zip(tilewise.Model(model).run(None, feed), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5, strict=True)


def joined(heads):
    return heads.swapaxes(1, 2).reshape(heads.shape[0], heads.shape[2], -1)


@pytest.mark.parametrize("seed", range(48))
def test_attention_follows_its_definition(seed):
    rng = np.random.default_rng(seed)
    batch, heads, group = rng.integers(1, 4, 3).tolist()
    queries, keys = rng.integers(1, 6, 2).tolist()
    operands = [random(batch, heads * group, queries, 4)]
    operands += [random(batch, heads, keys, size, seed=1) for size in (4, 3)]
    options = {
        "is_causal": int(rng.integers(2)),
        "left_window_size": int(rng.choice([-1, -1, 0, 2])),
        "right_window_size": int(rng.choice([-1, -1, 0, 1])),
        "qk_matmul_output_mode": int(rng.integers(4)),
    }
    if options["qk_matmul_output_mode"] > 0 and rng.random() < 0.5:
        options |= {"softcap": 1.5, "scale": 0.8}
    if rng.random() < 0.5:
        operands = [joined(x) for x in operands]
        options |= {"q_num_heads": heads * group, "kv_num_heads": heads}

    cache = [None, None, rng.integers(0, keys + 1, batch)] if seed % 3 == 1 else []
    if seed % 3 == 2:
        cache = [random(batch, heads, 2, size, seed=2) for size in (4, 3)]
        keys += 2
    leading = [(), (heads * group,), (batch, 1)][rng.integers(3)]
    scores = random(*leading, queries, int(rng.integers(1, keys + 1)), seed=seed)
    mask = [None, scores, scores > 0, np.where(scores > 0, scores, -np.inf)][seed % 4]
    assert_as_defined("Attention", *operands, mask, *cache, opset=25, outputs=4, fed=7, **options)


HEADS = random(1, 2, 3, 4)


def test_before_opset_24_a_mask_of_one_key_is_for_all_keys():
    mask = np.array([[True], [False], [True]])
    (y,) = run("Attention", HEADS, HEADS, HEADS, mask, opset=23)
    assert_identical(y, np.where(mask, run("Attention", HEADS, HEADS, HEADS, opset=23)[0], 0))


def test_the_scores_of_halves_do_not_overflow():
    x = np.full((1, 1, 2, 4), 300, np.float16)
    assert_identical(run("Attention", x, x, x, opset=23)[0], x)


@pytest.mark.parametrize(("batch", "queries", "keys"), [(0, 2, 3), (1, 0, 3), (1, 2, 0)])
def test_attention_to_nothing_gives_zeros(batch, queries, keys):
    q = random(batch, 2, queries, 4)
    k = random(batch, 1, keys, 4)
    (y,) = run("Attention", q, k, k, np.ones((queries, keys), bool), opset=24, is_causal=1, fed=4)
    assert_identical(y, np.zeros_like(q))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("rotated", [0, 2])
@pytest.mark.parametrize("rank", [3, 4])
def test_rotary_embedding_follows_its_definition(rank, rotated, interleaved):
    x = random(2, 3, 4, 6)
    angles = random(9, (rotated or 6) // 2)
    positions = np.random.default_rng(0).integers(0, 9, (2, 4))
    options = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "opset": 23}
    if rank == 3:
        x = joined(x)
        options["num_heads"] = 3
    assert_as_defined("RotaryEmbedding", x, np.cos(angles), np.sin(angles), positions, **options)
    angles = angles[positions]
    assert_as_defined("RotaryEmbedding", x, np.cos(angles), np.sin(angles), fed=3, **options)


THREE = [HEADS] * 3
TABLES = [random(5, 2)] * 2


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("Attention", [joined(HEADS)] * 3, {}, "number of its heads"),
        ("Attention", [joined(HEADS)] * 3, {"q_num_heads": 3}, "split into 3 heads"),
        ("Attention", [random(1, 3, 3, 4), HEADS, HEADS], {}, "do not suit those of Q"),
        ("Attention", [HEADS, HEADS, random(1, 2, 2, 4)], {}, "do not suit those of K"),
        ("Attention", [*THREE, random(2, 1, 3, 3)], {}, "the mask .* does not broadcast"),
        ("Attention", [*THREE, None, HEADS], {}, "both past_key and past_value"),
        ("Attention", [*THREE, None, None, None, ints(1, 1)], {}, "nonpad_kv_seqlen must be"),
        ("Attention", THREE, {"left_window_size": -2}, "-1 or more"),
        ("Attention", THREE, {"qk_matmul_output_mode": 4}, "from 0 to 3"),
        ("Attention", THREE, {"softmax_precision": 7}, "no type of float"),
        ("RotaryEmbedding", [HEADS, *TABLES], {}, r"must be \[1,3,2\]"),
        ("RotaryEmbedding", [HEADS, *TABLES], {"rotary_embedding_dim": 3}, "in pairs"),
        ("RotaryEmbedding", [HEADS, *TABLES, ints([0, 1, 5])], {}, "out of range"),
    ],
)
def test_impossible_heads_are_refused(op, operands, options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        run(op, *operands, opset=25, **options)
