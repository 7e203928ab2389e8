"""Predicts with an installed wheel, from the stored sample of release 1.0. `wheels` runs this."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np

SAMPLE = Path(__file__).parent.parent / "tests/released/1.0"
TEXTS = ["a good film", "Paris was dull", "“你好” films"]  # Those of tests/released/recipes.py.

if sys.argv[1] == "lite":
    import keras_bert_lite as package

    assert not importlib.util.find_spec("tensorflow"), "The lite wheel installed TensorFlow."
    models = ["model.tflite"]
else:
    import keras_bert as package

    # Each command's module finds what it imports, with no development package installed.
    for name in package.tasks.__all__:
        getattr(package.tasks, name)
    assert package.export.run
    assert package.sklearn.TextClassifier
    models = ["model", "model.tflite"]

assert Path(package.__file__).is_relative_to(sys.prefix), f"{package.__file__} is not the wheel's."
expected = json.loads((SAMPLE / "expected.json").read_text())["results"]
for model in models:
    results = package.load(SAMPLE / model).predict(TEXTS)
    for result, stored in zip(results, expected, strict=True):
        assert result["label"] == stored["label"]
        scores = [result["scores"][label] for label in stored["scores"]]
        np.testing.assert_allclose(scores, list(stored["scores"].values()), atol=1e-5)
    print(f"{package.__name__} gives the stored answers from {model}.")
