"""bench/compare.py, the program that times Tilewise beside its peers."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import small_models as models

PROGRAM = Path(__file__).parents[3] / "bench/compare.py"


def compare(tmp_path, *options):
    model = tmp_path / "net.onnx"
    model.write_bytes(models.convnet())
    command = [sys.executable, PROGRAM, model, "--rounds=1", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_reports_times_their_ratio_and_the_error(tmp_path):
    process = compare(tmp_path, "--batch=2", "--threads=2", "--json")
    assert process.returncode == 0, process.stderr
    (result,) = json.loads(process.stdout)
    assert result["shapes"] == {"x": [2, 32, 24, 24]}
    assert result["speedup"] == pytest.approx(result["peer_ms"] / result["tilewise_ms"])
    assert 0 < result["error"] < 1e-5


def test_it_fails_where_the_outputs_differ(tmp_path):
    process = compare(tmp_path, "--tolerance=0")
    assert process.returncode == 1
    assert "differ from onnxruntime's" in process.stderr


def test_the_operator_benchmark_times_both_layouts_and_finds_no_difference():
    command = [sys.executable, PROGRAM.with_name("compare_operators.py"), "^MaxPool, 2x2"]
    paths = [*sys.path, str(PROGRAM.parents[1] / "tools/operators")]
    report = subprocess.run(
        [*command, "--types=float32", "--above=0"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    assert "MaxPool, 2x2, float32, planar" in report
    assert "MaxPool, 2x2, float32, channels-last" in report
    assert "differ" not in report


@pytest.fixture
def bench(monkeypatch):
    """Imports a module of the benchmark."""
    monkeypatch.syspath_prepend(PROGRAM.parent)
    return importlib.import_module


@pytest.fixture
def run_main(bench, monkeypatch, tmp_path):
    def run(*options):
        model = tmp_path / "net.onnx"
        model.write_bytes(models.convnet())
        monkeypatch.setattr(sys, "argv", ["compare.py", str(model), "--rounds=1", *options])
        return bench("compare").main()

    return run


@pytest.fixture
def results(bench):
    speedups = [("a<b", "onnxruntime", 0.5), ("a<b", "ncnn", 2), ("c", "onnxruntime", 8)]
    return [
        bench("results").Result(model, {}, 1, peer, 10, 10 * speedup, speedup, (0, 0), 0)
        for model, peer, speedup in speedups
    ]


def test_the_table_is_sorted_and_shows_what_a_mean_leaves_out(bench, results):
    assert bench("results").markdown_table(results).splitlines() == [
        "| Network | Tilewise, ms | Over ONNX Runtime | Over ncnn |",
        "|---|---|---|---|",
        "| c | 10.0 | 8.00 | n/a |",
        "| a<b | 10.0 | 0.50 | 2.00 |",
        "| Geometric mean | | 2.00 | 2.00 (1 of 2) |",
    ]


def test_the_chart_draws_a_loss_as_long_as_the_opposite_win(bench, results):
    chart = ElementTree.fromstring(bench("chart").draw_chart(results))
    (loss,) = chart.findall("*[@class='loss']")
    *_, twice = chart.findall("*[@class='win']")
    assert loss.get("width") == twice.get("width")
    assert float(loss.get("x")) < float(chart.find("*[@class='axis']").get("x"))
    assert {"a<b", "0.50", "n/a", "ncnn"} <= {element.text for element in chart}


def test_it_prints_markdown_and_writes_the_chart(run_main, tmp_path, capsys):
    assert run_main("--markdown", f"--chart={tmp_path}/chart.svg") == 0
    assert capsys.readouterr().out.startswith("| Network |")
    assert ">net<" in (tmp_path / "chart.svg").read_text()


def test_it_says_how_to_install_a_missing_peer(run_main, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "openvino", None)
    with pytest.raises(SystemExit):
        run_main("--peers", "openvino")
    assert "openvino is not installed: pip install openvino" in capsys.readouterr().err


def test_a_wrong_peer_is_left_out_and_fails_nothing(bench, run_main, monkeypatch, capsys):
    peers = bench("peers")

    def open_wrong(workload):
        return lambda: [2 * output for output in peers.open_onnxruntime(workload)()]

    monkeypatch.setitem(peers.PEERS, "ncnn", peers.Peer("ncnn", open_wrong, ("numpy",)))
    assert run_main("--peers", "onnxruntime", "ncnn") == 0
    output = capsys.readouterr()
    assert "ncnn is left out: its outputs differ" in output.err
    assert "ncnn" not in output.out
    assert "Geometric mean of the speed-ups over ONNX Runtime" in output.out
