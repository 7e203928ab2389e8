import itertools

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from keras_bert.evaluation import intervals
from tests.evaluation.made_up import multi_label, regression, rows_of


@pytest.mark.parametrize(("right", "rows"), [(0, 1), (1, 1), (1, 2), (10, 10), (7, 9), (870, 1000)])
def test_an_accuracys_interval_is_wilsons(right, rows):
    expected = stats.binomtest(right, rows).proportion_ci(method="wilson")
    is_right = np.arange(rows) < right
    assert intervals.mean(is_right).interval() == pytest.approx(expected)
    assert intervals.mean(100 * is_right, 100).interval() == pytest.approx(100 * np.array(expected))


def label_sets(rng, rows):
    gold = rng.random((rows, 5)) < [0.5, 0.3, 0.2, 0.2, 0.1]
    chosen = gold ^ (rng.random((rows, 5)) < 0.15)
    examples = rows_of([tuple(itertools.compress("abcde", row)) for row in gold.tolist()])
    return multi_label(examples, chosen.astype(float), "abcde"), gold, chosen


def numbers(rng, rows):
    gold = 1e6 + rng.normal(size=rows)
    predicted = gold + rng.normal(size=rows)
    return regression(gold, predicted), gold, predicted


def test_scores_are_scikit_learns_and_scipys():
    rng = np.random.default_rng(0)
    results, *sides = label_sets(rng, 200)
    assert {name: x.value for name, x in results.metrics.items()} == pytest.approx(
        {
            "eval_f1": metrics.f1_score(*sides, average="micro"),
            "eval_macro_f1": metrics.f1_score(*sides, average="macro"),
            "eval_precision": metrics.precision_score(*sides, average="micro"),
            "eval_recall": metrics.recall_score(*sides, average="micro"),
            "eval_accuracy": metrics.accuracy_score(*sides),
        }
    )
    results, *sides = numbers(rng, 200)
    expected = stats.pearsonr(*sides)[0], stats.spearmanr(*sides)[0]
    expected += (metrics.mean_absolute_error(*sides),)
    assert [x.value for x in results.metrics.values()] == pytest.approx(expected)


@pytest.mark.parametrize("draw", [label_sets, numbers])
def test_95_in_100_intervals_hold_the_true_score(draw):
    rng = np.random.default_rng(0)
    truth = {name: x.value for name, x in draw(rng, 30_000)[0].metrics.items()}
    samples = [draw(rng, 100)[0].metrics for _ in range(400)]
    for name, true in truth.items():
        low, high = np.transpose([sample[name].interval() for sample in samples])
        # The jackknife leaves the ranks as they are, which errs on the wide side.
        most = 0.995 if name == "eval_spearman" else 0.98
        assert 0.915 < np.mean((low < true) & (true < high)) < most, name


def test_a_constant_answer_has_no_correlation():
    assert intervals.correlation(np.arange(7.0), np.full(7, 0.1)).value == 0


def test_two_accuracies_get_mcnemars_exact_test():
    new, old = [1] * 9 + [0] * 1 + [1] * 50, [0] * 9 + [1] * 1 + [1] * 50
    assert intervals.p_value(intervals.mean(new), intervals.mean(old)) == pytest.approx(22 / 2**10)


def test_other_scores_get_a_paired_permutation_test():
    rng = np.random.default_rng(0)
    old = rng.random(12)
    new = old + rng.normal(0.05, 0.1, 12)
    exact = stats.permutation_test([new - old], np.mean, permutation_type="samples").pvalue
    assert 0.01 < exact < 0.5
    results = intervals.p_value(intervals.mean(new), intervals.mean(old))
    assert results == pytest.approx(exact, abs=0.035)  # Three standard errors of 2,000 shuffles.


def test_correlations_are_compared_whatever_the_scale_of_the_answers():
    gold, *noise = np.random.default_rng(0).normal(size=(3, 200))
    better, worse = gold + 0.5 * noise[0], 1000 * (gold + noise[1]) + 5000
    assert intervals.p_value(*(intervals.correlation(gold, x) for x in (better, worse))) < 0.001
