import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints import trimming
from keras_bert.export.comparison import Sample
from keras_bert.export.options import ExportOptions
from tests import support
from tests.export.server_loader import ServedModel
from tests.text import small_tokenizers

TEXTS = ["The film is good in Paris.", "“Rome” was very dull?"]


@pytest.mark.parametrize("kind", small_tokenizers.KINDS)
def test_a_trimmed_vocabulary_cuts_its_texts_as_before_and_others_finer(kind, tmp_path):
    whole = keras_bert.BertTokenizer.from_pretrained(small_tokenizers.write(kind, tmp_path))
    ids = trimming.kept_ids(whole.vocabulary, set(whole.encode(TEXTS).values.numpy()), margin=0)
    stored = trimming.with_ids(whole.vocabulary, ids).to_files()
    smaller = keras_bert.BertTokenizer(type(whole.vocabulary).from_files(stored))
    assert smaller.vocab_size < whole.vocab_size
    assert (
        np.take(ids, smaller.encode(TEXTS).values).tolist()
        == whole.encode(TEXTS).values.numpy().tolist()
    )
    if whole.vocabulary.subwords:
        assert len(smaller.encode(" great")[0]) > len(whole.encode(" great")[0])
        assert smaller.decode(smaller.encode("great")).numpy() == [b"great"]


def test_a_trimmed_export_answers_alike_and_counts_what_it_touched(folders, pipelines, tmp_path):
    kept = support.write_csv(tmp_path / "kept.csv", ["text"], zip(TEXTS))
    check = support.write_csv(tmp_path / "check.csv", ["text"], zip([*TEXTS, "it is fine"]))
    path, options = tmp_path / "model.tflite", {"trim_vocabulary_to": kept, "trim_margin": 0}
    report = keras_bert.export.to_tflite(folders("tagging"), path, check_file=check, **options)
    assert report.recut == 1
    assert len(keras_bert.load(path).graph.vocabulary) < len(support.TOKENS) - 5
    support.assert_same_results(
        keras_bert.load(path).predict(TEXTS), pipelines("tagging").predict(TEXTS)
    )

    check = support.write_csv(tmp_path / "check.csv", ["text"], [["你好你好"]])
    for task, message in (
        ("tagging", r"100% .* \[UNK\]"),
        ("fill_mask", "would change its answers"),
    ):
        with pytest.raises(InputError, match=message):
            keras_bert.export.to_saved_model(
                folders(task), tmp_path / "out", check_file=check, **options
            )
        assert not (tmp_path / "out").exists()


def test_trimming_keeps_the_pieces_of_every_text_column(folders, pipelines, tmp_path):
    rows = [["where is rome", "it was fine"], ["dull film", "in oslo"]]
    path = support.write_csv(tmp_path / "pairs.csv", ["query", "document"], rows)
    options = {"format": "huggingface", "trim_vocabulary_to": path, "trim_margin": 0}
    keras_bert.export.run(model=folders(), output=tmp_path / "small", **options)
    texts, small = [*rows[0], *rows[1]], keras_bert.load(tmp_path / "small")
    assert len(small.graph.vocabulary) < len(support.TOKENS) - 5
    np.testing.assert_allclose(small.embed(texts), pipelines("embedding").embed(texts), atol=1e-5)


def test_the_check_of_an_embedder_reads_the_documents_too(pipelines, tmp_path):
    pairs = [{"query": "good", "document": "paris"}, {"query": "bad", "document": "rome"}]
    options = ExportOptions(model="m", output=tmp_path / "out", check_file=pairs)
    rows = Sample.read(pipelines("embedding"), options).rows
    assert rows == [("good",), ("bad",), ("paris",), ("rome",)]


def test_int8_gives_each_embedding_row_its_own_scale(tmp_path):
    model = support.tiny_model("classification", hidden_size=64)
    table = model.encoder.embeddings.tokens
    table.assign(table.numpy() * np.where(np.arange(len(support.TOKENS)) == 4, 1000, 1)[:, None])
    tokenizer, path = keras_bert.BertTokenizer(support.TOKENS), tmp_path / "model.tflite"
    assert (
        keras_bert.export.to_tflite(model, path, tokenizer=tokenizer, quantize="int8").error < 0.05
    )


@pytest.mark.parametrize(
    ("task", "dtype"),
    [
        ("embedding", "bfloat16"),
        pytest.param("embedding", "float16", marks=pytest.mark.exhaustive),
        *(
            pytest.param(x, y, marks=pytest.mark.exhaustive if (i + j) % 2 else pytest.mark.slow)
            for i, x in enumerate(support.HEADS)
            for j, y in enumerate(("float16", "bfloat16"))
        ),
    ],
)
def test_a_half_precision_saved_model_serves_float32_results(
    task, dtype, folders, pipelines, tmp_path
):
    report = keras_bert.export.to_saved_model(folders(task), tmp_path, quantize=dtype)
    assert 1e-5 < report.error < 0.1
    served = ServedModel(tmp_path).predict(pipelines(task).sample_inputs(TEXTS))
    assert {x.dtype.name for x in served.values()} <= {"float32", "int32", "object"}
