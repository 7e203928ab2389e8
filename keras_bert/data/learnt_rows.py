"""The record of the rows that a model was trained on, so that no score counts them in silence.

It holds a short digest of each text. A text can be found from its digest by guessing, so the record
is private: it stays in the model folder, and uploads leave it out.
"""

import dataclasses
import hashlib
import json
import unicodedata
from collections.abc import Iterable
from typing import Self

import numpy as np

from keras_bert.errors import check_version
from keras_bert.io import files
from keras_bert.io.outputs import LEARNT_ROWS
from keras_bert.io.text_files import read_json

FORMAT_VERSION = 1

# What identifies a row: its normalised texts.
Key = tuple[str, ...]


def key_of(*texts: str | None) -> Key:
    """Is equal for texts that differ in nothing but case, spacing and Unicode's forms."""
    return tuple(" ".join(unicodedata.normalize("NFKC", x or "").casefold().split()) for x in texts)


@dataclasses.dataclass(frozen=True)
class LearntRows:
    """The rows that a model, or any model that it came from, was trained on."""

    digests: frozenset[str] = frozenset()
    is_complete: bool = True  # False if one of those models had no record.

    @classmethod
    def of(cls, model: str | None, *, is_trained: bool = True) -> Self:
        """Reads a model folder's record. A model that was only pre-trained needs none."""
        if not (model and files.is_file(path := files.join(model, LEARNT_ROWS))):
            return cls(is_complete=not is_trained)
        check_version(stored := read_json(path), FORMAT_VERSION, path)
        # `save_pretrained` may have replaced the weights since.
        is_current = "weights" not in stored or stored["weights"] == _weights_digest(model)
        return cls(frozenset(stored["rows"]), stored.get("is_complete", True) and is_current)

    def __or__(self, other: "LearntRows") -> "LearntRows":
        return LearntRows(self.digests | other.digests, self.is_complete and other.is_complete)

    def with_rows(self, keys: Iterable[Key]) -> "LearntRows":
        return self | LearntRows(frozenset(x for key in keys for x in _digests(key)))

    def holds(self, keys: Iterable[Key]) -> np.ndarray:
        """A pair counts in either order."""
        digests = (_digests(key) | _digests(key[::-1]) for key in keys)
        return np.array([not self.digests.isdisjoint(x) for x in digests], bool)

    def to_json(self, folder: str) -> str:
        """Returns the file's content for the model that has been written to `folder`."""
        facts = {"is_complete": self.is_complete, "weights": _weights_digest(folder)}
        return json.dumps({"format_version": FORMAT_VERSION, **facts, "rows": sorted(self.digests)})


def _digests(key: Key) -> set[str]:
    """With and without its spaces, as a tokenized file has `today .` for `today.`."""
    forms = key, tuple(text.replace(" ", "") for text in key)
    return {hashlib.sha256(ascii(form).encode()).hexdigest()[:10] for form in forms}


def _weights_digest(folder: str) -> str | None:
    if not files.is_file(path := files.join(folder, "model.safetensors")):
        return None
    with files.reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
