"""`tilewise classify`: probabilities and labels."""

import re

import numpy as np
import pytest
from PIL import Image

import small_models as models

LABELS = ["red", "green", "blue, or azul", "cyan", "magenta", "limón"]
LINES = "\n".join(LABELS) + "\n"


@pytest.fixture(autouse=True)
def files(cli):
    cli.write("m.onnx", models.colour_classifier())
    cli.write("labels.txt", LINES.encode())
    Image.new("RGB", (70, 50), (250, 90, 40)).save(cli.folder / "orange.png")
    Image.new("RGB", (9, 900), (40, 90, 250)).save(cli.folder / "blue.jpg")


@pytest.mark.parametrize("ends_in_softmax", [False, True])
@pytest.mark.parametrize("size", [(32, 32), ("height", "width")])
def test_the_top_five_have_the_probabilities_of_imagenet_inputs(cli, ends_in_softmax, size):
    cli.write("m.onnx", models.colour_classifier(ends_in_softmax, size))
    means = (np.array([250, 90, 40]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = np.exp([*means, *-means])
    expected /= expected.sum()

    (result,) = cli.json("classify", "m.onnx", "orange.png", "--labels", "labels.txt")["images"]
    assert result["latency_ms"] > 0
    assert result["predictions"] == [
        {"index": i, "label": LABELS[i], "probability": pytest.approx(expected[i], rel=1e-4)}
        for i in np.argsort(-expected)[:5]
    ]


def test_each_image_gets_its_latency_and_its_classes(cli):
    text = cli.text(
        "classify", "m.onnx", "orange.png", "blue.jpg", "--labels=labels.txt", "--top=1"
    )
    block = r"{} \([\d.]+ ms\)\n +[\d.]+%  {}\n"
    assert re.fullmatch(
        block.format("orange.png", "red") + block.format("blue.jpg", LABELS[2]), text
    )


def test_classes_are_numbered_where_there_are_no_labels(cli):
    assert cli.text("classify", "m.onnx", "blue.jpg", "--top=1").endswith("class 2\n")


@pytest.mark.parametrize(
    "text",
    [LINES.replace("\n", "\r\n"), "\ufeff" + LINES, LINES.rstrip(), LINES + "\n \n"],
    ids=["CRLF", "BOM", "no last newline", "blank lines at the end"],
)
def test_ordinary_label_files_are_read(cli, text):
    labels = cli.write("labels.txt", text.encode())
    (result,) = cli.json("classify", "m.onnx", "blue.jpg", "--labels", labels, "--top=99")["images"]
    assert {item["index"]: item["label"] for item in result["predictions"]} == dict(
        enumerate(LABELS)
    )


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "0 labels, but the model has 6 classes"),
        (b"background\n" + LINES.encode(), "7 labels, but the model has 6 classes"),
        (LINES.encode("utf-16"), "labels.txt: line 1 is not UTF-8"),
        (LINES.encode("utf-16-le"), "labels.txt: line 1 is not UTF-8"),
        ("a\nb\ncafé\nd\ne\nf\n".encode("cp1252"), "labels.txt: line 3 is not UTF-8"),
        ("a\nb\nc\nd\ne\n猫".encode()[:-1], "labels.txt: line 6 is not UTF-8"),
    ],
    ids=["empty", "one too many", "UTF-16", "UTF-16 without BOM", "Windows-1252", "cut short"],
)
def test_labels_that_do_not_fit_are_refused(cli, contents, cause):
    labels = cli.write("labels.txt", contents)
    assert cause in cli.error("classify", "m.onnx", "blue.jpg", "--labels", labels)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (models.identity([1, 3, 8, 8]), "not one score for each class"),
        (models.sum_and_difference(), "needs one input"),
    ],
    ids=["image out", "two inputs"],
)
def test_a_model_that_is_no_classifier_is_refused(cli, model, cause):
    assert cause in cli.error("classify", cli.write("m.onnx", model), "blue.jpg")
