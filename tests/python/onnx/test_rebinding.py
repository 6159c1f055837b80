"""One model at many sizes gives the bits of a fresh model at each, whatever its graph."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tilewise
from small_models import assert_identical, random, run_onnxruntime
from text_models import parse

CHANNELS = 8
LONGEST = 24

# Each takes X to Y, both [batch, length, 8]. A name that ends in @ is the layer's own. LENGTH is a
# scalar, and LENGTHS a list of it. KIND is the number of the element type.
LAYERS = {
    "linear": "p@ = MatMul(X, square)  b@ = Add(p@, bias)  Y = Tanh(b@)",
    "residual": "p@ = MatMul(X, square)  Y = Add(p@, X)",
    "positions": "rows@ = Slice(table, zeros, LENGTHS, zeros)  Y = Add(X, rows@)",
    "rotation": """
        steps@ = Range(zero, LENGTH, one)
        real@ = Cast<to = KIND>(steps@)
        column@ = Unsqueeze(real@, ones)
        angle@ = Mul(column@, bias)
        wave@ = Cos(angle@)
        Y = Mul(X, wave@)
    """,
    "scaled by its length": """
        p@ = MatMul(X, square)
        size@ = Cast<to = KIND>(LENGTH)
        scaled@ = Div(p@, size@)
        Y = Tanh(scaled@)
    """,
    "causal attention": """
        keys@ = Transpose<perm = [0,2,1]>(X)
        scores@ = MatMul(X, keys@)
        scaled@ = Div(scores@, three)
        steps@ = Range(zero, LENGTH, one)
        column@ = Unsqueeze(steps@, ones)
        later@ = Less(column@, steps@)
        masked@ = Where(later@, low, scaled@)
        weights@ = Softmax(masked@)
        Y = MatMul(weights@, X)
    """,
    "scores with a bias": """
        keys@ = Transpose<perm = [0,2,1]>(X)
        scores@ = MatMul(X, keys@)
        scaled@ = Mul(scores@, three)
        shifted@ = Add(scaled@, three)
        weights@ = Softmax(shifted@)
        Y = MatMul(weights@, X)
    """,
    "layer norm": """
        mean@ = ReduceMean(X, last)
        d@ = Sub(X, mean@)
        squares@ = Mul(d@, d@)
        variance@ = ReduceMean(squares@, last)
        padded@ = Add(variance@, three)
        root@ = Sqrt(padded@)
        unit@ = Div(d@, root@)
        Y = Mul(unit@, bias)
    """,
    "heads": """
        split@ = Concat<axis = 0>(last, LENGTHS, twos, fours)
        heads@ = Reshape(X, split@)
        turned@ = Transpose<perm = [0,1,3,2]>(heads@)
        whole@ = Shape(X)
        Y = Reshape(turned@, whole@)
    """,
    "padded convolution": """
        turned@ = Transpose<perm = [0,2,1]>(X)
        odd@ = Mod(LENGTHS, twos)
        rest@ = Sub(twos, odd@)
        pads@ = Concat<axis = 0>(odd@, rest@)
        image@ = Unsqueeze(turned@, twos)
        padded@ = Pad(image@, pads@, "", last)
        c@ = Conv(padded@, filters)
        flat@ = Squeeze(c@, twos)
        Y = Transpose<perm = [0,2,1]>(flat@)
    """,
    "halved and restored": """
        turned@ = Transpose<perm = [0,2,1]>(X)
        image@ = Unsqueeze(turned@, twos)
        c@ = Conv<strides = [1,2], auto_pad = "SAME_UPPER">(image@, filters)
        active@ = Relu(c@)
        sizes@ = Shape(image@)
        wide@ = Resize<mode = "linear">(active@, "", "", sizes@)
        flat@ = Squeeze(wide@, twos)
        Y = Transpose<perm = [0,2,1]>(flat@)
    """,
    "shifted": """
        head@ = Slice(X, zeros, ones, ones)
        tail@ = Slice(X, ones, LENGTHS, ones)
        negated@ = Neg(tail@)
        Y = Concat<axis = 1>(negated@, head@)
    """,
    "branch on a size": """
        odd@ = Mod(LENGTH, two)
        c@ = Equal(odd@, one)
        Y = If(c@) <then_branch = t () => (a@) { a@ = Sin(X) },
                    else_branch = e () => (b@) { b@ = Cos(X) }>
    """,
    "branch on data": """
        total@ = ReduceMax<keepdims = 0>(X)
        c@ = Less(total@, three)
        Y = If(c@) <then_branch = t () => (a@) { a@ = MatMul(X, square) },
                    else_branch = e () => (b@) { b@ = Tanh(X) }>
    """,
    "short loop": """
        Y = Loop(two, "", X) <body = b (int64 i@, bool c@, h@) => (bool c@, n@) {
            p@ = MatMul(h@, square)
            n@ = Tanh(p@) }>
    """,
    "loop over prefixes": """
        rows@ = Loop(LENGTH, "") <body = b (int64 i@, bool c@) => (bool c@, r@) {
            next@ = Add(i@, ones)
            prefix@ = Slice(X, zeros, next@, ones)
            r@ = ReduceMean<keepdims = 0>(prefix@, ones) }>
        Y = Transpose<perm = [1,0,2]>(rows@)
    """,
    "scan": """
        start@ = ReduceMean<keepdims = 0>(X, ones)
        end@, Y = Scan(start@, X) <num_scan_inputs = 1,
            scan_input_axes = [1], scan_output_axes = [1],
            body = b (s@, e@) => (n@, o@) { sum@ = Add(s@, e@)
            n@ = Tanh(sum@)
            o@ = Neg(n@) }>
    """,
    "recurrence": """
        turned@ = Transpose<perm = [1,0,2]>(X)
        all@ = GRU<hidden_size = 8>(turned@, gates, gates)
        flat@ = Squeeze(all@, ones)
        Y = Transpose<perm = [1,0,2]>(flat@)
    """,
}
# ONNX Runtime rounds these in another way, which later layers may amplify.
QUANTIZED_LAYERS = {
    "quantised linear": """
        q@ = QuantizeLinear(X, step)
        x@ = DequantizeLinear(q@, step)
        w@ = DequantizeLinear(bytes, step)
        p@ = MatMul(x@, w@)
        b@ = Add(p@, bias)
        r@ = QuantizeLinear(b@, step)
        Y = DequantizeLinear(r@, step)
    """,
    "quantised views": """
        q@ = QuantizeLinear(X, step)
        x@ = DequantizeLinear(q@, step)
        shape@ = Concat<axis = 0>(last, LENGTHS, twos, fours)
        heads@ = Reshape(x@, shape@)
        active@ = Sigmoid(heads@)
        whole@ = Shape(X)
        flat@ = Reshape(active@, whole@)
        r@ = QuantizeLinear(flat@, step)
        Y = DequantizeLinear(r@, step)
    """,
    "quantised attention": """
        q@ = QuantizeLinear(X, step)
        x@ = DequantizeLinear(q@, step)
        keys@ = Transpose<perm = [0,2,1]>(x@)
        scores@ = MatMul(x@, keys@)
        scaled@ = Mul(scores@, step)
        weights@ = Softmax(scaled@)
        Y = MatMul(weights@, X)
    """,
}


OWN_WEIGHTS = {"square": (CHANNELS, CHANNELS), "bias": (CHANNELS,), "table": (LONGEST, CHANNELS)}


def constants(dtype, layers):
    floats = {
        "filters": random(CHANNELS, CHANNELS, 1, 3) / 5,
        "gates": random(1, 3 * CHANNELS, CHANNELS) / 3,
        "three": 3,
        "low": -1e4,
        "step": 1 / 16,
    }
    for index in range(layers):
        floats |= {f"{name}_{index}": random(*shape) / 3 for name, shape in OWN_WEIGHTS.items()}
    integers = {"zero": 0, "one": 1, "two": 2, "zeros": [0], "ones": [1], "twos": [2]}
    integers |= {"fours": [4], "last": [-1]}
    arrays = {name: np.asarray(value, dtype) for name, value in floats.items()}
    arrays |= {name: np.asarray(value, np.int64) for name, value in integers.items()}
    arrays["bytes"] = np.int8(random(CHANNELS, CHANNELS) * 5)
    return [numpy_helper.from_array(array, name) for name, array in arrays.items()]


def chain(layers, dtype="float32"):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    lines = []
    for index, layer in enumerate(layers):
        text = (
            "shape_@ = Shape(X)  n_@ = Gather(shape_@, one)  ns_@ = Unsqueeze(n_@, zeros) " + layer
        )
        replacements = {"LENGTHS": "ns_@", "LENGTH": "n_@", "KIND": str(kind), "@": str(index)}
        replacements |= {"X": f"x_{index}", "Y": f"x_{index + 1}"}
        replacements |= {name: f"{name}_{index}" for name in OWN_WEIGHTS}
        for old, new in replacements.items():
            text = text.replace(old, new)
        lines.append(text)
    name = "float16" if dtype == "float16" else "float"
    model = parse(f"g ({name}[b,n,8] x_0) => (x_{len(layers)}) {{ {' '.join(lines)} }}")
    model.graph.initializer.extend(constants(dtype, len(layers)))
    return model.SerializeToString()


def check_sizes(contents, generator, device="cpu", dtype="float32", has_peer=True, count=8):
    model = tilewise.Model(contents, device, threads=1)
    for _ in range(count):
        shape = (
            generator.integers(1, 4),
            generator.choice([1, 2, 3, 7, 8, 9, 16, LONGEST]),
            CHANNELS,
        )
        feed = {"x_0": generator.normal(size=shape).astype(dtype)}
        (actual,) = model.run(None, feed)
        assert_identical(actual, tilewise.Model(contents, device, threads=1).run(None, feed)[0])
        if has_peer:
            np.testing.assert_allclose(actual, run_onnxruntime(contents, feed)[0], 1e-3, 1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    generator = np.random.default_rng(seed)
    layers = list(LAYERS.values())
    check_sizes(chain([layers[seed % len(layers)], *generator.choice(layers, 3)]), generator)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_is_repeated_with_other_weights(name):
    check_sizes(chain([LAYERS[name]] * 3), np.random.default_rng(0))


def test_nodes_that_were_alike_may_part_and_meet_again():
    contents = parse("""g (float[a,4] x, float[b,4] y) => (p, q) <int64[2] pairs = {-1, 2}> {
        u = Reshape(x, pairs)  p = Neg(u)  v = Reshape(y, pairs)  q = Neg(v) }""")
    model = tilewise.Model(contents.SerializeToString())
    for rows in [(2, 2), (3, 3), (4, 3), (4, 4), (4, 5), (6, 6), (1, 6), (7, 7)]:
        x, y = (random(count, 4) for count in rows)
        p, q = model.run(None, {"x": x, "y": y})
        assert_identical(p, -x.reshape(-1, 2))
        assert_identical(q, -y.reshape(-1, 2))


def test_like_steps_keep_the_signs_of_their_own_zeros():
    contents = parse("""g (float[n] x) => (p, q) <float plus = {0.0}, float minus = {-0.0}> {
        p = Clip(x, plus)  q = Clip(x, minus) }""")
    p, q = tilewise.Model(contents.SerializeToString()).run(None, {"x": np.float32([-1, -2])})
    assert np.signbit([p, q]).tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("seed", range(20))
def test_random_graphs_in_narrow_formats(seed, dtype):
    generator = np.random.default_rng(seed)
    layers = [*LAYERS.values(), *list(QUANTIZED_LAYERS.values()) * 4]
    check_sizes(chain(generator.choice(layers, 4), dtype), generator, dtype=dtype, has_peer=False)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_every_layer_on_opencl(dtype):
    generator = np.random.default_rng(0)
    layers = list(LAYERS.values())
    for first in range(0, len(layers), 3):
        contents = chain(layers[first : first + 3], dtype)
        check_sizes(contents, generator, "opencl", dtype, dtype == "float32", count=4)


def test_a_fed_value_of_a_pad_keeps_the_sign_of_its_zero():
    contents = parse("g (float[1] x, float v) => (y) <int64[2] p = {1, 0}> { y = Pad(x, p, v) }")
    model = tilewise.Model(contents.SerializeToString())
    for value in np.float32([0.0, -0.0, 2]):
        (y,) = model.run(None, {"x": np.float32([1]), "v": value})
        assert y[0].tobytes() == value.tobytes()
