"""Scores as plain, aligned text."""

import io
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

# So wide that no label is ever wrapped or cut.
_PAGE_WIDTH = 1_000_000

Scores = Mapping[str, float]


def precision_recall_f1(correct: int, predicted: int, gold: int) -> dict[str, float]:
    """Scores counts. What would be 0 / 0 is 0, as in scikit-learn and seqeval."""
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "support": gold,
    }


def _literal(cell: object) -> Text:
    """Returns a cell as text that is never markup, with its control characters escaped."""
    text = str(cell)
    return Text(text if text.isprintable() else repr(text)[1:-1])


def aligned(rows: Sequence[Sequence[object]], *, left: int = 1) -> str:
    """Lays out rows with the first `left` columns flush left, and the rest flush right."""
    table = Table.grid(padding=(0, 2))
    for column in range(len(rows[0])):
        table.add_column(justify="left" if column < left else "right")
    for row in rows:
        table.add_row(*map(_literal, row))
    page = io.StringIO()
    Console(file=page, width=_PAGE_WIDTH, force_terminal=False, force_jupyter=False).print(table)
    return page.getvalue().removesuffix("\n")


def score_table(title: str, scores: Sequence[tuple[str, Scores]]) -> str:
    rows = [
        [name, *(f"{score[key]:.3f}" for key in ("precision", "recall", "f1")), score["support"]]
        for name, score in scores
    ]
    return aligned([[title, "precision", "recall", "F1", "support"], *rows])
