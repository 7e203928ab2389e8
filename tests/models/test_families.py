"""What each family shares with BERT, and where it differs. No peer is needed."""

import copy
import dataclasses
import itertools
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import keras_bert
from keras_bert import BertConfig, InputError, families
from keras_bert.data.packing import Rows, pack
from keras_bert.layers.layout import BatchLayout, as_inputs
from keras_bert.models.with_head import ModelWithHead
from tests.family_models_side import DEBERTA_V3
from tests.models.test_encoder import loss_and_gradients
from tests.support import NO_DROPOUT, TASKS, TOKENS, random_inputs, tiny_model

# With a window this narrow, rows of over 8 tokens are cut into chunks.
MODERN = {"model_type": "modernbert", "local_attention": 4}
# Every family of the table, at its defaults but for these changes, and two variants.
CHANGES = {
    "roberta": {"type_vocab_size": 1},
    "modernbert": MODERN,
    "modernbert-mean": MODERN | {"classifier_pooling": "mean"},
    "albert": {"embedding_size": 8},
    "electra": {"embedding_size": 8, "summary_last_dropout": 0.0},
    "deberta-v2": {"position_buckets": 8},
}
FAMILIES = {x: {"model_type": x} | CHANGES.get(x, {}) for x in [*families.FAMILIES, *CHANGES]}
SOME = list(zip(FAMILIES, itertools.cycle(["tagging", "fill_mask", "classification"])))
ALL = [
    pytest.param(family, task, marks=() if (family, task) in SOME else pytest.mark.slow)
    for family in FAMILIES
    for task in TASKS
    # These two are RoBERTa under other names.
    if (family, task) in SOME or family not in ("xlm-roberta", "camembert")
]


def assert_same_outputs(found, expected):
    for one, other in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize(("family", "task"), ALL)
def test_a_packed_batch_gives_the_padded_batchs_loss_and_gradients(family, task):
    model = tiny_model(task, **FAMILIES[family], **NO_DROPOUT)
    inputs = random_inputs([11, 3, 4, 5, 9, 6])
    if task == "fill_mask":
        inputs["mask_positions"] = np.array([[1, 2]] * 6)
    layout = pack(inputs["padding_mask"], Rows(2, 21))
    padded, packed = (loss_and_gradients(model, x, True) for x in (inputs, inputs | layout))
    np.testing.assert_allclose(packed, padded, atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_unpadded_batch_gives_the_padded_batchs_vectors(family):
    encoder, inputs = tiny_model(**FAMILIES[family]), random_inputs([11, 3, 5])
    is_real = inputs["padding_mask"] > 0
    unpadded = inputs | {"real_tokens": np.flatnonzero(is_real).astype(np.int32)}
    assert_same_outputs(*(encoder(x)["sequence_output"][is_real] for x in (unpadded, inputs)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_lowest_layers_tensors_give_the_hidden_state_at_their_depth(family):
    encoder, inputs = tiny_model(**FAMILIES[family], num_hidden_layers=11), random_inputs([5])
    whole = encoder.to_checkpoint()
    lowest = whole.replace(
        config=dataclasses.replace(whole.config, num_hidden_layers=1),
        tensors=whole.config.family.lowest_layers(whole.tensors, 1),
    )
    student = keras_bert.BertEncoder.from_checkpoint(lowest)
    assert student.load_report.new == student.load_report.unused == ()
    state = encoder(inputs, return_hidden_states=True)["hidden_states"][1]
    expected = state if encoder.final_norm is None else encoder.final_norm(state)
    assert_same_outputs(student(inputs)["sequence_output"], expected)


@pytest.mark.parametrize(("family", "task"), ALL)
def test_a_model_comes_back_from_a_keras_file_and_from_a_folder(tmp_path, family, task):
    model, inputs = tiny_model(task, **FAMILIES[family]), random_inputs([11, 3])
    model.save(tmp_path / "model.keras")
    model.save_pretrained(tmp_path / "folder", keras_bert.BertTokenizer(TOKENS))
    assert_same_outputs(keras.saving.load_model(tmp_path / "model.keras")(inputs), model(inputs))
    assert_same_outputs(type(model).from_pretrained(tmp_path / "folder")(inputs), model(inputs))


class OwnTask(ModelWithHead):
    """A user's task. Its layers are Keras's own, and are built by their first call."""

    task = "own_task"

    def __init__(self, encoder, **kwargs):
        super().__init__(encoder, **kwargs)
        self.reader, self.head = keras.layers.GRU(5), keras.layers.Dense(2)

    def call(self, inputs, training=None):
        outputs = self.encoder(inputs, training=training)
        vectors = outputs.get("pooled_output", outputs["sequence_output"][:, 0])
        return self.head(vectors), self.reader(outputs["sequence_output"])


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
def test_a_users_own_task_comes_back_from_a_folder_with_all_its_layers(tmp_path, family):
    model, inputs = OwnTask(tiny_model(model_type=family)), random_inputs([6, 3])
    expected = model(inputs)
    model.save_pretrained(tmp_path, keras_bert.BertTokenizer(TOKENS))
    opened = OwnTask.from_pretrained(tmp_path)
    assert opened.load_report.new == opened.load_report.unused == ()
    assert_same_outputs(opened(inputs), expected)


@pytest.mark.parametrize("family", ["mpnet", "modernbert", "albert", "deberta-v2"])
def test_recomputed_activations_give_the_same_gradients(family):
    # Recomputing advances each seed by two draws, so a shared block's attention draws other masks.
    changes = {"attention_probs_dropout_prob": 0.0} if family == "albert" else {}
    plain, frugal = (tiny_model(**FAMILIES[family], **changes) for _ in range(2))
    frugal.recompute_activations = True
    found, expected = (loss_and_gradients(x, random_inputs([11, 4]), True) for x in (frugal, plain))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize("family", ["mpnet", "modernbert-mean", "deberta-v2"])
def test_half_precision_stays_finite_and_close_with_an_all_padding_row(family, dtype):
    inputs = random_inputs([11, 0])
    half, full = (
        tiny_model("classification", dtype=x, **FAMILIES[family]) for x in (dtype, "float32")
    )
    assert np.isfinite(loss_and_gradients(half, inputs, True)).all()
    np.testing.assert_allclose(half(inputs)[0], full(inputs)[0], atol=0.05)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert", "deberta-v2"])
def test_a_float32_graph_has_no_constant_that_overflows_float16(family):
    """A phone's GPU computes such a graph in float16, where 0 times an overflow is NaN."""
    model = tiny_model("question_answering", **FAMILIES[family])
    function = tf.function(lambda x: model(x), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([None, None], tf.int32)).graph
    constants = [x.outputs[0] for x in graph.get_operations() if x.type == "Const"]
    largest = max(abs(tf.get_static_value(x)).max() for x in constants if x.dtype.is_floating)
    assert 1e4 <= largest <= np.finfo(np.float16).max


OWN_BLOCKS = ("bert", "deberta-v2", "modernbert", "mpnet")  # The others compile BERT's arithmetic.


@pytest.mark.slow
@pytest.mark.parametrize(
    "family",
    [x if x in OWN_BLOCKS else pytest.param(x, marks=pytest.mark.exhaustive) for x in FAMILIES],
)
def test_fit_lowers_the_loss_under_xla(family):
    model = tiny_model("classification", **FAMILIES[family], **NO_DROPOUT)
    model.compile(keras.optimizers.SGD(0.02), jit_compile=True)
    history = model.fit(random_inputs([11, 5, 4]), np.arange(3), epochs=5, verbose=0).history
    assert history["loss"][-1] < history["loss"][0]


@pytest.mark.parametrize("family", ["roberta", "mpnet", "modernbert", "deberta-v2"])
def test_one_tflite_file_of_built_in_ops_takes_any_length(family):
    model = tiny_model("classification", **FAMILIES[family])
    specs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in random_inputs([1])}
    function = tf.function(lambda x: {"logits": model(x)}).get_concrete_function(specs)
    holder = tf.Module()
    holder.weights = [weight.value for weight in model.weights]
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], holder)
    runner = Interpreter(model_content=converter.convert()).get_signature_runner()
    for lengths in ([6], [29, 11], [8, 3], [9]):
        inputs = random_inputs(lengths)
        assert_same_outputs(runner(**inputs)["logits"], model(inputs))


@pytest.mark.parametrize("length", [1, 8, 9, 10, 31])
def test_chunks_give_what_the_whole_square_of_weights_gives(length):
    encoder, inputs = tiny_model(**MODERN), random_inputs([length, length // 2 + 1])
    whole = encoder(inputs, return_attention_scores=True)
    assert_same_outputs(encoder(inputs)["sequence_output"], whole["sequence_output"])
    distances = abs(np.arange(length)[:, None] - np.arange(length))
    is_global, is_local = (weights[0, 0] > 0 for weights in whole["attention_scores"])
    assert np.all(is_global)
    np.testing.assert_array_equal(is_local, distances <= 2)


def test_a_local_layers_largest_tensor_grows_with_the_length_and_not_its_square():
    block = tiny_model(**MODERN).blocks[1]

    def largest(length):
        layout = BatchLayout.of(as_inputs(tf.ones((1, length), "int32")))
        function = tf.function(lambda x: block(x, layout=layout))
        graph = function.get_concrete_function(tf.TensorSpec((length, 16))).graph
        return max(x.shape.num_elements() or 0 for op in graph.get_operations() for x in op.outputs)

    assert largest(8192) == 8 * largest(1024)


def test_next_sentence_is_off_in_a_family_without_it_and_refused_if_asked_for():
    model = tiny_model("fill_mask", model_type="roberta")
    assert model(random_inputs([4])).keys() == {"masked_lm_logits"}
    with pytest.raises(InputError, match="roberta has no next-sentence task"):
        keras_bert.BertPretrainer(model.encoder, next_sentence=True)


def test_an_untied_decoder_is_refused_for_masked_lm_alone():
    checkpoint = tiny_model("fill_mask", **MODERN).to_checkpoint()
    untied = checkpoint.replace(tensors={**checkpoint.tensors, "decoder.weight": np.ones((2, 2))})
    with pytest.raises(InputError, match="tie_word_embeddings"):
        keras_bert.BertPretrainer.from_checkpoint(untied)
    assert keras_bert.BertEncoder.from_checkpoint(untied).load_report.new == ()


def test_robertas_length_leaves_out_the_rows_up_to_its_padding():
    with pytest.raises(InputError, match=r"31.*30"):
        tiny_model(model_type="roberta")(random_inputs([31]))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "xlnet"}, "'xlnet'.*bert, distilbert, roberta.*modernbert"),
        ({"model_type": "roberta", "is_decoder": True}, "is_decoder"),
        ({"model_type": "xlm-roberta", "position_embedding_type": "rotary"}, "position_embedding"),
        ({"model_type": "mpnet", "relative_attention_num_buckets": 64}, "num_buckets"),
        (MODERN | {"mlp_bias": True}, "mlp_bias"),
        (MODERN | {"classifier_pooling": "max"}, "classifier_pooling"),
        (MODERN | {"layer_types": ["sliding_attention", "full_attention"]}, "layer_types"),
        (MODERN | {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling"),
        (MODERN | {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "yarn"),
        ({"model_type": "bert", "hidden_size": 24, "embedding_size": 8}, "embedding_size"),
        ({"model_type": "albert", "num_hidden_groups": 2}, "num_hidden_groups"),
        ({"model_type": "albert", "inner_group_num": 2}, "inner_group_num"),
        ({"model_type": "electra", "summary_type": "mean"}, "summary_type"),
        ({"model_type": "deberta-v2"}, "relative_attention is False"),  # transformers' default.
        (DEBERTA_V3 | {"conv_kernel_size": 3}, "conv_kernel_size"),
        (DEBERTA_V3 | {"pos_att_type": ["c2p"]}, "pos_att_type"),
        (DEBERTA_V3 | {"share_att_key": False}, "share_att_key"),
        (DEBERTA_V3 | {"position_biased_input": True}, "position_biased_input"),
        (DEBERTA_V3 | {"norm_rel_ebd": "none"}, "norm_rel_ebd"),
        (DEBERTA_V3 | {"type_vocab_size": 2}, "type_vocab_size"),
        (DEBERTA_V3 | {"attention_head_size": 32}, "attention_head_size"),
        (DEBERTA_V3 | {"embedding_size": 128}, "embedding_size"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused_by_its_key(keys, message):
    with pytest.raises(InputError, match=message):
        BertConfig.from_dict({"vocab_size": 9} | keys)


def test_a_field_of_another_family_is_refused():
    with pytest.raises(InputError, match="local_attention can't be set in bert"):
        BertConfig(local_attention=64)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_keeps_its_familys_fields_through_every_kind_of_copy(family):
    config = BertConfig(**FAMILIES[family])
    assert config.to_dict().items() >= CHANGES.get(family, {}).items()
    copies = copy.deepcopy(config), pickle.loads(pickle.dumps(config)), dataclasses.replace(config)
    assert {*copies, BertConfig.from_dict(config.to_dict())} == {config}


def test_both_spellings_of_modernberts_config_are_one_config():
    shared = {"model_type": "modernbert", "num_hidden_layers": 3}
    old = {"global_attn_every_n_layers": 2, "global_rope_theta": 5e4, "local_rope_theta": None}
    rotation = {"rope_type": "default", "rope_theta": 5e4}
    new = {
        "layer_types": ["full_attention", "sliding_attention", "full_attention"],
        "rope_parameters": {"full_attention": rotation, "sliding_attention": rotation},
    }
    config = BertConfig.from_dict(shared | new)
    assert config == BertConfig.from_dict(shared | old)
    assert (config.global_attn_every_n_layers, config.local_rope_theta) == (2, 5e4)
