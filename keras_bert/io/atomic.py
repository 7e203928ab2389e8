"""Atomic writes on a local disk: output is staged in a hidden folder beside its place.

Locks are taken on folders themselves. `filelock` would leave a file in each model folder, and on a
mount without `flock` it falls back to a marker file, which a killed process can't release.
"""

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator

_PARTIAL = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_partial(name: str) -> bool:
    return _PARTIAL.fullmatch(name) is not None


def partial_name(name: str) -> str:
    return f".{name[:50]}.{uuid.uuid4().hex[:8]}.partial"


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which only takes bytes in order."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or _DESCRIPTOR.fullmatch(os.path.abspath(path)) is not None


@contextlib.contextmanager
def locked(path: str) -> Iterator[bool]:
    """Locks a file or folder until the block ends or its process dies.

    Raises `BlockingIOError` if another holds the lock. Yields false on a mount that has no locks.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            has_lock = True
        except BlockingIOError:
            raise
        except OSError:
            has_lock = False
        yield has_lock
    finally:
        os.close(descriptor)


def remove_abandoned(folder: str) -> None:
    """Removes the staging folders that no living process has locked."""
    names = os.listdir(folder) if os.access(folder, os.R_OK) else []
    for path in (os.path.join(folder, name) for name in names if is_partial(name)):
        with contextlib.suppress(OSError), locked(path) as is_abandoned:
            if is_abandoned:
                (shutil.rmtree if os.path.isdir(path) else os.remove)(path)


@contextlib.contextmanager
def staging_folder(parent: str, name: str) -> Iterator[str]:
    """Yields a new hidden folder in `parent`, and removes it afterwards."""
    os.makedirs(parent, exist_ok=True)
    remove_abandoned(parent)
    with contextlib.ExitStack() as stack:
        path = ""
        while not os.path.isdir(path):  # Until it is locked, another writer may sweep it away.
            path = os.path.join(parent, partial_name(name))
            os.mkdir(path)
            try:
                stack.enter_context(locked(path))
            except (BlockingIOError, FileNotFoundError):
                path = ""
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        yield path


def finish(new: str, old: str) -> None:
    """Puts a staged file on the disk, with the mode of the one that it replaces or the usual."""
    descriptor = os.open(new, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    usual = os.stat(os.path.dirname(new)).st_mode & 0o666  # The folder's mode shows the umask.
    if os.path.isfile(new):
        with contextlib.suppress(OSError):  # Some mounts have no modes.
            os.chmod(new, stat.S_IMODE(os.stat(old).st_mode) if os.path.isfile(old) else usual)


@contextlib.contextmanager
def reporting_full_disk(path: str | os.PathLike[str]) -> Iterator[None]:
    """TensorFlow, HDF5 and safetensors each have their own exception, but all quote the system."""
    try:
        yield
    except Exception as error:
        for number in _FULL_DISK:
            if os.strerror(number) in str(error):
                message = f"{os.strerror(number)}. Make room, and write this again"
                raise OSError(number, message, os.fspath(path)) from None
        raise
