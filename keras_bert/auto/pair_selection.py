"""How `train` learns to compare two texts: from a model of natural language inference (NLI).

Such a model already aligns them, whatever the task (Phang et al. 2018). The last layer of its head
is refitted as a linear probe, and fine-tuning starts from that.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_bert.auto.calibration import head_names
from keras_bert.auto.cross_validation import Selection
from keras_bert.auto.defaults import Choices
from keras_bert.auto.embedding_probe import regularised
from keras_bert.auto.linear_probe import LinearHead, LinearProbe
from keras_bert.auto.model_selection import ModelSelection
from keras_bert.auto.scope import TopicEncoder
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.batches import Batch
from keras_bert.data.readers.texts import Example
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.classification import nli_relations
from keras_bert.task_specs.spec import Dataset

_VALUES_OF_C = (0.01, 0.1, 1.0, 10.0)  # For vectors that lie about 1 from their mean.


def can_probe(stored: Checkpoint, data: Dataset) -> bool:
    """Whether a checkpoint that `train` chose itself has a head that reads such pairs."""
    return bool(data.spec.link and data.settings.pairs and stored.settings.labels)


def default_start(stored: Checkpoint, data: Dataset, choices: Choices) -> Checkpoint:
    """Gives each label the mean of the head's rows for its relations, or zeros if it names none."""
    shares = np.zeros((len(data.settings.labels), len(stored.settings.labels)), np.float32)
    for row, relations in zip(shares, nli_relations(data), strict=False):
        row[list(map(stored.settings.labels.index, relations))] = 1 / len(relations)
    if shares.any():
        choices.note("The head", "kept", f"{stored.source} has learnt these relations")
    head = {name: shares @ stored.tensors[name] for name in head_names(stored)}
    return stored.replace(tensors={**stored.tensors, **head}, settings=data.settings)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairProbe(LinearProbe):
    topic_vectors: np.ndarray

    @property
    def topics(self) -> np.ndarray:
        return self.topic_vectors

    def head(self, rows: np.ndarray) -> LinearHead:
        """A label's name is no pair, so it isn't an example here."""
        return self._fit(rows, self.vectors[rows], self.targets[rows])


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairSelection(ModelSelection):
    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline
    ) -> Selection[LinearProbe]:
        link = data.spec.link
        assert link is not None
        arrays = self.cache.arrays("pair_vectors", lambda: _vectors(start, data.rows))
        probe = PairProbe(
            validation=self.validation,
            start=start,
            link=link,
            vectors=arrays["features"],
            topic_vectors=arrays["topic"],
            targets=link.targets(data.examples, data.settings.labels),
            label_vectors=arrays["features"][:0],
            is_new=np.zeros(len(data.settings.labels), bool),
        )
        variance = float(arrays["features"].var(axis=0).sum()) + 1e-9
        return regularised(probe, [x / variance for x in _VALUES_OF_C])


def _vectors(start: Checkpoint, rows: Sequence[Example]) -> Batch:
    encoder = TopicEncoder.of(start)
    chunks = list(encoder.run(encoder.tensors_of(rows)))
    return {name: np.concatenate([x[name] for x in chunks]) for name in ("features", "topic")}
