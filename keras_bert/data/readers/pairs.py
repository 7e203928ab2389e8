"""What semantic search learns from and is scored on.

That is a table of pairs, triplets or scored pairs, or a folder in BEIR's layout (Thakur et al.
2021), which has corpus.jsonl, queries.jsonl and relevance judgements in qrels/SPLIT.tsv.
"""

import dataclasses
import math
import os
import re
from collections.abc import Iterator, Sequence

from absl import logging

from keras_bert.data.collection import Collection, as_printed
from keras_bert.data.readers.texts import Example, has_column, iter_texts, read_labelled
from keras_bert.data.tables.header import CLASS_NAMES, NUMBER_NAMES, PAIR_NAMES, fold
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.data.tables.table import (
    Joined,
    Row,
    Table,
    as_text,
    is_table,
    parse_list,
    read_table,
)
from keras_bert.errors import InputError
from keras_bert.io import files

# Texts that go together, or pairs whose label says how alike they are.
Pairs = Collection | list[Example]

_QUERY_NAMES = ("query", "question", "anchor")
_POSITIVE_NAMES = ("positive", "pos", "positives", "answer", "passage", "document", "response")
_NEGATIVE_NAME = re.compile(r"(hard_)?neg(atives?)?_?\d*")
_QRELS_COLUMNS = ("query-id", "corpus-id", "score")


def read_pairs(
    source: Source, options: TableOptions, *, split: str = "test", negatives: str | None = None
) -> Pairs:
    """A BEIR folder stands for its `split`. `negatives` names a table's columns, with commas."""
    if path := judgements_of(source, split, *["dev"] * (split == "test")):
        return read_beir(path, options.encoding)
    table = read_table(source, options, (*_QUERY_NAMES, *(first for first, _ in PAIR_NAMES)))
    query, positive = _text_columns(table, options)
    if negatives:
        others = [table.require("negative_columns", x.strip(), ()) for x in negatives.split(",")]
    else:
        others = [column for column in table.columns if _NEGATIVE_NAME.fullmatch(fold(column))]
    usual_scores = () if others or options.label_column == "" else NUMBER_NAMES
    if score := table.column("label_column", options.label_column, usual_scores):
        logging.info("%s: %r says how alike %r and %r are.", table.path, score, query, positive)
        named = dataclasses.replace(
            options, text_column=query, text_pair_column=positive, label_column=score
        )
        pairs = read_labelled(table, named, problem_type="regression", pair=True)
        if not options.label_column and fold(score) in CLASS_NAMES:
            _check_not_classes(pairs, score, is_nli=fold(query) == "premise")
        return pairs
    return _collection(table, query, positive, others)


def _check_not_classes(pairs: Sequence[Example], column: str, is_nli: bool) -> None:
    """In natural language inference (NLI) data, 0 is usually entailment: the most alike."""
    labels = {pair.label for pair in pairs}
    if not all(isinstance(label, float) and label.is_integer() for label in labels):
        return
    message = (
        f"{pairs[0].source}: {column!r} holds whole numbers, which may be classes. If a higher one "
        f"means more alike, pass --label_column={column}. If not, keep only the pairs that go "
        "together, such as entailments, and pass --label_column=''."
    )
    if is_nli:
        raise InputError(message)
    if len(labels) > 2:
        logging.warning("%s", message)


def _text_columns(table: Table, options: TableOptions) -> tuple[str, str]:
    pairs = (names for names in PAIR_NAMES if all(map(table.find, names)))
    first, second = next(pairs, (None, None))

    def column(flag: str, name: str | None, usual: Sequence[str]) -> str:
        return table.text_column(name, flag) if name else table.require(flag, None, usual)

    return (
        column("text_column", options.text_column, [first] if first else _QUERY_NAMES),
        column(
            "text_pair_column", options.text_pair_column, [second] if second else _POSITIVE_NAMES
        ),
    )


def _cell(row: Row, column: str) -> object:
    """Parses a printed list of texts. A text may look like one of numbers, as `[12]` does."""
    if not isinstance(cell := row.value(column), str):
        return cell
    items = parse_list(cell, ordered=cell[:1] != "{")
    return items if items == [] or any(isinstance(x, str | None) for x in items or ()) else cell


def _texts(row: Row, *columns: str) -> list[str]:
    """A cell holds a text or a list of texts. Blank ones are left out."""
    texts = []
    for column in columns:
        if isinstance(column, Joined) and any(
            isinstance(_cell(row, x), list) for x in column.parts
        ):
            raise InputError(f"{row.place}: a list can't be joined. Give each text its own row.")
        cell = row.text(column) if isinstance(column, Joined) else _cell(row, column)
        items = cell if isinstance(cell, list) else [cell]
        texts += [as_text(item, row.place, repr(column)) for item in items]
    return [text for text in texts if text.strip()]


def _collection(table: Table, query: str, positive: str, negatives: list[str]) -> Collection:
    """Each text is its own id, so a query shares an id only with a document of the same text."""
    rows: list[tuple[str, ...]] = []
    grades: dict[str, dict[str, float]] = {}
    blank, firsts = [], dict[str, str]()

    def first_copies(texts: list[str]) -> list[str]:
        return [firsts.setdefault(as_printed(text), text) for text in texts]

    fix = (
        f"Every {positive!r} is taken to go with its {query!r}. Name a column of scores with "
        "--label_column."
    )
    for row in table.rows_using(query, positive, *negatives, fix=fix):
        text, *answers = first_copies([row.text(query), *_texts(row, positive)])
        if not (text.strip() and answers):
            blank.append(row.place)
            continue
        grades.setdefault(text, {}).update(dict.fromkeys(answers, 1.0))
        rows += [(text, answer, *first_copies(_texts(row, *negatives))) for answer in answers]
    if not rows:
        raise InputError(f"{table.path} has no row with both {query!r} and {positive!r}. Add some.")
    if blank:
        message = "%d rows lack their %r or their %r; the first is %s. They are left out."
        logging.warning(message, len(blank), query, positive, blank[0])
    documents = {text: text for row in rows for text in row[1:]}
    pairs = Collection(str(table.path), {text: text for text in grades}, documents, grades, rows)
    own = [(text[:40], pairs.source) for text in grades if pairs.holds_itself(text)]
    _warn(own, "queries are also among the documents", "None is its own result")
    return pairs


def read_corpus(source: Source, options: TableOptions) -> list[str]:
    """Reads more documents: by the positives' columns or BEIR's, if the file has those."""
    layout = TableOptions(encoding=options.encoding)
    for names in filter(None, [options.text_pair_column, "title,text"]):
        if is_table(source) and all(has_column(source, layout, x) for x in names.split(",")):
            layout = dataclasses.replace(layout, text_column=names)
            break
    try:
        return [row.text for row in iter_texts(source, layout, pair=False)]
    except InputError as error:
        note = "Call the documents' column `text`, or as --text_pair_column does."
        problem, asks_for_flag, _ = str(error).partition("Name the one to use with")
        raise InputError(problem + note if asks_for_flag else error) from None


def _existing(folder: files.Path, *names: str) -> str | None:
    paths = (files.join(folder, name + ending) for name in names for ending in ("", ".gz"))
    return next(filter(files.exists, paths), None)


def find_split(folder: files.Path, *splits: str) -> str | None:
    """Returns the judgements of the first of these splits that the folder has."""
    return _existing(folder, *(f"qrels/{split}.tsv" for split in splits))


def judgements_of(source: Source, *splits: str) -> str | None:
    """Returns the file that a folder, or a file in its `qrels`, stands for; None for a table."""
    if not isinstance(source, str | os.PathLike):
        return None
    if not files.is_folder(source):
        return str(source) if os.path.basename(os.path.dirname(source)) == "qrels" else None
    if (path := find_split(source, *splits)) is None:
        raise InputError(
            f"{source} is a folder with no qrels/{splits[0]}.tsv. Name a table, a folder in BEIR's "
            "layout, or a file in its qrels."
        )
    return path


def _read_texts(folder: str, name: str, options: TableOptions) -> dict[str, str]:
    texts: dict[str, str] = {}
    table = read_table(_existing(folder, name) or files.join(folder, name), options)
    for row in table.rows_using("_id", "title", "text", "metadata"):
        title = row.text("title") if "title" in row.cells else ""
        text = f"{title} {row.text('text')}".strip()
        if texts.setdefault(row.text("_id"), text) != text:
            raise InputError(f"{row.place}: another text has the _id {row.text('_id')!r} too.")
    return texts


def beir_texts(folder: str, options: TableOptions) -> Iterator[str]:
    """Yields every query and document of a BEIR folder, whichever split judges it."""
    for name in ("queries.jsonl", "corpus.jsonl"):
        yield from _read_texts(folder, name, options).values()


def _read_judgements(path: str, options: TableOptions) -> list[tuple[str, str, float, str]]:
    """Returns each line's query, document, grade and place."""
    table = read_table(path, options, _QRELS_COLUMNS)
    query, document, score = columns = [str(table.find(name) or "") for name in _QRELS_COLUMNS]
    if not all(columns):
        raise InputError(f"{path} must start with the header {', '.join(_QRELS_COLUMNS)}. Add it.")
    return [
        (row.text(query).strip(), row.text(document).strip(), _grade(row, score), row.place)
        for row in table.rows
    ]


def _grade(row: Row, column: str) -> float:
    try:
        if math.isfinite(grade := float(row.text(column))):
            return grade
    except ValueError:
        pass
    raise InputError(f"{row.place}: the score {row.text(column)!r:.40} is no number. Mend it.")


def _warn(faults: Sequence[tuple[str, str]], what: str, outcome: str) -> None:
    if faults:
        logging.warning(
            "%d %s; the first is %r, in %s. %s.", len(faults), what, *faults[0], outcome
        )


def read_beir(path: str, encoding: str = "utf-8") -> Collection:
    """Reads a file of judgements, with the queries and the corpus in the folder above it."""
    folder, options = os.path.dirname(os.path.dirname(path)), TableOptions(encoding=encoding)
    lines = _read_judgements(path, options)
    queries = _read_texts(folder, "queries.jsonl", options)
    documents = _read_texts(folder, "corpus.jsonl", options)
    lost = [(query, place) for query, _, _, place in lines if query not in queries]
    _warn(lost, "judgements name a query that queries.jsonl lacks", "They are left out")
    lost = [(document, place) for _, document, _, place in lines if document not in documents]
    _warn(lost, "judgements name a document that corpus.jsonl lacks", "No search will find those")

    judged: dict[str, dict[str, float]] = {}
    places: dict[str, str] = {}
    for query, document, grade, place in lines:
        places.setdefault(query, place)
        if judged.setdefault(query, {}).setdefault(document, grade) != grade:
            raise InputError(f"{place}: this pair has another score above. Keep one of the two.")
    relevant = {q: {d: x for d, x in judged[q].items() if x > 0} for q in judged if q in queries}
    unanswered = [(query, places[query]) for query in relevant if not relevant[query]]
    if files.glob(files.join(folder, "qrels", "*.tsv*")) == [path]:  # Or else of another split.
        unanswered += [(query, "queries.jsonl") for query in queries if query not in judged]
    _warn(unanswered, "queries have no relevant document", "They are left out")

    grades = {query: graded for query, graded in relevant.items() if graded}
    rows: list[tuple[str, ...]] = [(q, d) for q in grades for d in grades[q] if d in documents]
    if not rows:
        raise InputError(f"{path} joins no query to a relevant document. Check its ids and scores.")
    return Collection(path, {query: queries[query] for query in grades}, documents, grades, rows)
