"""The figures of a report, as the plain lists and dicts that `report.json` holds."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from keras_bert.data.readers.texts import Example
from keras_bert.errors import at
from keras_bert.evaluation import intervals
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.results import Decision, EvaluationResults, precision_recall_f1

Figure = dict[str, Any]  # A JSON object.
Mark = list[int | str]  # The start and end of some characters, then "right" or "wrong".

_CALIBRATION_BINS = 15
# The calibration error, beyond what chance explains, up to which confidence is reliable.
RELIABLE_CALIBRATION = 0.03
_COVERAGE_STEPS = 100
_SCATTERED_ROWS = 1000
_WORST_ROWS = 100
WORTH_MENDING = 0.1  # A gain in the share of answers that are confident.
_SURELY_SUSPECT = 0.95  # The probability that the model gives to other labels than the row's.


def short_names(*names: str) -> list[str]:
    """Keeps only the end of each path, and any folder that tells it from another of that name.

    `/home/ada/may/data/dev.csv` beside `/home/ada/june/data/dev.csv` is `may/…/dev.csv`. A name may
    be several paths, with commas or ` + ` between them.
    """
    pieces = [re.split(r"(,| \+ )", name) for name in names]
    paths = {
        path: (PurePath(path).parts or Path.cwd().parts)[::-1]
        for path in {path for name in pieces for path in name[::2] if path}
    }

    def shortened(parts: tuple[str, ...]) -> str:
        depths = {0, 1} if parts[0].isdigit() else {0}  # A SavedModel's version, as in `serving/1`.
        for other in paths.values():
            differences = (n for n, (a, b) in enumerate(zip(parts, other, strict=False)) if a != b)
            depths.add(next(differences, len(other) if len(other) < len(parts) else 0))
        kept = (x if n in depths else "…" for n, x in enumerate(parts[: max(depths) + 1]))
        return re.sub("(…/)+", "…/", "/".join(reversed([*kept]))).lstrip("/…")

    return ["".join(shortened(paths[x]) if x in paths else x for x in name) for name in pieces]


def row_describer(results: EvaluationResults) -> Callable[[int], Figure]:
    """Returns a function that gives a row's place, texts, label and answer, from its position."""
    quote = row_quoter(results.rows)
    quotes_context, decisions = results.report.answers_are_spans, defaultdict(list)
    for decision in results.decisions:
        decisions[decision.row].append(decision)

    def describe(index: int) -> Figure:
        row = results.rows[index]
        marks: list[Mark] = [
            [*x.span, "right" if x.is_right else "wrong"]
            for x in decisions[index]
            if x.span and x.span[0] != x.span[1] and (quotes_context or not x.is_right)
        ]
        is_right = bool(results.example_scores[index] == 1)
        if quotes_context and not (is_right and marks):
            marks += _label_marks(row)
        return {
            "row": int(index),
            **quote(row),
            "label": _plain(row.label),
            "answer": _plain(results.answers[index]),
            "is_right": is_right
            if results.decisions
            else None,  # A number is neither right nor wrong.
            "marks": marks,
        }

    return describe


def _plain(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value


def row_quoter(rows: Sequence[Example]) -> Callable[[Example], Figure]:
    """Returns a function that gives the place and the texts of one of these rows."""
    place, fields = place_describer(rows), ("line", "sheet_row", "id", "text", "text_pair")
    return lambda row: {"place": place(row)} | {name: getattr(row, name) for name in fields}


def place_describer(rows: Sequence[Example]) -> Callable[[Example], str]:
    """Returns a function that says where one of these rows stands, with its path shortened."""
    paths = list({row.source for row in rows if isinstance(row.source, str)})
    return functools.partial(_place, names=dict(zip(paths, short_names(*paths), strict=True)))


def _place(row: Example, names: dict[str, str]) -> str:
    source = names[row.source] if isinstance(row.source, str) else row.source
    place = at(source, row.line).removeprefix(", ") if row.line or source else ""
    if row.sheet_row:  # A cell of several lines would put the file's line past the sheet's row.
        place = f"{source}, row {row.sheet_row}"
    return ", ".join(filter(None, [place, row.id and f"id {row.id}"]))


def _label_marks(row: Example) -> list[Mark]:
    """Finds the first right answer in the context, as whole words if it stands there so."""
    answer = re.escape(row.label[0]) if isinstance(row.label, tuple) and row.label else ""
    context = row.text_pair or ""
    match = re.search(rf"(?<!\w){answer}(?!\w)", context) or re.search(answer, context)
    return [[*match.span(), "right"]] if answer and match else []


def classes(results: EvaluationResults) -> list[Figure]:
    """Scores each class that occurs or is predicted, the weakest first."""
    wanted = Counter(x.wanted for x in results.decisions)
    answered = Counter(x.answered for x in results.decisions)
    right = Counter(x.wanted for x in results.decisions if x.is_right)
    scores: list[Figure] = [
        {"label": name, "answered": answered[name], "right": right[name]}
        | precision_recall_f1(right[name], answered[name], wanted[name])
        for name in wanted | answered
        if name is not None and results.labels
    ]
    return sorted(scores, key=lambda x: (x["f1"], -x["support"], x["label"]))


def untested(results: EvaluationResults) -> list[str]:
    """Returns the model's classes of which the rows have no case."""
    wanted = {decision.wanted for decision in results.decisions}
    return [label for label in results.labels if label not in wanted]


def confusions(results: EvaluationResults) -> list[Figure]:
    """Groups the mistakes, the commonest first. In each group, the most confident come first."""
    groups: defaultdict[tuple[str | None, str | None], list[Decision]] = defaultdict(list)
    for decision in sorted(results.decisions, key=lambda x: -(x.confidence or 0)):
        if not decision.is_right and results.labels:
            groups[decision.wanted, decision.answered].append(decision)
    describe = row_describer(results)
    return [
        {
            "label": wanted,
            "answer": answered,
            "count": len(group),
            "rows": [
                describe(x.row) | {"confidence": x.confidence, "span": _plain(x.span)}
                for x in group
            ],
        }
        for (wanted, answered), group in sorted(groups.items(), key=lambda x: -len(x[1]))
    ]


def _confidences(decisions: Sequence[Decision]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each answer's row, its confidence, and whether it is right."""
    answers = [(x.row, x.confidence, x.is_right) for x in decisions if x.confidence is not None]
    rows, confidence, right = np.array(answers, float).reshape(-1, 3).T
    return rows.astype(int), confidence, right


def coverage(results: EvaluationResults) -> list[Figure]:
    """Scores the most confident 1%, 2%, ... of the answers. No threshold can separate ties."""
    _, confidence, right = _confidences(results.decisions)
    if not len(right):
        return []
    order = np.argsort(-confidence)
    falling, hits = confidence[order], np.cumsum(right[order])
    counts = -(-len(right) * np.arange(1, _COVERAGE_STEPS + 1) // _COVERAGE_STEPS)
    counts = np.unique(np.searchsorted(-falling, -falling[counts - 1], side="right"))
    return [
        {
            "threshold": float(falling[count - 1]),
            "coverage": count / len(right),
            "accuracy": float(hits[count - 1]) / count,
        }
        for count in counts.tolist()
    ]


def confident(results: EvaluationResults) -> Figure | None:
    if results.confident is None:
        return None
    share, of_all = results.confident_metrics()
    precision = of_all.of_rows(results.confident > 0) if results.confident.any() else None
    return {
        "rows": int(results.confident.sum()),
        "coverage": share.value,
        "accuracy": precision and precision.value,
        "interval": precision and list(precision.interval()),
        "target": results.target_precision,
        # The threshold passes whole rows. The curve counts those only if each has one answer.
        "is_on_curve": results.confident_right is not None
        or [x.row for x in results.decisions] == list(range(len(results.rows))),
    }


def label_noise(out_of_fold: EvaluationResults | None, target: float | None) -> Figure | None:
    """Says what share of the answers would reach the target, if the likeliest suspects are wrong.

    A wrong label on a held-out row looks like a confident mistake, and so raises the threshold.
    """
    if not (out_of_fold and target):
        return None
    rows, confidence, right = _confidences(out_of_fold.decisions)
    if rows.tolist() != list(range(len(out_of_fold.rows))):  # A row has several answers.
        return None
    is_suspect = out_of_fold.label_issue_scores > _SURELY_SUSPECT
    order, counts = np.argsort(-confidence), np.arange(1, len(rows) + 1)
    in_scope = True if out_of_fold.in_scope is None else out_of_fold.in_scope
    can_pass = (confidence >= min(0.5, target)) & in_scope

    def share(is_right: np.ndarray) -> float:
        assured = intervals.wilson(np.cumsum(is_right[order]) / counts, counts, z=1)[0]
        passed = order[: counts[assured >= target].max(initial=0)]
        return float(np.sum(can_pass[passed]) / len(rows))

    if (mended := share(np.maximum(right, is_suspect))) <= share(right) + WORTH_MENDING:
        return None
    return {"suspects": int(is_suspect.sum()), "if_mended": mended}


def scope(results: EvaluationResults) -> Figure | None:
    """Counts and lists the rows on the wrong side of the scope, or says that there is none."""
    off_topic = results.off_topic
    if results.in_scope is None and off_topic is None:
        return None

    def listed(scored: EvaluationResults | None, in_scope: bool) -> list[Figure]:
        if scored is None or scored.in_scope is None:
            return []
        return list(
            map(row_describer(scored), np.flatnonzero(scored.in_scope == in_scope).tolist())
        )

    refused, missed = listed(results, False), listed(off_topic, True)
    sure = off_topic.confident if off_topic else None
    return {
        "in_scope": None if results.in_scope is None else float(results.in_scope.mean()),
        "refused": refused[:_WORST_ROWS],
        "refused_count": len(refused),
        "off_topic_count": len(off_topic.rows) if off_topic else 0,
        "missed": missed[:_WORST_ROWS],
        "missed_count": len(missed),
        "confident_count": None if sure is None else int(sure.sum()),
    }


def _bins(confidence: np.ndarray) -> np.ndarray:
    """Bins are of equal width, and include their upper edge."""
    return np.searchsorted(np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1], confidence)


def calibration_error(results: EvaluationResults) -> Metric:
    """The expected calibration error (Guo et al. 2017)."""
    rows, confidence, right = _confidences(results.decisions)
    tallies = np.zeros((len(results.rows), _CALIBRATION_BINS + 1))  # Each bin's gap, then a count.
    np.add.at(tallies, (rows, _bins(confidence)), confidence - right)
    tallies[:, -1] = np.bincount(rows, minlength=len(tallies))
    return Metric(
        tallies,
        lambda sums: abs(sums[..., :-1]).sum(axis=-1) / np.maximum(sums[..., -1], 1),
        higher_is_better=False,
    )


def calibration(results: EvaluationResults) -> Figure | None:
    _, confidence, right = _confidences(results.decisions)
    if not len(right):
        return None
    counts, promised, kept, variances = (
        np.bincount(_bins(confidence), weights)
        for weights in (None, confidence, right, abs(confidence * (1 - confidence)))
    )
    return {
        "error": calibration_error(results).value,
        # What a perfectly calibrated model would show on this few answers: the mean of |normal|.
        "error_by_chance": float(np.sqrt(2 / np.pi * variances).sum() / len(right)),
        "confidence": float(confidence.mean()),
        "accuracy": float(right.mean()),
        "bins": [
            {"count": int(count), "confidence": float(said / count), "accuracy": float(was / count)}
            for count, said, was in zip(counts, promised, kept, strict=True)
            if count
        ],
    }


def is_miscalibrated(error: float, error_by_chance: float) -> bool:
    return error > max(error_by_chance + RELIABLE_CALIBRATION, 1.5 * error_by_chance)


def scatter(results: EvaluationResults) -> list[list[object]]:
    """Returns a sample of (label, answer)."""
    rows = np.random.default_rng(0).permutation(len(results.rows))[:_SCATTERED_ROWS]
    return [[results.rows[row].label, results.answers[row]] for row in rows]


def largest_first(values: np.ndarray, above: float = 0) -> list[int]:
    return np.argsort(-values, kind="stable")[: np.count_nonzero(values > above)].tolist()


def worst(results: EvaluationResults) -> list[Figure]:
    rows = largest_first(1 - results.example_scores)[:_WORST_ROWS]
    return list(map(row_describer(results), rows))


def suspects(results: EvaluationResults) -> list[Figure]:
    """Lists every row whose label the model disputes, the likeliest to be mislabelled first."""
    describe, scores = row_describer(results), results.label_issue_scores
    return [describe(row) | {"doubt": float(scores[row])} for row in largest_first(scores)]
