import dataclasses
import io
import json
import re
import shutil

import keras_hub
import numpy as np
import pytest
import sentencepiece

import keras_bert
from keras_bert import BertClassifier, BertConfig, BertEncoder, BertTokenizer, InputError
from keras_bert.checkpoints import keras_hub as presets
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.io import files
from keras_bert.text.stored import read_vocabulary
from keras_bert.text.vocabulary import Vocabulary

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "ferry", "left", "##s", "cafe", "."]
TEXTS, PAIRS = ["The ferry left.", "Cafés"], ["The café", "left the ferrys."]
CONFIG = BertConfig(
    vocab_size=len(TOKENS),
    hidden_size=8,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=12,
    max_position_embeddings=16,
    hidden_act="gelu_new",
)


def scramble(model):
    """Gives biases and LayerNorm values of their own too, so that a mix-up shows."""
    random = np.random.default_rng(0)
    model.set_weights([random.normal(0, 0.7, weight.shape) for weight in model.weights])
    return model


def edit(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


def assert_same_tensors(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def largest_difference(backbone, encoder, inputs):
    is_real = np.asarray(inputs["padding_mask"], bool)
    theirs, ours = (np.asarray(x(inputs)["sequence_output"]) for x in (backbone, encoder))
    return np.abs(theirs - ours)[is_real].max()


def reported_difference(caplog):
    return float(re.search(r"by up to (\S+)\.", caplog.text)[1])


@pytest.fixture(scope="module")
def classifier():
    model = scramble(BertClassifier(BertEncoder(CONFIG), ["bug", "billing", "других"], pairs=True))
    model.encoder.vocabulary = Vocabulary.from_tokens(TOKENS, lowercase=True)
    model.settings = model.settings.replace(max_seq_length=12)
    return model


@pytest.fixture(scope="module")
def checkpoint(classifier):
    return classifier.to_checkpoint()


@pytest.fixture(scope="module")
def preset(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preset")
    presets.write(checkpoint, folder)
    return folder


@pytest.fixture
def copy(preset, tmp_path):
    return shutil.copytree(preset, tmp_path / "copy")


@pytest.fixture(scope="module")
def inputs(classifier):
    return BertTokenizer(classifier.vocabulary)(TEXTS, PAIRS, max_length=12, padding="max_length")


def test_out_and_back_in_changes_nothing_even_through_a_url(checkpoint, preset):
    files.copy(preset, "ram://presets/tickets")
    back = read_checkpoint("ram://presets/tickets")
    assert_same_tensors(back.tensors, checkpoint.tensors)
    assert back.config == CONFIG
    assert back.settings == checkpoint.settings
    assert back.vocabulary == checkpoint.vocabulary


def test_our_tokenizer_feeds_keras_hubs_backbone_which_agrees(classifier, preset, inputs):
    backbone = keras_hub.models.BertBackbone.from_preset(str(preset))
    assert largest_difference(backbone, classifier.encoder, inputs) < 1e-4


def test_keras_hubs_preprocessor_feeds_our_model_and_its_classifier_agrees(
    classifier, preset, inputs
):
    theirs = keras_hub.models.BertTextClassifier.from_preset(str(preset))
    their_inputs = theirs.preprocessor(x=(TEXTS, PAIRS))
    for name in inputs:
        np.testing.assert_array_equal(their_inputs[name], inputs[name])
    np.testing.assert_allclose(classifier(their_inputs), theirs(their_inputs), atol=1e-4)


def test_a_classifier_saved_by_keras_hub_predicts_the_same_here(tmp_path):
    tokenizer = keras_hub.models.BertTokenizer(TOKENS, lowercase=True)
    theirs = keras_hub.models.BertTextClassifier(
        keras_hub.models.BertBackbone(len(TOKENS), 1, 2, 8, 12, max_sequence_length=16),
        num_classes=2,
        preprocessor=keras_hub.models.BertTextClassifierPreprocessor(tokenizer, 10),
        activation="sigmoid",
    )
    scramble(theirs).save_to_preset(str(tmp_path))
    pipeline = keras_bert.load(tmp_path)
    scores = [[x["scores"]["LABEL_0"], x["scores"]["LABEL_1"]] for x in pipeline.predict(TEXTS)]
    np.testing.assert_allclose(scores, theirs(theirs.preprocessor(TEXTS)), atol=1e-4)
    assert pipeline.settings.max_seq_length == 10
    assert read_checkpoint(tmp_path).final_activation == "sigmoid"


def sentencepiece_model(**special_ids):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXTS + PAIRS),
        model_writer=(model := io.BytesIO()),
        vocab_size=30,
        hard_vocab_limit=False,
        minloglevel=2,
        **special_ids,
    )
    return model.getvalue()


def tokenizer_arguments(name):
    markers = {"bos_piece": "[CLS]", "eos_piece": "[SEP]", "pad_id": 0}
    if name == "Albert":
        ids = {"unk_id": 1, "bos_id": 2, "eos_id": 3, "control_symbols": "[MASK]"}
        return {"proto": sentencepiece_model(**markers, **ids)}
    if name == "DebertaV3":
        pieces = {"unk_id": 3, "unk_piece": "[UNK]", "pad_piece": "[PAD]"}
        return {"proto": sentencepiece_model(**markers, **pieces)}
    if name == "XLMRoberta":
        return {"proto": sentencepiece_model()}
    return {"vocabulary": TOKENS, "lowercase": True}


def their_parts(name, **changes):
    """Returns a tokenizer and a backbone of KerasHub's, for the classes that start with `name`."""
    tokenizer = getattr(keras_hub.models, f"{name}Tokenizer")(**tokenizer_arguments(name))
    sizes = {"num_layers": 2, "num_heads": 2, "hidden_dim": 8, "intermediate_dim": 12}
    backbone = getattr(keras_hub.models, f"{name}Backbone")(
        tokenizer.vocabulary_size(), **sizes, max_sequence_length=32, **changes
    )
    return tokenizer, backbone


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("DistilBert", {}),
        ("XLMRoberta", {}),
        ("Albert", {"embedding_dim": 4}),
        ("DebertaV3", {"bucket_size": 8}),
    ],
)
def test_each_familys_classifier_gives_the_same_ids_and_logits(tmp_path, name, changes):
    tokenizer, backbone = their_parts(name, **changes)
    preprocessor = getattr(keras_hub.models, f"{name}TextClassifierPreprocessor")(tokenizer, 32)
    theirs = getattr(keras_hub.models, f"{name}TextClassifier")(backbone, 3, preprocessor)
    scramble(theirs).save_to_preset(str(tmp_path))
    their_inputs = preprocessor(x=(TEXTS, PAIRS))
    inputs = BertTokenizer.from_pretrained(tmp_path)(
        TEXTS, PAIRS, max_length=32, padding="max_length"
    )
    np.testing.assert_array_equal(inputs["token_ids"], their_inputs["token_ids"])
    ours = keras_bert.load(tmp_path).model
    np.testing.assert_allclose(ours(inputs), theirs(their_inputs), rtol=0, atol=2e-5)


def test_robertas_classifier_gives_the_recorded_ids_and_logits(samples, assert_as_recorded):
    assert_as_recorded("preset-roberta")
    recorded = json.loads((samples / "preset-roberta/tokens.json").read_text())
    tokenizer = BertTokenizer.from_pretrained(samples / "preset-roberta")
    inputs = tokenizer(*recorded["texts"], max_length=32, padding="max_length")
    assert inputs["token_ids"].numpy().tolist() == recorded["token_ids"]


@pytest.mark.parametrize("embedding_dim", [4, 8])
def test_electras_backbone_gives_the_same_vectors(tmp_path, inputs, embedding_dim):
    tokenizer, backbone = their_parts("Electra", embedding_dim=embedding_dim)
    for part in (tokenizer, scramble(backbone)):
        part.save_to_preset(str(tmp_path))
    encoder = BertEncoder.from_pretrained(tmp_path)
    assert list(encoder.vocabulary.tokens) == TOKENS
    assert largest_difference(backbone, encoder, inputs) < 2e-5


def test_an_embedder_keeps_its_pooling_and_its_norm(tmp_path):
    tokenizer, backbone = their_parts("Bert")
    preprocessor = keras_hub.models.BertTextEmbedderPreprocessor(tokenizer, 10)
    theirs = keras_hub.models.BertTextEmbedder(backbone, preprocessor, pooling_mode="max")
    scramble(theirs).save_to_preset(str(tmp_path))
    vectors = keras_bert.load(tmp_path).embed(TEXTS)
    np.testing.assert_allclose(vectors, theirs(preprocessor(TEXTS)), rtol=0, atol=2e-5)


def test_a_classifier_of_another_width_is_refused_as_such(tmp_path):
    _, backbone = their_parts("DistilBert")
    keras_hub.models.DistilBertTextClassifier(backbone, 2, hidden_dim=5).save_to_preset(
        str(tmp_path)
    )
    with pytest.raises(InputError, match="hidden_dim is not its backbone's"):
        read_checkpoint(tmp_path).require_whole_model()


def test_what_a_preset_computes_and_we_do_not_is_named(tmp_path, caplog):
    tokenizer = keras_hub.models.BertTokenizer(
        TOKENS, lowercase=True, special_tokens_in_strings=True
    )
    keras_hub.models.BertTextClassifier(
        keras_hub.models.BertBackbone(len(TOKENS), 1, 2, 8, 12, max_sequence_length=16),
        num_classes=1,
        preprocessor=keras_hub.models.BertTextClassifierPreprocessor(tokenizer, 10, "waterfall"),
        activation="relu",
    ).save_to_preset(str(tmp_path))
    with pytest.raises(InputError, match="ends in relu"):
        keras_bert.load(tmp_path)
    assert "also respells ß" in caplog.text
    assert "waterfall" in caplog.text
    assert "special_tokens_in_strings" in caplog.text
    (tmp_path / "task.weights.h5").unlink()
    assert "lacks its task.weights.h5" in read_checkpoint(tmp_path).unread_head


def test_a_bare_backbone_is_read_with_the_tanh_gelu(tmp_path, inputs):
    backbone = scramble(keras_hub.models.BertBackbone(len(TOKENS), 1, 2, 8, 12))
    backbone.save_to_preset(str(tmp_path))
    encoder = BertEncoder.from_pretrained(tmp_path)
    assert (encoder.config.hidden_act, encoder.vocabulary) == ("gelu_new", None)
    assert largest_difference(backbone, encoder, inputs) < 1e-5


def test_a_tagger_loses_its_head_by_name_and_gains_no_pooler(checkpoint, tmp_path, caplog):
    tensors = {name: x for name, x in checkpoint.tensors.items() if "pooler" not in name}
    vocabulary = Vocabulary((*TOKENS[:-1], "A-1"), False, False, False, added_tokens=("A-1",))
    settings = Settings(task="tagging", labels=("O", "B-X", "I-X"))
    presets.write(
        dataclasses.replace(checkpoint, tensors=tensors, settings=settings, vocabulary=vocabulary),
        tmp_path,
    )
    for warning in ("classifier.bias, classifier.weight", "no pooler", "added tokens"):
        assert warning in caplog.text
    back = read_checkpoint(tmp_path)
    assert_same_tensors(back.tensors, {n: x for n, x in tensors.items() if n.startswith("bert.")})
    assert (back.task, back.vocabulary) == ("embedding", vocabulary)


@pytest.mark.parametrize("change", [{"hidden_act": "gelu"}, {"layer_norm_eps": 1e-3}])
def test_arithmetic_that_keras_hub_lacks_is_measured_and_kept(checkpoint, tmp_path, caplog, change):
    config = dataclasses.replace(CONFIG, **change)
    presets.write(dataclasses.replace(checkpoint, config=config), tmp_path)
    ours = BertEncoder.from_pretrained(tmp_path)
    assert ours.config == config
    theirs = keras_hub.models.BertTextClassifier.from_preset(str(tmp_path))
    probe = theirs.preprocessor(["The ferry left at 7, and nobody on the quay saw where it went."])
    measured = largest_difference(theirs.backbone, ours, probe)
    assert reported_difference(caplog) == pytest.approx(measured, rel=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"config": dataclasses.replace(CONFIG, hidden_act="relu")}, "activation relu"),
        ({"config": dataclasses.replace(CONFIG, intermediate_size=4)}, "intermediate.dense.weight"),
        ({"vocabulary": Vocabulary.from_tokens(TOKENS[:4])}, r"\[MASK\]"),
        ({"vocabulary": Vocabulary.from_tokens([*TOKENS[:6], "the"])}, "unique"),
    ],
)
def test_a_model_that_no_preset_can_hold_is_refused(checkpoint, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        presets.write(dataclasses.replace(checkpoint, **change), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("config.json", {"registered_name": "keras_hub>GPT2Backbone"}, "of GPT2Backbone"),
        ("config.json", {"config": []}, "damaged"),
        ("tokenizer.json", {"registered_name": "keras_hub>ByteTokenizer"}, "ByteTokenizer"),
        ("keras_bert.json", {"format_version": 2}, "version 2"),
    ],
)
def test_a_foreign_or_newer_preset_is_refused_by_name(copy, name, change, message):
    (copy / "metadata.json").write_text("{}")
    edit(copy / name, lambda stored: stored.update(change))
    with pytest.raises(InputError, match=message):
        read_checkpoint(copy)


def test_truncated_weights_are_reported(copy):
    weights = copy / "model.weights.h5"
    weights.write_bytes(weights.read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        read_checkpoint(copy)


def test_objects_that_a_preset_names_are_never_built(copy, checkpoint):
    unknown = {"module": "no_such_module", "class_name": "function", "config": "f"}
    (copy / "keras_bert.json").unlink()
    for name in ("config.json", "task.json", "tokenizer.json"):
        edit(copy / name, lambda stored: stored["config"].update(dtype=unknown, activation=unknown))
    assert_same_tensors(read_checkpoint(copy).tensors, checkpoint.tensors)


def test_our_labels_do_not_outlive_a_save_by_keras_hub(copy):
    edit(copy / "metadata.json", lambda stored: stored.update(date_saved="2099-01-01@00:00:00"))
    assert read_checkpoint(copy).settings.labels == ("LABEL_0", "LABEL_1", "LABEL_2")


def test_the_callers_casing_wins(preset):
    assert read_vocabulary(preset).lowercase
    assert not read_vocabulary(preset, lowercase=False).lowercase


@pytest.mark.hub
@pytest.mark.parametrize(("activation", "bound"), [("gelu_new", 1e-4), ("gelu", 1e-2)])
def test_keras_hub_agrees_on_real_weights_but_for_the_form_of_gelu(tmp_path, activation, bound):
    tiny = read_checkpoint("google/bert_uncased_L-2_H-128_A-2")
    tiny = dataclasses.replace(tiny, config=dataclasses.replace(tiny.config, hidden_act=activation))
    presets.write(tiny, tmp_path)
    encoder = {name: x for name, x in tiny.tensors.items() if name.startswith("bert.")}
    assert_same_tensors(read_checkpoint(tmp_path).tensors, encoder)
    backbone = keras_hub.models.BertBackbone.from_preset(str(tmp_path))
    inputs = BertTokenizer(tiny.vocabulary)(TEXTS, PAIRS)
    difference = largest_difference(backbone, BertEncoder.from_checkpoint(tiny), inputs)
    print(f"{activation}: {difference:.1e}")
    assert difference < bound
