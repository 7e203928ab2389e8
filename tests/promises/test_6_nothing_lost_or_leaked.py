"""Promise 6: no input is ever an output, and what we share holds no user's text or path."""

import io
import re
import shutil
import subprocess
import typing
import zipfile
from pathlib import Path

import pytest

from keras_bert import InputError
from keras_bert.__main__ import COMMANDS
from keras_bert.cli.options import InputModel, InputPath, OutputPath, Source
from keras_bert.export.formats import FORMATS
from keras_bert.io import outputs
from keras_bert.training.checkpoints import Checkpoints
from tests.promises import commands
from tests.promises.commands import USUAL_FLAGS

SECRET = "zq7secret"

# The options that take any text and name no file. Every other one must have a path's type.
NOT_PATHS = {
    *("text", "text_pair", "prompt", "query_prompt", "document_prompt", "task", "task_name"),
    *("text_column", "text_pair_column", "label_column", "id_column", "ending_columns"),
    *("negative_columns", "delimiter", "label_separator", "sheet", "encoding", "format"),
    *("class_weights", "best_metric", "nested_dims", "layers", "model_type"),
    *("out_of_scope_label", "time_limit"),
    *("tpu_name", "tpu_zone", "gcp_project", "master"),
}
# The inputs that may be folders, and the flags with which a command reads such a one.
FOLDERS = {
    ("run_classifier", "data_dir"): {"data_dir": "glue", "task_name": "SST-2", "train_file": None},
    ("run_embedder", "data_dir"): {"data_dir": "beir", "train_file": None},
    ("run_reranker", "data_dir"): {"data_dir": "beir", "train_file": None},
}
INPUTS = [
    (command, name)
    for command, binary in COMMANDS.items()
    for name in binary.options.names_of_type(InputPath, InputModel, Source)
]
TRAINERS = [command for command in COMMANDS if commands.output_flag(command) == "output_dir"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp(SECRET)
    commands.write_models(root)
    commands.write_data(root, word=SECRET)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_that_may_hold_a_path_has_a_paths_type(command):
    options = COMMANDS[command].options
    paths = options.names_of_type(InputPath, InputModel, Source, OutputPath)
    closed = {bool, int, float, type(None)}

    def is_closed(kind):
        parts = typing.get_args(kind)
        is_choice = typing.get_origin(kind) is typing.Literal
        return kind in closed or is_choice or (parts and all(map(is_closed, parts)))

    free = {field.name for field in options.flags() if not is_closed(field.type)}
    assert free - NOT_PATHS == set(paths)


@pytest.mark.parametrize(("command", "name"), INPUTS)
def test_an_input_is_refused_as_the_output_even_with_overwrite(
    workspace, tmp_path, monkeypatch, command, name
):
    """The input is a copy that no other flag names. A file in it is refused too."""
    flags = USUAL_FLAGS[command] | FOLDERS.get((command, name), {})
    is_model = name in COMMANDS[command].options.names_of_type(InputModel)
    source = workspace / flags.get(name, "encoder" if is_model else "reviews.csv")
    copy = target = tmp_path / source.name
    shutil.copytree(source, copy) if source.is_dir() else shutil.copy(source, copy)
    if source.is_dir() and not commands.writes_a_folder(command):
        target = max(contents(copy), key=lambda path: (len(path.parts), path.stat().st_size))
    if source.is_file() and command == "export":
        flags |= {"format": "tflite", "quantize": "int4"}
    flags |= {name: copy, commands.output_flag(command): target, "overwrite": True}

    monkeypatch.chdir(workspace)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"is an input|would replace|is a file\. Name a folder"):
        commands.run(command, flags)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("pattern", ["beir", "corpus.txt,beir", "b*r", "beir/*/d*.tsv"])
def test_a_file_is_an_input_however_a_flag_names_it(workspace, monkeypatch, pattern):
    monkeypatch.chdir(workspace)
    with pytest.raises(InputError, match="is an input"):
        outputs.check_output("beir/qrels/dev.tsv", overwrite=True, inputs=[pattern])


@pytest.mark.parametrize("name", ["corpus.jsonl", "queries.jsonl"])
def test_judgements_bring_their_corpus_and_queries_as_inputs(workspace, monkeypatch, name):
    monkeypatch.chdir(workspace / "beir")
    with pytest.raises(InputError, match="is an input"):
        outputs.check_output(name, overwrite=True, inputs=["qrels/dev.tsv"])


def shared_files(path, tmp_path):
    """Returns what `hf upload` sends, which obeys only the top `.gitignore`. Git shares no more."""
    if path.is_file():
        return [path]
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "git"], check=True)
    rules = ["--exclude-from=.gitignore"] if (path / ".gitignore").exists() else []
    git = ["git", f"--git-dir={tmp_path / 'git'}", "--work-tree=.", "ls-files", "--others", *rules]
    return [path / name for name in subprocess.check_output(git, cwd=path, text=True).splitlines()]


def betrays(content):
    """Whether it has the secret, or a list of digests against which to try guesses at the texts."""
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if any(betrays(archive.read(name)) for name in archive.namelist()):
                return True
    digests = set(re.findall(rb'"[0-9a-f]{6,}"', content))
    return SECRET.encode() in content.lower() or len(digests) >= 10


def leaks(path, tmp_path):
    return [file for file in shared_files(path, tmp_path) if betrays(file.read_bytes())]


def train_in_secret(workspace, command, output):
    """Every path is absolute, so that it has the secret too."""
    flags = dict(USUAL_FLAGS[command])
    data = flags.get("train_file") or flags["input_file"]
    known = {field.name for field in COMMANDS[command].options.flags()}
    extras = {"eval_file": data, "predict_file": data, "unlabelled_file": "corpus.txt"}
    flags |= {name: x for name, x in extras.items() if name in known}
    if command == "run_reranker":
        flags["text_pair_column"] = "positive"
    paths = COMMANDS[command].options.names_of_type(InputPath, InputModel, Source)
    flags |= {name: workspace / flags[name] for name in paths if name in flags}
    commands.run(command, flags | {"output_dir": output})


@pytest.mark.slow
@pytest.mark.parametrize("command", TRAINERS)
@pytest.mark.usefixtures("one_fold")
def test_a_runs_folder_shares_no_secret_while_it_runs_or_afterwards(
    workspace, tmp_path, monkeypatch, command
):
    """The folder's own name is the model's name, and heads its card. The way to it is secret."""
    output, save, on_the_way = tmp_path / SECRET / "model", Checkpoints.save, []

    def save_and_look(*arguments):
        save(*arguments)
        on_the_way.append(leaks(output, tmp_path))

    monkeypatch.setattr(Checkpoints, "save", save_and_look)
    train_in_secret(workspace, command, output)
    assert on_the_way
    assert not any(on_the_way)
    assert not leaks(output, tmp_path)
    shared = {path.relative_to(output).parts[0] for path in shared_files(output, tmp_path)}
    assert {"config.json", "model.safetensors"} <= shared
    assert "checkpoints" not in shared


@pytest.fixture(scope="module")
def trained(workspace):
    flags = {"train_file": workspace / "reviews.csv", "init_checkpoint": workspace / "encoder"}
    commands.run("train", flags | {"output_dir": workspace / "trained", "effort": "quick"})
    flags |= {"output_dir": workspace / "fine_tuned", "num_train_steps": 1}
    commands.run("run_classifier", flags | {"init_checkpoint": workspace / "classification"})
    return workspace / "trained", workspace / "fine_tuned"


@pytest.mark.slow
def test_the_search_finds_what_is_kept_private(trained):
    private = {path.name for path, content in contents(trained[0]).items() if betrays(content)}
    assert {"report.html", "report.json", "learnt_rows.json"} <= private


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_an_export_shares_no_secret(workspace, trained, tmp_path, name):
    output = tmp_path / SECRET
    flags = {"output": output, "format": name, "check_file": workspace / "reviews.csv"}
    try:
        commands.run("export", flags | {"model": trained[0]})
    except InputError:  # Some formats have no place for a head on the embedding.
        commands.run("export", flags | {"model": trained[1]})
    assert shared_files(output, tmp_path)
    assert not leaks(output, tmp_path)


def test_a_users_own_gitignore_is_added_to_once(tmp_path):
    (model := tmp_path / "model").mkdir()
    (model / ".gitignore").write_bytes(mine := b"*.log\r\n# caf\xe9\nnotes")
    names = ("a.log", "notes", "report.12.html", "report.css", "predictions.1.jsonl")
    for name in names:
        (model / name).touch()
    outputs.ignore_private_files(model)
    once = (model / ".gitignore").read_bytes()
    outputs.ignore_private_files(model)
    assert (model / ".gitignore").read_bytes() == once
    assert once.startswith(mine)
    assert {path.name for path in shared_files(model, tmp_path)} == {".gitignore", "report.css"}
