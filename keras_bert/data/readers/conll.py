"""CoNLL columns: a word a line, and a blank line after each sentence."""

import itertools
import operator
import re
from collections.abc import Iterator, Sequence

from absl import logging

from keras_bert.data.tables.formats import unquote
from keras_bert.data.tables.header import HEADER_LINES, TAG_NAMES, WORD_NAMES, fold
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.table import as_text
from keras_bert.data.tags import split_tags
from keras_bert.errors import InputError, at
from keras_bert.io import files
from keras_bert.io.text_files import extension, is_workbook, read_lines, read_sheet

# `# sent_id = 4`, or GermEval's `#` with a source and its date, but not the word `#` and its tags.
COMMENT = re.compile(r"# \S+ = |# new(doc|par)\b|#\t(https?://|.*\[\d{4}[\d-]*\]\s*$)")

# CoNLL-U numbers a contraction `3-4`, before its two words, and an elided word `5.1`.
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")
SENTENCE_ID_NAMES = ("sentence_id", "sent_id", "sentence_#", "sentence_idx", "sentence", "sent")
# Sentences' ids may start again in each of these.
DOCUMENT_ID_NAMES = tuple(
    unit + suffix
    for unit in ("doc", "document", "article", "file", "text", "paragraph", "par")
    for suffix in ("_id", "id", "_idx", "_#", "_name", "name", "")
    if unit + suffix != "text"
)

# A sentence: the number and the cells of each of its lines.
_Block = list[tuple[int, list[str]]]


def _sheet_blocks(path: files.Path, options: TableOptions) -> list[_Block]:
    blocks: list[_Block] = []
    for number, cells in read_sheet(path, options.sheet):
        if not blocks or number > blocks[-1][-1][0] + 1:  # An empty row ends a sentence.
            blocks.append([])
        texts = [as_text(cell, at(path, number), "a cell").strip() for cell in cells]
        blocks[-1].append((number, list(filter(None, texts))))
    if blocks := _without_title(path, blocks, options):
        _check_widths(path, blocks)
    return blocks


def _blocks(path: files.Path, options: TableOptions, tagged: bool) -> list[_Block]:
    """Splits a file into sentences, lines and cells. Between tabs, a word may hold spaces."""
    if is_workbook(path):
        return _sheet_blocks(path, options)
    # Files that were joined with `cat` keep their byte-order marks. One alone is a word.
    lines = [
        re.sub(r"^\ufeff(?![ \t])", "", line).strip(" \t\r\n")
        for _, line in read_lines(path, encoding=options.encoding)
    ]
    has_tabs = any("\t" in line for line in lines)
    all_quoted = all(len(line) > 2 and line[0] == line[-1] == '"' for line in lines if line)
    quoted = (all_quoted or extension(path) == ".tsv") and options.quoting == "spreadsheet"
    comment = re.compile("#") if extension(path) == ".conllu" else COMMENT
    blocks: list[_Block] = [[]]
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("-DOCSTART-"):
            blocks.append([])
        elif blocks[-1] or not comment.match(line):
            separator = "\t" if "\t" in line or (has_tabs and not tagged) else " "
            cells = [cell.strip(" ") for cell in line.split(separator) if cell.strip(" ")]
            blocks[-1].append((number, list(map(unquote, cells)) if quoted else cells))
    blocks = _without_title(path, blocks, options)
    # Between tabs, the first cell is the word whatever follows. With spaces it could be a sentence.
    if blocks and (tagged or not has_tabs):
        _check_widths(path, blocks)
    return blocks


def _without_title(path: files.Path, blocks: list[_Block], options: TableOptions) -> list[_Block]:
    """Drops empty blocks, and what is above a header."""
    head = list(itertools.islice(itertools.chain(*blocks), HEADER_LINES))
    first = next((number for number, cells in head if _header(cells, options)), 0)
    if head and first > head[0][0]:
        logging.warning("%s is the header. The lines above it are not read.", at(path, first))
    return list(filter(None, ([line for line in block if line[0] >= first] for block in blocks)))


def _check_widths(path: files.Path, blocks: Sequence[_Block]) -> None:
    first, expected = blocks[0][0]
    for number, cells in (line for block in blocks for line in block):
        if len(cells) != len(expected):
            raise InputError(
                f"{at(path, number)}: expected {len(expected)} columns, as at line {first}, and "
                f"found {len(cells)}. Write one word a line with its tag last, and a blank line "
                "after each sentence."
            )


def _header(cells: list[str], options: TableOptions) -> list[str]:
    """Returns the columns' names, if that is what a file's first line holds."""
    names = list(map(fold, cells))
    flags = [options.text_column, options.label_column]
    known = {
        *WORD_NAMES,
        *TAG_NAMES,
        *(fold(flag) for flag in flags if flag and not flag.isdecimal()),
    }
    return names if len(known.intersection(names)) >= 2 else []


def _without_headers(blocks: Sequence[_Block], header: list[str]) -> list[_Block]:
    """Drops the header wherever joined files have left it. It ends a sentence, as a file does."""
    runs = (
        run
        for block in blocks
        for run in itertools.groupby(block, lambda line: list(map(fold, line[1])) == header)
    )
    return [list(lines) for is_header, lines in runs if not is_header]


def _index(
    path: files.Path,
    flag: str,
    value: str | None,
    usual: Sequence[str],
    header: list[str],
    width: int,
) -> int | None:
    """Returns the column that a flag gives by name or number from 1, or that has a usual name."""
    for name in [fold(value)] if value else usual:
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns called {name!r}. Rename one.")
        if name in header:
            return header.index(name)
    if value and not (value.isdecimal() and 1 <= int(value) <= width):
        raise InputError(f"{path} has no column {value!r}. Give --{flag} a number, 1 to {width}.")
    return int(value) - 1 if value else None


def _column(blocks: Sequence[_Block], index: int) -> list[str]:
    return [cells[index] for block in blocks for _, cells in block]


def _numbers_words(blocks: Sequence[_Block], width: int) -> bool:
    cells = _column(blocks, 0)
    return width > 2 and 2 * sum(map(str.isdecimal, cells)) > len(cells)


def _sentence_id_column(blocks: Sequence[_Block], header: list[str], width: int) -> int | None:
    """Finds it by its name, or else as a first column in which each value has one run of lines."""
    if names := [name for name in SENTENCE_ID_NAMES if name in header]:
        return header.index(names[0])
    cells = _column(blocks, 0)
    runs = [value for value, _ in itertools.groupby(cells)]
    return 0 if width > 2 and 0 < len(runs) == len(set(runs)) <= len(cells) / 2 else None


def _marks_entities(tags: set[str]) -> bool:
    return all(kind != tag for tag, (_, kind) in zip(tags, split_tags(tags), strict=True))


def _last_column(path: files.Path, blocks: Sequence[_Block], width: int, word: int) -> int:
    """Returns where tags are by custom, with a warning if entity tags are only elsewhere."""
    columns = [set(_column(blocks, index)) for index in range(width)]
    spans = list(map(_marks_entities, columns))
    if spans[word] and len(columns[word]) > 1 and not spans[-1]:
        raise InputError(
            f"{path}: column {word + 1} seems to hold tags, not words. Say which columns to read, "
            f"as in --text_column={width} --label_column={word + 1}."
        )
    if any(spans) and not spans[-1]:
        message = "%s: the last column is read as tags. For column %d, pass --label_column=%d."
        logging.warning(message, path, spans.index(True) + 1, spans.index(True) + 1)
    return width - 1


def has_entities(tags: set[str]) -> bool:
    """Whether most of a column's values are `O` or have a prefix such as `B-`."""
    meanings = zip(tags, split_tags(tags), strict=True)
    positions = [position for tag, (position, kind) in meanings if kind != tag and position != "S"]
    return 2 * len(positions) >= len(tags) and bool({"B", "I"} & set(positions))


def read_columns(
    path: files.Path, options: TableOptions, tagged: bool
) -> Iterator[tuple[tuple[str, ...], tuple[str, ...] | None, int]]:
    """Yields each sentence's words, its tags if `tagged`, and its first line."""
    if not (blocks := _blocks(path, options, tagged)):
        return
    first, cells = blocks[0][0]
    width, header = len(cells), _header(cells, options)
    if header and not (blocks := _without_headers(blocks, header)):
        return
    word = _index(path, "text_column", options.text_column, WORD_NAMES, header, width)
    if word is not None:
        _check_widths(path, [[(first, cells)], *blocks])
    sentence_id = _sentence_id_column(blocks, header, width)
    is_numbered = _numbers_words(blocks, width)
    if word is None and (is_numbered or sentence_id == 0):
        _check_widths(path, blocks)
        likely = (x + 1 for x in range(2, width) if has_entities(set(_column(blocks, x))))
        raise InputError(
            f"{path}: the first column numbers the words or the sentences. Say which columns to "
            f"read, as in --text_column=2 --label_column={next(likely, min(width, 4))}."
        )
    word, tag = word or 0, None
    if tagged:
        if width == 1:
            raise InputError(f"{at(path, first)}: the word has no tag. Add one after a tab.")
        tag = _index(path, "label_column", options.label_column, TAG_NAMES, header, width)
        tag = _last_column(path, blocks, width, word) if tag is None else tag
        if tag == word:
            raise InputError(
                f"{path}: column {tag + 1} can't hold both words and tags. Give --text_column and "
                "--label_column a column each."
            )
    if sentence_id is not None and sentence_id not in (word, tag):
        documents = {index for index, name in enumerate(header) if name in DOCUMENT_ID_NAMES}
        ids = operator.itemgetter(sentence_id, *documents - {word, tag})
        runs = (itertools.groupby(block, lambda line: ids(line[1])) for block in blocks)
        blocks = [list(lines) for run in runs for _, lines in run]
    elif is_numbered and word:
        blocks = [[x for x in block if not _NOT_A_WORD.fullmatch(x[1][0])] for block in blocks]
    for block in filter(None, blocks):
        tags = None if tag is None else tuple(_column([block], tag))
        yield tuple(_column([block], word)), tags, block[0][0]
