"""Whether a tagger's file has a word on each line, a sentence in each row, or plain texts."""

import collections
import itertools
import re
from collections.abc import Iterable
from typing import Literal

from keras_bert.data.readers.conll import COMMENT, has_entities
from keras_bert.data.tables.header import SAMPLE_LINES, WORD_NAMES, fold
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.data.tables.table import is_table
from keras_bert.errors import InputError, at
from keras_bert.io.text_files import extension, is_workbook, read_lines, read_sheet
from keras_bert.lite.tags import UNSPACED_PATTERN

Layout = Literal["columns", "table", "lines"]

_SAMPLE_LINES = 500
# How a list of words or of spans starts in a cell.
_LIST = re.compile(r"""\s*(\w*\()?[\[(]\s*([\[(]\s*\d+,|(\{\s*|np\.str_\()?['"].+['"])""")
_TAG = re.compile(r"[A-Z][^a-z]*|[BIESLU]-.+|[\W\d_]+")
_SENTENCE_END = re.compile(r"\w[.!?\u3002\uff01\uff1f]+\W*$")
# Few words of Chinese, Japanese or Thai are longer, and few sentences are shorter.
_LONGEST_UNSPACED_WORD = 7


def _most(flags: Iterable[object]) -> bool:
    votes = list(map(bool, flags))
    return 2 * sum(votes) > len(votes)


def _is_text(cell: str) -> bool:
    """Whether a cell is more than a word or a name."""
    is_sentence = len(cell) > _LONGEST_UNSPACED_WORD or _SENTENCE_END.search(cell)
    return len(cell.split()) > 2 or bool(is_sentence and re.search(UNSPACED_PATTERN, cell))


def _first_lines(path: str, options: TableOptions) -> dict[int, str]:
    """Returns the first lines that aren't blank or comments. A sheet's cells get tabs between."""
    if is_workbook(path):
        lines = ((number, "\t".join(cells)) for number, cells in read_sheet(path, options.sheet))
    else:
        lines = (line for line in read_lines(path, encoding=options.encoding))
    kept = ((number, line) for number, line in lines if line.strip() and not COMMENT.match(line))
    return dict(itertools.islice(kept, _SAMPLE_LINES))


def has_a_sentence_a_row(path: Source, options: TableOptions) -> bool:
    """Sheets and TSV files may hold CoNLL's columns instead."""
    if not (is_workbook(path) or extension(path) == ".tsv"):
        return is_table(path)
    lines = itertools.islice(_first_lines(str(path), options).values(), SAMPLE_LINES)
    return any(_LIST.match(cell.lstrip('"')) for line in lines for cell in line.split("\t"))


def looks_like_columns(path: str, options: TableOptions) -> bool:
    """Whether a file's first lines have a word each, and entities' tags or sentences' ends."""
    if extension(path).startswith((".conll", ".iob", ".bio")):
        return True
    lines = {number: line.split() for number, line in _first_lines(path, options).items()}
    widths = collections.Counter(map(len, lines.values()))
    if not max(widths.values(), default=0) > 0.9 * len(lines) > 2 * widths[1]:
        return False
    sentences = sum(number + 1 not in lines for number in lines)
    columns = itertools.zip_longest(*lines.values(), fillvalue="O")
    tags = ({cell.strip('"') for cell in column} for column in columns)
    return 2 < sentences < len(lines) / 2 or any(map(has_entities, tags))


def layout_of(path: str, options: TableOptions) -> Layout:
    """Tells CoNLL columns from a table of texts, and from plain text with a text on each line."""
    rows = {n: line.strip().split("\t") for n, line in _first_lines(path, options).items()}
    if not rows or looks_like_columns(path, options):
        return "columns"
    first, head = next(iter(rows.items()))
    has_cells = is_workbook(path) or extension(path) == ".tsv"
    if has_cells or _most(len(cells) > 1 for cells in rows.values()):
        below = list(rows.values())[1:] or [head]
        has_texts = _most(any(map(_is_text, cells)) for cells in below)
        has_texts |= list(map(fold, head)) == ["text"]
        return "table" if has_texts and set(WORD_NAMES).isdisjoint(map(fold, head)) else "columns"

    lines = [" ".join(cells).split() for cells in rows.values()]
    if options.text_column or lines[0][0] == "-DOCSTART-":
        return "columns"
    if _most(len(words) == 1 for words in lines):
        return "lines" if _most(_is_text(words[0]) for words in lines) else "columns"
    if _most(len(words) > 1 and all(map(_TAG.fullmatch, words[1:])) for words in lines):
        return "columns"
    is_even = len(lines) > 1 and len(set(map(len, lines))) == 1
    if not is_even or _most(_SENTENCE_END.search(words[-1]) for words in lines):
        return "lines"
    has_header = len(lines[0]) < 4 and fold(lines[0][0]) in WORD_NAMES
    if has_header or 1 < sum(number + 1 not in rows for number in rows) < len(rows):
        return "columns"  # Blank lines end its sentences.
    raise InputError(
        f"{at(path, first)}: every line has {len(lines[0])} words, so it may be a text, or one "
        "word with its tags. For words, pass --text_column=1. For texts, put a line `text` above "
        "them and name the file .tsv."
    )
