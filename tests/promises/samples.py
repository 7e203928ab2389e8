"""For each task: made-up rows, a tiny model, and its metrics as other libraries compute them."""

import random
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats
from sklearn import metrics

import keras_bert
from tests import support

WORDS = support.GOOD + support.BAD + support.FILLER
LABELS = ["maybe", "no", "yes"]


class Sample(NamedTuple):
    row: Callable  # From a random generator. Nothing in its texts tells its label.
    model: Callable
    recompute: Callable  # From a loaded model and rows, through `predict` alone.
    command: str
    flags: tuple = ()

    def rows(self, count, seed=0):
        rng = random.Random(seed)
        return [self.row(rng) for _ in range(count)]

    def save(self, folder):
        self.model().save_pretrained(folder, keras_bert.BertTokenizer(support.TOKENS))
        return str(folder)


def text(rng, length=7):
    return " ".join(rng.choices(WORDS, k=length))


def column(rows, name):
    return [row[name] for row in rows]


def classifier(labels, **arguments):
    return lambda: keras_bert.BertClassifier(support.tiny_model(), labels, **arguments)


def single_label(model, rows):
    gold, results = column(rows, "label"), model.predict(column(rows, "text"))
    answers = column(results, "label")
    return {
        "eval_accuracy": metrics.accuracy_score(gold, answers),
        "eval_macro_f1": metrics.f1_score(gold, answers, average="macro"),
        "eval_matthews": metrics.matthews_corrcoef(gold, answers),
        "eval_loss": -np.log([x["scores"][y] for x, y in zip(results, gold, strict=True)]).mean(),
    }


def multi_label(model, rows):
    sets = column(rows, "label"), column(model.predict(column(rows, "text")), "labels")
    gold, answers = ([[x in row for x in LABELS] for row in side] for side in sets)
    return {
        "eval_f1": metrics.f1_score(gold, answers, average="micro"),
        "eval_macro_f1": metrics.f1_score(gold, answers, average="macro", zero_division=0),
        "eval_precision": metrics.precision_score(gold, answers, average="micro", zero_division=0),
        "eval_recall": metrics.recall_score(gold, answers, average="micro"),
        "eval_accuracy": metrics.accuracy_score(gold, answers),
    }


def correlations(gold, answers):
    return {
        "eval_pearson": stats.pearsonr(gold, answers)[0],
        "eval_spearman": stats.spearmanr(gold, answers)[0],
    }


def regression(model, rows):
    pair = column(rows, "label"), column(model.predict(column(rows, "text")), "score")
    return correlations(*pair) | {"eval_mean_error": metrics.mean_absolute_error(*pair)}


def squashed_regressor():
    """As a reranker does, it answers with the sigmoid of its logit."""
    model = classifier(["score"], problem_type="regression")()
    model.head.dense.kernel.assign(10 * model.head.dense.kernel)
    model.settings = model.settings.replace(score_activation="sigmoid")
    return model


def tagged_row(rng):
    words = text(rng).split()
    place = rng.randrange(len(words) - 1)
    tags = ["O"] * place + ["B-LOC", "I-LOC"] + ["O"] * (len(words) - place - 2)
    return {"tokens": words, "tags": tags}


def tagging(model, rows):
    results = model.predict([" ".join(row["tokens"]) for row in rows])
    right = answered = 0
    for row, result in zip(rows, results, strict=True):
        place = row["tags"].index("B-LOC")
        start = sum(len(word) + 1 for word in row["tokens"][:place])
        gold = start, start + len(" ".join(row["tokens"][place : place + 2]))
        right += sum((x["start"], x["end"]) == gold for x in result["entities"])
        answered += len(result["entities"])
    return {
        "eval_f1": 2 * right / (answered + len(rows)),
        "eval_precision": right / max(answered, 1),
        "eval_recall": right / len(rows),
    }


def question_row(rng):
    words = rng.sample(support.GOOD + support.BAD + support.CITIES, 5)
    context, answer = " ".join(words), rng.choice(words)
    answers = {"text": [answer], "answer_start": [context.index(answer)]}
    return {"question": "where?", "context": context, "answers": answers}


def question_answering(model, rows):
    results = model.predict(column(rows, "question"), column(rows, "context"))
    pairs = [
        (x["answers"]["text"], y["answer"].split()) for x, y in zip(rows, results, strict=True)
    ]
    shared = [(Counter(a) & Counter(b)).total() / len(a + b) for a, b in pairs]
    return {"f1": 200 * np.mean(shared), "exact_match": 100 * np.mean([a == b for a, b in pairs])}


def multiple_choice(model, rows):
    results = model.predict(column(rows, "context"), [[x["ending0"], x["ending1"]] for x in rows])
    gold = column(rows, "label")
    return {
        "eval_accuracy": metrics.accuracy_score(gold, column(results, "choice")),
        "eval_loss": -np.log(np.choose(gold, np.transpose(column(results, "scores")))).mean(),
    }


def cosines(model, first, second):
    vectors = (column(model.predict(texts), "embedding") for texts in (first, second))
    return metrics.pairwise.cosine_similarity(*vectors)


def retrieval(model, rows):
    scores = cosines(model, column(rows, "query"), column(rows, "positive"))
    ranks = (scores >= scores.diagonal()[:, None]).sum(axis=1)
    return {
        "eval_ndcg_at_10": metrics.ndcg_score(np.eye(len(rows)), scores, k=10),
        "eval_mrr_at_10": np.mean((ranks <= 10) / ranks),
        "eval_recall_at_100": np.mean(ranks <= 100),
    }


def similarity(model, rows):
    scores = cosines(model, column(rows, "text1"), column(rows, "text2")).diagonal()
    return correlations(column(rows, "score"), scores)


SAMPLES = {
    "single_label": Sample(
        lambda rng: {"text": text(rng), "label": rng.choice(LABELS)},
        classifier(LABELS),
        single_label,
        "run_classifier",
    ),
    "multi_label": Sample(
        lambda rng: {"text": text(rng), "label": rng.sample(LABELS, rng.randint(1, 2))},
        classifier(LABELS, problem_type="multi_label"),
        multi_label,
        "run_classifier",
        (("problem_type", "multi_label"),),
    ),
    "regression": Sample(
        lambda rng: {"text": text(rng), "label": rng.random()},
        squashed_regressor,
        regression,
        "run_classifier",
        (("problem_type", "regression"),),
    ),
    "tagging": Sample(tagged_row, lambda: support.tiny_model("tagging"), tagging, "run_tagger"),
    "question_answering": Sample(
        question_row,
        lambda: support.tiny_model("question_answering"),
        question_answering,
        "run_squad",
    ),
    "multiple_choice": Sample(
        lambda rng: (
            {x: text(rng) for x in ("context", "ending0", "ending1")} | {"label": rng.randrange(2)}
        ),
        lambda: support.tiny_model("multiple_choice"),
        multiple_choice,
        "run_multiple_choice",
    ),
    "retrieval": Sample(
        lambda rng: {"query": text(rng), "positive": text(rng, 9)},
        support.tiny_model,
        retrieval,
        "run_embedder",
    ),
    "similarity": Sample(
        lambda rng: {"text1": text(rng), "text2": text(rng), "score": rng.random()},
        support.tiny_model,
        similarity,
        "run_embedder",
    ),
}
