"""Fine-tunes the top layers alone, on the cached output of the others.

That output is computed once, for every epoch of every fold.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from keras_bert.auto.budget import TRAINING_COST
from keras_bert.auto.defaults import BASE_WIDTH, Choices
from keras_bert.auto.fine_tuning import FineTuning
from keras_bert.auto.hidden_states import HiddenStates
from keras_bert.auto.run_cache import name_of
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import BertConfig
from keras_bert.data.batches import Batch, Cursor, Examples
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.training.objectives.supervised import Objective


def may_freeze(start: Checkpoint, choices: Choices) -> bool:
    """Otherwise only the whole model can be fine-tuned."""
    is_whole = choices.flags["freeze_embeddings"] is False or choices.flags["unlabelled_file"]
    is_deep = start.config.num_blocks >= 2 * UpperLayers.layers
    # Even `thorough` doesn't train all of a large model, unless the user has named it.
    is_large = start.config.hidden_size > BASE_WIDTH and not choices.flags["init_checkpoint"]
    return is_deep and not is_whole and (choices.effort != "thorough" or is_large)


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


@dataclasses.dataclass(frozen=True)
class UpperLayers(FineTuning):
    _states: list[HiddenStates] = dataclasses.field(default_factory=list, init=False)
    prefix = "upper"
    layers: ClassVar[int] = 3  # That train.

    @classmethod
    def cost(cls, config: BertConfig) -> float:
        return TRAINING_COST * cls.layers / config.num_hidden_layers

    @classmethod
    def rate_for(cls, config: BertConfig) -> float:
        """Few layers take a higher learning rate than the whole model."""
        return float(f"{6e-4 / cls.layers * BASE_WIDTH / config.hidden_size:.1g}")

    @classmethod
    def described(cls, config: BertConfig) -> str:
        return f"fine-tuning the top {cls.layers} of {config.num_hidden_layers} layers"

    def _frozen_output(self, pipeline: Pipeline) -> HiddenStates:
        with first_look():
            sequences = job.training_data(pipeline, self.data.examples).arrays
        depths = {"lower": self.start.config.num_blocks - self.layers}
        compute = functools.partial(HiddenStates.compute, pipeline.model.encoder, sequences, depths)
        return HiddenStates(sequences, self.cache.arrays(f"lower{name_of(self.start)}", compute))

    def _prepare(self, rows: np.ndarray, pipeline: Pipeline) -> tuple[Objective, Examples]:
        encoder = pipeline.model.encoder
        for layer in (encoder.embeddings, encoder.position_bias, *encoder.blocks[: -self.layers]):
            if layer is not None:
                layer.trainable = False
        objective, examples = super()._prepare(rows, pipeline)
        if not self._states:  # The first fold's pipeline computes them for all.
            self._states.append(self._frozen_output(pipeline))
        return objective, _WithFrozenOutput(examples, *self._states)
