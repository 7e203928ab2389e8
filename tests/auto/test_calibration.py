import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from keras_bert.auto import linear_probe
from keras_bert.auto.calibration import calibrate
from keras_bert.auto.cross_validation import (
    CrossValidation,
    OutOfFold,
    Selection,
    deal_folds,
    select,
)
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.readers.texts import Example
from keras_bert.task_specs.links import Sigmoid, Softmax
from keras_bert.task_specs.spec import Dataset

RNG = np.random.default_rng(0)
LOGITS = 2 * RNG.normal(size=(20_000, 5))
IDS = (LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(axis=1)  # Drawn from their softmax.
TARGETS = np.eye(5, dtype="f")[IDS]


def with_target(precision, logits, targets):
    return calibrate(Softmax(), logits, targets).with_target(precision, logits, targets)


def test_the_temperature_undoes_a_scale_and_the_precision_holds_on_other_rows():
    calibration = with_target(0.9, 3 * LOGITS[:5000], TARGETS[:5000])
    assert calibration.temperature == pytest.approx(3, rel=0.05)
    is_confident = [x["confident"] for x in calibration.results(3 * LOGITS[5000:], "abcde")]
    assert 0.9 <= np.mean((LOGITS.argmax(axis=1) == IDS)[5000:][is_confident]) < 0.93


def test_a_precision_out_of_reach_leaves_no_answer_confident():
    assert with_target(0.95, LOGITS[:500], TARGETS[500:1000]).confidence_threshold > 1


def test_each_labels_shift_is_undone_and_a_rare_one_gets_a_lower_threshold():
    logits = LOGITS[:, :2] - [0, 5]
    gold = np.float32(np.random.default_rng(1).random(logits.shape) < special.expit(logits))
    calibration = calibrate(Sigmoid(), logits + np.array([1, -1]), gold)
    assert calibration.shift == pytest.approx([-1, 1], abs=0.25)
    assert calibration.label_thresholds[1] < calibration.label_thresholds[0] < 0.5


def test_a_rare_label_that_is_learnt_faintly_is_still_answered():
    true = LOGITS * [1, 1, 1, 1, 2] - [0, 0, 0, 0, 11]
    gold = np.float32(np.random.default_rng(1).random(true.shape) < special.expit(true))
    faint = true * [1, 1, 1, 1, 0.25] - [0, 0, 0, 0, 3]
    calibration = calibrate(Sigmoid(), faint, gold)
    assert calibration.temperature == pytest.approx([1, 1, 1, 1, 0.25], rel=0.1)
    answered = calibration.decide(faint)[1][:, 4]
    assert answered.sum() == pytest.approx(gold[:, 4].sum(), rel=0.5)


def test_a_label_with_one_row_that_was_never_found_is_not_answered_everywhere():
    logits, gold = LOGITS[:500, :2].copy(), np.float32(LOGITS[:500, :2] > 0)
    logits[:, 1], gold[:, 1] = -6 + logits[:, 1] / 10, np.arange(500) == 0
    assert not calibrate(Sigmoid(), logits, gold).decide(logits)[1][:, 1].any()


def test_a_probe_from_zero_is_logistic_regression():
    vectors = np.float32(LOGITS[:2000])
    start = linear_probe.LinearHead(np.zeros((5, 5), "f"), np.zeros(5, "f"))
    head = linear_probe.fit(Softmax(), vectors, TARGETS[:2000], start, 1)
    theirs = LogisticRegression(C=1).fit(vectors, IDS[:2000]).predict_proba(vectors)
    assert np.abs(special.softmax(head.logits(vectors), 1) - theirs).max() < 0.03


def test_folds_keep_duplicates_together_and_spread_each_class():
    keys = [index // 2 for index in range(200)]
    folds = deal_folds([(str(key), "") for key in keys], [key % 10 for key in keys], 5, seed=1)
    assert (folds[::2] == folds[1::2]).all()
    assert all(np.bincount(folds[2 * label :: 20]).tolist() == [2] * 5 for label in range(10))


def test_the_best_of_many_guessers_scores_as_a_guesser_does():
    rows = [Example(str(index), None, "ab"[index % 2], None, 0) for index in range(40)]
    validation = CrossValidation(
        Dataset(Settings(task="classification", labels=("a", "b")), rows), None
    )
    rng, flattered, honest = np.random.default_rng(0), [], []
    for _ in range(15):
        guesses = [OutOfFold(validation, np.arange(40), x) for x in rng.normal(size=(8, 40, 2))]
        best = select(list(map(Selection, guesses)), guesses)
        flattered.append(best.estimator.score.value)
        honest.append(best.estimator.results(best.replaced).main.value)
    assert np.mean(flattered) > 0.58
    assert np.mean(honest) == pytest.approx(0.5, abs=0.05)
