"""A model's answers to labelled rows, and their metrics. Every reported score comes from here."""

import dataclasses
import io
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.report_spec import ReportSpec

if TYPE_CHECKING:
    from keras_bert.evaluation.search_methods import SearchMethods

# A wider confusion matrix doesn't fit a terminal, so its largest cells are listed instead.
_MATRIX_CLASSES, _LISTED_CONFUSIONS = 15, 20

Answer = str | float | tuple[str, ...]


class Decision(NamedTuple):
    """A label or an entity that was wanted, or answered, or both."""

    row: int
    wanted: str | None  # None: nothing should have been answered.
    answered: str | None  # None: it was missed.
    is_right: bool
    confidence: float | None = None  # In what was answered.
    span: tuple[int, int] | None = None  # The characters of an entity or an answer.


class ClassScores(TypedDict):
    precision: float
    recall: float
    f1: float
    support: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationResults:
    rows: Sequence[Example]
    answers: Sequence[Answer]  # Each is to be compared with its row's label.
    metrics: Mapping[str, Metric]  # The main one first.
    example_scores: np.ndarray  # [rows]: the higher, the better the answer. A right one has 1.
    label_issue_scores: np.ndarray  # [rows]: how firmly the model disputes the label, or 0.
    other_metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)  # No interval.
    decisions: Sequence[Decision] = ()
    labels: Sequence[str] = ()
    confident: np.ndarray | None = None  # [rows], if the model has a confidence threshold.
    # Where a row's answers are spans: `confident` counts them, and this those that are right.
    confident_right: np.ndarray | None = None
    target_precision: float | None = None
    methods: "SearchMethods | None" = None  # Other ways to answer the same queries.
    in_scope: np.ndarray | None = None  # [rows], if the model has a scope.
    off_topic: "EvaluationResults | None" = None  # Of the rows labelled as out of scope.
    # From the task's record.
    kind: str = ""
    report: ReportSpec = dataclasses.field(
        default_factory=lambda: ReportSpec(pipeline_tag="", purpose="")
    )

    @property
    def main(self) -> Metric:
        return next(iter(self.metrics.values()))

    def confident_metrics(self) -> tuple[Metric, Metric]:
        """Returns the share of the answers that are confident, and the precision of those."""
        assert self.confident is not None
        answers, right = np.ones(len(self.rows), np.intp), self.example_scores == 1
        if self.confident_right is not None:
            rows = [x.row for x in self.decisions if x.confidence is not None]
            answers, right = np.bincount(rows, minlength=len(self.rows)), self.confident_right
        precision = intervals.ratio(np.minimum(right, self.confident), self.confident)
        return intervals.ratio(self.confident, answers), precision

    def to_dict(self) -> dict[str, float]:
        """Returns what `pipeline.evaluate` does, and `eval_results.txt` holds."""
        values = {name: metric.value for name, metric in self.metrics.items()}
        count = {"eval_examples": len(self.rows)} if self.rows else {}
        methods = self.methods.to_dict() if self.methods else {}
        return {**values, **self.other_metrics, **methods, **self.scope_metrics(), **count}

    def scope_metrics(self) -> dict[str, float]:
        shares = {} if self.in_scope is None else {"eval_in_scope": float(self.in_scope.mean())}
        if self.off_topic and self.off_topic.in_scope is not None:
            shares["eval_out_of_scope_recall"] = float(np.mean(~self.off_topic.in_scope))
        return shares

    def class_scores(self) -> dict[str, ClassScores]:
        """Scores each of the model's labels, and any other that the rows have."""
        wanted = Counter(x.wanted for x in self.decisions)
        answered = Counter(x.answered for x in self.decisions)
        right = Counter(x.wanted for x in self.decisions if x.is_right)
        return {
            name: precision_recall_f1(right[name], answered[name], wanted[name])
            for name in (*self.labels, *wanted)
            if name is not None and self.labels
        }

    def classification_report(self) -> str:
        """Returns each label's scores as plain text, then the confusions between labels."""
        if not self.labels:
            return ""
        scores = self.class_scores()
        rows: list[Sequence[object]] = [
            [name, f"{x['precision']:.3f}", f"{x['recall']:.3f}", f"{x['f1']:.3f}", x["support"]]
            for name, x in scores.items()
        ]
        report = _aligned([["label", "precision", "recall", "F1", "support"], *rows])
        counts = Counter((x.wanted, x.answered) for x in self.decisions)
        if any(None in pair for pair in counts) or len(self.decisions) != len(self.rows):
            return report  # A confusion matrix needs one label and one answer for each row.
        if len(scores) <= _MATRIX_CLASSES:
            rows = [[true, *(counts[true, answer] for answer in scores)] for true in scores]
            confusions = _aligned([["true \\ predicted", *scores], *rows])
        else:
            rows = [[*pair, count] for pair, count in counts.most_common() if pair[0] != pair[1]]
            confusions = _aligned(
                [["true", "mistaken for", "times"], *rows[:_LISTED_CONFUSIONS]], 2
            )
        return f"{report}\n\n{confusions}"


def precision_recall_f1(correct: int, predicted: int, gold: int) -> ClassScores:
    """What would be 0 / 0 is 0, as in scikit-learn and seqeval."""
    return {
        "precision": correct / max(predicted, 1),
        "recall": correct / max(gold, 1),
        "f1": 2 * correct / max(predicted + gold, 1),
        "support": gold,
    }


def f1_metrics(decisions: Sequence[Decision], rows: int) -> dict[str, Metric]:
    """Returns the micro-averaged F1, precision and recall, and the macro-averaged F1."""
    names = {name for x in decisions for name in (x.wanted, x.answered) if name is not None}
    ids = {name: index for index, name in enumerate(sorted(names))}
    right, wanted, answered = np.zeros((3, rows, len(ids)), np.int32)  # [rows, classes]
    for decision in decisions:
        if decision.wanted is not None:
            wanted[decision.row, ids[decision.wanted]] += 1
            right[decision.row, ids[decision.wanted]] += decision.is_right
        if decision.answered is not None:
            answered[decision.row, ids[decision.answered]] += 1
    hits = right.sum(axis=1)
    return {
        "eval_f1": intervals.ratio(2 * hits, (wanted + answered).sum(axis=1)),
        "eval_macro_f1": intervals.mean_ratio(2 * right, wanted + answered, sorted(names)),
        "eval_precision": intervals.ratio(hits, answered.sum(axis=1)),
        "eval_recall": intervals.ratio(hits, wanted.sum(axis=1)),
    }


def f1_of_each_row(f1: Metric) -> np.ndarray:
    """A row with nothing wanted and nothing answered has 1."""
    return np.where(f1.tallies[:, 1] > 0, f1.formula(f1.tallies), 1.0)


def _aligned(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Lays out rows with the first `left` columns flush left, and the rest flush right."""

    def literal(cell: object) -> Text:  # Never markup, and never a terminal's control code.
        is_control = (unicodedata.category(x) in ("Cc", "Cs", "Zl", "Zp") for x in str(cell))
        return Text(repr(cell)[1:-1] if any(is_control) else str(cell))

    table = Table.grid(padding=(0, 2))
    for column in range(len(rows[0])):
        table.add_column(justify="left" if column < left else "right")
    for row in rows:
        table.add_row(*map(literal, row))
    page = io.StringIO()  # It is so wide that no label is ever wrapped or cut.
    Console(file=page, width=1_000_000, force_terminal=False, force_jupyter=False).print(table)
    return page.getvalue().removesuffix("\n")
