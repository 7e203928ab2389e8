"""Examples for next sentence prediction (NSP): `[CLS] a [SEP] b [SEP]`, where b may follow a.

This is the paper's procedure (section 3.1, task 2, and appendix A.1), with three changes. Text that
doesn't fit goes to the next example instead of being truncated. A stretch with no sentence break is
cut at a random token, where Google's script forces a random pair, which tilts the labels. And a
pair's two lengths are settled before its label is drawn, so that they can't give it away.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from keras_bert.data.pretraining.documents import PARAGRAPH_TOKENS, Documents, concatenate
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.text.template import Template, TextSlices
from keras_bert.text.vocabulary import Vocabulary

# A lone sentence below this length, such as a heading, makes no pair worth learning from.
_MIN_SPLIT_TOKENS = 16

# Where a starts and ends, where b starts and ends, and 1 if b is random.
Span = tuple[int, int, int, int, int]


@dataclass(frozen=True)
class SpanExamples:
    """Examples as spans of a text. A slice of them is a padded batch, not yet masked."""

    ids: np.ndarray  # The template's special ids, then the text's.
    spans: np.ndarray  # [examples, 5]
    template: Template
    config: ExampleConfig

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice) -> dict[str, np.ndarray]:
        a_start, a_end, b_start, b_end, is_random = self.spans[rows].T[..., None]  # [batch, 1]
        a, b = TextSlices(a_start, a_end - a_start), TextSlices(b_start, b_end - b_start)
        positions = np.arange(self.config.max_seq_length)[None]
        batch = self.template.arrange(np, positions, *[a, b][: self.config.texts])
        batch["token_ids"] = self.ids[batch["token_ids"]]
        if self.config.next_sentence:
            batch["next_sentence_labels"] = is_random[:, 0]
        return {name: values.astype(np.int32) for name, values in batch.items()}


def _target_length(room: int, config: ExampleConfig, rng: np.random.Generator) -> int:
    """Returns how many tokens of text to aim for: sometimes few, as fine-tuning has short texts."""
    return int(rng.integers(2, room + 1)) if rng.random() < config.short_seq_prob else room


def _single_segments(
    text: Documents, room: int, config: ExampleConfig, rng: np.random.Generator
) -> Iterator[Span]:
    for start, last in zip(text.document_starts.tolist(), text.document_ends.tolist(), strict=True):
        while start < last:
            end = min(start + _target_length(room, config, rng), last)
            yield start, end, 0, 0, 0
            start = end


def _draw_split(
    sentences: list[int], start: int, end: int, target: int, rng: np.random.Generator
) -> tuple[int, bool] | None:
    """Returns where b starts in a stretch, and whether a sentence does. None if it is too short."""
    breaks = sentences[bisect.bisect(sentences, start) : bisect.bisect_left(sentences, end)]
    if not breaks and end - start < min(target, _MIN_SPLIT_TOKENS):
        return None
    splits = breaks or range(start + 1, end)
    return splits[int(rng.random() * len(splits))], bool(breaks)


def _true_pairs(
    text: Documents, room: int, config: ExampleConfig, rng: np.random.Generator
) -> Iterator[Span]:
    """Yields each pair's start, split and end, its document's end, and if b starts a sentence."""
    sentences = text.sentence_starts.tolist()
    for start, last in zip(text.document_starts.tolist(), text.document_ends.tolist(), strict=True):
        while start < last:
            target = _target_length(room, config, rng)
            end = min(start + target, last)
            if not (split := _draw_split(sentences, start, end, target, rng)):
                break
            yield start, split[0], end, last, split[1]
            start = end


def _neighbours_from_elsewhere(documents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns, for each place, the nearest one to its left or right that has another document."""
    changes = np.flatnonzero(np.diff(documents)) + 1
    run = np.searchsorted(changes, np.arange(len(documents)), "right")
    goes_right = (run == 0) | ((run < len(changes)) & (rng.random(len(run)) < 0.5))
    return np.where(goes_right, changes[run % len(changes)], changes[run - 1] - 1)


def _pairs(
    text: Documents, room: int, config: ExampleConfig, rng: np.random.Generator
) -> np.ndarray:
    """Cuts true pairs, and gives half of them the b of a pair from another document.

    That other b is as like the true one as can be found: it starts a sentence if the true one does,
    and its document goes on about as far. Whichever is used is cut to the length that both have.
    """
    pairs = _as_spans(_true_pairs(text, room, config, rng))
    _, split, _, last, starts_sentence = pairs.T
    if len(np.unique(last)) < 2:
        return pairs[:0]
    order = np.lexsort([rng.random(len(split)), np.minimum(last - split, room), starts_sentence])
    start, split, end, last, _ = pairs[order].T
    other = _neighbours_from_elsewhere(last, rng)
    length = np.minimum(end - split, last[other] - split[other])

    shuffled = rng.permutation(len(split))
    is_random = np.empty_like(split)
    is_random[shuffled] = _level_labels(len(split), rng)
    b_start = np.where(is_random, split[other], split)
    return np.stack([start, split, b_start, b_start + length, is_random], axis=1)[shuffled]


def _level_labels(count: int, rng: np.random.Generator) -> np.ndarray:
    """Deals labels from small shuffled decks, so that any long stretch has half of each."""
    decks = np.tile([0, 1], (count // 16 + 1, 8))
    return rng.permuted(decks, axis=1).ravel()[:count]


def _as_spans(spans: Iterator[Span]) -> np.ndarray:
    return np.fromiter(spans, np.dtype((np.int64, 5)))


def _as_one_document(text: Documents, sep_id: int, rng: np.random.Generator) -> Documents:
    """Joins the documents with [SEP], from a random token on and round to the one before it."""
    tokens = np.insert(text.tokens, text.document_ends, sep_id)
    start = np.zeros(min(len(tokens), 1), int)
    return Documents(np.roll(tokens, int(rng.random() * len(tokens))), start, start)


def make_examples(
    blocks: Sequence[Documents],
    vocabulary: Vocabulary,
    config: ExampleConfig,
    rng: np.random.Generator,
) -> SpanExamples:
    """Returns the shuffled examples of some blocks; none if they have too little for a pair."""
    text = concatenate(blocks)
    if config.full_rows:
        text = _as_one_document(text, vocabulary.sep_id, rng)
    room = vocabulary.template.room(config.max_seq_length, config.texts)
    if config.next_sentence:
        spans = _pairs(text, room, config, rng)
    else:
        spans = rng.permutation(_as_spans(_single_segments(text, room, config, rng)))
    ids = np.concatenate([vocabulary.template_ids, text.tokens], dtype=np.int32)
    return SpanExamples(ids, spans, vocabulary.template, config)


def why_no_pairs(blocks: Sequence[Documents]) -> str | None:
    """Says what keeps a sample of a corpus from giving sentence pairs, if anything does."""
    if sum(len(block.document_starts[int(block.is_continued) :]) for block in blocks) < 2:
        return "reads as a single document, so no second sentence can come from another one"
    text = concatenate(blocks)
    lengths = text.document_ends - text.document_starts
    sentences = np.diff(np.searchsorted(text.sentence_starts, text.document_ends), prepend=0)
    can_pair = (sentences > 1) | (lengths >= PARAGRAPH_TOKENS)
    if lengths[can_pair].sum() < 0.1 * len(text.tokens):  # A few exceptions don't make a corpus.
        return "has one-sentence documents, so there is no next sentence to predict"
    return None
