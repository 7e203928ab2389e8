"""A table's labels: one class, a set of classes, or a number, and which of those they are."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from absl import logging

from keras_bert.config import ProblemType
from keras_bert.data.tables import spellings
from keras_bert.data.tables.formats import ChosenLabels, MaybeUnannotated, Rejection
from keras_bert.data.tables.header import CLASS_NAMES, NUMBER_NAMES, fold, visible
from keras_bert.data.tables.numeric import (
    fractions_among,
    may_be_lists,
    numbers_among,
    read_numbers,
)
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.spellings import meaning, tidy
from keras_bert.data.tables.table import Row, Table, as_text, listing, parse_list
from keras_bert.errors import InputError

Label = str | float | tuple[str, ...]
# "auto" takes whatever the labels show. None takes single labels, and asks if they look otherwise.
RequestedType = ProblemType | Literal["auto"] | None

# More distinct fractions than half-star ratings have are hardly classes.
MOST_FRACTIONAL_CLASSES = 11

_INDICATORS = {"1": True, "true": True, "0": False, "false": False}
# These separate labels with no flag. The others are as often part of a name, as in `N/A`.
_SEPARATORS = ",;|\n"
_OTHER_SEPARATORS = ("\t", "，", "；", "、", "/", "+", "&", "#", ":", " and ", " ")
_SEPARATOR_NAMES = {"space": " ", "tab": "\t", "newline": "\n"}


def label_columns(table: Table, flag: str | None, problem_type: RequestedType) -> list[str]:
    """Returns the label's column, or a 0/1 column for each label."""
    if flag and "," in flag and not table.find(flag, is_given=True):
        if problem_type not in ("multi_label", "auto"):
            raise InputError("Several columns in --label_column need --problem_type=multi_label.")
        return [table.require("label_column", name, ()) for name in flag.split(",") if name]
    is_open = problem_type in (None, "auto") and not flag and not any(map(table.find, CLASS_NAMES))
    usual = NUMBER_NAMES if is_open or problem_type == "regression" else CLASS_NAMES
    return [table.require("label_column", flag, usual)]


def read_labels(
    rows: Sequence[Row],
    columns: Sequence[str],
    options: TableOptions,
    problem_type: RequestedType,
    *,
    start_labels: Collection[str] = (),
    model_labels: Collection[str] = (),
) -> Sequence[Label | None]:
    """Returns each row's label, or None where the row is marked as having none.

    Training starts from a model that has `start_labels`, and may add others. The rows that a model
    is evaluated on must have its `model_labels`.
    """
    from keras_bert.checkpoints.heads import matched_labels  # `predict` needn't wait for it.

    if len(columns) > 1:
        return _read_indicators(rows, columns, model_labels)
    [column], separator = columns, options.label_separator
    if _rejections_name_no_class(rows, column, model_labels or start_labels):
        kept = [row for row in rows if not isinstance(row.value(column), Rejection)]
        hints = {"start_labels": start_labels, "model_labels": model_labels}
        read = iter(read_labels(kept, columns, options, problem_type, **hints) if kept else ())
        return [None if isinstance(row.value(column), Rejection) else next(read) for row in rows]
    is_stated = problem_type not in (None, "auto") and not model_labels
    if problem_type == "auto":
        problem_type = "multi_label" if separator else _evident_type(rows, column)
    if problem_type == "regression":
        return read_numbers(((row, read_label(row, column)) for row in rows), column)
    if not options.label_column and fold(column) not in CLASS_NAMES:
        raise InputError(
            f"{rows[0].path}: {column!r} may hold numbers to predict, or classes. Pass "
            "--problem_type=regression, or name the classes' column with --label_column."
        )
    if problem_type == "multi_label":
        whole = None if separator else _whole_names(rows, column, [*start_labels, *model_labels])
        sets = [_read_label_set(row, column, separator, whole) for row in rows]
        if empty := [row.place for row in rows if _may_be_unannotated(row, column)]:
            logging.warning(
                "%d texts have no label, and are read as if none applies. Remove them if nobody "
                "has annotated them. The first is in %s.",
                *(len(empty), empty[0]),
            )
    elif separator:
        raise InputError("--label_separator is for multi-label models. Leave it out.")
    else:
        sets = _read_single_labels(rows, column, model_labels)

    uses = Counter(label for labels in sets for label in labels)
    places = _first_places(rows, sets)
    # A head with no names for its labels has the data's numbers, as it does in training.
    names = matched_labels(list(model_labels), list({meaning(label) for label in places}))
    of_model = dict(zip(names, model_labels, strict=True))
    if (model_labels := names) != tuple(of_model.values()):
        logging.warning("The model's labels have no names, and are read as %s.", listing(names))
    # A starting model that shares no label with the rows was trained for something else.
    known = model_labels or (start_labels if uses.keys() & start_labels else ())
    spelling = _one_spelling(places, uses, known, is_stated)
    sets = [[spelling[label] for label in labels] for labels in sets]
    places = _first_places(rows, sets)
    mark = None
    if problem_type != "multi_label":
        mark = _no_label_mark(places, column, known, is_stated)
        places.pop(mark or "", None)
        if problem_type is None:
            _check_single_labels(places, known)
    elif not separator and any(row.items(column, ordered=False) is None for row in rows):
        _check_all_split(places, known)
    if model_labels:
        _check_known(places, model_labels)
    spellings.warn_of_twins(places, known)
    if problem_type == "multi_label":
        return [tuple(dict.fromkeys(of_model.get(x, x) for x in labels)) for labels in sets]
    return [of_model.get(x[0], x[0]) if x and x != [mark] else None for x in sets]


def _rejections_name_no_class(rows: Sequence[Row], column: str, known: Collection[str]) -> bool:
    """Beside other classes, a text that is `not X` may be of any of them."""
    if not (rejections := [row for row in rows if isinstance(row.value(column), Rejection)]):
        return False
    others = (row for row in rows if not isinstance(row.value(column), Rejection))
    labels = {
        spellings.caseless(x) for row in others for x in row.items(column) or [row.text(column)]
    }
    negated = {spellings.caseless(row.text(column)) for row in rejections}
    asked = {label.removeprefix("not ") for label in negated}
    if not asked.isdisjoint(of_model := set(map(spellings.caseless, known))):
        labels |= of_model
    if negated <= labels or len((labels - {""}) | negated | asked) == 2:
        return False
    message = "%s: beside other classes, a rejection such as %r doesn't say which one the text has."
    logging.warning(message, rejections[0].place, rejections[0].text(column))
    return True


def _first_places(rows: Sequence[Row], sets: Sequence[Sequence[str]]) -> dict[str, str]:
    """Returns each label, in the order of first use, with the place of that use."""
    places: dict[str, str] = {}
    for row, labels in zip(rows, sets, strict=True):
        places.update((label, row.place) for label in labels if label not in places)
    return places


def _evident_type(rows: Sequence[Row], column: str) -> ProblemType | None:
    """Returns the problem type that the labels show. None stands for classes, or a question."""
    cells = [row.value(column) for row in rows]
    if lists := [cell for cell in cells if isinstance(cell, list)]:
        is_tick_box = len({str(x) for x in cells if x}) == 1  # One label, which is on or off.
        are_single = all(isinstance(x, ChosenLabels) and len(x) < 2 for x in lists)
        return "single_label" if are_single and not is_tick_box else "multi_label"
    distinct = {row.text(column).strip() for row in rows} - {""}
    numbers = numbers_among(distinct)
    if numbers and not any(re.search("[,;|]", cell) for cell in distinct - numbers.keys()):
        are_many = len(numbers) == len(distinct) > MOST_FRACTIONAL_CLASSES
        is_measured = are_many and fractions_among(numbers) and not may_be_lists(numbers)
        return "regression" if is_measured else None
    if all(x[0] in "[{" and parse_list(x, ordered=False) is not None for x in distinct):
        return "multi_label"
    # Cells are lists if most of what they list also stands alone.
    listed = {tidy(part) for x in distinct for part in re.split("[,;|]", x) if part != x} - {""}
    return "multi_label" if 2 * len(listed & distinct) > len(listed) else None


def is_blank(row: Row, column: str) -> bool:
    cell = row.cells.get(column)
    return not (cell if isinstance(cell, list | dict) else as_text(cell, row.place, column).strip())


def _may_be_unannotated(row: Row, column: str) -> bool:
    """An empty list says that no label applies, but an empty cell may just not be filled in."""
    cell = row.value(column)
    return isinstance(cell, MaybeUnannotated) if isinstance(cell, list) else is_blank(row, column)


def read_label(row: Row, column: str) -> str:
    """Reads a cell that holds one label, or a list of one."""
    is_list = isinstance(row.value(column), list)
    labels = (row.items(column) or []) if is_list else [row.text(column)]
    if len(labels) > 1:
        raise InputError(
            f"{row.place}: {column!r} lists several labels. Keep one, or train a model with "
            "--problem_type=multi_label."
        )
    if not visible(label := tidy("".join(labels))):
        raise InputError(f"{row.place}: the label is empty. Fill in {column!r} or remove the row.")
    return label


def _read_single_labels(
    rows: Sequence[Row], column: str, known: Collection[str]
) -> list[list[str]]:
    """Returns a list of one for each row, or an empty one where nobody chose a label in a tool."""
    sets = []
    for row in rows:
        is_unlabelled = isinstance(row.value(column), ChosenLabels) and not row.value(column)
        sets.append([] if is_unlabelled else [read_label(row, column)])
    # A data frame that is saved as CSV prints its lists of one as `['a']`.
    labels = {label for labels in sets for label in labels}
    printed = {x: parse_list(x) or [] for x in labels if x[0] == "[" and x not in known}
    if len(printed) == len(labels) and all(len(items) == 1 for items in printed.values()):
        return [[tidy(str(printed[label][0])) for label in labels] for labels in sets]
    return sets


def _read_indicators(
    rows: Sequence[Row], columns: Sequence[str], known: Collection[str]
) -> list[tuple[str, ...]]:
    """Reads a 0/1 column for each label."""

    def is_set(row: Row, column: str) -> bool:
        if (cell := meaning(row.text(column)) or "0") not in _INDICATORS:
            raise InputError(f"{row.place}: {column!r} is {cell[:40]!r}. Write 0 or 1.")
        return _INDICATORS[cell]

    sets = [[column for column in columns if is_set(row, column)] for row in rows]
    places = {column: str(rows[0].path) for labels in sets for column in labels}
    names = {x: x for x in places} | spellings.matched(places, known, spellings.caseless)
    if known:
        _check_known({names[column]: place for column, place in places.items()}, known)
    return [tuple(names[column] for column in labels) for labels in sets]


def _parts(cell: str, separator: str) -> list[str]:
    return [tidy(part) for part in cell.split(separator) if part.strip()]


def _separator_flag(separator: str) -> str:
    names = {character: name for name, character in _SEPARATOR_NAMES.items()}
    return f"--label_separator={names.get(separator) or shlex.quote(separator)}"


def _split(cell: str, place: str, flag: str | None) -> list[str]:
    inside = cell[1:-1]
    if cell[:1] + cell[-1:] in ("[]", "{}", "()") and cell[0] not in inside:
        if re.search(r"""(^|[,\s])['"]""", inside):
            raise InputError(
                f'{place}: {cell[:40]!r} is not a whole list of labels. Write ["a", "b"] or a, b.'
            )
        if cell[0] != "(" or any(separator in inside for separator in _SEPARATORS):
            cell = inside
    if flag:
        return _parts(cell, _SEPARATOR_NAMES.get(flag, flag))
    present = [separator for separator in _SEPARATORS if separator in cell]
    if len(set(present) - {"\n"}) > 1:
        raise InputError(
            f"{place}: {cell[:40]!r} has both {present[0]!r} and {present[1]!r}. Say which "
            f"separates labels, as in {_separator_flag(present[1])}."
        )
    return re.split(f"[{_SEPARATORS}]", cell)


def _whole_names(rows: Sequence[Row], column: str, known: Sequence[str]) -> re.Pattern[str] | None:
    """Finds the labels that hold a separator, where a model or another row's list shows them."""
    names = {*known, *(tidy(x) for row in rows for x in row.items(column, ordered=False) or ())}
    parts = {name: re.split(f"[{_SEPARATORS}]", name) for name in names}
    whole = [name for name, x in parts.items() if not names.issuperset(map(tidy, x))]
    any_of = "|".join(map(re.escape, sorted(whole, key=len, reverse=True)))
    pattern = rf"(?i)(?:^|(?<=[{_SEPARATORS}]))\s*({any_of})\s*(?:[{_SEPARATORS}]|$)"
    return re.compile(pattern) if whole else None


def _read_label_set(
    row: Row, column: str, separator: str | None, whole: re.Pattern[str] | None
) -> list[str]:
    labels = row.items(column, ordered=False)
    if labels is None:
        cell = row.text(column).strip()
        labels, rest = (whole.findall(cell), whole.sub("", cell)) if whole else ([], cell)
        labels += _split(rest, row.place, separator)
    labels = [tidy(label) for label in labels if label.strip()]
    if len(labels) > min(2, len(set(labels))) and set(map(meaning, labels)) <= _INDICATORS.keys():
        raise InputError(
            f"{row.place}: {column!r} is a vector of 0s and 1s. List the labels' names instead, or "
            "give each its own 0/1 column and pass --label_column=first,second,third."
        )
    return labels


def _one_spelling(
    places: Mapping[str, str], uses: Counter[str], known: Collection[str], keeps_case: bool
) -> dict[str, str]:
    """Maps each label to a model's spelling, or else to the shortest and the commonest case."""
    as_known = spellings.matched(places, known, meaning if keeps_case else spellings.caseless)
    spelling = spellings.merged({x: place for x, place in places.items() if x not in as_known})
    if not keeps_case:
        kept = {label: places[label] for label in spelling.values()}
        fix = "" if known else " To keep them apart, pass --problem_type."
        cases = spellings.merged(kept, spellings.caseless, lambda label: -uses[label], fix)
        spelling = {label: cases[shortest] for label, shortest in spelling.items()}
    return spelling | as_known


def _no_label_mark(
    places: Mapping[str, str], column: str, known: Collection[str], is_stated: bool
) -> str | None:
    """Returns the label that stands for none: -1 beside 0, 1, 2, ..., or SNLI's dash.

    Beside only 0 and 1, -1 is the negative class.
    """
    labels = {meaning(label): label for label in (*places, *known)}
    others = labels.keys() - {"-1"}
    are_indices = all(map(str.isdecimal, others)) and not others <= {"0", "1"}
    mark = labels.get("-" if fold(column) == "gold_label" else "-1" if are_indices else "")
    if mark is None or mark in known:
        return None
    if is_stated:
        message = "%s: %r is learnt as a class. If it means no label, remove its rows."
        logging.warning(message, places[mark], mark)
        return None
    fix = "" if known else " If it is a class, pass --problem_type=single_label."
    logging.warning("%s: %r is taken to mean no label.%s", places[mark], mark, fix)
    return mark


def _joined_label(labels: Collection[str], known: Collection[str]) -> tuple[str, str] | None:
    """Returns a new label that is other labels joined, as `joy/love` is, and what joins them."""
    for separator in _OTHER_SEPARATORS:
        for label in labels:
            parts = _parts(label, separator)
            are_ids = separator == " " and all(map(str.isdecimal, parts))
            are_labels = are_ids or all(part in labels or part in known for part in parts)
            if len(parts) > 1 and are_labels and label not in known:
                return label, separator
    return None


def _check_all_split(places: Mapping[str, str], known: Collection[str]) -> None:
    """Asks for the separator if a label seems to be several."""
    if joined := _joined_label(places, known):
        label, separator = joined
        raise InputError(
            f"{places[label]}: {label[:40]!r} may be several labels. If it is, pass "
            f"{_separator_flag(separator)}; if not, pass --label_separator=, to keep it whole."
        )


def _check_single_labels(places: Mapping[str, str], known: Collection[str]) -> None:
    """Asks for the problem type where labels look like numbers, lists or typos."""

    def question(label: str, flags: str = "") -> str:
        return (
            f"{places[label]}: {label[:40]!r} may be a list of labels. If it is, pass "
            f"--problem_type=multi_label{flags}. If each cell is one label, pass "
            "--problem_type=single_label."
        )

    if fractions := fractions_among(numbers_among(places)):
        has_commas = any("," in label for label in fractions)
        if has_commas or len(places) > MOST_FRACTIONAL_CLASSES:
            lists = " --problem_type=multi_label if commas separate labels," if has_commas else ""
            raise InputError(
                f"{places[fractions[0]]}: labels such as {fractions[0][:40]!r} may not be classes. "
                f"Pass --problem_type=regression to predict a number,{lists} or "
                "--problem_type=single_label."
            )
    uses = Counter(part for label in places for part in set(_parts(label, ",")))
    new = [label for label in places if label not in known]
    for label in new:
        items = parse_list(label, ordered=False)
        if (
            (items is not None and (label[0] not in "('\"" or len(items) != 1 or "," in label))
            or re.search(r"[;|\n]|,(?! )|^[\[{(].*,.*[\]})]$", label)
            or ("," in label and any(uses[part] > 1 for part in _parts(label, ",")))
        ):
            raise InputError(question(label))
    if joined := _joined_label(places, known):
        raise InputError(question(joined[0], f" {_separator_flag(joined[1])}"))
    if names := [label for label in new if "," in label]:  # Such as `Smith, John`.
        logging.warning("%s", question(names[0]))
    for label, first in spellings.twins(places, spellings.look):
        if label not in known or first not in known:
            raise InputError(
                f"{places[label]}: the label {label[:40]!r} looks like {first[:40]!r}. Spell them "
                "alike, or pass --problem_type=single_label to keep them apart."
            )


def _check_known(places: Mapping[str, str], known: Collection[str]) -> None:
    """Raises at the first label that is not one of a model's. `places` says where each is used."""
    for label, place in places.items():
        if label not in known:
            fix = "Mend the label, or train on examples of it."
            if twin := spellings.twin_among(label, known):
                fix = f"If it means {twin!r}, spell it so."
            elif set(places) <= {"0", "1"}:
                fix += " If each label has a 0/1 column, give --label_column all of them."
            raise InputError(
                f"{place}: the model has no label {label[:40]!r}, only {listing([*known])}. {fix}"
            )
