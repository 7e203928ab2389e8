import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file

import keras_bert
from keras_bert import BertClassifier, BertEncoder, InputError
from keras_bert.checkpoints.checkpoint import unnamed_head, unnamed_labels
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.heads import for_head
from tests.support import TOKENS, random_inputs, tiny_model, weights_of

INPUTS = random_inputs([6, 4])


@pytest.fixture
def copy_of(folders, tmp_path):
    """Copies a tiny model as a foreign folder, with edits to its config and its tensors."""

    def copy(task="classification", tensors=None, **config):
        folder = Path(shutil.copytree(folders(task), tmp_path / "copy"))
        stored = json.loads((folder / "config.json").read_text())
        del stored["keras_bert"]
        (folder / "config.json").write_text(json.dumps(stored | config))
        if tensors:
            save_file(tensors(weights_of(folder)), folder / "model.safetensors")
        return folder

    return copy


def without(part):
    return lambda tensors: {name: x for name, x in tensors.items() if part not in name}


def test_old_spellings_and_bfloat16_load(copy_of, folders):
    def respell(tensors):
        def old(name):
            name = name.replace("LayerNorm.weight", "LayerNorm.gamma").removeprefix("bert.")
            return name.replace("LayerNorm.bias", "LayerNorm.beta")

        return {old(name): x.astype(ml_dtypes.bfloat16) for name, x in tensors.items()}

    model = BertClassifier.from_pretrained(copy_of(tensors=respell))
    assert model.load_report.new == model.load_report.unused == ()
    expected = BertClassifier.from_pretrained(folders("classification"))(INPUTS)
    np.testing.assert_allclose(model(INPUTS), expected, atol=0.03)


def test_the_pooler_is_optional_and_reported(copy_of):
    report = BertEncoder.from_pretrained(copy_of(tensors=without("pooler"))).load_report
    assert report.new == ("bert.pooler.dense.weight", "bert.pooler.dense.bias")
    assert report.unused == ("classifier.bias", "classifier.weight")


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            {"tensors": without("1.attention.self.key.bias")},
            r"layer\.1\.attention\.self\.key\.bias",
        ),
        ({"tensors": without("")}, "no tensors"),
        ({"intermediate_size": 48}, r"intermediate\.dense\.weight.*32.*48"),
        ({"model_type": "gpt2"}, r"config\.json.*gpt2.*modernbert"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"vocab_size": 9}, rf"{len(TOKENS)} tokens.* 9"),
        ({"hidden_size": "big"}, r"config\.json.*hidden_size"),
        ({"keras_bert": {"format_version": 99}}, "version 99.*Upgrade"),
    ],
)
def test_a_faulty_folder_is_refused_by_name(copy_of, edits, message):
    with pytest.raises(InputError, match=message):
        BertEncoder.from_pretrained(copy_of(**edits))


def test_weights_that_are_not_whole_are_refused(copy_of):
    weights = copy_of() / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.safetensors is truncated"):
        BertEncoder.from_pretrained(weights.parent)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"model\.safetensors.*git lfs pull"):
        BertEncoder.from_pretrained(weights.parent)
    weights.rename(weights.with_name("flax_model.msgpack"))
    with pytest.raises(InputError, match=r"holds config\.json, flax_model\.msgpack.*safetensors"):
        BertEncoder.from_pretrained(weights.parent)


def test_a_mistyped_path_is_not_looked_up_on_the_hub(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        BertEncoder.from_pretrained(tmp_path / "nothing")


def test_labels_are_matched_by_name(folders):
    stored = BertClassifier.from_pretrained(folders("classification"))
    permuted = BertClassifier.from_pretrained(
        folders("classification"), labels=["maybe", "no", "yes"]
    )
    np.testing.assert_allclose(permuted(INPUTS), stored(INPUTS).numpy()[:, [2, 0, 1]], atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        (sorted(map(str, range(12))), [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]),
        (["10", "3"], [10, 3]),
        (["##3", "10", "3"], [5.5, 10, 3]),
        (["11", "12"], [11, 5.5]),  # A new label gets the mean.
        (sorted(map(str, range(1, 13))), [0, 9, 10, 11, 1, 2, 3, 4, 5, 6, 7, 8]),
        (sorted(unnamed_labels(12)), [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]),
        (list("abcdefghijkl"), list(range(12))),
    ],
)
@pytest.mark.parametrize("task", ["classification", "tagging", "a_task_from_outside"])
def test_a_head_without_names_keeps_each_number_on_its_row(folders, task, labels, rows):
    bias = f"{task}.bias" if "outside" in task else "classifier.bias"
    stored = read_checkpoint(folders()).replace(
        tensors={bias: np.arange(12.0)}, settings=unnamed_head(12, task)
    )
    matched = for_head(stored, task, tuple(labels))
    assert matched.tensors[bias].tolist() == rows
    assert list(matched.settings.labels) == labels


class Sorter(BertClassifier):
    task = "sorting"


def test_a_task_from_outside_survives_a_folder_with_its_labels(tmp_path):
    model = Sorter(tiny_model(), ["b", "a"], problem_type="multi_label")
    model.save_pretrained(tmp_path, keras_bert.BertTokenizer(TOKENS))
    again = Sorter.from_pretrained(tmp_path)
    assert again.settings == model.settings
    np.testing.assert_array_equal(again(INPUTS), model(INPUTS))
    assert "id2label" not in json.loads((tmp_path / "config.json").read_text())


@pytest.mark.parametrize(
    ("task", "labels"), [("classification", "abc"), ("tagging", ["O", "B-LOC", "I-LOC"])]
)
def test_a_head_for_other_labels_or_another_task_starts_afresh(folders, task, labels):
    model = BertClassifier.from_pretrained(folders(task), labels=list(labels))
    assert {"classifier.weight", "classifier.bias"} <= set(model.load_report.new)


@pytest.mark.parametrize("task", ["classification", "question_answering", "fill_mask"])
def test_a_head_that_was_never_trained_does_not_predict(folders, task):
    with pytest.raises(InputError, match="no trained head"):
        keras_bert.load(folders(), task=task)


@pytest.mark.parametrize(
    ("task", "name", "shape"),
    [
        ("classification", "output_weights", [3, 16]),
        ("question_answering", "cls/squad/output_weights", [2, 16]),
        ("fill_mask", "cls/predictions/transform/LayerNorm/gamma", [16]),
        ("embedding", "bert/encoder/layer_1/intermediate/dense/kernel", [16, 32]),
    ],
)
@pytest.mark.slow
def test_googles_format_has_its_names_and_comes_back_identical(
    folders, tmp_path, task, name, shape
):
    keras_bert.export.run(model=folders(task), output=tmp_path / "tf1", format="google")
    prefix = str(tmp_path / "tf1/bert_model.ckpt")
    assert dict(tf.train.list_variables(prefix))[name] == shape
    keras_bert.export.run(model=prefix, output=tmp_path / "back", format="huggingface")
    np.testing.assert_equal(weights_of(tmp_path / "back"), weights_of(folders(task)))
    assert (tmp_path / "back/config.json").read_text() == Path(
        folders(task), "config.json"
    ).read_text()


@pytest.mark.real_data
def test_a_real_tf1_checkpoint_gives_its_expected_outputs(real_data):
    expected = json.loads((real_data / "tf1/toy/expected.json").read_text())
    inputs = {name: np.array([expected[name]]) for name in ("token_ids", "segment_ids")}
    for name, output in BertEncoder.from_pretrained(real_data / "tf1/toy")(inputs).items():
        np.testing.assert_allclose(output[0], expected[name], atol=1e-4)
