"""NonZero and NonMaxSuppression, whose shapes depend on data."""

import numpy as np
import pytest

import tilewise
from small_models import assert_identical, random
from text_models import assert_agrees, build


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("float", "float32"), ("bool", "bool"), ("int64", "int64"), ("uint8", "uint8")],
)
def test_non_zero_lists_indices_in_row_major_order(name, dtype):
    model = build(f"g ({name}[] x) => (int64[] y) {{ y = NonZero(x) }}")
    arrays = [random(7) > 0, random(3, 1, 5) > 0, random(2, 3) > 9, random(2, 3) < 9, random(2, 0)]
    assert_agrees(model, *({"x": array.astype(dtype)} for array in arrays))


def test_nan_is_not_zero_but_negative_zero_is_and_a_scalar_has_no_indices():
    model = tilewise.Model(build("g (float[] x) => (int64[] y) { y = NonZero(x) }"))
    assert_identical(model.run(None, {"x": np.float32([-0.0, np.nan, 0])})[0], np.int64([[1]]))
    assert model.run(None, {"x": np.array(2, np.float32)})[0].shape == (0, 1)


@pytest.mark.parametrize("share", [0.001, 0.5, 1])
def test_a_large_mask_is_counted_exactly(share):
    model = build("g (bool[] x) => (int64[] y) { y = NonZero(x) }")
    x = np.random.default_rng(0).random((301, 333)) < share
    assert_identical(tilewise.Model(model).run(None, {"x": x})[0], np.int64(np.nonzero(x)))


def detections(seed, boxes=12):
    corners = np.abs(random(2, boxes, 4, seed=seed)) + np.float32([0, 0, 1, 1])
    return {"boxes": corners, "scores": random(2, 3, boxes, seed=seed)}


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(
    "optional", ["", ", most", ", most, overlap", ', most, "", score', ", most, overlap, score"]
)
def test_suppression_takes_fed_thresholds(optional, centred):
    model = build(f"""g (float[] boxes, float[] scores, int64[1] most, float overlap,
        float[1] score) => (int64[] y) {{
        y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores {optional})
    }}""")
    cases = [(3, 0.3, 0), (2**62, 0.1, -1), (0, 0.5, 0), (5, 0.5, 9), (3, 0.3, 0)]
    feeds = [
        {**detections(seed), "most": [n], "overlap": np.float32(o), "score": np.float32([s])}
        for seed, (n, o, s) in enumerate(cases)
    ]
    assert_agrees(model, *feeds, {**feeds[0], **detections(0, boxes=0)})


DETECTOR = """g (float[8,4] x) => (float[] y, int64[] kept)
    <float[4,4] w = {1,0,0,0, 0,1,0,0, 1,0,1,0, 0,1,0,1}, int64 zero = {0}, int64 two = {2},
     int64[1] first = {0}, int64[2] both = {0, 1}, int64[1] most = {9}, float overlap = {0.2}> {
    active = Relu(x)
    score = Gather<axis = 1>(active, zero)
    found = NonZero(score)
    rows = Squeeze(found, first)
    candidates = Gather(active, rows)
    corners = MatMul(candidates, w)
    boxes = Unsqueeze(corners, first)
    picked = Gather(score, rows)
    scores = Unsqueeze(picked, both)
    kept = NonMaxSuppression(boxes, scores, most, overlap)
    which = Gather<axis = 1>(kept, two)
    best = Gather(corners, which)
    y = MatMul(best, w)
}"""


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_counts_may_change_from_run_to_run(device):
    """Some of the runs differ in their data, but not in their counts."""
    feeds = []
    for seed, count in enumerate([5, 0, 5, 8, 1, 1, 0]):
        signs = np.random.default_rng(seed).permutation(np.where(np.arange(8) < count, 1, -1))
        feeds.append({"x": np.abs(random(8, 4, seed=seed)) * np.float32(signs[:, None])})
    assert_agrees(build(DETECTOR), *feeds, device=device)


RANKING_DETECTOR = """g (float[40,4] x) => (float[] y, float[] marked)
    <int64 zero = {0}, int64 two = {2}, int64[1] first = {0}, int64[1] second = {1},
     int64[2] both = {0, 1}, int64[1] most = {9}, float overlap = {0.2}, float lowest = {0}> {
    score = Gather<axis = 1>(x, zero)
    is_high = Greater(score, lowest)
    found = NonZero(is_high)
    rows = Transpose(found)
    high = GatherND(score, rows)
    candidates = GatherND(x, rows)
    best, order = TopK(high, most)
    corners = Gather(candidates, order)
    boxes = Unsqueeze(corners, first)
    scores = Unsqueeze(best, both)
    kept = NonMaxSuppression(boxes, scores, most, overlap)
    which = Gather<axis = 1>(kept, two)
    y = Gather(corners, which)
    places = Unsqueeze(which, second)
    marked = ScatterND<reduction = "add">(x, places, y)
}"""


def test_a_detector_has_no_step_on_the_cpu_and_downloads_nothing_between_steps(cli):
    model = build(RANKING_DETECTOR)
    assert_agrees(model, {"x": random(40, 4)}, device="opencl")
    steps = cli.json("inspect", cli.write("m.onnx", model), "--device=opencl")["plan"]["steps"]
    operators = {step["op"] for step in steps}
    assert {"NonZeroIndices", "TopIndices", "NonMaxSuppression", "ScatterElements"} <= operators
    assert not operators & {"Download", "Upload"}
    assert all(step["device"].startswith("opencl") for step in steps)


def test_nothing_is_computed_for_a_count_of_zero(cli):
    model = build("""g (float[3,2] x) => (float[] y)
        <float[3] none = {0, 0, 0}, float[2,2] w = {1, 2, 3, 4}> {
        found = NonZero(none)  rows = Gather(x, found)  y = MatMul(rows, w)
    }""")
    steps = cli.json("inspect", cli.write("m.onnx", model))["plan"]["steps"]
    assert not {step["op"] for step in steps} & {"Gather", "MatMul"}
