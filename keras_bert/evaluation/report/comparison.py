"""Compares two models on the same rows: a paired test of each metric, and a verdict from all."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy import stats

from keras_bert.evaluation import figures, intervals
from keras_bert.evaluation.figures import Figure
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.results import EvaluationResults

# "unclear" is a gap that could be chance. "harmless" is one between two values that both suffice.
Change = Literal["better", "worse", "same", "unclear", "harmless"]
Verdict = Literal["better", "worse", "same", "unclear", "mixed"]

SIGNIFICANT = 0.05
# Gaps are shares of a metric's upper bound or, for an error, of the larger value.
_ROUNDING = 1e-4  # As between a model and its export.
_SLIGHT = 0.005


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
    rounding = 10 * _ROUNDING * np.ptp([results.example_scores, baseline.example_scores])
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
        metrics["confident_share"] = intervals.mean(confident)
        if confident.any():
            is_right = confident & (results.example_scores == 1)
            metrics["confident_precision"] = intervals.ratio(is_right, confident)
    if "calibration" in results.report.sections and figures.calibration(results):
        metrics["calibration_error"] = figures.calibration_error(results)
    return metrics


def _tests(results: EvaluationResults, baseline: EvaluationResults) -> dict[str, Figure]:
    ours, theirs = _metrics(results), _metrics(baseline)
    pairs = {name: (metric, theirs[name]) for name, metric in ours.items() if name in theirs}
    # With several tests, luck has several tries. Benjamini and Hochberg's correction allows for it.
    p_values = stats.false_discovery_control([intervals.p_value(*x) for x in pairs.values()])
    harmless = _harmless(results, baseline)
    tests = {}
    for (name, (metric, other)), p_value in zip(pairs.items(), p_values.tolist(), strict=True):
        scale = metric.bounds[1] if metric.bounds[1] < np.inf else max(metric.value, other.value)
        gain = (metric.value - other.value) * (1 if metric.higher_is_better else -1)
        change: Change = "better" if gain > 0 else "worse"
        if abs(gain) <= _ROUNDING * scale:
            change = "same"
        elif p_value >= SIGNIFICANT:
            change = "unclear"
        elif harmless.get(name):
            change = "harmless"
        tests[name] = {
            "value": metric.value,
            "baseline_value": other.value,
            "p_value": p_value,
            "change": change,
            "is_slight": abs(gain) < _SLIGHT * scale,
        }
    return tests


def _harmless(results: EvaluationResults, baseline: EvaluationResults) -> dict[str, bool]:
    """Precision above the target is no gain, and nor is calibration that is better than good."""
    target = results.target_precision or baseline.target_precision
    confident = [figures.confident(x) for x in (results, baseline)]
    calibration = [figures.calibration(x) for x in (results, baseline)]
    return {
        "confident_precision": all(
            target and x and (x["accuracy"] or 0) >= target for x in confident
        ),
        "calibration_error": not any(
            x and figures.is_miscalibrated(x["error"], x["error_by_chance"]) for x in calibration
        ),
    }


def _verdict(tests: Mapping[str, Figure]) -> Verdict:
    """A slight gap decides only where there is no larger one."""
    decided = [test for test in tests.values() if test["change"] in ("better", "worse")]
    changes = {test["change"] for test in [x for x in decided if not x["is_slight"]] or decided}
    if changes:
        return changes.pop() if len(changes) == 1 else "mixed"
    return "same" if all(test["change"] == "same" for test in tests.values()) else "unclear"
