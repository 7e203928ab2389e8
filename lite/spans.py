"""Where in a text each token lies, and which tokens begin a word.

`tokenizers` has given no offsets since version 1. But tokens spell out the normalised text:

    text          É t é
    normalised    e t e      and each of these bytes remembers its character
    tokens        et  ##e    so they span 0:2 and 2:3
"""

import functools
import re
import string
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from .tokenizer import Tokenizer, encoder

# Byte-level BPE spells each byte as a printable character: itself, or one from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(b): b for b in _PRINTABLE} | {chr(0x100 + i): b for i, b in enumerate(_OTHERS)}

_CHINESE = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f"
    "\U0002b920-\U0002ceaf\U0002f800-\U0002fa1f]"
)
_JOINERS = re.compile("[\u1160-\u11ff\u200c\u200d\uff9e\uff9f]")  # Beside the combining marks.
_DOUBLED_QUOTES = re.compile("``|''")  # ALBERT makes one character of each.
_SPACES = re.compile(rb"\s*")


class Span(NamedTuple):
    start: int
    end: int
    begins_word: bool


def _is_space(character: str) -> bool:
    return character.isspace() and character not in "\x1c\x1d\x1e\x1f"


def _is_punctuation(character: str) -> bool:
    return character in string.punctuation or unicodedata.category(character)[0] == "P"


class Spans:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._kind = tokenizer, tokenizer.content["model"]["type"]
        self._has_byte_fallback = tokenizer.content["model"].get("byte_fallback")
        # Unless words are split at white space first, "▁" stands for the character before its word.
        is_metaspace = tokenizer.content["pre_tokenizer"]["type"] == "Metaspace"
        self._keeps_spaces = self._kind == "Unigram" and is_metaspace
        # With a token for each byte and no merges, the ids are the normalised text.
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
        self._normalized_bytes = encoder(
            tokenizer.content
            | {"added_tokens": [], "pre_tokenizer": byte_level, "decoder": None}
            | {"model": {"type": "BPE", "vocab": _BYTES, "merges": []}}
        )
        self._normalize = functools.lru_cache(100_000)(self._normalize_once)

    def spelling(self, id: int) -> bytes:
        """Returns what a token of BPE or Unigram stands for, with the space before it."""
        token = self._tokenizer.tokens.get(id, "")
        if self._has_byte_fallback:
            if byte := re.fullmatch("<0x([0-9A-F]{2})>", token):
                return bytes.fromhex(byte[1])
        elif self._kind == "BPE" and id not in self._tokenizer.added_ids:
            return bytes(map(_BYTES.__getitem__, token)) if _BYTES.keys() >= {*token} else b""
        return token.replace("▁", " ").encode()

    def _normalize_once(self, characters: str) -> str:
        if self._keeps_spaces:  # The bar stops the normaliser from stripping what becomes a space.
            text = bytes(self._normalized_bytes(characters + "|")).decode()[:-1]
            return " " if text.isspace() and text != "\x85" else text  # SentencePiece keeps U+0085.
        text = bytes(self._normalized_bytes(characters)).decode()
        if self._kind == "WordPiece":
            return "".join(f" {x} " if _is_punctuation(x) else x for x in text)
        if self._kind == "Unigram":  # Its normaliser may strip a lone space.
            return " " if text.isspace() or characters.isspace() else text
        return text.replace("▁", " ") if self._has_byte_fallback else text

    def _normalized(self, text: str) -> Iterator[tuple[int, str]]:
        """Yields each character's index with what it becomes. A letter may merge with accents."""
        joins = (
            self._kind != "WordPiece" and (unicodedata.category(x)[0] == "M" or _JOINERS.match(x))
            for x in text[1:]
        )
        inside = {match.start() + 1 for match in _DOUBLED_QUOTES.finditer(text)}
        ends = [at for at, is_joined in enumerate(joins, 1) if not is_joined and at not in inside]
        for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
            each, whole = list(map(self._normalize, text[start:end])), ""
            if end - start > 1 and (whole := self._normalize(text[start:end])) != "".join(each):
                each = list(whole)
            yield from ((min(start + n, end - 1), x) for n, x in enumerate(each))

    def _piece(self, id: int) -> bytes:
        token = self._tokenizer.tokens[id]
        if id in self._tokenizer.added_ids:
            piece = "".join(x for _, x in self._normalized(token)).encode()
        else:
            is_wordpiece = self._kind == "WordPiece"
            piece = token.removeprefix("##").encode() if is_wordpiece else self.spelling(id)
        return piece if self._kind == "BPE" else piece.strip()

    def _raw_spans(self, text: str, ids: list[int]) -> Iterator[tuple[int, int]]:
        parts = [(index, part.encode()) for index, part in self._normalized(text)]
        stream = b"".join(part for _, part in parts)
        origins = [index for index, part in parts for _ in part] + [len(text) - 1]
        pieces, end, added = list(map(self._piece, ids)), 0, self._tokenizer.added_ids
        for number, (id, piece) in enumerate(zip(ids, pieces, strict=True)):
            start = reached = end
            if not stream.startswith(piece, start):  # Its space was added before a word.
                piece = piece.removeprefix(b" ")
            if self._kind != "BPE" or not stream.startswith(piece, start):
                start, piece = _SPACES.match(stream, start).end(), piece.lstrip()  # type: ignore[union-attr]
            end = min(start + len(piece), len(stream))
            if self._keeps_spaces and start > reached and self.spelling(id).startswith(b" "):
                start -= 1
            if id == self._tokenizer.unk:  # It lasts to the word's end, or to what is known again.
                ends = [stream.find(b" ", start), len(stream)]
                if self._keeps_spaces:  # With no "▁" before it, it has the white space too.
                    start = reached
                after = ids[number + 1] if number + 1 < len(ids) else id
                if after != id and (self._kind == "Unigram" or after in added):
                    ends.append(stream.find(pieces[number + 1] or b" ", start + 1))
                end = min(x for x in ends if x >= start)
            yield origins[start], origins[max(end - 1, start)] + 1

    def __call__(self, text: str, ids: list[int]) -> list[Span]:
        spans = list(self._raw_spans(text, ids))
        if self._kind != "WordPiece":
            return list(_as_words(text, spans, [self.spelling(id) == b" " for id in ids]))
        tokens, added = self._tokenizer.tokens, self._tokenizer.added_ids
        begins = (id in added or not tokens[id].startswith("##") for id in ids)
        return [
            Span(start, self._after_accents(text, end), is_first)
            for (start, end), is_first in zip(spans, begins, strict=True)
        ]

    def _after_accents(self, text: str, end: int) -> int:
        """A stripped mark belongs to the letter before it."""
        while end < len(text) and unicodedata.category(text[end])[0] == "M":
            if self._normalize(text[end]):
                break
            end += 1
        return end


def _as_words(text: str, spans: list[tuple[int, int]], is_space: list[bool]) -> Iterator[Span]:
    """Takes the spaces off each span, and finds BERT's words, as `keras_bert.text.graph` does."""
    is_alone = [_is_space(x) or _is_punctuation(x) or _CHINESE.match(x) for x in text] + [True]
    reached, was_opened = 0, False
    for number, (start, end) in enumerate(spans):
        following = spans[number + 1][0] if number + 1 < len(spans) else len(text)
        first, last = start, end
        while first < len(text) and _is_space(text[first]):
            first += 1
        while last < following and not _is_space(text[last]):  # An accent that was merged.
            last += 1
        while last > 0 and _is_space(text[last - 1]):
            last -= 1
        has_edge = any(is_alone[i] or is_alone[i - 1] for i in range(reached, first + 1))
        opens_word = is_space[number] and end <= first == following < len(text)
        begins = (has_edge and first < end and not was_opened) or opens_word
        yield Span(
            first if first < len(text) else last, last, not number or (begins and reached > 0)
        )
        reached, was_opened = last, opens_word
