import fnmatch
import random

import pandas as pd
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.data.readers import reviews
from keras_bert.io.outputs import VECTORS
from tests import support

TOPICS = {"praise": support.GOOD, "blame": support.BAD, "place": support.CITIES}
DESCRIPTIONS = {name: " ".join(words) for name, words in TOPICS.items()}


def labelled(count, seed=0):
    rng = random.Random(seed)
    topics = rng.choices(list(TOPICS), k=count)
    words = (" ".join(rng.choices(TOPICS[topic], k=4)) for topic in topics)
    return {"@" + support.sentence(rng, x, 3): y for x, y in zip(words, topics, strict=True)}


TRUTH = labelled(300)
TEST = [{"text": text, "label": label} for text, label in labelled(100, seed=1).items()]


@pytest.fixture(scope="module")
def flags(folders):
    return {"init_checkpoint": folders(hidden_size=64), "labels": DESCRIPTIONS}


@pytest.fixture(scope="module")
def rounds(flags, tmp_path_factory):
    """Each round's folder and model, for a user who fills in every sheet."""
    home = tmp_path_factory.mktemp("rounds")
    pd.DataFrame({"id": range(len(TRUTH)), "text": list(TRUTH)}).to_csv(home / "a.csv", index=False)
    files, rounds = [home / "a.csv"], []
    for folder in (home / f"round{number}" for number in range(4)):
        rounds.append((folder, keras_bert.train(files, folder, **flags)))
        sheet = pd.read_csv(path := folder / "label_next.csv")
        assert sheet.label.isna().all()
        sheet["label"] = sheet.text.str.removeprefix("'").map(TRUTH)
        sheet.sort_values("text").to_csv(path, sep=";", index=False)
        files.append(path)
    return rounds


def test_names_alone_give_a_model_and_no_score(rounds):
    folder, model = rounds[0]
    assert model.evaluate(TEST)["eval_accuracy"] > 0.7
    assert model.predict(["a text"])[0].keys() == {"label", "scores", "in_scope"}
    assert not [name for name in model.report if name.startswith("eval_")]
    assert "which is 150 labels" in keras_bert.load(folder).report.summary
    assert "No score yet" in (folder / "report.html").read_text()
    assert "model-index" not in (folder / "README.md").read_text()


def test_only_the_random_rows_give_the_score(rounds):
    sheets = pd.concat(pd.read_csv(x / "label_next.csv", sep=";") for x, _ in rounds[:3])
    assert sheets.id.nunique() == 150
    assert sheets.picked_as.value_counts().to_dict() == {"informative": 120, "random": 30}
    report = rounds[3][1].report
    assert report["eval_examples"] == 30
    assert "Another 120 labelled rows" in report["method"]
    low, high = report["intervals"]["eval_accuracy"]
    assert 0.7 < low <= rounds[3][1].evaluate(TEST)["eval_accuracy"] <= high


def test_whatever_holds_texts_or_vectors_is_private(rounds):
    folder = rounds[0][0]
    ignored = (folder / ".gitignore").read_text().split()
    text = pd.read_csv(folder / "label_next.csv", sep=";").text[0][2:].encode()
    quoting = {x.name for x in folder.rglob("*") if x.is_file() and text in x.read_bytes()}
    assert "label_next.csv" in quoting
    for name in (*quoting, VECTORS, "label_next.xlsx", "Copy of label_next (1).csv"):
        assert any(fnmatch.fnmatch(f"/{name}", pattern) for pattern in ignored), name


def test_a_later_round_reads_the_vectors_and_mends_a_suspect(rounds, flags, tmp_path, capsys):
    rows = pd.DataFrame({"text": list(TRUTH), "label": list(TRUTH.values())})
    wrong = rows.label[:3].map({"praise": "place", "place": "blame", "blame": "place"})
    rows.assign(label=[*wrong, *rows.label[3:]]).to_csv(data := rounds[0][0] / "all.csv")
    keras_bert.train(data, tmp_path / "first", effort="quick", **flags)
    assert "Embedding" not in capsys.readouterr().err
    assert not (tmp_path / "first/label_next.csv").exists()
    sheet = pd.read_csv(path := tmp_path / "first/suspects.csv")
    assert set(sheet.text[:3].str.removeprefix("'")) == set(rows.text[:3])
    sheet.assign(label=sheet.text.str.removeprefix("'").map(TRUTH)).to_csv(path, index=False)
    start = {"init_checkpoint": flags["init_checkpoint"], "effort": "quick"}
    report = keras_bert.train(f"{data},{path}", tmp_path / "second", **start).report
    assert report["eval_examples"] == len(rows)
    assert all(row["label"] == TRUTH[row["text"]] for row in report["suspects"])


def test_three_texts_and_an_eval_file_give_a_score_from_a_classifiers_encoder(rounds, tmp_path):
    (texts := tmp_path / "texts.txt").write_text("\n".join(list(TRUTH)[:3]))
    start = {"init_checkpoint": rounds[3][0], "labels": DESCRIPTIONS}
    model = keras_bert.train(texts, tmp_path / "out", eval_file=TEST, **start)
    assert model.report["eval_accuracy"] == model.evaluate(TEST)["eval_accuracy"] > 0.5
    assert "calibrate" in model.report["method"]
    assert len(pd.read_csv(tmp_path / "out/label_next.csv")) == 3


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [0, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_many_labels_give_a_target_and_a_scope(flags, tmp_path, epochs):
    rows = [{"text": x, "label": y if len(x) % 2 else None} for x, y in TRUTH.items()]
    rows += [{"text": "the " * count, "label": "none"} for count in range(1, 11)]
    more = {"num_train_epochs": epochs, "target_precision": 0.8, "out_of_scope_label": "none"}
    model = keras_bert.train(rows, tmp_path, **flags, **more)
    assert list(model.labels) == sorted(TOPICS)
    assert model.report["eval_examples"] == sum(row["label"] in TOPICS for row in rows)
    usual, other = model.predict([rows[0]["text"], "the " * 12])
    assert usual["in_scope"]
    assert (other["in_scope"], other["confident"]) == (False, False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target_precision": 0.9}, "can't be measured yet: it takes 30 .* there are 10"),
        ({"num_train_epochs": 1}, "asks for fine-tuning"),
        ({"labels": None}, "Pass the same --labels again"),
        ({"labels": "praise,blame"}, "--labels has no 'place'"),
        ({"labels": "praise"}, "two categories or more"),
        ({"problem_type": "multi_label"}, "has no effect beside --labels"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(rounds, flags, tmp_path, changes, message):
    files = [rounds[0][0].parent / "a.csv", rounds[0][0] / "label_next.csv"]
    with pytest.raises(InputError, match=message):
        keras_bert.train(files, tmp_path / "out", **flags | changes)
    assert not (tmp_path / "out").exists()


def test_only_random_rows_that_are_off_topic_count_in_the_score(flags, tmp_path):
    rows = [{"text": x, "label": y, "picked_as": "random"} for x, y in list(TRUTH.items())[:45]]
    rows += [
        {
            "text": "the " * count if count > 2 else list(TRUTH)[50 + count] + " a",
            "label": "none",
            "picked_as": "informative" if count > 5 else "random",
        }
        for count in range(1, 21)
    ]
    texts, sheet = tmp_path / "texts.csv", tmp_path / "label_next.csv"
    pd.DataFrame({"text": [*TRUTH, *(row["text"] for row in rows[45:])]}).to_csv(texts, index=False)
    keys = [reviews.row_key(row["text"]) for row in rows]
    pd.DataFrame(rows).assign(**{reviews.SUGGESTED: "", reviews.ROW_KEY: keys}).to_csv(
        sheet, index=False
    )
    model = keras_bert.train([texts, sheet], tmp_path / "out", out_of_scope_label="none", **flags)
    assert (model.report["eval_examples"], model.report["scope"]["off_topic_count"]) == (45, 5)
    assert model.report["scope"]["missed_count"]
    assert model.settings.held_out_shares["rows"] == len(TRUTH) + 20


@pytest.mark.parametrize("epochs", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_shares_at_training_time_are_those_of_all_texts_whichever_have_labels(
    flags, tmp_path, epochs
):
    rng = random.Random(0)
    junk = {" ".join(rng.choices(["where", "new", "x", "b"], k=8)) for _ in range(75)}
    rows = [{"text": x, "label": None if n % 5 else y} for n, (x, y) in enumerate(TRUTH.items())]
    rows += [{"text": x, "label": "none"} for x in sorted(junk)]
    flags = flags | {"labels": DESCRIPTIONS | {"None": ""}, "num_train_epochs": epochs}
    model = keras_bert.train(
        rows, tmp_path, out_of_scope_label="none", target_precision=0.9, **flags
    )
    assert set(model.settings.labels) == set(TOPICS)
    results = model.predict([row["text"] for row in rows])
    for name in ("in_scope", "confident"):
        share = sum(x[name] for x in results) / len(results)
        assert model.settings.held_out_shares[name] == pytest.approx(share, abs=0.05)
        assert 0.1 < share < 0.9  # Or storing none or all would pass.


def test_unlabelled_junk_does_not_bring_rows_that_were_ruled_out_back_in(flags, tmp_path):
    rng = random.Random(0)
    junk = [" ".join(rng.choices(["where", "new", "x", "b"], k=6)) for _ in range(60)]
    rows = [{"text": x, "label": None if n % 12 else y} for n, (x, y) in enumerate(TRUTH.items())]
    rows += [{"text": x, "label": None if n % 4 else "none"} for n, x in enumerate(junk)]
    model = keras_bert.train(rows, tmp_path, out_of_scope_label="none", **flags)
    assert sum(x["in_scope"] for x in model.predict(junk)) <= 3
    assert sum(x["in_scope"] for x in model.predict([x["text"] for x in TEST])) >= 0.9 * len(TEST)
