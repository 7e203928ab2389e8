"""Expected vectors are worked out in NumPy, from the tokens' vectors."""

import json
import shutil

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

import keras_bert
from keras_bert import BertClassifier, BertEmbedder, BertEncoder, BertTokenizer, InputError
from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.layers import BertPooling
from tests.support import TOKENS, tiny_model

TEXTS = ["the film is very good", "bad"]
RNG = np.random.default_rng(0)
WEIGHT, BIAS = RNG.normal(0, 0.2, (8, 32)).astype("f"), RNG.normal(0, 0.2, 8).astype("f")
PROMPTS = {"query": "where ? ", "passage": "it "}
MODEL, OWN = "config_sentence_transformers.json", "sentence_bert_config.json"


def write_modules(folder, modules, **other_files):
    listed = [{"path": "", "type": "sentence_transformers.models.Transformer"}]
    for kind, config in modules.items():
        listed.append({"path": kind, "type": f"sentence_transformers.models.{kind}"})
        other_files[f"{kind}/config.json"] = config
        (folder / kind).mkdir(exist_ok=True)
    for name, value in {"modules.json": listed, **other_files}.items():
        (folder / name).write_text(json.dumps(value))
    if "Dense" in modules:
        save_file(
            {"linear.weight": WEIGHT, "linear.bias": BIAS}, folder / "Dense/model.safetensors"
        )
    return folder


@pytest.fixture
def plain(folders, tmp_path):
    return shutil.copytree(folders(), tmp_path / "model")


@pytest.fixture(scope="module")
def full(folders, tmp_path_factory):
    """A folder that has everything."""
    modules = {
        "Pooling": {"pooling_mode": ["mean", "lasttoken"], "include_prompt": False},
        "Dense": {"in_features": 32, "out_features": 8},
        "Normalize": {},
    }
    model = {"prompts": PROMPTS, "default_prompt_name": "query", "truncate_dim": 6}
    folder = shutil.copytree(folders(), tmp_path_factory.mktemp("full") / "model")
    return write_modules(folder, modules, **{MODEL: model, OWN: {"max_seq_length": 8}})


@pytest.fixture(scope="module")
def expected(folders):
    encoder, vectors = BertEncoder.from_pretrained(folders()), {}
    for name, prompt in PROMPTS.items():
        for text in TEXTS:
            inputs = BertTokenizer(TOKENS)([prompt + text], max_length=8)
            x = encoder(inputs)["sequence_output"].numpy()[0, : np.sum(inputs["padding_mask"])]
            x = np.tanh(WEIGHT @ np.r_[x[1 + len(prompt.split()) :].mean(0), x[-1]] + BIAS)
            vectors.setdefault(name, []).append((x / np.linalg.norm(x))[:6])
    return vectors


def assert_embeds(pipeline, expected):
    found = [result["embedding"] for result in pipeline.predict(TEXTS)]
    np.testing.assert_allclose(found, expected["query"], atol=1e-5)
    found = pipeline.embed(TEXTS, prompt="document")
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected["passage"], atol=1e-5)


def test_every_module_applies(full, expected):
    pipeline = keras_bert.load(full)
    assert_embeds(pipeline, expected)
    assert pipeline.embed([]).shape == (0, 6)
    with pytest.raises(InputError, match=r"no prompt named 'title'.*query, passage"):
        pipeline.embed(TEXTS, prompt="title")
    with pytest.raises(InputError, match="truncate_dim=9 is over the vector's width, 8"):
        keras_bert.load(full, truncate_dim=9)


@pytest.mark.parametrize("name", ["served", "model.tflite"])
def test_every_module_applies_in_an_export(full, expected, tmp_path, name):
    keras_bert.export.run(model=str(full), output=str(tmp_path / name))
    assert_embeds(keras_bert.load(tmp_path / name), expected)


@pytest.mark.parametrize("model_class", [BertEncoder, BertEmbedder])
def test_saving_again_keeps_every_module(full, tmp_path, model_class):
    model_class.from_pretrained(full).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["keras_bert"]  # Only what sentence-transformers reads is left.
    (tmp_path / "config.json").write_text(json.dumps(config))
    old, new = read_checkpoint(full), read_checkpoint(tmp_path)
    assert new.settings == old.settings
    np.testing.assert_equal(dict(new.tensors), dict(old.tensors))


def test_an_embedder_survives_a_keras_file(full, expected, tmp_path):
    BertEmbedder(BertEncoder.from_pretrained(full)).save(tmp_path / "model.keras")
    keras.saving.load_model(tmp_path / "model.keras").save_pretrained(tmp_path / "again")
    assert_embeds(keras_bert.load(tmp_path / "again"), expected)


@pytest.mark.parametrize(
    ("mode", "vector"),
    [
        ("max", [6]),
        ("mean_sqrt_len_tokens", [9 / 3**0.5]),
        ("weightedmean", [(1 + 2 * 6 + 3 * 2) / 6]),
        ("lasttoken+cls+mean", [2, 1, 3]),
    ],
)
def test_pooling_modes(mode, vector):
    x, mask = np.array([[[1.0], [6.0], [2.0], [9.0]]]), np.array([[1, 1, 1, 0]])
    np.testing.assert_allclose(BertPooling(mode)(x, mask=mask), [vector], rtol=1e-6)


def test_older_spellings_are_followed(plain):
    pooling = {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}
    own = {"sentence_distilbert_config.json": {"max_seq_length": 7, "do_lower_case": True}}
    model = {MODEL: {"similarity_fn_name": "dot"}}
    found = read_checkpoint(write_modules(plain, {"Pooling": pooling}, **own, **model)).settings
    assert (found.pooling, found.max_seq_length, found.similarity) == ("max+mean", 7, "dot")


@pytest.mark.parametrize(
    ("modules", "other_files", "message"),
    [
        ({"LSTM": {}}, {}, "Pooling, LSTM"),
        ({"Pooling": {"pooling_mode": "median"}}, {}, "median"),
        ({"Dense": {"use_residual": True}}, {}, "use_residual"),
        ({"Dense": {"activation_function": "my.Tanh"}}, {}, "my.Tanh"),
        ({"Normalize": {"module_input_name": "token_embeddings"}}, {}, "module_input_name"),
        ({}, {OWN: {"query_length": 4}}, "query_length"),
        ({}, {MODEL: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
        ({}, {MODEL: {"similarity_fn_name": "maxsim"}}, "maxsim"),
        ({}, {MODEL: {"prompts": PROMPTS, "default_prompt_name": "title"}}, "title"),
    ],
)
def test_what_is_not_followed_is_refused_by_name(plain, modules, other_files, message):
    with pytest.raises(InputError, match=message):
        keras_bert.load(write_modules(plain, {"Pooling": {}} | modules, **other_files))


@pytest.mark.parametrize(
    ("keys", "activation"),
    [
        ({"sentence_transformers": {"version": "4.0.1"}}, "sigmoid"),
        ({"sentence_transformers": {"activation_fn": "torch.nn.Sigmoid"}}, "sigmoid"),
        ({"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}, None),
    ],
)
def test_a_cross_encoder_keeps_its_activation_and_reads_pairs(tmp_path, keys, activation):
    BertClassifier(tiny_model(), ["LABEL_0"]).save_pretrained(tmp_path, BertTokenizer(TOKENS))
    config = json.loads((tmp_path / "config.json").read_text())
    del config["keras_bert"]
    (tmp_path / "config.json").write_text(json.dumps(config | keys))
    BertClassifier.from_pretrained(tmp_path).save_pretrained(tmp_path / "again")
    settings = read_checkpoint(tmp_path / "again").settings
    assert (settings.pairs, settings.score_activation) == (True, activation)
    stored = json.loads((tmp_path / "again/config.json").read_text())["sentence_transformers"]
    assert stored["activation_fn"].endswith("Sigmoid" if activation else "Identity")


def test_a_classifier_on_an_embedding_keeps_its_head_in_a_dense_module(folders, tmp_path):
    old = read_checkpoint(folders("classification"))
    changes = {"head_reads_embedding": True, "normalize": True, "max_seq_length": 9}
    old = old.replace(settings=old.settings.replace(**changes))
    huggingface.write(old, tmp_path)
    paths = [module["path"] for module in json.loads((tmp_path / "modules.json").read_text())]
    assert paths == ["", "1_Pooling", "2_Normalize", "3_Dense"]
    assert json.loads((tmp_path / "config.json").read_text())["architectures"] == ["BertModel"]
    new = read_checkpoint(tmp_path)
    assert new.settings == old.settings
    np.testing.assert_equal(dict(new.tensors), dict(old.tensors))


def test_such_a_classifier_names_its_labels_only_under_our_key(folders, tmp_path):
    old = read_checkpoint(folders("classification"))
    changes = {"head_reads_embedding": True, "max_seq_length": 9, "problem_type": "multi_label"}
    old = old.replace(settings=old.settings.replace(**changes))
    huggingface.write(old, tmp_path)
    huggingface.rewrite_settings(str(tmp_path), old.settings)
    config = json.loads((tmp_path / "config.json").read_text())
    assert not config.keys() & {"id2label", "label2id", "problem_type"}
    assert config["keras_bert"]["format_version"] == 3  # Release 1.1 would look for id2label.
    assert read_checkpoint(tmp_path).settings == old.settings

    labels, _ = (config["keras_bert"].pop(key) for key in ("labels", "problem_type"))
    config["keras_bert"]["format_version"] = 2
    config |= {"id2label": dict(enumerate(labels)), "problem_type": "multi_label_classification"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert read_checkpoint(tmp_path).settings == old.settings
