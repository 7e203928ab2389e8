import dataclasses

import numpy as np
import pytest

from keras_bert.evaluation import intervals
from keras_bert.evaluation.report import make_report
from tests.evaluation.made_up import (
    answered,
    multi_label,
    regression,
    right_on,
    rows_of,
    with_accuracy,
)

ROWS = np.arange(1000)


def compared(new, old, **keywords):
    report = make_report(new, model="new", baseline=("old", old), **keywords)
    changes = {name: test["change"] for name, test in report["comparison"]["tests"].items()}
    return report, changes


def test_a_regression_with_a_hair_more_correlation_and_far_more_error_is_worse():
    rng = np.random.default_rng(0)
    gold, noise = rng.normal(size=(2, 1000))
    new, old = regression(gold, gold + 0.09 * noise + 0.3), regression(gold, gold + 0.1 * noise)
    report, changes = compared(new, old)
    assert (changes["eval_pearson"], changes["eval_mean_error"]) == ("better", "worse")
    assert report.summary.splitlines()[-1].startswith("Verdict: this model is worse than “old”.")
    assert "Verdict: this model is worse" in report.html
    assert compared(old, new)[0]["comparison"]["verdict"] == "better"


def test_one_outlier_hides_no_change_in_the_other_rows():
    gold = np.array([*range(1, 20), 5000.0])
    answers = np.minimum(gold, 20)
    report, _ = compared(regression(gold, answers + 0.5), regression(gold, answers + 1))
    assert [len(report["comparison"][x]) for x in ("mended", "broken")] == [19, 1]


def test_rounding_in_large_numbers_changes_no_row():
    rng = np.random.default_rng(0)
    gold = rng.normal(3e5, 1e5, 500)
    predicted = gold + rng.normal(0, 1e4, 500)
    report, _ = compared(regression(gold, np.float32(predicted)), regression(gold, predicted))
    assert [report["comparison"][x] for x in ("verdict", "mended", "broken")] == ["same", [], []]


def test_a_model_that_automates_less_is_worse_though_its_accuracy_is_not():
    new, old = (
        with_accuracy(right, 1000, confident=confident | (wrong <= ROWS), target_precision=0.95)
        for right, confident, wrong in ((897, ROWS < 250, 1000), (900, ROWS < 700, 980))
    )
    report, changes = compared(new, old)
    assert (changes["eval_accuracy"], changes["confident_share"]) == ("unclear", "worse")
    assert changes["confident_precision"] == "harmless"  # 100% and 97.2% both meet the target.
    assert report["comparison"]["verdict"] == "worse"
    assert "worse on share automated (25.0% against 72.0%)" in report.summary


def test_automating_more_by_missing_the_target_is_no_gain():
    new, old = (
        with_accuracy(800, 1000, sure=0.8, confident=x > ROWS, target_precision=0.95)
        for x in (1000, 500)
    )
    report, changes = compared(new, old)
    assert (changes["confident_share"], changes["confident_precision"]) == ("off_target", "worse")
    assert report["comparison"]["verdict"] == "worse"


def test_more_precision_for_less_recall_is_a_trade_off():
    rows = rows_of([("a", "b")] * 50)
    new, old = (multi_label(rows, np.tile(x, (50, 1)), "abc") for x in ([1, 0, 0], [1, 1, 1]))
    assert "in some ways and worse in others" in compared(new, old)[0].summary


@pytest.mark.parametrize(("distinct", "is_said"), [(100, True), (295, False)])
def test_a_test_of_repeated_rows_is_said_to_be_too_sure(distinct, is_said):
    rows = np.arange(300) % distinct
    results = answered(rows % 2, rows % 3 % 2, "ab", texts=[f"text {row}" for row in rows])
    report = make_report(results, model="new")
    assert report["repeated"] == 300 - distinct
    assert ("repeat an earlier one" in report.summary) == is_said


def test_texts_that_repeat_under_another_label_are_counted():
    texts = [f"{word} {row}" for word in ("text", " TEXT ") for row in range(40)]
    report = make_report(
        answered(np.arange(80) // 40, np.zeros(80, int), "ab", texts=texts), model="a"
    )
    assert "Warning: Of these 80 rows, 40 repeat an earlier text under another" in report.summary


def test_a_lost_threshold_is_named():
    old = with_accuracy(900, 1000, confident=ROWS < 700)
    assert "Only “old” marks answers" in compared(with_accuracy(900, 1000), old)[0].summary


@pytest.mark.parametrize(("sure", "verdict"), [(0.99, "worse"), (0.82, "unclear")])
def test_calibration_counts_once_confidence_is_unreliable(sure, verdict):
    new, old = (with_accuracy(800, 1000, sure=x) for x in (sure, 0.8))
    comparison = compared(new, old)[0]["comparison"]
    assert comparison["tests"]["calibration_error"]["value"] == pytest.approx(sure - 0.8)
    assert comparison["verdict"] == verdict


def test_a_row_that_was_wrong_can_still_get_worse():
    rows = rows_of([("a", "b", "c")] * 51)
    new, old = (multi_label(rows, np.tile(x, (51, 1)), "abc") for x in ([1, 0, 0], [1, 1, 0]))
    comparison = compared(new, old)[0]["comparison"]
    assert (len(comparison["broken"]), comparison["verdict"]) == (51, "worse")


def test_equal_models_are_told_apart_no_more_than_one_time_in_twenty():
    def model():
        is_confident = rng.random(100) < 0.7
        results = right_on(rng.random(100) < 0.8, confident=is_confident)
        spec = dataclasses.replace(results.report, sections=(), simple_baseline=None)
        return dataclasses.replace(results, report=spec)

    rng = np.random.default_rng(0)
    verdicts = [compared(model(), model())[0]["comparison"]["verdict"] for _ in range(100)]
    assert verdicts.count("unclear") >= 92  # Without the correction, about 87.


def test_a_verdict_says_which_model_was_trained_on_the_rows():
    new, old = with_accuracy(800, 1000, sure=0.8), with_accuracy(990, 1000, sure=0.99)
    report, _ = compared(new, old, baseline_trained_on=ROWS < 900)
    assert (
        "Note that “old” was trained on 900 of these 1,000 rows" in report.summary.splitlines()[-1]
    )


def test_a_new_tasks_metric_may_be_an_error():
    new, old = (
        dataclasses.replace(
            regression(ROWS, ROWS + x), metrics={"eval_miss": intervals.mean(x + ROWS % 2, np.inf)}
        )
        for x in (1, 5)
    )
    report, _ = compared(new, old)
    assert report.summary.startswith("Miss: 1.50 on 1,000 rows")
    assert "better on miss (1.50 against 5.50)" in report.html


def test_macro_f1_is_compared_where_only_one_model_predicts_a_class():
    gold = np.ones(40, int)
    new, old = (answered(gold, np.where(ROWS[:40] < 20, x, gold), "abc") for x in (0, 1))
    assert compared(new, old)[1]["eval_macro_f1"] == "worse"
