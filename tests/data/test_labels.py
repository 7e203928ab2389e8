"""Labels that look alike, and several labels in a cell."""

import csv
import shlex

import pytest

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.readers.choices import iter_choices
from keras_bert.data.readers.tagged import read_sentences, with_model_tags
from keras_bert.data.readers.texts import read_labelled
from keras_bert.data.tables.sources import TableOptions
from keras_bert.errors import InputError
from keras_bert.task_specs.classification import SINGLE_LABEL
from keras_bert.task_specs.spec import LabelHints


@pytest.fixture
def labels(tmp_path):
    def labels(cells, problem_type=None, start=(), model=(), **flags):
        with open(tmp_path / "a.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *(("hi", cell) for cell in cells)])
        found = read_labelled(
            tmp_path / "a.csv",
            TableOptions(**flags),
            problem_type=problem_type,
            start_labels=start,
            model_labels=model,
        )
        return [example.label for example in found]

    return labels


@pytest.fixture
def tags(tmp_path):
    def tags(line, model=None):
        path = tmp_path / "a.conll"
        path.write_text("".join(f"word\t{tag}\n" for tag in line.split()))
        sentences = read_sentences(path, TableOptions(), tagged=True)
        [sentence] = with_model_tags(sentences, model.split()) if model else sentences
        return " ".join(sentence.tags)

    return tags


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (["1.0", "1", "1.00"], "1"),
        (["true", "TRUE", "True"], "TRUE"),
        (["a b", "a\u00a0b", "a  b", "a b\u200b"], "a b"),
    ],
)
def test_spellings_of_one_value_are_one_label_in_any_order(labels, caplog, cells, kept):
    assert labels(cells) == labels(cells[::-1], "single_label") == [kept] * len(cells)
    assert labels(cells, "multi_label") == [(kept,)] * len(cells)
    assert f"is read as {kept!r}" in caplog.text


def test_a_spelling_that_is_used_throughout_stays(labels):
    assert labels(["1.0", "0.0"]) == ["1.0", "0.0"]


@pytest.mark.parametrize("cells", [["a_b", "a b"], ["no", "no."]])
def test_a_likely_slip_is_asked_about(labels, cells):
    with pytest.raises(InputError, match=r"line 3: .*looks like.*--problem_type=single_label"):
        labels(cells)
    assert labels(cells, "single_label") == cells


@pytest.mark.parametrize("problem_type", [None, "auto"])
@pytest.mark.parametrize(("rare", "usual"), [("Billing", "billing"), ("Ａ1", "A1"), ("ｶ", "カ")])
def test_case_and_width_make_one_label_unless_something_keeps_them_apart(
    labels, caplog, problem_type, rare, usual
):
    cells = [rare, usual, usual]
    assert labels(cells, problem_type) == [usual] * 3
    assert f"line 2: the label {rare!r} is read as {usual!r}" in caplog.text
    assert labels(cells, "single_label") == cells
    assert labels(cells, problem_type, start=[rare, usual]) == cells


def test_retraining_takes_the_models_spelling_only_if_the_model_did_this_job(labels):
    assert labels(["billing", "bug", "new"], start=["Billing", "bug"]) == ["Billing", "bug", "new"]
    assert labels(["yes", "no"], start=["YES", "NO"]) == ["yes", "no"]


def test_rows_to_evaluate_are_spelled_as_the_model_spells_them(labels, caplog):
    assert labels(["billing", "BUG", "1.0"], "single_label", model=["1", "Billing", "bug"]) == [
        "Billing",
        "bug",
        "1",
    ]
    assert labels(["A, b", "a"], "multi_label", model=["a", "B"]) == [("a", "B"), ("a",)]
    assert "count as different" not in caplog.text
    assert labels(["us", "US"], "single_label", model=["US", "us"]) == ["us", "US"]
    with pytest.raises(InputError, match="line 2: the model has no label 'Us'"):
        labels(["Us"], "single_label", model=["US", "us"])


def test_minus_one_beside_class_indices_means_no_label(labels, caplog):
    cells = ["0", "-1", "1", "2"]
    assert labels(cells) == labels(cells, "auto") == ["0", "1", "2"]
    assert "line 3: '-1' is taken to mean no label" in caplog.text
    assert "1 of 4 rows have no label" in caplog.text
    assert labels(["0", "-1"], "single_label", model=["0", "1", "2"]) == ["0"]
    assert labels(cells, start=cells) == labels(cells, "single_label") == cells
    assert "'-1' is learnt as a class" in caplog.text
    with pytest.raises(InputError, match="no row with a label"):
        labels(["-1", "-1"], "single_label", model=["0", "1", "2"])


@pytest.mark.parametrize("cells", ["-1 0 1", "-1 1", "-1.0 0.0 1.0", "-2 -1 0 1 2"])
def test_minus_one_on_a_scale_is_a_class(labels, caplog, cells):
    assert labels(cells.split(), "auto") == cells.split()
    assert not caplog.text


def test_snlis_dash_means_no_label():
    rows = [{"text": "a", "gold_label": x} for x in ("neutral", "-", "entailment")]
    examples = read_labelled(rows, TableOptions(), problem_type="auto")
    assert [example.label for example in examples] == ["neutral", "entailment"]


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["a", "b"], "b"),
        ([str(n) for n in range(20)], "19"),
        (["a", "b", "", "a, b"], ("a", "b")),
        (["['a']", "['b']"], ("b",)),
        (["1", "2", "3", "1,2,3"], ("1", "2", "3")),
        ([str(n / 4) for n in range(20)], 4.75),
        ([f"{n / 5:g}".replace(".", ",") for n in range(20)], 3.8),
    ],
)
def test_the_problem_type_is_taken_from_the_labels(labels, cells, last):
    assert labels(cells, "auto")[-1] == last


def test_numbers_that_may_be_lists_are_asked_about(labels):
    cells = ["1", "2", "3", "1,2", "2,3"]
    with pytest.raises(InputError, match=r"--problem_type=regression.*--problem_type=multi_label"):
        labels(cells, "auto")
    assert labels(cells, "regression")[-1] == 2.3
    assert labels(cells, "multi_label")[-1] == ("2", "3")


@pytest.mark.parametrize("point", ".,")
def test_one_odd_cell_does_not_turn_measurements_into_classes(labels, point):
    cells = [f"{n / 5:g}".replace(".", point) for n in range(20)]
    assert labels([*cells, f"\u22121{point}5"], "auto")[-1] == -1.5
    with pytest.raises(InputError, match="--problem_type=regression"):
        labels([*cells, "n/a"], "auto")
    with pytest.raises(InputError, match="line 22: the label 'n/a' is not a finite number"):
        labels([*cells, "n/a"], "regression")


def test_lists_of_one_are_single_labels(labels):
    rows = [{"text": "hi", "label": [label]} for label in "ab"]
    examples = read_labelled(rows, TableOptions(), problem_type="single_label")
    assert [x.label for x in examples] == labels(["['a']", '["b"]'], "single_label") == ["a", "b"]


@pytest.mark.parametrize("cells", [["1", "01"], ["1.1", "1.10"]])
def test_codes_of_one_value_stay_apart_with_a_warning(labels, caplog, cells):
    assert labels(cells) == cells
    assert "count as different labels" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["A+", "A", "A-", "-1", "1", "+", "-"],
        ["C", "C++", "C#", "N/A", "R&D"],
        ["very good", "good", "very bad", "[UNK]", "(1)", "(none)"],
        ["0.5", "1", "1.5"],
    ],
)
def test_ordinary_classes_raise_no_doubt(labels, caplog, cells):
    assert labels(cells) == cells
    assert not caplog.text


@pytest.mark.parametrize(("label", "known"), [("01", "1"), ("Yes.", "yes")])
def test_a_label_that_only_looks_like_the_models_is_named(labels, label, known):
    with pytest.raises(InputError, match=f"line 2: .*If it means '{known}'"):
        labels([label], "single_label", model=["0", known])


@pytest.mark.parametrize(
    "cell",
    [
        *("x,y", "x, y", "x;y", "x|y", "x\ny", "x y", "x/y", "x + y", "x&y", "x、y", "x\ty"),
        *("{'x', 'y'}", "('x', 'y')", "['x' 'y']", '["x","y"]', "{x,y}", "(x, y)", "'x', 'y'"),
        *("[np.str_('x'), np.str_('y')]", "array(['x', 'y'], dtype='<U1')", 'c("x", "y")'),
        "frozenset({'x', 'y'})",
    ],
)
def test_several_labels_are_noticed_and_the_messages_flags_read_them(labels, cell):
    cells = ["x", "y", cell]
    with pytest.raises(InputError, match=r"line 4: .*--problem_type=multi_label") as error:
        labels(cells)
    words = shlex.split(str(error.value).split("If it is, pass ")[1].split(". If")[0])
    flags = dict(word.removeprefix("--").split("=") for word in words)
    assert labels(cells, **flags) == [("x",), ("y",), ("x", "y")]
    assert labels(cells, "single_label") == cells


def test_short_sets_and_tuples_are_read(labels):
    cells = ["('x',)", "{'x'}", "set()", "()", "{}", "[1. 2.]", "(other)"]
    assert labels(cells, "multi_label") == [("x",), ("x",), (), (), (), ("1", "2"), ("(other)",)]


def test_names_with_commas_are_single_labels(labels, caplog):
    names = ["Smith, John", "Doe, Jane"]
    assert labels(names, "single_label") == names
    assert not caplog.text
    assert labels(names) == names
    assert "--problem_type=multi_label" in caplog.text


@pytest.mark.parametrize(
    ("cells", "message", "separator", "last"),
    [
        (["Doe, J|Li, K"], r"--label_separator='\|'", "|", ("Doe, J", "Li, K")),
        (["x", "y", "x y"], "--label_separator=space", "space", ("x", "y")),
        (["x", "y", "x/y"], "--label_separator=, to keep", ",", ("x/y",)),
    ],
)
def test_a_doubtful_separator_is_asked_for(labels, cells, message, separator, last):
    with pytest.raises(InputError, match=message):
        labels(cells, "multi_label")
    assert labels(cells, "multi_label", label_separator=separator)[-1] == last


@pytest.mark.parametrize("cell", ["{'x': 1}", "['x' 'y' ... 'z']", "[0. 1. 0.]", "[0, 0]"])
def test_what_is_no_list_of_names_is_refused(labels, cell):
    with pytest.raises(InputError, match=r"line 2: .*(not a whole list|vector)"):
        labels([cell], "multi_label")


@pytest.mark.parametrize("cells", [[str(n / 7) for n in range(20)], ["0,5", "2"]])
def test_measurements_are_not_taken_for_classes(labels, cells):
    with pytest.raises(InputError, match="--problem_type=regression"):
        labels(cells)
    assert labels(cells, "regression") == [float(cell.replace(",", ".")) for cell in cells]


def test_tags_of_one_meaning_get_one_spelling(tags):
    assert tags("B-PER I-PER O o B_PER b-PER") == "B-PER I-PER O O B-PER B-PER"
    assert tags("1.0 1 0") == "1 1 0"
    assert tags("B-X O O -") == "B-X O O O"
    assert tags("N n") == "N n"
    assert tags("PER-B PER-I - LOC-B", model="O B-PER I-PER") == "B-PER I-PER O LOC-B"


def test_types_that_look_alike_are_refused(tags):
    with pytest.raises(InputError, match="'Per' looks like 'PER'"):
        tags("B-PER I-Per")
    with pytest.raises(InputError, match=r"line 1: .*'b-per'. If it means 'PER'"):
        tags("b-per i-per o", model="O B-PER I-PER")


@pytest.mark.parametrize(
    ("endings", "label"),
    [
        ("us,US", "US"),
        ("x,e\u0301", "é"),
        ("x,y", "(B)"),
        ("x,y", "01"),
        ("x,y", "1.00e+00"),
        ("5,7", "7.0"),
    ],
)
def test_a_choices_label_finds_its_ending_however_it_is_spelled(tmp_path, endings, label):
    (tmp_path / "a.csv").write_text(f"context,ending0,ending1,label\nc,{endings},{label}\n")
    [choice] = iter_choices(tmp_path / "a.csv", TableOptions(), labelled=True)
    assert choice.label == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("context,ending0,ending1,label\nc,us,US,Us\n", "could mean two endings"),
        ("context,ending0,ending1,Ending1,label\nc,x,y,z,0\n", "name the same ending"),
    ],
)
def test_choices_that_look_alike_are_refused(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        list(iter_choices(tmp_path / "a.csv", TableOptions(), labelled=True))


@pytest.mark.real_data
def test_goemotions_needs_its_problem_type_and_banking77_does_not(real_data):
    def classes(name, problem_type):
        return [
            x.label
            for x in read_labelled(real_data / name, TableOptions(), problem_type=problem_type)
        ]

    with pytest.raises(InputError, match="--problem_type=multi_label"):
        classes("goemotions/train.csv", None)
    assert len(set().union(*classes("goemotions/train.csv", "multi_label"))) == 28
    assert classes("goemotions/train.csv", "auto") == classes("goemotions/train.csv", "multi_label")
    assert len(set(classes("banking77/train.csv", None))) == 77


@pytest.mark.parametrize(("step", "is_said"), [(50, True), (1, False)])
def test_rounded_amounts_are_not_taken_for_classes_in_silence(caplog, step, is_said):
    rows = [{"text": f"text {row}", "label": row % 20 * step} for row in range(60)]
    SINGLE_LABEL.read_training(rows, TableOptions(), LabelHints(detects_problem_type=True))
    assert ("--problem_type=regression" in caplog.text) == is_said


@pytest.mark.parametrize(
    ("cells", "rows"), [("2 0 1", "201"), ("2 0", "20"), ("3 1 2", "201"), ("2 -1 0 1", "201")]
)
def test_numbers_are_the_labels_of_a_head_that_has_no_names(cells, rows):
    table = [{"text": "a", "label": cell} for cell in cells.split()]
    unnamed = ("LABEL_0", "LABEL_1", "LABEL_2")
    read = read_labelled(table, TableOptions(), problem_type="single_label", model_labels=unnamed)
    assert [example.label for example in read] == [f"LABEL_{row}" for row in rows]


def test_labels_that_start_far_down_a_file_are_seen():
    rows = [{"text": "a"}] * 600
    settings = Settings(task="classification", labels=("x", "y"))
    assert not SINGLE_LABEL.has_labels(rows, TableOptions(), settings)
    assert SINGLE_LABEL.has_labels([*rows, {"text": "b", "label": "x"}], TableOptions(), settings)


def test_a_name_with_a_comma_stays_whole_where_a_list_or_a_model_has_it(labels):
    name, cells = "mind, body", ["mind, body", "x; Mind, body", "mind, body, x", "x, y"]
    expected = [(name,), (name, "x"), (name, "x"), ("x", "y")]
    assert labels(cells, "multi_label", model=[name, "x", "y"]) == expected
    assert labels([*cells[::2], '["mind, body"]'], "multi_label") == [*expected[::2], (name,)]
    assert labels(cells[:1], "multi_label") == [("mind", "body")]


def test_merges_beyond_the_first_five_are_named_too(labels, caplog):
    names = [f"topic {letter}" for letter in "abcdefg"]
    labels([*names, *names, *map(str.upper, names)])
    assert "'TOPIC F' and 'topic f'; 'TOPIC G' and 'topic g'." in caplog.text


def test_empty_cells_of_multi_label_data_are_counted_and_empty_lists_are_not(labels, caplog):
    labels(["a;b", "", "a", " "], "multi_label")
    assert "2 texts have no label, and are read as if none applies" in caplog.text
    caplog.clear()
    labels(['["a", "b"]', "[]"], "multi_label")
    assert "have no label" not in caplog.text
