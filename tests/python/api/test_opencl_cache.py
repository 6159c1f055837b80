"""The cache of compiled OpenCL programs, as successive processes meet it."""

import shutil

import pytest

import small_models as models

MODEL = models.pooling()
X = models.random(1, 8, 12, 12)


@pytest.fixture
def cache(cli, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(cli.folder / "cache"))
    return cli.folder / "cache"


def assert_runs_silently(cli):
    outputs = cli.run(MODEL, "-i", cli.write("x.npy", X), "--device=opencl")
    models.assert_identical(outputs["y"], X.reshape(1, 8, 6, 2, 6, 2).max(axis=(3, 5)))


def versions(cache):
    """What changes when a file is replaced or written to."""
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in cache.iterdir()}


def flip_a_bit(contents):
    return contents[:-100] + bytes([contents[-100] ^ 4]) + contents[-99:]


def test_a_second_process_rewrites_no_file(cli, cache):
    assert_runs_silently(cli)
    before = versions(cache)
    assert {name.split(".", 1)[1] for name in before} == {"program"}
    assert_runs_silently(cli)
    assert versions(cache) == before


@pytest.mark.parametrize(
    "damage",
    [lambda contents: contents[: len(contents) // 2], flip_a_bit, lambda contents: b""],
    ids=["truncated", "flipped", "empty"],
)
def test_a_damaged_file_is_replaced(cli, cache, damage):
    assert_runs_silently(cli)
    damaged = {file: damage(file.read_bytes()) for file in cache.iterdir()}
    assert damaged
    for file, contents in damaged.items():
        file.write_bytes(contents)
    assert_runs_silently(cli)
    assert all(file.read_bytes() != contents for file, contents in damaged.items())


def test_a_file_in_place_of_the_folder_is_left_alone(cli, cache):
    cache.write_text("mine")
    assert_runs_silently(cli)
    assert cache.read_text() == "mine"


def test_a_read_only_folder_does_no_harm(cli, cache):
    cache.mkdir(mode=0o555)
    assert_runs_silently(cli)


def test_a_failed_write_leaves_nothing_behind(cli, cache):
    assert_runs_silently(cli)
    files = set(cache.iterdir())
    shutil.rmtree(cache)
    # Permissions do not stop root, but a folder under the file's name does.
    for file in files:
        file.mkdir(parents=True)
    assert_runs_silently(cli)
    assert set(cache.iterdir()) == files


def test_a_new_image_size_adds_few_programs(cli, cache):
    model = cli.write("m.onnx", models.convnet(["batch", 32, "height", "width"]))
    cli.text("inspect", model, "--device=opencl", "--shape=1x32x24x24")
    programs = set(versions(cache))
    assert len(programs) >= 3
    cli.text("inspect", model, "--device=opencl", "--shape=1x32x26x22")
    assert len(set(versions(cache)) - programs) <= 1


def fnv1a(data):
    value = 0xCBF29CE484222325
    for byte in data:
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def test_tuning_in_the_first_format_is_read(cli, cache):
    model = cli.write("m.onnx", models.pooling([1, 8, 12, 12]))

    def pool():
        steps = cli.json("inspect", model, "--device=opencl")["plan"]["steps"]
        return next(step for step in steps if step["op"] == "MaxPool2d")

    assert pool()["variant"] != "64"
    device = next(cache.glob("*.program")).read_bytes().splitlines(keepends=True)[1]
    step = b"MaxPool2d float32[1,8,12,12] -> float32[1,8,6,6] stride 2x2 dilation 1x1"
    body = device + step + b"\tfold/64\n"
    (cache / f"{fnv1a(device)}.tuning").write_bytes(f"tilewise 1 {fnv1a(body)}\n".encode() + body)
    assert pool()["variant"] == "64"
