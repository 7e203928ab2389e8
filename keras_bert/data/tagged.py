"""Sentences with a tag for each word: CoNLL columns, or a table with lists of words and tags."""

import dataclasses
import logging
import re
from collections.abc import Iterator

from keras_bert import files
from keras_bert.data.delimited import fold
from keras_bert.data.labels import read_list
from keras_bert.data.tables import Row, extension, is_table, read_table
from keras_bert.errors import InputError, at
from keras_bert.metrics.entities import entities
from keras_bert.options import TableOptions
from keras_bert.text_files import read_lines

logger = logging.getLogger(__name__)

WORD_NAMES = ("tokens", "words", "token", "word")
TAG_NAMES = ("tags", "ner_tags", "labels", "tag", "label", "ner")

# `# sent_id = 4`, but not the word `#` and its tags.
_COMMENT = re.compile(r"# \S+ = ")

# A line's number and its cells.
_Line = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True)
class Sentence:
    words: tuple[str, ...]
    tags: tuple[str, ...] | None
    line: int
    id: str | None = None


def _items(row: Row, column: str) -> tuple[str, ...]:
    if (items := read_list(row, column)) is None:
        raise InputError(
            f'{row.place}: {column!r} is not a list such as ["Ada", "wrote"]. Give a sentence a '
            "row, or save a word a line, with tabs, as a .conll file."
        )
    return tuple(items)


def _from_table(path: files.Path, options: TableOptions, tagged: bool) -> Iterator[Sentence]:
    table = read_table(path, options, [options.text_column] if options.text_column else WORD_NAMES)
    word_column = table.require("text_column", options.text_column, WORD_NAMES)
    tag_column = table.require("label_column", options.label_column, TAG_NAMES) if tagged else None
    id_column = table.column("id_column", options.id_column)
    for row in table.rows:
        words = _items(row, word_column)
        tags = tuple(tag.strip() for tag in _items(row, tag_column)) if tag_column else None
        if tags is not None and not len(words) == len(tags) == sum(map(bool, tags)):
            raise InputError(
                f"{row.place}: {len(words)} words have {sum(map(bool, tags))} tags. Give each "
                "word one tag."
            )
        yield Sentence(words, tags, row.line, row.text(id_column) if id_column else None)


def _blocks(path: files.Path, encoding: str, tagged: bool) -> list[list[_Line]]:
    """Splits CoNLL columns into sentences, lines and cells. With tabs, a word may hold spaces."""
    lines = [
        (number, line.strip(" \t\r\n")) for number, line in read_lines(path, encoding=encoding)
    ]
    has_tabs = any("\t" in line for _, line in lines)
    blocks: list[list[_Line]] = [[]]
    for number, line in lines:
        if not line or line.startswith("-DOCSTART-"):
            blocks.append([])
        elif blocks[-1] or not _COMMENT.match(line):
            if has_tabs and ("\t" in line or not tagged):
                cells = [cell.strip(" ") for cell in line.split("\t")]
            else:
                cells = line.split(" ")
            blocks[-1].append((number, list(filter(None, cells))))
    blocks = list(filter(None, blocks))
    if blocks and (tagged or not has_tabs):
        _check_widths(path, [line for block in blocks for line in block])
    return blocks


def _check_widths(path: files.Path, lines: list[_Line]) -> None:
    first, width = lines[0][0], len(lines[0][1])
    for number, cells in lines:
        if len(cells) != width:
            raise InputError(
                f"{at(path, number)}: {len(cells)} columns, where line {first} has {width}. Write "
                "one word a line with its tag last, and a blank line after each sentence."
            )


def _index(path: files.Path, flag: str, given: str, header: list[str], width: int) -> int:
    """Returns the column that a flag gives by name, or by number from 1."""
    if fold(given) in header:
        return header.index(fold(given))
    if not (given.isdecimal() and 1 <= int(given) <= width):
        raise InputError(f"{path} has no column {given!r}. Give --{flag} a number, 1 to {width}.")
    return int(given) - 1


def _from_columns(path: files.Path, options: TableOptions, tagged: bool) -> Iterator[Sentence]:
    if not (blocks := _blocks(path, options.encoding, tagged)):
        return
    first, cells = blocks[0][0]
    width, header = len(cells), list(map(fold, cells))
    words = [name for name in header if name in (*WORD_NAMES, fold(options.text_column or ""))]
    tags = [name for name in header if name in (*TAG_NAMES, fold(options.label_column or ""))]
    if words and tags and not words[0].isdecimal():
        blocks = list(filter(None, [blocks[0][1:], *blocks[1:]]))
    else:
        words, tags, header = ["1"], [str(width)], []
        starts = [[cells[0] for _, cells in block[:2]] for block in blocks if len(block) > 1]
        if (
            width > 2
            and not options.text_column
            and starts
            and starts == [["1", "2"]] * len(starts)
        ):
            raise InputError(
                f"{at(path, first)}: the first column numbers the words. Say which columns to "
                "read, as in --text_column=2 --label_column=4."
            )
    if tagged and width == 1:
        raise InputError(f"{at(path, first)}: the word has no tag. Add one after a tab or a space.")
    word = _index(path, "text_column", options.text_column or words[0], header, width)
    tag = (
        _index(path, "label_column", options.label_column or tags[-1], header, width)
        if tagged
        else 0
    )
    for block in blocks:
        if word:
            _check_widths(path, block)
        tagging = tuple(cells[tag] for _, cells in block) if tagged else None
        yield Sentence(tuple(cells[word] for _, cells in block), tagging, block[0][0])


def _note_tags(path: files.Path, sentences: list[Sentence]) -> None:
    tagged = [(sentence.line, sentence.tags) for sentence in sentences if sentence.tags]
    if all(tag.isdecimal() for _, tags in tagged for tag in tags):
        logger.warning(
            "%s: tags are numbers, so each word is scored alone. Use names: B-PER.", path
        )
    unopened = [
        line for line, tags in tagged for span in entities(tags) if tags[span.start][:2] == "I-"
    ]
    if unopened:
        logger.warning(
            "%s: %d entities start with an I- tag, the first in the sentence at line %d. They are "
            "read as in IOB1, where that starts an entity.",
            *(path, len(unopened), unopened[0]),
        )


def read_sentences(path: files.Path, options: TableOptions, *, tagged: bool) -> list[Sentence]:
    """Reads sentences. With `tagged=False`, the file needs no tags and any it has are not read."""
    read = _from_table if is_table(path) and extension(path) != ".tsv" else _from_columns
    if not (sentences := list(read(path, options, tagged))):
        raise InputError(f"{path} has no sentences. Check that it is the right file.")
    if tagged:
        _note_tags(path, sentences)
    return sentences
