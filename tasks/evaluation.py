"""Scores a model on labelled rows, alone or against another, and writes the report."""

from typing import Any

from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.collection import Collection
from keras_bert.data.tables.sources import parts
from keras_bert.data.tables.table import listing
from keras_bert.errors import InputError
from keras_bert.evaluation.other_outcomes import searches
from keras_bert.evaluation.report import make_report
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.evaluation.retrieval import DEPTH
from keras_bert.io.outputs import check_output
from keras_bert.pipelines.loading import open_pipeline
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.search import Search, reranked

from .options.evaluation import EvaluateOptions
from .outcomes import SCORED_TASKS, outcomes_of

__all__ = ["run"]


@keywords(EvaluateOptions)
def run(options: EvaluateOptions) -> dict[str, Any]:
    """Does what `keras-bert evaluate` does, and returns the figures. A notebook shows the page."""
    if options.output:
        tables = [*parts(options.eval_file), *parts(options.train_file or [])]
        inputs = [
            x
            for x in (options.model, options.baseline, options.reranker, *tables)
            if isinstance(x, str)
        ]
        check_output(options.output, overwrite=options.overwrite, inputs=inputs)

    pipeline = open_pipeline(options.model, options)
    if pipeline.task not in SCORED_TASKS and not pipeline.gives_vectors:
        raise InputError(
            f"{options.model} is a model for {pipeline.task}, so it has no labels to be scored on. "
            "Train it first, with `keras-bert train`."
        )
    examples = pipeline.read_labelled(options.eval_file, options, pipeline.settings)
    training = options.train_file and pipeline.read_labelled(
        options.train_file, options, pipeline.settings
    )
    other = _comparable(options, pipeline) if options.baseline else None

    if options.reranker:
        found, baseline = _with_and_without_reranker(options, pipeline, examples)
    else:
        found, baseline = outcomes_of(pipeline, examples), None
    report = make_report(
        found,
        model=options.model,
        source=str(options.eval_file),
        training=() if pipeline.gives_vectors else training or (),
        baseline=(str(options.baseline), outcomes_of(other, examples)) if other else baseline,
    )
    print(report.summary, flush=True)
    if isinstance(examples, Collection):
        print(*(f"{name} = {report[name]:.4f}" for name in report["intervals"]), sep="\n")
    if options.output:
        report.save(options.output)
        logging.info("The report is in %s.", options.output)
    return report


def _with_and_without_reranker(
    options: EvaluateOptions, embedder: Pipeline, collection: Any
) -> tuple[EvaluationResults, tuple[str, EvaluationResults]]:
    reranker = open_pipeline(str(options.reranker), PipelineOptions())
    if not isinstance(collection, Collection):
        raise InputError("--reranker goes with an embedder as --model, and queries as --eval_file.")
    if reranker.pairs is False or len(reranker.labels) != 1:
        raise InputError(f"{options.reranker} doesn't give a pair one score. Name a cross-encoder.")
    first = Search(collection, embedder).rankings(max(options.rerank_depth, DEPTH))
    second = reranked(reranker, collection, first, options.rerank_depth)
    return searches(collection, second), ("the embedder alone", searches(collection, first))


def _comparable(options: EvaluateOptions, pipeline: Pipeline) -> Pipeline:
    """Opens the baseline. It may lack some labels, as last month's model does."""
    other, name = open_pipeline(str(options.baseline), options), f"--baseline={options.baseline}"
    for field in ("task", "problem_type", "pairs"):
        ours, theirs = (getattr(x.settings, field) for x in (pipeline, other))
        if ours != theirs and None not in (ours, theirs):
            raise InputError(
                f"{name} has {field}={theirs}, and --model has {field}={ours}. "
                "Compare two models that do the same job."
            )
    missing = [label for label in pipeline.labels if label not in other.labels]
    if missing and pipeline.settings.problem_type != "regression":
        if missing == pipeline.labels:
            raise InputError(
                f"{name} has the labels {listing(other.labels)}, and none of --model's. "
                "Compare two models that do the same job."
            )
        logging.warning("%s can't answer %s, so it misses those rows.", name, listing(missing))
    return other
