"""Sentences with a tag for each word: CoNLL columns, lists of words and tags, or spans."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from absl import logging

from keras_bert.data.readers.conll import DOCUMENT_ID_NAMES, SENTENCE_ID_NAMES, read_columns
from keras_bert.data.readers.layouts import has_a_sentence_a_row, layout_of
from keras_bert.data.readers.spans import SPAN_TEXT_NAMES, read_spans
from keras_bert.data.readers.texts import iter_texts
from keras_bert.data.tables import spellings
from keras_bert.data.tables.header import TAG_NAMES, WORD_NAMES
from keras_bert.data.tables.sources import Source, TableOptions, as_source, parts
from keras_bert.data.tables.table import Row, Table, parse_list, read_table
from keras_bert.data.tags import Sentence, spans, split_tags
from keras_bert.errors import InputError


def _items(row: Row, column: str) -> tuple[str, ...]:
    if (items := row.items(column)) is None:
        raise InputError(
            f'{row.place}: {column!r} is not a list such as ["Ada", "wrote"]. Give a sentence a '
            "row, or give a word a row and add a column 'sentence_id'."
        )
    return tuple(items)


def _cell(table: Table, row: Row, flag: str | None, usual: Sequence[str]) -> object:
    """Returns a row's cell in the flag's column, or in a usual one. A list there is preferred."""
    columns = filter(None, (table.find(x, is_given=True) for x in ([flag] if flag else usual)))
    cells = [row.cells.get(column) for column in columns]
    parsed = (parse_list(cell) if isinstance(cell, str) else cell for cell in cells)
    return next((x for x in parsed if isinstance(x, list)), cells[0] if cells else None)


def _sentence_id_column(table: Table, first: Row, options: TableOptions) -> str | None:
    """Returns the column that groups the rows of a table with a word a row."""
    word = _cell(table, first, options.text_column, WORD_NAMES)
    if not any(map(table.find, WORD_NAMES)) or not isinstance(word, str) or " " in word.strip():
        return None
    column = next(filter(None, map(table.find, SENTENCE_ID_NAMES)), None)
    # A `sentence` column beside a `word` may instead be that word's context.
    return None if column and len(str(first.cells.get(column)).split()) > 2 else column


def has_words(table: Table, first: Row, options: TableOptions, tagged: bool) -> bool:
    """Whether a table has words, in lists or one a row, and tags for them if they are needed."""
    cells = [_cell(table, first, options.text_column, WORD_NAMES)]
    cells += [_cell(table, first, options.label_column, TAG_NAMES)] if tagged else []
    if _sentence_id_column(table, first, options):
        return None not in cells
    return all(
        isinstance(x, list) and not any(isinstance(y, dict | list) for y in x) for x in cells
    )


def _grouped(rows: Iterable[Row], id_columns: Sequence[str]) -> list[list[Row]]:
    """Starts a sentence wherever one of the ids changes. An empty cell repeats the id above it."""
    groups: list[list[Row]] = []
    above = [""] * len(id_columns)
    for row in rows:
        ids = [row.text(column) or last for column, last in zip(id_columns, above, strict=True)]
        if not groups or ids != above:
            groups.append([])
        groups[-1].append(row)
        above = ids
    return groups


def _from_table(source: Source | Table, options: TableOptions, tagged: bool) -> Iterator[Sentence]:
    head, table = read_table(source, options, (*WORD_NAMES, *SPAN_TEXT_NAMES)).peek(1)
    if not head:
        return
    [first] = head
    has_texts = options.text_column or any(map(table.find, (*SPAN_TEXT_NAMES, "entities")))
    if has_texts and not has_words(table, first, options, tagged):
        yield from read_spans(table, options, tagged)
        return
    word_column = table.require("text_column", options.text_column, WORD_NAMES)
    tag_column = table.require("label_column", options.label_column, TAG_NAMES) if tagged else None
    id_column = table.column("id_column", options.id_column)
    group_column = _sentence_id_column(table, first, options)
    documents = filter(None, map(table.find, DOCUMENT_ID_NAMES))
    group_columns = [group_column, *documents] if group_column else []

    def items(rows: list[Row], column: str) -> tuple[str, ...]:
        return tuple(x.text(column) for x in rows) if group_column else _items(rows[0], column)

    used = (word_column, tag_column, id_column, *group_columns)
    remaining = table.rows_using(*used, *([] if tagged else [options.label_column, *TAG_NAMES]))
    for rows in _grouped(remaining, group_columns) if group_column else ([x] for x in remaining):
        row, words = rows[0], items(rows, word_column)
        tags = tuple(tag.strip() for tag in items(rows, tag_column)) if tag_column else None
        if tags is not None and not len(words) == len(tags) == sum(map(bool, tags)):
            raise InputError(
                f"{row.place}: {len(words)} words have {sum(map(bool, tags))} tags. Give each "
                "word one tag."
            )
        name = row.text(id_column) if id_column else None
        yield Sentence(words, tags, row.line, name, row.path, sheet_row=row.sheet_row)


def _first_places(sentences: Sequence[Sentence]) -> dict[str, str]:
    """Returns each tag, in the order of first use, with the place of that sentence."""
    firsts: dict[str, Sentence] = {}
    for sentence in sentences:
        for tag in sentence.tags or ():
            firsts.setdefault(tag, sentence)
    return {tag: sentence.place for tag, sentence in firsts.items()}


def _meanings(tags: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Returns each tag's position in its span and its type: `B-PER` and `B_PER` mean the same."""
    plain = {tag: spellings.meaning(tag) for tag in tags}
    return dict(zip(plain, split_tags(plain.values()), strict=True))


def _check_types(places: Mapping[str, str]) -> None:
    """Refuses types of entity that look alike. Plain tags such as `N` and `n` may both be meant."""
    types = {
        kind: places[tag]
        for tag, (_, kind) in reversed(_meanings(places).items())
        if kind != spellings.meaning(tag)
    }
    for kind, other in spellings.twins(reversed(types), spellings.look):
        raise InputError(
            f"{types[kind]}: the type {kind[:40]!r} looks like {other[:40]!r}. Spell them alike, "
            "or give one another name."
        )


def _warn_of_odd_tags(path: Source, sentences: Sequence[Sentence]) -> None:
    places = _first_places(sentences)
    meanings = _meanings(places)
    if all(spellings.meaning(tag).isdecimal() for tag in places):
        logging.warning("%s: tags that are numbers mark no spans. Use names such as B-PER.", path)
    plain = [tag for tag, (_, kind) in meanings.items() if kind == tag]
    has_prefixes = any(x in "BI" for tag, (x, _) in meanings.items() if tag not in plain)
    if plain and has_prefixes:
        message = "%s: the tag %r, in this sentence, has no prefix such as B- or I-."
        logging.warning(message, places[plain[0]], plain[0][:40])
    spellings.warn_of_twins({tag: places[tag] for tag in plain})
    unopened = []
    for sentence in sentences:
        tags = [meanings[tag] for tag in sentence.tags or ()]
        unopened += [sentence.place for span in spans(tags) if tags[span.start][0] == "I"]
    if unopened and has_prefixes:
        message = "%d entities start with I-, as in IOB1; the first in the sentence at %s."
        logging.warning(message, len(unopened), unopened[0])


def _respelled(sentences: Sequence[Sentence], spelling: Mapping[str, str]) -> list[Sentence]:
    return [
        dataclasses.replace(sentence, tags=tuple(spelling[tag] for tag in sentence.tags or ()))
        for sentence in sentences
    ]


def _with_one_spelling(sentences: Sequence[Sentence]) -> list[Sentence]:
    places = _first_places(sentences)
    _check_types(places)
    uses = Counter(tag for sentence in sentences for tag in sentence.tags or ())
    spelling = spellings.merged(places, _meanings(places).__getitem__, lambda tag: -uses[tag])
    return _respelled(sentences, spelling)


def with_model_tags(sentences: Sequence[Sentence], labels: Sequence[str]) -> list[Sentence]:
    """Spells tags as a model does: `PER-B` as `B-PER`. Refuses one that only looks like its."""
    places = _first_places(sentences)
    meanings, known = _meanings(places), _meanings(labels)
    label_of = {meaning: label for label, meaning in known.items()}
    types = {kind for _, kind in known.values()}
    for tag, (_, kind) in meanings.items():
        if kind not in types and (twin := spellings.twin_among(kind, sorted(types))):
            raise InputError(
                f"{places[tag]}: the model has no {kind[:40]!r}, as in the tag {tag[:40]!r}. If it "
                f"means {twin!r}, spell it so."
            )
    spelling = {tag: tag if tag in known else label_of.get(meanings[tag], tag) for tag in places}
    return _respelled(sentences, spelling)


def _read_one(source: Source | Table, options: TableOptions, tagged: bool) -> list[Sentence]:
    path = source.path if isinstance(source, Table) else source
    if isinstance(source, Table) or has_a_sentence_a_row(path, options):
        layout = "table"
    else:
        layout = "columns" if tagged else layout_of(str(path), options)
    if layout == "table":
        sentences = list(_from_table(source, options, tagged))
    elif layout == "lines":
        sentences = [
            Sentence(tuple(x.text.split()), None, x.line, source=path, original=x.text)
            for x in iter_texts(path, options)
        ]
    else:
        sentences = [Sentence(*x, source=path) for x in read_columns(str(path), options, tagged)]
    if not sentences:
        raise InputError(f"{path} has no sentences. Check that it is the right file.")
    return sentences


def read_sentences(
    source: Source | Table, options: TableOptions, *, tagged: bool
) -> list[Sentence]:
    """Reads sentences. With `tagged=False`, the file needs no tags and any it has are not read."""
    name = source.path if isinstance(source, Table) else as_source(source)
    sources = [source] if isinstance(source, Table) else parts(name)
    sentences = [one for part in sources for one in _read_one(part, options, tagged)]
    if tagged:
        sentences = _with_one_spelling(sentences)
        _warn_of_odd_tags(name, sentences)
    return sentences
