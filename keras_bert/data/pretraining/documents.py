"""Plain text and JSON Lines as blocks of tokenized documents.

In plain text a blank line or the end of a file ends a document. Where there are no blank lines and
the lines are paragraphs, each line is a document. In JSON Lines each object is one. A sentence
ends with its line, or at a full stop inside it.
"""

import collections
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from absl import logging

from keras_bert.data.pretraining import corpus
from keras_bert.data.pretraining.blocks import (
    BLOCK_BYTES,
    Blocks,
    BufferedRange,
    RangeReader,
    count_byte_ranges,
)
from keras_bert.errors import InputError
from keras_bert.io.text_files import MAX_TEXT_BYTES
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary

_TOO_LONG = f"a line has over {MAX_TEXT_BYTES:,} bytes. Split it into shorter ones."
_LINE_BREAK = re.compile(r"\r\n?|\n")
_LINE_END = re.compile(rb"[\r\n]")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n|\r[ \t]*\r")

# Lines are paragraphs if on average they hold this many sentences, or else this many tokens, as in
# scripts without full stops. A sentence of English prose has about 30.
_PARAGRAPH_SENTENCES = 1.5
PARAGRAPH_TOKENS = 100

# Latin, Chinese and Japanese, Devanagari, Arabic, Urdu, Armenian, Ethiopic and Burmese.
_FULL_STOPS = frozenset(".!?。！？।؟۔։።။")

# A stop closer than this to the one before it is taken for an abbreviation's, as in "U . S .".
_MIN_SENTENCE_TOKENS = 3


@dataclass(frozen=True)
class Documents:
    """Documents laid end to end. Every document starts a sentence, and none is empty."""

    tokens: np.ndarray  # [tokens] ids
    sentence_starts: np.ndarray  # [sentences] rising places in `tokens`
    document_starts: np.ndarray  # [documents] likewise
    is_continued: bool = False  # The first document began in the block before.

    @property
    def document_ends(self) -> np.ndarray:
        return np.append(self.document_starts, len(self.tokens))[1:]


def concatenate(parts: Sequence[Documents]) -> Documents:
    offsets = np.cumsum([0] + [len(part.tokens) for part in parts])
    return Documents(
        np.concatenate([part.tokens for part in parts]),
        np.concatenate([part.sentence_starts + offsets[i] for i, part in enumerate(parts)]),
        np.concatenate([part.document_starts + offsets[i] for i, part in enumerate(parts)]),
    )


class SentenceFinder:
    """Finds where sentences start inside lines. A wrong guess only moves the seam of a pair."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        tokens = vocabulary.readable_tokens
        self._is_stop = np.array([token in _FULL_STOPS for token in tokens])
        # Under BPE and Unigram a word may start with a lone space, or with part of a character.
        self._is_word = np.array([t[:1].isalpha() or t[:1] in ("", "\ufffd") for t in tokens])

    def __call__(self, tokens: np.ndarray) -> np.ndarray:
        """Returns the places of the words that follow a full stop."""
        starts = np.flatnonzero(self._is_stop[tokens[:-1]] & self._is_word[tokens[1:]]) + 1
        return starts[np.diff(starts, prepend=0) >= _MIN_SENTENCE_TOKENS]


def _boundary(text: BufferedRange, start: int, reach: int) -> tuple[int, bool]:
    """Returns where the block at `start` really starts, and whether that is inside a document.

    That is after the first blank line within `reach` bytes or, if there is none, at the next line
    break. What remains of a file's last document stays with the block before.
    """
    if not 0 < start < text.size:
        return min(start, text.size), False
    for offset in range(start, start + MAX_TEXT_BYTES + reach, reach):
        window = text.read(offset, reach)
        if offset == start and (blank := _BLANK_LINE.search(window)):
            return offset + blank.end(), False
        if len(window) < reach:
            return text.size, False
        if b"\n" in window or b"\r" in window:
            return offset + next(_LINE_END.finditer(window)).start(), True
    raise InputError(_TOO_LONG)


class Lines(NamedTuple):
    documents: list[list[str]]
    is_continued: bool = False  # The first document began in the block before.
    is_undivided: bool = False  # The block shows no blank line.


class LineBlocks(Blocks[Lines]):
    """Text as documents of lines."""

    def __init__(self, paths: Sequence[str], encoding: str, text_column: str | None) -> None:
        super().__init__(paths, count_byte_ranges(paths))
        self._encoding, self._text_column = encoding, text_column
        self._reach = BLOCK_BYTES // 2  # How far into the next block a document's end is sought.
        self._fields: set[str] = set()  # Of JSON Lines, that a warning has named.
        self._formats: dict[str, corpus.TextFormat] = {}

    def read(self, file: RangeReader, block: int) -> Lines:
        if (path := file.path) not in self._formats:
            head = file.read(0, corpus.START_BYTES)
            self._formats[path] = corpus.text_format(path, head, self._encoding, self._text_column)
        encoding, field = self._formats[path]
        if b"\n".decode(encoding, "replace") != "\n":
            raise InputError(
                f"{path}: {encoding} text can't be read from the middle of a file. "
                f"Save it as UTF-8, for instance with `iconv -f {encoding} -t utf-8`."
            )
        try:
            lines, is_continued = self._lines(file, block * BLOCK_BYTES, encoding)
            if field:
                texts = (
                    corpus.json_text(x, field, path, 1, self._fields) for x in lines if x.strip()
                )
                return Lines([_LINE_BREAK.split(text) for text in texts])
        except (InputError, UnicodeError) as error:
            # A block doesn't know its line numbers. Reading from the top meets the same fault.
            collections.deque(corpus.read_texts(path, encoding, self._text_column, self._fields), 0)
            raise InputError(f"{path}: {error}") from None
        runs = itertools.groupby(lines, lambda line: bool(line.strip()))
        documents = [list(run) for is_text, run in runs if is_text]
        return Lines(documents, is_continued, len(documents) == 1 and (is_continued or block == 0))

    def _lines(self, file: RangeReader, first_byte: int, encoding: str) -> tuple[list[str], bool]:
        """Returns a block's lines, and whether they start inside a document."""
        text = BufferedRange(file, first_byte, BLOCK_BYTES + self._reach)
        start, is_continued = _boundary(text, first_byte, self._reach)
        end, _ = _boundary(text, first_byte + BLOCK_BYTES, self._reach)
        data = text.read(start, end - start)
        if len(data) > MAX_TEXT_BYTES and max(map(len, data.splitlines())) > MAX_TEXT_BYTES:
            raise InputError(_TOO_LONG)
        return _LINE_BREAK.split(data.decode(encoding).removeprefix("\ufeff")), is_continued


class TextBlocks(Blocks[Documents]):
    """Text that is tokenized as it is read."""

    def __init__(self, lines: LineBlocks, tokenizer: BertTokenizer) -> None:
        super().__init__(lines.paths, lines.counts)
        self._lines, self._tokenizer = lines, tokenizer
        self._find_sentences = SentenceFinder(tokenizer.vocabulary)
        self._has_noted_layout = False

    def read(self, file: RangeReader, block: int) -> Documents:
        documents, is_continued, is_undivided = self._lines.read(file, block)
        if not documents:
            return Documents(*np.zeros([3, 0], np.int32))
        # A space stands for each line break, as under BPE a word's first piece holds it.
        ids = self._tokenizer.encode(
            [(" " * bool(n) + x.strip()).rstrip() for xs in documents for n, x in enumerate(xs)]
        )
        tokens, line_bounds = ids.flat_values.numpy(), ids.row_splits.numpy()
        first_lines = np.cumsum([0] + [len(lines) for lines in documents[:-1]])
        line_starts = np.setdiff1d(line_bounds, len(tokens))  # Lines without tokens drop out.
        document_starts = np.setdiff1d(line_bounds[first_lines], len(tokens))
        sentence_starts = np.union1d(line_starts, self._find_sentences(tokens))
        lines = len(line_starts)
        are_paragraphs = lines > 1 and (
            len(sentence_starts) >= _PARAGRAPH_SENTENCES * lines
            or len(tokens) >= PARAGRAPH_TOKENS * lines
        )
        if not (is_undivided and are_paragraphs):
            return Documents(tokens, sentence_starts, document_starts, is_continued)
        if not self._has_noted_layout:
            self._has_noted_layout = True
            logging.info(
                "%s has a paragraph a line and no blank lines, so each line counts as a document. "
                "For longer examples, put a blank line between documents.",
                file.path,
            )
        return Documents(tokens, sentence_starts, line_starts)
