"""The table of weight formats, and the way from a model's name to its checkpoint."""

import dataclasses
import functools
import os
from collections.abc import Callable

from absl import logging

from keras_bert.checkpoints import (
    google,
    huggingface,
    keras_hub,
    model_garden,
    pytorch,
    tf_h5,
    tf_hub,
)
from keras_bert.checkpoints.checkpoint import Checkpoint, Source
from keras_bert.checkpoints.tensor_files import SAFETENSORS, TensorFile
from keras_bert.config import BertConfig, check_vocabulary
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.sources import find_model
from keras_bert.text.hugging_face.reading import SPARE_ROWS
from keras_bert.text.vocabulary import Vocabulary

Writer = Callable[[Checkpoint, files.Path], None]


@dataclasses.dataclass(frozen=True)
class WeightFormat:
    """How to recognise, read and perhaps write one way of storing a model.

    Attributes:
        description: what a folder in this format holds, for messages.
        hub_files: the patterns of the weights to download from the Hugging Face hub.
        holds_every_head: false if the writer leaves some heads out, which it then says.
    """

    description: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Checkpoint]
    write: Writer | None = None
    hub_files: tuple[str, ...] = ()
    holds_every_head: bool = True


def _of_transformers(weights: TensorFile, write: Writer | None = None) -> WeightFormat:
    recognises = functools.partial(huggingface.recognises, weights)
    read = functools.partial(huggingface.read, weights)
    description = f"config.json with {weights.name}"
    return WeightFormat(description, recognises, read, write, weights.patterns)


# A folder that holds several formats is read in the first of them.
WEIGHT_FORMATS = {
    "huggingface": _of_transformers(SAFETENSORS, huggingface.write),
    "pytorch": _of_transformers(pytorch.WEIGHTS),
    "tf_h5": _of_transformers(tf_h5.WEIGHTS),
    "keras_hub": WeightFormat(
        "a KerasHub preset",
        keras_hub.recognises,
        keras_hub.read,
        keras_hub.write,
        hub_files=("*.weights.h5",),
        holds_every_head=False,
    ),
    "model_garden": WeightFormat("a TF2 checkpoint", model_garden.recognises, model_garden.read),
    "google": WeightFormat("a TF1 checkpoint", google.recognises, google.read, google.write),
    "tf_hub": WeightFormat("a SavedModel of TF Hub", tf_hub.recognises, tf_hub.read),
}


def read_checkpoint(
    name: files.Path,
    *,
    config: BertConfig | None = None,
    vocabulary: Vocabulary | None = None,
    lowercase: bool | None = None,
) -> Checkpoint:
    """Reads a hub model, or a folder, weights file or checkpoint prefix in any of the formats.

    The keywords stand in for what the source holds.
    """
    formats = WEIGHT_FORMATS.values()
    folder, names = find_model(name, [row.hub_files for row in formats if row.hub_files])
    source = Source(folder, names, config, vocabulary, lowercase)
    weight_format = next((row for row in formats if row.recognises(source)), None)
    if weight_format is None:
        held = ", ".join(names[:6]) + ", ..." * (len(names) > 6) or "nothing"
        raise InputError(
            f"{name} is not a model: it holds {held}. Name a folder that holds one of these: "
            f"{'; '.join(row.description for row in formats)}."
        )
    checkpoint = weight_format.read(source)
    if not checkpoint.tensors:
        raise InputError(f"{name} holds no tensors. Copy or download its weights again.")
    if checkpoint.vocabulary is not None:
        check_vocabulary(checkpoint.config, len(checkpoint.vocabulary))
        _warn_of_spare_rows(checkpoint.vocabulary, checkpoint.config.vocab_size)
    return checkpoint.replace(source=os.fspath(name))


def _warn_of_spare_rows(vocabulary: Vocabulary, rows: int) -> None:
    """A list that lost its last lines looks like that of a model with a generous table."""
    if str(vocabulary.source).endswith(".txt") and rows - len(vocabulary) >= SPARE_ROWS:
        logging.warning(
            "%s has %d tokens, but the model has embeddings for %d. If it is truncated or another "
            "model's, the answers are wrong: copy the model's own again.",
            *(vocabulary.source, len(vocabulary), rows),
        )
