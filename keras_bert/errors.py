"""The one exception that stands for a user's mistake."""

import os


class InputError(ValueError):
    """A file, option or model that can't be used. The message names the cause and the fix.

    The commands print it without a traceback.
    """


def at(path: str | os.PathLike[str], line: int | None = None) -> str:
    """Returns a place in a file, as messages spell it."""
    return f"{path}" if line is None else f"{path}, line {line}"
