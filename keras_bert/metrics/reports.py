"""Scores as plain, aligned text."""

import unicodedata
from collections.abc import Mapping, Sequence

Scores = Mapping[str, float]


def precision_recall_f1(correct: int, predicted: int, gold: int) -> dict[str, float]:
    """Scores counts. What would be 0 / 0 is 0, as in scikit-learn and seqeval."""
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "support": gold,
    }


def _width(text: str) -> int:
    """Returns how many terminal columns a text takes: two for `猫`, none for an accent."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)


def aligned(rows: Sequence[Sequence[object]], *, left: int = 1) -> str:
    """Lays out rows with the first `left` columns flush left. Control characters are escaped."""
    table = [[c if c.isprintable() else repr(c)[1:-1] for c in map(str, row)] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - _width(cell))
        return cell + space if column < left else space + cell

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in table)


def score_table(title: str, scores: Sequence[tuple[str, Scores]]) -> str:
    rows = [
        [name, *(f"{score[key]:.3f}" for key in ("precision", "recall", "f1")), score["support"]]
        for name, score in scores
    ]
    return aligned([[title, "precision", "recall", "F1", "support"], *rows])
