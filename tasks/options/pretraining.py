"""The flags of the commands that read a corpus."""

import dataclasses
from typing import Literal

from keras_bert.cli.options import InputModel, InputPath, Options, OutputPath, option, required

from .training import CASING, TrainerOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusOptions(Options):
    input_file: InputPath = required(
        "Text or tables: files, folders, globs or tfds:NAME, with commas."
    )
    text_column: str | None = option(None, "The column or field that holds the text.")
    encoding: str = option("utf-8", "The encoding of the text.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskingOptions(Options):
    max_predictions_per_seq: int | None = option(
        None,
        "The most masked tokens in a sequence. The default is 20, or enough for the length.",
        low=1,
    )
    masked_lm_prob: float = option(0.15, "The share of tokens to predict.", low=0, high=1)
    short_seq_prob: float = option(0.1, "The share of sequences made shorter.", low=0, high=1)
    do_whole_word_mask: bool = option(False, "Mask all pieces of a word together.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PretrainingOptions(MaskingOptions, CorpusOptions, TrainerOptions):
    input_file: InputPath = option(
        "",
        "Text, tables, shards or Google's TFRecords: files, folders, globs or tfds:NAME, with "
        "commas.",
    )
    recipe: Literal["paper", "fast"] = option(
        "paper",
        "fast reaches a loss in far fewer steps. It changes other flags' defaults, and logs them.",
    )
    model_type: str | None = option(
        None, "With --model_size, a new model's family. The default is bert; for fast, modernbert."
    )
    eval_file: InputPath | None = option(
        None, "Held-out text. --do_eval without it reads --input_file."
    )
    num_train_steps: int = option(100_000, "Steps to train for.", low=1)
    num_train_hours: float | None = option(
        None,
        "Hours to train for, in place of --num_train_steps. A timing run sets the steps.",
        low=0,
    )
    num_warmup_steps: int | None = option(
        None, "Warm-up steps. The default is a tenth of all, and 10,000 at most.", low=0
    )
    max_eval_steps: int = option(100, "The most batches to evaluate.", low=1)
    masked_lm: bool = option(True, "Train on masked language modelling (MLM).")
    next_sentence: bool = option(
        True, "Train on next sentence prediction (NSP). Off for a family without that head."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabularyOptions(CorpusOptions):
    output_file: OutputPath = required("The vocab.txt to write.")
    vocab_size: int = option(30_000, "The most tokens.", low=10)
    do_lower_case: bool = option(True, "Lower-case the text and strip its accents.")
    overwrite: bool = option(False, "Replace --output_file.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShardOptions(CorpusOptions, MaskingOptions):
    output_file: OutputPath = required("The shards to write, with commas.")
    vocab_file: InputModel = required("A vocab.txt, or a model whose vocabulary to use.")
    do_lower_case: bool | None = option(None, CASING)
    num_parts: int = option(1, "How many machines share the corpus.", low=1)
    part: int = option(0, "Which part this machine writes, from 0.", low=0)
    overwrite: bool = option(False, "Replace the shards.")
    max_seq_length: int | None = option(None, "Accepted; run_pretraining's flag decides.")
    random_seed: int | None = option(None, "Accepted; run_pretraining's flag decides.")
    dupe_factor: int | None = option(None, "Accepted; masks are drawn afresh in every epoch.")
