"""`Model.with_state` gives what the model gives when it is fed its own outputs."""

import pickle
import threading

import numpy as np
import pytest

import tilewise
from small_models import assert_identical, random
from text_models import build

CACHE = "g (float[2,t,3] x, float[2,p,3] past) => (y, present) <int64[1] axes = {1}>"

MODELS = {
    "a cache": f"""{CACHE} {{
        present = Concat<axis = 1>(past, x)  y = ReduceSum(present, axes) }}""",
    "a sliding window": f"""{CACHE} {{
        all = Concat<axis = 1>(past, x)  y = ReduceSum(all, axes)
        start = Constant<value = int64[1] {{-4}}>()  end = Constant<value = int64[1] {{99}}>()
        present = Slice(all, start, end, axes) }}""",
    "new tokens in front": f"""{CACHE} {{
        present = Concat<axis = 1>(x, past)  y = ReduceSum(present, axes) }}""",
    "a cache before a shape that follows from data": f"""{CACHE} {{
        present = Concat<axis = 1>(past, x)  positive = Relu(present)  y = NonZero(positive) }}""",
    "a cache in a branch on data": f"""{CACHE} {{
        total = ReduceSum<keepdims = 0>(x)  zero = Constant<value = float {{0}}>()
        is_low = Less(total, zero)  y = ReduceSum(past, axes)
        present = If(is_low) <
            then_branch = a () => (longer) {{ longer = Concat<axis = 1>(past, x) }},
            else_branch = b () => (same) {{ same = Identity(past) }}> }}""",
}


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("name", MODELS)
def test_a_state_follows_the_outputs(name, device):
    model = tilewise.Model(build(MODELS[name]), device)
    decoder, past = model.with_state({"present": "past"}), random(2, 1, 3)
    for step in range(24):
        feed = {"x": random(2, 1 + step % 5, 3, seed=step)}
        expected, present = model.run(None, feed | {"past": past})
        (y,) = decoder.run(["y"], feed | ({"past": past} if step in (0, 20) else {}))
        assert_identical(y, expected)
        past = present if step != 19 else random(2, 2, 3)


def test_a_streaming_lstm_starts_from_its_default_state():
    contents = build("""g (float[t,1,1] x, float[1,1,1] h, float[1,1,1] c) => (y, next_h, next_c)
        <float[1,4,1] w = {1, 2, 3, 4}, float[1,1,1] h = {0.5}, float[1,1,1] c = {0}> {
        y, next_h, next_c = LSTM<hidden_size = 1>(x, w, w, "", "", h, c) }""")
    model, x = tilewise.Model(contents), random(6, 1, 1)
    stream = model.with_state({"next_h": "h", "next_c": "c"})
    chunks = [stream.run(["y"], {"x": chunk})[0] for chunk in np.split(x, 3)]
    np.testing.assert_allclose(np.concatenate(chunks), model.run(["y"], {"x": x})[0], rtol=1e-6)


def test_a_cancelled_call_leaves_the_state():
    decoder = tilewise.Model(build(MODELS["a cache"])).with_state({"present": "past"})
    x, cancel = random(2, 1, 3), threading.Event()
    decoder.run(["y"], {"x": x, "past": x})
    cancel.set()
    with pytest.raises(tilewise.Error, match="cancelled"):
        decoder.run(["y"], {"x": x}, cancel=cancel)
    assert_identical(decoder.run(["present"], {"x": x})[0], np.tile(x, (1, 3, 1)))


def test_mistakes_are_named():
    model = tilewise.Model(build(MODELS["a cache"]))
    for carried, cause in [
        (["present"], "must be a dict"),
        ({"past": "present"}, 'no output "past"'),
        ({"present": "y"}, 'no input "y"'),
        ({"present": 0}, "must be a str"),
    ]:
        with pytest.raises(tilewise.Error, match=cause):
            model.with_state(carried)
    with pytest.raises(tilewise.Error, match="cannot be pickled"):
        pickle.dumps(model.with_state({"present": "past"}))


def test_a_pair_of_different_types_is_refused():
    model = tilewise.Model(build("g (float[n] x) => (int64[n] y) { y = Cast<to = 7>(x) }"))
    with pytest.raises(tilewise.Error, match=r'"y" is int64\[n\].*"x", which is float32\[n\]'):
        model.with_state({"y": "x"})
