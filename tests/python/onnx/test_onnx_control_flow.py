"""If, Loop, Scan and sequences, whether they are unrolled or executed."""

import numpy as np
import pytest

import tilewise
from small_models import assert_identical, random
from text_models import assert_agrees, assert_refused, build, parse

on_both_devices = pytest.mark.parametrize("device", ["cpu", "opencl"])


def test_a_fed_condition_picks_the_branch():
    model = build("""g (bool c, float[n,2] x) => (float[] y, float[] z) {
        y, z = If(c) <
            then_branch = t () => (float[] a, float[] b) <float[2,3] w = {1,2,3,4,5,6}> {
                a = MatMul(x, w)  b = Identity(x)
            },
            else_branch = e () => (float[] a, float[] b) { a = Neg(x)  b = Transpose(a) }>
    }""")
    assert_agrees(model, *({"c": c, "x": random(3, 2)} for c in [True, False, True]))


def test_a_condition_may_be_computed_from_data():
    model = build("""g (float[3] x) => (float[] y) <float zero = {0}> {
        total = ReduceSum<keepdims = 0>(x)
        c = Greater(total, zero)
        y = If(c) <then_branch = t () => (float[] a) { a = Concat<axis = 0>(x, x) },
                   else_branch = e () => (float[] a) { a = Abs(x) }>
    }""")
    assert_agrees(model, *({"x": np.float32([1, sign * 5, 2])} for sign in [1, -1, 1]))


def test_a_branch_that_is_not_taken_may_be_impossible():
    model = tilewise.Model(
        build("""g (bool c, float[2] x) => (float[] y) <int64[1] five = {5}, float[2] w = {1,2}> {
            y = If(c) <then_branch = t () => (float[] a) { a = Add(x, w) },
                       else_branch = e () => (float[] a) { a = Reshape(w, five) }>
        }""")
    )
    feed = {"x": np.float32([3, 4])}
    assert_identical(model.run(None, {**feed, "c": np.array(True)})[0], np.float32([4, 6]))
    with pytest.raises(tilewise.Error, match=r'If "y": Reshape "a"'):
        model.run(None, {**feed, "c": np.array(False)})


RECURRENCE = """g (int64 trips, bool go, float[2,2] x) => (float[] last, float[] all, int64[] js)
    <float[2,2] w = {0.5, -1, 0.25, 1}> {
    last, all, js = Loop(trips, go, x) <
        body = b (int64 i, bool c, float[] h) => (bool c2, float[] next, float[2,2] row, int64 j) {
            c2 = Identity(c)
            turned = Transpose(w)
            product = MatMul(h, turned)
            next = Add(product, x)
            row = Tanh(next)
            j = Identity(i)
        }>
}"""


def test_a_loop_carries_and_scans_for_any_number_of_trips():
    cases = [(3, True), (0, True), (1, True), (4, False), (-2, True), (3, True)]
    assert_agrees(build(RECURRENCE), *({"trips": n, "go": c, "x": random(2, 2)} for n, c in cases))


def test_a_loop_over_the_rows_of_an_empty_tensor_scans_nothing():
    model = build("""g (float[n,3] x) => (float[] y) {
        rows = Shape<end = 1>(x)
        y = Loop(rows, "") <body = b (int64 i, bool c) => (bool c2, float[3] r) {
            c2 = Identity(c)  row = Gather(x, i)  r = Softmax(row)
        }>
    }""")
    assert_agrees(model, *({"x": random(rows, 3)} for rows in [2, 0, 5]))


def test_a_while_loop_may_count_up_to_a_fed_bound():
    model = build("""g (int64 bound, float[2] x) => (int64 k, float[] y)
        <int64 zero = {0}, int64 two = {2}> {
        go = Less(zero, bound)
        k, y = Loop("", go, zero, x) <
            body = b (int64 i, bool c, int64 k1, float[] h) => (bool c2, int64 k2, float[] h2) {
                k2 = Add(k1, two)  c2 = Less(k2, bound)  h2 = Add(h, x)
            }>
    }""")
    assert_agrees(model, *({"bound": bound, "x": random(2)} for bound in [5, 0, 2]))


def test_captured_values_may_decide_shapes_in_nested_bodies():
    model = build("""g (int64[3] sizes, float[n] x) => (float[] y, int64[] end)
        <int64 three = {3}, int64[1] zero = {0}> {
        doubled = Add(sizes, sizes)
        end, y = Loop(three, "", zero) <
            body = b (int64 i, bool c, int64[1] start) => (bool c2, int64[1] stop, float total) {
                c2 = Identity(c)
                size = Gather(doubled, i)
                stop = Add(start, size)
                total = If(c) <
                    then_branch = t () => (float a) {
                        part = Slice(x, start, stop)  a = ReduceSum<keepdims = 0>(part)
                    },
                    else_branch = e () => (float a) { a = ReduceSum<keepdims = 0>(x) }>
            }>
    }""")
    assert_agrees(model, *({"sizes": s, "x": random(12)} for s in [[1, 2, 3], [3, 0, 1]]))


def test_data_whose_shape_alone_decides_stays_data(cli):
    """The inner loop gives a shape beside data, and neither makes x a parameter."""
    model = build("""g (float[300,300] x) => (float[] y) <int64 two = {2}, int64[2] one = {1, 1}> {
        y = Loop(two, "", x) <body = b (int64 i, bool c, float[] h) => (bool c2, float[] h2) {
            c2 = Identity(c)
            shape, data = Loop(two, "", one, h) <
                body = inner (int64 j, bool d, s, v) => (bool d2, s2, v2) {
                    d2 = Identity(d)  s2 = Shape(v)  v2 = Sin(v)
                }>
            h2 = Reshape(data, shape)
        }>
    }""")
    assert_agrees(model, {"x": random(300, 300)})
    steps = cli.json("inspect", cli.write("m.onnx", model))["plan"]["steps"]
    assert [op for step in steps for op in (step["op"], *step["fused"])] == ["Sin"] * 4


AS_STRIDED = """g (float[batch,6,3,3] x) => (float[] y)
    <int64[2] hw = {2, 3}, int64[3] tail = {6, 1, 1}, int64[4] strides = {6, 1, 6, 6},
     int64 rank = {4}, int64[1] ranks = {4}, int64 zero = {0}, int64 one = {1},
     int64[1] flat = {-1}, float[1] unit = {1}> {
    batch = Shape<end = 1>(x)
    mean = ReduceMean(x, hw)
    sizes = Concat<axis = 0>(batch, tail)
    empty = SequenceEmpty()
    indices, unused = Loop(rank, "", zero, empty) <
        body = b (int64 i, bool c, so_far, ones) => (bool c2, more, longer) {
            left = Sub(rank, i)
            j = Sub(left, one)
            axis = Reshape(j, flat)
            size = Gather(sizes, axis)
            inner = Slice(sizes, axis, ranks)
            stride = Gather(strides, axis)
            spread = Expand(so_far, inner)
            count = Range(zero, size, one)
            offsets = Mul(count, stride)
            first = Equal(i, zero)
            shape = If(first) <
                then_branch = t () => (s) { s = Identity(size) },
                else_branch = e () => (s) {
                    rest = ConcatFromSequence<axis = 0>(ones)
                    real = Cast<to = 1>(size)
                    whole = Concat<axis = 0>(real, rest)
                    s = Cast<to = 7>(whole)
                }>
            column = Reshape(offsets, shape)
            more = Add(spread, column)
            longer = SequenceInsert(ones, unit)
            c2 = Identity(c)
        }>
    elements = Reshape(mean, flat)
    offset = CastLike(zero, indices)
    moved = Add(indices, offset)
    y = Gather(elements, moved)
}"""


def test_the_loop_that_pytorch_writes_for_as_strided_costs_nothing(cli):
    model = build(AS_STRIDED)
    assert_agrees(model, *({"x": random(batch, 6, 3, 3)} for batch in [1, 3]))
    steps = cli.json("inspect", "--shape=3x6x3x3", cli.write("m.onnx", model))["plan"]["steps"]
    assert [step["op"] for step in steps if step["algorithm"] != "view"] == ["ReduceMean"]


def test_sequences_are_edited_at_fed_positions():
    model = build("""g (float[n] a, float[m] b, int64 at) => (float[] y, float[] z, int64 count) {
        two = SequenceConstruct(a, b)
        negated = Neg(a)
        three = SequenceInsert(two, negated, at)
        same = Identity(three)
        four = SequenceInsert(same, b)
        z = SequenceAt(four, at)
        fewer = SequenceErase(four, at)
        fewest = SequenceErase(fewer)
        y = ConcatFromSequence<axis = -1>(fewest)
        count = SequenceLength(four)
    }""")
    assert_agrees(model, *({"a": random(2), "b": random(3), "at": at} for at in [0, 2, -1, -2]))
    with pytest.raises(tilewise.Error, match="position 3 is out of range for a sequence of 2"):
        tilewise.Model(model).run(None, {"a": random(2), "b": random(3), "at": np.array(3)})


@pytest.mark.parametrize(
    ("split", "join"),
    [
        ("<axis = 1>(x)", "<axis = 0>"),
        ("<axis = -1, keepdims = 0>(x)", "<axis = -1, new_axis = 1>"),
        ("<keepdims = 0>(x)", "<axis = 0, new_axis = 1>"),
        ("<axis = 1>(x, two)", "<axis = 1>"),
        ("<axis = 1>(x, sizes)", "<axis = 1>"),
    ],
)
def test_a_tensor_splits_into_a_sequence(split, join):
    model = build(f"""g (float[2,5] x) => (float[] y, float[] z)
        <int64 two = {{2}}, int64[3] sizes = {{1, 0, 4}}, int64 last = {{-1}}> {{
        parts = SplitToSequence{split}
        y = ConcatFromSequence{join}(parts)
        z = SequenceAt(parts, last)
    }}""")
    assert_agrees(model, {"x": random(2, 5)})


def test_a_sequence_outlasts_a_shape_that_depends_on_data():
    model = build("""g (float[4] x) => (float[] y) {
        head = Exp(x)
        start = SequenceConstruct(head)
        found = NonZero(x)
        trips = Size(found)
        list = Loop(trips, "", start) <body = b (int64 i, bool c, s) => (bool c2, s2) {
            c2 = Identity(c)  at = Gather<axis = 1>(found, i)  item = Gather(x, at)
            s2 = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 0>(list)
    }""")
    assert_agrees(model, *({"x": np.float32(x)} for x in [[0, 2, 0, 3], [0] * 4, [1, 0, 4, 0]]))


def loop_around(nodes):
    return build(f"""g (float[2] x) => (float[] y) <int64 n = {{2}}, float ten = {{10}}> {{
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] h) => (bool c2, float[] h2) {{
            {nodes}
        }}>
    }}""")


REFUSALS = {
    "operators": (
        loop_around("c2 = Frobnicate(c)  h2 = Twiddle(h)"),
        "unsupported operators: Frobnicate, Twiddle",
    ),
    "changing kind": (
        loop_around("c2 = Identity(c)  h2 = SequenceConstruct(h)"),
        "both a sequence and a tensor",
    ),
    "sequence as tensor": (
        loop_around("c2 = Identity(c)  s = SequenceConstruct(h)  h2 = Relu(s)"),
        'Relu "h2": its input 0 must be a tensor',
    ),
    "tensor as sequence": (
        loop_around("c2 = Identity(c)  h2 = SequenceAt(h, i)"),
        "its input 0 must be a sequence",
    ),
    "sequence output": (
        build("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"),
        'output "y": it is a sequence',
    ),
    "sequence input": (
        build("g (seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }"),
        'input "x": only tensors',
    ),
    "optional input": (
        build("g (optional(float[2]) x) => (float[2] y) { y = Identity(x) }"),
        'input "x": only tensors',
    ),
    "body inputs": (
        build("""g (int64 n) => (y) { y = Loop(n, "") <body = b (i) => (i, i) {}> }"""),
        "its subgraph has 1 inputs, but must have 2",
    ),
}


@pytest.mark.parametrize(("model", "cause"), REFUSALS.values(), ids=REFUSALS)
def test_other_control_flow_is_refused_on_loading(model, cause):
    assert_refused(model, cause)


@on_both_devices
def test_data_of_any_size_may_decide_a_shape_within_a_body(device):
    model = build("""g (bool c, float[n] x) => (int64[] y) {
        y = If(c) <then_branch = t () => (int64[] a) { active = Relu(x)  a = NonZero(active) },
                   else_branch = e () => (int64[] a) { a = Shape(x) }>
    }""")
    feeds = [{"c": c, "x": random(n)} for c, n in [(True, 3), (False, 3), (True, 100_000)]]
    assert_agrees(model, *feeds, device=device)


DECODER = """g (float[1,4] x, int64 end) => (int64[] tokens, float[] history)
    <float[4,4] w = {0.1,0.9,0.2,0.3, 0.2,0.1,0.9,0.3, 0.1,0.2,0.3,0.9, 0.9,0.3,0.1,0.2},
     int64 most = {40}, bool go = {1}, int64[1] zero = {0}> {
    history, tokens = Loop(most, go, x) <
        body = b (int64 i, bool c, float[] past) => (bool on, float[] longer, int64[] token) {
            mean = ReduceMean(past, zero)
            scores = MatMul(mean, w)
            token = ArgMax<axis = 1, keepdims = 0>(scores)
            row = Gather(w, token)
            longer = Concat<axis = 0>(past, row)
            is_end = Equal(token, end)
            on = Not(is_end)
        }>
}"""


@on_both_devices
def test_a_loop_may_stop_on_its_own_data_and_grow_what_it_carries(device):
    feeds = [{"x": np.float32([[3, 0, 0, 0]]), "end": end} for end in [1, 9, 2, 3]]
    assert_agrees(build(DECODER), *feeds, device=device)


def test_the_steps_of_a_loop_are_listed_once_with_the_work_of_all_its_trips(cli):
    model = build("""g (float[1,4] x, float[4,4] w) => (float[] y) <int64 n = {100}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, h) => (bool c, h2) { h2 = MatMul(h, w) }>
    }""")
    steps = cli.json("inspect", cli.write("m.onnx", model))["plan"]["steps"]
    assert [step["flops"] for step in steps if step["op"] == "MatMul"] == [100 * 2 * 16]


@on_both_devices
def test_sequences_are_carried_and_edited_in_a_loop_of_any_length(device):
    model = build("""g (float[n,2] x, int64[n] counts) => (float[] y, int64 left)
        <int64 zero = {0}, int64[1] two = {2}> {
        rows = SplitToSequence(x)
        each = SplitToSequence(counts)
        trips = SequenceLength(rows)
        none = SequenceEmpty()
        parts, rest = Loop(trips, "", none, rows) <
            body = b (int64 i, bool c, so_far, unread) => (bool c, more, fewer) {
                row = SequenceAt(unread, zero)
                fewer = SequenceErase(unread, zero)
                count = SequenceAt(each, i)
                shape = Concat<axis = 0>(count, two)
                repeated = Expand(row, shape)
                unused = SequenceInsert(so_far, row)
                more = SequenceInsert(so_far, repeated)
            }>
        y = ConcatFromSequence<axis = 0>(parts)
        left = SequenceLength(rest)
    }""")
    feeds = [{"x": random(n, 2), "counts": np.arange(n) % 3 + 1} for n in [3, 40, 1]]
    assert_agrees(model, *feeds, device=device)


def test_two_sequences_that_grow_from_one_stay_apart():
    model = build("""g (float[n] x) => (float[] y, float[] z) <int64 n = {20}> {
        first = SequenceConstruct(x)
        list = Loop(n, "", first) <body = b (int64 i, bool c, s) => (bool c, s2) {
            s2 = SequenceInsert(s, x) }>
        negated = Neg(x)
        shorter = SequenceErase(list)
        a = SequenceInsert(shorter, negated)
        b = SequenceInsert(list, negated)
        c = SequenceInsert(list, x)
        ya = ConcatFromSequence<axis = 0>(a)  yb = ConcatFromSequence<axis = 0>(b)
        y = Concat<axis = 0>(ya, yb)
        z = ConcatFromSequence<axis = 1, new_axis = 1>(c)
    }""")
    assert_agrees(model, {"x": random(2)})


def scan_with(attributes):
    return f"""g (float[3] start, float[] a, float[] b)
            => (float[] last, float[] sums, float[] products) {{
        last, sums, products = Scan(start, a, b) <num_scan_inputs = 2, {attributes}
            body = f (float[3] s, float[3] p, float[3] q) => (s2, o, m) {{
                m = Mul(p, q)  s2 = Add(s, m)  o = Neg(s2)
            }}>
    }}"""


@on_both_devices
@pytest.mark.parametrize(
    ("attributes", "turned"),
    [
        ("", False),
        ("scan_input_directions = [1, 0], scan_output_directions = [0, 1],", False),
        ("scan_input_axes = [0, -1], scan_output_axes = [1, -2],", True),
    ],
)
def test_a_scan_goes_along_any_axis_in_either_direction(attributes, turned, device):
    def feed(length):
        b = random(length, 3, seed=1)
        return {"start": random(3), "a": random(length, 3), "b": b.T.copy() if turned else b}

    assert_agrees(build(scan_with(attributes)), feed(4), feed(1), feed(30), device=device)


def test_a_scan_of_nothing_keeps_its_state():
    feed = {"start": random(3), "a": random(0, 3), "b": random(0, 3)}
    last, sums, _ = tilewise.Model(build(scan_with(""))).run(None, feed)
    assert_identical(last, feed["start"])
    assert sums.shape == (0, 3)


def test_a_scan_of_opset_8_has_a_batch():
    model = parse("""g (float[2,3] start, float[2,4,3] x) => (float[] last, float[] sums) {
        last, sums = Scan("", start, x) <num_scan_inputs = 1, directions = [1],
            body = f (float[3] s, float[3] p) => (float[3] s2, float[3] o) {
                s2 = Add(s, p)  o = Neg(s2) }>
    }""")
    model.opset_import[0].version = 8
    assert_agrees(model.SerializeToString(), {"start": random(2, 3), "x": random(2, 4, 3)})


@pytest.mark.parametrize(
    ("model", "feed", "cause"),
    [
        (
            scan_with(""),
            {"start": random(3), "a": random(4, 3), "b": random(5, 3)},
            "4 and 5 slices",
        ),
        (
            """g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}, float[1] x = {1}> {
                y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, r) {
                    r = Range(zero, i, one) }>
            }""",
            {"n": np.array(30)},
            'Loop "y": trip 1 gives int64.1. for a scan output',
        ),
    ],
)
def test_rows_that_do_not_match_fail_the_run(model, feed, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(build(model)).run(None, feed)


def test_a_loop_of_no_trips_finds_the_rank_of_shapes_that_follow_from_data():
    model = tilewise.Model(
        build("""g (int64 n, float[4] x) => (y) {
            y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, r) { r = NonZero(x) }>
        }""")
    )
    for trips in [2, 0]:
        (y,) = model.run(None, {"n": np.int64(trips), "x": np.float32([0, 5, 0, 7])})
        assert_identical(y, np.tile(np.int64([[1, 3]]), (trips, 1, 1)))


def test_a_scan_takes_no_more_room_than_its_rows_need():
    contents = build("""g (float[n,2048] x) => (y) {
        y = Scan(x) <num_scan_inputs = 1, body = b (row) => (negated) { negated = Neg(row) }>
    }""")
    x = random(1025, 2048)
    (y,) = tilewise.Model(contents, memory_limit=2 * x.nbytes + (1 << 20)).run(None, {"x": x})
    assert_identical(y, -x)
