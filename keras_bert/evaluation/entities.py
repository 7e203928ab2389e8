"""Scores named entities, as CoNLL's scorer and seqeval's default mode count them."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.data.tags import Entity
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.results import Decision, EvaluationResults, f1_metrics, f1_of_each_row


def score_entities(
    rows: Sequence[Example],
    gold: Sequence[Collection[Entity]],
    predicted: Sequence[Mapping[Entity, float]],
    types: Sequence[str],
    confident: Sequence[Collection[Entity]] | None = None,
) -> EvaluationResults:
    """An entity is right if its type and both ends are. A predicted one has its confidence."""
    decisions, issues = [], np.zeros(len(rows))
    for row, (entities, answers) in enumerate(zip(gold, predicted, strict=True)):
        wanted = {(x.start, x.end): x.type for x in entities}
        for (kind, start, end), confidence in answers.items():
            label = wanted.pop((start, end), None)
            decisions.append(Decision(row, label, kind, label == kind, confidence, (start, end)))
            issues[row] = max(issues[row], confidence * (label != kind))
        decisions += [Decision(row, wanted[x], None, False, span=x) for x in sorted(wanted)]
    metrics = f1_metrics(decisions, len(rows))
    del metrics["eval_macro_f1"]
    results = EvaluationResults(
        rows=[
            dataclasses.replace(row, label=_quoted(row, entities))
            for row, entities in zip(rows, gold, strict=True)
        ],
        answers=list(map(_quoted, rows, predicted)),
        metrics=metrics,
        example_scores=f1_of_each_row(metrics["eval_f1"]),
        label_issue_scores=issues,
        decisions=decisions,
        labels=types,
    )
    if confident is None:
        return results
    right = [len({*sure} & {*entities}) for sure, entities in zip(confident, gold, strict=True)]
    counts = np.array(list(map(len, confident)))
    return dataclasses.replace(results, confident=counts, confident_right=np.array(right))


def word_metrics(words: Iterable[Sequence[tuple[bool, bool, bool]]]) -> dict[str, Metric]:
    """Scores redaction, where an entity's type and ends don't matter.

    Each word of each text says whether it is in an entity, wholly marked, and marked at all.
    """
    counts = [
        np.sum([(a and b, a, a and c, c) for a, b, c in text] or [(False,) * 4], axis=0)
        for text in words
    ]
    found, wanted, right, marked = np.reshape(counts, (-1, 4)).T
    return {
        "eval_word_recall": intervals.ratio(found, wanted),
        "eval_word_precision": intervals.ratio(right, marked),
    }


def kept_words(
    before: Sequence[Sequence[Mapping[str, Any]]], after: Sequence[Sequence[Mapping[str, Any]]]
) -> Metric:
    """Of the words in each text's entities `before`, returns the share wholly in those `after`."""
    counts = []
    for old, new in zip(before, after, strict=True):
        marked = {place for x in new for place in range(x["start"], x["end"])}
        words = [
            range(x["start"] + word.start(), x["start"] + word.end())
            for x in old
            for word in re.finditer(r"\S+", x["text"])
        ]
        counts.append((sum(map(marked.issuperset, words)), len(words)))
    return intervals.ratio(*np.transpose(counts))


def _quoted(row: Example, entities: Iterable[Entity]) -> tuple[str, ...]:
    in_order = sorted(entities, key=lambda entity: entity.start)
    return tuple(f"{row.text[x.start : x.end]} ({x.type})" for x in in_order)
