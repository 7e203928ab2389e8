"""The checkpoint that a command starts from, as its model flags describe it."""

import dataclasses
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS, Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import BertConfig, check_length, check_vocabulary
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import read_lines
from keras_bert.pipelines.loading import with_options
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.text.stored import read_vocabulary
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.training.run_folder import RunFolder

from .options.inference import FeatureOptions
from .options.training import ModelOptions, TrainerOptions


def open_vocabulary(name: str, lowercase: bool | None) -> Vocabulary:
    """Reads a `vocab.txt`, or the vocabulary of a model."""
    if name.lower().endswith(".txt") or (files.exists(name) and not files.is_folder(name)):
        return Vocabulary.from_file(name, lowercase=lowercase)
    return read_vocabulary(name, lowercase=lowercase)


def stored_checkpoint(options: ModelOptions) -> Checkpoint:
    if not options.init_checkpoint:
        raise InputError("Name the model with --init_checkpoint.")
    config = (
        BertConfig.from_json_file(options.bert_config_file) if options.bert_config_file else None
    )
    checkpoint = read_checkpoint(
        options.init_checkpoint, config=config, lowercase=options.do_lower_case
    )
    if options.vocab_file:
        own = checkpoint.vocabulary
        given = open_vocabulary(options.vocab_file, own.lowercase if own else options.do_lower_case)
        if own is None or own.tokens != given.tokens:
            check_vocabulary(checkpoint.config, len(given))
            if own is not None:
                logging.warning("%s is not the checkpoint's own vocabulary.", options.vocab_file)
            checkpoint = checkpoint.replace(vocabulary=given)
    if checkpoint.vocabulary is None:
        raise InputError(f"{checkpoint.source} has no vocabulary. Name one with --vocab_file.")
    return checkpoint


def starting_checkpoint(
    options: TrainerOptions, vocabulary: Vocabulary | None = None, **shape: Any
) -> Checkpoint:
    """Returns the stored weights, or a checkpoint without tensors for random ones.

    A new model takes `vocabulary` if there is one, and `shape` changes its --model_size.
    """
    if options.model_size and (options.init_checkpoint or options.bert_config_file):
        raise InputError("--model_size goes with neither --init_checkpoint nor --bert_config_file.")
    if options.init_checkpoint:
        checkpoint = stored_checkpoint(options)
    else:
        checkpoint = _untrained(options, vocabulary, shape)
    if options.added_words_file:
        words = [line for _, line in read_lines(options.added_words_file)]
        checkpoint = with_words(checkpoint, words)
    return checkpoint


def trained_checkpoint(options: TrainerOptions, folder: RunFolder, task: Any) -> Checkpoint:
    """Returns the model in --output_dir, or else --init_checkpoint."""
    if folder.has_model():
        checkpoint = read_checkpoint(folder.path, lowercase=options.do_lower_case)
        logging.info("Using the model in %s.", folder.path)
    elif folder.record():
        raise InputError(f"The run in {folder.path} has not finished. Train it to its end.")
    else:
        checkpoint = stored_checkpoint(options)
    changes = PipelineOptions(task=task, max_seq_length=options.max_seq_length)
    return with_options(checkpoint, changes)


def checked_length(
    options: TrainerOptions | FeatureOptions, config: BertConfig, default: int
) -> int:
    length = options.max_seq_length or min(default, config.max_length)
    check_length(config, length)
    return length


def _untrained(
    options: TrainerOptions, vocabulary: Vocabulary | None, shape: dict[str, Any]
) -> Checkpoint:
    if vocabulary is None and options.vocab_file:
        vocabulary = open_vocabulary(options.vocab_file, options.do_lower_case)
    if vocabulary is None or not (options.bert_config_file or options.model_size):
        raise InputError(
            "Name the model to start from, as in --init_checkpoint=google-bert/bert-base-uncased. "
            "For random weights, pass --vocab_file with --model_size or --bert_config_file."
        )
    if options.bert_config_file:
        config = BertConfig.from_json_file(options.bert_config_file)
    else:
        config = BertConfig.from_size(str(options.model_size), vocab_size=len(vocabulary), **shape)
    check_vocabulary(config, len(vocabulary))
    logging.info("Starting from random weights.")
    return Checkpoint(
        source="The new model",
        config=config,
        tensors={},
        vocabulary=vocabulary,
        settings=Settings(),
    )


def with_words(checkpoint: Checkpoint, words: list[str]) -> Checkpoint:
    """Grows the vocabulary. A new word starts as the mean of the pieces that it was split into."""
    old = checkpoint.required_vocabulary()
    new = old.with_words(words)
    pieces = BertTokenizer(old).encode(new.tokens[len(old) :]).to_list()
    logging.info("Adding %d words to the vocabulary.", len(pieces))
    tensors = dict(checkpoint.tensors)
    family = checkpoint.config.family
    by_token = {family.encoder_tensor("tokens"), family.head_tensor("fill_mask"), *BAG_OF_WORDS}
    for name in tensors.keys() & by_token:
        table = tensors[name].astype(np.float32)
        rows = [table[ids].mean(axis=0, keepdims=True) for ids in pieces]
        tensors[name] = np.concatenate([table[: len(old)], *rows, table[len(new) :]])
    size = max(checkpoint.config.vocab_size, len(new))
    config = dataclasses.replace(checkpoint.config, vocab_size=size)
    return checkpoint.replace(config=config, tensors=tensors, vocabulary=new)
