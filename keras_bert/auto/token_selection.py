"""How `train` learns a label for each token from few sentences: a probe, then the upper layers.

The lower layers stay frozen, so their output is computed once, for every epoch of every fold.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from keras_bert.auto import defaults, starting_model
from keras_bert.auto.budget import TRAINING_COST
from keras_bert.auto.cross_validation import FOLDS, Selection
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.linear_probe import LinearProbe
from keras_bert.auto.model_selection import ModelSelection
from keras_bert.auto.schedule import Scheduler
from keras_bert.auto.token_probe import HiddenStates, ProbeEngine, TokenProbe
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.heads import for_head
from keras_bert.data.batches import Batch, Cursor, Examples
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.links import Softmax
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.objectives.supervised import Objective

_UPPER_LAYERS = 3
_MOST_VALUES = 2e8  # Of one layer's hidden states. With more text, a probe would add little.


def can_probe(start: Checkpoint, data: Dataset) -> bool:
    """Whether the head is one linear layer on each token, and their states fit in memory."""
    head = start.config.family.heads.get(str(data.settings.task))
    if not (data.spec.labels_tokens and head) or "transform" in head.scopes:
        return False
    with first_look():
        tokens = defaults.token_counts(start, data.rows).mean() * len(data)
    return bool(tokens * start.config.hidden_size <= _MOST_VALUES)


def default_start(stored: Checkpoint, data: Dataset, choices: Choices) -> Checkpoint:
    """Fits a checkpoint that `train` chose itself to the data. It may be a published tagger."""
    labels, task, known = data.settings.labels, str(data.settings.task), stored.settings.labels
    if set(labels) <= set(known):
        choices.note("The head", "kept", f"{stored.source} has all of these tags")
        with first_look():
            return for_head(stored, task, labels).replace(settings=data.settings)
    start = starting_model.without_head(stored).replace(settings=data.settings)
    if not known or choices.flags["unlabelled_file"]:  # That pre-trains the whole encoder.
        return start
    layers = start.config.num_hidden_layers
    kept = layers - layers // 6
    choices.note("The encoder", f"its lowest {kept} layers", "the rest serve its own tags")
    return start.replace(
        config=dataclasses.replace(start.config, num_hidden_layers=kept),
        tensors=start.config.family.lowest_layers(start.tensors, kept),
    )


def frozen_layers(start: Checkpoint, choices: Choices) -> int:
    """Returns 0 where the whole model is fine-tuned."""
    config, flags = start.config, choices.flags
    is_whole = flags["freeze_embeddings"] is False or flags["unlabelled_file"]
    if is_whole or choices.effort == "thorough" or config.num_blocks < 2 * _UPPER_LAYERS:
        return 0
    return config.num_blocks - _UPPER_LAYERS


def upper_recipe(choices: Choices, start: Checkpoint, rows: int) -> Recipe:
    """Few layers take a higher learning rate than the whole model, and the probe gives a start."""
    layers = f"fine-tuning the top {_UPPER_LAYERS} of {start.config.num_hidden_layers} layers"
    choices.note("The recipe", layers, "the others' output can then be computed once")
    size = choices.flag("train_batch_size", 8 if rows < 2000 else 16, f"there are {rows:,} rows")
    epochs = round(np.clip(4 * math.sqrt(200 / rows), 2, 8))
    rate = float(f"{2e-4 * 768 / start.config.hidden_size:.1g}")
    return Recipe(
        choices.flag("num_train_epochs", epochs, f"there are {rows:,} rows"),
        size,
        choices.flag("learning_rate", rate, "few layers train"),
        choices.flag("freeze_embeddings", True, "only the upper layers train"),
    )


class _WithFrozenOutput(Examples):
    def __init__(self, examples: Examples, states: HiddenStates) -> None:
        super().__init__(examples.arrays)
        self._states = states

    def batches(
        self, batch_size: int, *, seed: int, cursor: Cursor = (0, 0)
    ) -> Iterator[tuple[Batch, Cursor]]:
        for batch, after in super().batches(batch_size, seed=seed, cursor=cursor):
            states = self._states.at("lower", self._states.places(batch))
            yield batch | {"frozen_output": states}, after


class UpperLayers(FineTuning):
    def _prepare(self, rows: np.ndarray, pipeline: Pipeline) -> tuple[Objective, Examples]:
        assert isinstance(self.probe, TokenProbe)
        encoder = pipeline.model.encoder
        for layer in (encoder.embeddings, encoder.position_bias, *encoder.blocks[:-_UPPER_LAYERS]):
            if layer is not None:
                layer.trainable = False
        objective, examples = super()._prepare(rows, pipeline)
        return objective, _WithFrozenOutput(examples, self.probe.states)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenSelection(ModelSelection):
    deciding_folds = FOLDS  # On one fold's few sentences, the probe would often win by luck.

    @property
    def _frozen_layers(self) -> int:
        return frozen_layers(self.start, self.choices) if self.recipe else 0

    @property
    def _fine_tuning_class(self) -> type[FineTuning]:
        return UpperLayers if self._frozen_layers else FineTuning

    @functools.cached_property
    def _scheduler(self) -> Scheduler:
        scheduler = super()._scheduler
        share = 1 - self._frozen_layers / self.start.config.num_hidden_layers
        return dataclasses.replace(scheduler, has_probe=True, training_cost=TRAINING_COST * share)

    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline, name: str = ""
    ) -> Selection[LinearProbe]:
        pipeline_of = functools.partial(data.spec.pipeline, embedder.vocabulary, start.settings)
        reader, encoder = pipeline_of(embedder.engine), embedder.model.encoder
        sequences = job.training_data(reader, data.examples).arrays
        chunks = reader.prepared_chunks(reader.tensors_of(data.rows))
        rows = np.concatenate([cut.start + x.text_index.numpy() for cut, _, x in chunks])
        compute = functools.partial(HiddenStates.compute, encoder, sequences, self._frozen_layers)
        states = HiddenStates(sequences, self.cache.arrays("hidden_states", compute))
        is_labelled, labels = sequences["weights"] > 0, data.settings.labels
        vectors = states.at("top", states.places(sequences)[is_labelled])
        probe = TokenProbe(
            validation=self.validation,
            start=start,
            link=Softmax(),
            vectors=vectors,
            targets=sequences["labels"][is_labelled],
            label_vectors=vectors[:0],
            is_new=np.array([label not in self.earlier.labels for label in labels]),
            token_rows=rows[np.nonzero(is_labelled)[0]],
            states=states,
            pipeline=pipeline_of(ProbeEngine(states)),
        )
        return Selection(probe)
