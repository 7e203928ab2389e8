"""Drift monitoring: a classifier's answers to unlabelled texts, beside those at training time."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import figures, intervals
from keras_bert.evaluation.classification import marks
from keras_bert.evaluation.figures import Figure
from keras_bert.evaluation.results import Answer

Embed = Callable[[list[str]], np.ndarray]

_MOST_GROUPED, _MOST_TOPICS, _EXAMPLES, _KEYWORDS = 2000, 8, 8, 4


def shares(
    answers: Sequence[Answer], in_scope: np.ndarray | None, confident: np.ndarray | None
) -> Figure:
    """Sums answers up, with no text. The labels are counted among the texts that are in scope."""
    kept = [x for row, x in enumerate(answers) if in_scope is None or in_scope[row]]
    counts = Counter(label for x in kept for label in (x if isinstance(x, tuple) else (x,)))
    return {
        "rows": len(answers),
        "in_scope": None if in_scope is None else float(in_scope.mean()),
        "confident": None if confident is None else float(confident.mean()),
        "labels": {label: count / len(kept) for label, count in counts.items()},
    }


def shares_of(results: Sequence[Mapping[str, Any]]) -> Figure:
    """Takes what a classifier's `predict` returns."""
    answers = [x["label"] if "label" in x else tuple(x["labels"]) for x in results]
    return shares(answers, marks(results, "in_scope"), marks(results, "confident"))


def shares_in_report(report: Mapping[str, Any]) -> Figure:
    """For a model that stores none: those of its held-out rows, or else of its tested ones."""
    if held_out := report.get("held_out_shares"):
        return dict(held_out)
    rows = report["eval_examples"]
    return {
        "source": report["source"],
        "rows": rows,
        "in_scope": None,
        "confident": report["confident"] and report["confident"]["coverage"],
        "labels": {x["label"]: x["answered"] / rows for x in report["classes"]},
    }


def drift(now: Figure, before: Figure | None, labels: Sequence[str]) -> Figure:
    """Compares two results of `shares`."""
    sides = [now, before] if before else [now]
    rows = [x["rows"] for x in sides]
    kept = [round(x["rows"] * (1 if x["in_scope"] is None else x["in_scope"])) for x in sides]
    mix = [
        {"label": label} | _compared([x["labels"].get(label, 0.0) for x in sides], kept)
        for label in labels
    ]
    if before:  # Among many labels, some would differ by luck.
        adjusted = stats.false_discovery_control([x["p_value"] for x in mix]).tolist()
        mix = [x | {"p_value": p_value} for x, p_value in zip(mix, adjusted, strict=True)]
    return {
        "rows_at_training": before and before["rows"],
        "source_at_training": before and before.get("source"),
        "labels": sorted(mix, key=lambda x: -abs(x["share"] - (x["at_training"] or 0))),
        **{
            name: None if now[name] is None else _compared([x[name] for x in sides], rows)
            for name in ("in_scope", "confident")
        },
    }


def _compared(values: Sequence[Any], rows: Sequence[int]) -> Figure:
    """Takes a share now and perhaps at training time, and tests the gap by Fisher's exact test."""
    share, earlier, p_value = values[0], next(iter(values[1:]), None), None
    if earlier is not None:
        counts = [[round(x * n), n - round(x * n)] for x, n in zip(values, rows, strict=True)]
        p_value = float(stats.fisher_exact(counts).pvalue)
    interval = list(map(float, intervals.wilson(share, max(rows[0], 1))))
    return {"share": share, "interval": interval, "at_training": earlier, "p_value": p_value}


def topics(rows: Sequence[Example], embed: Embed | None) -> list[Figure]:
    """Groups texts by k-means, the largest group first. Without `embed`, it goes by their spelling.

    Of very many distinct texts, a sample is grouped and the counts scaled.
    """
    joined = [f"{row.text} {row.text_pair or ''}".strip() for row in rows]
    counts, row_of = Counter(joined), dict(zip(joined, rows, strict=True))
    if not (distinct := [text for text in counts if text]):
        return []
    texts = distinct[:: math.ceil(len(distinct) / _MOST_GROUPED)]
    weights = np.array([counts[text] for text in texts], float)
    weights *= sum(counts[text] for text in distinct) / weights.sum()
    spelling = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    vectors = embed(texts) if embed else spelling.fit_transform(texts)
    count = min(math.ceil(math.sqrt(len(texts) / 3)), _MOST_TOPICS)
    means = KMeans(count, n_init=4, random_state=0).fit(vectors)
    distances, quote = means.transform(vectors).min(axis=1), figures.row_quoter(rows)
    groups = [np.flatnonzero(means.labels_ == group) for group in np.unique(means.labels_)]
    return [
        {
            "count": round(weights[group].sum()),
            "keywords": keywords,
            "rows": [
                quote(row_of[texts[index]])
                for index in group[np.argsort(distances[group])][:_EXAMPLES]
            ],
        }
        for group, keywords in sorted(
            zip(groups, _keywords(texts, groups), strict=True), key=lambda x: -weights[x[0]].sum()
        )
    ]


def _keywords(texts: Sequence[str], groups: Sequence[np.ndarray]) -> list[list[str]]:
    """Returns the words that are most often in each group's texts, and seldom in the others'."""
    split = (text[:1000].lower().split() for text in texts)
    stripped = ({word.strip(".,;:!?\"'()“”") for word in words} for words in split)
    words = [{x for x in row if 2 < len(x) < 30} - ENGLISH_STOP_WORDS for row in stripped]
    everywhere = Counter(word for row in words for word in row)
    keywords = []
    for group in groups:
        inside = Counter(word for row in group for word in words[row])
        ranked = sorted(inside, key=lambda x: (-(inside[x] ** 2) / everywhere[x], x))
        keywords.append([word for word in ranked if inside[word] > 1][:_KEYWORDS])
    return keywords
