"""Writes a sample of every stored format: `python -m tests.released.write_samples NEW_FOLDER`.

Run it once for each release that changes a format, on the oldest TensorFlow that is supported.
Never write an older release's samples again. Beside them, put a `program.py` that uses what the
release's manual has added.
"""

import contextlib
import inspect
import json
import operator
import shutil
import sys
import tarfile
import tempfile
import typing
from pathlib import Path
from unittest import mock

import keras

import keras_bert
from keras_bert import export, tasks
from keras_bert.__main__ import COMMANDS
from keras_bert.training.checkpoints import Checkpoints
from tests import support
from tests.released.recipes import TEXTS, functional_model, outputs_of, pretrain, train

SHAPE = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1} | support.NO_DROPOUT
SCHEDULE = {"num_train_steps": 8, "train_batch_size": 8, "learning_rate": 1e-2}
STOPPED_AT = 4

# Words that BERT's own splitting would cut, and one that has no token at all.
ODD_WORDS = [
    [("it", "O"), ("was", "O"), ("$5.20", "B-SUM"), ("in", "O"), ("paris", "B-LOC")],
    [("a", "O"), ("\u200b", "O"), ("new", "B-LOC"), ("rome.", "I-LOC"), ("films", "O")],
    [("“good”", "O"), ("b.x.", "B-LOC"), ("你好", "O"), ("where?", "O")],
]


@contextlib.contextmanager
def stopping_at(step):
    """Ends a run as a kill would, just after that step's checkpoint."""
    save = Checkpoints.save

    def save_and_stop(checkpoints, position):
        save(checkpoints, position)
        if position.step == step:
            raise KeyboardInterrupt

    with (
        mock.patch.object(Checkpoints, "save", save_and_stop),
        contextlib.suppress(KeyboardInterrupt),
    ):
        yield


def write_json(path, values):
    path.write_text(json.dumps(values, indent=2) + "\n")


def write_formats(folder):
    """One classifier in every format, and a pre-training run on a shard."""
    model = support.tiny_model("classification", **SHAPE)
    model.save_pretrained(folder / "model", keras_bert.BertTokenizer(support.TOKENS))
    keras_bert.BertClassifier.from_pretrained(folder / "model").save(folder / "model.keras")
    for name in ("saved_model", "google", "keras_hub"):
        export.run(model=folder / "model", output=folder / name, format=name)
    export.to_tflite(folder / "model", folder / "model.tflite")

    corpus = support.write_corpus(folder / "corpus.txt", 8)
    tasks.pretraining_data.run(
        input_file=corpus, output_file=folder / "corpus.shard", vocab_file=folder / "model"
    )
    metrics = pretrain(folder, folder / "unbroken")
    with stopping_at(2):
        pretrain(folder, folder / "run")
    for leftover in ("unbroken", "run/tensorboard"):
        shutil.rmtree(folder / leftover)
    Path(corpus).unlink()
    expected = {"results": keras_bert.load(folder / "model").predict(TEXTS), "metrics": metrics}
    write_json(folder / "expected.json", expected)


def write_tasks(root):
    """Each task's model, in Keras's two formats and as a folder, and its exports."""
    for task in support.TASKS:
        folder = root / task
        model = support.tiny_model(task, **SHAPE)
        model.save_pretrained(folder / "model", keras_bert.BertTokenizer(support.TOKENS))
        model = type(model).from_pretrained(folder / "model")
        model.save(folder / "model.keras")
        model.save_weights(folder / "model.weights.h5")
        export.to_saved_model(folder / "model", folder / "saved_model")
        export.to_tflite(folder / "model", folder / "model.tflite")

        requests, inputs = support.requests(task, 6), support.random_inputs([7, 4])
        if task == "multiple_choice":
            inputs = {name: ids[None] for name, ids in inputs.items()}
        pipeline = keras_bert.load(folder / "model")
        expected = {
            "requests": requests,
            "results": pipeline.predict(*requests),
            "labels": pipeline.labels,
            "class": type(model).__name__,
            "inputs": {name: ids.tolist() for name, ids in inputs.items()},
            "outputs": outputs_of(model, inputs),
        }
        write_json(folder / "expected.json", expected)


def write_own_model(folder):
    """A user's functional model, and a classifier in the middle of `fit`."""
    folder.mkdir()
    inputs, targets = support.random_inputs([7, 4]), keras.ops.array([2, 0])
    model = functional_model(support.tiny_model(**SHAPE))
    model.save(folder / "functional.keras")
    model.save_weights(folder / "functional.weights.h5")

    classifier = support.tiny_model("classification", **SHAPE)
    classifier.compile(keras.optimizers.AdamW(1e-2, epsilon=1e-4), metrics=["accuracy"])
    classifier.fit(inputs, targets, epochs=3, verbose=0)
    classifier.save(folder / "compiled.keras")
    classifier.train_on_batch(inputs, 2 - targets)  # Against Adam's momentum, which then shows.
    expected = {
        "config": support.tiny_config(**SHAPE).to_dict(),
        "inputs": {name: ids.tolist() for name, ids in inputs.items()},
        "functional": outputs_of(model, inputs),
        "next_targets": [0, 2],
        "after_next_step": outputs_of(classifier, inputs),
    }
    write_json(folder / "expected.json", expected)


def write_sentences(path):
    support.write_conll(path, 12)
    blocks = ["".join(f"{word}\t{tag}\n" for word, tag in words) for words in ODD_WORDS * 4]
    path.write_text("\n".join([path.read_text(), *blocks]))


def write_runs(root):
    """For each trainer: its data, a stopped run, and how the unbroken run ended."""

    def write_reviews(path):
        support.write_csv(path, ["text", "label"], support.reviews(24))

    frozen = {"freeze_embeddings": True, "freeze_layers": 1}
    best = {"eval_steps": 2, "best_metric": "eval_loss", "class_weights": "yes=2,no=1"}
    windows = {"max_seq_length": 16, "doc_stride": 6}
    runs = {
        "classification": ("data.csv", write_reviews, frozen | best),
        "question_answering": ("data.json", lambda x: support.write_squad(x, 24), windows),
        "multiple_choice": ("data.csv", lambda x: support.write_choices(x, 24), {}),
        "tagging": ("data.conll", write_sentences, {"max_seq_length": 12}),
        "pretraining": ("data.txt", lambda x: support.write_corpus(x, 8), {"next_sentence": False}),
    }
    start = support.tiny_model(**SHAPE | {"num_hidden_layers": 2})
    for task, (data, write_data, options) in runs.items():
        folder = root / task
        start.save_pretrained(folder / "start", keras_bert.BertTokenizer(support.TOKENS))
        write_data(folder / data)
        train_flag = "input_file" if task == "pretraining" else "train_file"
        paths = {"init_checkpoint": "start", train_flag: data, "eval_file": data}
        options = SCHEDULE | options | {"save_checkpoints_steps": STOPPED_AT}
        write_json(folder / "options.json", options | paths)

        metrics = train(folder, "unbroken")
        assert metrics["global_step"] > STOPPED_AT, "The best model must come after the stop."
        with stopping_at(STOPPED_AT):
            train(folder, "stopped")
        for leftover in ("unbroken/checkpoints", "unbroken/tensorboard", "stopped/tensorboard"):
            shutil.rmtree(folder / leftover)
        write_json(folder / "expected.json", {"stopped_at": STOPPED_AT, "metrics": metrics})


def flag_values(parameter):
    """Every choice of a flag, both values of a switch, or else one value of its type."""
    kinds = [parameter.annotation, *typing.get_args(parameter.annotation)]
    for kind in kinds:
        if typing.get_origin(kind) is typing.Literal:
            return list(typing.get_args(kind))
    if bool in kinds:
        return [True, False]
    if parameter.default not in (None, "", parameter.empty):
        return [parameter.default]
    return [16] if int in kinds else [0.5] if float in kinds else ["x"]


def write_interface(root):
    """The signatures, and each command's function and flags."""
    shutil.copy(support.ROOT / "tests/public_names.txt", root / "signatures.txt")
    commands = {}
    for command in COMMANDS:
        function = COMMANDS[command].function
        parameters = inspect.signature(operator.attrgetter(function)(keras_bert)).parameters
        flags = {field.name for field in COMMANDS[command].options.flags()}
        commands[command] = {
            "function": f"keras_bert.{function}",
            "required": [name for name, x in parameters.items() if x.default is x.empty],
            "flags": {name: flag_values(x) for name, x in parameters.items() if name in flags},
        }
    write_json(root / "commands.json", commands)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def write_archive(folder):
    """Graphs and tokenizer tables repeat from task to task, so together they pack small."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write_interface(root)
        write_own_model(root / "own_model")
        write_runs(root / "runs")
        write_tasks(root / "tasks")
        with tarfile.open(folder / "samples.tar.xz", "x:xz", preset=9) as archive:
            for path in sorted(root.iterdir()):
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    new_folder = Path(sys.argv[1])
    new_folder.mkdir()
    write_formats(new_folder)
    write_archive(new_folder)
