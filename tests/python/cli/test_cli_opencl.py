"""`devices`, `inspect`, `bench` and `tune` on OpenCL."""

import json
import os
import pty
import re
import subprocess

import pytest

import small_models as models


def test_devices_lists_those_of_opencl(cli):
    report = cli.json("devices")
    assert report["why_no_opencl"] is None
    first = report["devices"][1]
    assert first["name"] == "opencl:0"
    assert re.search(rf"\nopencl:0 +{re.escape(first['description'])}", cli.text("devices"))


def test_the_check_holds_each_family_of_kernels_to_the_reference(cli):
    listed = cli.json("devices")
    assert listed["checks"] == []
    names = [device["name"] for device in listed["devices"][1:]]
    # Each device compiles dozens of programs.
    result = cli.call(["devices", "--check", "--json"], status=0, timeout=180 * len(names))
    checks = json.loads(result.stdout)["checks"]
    assert [check["device"] for check in checks] == names
    for check in checks:
        assert check["passed"]
        ran = {(each["family"], each["algorithm"]) for each in check["algorithms"]}
        assert {("convolution", "gemm"), ("attention", "tiled"), ("sort", "sort")} <= ran


def test_the_check_fails_with_what_to_report_if_a_device_cannot_run(cli, monkeypatch):
    monkeypatch.setenv("TILEWISE_OPENCL_LIMITS", "local_memory=8")
    result = cli.call(["devices", "--check"], status=1)
    text = result.stdout.decode()
    assert re.search(r"Tilewise \S+ on opencl:0: .*OpenCL.*\n.*\nopening +FAILED: .*local", text)
    assert "Please report" in text
    assert "opencl:0 has failed its check" in result.stderr.decode()


def test_inspect_shows_each_algorithm_with_its_variant(cli):
    arguments = ("inspect", cli.write("m.onnx", models.convnet()), "--device=opencl")
    report = cli.json(*arguments)
    steps = {step["name"]: step for step in report["plan"]["steps"]}
    assert {step["device"] for step in steps.values()} == {report["device"]["name"]}
    text = cli.text(*arguments)
    for name in ("wide", "narrow", "pool"):
        method = re.escape(f"{steps[name]['algorithm']}/{steps[name]['variant']}")
        assert re.search(rf" {method} .* {name}\b", text)
    assert "CPU runs" not in text


def test_inspect_shows_a_step_on_the_cpu_with_its_transfers(cli):
    model = cli.write("m.onnx", models.with_cpu_step())
    report = cli.json("inspect", model, "--device=opencl")
    device = report["device"]["name"]
    assert [(step["op"], step["device"]) for step in report["plan"]["steps"]] == [
        ("Softmax", device),
        ("Download", device),
        ("CumulativeSum", "cpu"),
        ("Upload", device),
        ("Softmax", device),
    ]
    text = cli.text("inspect", model, "--device=opencl")
    assert re.search(r"\nDownload .*\nCumulativeSum .* on the CPU .* accumulate\nUpload ", text)
    assert f"The CPU runs 1 step in the place of {device}, with 2 transfers" in text
    assert "on the CPU" not in cli.text("inspect", model)


def test_bench_times_with_and_without_transfers(cli):
    arguments = ("bench", cli.write("m.onnx", models.pooling()), "--runs=3")
    report = cli.json(*arguments, "--device=opencl")
    for latency in (report, report["with_transfers"]):
        assert latency["runs"] == 3
        assert 0 < latency["min_ms"] <= latency["median_ms"] <= latency["max_ms"]
    text = cli.text(*arguments, "--device=opencl")
    assert re.search(r"Latency .* on the device\nWith transfers +[\d.]+ ms", text)
    assert "with_transfers" not in cli.json(*arguments)


def test_a_profile_has_the_time_of_each_kernel(cli):
    model = cli.write("m.onnx", models.convnet())
    arguments = ("bench", model, "--device=opencl", "--runs=1", "--profile")
    wide = next(step for step in cli.json(*arguments)["profile"] if step["name"] == "wide")
    times = [launch["ms"] for launch in wide["launches"]]
    assert min(times) > 0
    assert sum(times) == pytest.approx(wide["ms"])
    text = cli.text(*arguments)
    kernel = wide["launches"][0]["kernel"]
    assert re.search(rf" wide +{kernel} [\d.]+", text)
    assert re.search(rf"\n *[\d.]+ +[\d.]+% +\d+ +{kernel}\n", text)


@pytest.fixture
def tune(cli, monkeypatch):
    """The arguments that tune a small model, into a cache of the test's own."""
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(cli.folder / "cache"))
    return ["tune", cli.write("m.onnx", models.pooling(["n", 8, 12, 12])), "--runs=2"]


def test_tune_reports_progress_and_the_times_before_and_after(cli, tune):
    result = cli.call([*tune, "--shape=3x8x12x12", "--json"], status=0)
    report = json.loads(result.stdout)
    steps = report["steps"]
    progress = rf"Tuning 0/{steps}\n(Tuning \d+/{steps}\n){{,3}}Tuning {steps}/{steps}\n"
    assert re.fullmatch(progress, result.stderr.decode())
    assert report["device"]["name"].startswith("opencl:")
    assert report["inputs"][0]["shape"] == [3, 8, 12, 12]
    assert report["before"]["runs"] == report["after"]["runs"] == 2

    text = cli.call(tune, status=0).stdout.decode()
    assert re.search(r"Tuned +\d+ steps? .*\nBefore +[\d.]+ ms .*\nAfter +[\d.]+ ms", text)


def first_line_on_terminal(cli, arguments):
    reader, terminal = pty.openpty()
    with os.fdopen(reader, "rb") as screen:
        with os.fdopen(terminal, "wb") as stderr:
            subprocess.run(
                ["tilewise", *arguments], cwd=cli.folder, stderr=stderr, check=True, timeout=60
            )
        return screen.readline().decode()


def test_a_terminal_shows_what_is_compiled_and_then_redraws_the_bar_of_tune(cli, tune):
    bar = r"\rTuning \[ +\] 0/(\d+).*\rTuning \[#+\] \1/\1\r\n"
    compiles = r"(?:\r\x1b\[KCompiling OpenCL kernel \d+ for the cache: \w+\r\x1b\[K)+"
    assert re.fullmatch(compiles + bar, first_line_on_terminal(cli, tune))
    assert re.fullmatch(bar, first_line_on_terminal(cli, tune))


def test_a_later_process_uses_what_tune_found(cli, tune, monkeypatch):
    def variant(*options):
        report = cli.json("inspect", "m.onnx", "--device=opencl", *options)
        return next(step["variant"] for step in report["plan"]["steps"] if step["name"] == "pool")

    untuned = variant()
    # The limit keeps the default out of the search, so that the winner differs from it.
    with monkeypatch.context() as limited:
        limited.setenv("TILEWISE_OPENCL_LIMITS", "work_group=128")
        cli.call(tune, status=0)
        winner = variant()
    assert variant() == winner != untuned
    assert variant("--shape=2x8x12x12") == untuned


def test_tune_refuses_a_cpu(cli, tune):
    assert "only an OpenCL device" in cli.error(*tune, "--device=cpu")


def test_tune_says_when_it_cannot_store_its_results(cli, tune):
    cli.write("cache", b"a file")
    assert "cannot write to the cache folder" in cli.error(*tune)
