"""`tf_model.h5` computes what the TensorFlow classes of `transformers` 4 did."""

import json
import shutil

import h5py
import keras
import numpy as np
import pytest
import safetensors.numpy

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints import tf_h5
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.families import FAMILIES
from tests.checkpoints.samples.write_samples import HEADS


@pytest.fixture
def weights(samples, tmp_path):
    return shutil.copytree(samples / "h5-bert-classification", tmp_path / "copy") / "tf_model.h5"


@pytest.mark.parametrize("task", HEADS)
@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - {"modernbert"}))  # It never had one.
def test_each_family_and_head(assert_as_recorded, family, task):
    assert_as_recorded(f"h5-{family}-{task}")


@pytest.mark.parametrize("name", ["h5-bert-pretraining", "h5-bert-sharded"])
def test_both_pretraining_heads_and_shards(assert_as_recorded, name):
    assert_as_recorded(name)


@pytest.mark.parametrize(
    ("family", "changes"), [("roberta", {"pad_token_id": 0}), ("deberta-v2", {"legacy": False})]
)
def test_a_key_that_those_classes_ignore_is_ignored(samples, assert_as_recorded, family, changes):
    copy = shutil.copytree(samples / f"h5-{family}-fill_mask", samples / f"changed-{family}")
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | changes))
    assert_as_recorded(copy.name)


def test_those_classes_also_wrote_safetensors(samples, assert_as_recorded):
    folder = shutil.copytree(samples / "h5-bert-classification", samples / "tf-safetensors")
    tensors = tf_h5.read_tensors(str(folder / "tf_model.h5"))
    (folder / "tf_model.h5").unlink()
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "tf"})
    assert_as_recorded(folder.name)


def test_load_takes_the_folder_or_the_file(weights):
    results = [keras_bert.load(x).predict(["the ferry left."]) for x in (weights, weights.parent)]
    assert results[0] == results[1]
    assert list(results[0][0]["scores"]) == ["LABEL_0", "LABEL_1", "LABEL_2"]


@pytest.mark.parametrize("kept", [0, 4, 5000, -1])
def test_a_truncated_file_is_named(weights, kept):
    weights.write_bytes(weights.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"tf_model\.h5 is truncated"):
        read_checkpoint(weights.parent)


def test_a_foreign_file_is_named_as_such(weights):
    other = weights.with_name("other.weights.h5")
    keras.Sequential([keras.Input([2]), keras.layers.Dense(2)]).save_weights(other)
    other.replace(weights)
    with pytest.raises(InputError, match=r"tf_model\.h5 is an HDF5 file, but not one of transf"):
        read_checkpoint(weights.parent)
    weights.write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"tf_model\.h5 is not an HDF5 file"):
        read_checkpoint(weights.parent)


@pytest.mark.parametrize("kind", ["external", "huge"])
def test_nothing_is_read_from_outside_the_file_or_allocated_beyond_its_size(weights, kind):
    np.ones(4, "f").tofile(outside := weights.with_name("outside"))
    storage = {"external": [(outside, 0, 16)]} if kind == "external" else {"chunks": True}
    with h5py.File(weights, "a") as file:
        file.create_dataset("a/b/c:0", [4 if kind == "external" else 2**40], "f", **storage)
    with pytest.raises(InputError, match="compressed or lie elsewhere"):
        read_checkpoint(weights.parent)


def test_a_folder_whose_two_files_are_different_models_is_not_read_in_silence(
    weights, samples, caplog
):
    folder = weights.parent
    tensors = {k: np.ascontiguousarray(x) for k, x in read_checkpoint(weights).tensors.items()}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    read_checkpoint(folder)
    assert "two different models" not in caplog.text
    tensors["classifier.bias"] = tensors["classifier.bias"] + 1e-3
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    read_checkpoint(folder)
    assert "two different models" in caplog.text

    (folder / "model.safetensors").unlink()
    shutil.copy(next(samples.glob("*/pytorch_model.bin")), folder)
    with pytest.raises(InputError, match=r"different models, pytorch_model\.bin and tf_model\.h5"):
        read_checkpoint(folder)
    assert read_checkpoint(weights).tensors.keys() == tensors.keys()
