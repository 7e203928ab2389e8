"""Extractive question answering, as in SQuAD 1.1 and 2.0."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging
from scipy import special

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Batch
from keras_bert.data.learnt_rows import key_of
from keras_bert.data.readers.inputs import kind_of
from keras_bert.data.readers.squad import Question, has_unanswerable, read_questions
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.data.tables.table import is_table
from keras_bert.errors import NoLabelsError
from keras_bert.evaluation import squad
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.lite.entities import rated
from keras_bert.pipelines.direct_calls import traced_once
from keras_bert.pipelines.pipeline import Arrays, Pipeline, Prepared
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.pipelines.question_answering import QuestionAnsweringPipeline
from keras_bert.task_specs.span_scores import SpanScores
from keras_bert.task_specs.spec import (
    Dataset,
    DefaultCheckpoints,
    LabelHints,
    TaskSpec,
    Teacher,
    predict_with_details,
)
from keras_bert.text.tensors import Tensors
from keras_bert.training.objectives import distillation

_TAUGHT_SPANS = 12  # A question's likeliest answers, which a student is told of.


class Candidate(NamedTuple):
    text: str
    start_logit: float
    end_logit: float


class Answers(NamedTuple):
    """All that the model says of one question."""

    result: Result  # As `predict` returns it.
    null_odds: float
    null: Candidate
    spans: list[Candidate]  # Best first, each text once.

    def text(self, threshold: float | None) -> str:
        """Returns the answer of a model that has this null threshold."""
        is_answered = self.spans and (threshold is None or self.null_odds <= threshold)
        return self.spans[0].text if is_answered else ""


def with_answers(questions: Sequence[Question]) -> list[Question]:
    known = squad.with_answers(questions)
    if unknown := len(questions) - len(known):
        logging.warning("%d questions have no answer to compare with, and are left out.", unknown)
    return known


def _read(source: Source, options: TableOptions, settings: Settings) -> list[Question]:
    questions = read_questions(source, options, training=False)
    if not squad.with_answers(questions):
        raise NoLabelsError(f"{source} has no answers to compare with. Name a labelled file.")
    return with_answers(questions)


def _has_labels(source: Source, options: TableOptions, settings: Settings) -> bool:
    return is_table(source) and kind_of(source, options) == "question_answering"


def _read_training(source: Source, options: TableOptions, hints: LabelHints) -> Dataset[Question]:
    questions = read_questions(hints.table or source, options, training=True)
    threshold = 0.0 if has_unanswerable(questions) else None
    return Dataset(Settings(task="question_answering", null_threshold=threshold), questions)


def _decoder(pipeline: Any, candidates: int) -> Any:
    return traced_once(functools.partial(pipeline.decode, candidates=candidates))


def answer(model: Predictor, questions: Sequence[Question], candidates: int = 1) -> list[Answers]:
    """`candidates` is how many spans are kept from each window."""
    contexts = (question.context for question in questions)

    def details(decoded: Arrays) -> Iterator[tuple[float, Candidate, list[Candidate]]]:
        bounds = np.searchsorted(decoded["_text_index"], np.arange(len(decoded["answer"]) + 1))
        for row, null_odds in enumerate(decoded["_null_odds"].tolist()):
            windows, context = slice(bounds[row], bounds[row + 1]), next(contexts)
            names = ("_starts", "_ends", "_start_logits", "_end_logits")
            columns = (decoded[x][windows][decoded["_is_span"][windows]].tolist() for x in names)
            best_first = sorted(zip(*columns, strict=True), key=lambda span: -span[2] - span[3])
            spans: dict[str, Candidate] = {}
            for start, end, *logits in best_first:
                spans.setdefault(context[start:end], Candidate(context[start:end], *logits))
            yield null_odds, Candidate("", *decoded["_null"][row].tolist()), list(spans.values())

    rows = list(map(squad.as_row, questions))
    decode = _decoder(model.graph, candidates) if candidates > 1 else None
    return [Answers(x, *more) for x, more in predict_with_details(model, rows, details, decode)]


def _score(
    settings: Settings, questions: Sequence[Question], answers: Sequence[Answers]
) -> EvaluationResults:
    results = squad.score_answers(questions, [one.result for one in answers])
    if not has_unanswerable(questions):
        return results
    by_id = {question.id: one for question, one in zip(questions, answers, strict=True)}
    spans = {id: one.text(None) for id, one in by_id.items()}
    best = squad.best_null_threshold(questions, spans, {k: x.null_odds for k, x in by_id.items()})
    return dataclasses.replace(results, other_metrics={**results.other_metrics, **best})


def _decoded(
    settings: Settings, questions: Sequence[Question], answers: Sequence[Answers]
) -> list[Answers]:
    return [x._replace(result=x.result | rated(x.result["score"], vars(settings))) for x in answers]


def answer_positions(prepared: Prepared, questions: Sequence[Question]) -> np.ndarray:
    """Returns the answer's first and last position in each window; (0, 0) if it isn't all there."""
    answers = [question.answers[0] if question.answers else None for question in questions]
    spans = np.array([(a.start, a.start + len(a.text)) if a else (0, 0) for a in answers])
    text_index, (index, starts, ends) = prepared.text_index.numpy(), _offsets(prepared)
    is_answer = (index >= 0) & (ends > spans[text_index, :1]) & (starts < spans[text_index, 1:])

    # The answer's own first and last token, over all of its question's windows.
    firsts, lasts = np.full(len(questions), index.max() + 1), np.full(len(questions), -2)
    np.minimum.at(firsts, text_index, np.where(is_answer, index, index.max() + 1).min(axis=1))
    np.maximum.at(lasts, text_index, np.where(is_answer, index, -2).max(axis=1))
    is_end = np.stack([index == firsts[text_index, None], index == lasts[text_index, None]], axis=1)
    return is_end.argmax(axis=2) * np.all(is_end.any(axis=2), axis=1, keepdims=True)


def _offsets(prepared: Prepared) -> list[np.ndarray]:
    """Returns each position's token in the context, and its characters: [windows, length] each."""
    return [prepared.for_decoding[name].numpy() for name in ("token_index", "starts", "ends")]


def _training_chunks(
    pipeline: Pipeline, questions: Sequence[Question], class_weights: str | None
) -> Iterator[tuple[Tensors, Batch]]:
    texts = pipeline.tensors_of(list(map(squad.as_row, questions)))
    for rows, _, prepared in pipeline.prepared_chunks(texts):
        yield prepared.inputs, {"positions": answer_positions(prepared, questions[rows])}


def _targets_and_weights(model: Any, batch: Tensors) -> tuple[Tensors, Tensors]:
    """The loss is the mean of the start's and the end's."""
    starts, ends = tf.unstack(batch["positions"], axis=1)
    targets = {"start_logits": starts, "end_logits": ends}
    return targets, dict.fromkeys(targets, batch["example_weights"] / 2)


class _Teacher(Teacher):
    loss = distillation.span_cross_entropy
    points_at_words = keeps_second = True

    def student(self, encoder: Checkpoint) -> Checkpoint:
        """The teacher's threshold is part of what is taught, so the student's is 0."""
        start = super().student(encoder)
        threshold = None if self.settings.null_threshold is None else 0.0
        return start.replace(settings=start.settings.replace(null_threshold=threshold))

    def ask(self, rows: Sequence[Example]) -> Batch:
        """Returns each question's best spans, and their probabilities. The rest is no answer's."""
        threshold, spans, shares = self.settings.null_threshold, [], []
        texts, decode = self.graph.tensors_of(rows), _decoder(self.graph, _TAUGHT_SPANS)
        for decoded in self.graph.run(texts, decode):
            sums = decoded["_start_logits"] + decoded["_end_logits"]
            scores = np.where(decoded["_is_span"], sums, -1e9)
            ends = np.stack([decoded["_starts"], decoded["_ends"]], axis=-1)
            for row, null in enumerate(decoded["_null"].sum(axis=1)):
                windows = decoded["_text_index"] == row
                best = np.argsort(-scores[windows].ravel())[:_TAUGHT_SPANS]
                null = -1e8 if threshold is None else null - threshold
                spans.append(ends[windows].reshape(-1, 2)[best])
                shares.append(special.softmax([*scores[windows].ravel()[best], null])[:-1])
        return {"spans": np.array(spans), "shares": np.array(shares, np.float32)}

    def targets(self, answers: Batch, first: int, prepared: Prepared) -> Batch:
        """What isn't wholly in a window goes to its [CLS]."""
        rows, (index, starts, ends) = first + prepared.text_index.numpy(), _offsets(prepared)
        targets = np.zeros((*index.shape, 2), np.float32)
        for window, row in enumerate(rows):
            context = np.flatnonzero(index[window] >= 0)
            firsts, lasts = starts[window, context], ends[window, context]
            for (start, end), share in zip(
                answers["spans"][row], answers["shares"][row], strict=True
            ):
                inside = context[(lasts > start) & (firsts < end)]
                if len(inside) and firsts[0] <= start and end <= lasts[-1]:
                    targets[window, inside[[0, -1]], [0, 1]] += share
        targets[:, 0] = 1 - targets.sum(axis=1)
        return {"targets": targets, "weights": np.ones(len(rows), np.float32)}


QUESTION_ANSWERING = TaskSpec[Question](
    name="question_answering",
    pipeline=QuestionAnsweringPipeline,
    read=_read,
    has_labels=_has_labels,
    as_row=squad.as_row,
    key=lambda row: key_of(row.text_pair or row.text),  # Questions on one context go together.
    answer=answer,
    score=_score,
    report=ReportSpec(
        pipeline_tag="question-answering",
        purpose="finds a question's answer in a text",
        arguments='["A question?"], ["Its context."]',
        row_noun="question",
        label_caption="Right answer",
        answers_are_spans=True,
    ),
    read_training=_read_training,
    data_settings=("null_threshold",),
    training_chunks=_training_chunks,
    targets_and_weights=_targets_and_weights,
    checkpoints=lambda _: DefaultCheckpoints(
        ("distilbert/distilbert-base-cased-distilled-squad",) * 3
    ),
    spans=SpanScores(
        of_result=lambda result: [result],
        counts=lambda _, questions: [1] * len(questions),
        decoded=_decoded,
    ),
    teacher=_Teacher,
)
RECORDS = (QUESTION_ANSWERING,)
