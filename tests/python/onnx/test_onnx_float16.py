"""Models in float16 keep their types. The CPU computes them in float32. OpenCL stores halves."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import tilewise


def model_of(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> g {text}')
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def network(dtype):
    """It pools by maximum: the last bit of a mean would depend on the layout that is chosen."""
    generator = np.random.default_rng(0)
    shapes = {"w": (16, 8, 3, 3), "b": (16,), "v": (10, 32)}
    weights = {k: (generator.normal(size=s) / 4).astype(np.float16) for k, s in shapes.items()}
    name = "float16" if dtype == np.float16 else "float"
    return model_of(
        f"""({name}[n,8,12,12] x) => ({name}[n,10] y, {name}[n,16,12,12] r) {{
            c = Conv <pads = [1, 1, 1, 1]> (x, w, b)
            r = Relu (c)
            j = Concat <axis = 1> (r, c)
            p = GlobalMaxPool (j)
            f = Flatten (p)
            y = Gemm <transB = 1> (f, v)
        }}""",
        **{key: value.astype(dtype) for key, value in weights.items()},
    ).SerializeToString()


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_the_outputs_are_those_of_float32_rounded_once(batch):
    x = np.random.default_rng(1).normal(size=(batch, 8, 12, 12)).astype(np.float16)
    halves = tilewise.Model(network(np.float16)).run(None, {"x": x})
    floats = tilewise.Model(network(np.float32)).run(None, {"x": x.astype(np.float32)})
    for half, wide in zip(halves, floats, strict=True):
        np.testing.assert_array_equal(half, wide.astype(np.float16), strict=True)


def test_no_step_is_left_to_the_reference_and_only_the_ends_are_cast(cli):
    model = cli.write("half.onnx", network(np.float16))
    steps = cli.json("inspect", model, "--shape", "1x8x12x12")["plan"]["steps"]
    assert [step["op"] for step in steps].count("Cast") == 3
    assert "reference" not in [step["algorithm"] for step in steps]


@pytest.mark.parametrize(("channels", "side"), [(8, 4), (32, 24)])
def test_a_convolution_of_large_halves_does_not_overflow_on_the_way(channels, side):
    """Winograd's transforms multiply the input by far more than the result shows."""
    model = model_of(
        "(float16[1,c,h,w] x) => (float16[1,c,h,w] y) { y = Conv <pads = [1, 1, 1, 1]> (x, k) }",
        k=np.full((channels, channels, 3, 3), 1 / (16 * channels), np.float16),
    )
    x = np.full((1, channels, side, side), 32000, np.float16)
    (y,) = tilewise.Model(model.SerializeToString()).run(None, {"x": x})
    taps = [2, *[3] * (side - 2), 2]
    np.testing.assert_allclose(y, np.broadcast_to(2000 * np.outer(taps, taps), x.shape), rtol=1e-3)


def test_a_cast_to_float16_still_rounds():
    model = model_of("""(float[2] x) => (float[2] y) {
        h = Cast <to = 10> (x)
        n = Neg (h)
        y = Cast <to = 1> (n)
    }""")
    (y,) = tilewise.Model(model.SerializeToString()).run(None, {"x": np.float32([2049, 1e5])})
    np.testing.assert_array_equal(y, [-2048, -np.inf])


def relative_error(actual, expected):
    return np.linalg.norm(actual.astype(float) - expected) / np.linalg.norm(expected.astype(float))


@pytest.mark.parametrize(("dtype", "precision"), [(np.float16, "f32"), (np.float32, "f16")])
def test_opencl_stores_halves_and_casts_nothing(cli, dtype, precision):
    x = np.random.default_rng(1).normal(size=(1, 8, 12, 12)).astype(dtype)
    model = tilewise.Model(network(dtype), device="opencl", precision=precision, winograd=False)
    expected = tilewise.Model(network(dtype)).run(None, {"x": x})
    for actual, wanted in zip(model.run(None, {"x": x}), expected, strict=True):
        assert actual.dtype == dtype
        assert relative_error(actual, wanted) < 2e-3

    options = ("--device=opencl", "--no-winograd", "--precision", precision, "--shape=1x8x12x12")
    steps = cli.json("inspect", cli.write("m.onnx", network(dtype)), *options)["plan"]["steps"]
    assert all(step["device"].startswith("opencl") and step["op"] != "Cast" for step in steps)
    [product] = [step for step in steps if step["op"] == "MatMul"]
    assert product["inputs"][0]["type"] == "float16"


def test_a_row_that_is_all_masked_stays_a_number_in_f16():
    generator = np.random.default_rng(0)
    model = model_of(
        """(float[4,8] x, float[4,1] mask) => (float[4,8] y) {
            q = MatMul (x, w)
            scores = MatMul (q, w)
            masked = Add (scores, mask)
            shares = Softmax (masked)
            y = MatMul (shares, w)
        }""",
        w=generator.normal(size=(8, 8)).astype(np.float32) / 3,
    ).SerializeToString()
    feed = {
        "x": generator.normal(size=(4, 8)).astype(np.float32),
        "mask": np.float32([[0], [-1e30], [0], [0]]),
    }
    [actual] = tilewise.Model(model, device="opencl", precision="f16").run(None, feed)
    assert relative_error(actual, tilewise.Model(model).run(None, feed)[0]) < 2e-3


def halves_model(body, feed, device, result="float16", constants=None):
    ports = ", ".join(f"float16{list(np.shape(v)) or ''} {key}" for key, v in feed.items())
    model = model_of(f"({ports}) => ({result}[] y) {{ {body} }}", **halves(constants or {}))
    return tilewise.Model(model.SerializeToString(), device)


def halves(arrays):
    return {key: np.asarray(value, np.float16) for key, value in arrays.items()}


A = np.float16([300, 2048, 1, 0.1, 1e-4, 33.3, 5, 2048])
B = np.float16([300, 1, 3, 10, 1e-4, 3, 0.2, 0.5])
with np.errstate(all="ignore"):
    OBSERVERS = {
        "p = Mul (a, b) y = IsInf (p)": np.isinf(A * B),
        "p = Mul (a, b) q = Sub (p, p) y = IsNaN (q)": np.isnan(A * B - A * B),
        "p = Mul (a, b) q = Div (p, a) m = ReduceMax (q) y = IsInf (m)": np.array([True]),
        "p = Add (a, b) y = Equal (p, a)": np.equal(A + B, A),
        "p = Add (a, b) q = Sub (p, a) y = Less (q, b)": A + B - A < B,
        "p = Mul (a, b) t = Transpose (p) y = Floor (t)": np.floor(A * B),
        "p = Mul (a, b) y = Sign (p)": np.sign(A * B),
        "p = Mul (a, b) y = Cast <to = 9> (p)": A * B != 0,
        "p = Add (a, b) y = Cast <to = 6> (p)": np.int32(A + B),
        "p = Div (a, b) y = Cast <to = 1> (p)": np.float32(A / B),
        "p = Add (a, b) y = ArgMax <select_last_index = 1> (p)": np.int64([7]),
        "p = Mul (a, b) f = Floor (p) y = Sub (p, f)": A * B - np.floor(A * B),
    }


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("body", OBSERVERS)
def test_a_discontinuous_reader_sees_the_float16_value(body, device):
    expected = OBSERVERS[body]
    result = str(expected.dtype).replace("float32", "float")
    feed = {"a": A, "b": B}
    (y,) = halves_model(body, feed, device, result).run(None, feed)
    np.testing.assert_array_equal(y, expected, strict=True)


LARGE = np.array([[300.0, 1], [1, 1]])
K = np.array([[300.0, 0], [0, 8]])
TRAINED = np.random.default_rng(0).uniform(1, 2, (4, 4)).astype(np.float16).astype(float)
ROWS = np.full((4, 4), 30000.0)

# The nodes, the constants, the feed and the result.
RESCALED = {
    "a constant scale": (
        "p = MatMul (x, k) t = Transpose (p) y = Mul (t, s)",
        *({"k": K, "s": 0.125}, {"x": LARGE}, (LARGE @ K).T / 8),
    ),
    "a fed divisor": (
        "p = MatMul (x, k) r = Relu (p) y = Div (r, s)",
        *({}, {"x": LARGE, "k": K, "s": 8}, LARGE @ K / 8),
    ),
    "trained weights and a product after the scale": (
        "p = MatMul (x, k) t = Transpose (p) q = Mul (t, s) y = MatMul (q, k)",
        *({"k": TRAINED, "s": 1 / 64}, {"x": ROWS}, (ROWS @ TRAINED).T / 64 @ TRAINED),
    ),
    "a convolution": (
        "p = Conv (x, k) t = Transpose (p) y = Mul (t, s)",
        *({"k": [[[[300]]]], "s": 0.125}, {"x": [[[[300]]]]}, 11250),
    ),
    "underflow": (
        "p = MatMul (x, k) t = Transpose (p) y = Mul (t, s)",
        *({"k": [[2**-13]], "s": 2**15}, {"x": [[2**-13]]}, 2**-11),
    ),
    "a mean": (
        "p = MatMul (x, k) y = ReduceMean (p)",
        *({"k": K}, {"x": LARGE}, (LARGE @ K).mean()),
    ),
    "a second product": (
        "p = MatMul (x, k) y = MatMul (p, v)",
        *({"k": K, "v": np.eye(2) / 8}, {"x": LARGE}, LARGE @ K / 8),
    ),
    "a second product by trained weights": (
        "p = MatMul (x, k) y = MatMul (p, v)",
        *({"k": TRAINED, "v": TRAINED / 256}, {"x": ROWS}, ROWS @ TRAINED @ TRAINED / 256),
    ),
    "a BatchNorm": (
        "p = MatMul (x, k) r = Relu (p) y = BatchNormalization (r, s, z, z, v)",
        {"k": TRAINED, "s": [1 / 64] * 4, "z": [0] * 4, "v": [1] * 4},
        *({"x": ROWS}, ROWS @ TRAINED / 64),
    ),
    "a gate": (
        "p = MatMul (x, k) g = Sigmoid (s) y = Mul (p, g)",
        *({"k": TRAINED}, {"x": ROWS, "s": -4}, ROWS @ TRAINED / (1 + np.exp(4))),
    ),
    "a clip that would hide the infinity": (
        "p = MatMul (x, k) t = Transpose (p) q = Mul (t, s) c = Min (q, m) y = MatMul (c, k)",
        *({"k": TRAINED, "s": 1 / 64, "m": 5000}, {"x": ROWS}, (ROWS @ TRAINED).T / 64 @ TRAINED),
    ),
    "a product of elements": (
        "p = Mul (x, k) t = Transpose (p) y = Mul (t, s)",
        *({"s": 0.125}, {"x": LARGE, "k": K}, (LARGE * K).T / 8),
    ),
    "a sum of squares": (
        "p = ReduceSumSquare (x) y = Sqrt (p)",
        *({}, {"x": [300, 400]}, 500),
    ),
    "a floor after the scale": (
        "p = MatMul (x, k) q = Mul (p, s) y = Floor (q)",
        *({"k": K, "s": 0.125}, {"x": LARGE}, np.floor(LARGE @ K / 8)),
    ),
}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("name", RESCALED)
def test_a_value_may_leave_the_range_until_it_is_scaled_back(name, device):
    body, constants, feed, expected = RESCALED[name]
    (y,) = halves_model(body, feed, device, constants=constants).run(None, halves(feed))
    np.testing.assert_allclose(y, expected, rtol=2e-3)


def test_an_overflow_leaves_later_runs_as_they_were():
    body, constants, feed, expected = RESCALED["a second product by trained weights"]
    model = halves_model(body, feed, "opencl", constants=constants)
    small = halves({"x": TRAINED})
    before = model.run(None, small)[0]
    for _ in range(2):
        np.testing.assert_allclose(model.run(None, halves(feed))[0], expected, rtol=2e-3)
        np.testing.assert_array_equal(model.run(None, small)[0], before)
