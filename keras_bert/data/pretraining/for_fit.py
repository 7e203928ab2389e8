"""The pre-training stream in the form that Keras's `fit` takes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bert.data.batches import Batch
from keras_bert.data.packing import pack
from keras_bert.data.pretraining.corpus import CorpusName
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.data.pretraining.stream import PretrainingData
from keras_bert.text.tensors import TOKEN_INPUTS
from keras_bert.text.tokenizer import BertTokenizer

_TARGETS = {
    "masked_lm": ("masked_ids", "mask_weights"),
    "next_sentence": ("next_sentence_labels", "example_weights"),
}


def pretraining_dataset(
    input_file: CorpusName,
    tokenizer: BertTokenizer,
    *,
    batch_size: int = 32,
    max_seq_length: int = 128,
    max_predictions_per_seq: int = 20,
    masked_lm_prob: float = 0.15,
    short_seq_prob: float = 0.1,
    do_whole_word_mask: bool = False,
    masked_lm: bool = True,
    next_sentence: bool = True,
    packed: bool = True,
    random_seed: int = 12345,
    encoding: str = "utf-8",
    text_column: str | None = None,
) -> tf.data.Dataset:
    """Returns endless (inputs, targets, weights) for a `BertPretrainer` with the same heads.

    Pass `next_sentence=False` for a family without that head: all but BERT.

    Masks and sentence pairs are new in every epoch. Give `fit` a `steps_per_epoch`. Packed batches
    vary in shape and can't be split, so pass `packed=False` under XLA or a distribution strategy.
    """
    config = ExampleConfig(
        max_seq_length=max_seq_length,
        max_predictions_per_seq=max_predictions_per_seq,
        masked_lm_prob=masked_lm_prob,
        short_seq_prob=short_seq_prob,
        do_whole_word_mask=do_whole_word_mask,
        next_sentence=next_sentence,
    )
    data = PretrainingData(
        input_file, tokenizer, config, encoding=encoding, text_column=text_column
    )

    heads = {"masked_lm": masked_lm, "next_sentence": next_sentence}

    def for_fit(batch: Batch) -> tuple[Any, Any, Any]:
        inputs = {name: batch[name] for name in (*TOKEN_INPUTS, "mask_positions")}
        inputs |= pack(batch["padding_mask"]) if packed else {}
        weights = {"example_weights": np.ones(batch_size, np.float32)}
        return inputs, *targets_and_weights(batch | weights, heads)

    def steps() -> Iterator[tuple[Any, Any, Any]]:
        return (for_fit(batch) for batch, _ in data.batches(batch_size, seed=random_seed))

    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), next(steps()))
    if packed:
        specs[0]["packed_tokens"] = tf.TensorSpec([None, None], tf.int32)
    # The generator waits for the tokenizer, so it must not hold a thread of TensorFlow's pool.
    options = tf.data.Options()
    options.threading.private_threadpool_size = 2
    dataset = tf.data.Dataset.from_generator(steps, output_signature=specs)
    return dataset.prefetch(8).with_options(options)


def targets_and_weights(batch: Mapping[str, Any], heads: Mapping[str, bool]) -> tuple[Any, Any]:
    """Returns the two by the name of a `BertPretrainer`'s output, for the heads that are on."""
    keys = {f"{head}_logits": _TARGETS[head] for head, is_on in heads.items() if is_on}
    return (
        {output: batch[labels] for output, (labels, _) in keys.items()},
        {output: batch[weights] for output, (_, weights) in keys.items()},
    )
