import dataclasses

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from keras_bert.data.readers.squad import Answer, Question
from keras_bert.data.readers.texts import Example
from keras_bert.data.tags import Entity
from keras_bert.evaluation import baselines, figures
from keras_bert.evaluation.entities import score_entities
from keras_bert.evaluation.report import make_report
from keras_bert.evaluation.squad import score_answers
from tests.evaluation.made_up import multi_label, rows_of, single_label, with_spec


@pytest.fixture(scope="module")
def calibrated():
    """Labels that are drawn from the very probabilities that the model gives."""
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.3] * 4, 2000)
    gold = ["abcd"[rng.choice(4, p=row)] for row in probabilities]
    sure = probabilities.max(axis=1) > 0.9
    return single_label(rows_of(gold), probabilities, "abcd", confident=sure), gold


def test_classes_and_confusions_are_scikit_learns(calibrated):
    results, gold = calibrated
    expected = metrics.classification_report(gold, results.answers, output_dict=True)
    for row in figures.classes(results):
        ours = [row[key] for key in ("precision", "recall", "f1", "support")]
        assert ours == pytest.approx(list(expected[row["label"]].values()))
    matrix = np.zeros((4, 4))
    for x in figures.confusions(results):
        matrix["abcd".index(x["label"]), "abcd".index(x["answer"])] = len(x["rows"])
        assert all(gold[row["row"]] == x["label"] for row in x["rows"])
    assert (matrix == metrics.confusion_matrix(gold, results.answers) * (1 - np.eye(4))).all()


def test_calibration_has_15_bins_and_knows_what_chance_leaves(calibrated):
    results, _ = calibrated
    confidence = [decision.confidence for decision in results.decisions]
    right, said = calibration_curve(results.example_scores, confidence, n_bins=15)
    counts = np.histogram(confidence, np.linspace(0, 1, 16))[0]
    calibration = figures.calibration(results)
    assert calibration["error"] == pytest.approx(abs(right - said) @ counts[counts > 0] / 2000)
    assert calibration["error_by_chance"] == pytest.approx(calibration["error"], rel=0.4)


def test_a_threshold_of_the_curve_gives_its_coverage_even_among_ties():
    sure = np.array([0.9, 0.9, 0.9, 0.7, 0.6])
    results = single_label(
        rows_of("abaab"), np.stack([sure, 1 - sure], 1), "ab", confident=sure > 0.65
    )
    points = [list(point.values()) for point in figures.coverage(results)]
    np.testing.assert_allclose(points, [[0.9, 0.6, 2 / 3], [0.7, 0.8, 0.75], [0.6, 1, 0.6]])
    assert [figures.confident(results)[key] for key in ("coverage", "accuracy")] == [0.8, 0.75]


def test_the_first_suspect_has_the_least_likely_label():
    probabilities = np.array([[0.1, 0.9, 0], [0.01, 0.5, 0.49], [0.34, 0.33, 0.33]])
    suspects = figures.suspects(single_label(rows_of("aaa"), probabilities, "abc"))
    assert [x["place"] for x in suspects] == ["dev.csv, line 3", "dev.csv, line 2"]


def test_one_label_for_another_is_a_confusion_and_more_are_not():
    chosen = np.array([[1, 0, 1], [0, 0, 1]], float)
    results = multi_label(rows_of([("a", "b"), ("a", "b")]), chosen, "abc")
    pairs = {(x["label"], x["answer"], x["rows"][0]["row"]) for x in figures.confusions(results)}
    assert pairs == {("b", "c", 0), ("a", None, 1), ("b", None, 1), (None, "c", 1)}


def test_an_entitys_mistake_points_at_its_characters():
    gold = {Entity("LOC", 3, 11), Entity("PER", 15, 18)}
    given = {Entity("ORG", 3, 11): 0.9, Entity("PER", 12, 14): 0.5}
    results = score_entities(
        rows_of([None], ["in New York is Ada"]), [gold], [given], ["ORG", "PER"]
    )
    assert figures.untested(results) == ["ORG"]
    mistakes = {
        (x["label"], x["answer"]): row["text"][slice(*row["span"])]
        for x in figures.confusions(results)
        for row in x["rows"]
    }
    assert mistakes == {("LOC", "ORG"): "New York", (None, "PER"): "is", ("PER", None): "Ada"}


def test_any_of_the_right_answers_is_right_and_is_marked_where_the_model_found_it():
    context, answers = "York? In New York, NY", (Answer("New York", 9), Answer("NY", 19))
    predicted = [
        {"answer": context[start:end], "start": start, "end": end, "score": 0.9}
        for start, end in ((19, 21), (13, 17))
    ]
    results = score_answers([Question("1", "where?", context, answers, False)] * 2, predicted)
    right, half = map(figures.row_describer(with_spec(results, answers_are_spans=True)), (0, 1))
    assert (right["is_right"], right["marks"]) == (True, [[19, 21, "right"]])
    assert (half["is_right"], half["marks"]) == (False, [[13, 17, "wrong"], [9, 17, "right"]])


def simple_scores(rows, training, folds=None):
    scores = baselines.CLASSIFIER.scores(rows, baselines.splits_of(rows, training, folds))
    return {name: metric.value for name, metric in scores.items()}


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
    assert set(simple_scores(rows_of("aab", [""] * 3), rows_of("aaab", [""] * 4)).values()) == {
        2 / 3
    }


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
    assert figures.short_names(path) == [name]


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["/home/ada/may/dev.csv", "/home/ada/june/dev.csv"], ["may/dev.csv", "june/dev.csv"]),
        (["/home/ada/a/b/c/model", "/home/ada/z/b/c/model"], ["a/…/model", "z/…/model"]),
        (["model", "/home/ada/old/model"], ["model", "old/model"]),
        (["/home/ada/model", "/home/ada/model/", ""], ["model", "model", ""]),
        (["/x/a/dev.csv,/x/b/dev.csv", "/x/a/train.csv"], ["a/dev.csv,b/dev.csv", "train.csv"]),
    ],
)
def test_paths_of_one_name_keep_the_folder_that_tells_them_apart(paths, names):
    assert figures.short_names(*paths) == names


def test_a_row_is_placed_by_its_number_in_the_sheet_and_its_own_file():
    rows = [
        Example("x", None, "a", None, 9, f"/home/ada/{month}/dev.csv", sheet_row=4)
        for month in ("may", "june")
    ]
    suspects = figures.suspects(single_label(rows, [[0, 1]] * 2, "ab"))
    assert [x["place"] for x in suspects] == ["may/dev.csv, row 4", "june/dev.csv, row 4"]


def test_swapped_labels_are_blamed_for_a_high_threshold():
    """Of 1,000 answers at 0.99 or more, every tenth has a swapped label."""
    sure = np.linspace(0.999, 0.99, 1000)
    gold = ["b" if row % 10 == 0 else "a" for row in range(1000)]
    results = single_label(rows_of(gold), np.column_stack([sure, 1 - sure]), "ab")
    assert figures.label_noise(results, 0.95) == {"suspects": 100, "if_mended": 1}
    report = make_report(
        dataclasses.replace(results, target_precision=0.95), model="m", calibrated_on=results
    )
    assert "about 100% of its answers could reach the target" in report.summary
    assert figures.label_noise(results, 0.8) is None  # All of them reach that already.


def test_rows_that_a_model_picked_or_disputed_are_named():
    cells = [{"picked_as": "informative"}] * 2 + [{"picked_as": "random"}, {"current_label": ""}]
    rows = [dataclasses.replace(x, cells=y) for x, y in zip(rows_of("abab"), cells, strict=True)]
    summary = make_report(single_label(rows, [[0.9, 0.1]] * 4, "ab"), model="m").summary
    assert "Warning: Of these 4 rows, 2 were picked for labelling" in summary
    assert "Warning: Of these 4 rows, 1 had their label reviewed" in summary
