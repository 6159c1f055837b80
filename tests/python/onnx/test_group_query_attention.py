"""GroupQueryAttention, held to ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

import tilewise
from single_node import MICROSOFT, assert_agrees, make_model
from small_models import assert_close, random, run_onnxruntime

HEADS, KEY_HEADS, SIZE = 4, 2, 16
INPUTS = [
    "q",
    "k",
    "v",
    "past_k",
    "past_v",
    "seqlens",
    "total",
    "cos",
    "sin",
    "ids",
    "bias",
    "sink",
]
OUTPUTS = ["y", "present_k", "present_v"]
ANGLES = random(12, SIZE // 2, seed=9)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}

# The new tokens, the length of the past tensors, and the whole length of each sequence.
STEPS = {
    "prompt": (5, 0, [5]),
    "padded prompts": (5, 0, [5, 3]),
    "prompt into a buffer": (3, 8, [3]),
    "token": (1, 4, [5]),
    "several tokens": (3, 4, [7]),
    "token of equal sequences": (1, 4, [5, 5]),
    "token of unequal sequences": (1, 4, [3, 5]),
    "token into a buffer": (1, 8, [5, 2]),
    "several tokens into a buffer": (2, 8, [6]),
    "last token of a buffer": (1, 8, [8]),
}


def step_feed(tokens, past, lengths):
    batch = len(lengths)
    return {
        "q": random(batch, tokens, HEADS * SIZE),
        "k": random(batch, tokens, KEY_HEADS * SIZE, seed=1),
        "v": random(batch, tokens, KEY_HEADS * SIZE, seed=2),
        "past_k": random(batch, KEY_HEADS, past, SIZE, seed=3),
        "past_v": random(batch, KEY_HEADS, past, SIZE, seed=4),
        "seqlens": np.array(lengths, np.int32) - 1,
        "total": np.array(max(lengths), np.int32),
    }


def attention_node(names, outputs, **attributes):
    options = {"num_heads": HEADS, "kv_num_heads": KEY_HEADS} | attributes
    return helper.make_node("GroupQueryAttention", names, outputs, domain=MICROSOFT, **options)


def model_for(feed, constants, outputs=OUTPUTS, **attributes):
    names = [name if name in feed | constants else "" for name in INPUTS]
    return make_model([attention_node(names, outputs, **attributes)], feed, constants, outputs, 21)


def assert_step_agrees(feed, constants, **attributes):
    """The outputs of padding tokens are not defined."""
    model = model_for(feed, constants, **attributes)
    actual, expected = tilewise.Model(model).run(None, feed), run_onnxruntime(model, feed)
    for outputs in (actual, expected):
        for sequence, last in enumerate((feed | constants)["seqlens"]):
            outputs[0][sequence, last + 1 :] = 0
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=2e-5, atol=2e-5, strict=True)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"do_rotary": 1, "scale": 0.4},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2},
        {"softcap": 1.5, "causal": 0},
        {"smooth_softmax": 1, "local_window_size": 3},
    ],
    ids=str,
)
def test_each_kind_of_step(step, attributes):
    tables = TABLES if "do_rotary" in attributes else {}
    assert_step_agrees(step_feed(*STEPS[step]), tables, **attributes)


@pytest.mark.parametrize("step", STEPS)
def test_packed_inputs_with_positions_a_bias_and_sinks(step):
    tokens, _, lengths = STEPS[step]
    feed = step_feed(*STEPS[step])
    feed["q"] = np.concatenate([feed["q"], feed.pop("k"), feed.pop("v")], axis=2)
    feed["ids"] = np.arange(tokens) + np.arange(2, 2 + len(lengths))[:, None]
    feed["bias"] = random(1, HEADS, tokens, max(lengths), seed=5)
    assert_step_agrees(feed, TABLES, do_rotary=1, softcap=2.0)
    assert_step_agrees(feed, {"sink": random(HEADS, seed=6), **TABLES}, do_rotary=1)


@pytest.mark.parametrize("step", ["token of equal sequences", "token of unequal sequences"])
def test_the_lengths_may_be_constants(step):
    feed = step_feed(*STEPS[step])
    assert_step_agrees(feed, {name: feed.pop(name) for name in ("seqlens", "total")})


def test_it_needs_no_past():
    feed = step_feed(*STEPS["prompt"])
    del feed["past_k"], feed["past_v"]
    assert_step_agrees(feed, {})


@pytest.mark.parametrize("stage", [1, 2])
def test_it_gives_its_scores(stage):
    feed = step_feed(*STEPS["token"])
    assert_agrees(model_for(feed, {}, [*OUTPUTS, "scores"], qk_output=stage), feed)


def test_it_normalises_queries_and_keys():
    feed = step_feed(*STEPS["several tokens"])
    scales = {"q_norm": random(SIZE, seed=7), "k_norm": random(SIZE, seed=8)}
    node = attention_node([*INPUTS[:9], *[""] * 5, *scales], OUTPUTS, do_rotary=1)
    actual = tilewise.Model(make_model([node], feed, TABLES | scales, OUTPUTS, 21)).run(None, feed)
    for name in "qk":
        heads = feed[name].reshape(-1, SIZE)
        heads = heads / np.sqrt((heads**2).mean(1, keepdims=True) + 1e-6) * scales[f"{name}_norm"]
        feed[name] = heads.reshape(feed[name].shape)
    assert_close(actual[0], run_onnxruntime(model_for(feed, TABLES, do_rotary=1), feed)[0])


def test_two_layers_decode_token_by_token():
    nodes = [
        attention_node(INPUTS[:9], ["h", *OUTPUTS[1:]], do_rotary=1),
        attention_node(["h", *INPUTS[1:9]], ["y", "unused_k", "unused_v"], do_rotary=1),
    ]
    model = make_model(nodes, step_feed(3, 0, [3]), TABLES, OUTPUTS, 21)
    ours = tilewise.Model(model)
    for tokens, past in [(3, 0), (1, 3), (1, 4), (1, 5), (2, 6), (3, 8)]:
        assert_agrees(model, step_feed(tokens, past, [past + tokens]), ours)


@pytest.mark.parametrize(
    ("changes", "attributes", "cause"),
    [
        ({}, {"kv_num_heads": 3}, "multiple of kv_num_heads"),
        ({}, {"kv_num_heads": 0}, "multiple of kv_num_heads"),
        ({}, {"do_rotary": 1}, "needs cos_cache"),
        ({}, {"local_window_size": -2}, "local_window_size"),
        ({}, {"k_quant_type": "PER_TENSOR"}, "quantised KV cache"),
        ({"total": np.array(0, np.int32)}, {}, "1 new tokens"),
        ({"total": np.array(9, np.int32)}, {}, "a past of 4"),
        ({"seqlens": np.array([4, 4], np.int32)}, {}, r"seqlens_k must be \[1\]"),
        ({"seqlens": np.array([2], np.int32)}, {}, "is total_sequence_length - 1"),
        ({"past_v": random(1, KEY_HEADS, 3, SIZE)}, {}, "the past must be"),
    ],
)
def test_impossible_steps_are_refused(changes, attributes, cause):
    feed = step_feed(*STEPS["token"]) | changes
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(model_for(feed, {}, **attributes)).run(None, feed)
