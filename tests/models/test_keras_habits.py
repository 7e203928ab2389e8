"""What a Keras user does next works, or is refused in words that give the fix."""

import copy

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, log_softmax
from sklearn.metrics import roc_auc_score

import keras_bert
from keras_bert import InputError
from tests.support import NO_DROPOUT, TOKENS, random_inputs, tiny_model

INPUTS, CLASSES = random_inputs([6, 5, 4, 6]), np.array([0, 1, 2, 1])
TAGS = np.where(INPUTS["padding_mask"] * (np.arange(6) % 2), INPUTS["token_ids"] % 3, -100)
ONE_BLOCK = {"num_hidden_layers": 1, **NO_DROPOUT}


def small(task="classification", **changes):
    return tiny_model(task, **ONE_BLOCK | changes)


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def trains(model):
    return [weight.trainable for weight in model.weights]


def evaluated(model, targets, **options):
    model.compile(run_eagerly=True, **options)
    return model.evaluate(INPUTS, targets, verbose=0, return_dict=True)


def freeze_embeddings(model):
    model.encoder.embeddings.trainable = False


def freeze_all_but_a_block(model):
    model.encoder.trainable = False
    model.encoder.blocks[0].trainable = True


def freeze_a_weight_and_the_head(model):
    model.encoder.embeddings.tokens.trainable = model.head.trainable = False


@pytest.mark.parametrize(
    "freeze", [freeze_embeddings, freeze_all_but_a_block, freeze_a_weight_and_the_head]
)
def test_what_is_frozen_stays_frozen_in_a_file(tmp_path, freeze):
    model = small()
    freeze(model)
    loaded = reloaded(model, tmp_path)
    assert trains(loaded) == trains(model) != trains(small())
    assert len(loaded.trainable_weights) == len(model.trainable_weights)


def test_our_layers_in_a_model_of_ones_own_keep_their_changes(tmp_path):
    embed = keras_bert.layers.BertEmbeddings(len(TOKENS), 16, trainable=False)
    block, attend = (
        keras_bert.layers.TransformerBlock(2, 8),
        keras_bert.layers.MultiHeadAttention(2),
    )
    ids = keras.Input((None,), dtype="int32")
    model = keras.Model(ids, attend(block(embed(ids)), embed(ids)))
    expected = model(INPUTS["token_ids"])
    block.trainable = False
    attend.qkv.quantize("int8")
    attend.projection.enable_lora(2)
    loaded = reloaded(model, tmp_path)
    assert [weight.name for weight in loaded.trainable_weights] == [
        weight.name for weight in model.trainable_weights
    ]
    np.testing.assert_allclose(loaded(INPUTS["token_ids"]), expected, atol=0.05 * np.std(expected))


@pytest.mark.parametrize("model_type", ["bert", pytest.param("modernbert", marks=pytest.mark.slow)])
def test_lora_trains_alone_is_merged_into_a_folder_and_goes_on_from_a_file(tmp_path, model_type):
    model = small(model_type=model_type)
    before = model.encoder.to_checkpoint().tensors
    model.encoder.enable_lora(2)
    model.compile(keras.optimizers.Adam(0.05), run_eagerly=True)
    model.fit(INPUTS, CLASSES, epochs=2, verbose=0)
    model.save_pretrained(tmp_path / "folder", keras_bert.BertTokenizer(TOKENS))
    merged = keras_bert.BertClassifier.from_pretrained(tmp_path / "folder")
    np.testing.assert_allclose(merged(INPUTS), model(INPUTS), atol=1e-5)
    after = merged.encoder.to_checkpoint().tensors
    changed = {name.split(".")[-2] for name in after if (after[name] != before[name]).any()}
    assert changed in ({"query", "key", "value"}, {"Wqkv"})

    loaded = reloaded(model, tmp_path)
    np.testing.assert_allclose(loaded(INPUTS), model(INPUTS), atol=1e-5)
    loaded.compile("sgd", run_eagerly=True)  # With no momentum to move a dead factor.
    loaded.fit(INPUTS, CLASSES, verbose=0)
    assert np.any(loaded.encoder.blocks[0].layers_by_role()["qkv"].lora_update())


@pytest.mark.filterwarnings("ignore:Layer .* does not have a `quantize` method")
def test_a_quantised_model_comes_back_from_a_keras_file_and_is_refused_a_folder(tmp_path, capsys):
    model = small()
    exact = model(INPUTS)
    with pytest.raises(InputError, match=r'quantize\("int8"\)'):
        model.quantize("int4")
    model.quantize("int8")
    assert model.encoder.pooler.kernel.dtype == "int8"
    np.testing.assert_allclose(model(INPUTS), exact, atol=0.05)
    np.testing.assert_allclose(reloaded(model, tmp_path)(INPUTS), model(INPUTS), atol=1e-6)
    model.summary()
    assert "Total params" in capsys.readouterr().out
    with pytest.raises(InputError, match="save_pretrained before quantize"):
        model.save_pretrained(tmp_path / "folder", keras_bert.BertTokenizer(TOKENS))
    assert not (tmp_path / "folder").exists()


@pytest.mark.parametrize(
    "task",
    [
        "classification",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("multiple_choice", "embedding")),
    ],
)
def test_keras_exports_a_model_for_inputs_of_any_size(tmp_path, task):
    model = small(task)
    model.export(tmp_path, verbose=False)
    served = tf.saved_model.load(tmp_path)
    for inputs in (INPUTS, random_inputs([9, 2])):
        if task == "multiple_choice":
            inputs = {name: ids[None] for name, ids in inputs.items()}
        found, expected = (tf.nest.flatten(call(inputs))[0] for call in (served.serve, model))
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "targets"),
    [
        ("sparse_categorical_crossentropy", CLASSES),
        (keras.losses.sparse_categorical_crossentropy, CLASSES),
        ("crossentropy", CLASSES),
        ("categorical_crossentropy", np.eye(3)[CLASSES]),
    ],
)
def test_a_loss_by_name_reads_logits(loss, targets):
    model = small()
    expected = -log_softmax(model(INPUTS), axis=1)[range(4), CLASSES].mean()
    assert evaluated(model, targets, loss=loss)["loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", [keras.losses.SparseCategoricalCrossentropy(), "kl_divergence"])
def test_a_loss_on_probabilities_is_refused(loss):
    with pytest.raises(InputError, match="returns logits"):
        small().compile(loss=loss)


def test_multi_label_metrics_cut_logits_at_zero():
    model = keras_bert.BertClassifier(small("embedding"), ["x", "y"], problem_type="multi_label")
    targets, logits = np.array([[1.0, 1], [0, 1], [1, 1], [0, 0]]), model(INPUTS).numpy()
    model.head.dense.bias.assign(0.1 - np.median(logits, axis=0))  # Many lie from 0 to 0.5.
    logits = model(INPUTS).numpy()
    knowing = keras.metrics.Recall(thresholds=0, name="knowing")
    metrics = [
        "accuracy",
        keras.metrics.binary_accuracy,
        "recall",
        knowing,
        keras.metrics.AUC(9999, name="auc"),
    ]
    found = evaluated(model, targets, loss="binary_crossentropy", metrics=metrics)
    is_right = (logits > 0) == targets
    assert is_right.mean() != ((logits > 0.5) == targets).mean()
    assert found["accuracy"] == found["binary_accuracy"] == is_right.mean()
    assert found["recall"] == found["knowing"] == pytest.approx(is_right[targets == 1].mean())
    assert found["auc"] == pytest.approx(roc_auc_score(targets.ravel(), logits.ravel()))
    likelihood = expit(logits * (2 * targets - 1))
    assert found["loss"] == pytest.approx(-np.log(likelihood).mean(), abs=1e-5)


def test_a_taggers_named_loss_and_accuracy_leave_out_what_is_ignored():
    model, is_scored = small("tagging"), TAGS >= 0
    scores, tags = log_softmax(model(INPUTS), axis=-1)[is_scored], TAGS[is_scored]
    found = evaluated(model, TAGS, loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    assert found["loss"] == pytest.approx(-scores[range(len(tags)), tags].mean(), abs=1e-5)
    assert found["accuracy"] == pytest.approx((scores.argmax(axis=1) == tags).mean())


def test_training_goes_on_from_a_callbacks_file_as_if_unbroken(tmp_path):
    model, path = small("tagging"), tmp_path / "best.keras"
    freeze_embeddings(model)
    model.compile(keras.optimizers.Adam(0.01), metrics=["accuracy"])
    callbacks = [
        keras.callbacks.ModelCheckpoint(path),
        keras.callbacks.EarlyStopping("accuracy", patience=5),
        keras.callbacks.BackupAndRestore(tmp_path / "backup"),
    ]
    model.fit(INPUTS, TAGS, epochs=2, callbacks=callbacks, verbose=0)
    resumed = keras.saving.load_model(path)
    for one in (model, resumed):
        assert one.fit(INPUTS, TAGS, verbose=0).history.keys() == {"loss", "accuracy"}
    np.testing.assert_allclose(resumed(INPUTS), model(INPUTS), atol=1e-4)


def test_a_copy_and_a_clone_are_models_of_their_own():
    model = small()
    np.testing.assert_array_equal(copy.deepcopy(model)(INPUTS), model(INPUTS))
    clone = keras.models.clone_model(model)
    assert clone.encoder is not model.encoder
    assert clone.count_params() == model.count_params()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (INPUTS | {"attention_mask": INPUTS["padding_mask"]}, "attention_mask to padding_mask"),
        ({"input_ids": INPUTS["token_ids"]}, "Rename input_ids to token_ids"),
        (INPUTS | {"position_ids": INPUTS["segment_ids"]}, "Leave out position_ids"),
        (INPUTS["token_ids"][0], r"not \[batch, length\]"),
        (tf.constant(["good"]), "Tokenize the texts first"),
    ],
)
def test_an_input_that_would_not_be_read_is_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        small()(inputs)


def test_tf_data_trains_if_it_batches_first_and_says_so_if_not():
    model, tokenizer = small(), keras_bert.BertTokenizer(TOKENS)
    model.compile("sgd")
    rows = tf.data.Dataset.from_tensor_slices((["good film", "bad"], [0, 1]))

    def tokenized(text, label):
        return tokenizer(text, max_length=8, padding="max_length"), label

    with pytest.raises(InputError, match="batch the texts before you tokenize"):
        model.fit(rows.map(tokenized).batch(2), verbose=0, shuffle=False)
    history = model.fit(rows.batch(2).map(tokenized), epochs=3, verbose=0, shuffle=False).history
    assert history["loss"][-1] < history["loss"][0]


@keras.saving.register_keras_serializable("tests")
class Deeper(keras_bert.BertClassifier):
    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.extra = keras.layers.Dense(3, activation="softmax", name="extra")

    def call(self, inputs, training=None):
        return self.extra(super().call(inputs, training=training))


def test_a_subclasss_layer_is_kept_in_a_keras_file_and_refused_a_folder(tmp_path):
    model = Deeper(small("embedding"), ["a", "b", "c"])
    expected = -np.log(model(INPUTS).numpy()[range(4), CLASSES]).mean()
    found = evaluated(model, CLASSES, loss="sparse_categorical_crossentropy")
    assert found["loss"] == pytest.approx(expected, abs=1e-5)  # It returns probabilities.
    model.optimizer.build(model.trainable_weights)
    np.testing.assert_array_equal(reloaded(model, tmp_path)(INPUTS), model(INPUTS))
    with pytest.raises(InputError, match=r"extra/kernel of Deeper.*model\.keras"):
        model.save_pretrained(tmp_path / "folder", keras_bert.BertTokenizer(TOKENS))


def test_a_subclasss_own_call_is_refused_a_folder(tmp_path):
    class Cooled(keras_bert.BertClassifier):
        def call(self, inputs, training=None):
            return super().call(inputs, training=training) / 2

    with pytest.raises(InputError, match="Cooled has a `call` of its own"):
        Cooled(small("embedding"), ["a", "b"]).save_pretrained(tmp_path)


def test_a_classifier_needs_berts_pooler_and_says_so():
    with pytest.raises(InputError, match="pooler=True"):
        keras_bert.BertClassifier(keras_bert.BertEncoder(small().config, pooler=False), ["a", "b"])


def test_a_model_with_one_segment_type_takes_pairs():
    model = small(type_vocab_size=1)
    np.testing.assert_array_equal(
        model(INPUTS), model(INPUTS | {"segment_ids": 0 * INPUTS["segment_ids"]})
    )
