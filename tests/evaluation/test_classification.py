import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import classification

pytestmark = pytest.mark.filterwarnings("error")


def rows_of(labels):
    return [Example("", None, label, None, 0) for label in labels]


def single(gold, predicted, labels):
    """The answer has 0.6, and the other labels share the rest."""
    rest = dict.fromkeys(labels, 0.4 / (len(labels) - 1))
    results = [{"label": labels[x], "scores": rest | {labels[x]: 0.6}} for x in predicted]
    return classification.single_label(rows_of(labels[x] for x in gold), results)


def multi(gold, predicted, labels="abc"):
    def names(row):
        return tuple(x for x, is_on in zip(labels, row, strict=False) if is_on)

    results = [
        {"labels": names(x), "scores": dict(zip(labels, np.where(x, 0.8, 0.2), strict=False))}
        for x in predicted
    ]
    return classification.multi_label(rows_of(map(names, gold)), results)


def numbers(gold, predicted):
    return classification.regression(rows_of(gold), [{"score": x} for x in predicted])


def class_report(*arguments):
    return single(*arguments).classification_report()


@pytest.mark.parametrize(("labels", "average"), [("ab", "binary"), ("abcde", "macro")])
def test_single_label_scores_equal_scikit_learns(labels, average):
    gold, predicted = np.random.default_rng(0).integers(min(len(labels), 4), size=(2, 99))
    assert single(gold, predicted, labels).to_dict() == pytest.approx(
        {
            "eval_examples": 99,
            "eval_macro_f1": metrics.f1_score(gold, predicted, average="macro"),
            "eval_loss": -np.log(np.where(gold == predicted, 0.6, 0.4 / (len(labels) - 1))).mean(),
            "eval_accuracy": metrics.accuracy_score(gold, predicted),
            "eval_f1": metrics.f1_score(gold, predicted, average=average),
            "eval_matthews": metrics.matthews_corrcoef(gold, predicted),
        }
    )


def test_multi_label_scores_equal_scikit_learns():
    gold, predicted = np.random.default_rng(0).random((2, 99, 3)) < 0.3
    assert multi(gold, predicted).to_dict() == pytest.approx(
        {
            "eval_examples": 99,
            "eval_loss": metrics.log_loss(gold.ravel(), np.where(predicted, 0.8, 0.2).ravel()),
            "eval_accuracy": metrics.accuracy_score(gold, predicted),
            "eval_precision": metrics.precision_score(gold, predicted, average="micro"),
            "eval_recall": metrics.recall_score(gold, predicted, average="micro"),
            "eval_f1": metrics.f1_score(gold, predicted, average="micro"),
            "eval_macro_f1": metrics.f1_score(gold, predicted, average="macro"),
        }
    )


def test_correlations_with_ties_equal_scipys():
    gold, predicted = np.random.default_rng(0).normal(size=(2, 99)).round(1)
    assert numbers(gold, predicted).to_dict() == pytest.approx(
        {
            "eval_examples": 99,
            "eval_loss": metrics.mean_squared_error(gold, predicted),
            "eval_mean_error": metrics.mean_absolute_error(gold, predicted),
            "eval_pearson": stats.pearsonr(gold, predicted)[0],
            "eval_spearman": stats.spearmanr(gold, predicted)[0],
        }
    )


def test_undefined_scores_are_plain_zeros():
    scores = [
        *(numbers([1.0], [2.0]).to_dict()[x] for x in ("eval_pearson", "eval_spearman")),
        *(numbers([1, 2, 3], [0.1] * 3).to_dict()[x] for x in ("eval_pearson", "eval_spearman")),
        *(single([1], [0], "ab").to_dict()[f"eval_{x}"] for x in ("accuracy", "f1", "matthews")),
        multi([[False]], [[False]]).to_dict()["eval_f1"],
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
    report = multi([[1, 1], [0, 1]], [[1, 0], [1, 1]]).classification_report()
    assert [line.split() for line in report.splitlines()[1:]] == [
        ["a", "0.500", "1.000", "0.667", "1"],
        ["b", "1.000", "0.500", "0.667", "2"],
    ]


def test_a_label_with_a_half_space_prints_as_typed():
    assert "نرم\u200cافزار" in class_report([0, 1], [0, 1], ["نرم\u200cافزار", "b"])


def test_only_a_number_far_off_the_others_is_suspect():
    gold = np.arange(50.0)
    predicted = gold + np.random.default_rng(0).uniform(-1, 1, 50)
    predicted[7] += 20
    assert np.flatnonzero(numbers(gold, predicted).label_issue_scores).tolist() == [7]


def test_one_label_that_is_surely_wrong_is_more_suspect_than_several_in_doubt():
    rows = [Example(text, None, tuple(text), None, 1) for text in ("abc", "a")]
    scores = dict.fromkeys("abc", 0.4), dict.fromkeys("abc", 0.01)
    results = classification.multi_label(rows, [{"labels": [], "scores": x} for x in scores])
    assert results.label_issue_scores == pytest.approx([0.6, 0.99])
