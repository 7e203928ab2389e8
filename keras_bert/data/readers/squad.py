"""Questions on a context: SQuAD's JSON, Hugging Face's rows, or tensorflow-datasets."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from absl import logging

from keras_bert.data.readers.catalog import read_catalog
from keras_bert.data.tables.header import fold
from keras_bert.data.tables.sources import InMemory, Source, TableOptions, as_source, parts
from keras_bert.data.tables.spellings import meaning
from keras_bert.data.tables.table import Table, as_text, is_table, read_table
from keras_bert.errors import InputError
from keras_bert.io.text_files import extension, parse_json, read_json_text, read_text

# Stripped spaces and counting from 1 shift `answer_start` by about this many characters.
START_SLACK = 3

# Stands for a missing `answer_start`, further than the slack from any real one.
NO_START = -1000

_ANSWER_KEYS = ("answer", "answers", "answer_start", "is_impossible")
_JSON_ANSWERS = re.compile(r"""\s*(\[?\s*\{\s*['"]|\[\s*[\]'"])""")

# A question's fields, after the file or line that holds them.
_Entry = tuple[str, dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Answer:
    text: str
    start: int


@dataclasses.dataclass(frozen=True)
class Question:
    """With no answers and not `is_impossible`, the answer is unknown."""

    id: str
    question: str
    context: str
    answers: tuple[Answer, ...]
    is_impossible: bool
    place: str = dataclasses.field(default="", compare=False)  # Its file and, in a table, its line.


def has_unanswerable(questions: Iterable[Question]) -> bool:
    return any(question.is_impossible for question in questions)


def _objects(parent: Any, key: str, place: str) -> list[dict[str, Any]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{place}: expected a list of objects under {key!r}, as SQuAD has it.")
    return items


def _nested_entries(document: Any, path: str) -> Iterator[_Entry]:
    for number, article in enumerate(_objects(document, "data", str(path)), 1):
        if "question" in article:  # Hugging Face's examples keep plain rows under "data".
            yield str(path), article
            continue
        place = f"{path}, article {number}"
        for paragraph in _objects(article, "paragraphs", place):
            for fields in _objects(paragraph, "qas", place):
                yield str(path), paragraph | fields


def _table_entries(path: Source | Table, options: TableOptions) -> Iterator[_Entry]:
    """Reads rows whose answer is a text with its start beside it, or JSON."""
    table = read_table(path, options, ["question"])
    columns = {
        "question": table.require("text_column", options.text_column, ["question"]),
        "context": table.require("text_pair_column", options.text_pair_column, ["context"]),
        "id": table.column("id_column", options.id_column, ["id"]),
    }
    if options.label_column:
        columns["answer"] = table.require("label_column", options.label_column, ())
    elif "answer" in table.predicted:
        logging.warning(
            "%s: 'answer' holds a model's predictions, and is not read. If you have checked them, "
            "pass --label_column=answer.",
            table.path,
        )
    elif table.find("answer") and table.find("answers"):
        raise InputError(f"{table.path} has both 'answer' and 'answers'. Rename one.")
    # In JSON, the first row may lack these.
    optional = [x for x in table.columns if fold(x) in _ANSWER_KEYS]
    for row in table.rows_using(*columns.values(), *optional, *_ANSWER_KEYS):
        fields = {
            fold(column): cell
            for column, cell in row.cells.items()
            if column not in table.predicted
        }
        fields |= {key: row.cells[name] for key, name in columns.items() if name in row.cells}
        answer = fields.get("answer", fields.get("answers"))
        if isinstance(answer, str) and _JSON_ANSWERS.match(answer):
            fields["answers"] = parse_json(answer, str(table.path), row.line)
        elif isinstance(answer, dict | list):
            fields["answers"] = answer
        elif answer is not None or "answer" in fields:
            start = meaning(as_text(fields.get("answer_start"), row.place, "'answer_start'"))
            fields["answers"] = [{"text": answer, "answer_start": start or None}]
        yield row.place, fields


def is_nested(path: str | InMemory, encoding: str) -> bool:
    """Whether a file is in SQuAD's own layout. A quote inside a text is escaped, unlike a key's."""
    if extension(path) != ".json":
        return not is_table(path)
    text = read_text(str(path), encoding=encoding, size=1 << 20).lstrip()
    return text.startswith("{") and bool(re.search(r'"data"\s*:', text))


def _entries(source: Source, options: TableOptions) -> Iterator[_Entry]:
    for path in parts(source):
        if is_nested(path, options.encoding):
            document = parse_json(read_json_text(str(path), options.encoding), str(path))
            yield from _nested_entries(document, str(path))
        else:
            yield from _table_entries(path, options)


def _answers(value: Any, place: str) -> tuple[Answer, ...]:
    """Reads a list of answers, or Hugging Face's list of texts and list of starts."""
    try:
        if isinstance(value, dict):
            texts = value["text"]
            if not isinstance(texts, list):  # One answer, with no list around it.
                return _answers([value], place)
            pairs = list(zip(texts, value.get("answer_start") or [None] * len(texts), strict=True))
        else:
            pairs = [(answer["text"], answer.get("answer_start")) for answer in value or ()]
        starts = [NO_START if start is None else int(start) for _, start in pairs]
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f'{place}: write answers as [{{"text": "Paris", "answer_start": 12}}] or as '
            '{"text": ["Paris"], "answer_start": [12]}.'
        ) from None
    texts = [as_text(text, place, "an answer") for text, _ in pairs]
    return tuple(
        Answer(text.strip(), start + len(text) - len(text.lstrip()))
        for text, start in zip(texts, starts, strict=True)
        if text.strip()
    )


def _question(source: str, fields: dict[str, Any], number: int) -> Question:
    name = as_text(fields.get("id"), source, "'id'") or str(number)
    place = f"{source}, question {name}"
    for key in ("question", "context"):
        if key not in fields:
            raise InputError(f"{place}: there is no {key!r}. Add it.")
    impossible = as_text(fields.get("is_impossible"), place, "'is_impossible'").lower()
    if impossible not in ("true", "1", "false", "0", ""):
        raise InputError(f"{place}: 'is_impossible' is {impossible[:40]!r}. Write true or false.")
    is_impossible = impossible in ("true", "1")
    return Question(
        id=name,
        question=as_text(fields["question"], place, "'question'"),
        context=as_text(fields["context"], place, "'context'"),
        answers=() if is_impossible else _answers(fields.get("answers"), place),
        is_impossible=is_impossible,
        place=source,
    )


def _locate(answer: Answer, context: str) -> Answer | None:
    """Finds an answer where it is said to start, or just beside, or at its one occurrence."""
    for shift in sorted(range(-START_SLACK, START_SLACK + 1), key=abs):
        if answer.start + shift >= 0 and context.startswith(answer.text, answer.start + shift):
            return Answer(answer.text, answer.start + shift)
    if context.count(answer.text) == 1:
        return Answer(answer.text, context.index(answer.text))
    return None


def _trainable(questions: list[Question], source: str) -> list[Question]:
    """Keeps the questions that have something to learn from, and counts the faults."""
    kept, seen = [], set()
    faults: dict[str, list[str]] = defaultdict(list)
    for question in questions:
        located = (_locate(answer, question.context) for answer in question.answers)
        answers = tuple(filter(None, located))
        if not question.context.strip():
            faults["skipped for an empty context"].append(question.id)
        elif question.answers and not answers:
            faults["skipped for an answer that isn't at its answer_start"].append(question.id)
        elif not answers and not question.is_impossible:
            faults["skipped for having neither an answer nor is_impossible"].append(question.id)
        else:
            if answers != question.answers:
                faults["kept with answer_start corrected"].append(question.id)
            if question.id in seen:
                faults["kept with an id that is used twice"].append(question.id)
            seen.add(question.id)
            kept.append(dataclasses.replace(question, answers=answers))
    for fault, ids in faults.items():
        message = "%s: %d of %d questions %s; the first is %s."
        logging.warning(message, source, len(ids), len(questions), fault, ids[0])
    if not kept:
        raise InputError(f"{source} has no question with an answer in its context to train on.")
    return kept


def _questions(entries: Sequence[_Entry], source: str, training: bool) -> list[Question]:
    questions = [_question(*entry, number) for number, entry in enumerate(entries, 1)]
    if not questions:
        raise InputError(f"{source} has no questions. Check that it is the right file.")
    # Hugging Face has no `is_impossible`, only empty answers. If all are empty, they are withheld.
    if any(question.answers for question in questions):
        for index, (_, fields) in enumerate(entries):
            empty = fields.get("answers") is not None and not questions[index].answers
            if empty and fields.get("is_impossible") is None:
                questions[index] = dataclasses.replace(questions[index], is_impossible=True)
    if training:
        return _trainable(questions, source)
    seen = set()
    for question in questions:
        if question.id in seen:
            raise InputError(
                f"{question.place}: two questions have the id {question.id}. Predictions are "
                "stored by id, so give each its own."
            )
        seen.add(question.id)
    if lost := [x for x in questions if x.answers and not _has_answer_in_context(x)]:
        message = "%s: %d of %d questions have no answer that is in their context; the first is %s."
        logging.warning(message, source, len(lost), len(questions), lost[0].id)
    return questions


def _has_answer_in_context(question: Question) -> bool:
    return any(answer.text.casefold() in question.context.casefold() for answer in question.answers)


def read_questions(
    source: Source | Table, options: TableOptions | None = None, *, training: bool
) -> list[Question]:
    """Reads questions. For training, each answer is at its start; otherwise none is left out.

    In a table, the text is the question, its pair is the context, and the label is the answer.
    """
    options = options or TableOptions()
    if isinstance(source, Table):
        return _questions(list(_table_entries(source, options)), str(source.path), training)
    source = as_source(source)
    return _questions(list(_entries(source, options)), str(source), training)


def questions_from_catalog(version_2: bool, split: str) -> list[Question]:
    """Reads SQuAD's "train" or "validation" split from tensorflow-datasets."""
    name = "squad/v2.0" if version_2 else "squad/v1.1"
    rows = read_catalog(name, split, instead="--train_file and --predict_file")
    return _questions([(name, row) for row in rows], name, split == "train")
