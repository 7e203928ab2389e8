"""The flags that several commands have."""

import dataclasses
from typing import Literal

from keras_bert.cli.options import InputModel, InputPath, Options, option
from keras_bert.data.tables.sources import Source, SourceOptions
from keras_bert.training.options import LoopOptions

CASING = "Lower-case texts. The default follows the checkpoint, then the vocabulary."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    init_checkpoint: InputModel | None = option(
        None, "A hub name, a model folder, a TF1 folder or prefix, or a KerasHub preset."
    )
    bert_config_file: InputPath | None = option(None, "The model's shape, if not the checkpoint's.")
    vocab_file: InputModel | None = option(None, "The vocabulary, if not the checkpoint's.")
    do_lower_case: bool | None = option(None, CASING)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainerOptions(ModelOptions, LoopOptions):
    do_train: bool | None = option(None, "Train. With no --do flag, all that the data allows runs.")
    do_eval: bool | None = option(None, "Evaluate.")
    max_seq_length: int | None = option(
        None, "The most tokens in a sequence. Training defaults to 128, and SQuAD to 384.", low=5
    )
    eval_batch_size: int | None = option(None, "Sequences evaluated at once.", low=1)
    model_size: Literal["tiny", "mini", "small", "medium", "base", "large"] | None = option(
        None, "With --vocab_file and no checkpoint, the shape of a model with random weights."
    )
    added_words_file: InputPath | None = option(None, "Words to add to the vocabulary, one a line.")
    freeze_embeddings: bool = option(False, "Leave the embeddings as they are.")
    freeze_layers: int = option(0, "Leave this many of the lowest layers as they are.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningOptions(SourceOptions, TrainerOptions):
    train_file: Source | None = option(None, "Labelled data to learn from: files, with commas.")
    eval_file: Source | None = option(None, "Labelled data to evaluate on.")
    predict_file: Source | None = option(None, "Data to predict.")
    do_predict: bool | None = option(None, "Predict.")
    num_train_epochs: float = option(3.0, "Passes over the training data.", low=0)
    num_train_steps: int | None = option(None, "Steps, in place of --num_train_epochs.", low=1)
    warmup_proportion: float = option(0.1, "The share of steps that warm up.", low=0, high=1)
    predict_batch_size: int | None = option(None, "Sequences predicted at once.", low=1)
