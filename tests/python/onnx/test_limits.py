"""The limits in docs/limits.md: what lies within them works, and what lies beyond is refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewise
from small_models import assert_identical, random
from test_onnx_functions import calling, chain, function
from text_models import assert_agrees, assert_refused, build, parse

MANY = 100_000


@pytest.fixture
def on_small_stack():
    """Gives a function that calls another on a thread with a stack of 512 KB."""
    usual = threading.stack_size(512 << 10)
    with ThreadPoolExecutor(1) as pool:
        yield lambda *call: pool.submit(*call).result()
    threading.stack_size(usual)


def run(model, x):
    return tilewise.Model(model).run(None, {"x": x})


def field(number, payload):
    """A length-delimited field, since protobuf itself will not write a deep message."""
    size, prefix = len(payload), b""
    while size >= 128:
        size, prefix = size >> 7, prefix + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + prefix + bytes([size]) + payload


def with_graph(graph):
    model = parse("g (float x) => (float x) {}")
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


def nested_branches(depth):
    """-x, from within that many branches."""
    outer = parse("g (float[2] x) => (float[] y) <bool c = {1}> {}").graph.SerializeToString()
    ports = onnx.parser.parse_graph("b () => (float[] y) {}").SerializeToString()
    other = onnx.parser.parse_graph("e () => (float[] y) { y = Abs(x) }")
    branch = helper.make_node("If", ["c"], ["y"], else_branch=other).SerializeToString()
    taken = onnx.AttributeProto(name="then_branch", type="GRAPH").SerializeToString()
    node = helper.make_node("Neg", ["x"], ["y"]).SerializeToString()
    for _ in range(depth):
        node = branch + field(5, taken + field(6, ports + field(1, node)))
    return with_graph(outer + field(1, node))


def test_branches_and_functions_nest_32_deep(on_small_stack):
    x = random(2, 3, 4)
    assert_identical(on_small_stack(run, nested_branches(32), x[0, 0, :2])[0], -x[0, 0, :2])
    assert_identical(on_small_stack(run, chain(31, "y = {}(x)"), x)[0], -x)


@pytest.mark.parametrize("depth", [33, 3000])
def test_nothing_nests_deeper(on_small_stack, depth):
    for model in [nested_branches(depth), chain(depth - 1, "y = {}(x)")]:
        on_small_stack(assert_refused, model, "nested more than 32 deep")


def test_a_type_of_any_depth_is_refused(on_small_stack):
    sequence = b""
    for _ in range(10_000):
        sequence = field(4, field(1, sequence))
    model = with_graph(field(11, field(1, b"x") + field(2, sequence)))
    on_small_stack(assert_refused, model, 'input "x": only tensors')


def repeated(text, count=MANY):
    return " ".join(text.format(i=i, next=i + 1) for i in range(count))


def listed(text, count=MANY):
    return ",".join(text.format(i=i) for i in range(count))


def large(nodes, outputs="y"):
    constants = "float scale = {1}, int64[1] one = {1}, int64[1] zero = {0}"
    return build(f"g (float[2,2] x) => ({outputs}) <{constants}> {{ v0 = Abs(x) {nodes} }}")


HALF = MANY // 2
# The nodes, and what they multiply a positive x by.
LARGE_GRAPHS = {
    "chain": lambda: (repeated("v{next} = Neg(v{i})") + f" y = Neg(v{MANY})", -1),
    "chain in reverse": lambda: (
        repeated("w{i} = Neg(w{next})") + f" w{MANY} = Neg(x)  y = Neg(w0)",
        1,
    ),
    "all alive at once": lambda: (
        repeated("w{i} = Neg(x)", HALF) + f" y = Sum({listed('w{i}', HALF)})",
        -HALF,
    ),
    "views that are all read": lambda: (
        "s0 = Neg(x) "
        + repeated("v{next} = Transpose(v{i})  s{next} = Min(s{i}, v{next})", HALF)
        + f" y = Identity(s{HALF})",
        -1,
    ),
    "views before a quantiser": lambda: (
        repeated("v{next} = Transpose(v{i})")
        + f" q = QuantizeLinear(v{MANY}, scale)  y = DequantizeLinear(q, scale)",
        1,
    ),
}


@pytest.mark.parametrize("graph", LARGE_GRAPHS.values(), ids=LARGE_GRAPHS)
def test_a_graph_may_have_100000_nodes_in_any_form(on_small_stack, graph):
    nodes, factor = graph()
    x = np.float32([[1, 2], [3, 4]])
    assert_identical(on_small_stack(run, large(nodes), x)[0], x * np.float32(factor))


def test_a_graph_may_have_50000_inputs_and_outputs():
    inputs, outputs = listed("float x{i}", HALF), listed("y{i}", HALF)
    model = build(f"g ({inputs}) => ({outputs}) {{ {repeated('y{i} = Neg(x{i})', HALF)} }}")
    results = tilewise.Model(model).run(None, {f"x{i}": np.array(i, "f") for i in range(HALF)})
    assert_identical(np.array(results), -np.arange(HALF, dtype="f"))


def test_an_lstm_of_1000_steps_may_be_spelled_out_as_a_loop():
    model = build("""g (float[1000,1,4] x, float[4,16] w, float[4,16] r, float[1,4] h0) => (y)
        <int64 n = {1000}> {
        h1, c1, y = Loop(n, "", h0, h0) <
            body = b (int64 t, bool go, float[] h, float[] c) => (bool on, h2, c2, row) {
                on = Identity(go)  xt = Gather(x, t)
                a = MatMul(xt, w)  b = MatMul(h, r)  sums = Add(a, b)
                i, f, g, o = Split<axis = 1, num_outputs = 4>(sums)
                i2 = Sigmoid(i)  f2 = Sigmoid(f)  g2 = Tanh(g)  o2 = Sigmoid(o)
                kept = Mul(f2, c)  admitted = Mul(i2, g2)  c2 = Add(kept, admitted)
                shown = Tanh(c2)  h2 = Mul(o2, shown)  row = Softmax(h2)
            }>
    }""")
    weights = {"w": random(4, 16), "r": random(4, 16, seed=1) / 4}
    assert_agrees(model, {"x": random(1000, 1, 4), "h0": random(1, 4), **weights})


def test_an_lstm_of_2000_steps_may_lie_in_a_branch():
    model = build("""g (float[2000,1,1] x, float[1,4,1] w, bool c) => (float[] y) {
        h = If(c) <then_branch = a () => (float[] u) { u = LSTM<hidden_size = 1>(x, w, w) },
                   else_branch = b () => (float[] v) { v = Abs(x) }>
        y = If(c) <then_branch = a () => (float[] u) { u = Neg(h) },
                   else_branch = b () => (float[] v) { v = Abs(h) }>
    }""")
    assert_agrees(model, {"x": random(2000, 1, 1), "w": random(1, 4, 1), "c": True})


def loop(nodes, trips, state="x"):
    return f"""n = Constant<value_int = {trips}>()
        y = Loop(n, "", {state}) <body = b (int64 i, bool c, h) => (bool c, h2) {{ {nodes} }}>"""


def graph(nodes, x="float[2]", constants=""):
    return build(f"g ({x} x) => (float[] y) <float one = {{1}} {constants}> {{ {nodes} }}")


def inner_loop(trips):
    return f"""m = Constant<value_int = {trips}>()
        h2 = Loop(m, "", h) <body = b (int64 j, bool d, v) => (bool d, v2) {{
            v2 = Add(v, one) }}>"""


# The nodes, which add a count to x, and that count.
LONG = {
    "trips": lambda: (loop("h2 = Add(h, one)", MANY), MANY),
    "nested trips": lambda: (loop(inner_loop(300), 300), 90_000),
    "short loops of a long body": lambda: (
        loop(
            "v0 = Add(h, one) "
            + repeated("v{next} = Add(v{i}, one)", 3999)
            + " h2 = Identity(v3999)",
            16,
        ),
        64_000,
    ),
    "trips that follow from a shape": lambda: (
        f"""shape = Constant<value_ints = [{MANY}]>()  few = Slice(x, zero, shape)  size = Size(few)
        n = Mul(size, half)
        count = Loop(n, "", one) <body = b (int64 i, bool c, h) => (bool c, h2) {{
            h2 = Add(h, one) }}>
        y = Add(x, count)""",
        MANY + 1,
    ),
    "items of a sequence": lambda: (
        "s = SequenceEmpty() "
        + loop("h2 = SequenceInsert(h, one)", MANY, "s").replace("y = Loop", "t = Loop")
        + " all = ConcatFromSequence<axis = 0, new_axis = 1>(t)"
        + " sum = ReduceSum(all)  y = Add(x, sum)",
        MANY,
    ),
    "parts of a tensor": lambda: (
        f"""shape = Constant<value_ints = [{MANY}]>()  first = Gather(x, zero)
        wide = Expand(first, shape)
        parts = SplitToSequence(wide)  n = SequenceLength(parts)  count = Cast<to = 1>(n)
        y = Add(x, count)""",
        MANY,
    ),
    "time steps": lambda: (
        f"""shape = Constant<value_ints = [{MANY}, 1, 1]>()
        w = Constant<value = float[1,1,1] {{1}}>()
        first = Gather(x, zero)  steps = Expand(first, shape)
        all, last = RNN<activations = ["Relu"]>(steps, w, w)
        count = Squeeze(last)  y = Add(x, count)""",
        MANY,
    ),
}


@pytest.mark.parametrize("case", LONG.values(), ids=LONG)
def test_loops_and_sequences_may_be_of_any_length(on_small_stack, case):
    nodes, count = case()
    model = graph(nodes, constants=f", int64[1] zero = {{0}}, int64 half = {{{HALF}}}")
    assert_identical(on_small_stack(run, model, np.float32([1, 2]))[0], np.float32([1, 2]) + count)


def deciding(nodes, shape):
    """`nodes` make `many` of a broadcast `ones` of that shape. Its largest decides a shape."""
    return graph(f"""shape = Constant<value_ints = {shape}>()  ones = Expand(one, shape)  {nodes}
        top = ReduceMax<keepdims = 0>(many)  y = Range(one, top, one)""")


BEYOND = {
    "rank of an input": (lambda: graph("y = Neg(x)", f"float{[1] * 9}"), "more than 8 axes"),
    "rank of a result": (
        lambda: graph("a = Constant<value_ints = [0]>()  y = Unsqueeze(x, a)", f"float{[1] * 8}"),
        "at most 8 axes",
    ),
    "elements": (lambda: graph("y = Neg(x)", f"float{[2**30] * 2}"), "too many elements"),
    "nodes": (lambda: with_graph(field(1, b"") * 1_000_001), "more than 1000000 nodes"),
    "inlined nodes": (lambda: chain(30, "a = {0}(x)  y = {0}(a)"), "more than 1000000 nodes"),
    "inlined bytes": (
        lambda: calling(
            repeated("y{i} = local.F(x)", 10_000) + " y = Neg(x)",
            function(f'F (x) => (y) {{ y = Dropout<seed = "{"s" * 30_000}">(x) }}'),
        ),
        "copies more than 256 MiB",
    ),
    "operators": (
        lambda: graph(
            repeated("a{i} = Sum(" + listed("x", 1000) + ")", 1002)
            + f" y = Sum({listed('a{i}', 1002)})"
        ),
        "more than 1000000 operators",
    ),
    "depth of a kernel": (
        lambda: graph("y = Conv(x, x)", "float[1,1,4097,1,1]"),
        "the limit is 4096",
    ),
    "operands": (
        lambda: graph(f'y = Einsum<equation = "{listed("i", 65)}">({listed("x", 65)})'),
        "cannot have 65 inputs",
    ),
    "range": (
        lambda: graph("y = Range(one, far, one)", constants=", float far = {1e8}"),
        "at most 67108864",
    ),
    "length of a transform": (
        lambda: graph("y = DFT(x)", f"float[1,{2**22 + 1},1]"),
        "from 1 to 4194304",
    ),
    "a parameter": (
        lambda: graph(
            "s = Expand(zero, n)  y = Reshape(x, s)",
            constants=", int64 zero = {0}, int64[1] n = {65537}",
        ),
        "too large to be a parameter",
    ),
    "a broadcast that decides a shape": (
        lambda: deciding("many = Neg(ones)", [2**40]),
        "at most 67108864 elements",
    ),
    "arithmetic that decides a shape": (
        lambda: deciding("many = MatMul(ones, ones)", [2000, 2000]),
        "at most 268435456 operations",
    ),
}


@pytest.mark.parametrize(("model", "cause"), BEYOND.values(), ids=BEYOND)
def test_what_is_beyond_a_limit_is_refused_on_loading(model, cause):
    assert_refused(model(), cause)


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = ReduceSum(ones)", [2**40]),
        ("y = MaxPool<kernel_shape = [256,256], pads = [128,128,127,127]>(ones)", [1, 1, 256, 256]),
    ],
)
def test_loading_leaves_costly_work_on_constants_to_the_run(cli, nodes, shape):
    model = graph(f"shape = Constant<value_ints = {shape}>()  ones = Expand(one, shape)  {nodes}")
    steps = cli.json("inspect", cli.write("m.onnx", model))["plan"]["steps"]
    assert "y" in [step["name"] for step in steps]


@pytest.mark.parametrize(
    ("node", "x", "weights"),
    [
        ("Conv(x, ones)", [1, 8, 8, 8], [2**30, 8, 3, 3]),
        ("Conv(x, ones)", [1, 2**30, 8, 8], [8, 2**30, 3, 3]),
        (f"Conv<group = {2**30}>(x, ones)", [1, 2**30, 8, 8], [2**30, 1, 3, 3]),
        ("ConvTranspose<strides = [2, 2]>(x, ones)", [1, 8, 8, 8], [8, 2**30, 4, 4]),
        ("LpPool<kernel_shape = [2, 2, 2]>(x)", [1, 2**31 + 1, 4, 5, 6], [1]),
        ("MatMul(x, ones)", [8, 64], [64, 2**30]),
    ],
)
def test_broadcast_weights_beyond_the_memory_limit_are_refused_unread(node, x, weights):
    nodes = f"shape = Constant<value_ints = {weights}>()  ones = Expand(one, shape)  y = {node}"
    with pytest.raises(tilewise.Error, match="memory limit"):
        tilewise.Model(graph(nodes, f"float{x}"), memory_limit=8 << 20)


def test_a_long_name_is_cut_short():
    model = parse("g (float[2] x) => (float[] y) { y = Softmax<axis = 3>(x) }")
    model.graph.node[0].name = "n" * 5000
    assert_refused(model.SerializeToString(), 'Softmax "n{1000}": axis 3')
