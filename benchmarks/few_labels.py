"""Scores `keras_bert.train` on Banking77 wherever it leaves the encoder frozen, with three seeds.

    python -m benchmarks.few_labels DATA [PART ...]

A frozen encoder gives every run the same vectors, so each text's is computed once, and a model is
scored by its stored head on those. `keras-bert evaluate` gives the same figures, more slowly.
"""

import contextlib
import sys
import tempfile

import numpy as np
import pandas as pd
from scipy import special

import keras_bert
from keras_bert.auto.calibration import head_names
from keras_bert.auto.linear_probe import LinearHead
from keras_bert.auto.starting_model import embedder_of
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.pipelines.embedding import EmbeddingPipeline

SEEDS = (1, 2, 3)
DATA = sys.argv[1]
TEST, WHOLE = (pd.read_csv(f"{DATA}/banking77/{name}.csv") for name in ("test", "train"))
FEW = {count: pd.read_csv(f"{DATA}/banking77/train_{count}_shot.csv") for count in (5, 10)}
OFF_TOPIC = pd.read_csv(f"{DATA}/goemotions/test.csv").text[:500]


def embed_once(pipeline, texts, embed=EmbeddingPipeline.embed, known={}):  # noqa: B006
    own = known.setdefault(pipeline.model.config.model_type, {})
    if new := [text for text in dict.fromkeys(texts) if text not in own]:
        own.update(zip(new, embed(pipeline, new), strict=True))
    return np.array([own[text] for text in texts], np.float32).reshape(-1, pipeline.model.width)


def trained(rows, seed, **options):
    folder = tempfile.TemporaryDirectory()
    with contextlib.redirect_stdout(sys.stderr):
        return folder, keras_bert.train(rows, folder.name, random_seed=seed, **options).report


def scores(folder, test=TEST):
    model = read_checkpoint(folder.name)
    weight, bias = (model.tensors[name] for name in head_names(model))
    embedder, head = embedder_of(model), LinearHead(weight.T, bias)
    found, other = (
        special.softmax(head.logits(embedder.embed(x)), 1) for x in (test.text, OFF_TOPIC)
    )
    is_right = np.take(model.settings.labels, found.argmax(axis=1)) == test.category.to_numpy()
    confidence, threshold = found.max(axis=1), model.settings.confidence_threshold or 0
    gaps = np.bincount(np.minimum(confidence * 15, 14).astype(int), confidence - is_right)
    return {
        "accuracy": is_right.mean(),
        "calibration error": abs(gaps).sum() / len(found),
        "confident": np.mean(confidence >= threshold),
        "right of those": is_right[confidence >= threshold].mean(),
        "off-topic and confident": np.mean(other.max(axis=1) >= threshold),
    }


def ten(seed, **options):
    return scores(trained(FEW[10], seed, target_precision=0.95, **options)[0])


def quick(seed):
    return ten(seed, effort="quick")


def five(seed):
    return scores(trained(FEW[5], seed)[0])


def unlabelled(seed):
    return ten(seed, unlabelled_file=WHOLE[~WHOLE.text.str.lower().isin(FEW[10].text)][["text"]])


def new_category(seed):
    new = np.random.default_rng(seed).choice(sorted(set(TEST.category)))
    old_rows, old_test = (table[table.category != new] for table in (FEW[10], TEST))
    first, _ = trained(old_rows, seed)
    second, _ = trained(FEW[10], seed, init_checkpoint=first.name)
    return {
        "before": scores(first, old_test)["accuracy"],
        "after": scores(second, old_test)["accuracy"],
        "the new one": scores(second, TEST[TEST.category == new])["accuracy"],
    }


def swapped_labels(seed):
    """The suspects come from the frozen encoder at any effort."""
    rng, rows = np.random.default_rng(seed), WHOLE.copy()
    labels, ids = np.unique(rows.category, return_inverse=True)
    swapped = rng.choice(len(ids), len(ids) // 20, replace=False)
    ids[swapped] += rng.integers(1, len(labels), len(swapped))
    rows["category"] = labels[ids % len(labels)]
    suspects = trained(rows, seed, effort="quick")[1]["suspects"][: len(swapped)]
    return {"swapped, of as many suspects": np.isin([x["line"] for x in suspects], swapped).mean()}


if __name__ == "__main__":
    EmbeddingPipeline.embed = embed_once
    for part in (quick, ten, five, new_category, swapped_labels, unlabelled):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            runs = pd.DataFrame(map(part, SEEDS), SEEDS)
            runs.loc["mean"] = runs.mean()
            print(part.__name__, runs.round(4).to_string(), sep="\n", flush=True)
