"""Why a classifier made its mistakes: the words that led it, and the most similar training rows."""

from collections.abc import Callable, Sequence

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import baselines, figures
from keras_bert.evaluation.figures import Figure
from keras_bert.lite.explanation import words_of

# Takes a text, any second text and a label, and returns what `explain` does.
Explain = Callable[[str, str | None, str], Figure]

# An explanation reads its text once for each word. This bounds them all together, in words.
_LEAST_BUDGET = 25_000
_MOST_READINGS, _COUNTED_ROWS = 64, 1000
_MARKED_WORDS, _MARKED_SHARE = 3, 0.3  # Of the heaviest word's weight.
_COMPARED_ROWS, _SIMILAR_ROWS, _QUOTED_CHARACTERS = 1000, 3, 400


def rows_to_explain(sample: Sequence[Example], tested: int) -> float:
    """Returns about how many rows like these the explanations of one report come to."""
    return max(tested / 2, _LEAST_BUDGET / (_words_a_row(sample) + 1))


def _count_words(text: str, text_pair: str | None) -> int:
    """A count of characters would make Chinese seem four times as cheap as it is."""
    return len(words_of(text)) + len(words_of(text_pair or ""))


def _words_a_row(rows: Sequence[Example]) -> float:
    sample = rows[:: len(rows) // _COUNTED_ROWS + 1]
    return sum(_count_words(x.text, x.text_pair) for x in sample) / max(len(sample), 1)


def with_reasons(
    confusions: Sequence[Figure],
    tested: Sequence[Example],
    training: Sequence[Example],
    explain: Explain,
) -> list[Figure]:
    """Adds `reasons` and `similar` to the rows, those of the commonest confusions first.

    Explaining costs about as much as answering the `tested` rows did, at most.
    """
    mistakes = [(x, row) for x in confusions for row in x["rows"]]
    budget = max(len(tested) * _words_a_row(tested), _LEAST_BUDGET)
    added: dict[int, Figure] = {id(row): {} for _, row in mistakes}
    for confusion, row in mistakes:
        words = _count_words(row["text"], row["text_pair"])
        cost = words * min(words + 1, _MOST_READINGS)
        if confusion["answer"] is not None and cost <= budget:
            budget -= cost
            explained = explain(row["text"], row["text_pair"], confusion["answer"])
            added[id(row)]["reasons"] = _heaviest(explained)
    compared = [row for _, row in mistakes[:_COMPARED_ROWS]] if training else []
    similar = _most_similar([tested[row["row"]] for row in compared], training)
    for row, neighbours in zip(compared, similar, strict=True):
        added[id(row)]["similar"] = neighbours
    return [x | {"rows": [row | added[id(row)] for row in x["rows"]]} for x in confusions]


def _heaviest(explained: Figure) -> list[list[list[int]]]:
    """Returns the spans that speak most for the answer: in the text, and in any second text."""
    sides = [explained["words"], explained.get("pair_words", [])]
    words = sorted((x for side in sides for x in side), key=lambda x: -x["weight"])
    heavy = [x for x in words[:_MARKED_WORDS] if x["weight"] > _MARKED_SHARE * words[0]["weight"]]
    return [[[x["start"], x["end"]] for x in side if x in heavy] for side in sides]


def _most_similar(rows: Sequence[Example], training: Sequence[Example]) -> list[list[Figure]]:
    """Goes by the TF-IDF of characters. In cross-validation, a row is not its own neighbour."""
    if not rows:
        return []
    features = baselines.tfidf(training, rows, "tfidf_characters")
    known, place = features[: len(training)].T.tocsr(), figures.place_describer(training)
    similar = []
    for row, vector in zip(rows, features[len(training) :], strict=True):
        likeness = (vector @ known).toarray()[0]
        nearest = np.argsort(-likeness, kind="stable")[: _SIMILAR_ROWS + 1]
        others = [training[x] for x in nearest if likeness[x] > 0 and training[x] is not row]
        similar.append(
            [
                {
                    "text": " | ".join(filter(None, [x.text, x.text_pair]))[:_QUOTED_CHARACTERS],
                    "label": list(x.label) if isinstance(x.label, tuple) else x.label,
                    "place": place(x),
                }
                for x in others[:_SIMILAR_ROWS]
            ]
        )
    return similar
