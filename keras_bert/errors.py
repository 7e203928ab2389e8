"""The exception that stands for a user's mistake, and what its messages share."""

import os
from collections.abc import Mapping
from typing import Any


class InputError(ValueError):
    """A file, option or model that can't be used. The message names the cause and the fix.

    The commands print it without a traceback.
    """


class NoLabelsError(InputError):
    """A file has no labels to train or score on, though its texts may serve."""


class NewerFormatError(InputError):
    """A later release wrote the file, which may well be sound."""


def check_version(stored: Mapping[str, Any], newest: int, source: str) -> None:
    """Every stored format carries a version, and a release refuses those that came after it."""
    version = stored.get("format_version")
    if not isinstance(version, int):
        raise InputError(f"{source} has no format_version, so it is damaged. Write it again.")
    if version > newest:
        raise NewerFormatError(
            f"{source} has format version {version}, newer than the {newest} that this release "
            "reads. Upgrade keras3-bert."
        )


def at(source: object, line: int | None = None) -> str:
    """Returns a place in a file, or in a table in memory, as messages spell it."""
    if line is None:
        return f"{source}"
    is_file = isinstance(source, str | os.PathLike)
    return f"{source}, line {line}" if is_file else f"{source}, row {line} (from 0)"
