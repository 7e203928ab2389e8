"""The tokenizer in a dataset and in a SavedModel."""

import pytest
import tensorflow as tf

from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import ops as wordpiece_ops
from tests.text.peer_tokenizers import WITH_MARKERS
from tests.text.small_tokenizers import variant

TEXTS = ["A b ABC a-b [E1] covid", "a  film e\u0301 [MASK]"]

# Of tensorflow-text's ops, these are in the library that TF Serving links, `ops_lib`.
SERVED_TEXT_OPS = {
    "SentencepieceOp",
    "SentencepieceTokenizeWithOffsetsOp",
    "FastWordpieceTokenizeWithOffsets",
    "TFText>FastWordpieceTokenizeWithOffsets",
}


def everything(tokenizer, texts):
    ids = tokenizer(texts, texts)["token_ids"]
    return {
        "ids": ids,
        "decoded": tokenizer.decode(ids),
        "ends": tokenizer.encode_with_offsets(texts)[2].values,
        "masked": tokenizer.tokenize(texts, keep_mask=True).ids.values,
    }


@pytest.mark.parametrize(
    ("name", "is_used"),
    [
        ("markers", False),
        pytest.param("markers", True, marks=pytest.mark.slow),
        pytest.param("mmbert", True, marks=pytest.mark.slow),
        pytest.param("unigram, added", True, marks=pytest.mark.exhaustive),
        *(
            pytest.param(name, False, marks=pytest.mark.exhaustive)
            for name in ("modernbert", "bpe, added", "unigram, added", "albert", "mmbert")
        ),
    ],
)
def test_new_or_used_it_goes_into_a_saved_model_that_a_server_runs(
    name, is_used, tmp_path, monkeypatch
):
    vocabulary = WITH_MARKERS if name == "markers" else Vocabulary.from_files(variant(name))
    tokenizer = BertTokenizer(vocabulary)
    if is_used:
        monkeypatch.setattr(wordpiece_ops, "CHUNK_BYTES", 10)
        tokenizer.encode(TEXTS)
        everything(tokenizer, TEXTS)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def serve(texts):
        return everything(tokenizer, texts)

    tf.saved_model.save(tf.Module(), tmp_path, signatures=serve)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        stored = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        signature = stored.signature_def["serving_default"]
        outputs = {key: output.name for key, output in signature.outputs.items()}
        served = session.run(outputs, {signature.inputs["texts"].name: TEXTS})
    for key, expected in everything(tokenizer, TEXTS).items():
        assert served[key].tolist() == expected.numpy().tolist()

    ops = {op.name for op in stored.meta_info_def.stripped_op_list.op}
    foreign = {op for op in ops if "PyFunc" in op or not hasattr(tf.raw_ops, op)}
    assert foreign
    assert foreign <= SERVED_TEXT_OPS


@pytest.mark.parametrize("kind", ["roberta", "xlm-roberta"])
def test_it_runs_in_a_dataset(kind):
    tokenizer = BertTokenizer(Vocabulary.from_files(variant(kind)))
    dataset = tf.data.Dataset.from_tensor_slices(TEXTS).batch(1).map(tokenizer.encode)
    assert [batch.to_list()[0] for batch in dataset] == tokenizer.encode(TEXTS).to_list()
