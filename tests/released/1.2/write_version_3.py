"""Wrote `version_3.tar.xz`, on the code of release 1.2: `python write_version_3.py FILE`."""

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
from tests.text import small_tokenizers

TEXTS = ["It was $5.20 in Paris.", "a new rome. films b.x. “good” very-good", "", "你好 where?"]


def write_taggers():
    tagger = support.tiny_model("tagging", **SHAPE | {"initializer_range": 1.0})
    tagger.save_pretrained("tagger", keras_bert.BertTokenizer(support.TOKENS))
    keras_bert.BertTagger.from_pretrained("tagger").save("tagger.keras")
    keras_bert.export.run(model="tagger", output="tagger_google", format="google")
    keras_bert.export.run(model="tagger", output="tagger_saved_model")
    keras_bert.export.run(model="tagger", output="tagger.tflite")
    return ["tagger", "tagger.keras", "tagger_google", "tagger_saved_model", "tagger.tflite"]


def write_albert():
    """A classifier whose labels are under our own key, with a tokenizer of version 3."""
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = keras_bert.BertTokenizer.from_pretrained(
            small_tokenizers.write("albert", folder)
        )
    shape = {"vocab_size": tokenizer.vocab_size, "embedding_size": 4, **SHAPE}
    support.tiny_model(model_type="albert", **shape).save_pretrained("albert", tokenizer)
    rows = [{"text": text, "label": label} for text, label in support.reviews(30)]
    keras_bert.train(rows, "classifier", init_checkpoint="albert", effort="quick")
    shutil.rmtree("albert")
    Path("classifier/.gitignore").unlink()
    keras_bert.export.run(model="classifier", output="classifier.tflite")
    corpus = support.write_corpus(Path("corpus.txt"), 4)
    keras_bert.tasks.pretraining_data.run(
        input_file=corpus, output_file="corpus.shard", vocab_file="classifier"
    )
    return ["classifier", "classifier.tflite"]


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz", preset=9) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),  # So that no file holds a machine's path.
    ):
        results = {x: keras_bert.load(x).predict(TEXTS) for x in write_taggers() + write_albert()}
        Path("expected.json").write_text(json.dumps({"texts": TEXTS, "results": results}))
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=without_owner)
