import json
import random

import pytest

from keras_bert.data.readers.squad import Answer, Question, read_questions
from keras_bert.evaluation.squad import best_null_threshold, score_answers, with_answers


def squad_metrics(questions, answers):
    results = [{"answer": answers[x.id], "score": 1.0, "start": 0, "end": 0} for x in questions]
    metrics = score_answers(questions, results).to_dict()
    assert metrics.pop("eval_examples") == len(questions)
    return metrics


def question(name, *answers):
    return Question(name, "", "", tuple(Answer(text, 0) for text in answers), not answers)


@pytest.mark.parametrize(
    ("prediction", "exact", "f1"),
    [("The  RED fox!", 100, 100), ("red red dog", 0, 40), ("vixen", 100, 100), ("", 0, 0)],
)
def test_the_closest_answer_counts_without_case_articles_or_punctuation(prediction, exact, f1):
    scores = squad_metrics([question("q", "a red fox", "vixen")], {"q": prediction})
    assert scores == pytest.approx({"exact_match": exact, "f1": f1})


def test_unanswerable_questions_are_also_scored_apart():
    questions = [question("a", "red fox"), question("b"), question("c")]
    assert squad_metrics(questions, {"a": "fox", "b": "", "c": "fox"}) == pytest.approx(
        {"exact_match": 100 / 3, "f1": 500 / 9}
        | {"HasAns_exact": 0, "HasAns_f1": 200 / 3, "HasAns_total": 1}
        | {"NoAns_exact": 50, "NoAns_f1": 50, "NoAns_total": 2}
    )


def test_questions_with_unknown_answers_are_not_scored():
    assert with_answers([Question("q", "", "", (), False), question("r")]) == [question("r")]


@pytest.mark.parametrize("seed", range(20))
def test_the_threshold_gives_the_best_score_of_any_even_with_ties(seed):
    rng = random.Random(seed)
    questions = [question("none"), *(question(n, *rng.choice([[], ["x y"]])) for n in "abcdefg")]
    spans = {q.id: rng.choice(["x y", "x", "z", ""]) for q in questions}
    odds = {q.id: rng.randint(-2, 2) for q in questions}

    def scores(threshold):
        answers = {name: "" if odds[name] > threshold else spans[name] for name in spans}
        return squad_metrics(questions, answers)

    best = best_null_threshold(questions, spans, odds)
    for name, key in (("exact", "exact_match"), ("f1", "f1")):
        expected = pytest.approx(max(scores(threshold)[key] for threshold in range(-3, 3)))
        assert best[f"best_{name}"] == expected
        assert scores(best[f"best_{name}_thresh"])[key] == expected


@pytest.mark.real_data
def test_googles_ensemble_gets_the_papers_scores(real_data):
    questions = read_questions(real_data / "squad/dev-v1.1.json", training=False)
    path = real_data / "squad/predictions/bert-ensemble.dev-v1.1.json"
    scores = squad_metrics(questions, json.loads(path.read_bytes()))
    assert scores == pytest.approx({"exact_match": 86.2, "f1": 92.2}, abs=0.05)
