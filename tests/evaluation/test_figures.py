import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from keras_bert.data.readers.squad import Answer, Question
from keras_bert.data.readers.texts import Example
from keras_bert.data.sentences import Sentence
from keras_bert.data.tags import Entity
from keras_bert.evaluation import baselines, figures, other_outcomes
from keras_bert.evaluation import results as outcomes


def rows_of(labels, texts=None, pairs=None):
    texts, pairs = texts or [""] * len(labels), pairs or [None] * len(labels)
    rows = zip(texts, pairs, labels, strict=True)
    return [Example(*row, None, line, "data/dev.csv") for line, row in enumerate(rows, 2)]


@pytest.fixture(scope="module")
def calibrated():
    """Labels that are drawn from the very probabilities that the model gives."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.3] * 4, 2000)
    gold = ["abcd"[rng.choice(4, p=row)] for row in probabilities]
    sure = probabilities.max(axis=1) > 0.9
    return outcomes.single_label(rows_of(gold), probabilities, "abcd", confident=sure), gold


def test_classes_and_confusions_are_scikit_learns(calibrated):
    found, gold = calibrated
    expected = metrics.classification_report(gold, found.answers, output_dict=True)
    for row in figures.classes(found):
        ours = [row[key] for key in ("precision", "recall", "f1", "support")]
        assert ours == pytest.approx(list(expected[row["label"]].values()))
    matrix = np.zeros((4, 4))
    for x in figures.confusions(found):
        matrix["abcd".index(x["label"]), "abcd".index(x["answer"])] = len(x["rows"])
        assert all(gold[row["row"]] == x["label"] for row in x["rows"])
    assert (matrix == metrics.confusion_matrix(gold, found.answers) * (1 - np.eye(4))).all()


def test_calibration_has_15_bins_and_knows_what_chance_leaves(calibrated):
    found, _ = calibrated
    confidence = [decision.confidence for decision in found.decisions]
    right, said = calibration_curve(found.example_scores, confidence, n_bins=15)
    counts = np.histogram(confidence, np.linspace(0, 1, 16))[0]
    calibration = figures.calibration(found)
    assert calibration["error"] == pytest.approx(abs(right - said) @ counts[counts > 0] / 2000)
    assert calibration["error_by_chance"] == pytest.approx(calibration["error"], rel=0.4)


def test_a_threshold_of_the_curve_gives_its_coverage_even_among_ties():
    sure = np.array([0.9, 0.9, 0.9, 0.7, 0.6])
    found = outcomes.single_label(
        rows_of("abaab"), np.stack([sure, 1 - sure], 1), "ab", confident=sure > 0.65
    )
    points = [list(point.values()) for point in figures.coverage(found)]
    np.testing.assert_allclose(points, [[0.9, 0.6, 2 / 3], [0.7, 0.8, 0.75], [0.6, 1, 0.6]])
    assert [figures.confident(found)[key] for key in ("coverage", "accuracy")] == [0.8, 0.75]


def test_the_first_suspect_has_the_least_likely_label():
    probabilities = np.array([[0.1, 0.9, 0], [0.01, 0.5, 0.49], [0.34, 0.33, 0.33]])
    suspects = figures.suspects(outcomes.single_label(rows_of("aaa"), probabilities, "abc"))
    assert [x["place"] for x in suspects] == ["dev.csv, line 3", "dev.csv, line 2"]


def test_one_label_for_another_is_a_confusion_and_more_are_not():
    chosen = np.array([[1, 0, 1], [0, 0, 1]], float)
    found = outcomes.multi_label(rows_of([("a", "b"), ("a", "b")]), chosen, "abc")
    pairs = {(x["label"], x["answer"], x["rows"][0]["row"]) for x in figures.confusions(found)}
    assert pairs == {("b", "c", 0), ("a", None, 1), ("b", None, 1), (None, "c", 1)}


def test_an_entitys_mistake_points_at_its_characters():
    sentence = Sentence(("in", "New", "York", "is", "Ada"), None, 1)
    gold = {Entity("LOC", 3, 11), Entity("PER", 15, 18)}
    given = {Entity("ORG", 3, 11): 0.9, Entity("PER", 12, 14): 0.5}
    found = other_outcomes.entities([sentence], [gold], [given], ["O", "B-ORG", "B-PER"])
    assert figures.untested(found) == ["ORG"]
    mistakes = {
        (x["label"], x["answer"]): row["text"][slice(*row["span"])]
        for x in figures.confusions(found)
        for row in x["rows"]
    }
    assert mistakes == {("LOC", "ORG"): "New York", (None, "PER"): "is", ("PER", None): "Ada"}


def test_an_answer_that_is_half_right_counts_in_f1_and_not_as_right():
    question = Question("1", "where?", "in New York", (Answer("New York", 3),), False)
    found = other_outcomes.questions([question] * 2, ["York", "the new york"], [0.9, 0.6])
    assert [x.value for x in found.measures.values()] == pytest.approx([(200 / 3 + 100) / 2, 50])
    assert [x["row"] for x in figures.suspects(found)] == [0]


def simple_scores(rows, training, folds=None):
    scores = baselines.CLASSIFIER.scores(rows, baselines.splits_of(rows, training, folds))
    return {name: measure.value for name, measure in scores.items()}


def chinese(count, seed):
    """Each text is one long word, and a single character decides its label."""
    rng = np.random.default_rng(seed)
    labels = ["a", "a", "a", "b"] * (count // 4)
    texts = ["".join(rng.choice(list("这部电影真的很是看了"), 8)) for _ in labels]
    return rows_of(labels, [x + "好坏"[y == "b"] for x, y in zip(texts, labels, strict=True)])


def test_characters_give_chinese_a_fair_baseline():
    expected = {"commonest": 0.75, "tfidf_words": 0.75, "tfidf_characters": 1}
    assert simple_scores(chinese(40, 0), chinese(200, 1)) == expected


def test_baselines_never_learn_from_the_fold_that_they_answer():
    rows = rows_of("aabb", ["x", "x", "y", "y"])
    assert set(simple_scores(rows, [], np.array([0, 0, 1, 1])).values()) == {0}
    assert simple_scores(rows, [], np.array([0, 1, 0, 1]))["tfidf_words"] == 1


def test_a_baseline_sees_whether_two_texts_agree():
    def pairs(words):
        return rows_of("ab" * 20, words[:40], [words[i + i % 2] for i in range(40)])

    words = [f"w{index}" for index in range(41)]
    assert simple_scores(pairs(words[::-1]), pairs(words))["tfidf_words"] > 0.9


def test_texts_that_are_all_empty_have_a_baseline_too():
    assert set(simple_scores(rows_of("aab"), rows_of("aaab")).values()) == {2 / 3}


def test_a_shared_row_may_differ_in_case_and_spacing_but_not_in_its_second_text():
    training = rows_of("ab", ["Café  au lait", "x"], ["", "one"])
    rows = rows_of("bbb", ["cafe\u0301 AU lait ", "x", "x"], ["", "one", "two"])
    shared = baselines.shared_rows(rows, baselines.splits_of(rows, training, None))
    assert shared.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/ada/out/tickets/", "tickets"),
        ("/srv/serving/12", "serving/12"),
        ("data/a.csv,/b/c.csv", "a.csv,c.csv"),
        ("data/a.csv + /b/c.csv", "a.csv + c.csv"),
    ],
)
def test_a_report_names_no_folders(path, name):
    assert figures.short_name(path) == name
