import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from keras_bert.evaluation.classification import (
    class_report,
    multi_label_metrics,
    regression_metrics,
    single_label_metrics,
)

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("labels", "average"), [("ab", "binary"), ("abcde", "macro")])
def test_single_label_scores_equal_scikit_learns(labels, average):
    gold, predicted = np.random.default_rng(0).integers(min(len(labels), 4), size=(2, 99))
    assert single_label_metrics(gold, predicted, labels) == pytest.approx(
        {
            "eval_accuracy": metrics.accuracy_score(gold, predicted),
            "eval_f1": metrics.f1_score(gold, predicted, average=average),
            "eval_matthews": metrics.matthews_corrcoef(gold, predicted),
        }
    )


def test_multi_label_scores_equal_scikit_learns():
    gold, predicted = np.random.default_rng(0).random((2, 99, 3)) < 0.3
    assert multi_label_metrics(gold, predicted) == pytest.approx(
        {
            "eval_accuracy": metrics.accuracy_score(gold, predicted),
            "eval_precision": metrics.precision_score(gold, predicted, average="micro"),
            "eval_recall": metrics.recall_score(gold, predicted, average="micro"),
            "eval_f1": metrics.f1_score(gold, predicted, average="micro"),
            "eval_macro_f1": metrics.f1_score(gold, predicted, average="macro"),
        }
    )


def test_correlations_with_ties_equal_scipys():
    gold, predicted = np.random.default_rng(0).normal(size=(2, 99)).round(1)
    assert regression_metrics(gold, predicted) == pytest.approx(
        {
            "eval_pearson": stats.pearsonr(gold, predicted)[0],
            "eval_spearman": stats.spearmanr(gold, predicted)[0],
        }
    )


def test_undefined_scores_are_plain_zeros():
    scores = [
        *regression_metrics([1.0], [2.0]).values(),
        *regression_metrics([1, 2, 3], [0.1] * 3).values(),
        *single_label_metrics([1], [0], "ab").values(),
        multi_label_metrics([[False]], [[False]])["eval_f1"],
    ]
    assert [(type(score), score) for score in scores] == [(float, 0)] * 8


def test_the_report_aligns_wide_letters_and_keeps_labels_literal():
    assert class_report([0, 1, 1], [0, 1, 0], ["[b]\n", "猫"]).splitlines() == [
        "label  precision  recall     F1  support",
        "[b]\\n      0.500   1.000  0.667        1",
        "猫         1.000   0.500  0.667        2",
        "",
        "true \\ predicted  [b]\\n  猫",
        "[b]\\n                 1   0",
        "猫                    1   1",
    ]


def test_a_report_is_the_same_in_a_narrow_colour_terminal(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    long = ":smile: [link=x]" + " word" * 40
    report = class_report([0, 1], [0, 1], [long, "\x1b[31m"])
    assert report.splitlines()[1] == long + "      1.000   1.000  1.000        1"
    assert report.splitlines()[2].startswith("\\x1b[31m ")


def test_many_classes_get_a_list_of_their_commonest_mistakes():
    report = class_report([*range(100), 7, 7], [*range(100), 9, 9], [f"c{n}" for n in range(100)])
    assert report.splitlines()[-1].split() == ["c7", "c9", "2"]
    assert max(map(len, report.splitlines())) < 80


def test_a_multi_label_report_has_a_row_for_each_label():
    report = class_report([[1, 1], [0, 1]], [[1, 0], [1, 1]], "ab")
    assert [line.split() for line in report.splitlines()[1:]] == [
        ["a", "0.500", "1.000", "0.667", "1"],
        ["b", "1.000", "0.500", "0.667", "2"],
    ]
