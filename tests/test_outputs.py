"""We remove only what we wrote, and a folder is the old model, the new one, or refused."""

import contextlib
import json
import os
import resource
import shutil
import stat
from pathlib import Path

import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.formats import WEIGHT_FORMATS, read_checkpoint
from keras_bert.io import atomic, files, outputs
from keras_bert.tasks import classification, prediction, vocabulary
from keras_bert.training.run_folder import RunFolder
from tests import support

RELEASED = support.ROOT / "tests/released/1.0"


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def plant(folder, *names):
    for path in (Path(folder, name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    return dict.fromkeys(names, b"mine")


def essence(checkpoint):
    tensors = {name: x.tobytes() for name, x in checkpoint.tensors.items()}
    return tensors, checkpoint.settings, checkpoint.vocabulary.tokens


@pytest.fixture(scope="module")
def old(folders):
    return read_checkpoint(folders("classification"))


@pytest.fixture(scope="module")
def new(old):
    """Its shapes are the old model's, so any mix of the two would load."""
    tokens = [*support.TOKENS[:5], *reversed(support.TOKENS[5:])]
    return old.replace(
        tensors={name: x + 1 for name, x in old.tensors.items()},
        settings=old.settings.replace(labels=("a", "b", "c")),
        vocabulary=old.vocabulary.from_tokens(tokens),
    )


@pytest.fixture
def states_during(monkeypatch, tmp_path):
    """Copies a folder after each change to a file, which is what a kill there would leave."""

    def record(folder, action):
        states = []

        def copying(function):
            def call(*arguments):
                function(*arguments)
                states.append(shutil.copytree(folder, tmp_path / f"state-{len(states)}"))

            return call

        with monkeypatch.context() as patch:
            for name in ("replace", "remove"):
                patch.setattr(os, name, copying(getattr(os, name)))
            action()
        return states

    return record


@pytest.mark.parametrize("first", ["huggingface", "google"])
@pytest.mark.parametrize("second", ["huggingface", "google"])
def test_a_kill_after_any_file_leaves_no_mix(old, new, tmp_path, states_during, first, second):
    out, write = tmp_path / "out", WEIGHT_FORMATS[second].write
    WEIGHT_FORMATS[first].write(old, out)
    mine = plant(out, "notes.txt", "data/train.csv")
    write(new, tmp_path / "clean")
    found = set()
    for state in states_during(out, lambda: write(new, out)):
        try:
            found.add([essence(old), essence(new)].index(essence(read_checkpoint(state))))
        except InputError:
            found.add("refused")
        if {"config.json", "bert_config.json"} & set(os.listdir(state)):  # Other libraries open it.
            copy = Path(shutil.copytree(state, f"{state}-copy"))
            (copy / ".keras_bert_saving.json").unlink(missing_ok=True)
            assert essence(read_checkpoint(copy)) in (essence(old), essence(new))
        outputs.check_output(state, overwrite=True, is_folder=True)
        write(new, state)
        assert contents(state) == contents(tmp_path / "clean") | mine
    assert found == {0, 1, "refused"}


@pytest.mark.parametrize("kind", ["model", "google", "keras_hub", "saved_model"])
def test_the_first_releases_files_are_ours_and_no_others(new, tmp_path, kind):
    out = shutil.copytree(RELEASED / kind, tmp_path / "out")
    mine = plant(out, "README.md", "pytorch_model.bin", "variables/mine", "assets/mine")
    outputs.check_output(out, overwrite=True, is_folder=True)
    huggingface.write(new, out)
    huggingface.write(new, tmp_path / "clean")
    assert contents(out) == contents(tmp_path / "clean") | mine


def test_another_librarys_model_is_refused_by_commands_and_kept_by_a_save(old, new, tmp_path):
    huggingface.write(old, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"transformers_version": "5.0.0"}))
    theirs = contents(tmp_path)
    with pytest.raises(InputError, match="never replaced"):
        outputs.check_output(tmp_path, overwrite=True, is_folder=True)
    huggingface.write(new, tmp_path)
    assert contents(tmp_path / "replaced-1") == theirs
    assert essence(read_checkpoint(tmp_path)) == essence(new)


@pytest.mark.parametrize(
    ("kind", "name"), [("huggingface", "config.json"), ("google", "bert_config.json")]
)
def test_a_file_that_only_shares_a_name_is_never_replaced(new, tmp_path, kind, name):
    mine = plant(tmp_path, name)
    with pytest.raises(InputError, match=f"{name} already exists"):
        WEIGHT_FORMATS[kind].write(new, tmp_path)
    assert contents(tmp_path) == mine


def test_a_vocabulary_that_was_there_first_outlives_two_models(old, new, tmp_path):
    (tmp_path / "vocab.txt").write_bytes(mine := old.vocabulary.to_files()["vocab.txt"])
    huggingface.write(old, tmp_path)
    assert not (tmp_path / "replaced-1").exists()
    huggingface.write(new, tmp_path)
    assert contents(tmp_path / "replaced-1") == {"vocab.txt": mine}


def test_links_stay_links_and_pipes_stay_pipes(old, new, tmp_path):
    plant(tmp_path, "file")
    huggingface.write(old, tmp_path / "model")
    for name in ("file", "model"):
        (tmp_path / f"{name}-link").symlink_to(name)
    files.write_text(tmp_path / "file-link", "new")
    huggingface.write(new, tmp_path / "model-link")
    assert (tmp_path / "file").read_text() == "new"
    assert essence(read_checkpoint(tmp_path / "model")) == essence(new)

    weights = tmp_path / "model/model.safetensors"
    weights.symlink_to(weights.rename(tmp_path / "elsewhere"))
    with pytest.raises(InputError, match=r"model\.safetensors.*never replaced"):
        huggingface.write(old, tmp_path / "model")

    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        outputs.check_output(pipe, overwrite=False)
        files.write_text(pipe, "streamed, ")
        with files.staged(pipe) as path:
            Path(path).write_text("staged")
        assert reader.read() == b"streamed, staged"
    assert pipe.is_fifo()


def test_files_follow_the_umask_and_a_replaced_one_keeps_its_mode(old, tmp_path):
    before = os.umask(0o027)
    try:
        huggingface.write(old, tmp_path / "out")
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o750
    assert {stat.S_IMODE(x.stat().st_mode) for x in (tmp_path / "out").iterdir()} == {0o640}
    files.write_text(path := tmp_path / "out/vocab.txt", "a")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_only_staging_folders_whose_writer_is_dead_are_swept(tmp_path):
    plant(tmp_path, f"{atomic.partial_name('dead')}/new", "mine.partial")
    with files.writing(tmp_path / "slow") as file:
        files.write_text(tmp_path / "quick", "a")
        file.write(b"b")
    assert contents(tmp_path) == {"mine.partial": b"mine", "quick": b"a", "slow": b"b"}


@contextlib.contextmanager
def disk_with_room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "name",
    [
        "huggingface",
        "google",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("keras_hub", "saved_model", "tflite")),
    ],
)
def test_a_full_disk_gives_one_message_and_keeps_the_old_export(folders, old, tmp_path, name):
    out = tmp_path / "out"
    out.write_text("old") if name == "tflite" else huggingface.write(old, out)
    model, before = folders("classification"), contents(tmp_path)
    with pytest.raises(OSError, match="Make room") as error, disk_with_room_for(10_000):
        keras_bert.export.run(model=model, output=out, format=name, overwrite=True)
    assert error.value.filename == str(out)
    assert contents(tmp_path) == before


def test_a_bucket_keeps_other_files_too(old, new):
    files.write_text("ram://outputs/model/notes.txt", "mine")
    for checkpoint in (old, new):
        huggingface.write(checkpoint, "ram://outputs/model")
    assert essence(read_checkpoint("ram://outputs/model")) == essence(new)
    expected = {"notes.txt", "config.json", "model.safetensors", *new.vocabulary.to_files()}
    assert set(files.list_folder("ram://outputs/model")) == expected


def test_an_output_is_never_an_input(recipe, tmp_path):
    model, table = shutil.copytree(recipe["init_checkpoint"], tmp_path / "m"), recipe["train_file"]
    (tmp_path / "link.csv").symlink_to(table)
    (tmp_path / "link").symlink_to(model)
    before = contents(tmp_path)
    mistakes = [
        (prediction, {"model": model, "input_file": table, "output_file": tmp_path / "link.csv"}),
        (prediction, {"model": model, "text": "a", "output_file": model / "vocab.txt"}),
        (vocabulary, {"input_file": tmp_path / "t*.csv", "output_file": table}),
        (keras_bert.export, {"model": model, "output": tmp_path / "link"}),
        (keras_bert.export, {"model": model, "output": model / "config.json", "format": "tflite"}),
        (classification, recipe | {"init_checkpoint": tmp_path / "link", "output_dir": model}),
    ]
    for command, options in mistakes:
        with pytest.raises(InputError, match="would replace"):
            command.run(**options, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_second_run_removes_the_first_ones_files_alone(recipe):
    out = recipe["output_dir"]
    curves = "tensorboard/events.out.tfevents.1.host.2.0.v2"
    mine = plant(out, curves, "tensorboard/a/events", "checkpoints/step-1.txt", "notes.txt")
    classification.run(**recipe | {"num_train_steps": 2}, predict_file=recipe["eval_file"])
    first = contents(out)
    classification.run(**recipe | {"num_train_steps": 1}, overwrite=True)
    second = contents(out)
    assert mine.items() <= second.items()
    gone = {name.partition("/")[0] for name in first.keys() - second.keys()}
    assert gone >= {"checkpoints", "tensorboard", "test_results.tsv"}


def test_results_replace_only_results(tmp_path):
    mine = plant(tmp_path, "README.md", "predictions.jsonl", "eval_results.txt")
    folder = RunFolder(str(tmp_path), True, inputs=[tmp_path / "predictions.jsonl"])
    with folder.claimed({}, b""):
        for name in (*mine, "eval_results.txt"):
            folder.write_result(name, f"{len(contents(tmp_path))} files")
    records = ("run.json", ".gitignore")
    assert {name: x for name, x in contents(tmp_path).items() if name not in records} == {
        "README.md": b"mine",
        "README.1.md": b"5 files",
        "predictions.jsonl": b"mine",
        "predictions.1.jsonl": b"6 files",
        "eval_results.1.txt": b"mine",
        "eval_results.txt": b"8 files",
    }
