"""A question's candidate answers: from the pipeline's tensors, and to SQuAD's scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_bert.data.readers.squad import Question, has_unanswerable
from keras_bert.evaluation import squad
from keras_bert.pipelines.pipeline import Arrays, Prepared


class Candidate(NamedTuple):
    text: str
    start_logit: float
    end_logit: float


class Answers(NamedTuple):
    """All that is known about one question."""

    null_odds: float
    null: Candidate
    spans: list[Candidate]  # Best first, each text once.


def collect_answers(decoded: Arrays, questions: Sequence[Question]) -> Iterator[Answers]:
    bounds = np.searchsorted(decoded["_text_index"], np.arange(len(decoded["answer"]) + 1))
    for row, null_odds in enumerate(decoded["_null_odds"].tolist()):
        windows = slice(bounds[row], bounds[row + 1])
        names = ("_starts", "_ends", "_start_logits", "_end_logits")
        columns = (decoded[name][windows][decoded["_is_span"][windows]].tolist() for name in names)
        spans: dict[str, Candidate] = {}
        for start, end, *logits in sorted(zip(*columns, strict=True), key=lambda s: -s[2] - s[3]):
            text = questions[row].context[start:end]
            spans.setdefault(text, Candidate(text, *logits))
        null = Candidate("", *decoded["_null"][row].tolist())
        yield Answers(null_odds, null, list(spans.values()))


def answer_text(answers: Answers, threshold: float | None) -> str:
    is_answered = answers.spans and (threshold is None or answers.null_odds <= threshold)
    return answers.spans[0].text if is_answered else ""


def answer_metrics(
    questions: Sequence[Question], found: dict[str, Answers], threshold: float | None
) -> dict[str, float]:
    """Returns SQuAD's scores, or nothing if no answer is known."""
    texts = {id: answer_text(answers, threshold) for id, answers in found.items()}
    metrics = squad.squad_metrics(questions, texts)
    if has_unanswerable(questions):
        spans = {id: answer_text(answers, None) for id, answers in found.items()}
        odds = {id: answers.null_odds for id, answers in found.items()}
        metrics |= squad.best_null_threshold(questions, spans, odds)
    return metrics and metrics | {"eval_examples": len(questions)}


def answer_positions(prepared: Prepared, questions: Sequence[Question]) -> np.ndarray:
    """Returns the answer's first and last position in each window; (0, 0) if it isn't all there."""
    answers = [question.answers[0] if question.answers else None for question in questions]
    spans = np.array([(a.start, a.start + len(a.text)) if a else (0, 0) for a in answers])
    text_index = prepared.text_index.numpy()
    index, starts, ends = (
        prepared.for_decoding[key].numpy() for key in ("token_index", "starts", "ends")
    )
    is_answer = (index >= 0) & (ends > spans[text_index, :1]) & (starts < spans[text_index, 1:])

    # The answer's own first and last token, over all of its question's windows.
    firsts, lasts = np.full(len(questions), index.max() + 1), np.full(len(questions), -2)
    np.minimum.at(firsts, text_index, np.where(is_answer, index, index.max() + 1).min(axis=1))
    np.maximum.at(lasts, text_index, np.where(is_answer, index, -2).max(axis=1))
    is_end = np.stack([index == firsts[text_index, None], index == lasts[text_index, None]], axis=1)
    return is_end.argmax(axis=2) * np.all(is_end.any(axis=2), axis=1, keepdims=True)
