"""What the figures are called, and how they are written, for a reader new to machine learning."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_bert.evaluation.report_spec import ReportSpec

Figures = Mapping[str, Any]  # A report, or one of the JSON objects in it.

# Characters that would steer a terminal, break a line, or turn the rest of a sentence around.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def spec(figures: Figures) -> ReportSpec:
    """Returns the task's words. The first reports stored none, and get the defaults."""
    return ReportSpec(**figures.get("spec", {"pipeline_tag": "", "purpose": "reads {input}"}))


def percent(share: float, decimals: int = 1) -> str:
    """Never rounds to all or nothing."""
    least = 10.0 ** -(decimals + 2)
    return f"{min(max(share, least), 1 - least) if 0 < share < 1 else share:.{decimals}%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")


def plural(noun: str) -> str:
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith("s") else "s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def rows(figures: Figures, count: int | None = None) -> str:
    """Counts the tested rows, or some of them, in the task's word for a row."""
    return counted(figures["eval_examples"] if count is None else count, spec(figures).row_noun)


def as_typed(text: str) -> str:
    """Escapes control characters. Joiners and special spaces, which scripts need, stay."""
    return _CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


def quoted(name: str) -> str:
    return f"“{as_typed(name if len(name) <= 80 else name[:79] + '…')}”"


class MetricWords(NamedTuple):
    title: str
    meaning: str = ""
    whole: float | None = 1  # The value that is written as 100%. None: not a percentage.

    @property
    def in_sentence(self) -> str:
        return re.sub(r"^(?!Matthews)[A-Z](?=[a-z])", lambda x: x[0].lower(), self.title)

    def written(self, value: float) -> str:
        return percent(value / self.whole) if self.whole else number(value)

    def gap(self, difference: float) -> str:
        if self.whole:
            return f"{100 * abs(difference) / self.whole:.1f} points"
        return f"{abs(difference):,.3f}" if abs(difference) >= 5e-4 else "under 0.001"


_METRICS = {
    "eval_accuracy": MetricWords("Accuracy", "How often its answer is entirely right."),
    "eval_f1": MetricWords(
        "F1", "A mark that falls with each miss and each false alarm. 100% is perfect."
    ),
    "eval_macro_f1": MetricWords(
        "Macro F1", "The classes' average mark, in which a rare class counts like a common one."
    ),
    "eval_precision": MetricWords(
        "Precision", "Of all that the model marked, the share that was right."
    ),
    "eval_recall": MetricWords(
        "Recall", "Of all that it should have marked, the share that it found."
    ),
    "eval_word_recall": MetricWords(
        "Word recall", "Of the words in any entity, the share that it marked, as whatever type."
    ),
    "eval_word_precision": MetricWords(
        "Word precision", "Of the words that it marked, the share that are in some entity."
    ),
    "eval_pearson": MetricWords(
        "Correlation",
        "How closely its numbers rise and fall with the true ones: 1 is perfectly, 0 not at all.",
        None,
    ),
    "eval_spearman": MetricWords(
        "Rank correlation", "How well it orders the rows: 1 is perfectly.", None
    ),
    "eval_mean_error": MetricWords(
        "Average error", "How far off it is, in the labels' own units.", None
    ),
    "f1": MetricWords(
        "F1", "How well its answers' words match the right ones. 100% is perfect.", 100
    ),
    "eval_ndcg_at_10": MetricWords(
        "nDCG@10",
        "How near the top of the first ten the relevant documents are. 1 is perfect.",
        None,
    ),
    "eval_mrr_at_10": MetricWords(
        "MRR@10", "1 if the first result is relevant, 1/2 if the second is.", None
    ),
    "eval_recall_at_100": MetricWords(
        "Recall@100", "The share of relevant documents in the first hundred."
    ),
    "eval_matthews": MetricWords(
        "Matthews correlation", "1 is perfect and 0 is guessing, however uneven the classes.", None
    ),
    "confident_share": MetricWords("Share automated"),
    "confident_precision": MetricWords("Precision when confident"),
    "calibration_error": MetricWords("Calibration error"),
    "exact_match": MetricWords(
        "Exact match", "The share of answers that are right word for word.", 100
    ),
}

BASELINES = {
    "tfidf_words": "Counting words",
    "tfidf_characters": "Counting characters",
    "bm25": "Keyword search",
    "commonest": "Always the commonest answer",
}


def metric(name: str) -> MetricWords:
    """A metric that a new task brings is called by its key."""
    title = name.removeprefix("eval_").replace("_", " ").capitalize()
    return _METRICS.get(name, MetricWords(title, whole=None))


def main_metric(figures: Figures) -> MetricWords:
    return metric(figures["main_score"])


def gain(figures: Figures, difference: float) -> float:
    """Signs a difference in the main metric so that more is better."""
    return difference if figures["main_score"] not in figures.get("errors", ()) else -difference


def featured(figures: Figures) -> list[str]:
    """The main metric, then any error: a correlation is blind to numbers that are all too high."""
    return list(dict.fromkeys([figures["main_score"], *figures.get("errors", ())]))


def interval(figures: Figures, name: str) -> str:
    return " to ".join(map(metric(name).written, figures["intervals"][name]))


def class_counts(scores: Figures) -> str:
    wrong = scores["answered"] - scores["right"]
    alarms = counted(wrong, "false alarm") if wrong else "no false alarm"
    return f"finds {scores['right']:,} of {scores['support']:,}, with {alarms}"


def tested_on(figures: Figures) -> str:
    source = figures["source"] and f" of {quoted(figures['source'])}"
    return f"Tested on {rows(figures)}{source}. {figures['method']}".strip()
