"""Fits the checkpoint that `train` starts from to the user's labels."""

import dataclasses

import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.heads import (
    for_head,
    in_stored_order,
    matched_labels,
    warn_of_other_scale,
)
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.tables.table import listing
from keras_bert.engines.switching import SwitchingEngine
from keras_bert.layers.heads import pool, unit_length
from keras_bert.pipelines.embedding import EmbeddingPipeline
from keras_bert.pipelines.pipeline import Pipeline, Prepared
from keras_bert.task_specs.spec import Dataset
from keras_bert.text.tensors import Tensors


def with_matched_labels(stored: Checkpoint, data: Dataset) -> Checkpoint:
    """Gives the head's outputs the data's names. A regressor's one output takes any."""
    labels, link = matched_labels(stored.settings.labels, data.settings.labels), data.spec.link
    if len(labels) == 1 and link and not link.gives_probabilities:
        labels = data.settings.labels
    return stored.replace(settings=stored.settings.replace(labels=labels))


def does_same_job(stored: Checkpoint, data: Dataset) -> bool:
    """Whether this is retraining: the model has the task, and some of any labels."""
    old, new = stored.settings, data.settings
    is_alike = stored.task == new.task and data.spec.describes(old, data.examples)
    shared = set(old.labels) & set(new.labels) - {"O"}
    return is_alike and old.pairs in (None, new.pairs) and bool(shared or not new.labels)


def for_retraining(stored: Checkpoint, data: Dataset) -> tuple[Checkpoint, Dataset]:
    """Keeps the head, and with it any labels of which the data has no rows."""
    labels = data.settings.labels
    if absent := [label for label in stored.settings.labels if label not in labels]:
        logging.warning(
            "%d labels of %s have no rows here: %s. They are kept, but fade without rows. Name the "
            "earlier files in --train_file too, with commas.",
            *(len(absent), stored.source, listing(absent)),
        )
    if (label := stored.settings.out_of_scope_label) and not data.off_topic:
        logging.warning(
            "No row here has the out-of-scope label %r. If the encoder is fine-tuned, what %s "
            "learnt from such rows is lost. Name their files in --train_file too.",
            *(label, stored.source),
        )
    settings = data.settings.replace(
        labels=in_stored_order(stored.settings.labels, [*labels, *absent])
    )
    data = dataclasses.replace(data, settings=settings)
    start = for_head(stored, stored.task, settings.labels)
    settings = stored.settings.uncalibrated().replace(task=stored.task, **data.decided)
    warn_of_other_scale(stored, settings)
    if (threshold := stored.settings.null_threshold) not in (None, settings.null_threshold):
        change = "becomes 0, as it was chosen for the old weights"
        if settings.null_threshold is None:
            change = "is dropped, as every question here has an answer: the model always answers"
        logging.warning("The null threshold of %s, %g, %s.", stored.source, threshold, change)
    return start.replace(settings=settings), data


def with_new_head(stored: Checkpoint, data: Dataset) -> Checkpoint:
    """A classifier of single texts reads their embedding, so it can start as a linear probe."""
    settings, old = data.settings, stored.settings
    if old.labels and stored.task == settings.task:
        if old.problem_type != settings.problem_type:
            cause = f"has --problem_type={old.problem_type}, and these rows {settings.problem_type}"
        elif old.pairs not in (None, settings.pairs):
            cause = "reads pairs of texts" if old.pairs else "reads single texts"
        else:
            cause = f"has other labels ({listing(old.labels)})"
        dropped = "".join(
            f" Its {kind} target is dropped: pass --target_{kind} for a new one."
            for kind, target in (("precision", old.target_precision), ("recall", old.target_recall))
            if target is not None
        )
        logging.warning(
            "The head of %s %s, so a new head starts afresh.%s",
            *(stored.source, cause, dropped),
        )
    if data.spec.link and not settings.pairs:
        pooling = "mean" if "+" in old.pooling else old.pooling
        settings = settings.replace(head_reads_embedding=True, pooling=pooling, normalize=True)
    return without_head(stored).replace(settings=settings)


def without_head(stored: Checkpoint) -> Checkpoint:
    is_in_encoder = stored.config.family.is_in_encoder
    return stored.replace(tensors={k: x for k, x in stored.tensors.items() if is_in_encoder(k)})


def as_encoder(stored: Checkpoint) -> Checkpoint:
    """With --labels, the head always comes from the names and rows at hand."""
    if not stored.settings.labels:
        return stored
    message = "With --labels, only the encoder of %s is used, and not its head or its thresholds."
    logging.warning(message, stored.source)
    settings = Settings(task="embedding", pooling=stored.settings.pooling)
    return without_head(stored).replace(settings=settings)


class _HeadInput(EmbeddingPipeline):
    """A classifier averages its windows' logits, so their mean vector is not normalised again."""

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        return {"embedding": prepared.mean_of_windows(outputs["embedding"])}


def embedder_of(start: Checkpoint, *readouts: Checkpoint) -> Pipeline:
    """Returns the pipeline of the vectors that a head on `start` would read.

    Those of any `readouts` follow in each row. Each is `start` with another pooling or depth.
    """
    kept = {x: getattr(start.settings, x) for x in ("pooling", "max_seq_length", "long_text")}
    settings = Settings(task="embedding", normalize=True, **kept)
    model = _HeadInput.trained_model(without_head(start).replace(settings=settings))
    embedder = _HeadInput.of_model(model)

    def side_by_side(inputs: Tensors) -> Tensors:
        states = model.encoder(inputs, training=False, return_hidden_states=True)["hidden_states"]
        vectors = (
            pool(x.settings.pooling, states[x.config.num_hidden_layers], inputs["padding_mask"])
            for x in (start, *readouts)
        )
        return {"embedding": tf.concat(list(map(unit_length, vectors)), axis=1)}

    if readouts:
        embedder.engine = SwitchingEngine(model, side_by_side, embedder.id_inputs)
    return embedder
