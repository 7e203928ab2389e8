"""The shape that docs/architecture.md describes."""

import ast
import re

import pytest
import tensorflow as tf

from keras_bert.pipelines.direct_calls import traced_once
from tests.support import ROOT, TASKS, run_python

# A folder imports only those before it.
ORDER = [
    *("lite", "errors", "io", "families", "config", "cli", "layers", "text", "checkpoints", "data"),
    *("evaluation", "models", "training", "engines", "pipelines", "pages", "export", "tasks"),
]
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("keras_bert", "tasks", "export", "lite")
    for path in sorted((ROOT / folder).rglob("*.py"))
}

# Each private API of another library, and the one file that may use it.
FENCES = {
    r"tensorflow\.python\b": None,
    r"numpy\._core|np\._core": None,
    r"_is_gcs_disabled": "keras_bert/data/readers/catalog.py",
    r"register_post_import_hook": "keras_bert/models/registry.py",
    r"call_flat": "keras_bert/pipelines/direct_calls.py",
    r"_keras_mask|keras\.src": "keras_bert/layers/keras_internals.py",
}


def imported_folders(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and not node.level:
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("keras_bert."))


def test_imports_point_one_way():
    places = {name: name.removeprefix("keras_bert/").split("/")[0] for name in SOURCES}
    wrong = [
        f"{name} imports {folder}"
        for name, place in places.items()
        if not place.startswith("__")
        for folder in set(imported_folders(SOURCES[name])) - {"__version__"}
        if ORDER.index(folder) > ORDER.index(place.removesuffix(".py"))
    ]
    assert not wrong


@pytest.mark.parametrize("pattern", FENCES)
def test_a_private_api_stays_behind_its_fence(pattern):
    users = [name for name, source in SOURCES.items() if re.search(pattern, source)]
    assert users == ([FENCES[pattern]] if FENCES[pattern] else [])


def test_the_switch_that_keeps_tfds_off_googles_bucket_still_works(monkeypatch):
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "exists", lambda path: True)  # So nothing is asked of it.
    for is_off in (False, True):
        monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", is_off)
        assert gcs_utils.is_dataset_on_gcs("glue") != is_off


def test_a_direct_call_gives_what_the_function_does():
    table = tf.constant([10, 20])
    call = traced_once(lambda inputs: {"sum": inputs["a"] + tf.gather(table, inputs["b"])})
    assert call({"b": tf.constant([1, 0]), "a": tf.constant([1, 2])})["sum"].numpy().tolist() == [
        21,
        12,
    ]


def test_tensor_names_stand_in_the_families_alone():
    users = [name for name, x in SOURCES.items() if re.search(r"[\"'](bert|cls)\.[a-z]", x)]
    assert users
    assert all(name.startswith("keras_bert/families/") for name in users)


def test_only_other_peoples_formats_branch_on_a_tasks_name():
    pattern = rf"task (==|!=|(not )?in) .*\"({'|'.join(TASKS)})\""
    users = [name for name, source in SOURCES.items() if re.search(pattern, source)]
    assert all(
        re.match(r"keras_bert/checkpoints/(huggingface|keras_hub|sentence)", x) for x in users
    ), users


def test_python_use_shows_none_of_tensorflows_chatter(folders):
    code = f"import keras_bert; keras_bert.load({folders()!r}).predict(['a'])"
    assert run_python("-c", code) == (0, "", "")


@pytest.mark.slow
def test_a_direct_call_with_a_branch_ends_even_with_one_thread():
    code = (
        "import tensorflow as tf; from keras_bert.pipelines.direct_calls import traced_once;"
        "inner = tf.function(lambda x: tf.cond(x > 0, lambda: tf.as_string(x), lambda: 'no'));"
        "print(traced_once(inner)(tf.constant(1)).numpy())"
    )
    assert run_python("-c", code, env={"TF_NUM_INTEROP_THREADS": "1"})[:2] == (0, "b'1'\n")
