"""Scores a model on labelled rows, alone or against another, and writes the report."""

from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.tables.table import listing
from keras_bert.errors import InputError
from keras_bert.evaluation.report import Report, make_report
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io import outputs
from keras_bert.pipelines.opening import load, open_quickly
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs import embedding
from keras_bert.task_specs.spec import Dataset, spec_of

from .options.inference import EvaluateOptions

__all__ = ["run"]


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
    data, training = Dataset.read(options.eval_file, options, model.settings), None
    options.refuse(data.spec.unused_options, f"on {data.spec.name} data")
    learnt = LearntRows.of(options.model)
    if options.train_file:
        training = Dataset.read(options.train_file, options, model.settings)
        learnt = learnt.with_rows(training.keys)
    other = _comparable(options, model) if options.baseline else None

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
        baseline=(str(options.baseline), data.evaluate(other)) if other else baseline,
        baseline_trained_on=data.trained_on(of_baseline),
        is_record_partial=not (learnt.is_complete or training),
    )
    print(report.summary, flush=True)
    if options.output:
        outputs.keep_private(options.output)
        report.save(options.output)
        logging.info("The report is in %s.", options.output)
    return report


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
    other, name = open_quickly(str(options.baseline), options), f"--baseline={options.baseline}"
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
