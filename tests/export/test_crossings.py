"""Every option that changes the graph, crossed with each task, family and export."""

import itertools
import json
import zipfile

import numpy as np
import pytest
import tokenizers
from ai_edge_litert.interpreter import Interpreter
from tensorflow.core.protobuf import saved_model_pb2

import keras_bert
from keras_bert import InputError
from tests import support
from tests.export.server_loader import ServedModel
from tests.text import small_tokenizers

# The stock server links TensorFlow's kernels and `@org_tensorflow_text//tensorflow_text:ops_lib`
# (SUPPORTED_TENSORFLOW_OPS in tensorflow/serving, tensorflow_serving/model_servers/BUILD). These
# text ops have been in that library since Serving 2.12.1.
TEXT_OPS = {
    "FastWordpieceTokenizeWithOffsets",
    "TFText>FastWordpieceTokenizeWithOffsets",
    "RegexSplitWithOffsets",
    "SentencepieceOp",
    "SentencepieceTokenizeOp",
    "SentencepieceTokenizeWithOffsetsOp",
}
PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


# The converter quantises only tensors of 1,024 values or more.
WIDE = {"hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.15}
# Each family's changes to the config, and its kind of tokenizer.
FAMILIES = {
    "bert": ({}, None),
    "distilbert": ({"model_type": "distilbert"}, None),
    "roberta": ({"model_type": "roberta", "type_vocab_size": 1}, "roberta"),
    "xlm-roberta": ({"model_type": "xlm-roberta", "type_vocab_size": 1}, "xlm-roberta"),
    "mpnet": ({"model_type": "mpnet"}, "mpnet"),
    "modernbert": ({"model_type": "modernbert", "local_attention": 4}, "modernbert"),
    "albert": ({"model_type": "albert", "embedding_size": 8}, "albert"),
    "electra": ({"model_type": "electra", "embedding_size": 8}, None),
    "deberta-v2": ({"model_type": "deberta-v2"}, "deberta-v3"),
}
# Settings, beside a shorter length and an added token, which every case has.
VARIANTS = {
    "pairs": ("classification", {"pairs": True, "confidence_threshold": 0.4}),
    "head_tail": ("classification", {"long_text": "head_tail", "problem_type": "multi_label"}),
    "windows": ("classification", {"long_text": "windows"}),
    "answers": ("question_answering", {"null_threshold": 0.0, "doc_stride": 5}),
    "tagging": ("tagging", {}),
    "choices": ("multiple_choice", {}),
    "masks": ("fill_mask", {}),
    "mean": ("embedding", {"long_text": "windows", "normalize": True, "truncate_dim": 8}),
    "max": ("embedding", {"long_text": "head_tail", "pooling": "max"}),
    "cls": ("embedding", {"pooling": "cls", "prompts": {"query": "where "}, "prompt": "query"}),
}
USUAL = {("roberta", "answers", "saved_model"), ("mpnet", "mean", "int8")}
FORMS = ("saved_model", "int8", "float32", "fixed_length")


def in_form(form):
    """The slow tests take every eighth crossing, so that each family and each variant has one.

    The other combinations are exhaustive.
    """
    cases = []
    for (row, family), (column, variant) in itertools.product(
        *map(enumerate, (FAMILIES, VARIANTS))
    ):
        turn, skipped = divmod(row + column, 8)
        has_its_turn = not skipped and FORMS[(turn + row) % len(FORMS)] == form
        mark = pytest.mark.slow if has_its_turn else pytest.mark.exhaustive
        marks = () if (family, variant, form) in USUAL else mark
        cases.append(pytest.param((family, variant), id=f"{family}-{variant}", marks=marks))
    return pytest.mark.parametrize("case", cases, indirect=True)


def tokenizer_with_an_added_token(kind, folder):
    if kind:
        small_tokenizers.write(kind, folder)
    else:
        keras_bert.BertTokenizer([*support.TOKENS, "[abstract]"]).save_pretrained(folder)
    vocabulary = keras_bert.BertTokenizer.from_pretrained(folder).vocabulary
    name, index = ("tokenizer.json", len(vocabulary)) if kind else ("tokenizer_config.json", -1)
    stored, token = json.loads((folder / name).read_text()), {"content": "[abstract]"}
    if kind:
        stored["added_tokens"].append(
            stored["added_tokens"][0] | token | {"id": index, "special": False}
        )
    else:
        stored["added_tokens_decoder"][len(support.TOKENS)] = token | {"special": False}
    (folder / name).write_text(json.dumps(stored))
    tokenizer = keras_bert.BertTokenizer.from_pretrained(folder, max_length=24)
    assert tokenizer.encode(["[abstract]"]).to_list() == [[tokenizer.vocab_size - 1]]
    return tokenizer


@pytest.fixture
def case(request, tmp_path_factory):
    """A model's folder, its pipeline, and arguments for `predict`."""
    (changes, kind), (task, settings) = FAMILIES[request.param[0]], VARIANTS[request.param[1]]
    tokenizer = tokenizer_with_an_added_token(kind, tmp_path_factory.mktemp("tokenizer"))
    model = support.tiny_model(task, vocab_size=tokenizer.vocab_size, **WIDE, **changes)
    model.settings = model.settings.replace(**settings)
    model.save_pretrained(folder := tmp_path_factory.mktemp("model"), tokenizer)
    arguments = [list(part) for part in support.requests(task)] * (1 + ("pairs" in settings))
    arguments[task == "question_answering"][-1] += " [abstract] <s> [SEP] naïve"
    return folder, keras_bert.load(folder), arguments


@pytest.fixture(scope="module")
def stock_ops():
    code = "import tensorflow as tf; print(*dir(tf.raw_ops))"
    return set(support.run_python("-c", code)[1].split()) - PYTHON_OPS | TEXT_OPS


@in_form("saved_model")
def test_the_server_gives_the_folders_answers_with_stock_ops(case, stock_ops, tmp_path):
    folder, pipeline, arguments = case
    keras_bert.export.to_saved_model(folder, tmp_path)
    served = ServedModel(tmp_path).predict(pipeline.to_tensors(*(*arguments, None)[:2]))
    support.assert_same_results(pipeline.to_results(served), pipeline.predict(*arguments))

    content = (tmp_path / "saved_model.pb").read_bytes()
    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for x in graph.library.function for node in x.node_def)]
    assert {node.op for node in nodes} <= stock_ops
    assert not any(node.attr["_XlaMustCompile"].b for node in nodes)


@in_form("int8")
def test_an_int8_file_is_quantised_close_and_has_a_tokenizer_for_apps(case, tmp_path):
    (folder, pipeline, _), path = case, tmp_path / "model.tflite"
    assert 0 < keras_bert.export.to_tflite(folder, path, quantize="int8").error < 0.1
    assert np.int8 in {tensor["dtype"] for tensor in Interpreter(str(path)).get_tensor_details()}
    assert b"Flex" not in path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        in_apps = tokenizers.Tokenizer.from_str(archive.read("tokenizer.json").decode())
    text = "The film [abstract] is in Paris."
    assert [in_apps.compile().encode(text).ids] == pipeline.tokenizer([text])[
        "token_ids"
    ].numpy().tolist()


def assert_a_file_gives_the_folders_answers(case, tmp_path, length):
    folder, _, arguments = case
    keras_bert.export.to_tflite(folder, tmp_path / "model.tflite", tflite_length=length)
    expected = keras_bert.load(folder, max_seq_length=length).predict(*arguments)
    found = keras_bert.load(tmp_path / "model.tflite").predict(*arguments)
    support.assert_same_results(found, expected)


@in_form("float32")
def test_a_float32_file_gives_the_folders_answers(case, tmp_path):
    assert_a_file_gives_the_folders_answers(case, tmp_path, None)


@in_form("fixed_length")
def test_a_file_of_fixed_length_gives_the_folders_answers(case, tmp_path):
    assert_a_file_gives_the_folders_answers(case, tmp_path, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "google"}, "roberta"),
        ({"format": "keras_hub"}, "roberta"),
        ({"format": "tflite", "mediapipe": True}, "only BERT's tokenizer.*roberta"),
    ],
)
def test_a_format_that_cant_hold_the_family_says_so(tmp_path, options, message):
    tokenizer = tokenizer_with_an_added_token("roberta", tmp_path)
    changes = FAMILIES["roberta"][0] | {"vocab_size": tokenizer.vocab_size}
    support.tiny_model("classification", **changes).save_pretrained(tmp_path / "model", tokenizer)
    with pytest.raises(InputError, match=message):
        keras_bert.export.run(model=tmp_path / "model", output=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
