"""Scores a model on labelled rows, alone or against another, or looks for drift in its traffic."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.inputs import read_inputs, without_empty
from keras_bert.data.readers.texts import Example, has_column, with_text_columns
from keras_bert.data.tables.table import is_table, listing
from keras_bert.errors import InputError
from keras_bert.evaluation import traffic
from keras_bert.evaluation.figures import short_names
from keras_bert.evaluation.report import Report, make_report, traffic_report
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import outputs
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.loading import is_export
from keras_bert.pipelines.opening import load, open_quickly
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs import embedding
from keras_bert.task_specs.spec import AllOutOfScopeError, Dataset, explainer, predict_rows, spec_of

from .options.inference import EvaluateOptions

__all__ = ["run"]

_OF_BOTH_MODELS = ("task", "pairs", "prompt")  # These flags say what the job is.


@keywords(EvaluateOptions)
def run(options: EvaluateOptions) -> Report:
    """Does what `keras-bert evaluate` does, and returns the figures. A notebook shows the page."""
    if options.output:
        options.check_output()
    model = open_quickly(options.model, options)
    if not spec_of(model.settings).report:
        raise InputError(
            f"{options.model} is a model for {model.task}, so it has no labels to be scored on. "
            "Train it first, with `keras-bert train`."
        )
    settings = _with_out_of_scope_label(model.settings, options.out_of_scope_label)
    report = _report(options, model, settings)
    print(report.summary, flush=True)
    if options.output:
        outputs.keep_private(options.output)
        report.save(options.output)
        logging.info("The report is in %s.", options.output)
    return report


def _with_out_of_scope_label(settings: Settings, label: str | None) -> Settings:
    if label is None:
        return settings
    if not ((link := spec_of(settings).link) and link.is_exclusive):
        raise InputError("--out_of_scope_label is for a model that gives one label. Leave it out.")
    if label in settings.labels:
        raise InputError(
            f"The model has the class {label!r}, and is scored on it as on any other. Leave out "
            "--out_of_scope_label, or train it with that flag."
        )
    return settings.replace(out_of_scope_label=label)


def _report(options: EvaluateOptions, model: Predictor, settings: Settings) -> Report:
    source, link = options.eval_file, spec_of(settings).link
    may_be_traffic = link and link.gives_probabilities and not options.label_column
    read = Dataset.read_if_labelled if may_be_traffic else Dataset.read
    try:
        data = read(source, options, settings)
    except AllOutOfScopeError as error:
        return _traffic(options, model, error.rows, settings.out_of_scope_label)
    if data is not None:
        return _scores(options, model, data)
    options.refuse(["out_of_scope_label"], f"with no labels in {source}")
    if not (rows := without_empty(read_inputs(source, options, model))):
        raise InputError(f"{source} has no texts. Name a file that has.")
    logging.warning(
        "No labels were found. If there are any, name their column with --label_column. Any "
        "column that holds answers from `predict` is passed over."
    )
    return _traffic(options, model, rows)


def _traffic(
    options: EvaluateOptions, model: Predictor, rows: Sequence[Example], label: str | None = None
) -> Report:
    """Reports on texts that have no labels, or only the `label` for being out of scope."""
    source, settings = options.eval_file, model.settings
    unused = ["baseline", "reranker", "label_separator"]
    options.refuse(unused, f"on {source}, where no row is labelled with a class")
    learnt, key = LearntRows.of(options.model), spec_of(settings).key
    if options.train_file:  # Only its texts are needed, so it may have no labels.
        learnt = learnt.with_rows(map(key, read_inputs(options.train_file, options, model)))
    earlier = settings.held_out_shares
    if not earlier and model.report and model.report.get("classes"):
        earlier = traffic.shares_in_report(model.report)
        earlier |= {} if settings.target_precision else {"confident": None}

    @first_look()
    def embed(texts: list[str]) -> np.ndarray:
        return load(options.model, task="embedding", normalize=True).embed(texts)

    return traffic_report(
        rows,
        predict_rows(model, rows),
        model=options.model,
        source=str(source),
        at_training=earlier,
        trained_on=int(learnt.holds(map(key, rows)).sum()),
        is_record_partial=not learnt.is_complete,
        embed=None if is_export(options.model) else embed,  # An export gives no vectors.
        out_of_scope_label=label,
    )


def _scores(options: EvaluateOptions, model: Predictor, data: Dataset) -> Report:
    options.refuse(data.spec.unused_options, f"on {data.spec.name} data")
    if options.out_of_scope_label and not data.off_topic:
        message = "No row of %s has the label %r, so the scope is not scored."
        logging.warning(message, options.eval_file, options.out_of_scope_label)
    learnt, training = LearntRows.of(options.model), None
    if options.train_file:
        training = Dataset.read(options.train_file, options, data.settings)
        learnt = learnt.with_rows([*training.keys, *map(training.spec.key, training.off_topic)])
    data.warn_of_off_topic_overlap(learnt)
    other = _comparable(options, model) if options.baseline else None
    theirs = _as_read_by(other, options, data) if other else data

    of_baseline = LearntRows.of(options.baseline) if other else learnt
    if options.reranker:
        learnt |= LearntRows.of(options.reranker)
        results, baseline = _with_and_without_reranker(options, model, data)
    else:
        results, baseline = data.evaluate(model), None
    report = make_report(
        results,
        model=options.model,
        source=str(options.eval_file),
        training=training.rows if training and training.spec is data.spec else (),
        trained_on=learnt.holds(data.keys) if training else data.trained_on(learnt),
        off_topic_trained_on=data.off_topic_trained_on(learnt),
        baseline=(str(options.baseline), theirs.evaluate(other)) if other else baseline,
        baseline_trained_on=theirs.trained_on(of_baseline),
        is_record_partial=not learnt.is_complete,
        explain=explainer(model),
    )
    if options.reranker:
        names = short_names(options.model, options.reranker)
        report["model"] = f"{names[0]}, reranked by {names[1]}"
    return report


def _as_read_by(baseline: Predictor, options: EvaluateOptions, data: Dataset) -> Dataset:
    """Returns the same rows, with the texts of the columns that the baseline was trained on."""
    names = ("text_columns", "trained_column")
    ours, stored = ({x: getattr(y.settings, x) for x in names} for y in (data, baseline))
    columns, source = stored["text_columns"], options.eval_file
    if not is_table(source):
        return data
    if ours == stored:
        # The flag names both models' columns, unless the trained ones are there too.
        trained = columns or [*filter(None, [stored["trained_column"]])]
        has_trained = trained and all(has_column(source, options, x) for x in trained)
        if not (options.text_column and has_trained):
            return data
    # The flag may name this file's column for both models, unless the baseline's own is there.
    own_column = stored["trained_column"] or "text"
    has_own = columns or has_column(options.eval_file, options, own_column)
    keeps_flag = not (has_own or data.rows[0].text_columns)
    flag = with_text_columns(options, data.settings, options.eval_file).text_column
    own = dataclasses.replace(options, text_column=flag if keeps_flag else None)
    try:
        with first_look():
            theirs = Dataset.read(options.eval_file, own, data.settings.replace(**stored))
    except InputError:
        read = f"the columns {listing(columns)}" if columns else "one column"
        raise InputError(
            f"--baseline={options.baseline} reads {read}, and --model reads others. Give "
            f"{options.eval_file} both models' columns, and call a single one `text`."
        ) from None
    if has_own and any(stored.values()):
        logging.info("--baseline reads its own text: %s.", listing(columns or [own_column]))
    elif has_own:
        logging.warning("--baseline stores no column's name, so it reads 'text'.")
    return theirs


def _with_and_without_reranker(
    options: EvaluateOptions, embedder: Predictor, data: Dataset
) -> tuple[EvaluationResults, tuple[str, EvaluationResults]]:
    if data.spec is not embedding.RETRIEVAL:
        raise InputError("--reranker goes with an embedder as --model, and queries as --eval_file.")
    reranker, depth = load(str(options.reranker)), options.rerank_depth
    second, first = embedding.with_and_without_reranker(embedder, reranker, data.examples, depth)
    return data.score(second), ("the embedder alone", data.score(first))


def _comparable(options: EvaluateOptions, model: Predictor) -> Predictor:
    """Opens the baseline. It may lack some labels, as last month's model does."""
    names = [x.name for x in dataclasses.fields(PipelineOptions) if x.name not in _OF_BOTH_MODELS]
    if own := options.changed(names):
        logging.info("--%s changes --model alone. --baseline answers as it is stored.", own[0])
    unset: dict[str, Any] = dict.fromkeys(own)
    as_stored = dataclasses.replace(options, **unset)
    other, name = open_quickly(str(options.baseline), as_stored), f"--baseline={options.baseline}"
    fix = "Compare two models that do the same job."
    for field in ("task", "problem_type", "pairs"):
        ours, theirs = (getattr(x.settings, field) for x in (model, other))
        if ours != theirs and None not in (ours, theirs):
            raise InputError(f"{name} has {field}={theirs}, and --model has {field}={ours}. {fix}")
    missing = [label for label in model.labels if label not in other.labels]
    if missing and len(model.labels) > 1:
        if missing == model.labels:
            labels = listing(other.labels)
            raise InputError(f"{name} has the labels {labels}, and none of --model's. {fix}")
        logging.warning("%s can't answer %s, so it misses any such row.", name, listing(missing))
    return other
