import csv
import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_bert
from keras_bert import InputError, lite
from tests import support

SENTENCE = "The film is very good."  # Six tokens.
DOCUMENTS = [" ".join([SENTENCE] * 9), "", "  “你好” in Paris \n"]


@pytest.fixture(scope="module")
def embedder(pipelines):
    return pipelines("embedding")


@pytest.mark.parametrize(
    ("document", "length", "expected"),
    [
        (f"{SENTENCE} {SENTENCE} {SENTENCE}", 16, [f"{SENTENCE} {SENTENCE}", SENTENCE]),
        (f"{SENTENCE}\r\n\r\n{SENTENCE} {SENTENCE}", 16, [SENTENCE, f"{SENTENCE} {SENTENCE}"]),
        (f"Rome\n\n{SENTENCE} {SENTENCE}", 14, [f"Rome\n\n{SENTENCE}", SENTENCE]),
        (f"{SENTENCE} It is\nin Rome.", 12, [SENTENCE, "It is\nin Rome."]),
        (f"1. {SENTENCE}\n2. {SENTENCE}", 13, [f"1. {SENTENCE}", f"2. {SENTENCE}"]),
        *(
            (f"{SENTENCE}\n{number}{SENTENCE}", 13, [SENTENCE, f"{number}{SENTENCE}"])
            for number in (
                "2.\n",
                "# 2. ",
                "§ 4. ",
                "IV. ",
                "b. ",
                "A.1. ",
                "4.1\n\n",
                "Section 4.1. ",
            )
        ),
        (f"« {SENTENCE} » {SENTENCE}", 12, [f"« {SENTENCE} »", SENTENCE]),
        ("你好你好。你好你好。", 9, ["你好你好。", "你好你好。"]),
        ("in a films it", 5, ["in a", "films it"]),
        ("你好" * 4, 5, ["你好你", "好你好", "你好"]),
        ("x" * 300, 12, ["x" * 160, "x" * 140]),  # Over 100 letters are one unknown token.
        (" \n\u3000", 5, []),
    ],
)
def test_a_passage_ends_at_the_best_break_that_fits(embedder, document, length, expected):
    assert embedder.cutter(length, "").passages(document) == expected


@settings(deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from([*"x.。你 \n\t\u0301\ud800", "films", " " * 90, "b" * 120])),
    st.integers(3, 12),
)
def test_all_but_white_space_lies_in_one_passage_that_fits(embedder, pieces, length):
    passages = embedder.cutter(length, "").passages(document := "".join(pieces))
    assert "".join("".join(passages).split()) == "".join(document.split())
    assert all(passage == passage.strip() != "" for passage in passages)
    if passages:
        assert max(embedder.tokenizer.encode(passages).row_lengths()) <= length - 2


@pytest.mark.parametrize("default", [None, "query"])
def test_each_vector_is_that_of_its_characters_after_the_prompt(embedder, caplog, default):
    prompts = {"passage": "where is ", "query": "good "}
    settings = embedder.settings.replace(prompts=prompts, prompt=default)
    prompted = type(embedder)(embedder.vocabulary, settings, embedder.engine)
    found = prompted.embed_passages(DOCUMENTS)
    # Of 32 tokens, two are special and two the prompt's, which leaves room for four sentences.
    places = [(0, 0, 91), (0, 92, 183), (0, 184, 206), (2, 2, 15)]
    assert [(x["document"], x["start"], x["end"]) for x in found] == places
    expected = embedder.embed([f"where is {DOCUMENTS[n][start:end]}" for n, start, end in places])
    np.testing.assert_allclose([x["embedding"] for x in found], expected, atol=1e-5)
    assert caplog.messages == ["1 documents are empty, and have no passage."]


def test_smaller_vectors_keep_the_direction_or_the_signs(embedder):
    texts = ["good film", "in paris"]
    whole, small, bits = (
        embedder.embed(texts, vector_type=x) for x in ("float32", "int8", "binary")
    )
    assert (small.dtype, bits.dtype, bits.shape) == (np.int8, np.uint8, (2, 2))
    assert np.abs(small - 127 * whole / abs(whole).max(axis=1, keepdims=True)).max() <= 0.5
    assert np.array_equal(np.unpackbits(bits, axis=1), whole > 0)
    assert embedder.embed([], vector_type="binary").shape == (0, 2)


def test_what_cannot_be_done_gets_one_message(embedder, pipelines):
    for length in (33, 2, 9.5):
        with pytest.raises(InputError, match="from 3 to 32"):
            embedder.embed_passages(["a"], passage_length=length)
    with pytest.raises(InputError, match="float32, int8, binary"):
        embedder.embed_passages([], vector_type="int4")
    with pytest.raises(InputError, match="index 1 is None"):
        embedder.embed_passages(["a", None])
    with pytest.raises(InputError, match='task="embedding"'):
        pipelines("classification").embed_passages(["a"])


def test_a_tflite_file_gives_the_same_passages(embedder, folders, tmp_path):
    keras_bert.export.to_tflite(folders(), path := tmp_path / "model.tflite")
    for keywords in ({}, {"passage_length": 9, "vector_type": "binary"}):
        expected = embedder.embed_passages(DOCUMENTS, **keywords)
        for model in (pickle.loads(pickle.dumps(lite.load(path))), keras_bert.load(path)):
            support.assert_same_results(model.embed_passages(DOCUMENTS, **keywords), expected)


def test_predict_writes_passages_and_smaller_vectors(embedder, folders, tmp_path):
    table = support.write_csv(
        tmp_path / "in.csv", ["id", "text"], zip("abc", DOCUMENTS, strict=True)
    )

    def predict(name, **flags):
        flags |= {
            "model": folders(),
            "input_file": table,
            "id_column": "id",
            "output_file": tmp_path / name,
        }
        keras_bert.tasks.prediction.run(**flags)
        return tmp_path / name

    expected = embedder.embed_passages(DOCUMENTS, passage_length=14)
    lines = predict("a.jsonl", passages=True, passage_length=14).read_text().splitlines()
    with_ids = [{"id": "abc"[x["document"]]} | x for x in expected]
    support.assert_same_results(list(map(json.loads, lines)), with_ids)

    with predict("a.csv", passages=True).open(encoding="utf-8-sig") as file:
        header, *_, last = csv.reader(file)
    assert header[:6] == ["id", "text", "document", "start", "end", "embedding_0"]
    assert last[:5] == ["c", "“你好” in Paris", "2", "2", "15"]

    bits = np.load(predict("a.npy", vector_type="binary"))
    np.testing.assert_array_equal(
        bits, embedder.embed(DOCUMENTS, vector_type="binary"), strict=True
    )
    with pytest.raises(InputError, match="where each passage lies"):
        predict("b.npy", passages=True)


def test_a_typed_special_token_counts_as_the_text_that_the_model_reads(embedder):
    document = "the [SEP] film. " * 20
    passages = embedder.embed_passages([document], passage_length=16)
    ids = embedder.tokenizer.encode([document[x["start"] : x["end"]] for x in passages])
    assert 0 < max(map(len, ids.to_list())) <= 14


def test_joined_columns_each_keep_their_share_of_a_passage(folders, tmp_path):
    row = {"title": "a film", "body": "it is good. it was very dull."}
    flags = {"text_column": "title,body", "passages": True, "passage_length": 8}
    output = tmp_path / "out.csv"
    keras_bert.tasks.prediction.run(model=folders(), input_file=[row], output_file=output, **flags)
    found = [
        (x["title"], x["body"]) for x in csv.DictReader(output.read_text("utf-8-sig").splitlines())
    ]
    assert found == [("a film", ""), ("", "it is good."), ("", "it was very dull.")]


def test_prompts_that_no_role_finds_are_named(embedder, caplog):
    def passages(prompts):
        settings = embedder.settings.replace(prompts=prompts)
        return type(embedder)(embedder.vocabulary, settings, embedder.engine).embed_passages(
            ["good"]
        )

    assert passages({"search_document": "where "}) == passages({"document": "where "})
    assert "none is chosen" not in caplog.text
    assert passages({"index": "where "}) == passages(None)
    assert "one of: index" in caplog.text
