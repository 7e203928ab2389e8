"""sentence-transformers on a BEIR folder: its speed, and its score after its own trainer.

python -m benchmarks.peers.embedder DATA_DIR --epochs=2 [--bfloat16]
"""

import argparse
import functools
import itertools
import random
import tempfile
import types

import datasets
import pytrec_eval
import sentence_transformers as st
import torch
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

from benchmarks import workloads
from benchmarks.peers.training import time_steps

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


class _Ranking(torch.nn.Module):
    """Its loss, as a model of `transformers` gives one."""

    def __init__(self, model):
        super().__init__()
        self.loss = MultipleNegativesRankingLoss(model)

    def forward(self, **batch):
        towers = [{name: batch[f"{name}{side}"] for name in _INPUTS} for side in (0, 1)]
        return types.SimpleNamespace(loss=self.loss(towers, None))


def train(tick, model, data_dir, batch_size, steps, compiled=False):
    """A bare loop, which spares this side its trainer's own work."""
    model, pairs = st.SentenceTransformer(model), workloads.beir_pairs(data_dir)
    rng = random.Random(workloads.SEED)

    def batch():
        towers = [model.preprocess(x) for x in zip(*rng.sample(pairs, batch_size), strict=True)]
        return {f"{name}{side}": towers[side][name] for side in (0, 1) for name in _INPUTS}

    batches = (batch() for _ in itertools.count())
    time_steps(tick, _Ranking(model), batches, steps, lambda _: batch_size, compiled)


def embed(tick, model, batch_size, **work):
    encode = functools.partial(st.SentenceTransformer(model).encode, batch_size=batch_size)
    workloads.embed(tick, encode, **work)


def _fit(model, flags):
    pairs = [{"anchor": q, "positive": d} for q, d in workloads.beir_pairs(flags.data_dir)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = st.SentenceTransformerTrainingArguments(
            folder,
            num_train_epochs=flags.epochs,
            per_device_train_batch_size=32,
            learning_rate=flags.learning_rate,
            warmup_steps=0.1,
            batch_sampler="no_duplicates",
            bf16=flags.bfloat16,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
        )
        trainer = st.SentenceTransformerTrainer(
            model,
            arguments,
            datasets.Dataset.from_list(pairs),
            loss=MultipleNegativesRankingLoss(model),
        )
        trainer.train()
    trainer.accelerator.unwrap_model(model, keep_fp32_wrapper=False)


def _scores(model, data_dir):
    queries, documents = (
        workloads.beir_texts(f"{data_dir}/{x}.jsonl") for x in ("queries", "corpus")
    )
    grades = {}
    for query, document, grade in workloads.beir_judgements(data_dir, "test"):
        grades.setdefault(query, {})[document] = grade
    vectors = model.encode_document(list(documents.values()), batch_size=8)
    scores = model.similarity(model.encode_query([queries[query] for query in grades]), vectors)
    run = {
        query: dict(zip(documents, x, strict=True))
        for query, x in zip(grades, scores.tolist(), strict=True)
    }
    names = ("ndcg_cut_10", "recall_100")
    each = pytrec_eval.RelevanceEvaluator(grades, set(names)).evaluate(run).values()
    return {name: sum(one[name] for one in each) / len(each) for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=float, default=0)
    parser.add_argument("--learning_rate", type=float, default=1e-4)
    parser.add_argument("--bfloat16", action="store_true", help="In training.")
    flags = parser.parse_args()
    model = st.SentenceTransformer(flags.model, device="cpu")
    if flags.epochs:
        _fit(model, flags)
    print(_scores(model, flags.data_dir))


if __name__ == "__main__":
    main()
