"""What exporters spell out becomes single steps, with ONNX Runtime's results at every size."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import tilewise
from small_models import assert_identical, random, run_onnxruntime
from text_models import parse

INPUTS = {
    "q": "float[b,4,n,8]",
    "k": "float[b,4,m,8]",
    "v": "float[b,4,m,8]",
    "k2": "float[b,2,m,8]",
    "v2": "float[b,2,m,8]",
    "bias": "float[1,4,n,m]",
    "seen": "bool[b,1,n,m]",
    "cos": "float[1,1,n,8]",
    "sin": "float[1,1,n,8]",
}

NUMBERS = {"zero": 0, "one": 1, "two": 2, "small": 0.3, "cap": 5}
FILLS = {"never": -np.inf, "lowest": -3e38, "low": -10}
CONSTANTS = {
    **{name: np.float32(x) for name, x in (NUMBERS | FILLS).items()},
    **{f"i{abs(x)}" if x >= 0 else f"minus{-x}": np.int64([x]) for x in (-1, 0, 1, 2, 3, 4, 8)},
    "gain": random(8),
    "square": random(8, 16),
    "twice": np.int64([1, 1, 2, 1, 1]),
    "four_heads": np.int64([0, 4, -1, 8]),
}

SCORES = "kt = Transpose<perm = [0,1,3,2]>(k)  s = MatMul(q, kt)"
END = "p = Softmax(t)  y = MatMul(p, v)"


def repeated(name):
    return f"""{name}u = Unsqueeze({name}2, i2)  {name}e = Expand({name}u, twice)
        {name}r = Reshape({name}e, four_heads)"""


def flattened(name):
    return f"""{name}_size = Shape<start = 2>({name})
        {name}_flat = Concat<axis = 0>(minus1, {name}_size)
        {name}f = Reshape({name}, {name}_flat)"""


ATTENTIONS = {
    "plain": f"{SCORES}  t = Div(s, two)  {END}",
    "scaled on both sides, with a guard": """
        kt = Transpose<perm = [0,1,3,2]>(k)  a = Mul(q, small)  c = Mul(kt, small)  s = MatMul(a, c)
        mask = Where(seen, zero, never)  t = Add(s, mask)  p = Softmax(t)
        bad = IsNaN(p)  w = Where(bad, zero, p)  y = MatMul(w, v)""",
    "a bias and a mask": f"""{SCORES}  u = Add(bias, s)  t = Where(seen, u, lowest)  {END}""",
    "a filled mask that is expanded": f"""{SCORES}  size = Shape(s)  hidden = Not(seen)
        wide = Expand(hidden, size)  t = Where(wide, lowest, s)  {END}""",
    "a soft cap": f"""{SCORES}  a = Mul(s, small)  c = Div(a, cap)  d = Tanh(c)  e = Mul(d, cap)
        t = Add(e, bias)  {END}""",
    "grouped heads": f"""{repeated("k")}  {repeated("v")}
        kt = Transpose<perm = [0,1,3,2]>(kr)  t = MatMul(q, kt)
        p = Softmax(t)  y = MatMul(p, vr)""",
    "keys that are transposed flat": f"""{flattened("k")}  kft = Transpose<perm = [0,2,1]>(kf)
        outer = Shape<end = 2>(k)  inner = Shape<start = 1>(kft)
        size = Concat<axis = 0>(outer, inner)
        kt = Reshape(kft, size)  t = MatMul(q, kt)  {END}""",
    "grouped keys that are transposed flat": f"""{repeated("k")}  {repeated("v")}
        inner = Shape<start = 2>(k2)  flat = Concat<axis = 0>(minus1, inner)  kf = Reshape(ke, flat)
        kft = Transpose<perm = [0,2,1]>(kf)  turned = Shape<start = 1>(kft)
        size = Concat<axis = 0>(minus1, i4, turned)  kt = Reshape(kft, size)
        t = MatMul(q, kt)  p = Softmax(t)  y = MatMul(p, vr)""",
    "heads in the batch": f"""{flattened("q")}  {flattened("k")}  {flattened("v")}
        kt = Transpose<perm = [0,2,1]>(kf)  s = MatMul(qf, kt)
        flat = Shape(s)  rest = Shape<start = 1>(s)  size = Concat<axis = 0>(minus1, i4, rest)
        heads = Reshape(s, size)  masked = Add(heads, bias)  t = Reshape(masked, flat)
        p = Softmax(t)  y = MatMul(p, vf)""",
}

# These look like attention, but must be computed as they stand.
LOOKALIKES = {
    "a softmax over the queries": f"{SCORES}  p = Softmax<axis = 2>(s)  y = MatMul(p, v)",
    "a fill that is not low enough to hide": f"{SCORES}  t = Where(seen, s, low)  {END}",
    "a scale after the mask": f"{SCORES}  u = Add(s, bias)  t = Mul(u, small)  {END}",
    "weights that are read again": f"""{SCORES}  p = Softmax(s)  a = MatMul(p, v)
        top = ReduceMax(p, minus1)  y = Add(a, top)""",
}

MEAN_SQUARE = "s = Pow(q, two)  m = ReduceMean(s, minus1)  e = Add(m, small)  root = Sqrt(e)"

OTHERS = {
    "RmsNorm": f"{MEAN_SQUARE}  r = Div(one, root)  u = Mul(q, r)  y = Mul(gain, u)",
    "RmsNorm with no scale": f"{MEAN_SQUARE}  y = Div(q, root)",
    "RotaryEmbedding": """a = Slice(q, i0, i4, i3)  c = Slice(q, i4, i8, i3)  d = Neg(c)
        turned = Concat<axis = -1>(d, a)  e = Mul(q, cos)  f = Mul(turned, sin)  y = Add(e, f)""",
    "GatedActivation": """both = MatMul(q, square)
        gate, up = Split<axis = -1, num_outputs = 2>(both)
        s = Sigmoid(gate)  silu = Mul(gate, s)  y = Mul(up, silu)""",
}

SIZES = [(1, 5, 7), (1, 6, 9), (2, 17, 3), (2, 1, 70), (2, 1, 71), (1, 8, 8)]


def build(body):
    ports = ", ".join(f"{kind} {name}" for name, kind in INPUTS.items())
    model = parse(f"g ({ports}) => (y) {{ {body} }}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), n) for n, x in CONSTANTS.items()
    )
    return model.SerializeToString()


def feed_of(batch, queries, keys):
    sizes, feed = {"b": batch, "n": queries, "m": keys}, {}
    for seed, (name, kind) in enumerate(INPUTS.items()):
        shape = [sizes.get(size) or int(size) for size in kind[kind.index("[") + 1 : -1].split(",")]
        feed[name] = random(*shape, seed=seed)
    feed["seen"] = feed["seen"] > -0.3
    feed["seen"][0, 0, 0] = False
    return feed


def operators_run(cli, body, device="cpu"):
    """Checks the results at each size too."""
    contents = build(body)
    model = tilewise.Model(contents, device)
    for sizes in SIZES if device == "cpu" else SIZES[:2]:
        feed = feed_of(*sizes)
        (y,) = model.run(None, feed)
        np.testing.assert_allclose(y, run_onnxruntime(contents, feed)[0], rtol=2e-5, atol=2e-5)
        assert_identical(y, tilewise.Model(contents, device).run(None, feed)[0])
    shapes = [f"--shape={n}={'x'.join(map(str, x.shape))}" for n, x in feed_of(2, 5, 7).items()]
    report = cli.json("inspect", cli.write("m.onnx", contents), "--device", device, *shapes)
    return [step["op"] for step in report["plan"]["steps"] if step["algorithm"] != "view"]


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_one_step(cli, name, device):
    operators = operators_run(cli, ATTENTIONS[name], device)
    assert [op for op in operators if op not in ("Where", "BitXor")] == ["Attention"]


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_lookalike_keeps_its_meaning(cli, name):
    assert "Softmax" in operators_run(cli, LOOKALIKES[name])


@pytest.mark.parametrize("name", OTHERS)
def test_the_steps_around_attention_are_single(cli, name):
    assert [op for op in operators_run(cli, OTHERS[name]) if op != "MatMul"] == name.split()[:1]


def test_a_rotation_of_other_halves_is_not_taken_for_the_last_one():
    text = """g (float[n] x, float[n] c, float[n] s) => (y)
        <int64[1] start = {0}, int64[1] middle = {4}, int64[1] end = {99}> {
        a = Slice(x, start, middle)  b = Slice(x, middle, end)  d = Neg(b)
        turned = Concat<axis = 0>(d, a)  e = Mul(x, c)  f = Mul(turned, s)  y = Add(e, f) }"""
    contents = parse(text).SerializeToString()
    model = tilewise.Model(contents)
    for size in (8, 10, 16, 8):
        feed = {name: random(size, seed=seed) for seed, name in enumerate("xcs")}
        np.testing.assert_allclose(
            model.run(None, feed)[0], run_onnxruntime(contents, feed)[0], 1e-6
        )


def test_memory_grows_with_the_length_and_not_its_square(cli):
    def bytes_at(length):
        shapes = [f"--shape={name}=1x4x{length}x8" for name in "qkv"]
        plan = cli.json("inspect", "m.onnx", *shapes)["plan"]
        return plan["arena_bytes"] + plan["scratch_bytes"]

    ports = ", ".join(f"{INPUTS[name]} {name}" for name in "qkv")
    cli.write(
        "m.onnx",
        parse(
            f"g ({ports}) => (y) {{ {SCORES} p = Softmax(s) y = MatMul(p, v) }}"
        ).SerializeToString(),
    )
    assert bytes_at(16000) <= 10 * bytes_at(1600)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_float16_cache_is_read_as_it_is(cli, device):
    contents = parse("""g (float16[2,n,8] x, float16[2,m,8] past) => (y, present) {
        new = Tanh(x)  present = Concat<axis = 1>(past, new)
        kt = Transpose<perm = [0,2,1]>(present)
        s = MatMul(x, kt)  p = Softmax(s)  y = MatMul(p, present) }""").SerializeToString()
    feed = {"x": np.float16(random(2, 1, 8)), "past": np.float16(random(2, 70, 8))}
    actual = tilewise.Model(contents, device).run(None, feed)
    np.testing.assert_allclose(actual[0], run_onnxruntime(contents, feed)[0], atol=2e-3)
    shapes = ["--shape=x=2x1x8", "--shape=past=2x70x8", f"--device={device}"]
    steps = cli.json("inspect", cli.write("m.onnx", contents), *shapes)["plan"]["steps"]
    inputs = {step["op"]: [x["type"] for x in step["inputs"]] for step in steps}
    assert inputs["Concat"] == inputs["Attention"][1:] == ["float16"] * 2


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("narrow", [TensorProto.FLOAT16, TensorProto.BFLOAT16])
def test_a_float32_fill_stays_finite_among_16_bit_products(cli, device, narrow):
    casts = "  ".join(f"{name}n = Cast<to = {narrow}>({name})" for name in "qkv")
    contents = parse(f"""g (float[1,2,4] q, float[1,4,2] k, float[1,2,1] v, bool[2,2] seen) => (y)
        <float lowest = {{-3.4028234e38}}> {{ {casts}
        s = MatMul(qn, kn)  wide = Cast<to = 1>(s)  t = Where(seen, wide, lowest)  p = Softmax(t)
        pn = Cast<to = {narrow}>(p)  yn = MatMul(pn, vn)  y = Cast<to = 1>(yn) }}""")
    path = cli.write("m.onnx", contents.SerializeToString())
    feed = {"q": random(1, 2, 4), "k": random(1, 4, 2), "v": np.float32([[[1], [3]]])}
    feed["seen"] = np.array([[False, False], [False, True]])
    (y,) = tilewise.Model(contents.SerializeToString(), device).run(None, feed)
    assert y.ravel().tolist() == [2, 3]
    steps = cli.json("inspect", path, f"--device={device}")["plan"]["steps"]
    assert "Attention" in [step["op"] for step in steps]
