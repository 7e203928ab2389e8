"""The flags of the commands that decide for themselves: `train` and `distill`."""

import dataclasses
from typing import Literal

from keras_bert.checkpoints.settings import LongText
from keras_bert.cli.options import InputModel, OutputPath, option, required
from keras_bert.config import ProblemType
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source
from keras_bert.training.options import CallbackOptions, DeviceOptions

from .shared import ModelOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutomaticOptions(TableOptions, ModelOptions, DeviceOptions, CallbackOptions):
    """A flag that is left out is chosen from the data."""

    train_file: Source = required("The data to learn from: files, with commas.")
    output_dir: OutputPath = required("The folder for the model and its report.")
    eval_file: Source | None = option(None, "Labelled rows to score on, in place of held-out ones.")
    effort: Literal["quick", "normal", "thorough"] = option("normal", "Trades time for score.")
    target_precision: float | None = option(
        None, "Mark a classifier's answers as confident where this share is right.", low=0, high=1
    )
    overwrite: bool = option(False, "Replace another run's model and results in --output_dir.")
    random_seed: int = option(12345, "Fixes held-out rows, new weights, order and dropout.", low=0)
    max_seq_length: int | None = option(None, "The most tokens in a sequence.", low=5)
    num_train_epochs: float | None = option(None, "Passes over the data.", low=0)
    learning_rate: float | None = option(None, "The peak learning rate.", low=0)
    train_batch_size: int | None = option(None, "Examples in a step, over all devices.", low=1)
    freeze_embeddings: bool | None = option(None, "Leave the embeddings as they are.")
    gradient_accumulation_steps: int = option(
        1, "Passes that a step's batch is split into, to save memory.", low=1
    )
    save_checkpoints_steps: int = option(250, "Steps between checkpoints.", low=1)


@dataclasses.dataclass(frozen=True)
class TrainOptions(AutomaticOptions):
    train_file: Source = required("The data to learn from: files, with commas.")
    output_dir: OutputPath = required("The folder for the model and its report.")
    _: dataclasses.KW_ONLY
    task: Literal["classification", "tagging", "question_answering"] | None = option(
        None, "What the data is for, if it doesn't show."
    )
    problem_type: ProblemType | None = option(None, "The kind of label, if it doesn't show.")
    unlabelled_file: Source | None = option(
        None, "More texts of the same kind. They are learnt from if that raises the held-out score."
    )
    long_text: LongText | None = option(
        None, "What becomes of a single text over --max_seq_length. The default is truncate."
    )
    num_train_epochs: float | None = option(
        None, "Passes over the data. 0 trains a classifier's head alone.", low=0
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillOptions(AutomaticOptions):
    teacher: InputModel = required("The model to learn from: a hub name, a folder or an export.")
    train_file: Source = required("Texts like those it will meet, with labels or without.")
    num_texts: int | None = option(
        None, "Make up texts from those, until there are this many for the teacher.", low=0
    )
    num_hidden_layers: int | None = option(None, "Keep only the student's lowest layers.", low=1)
