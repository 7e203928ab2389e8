"""Masked language modelling (MLM). Its labelled data is a corpus, masked as it streams."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import Batch
from keras_bert.data.pretraining.for_fit import targets_and_weights
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.data.pretraining.stream import PretrainingData
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions, parts
from keras_bert.errors import InputError
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.keras_compat import losses
from keras_bert.pipelines.fill_mask import FillMaskPipeline
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.spec import TaskSpec
from keras_bert.text.tensors import Tensors


class Corpus(NamedTuple):
    paths: list[str]
    options: TableOptions


def _read(source: Source, options: TableOptions, settings: Settings) -> list[Corpus]:
    if not all(isinstance(part, str) for part in parts(source)):
        raise InputError("A masked language model is scored on a corpus. Name a text file.")
    return [Corpus(list(map(str, parts(source))), options)]


def _answer(model: Predictor, corpora: Sequence[Corpus]) -> list[dict[str, float]]:
    """The masks are the same for every model."""
    [(paths, options)], graph = corpora, model.graph
    recipe = ExampleConfig(
        max_seq_length=graph.max_length,
        max_predictions_per_seq=round(0.15 * graph.max_length) + 1,
        next_sentence=False,
    )
    data = PretrainingData(
        paths, graph.tokenizer, recipe, encoding=options.encoding, text_column=options.text_column
    )
    batches = data.evaluation_batches(8)
    return [pretraining_metrics(lambda x: {"masked_lm_logits": graph.engine(x)["logits"]}, batches)]


def pretraining_metrics(
    forward: Callable[[Tensors], Tensors], batches: Iterable[Batch]
) -> dict[str, float]:
    """Returns the loss and accuracy of each pre-training task that `forward` has logits for."""
    sums: dict[str, np.ndarray] = {}
    for batch in batches:
        outputs = forward({name: tf.constant(batch[name]) for name in FillMaskPipeline.id_inputs})
        labels, weights = targets_and_weights(
            batch | {"example_weights": np.ones(len(batch["token_ids"]))},
            {name.removesuffix("_logits"): True for name in outputs},
        )
        for name, logits in outputs.items():
            loss = losses.unreduced(losses.cross_entropy(), labels[name], logits).numpy()
            is_right = logits.numpy().argmax(axis=-1) == labels[name]
            totals = [np.sum(weights[name] * x, dtype=np.float64) for x in (loss, is_right, 1)]
            task = name.removesuffix("_logits")
            sums[task] = sums.get(task, 0) + np.array(totals)
    metrics: dict[str, float] = {}
    for task, (loss, right, count) in sums.items():
        metrics |= {f"{task}_loss": float(loss / count), f"{task}_accuracy": float(right / count)}
    return metrics | {"loss": sum(metrics[f"{task}_loss"] for task in sums)}


def _score(
    settings: Settings, corpora: Sequence[Corpus], metrics: Sequence[dict[str, float]]
) -> EvaluationResults:
    no_rows = np.zeros(0)
    return EvaluationResults(
        rows=(),
        answers=(),
        metrics={},
        other_metrics=metrics[0],
        example_scores=no_rows,
        label_issue_scores=no_rows,
    )


FILL_MASK = TaskSpec[Corpus](
    name="fill_mask",
    pipeline=FillMaskPipeline,
    read=_read,
    has_labels=lambda *_: False,
    as_row=lambda corpus: Example("", None, None, None, 0, corpus.paths),
    answer=_answer,
    score=_score,
    report=None,
    decision=lambda result: [candidates[0]["token"] for candidates in result["masks"]],
    targets_and_weights=lambda model, batch: targets_and_weights(batch, model.objectives),
)
RECORDS = (FILL_MASK,)
