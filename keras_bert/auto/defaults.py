"""The hyperparameters that a user is spared, each with its reason."""

import dataclasses
import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import BertConfig, check_length
from keras_bert.data.readers.texts import Example
from keras_bert.task_specs.spec import (
    BERT_NER,
    DISTILROBERTA,
    MINILM,
    MPNET,
    NLI_MINILM,
    Dataset,
    DefaultCheckpoints,
)
from keras_bert.text.stored import read_vocabulary
from keras_bert.text.tokenizer import BertTokenizer

T = TypeVar("T")

BASE_WIDTH = 768  # BERT-base's.
PROBE = "a linear probe on the frozen encoder"
_REASONS = {
    BERT_NER: "it reads capitals, and already finds names",
    NLI_MINILM: "it already compares two texts, for natural language inference",
    MINILM: "it is small and fast",
    MPNET: "its vectors are the best that we know of",
    DISTILROBERTA: "it reads capitals, and is strong for its size",
}
_EFFORTS = ("quick", "normal", "thorough")
_FEW_WORDS = 100


class Choices(list[tuple[str, object, str]]):
    """Lists what was chosen, its value, and why. `flags` has the user's own values, or None."""

    def __init__(self, effort: str, flags: Mapping[str, Any]) -> None:
        super().__init__()
        self.effort, self.flags = effort, flags

    def by_effort(self, quick: T, normal: T, thorough: T) -> T:
        return (quick, normal, thorough)[_EFFORTS.index(self.effort)]

    def note(self, what: str, value: object, why: str) -> None:
        self.append((what, value, why))
        logging.info("%s: %s, as %s.", what, value, why)

    def note_off_topic(self, data: Dataset) -> None:
        if data.off_topic:
            why = f"they have the label {data.settings.out_of_scope_label!r}"
            self.note("Out of scope", f"{len(data.off_topic):,} more rows", why)

    def revise(self, what: str, value: object, why: str) -> None:
        """Takes the place of an earlier choice, so that the report lists what was used."""
        self.withdraw(what)
        self.note(what, value, why)

    def withdraw(self, *names: str) -> None:
        self[:] = [choice for choice in self if choice[0] not in names]

    def flag(self, name: str, default: T, why: str) -> T:
        """Returns the user's value of a flag, or else the default."""
        value, why = (default, why) if self.flags[name] is None else (self.flags[name], "you asked")
        self.revise(f"--{name}", str(value).lower() if isinstance(value, bool) else value, why)
        return value


@dataclasses.dataclass(frozen=True)
class Recipe:
    num_train_epochs: float
    train_batch_size: int
    learning_rate: float
    freeze_embeddings: bool


def sample(rows: Sequence[T], most: int = 2000) -> Sequence[T]:
    return rows[:: math.ceil(len(rows) / most)]


def is_english(rows: Sequence[Example]) -> bool:
    """An English vocabulary has nine in ten English words whole, and half of other languages'."""
    text = " ".join(f"{x.text[:500]} {(x.text_pair or '')[:500]}" for x in sample(rows)).lower()
    words = re.findall(r"[^\W\d_]{3,}", re.sub(r"https?://\S+|[@#]\w+", "", text))
    letters = re.findall(r"[^\W\d_]", text)
    if sum(map(str.isascii, letters)) < 0.9 * len(letters):
        return False
    known = read_vocabulary(MINILM).ids
    is_known = [word in known for word in words]
    if len(words) < _FEW_WORDS:  # Such as the names of categories, which are mostly rare words.
        is_known = [word in known or _is_compound(word, known) for word in words]
    return sum(is_known) >= 0.72 * len(words)


def _is_compound(word: str, known: Collection[str]) -> bool:
    """Whether it is a known word with an English affix, or two known words, as `chargeback` is."""
    stem = re.sub(r"^(re|un|up|on|off|pre|de)|(s|ing|ed|ment|up|in|out)$", "", word)
    splits = ((word[:cut], word[cut:]) for cut in range(4, len(word) - 3))
    return (len(stem) > 2 and stem in known) or any(a in known and b in known for a, b in splits)


def checkpoint_for(choices: Choices, defaults: DefaultCheckpoints, rows: Sequence[Example]) -> str:
    if choices.flags["init_checkpoint"]:
        return choices.flag("init_checkpoint", "", "")
    if not is_english(rows):
        name = choices.by_effort(*defaults.multilingual)
        return choices.flag("init_checkpoint", name, "the texts are not all English")
    name = choices.by_effort(*defaults.english)
    why = _REASONS.get(name, "it is strong at this task")
    return choices.flag("init_checkpoint", name, f"the texts are English and {why}")


def checkpoints_to_try(
    choices: Choices, defaults: DefaultCheckpoints, rows: Sequence[Example]
) -> dict[str, str]:
    """Returns the standard size of each, by its name."""
    if not is_english(rows):
        first = choices.by_effort(*defaults.multilingual)
        return {name: "base" for name in defaults.multilingual_trials if name != first}
    is_larger = choices.by_effort(False, *(x == defaults.english[0] for x in defaults.english[1:]))
    large = dict.fromkeys(choices.by_effort((), (), defaults.large_trials), "large")
    return dict.fromkeys(defaults.english_trials if is_larger else (), "base") | large


def token_counts(start: Checkpoint, rows: Sequence[Example]) -> np.ndarray:
    """Returns the lengths of a sample, and warns if the vocabulary doesn't know its words."""
    vocabulary, rows = start.required_vocabulary(), sample(rows)
    sides = [[x.text for x in rows], [x.text_pair for x in rows if x.text_pair is not None]]
    ids = list(map(BertTokenizer(vocabulary).encode, filter(None, sides)))
    every = np.concatenate([side.values for side in ids])
    vocabulary.warn_of_unknowns(np.sum(every == vocabulary.unk_id) / max(len(every), 1))
    return vocabulary.template.length(*(side.row_lengths().numpy() for side in ids))


def length_for(choices: Choices, start: Checkpoint, rows: Sequence[Example]) -> int:
    """Padding is never computed, so a generous length costs short texts nothing."""
    counts, most = token_counts(start, rows), choices.by_effort(256, 512, 512)
    enough = max(64 * math.ceil(np.quantile(counts, 0.99) / 64), 128)
    length = min(enough, most, start.config.max_length)
    why = f"{np.mean(counts <= length):.0%} of the rows fit"
    check_length(start.config, length := choices.flag("max_seq_length", length, why))
    return length


def recipe_for(choices: Choices, config: BertConfig, rows: int, has_head: bool) -> Recipe:
    """A head that starts from random weights needs a few hundred steps, however few the rows.

    With a head that already works, a model of BERT-base's width soon knows its rows by heart.
    """
    size = choices.flag("train_batch_size", 16 if rows < 2000 else 32, f"there are {rows:,} rows")
    enough = (4 if config.hidden_size < BASE_WIDTH else 1.5) * math.sqrt(10_000 / rows)
    epochs = np.clip(enough, 2, 5) if has_head else max(6400 / rows, 4)
    epochs = min(epochs, 30) * choices.by_effort(0.5, 1, 1.5)
    return finish_recipe(choices, config, round(epochs), size)


def rate_for(config: BertConfig, boost: float = 1) -> float:
    """Scales MiniLM's learning rate, times `boost`: wider and deeper models need less."""
    rate = boost * 1e-4 * 384 / config.hidden_size * math.sqrt(6 / config.num_hidden_layers)
    return float(f"{min(rate, 2e-3):.1g}")


def finish_recipe(
    choices: Choices, config: BertConfig, epochs: int, batch_size: int, boost: float = 1
) -> Recipe:
    layers, width = config.num_hidden_layers, config.hidden_size
    shape = f"the model has {layers} layers of width {width}"
    is_large = config.vocab_size * width > 10_000_000
    table = "so large a table would slow each step" if is_large else "the table is small"
    return Recipe(
        choices.flag("num_train_epochs", epochs, f"--effort is {choices.effort}"),
        batch_size,
        choices.flag("learning_rate", rate_for(config, boost), shape),
        choices.flag("freeze_embeddings", is_large, table),
    )
