"""Evaluation results from arrays, with no model."""

import dataclasses
import itertools

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import baselines, classification
from keras_bert.evaluation.report_spec import ReportSpec

CLASSES = ReportSpec(
    pipeline_tag="text-classification",
    purpose="gives {input} one label",
    simple_baseline=baselines.CLASSIFIER,
)


def with_spec(results, **fields):
    return dataclasses.replace(results, report=dataclasses.replace(CLASSES, **fields))


def rows_of(labels, texts=None, pairs=None, source="data/dev.csv"):
    texts = texts or [f"text {row}" for row in range(len(labels))]
    rows = zip(texts, pairs or [None] * len(labels), labels, strict=True)
    return [Example(*row, None, line, source) for line, row in enumerate(rows, 2)]


def _results(probabilities, labels):
    return [{"scores": dict(zip(labels, row, strict=True))} for row in probabilities.tolist()]


def single_label(rows, probabilities, labels, **fields):
    results = _results(np.asarray(probabilities), labels)
    results = [x | {"label": max(x["scores"], key=x["scores"].get)} for x in results]
    return with_spec(dataclasses.replace(classification.single_label(rows, results), **fields))


def multi_label(rows, probabilities, labels, **fields):
    results = [
        result | {"labels": list(itertools.compress(labels, row > 0.5))}
        for result, row in zip(_results(probabilities, labels), probabilities, strict=True)
    ]
    scored = dataclasses.replace(classification.multi_label(rows, results), **fields)
    return with_spec(scored, simple_baseline=baselines.MULTI_LABEL_CLASSIFIER)


def regression(gold, predicted):
    rows = rows_of(np.asarray(gold, float).tolist())
    scored = classification.regression(rows, [{"score": x} for x in predicted])
    sections = ("scatter", "worst", "suspects")
    return with_spec(scored, simple_baseline=baselines.REGRESSOR, sections=sections)


def answered(gold, answers, labels, texts=None, sure=0.9, **fields):
    """Class ids, each answered with the confidence `sure`."""
    sure, chosen = np.reshape(sure, (-1, 1)), np.eye(len(labels), dtype=bool)[answers]
    scores = np.where(chosen, sure, (1 - sure) / (len(labels) - 1))
    return single_label(rows_of([labels[x] for x in gold], texts), scores, labels, **fields)


def right_on(is_right, **keywords):
    gold = np.arange(len(is_right)) % 2
    return answered(gold, np.where(is_right, gold, 1 - gold), "ab", **keywords)


def with_accuracy(right, rows, **keywords):
    return right_on(np.arange(rows) < right, **keywords)
