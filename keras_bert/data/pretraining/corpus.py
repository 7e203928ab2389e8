"""The files of a corpus: which they are, what they hold, and their texts."""

import enum
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.data.pretraining.blocks import (
    CopiedRows,
    CopyStore,
    PlainCopy,
    RangeReader,
    plain_size,
)
from keras_bert.data.readers import texts as text_tables
from keras_bert.data.readers.catalog import open_catalog
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.table import JSON_EXTENSIONS, is_table
from keras_bert.errors import InputError, at
from keras_bert.io import files, text_files

SHARD_MAGIC = b"\x89KBSHARD"  # No UTF-8 text starts with its first byte.
# A TFRecord's length below 16 MB, its checksum, and the first byte of a `tf.train.Example`.
RECORD_START = re.compile(rb"(?=...\x00{5}....\x0a)", re.DOTALL)
_CATALOG_PREFIX = "tfds:"

# Opening a file in a bucket is slow, so start-up looks into no more than this many.
SAMPLED_FILES = 64
START_BYTES = 256  # They show the format of a text file.

CorpusName = files.Path | Sequence[str]  # Files, folders, globs and data sets.


class Kind(enum.Enum):
    TEXT = "text"
    SHARDS = "a shard of create_pretraining_data"
    MASKED_RECORDS = "a TFRecord file of masked examples"


class CorpusFiles(tuple[str, ...]):
    """What `find_files` returns. Pass it on in place of a corpus's name, to unpack only once."""


def spread(total: int, count: int) -> list[int]:
    """Returns up to `count` evenly spaced indices below `total`, with the first and the last."""
    return np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist()


def describe(paths: Sequence[str]) -> str:
    """Names a corpus in a message."""
    return paths[0] if len(paths) == 1 else f"{paths[0]} (and {len(paths) - 1:,} more)"


def _matches(pattern: str) -> list[str]:
    if pattern.startswith(_CATALOG_PREFIX) or files.exists(pattern):
        return [pattern]
    return [path for path in files.glob(pattern) if not os.path.basename(path).startswith(".")]


def name_files(input_file: CorpusName) -> list[str]:
    """Expands comma-separated globs and folders, leaving out hidden files and repeats."""
    if isinstance(input_file, CorpusFiles):
        return list(input_file)
    groups = [input_file] if isinstance(input_file, str | os.PathLike) else input_file
    patterns = [part.strip() for group in groups for part in os.fspath(group).split(",")]
    paths = []
    for pattern in filter(None, patterns):
        matches = [path for match in _matches(pattern) for path in files.walk(match)]
        if not matches:
            raise InputError(f"{pattern} matches no file. Check the path.")
        paths += matches
    if not paths:
        raise InputError("No corpus was named. Give --input_file a file, a folder or a glob.")
    return list(dict.fromkeys(paths))


def _catalog_texts(path: str, text_column: str | None) -> Iterator[str]:
    """Streams `tfds:NAME@SPLIT`. The split is `train` unless it is named."""
    name, _, split = path.removeprefix(_CATALOG_PREFIX).partition("@")
    dataset, _ = open_catalog(name, split or "train", instead="files")
    specs, field = dataset.element_spec, text_column or "text"
    texts = [key for key, spec in specs.items() if spec == tf.TensorSpec([], tf.string)]
    if field not in texts:
        raise InputError(f"{path} has no text {field!r}. Name one of {texts} with --text_column.")
    cells = dataset.map(lambda row: row[field]).batch(256).as_numpy_iterator()
    return (text.decode(errors="replace") for batch in cells for text in batch)


def _has_rows(path: str) -> bool:
    """Whether `path` is a data set, or a table other than JSON Lines, which is read as it is."""
    has_columns = is_table(path) and text_files.extension(path) not in JSON_EXTENSIONS
    return path.startswith(_CATALOG_PREFIX) or (has_columns and not _is_shard(path))


def _is_shard(path: str) -> bool:
    """A shard is a shard, whatever name it was written under."""
    return read_range(path, 0, len(SHARD_MAGIC)) == SHARD_MAGIC


def _row_texts(path: str, encoding: str, text_column: str | None) -> Iterator[str]:
    if path.startswith(_CATALOG_PREFIX):
        return _catalog_texts(path, text_column)
    options = TableOptions(encoding=encoding, text_column=text_column)
    return (_valid(row.text) for row in text_tables.iter_texts(path, options, pair=False))


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 can't."""
    return text.encode(errors="replace").decode()


def _unpacked(path: str) -> Iterator[bytes]:
    with text_files.unpacking(path) as file:
        while chunk := file.read(1 << 20):
            yield chunk


def _seekable(path: str, store: CopyStore, encoding: str, text_column: str | None) -> str:
    if _has_rows(path):
        rows = ({"text": text} for text in _row_texts(path, encoding, text_column))
        lines = (json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in rows)
        return CopiedRows(path, store, lines)
    if text_files.is_gzipped(path) and not _is_shard(path):
        return PlainCopy(path, store, _unpacked(path))
    return path


def find_files(
    input_file: CorpusName, encoding: str = "utf-8", text_column: str | None = None
) -> CorpusFiles:
    """Returns a corpus's files. Gzip files, tables and data sets come with plain copies."""
    if isinstance(input_file, CorpusFiles):
        return input_file
    store = CopyStore()
    return CorpusFiles(
        _seekable(path, store, encoding, text_column) for path in name_files(input_file)
    )


def read_range(path: str, start: int, length: int) -> bytes:
    return RangeReader(path).read(start, length)


def kind_of(paths: Sequence[str]) -> Kind:
    """Tells by content what the files hold, as shards and TFRecords may be named alike."""
    example_of: dict[Kind, str] = {}
    for path in (paths[index] for index in spread(len(paths), SAMPLED_FILES)):
        if head := read_range(path, 0, 16):
            other = Kind.MASKED_RECORDS if RECORD_START.match(head) else Kind.TEXT
            example_of.setdefault(Kind.SHARDS if SHARD_MAGIC.startswith(head[:8]) else other, path)
    if len(example_of) > 1:
        mix = ", but ".join(f"{path} is {kind.value}" for kind, path in example_of.items())
        raise InputError(f"{mix}. Name files of one kind only.")
    return next(iter(example_of), Kind.TEXT)


def fingerprint(paths: Sequence[str]) -> str:
    """Returns a hash of the files' sizes and of a sample of their bytes, but not of their names."""
    sizes = [plain_size(path) for path in paths]
    digest = hashlib.sha256(repr(sizes).encode())
    for index in spread(len(paths), SAMPLED_FILES):
        file, pages = RangeReader(paths[index]), -(-sizes[index] // 4096)
        for page in spread(pages, max(2, SAMPLED_FILES // len(paths))):
            digest.update(file.read(page * 4096, 4096))
    return digest.hexdigest()[:16]


class TextFormat(NamedTuple):
    """How a file of text is read."""

    encoding: str
    json_field: str | None  # None for plain text.


def text_format(path: str, start: bytes, encoding: str, text_column: str | None) -> TextFormat:
    """Tells JSON Lines from plain text by a file's `start`, and refuses a file that is neither."""
    if isinstance(path, CopiedRows):
        return TextFormat("utf-8", "text")
    try:
        head = start.decode(encoding, "replace").lstrip("\ufeff \t\r\n")
    except LookupError:
        raise InputError(f"--encoding={encoding} is unknown. Try utf-8 or cp1252.") from None
    if "\0" in head:
        raise InputError(
            f"{path} is not {encoding} text: it may be compressed, or UTF-16. "
            "Unpack it, or save it as UTF-8."
        )
    if text_files.extension(path) in JSON_EXTENSIONS or re.match(r'{\s*"', head):
        return TextFormat(encoding, text_column or "text")
    if text_column and head:
        raise InputError(
            f"{path} is plain text, and not a table or JSON Lines. Leave --text_column out, or "
            "give the file its format's extension, such as .tsv."
        )
    return TextFormat(encoding, None)


def json_text(line: str, field: str, path: str, number: int, seen: set[str]) -> str:
    """Returns the document in one line of JSON Lines, and warns of fields not yet `seen`."""
    record = text_files.parse_json(line.rstrip(), path, number)
    if not isinstance(record, dict):
        raise InputError(f'{at(path, number)}: each line must be an object: {{"{field}": "..."}}.')
    if field not in record or not isinstance(record[field], str | None):
        raise InputError(
            f"{at(path, number)}: there is no text in a field {field!r}. "
            f"Name one of {list(record)[:20]} with --text_column."
        )
    if unread := [key for key in record if key not in seen and key not in (field, "id")]:
        seen.update(unread)
        logging.warning("%s has fields that are not read: %s.", path, ", ".join(unread[:20]))
    return _valid(record[field] or "")


def read_texts(path: str, encoding: str, text_column: str | None, seen: set[str]) -> Iterator[str]:
    """Returns one file's lines, rows or JSON documents that aren't blank. It needs no copy."""
    if _has_rows(path):
        return filter(None, map(str.strip, _row_texts(path, encoding, text_column)))
    with text_files.unpacking(path) as file:
        encoding, field = text_format(path, file.read(START_BYTES), encoding, text_column)
    lines = ((n, x) for n, x in text_files.read_lines(path, encoding=encoding) if x.strip())
    texts = (json_text(line, field, path, n, seen) if field else line for n, line in lines)
    return filter(None, map(str.strip, texts))


def require_text(paths: Sequence[str]) -> None:
    if (kind := kind_of(paths)) is not Kind.TEXT:
        raise InputError(f"{describe(paths)} is {kind.value}. Name the text that it was made from.")


def no_text(paths: Sequence[str]) -> InputError:
    return InputError(f"{describe(paths)} holds no text. Name a corpus that does.")


def iter_texts(
    input_file: CorpusName, *, encoding: str = "utf-8", text_column: str | None = None
) -> Iterator[str]:
    """Yields the texts of a corpus, reading it once from start to end."""
    paths, is_empty = name_files(input_file), True
    require_text([path for path in paths if not path.startswith(_CATALOG_PREFIX)])
    seen: set[str] = set()
    for path in paths:
        for text in read_texts(path, encoding, text_column, seen):
            is_empty = False
            yield text
    if is_empty:
        raise no_text(paths)
