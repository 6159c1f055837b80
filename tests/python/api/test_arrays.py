"""The arrays that models, operators and image functions take, and those that they give."""

import gc

import numpy as np
import pytest
from onnx import helper

import small_models as models
import tilewise
from small_models import assert_close, assert_identical, random
from tilewise import ops, vision


class SpeaksOnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def field_of_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "stepped": lambda x: x.repeat(2, axis=2)[:, :, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b" " + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "field of records": field_of_records,
    "dlpack": SpeaksOnlyDLPack,
    "strided dlpack": lambda x: SpeaksOnlyDLPack(np.asfortranarray(x)),
}

# Each is the same all along its first axis, so that it can be broadcast.
BATCH = random(1, 32, 24, 24).repeat(2, axis=0)
IMAGE = random(1, 40, 3).repeat(9, axis=0)

READERS = {
    "model": (BATCH, lambda x: tilewise.Model(models.convnet()).run(None, {"x": x})[0]),
    "operator": (BATCH, ops.softmax),
    "weights": (BATCH, lambda w: ops.conv2d(BATCH, w, pads=1)),
    "vision": (IMAGE, vision.median3x3),
    "upload": (BATCH, lambda x: tilewise.upload(x).numpy()),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("x", "read"), READERS.values(), ids=READERS)
def test_an_input_may_lie_anyhow_in_memory(x, read, layout):
    assert_close(read(layout(x)), read(x))


class SpeaksOnlyOldDLPack(SpeaksOnlyDLPack):
    """As producers from before DLPack 1.0, whose arrays NumPy takes to be read-only."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("producer", [SpeaksOnlyDLPack, SpeaksOnlyOldDLPack])
def test_a_destination_may_come_through_dlpack_unless_it_is_read_only(producer):
    destination = np.zeros_like(IMAGE)
    ops.copy(IMAGE, producer(destination))
    assert_identical(destination, IMAGE)

    destination.flags.writeable = False
    with pytest.raises(tilewise.Error, match=r"read-?only"):
        ops.copy(np.zeros_like(IMAGE), producer(destination))
    assert_identical(destination, IMAGE)


@pytest.mark.skipif(np.__version__ < "2.1", reason="it cannot export DLPack 1.0")
def test_dlpacks_flag_for_read_only_counts_though_the_producer_also_exports_without_it():
    memory = np.zeros(3, np.float32)
    flagged = memory.view()
    flagged.flags.writeable = False

    class Immutable:
        __dlpack_device__ = memory.__dlpack_device__

        def __dlpack__(self, max_version=None, **options):
            return (flagged if max_version else memory).__dlpack__(max_version=max_version)

    with pytest.raises(tilewise.Error, match="read-only"):
        ops.fill(Immutable(), 1)
    assert not memory.any()


def test_a_destination_may_be_unaligned():
    destination = np.frombuffer(bytearray(1 + IMAGE.nbytes), IMAGE.dtype, offset=1)
    ops.copy(IMAGE.ravel(), destination)
    assert_identical(destination, IMAGE.ravel())


@pytest.mark.parametrize("read", [read for _, read in READERS.values()], ids=READERS)
def test_a_dlpack_tensor_on_a_gpu_is_refused_unread(read):
    class OnCuda:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            pytest.fail("it was read")

    with pytest.raises(tilewise.Error, match="type 2: copy it to the CPU"):
        read(OnCuda())


def test_a_dlpack_producer_that_refuses_is_quoted():
    with pytest.raises(tilewise.Error, match=r"x cannot be read through DLPack: .*byte order"):
        ops.softmax(SpeaksOnlyDLPack(np.zeros(2, ">f4")))


@pytest.mark.parametrize("x", [np.float32(3), random(), random(0, 3)], ids=repr)
def test_scalars_and_empty_arrays_pass_through(x):
    assert_identical(tilewise.Model(models.identity(x.shape)).run(None, {"x": x})[0], x)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_an_output_outlives_its_input_later_runs_and_the_model(device):
    model = tilewise.Model(models.identity([999]), device)
    x = random(999)
    (y,) = model.run(None, {"x": x})
    x[:] = 0
    model.run(None, {"x": x})
    del model
    gc.collect()
    assert_identical(y, random(999))


def test_writing_to_an_output_changes_no_other_and_no_weights(tmp_path):
    sources = {"a": "x", "b": "x", "c": "w"}
    nodes = [helper.make_node("Identity", [source], [name]) for name, source in sources.items()]
    inputs, outputs = [models.port("x", [9])], [models.port(name, [9]) for name in sources]
    (tmp_path / "m.onnx").write_bytes(models.serialize(nodes, inputs, outputs, {"w": random(9)}))
    model = tilewise.Model(tmp_path / "m.onnx")
    for _ in range(2):
        for output in model.run(None, {"x": random(9)}):
            assert_identical(output, random(9))
            output[:] = 0
