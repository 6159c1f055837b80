import sys

import numpy as np

import tilewise.onnxruntime as ort  # in place of: import onnxruntime as ort

ort.install()  # and other packages that import onnxruntime get Tilewise too
session = ort.InferenceSession(sys.argv[1], providers=ort.get_available_providers())
image = np.zeros((1, 3, 224, 224), np.float32)
(scores,) = session.run(None, {session.get_inputs()[0].name: image})
print("The likeliest class is", scores.argmax())
