"""Wrote `runs.tar.xz`: a tagger and its exports, a student, and the trainers' stopped runs.

It ran on the code of release 1.1, as `python write_runs.py runs.tar.xz`.
"""

import contextlib
import gzip
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import keras

import keras_bert
from tests import support
from tests.released import write_samples
from tests.released.recipes import train
from tests.released.write_samples import SCHEDULE, SHAPE, STOPPED_AT, write_json

TEXTS = ["It was $5.20 in Paris.", "a new rome. films b.x. “good” very-good", "", "你好 where?"]


def write_reviews(path):
    support.write_csv(path, ["text", "label"], support.reviews(24))


def write_pairs(path):
    rows = zip(support.reviews(24), support.reviews(24, 1), strict=True)
    support.write_csv(path, ["query", "positive"], [(a, b) for (a, _), (b, _) in rows])


def write_packed_corpus(path):
    plain = Path(support.write_corpus(path.with_suffix(""), 40))
    path.write_bytes(gzip.compress(plain.read_bytes(), mtime=0))
    plain.unlink()


def write_runs(root):
    fast = {"recipe": "fast", "learning_rate": 1e-2, "train_batch_size": 16}
    runs = {
        "classification": ("data.csv", write_reviews, {"optimizer": "muon"}),
        "tagging": ("data.conll", write_samples.write_sentences, {"max_seq_length": 12}),
        "embedding": ("data.csv", write_pairs, {"max_seq_length": 16, "nested_dims": "4"}),
        "reranking": ("data.csv", write_pairs, {"max_seq_length": 24, "hard_negatives": 1}),
        "pretraining": ("data.txt.gz", write_packed_corpus, fast),
    }
    start = support.tiny_model(**SHAPE)
    for task, (data, write_data, options) in runs.items():
        folder = (root / task).absolute()
        start.save_pretrained(folder / "start", keras_bert.BertTokenizer(support.TOKENS))
        write_data(folder / data)
        train_flag = "input_file" if task == "pretraining" else "train_file"
        paths = {"init_checkpoint": "start", train_flag: data, "eval_file": data}
        options = SCHEDULE | options | {"save_checkpoints_steps": STOPPED_AT}
        write_json(folder / "options.json", options | paths)
        metrics = train(folder, "unbroken")
        with write_samples.stopping_at(STOPPED_AT):
            train(folder, "stopped")
        for leftover in ("unbroken/checkpoints", "unbroken/tensorboard", "stopped/tensorboard"):
            shutil.rmtree(folder / leftover)
        write_json(folder / "expected.json", {"stopped_at": STOPPED_AT, "metrics": metrics})


def write_models():
    """The tagger's head has large random weights, so that a word's parts get different tags."""
    tagger = keras_bert.BertTagger.from_pretrained("runs/tagging/unbroken")
    kernel = tagger.head.dense.kernel
    kernel.assign(keras.random.normal(kernel.shape, seed=1))
    tagger.save_pretrained("tagger")
    keras_bert.export.to_saved_model("tagger", "tagger_saved_model")
    keras_bert.export.to_tflite("tagger", "tagger.tflite")
    keras_bert.tasks.distillation.run(
        teacher="runs/classification/unbroken",
        train_file=[{"text": text, "label": label} for text, label in support.reviews(120, 2)],
        init_checkpoint="runs/classification/start",
        output_dir="student",
        num_texts=200,
        num_train_epochs=2,
        learning_rate=1e-2,
        target_precision=0.6,
    )
    names = ("tagger", "tagger_saved_model", "tagger.tflite", "student")
    results = {name: keras_bert.load(name).predict(TEXTS) for name in names}
    Path("expected.json").write_text(json.dumps({"texts": TEXTS, "results": results}))


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "x:xz", preset=9) as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),  # So that no file holds a machine's path.
    ):
        write_runs(Path("runs"))
        write_models()
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=write_samples.without_owner)
