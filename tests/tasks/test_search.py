import itertools
import json
import random
import subprocess

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import InputError
from keras_bert.data.batches import Examples
from keras_bert.evaluation import retrieval as search
from keras_bert.tasks import reranking
from keras_bert.tasks.options.training import RerankerOptions
from tests import support
from tests.released.write_samples import stopping_at

TOPICS = support.GOOD + support.BAD + support.CITIES
# A query names one topic, and its document the next: nothing but training links the two.
NEXT = dict(zip(TOPICS, [*TOPICS[1:], TOPICS[0]], strict=True))


def write_beir(folder, seed=0):
    rng = random.Random(seed)
    (folder / "qrels").mkdir(parents=True)
    corpus = [{"_id": x, "title": "film", "text": f"{NEXT[x]} {NEXT[x]} ."} for x in TOPICS]
    queries = [
        {"_id": f"{x}{n}", "text": support.sentence(rng, f"{x} ?", 2)}
        for x in TOPICS
        for n in range(22)
    ]
    for name, rows in (("corpus", corpus), ("queries", queries)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for split, numbers in (("train", range(20)), ("test", (20, 21))):
        lines = [f"{x}{n}\t{x}\t1\n" for x in TOPICS for n in numbers]
        (folder / f"qrels/{split}.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    return folder


@pytest.fixture
def options(folders, tmp_path):
    return {
        "init_checkpoint": folders(**support.NO_DROPOUT),
        "data_dir": write_beir(tmp_path / "beir"),
        "output_dir": tmp_path / "out",
        "learning_rate": 0.01,
    }


def test_an_embedder_learns_a_collection_with_prompts_and_short_vectors(options, tmp_path):
    extras = {"nested_dims": "8", "hard_negatives": 1, "query_prompt": "where "}
    metrics = keras_bert.tasks.embedding.run(
        **options | {"learning_rate": 0.003}, **extras, num_train_steps=150
    )
    assert metrics["eval_ndcg_at_10"] > 0.9
    assert metrics["eval_ndcg_at_10_dim_8"] > 0.85
    whole, cut = (keras_bert.load(tmp_path / "out", truncate_dim=x) for x in (None, 8))
    assert np.allclose(
        cut.embed(["good"], prompt="query"), whole.embed(["where good"])[:, :8], atol=1e-6
    )

    figures = keras_bert.tasks.evaluation.run(
        model=tmp_path / "out", eval_file=options["data_dir"], output=""
    )
    assert figures["eval_ndcg_at_10"] == pytest.approx(metrics["eval_ndcg_at_10"])


def test_bm25_gives_a_reranker_no_document_that_shares_no_word(folders, tmp_path):
    rows = [{"query": "good", "positive": "paris"}, {"query": "bad", "positive": "a bad film"}]
    flags = {"init_checkpoint": folders(), "output_dir": tmp_path / "out", "num_train_steps": 1}
    metrics = keras_bert.tasks.reranking.run(train_file=rows, eval_file=rows, **flags)
    assert metrics["eval_ndcg_at_10"] == metrics["eval_recall_at_100_before_reranking"] == 0.5


def test_a_reranker_lifts_an_embedders_results(options, folders, tmp_path):
    with open(options["data_dir"] / "corpus.jsonl", "a") as file:  # Documents that answer nothing.
        for first, second in itertools.product(support.FILLER, repeat=2):
            print(json.dumps({"_id": f"{first}-{second}", "text": f"{first} {second}"}), file=file)
    metrics = keras_bert.tasks.reranking.run(**options, retriever=folders(), num_train_steps=60)
    assert metrics["eval_ndcg_at_10"] > metrics["eval_ndcg_at_10_before_reranking"] + 0.2
    figures = keras_bert.tasks.evaluation.run(
        model=folders(),
        reranker=tmp_path / "out",
        eval_file=options["data_dir"],
        output=tmp_path / "a.html",
    )
    assert figures["eval_ndcg_at_10"] == pytest.approx(metrics["eval_ndcg_at_10"])
    assert "nDCG" in (tmp_path / "a.html").read_text()


def test_a_head_with_two_outputs_keeps_its_odds_and_a_worse_reranker_is_named(tmp_path, caplog):
    model = keras_bert.BertClassifier(support.tiny_model(), ["yes", "no"], pairs=True)
    model.save_pretrained(tmp_path / "two", keras_bert.BertTokenizer(support.TOKENS))
    rows = [{"query": f"{x} film", "positive": f"a {x} film"} for x in TOPICS]  # BM25 is right.
    flags = {"train_file": rows, "eval_file": rows, "learning_rate": 0, "num_train_steps": 1}
    metrics = keras_bert.tasks.reranking.run(
        init_checkpoint=tmp_path / "two", output_dir=tmp_path / "one", **flags
    )
    two, one = (keras_bert.load(tmp_path / x).predict(TOPICS, TOPICS[::-1]) for x in ("two", "one"))
    assert [x["score"] for x in one] == pytest.approx([x["scores"]["yes"] for x in two], abs=1e-5)
    assert f"falls from 1.000 to {metrics['eval_ndcg_at_10']:.3f}" in caplog.text


def test_scored_pairs_are_learnt_by_their_order(options):
    pairs = [
        {"text1": a, "text2": b, "score": 50.0 * (NEXT[a] == b) + 10 * (NEXT[b] == a)}
        for a in TOPICS
        for b in TOPICS
        if a < b
    ]
    del options["data_dir"]
    metrics = keras_bert.tasks.embedding.run(
        **options, train_file=pairs, eval_file=pairs, num_train_steps=80
    )
    assert metrics["eval_spearman"] > 0.7


def gradients_in(folder):
    """After one step with no clipping, Adam's mean is a tenth of the gradient."""
    reader = tf.train.load_checkpoint(f"{folder}/checkpoints/step-1")
    names = sorted(x for x in reader.get_variable_to_shape_map() if x.endswith("/adam_m"))
    return 10 * np.concatenate([reader.get_tensor(name).ravel() for name in names])


def test_long_texts_get_more_micro_batches_than_short_ones(options):
    command = reranking._Command(RerankerOptions(**options | {"train_batch_size": 8}))

    def micro_batches(length):
        tokens = np.ones((8, 5, length), np.int32)
        return command._micro_batches(Examples({"token_ids": tokens, "padding_mask": tokens}))

    assert [micro_batches(length) for length in (64, 512, 8192)] == [1, 5, 8]


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_negatives_span_the_whole_batch_however_it_is_split(options, tmp_path, replicas):
    options = {name: str(options[name]) for name in ("init_checkpoint", "data_dir")}
    options |= {"train_batch_size": 64, "num_train_steps": 1, "max_grad_norm": 0, "do_train": True}
    whole, split = (
        options | {"gradient_accumulation_steps": passes, "output_dir": str(tmp_path / name)}
        for name, passes in (("whole", 1), ("split", 4 if replicas == 1 else 1))
    )
    keras_bert.tasks.embedding.run(**whole)
    if replicas == 1:
        keras_bert.tasks.embedding.run(**split)
    else:
        support.on_logical_devices(replicas, [("embedding", split)])
    expected, found = (gradients_in(x["output_dir"]) for x in (whole, split))
    assert np.abs(expected).max() > 0.1
    assert np.abs(found - expected).max() < 1e-5


@pytest.mark.parametrize(
    ("task", "extras"),
    [
        ("embedding", {"nested_dims": "8", "hard_negatives": 1, "gradient_accumulation_steps": 2}),
        pytest.param("reranking", {}, marks=pytest.mark.slow),
    ],
)
def test_a_killed_run_resumes_to_the_same_weights(options, folders, tmp_path, task, extras):
    run = getattr(keras_bert.tasks, task).run
    options |= extras | {"init_checkpoint": folders(), "do_train": True}  # With dropout.
    options |= {"num_train_steps": 8, "save_checkpoints_steps": 3}
    run(**options | {"output_dir": tmp_path / "unbroken"})
    with stopping_at(3):
        run(**options)
    assert not (tmp_path / "out/model.safetensors").exists()
    run(**options)
    assert support.largest_difference(tmp_path / "out", tmp_path / "unbroken") == 0


def test_search_in_blocks_is_exact(monkeypatch):
    queries, documents = np.float32(np.random.default_rng(0).integers(3, size=(2, 50, 4)))
    monkeypatch.setattr(search, "_QUERIES", 7)
    monkeypatch.setattr(search, "_DOCUMENTS", 9)
    expected = np.argsort(-queries @ documents.T, kind="stable")[:, :12]
    assert np.array_equal(search.nearest(queries, documents, 12, "dot")[0], expected)


@pytest.mark.peer
def test_the_metrics_are_trec_evals_with_ties_and_grades(peer_python):
    rng, ids = random.Random(0), [f"d{index}" for index in range(300)]
    grades = {f"q{n}": {x: rng.randint(1, 3) for x in rng.sample(ids, 40)} for n in range(50)}
    scores = {query: {x: float(rng.randrange(20)) for x in ids} for query in grades}
    order = sorted(ids, reverse=True)  # As `Search` lists its documents.
    matrix = np.float32([[row[x] for x in order] for row in scores.values()])
    found, _ = search.nearest(np.eye(50, dtype="f"), matrix.T, 100, "dot")
    rankings = ([order[i] for i in row] for row in found)
    ours = [list(x.values()) for x in map(search.query_metrics, rankings, grades.values())]
    code = (
        "import json, sys, pytrec_eval; grades, scores = json.load(sys.stdin);"
        "names = {'ndcg_cut.10', 'recall.100', 'recip_rank'};"
        "json.dump(pytrec_eval.RelevanceEvaluator(grades, names).evaluate(scores), sys.stdout)"
    )
    output = subprocess.check_output(
        [peer_python, "-c", code], input=json.dumps([grades, scores]), text=True
    )
    theirs = [
        (x["ndcg_cut_10"], x["recip_rank"] * (x["recip_rank"] >= 0.1), x["recall_100"])
        for x in json.loads(output).values()
    ]
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


def test_faults_in_the_data_are_named_before_training(options, tmp_path, caplog):
    with open(options["data_dir"] / "qrels/train.tsv", "a") as file:
        file.write("good0\tnowhere\t1\nnobody\tgood\t1\n")
    with pytest.raises(InputError, match="nested_dims=99"):
        keras_bert.tasks.embedding.run(**options, nested_dims="99")
    assert "line 182" in caplog.text
    assert "line 183" in caplog.text
    del options["data_dir"]
    with pytest.raises(InputError, match="too few distinct positives"):
        keras_bert.tasks.embedding.run(
            **options, train_file=[{"query": x, "positive": "it"} for x in TOPICS]
        )
    with pytest.raises(InputError, match="no prompt named 'title'"):
        keras_bert.load(options["init_checkpoint"]).embed(["a"], prompt="title")
    assert not (tmp_path / "out").exists()
