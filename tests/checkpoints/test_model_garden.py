"""Model Garden's TF2 checkpoints compute what its models did."""

import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.formats import read_checkpoint
from tests.checkpoints.samples.write_samples import INPUTS, SIZES
from tests.support import ROOT


@pytest.fixture
def folder(samples, tmp_path):
    return shutil.copytree(samples / "garden-encoder", tmp_path / "copy")


@pytest.mark.parametrize(
    "name", ["encoder", "encoder_v2", "relu", "pretrainer", "classifier", "classifier_own_pooler"]
)
def test_each_model(assert_as_recorded, name):
    assert_as_recorded(f"garden-{name}")


def test_a_config_is_followed_and_its_gelu_is_the_tanh_form(folder):
    stated = SIZES | {"hidden_act": "gelu", "hidden_dropout_prob": 0.3}
    (folder / "bert_config.json").write_text(json.dumps(stated))
    config = read_checkpoint(folder / "ckpt-1").config
    assert (config.hidden_act, config.hidden_dropout_prob) == ("gelu_new", 0.3)


def test_a_later_save_of_a_lower_step_is_named(folder, caplog):
    for path in list(folder.glob("ckpt-1.*")):
        shutil.copy(path, folder / path.name.replace("-1.", "-3000."))
    (folder / "checkpoint").write_text('model_checkpoint_path: "/moved/run/ckpt-1"\n')
    read_checkpoint(folder)
    assert f"step, ckpt-3000. TensorFlow would restore {folder}/ckpt-1." in caplog.text


@pytest.mark.parametrize("key", ["num_attention_heads", "num_hidden_layers", "intermediate_size"])
def test_a_config_that_the_tensors_do_not_fit_is_refused(folder, key):
    (folder / "bert_config.json").write_text(json.dumps(SIZES | {key: 1}))
    with pytest.raises(InputError, match=f"ckpt-1 have a {key} of {SIZES[key]}.* says 1"):
        read_checkpoint(folder)


def test_a_masked_lm_with_an_activation_of_its_own_is_not_answered_from(samples, tmp_path):
    folder = shutil.copytree(samples / "garden-pretrainer", tmp_path / "copy")
    stated = "task: {model: {%s encoder: {bert: {hidden_activation: relu}}}}"
    (folder / "params.yaml").write_text(stated % "mlm_activation: relu,")
    assert keras_bert.load(folder).task == "fill_mask"
    (folder / "params.yaml").write_text(stated % "")
    with pytest.raises(InputError, match="mlm_activation"):
        keras_bert.load(folder)
    assert not read_checkpoint(folder).count_outputs("fill_mask")
    assert keras_bert.load(folder, task="embedding").embed(["the ferry"]).any()


@pytest.mark.parametrize("change", ["activation: relu", "cls_token_idx: 1"])
def test_a_next_sentence_head_of_another_form_is_not_answered_from(samples, tmp_path, change):
    folder = shutil.copytree(samples / "garden-pretrainer", tmp_path / "copy")
    stated = "task: {model: {cls_heads: [{name: next_sentence, %s}], encoder: {bert: {}}}}"
    (folder / "params.yaml").write_text(stated % "activation: tanh")
    assert read_checkpoint(folder).count_outputs("fill_mask", "next_sentence") == 2
    (folder / "params.yaml").write_text(stated % change)
    checkpoint = read_checkpoint(folder)
    assert not (checkpoint.has_pooler)
    assert not (checkpoint.count_outputs("fill_mask", "next_sentence"))
    assert "next-sentence" in checkpoint.unread_head


def test_an_encoder_of_the_users_own_has_its_stated_activation_or_a_warning(folder, caplog):
    stated = "task: {model: {encoder: {type: any, any: {%s}}}}"
    (folder / "params.yaml").write_text(stated % "inner_activation: relu")
    assert (read_checkpoint(folder).config.hidden_act, "assumed" in caplog.text) == ("relu", False)
    (folder / "params.yaml").write_text(stated % "")
    read_checkpoint(folder)
    assert "the activation is GELU" in caplog.text


def test_two_files_that_disagree_on_the_activation_are_refused(samples, tmp_path):
    folder = shutil.copytree(samples / "garden-relu", tmp_path / "copy")
    (folder / "bert_config.json").write_text(json.dumps(SIZES | {"hidden_act": "gelu"}))
    with pytest.raises(InputError, match=r"activation gelu, and params\.yaml another"):
        read_checkpoint(folder)


def test_normalising_first_is_refused(folder):
    (folder / "params.yaml").write_text("task: {model: {encoder: {bert: {norm_first: true}}}}")
    with pytest.raises(InputError, match=r"params\.yaml sets norm_first"):
        read_checkpoint(folder)


def test_the_best_checkpoint_follows_the_experiment_above_it(samples, tmp_path, caplog):
    best = shutil.copytree(samples / "garden-relu", tmp_path / "best_ckpt")
    (best / "params.yaml").rename(tmp_path / "params.yaml")
    assert (read_checkpoint(best).config.hidden_act, "assumed" in caplog.text) == ("relu", False)
    (tmp_path / "params.yaml").write_text("another_tool: 1")
    assert read_checkpoint(best).config.hidden_act == "gelu_new"
    assert "the activation is GELU" in caplog.text


def test_the_settings_that_a_hub_encoder_overrules_are_not_trusted(folder, caplog):
    (folder / "params.yaml").write_text("task: {hub_module_url: old, model: {encoder: {bert: {}}}}")
    read_checkpoint(folder)
    assert "the activation is GELU" in caplog.text


def test_what_a_checkpoint_cannot_show_of_its_head_is_named(samples, caplog):
    read_checkpoint(samples / "garden-classifier_own_pooler")
    assert "the head reads a tanh pooler on the first token" in caplog.text


def test_an_unknown_head_is_not_dropped_in_silence(samples):
    with pytest.raises(InputError, match=r"head of its own \(predictions/transform/logits"):
        keras_bert.load(samples / "garden-tagger")
    assert keras_bert.load(samples / "garden-tagger", task="embedding").embed(["."]).shape == (1, 8)


def test_another_models_checkpoint_is_not_called_damaged(tmp_path):
    tf.train.Checkpoint(table=tf.Variable([[1.0]], name="table")).save(tmp_path / "ckpt")
    with pytest.raises(InputError, match=r"ckpt-1 is not a BERT.*lacks word_embeddings"):
        read_checkpoint(tmp_path)


def test_a_truncated_or_missing_data_file_is_named(folder):
    [data] = folder.glob("*.data-*")
    data.write_bytes(data.read_bytes()[:500])
    with pytest.raises(InputError, match="ckpt-1 is truncated"):
        read_checkpoint(folder)
    data.unlink()
    with pytest.raises(InputError, match=r"ckpt-1\.index lacks its \.data files"):
        read_checkpoint(folder)


@pytest.mark.parametrize(
    ("name", "key"), [("classifier", "logits"), ("encoder", "sequence_output")]
)
def test_the_manuals_comparison_passes_only_on_the_same_answers(samples, tmp_path, name, key):
    page, model = (ROOT / "docs/migrating.md").read_text(), samples / f"garden-{name}"
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], defined := {})
    output = np.array(json.loads((model / "expected.json").read_text())["outputs"][key][:1])

    def compare(output):
        np.savez(tmp_path / "old.npz", **{k: x[:1] for k, x in INPUTS.items()}, output=output)
        defined["compare"](model, ["the ferry"], ["left."], tmp_path / "old.npz")

    compare(output)
    with pytest.raises(AssertionError):
        compare(output + 1e-3)
