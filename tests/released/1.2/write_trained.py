"""Wrote `trained.tar.xz`, on the code of release 1.2: `python write_trained.py FILE`.

It has what `train` adds to a model in version 3: a scope, a bag of words, several text columns, and
a tagger's decoding and calibration.
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import keras_bert
from tests import support
from tests.released.write_samples import SHAPE, without_owner

TEXTS = ["The film\nwas good in new Paris.", "dull\nrome", "", "你好 where?"]


def write_models():
    encoder = support.tiny_model("embedding", **SHAPE | {"initializer_range": 1.0})
    encoder.save_pretrained("encoder", keras_bert.BertTokenizer(support.TOKENS))
    common = {"init_checkpoint": "encoder", "effort": "quick", "target_precision": 0.6}
    rows = [{"subject": "the", "body": text, "label": x} for text, x in support.reviews(60)]
    keras_bert.train(rows, "classifier", text_column="subject,body", bag_of_words=True, **common)
    rows = [
        {"tokens": [word, "in", "new", city], "tags": ["O", "O", "B-LOC", "I-LOC"]}
        for word in (*support.GOOD, *support.BAD)
        for city in support.CITIES
    ]
    keras_bert.train(rows, "tagger", target_recall=0.6, **common)
    shutil.rmtree("encoder")
    for name in ("classifier", "tagger"):
        for private in (".gitignore", "report.html", "suspects.csv"):
            Path(name, private).unlink(missing_ok=True)
        keras_bert.export.run(model=name, output=f"{name}.tflite")
    keras_bert.export.run(model="classifier", output="classifier_saved_model")
    keras_bert.BertClassifier.from_pretrained("classifier").save("classifier.keras")


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz", preset=9) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),  # So that no file holds a machine's path.
    ):
        write_models()
        results = {x.name: keras_bert.load(x).predict(TEXTS) for x in sorted(Path().iterdir())}
        Path("expected.json").write_text(json.dumps({"texts": TEXTS, "results": results}))
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=without_owner)
