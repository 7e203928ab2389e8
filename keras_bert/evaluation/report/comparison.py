"""Compares two models on the same rows: a paired test of each metric, and a verdict from all."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy import stats

from keras_bert.evaluation import figures, intervals
from keras_bert.evaluation.figures import Figure
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.results import EvaluationResults

# "unclear" is a gap that could be chance. `_set_aside` explains the last two.
Change = Literal["better", "worse", "same", "unclear", "harmless", "off_target"]
Verdict = Literal["better", "worse", "same", "unclear", "mixed"]

SIGNIFICANT = 0.05
# Gaps are shares of a metric's upper bound or, for an error, of the larger value.
_ROUNDING = 1e-4  # As between a model and its export.
_SLIGHT = 0.01


def paired_test(metric: Metric, other: Metric) -> Figure:
    """Returns another model's score on the same rows, and tests the gap."""
    return {
        "score": other.value,
        "interval": list(other.interval()),
        "difference": metric.value - other.value,
        "p_value": intervals.p_value(metric, other),
    }


def compare(results: EvaluationResults, baseline: EvaluationResults) -> Figure:
    """Tests all that matters to the task, and lists the rows that got better and worse."""
    tests = _tests(results, baseline)
    gains = results.example_scores - baseline.example_scores
    rounding = 1e-3 * np.median(abs(1 - baseline.example_scores)) + 1e-9  # Of a typical error.
    ours, theirs = figures.row_describer(results), figures.row_describer(baseline)

    def both(index: int) -> Figure:
        row, other = ours(index), theirs(index)
        marks = row["marks"] + [mark for mark in other["marks"] if mark not in row["marks"]]
        answer = {"baseline_answer": other["answer"], "baseline_is_right": other["is_right"]}
        return row | answer | {"marks": marks}

    return paired_test(results.main, baseline.main) | {
        "tests": tests,
        "verdict": _verdict(tests),
        "mended": [both(row) for row in figures.largest_first(gains, rounding)],
        "broken": [both(row) for row in figures.largest_first(-gains, rounding)],
        "class_f1": {x["label"]: x["f1"] for x in figures.classes(baseline)},
        "confident": figures.confident(baseline),
    }


def _metrics(results: EvaluationResults) -> dict[str, Metric]:
    metrics = dict(results.metrics)
    if (confident := results.confident) is not None:
        metrics["confident_share"], precision = results.confident_metrics()
        if confident.any():
            metrics["confident_precision"] = precision
    if "calibration" in results.report.sections and figures.calibration(results):
        metrics["calibration_error"] = figures.calibration_error(results)
    return metrics


def _tests(results: EvaluationResults, baseline: EvaluationResults) -> dict[str, Figure]:
    ours, theirs = _metrics(results), _metrics(baseline)
    pairs = {name: (metric, theirs[name]) for name, metric in ours.items() if name in theirs}
    # With several tests, luck has several tries. Benjamini and Hochberg's correction allows for it.
    p_values = stats.false_discovery_control([intervals.p_value(*x) for x in pairs.values()])
    set_aside = _set_aside(results, baseline)
    tests = {}
    for (name, (metric, other)), p_value in zip(pairs.items(), p_values.tolist(), strict=True):
        scale = metric.bounds[1] if metric.bounds[1] < np.inf else max(metric.value, other.value)
        gain = (metric.value - other.value) * (1 if metric.higher_is_better else -1)
        change: Change = "better" if gain > 0 else "worse"
        if abs(gain) <= _ROUNDING * scale:
            change = "same"
        elif p_value >= SIGNIFICANT:
            change = "unclear"
        tests[name] = {
            "value": metric.value,
            "baseline_value": other.value,
            "p_value": p_value,
            "change": set_aside.get(name, change) if change in ("better", "worse") else change,
            "is_slight": abs(gain) < _SLIGHT * scale,
        }
    return tests


def _set_aside(results: EvaluationResults, baseline: EvaluationResults) -> dict[str, Change]:
    """Returns the metrics in which even a real gap is no reason to choose a model."""
    set_aside: dict[str, Change] = {}
    calibrations = [x for x in map(figures.calibration, (results, baseline)) if x]
    if not any(figures.is_miscalibrated(x["error"], x["error_by_chance"]) for x in calibrations):
        set_aside["calibration_error"] = "harmless"
    confident = [x for x in map(figures.confident, (results, baseline)) if x and x["rows"]]
    if confident and (target := results.target_precision or baseline.target_precision):
        if all(x["accuracy"] >= target for x in confident):
            set_aside["confident_precision"] = "harmless"
        # Any model can automate more by letting more mistakes through.
        if max(confident, key=lambda x: x["rows"])["interval"][1] < target:
            set_aside["confident_share"] = "off_target"
    return set_aside


def _verdict(tests: Mapping[str, Figure]) -> Verdict:
    """A slight gap decides only where there is no larger one."""
    decided = [test for test in tests.values() if test["change"] in ("better", "worse")]
    changes = {test["change"] for test in [x for x in decided if not x["is_slight"]] or decided}
    if changes:
        return changes.pop() if len(changes) == 1 else "mixed"
    return "same" if all(test["change"] == "same" for test in tests.values()) else "unclear"
