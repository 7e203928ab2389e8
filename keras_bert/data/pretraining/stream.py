"""Pre-training batches from a corpus of any size, in flat memory, resumable at any point.

An epoch visits the corpus's blocks in a random order, some at a time. Each such round is read,
cut into examples and shuffled by itself, from nothing but the seed and the round's number.

The rounds are dealt out to lanes, and each lane fills a few rows of every batch. How many lanes
there are follows from the batch's size alone, so a worker reads only those that fill its own rows:

    rows of a batch of 24    0-7        8-15       16-23
    rounds of their lane     0 3 6 ...  1 4 7 ...  2 5 8 ...

A place in a lane is two numbers: the round, and how many of its examples are used. A cursor lists
them for every lane. Masks are drawn last, from the seed and the lane's place.
"""

import dataclasses
import enum
import functools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from keras_bert.data.batches import Batch, Cursor
from keras_bert.data.pretraining import corpus, masked_records, pairs
from keras_bert.data.pretraining.blocks import Blocks
from keras_bert.data.pretraining.documents import LineBlocks, TextBlocks
from keras_bert.data.pretraining.masking import ExampleConfig, Masker
from keras_bert.data.pretraining.shards import ShardBlocks
from keras_bert.errors import InputError
from keras_bert.text.tokenizer import BertTokenizer

_Round = pairs.SpanExamples | masked_records.MaskedExamples

# All lanes together mix a million tokens from 64 places, or more. One alone has at least 8 places.
_ROUND_BLOCKS, _FEWEST_ROUND_BLOCKS = 64, 8
_LANE_ROWS, _MOST_LANES = 8, 64

# Threads that read and tokenize a round's blocks: enough to keep ahead of an accelerator.
_READERS = 4

# Start-up reads the first number of blocks, and the second before it refuses a corpus.
_SAMPLE_BLOCKS = (8, 128)

_STATISTICS_BLOCKS, _STATISTICS_TOKENS = 32, 1 << 20

# A lane of a thin corpus may meet many empty rounds by chance, but not for this many epochs.
_EMPTY_EPOCHS = 20

# Held-out text is masked in batches of one size and then regrouped, so that its masks are fixed.
_EVALUATION_BATCH_SIZE = 64


class _Draw(enum.IntEnum):
    """What a random generator is for. Each purpose has its own sequence."""

    BLOCK_ORDER = enum.auto()
    EXAMPLES = enum.auto()
    MASKS = enum.auto()


def _rng(seed: int, draw: _Draw, *place: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed % 2**64, spawn_key=(draw, *place)))


def _joined(parts: Sequence[Batch]) -> Batch:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rows(batch: Batch, start: int, end: int | None) -> Batch:
    return {name: values[start:end] for name, values in batch.items()}


def _weighted(lane: Batch, batch_size: int) -> Batch:
    """Weights a lane's mean loss by its rows, as no worker knows how many masks the others have."""
    rows, weights = len(lane["token_ids"]), lane["mask_weights"]
    return lane | {
        "mask_weights": weights * (rows / batch_size) / max(int(np.count_nonzero(weights)), 1),
        "example_weights": np.full(rows, 1 / batch_size, np.float32),
    }


@dataclasses.dataclass(frozen=True)
class CorpusStatistics:
    """Estimates for one epoch, from a sample."""

    examples: float
    tokens: float
    log_frequencies: np.ndarray  # [vocabulary]: the logits of a unigram model.


class PretrainingData:
    """A corpus as padded, masked batches.

    `input_file` is comma-separated globs or folders of text, tables, shards, or TFRecords that
    Google's script has masked. A batch holds:

        token_ids, segment_ids, padding_mask    int32 [batch, max_seq_length]
        mask_positions, masked_ids              int32 [batch, max_predictions_per_seq]
        mask_weights                            float32, likewise; 0 for padding, which comes last
        next_sentence_labels                    int32 [batch], 1 for random; only if in the config
    """

    def __init__(
        self,
        input_file: corpus.CorpusName,
        tokenizer: BertTokenizer,
        config: ExampleConfig,
        *,
        encoding: str = "utf-8",
        text_column: str | None = None,
    ) -> None:
        self.vocabulary, self.config = tokenizer.vocabulary, config
        paths = corpus.find_files(input_file, encoding, text_column)
        kind = corpus.kind_of(paths)
        self.blocks: Blocks[Any]
        self._masker: Masker | None = None
        if kind is corpus.Kind.MASKED_RECORDS:
            self.blocks = masked_records.RecordBlocks(paths, self.vocabulary, config)
        else:
            self._masker = Masker(self.vocabulary, config)
            self.blocks = (
                ShardBlocks(paths, self.vocabulary)
                if kind is corpus.Kind.SHARDS
                else TextBlocks(LineBlocks(paths, encoding, text_column), tokenizer)
            )
            self._check_sample()
        self.fingerprint = corpus.fingerprint(paths) + (f":{text_column}" if text_column else "")

    def batches(
        self, batch_size: int, *, seed: int, cursor: Cursor = (0, 0)
    ) -> Iterator[tuple[Batch, Cursor]]:
        """Yields batches without end, each with the cursor that continues after it."""
        for lanes, _, after in self._side_by_side(batch_size, range(batch_size), seed, cursor):
            yield _joined(lanes), after

    def share(
        self, batch_size: int, rows: range, *, seed: int, cursor: Cursor = (0, 0)
    ) -> Iterator[tuple[Batch, Cursor]]:
        """Yields some rows of each batch, weighted for the loop. Other lanes' places are 0."""
        for lanes, first_row, after in self._side_by_side(batch_size, rows, seed, cursor):
            batch = _joined([_weighted(lane, batch_size) for lane in lanes])
            yield _rows(batch, rows.start - first_row, rows.stop - first_row), after

    def evaluation_batches(self, batch_size: int) -> Iterator[Batch]:
        """Yields one shuffled epoch, with the same pairs and masks at any batch size."""
        waiting: list[Batch] = []
        for batch, _ in self._lane(_EVALUATION_BATCH_SIZE, 0, range(self._rounds_per_epoch(1)), 0):
            waiting = [_joined([*waiting, batch])]
            while len(waiting[0]["token_ids"]) >= batch_size:
                yield _rows(waiting[0], 0, batch_size)
                waiting = [_rows(waiting[0], batch_size, None)]
        yield from (rest for rest in waiting if len(rest["token_ids"]))

    def statistics(self) -> CorpusStatistics:
        indices = corpus.spread(len(self.blocks), _STATISTICS_BLOCKS)
        examples = self._examples_of([self.blocks[i] for i in indices], np.random.default_rng(0))
        token_ids = examples[: _STATISTICS_TOKENS // self.config.max_seq_length]["token_ids"]
        counts = np.bincount(token_ids.ravel(), minlength=len(self.vocabulary))
        counts[list(self.vocabulary.special_ids)] = 0
        total = len(examples) * len(self.blocks) / len(indices)
        return CorpusStatistics(
            examples=total,
            tokens=total * counts.sum() / max(len(token_ids), 1),
            log_frequencies=np.log((counts + 1) / (counts + 1).sum()),
        )

    def _examples_of(self, blocks: Sequence[Any], rng: np.random.Generator) -> _Round:
        if self._masker is None:
            return masked_records.shuffle(blocks, rng)
        return pairs.make_examples(blocks, self.vocabulary, self.config, rng)

    def _check_sample(self) -> None:
        for count in _SAMPLE_BLOCKS:
            sample = [self.blocks[index] for index in corpus.spread(len(self.blocks), count)]
            if not any(len(block.tokens) for block in sample):
                error = corpus.no_text(self.blocks.paths)
            elif self.config.next_sentence and (reason := pairs.why_no_pairs(sample)):
                error = self._no_pairs(reason)
            else:
                return
        raise error

    def _no_pairs(self, reason: str) -> InputError:
        return InputError(
            f"{corpus.describe(self.blocks.paths)} {reason}. Pass --next_sentence=false, or give "
            "two or more documents of several sentences each, with a blank line between documents."
        )

    def _side_by_side(
        self, batch_size: int, rows: range, seed: int, cursor: Cursor
    ) -> Iterator[tuple[list[Batch], int, Cursor]]:
        """Yields a step of each lane that has some of `rows`, their first row, and the cursor."""
        count = min(-(-batch_size // _LANE_ROWS), _MOST_LANES)
        bounds = [batch_size * lane // count for lane in range(count + 1)]
        local = [n for n in range(count) if bounds[n] < rows.stop and rows.start < bounds[n + 1]]
        places = np.reshape(cursor, (-1, 2)).tolist()
        if len(places) < count:  # The start.
            places = [[lane, 0] for lane in range(count)]
        lanes = [
            self._lane(bounds[n + 1] - bounds[n], seed, range(first, sys.maxsize, count), used)
            for n, (first, used) in enumerate(places)
            if n in local
        ]
        for steps in zip(*lanes, strict=True):
            after = np.zeros((count, 2), np.int64)
            after[local] = [place for _, place in steps]
            yield [batch for batch, _ in steps], bounds[local[0]], tuple(after.ravel().tolist())

    def _lane(
        self, rows: int, seed: int, numbers: range, used: int
    ) -> Iterator[tuple[Batch, Cursor]]:
        """Yields some rounds' examples but the first `used`, and the place after each few."""

        def step(parts: list[Batch], place: Cursor) -> tuple[Batch, Cursor]:
            batch, rng = _joined(parts), _rng(seed, _Draw.MASKS, *place)
            return self._masker(batch, rng) if self._masker else batch, place

        parts, missing = [], rows
        for number, examples in self._rounds(seed, numbers):
            while count := min(missing, max(0, len(examples) - used)):
                parts.append(examples[used : used + count])
                used, missing = used + count, missing - count
                if not missing:
                    yield step(parts, (number, used))
                    parts, missing = [], rows
            used = 0
        if parts:
            yield step(parts, (number + 1, 0))

    def _rounds_per_epoch(self, lanes: int) -> int:
        return -(-len(self.blocks) // max(_ROUND_BLOCKS // lanes, _FEWEST_ROUND_BLOCKS))

    def _round(self, seed: int, per_epoch: int, number: int) -> _Round:
        epoch, place = divmod(number, per_epoch)
        order = _block_order(seed, epoch, len(self.blocks))
        with ThreadPoolExecutor(_READERS) as pool:
            blocks = list(pool.map(self.blocks.__getitem__, order[place::per_epoch]))
        return self._examples_of(blocks, _rng(seed, _Draw.EXAMPLES, number))

    def _rounds(self, seed: int, numbers: range) -> Iterator[tuple[int, _Round]]:
        """Yields a lane's rounds, and prepares each while the one before it is in use."""
        per_epoch = self._rounds_per_epoch(lanes=numbers.step)
        with ThreadPoolExecutor(1) as pool:

            def prepare(number: int) -> Future[_Round]:
                return pool.submit(self._round, seed, per_epoch, number)

            upcoming, empty_rounds = prepare(numbers.start), 0
            for number in numbers:
                examples = upcoming.result()
                if number + numbers.step in numbers:
                    upcoming = prepare(number + numbers.step)
                empty_rounds = 0 if len(examples) else empty_rounds + 1
                if empty_rounds >= _EMPTY_EPOCHS * per_epoch:
                    raise self._no_pairs("gave no example in a whole epoch")
                yield number, examples


@functools.lru_cache(maxsize=2)  # Lanes stay within an epoch of each other.
def _block_order(seed: int, epoch: int, blocks: int) -> np.ndarray:
    return _rng(seed, _Draw.BLOCK_ORDER, epoch).permutation(blocks)
