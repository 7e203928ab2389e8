"""`lite` gives the pipelines' answers, with no TensorFlow. `test_crossings` covers the families."""

import concurrent.futures
import functools
import json
import random
import zipfile

import keras
import pytest

import keras_bert
from keras_bert import lite
from tests import support
from tests.text import peer_tokenizers


@pytest.fixture(scope="module")
def exported(folders, tmp_path_factory):
    @functools.cache
    def export(task):
        path = tmp_path_factory.mktemp("lite") / "model.tflite"
        keras_bert.export.to_tflite(folders(task), path)
        return path

    return export


@pytest.mark.parametrize("task", support.TASKS)
def test_each_task_gives_the_pipelines_answers_under_threads(task, exported, pipelines):
    model, requests = lite.load(exported(task)), [support.requests(task, seed=x) for x in range(8)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda arguments: model.predict(*arguments), requests))
    support.assert_same_results(found, [pipelines(task).predict(*x) for x in requests])
    assert model.predict(*([] for _ in requests[0])) == []


@pytest.mark.parametrize("long_text", ["head_tail", "windows"])
def test_keywords_override_what_is_stored(long_text, exported, folders):
    (texts,), options = (
        support.requests("classification"),
        {"long_text": long_text, "max_seq_length": 9},
    )
    found = lite.load(exported("classification"), **options).predict(texts, top_k=2)
    expected = keras_bert.load(folders("classification"), **options).predict(texts, top_k=2)
    support.assert_same_results(found, expected)
    assert [list(x["scores"]) for x in found] == [list(x["scores"]) for x in expected]


def test_load_and_predict_import_no_tensorflow(exported, tmp_path):
    path, table = (
        exported("classification"),
        support.write_csv(tmp_path / "a.csv", ["text"], [["it"]]),
    )
    code = (
        "import sys, keras_bert.__main__ as program, keras_bert;"
        f"keras_bert.load({str(path)!r}).predict(['good']);"
        f"program.main(['predict', '--model={path}', '--input_file={table}']);"
        "assert not {'tensorflow', 'keras'} & sys.modules.keys()"
    )
    status, output, errors = support.run_python("-c", code)
    assert (status, errors) == (0, "")
    assert json.loads(output).keys() == {"label", "scores"}


def test_it_imports_nothing_of_the_library():
    sources = [path.read_text() for path in (support.ROOT / "lite").glob("*.py")]
    assert sources
    assert not any("import keras" in x or "from keras" in x for x in sources)


@pytest.mark.parametrize(("texts", "message"), [({"text": ["a"]}, "dict"), ([None], "index 0")])
def test_what_is_no_list_of_texts_is_refused(exported, texts, message):
    with pytest.raises(keras_bert.InputError, match=message):
        keras_bert.load(exported("tagging")).predict(texts)


def test_a_truncated_damaged_or_newer_file_is_refused(exported, tmp_path):
    content, path = exported("tagging").read_bytes(), tmp_path / "bad.tflite"
    for bad, message in ((content[:5000], "truncated"), (bytes(64) + content[64:], "damaged")):
        path.write_bytes(bad)
        with pytest.raises(lite.InputError, match=message):
            lite.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("settings.json", '{"format_version": 99}')
        archive.writestr("tokenizer_config.json", "{}")
    with pytest.raises(lite.InputError, match=r"version 99.*Upgrade"):
        lite.load(path)


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("task", support.TASKS)
def test_each_task_on_a_thousand_real_texts_in_several_scripts(task, real_data, tmp_path):
    name, folder, path = "google/bert_uncased_L-2_H-128_A-2", tmp_path / "a", tmp_path / "a.tflite"
    keras.utils.set_random_seed(0)
    head, arguments = support.HEADS.get(task, ("BertEncoder", {}))
    model = getattr(keras_bert, head).from_pretrained(name, **arguments)
    model.save_pretrained(folder, keras_bert.BertTokenizer.from_pretrained(name))
    keras_bert.export.to_tflite(folder, path)

    rng = random.Random(0)
    sets = (peer_tokenizers.real_texts(real_data, [x]) for x in ("xquad/*", "nsmc/*", "wnut17/*"))
    texts = [x for each, n in zip(sets, (600, 200, 200), strict=True) for x in rng.sample(each, n)]
    # Numbered, as two endings that are both [UNK] tie.
    endings = [[f"{i} {x[:40]}" for i, x in enumerate(rng.sample(texts, 3))] for _ in texts]
    request = {
        "question_answering": ([text[:40] for text in reversed(texts)], texts),
        "multiple_choice": (texts, endings),
        "fill_mask": ([f"{text[:20]} [MASK] {text[20:]}" for text in texts],),
    }.get(task, (texts,))
    expected = keras_bert.load(folder).predict(*request)
    support.assert_same_results(lite.load(path).predict(*request), expected)


def test_cut_texts_are_counted_in_one_warning_a_call(exported, caplog):
    texts = ["good " * 99, *["good"] * 2100, "bad " * 99]
    classifier, answerer = (
        lite.load(exported(x)) for x in ("classification", "question_answering")
    )
    caplog.clear()
    classifier.predict(texts)
    answerer.predict(["where " * 99, "where"], ["in rome"] * 2)
    assert [(x.levelname, x.getMessage()[:9]) for x in caplog.records if "cut" in x.message] == [
        ("WARNING", "2 of 2102"),
        ("WARNING", "1 of 2 te"),
    ]


def test_texts_in_a_script_that_the_model_lacks_are_counted(exported, pipelines, caplog):
    texts = ["สวัสดี ยินดีต้อนรับ", "the film สวัสดี", "", "good สวัสดี"]
    for model in (lite.load(exported("embedding")), pipelines("embedding")):
        caplog.clear()
        model.embed(texts)
        assert "1 of 4 texts are mostly [UNK]" in caplog.text


def test_an_embedder_warns_if_it_has_prompts_and_none_is_chosen(exported, caplog):
    model = lite.load(exported("embedding"))
    model.embed(["good"])
    model._settings["prompts"] = {"query": "where ", "document": ""}
    model.embed(["good"], prompt="document")
    assert "prompt" not in caplog.text
    model.predict(["good", "bad"])
    assert caplog.text.count("has prompts (query), and none is used") == 1
