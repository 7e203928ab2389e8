"""What the figures are called, and how they are written, for a reader new to machine learning."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Figures = Mapping[str, Any]


def percent(share: float, decimals: int = 1) -> str:
    """Never rounds to all or nothing."""
    least = 10.0 ** -(decimals + 2)
    return f"{min(max(share, least), 1 - least) if 0 < share < 1 else share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def quoted(name: str) -> str:
    """Quotes a user's name for something, without characters that would steer a terminal."""
    name = name if name.isprintable() else repr(name)[1:-1]
    return f"“{name if len(name) <= 80 else name[:79] + '…'}”"


class Score(NamedTuple):
    title: str
    meaning: str
    whole: float | None = 1  # The value that is written as 100%. None: not a percentage.

    def written(self, value: float) -> str:
        if self.whole:
            return percent(value / self.whole)
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"

    def gap(self, difference: float) -> str:
        if self.whole:
            return f"{100 * abs(difference) / self.whole:.1f} points"
        return f"{abs(difference):.3f}"


_SCORES = {
    "eval_accuracy": Score("Accuracy", "How often its answer is entirely right."),
    "eval_f1": Score(
        "F1", "A mark that falls with each miss and each false alarm. 100% is perfect."
    ),
    "eval_macro_f1": Score(
        "Macro F1", "The classes' average mark, in which a rare class counts like a common one."
    ),
    "eval_precision": Score("Precision", "Of all that the model marked, the share that was right."),
    "eval_recall": Score("Recall", "Of all that it should have marked, the share that it found."),
    "eval_pearson": Score(
        "Correlation",
        "How closely its numbers rise and fall with the true ones: 1 is perfectly, 0 not at all.",
        None,
    ),
    "eval_spearman": Score(
        "Rank correlation", "How well it orders the rows: 1 is perfectly.", None
    ),
    "eval_mean_error": Score("Average error", "How far off it is, in the labels' own units.", None),
    "f1": Score("F1", "How well its answers' words match the right ones. 100% is perfect.", 100),
    "eval_ndcg_at_10": Score(
        "nDCG@10",
        "How near the top of the first ten the relevant documents are. 1 is perfect.",
        None,
    ),
    "eval_mrr_at_10": Score(
        "MRR@10", "1 if the first result is relevant, 1/2 if the second is.", None
    ),
    "eval_recall_at_100": Score(
        "Recall@100", "The share of relevant documents in the first hundred."
    ),
    "exact_match": Score("Exact match", "The share of answers that are right word for word.", 100),
}

BASELINES = {
    "tfidf_words": "Counting words",
    "tfidf_characters": "Counting characters",
    "commonest": "Always the commonest answer",
}


def score(name: str) -> Score:
    return _SCORES[name]


def main_score(figures: Figures) -> Score:
    return score(figures["main_score"])


def interval(figures: Figures, name: str) -> str:
    return " to ".join(map(score(name).written, figures["intervals"][name]))


def class_counts(found: Figures) -> str:
    wrong = found["answered"] - found["right"]
    alarms = counted(wrong, "false alarm") if wrong else "no false alarm"
    return f"finds {found['right']:,} of {found['support']:,}, with {alarms}"


def tested_on(figures: Figures) -> str:
    source = figures["source"] and f" of {quoted(figures['source'])}"
    return f"Tested on {counted(figures['eval_examples'], 'row')}{source}. {figures['method']}"
