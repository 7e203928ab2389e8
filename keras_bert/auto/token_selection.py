"""How `train` learns a label for each token from few sentences: a probe, then the upper layers."""

import dataclasses
import functools
import math

import numpy as np

from keras_bert.auto import starting_model
from keras_bert.auto.cross_validation import FOLDS, Selection
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.hidden_states import HiddenStates, fit_in_memory
from keras_bert.auto.linear_probe import LinearProbe
from keras_bert.auto.model_selection import ModelSelection
from keras_bert.auto.run_cache import name_of
from keras_bert.auto.token_probe import ProbeEngine, TokenProbe
from keras_bert.auto.upper_layers import UpperLayers, may_freeze
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.heads import for_head
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.links import Softmax
from keras_bert.task_specs.spec import Dataset

_WHY_UPPER = "the others' output can then be computed once"
_MANY_SENTENCES = 2000


def can_probe(start: Checkpoint, data: Dataset) -> bool:
    """Whether the head is one linear layer on each token, and their states fit in memory."""
    head = start.config.family.heads.get(str(data.settings.task))
    if not (data.spec.labels_tokens and head) or "transform" in head.scopes:
        return False
    return fit_in_memory(start, data.rows)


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
    start = without_top_layers(start)
    kept = f"its lowest {start.config.num_hidden_layers} layers"
    choices.note("The encoder", kept, "the rest serve its own tags")
    return start


def without_top_layers(start: Checkpoint) -> Checkpoint:
    """Those serve whatever the model was trained for, and a probe does better below them."""
    layers = start.config.num_hidden_layers
    return start.lowest_layers(layers - layers // 6)


class _UpperLayersOnTokens(UpperLayers):
    def _frozen_output(self, pipeline: Pipeline) -> HiddenStates:
        """The probe's pass over the sentences has kept it."""
        assert isinstance(self.probe, TokenProbe)
        return self.probe.states


class _MoreLayersOnTokens(_UpperLayersOnTokens):
    layers = 6


def _upper_layers(start: Checkpoint, rows: int) -> type[UpperLayers]:
    """Many sentences can teach more layers, which then find more of the names that are new."""
    goes_deeper = rows >= _MANY_SENTENCES and start.config.num_blocks > _MoreLayersOnTokens.layers
    return _MoreLayersOnTokens if goes_deeper else _UpperLayersOnTokens


def upper_recipe(choices: Choices, start: Checkpoint, rows: int) -> Recipe:
    kind, size = _upper_layers(start, rows), 8 if rows < _MANY_SENTENCES else 16
    choices.note("The recipe", kind.described(start.config), _WHY_UPPER)
    size = choices.flag("train_batch_size", size, f"there are {rows:,} rows")
    epochs = round(np.clip(4 * math.sqrt(200 / rows), 2, 8))
    return Recipe(
        choices.flag("num_train_epochs", epochs, f"there are {rows:,} rows"),
        size,
        choices.flag("learning_rate", kind.rate_for(start.config), "few layers train"),
        choices.flag("freeze_embeddings", True, "only the upper layers train"),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TokenSelection(ModelSelection):
    deciding_folds = FOLDS  # On one fold's few sentences, the probe would often win by luck.

    def _kinds_of_fine_tuning(self, start: Checkpoint) -> list[type[FineTuning]]:
        return [self._upper(start) or FineTuning]

    def _upper(self, start: Checkpoint) -> type[UpperLayers] | None:
        if self.recipe and may_freeze(start, self.choices):
            return _upper_layers(start, len(self.validation.data))
        return None

    def _note_readout(self, start: Checkpoint) -> None:
        self.choices.revise("The head", "new", f"{start.source} has none")
        kept = f"its lowest {start.config.num_hidden_layers} layers"
        self.choices.revise("The encoder", kept, "any others serve its pre-training")
        if upper := self._upper(start):
            self.choices.revise("The recipe", upper.described(start.config), _WHY_UPPER)

    def _probe(
        self, data: Dataset, start: Checkpoint, embedder: Pipeline
    ) -> Selection[LinearProbe]:
        pipeline_of = functools.partial(data.spec.pipeline, embedder.vocabulary, start.settings)
        reader, encoder = pipeline_of(embedder.engine), embedder.model.encoder
        sequences = job.training_data(reader, data.examples).arrays
        chunks = reader.prepared_chunks(reader.tensors_of(data.rows))
        rows = np.concatenate([cut.start + x.text_index.numpy() for cut, _, x in chunks])
        depths = {"top": start.config.num_hidden_layers}
        if upper := self._upper(start):
            depths["lower"] = start.config.num_blocks - upper.layers
        compute = functools.partial(HiddenStates.compute, encoder, sequences, depths)
        states = HiddenStates(sequences, self.cache.arrays(f"states{name_of(start)}", compute))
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
