"""`tilewise run`: the .npy files that it reads, and where and how it writes."""

import io
import os
import re
import resource
import signal
import subprocess

import numpy as np
import pytest

import small_models as models
from small_models import assert_close, assert_identical, random
from text_models import build


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with_shape(text):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {text}}}\n".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + bytes(24)


def test_outputs_agree_with_onnxruntime(cli):
    x = random(3, 32, 24, 24)
    (expected,) = models.run_onnxruntime(models.convnet(), {"x": x})
    assert_close(cli.run(models.convnet(), "-i", cli.write("x.npy", x))["y"], expected)


@pytest.mark.parametrize(
    "line", ["-i a.npy -i b.npy", "-i a.npy b.npy", "-i b=b.npy -i a=a.npy", "-i b.npy -i a=a.npy"]
)
def test_files_go_to_inputs_by_name_or_in_order(cli, line):
    a, b = random(2, 3, seed=1), random(2, 3, seed=2)
    cli.write("a.npy", a)
    cli.write("b.npy", b)
    cli.run(models.sum_and_difference(), *line.split())
    assert_identical(np.load(cli.folder / "out/sum.npy"), a + b)
    assert_identical(np.load(cli.folder / "out/difference.npy"), a - b)


@pytest.mark.parametrize("prefix", ["", "x="])
def test_a_path_may_have_spaces_accents_and_an_equals_sign(cli, prefix):
    name = cli.write("día 1, lr=3.npy", random(2))
    model = cli.write("modèle 1.onnx", models.identity([2]))
    assert "año 2/ü/y.npy" in cli.text("run", model, "-i", prefix + name, "-o", "año 2/ü")
    assert_identical(np.load(cli.folder / "año 2/ü/y.npy"), random(2))


@pytest.mark.parametrize("dtype", models.ELEMENT_TYPES)
@pytest.mark.parametrize("byte_order", "<>")
def test_every_type_is_read_in_either_byte_order(cli, dtype, byte_order):
    x = models.counting(dtype, 2, 3)
    file = cli.write("x.npy", x.astype(x.dtype.newbyteorder(byte_order)))
    assert_identical(cli.run(models.identity([2, 3], dtype), "-i", file)["y"], x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (2, 3, 4)])
def test_every_version_is_read_in_fortran_order(cli, version, shape):
    x = random(*shape)
    file = cli.write("x.npy", npy(x.copy(order="F"), version))
    assert_identical(cli.run(models.identity(shape), "-i", file)["y"], x)


BAD_FILES = {
    "empty": (b"", "not a .npy, JPEG or PNG"),
    "short header": (npy(random(2, 3))[:40], "truncated"),
    "short data": (npy(random(2, 3))[:-1], "truncated"),
    "huge shape": (npy_with_shape("(1000000, 1000000)"), "truncated"),
    "overflowing shape": (npy_with_shape(f"({2**62}, {2**62})"), str(2**62)),
    "negative shape": (npy_with_shape("(-2, -3)"), "damaged"),
    "unclosed shape": (npy_with_shape("(2, 3"), "damaged"),
    "version": (b"\x93NUMPY\x09\0", "version 9"),
    "complex": (npy(np.zeros(2, np.complex64)), "c8"),
    "objects": (npy(np.array([None])), "'|O'"),
    "records": (npy(np.zeros(2, "f4,i4")), "records"),
}


@pytest.mark.parametrize(("contents", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(cli, contents, cause):
    model = cli.write("m.onnx", models.identity([2, 3]))
    message = cli.error("run", model, "-i", cli.write("x.npy", contents), "-o", "out")
    assert "x.npy" in message
    assert cause in message


@pytest.mark.parametrize(("inputs", "cause"), models.BAD_INPUTS.values(), ids=models.BAD_INPUTS)
def test_a_wrong_input_is_named_and_nothing_is_written(cli, inputs, cause):
    model = cli.write("m.onnx", models.identity([2, 3]))
    options = [f"--input={name}={cli.write('in.npy', array)}" for name, array in inputs.items()]
    assert re.search(cause, cli.error("run", model, *options, "-o", "out"))
    assert not (cli.folder / "out").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-o out -i absent.npy", "absent.npy: No such file"),
        ("-o out -i .", "Is a directory"),
        ("-o out -i pipe", "pipe: it is not a regular file"),
        ("-o out -i x.npy x.npy", "no input left"),
        ("-o out -i x=x.npy x=x.npy", "given twice"),
        ("-o x.npy -i x.npy", "cannot create the folder x.npy"),
    ],
)
def test_wrong_files_are_named(cli, line, cause):
    os.mkfifo(cli.folder / "pipe")
    cli.write("x.npy", random(2))
    assert cause in cli.error("run", cli.write("m.onnx", models.identity([2])), *line.split())


def test_the_names_of_outputs_cannot_steer_where_they_go(cli):
    names = ["../up", str(cli.folder / "absolute"), "..", "a/b", "a:b", "a_b", "-rf", "a\0b"]
    names += ["n" * 999, "n" * 998, "é" * 999]
    outputs = cli.run(models.identity([2], outputs=names), "-i", cli.write("x.npy", random(2)))
    assert list(outputs) == names
    assert {path.name for path in cli.folder.iterdir()} == {"model.onnx", "x.npy", "out"}
    written = {path.name for path in (cli.folder / "out").iterdir()}
    assert len(written) == len(names)
    assert {"_._up.npy", "a_b.npy", "a_b-2.npy", "a_b-3.npy", "a_b-4.npy", "_rf.npy"} <= written


def test_a_link_in_the_place_of_an_output_is_replaced_and_not_followed(cli):
    (cli.folder / "out").mkdir()
    (cli.folder / "out/y.npy").symlink_to(cli.folder / cli.write("precious", b"kept"))
    outputs = cli.run(models.identity([2]), "-i", cli.write("x.npy", random(2)))
    assert_identical(outputs["y"], random(2))
    assert (cli.folder / "precious").read_bytes() == b"kept"


@pytest.mark.parametrize(("make", "cause"), [(os.mkdir, "Is a directory"), (os.mkfifo, "regular")])
def test_nothing_is_written_if_a_folder_or_a_pipe_is_in_the_way(cli, make, cause):
    (cli.folder / "out").mkdir()
    make(cli.folder / "out/z.npy")
    model = cli.write("m.onnx", models.identity([2], outputs=["y", "z"]))
    message = cli.error("run", model, "-i", cli.write("x.npy", random(2)), "-o", "out")
    assert re.search(f"cannot write out/z.npy: .*{cause}", message)
    assert [path.name for path in (cli.folder / "out").iterdir()] == ["z.npy"]


def test_a_failed_write_leaves_the_old_output_and_nothing_else(cli):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    cli.run(models.identity(["n"]), "-i", cli.write("x.npy", random(2)))
    arguments = ("run", "model.onnx", "-i", cli.write("x.npy", random(9999)), "-o", "out")
    assert "cannot write out/y.npy" in cli.error(*arguments, preexec_fn=limit_file_size)
    assert [path.name for path in (cli.folder / "out").iterdir()] == ["y.npy"]
    assert_identical(np.load(cli.folder / "out/y.npy"), random(2))


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_writing_leaves_whole_outputs_and_nothing_else(cli, interrupt):
    names = [f"y{i}" for i in range(500)]
    nodes = " ".join(f"{name} = Neg(x)" for name in names)
    model = cli.write("m.onnx", build(f"g (float[n] x) => ({','.join(names)}) {{ {nodes} }}"))
    arguments = ["tilewise", "run", model, "-i", cli.write("x.npy", random(9999)), "-o", "out"]
    with subprocess.Popen(arguments, cwd=cli.folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(cli.folder.glob("out/*")):
            pass
        process.send_signal(interrupt)
    assert process.returncode in (-interrupt, 0)
    assert {path.stem for path in cli.folder.glob("out/*")} == set(names)
