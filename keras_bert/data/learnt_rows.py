"""The record of the rows that a model was trained on, so that no score counts them in silence.

It holds a short digest of each text. A text can be found from its digest by guessing, so the record
is private: it stays in the model folder, and uploads leave it out.
"""

import dataclasses
import hashlib
import itertools
import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import regex

from keras_bert.errors import check_version
from keras_bert.io import files
from keras_bert.io.outputs import LEARNT_ROWS
from keras_bert.io.text_files import read_json

FORMAT_VERSION = 1
_PART = "\0part"  # Ends the key of some of a row's columns.
_LONE = "\0lone"  # Ends the key of a row whose other columns are empty.
_BLANK = "\0blank"  # Stands for an empty column.
INVISIBLE = regex.compile(r"[\p{Cf}\p{Default_Ignorable_Code_Point}]")
_TELLING_LENGTH = 30  # In characters. Two rows seldom share so long a text by chance.

# What identifies a row: its one or two normalised texts, then any columns that the first joins.
Key = tuple[str, ...]


def key_of(*texts: str | None) -> Key:
    """Is equal for texts that differ in nothing but case, spacing and Unicode's forms."""
    return tuple(" ".join(unicodedata.normalize("NFKC", x or "").casefold().split()) for x in texts)


def visible_key(*texts: str | None) -> Key:
    """Finds repeats. A record is searched by `key_of`, as release 1.1's has the invisible marks."""
    return _visible(key_of(*texts))


def offset_after(text: str) -> int:
    """Returns a place in a longer text, which is the same in all spellings that share a key."""
    return len(visible_key(text)[0].replace(" ", ""))


def _visible(key: Key) -> Key:
    """Drops zero-width spaces, marks of direction and the like, which come with pasted text."""
    return tuple(x if x.isascii() else " ".join(INVISIBLE.sub("", x).split()) for x in key)


def groups_of(keys: Sequence[Key]) -> list[Key]:
    """Returns equal keys for rows that share a long column, as a letter and its reply may.

    A text that over a twentieth of the rows have, such as a footer, joins none.
    """
    distinct = set(keys := list(map(_visible, keys)))
    counts = Counter(x for key in distinct for x in set(key[2:]) if len(x) >= _TELLING_LENGTH)
    most = max(2, len(distinct) // 20)
    shared = ([(counts[x], x) for x in key[2:] if 1 < counts[x] <= most] for key in keys)
    return [(min(x)[1], _PART) if x else key for key, x in zip(keys, shared, strict=True)]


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
        distinct = set(map(_visible, keys))
        stored = itertools.chain(*map(_stored_forms, distinct), _telling_columns(distinct))
        return self | LearntRows(frozenset(itertools.chain.from_iterable(map(_digests, stored))))

    def holds(self, keys: Iterable[Key]) -> np.ndarray:
        """A pair counts in either order, and a row counts with more or fewer of its columns."""
        is_new = self.digests.isdisjoint
        return np.array([not all(map(is_new, map(_digests, _sought_forms(x)))) for x in keys], bool)

    def to_json(self, folder: str) -> str:
        """Returns the file's content for the model that has been written to `folder`."""
        facts = {"is_complete": self.is_complete, "weights": _weights_digest(folder)}
        return json.dumps({"format_version": FORMAT_VERSION, **facts, "rows": sorted(self.digests)})


def _readings(key: Key) -> tuple[list[Key], list[Key]]:
    """Returns the keys of the whole row, and those of one, two or all but one of its columns.

    One column has the key of a single text, and two that of a pair.
    """
    columns = sorted(filter(None, key[2:]))
    counts = {1, 2, len(columns) - 1}.intersection(range(1, len(columns)))
    parts = (x for count in counts for x in itertools.combinations(columns, count))
    whole = [key[:2], tuple(columns)] if columns[1:] else [key[:2]]
    return whole, [x if x[1:] else (*x, "") for x in parts]


def _stored_forms(key: Key) -> list[Key]:
    """Two rows may share a subject, so a part only ever matches another reading's whole row."""
    whole, parts = _readings(key)
    if not key[0] or key[0] in key[2:]:  # A subject with no body must not stand for every such row.
        whole, parts = [], whole + parts
    lone = [(key[0], _LONE)] if _is_lone(key) else []
    return [*whole, *lone, *((*x, _PART) for x in parts)]


def _is_lone(key: Key) -> bool:
    """Whether it has several columns, of which one is filled in."""
    return len(key[2:]) > 1 and sum(map(bool, key[2:])) == 1


def _sought_forms(as_typed: Key) -> list[Key]:
    whole, parts = _readings(key := _visible(as_typed))
    whole, parts = ([*forms, *(x[::-1] for x in forms)] for forms in (whole, parts))
    blanks = range(1, key[2:].count("") + 1)
    lone = (_with_blanks(column, count) for column in key[2:] if column for count in blanks)
    # A subject beside an empty body is no part of a row that has a body.
    marked = [(key[0], _LONE)] if _is_lone(key) else [(*x, _PART) for x in whole]
    return [*{as_typed[:2], as_typed[1::-1], *whole}, *parts, *lone, *marked]


def _with_blanks(column: str, count: int) -> Key:
    return column, *[_BLANK] * count


def _telling_columns(keys: Collection[Key]) -> Iterator[Key]:
    """A text that no other row has stands for its row, if it is long or the row has no other."""
    counts = Counter(column for key in keys for column in key[2:])
    for key in keys:
        for column in (x for x in key[2:] if x and counts[x] == 1):
            if len(column) >= _TELLING_LENGTH:
                yield column, ""
            elif column == key[0] and "" in key[2:]:
                yield _with_blanks(column, key[2:].count(""))


def _digests(key: Key) -> set[str]:
    """Also without spaces, as a tokenized file has `today .` for `today.`."""
    forms = {key, tuple(text.replace(" ", "") for text in key)}
    return {hashlib.sha256(ascii(form).encode()).hexdigest()[:10] for form in forms}


def _weights_digest(folder: str) -> str | None:
    if not files.is_file(path := files.join(folder, "model.safetensors")):
        return None
    with files.reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
