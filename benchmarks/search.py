"""The figures of docs/embeddings.md: passages, BM25, fusion and rerankers.

python -m benchmarks.search DATA_DIR WORK_DIR STEP... [--peer_python=PATH]

WORK_DIR keeps the trained models and every vector, so a step repeats no earlier one's work. Times
are CPU seconds. Set OMP_NUM_THREADS=1 and TF_NUM_INTRAOP_THREADS=1 to compare them.
"""

import argparse
import collections
import dataclasses
import functools
import json
import pickle
import random
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import keras_bert
from keras_bert.data.collection import Collection
from keras_bert.data.readers.pairs import read_beir
from keras_bert.evaluation import intervals
from keras_bert.evaluation.reranking import Reranker
from keras_bert.evaluation.retrieval import Search, Vectors, fuse, score_rankings
from keras_bert.lite import passages
from keras_bert.pipelines.embedding import EmbeddingPipeline
from keras_bert.training import hard_negatives
from keras_bert.training.objectives.contrastive import Reranking

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TINY = "google/bert_uncased_L-2_H-128_A-2"

_PREDICT = """
import resource, sys, time, keras_bert
flags = dict(model=sys.argv[1], task="embedding", passages=True, overwrite=True)
keras_bert.tasks.prediction.run(text="Warm up.", output_file=sys.argv[3], **flags)
start = time.process_time()
keras_bert.tasks.prediction.run(input_file=sys.argv[2], output_file=sys.argv[3], **flags)
peak = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(f"{time.process_time() - start:.1f} s, {int(peak[0]) // 1024} MB")
"""


def keep_vectors(work):
    """Has every embedder read and write its vectors in a file. These models have no prompts."""
    embed = EmbeddingPipeline.embed

    def from_file(self, texts, *, prompt=None):
        path = work / f"{Path(self.source).name}.pickle"
        known = pickle.loads(path.read_bytes()) if path.exists() else {}
        if new := [text for text in texts if text not in known]:
            known |= zip(new, embed(self, new), strict=True)
            path.write_bytes(pickle.dumps(known))
        return np.array([known[text] for text in texts])

    EmbeddingPipeline.embed = from_file


def show(name, collection, found, reference=None):
    results = score_rankings(collection, found)
    low, high = results.main.interval()
    line = f"{name}: nDCG@10 {results.main.value:.4f} ({low:.3f} to {high:.3f})"
    line += f", MRR@10 {results.metrics['eval_mrr_at_10'].value:.4f}"
    line += f", all right first {np.mean(results.example_scores == 1):.1%}"
    if reference:
        line += f", p = {intervals.p_value(results.main, reference.main):.3f}"
    print(line, flush=True)
    return results


def squad_articles(path, paragraphs=1000, every=1):
    """A document is an article, or so many of its paragraphs. `every` thins the questions out."""
    queries, documents, grades = {}, {}, {}
    for article in json.loads(path.read_text())["data"]:
        for first in range(0, len(article["paragraphs"]), paragraphs):
            part = article["paragraphs"][first : first + paragraphs]
            name = f"{article['title']}{first}"
            documents[name] = "\n\n".join(paragraph["context"] for paragraph in part)
            for question in (x for paragraph in part for x in paragraph["qas"][::every]):
                queries[question["id"]], grades[question["id"]] = question["question"], {name: 1}
    return Collection(str(path), queries, documents, grades, [])


def scifact(flags, split):
    return read_beir(str(flags.data_dir / f"scifact/qrels/{split}.tsv"))


def _fuse_ranks(*searches):
    """Reciprocal rank fusion, with the usual constant."""
    totals = collections.Counter()
    for hits in searches:
        totals.update({name: 1 / (60 + rank) for rank, name in enumerate(hits, 1)})
    return dict(totals.most_common())


def passage_length(flags):
    collection = squad_articles(flags.data_dir / "squad/train-v1.1.part.json", 6, every=2)
    vectors = Vectors(keras_bert.load(EMBEDDER))
    keywords = Search(collection, None).by_keywords()
    show("BM25", collection, keywords)
    show("truncated", collection, Search(collection, vectors).by_vectors())
    for length in (64, 128, 256):
        with mock.patch.object(passages, "PASSAGE_LENGTH", length):
            found = Search(collection, vectors).by_passages()
        show(f"passages of {length}", collection, found)
        show("  fused", collection, map(fuse, found, keywords))
        show("  fused by reciprocal ranks", collection, map(_fuse_ranks, found, keywords))


def squad(flags):
    collection = squad_articles(flags.data_dir / "squad/dev-v1.1.json")
    search = Search(collection, Vectors(keras_bert.load(EMBEDDER)))
    bm25 = show("BM25", collection, keywords := search.by_keywords())
    show("truncated", collection, search.by_vectors(), bm25)
    show("passages", collection, found := search.by_passages(), bm25)
    show("fused", collection, map(fuse, found, keywords), bm25)


def bm25(flags):
    collection = scifact(flags, "test")
    show("BM25", collection, Search(collection, None).by_keywords())


def scale(flags):
    """Runs `predict --passages` with BERT-Tiny, beside which the cutting weighs the most."""
    text = (flags.data_dir / "wikitext-2/wiki.train.tokens").read_text()[:5_000_000]
    pieces = [text[start : start + 10_000] for start in range(0, len(text), 10_000)]
    source, output = flags.work_dir / "documents.jsonl", flags.work_dir / "passages.jsonl"
    for documents in (pieces[:50], pieces, [text]):
        source.write_text("".join(json.dumps({"text": x}) + "\n" for x in documents))
        cost = subprocess.check_output([sys.executable, "-c", _PREDICT, TINY, source, output])
        with output.open() as file:
            spans = [(x["document"], x["start"], x["end"]) for x in map(json.loads, file)]
        kept = "".join(documents[number][start:end] for number, start, end in spans)
        is_whole = "".join(kept.split()) == "".join("".join(documents).split())
        print(f"{len(documents)} documents, {len(spans)} passages: {cost.decode().strip()}", end="")
        print(f"; every character is in one: {is_whole}", flush=True)


def _trained_embedder(flags):
    if not ((folder := flags.work_dir / "embedder") / "model.safetensors").exists():
        data = {"data_dir": flags.data_dir / "scifact", "do_train": True}
        keras_bert.tasks.embedding.run(init_checkpoint=EMBEDDER, output_dir=folder, **data)
    return Vectors(keras_bert.load(folder))


def fusion(flags):
    collection = scifact(flags, "test")
    search = Search(collection, _trained_embedder(flags))
    alone = show("embedder", collection, found := search.by_vectors())
    show("fused", collection, map(fuse, found, search.by_keywords()), alone)
    for name in ("int8", "binary"):
        show(name, collection, search.by_vectors(vector_type=name), alone)


def _write_groups(path, collection):
    """Mines by BM25, as `run_reranker` does with no --retriever."""
    mined = hard_negatives.mine(Search(collection, None), 4)
    rows = dataclasses.replace(collection, mined=mined).text_rows()
    groups = ({"query": a, "positive": b, "negatives": others} for a, b, *others in rows)
    path.write_text("".join(json.dumps(group) + "\n" for group in groups))
    return path


@functools.cache
def _short_scifact(data_dir):
    """Splits the training queries. The first 80 words of each abstract keep the runs short."""
    whole = read_beir(str(data_dir / "scifact/qrels/train.tsv"))
    starts = {name: " ".join(text.split()[:80]) for name, text in whole.documents.items()}
    whole = dataclasses.replace(whole, documents=starts)
    queries = random.Random(0).sample(list(whole.queries), len(whole))
    held_out = Search(whole.of_queries(queries[:200]), None)
    return whole.of_queries(queries[200:]), held_out


def _show_held_out(flags, name, model):
    search = _short_scifact(flags.data_dir)[1]
    found = Reranker(keras_bert.load(model), search, 8).rerank(search.by_keywords())
    show(name, search.collection, found)


def _short_run(flags, name, **changes):
    groups = _write_groups(flags.work_dir / f"{name}.jsonl", _short_scifact(flags.data_dir)[0])
    start, ticks = time.process_time(), []
    keras_bert.tasks.reranking.run(
        **{"train_file": groups, "hard_negatives": 0, "init_checkpoint": RERANKER},
        **{"output_dir": flags.work_dir / name, "overwrite": True, "precision": "bfloat16"},
        num_train_steps=flags.steps,
        callback=lambda event: ticks.append((event["step"], time.process_time())),
        **changes,
    )
    steps, seconds = np.subtract(ticks[-1], ticks[0])
    print(f"{name}: {time.process_time() - start:.0f} s in all, {seconds / steps:.2f} s a step")
    _show_held_out(flags, name, flags.work_dir / name)


def defaults(flags):
    search = _short_scifact(flags.data_dir)[1]
    show("BM25", search.collection, search.by_keywords())
    _show_held_out(flags, "untrained", RERANKER)
    _short_run(flags, "defaults")


def peer(flags):
    """Trains on the groups that `defaults` wrote."""
    if not ((folder := flags.work_dir / "peer") / "model.safetensors").exists():
        arguments = [flags.work_dir / "defaults.jsonl", folder, str(flags.steps)]
        subprocess.check_call([flags.peer_python, "-m", "benchmarks.peers.reranker", *arguments])
    _show_held_out(flags, "CrossEncoderTrainer", folder)


def higher_learning_rate(flags):
    _short_run(flags, "higher_learning_rate", learning_rate=6e-5)


def softmax_alone(flags):
    with mock.patch.object(Reranking, "sigmoid_weight", 0):
        _short_run(flags, "softmax_alone")


def negatives_above_the_positive(flags):
    with mock.patch.object(hard_negatives, "_TRUSTED_RANKS", 0):
        _short_run(flags, "negatives_above_the_positive")


def _show_reranked(flags, name, model):
    collection = scifact(flags, "test")
    search = Search(collection, _trained_embedder(flags))
    fused = list(map(fuse, search.by_vectors(), search.by_keywords()))
    reranker = Reranker(keras_bert.load(model), search, flags.depth)
    show(name, collection, reranker.rerank(fused), score_rankings(collection, fused))
    scores = reranker.scores(fused)
    (flags.work_dir / f"{name}.json").write_text(json.dumps({"fused": fused, "scores": scores}))


def untrained_reranker(flags):
    _show_reranked(flags, "untrained", RERANKER)


def short_reranker(flags):
    """Scores the model that `defaults` trained."""
    _show_reranked(flags, "short", flags.work_dir / "defaults")


def trained_reranker(flags):
    data = {"data_dir": flags.data_dir / "scifact", "do_train": True}
    folder = flags.work_dir / "reranker"
    keras_bert.tasks.reranking.run(init_checkpoint=RERANKER, output_dir=folder, **data)
    _show_reranked(flags, "trained", folder)


STEPS = {
    step.__name__: step
    for step in (
        *(bm25, passage_length, squad, scale, fusion),
        *(defaults, peer, higher_learning_rate, softmax_alone, negatives_above_the_positive),
        *(untrained_reranker, short_reranker, trained_reranker),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("names", nargs="+", choices=STEPS)
    parser.add_argument("--peer_python", help="The peers' interpreter, for `peer`.")
    parser.add_argument("--steps", type=int, default=40, help="Of a short training run.")
    parser.add_argument("--depth", type=int, default=10, help="Test results to rerank.")
    flags = parser.parse_args()
    flags.work_dir.mkdir(parents=True, exist_ok=True)
    keep_vectors(flags.work_dir)
    for name in flags.names:
        print(f"# {name}, from {time.process_time():.0f} s", flush=True)
        STEPS[name](flags)


if __name__ == "__main__":
    main()
