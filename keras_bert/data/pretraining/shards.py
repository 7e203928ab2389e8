"""Shards: a corpus that is tokenized once, and masked only when it is trained on.

The format's version is the vocabulary's: 1 for BERT's WordPiece, 3 for the tokenizers of ALBERT,
DeBERTa-v3 and mmBERT, and 2 for the other families'. All numbers are little-endian:

    header   8 bytes   89 4B 42 53 48 41 52 44 ("\\x89KBSHARD")
             uint32    the format's version
             uint32    the size of the vocabulary
    vocab    a zlib stream of JSON: the text of each of the tokenizer's files, by name
    blocks   each a zlib stream, whose checksum guards it, of int32 values:
                 the number of sentences, the number of documents,
                 1 if the first document began in an earlier block and else 0,
                 where in the tokens each sentence starts, where each document starts,
                 the token ids
    index    uint64    the offset of each block, and last of the index itself
    trailer  32 bytes  SHA-256 of the vocabulary's fingerprint
             uint64    the number of blocks
             uint32    CRC-32 of the trailer up to here
"""

import contextlib
import hashlib
import json
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from keras_bert.data.pretraining import corpus
from keras_bert.data.pretraining.blocks import Blocks, RangeReader
from keras_bert.data.pretraining.documents import Documents, LineBlocks, TextBlocks
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary

FORMAT_VERSION = 3
_HEADER = struct.Struct("<8sII")
_TRAILER = struct.Struct("<32sQI")


@dataclass(frozen=True)
class Counts:
    """What `write_shards` wrote."""

    documents: int
    sentences: int
    tokens: int
    unknown_tokens: int


def _digest(vocabulary: Vocabulary) -> bytes:
    return hashlib.sha256(vocabulary.fingerprint.encode()).digest()


def _trailer(digest: bytes, blocks: int) -> bytes:
    return _TRAILER.pack(digest, blocks, zlib.crc32(digest + struct.pack("<Q", blocks)))


def _encode(block: Documents) -> bytes:
    head = [len(block.sentence_starts), len(block.document_starts), block.is_continued]
    values = np.concatenate([head, block.sentence_starts, block.document_starts, block.tokens])
    return zlib.compress(values.astype("<i4").tobytes(), level=1)


def _decode(data: bytes) -> Documents:
    values = np.frombuffer(zlib.decompress(data), "<i4")
    sentence_starts, document_starts, tokens = np.split(values[3:], np.cumsum(values[:2]))
    return Documents(tokens, sentence_starts, document_starts, bool(values[2]))


def _damaged(path: str) -> InputError:
    return InputError(
        f"{path} is truncated or damaged. Copy it again, or write it again with "
        "create_pretraining_data."
    )


def _find_index(path: str, digest: bytes | None) -> tuple[int, int]:
    """Checks a shard's two ends, and returns its index's offset and its number of blocks."""
    file = RangeReader(path)
    size = file.size
    if size < _HEADER.size + _TRAILER.size:
        raise _damaged(path)
    magic, version, _ = _HEADER.unpack(file.read(0, _HEADER.size))
    if magic != corpus.SHARD_MAGIC:
        raise InputError(f"{path} is not a shard, as other files are. Name files of one kind only.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has shard format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade keras3-bert."
        )
    trailer = file.read(size - _TRAILER.size, _TRAILER.size)
    stored_digest, blocks, _ = _TRAILER.unpack(trailer)
    index = size - _TRAILER.size - 8 * (blocks + 1)
    if trailer != _trailer(stored_digest, blocks) or index < _HEADER.size:
        raise _damaged(path)
    if file.read(index + 8 * blocks, 8) != struct.pack("<Q", index):
        raise _damaged(path)
    if digest not in (None, stored_digest):
        raise InputError(
            f"{path} was written with another vocabulary or casing. Train with those, or write it "
            "again with create_pretraining_data."
        )
    return index, blocks


def _vocabulary_files(path: str) -> dict[str, bytes]:
    *_, size = _HEADER.unpack(corpus.read_range(path, 0, _HEADER.size))
    try:
        texts = json.loads(zlib.decompress(corpus.read_range(path, _HEADER.size, size)))
    except zlib.error:
        raise _damaged(path) from None
    return {name: text.encode() for name, text in texts.items()}


def read_vocabulary(path: str) -> Vocabulary:
    """Returns the vocabulary that a shard was written with."""
    _find_index(path, None)
    return Vocabulary.from_files(_vocabulary_files(path))


class ShardBlocks(Blocks[Documents]):
    """The blocks of shards that were written with `vocabulary`."""

    def __init__(self, paths: Sequence[str], vocabulary: Vocabulary) -> None:
        digest = _digest(vocabulary)
        self._indexes = {path: _find_index(path, digest) for path in paths}
        _vocabulary_files(paths[0])  # The one copy that is ever read must be sound.
        super().__init__(paths, [blocks for _, blocks in self._indexes.values()])

    def read(self, file: RangeReader, block: int) -> Documents:
        index, _ = self._indexes[path := file.path]
        try:
            start, end = struct.unpack("<2Q", file.read(index + 8 * block, 16))
            if not start < end <= index:
                raise _damaged(path)
            return _decode(file.read(start, end - start))
        except (struct.error, zlib.error):
            raise _damaged(path) from None


def _tokenized(text: TextBlocks, indices: range) -> Iterator[Documents]:
    """Yields blocks in order. Threads use every core, as the tokenizer releases the GIL."""
    threads = os.cpu_count() or 1
    step = 16 * threads  # Bounds the blocks in memory.
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, len(indices), step):
            yield from pool.map(text.__getitem__, indices[first : first + step])


def _write_shard(path: str, blocks: Iterator[Documents], vocabulary: Vocabulary) -> np.ndarray:
    """Writes one shard, and returns its counts in the order of `Counts`."""
    texts = {name: content.decode() for name, content in vocabulary.to_files().items()}
    stored = zlib.compress(json.dumps(texts).encode())
    counts, offsets = np.zeros(4, np.int64), [_HEADER.size + len(stored)]
    with open(path, "wb") as file:
        file.write(
            _HEADER.pack(corpus.SHARD_MAGIC, vocabulary.format_version, len(stored)) + stored
        )
        for block in (block for block in blocks if len(block.tokens)):
            data = _encode(block)
            file.write(data)
            offsets.append(offsets[-1] + len(data))
            counts += [
                len(block.document_starts) - block.is_continued,
                len(block.sentence_starts),
                len(block.tokens),
                int(np.sum(block.tokens == vocabulary.unk_id)),
            ]
        file.write(np.array(offsets, "<u8").tobytes())
        file.write(_trailer(_digest(vocabulary), len(offsets) - 1))
    return counts


def write_shards(
    input_file: corpus.CorpusName,
    output_files: Sequence[str],
    tokenizer: BertTokenizer,
    *,
    encoding: str = "utf-8",
    text_column: str | None = None,
    part: int = 0,
    num_parts: int = 1,
) -> Counts:
    """Tokenizes a corpus, or one of its `num_parts` parts, into shards of about equal size.

    No shard appears until all are written.
    """
    if not 0 <= part < num_parts:
        raise InputError(f"--part is {part}, but must be from 0 to below --num_parts={num_parts}.")
    if not output_files or len(set(map(os.path.realpath, output_files))) < len(output_files):
        raise InputError("--output_file must name one or more files, each of them once.")
    paths = corpus.find_files(input_file, encoding, text_column)
    corpus.require_text(paths)
    text = TextBlocks(LineBlocks(paths, encoding, text_column), tokenizer)
    indices = range(part, len(text), num_parts)
    totals = np.zeros(4, np.int64)
    with contextlib.ExitStack() as stack:
        for number, path in enumerate(output_files):
            blocks = _tokenized(text, indices[number :: len(output_files)])
            draft = stack.enter_context(files.staged(path))
            totals += _write_shard(draft, blocks, tokenizer.vocabulary)
        if not totals.any() and (num_parts == 1 or not len(text)):
            raise corpus.no_text(text.paths)
    return Counts(*totals.tolist())
