import csv
import io

import pytest

from keras_bert import InputError
from keras_bert.data.readers import reviews
from keras_bert.data.readers.categories import Category, read_categories, read_partly_labelled
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions, as_source

LABELS = ["card_arrival", "refund"]
TEXTS = ["@bank where is my card?", "=money back ", "Café\nagain", "007", "Never asked"]
FILLED = {TEXTS[0]: "card_arrival", TEXTS[1]: "refund", TEXTS[2]: None, TEXTS[3]: "refund"}


def save(path, rows, encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def sheet(labels, **ours):
    """Returns the rows that a spreadsheet shows, with the labels typed in."""
    ours = {reviews.SUGGESTED: "refund"} | (ours or {reviews.PICKED: reviews.RANDOM})
    rows = [{"text": x, **ours, reviews.ROW_KEY: reviews.row_key(x)} for x in labels]
    shown = csv.DictReader(io.StringIO(reviews.sheet_text(rows, ["label"]).lstrip("\ufeff")))
    return [row | {"label": x or ""} for row, x in zip(shown, labels.values(), strict=True)]


def read(*paths, **flags):
    return read_partly_labelled(",".join(paths), TableOptions(**flags), LABELS)


@pytest.fixture
def texts(tmp_path):
    return save(tmp_path / "texts.csv", [{"text": text} for text in TEXTS])


def test_a_sheet_guards_formulas_and_leaves_the_label_empty():
    rows = sheet(dict.fromkeys(TEXTS))
    assert [row["text"] for row in rows[:2]] == ["'@bank where is my card?", "'=money back "]
    assert list(rows[0]) == ["text", "label", "suggested_label", "picked_as", "row_key"]


@pytest.mark.parametrize(
    ("change", "dialect"),
    [
        (str, {}),
        (str.strip, {"delimiter": ";", "lineterminator": "\n"}),
        (lambda x: x.removeprefix("'"), {"delimiter": "\t", "encoding": "utf-8-sig"}),
        (lambda x: {"007": "7", "'=money back ": "#NAME?"}.get(x, x), {}),
    ],
)
def test_a_sorted_and_resaved_sheet_labels_its_originals(texts, tmp_path, change, dialect):
    rows = [row | {"text": change(row["text"])} for row in sheet(FILLED)[::-1]]
    examples = read(texts, save(tmp_path / "filled.csv", rows, **dialect))
    assert {x.text: x.label for x in examples} == FILLED | {"Never asked": None}
    assert [x.cells.get(reviews.PICKED) for x in examples] == ["random"] * 4 + [None]


def test_a_sheet_is_read_whatever_flags_the_input_needs(tmp_path):
    rows = [{"Anfrage": "Café"}, {"Anfrage": "Tee"}]
    texts = save(tmp_path / "texts.csv", rows, "cp1252", delimiter="|")
    filled = [{"Anfrage": "Café", "label": "refund", "suggested_label": "", "row_key": ""}]
    flags = {"encoding": "cp1252", "delimiter": "|", "text_column": "Anfrage"}
    for encoding in ("utf-8-sig", "cp1252"):
        examples = read(texts, save(tmp_path / "filled.csv", filled, encoding), **flags)
        assert [(x.text, x.label) for x in examples] == [("Café", "refund"), ("Tee", None)]


def test_a_sheet_that_was_saved_as_text_is_still_a_sheet(texts, tmp_path):
    examples = read(texts, save(tmp_path / "filled.txt", sheet(FILLED), delimiter="\t"))
    assert [x.label for x in examples] == [*FILLED.values(), None]


def test_a_later_sheet_wins_and_a_mended_row_stays_random(texts, tmp_path):
    first = save(tmp_path / "first.csv", sheet(FILLED))
    mended = sheet({TEXTS[0]: None, TEXTS[1]: "Card arrival "}, current_label="refund")
    examples = read(texts, first, save(tmp_path / "second.csv", mended))
    assert [x.label for x in examples] == ["card_arrival", "card_arrival", None, "refund", None]
    assert examples[1].cells[reviews.PICKED] == "random"


@pytest.mark.parametrize("original", ["refund", None])
def test_a_copied_row_with_a_new_text_is_a_new_row(texts, tmp_path, original):
    [row] = sheet({TEXTS[0]: original})
    path = save(tmp_path / "filled.csv", [row, row | {"text": "New", "label": "card_arrival"}])
    examples = {x.text: x for x in read(texts, path)}
    assert (examples[TEXTS[0]].label, examples["New"].label) == (original, "card_arrival")
    assert examples["New"].cells[reviews.PICKED] != reviews.RANDOM


def test_the_last_file_wins_whether_it_is_a_sheet_or_a_table(texts, tmp_path, caplog):
    filled = save(tmp_path / "filled.csv", sheet({TEXTS[0]: "refund"}))
    old, fix = (
        save(tmp_path / f"{label}.csv", [{"text": TEXTS[0], "label": label}])
        for label in LABELS[::-1]
    )
    for paths, label in [
        ((filled, fix), "card_arrival"),
        ((fix, filled), "refund"),
        ((old, fix), "card_arrival"),
        ((fix, old), "refund"),
    ]:
        caplog.clear()
        assert [x.label for x in read(texts, *paths) if x.text == TEXTS[0]] == [label]
        assert "give way" in caplog.text


def test_rows_that_lost_their_mark_are_not_taken_for_random(texts, tmp_path):
    bare = save(tmp_path / "label_next.csv", [{"text": "007", "label": "refund"}])
    assert read(texts, bare)[3].cells[reviews.PICKED] == "informative"


def test_suspects_mend_every_copy_of_a_row_without_labels_flag(tmp_path):
    rows = [("@a", "x,y"), ("b", "y"), ("@A ", "x,y"), ("c", "x")]
    data = save(tmp_path / "data.csv", [{"text": text, "label": x} for text, x in rows])
    mended = save(tmp_path / "mended.csv", sheet({"@a": "z", "b": None}, current_label="x"))
    examples = read_labelled(f"{data},{mended}", TableOptions(), problem_type="multi_label")
    assert [x.label for x in examples] == [("z",), ("y",), ("z",), ("x",)]
    assert examples[0].text == "@a"


def test_a_label_that_is_not_listed_is_refused_at_its_place(texts, tmp_path):
    filled = save(tmp_path / "filled.csv", sheet({"007": "refnud"}))
    with pytest.raises(InputError, match=r"filled.csv, line 2: --labels has no 'refnud'"):
        read(texts, filled)


@pytest.mark.parametrize("name", ["LABEL_3", "A", "7", "class B", "Category12", "P1"])
def test_a_code_says_nothing(name):
    assert Category(name).text == ""
    assert Category(name, "Late cards").text == "Late cards"


def test_names_become_phrases():
    names = ["cardArrival", "top_up", "HR", "R&D", "体育", "classes"]
    assert [Category(x).text for x in names] == ["card Arrival", "top up", *names[2:]]


@pytest.mark.parametrize(
    "rows", [[("top_up", ""), ("Top up", "")], [("A", "Late cards"), ("B", "late cards")]]
)
def test_two_categories_that_are_one_are_refused(rows):
    table = as_source([{"label": name, "description": words} for name, words in rows])
    with pytest.raises(InputError, match="mean the same"):
        read_categories(table, TableOptions())


@pytest.mark.parametrize("shown", [{"007": "7"}, {"=a": "#NAME?", "=b": "#NAME?"}])
def test_a_changed_text_finds_its_original_though_it_now_equals_another(shown, tmp_path):
    texts = save(tmp_path / "texts.csv", [{"text": text} for text in (*shown, "7")])
    rows = sheet(dict.fromkeys(shown, "refund"))
    rows = [row | {"text": text} for row, text in zip(rows, shown.values(), strict=True)]
    examples = read(texts, save(tmp_path / "filled.csv", rows))
    assert {x.text: x.label for x in examples} == dict.fromkeys(shown, "refund") | {"7": None}


def test_a_later_sheet_replaces_an_earlier_ones_label_and_says_so(texts, tmp_path, caplog):
    first = save(tmp_path / "first.csv", sheet({TEXTS[0]: "refund", TEXTS[3]: "refund"}))
    second = save(tmp_path / "second.csv", sheet({TEXTS[0]: "card_arrival"}))
    alone = read_labelled([first, second], TableOptions(), problem_type="single_label")
    for examples in (read(texts, first, second), alone):
        assert [x.label for x in examples if x.label] == ["card_arrival", "refund"]
    assert caplog.text.count("1 filled rows give way") == 2


def test_a_mend_that_gives_way_leaves_its_row_unreviewed(tmp_path):
    rows = save(tmp_path / "rows.csv", [{"text": "a", "label": "x"}, {"text": "b", "label": "y"}])
    mend = save(tmp_path / "suspects.csv", sheet({"a": "y"}, current_label="x"))
    for paths, label in [([mend, rows], "x"), ([rows, mend], "y")]:
        row = read_labelled(paths, TableOptions(), problem_type="single_label")[0]
        assert (row.label, reviews.CURRENT in row.cells) == (label, label == "y")


def test_a_suspect_mends_only_the_rows_with_its_text_and_its_label(tmp_path, caplog):
    rows = [{"text": "see the report", "label": x} for x in "xyyz"]
    key = f"{reviews.row_key('see the report')}-{reviews.label_key(rows[1], ['label'])}"
    [mend] = sheet({"see the report": "x"}, current_label="y")
    paths = save(tmp_path / "a.csv", rows), save(tmp_path / "b.csv", [mend | {"row_key": key}])
    examples = read_labelled(list(paths), TableOptions(), problem_type="single_label")
    assert [x.label for x in examples] == [*"xxxz"]
    assert "1 further rows" in caplog.text


def test_numbered_categories_are_in_the_order_of_their_values():
    rows = [{"label": x, "description": y} for x, y in [(10, "bills"), (2, "bugs"), (1, "mail")]]
    assert [x.name for x in read_categories(rows, TableOptions())] == ["1", "2", "10"]


def mend_of(tmp_path, was, label, name="suspects.csv"):
    [mend] = sheet({"a": label}, current_label=was)
    key = f"{reviews.row_key('a')}-{reviews.label_key({'label': was}, ['label'])}"
    return save(tmp_path / name, [mend | {"row_key": key}])


@pytest.mark.parametrize(("edited", "is_stale"), [("z", True), ("y", False)])
def test_an_old_mend_leaves_a_label_that_was_changed_since(edited, is_stale, tmp_path, caplog):
    rows = save(tmp_path / "rows.csv", [{"text": "a", "label": edited}])
    paths = [rows, mend_of(tmp_path, "x", "y")]
    [row] = read_labelled(paths, TableOptions(), problem_type="single_label")
    assert (row.label, "1 mends are not used" in caplog.text) == (edited, is_stale)


def test_files_and_mends_may_differ_in_their_decimal_mark(tmp_path):
    rows = save(tmp_path / "rows.csv", [{"text": "a", "label": "8.25"}])
    more = save(tmp_path / "more.csv", [{"text": "b", "label": "0,5"}])
    paths = [rows, more, mend_of(tmp_path, "8,25", "3,5")]
    found = read_labelled([rows, more], TableOptions(), problem_type="regression")
    assert [x.label for x in found] == [8.25, 0.5]
    found = read_labelled(paths, TableOptions(), problem_type="regression")
    assert [x.label for x in found] == [3.5, 0.5]


def test_the_later_of_two_mends_wins_and_says_so(tmp_path, caplog):
    rows = save(tmp_path / "rows.csv", [{"text": "a", "label": "x"}])
    paths = [rows, *(mend_of(tmp_path, "x", label, f"{label}.csv") for label in "yz")]
    assert read_labelled(paths, TableOptions(), problem_type="single_label")[0].label == "z"
    assert "1 filled rows give way" in caplog.text


def test_a_mend_reaches_each_spelling_of_its_label(tmp_path):
    rows = [{"text": "a", "label": x} for x in ("card_arrival", "Card Arrival")]
    [row] = read(save(tmp_path / "rows.csv", rows), mend_of(tmp_path, "card_arrival", "refund"))
    assert row.label == "refund"


def test_a_sheet_that_lost_our_columns_still_finds_its_guarded_texts(texts, tmp_path):
    bare = save(tmp_path / "mine.csv", [{"text": f"'{TEXTS[0]}", "label": "refund"}])
    assert [x.label for x in read(texts, bare)] == ["refund", *[None] * 4]
