"""A setting that `transformers` stores is followed, or refused by name."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.formats import WEIGHT_FORMATS, read_checkpoint
from keras_bert.text.template import Template
from tests import support


@pytest.fixture
def saved_by_transformers(folders, tmp_path):
    def copy(task="classification", tokenizer=None, **config):
        folder = Path(shutil.copytree(folders(task), tmp_path / "copy"))
        config["transformers_version"] = "5.0.0"
        for name, changes in (("config.json", config), ("tokenizer_config.json", tokenizer or {})):
            stored = json.loads((folder / name).read_text())
            (folder / name).write_text(json.dumps(stored | changes))
        return folder

    return copy


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("auto_map", {"AutoModel": "modeling.OwnModel"}),
        ("quantization_config", {"load_in_8bit": True}),
        ("transformers_weights", "other.safetensors"),
        ("add_cross_attention", True),
        ("problem_type", "multi_label"),
        ("function_to_apply", "sigmoid"),
        ("id2label", {"1": "a", "2": "b", "3": "c"}),
        ("id2label", ["a", "b", "c"]),
    ],
)
def test_a_key_that_is_not_followed_is_refused_by_name(saved_by_transformers, key, value):
    with pytest.raises(InputError, match=rf"config\.json.*{key}"):
        read_checkpoint(saved_by_transformers(**{key: value}))


def test_an_adapter_is_not_dropped(saved_by_transformers):
    folder = saved_by_transformers()
    (folder / "adapter_config.json").write_text("{}")
    with pytest.raises(InputError, match="merge_and_unload"):
        read_checkpoint(folder)


def test_labels_go_by_their_ids(saved_by_transformers):
    folder = saved_by_transformers(id2label={"2": "c", "0": "a", "1": "b"})
    assert read_checkpoint(folder).settings.labels == ("a", "b", "c")


def test_our_task_does_not_outlive_another_head(saved_by_transformers):
    folder = saved_by_transformers(architectures=["BertForTokenClassification"])
    assert read_checkpoint(folder).task == "tagging"


def test_an_unknown_class_is_named(saved_by_transformers, caplog):
    read_checkpoint(saved_by_transformers(architectures=["BertWithCRF"]))
    assert "BertWithCRF" in caplog.text


def test_the_tokenizers_length_limits_a_text(saved_by_transformers):
    folder = saved_by_transformers(tokenizer={"model_max_length": 9})
    assert keras_bert.load(folder).max_length == 9
    assert keras_bert.load(folder, max_seq_length=20).max_length == 20


def test_the_tokenizers_length_is_kept_and_the_models_own_is_written(saved_by_transformers):
    folder = saved_by_transformers(tokenizer={"model_max_length": 9})
    checkpoint = read_checkpoint(folder)
    for own, expected in ((None, 9), (20, 20)):
        settings = checkpoint.settings.replace(max_seq_length=own)
        huggingface.write(checkpoint.replace(settings=settings), folder / "again")
        stored = json.loads((folder / "again/tokenizer_config.json").read_text())
        assert stored["model_max_length"] == expected


@pytest.mark.parametrize("lost_bytes", [1, 2, 4, 60])
def test_a_truncated_vocabulary_is_refused(saved_by_transformers, lost_bytes):
    path = saved_by_transformers() / "vocab.txt"
    path.write_bytes(path.read_bytes()[: -1 - lost_bytes])
    with pytest.raises(InputError, match=r"vocab\.txt.*truncated"):
        read_checkpoint(path.parent)


@pytest.mark.parametrize("name", ["google", "keras_hub"])
def test_formats_for_bert_alone_refuse_its_relatives(folders, tmp_path, name):
    checkpoint = read_checkpoint(folders())
    vocabulary = dataclasses.replace(checkpoint.vocabulary, template=Template(separators=2))
    relatives = {
        "distilbert": checkpoint.replace(config=support.tiny_config(model_type="distilbert")),
        "another tokenizer": checkpoint.replace(vocabulary=vocabulary),
    }
    for message, relative in relatives.items():
        with pytest.raises(InputError, match=f"{message}.*--format={name}"):
            WEIGHT_FORMATS[name].write(relative, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_vocabulary_that_the_first_release_misreads_raises_the_version(folders, tmp_path):
    checkpoint = read_checkpoint(folders("question_answering"))
    vocabulary = dataclasses.replace(checkpoint.vocabulary, template=Template(separators=2))
    huggingface.write(checkpoint.replace(vocabulary=vocabulary), tmp_path)
    huggingface.rewrite_settings(str(tmp_path), checkpoint.settings)
    assert json.loads((tmp_path / "config.json").read_text())["keras_bert"]["format_version"] == 2
