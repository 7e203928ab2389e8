"""The work that every contender does, so that all see the same texts in the same order."""

import itertools
import statistics

import numpy as np

from keras_bert.data import glue
from keras_bert.data.batches import Examples

SEED = 12345  # The commands' default.


def glue_batches(task, data_dir, batch_size):
    """Yields the (texts, pairs or None, labels) that `run_classifier` draws."""
    task = glue.find_task(task)
    examples = glue.read_split(task, "train", f"{data_dir}/glue")
    order = Examples({"token_ids": np.arange(len(examples))}).batches(batch_size, seed=SEED)
    for batch, _ in order:
        chosen = [examples[index] for index in batch["token_ids"]]
        pairs = [e.text_pair for e in chosen] if task.is_pair else None
        labels = [task.labels.index(e.label) if task.labels else e.label for e in chosen]
        yield [e.text for e in chosen], pairs, labels


def serve(tick, classify, task, data_dir, count, one_by_one):
    """Times `classify(texts, pairs) -> class ids` on the dev set, filled up with training texts."""
    task = glue.find_task(task)
    dev, train = (glue.read_split(task, split, f"{data_dir}/glue") for split in ("dev", "train"))
    examples = list(itertools.islice(itertools.cycle(dev + train), count))

    def run(chosen):
        groups = [[example] for example in chosen] if one_by_one else [chosen]
        return [
            label
            for group in groups
            for label in classify(
                [e.text for e in group], [e.text_pair for e in group] if task.is_pair else None
            )
        ]

    run(examples[:16])
    tick(16)
    while True:
        answers = zip(run(examples)[: len(dev)], dev, strict=False)
        tick(count, statistics.fmean(task.labels[label] == e.label for label, e in answers))
