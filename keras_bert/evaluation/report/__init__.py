"""How well a model does: as figures, as one self-contained HTML page, and as a model card."""

import html
import itertools
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_bert.data.learnt_rows import offset_after, visible_key
from keras_bert.data.readers.reviews import count_reviewed
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import baselines, figures, reasons, traffic
from keras_bert.evaluation.classification import marks
from keras_bert.evaluation.intervals import Metric
from keras_bert.evaluation.report import comparison, findings, page, scope, unscored
from keras_bert.evaluation.report.card import model_card as model_card
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import files
from keras_bert.io.text_files import extension

_TRAFFIC = "traffic"  # The kind of a report on texts that have no labels.


class Report(dict[str, Any]):
    """The figures as plain data. A notebook shows them as the page."""

    @property
    def html(self) -> str:
        if self.get("kind") == unscored.KIND:
            return page.render_unscored(self)
        return (page.render_traffic if self.get("kind") == _TRAFFIC else page.render)(self)

    @property
    def summary(self) -> str:
        """The main findings in words, without any row's text."""
        if self.get("kind") == unscored.KIND:
            return "\n".join([unscored.headline(self), *(x.line for x in unscored.findings(self))])
        if self.get("kind") == _TRAFFIC:
            lines = (finding.line for finding in scope.traffic_findings(self))
            return "\n".join([scope.traffic_headline(self), *lines])
        every = [*findings.findings(self), *findings.verdict(self)]
        return "\n".join([findings.headline(self), *(finding.line for finding in every)])

    def save(self, path: files.Path) -> None:
        """Writes the page, or the figures if `path` ends in `.json`."""
        is_data = extension(path) == ".json"
        files.write_text(path, json.dumps(self, ensure_ascii=False) if is_data else self.html)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        """In a frame, the page's style can't touch the notebook. `base` keeps its links inside."""
        framed = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe sandbox title="Report" srcdoc="{html.escape(framed)}" '
            'style="width: 100%; height: 820px; border: 0"></iframe>'
        )


def make_report(
    results: EvaluationResults,
    *,
    model: str,
    source: str = "",
    method: str = "",
    training: Sequence[Example] = (),
    trained_on: np.ndarray | None = None,
    off_topic_trained_on: int = 0,
    is_record_partial: bool = False,
    folds: np.ndarray | None = None,
    out_of_fold: EvaluationResults | None = None,
    out_of_fold_source: str = "",
    calibrated_on: EvaluationResults | None = None,
    baseline: tuple[str, EvaluationResults] | None = None,
    baseline_trained_on: np.ndarray | None = None,
    learning_curve: Sequence[tuple[int, float]] = (),
    choices: Sequence[tuple[str, object, str]] = (),
    explain: reasons.Explain | None = None,
) -> Report:
    """Reports on a model's answers to labelled rows.

    Args:
        results: The answers, beside their labels.
        model: The model's name or path.
        source: The name or path of the rows' file.
        method: A sentence on how the rows were held out.
        training: Rows to train the simple baselines on, and to look for the tested rows in.
        trained_on: For each row, whether the model or an ancestor was trained on it. None means
            that the model has no record.
        off_topic_trained_on: How many of the rows that are out of scope it was trained on.
        is_record_partial: Whether an ancestor was trained on rows that nobody recorded.
        folds: Each row's fold, if the answers come from cross-validation.
        out_of_fold: Predictions for the training rows, in which label issues are then looked for.
        out_of_fold_source: The name or path of those rows' file.
        calibrated_on: The held-out predictions that set the confidence threshold.
        baseline: Another model's name or path, and its answers to the same rows.
        baseline_trained_on: As `trained_on`, for that model.
        learning_curve: Numbers of training rows, each with the main score that it gave.
        choices: What was chosen in training, its value, and why.
        explain: The model's explanations, with which the words of its mistakes are marked.
    """
    spec, rows, metrics = results.report, results.rows, results.metrics
    model, baseline_name, source, suspects_source = figures.short_names(
        *map(str, (model, baseline[0] if baseline else "", source)),
        str(out_of_fold_source if out_of_fold else source),
    )
    splits = baselines.splits_of(rows, training, folds)
    simple = spec.simple_baseline.scores(rows, splits) if spec.simple_baseline else {}
    if methods := results.methods:
        simple["bm25"] = methods.results["bm25"].main
    compared = baseline and {
        "model": baseline_name,
        "shared": _shared(baseline[1].main, baseline_trained_on),
        **comparison.compare(results, baseline[1]),
    }
    if splits:
        in_training = baselines.shared_rows(rows, splits)
        trained_on = in_training if trained_on is None else in_training | trained_on
    distinct = _distinct_rows(results)
    has = spec.sections.__contains__
    confusions = figures.confusions(results) if has("classes") else []
    if explain and has("reasons"):
        learnt = [*training, *rows] if folds is not None and len(splits) > 1 else training
        confusions = reasons.with_reasons(confusions, rows, learnt, explain)
    worst = figures.worst(results) if has("worst") else []
    suspects = figures.suspects(out_of_fold or results) if has("suspects") else []
    if out_of_fold:
        _unnumber(suspects)
    if folds is not None:
        _unnumber([*worst, *suspects, *(row for x in confusions for row in x["rows"])])
    return Report(
        {**results.other_metrics, **{name: metric.value for name, metric in metrics.items()}},
        **methods.to_dict() if methods else {},
        **results.scope_metrics(),
        model=model,
        source=source,
        method=method,
        kind=results.kind,
        spec=spec.as_json(),
        pairs=rows[0].text_pair is not None,
        joined_columns=len(rows[0].text_columns),
        eval_examples=len(rows),
        main_score=next(iter(metrics)),
        errors=[name for name, metric in metrics.items() if not metric.higher_is_better],
        intervals={name: list(metric.interval()) for name, metric in metrics.items()},
        baselines={name: comparison.paired_test(results.main, x) for name, x in simple.items()},
        shared=_shared(results.main, trained_on),
        off_topic_trained_on=off_topic_trained_on,
        is_record_partial=is_record_partial,
        reviewed=count_reviewed(row.cells for row in rows),
        repeated=len(rows) - len(distinct),
        conflicting=len(distinct) - len({x[:2] for x in distinct}) if has("suspects") else 0,
        comparison=compared,
        search=methods.figures() if methods else None,
        classes=figures.classes(results) if has("classes") else [],
        untested=figures.untested(results) if has("classes") else [],
        confusions=confusions,
        coverage=figures.coverage(results) if has("coverage") else [],
        confident=figures.confident(results),
        label_noise=figures.label_noise(calibrated_on, results.target_precision),
        scope=figures.scope(results),
        calibration=figures.calibration(results) if has("calibration") else None,
        scatter=figures.scatter(results) if has("scatter") else [],
        worst=worst,
        learning_curve=[{"rows": int(n), "score": float(x)} for n, x in sorted(learning_curve)],
        suspects=suspects,
        suspects_source=suspects_source,
        choices=_described(choices),
    )


def traffic_report(
    rows: Sequence[Example],
    results: Sequence[Mapping[str, Any]],
    *,
    model: str,
    source: str,
    at_training: figures.Figure | None = None,
    trained_on: int = 0,
    is_record_partial: bool = False,
    embed: traffic.Embed | None = None,
    out_of_scope_label: str | None = None,
    choices: Sequence[tuple[str, object, str]] = (),
) -> Report:
    """Reports on a classifier's `results` for rows that have no label, or only the one named.

    `at_training` is a result of `traffic.shares`, and `trained_on` counts the rows that are in
    the model's record. Where that record is partial, a count of none is reported as unknown.
    """
    in_scope, now = marks(results, "in_scope"), traffic.shares_of(results)
    outside = [] if in_scope is None else list(itertools.compress(rows, ~in_scope))
    return Report(
        dict(zip(("model", "source"), figures.short_names(model, source), strict=True)),
        **traffic.drift(now, at_training, list(results[0]["scores"])),
        kind=_TRAFFIC,
        examples=len(rows),
        repeated=len(rows) - len({visible_key(row.text, row.text_pair) for row in rows}),
        trained_on=None if is_record_partial and not trained_on else trained_on,
        is_record_partial=is_record_partial,
        out_of_scope_label=out_of_scope_label,
        topics=traffic.topics(outside, embed),
        choices=_described(choices),
    )


def unscored_report(
    spec: ReportSpec,
    categories: Sequence[Mapping[str, Any]],
    *,
    model: str,
    needs: str,
    joined_columns: int = 0,
    choices: Sequence[tuple[str, object, str]] = (),
) -> Report:
    """Reports on a classifier that no rows can test yet. `needs` says what a score takes.

    A category has its `label`, counts of the texts `labelled` and `answered` so, and some `texts`.
    """
    return Report(
        model=figures.short_names(model)[0],
        kind=unscored.KIND,
        spec=spec.as_json(),
        pairs=False,
        joined_columns=joined_columns,
        examples=sum(category["answered"] for category in categories),
        labelled=sum(category["labelled"] for category in categories),
        needs=needs,
        categories=list(categories),
        intervals={},
        comparison=None,
        choices=_described(choices),
    )


def _described(choices: Sequence[tuple[str, object, str]]) -> list[figures.Figure]:
    return [{"what": what, "value": _no_path(x), "why": why} for what, x, why in choices]


def _no_path(value: object) -> str:
    return figures.short_names(str(value))[0] if os.path.isabs(str(value)) else str(value)


def _shared(main: Metric, trained_on: np.ndarray | None) -> figures.Figure | None:
    if trained_on is None:
        return None
    is_new = ~np.asarray(trained_on, bool)
    without = main.of_rows(is_new).value if is_new.any() else None
    return {"rows": int(np.sum(~is_new)), "score_without": without}


def _distinct_rows(results: EvaluationResults) -> set[tuple[str, ...]]:
    """Returns texts and a label. An entity's own offsets differ among spellings of its text."""
    rows, entities = results.rows, [list[object]() for _ in results.rows]
    for x in results.decisions:
        if x.wanted and x.span:
            entities[x.row].append(
                (x.wanted, *(offset_after(rows[x.row].text[:i]) for i in x.span))
            )
    labels = [sorted(map(str, x)) for x in entities] if any(entities) else [x.label for x in rows]
    return {(*visible_key(x.text, x.text_pair), str(y)) for x, y in zip(rows, labels, strict=True)}


def _unnumber(rows: Sequence[figures.Figure]) -> None:
    """Held-out rows come fold by fold, so their number would be mistaken for one in the file."""
    for row in rows:
        row.pop("row", None)
