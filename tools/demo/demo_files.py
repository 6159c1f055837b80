"""The names of the files in the demo's folder."""

PRETRAINED = "resnet50.onnx"
LABELS = "labels.txt"
SEEDED = "resnet50-seeded.onnx"
