"""`--trace`, on `bench` and on `run`."""

import itertools
import json

import pytest

import small_models as models

NANOSECOND = 1e-3  # a trace's times are rounded to it


def read_tracks(path):
    """The complete events of each named thread, which must follow one another."""
    events = json.loads(path.read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"M", "X"}
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = {name: [] for name in names.values()}
    for event in events:
        if event["ph"] == "X":
            assert min(event["ts"], event["dur"]) >= 0
            tracks[names[event["pid"], event["tid"]]].append(event)
    for track in tracks.values():
        for earlier, later in itertools.pairwise(track):
            assert end(earlier) <= later["ts"] + 2 * NANOSECOND
    return tracks


def end(event):
    return event["ts"] + event["dur"]


@pytest.fixture(params=["bench", "run"])
def command(request, cli):
    model = cli.write("m.onnx", models.with_cpu_step())
    if request.param == "bench":
        return ["bench", model, "--runs=1"]
    return ["run", model, "-i", cli.write("x.npy", models.random(3, 8)), "-o", "out"]


def test_a_cpu_trace_has_each_step(cli, command):
    cli.text(*command, "--trace", "trace.json")
    tracks = read_tracks(cli.folder / "trace.json")
    assert list(tracks) == ["cpu"]
    assert [(event["name"], event["args"]["op"]) for event in tracks["cpu"]] == [
        ("before", "Softmax"),
        ("accumulate", "CumulativeSum"),
        ("after", "Softmax"),
    ]


def test_an_opencl_trace_has_steps_transfers_and_kernels(cli, command):
    cli.text(*command, "--device=opencl", "--trace", "trace.json")
    device = cli.json("inspect", "m.onnx", "--device=opencl")["device"]["name"]
    tracks = read_tracks(cli.folder / "trace.json")
    assert [event["name"] for event in tracks["cpu"]] == ["accumulate"]
    transfers = [event["args"]["op"] for event in tracks[f"{device} transfers"]]
    assert transfers == ["Download", "Upload"]

    steps = {event["name"]: event for event in tracks[device]}
    kernels = tracks[f"{device} kernels"]
    assert [kernel["args"]["step"] for kernel in kernels] == ["before", "after"]
    for kernel in kernels:
        step = steps[kernel["args"]["step"]]
        assert step["ts"] <= kernel["ts"] <= end(kernel) <= end(step) + 2 * NANOSECOND


def test_a_trace_that_cannot_be_written_leaves_nothing(cli, command):
    (cli.folder / "taken").mkdir()
    assert "cannot write taken" in cli.error(*command, "--trace", "taken")
    assert [path.name for path in cli.folder.rglob("taken*")] == ["taken"]
