"""Writes each token's hidden states, in the format of Google's `extract_features.py`."""

import contextlib
import itertools
import json
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.engines.engine import DistributedEngine
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import read_lines
from keras_bert.models.encoder import BertEncoder
from keras_bert.text.tensors import Tensors
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.training.devices import dtype_policy, find_devices

from .options.inference import FeatureOptions
from .starting_point import checked_length, stored_checkpoint

__all__ = ["run"]


@keywords(FeatureOptions)
def run(options: FeatureOptions) -> None:
    """Does what `keras-bert extract_features` does."""
    devices = find_devices(options)
    options.check_output()
    for _ in read_lines(options.input_file, encoding=options.encoding):
        pass  # A bad line is reported before the long work.
    checkpoint = stored_checkpoint(options)
    config, vocabulary = checkpoint.config, checkpoint.required_vocabulary()
    layers = _layers(options.layers, config.num_hidden_layers)
    length = checked_length(options, config, 128)
    asked = "float32" if options.precision == "auto" else options.precision
    with devices.strategy.scope():
        dtype = dtype_policy(devices.precision(asked, config.hidden_size))
        encoder = BertEncoder.from_checkpoint(checkpoint, trained=True, dtype=dtype)

    def forward(inputs: Tensors) -> Tensors:
        blocks = encoder(inputs, training=False, return_hidden_states=True)["hidden_states"][1:]
        return {"states": tf.stack([tf.cast(blocks[i], tf.float32) for i in layers], axis=2)}

    engine = DistributedEngine(encoder, forward, devices, options.batch_size, length)
    numbers = itertools.count()
    with (
        files.writing(options.output_file) if devices.is_chief else contextlib.nullcontext() as file
    ):
        for inputs in _batches(options, BertTokenizer(vocabulary), length):
            states = engine(inputs)["states"].numpy()  # [batch, length, layers, width]
            rows = inputs["token_ids"].numpy(), inputs["padding_mask"].numpy(), states
            for ids, mask, vectors in zip(*rows, strict=True):
                features = [
                    {"token": vocabulary.tokens[id], "layers": _values(layers, token_vectors)}
                    for id, token_vectors in zip(ids[mask > 0], vectors, strict=False)
                ]
                line = json.dumps({"linex_index": next(numbers), "features": features})
                if file:
                    file.write(line.encode() + b"\n")
    logging.info("The features are in %s.", options.output_file)


def _values(layers: list[int], vectors: np.ndarray) -> list[dict[str, object]]:
    rounded = vectors.astype(np.float64).round(6).tolist()
    return [{"index": index, "values": row} for index, row in zip(layers, rounded, strict=True)]


def _layers(flag: str, count: int) -> list[int]:
    names = [name.strip() for name in flag.split(",")]
    if not set(names) <= set(map(str, range(-count, count))):
        raise InputError(
            f"--layers={flag} doesn't fit this model's {count} layers. List numbers from {-count} "
            f"to {count - 1}."
        )
    return [int(name) for name in names]


def _batches(options: FeatureOptions, tokenizer: BertTokenizer, length: int) -> Iterator[Tensors]:
    """A batch may mix single texts with pairs."""
    lines = (line.strip() for _, line in read_lines(options.input_file, encoding=options.encoding))
    room, total, cut = tokenizer.vocabulary.template.room, 0, 0
    while batch := list(itertools.islice(lines, options.batch_size)):
        parts = [line.rsplit(" ||| ", 1) for line in batch]
        first, second = [part[0] for part in parts], ["".join(part[1:]) for part in parts]
        sizes = sum(tokenizer.encode(texts).row_lengths().numpy() for texts in (first, second))
        total += len(parts)
        cut += int(np.sum(sizes > np.array([room(length, len(part)) for part in parts])))
        singles = tokenizer(first, max_length=length, padding="max_length")
        pairs = tokenizer(first, second, max_length=length, padding="max_length")
        is_pair = [[len(part) == 2] for part in parts]
        inputs = {name: tf.where(is_pair, pairs[name], singles[name]) for name in pairs}
        longest = tf.reduce_max(tf.reduce_sum(inputs["padding_mask"], axis=1))
        yield {name: tensor[:, :longest] for name, tensor in inputs.items()}
    if cut:
        message = "%d of %d texts are too long for the %d tokens of --max_seq_length, and are cut."
        logging.warning(message, cut, total, length)
