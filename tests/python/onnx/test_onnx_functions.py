"""The functions that a model defines for itself."""

import numpy as np
import pytest

import tilewise
from small_models import assert_close, random
from text_models import assert_agrees, assert_refused, build

FEED = {"x": random(2, 3, 4)}


def function(text, opset=20, overload=""):
    imports = f'opset_import: ["" : {opset}, "local" : 1]'
    return f'<domain: "local", overload: "{overload}", {imports}> {text}\n'


def calling(nodes, *functions, outputs="float[] y"):
    return build(f"g (float[2,3,4] x) => ({outputs}) {{ {nodes} }}" + "".join(functions))


def test_attributes_pass_through_nested_calls_or_take_their_defaults():
    model = calling(
        "a = local.Outer<slope = 0.5>(x)  b = local.Outer(x)  c = local.Bare(x)",
        function("Outer <slope: float = 0.25> (x) => (y) { y = local.Bare<s: float = @slope>(x) }"),
        function("Bare <s> (x) => (y) { a = Neg(x)  y = LeakyRelu<alpha: float = @s>(a) }"),
        outputs="float[] a, float[] b, float[] c",
    )
    for actual, slope in zip(tilewise.Model(model).run(None, FEED), [0.5, 0.25, 0.01], strict=True):
        assert_close(actual, np.maximum(-FEED["x"], -FEED["x"] * slope))


def test_overloads_are_told_apart():
    model = calling(
        "a = local.F:sine(x)  y = local.F:size(a)",
        function("F (x) => (y) { y = Sin(x) }", overload="sine"),
        function("F (x) => (y) { y = Abs(x) }", overload="size"),
    )
    assert_agrees(model, FEED)


def test_a_function_is_read_in_its_own_opset():
    model = calling("y = local.F(x)", function("F (x) => (y) { y = Softmax(x) }", opset=11))
    powers = np.exp(FEED["x"])
    expected = powers / powers.sum(axis=(1, 2), keepdims=True)
    assert_close(tilewise.Model(model).run(None, FEED)[0], expected)


def test_a_call_may_leave_out_inputs_and_outputs():
    model = calling(
        'top = Constant<value_float = 0.5>()  a = local.F(x, "", top)  b, y = local.F(a)',
        function("F (x, low, high) => (y, z) { y = Clip(x, low, high)  z = Neg(y) }"),
    )
    assert_close(tilewise.Model(model).run(None, FEED)[0], -np.minimum(FEED["x"], 0.5))


def test_calls_and_subgraphs_nest_in_one_another():
    model = calling(
        "n = Constant<value_int = 3>()  y = local.Repeat<step = 0.5>(n, x)",
        function("""Repeat <step> (n, x) => (y) {
            y = Loop(n, "", x) <body = b (int64 i, bool c, float[] h) => (bool c2, float[] h2) {
                c2 = Identity(c)  k = Constant<value_float: float = @step>()
                h2 = local.Mix(h, k, x)
            }>
        }"""),
        function("Mix (a, b, c) => (y) { x = Mul(a, b)  y = Add(x, c) }"),
    )
    assert_close(tilewise.Model(model).run(None, FEED)[0], FEED["x"] * 1.875)


def chain(length, body):
    """F0 calls F1, and so on. `body` has {} for the next."""
    links = [
        function(f"F{i} (x) => (y) {{ {body.format(f'local.F{i + 1}')} }}") for i in range(length)
    ]
    return calling("y = local.F0(x)", *links, function(f"F{length} (x) => (y) {{ y = Neg(x) }}"))


NEGATE = function("F (x) => (y) { y = Neg(x) }")
REFUSALS = {
    "recursion": (chain(2, "a = {}(x)  y = local.F0(a)"), '"F0" is recursive'),
    "inputs": (calling("y = local.F(x, x)", NEGATE), "2 inputs, but its function has 1"),
    "outputs": (calling("y, z = local.F(x)", NEGATE), "2 outputs, but its function has 1"),
    "attribute": (calling("y = local.F<k = 1>(x)", NEGATE), 'no attribute "k"'),
    "twice": (calling("y = local.F(x)", NEGATE, NEGATE), '"F" is defined twice'),
    "operator": (chain(1, "a = {}(x)  y = Frobnicate(a)"), "unsupported operators: Frobnicate"),
    "caller's name": (
        calling("w = Neg(x)  y = local.F(x)", function("F (x) => (y) { y = Add(x, w) }")),
        'Add "y/y": no input, initialiser or node gives "w"',
    ),
    "opset": (calling("y = local.F(x)", function("F (x) => (y) { y = Neg(x) }", 99)), "opset 99"),
}


@pytest.mark.parametrize(("model", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_a_bad_function_is_refused(model, cause):
    assert_refused(model, cause)
