"""Makes a checkpoint's head fit the model that is about to load it."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint, unnamed_labels
from keras_bert.checkpoints.settings import Settings


def matched_labels(stored: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Returns a head's labels, row by row, under the names that the data's `labels` give them.

    Labels match by name, and the row `LABEL_n` is also the label `n`. Where the data has one
    number for each row but counts from elsewhere, as stars do, the rows take them in order.

    >>> matched_labels(["LABEL_0", "LABEL_1", "LABEL_2"], ["2", "0"])
    ('0', '1', '2')
    >>> matched_labels(["LABEL_0", "LABEL_1", "LABEL_2"], ["0", "1", "-1"])
    ('-1', '0', '1')
    """
    names = [x for x in labels if not x.startswith("##")]  # A tagger adds those for parts of words.
    numbers = {int(name): name for name in names if re.fullmatch(r"-?\d+", name)}
    if tuple(stored) != unnamed_labels(len(stored)) or not len(numbers) == len(names) > 0:
        return tuple(stored)
    rows = sorted(numbers) if len(numbers) == len(stored) else range(len(stored))
    return tuple(numbers.get(row, str(row)) for row in rows)


def in_usual_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sorts a new head's labels. Whole numbers go by value, so that output `n` is the class `n`.

    >>> in_usual_order(["10", "9", "-1"]), in_usual_order(["b", "9", "10"])
    (('-1', '9', '10'), ('10', '9', 'b'))
    """
    names = sorted(labels)
    are_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)
    return tuple(sorted(names, key=int) if are_numbers else names)


def in_stored_order(stored: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    """Keeps each label at the output that a head has it at, as clients read logits by position.

    >>> in_stored_order(["spam", "ham"], ["bug", "ham", "spam"])
    ('spam', 'ham', 'bug')
    """
    known = [label for label in matched_labels(stored, labels) if label in labels]
    return tuple(dict.fromkeys([*known, *labels]))


def warn_of_other_scale(start: Checkpoint, trained: Settings) -> None:
    """A cross-encoder's one output may gain or lose its sigmoid, and a client's cut-off with it."""
    old = start.settings
    if (
        len(old.labels) == len(trained.labels) == 1
        and old.score_activation != trained.score_activation
    ):
        change = "gains a sigmoid, so its scores will lie between 0 and 1"
        if old.score_activation:
            change = "loses its sigmoid, and learns the labels' own scale. run_reranker keeps it"
        logging.warning("The output of %s %s.", start.source, change)


def for_head(checkpoint: Checkpoint, task: str, labels: tuple[str, ...]) -> Checkpoint:
    """Keeps the stored row of each of `labels` that the head knows. A new label gets their mean.

    A head that knows none of them, or was trained for another task, is set aside.
    """
    settings, source = checkpoint.settings, checkpoint.source
    if settings.task not in (None, task):
        return _without_head(checkpoint, task)
    if not settings.labels or not labels or len(settings.labels) == len(labels) == 1:
        return checkpoint
    stored = matched_labels(settings.labels, labels)
    if stored == unnamed_labels(len(labels)) and set(stored).isdisjoint(labels):
        message = "The head of %s has no label names. Its rows are taken for %s, in that order."
        logging.warning(message, source, ", ".join(labels))
        stored = labels
    dropped, new = [x for x in stored if x not in labels], [x for x in labels if x not in stored]
    if len(new) == len(labels):
        message = "The head of %s has other labels (%s), so a new head starts afresh."
        logging.warning(message, source, ", ".join(settings.labels))
        return _without_head(checkpoint, task)
    if dropped:
        message = "The new model drops %d labels of %s, and will never answer them: %s."
        if tuple(stored[: len(stored) - len(dropped)]) != labels[: len(stored) - len(dropped)]:
            message += " The others move, so a client that reads logits by position must change."
        logging.warning(message, len(dropped), source, ", ".join(dropped))
    if new:
        logging.info("The head of %s keeps its rows, and gains %s.", source, str(new)[1:-1])

    order = [stored.index(label) if label in stored else -1 for label in labels]
    tensors = dict(checkpoint.tensors)
    for name in tensors.keys() & checkpoint.output_tensors(task):
        rows = tensors[name].astype(np.float32)
        tensors[name] = np.concatenate([rows, rows.mean(axis=0, keepdims=True)])[order]
    if settings.bag_of_words:
        columns = tensors[BAG_OF_WORDS[0]]
        tensors[BAG_OF_WORDS[0]] = np.column_stack([columns, columns.mean(axis=1)])[:, order]
    if set(labels) != set(settings.labels):
        settings = settings.uncalibrated()
    return checkpoint.replace(tensors=tensors, settings=settings.replace(labels=labels))


def _without_head(checkpoint: Checkpoint, task: str) -> Checkpoint:
    """Several heads store their last layer under one name, so that layer is renamed."""
    shared = set(checkpoint.output_tensors(task)) & set(checkpoint.output_tensors(checkpoint.task))
    tensors = {
        f"{name} (another head's)" if name in shared else name: tensor
        for name, tensor in checkpoint.tensors.items()
    }
    old = checkpoint.settings
    settings = Settings(
        task=checkpoint.task,
        max_seq_length=old.max_seq_length,
        long_text=old.long_text,
        pairs=old.pairs,
    )
    return checkpoint.replace(tensors=tensors, settings=settings)
