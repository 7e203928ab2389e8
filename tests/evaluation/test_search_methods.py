"""Searches with stand-ins for the models, whose answers can be worked out by hand."""

import json
import math

import numpy as np
import pytest

from keras_bert import InputError
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection
from keras_bert.evaluation import retrieval
from keras_bert.evaluation.keywords import KeywordIndex
from keras_bert.evaluation.report import Report, make_report
from keras_bert.evaluation.reranking import Reranker, best_passages
from keras_bert.evaluation.retrieval import Search, Vectors, nearest
from keras_bert.task_specs import embedding
from keras_bert.training.hard_negatives import mine
from tests import support

TOPICS = support.GOOD + support.BAD + support.CITIES
FILLER = "It is a film. "  # Five tokens.


class Model:
    """Reads 32 tokens. As an embedder it counts topics, and as a reranker it finds shared ones."""

    max_length, source = 32, None

    def __init__(self, pipeline, labels=("score",)):
        self.settings = Settings(task="embedding", labels=labels)
        self.cutter, self.lite_tokenizer = pipeline.cutter, pipeline.lite_tokenizer
        self.pairs_read = []

    def embed(self, texts, *, prompt=None):
        rows = map(self.lite_tokenizer.encode, texts)
        topics = [support.TOKENS.index(topic) for topic in TOPICS]
        return np.float32([[*map(row[:30].count, topics), 0.1] for row in rows])

    def predict(self, queries, documents):
        self.pairs_read += zip(queries, documents, strict=True)
        shared = np.sum(self.embed(queries) * self.embed(documents), axis=1).tolist()
        if len(labels := self.settings.labels) == 1:
            return [{"score": x} for x in shared]
        odds = np.exp(np.float32(20) + np.float32(shared))  # Each probability rounds to 1.
        return [{"scores": {labels[0]: x / (1 + x), labels[1]: 1 / (1 + x)}} for x in odds]


@pytest.fixture
def model(pipelines):
    return Model(pipelines("embedding"))


def collection_of(queries, documents):
    """A query's document is the one with its id."""
    grades = {f"q{x}": {x: 1} for x in queries}
    rows = [(f"q{x}", x) for x in queries]
    return Collection("", {f"q{k}": x for k, x in queries.items()}, documents, grades, rows)


def long_documents():
    """Each names its topic only after the 32nd token. Eleven decoys come first in any tie."""
    documents = {x: f"{FILLER * 8}{x} <b>." for x in TOPICS} | {
        f"z{n}": "It is." for n in range(11)
    }
    return collection_of({x: f"where {x}?" for x in TOPICS}, documents)


def test_bm25_follows_lucenes_formula():
    scores = KeywordIndex(["Cats, a cat", "a dog", "", "a bird in it"]).scores("CAT unheard")
    idf, mean_length = math.log(1 + 3.5 / 1.5), (3 + 2 + 1 + 4) / 4
    expected = idf * 2 / (2 + 1.2 * (0.25 + 0.75 * 3 / mean_length))
    np.testing.assert_allclose(scores, [expected, 0, 0, 0], rtol=1e-6)
    assert KeywordIndex(["", "?"]).scores("").tolist() == [0, 0]


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("北京大学在哪里", "北京大学位于海淀区。", "京北的学校很大。"),
        ("배송은 언제", "배송이 늦어요", "송배 문의"),
        ("iPhone 価格", "新しいｉＰｈｏｎｅの価格", "phone の格"),
        ("किताब", "यह किताब है", "कि ता ब"),
    ],
)
def test_bm25_reads_other_scripts(query, right, wrong):
    scores = KeywordIndex([right, wrong, "other"]).scores(query)
    assert scores[0] > scores[1] >= scores[2] == 0


def test_a_document_scores_as_its_best_passage_across_blocks(monkeypatch):
    rng, sizes = np.random.default_rng(0), [1, 12, 2, 3, 1, 1, 9, 4]
    queries, vectors = (np.float32(rng.normal(size=(n, 4))) for n in (9, sum(sizes)))
    monkeypatch.setattr(retrieval, "_DOCUMENTS", 5)
    parts = np.split(queries @ vectors.T, np.cumsum(sizes)[:-1], axis=1)
    expected = np.argsort([-part.max(axis=1) for part in parts], axis=0).T[:, :6]
    assert np.array_equal(retrieval.nearest(queries, vectors, 6, "dot", sizes)[0], expected)


def test_fusion_adds_scores_on_a_common_scale():
    fused = retrieval.fuse({"a": 0.9, "b": 0.8, "c": 0.5}, {"b": 30, "d": 15, "a": 10}, {})
    assert list(fused) == ["b", "a", "d", "c"]
    assert fused == pytest.approx({"b": 1.75, "a": 1, "d": 0.25, "c": 0})
    assert list(retrieval.fuse({"a": 1}, {"z": 1}, {"m": 1})) == ["z", "m", "a"]  # As trec_eval.


def test_fusion_is_the_same_however_deep_a_reranker_looks():
    deep = {str(rank): 150.0 - rank for rank in range(150)}
    assert retrieval.fuse(deep) == retrieval.fuse(dict(list(deep.items())[:100]))


def test_a_report_shows_that_keywords_and_passages_beat_truncated_documents(model):
    results = embedding.dataset_of(long_documents()).evaluate(model)
    report = Report(json.loads(json.dumps(make_report(results, model="m"))))
    expected = {f"eval_ndcg_at_10{x}": 1 for x in ("_bm25", "_passages", "_hybrid_passages")}
    expected["eval_ndcg_at_10"] = 0
    assert {x: report[x] for x in expected} == {x: results.to_dict()[x] for x in expected}
    assert {x: report[x] for x in expected} == expected
    methods = report["search"]["methods"]
    assert methods["bm25"]["p_value"] == 2 / 2**9  # It wins all nine.
    assert [x["id"] for x in methods["embedder"]["misses"]] == [f"q{x}" for x in TOPICS]
    assert methods["hybrid_passages"]["misses"] == []
    for words in ("Deploy BM25", "behind keyword search", "9 of 20 documents exceed"):
        assert words in report.summary
    assert [x["score"] for x in report["search"]["passage_vectors"][:2]] == [1, 1]
    assert "By best passage, 1.00 becomes 1.00 as int8" in report.summary
    assert "The embedder misses 9 queries" in report.html
    assert "<b>." not in report.html


def test_the_cost_of_small_vectors_is_that_of_what_embed_returns(folders, tmp_path):
    import keras_bert
    from tests.promises.samples import SAMPLES, column

    rows = SAMPLES["retrieval"].rows(30)
    flags = {"init_checkpoint": folders(), "nested_dims": "8", "num_train_steps": 1}
    keras_bert.tasks.embedding.run(train_file=rows, output_dir=tmp_path / "out", **flags)
    report = keras_bert.tasks.evaluation.run(model=tmp_path / "out", eval_file=rows, output="")
    sizes = report["search"]["vectors"]
    assert [x["bytes"] for x in sizes] == [64, 16, 2, 32, 8, 1]
    models = {width: keras_bert.load(tmp_path / "out", truncate_dim=width) for width in (16, 8)}
    documents = sorted(column(rows, "positive"), reverse=True)  # As ties are broken.
    for size in sizes:
        embed = models[size["width"]].embed
        a, b = (embed(x, vector_type=size["type"]) for x in (column(rows, "query"), documents))
        if size["type"] == "binary":
            distances = np.bitwise_count(a[:, None] ^ b).sum(axis=-1)
        else:
            distances = -np.float64(a) @ (b / np.linalg.norm(b, axis=1, keepdims=True)).T
        order = np.argsort(distances, kind="stable").tolist()
        places = [documents.index(row["positive"]) for row in rows]
        ranks = np.array(list(map(list.index, order, places)))
        assert size["score"] == pytest.approx(np.mean((ranks < 10) / np.log2(ranks + 2)))


@pytest.mark.parametrize("labels", [("score",), ("relevant", "other")])
def test_a_reranker_reads_a_long_document_by_a_few_passages(pipelines, labels, caplog):
    model = Model(pipelines("embedding"), labels)
    search = Search(collection := long_documents(), None)
    reranker = Reranker(model, search, 20)
    found = [sorted(collection.documents, reverse=True)] * len(TOPICS)
    assert [ranking[0] for ranking in reranker.rerank(found)] == TOPICS
    assert "81 of 90 pairs are too long" in caplog.text  # The decoys are one text.
    assert max(len(model.lite_tokenizer.encode(a + b)) for a, b in model.pairs_read) <= 29
    model.pairs_read.clear()
    reranker.rerank(found)
    assert not model.pairs_read


@pytest.mark.parametrize("has_embedder", [False, True])
def test_training_takes_the_passage_that_a_search_finds(model, has_embedder):
    pairs = [("rome?", f"{FILLER * 9}In Rome. {FILLER * 9}"), ("rome?", "It is.")]
    [long], [short] = best_passages(
        model, pairs, Vectors(model) if has_embedder else None, 1
    ).values()
    assert ("Rome" in long, len(long) < 50, short) == (True, True, "It is.")


def test_two_outputs_whose_names_say_nothing_are_refused(pipelines):
    with pytest.raises(InputError, match="'cat' and 'dog'"):
        Reranker(Model(pipelines("embedding"), ("cat", "dog")), Search(long_documents(), None), 5)


def test_mining_skips_what_outranks_or_repeats_a_positive_and_reads_to_the_end(model, caplog):
    positive = "In Rome the film was very good, and it is new."
    documents = {
        "above": "Rome.",
        "positive": positive,
        "copy": f"{positive} Fine.",
        "late": f"{FILLER * 8}Rome is bad, poor and dull.",
        "unrelated": "Oslo.",
        "z": "It is.",
    }
    collection = collection_of({"positive": "where is Rome?"}, documents)
    assert mine(Search(collection, Vectors(model)), 1) == {"qpositive": ["late"]}
    assert "mining goes by the best passage" in caplog.text


@pytest.mark.parametrize("count", [9, 15, 31])
def test_equal_vectors_tie_wherever_they_lie(count):
    vectors = np.random.default_rng(0).normal(size=(count, 128)).astype(np.float32)
    indices, scores = nearest(vectors, np.vstack([vectors, vectors]), 2, "cosine")
    assert indices.tolist() == [[row, count + row] for row in range(count)]
    np.testing.assert_array_equal(scores[:, 0], scores[:, 1])


def test_an_empty_document_has_no_passage_to_be_found_by(model):
    documents = {"a": support.GOOD[0], "b": " ", "c": support.BAD[0]}
    [hits] = Search(collection_of({"a": "It is."}, documents), Vectors(model)).by_passages(2)
    assert set(hits) == {"a", "c"}
