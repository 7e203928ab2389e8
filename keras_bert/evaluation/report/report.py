"""Gathers the figures on a model's answers."""

import html
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_bert.evaluation import baselines, figures, report_spec
from keras_bert.evaluation.measures import Measure
from keras_bert.evaluation.other_outcomes import as_row
from keras_bert.evaluation.report import findings, page
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import files
from keras_bert.io.text_files import extension


class Report(dict[str, Any]):
    """The figures as plain data. A notebook shows them as the page."""

    @property
    def html(self) -> str:
        return page.render(self)

    @property
    def summary(self) -> str:
        """The main findings in words, without any row's text."""
        return "\n".join([findings.headline(self), *(x.text for x in findings.findings(self))])

    def save(self, path: files.Path) -> None:
        """Writes the page, or the figures if `path` ends in `.json`."""
        is_data = extension(path) == ".json"
        files.write_text(path, json.dumps(self, ensure_ascii=False) if is_data else self.html)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        """In a frame, the page's style can't touch the notebook."""
        return (
            f'<iframe sandbox title="Report" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 820px; border: 0"></iframe>'
        )


def make_report(
    outcomes: EvaluationResults,
    *,
    model: str,
    source: str = "",
    method: str = "",
    training: Sequence[Any] = (),
    trained_on: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    out_of_fold: EvaluationResults | None = None,
    out_of_fold_source: str = "",
    baseline: tuple[str, EvaluationResults] | None = None,
    learning_curve: Sequence[tuple[int, float]] = (),
    choices: Sequence[tuple[str, object, str]] = (),
) -> Report:
    """Reports on the answers of `model` to the rows of `source`, kept apart as `method` says.

    The simple baselines learn from `training`, and from the other `folds` if the rows were
    cross-validated. Suspects are looked for in `out_of_fold`, if given. `baseline` is another
    model's name and answers. `learning_curve` has (rows, main score), `choices` (what, value, why).
    """
    rows, main = outcomes.rows, outcomes.main
    splits = baselines.splits_of(rows, [as_row(example) for example in training], folds)
    spec = getattr(outcomes, "report", None) or getattr(report_spec, outcomes.kind.upper())  # STUB
    simple = spec.simple_baseline.scores(rows, splits) if spec.simple_baseline else {}
    return Report(
        model=figures.short_name(model),
        source=figures.short_name(source),
        method=method,
        kind=outcomes.kind,
        pairs=rows[0].text_pair is not None,
        eval_examples=len(rows),
        main_score=next(iter(outcomes.measures)),
        **{name: measure.value for name, measure in outcomes.measures.items()},
        intervals={name: list(measure.interval()) for name, measure in outcomes.measures.items()},
        baselines={name: figures.rival(main, measure) for name, measure in simple.items()},
        shared=_shared(main, baselines.shared_rows(rows, splits)) if splits else None,
        comparison=baseline and _comparison(model, outcomes, *baseline),
        classes=figures.classes(outcomes),
        untested=figures.untested(outcomes),
        confusions=figures.confusions(outcomes),
        coverage=figures.coverage(outcomes),
        confident=figures.confident(outcomes),
        calibration=figures.calibration(outcomes),
        scatter=figures.scatter(outcomes),
        learning_curve=[{"rows": int(n), "score": float(x)} for n, x in sorted(learning_curve)],
        suspects=figures.suspects(out_of_fold or outcomes),
        suspects_source=figures.short_name(out_of_fold_source if out_of_fold else source),
        choices=[{"what": what, "value": str(value), "why": why} for what, value, why in choices],
    )


def _comparison(
    model: str, outcomes: EvaluationResults, name: str, other: EvaluationResults
) -> dict[str, Any]:
    is_distinct = figures.short_name(name) != figures.short_name(model)
    name = figures.short_name(name) if is_distinct else name
    return {"model": name} | figures.comparison(outcomes, other)


def _shared(main: Measure, is_shared: np.ndarray) -> dict[str, Any]:
    without = None if is_shared.all() else main.of_rows(~is_shared).value
    return {"rows": int(is_shared.sum()), "score_without": without}
