"""TFRecords of examples that google-research/bert's script has already paired and masked.

TensorFlow's readers start at the top of a file, so we find the records in its middle ourselves. A
record is an 8-byte length, its 4-byte checksum, the content, and its 4-byte checksum.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_bert.data.pretraining import corpus
from keras_bert.data.pretraining.blocks import (
    BLOCK_BYTES,
    Blocks,
    BufferedRange,
    RangeReader,
    count_byte_ranges,
)
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.errors import InputError
from keras_bert.text.vocabulary import Vocabulary

_FRAME_BYTES = 16
_USUAL_RECORD_BYTES = 1 << 13  # Enough for the two records that lie over a range's end.

# Our name for each feature, Google's, and the setting that gives its width.
_FEATURES = [
    ("token_ids", "input_ids", "max_seq_length"),
    ("segment_ids", "segment_ids", "max_seq_length"),
    ("padding_mask", "input_mask", "max_seq_length"),
    ("mask_positions", "masked_lm_positions", "max_predictions_per_seq"),
    ("masked_ids", "masked_lm_ids", "max_predictions_per_seq"),
    ("mask_weights", "masked_lm_weights", "max_predictions_per_seq"),
]


def _end_of(data: BufferedRange, offset: int) -> int:
    # A longer length is a damaged one, which its checksum will show.
    return offset + _FRAME_BYTES + int.from_bytes(data.read(offset, 3), "little")


def _checked(data: BufferedRange, start: int, end: int) -> list[bytes] | None:
    """Returns the records that fill a range, if their checksums hold."""
    with tempfile.TemporaryFile() as file:  # With no name, so that a kill leaves nothing.
        file.write(data.read(start, end - start))
        file.flush()
        try:
            dataset = tf.data.TFRecordDataset(f"/dev/fd/{file.fileno()}")
            batches = dataset.batch(4096).as_numpy_iterator()
            records = [record for batch in batches for record in batch]
        except tf.errors.DataLossError:
            return None
    return records if sum(_FRAME_BYTES + len(x) for x in records) == end - start else None


def read_records(file: RangeReader, start: int, end: int) -> list[bytes]:
    """Returns the records that start in a range of bytes."""
    data = BufferedRange(file, start, end - start + _USUAL_RECORD_BYTES)
    content = data.read(start, end - start + 12)
    likely = (start + x.start() for x in corpus.RECORD_START.finditer(content))
    sound = (offset for offset in likely if _checked(data, offset, _end_of(data, offset)))
    offsets = [next(sound, file.size) if start else 0]
    while offsets[-1] < min(end, file.size):
        offsets.append(_end_of(data, offsets[-1]))
    # One more is checked, because the next range would pass over it if it were damaged.
    last = (
        _end_of(data, offsets[-1]) if len(offsets) > 1 and offsets[-1] < file.size else offsets[-1]
    )
    if (records := _checked(data, offsets[0], last)) is None:
        raise InputError(
            f"{file.path} is truncated or damaged after byte {offsets[0]:,}. "
            "Copy or write it again."
        )
    return records[: len(offsets) - 1]


@dataclass(frozen=True)
class MaskedExamples:
    """Examples that are ready to train on. A slice of them is a batch."""

    features: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.features["token_ids"])

    def __getitem__(self, rows: slice) -> dict[str, np.ndarray]:
        return {name: values[rows] for name, values in self.features.items()}


def shuffle(blocks: Sequence[MaskedExamples], rng: np.random.Generator) -> MaskedExamples:
    order = rng.permutation(sum(map(len, blocks)))
    return MaskedExamples(
        {
            name: np.concatenate([block.features[name] for block in blocks])[order]
            for name in blocks[0].features
        }
    )


class RecordBlocks(Blocks[MaskedExamples]):
    """Records of any length and masked-token limit up to the config's, padded to the config's."""

    def __init__(self, paths: Sequence[str], vocabulary: Vocabulary, config: ExampleConfig) -> None:
        super().__init__(paths, count_byte_ranges(paths))
        self._vocabulary, self._config = vocabulary, config
        for path in (paths[index] for index in corpus.spread(len(paths), corpus.SAMPLED_FILES)):
            file = self._open(path)  # A file's end shows both its widths and a truncation.
            self._parse(read_records(file, max(0, file.size - BLOCK_BYTES), file.size), path)

    def read(self, file: RangeReader, block: int) -> MaskedExamples:
        records = read_records(file, block * BLOCK_BYTES, (block + 1) * BLOCK_BYTES)
        return self._parse(records, file.path)

    def _parse(self, records: list[bytes], path: str) -> MaskedExamples:
        spec = {"next_sentence_labels": tf.io.FixedLenFeature([], tf.int64)}
        for name, stored_name, _ in _FEATURES:
            dtype = tf.float32 if name == "mask_weights" else tf.int64
            spec[stored_name] = tf.io.FixedLenSequenceFeature([], dtype, allow_missing=True)
        not_pretraining = InputError(
            f"{path} holds no pre-training examples, which have the features {', '.join(spec)}. "
            "Name text, shards, or the output of Google's create_pretraining_data.py."
        )
        try:
            stored = tf.io.parse_example(tf.constant(records, tf.string), spec)
        except tf.errors.InvalidArgumentError:
            raise not_pretraining from None

        features = {}
        for name, stored_name, setting in _FEATURES:
            values, width = stored[stored_name].numpy(), getattr(self._config, setting)
            if records and not values.size:
                raise not_pretraining
            if values.shape[1] > width:
                raise InputError(
                    f"{path} was written with {setting} {values.shape[1]}, but this run has "
                    f"{width}. Pass --{setting}={values.shape[1]}."
                )
            values = np.pad(values, [(0, 0), (0, width - values.shape[1])])
            features[name] = values if name == "mask_weights" else values.astype(np.int32)
        if self._config.next_sentence:
            labels = stored["next_sentence_labels"].numpy()
            features["next_sentence_labels"] = labels.astype(np.int32)

        largest = max(features[name].max(initial=0) for name in ("token_ids", "masked_ids"))
        if largest >= len(self._vocabulary):
            raise InputError(
                f"{path} has the token id {largest}, but the vocabulary has only "
                f"{len(self._vocabulary)} tokens. Use the vocabulary that it was written with."
            )
        features["token_ids"][features["padding_mask"] == 0] = self._vocabulary.pad_id
        return MaskedExamples(features)
