"""Scores named entities, as CoNLL's scorer and seqeval's default mode count them."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.data.tags import Entity
from keras_bert.evaluation.results import Decision, EvaluationResults, f1_metrics, f1_of_each_row


def score_entities(
    rows: Sequence[Example],
    gold: Sequence[Collection[Entity]],
    predicted: Sequence[Mapping[Entity, float]],
    types: Sequence[str],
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
    return EvaluationResults(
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


def _quoted(row: Example, entities: Iterable[Entity]) -> tuple[str, ...]:
    in_order = sorted(entities, key=lambda entity: entity.start)
    return tuple(f"{row.text[x.start : x.end]} ({x.type})" for x in in_order)
