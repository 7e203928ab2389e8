"""Cuts documents into passages that fit a model, and makes vectors smaller.

The library's pipelines run this code too, so both give the same passages.
"""

import bisect
import dataclasses
import itertools
import logging
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, Self, get_args

import numpy as np

from .errors import InputError
from .tokenizer import Tokenizer

VectorType = Literal["float32", "int8", "binary"]

# In tokens. docs/embeddings.md has the held-out scores that chose it.
PASSAGE_LENGTH = 128
_PASSAGES_AT_ONCE = 1024
# White space and unknown words take almost no tokens, so characters are limited as well.
_CHARACTERS_A_TOKEN = 16
# A passage ends at a lesser break rather than fill less of its room than this, as a heading would.
_LEAST_SHARE = 0.25

_VISIBLE = re.compile(r"\S")
# Where a passage may end, the best place first. A single line break comes after a sentence's end,
# as text that was wrapped has one in every line.
_BREAKS = [
    re.compile(r"\S(?=[^\S\n]*\n[^\S\n]*\n|[\f\u2029])"),
    re.compile(
        r"[.!?…؟।۔።](?:[\"'”’»)\]]|\s»(?=\s))*(?=\s+(?:[^\sa-z»]|»\S)|[^\S\n]*\n)|[。！？]+[”’」』）]*"
    ),
    re.compile(r"\S(?=[^\S\n]*\n)"),
    re.compile(r"[.!?;](?=\s)|[，、；]"),
    re.compile(r"\S(?=\s)"),
]
# The number of a clause or of an item in a list goes with what follows it: `2.`, `IV.`, `b.`,
# `4.1.a.` or `4.1` at a line's start, maybe after `§` or a word such as `Section`.
_FIRST, _FURTHER = r"(?:\d{1,3}|[IVX]{1,5}|[A-Za-z])", r"\.(?:\d{1,3}|[a-z])"
_ITEM_NUMBER = re.compile(
    rf"(?m)^[ \t#]{{0,16}}(?:(?:§|[A-Z][a-z]{{2,9}}\.?)[^\S\n]?(?=[\dIVX]))?"
    rf"{_FIRST}(?:\.|(?:{_FURTHER}){{1,4}}\.?)(?=\s)"
    rf"|[.;:] \d{{1,3}}(?:{_FURTHER}){{0,4}}\.(?=[^\S\n])"
)


@dataclasses.dataclass(frozen=True)
class Cutter:
    """Finds passages that take at most `room` tokens, with `prompt` before them."""

    tokenizer: Tokenizer
    room: int
    prompt: str = ""

    @classmethod
    def of_model(
        cls, tokenizer: Tokenizer, max_length: int, passage_length: int | None, prompt: str
    ) -> Self:
        """Both lengths count the special tokens and the prompt."""
        length = min(PASSAGE_LENGTH, max_length) if passage_length is None else passage_length
        least = 1 + len(tokenizer.join(tokenizer.encode(prompt)).ids)
        if not isinstance(length, numbers.Integral) or not least <= length <= max_length:
            raise InputError(
                f"passage_length={length!r:.40} doesn't suit this model, which reads {max_length} "
                f"tokens at once. Give a whole number from {least} to {max_length}."
            )
        return cls(tokenizer, tokenizer.room(length), prompt)

    def fits(self, text: str) -> bool:
        if len(text) > _CHARACTERS_A_TOKEN * self.room:
            return False
        return self.tokens(text) <= self.room

    def tokens(self, text: str) -> int:
        # Only a file's reader lets a lone surrogate through, and `tokenizers` refuses it.
        return len(self.tokenizer.encode((self.prompt + text).encode(errors="replace").decode()))

    def spans(self, document: str) -> Iterator[tuple[int, int]]:
        """Yields each passage's start and end. Only white space lies between passages."""
        end = 0
        while visible := _VISIBLE.search(document, end):
            start = visible.start()
            ahead = document[start : start + _CHARACTERS_A_TOKEN * self.room + 1]
            is_last = not _VISIBLE.search(document, start + len(ahead))
            if is_last and self.fits(ahead.rstrip()):
                end = start + len(ahead.rstrip())
            else:
                end = start + self._first_passage(ahead)
            yield start, end

    def passages(self, document: str) -> list[str]:
        return [document[start:end] for start, end in self.spans(document)]

    def _first_passage(self, text: str) -> int:
        """Returns the length of the longest start of a text that fits, and ends at a good break."""

        def longest(ends: list[int]) -> int:
            count = bisect.bisect(ends, False, key=lambda end: not self.fits(text[:end]))
            return ends[count - 1] if count else 0

        in_items = {match.end() for match in _ITEM_NUMBER.finditer(text)}
        for pattern in _BREAKS:
            end = longest([x.end() for x in pattern.finditer(text) if x.end() not in in_items])
            if end and self.tokens(text[:end]) >= _LEAST_SHARE * self.room:
                return end
        # Inside a word, a letter keeps its accents.
        pairs = enumerate(itertools.pairwise(text), 1)
        ends = [n for n, (a, b) in pairs if not a.isspace() and unicodedata.category(b)[0] != "M"]
        return longest(ends) or 1


def embed_passages(
    documents: Iterable[tuple[Any, str]], cutter: Cutter, embed: Callable[[list[str]], np.ndarray]
) -> Iterator[dict[str, Any]]:
    """Streams the passages of documents, each of which comes after what its results call it."""

    def passages() -> Iterator[tuple[dict[str, Any], str]]:
        empty = 0
        for name, document in documents:
            empty += not _VISIBLE.search(document)
            for start, end in cutter.spans(document):
                yield {"document": name, "start": start, "end": end}, document[start:end]
        if empty:
            logging.getLogger(__name__).warning(
                "%d documents are empty, and have no passage.", empty
            )

    remaining = passages()
    while chunk := list(itertools.islice(remaining, _PASSAGES_AT_ONCE)):
        vectors = embed([text for _, text in chunk])
        for (place, _), vector in zip(chunk, vectors, strict=True):
            yield place | {"embedding": vector.tolist()}


def check_vector_type(vector_type: str) -> None:
    if vector_type not in (types := get_args(VectorType)):
        raise InputError(f"vector_type={vector_type!r:.40} is not one of {', '.join(types)}.")


def quantized(vectors: np.ndarray, vector_type: VectorType) -> np.ndarray:
    """Converts each vector alone, so that those of different calls can be compared.

    An int8 vector is scaled to reach 127, which keeps its cosines. A binary one has a bit for each
    positive number, eight to a uint8, and is compared by Hamming distance.
    """
    if vector_type == "binary":
        return np.packbits(vectors > 0, axis=-1)
    if vector_type == "int8":
        largest = np.abs(vectors).max(axis=-1, keepdims=True)
        return np.rint(127 * vectors / np.where(largest > 0, largest, 1)).astype(np.int8)
    return vectors
