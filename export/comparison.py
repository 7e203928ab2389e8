"""Compares an export with the model that the user named, and measures its precision target again.

Every figure here comes from `predict`, on the export as `load` opens it.
"""

import contextlib
import dataclasses
import functools
import statistics
import timeit
from typing import Any, Self

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.pretraining.corpus import spread
from keras_bert.data.readers.inputs import read_inputs, without_empty
from keras_bert.errors import InputError
from keras_bert.evaluation import intervals
from keras_bert.evaluation.entities import kept_words
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import files
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.task_specs.spec import Dataset, TaskSpec, predict_rows, spec_of
from keras_bert.text.tensors import Tensors

from . import check
from .check import Report
from .options import ExportOptions

_MOST_ROWS, _VERIFIED_ROWS, _TIMED_ROWS = 1000, 200, 8
AGREEMENT_TO_WARN = 0.95
_SIGNIFICANCE = 0.05
# Of a score. On a continuous metric, a paired test would find even float32's rounding significant.
_SMALLEST_FALL = 0.005
_SMALLEST_RISE = 0.05  # Of an error. That fall in an accuracy of 90% adds about as much.
_SMALLEST_SCOPE_SHIFT = 0.02


@dataclasses.dataclass(frozen=True)
class Sample:
    """The texts that an export is checked on: those of --check_file, or else built-in ones."""

    rows: list[tuple[Any, ...]]  # Each holds the one or two arguments that `predict` takes for it.
    labelled: Dataset[Any] | None = None

    @classmethod
    def read(cls, model: Pipeline, options: ExportOptions) -> Self:
        if not (path := options.check_file):
            columns = (x.numpy().tolist() for x in model.sample_inputs(check.TEXTS).values())
            return cls(list(zip(*columns, strict=True)))
        spec, labelled = spec_of(model.settings), _read_labelled(path, model, options)
        if labelled:
            rows = list(map(spec.as_input, labelled.examples)) if spec.as_input else labelled.rows
        else:
            rows = without_empty(read_inputs(path, options, model))
        if not rows:
            raise InputError(f"{path} has no texts to check on. Name a file that has.")
        if len(rows) > _MOST_ROWS:
            message = "The check reads %d of the %d rows of %s, evenly spaced."
            logging.warning(message, _MOST_ROWS, len(rows), path)
        rows = [rows[index] for index in spread(len(rows), _MOST_ROWS)]
        if labelled:
            labelled = labelled.subset(spread(len(labelled), _MOST_ROWS))
            labelled.warn_of_overlap(options.model)
        elif count := LearntRows.of(options.model).holds(map(spec.key, rows)).sum():
            message = "The model was trained on %d of these %d texts, which flatters the check."
            logging.warning(message, count, len(rows))
        takes_two = len(model.text_inputs) > 1 or model.pairs is not False
        count = 2 if takes_two and all(row.text_pair is not None for row in rows) else 1
        others = [(x,) for x in labelled.spec.other_inputs(labelled.examples)] if labelled else []
        others = [others[index] for index in spread(len(others), _MOST_ROWS)]
        return cls([(row.text, row.text_pair)[:count] for row in rows] + others, labelled)

    def answers(self, model: Predictor) -> list[Result]:
        return model.predict(*map(list, zip(*self.rows, strict=True)))

    def tensors(self, model: Pipeline) -> Tensors:
        """Returns the first rows as one request, in which every row has as many texts."""
        sizes = [len(tf.nest.flatten(row)) for row in self.rows]
        rows = [row for row, size in zip(self.rows, sizes, strict=True) if size == sizes[0]]
        texts, *pairs = map(list, zip(*rows[:_VERIFIED_ROWS], strict=True))
        return model.to_tensors(texts, pairs[0] if pairs else None)

    def score(self, model: Predictor, answers: list[Result]) -> EvaluationResults:
        assert self.labelled is not None
        if self.labelled.spec.answer:  # The task scores something other than `predict`'s results.
            return self.labelled.evaluate(model)
        return dataclasses.replace(self.labelled, settings=model.settings).score(answers)


def _read_labelled(path: str, model: Pipeline, options: ExportOptions) -> Dataset[Any] | None:
    """Labels that aren't the model's give no score, but their texts still make a check."""
    try:
        return Dataset.read_if_labelled(path, options, model.settings)
    except InputError as error:
        if options.label_column:
            raise
        logging.warning("The check gives no score, as it can't use the labels. %s", error)
        return None


@check.in_full_float32()
def compare(
    source: Pipeline, saved: Predictor, sample: Sample, options: ExportOptions, *, is_altered: bool
) -> Report:
    """Raises where the export is worse than `source` by more than chance.

    `is_altered` says that it has another vocabulary, or reads texts in another way.
    """
    # Of all these passes, only the export's over the user's own texts may warn that some are cut.
    with contextlib.nullcontext() if options.check_file else first_look():
        after = sample.answers(saved)
    with first_look():
        reads_the_same = source.settings.pairs == saved.settings.pairs
        source_sample = sample if reads_the_same else Sample.read(source, options)
        before = source_sample.answers(source)
        calls = (Sample([row]).answers for row in sample.rows[:_TIMED_ROWS])
        seconds = [timeit.timeit(functools.partial(call, saved), number=1) for call in calls]
        old = source_sample.score(source, before) if sample.labelled else None
        new = sample.score(saved, after) if sample.labelled else None

    spec = spec_of(saved.settings)
    report = Report(
        texts=len(after),
        agreement=spec.agreement_of(before, after),
        error=check.likeness(spec, before, after).error,
        size_bytes=files.total_size(str(saved.source)),
        latency_ms=1000 * statistics.median(seconds),
    )
    has_fallen, target = dict[str, bool](), saved.settings.target_precision
    if old and new:
        metric = next(iter(new.metrics)).removeprefix("eval_")
        report = report.replace(metric=metric, source_score=old.main.value, score=new.main.value)
        risen = _risen_errors(old, new)  # A correlation doesn't see a shift of every answer.
        report = report.replace(notes=risen + _prompt_note(sample, saved.settings))
        has_fallen |= {metric: _falls(old.main, new.main), "error": bool(risen)}
    answers = spec.spans.of_result if spec.spans else lambda result: [result]
    confident = [(n, x) for n, row in enumerate(after) for x in answers(row) if x.get("confident")]
    if confident and options.check_file:
        same = [spec.decision(x) in map(spec.decision, answers(before[n])) for n, x in confident]
        report = report.replace(confident=len(confident), confident_agreement=float(np.mean(same)))
        if old and new:
            was, now = old.confident_metrics()[1], new.confident_metrics()[1]
            report = report.replace(source_precision=was.value, precision=now.value)
            has_fallen["precision"] = _falls(was, now)
            if (
                target
                and _misses(target, now.value, len(confident))
                and not has_fallen["precision"]
            ):
                message = "The confident answers miss their precision target, %.1f%%, on %s."
                logging.warning(message, 100 * target, options.check_file)
        elif target:
            # With no labels, the source stands in for them.
            overconfidence = _overconfidence(spec, source.settings, before, after)
            precision = min(target * float(np.mean(same)), target - overconfidence)
            has_fallen["precision"] = _misses(target, precision, len(confident))
    if options.check_file and (recall := saved.settings.target_recall) is not None:
        if old and new:
            was, now = (results.metrics["eval_word_recall"] for results in (old, new))
            note = f"word recall {was.value:.1%} before and {now.value:.1%} after"
            has_fallen["word recall"] = _falls(was, now) and now.value < recall
            if now.interval()[1] < recall and not has_fallen["word recall"]:
                message = "The export misses its recall target, %.1f%%, on %s."
                logging.warning(message, 100 * recall, options.check_file)
        else:  # It can't reach the target if it loses more than that allows of the source's words.
            now = kept_words(list(map(answers, before)), list(map(answers, after)))
            note = f"it marks {now.value:.1%} of the words that its source does"
            has_fallen["word recall"] = bool(now.tallies.any()) and now.interval()[1] < recall
        report = report.replace(notes=(*report.notes, note))
    if options.check_file and "in_scope" in before[0] and "in_scope" in after[0]:
        was, now = _in_scope(before), _in_scope(after)
        report = report.replace(source_in_scope=was.value, in_scope=now.value)
        has_fallen["share in scope"] = _shifts(was, now)
        if rows := sample.labelled and sample.labelled.off_topic[:_MOST_ROWS]:
            was, now = (_in_scope(predict_rows(model, rows)) for model in (source, saved))
            recalls = {
                "source_out_of_scope_recall": 1 - was.value,
                "out_of_scope_recall": 1 - now.value,
            }
            report = report.replace(**recalls)
            has_fallen["out-of-scope recall"] = now.value > was.value and _shifts(was, now)
    if fallen := [name for name, is_worse in has_fallen.items() if is_worse]:
        milder = "" if options.quantize == "none" else "a milder --quantize, "
        raise InputError(
            f"The export disagrees with its source, and is worse by more than chance on "
            f"{options.check_file}, in its {' and '.join(fallen)}: {report}. Nothing was written. "
            f"Export it with fewer changes: {milder}more texts in --trim_vocabulary_to or a larger "
            "--trim_margin, or the model's own length."
        )
    if report.agreement < AGREEMENT_TO_WARN and not sample.labelled:
        logging.warning(
            "The export agrees with its source by only %.0f%%. To see what that costs, pass "
            "labelled texts of your own as --check_file.",
            100 * report.agreement,
        )
    is_changed = is_altered or options.quantize != "none"
    return _with_unchecked_target(report, saved.settings, options) if is_changed else report


def _in_scope(results: list[Result]) -> intervals.Metric:
    return intervals.mean([result["in_scope"] for result in results])


def _shifts(before: intervals.Metric, after: intervals.Metric) -> bool:
    """Either way is a harm: good texts are refused, or off-topic ones get through."""
    is_far = abs(after.value - before.value) > _SMALLEST_SCOPE_SHIFT
    return is_far and intervals.p_value(before, after) < _SIGNIFICANCE


def _falls(
    before: intervals.Metric, after: intervals.Metric, share: float = _SMALLEST_FALL
) -> bool:
    fall = (before.value - after.value) * (1 if before.higher_is_better else -1)
    is_material = fall > share * abs(before.value)
    return is_material and intervals.p_value(before, after) < _SIGNIFICANCE


def _risen_errors(before: EvaluationResults, after: EvaluationResults) -> tuple[str, ...]:
    return tuple(
        f"{name.removeprefix('eval_')} rises from {old.value:.4g} to {new.value:.4g}"
        for name, old in before.metrics.items()
        if not old.higher_is_better and _falls(old, new := after.metrics[name], _SMALLEST_RISE)
    )


def _prompt_note(sample: Sample, settings: Settings) -> tuple[str, ...]:
    """A search is scored with both prompts, and a served model applies one at most."""
    sets_prompts = sample.labelled and "prompt" in sample.labelled.spec.unused_options
    if sets_prompts and any((settings.prompts or {}).values()):
        return ("that score needs queries and documents to be served each with its own --prompt",)
    return ()


def _misses(target: float, precision: float, answers: int) -> bool:
    return bool(intervals.wilson(max(precision, 0), answers)[1] < target)


def _overconfidence(
    spec: TaskSpec[Any], settings: Settings, before: list[Result], after: list[Result]
) -> float:
    """Returns how much precision the confident answers lose, by the source's calibrated scores.

    Agreement misses this where the export is sure of an answer that the source only leans to.
    """
    link, labels = spec.link, settings.labels
    if link is None or not any(result["confident"] for result in before):
        return 0.0
    thresholds = np.array([(settings.label_thresholds or {}).get(x, 0.5) for x in labels])

    def scores(results: list[Result]) -> np.ndarray:
        return np.array([[result["scores"][label] for label in labels] for result in results])

    def expected_precision(results: list[Result]) -> float:
        chances = link.probability(link.choose(scores(results), thresholds), scores(before))
        return float(np.mean(chances[[result["confident"] for result in results]]))

    return expected_precision(before) - expected_precision(after)


def _with_unchecked_target(report: Report, saved: Settings, options: ExportOptions) -> Report:
    """Says so where a changed model keeps thresholds that this check couldn't measure again."""
    if saved == saved.uncalibrated():
        return report
    trimmed_to = options.trim_vocabulary_to
    if not options.check_file:
        cause = "the check had no texts of yours"
    elif trimmed_to and files.is_same(options.check_file, trimmed_to):
        cause = "trimming can't change the texts that it was given"
    elif saved.confidence_threshold is not None and not report.confident:
        cause = "none of the check's answers is confident"
    elif saved.target_recall is not None and report.score is None:
        cause = "the check had no labels"
    else:
        return report
    targets = {"precision target": saved.target_precision, "recall target": saved.target_recall}
    promise = " and ".join(name for name, x in targets.items() if x) or "calibration"
    logging.warning(
        "The export changes the model and keeps its %s, which is unchecked: %s. Pass held-out "
        "texts as --check_file, with labels if you have them.",
        promise,
        cause,
    )
    return report.replace(notes=(*report.notes, f"the {promise} is unchecked"))
