"""A corpus as a list of small blocks, any of which can be read without the others.

Shuffling, resuming and dividing work among machines all come down to choosing block numbers.

On `gs://`, `tf.io.gfile` answers the first read of an open file by fetching 64 MB, or 512 MB in its
TPU build, which no argument changes. So Arrow reads a bucket's files, a range at a time.
"""

import abc
import bisect
import datetime
import functools
import itertools
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Generic, Self, TypeVar

import pyarrow.fs
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io import files

# About 15,000 tokens: long enough for most documents, and short enough that many can be mixed.
BLOCK_BYTES = 1 << 16

_OPEN_FILES = 4096  # An open file of a bucket is only its name, size and version.

Content = TypeVar("Content")


class CopyStore:
    """A temporary file for the plain copies of a corpus's files, laid end to end.

    It has no name, so the system frees it when the process ends, even by SIGKILL.
    """

    @functools.cached_property
    def descriptor(self) -> int:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def append(self, path: str, chunks: Iterable[bytes]) -> range:
        """Returns the offsets of the new content."""
        try:
            with open(self.descriptor, "ab", closefd=False) as file:
                start = file.tell()
                file.writelines(chunks)
                return range(start, file.tell())
        except OSError as error:
            raise InputError(
                f"{path} could not be unpacked into {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from None


class PlainCopy(str):
    """The path of a file that can't be read from the middle, with a copy of it that can."""

    store: CopyStore
    offsets: range

    def __new__(cls, path: str, store: CopyStore, chunks: Iterable[bytes]) -> Self:
        copy = super().__new__(cls, path)
        copy.store, copy.offsets = store, store.append(path, chunks)
        return copy


class CopiedRows(PlainCopy):
    """Its copy is JSON Lines in UTF-8 with the field "text", whatever the original's format."""


def plain_size(path: str) -> int:
    return len(path.offsets) if isinstance(path, PlainCopy) else files.size(path)


@functools.cache
def _google_storage() -> pyarrow.fs.FileSystem:
    return pyarrow.fs.GcsFileSystem(retry_time_limit=datetime.timedelta(minutes=2))


class RangeReader:
    """A file that threads can share. A remote one is opened once; a local one holds no handle."""

    def __init__(self, path: str) -> None:
        self.path, self._lock = path, threading.Lock()
        self._object = self._remote = None
        self.size = plain_size(path)  # Arrow's own `size` starts to download the object.
        if isinstance(path, PlainCopy):
            return
        if path.startswith("gs://"):
            self._object = _google_storage().open_input_file(path.removeprefix("gs://"))
        elif files.is_remote(path):
            self._remote = tf.io.gfile.GFile(path, "rb")

    def read(self, start: int, length: int) -> bytes:
        """Returns `length` bytes, or as many as the file has from `start`."""
        if (length := min(length, self.size - start)) <= 0:
            return b""
        if isinstance(copy := self.path, PlainCopy):
            return os.pread(copy.store.descriptor, length, copy.offsets.start + start)
        if self._object is not None:
            return self._object.read_at(length, start)
        if self._remote is not None:
            with self._lock:
                self._remote.seek(start)
                return self._remote.read(length)
        with files.reading(self.path) as file:
            file.seek(start)
            return file.read(length)


class BufferedRange:
    """A file from one place on. It is fetched as far as it is read, and no byte twice."""

    def __init__(self, file: RangeReader, start: int, length: int) -> None:
        self._file, self._start, self._data = file, start, bytearray(file.read(start, length))
        self.size = file.size

    def read(self, start: int, length: int) -> bytes:
        end = self._start + len(self._data)
        self._data += self._file.read(end, start + length - end)
        return bytes(self._data[start - self._start : start - self._start + length])


def count_byte_ranges(paths: Sequence[str]) -> list[int]:
    """Returns how many blocks each file has when it is cut by size."""
    return [-(-plain_size(path) // BLOCK_BYTES) for path in paths]


class Blocks(abc.ABC, Generic[Content]):
    """The blocks of several files, numbered through."""

    def __init__(self, paths: Sequence[str], counts: Sequence[int]) -> None:
        self.paths, self.counts = paths, counts
        self._open = functools.lru_cache(_OPEN_FILES)(RangeReader)
        self._first_blocks = [0, *itertools.accumulate(counts)]

    def __len__(self) -> int:
        return self._first_blocks[-1]

    def __getitem__(self, index: int) -> Content:
        file = bisect.bisect_right(self._first_blocks, index) - 1
        return self.read(self._open(self.paths[file]), int(index) - self._first_blocks[file])

    @abc.abstractmethod
    def read(self, file: RangeReader, block: int) -> Content:
        """Returns one block of one file."""
