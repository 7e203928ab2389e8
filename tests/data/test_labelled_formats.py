"""Classes as labelling tools export them, as fastText's lines, and as a folder for each class."""

import json

import pandas as pd
import pytest

from keras_bert.data.readers.inputs import detect_task
from keras_bert.data.readers.texts import iter_texts, read_labelled
from keras_bert.data.tables.sources import TableOptions, as_source
from keras_bert.errors import InputError

TEXTS = ["good", "bad", "unseen"]


def prodigy_choice(text, labels):
    options = [{"id": "x", "text": "X"}, {"id": "y", "text": "Y"}]
    answer = "accept" if labels else "ignore"
    return [{"text": text, "options": options, "accept": labels, "answer": answer, "_view_id": "c"}]


def prodigy_binary(text, labels):
    answers = {label: "accept" if label in labels else "reject" for label in "xy"}
    return [
        {"text": text, "label": x, "answer": y, "_input_hash": text} for x, y in answers.items()
    ]


def label_studio(text, labels):
    result = [{"from_name": "topic", "type": "choices", "value": {"choices": labels}}]
    annotations = [{"result": result, "was_cancelled": not labels}]
    return [{"id": text, "data": {"text": text}, "annotations": annotations, "predictions": []}]


def label_studio_table(text, labels):
    row = {"id": text, "text": text, "annotator": 1, "annotation_id": 5, "lead_time": 2.5}
    if not labels:
        return [row | {"annotator": None, "annotation_id": None, "label": None}]
    return [row | {"label": labels[0] if len(labels) == 1 else json.dumps({"choices": labels})}]


def doccano(text, labels):
    return [{"id": text, "text": text, "label": labels, "Comments": []}]


def doccano_csv(text, labels):
    return [{"id": text, "text": text, "label": "#".join(labels), "Comments": ""}]


EXPORTS = [
    (prodigy_choice, "jsonl"),
    (prodigy_binary, "jsonl"),
    (prodigy_binary, "csv"),
    (label_studio, "json"),
    (label_studio_table, "json"),
    (label_studio_table, "csv"),
    (doccano, "jsonl"),
    (doccano_csv, "csv"),
]


def exported(folder, tool, extension, label_sets):
    rows = [row for pair in zip(TEXTS, label_sets, strict=False) for row in tool(*pair)]
    content = {
        "csv": pd.DataFrame(rows).to_csv(index=False),
        "json": json.dumps(rows, indent=1),
        "jsonl": "\n".join(map(json.dumps, rows)),
    }
    (folder / f"a.{extension}").write_text(content[extension])
    return folder / f"a.{extension}"


def labelled(source, problem_type="auto", **flags):
    options = TableOptions(**flags)
    task, table = detect_task(source, options)
    assert task == "classification"
    return [(x.text, x.label) for x in read_labelled(table, options, problem_type=problem_type)]


@pytest.mark.parametrize(("tool", "extension"), EXPORTS)
def test_each_tool_gives_its_classes_and_counts_the_unannotated(tool, extension, tmp_path, caplog):
    path = exported(tmp_path, tool, extension, [["x"], ["y"], []])
    assert labelled(path) == [("good", "x"), ("bad", "y")]
    [message] = caplog.messages
    assert "skipped" in message
    assert labelled(path, "single_label") == [("good", "x"), ("bad", "y")]
    assert list(dict.fromkeys(x.text for x in iter_texts(path, TableOptions()))) == TEXTS


@pytest.mark.parametrize(("tool", "extension"), EXPORTS)
def test_each_tool_gives_several_labels_for_a_text(tool, extension, tmp_path):
    path = exported(tmp_path, tool, extension, [["x", "y"], ["y"]])
    assert labelled(path) == [("good", ("x", "y")), ("bad", ("y",))]


@pytest.mark.parametrize("tool", [label_studio_table, doccano_csv])
def test_a_comma_in_a_tools_label_separates_nothing(tool, tmp_path):
    path = exported(tmp_path, tool, "csv", [["x", "y"], ["y, z"]])
    assert labelled(path)[1] == ("bad", ("y, z",))


def test_an_export_may_be_joined_to_a_plain_table(tmp_path):
    path = exported(tmp_path, label_studio_table, "csv", [["x"], []])
    assert labelled([path, [{"text": "more", "label": "y"}]]) == [("good", "x"), ("more", "y")]


def test_rejections_of_prodigys_only_label_are_the_other_class():
    answers = zip(TEXTS, ["accept", "reject", "ignore"], strict=True)
    rows = [{"text": text, "label": "SPAM", "answer": answer} for text, answer in answers]
    assert labelled(rows) == [("good", "SPAM"), ("bad", "not SPAM")]
    assert labelled(rows, label_column="answer") == [("good", "accept"), ("bad", "reject")]


def test_beside_other_classes_a_rejection_is_no_class(caplog):
    def asked(label):
        answers = {f"is {label}": "accept", f"isn't {label}": "reject"}
        return [{"text": text, "label": label, "answer": x} for text, x in answers.items()]

    def labels(*sources, **known):
        read = read_labelled(list(sources), TableOptions(), problem_type="auto", **known)
        return [x.label for x in read]

    assert labels(asked("x"), [{"text": "a", "label": "x"}]) == ["x", "not x", "x"]
    assert labels(asked("x"), start_labels=["p", "q"]) == ["x", "not x"]
    assert not caplog.text
    assert labels(asked("x"), [{"text": "a", "label": "y"}]) == ["x", "y"]
    assert "1 of 3 rows have no label and are skipped" in caplog.text
    assert labels(asked("x"), asked("y")) == ["x", "y"]
    assert labels(asked("x"), start_labels=["x", "y", "z"]) == ["x"]


def test_older_versions_of_doccano_call_the_text_data():
    assert labelled([{"id": 1, "data": "good", "label": ["C#"]}], "single_label") == [
        ("good", "C#")
    ]


def test_doccanos_empty_rows_are_counted_though_no_row_has_two_labels(caplog):
    rows = [{"id": 1, "text": "a", "label": x, "Comments": []} for x in (["x"], [], [])]
    assert labelled(rows, "multi_label") == [("a", ("x",)), ("a", ()), ("a", ())]
    assert "2 texts have no label" in caplog.text


def test_a_column_of_other_answers_is_not_prodigys():
    rows = [{"text": "a", "label": "x", "answer": answer} for answer in ("reject", "maybe")]
    assert len(labelled(rows)) == 2


def test_label_studios_choices_can_be_named_and_the_last_annotation_counts(caplog):
    [first], [second] = label_studio("good", ["x"]), label_studio("good", ["y"])
    first["annotations"] += second["annotations"]
    assert labelled([first], "single_label", label_column="topic") == [("good", "y")]
    rows = label_studio_table("good", ["x"]) + label_studio_table("good", ["y"])
    assert labelled(rows) == [("good", "y")]
    assert caplog.text.count("several annotations") == 2


@pytest.mark.parametrize("name", ["cooking.train", "a.txt", "a.tsv"])
def test_fasttexts_labels_are_never_part_of_the_text(tmp_path, name):
    path = tmp_path / name
    path.write_bytes("\ufeff__label__tv\ta, b\r\n\r\nmy tap\t__label__sink\r\n".encode())
    assert labelled(path) == [("a, b", "tv"), ("my tap", "sink")]
    assert [example.text for example in iter_texts(path, TableOptions())] == ["a, b", "my tap"]
    path.write_text("__label__tv __label__sink both\n__label__tv one\n")
    assert labelled(path) == [("both", ("tv", "sink")), ("one", ("tv",))]


def test_a_folder_holds_each_class(tmp_path, caplog):
    contents = {"pos/1.txt": "good\nfilm\n", "neg/old/2.txt": "bad", "neg/.hidden.txt": "x"}
    for name, content in (contents | {"urls.txt": "x", "neg/3.png": "x"}).items():
        (tmp_path / "train" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "train" / name).write_text(content)
    assert labelled(tmp_path / "train") == [("bad", "neg"), ("good\nfilm", "pos")]
    assert "2 files are not read" in caplog.text
    with pytest.raises(InputError, match=f"Name one, such as {tmp_path / 'train'}"):
        labelled(tmp_path)
    with pytest.raises(InputError, match="is a folder"):
        labelled(tmp_path / "train/pos")


@pytest.mark.parametrize("has_hash", [True, False])
def test_prodigys_questions_about_one_text_are_one_row(has_hash, caplog):
    answers = {"good": "aar", "bad": "rar", "dull": "rrr"}
    rows = [
        {"text": text, "label": label, "answer": {"a": "accept", "r": "reject"}[answer]}
        | ({"_input_hash": hash(text)} if has_hash else {})
        for text, three in answers.items()
        for label, answer in zip("xyz", three, strict=True)
    ]
    assert labelled(rows) == [("good", ("x", "y")), ("bad", ("y",))]
    assert "1 texts are skipped" in caplog.text


def test_label_studios_tasks_of_two_projects_may_share_an_id(caplog):
    rows = label_studio_table("good", ["x"]) + label_studio_table("bad", ["y"])
    assert labelled([row | {"id": 1} for row in rows]) == [("good", "x"), ("bad", "y")]
    assert "several annotations" not in caplog.text


def test_predictions_under_many_labelled_rows_are_not_labels():
    true = [{"text": f"text {n}", "label": "xy"[n % 2], "score": ""} for n in range(600)]
    predicted = [{"text": "new", "label": "x", "score": "0.4321000874042511"}]
    assert len(labelled(true)) == 600
    with pytest.raises(InputError, match="predict"):
        labelled(true + predicted)


def test_a_teachers_scores_are_labels_in_python_but_not_in_a_file(tmp_path, caplog):
    rows = [{"text": text, "score": 0.4321000874042511 / 2**n} for n, text in enumerate(TEXTS)]
    assert [label for _, label in labelled(rows, "regression")] == [row["score"] for row in rows]
    assert "agreement with that model" in caplog.text
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pytest.raises(InputError, match="holds a model's predictions"):
        labelled(path, "regression")


@pytest.mark.parametrize("flags", [{"text_column": "title,text"}, {"text_pair_column": "title"}])
def test_prodigy_rows_are_one_text_only_if_all_their_read_columns_are(flags, caplog):
    answers = [
        ("a", "x", "accept"),
        ("b", "y", "accept"),
        ("c", "x", "accept"),
        ("c", "x", "reject"),
    ]
    rows = [
        {"title": t, "text": "-", "label": x, "answer": y, "_input_hash": 1} for t, x, y in answers
    ]
    examples = read_labelled(as_source(rows), TableOptions(**flags), problem_type="auto")
    assert [x.label for x in examples] == ["x", "y", "x"]
    assert "1 rows repeat a text and a label" in caplog.text


@pytest.mark.parametrize(
    ("flag", "label", "unread"), [(None, "x", "data.label"), ("label", "y", "topic")]
)
def test_a_label_in_label_studios_data_is_read_or_named(flag, label, unread, caplog):
    rows = label_studio("good", ["x"])
    rows[0]["data"]["label"] = "y"
    options = TableOptions(label_column=flag)
    assert read_labelled(as_source(rows), options, problem_type="single_label")[0].label == label
    assert f"not read: {unread!r}" in caplog.text
