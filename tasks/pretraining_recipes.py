"""What `--recipe` decides: the model to start from, and the defaults of the other flags."""

import dataclasses
import math
import os
from collections.abc import Collection
from typing import Any

from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import SIZES, BertConfig
from keras_bert.data.pretraining import corpus, shards
from keras_bert.data.pretraining.blocks import BLOCK_BYTES, plain_size
from keras_bert.data.pretraining.documents import LineBlocks
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece.learning import learn_vocabulary

from . import starting_point
from .options.pretraining import PretrainingOptions

_FAST_FAMILY = "modernbert"
_FAST_DATA = {"next_sentence": False, "masked_lm": True, "short_seq_prob": 0.0}
_NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
_BYTES_A_TOKEN = 4
_VOCABULARY_BLOCKS = 512  # 32 MB


def _scratch_defaults(width: int, batch_tokens: int) -> dict[str, Any]:
    """Returns the fast recipe's defaults from scratch. The learning rate is Tiny's, scaled."""
    learning_rate = 1e-2 * math.sqrt(128 / width) * min(batch_tokens / 2048, 4) ** 0.25
    return _FAST_DATA | {
        "masked_lm_prob": 0.3,
        "optimizer": "muon",
        "learning_rate": float(f"{learning_rate:.2g}"),
        "weight_decay": 0.1,
    }


def _continued_defaults(width: int, batch_size: int) -> dict[str, Any]:
    """Returns its defaults for continued pre-training. The learning rate is BERT-base's, scaled."""
    learning_rate = 5e-5 * 768 / max(width, 128) * math.sqrt(min(batch_size / 32, 8))
    return _FAST_DATA | {
        "masked_lm_prob": 0.3,
        "optimizer": "adamw",
        "learning_rate": float(f"{learning_rate:.2g}"),
    }


def block_weights(layers: int, width: int) -> int:
    """Returns about how many weights a model has outside its embeddings."""
    return 12 * layers * width**2


def check_flags(options: PretrainingOptions, passed: Collection[str]) -> None:
    """Refuses flags that contradict each other. `passed` names those that the user wrote."""
    if options.model_type and (options.init_checkpoint or options.bert_config_file):
        raise InputError("--model_type goes with neither --init_checkpoint nor --bert_config_file.")
    lengths = {"num_train_steps", "num_train_hours"}.intersection(passed)
    if len(lengths) > 1:
        raise InputError("Pass --num_train_steps or --num_train_hours, and not both.")
    if options.recipe == "paper":
        return
    if not lengths:
        raise InputError("--recipe=fast needs --num_train_steps or --num_train_hours.")
    for name in _FAST_DATA.keys() & passed:
        if (value := getattr(options, name)) != _FAST_DATA[name]:
            raise InputError(
                f"--{name}={str(value).lower()} contradicts --recipe=fast, which learns from "
                "masked tokens alone, in the longest rows. Leave it out, or pass --recipe=paper."
            )


def starting_checkpoint(
    options: PretrainingOptions, paths: corpus.CorpusFiles, is_on_cpu: bool
) -> Checkpoint:
    """Returns the stored model, or a new one with a vocabulary and a shape that suit the corpus."""
    kind, is_fast = corpus.kind_of(paths), options.recipe == "fast"
    if is_fast and kind is corpus.Kind.MASKED_RECORDS:
        raise InputError(
            f"{corpus.describe(paths)} is already paired and masked, which contradicts "
            "--recipe=fast. Name the text that it was made from, or pass --recipe=paper."
        )
    if kind is corpus.Kind.MASKED_RECORDS:
        masking = ("masked_lm_prob", "short_seq_prob", "do_whole_word_mask")
        options.refuse(masking, "on TFRecords that are already masked")
    if kind is not corpus.Kind.TEXT and not options.eval_file:
        options.refuse(["text_column", "encoding"], "on a corpus that is already tokenized")
    if options.init_checkpoint:
        return starting_point.starting_checkpoint(options)
    if is_fast and not (options.model_size or options.bert_config_file):
        size: Any = "tiny" if is_on_cpu else _largest_size(sum(map(plain_size, paths)))
        options = dataclasses.replace(options, model_size=size)
    family = options.model_type or (_FAST_FAMILY if is_fast else "bert")
    shape = _NO_DROPOUT if is_fast else {}
    vocabulary = _vocabulary(options, paths, kind)
    return starting_point.starting_checkpoint(options, vocabulary, model_type=family, **shape)


def _largest_size(corpus_bytes: int) -> str:
    """Returns the largest size up to base that has no more weights than the corpus has tokens."""
    sizes = [size for size in SIZES if size != "large"]
    fitting = [x for x in sizes if block_weights(*SIZES[x]) <= corpus_bytes / _BYTES_A_TOKEN]
    return fitting[-1] if fitting else sizes[0]


def _vocabulary(
    options: PretrainingOptions, paths: corpus.CorpusFiles, kind: corpus.Kind
) -> Vocabulary | None:
    """Google's `run_pretraining.py` has no --vocab_file, so it is looked for as well."""
    if options.vocab_file:
        return starting_point.open_vocabulary(options.vocab_file, options.do_lower_case)
    if kind is corpus.Kind.SHARDS:
        vocabulary = shards.read_vocabulary(paths[0])
        if options.do_lower_case != vocabulary.lowercase:
            options.refuse(["do_lower_case"], "on shards, which were written in the other casing")
        return vocabulary
    beside = files.join(os.path.dirname(options.bert_config_file or ""), "vocab.txt")
    if options.bert_config_file and files.exists(beside):
        logging.info("Using %s.", beside)
        return starting_point.open_vocabulary(beside, options.do_lower_case)
    if options.recipe == "paper":
        return None
    logging.info("Learning a vocabulary from %s.", corpus.describe(paths))
    return _learnt_vocabulary(
        LineBlocks(paths, options.encoding, options.text_column), options.do_lower_case
    )


def _learnt_vocabulary(blocks: LineBlocks, lowercase: bool | None) -> Vocabulary:
    """Learns a vocabulary whose size grows as distinct words do, with the root of the corpus's.

    That is 3,000 tokens for 1 MB, 10,000 for 10 MB, and 32,768 from 120 MB on. By default texts are
    lower-cased and keep their accents, which many scripts need.
    """
    size = min(64 * math.ceil(3 * math.sqrt(max(len(blocks), 1) * BLOCK_BYTES) / 64), 32_768)
    sample = (blocks[index] for index in corpus.spread(len(blocks), _VOCABULARY_BLOCKS))
    lines = (line for block in sample for document in block.documents for line in document)
    if lowercase is not None:
        return learn_vocabulary(lines, vocab_size=size, lowercase=lowercase)
    vocabulary = learn_vocabulary(map(str.lower, lines), vocab_size=size, lowercase=False)
    return dataclasses.replace(vocabulary, lowercase=True)


def with_recipe_defaults(
    options: PretrainingOptions, passed: Collection[str], config: BertConfig, length: int
) -> PretrainingOptions:
    """Returns the options with the recipe's defaults for this model, and says what they are."""
    width, batch_size = config.hidden_size, options.train_batch_size
    defaults: dict[str, Any]
    if options.recipe == "paper":
        defaults = {"next_sentence": config.family.has_next_sentence}
    elif options.init_checkpoint:
        defaults = _continued_defaults(width, batch_size)
    else:
        defaults = _scratch_defaults(width, batch_size * length)
    chosen = {name: value for name, value in defaults.items() if name not in passed}
    options = dataclasses.replace(options, **chosen)
    if options.recipe == "paper":
        return options

    is_usual_block = options.init_checkpoint or config.model_type == _FAST_FAMILY
    if "learning_rate" in chosen and not (
        is_usual_block and options.optimizer == defaults["optimizer"]
    ):
        raise InputError(
            f"--recipe=fast has no learning rate for {config.model_type} with "
            f"--optimizer={options.optimizer}. Pass --learning_rate too."
        )
    logging.info(
        "The fast recipe: %s, %d layers, %d wide, %s tokens; batches of %d x %d; %s.",
        *(config.model_type, config.num_hidden_layers, width, f"{config.vocab_size:,}"),
        *(batch_size, length, " ".join(f"--{k}={x}".lower() for k, x in chosen.items())),
    )
    return options
