"""TF Hub's BERT SavedModels compute here what their graphs do."""

import re
import shutil
import struct

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.export.signatures import warn_of_missing_outputs


@pytest.fixture
def folder(samples, tmp_path):
    return shutil.copytree(samples / "tf_hub-encoder", tmp_path / "copy")


@pytest.mark.parametrize("name", ["encoder", "masked_lm", "relu"])
def test_each_model(assert_as_recorded, name):
    assert_as_recorded(f"tf_hub-{name}")


@pytest.mark.parametrize(("name", "token_id"), [("encoder", 5), ("masked_lm", 9)])
def test_the_vocabulary_has_the_stored_casing(samples, name, token_id, caplog):
    tokenizer = keras_bert.BertTokenizer.from_pretrained(samples / f"tf_hub-{name}")
    assert tokenizer.encode(["The"]).to_list() == [[token_id]]
    assert "preprocessing model gives some texts outside ASCII other ids" in caplog.text
    assert ("respells" in caplog.text) == tokenizer.vocabulary.lowercase


def test_load_tells_it_from_an_export_of_ours(folder):
    assert keras_bert.load(folder).embed(["the ferry"]).shape == (1, 8)


def test_a_saved_model_that_is_not_a_bert_is_named_as_such(tmp_path):
    module = tf.Module()
    module.table = tf.Variable([[1.0]], name="table")
    tf.saved_model.save(module, tmp_path)
    with pytest.raises(InputError, match=r"saved_model\.pb is not a BERT"):
        keras_bert.load(tmp_path)


def test_normalising_first_is_refused(folder):
    metadata = folder / "keras_metadata.pb"
    metadata.write_bytes(metadata.read_bytes().replace(b'm_first": false', b'm_first": true '))
    with pytest.raises(InputError, match="norm_first"):
        read_checkpoint(folder)


def test_layer_norms_epsilon_is_that_of_the_graph(folder):
    graph, (usual, other) = folder / "saved_model.pb", map(struct.Struct("<f").pack, (1e-12, 1e-6))
    assert read_checkpoint(folder).config.layer_norm_eps == 1e-12
    graph.write_bytes(graph.read_bytes().replace(usual, other))
    assert read_checkpoint(folder).config.layer_norm_eps == 1e-6


def test_an_encoder_that_kept_its_mlm_head_serves_the_encoders_outputs(samples, tmp_path):
    keras_bert.export.to_saved_model(
        samples / "tf_hub-masked_lm", tmp_path / "1", signature="tf_hub"
    )
    outputs = tf.saved_model.load(tmp_path / "1").signatures["serving_default"].structured_outputs
    assert outputs.keys() == {"sequence_output", "pooled_output", "default"}


def zero_the_segments(function):
    node = next(x for x in function.node_def if x.name.endswith("type_embeddings/Reshape"))
    function.node_def.add(name="zeros", op="ZerosLike", input=node.input[:1])
    node.input[0] = "zeros:y:0"


def return_the_first_layer(function):
    for tensor in function.ret.values():
        node = next(x for x in function.node_def if x.name == tensor.partition(":")[0])
        node.input[0] = re.sub(r"layer_\d+", "layer_0", node.input[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [(zero_the_segments, "changes its ids"), (return_the_first_layer, "output of layer 1 of")],
)
def test_an_encoder_that_is_wired_otherwise_is_refused(folder, change, message):
    graph = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    functions = graph.meta_graphs[0].graph_def.library.function
    change(next(x for x in functions if "_wrapped_model" in x.signature.name))
    (folder / "saved_model.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(InputError, match=message):
        keras_bert.load(folder)


@pytest.mark.parametrize(
    ("name", "message"),
    [("head-sigmoid", "ends in a sigmoid"), ("tf_hub-encoder", "encoder_outputs")],
)
def test_what_a_signature_lacks_of_the_old_model_is_named(samples, caplog, name, message):
    warn_of_missing_outputs(read_checkpoint(samples / name), "tf_hub")
    assert message in caplog.text


def test_a_truncated_graph_is_named(folder):
    graph = folder / "saved_model.pb"
    graph.write_bytes(graph.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"saved_model\.pb is truncated"):
        read_checkpoint(folder)


@pytest.mark.parametrize(
    ("name", "problem_type"), [("unnamed", "single_label"), ("sigmoid", "multi_label")]
)
def test_a_classifier_ends_as_its_graph_does(samples, assert_as_recorded, name, problem_type):
    assert_as_recorded(f"head-{name}")
    assert read_checkpoint(samples / f"head-{name}").settings.problem_type == problem_type


@pytest.mark.parametrize("task", [None, "classification"])
@pytest.mark.parametrize("name", ["relu", "second_token", "softplus"])
def test_a_head_that_computes_something_else_is_refused(samples, name, task):
    with pytest.raises(InputError, match="has a head that is not a tanh pooler"):
        keras_bert.load(samples / f"head-{name}", task=task)


@pytest.mark.parametrize("name", ["norm", "dense"])
def test_an_encoder_with_a_step_of_its_own_is_not_taken_for_the_bare_one(samples, name, caplog):
    with pytest.raises(InputError, match="of its own"):
        keras_bert.load(samples / f"own-{name}")
    assert keras_bert.load(samples / f"own-{name}", task="embedding").embed(["."]).shape == (1, 8)
    keras_bert.BertEncoder.from_pretrained(samples / f"own-{name}")
    assert caplog.text.count("Only its encoder is used") == 2
