"""Folders that real teams have, and that differ from the usual ones in one way."""

import json
import shutil

import numpy as np
import pytest
import safetensors.numpy

import keras_bert
from keras_bert import BertConfig
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.export.signatures import warn_of_missing_outputs


@pytest.fixture
def folder(folders, tmp_path):
    return shutil.copytree(folders("classification"), tmp_path / "model")


def change(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


@pytest.mark.parametrize(
    "keys",
    [
        {"model_input_names": ["input_ids", "attention_mask"]},
        {"tokenizer_class": "DistilBertTokenizer"},
        {"tokenizer_class": "TokenizersBackend"},
    ],
)
def test_a_tokenizer_that_gives_no_segment_ids_leaves_a_pair_in_one_segment(folder, keys, tmp_path):
    config = json.loads((folder / "tokenizer_config.json").read_text())
    del config["model_input_names"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config | keys))
    keras_bert.BertClassifier.from_pretrained(folder).save_pretrained(tmp_path / "again")
    for path in (folder, tmp_path / "again"):
        inputs = keras_bert.BertTokenizer.from_pretrained(path)(["good"], ["bad"])
        assert inputs["segment_ids"].numpy().tolist() == [[0] * 5]


def test_the_prefix_of_data_parallel_is_dropped(folder, pipelines):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    renamed = {f"module.{name}": x for name, x in tensors.items()}
    safetensors.numpy.save_file(renamed, folder / "model.safetensors")
    assert keras_bert.load(folder).predict("good") == pipelines("classification").predict("good")


def test_a_head_that_is_not_applied_is_named(folders, tmp_path, caplog):
    folder = shutil.copytree(folders(), tmp_path / "encoder")
    keras_bert.load(folder)
    assert "is not applied" not in caplog.text
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    head = {"cls.seq_relationship.bias": np.zeros(2, "f")}
    safetensors.numpy.save_file(tensors | head, folder / "model.safetensors")
    keras_bert.load(folder)
    assert "has a head (cls.seq_relationship) that is not applied" in caplog.text


def test_outputs_that_a_signature_lacks_are_named(folder, caplog):
    change(folder / "config.json", output_hidden_states=True)
    warn_of_missing_outputs(read_checkpoint(folder), "transformers")
    assert "The export has no hidden_states" in caplog.text


def test_model_gardens_config_has_a_null_embedding_size():
    config = BertConfig.from_size("tiny")
    assert BertConfig.from_dict(config.to_dict() | {"embedding_size": None}) == config


@pytest.mark.parametrize(
    "command", [pytest.param("train", marks=pytest.mark.exhaustive), "run_classifier"]
)
def test_fine_tuning_keeps_each_label_at_its_output(folder, command, tmp_path):
    count = len(json.loads((folder / "config.json").read_text())["id2label"])
    names = ["z", "y", "x"][:count]
    change(folder / "config.json", id2label=dict(enumerate(names)))
    rows = [{"text": f"good {'film ' * n}", "label": x} for n, x in enumerate([*names, "a"] * 2)]
    run = keras_bert.train if command == "train" else keras_bert.tasks.classification.run
    options = {"eval_file": rows, "num_train_epochs": 1}
    run(train_file=rows, init_checkpoint=folder, output_dir=tmp_path / "out", **options)
    assert keras_bert.load(tmp_path / "out").labels == [*names, "a"]


def test_a_family_with_no_segments_gets_a_tokenizer_that_gives_none(folders):
    with open(f"{folders(model_type='distilbert')}/tokenizer_config.json") as file:
        assert json.load(file)["model_input_names"] == ["input_ids", "attention_mask"]


def test_train_keeps_a_regressors_head_whatever_its_output_is_called(folders, tmp_path):
    encoder = keras_bert.BertEncoder.from_pretrained(folders())
    keras_bert.BertClassifier(encoder, labels=["LABEL_0"]).save_pretrained(tmp_path / "old")
    rows = [{"text": f"good {'film ' * n}", "label": n / 4} for n in range(14)]
    options = {"learning_rate": 0, "num_train_epochs": 1, "eval_file": rows}
    new = keras_bert.train(rows, tmp_path / "new", init_checkpoint=tmp_path / "old", **options)
    [before], [after] = (x.predict("good") for x in (keras_bert.load(tmp_path / "old"), new))
    assert after["score"] == pytest.approx(before["score"], abs=1e-4)


def test_a_layer_of_the_models_own_is_named_and_an_adapter_refused(folder, caplog):
    path, matrix = folder / "model.safetensors", np.ones((2, 2), "f")
    tensors = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(tensors | {"cls.seq_relationship.weight": matrix}, path)
    keras_bert.load(folder)
    assert "not applied" not in caplog.text
    safetensors.numpy.save_file(tensors | {"pre_classifier.weight": matrix}, path)
    keras_bert.load(folder)
    assert "not applied (pre_classifier)" in caplog.text
    safetensors.numpy.save_file(tensors | {"bert.pooler.dense.lora_A": matrix}, path)
    with pytest.raises(keras_bert.InputError, match="holds an adapter"):
        keras_bert.load(folder)


def test_a_bare_vocabulary_that_is_short_is_named_and_one_with_a_hole_refused(
    folders, tmp_path, caplog
):
    folder = shutil.copytree(folders(vocab_size=500), tmp_path / "model")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()
    read_checkpoint(folder)
    assert "but the model has embeddings for 500" in caplog.text
    content = (folder / "vocab.txt").read_bytes()
    (folder / "vocab.txt").write_bytes(content[:60] + bytes(20) + content[80:])
    with pytest.raises(keras_bert.InputError, match="NUL bytes"):
        read_checkpoint(folder)
