"""Holds back messages that a user has no use for."""

import collections
import contextlib
import functools
import importlib
import logging
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, cast


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards standard error, which C++ writes to. `TF_CPP_MIN_LOG_LEVEL=0` lets it through."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield
        return
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(original, 2)
        os.close(original)


def import_quietly(name: str) -> ModuleType:
    """Imports a module without the lines that TensorFlow prints before it reads its log level."""
    with contextlib.nullcontext() if "tensorflow" in sys.modules else silenced():
        return importlib.import_module(name)


@contextlib.contextmanager
def _logging_disabled(level: int) -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(max(level, before))
    try:
        yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """For work that is repeated, as on each fold."""
    logger, seen = logging.getLogger("absl"), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        is_repeat = record.levelno == logging.WARNING and record.getMessage() in seen
        seen.add(record.getMessage())
        return not is_repeat

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


@contextlib.contextmanager
def summed_over_chunks() -> Iterator[list[int]]:
    """Gives each warning that has `COUNTS_TEXTS` once, at the end, for all chunks together.

    Append each chunk's number of texts to the list that it yields.
    """
    loggers = [logging.getLogger(name) for name in ("absl", "keras_bert.lite.model")]
    sizes, counts = list[int](), collections.Counter[tuple[Any, ...]]()

    def is_other(record: logging.LogRecord) -> bool:
        if not hasattr(record, "counts_texts"):
            return True
        count, _, *rest = cast(tuple[Any, ...], record.args)
        counts[record.msg, *rest] += count
        return False

    with contextlib.ExitStack() as stack:
        for logger in loggers:
            logger.addFilter(is_other)
            stack.callback(logger.removeFilter, is_other)
        yield sizes
    for (message, *rest), count in counts.items():
        loggers[0].warning(message, count, sum(sizes), *rest)


# For a look at a file that is read again later, so that its warnings show once.
first_look = functools.partial(_logging_disabled, logging.WARNING)
only_warnings = functools.partial(_logging_disabled, logging.INFO)
