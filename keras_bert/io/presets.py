"""The JSON files of a KerasHub preset, from which we take only sizes and switches.

KerasHub's own `from_preset` would build whichever objects they name, and would look for some names
on Kaggle.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from keras_bert.errors import InputError, check_version
from keras_bert.io import files
from keras_bert.io.text_files import read_json

# Our own file in a preset, for all that KerasHub has no place for.
EXTRAS = "keras_bert.json"
EXTRAS_VERSION = 1


def is_preset(folder: str) -> bool:
    path = files.join(folder, "config.json")
    return files.exists(path) and b'"registered_name"' in files.read_bytes(path)


@contextlib.contextmanager
def reporting_damage(folder: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"{folder} is a damaged or quantized preset ({cause}). Copy it again, or save it "
            "from KerasHub with float weights."
        ) from None


def stored_object(folder: str, name: str) -> tuple[str, dict[str, Any]]:
    """Returns the class and the arguments in one of KerasHub's files; empty without the file."""
    path = files.join(folder, name)
    if not files.exists(path):
        return "", {}
    stored = read_json(path)
    kind = stored["registered_name"].removeprefix("keras_hub>").removeprefix("keras_nlp>")
    return kind, stored["config"]


def date_saved(folder: files.Path) -> str | None:
    return read_json(files.join(folder, "metadata.json")).get("date_saved")


def read_extras(folder: str) -> dict[str, Any]:
    """Returns our file, unless KerasHub has since saved another model over the one it describes."""
    path = files.join(folder, EXTRAS)
    if not files.exists(path):
        return {}
    extras = read_json(path)
    check_version(extras, EXTRAS_VERSION, path)
    return extras if extras["date_saved"] == date_saved(folder) else {}
