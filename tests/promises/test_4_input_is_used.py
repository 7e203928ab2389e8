"""Promise 4: every row, column and token of the input is used, or a warning says that it wasn't.

A new command needs only its row in `commands.USUAL_FLAGS`. A new task fails until `TASK_SAMPLES`
has a model and a table for it.
"""

import json
import logging
import re
from pathlib import Path

import pytest

import keras_bert
from keras_bert.__main__ import COMMANDS
from keras_bert.cli.options import InputPath, Source
from keras_bert.data.tables.sources import TableOptions
from keras_bert.task_specs import TASKS
from keras_bert.task_specs.spec import Dataset, predict_rows
from keras_bert.training.trainer import Trainer
from tests import support
from tests.promises import commands
from tests.promises.commands import USUAL_FLAGS

# The paths that name no table. Any other input of a command with column flags is given one.
NOT_TABLES = {"labels", "bert_config_file", "added_words_file", "data_dir"}
# These cells hold no text for the model.
NOT_TEXTS = {"label", "answer"}
# Far more tokens than the tiny models' 32 positions.
FILLER = " the film is very good" * 9
CUT = re.compile(r"\b(cut|truncated)\b")

TEXTS = list(dict.fromkeys(text for text, _ in support.reviews(30)))[:12]
PAIRS = list(zip(TEXTS, reversed(TEXTS), strict=True))
# For each task: the class of its model, that class's arguments, and a labelled table.
TASK_SAMPLES = {
    "single_label": (
        *("BertClassifier", {"labels": ["no", "yes"]}),
        [{"text": text, "label": label} for text, label in support.reviews(12)],
    ),
    "multi_label": (
        *("BertClassifier", {"labels": ["no", "yes"], "problem_type": "multi_label"}),
        [{"text": text, "label": label} for text, label in support.reviews(12)],
    ),
    "regression": (
        *("BertClassifier", {"labels": ["score"], "pairs": True}),
        [{"text": a, "text_pair": b, "label": len(a) / 7} for a, b in PAIRS],
    ),
    "tagging": (
        *support.HEADS["tagging"],
        [{"text": f"Paris {text}", "label": '[[0, 5, "LOC"]]'} for text in TEXTS],
    ),
    "question_answering": (
        *support.HEADS["question_answering"],
        [{"question": "where?", "context": f"Paris {text}", "answer": "Paris"} for text in TEXTS],
    ),
    "multiple_choice": (
        *support.HEADS["multiple_choice"],
        [{"context": a, "ending0": b, "ending1": "it is", "label": 0} for a, b in PAIRS],
    ),
    "fill_mask": (*support.HEADS["fill_mask"], [{"text": f"[MASK] {text}"} for text in TEXTS]),
    "retrieval": (None, {}, [{"query": a, "positive": b} for a, b in PAIRS]),
    "similarity": (None, {}, [{"text1": a, "text2": b, "score": len(a) / 7} for a, b in PAIRS]),
}
OTHER_FLAGS = {
    "train": {"num_train_epochs": 0},
    "run_pretraining": {"train_batch_size": 64},  # So that its few steps cover the whole corpus.
}
# The inputs that don't take the same kind of table as the command's main one.
OTHER_TABLES = {
    "corpus_file": [{"text": text} for text in TEXTS],
    ("run_embedder", "predict_file"): [{"text": text} for text in TEXTS],
    ("run_reranker", "predict_file"): [{"query": a, "document": b} for a, b in PAIRS],
}


def table_flags(command):
    options = COMMANDS[command].options
    has_columns = any(field.name == "text_column" for field in options.flags())
    names = options.names_of_type(Source, *[InputPath] * has_columns)
    return [name for name in names if name not in NOT_TABLES]


def usual_input(command):
    """Returns the flag of the command's main input, and that file's rows."""
    inputs = COMMANDS[command].options.names_of_type(Source, InputPath)
    [flag] = [name for name in USUAL_FLAGS[command] if name in inputs]
    path = Path(USUAL_FLAGS[command][flag])
    if path.suffix == ".json":
        return flag, TASK_SAMPLES["question_answering"][2]
    if path.suffix == ".txt":
        return flag, [{"text": document.strip()} for document in path.read_text().split("\n\n")]
    header, *rows = commands.read_rows(path)
    return flag, [dict(zip(header, row, strict=True)) for row in rows]


def write(path, rows):
    if path.suffix == ".csv":
        return support.write_csv(path, list(rows[0]), [row.values() for row in rows])
    lines = (row["text"] if path.suffix == ".txt" else json.dumps(row) for row in rows)
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def with_more_columns(path, rows, name):
    """Adds a second text column and, where the format can hold it, a repeated name."""
    if path.suffix != ".csv":
        return write(path, [row | {f"{name}_aside": "a fine film"} for row in rows]), ["_aside"]
    header = [*rows[0], f"{name}_aside", f"{name}_note", f"{name}_note"]
    cells = [[*row.values(), "a fine film", "it is dull", "it is great"] for row in rows]
    return support.write_csv(path, header, cells), ["_aside", "_note'", "_note.1"]


def lengthened(rows, columns, last_word):
    return [row | {name: f"{row[name]}{FILLER} {last_word}" for name in columns} for row in rows]


def text_columns(rows):
    return [
        name for name, cell in rows[0].items() if isinstance(cell, str) and name not in NOT_TEXTS
    ]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("inputs")
    commands.write_models(root)
    commands.write_data(root)
    return root


@pytest.fixture
def warnings(workspace, monkeypatch, caplog):
    """A function that returns what Python callers have heard, who set up no logging."""
    monkeypatch.chdir(workspace)
    return lambda: " ".join(x.getMessage() for x in caplog.records if x.levelno >= logging.WARNING)


class NothingLeftToHear(Exception):
    pass


@pytest.fixture
def stop_before_training(monkeypatch):
    """A function that makes a command end where it would train, if a condition holds by then."""

    def stop_if(condition):
        def train(*arguments, **keywords):
            if condition():
                raise NothingLeftToHear
            return original(*arguments, **keywords)

        monkeypatch.setattr(Trainer, "train", train)

    original = Trainer.train
    return stop_if


def run(command, output, **flags):
    """Returns the bytes of the weights that the command trains, or of the file that it writes."""
    flags[commands.output_flag(command)] = output
    try:
        commands.run(command, USUAL_FLAGS[command] | OTHER_FLAGS.get(command, {}) | flags)
    except NothingLeftToHear:
        return None
    return (output / "model.safetensors" if output.is_dir() else output).read_bytes()


def output_name(command, number=0):
    return f"out{number}" + {"evaluate": ".json"}.get(command, "")


@pytest.mark.parametrize(
    ("command", "extension"),
    [(command, ".csv") for command in COMMANDS if table_flags(command)]
    # A corpus in JSON Lines has a reader of its own.
    + [
        (command, ".jsonl")
        for command, binary in COMMANDS.items()
        if set(table_flags(command)) - set(binary.options.names_of_type(Source))
    ],
)
def test_a_command_names_the_columns_that_it_does_not_read(
    command, extension, warnings, stop_before_training, tmp_path
):
    flags, expected, (_, rows) = {}, [], usual_input(command)
    for flag in table_flags(command):
        table = OTHER_TABLES.get(flag) or OTHER_TABLES.get((command, flag), rows)
        if flag not in ("trim_vocabulary_to", "calibration_file"):  # These read every column.
            flags[flag], endings = with_more_columns(tmp_path / f"{flag}{extension}", table, flag)
            expected += [flag + ending for ending in endings]
    stop_before_training(lambda: all(name in warnings() for name in expected))
    run(command, tmp_path / output_name(command), **flags)
    assert [name for name in expected if name not in warnings()] == []


def test_trimming_keeps_the_words_of_every_column(warnings, tmp_path):
    path = support.write_csv(
        tmp_path / "a.csv", ["text", "note", "note"], [["good", "oslo", "rome"]]
    )
    run("export", tmp_path / "out", trim_vocabulary_to=path, trim_margin=0, check_file=None)
    tokens = set((tmp_path / "out/vocab.txt").read_text().split())
    assert tokens >= {"good", "oslo", "rome"}
    assert "paris" not in tokens


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_reads_a_long_text_to_its_end_or_says_that_it_is_cut(
    command, warnings, stop_before_training, tmp_path
):
    stop_before_training(lambda: CUT.search(warnings()))
    outputs = []
    for number, last_word in enumerate(["oslo oslo", "bad x"]):
        if "text" in USUAL_FLAGS[command]:
            flags = {"text": f"{FILLER} {last_word}"}
        else:
            flag, rows = usual_input(command)
            path = tmp_path / ("long.csv" if table_flags(command) else "long.txt")
            flags = {flag: write(path, lengthened(rows, text_columns(rows), last_word))}
        outputs.append(run(command, tmp_path / output_name(command, number), **flags))
        if CUT.search(warnings()):
            return
    assert outputs[0] != outputs[1]


@pytest.mark.parametrize("task", TASKS)
def test_a_task_uses_or_names_every_column_and_token(task, warnings, caplog, tmp_path):
    model_class, arguments, rows = TASK_SAMPLES[task]
    model = support.tiny_model()
    model = getattr(keras_bert, model_class)(model, **arguments) if model_class else model
    model.save_pretrained(tmp_path / "model", keras_bert.BertTokenizer(support.TOKENS))
    pipeline = keras_bert.load(tmp_path / "model")
    assert isinstance(pipeline, TASKS[task].pipeline)

    path, endings = with_more_columns(tmp_path / "a.csv", rows, "my")
    pipeline.evaluate(path)
    assert [ending for ending in endings if f"my{ending}" not in warnings()] == []

    for column in text_columns(rows):
        caplog.clear()
        outcomes = []
        for last_word in ("oslo", "bad"):
            path = write(tmp_path / "long.csv", lengthened(rows, [column], last_word))
            data = Dataset.read(path, TableOptions(), pipeline.settings)
            outcomes.append((data.evaluate(pipeline).to_dict(), data.rows))
        if not CUT.search(warnings()) and outcomes[0][0] == outcomes[1][0]:
            # A random model's score may be 0 for both texts.
            first, second = (predict_rows(pipeline, examples) for _, examples in outcomes)
            assert first != second, column
