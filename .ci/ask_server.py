"""Checks that TF Serving answers as the model of `make demo` does. Usage: ask_server.py URL"""

import json
import sys
import urllib.request

import numpy as np

import keras_bert

TEXTS = ["Where is my parcel?", "You took the money twice this week.", "Ça plante à l'écran 😞", ""]

body = json.dumps({"instances": [{"text": text} for text in TEXTS]}).encode()
with urllib.request.urlopen(f"{sys.argv[1]}:predict", body, timeout=60) as reply:
    rows = json.load(reply)["predictions"]
for row, result in zip(rows, keras_bert.load("out/demo/model").predict(TEXTS), strict=True):
    assert row["label"] == result["label"], (row, result)
    np.testing.assert_allclose(row["scores"], list(result["scores"].values()), atol=1e-4)
print(f"The server gives the model's {len(rows)} answers.")
