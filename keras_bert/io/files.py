"""Files on any file system.

A URL such as `gs://bucket/run` goes through `tf.io.gfile`. A local path needs no TensorFlow, so
that models load and save on Keras's JAX backend without it.
"""

import contextlib
import glob as local_glob
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

from keras_bert.errors import InputError
from keras_bert.io import atomic

Path = str | os.PathLike[str]

HUB_SCHEME = "hf://"  # It starts the name of a model, which is no file until it is downloaded.


def is_remote(path: Path) -> bool:
    return "://" in os.fspath(path)


@contextlib.contextmanager
def _gfile(path: Path) -> Iterator[Any]:
    """Yields `tf.io.gfile`, and words what it refuses."""
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.UnimplementedError:
        raise InputError(
            f"{path}: TensorFlow has no file system for {os.fspath(path).partition('://')[0]}://. "
            "Use a local path or gs://, or import the package that adds this one."
        ) from None
    except tf.errors.OpError as error:
        cause = " ".join(error.message.split())
        raise InputError(
            f"{path} can't be used ({cause}). Check the URL and your permissions."
        ) from None


def _remotely(function: str, path: Path, *arguments: Any) -> Any:
    with _gfile(path) as gfile:
        return getattr(gfile, function)(path, *arguments)


def join(folder: Path, *names: str) -> str:
    return os.path.join(folder, *names)


def exists(path: Path) -> bool:
    if os.fspath(path).startswith(HUB_SCHEME):
        return False
    return _remotely("exists", path) if is_remote(path) else os.path.exists(path)


def is_folder(path: Path) -> bool:
    return exists(path) and _remotely("isdir", path) if is_remote(path) else os.path.isdir(path)


def is_file(path: Path) -> bool:
    return exists(path) and not is_folder(path)


def is_plain_file(path: Path) -> bool:
    """Whether `path` is the kind of file that we write: no link, pipe or folder."""
    return is_file(path) and not (os.path.islink(path) or atomic.is_stream(path))


def is_same(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file or folder that exists, by whichever links."""
    first, second = (os.fspath(path).removeprefix("file://") for path in (first, second))
    if not (exists(first) and exists(second)):
        return False
    if is_remote(first) or is_remote(second):
        return os.path.normpath(first) == os.path.normpath(second)
    return os.path.samefile(first, second)


def size(path: Path) -> int:
    return _remotely("stat", path).length if is_remote(path) else os.path.getsize(path)


def total_size(path: str) -> int:
    return sum(map(size, walk(path)))


def glob(pattern: str) -> list[str]:
    return sorted(_remotely("glob", pattern) if is_remote(pattern) else local_glob.glob(pattern))


def list_folder(path: Path) -> list[str]:
    """Returns the names in a folder, sorted; none if there is no such folder."""
    if not is_folder(path):
        return []
    names = _remotely("listdir", path) if is_remote(path) else os.listdir(path)
    return sorted(name.rstrip("/") for name in names)


def walk(path: str) -> Iterator[str]:
    """Yields the files under a folder that aren't hidden, in order; or else `path` itself."""
    if not is_folder(path):
        yield path
    for name in list_folder(path):
        if not name.startswith("."):
            yield from walk(join(path, name))


def make_folder(path: Path) -> None:
    if is_remote(path):
        _remotely("makedirs", path)
    else:
        os.makedirs(path or ".", exist_ok=True)


def remove(path: Path) -> None:
    """Removes a file or a whole folder, if it is there."""
    if is_folder(path) and is_remote(path):
        make_folder(path)  # In a bucket a folder may exist only through the files in it.
        _remotely("rmtree", path)
    elif is_folder(path):
        shutil.rmtree(path)
    elif exists(path):
        _remotely("remove", path) if is_remote(path) else os.remove(path)


def rename(source: Path, target: Path) -> None:
    """Moves a file over `target` in one step."""
    make_folder(os.path.dirname(target))
    if is_remote(source):
        _remotely("rename", source, target, True)
    else:
        os.replace(source, target)


class _RemoteReader(io.RawIOBase):
    """A `GFile` as a stream that the standard library can buffer and decode."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, _remotely("GFile", path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _gfile(self._path):
            self._file.seek(offset, whence)
            return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        with _gfile(self._path):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def reading(path: Path) -> IO[bytes]:
    """Opens a file's bytes."""
    if is_folder(path):
        raise InputError(f"{path} is a folder. Name a file in it.")
    if not exists(path):
        raise InputError(f"{path} does not exist. Check the path.")
    return io.BufferedReader(_RemoteReader(path), 1 << 20) if is_remote(path) else open(path, "rb")


def read_bytes(path: Path) -> bytes:
    with reading(path) as file:
        return file.read()


@contextlib.contextmanager
def uploaded(local: str, beside: str) -> Iterator[str]:
    """Yields a hidden copy of a local file or folder, next to the URL that it is meant for."""
    folder, name = os.path.split(beside)
    url = join(folder, atomic.partial_name(name))
    for other in list_folder(folder):  # A bucket has no locks, so only this name's leftovers go.
        if atomic.is_partial(other) and other.startswith(f".{name}."):
            remove(join(folder, other))
    try:
        _upload(local, url)
        yield url
    finally:
        remove(url)


def _upload(local: str, url: str) -> None:
    for name in list_folder(local):
        _upload(join(local, name), join(url, name))
    if not is_folder(local):
        make_folder(os.path.dirname(url))
        with _gfile(url) as gfile:
            gfile.copy(local, url, overwrite=True)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[str]:
    """Yields a local path at which to build a file that then replaces `path`, or what it links to.

    If the block raises, `path` stays as it was.
    """
    is_local = not (is_remote(path) or atomic.is_stream(path))
    target = os.path.realpath(path) if is_local else os.fspath(path)
    folder, name = os.path.split(target)
    with (
        atomic.reporting_full_disk(path),
        atomic.staging_folder(folder if is_local else tempfile.gettempdir(), name) as staging,
    ):
        new = join(staging, "new" + os.path.splitext(path)[1])
        yield new
        if is_local:
            atomic.finish(new, target)
            rename(new, target)
        elif is_remote(path) and not is_folder(new):
            with uploaded(new, target) as url:
                rename(url, target)
        else:
            copy(new, target)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file that appears at `path` only once it is whole. A pipe gets bytes as they come."""
    if atomic.is_stream(path):
        with atomic.reporting_full_disk(path), open(path, "ab") as stream:
            yield stream
    else:
        with staged(path) as new, open(new, "wb") as file:
            yield file


def write_bytes(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def write_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    for name, content in contents.items():
        write_bytes(join(folder, name), content)


def write_text(path: Path, text: str) -> None:
    # A lone surrogate, which JSON input can hold, is written as JSON's escape for it.
    write_bytes(path, text.encode(errors="backslashreplace"))


def copy(source: Path, target: Path) -> None:
    """Copies a file or a folder."""
    if not is_folder(source):
        with reading(source) as old, writing(target) as new:
            shutil.copyfileobj(old, new, 1 << 24)
        return
    for name in list_folder(source):
        copy(join(source, name), join(target, name))


@contextlib.contextmanager
def local_copy(path: Path) -> Iterator[str]:
    """Yields a local path with the content of `path`, for libraries that can't open a URL."""
    if not is_remote(path):
        yield os.fspath(path)
        return
    with atomic.staging_folder(tempfile.gettempdir(), "copy") as folder:
        local = join(folder, os.path.basename(os.fspath(path).rstrip("/")))
        copy(path, local)
        yield local
