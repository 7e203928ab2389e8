"""The shape that docs/architecture.md describes."""

import ast
import collections
import re
import shutil
import subprocess
import sys

import pytest
import tensorflow as tf

from keras_bert import task_specs
from keras_bert.pipelines.direct_calls import traced_once, traced_when_it_pays
from tests.support import ROOT, run_python

# A folder imports only those before it.
ORDER = [
    *("lite", "errors", "io", "config", "cli", "keras_compat", "layers", "families", "text"),
    *("checkpoints", "data", "evaluation", "models", "training", "engines", "pipelines", "pages"),
    *("task_specs", "auto", "distill", "export", "tasks", "sklearn"),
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
    r"register_post_import_hook": "keras_bert/keras_compat/registry.py",
    r"_get_source": "keras_bert/io/workbooks.py",
    r"call_flat": "keras_bert/pipelines/direct_calls.py",
    r"_keras_mask|keras\.src": "keras_bert/keras_compat/internals.py",
}


def imported_folders(source):
    """Leaves out what only type checkers import, and the table of tasks, which imports on use."""
    source = re.sub(
        r"if TYPE_CHECKING:\n(    .*\n|\n)+|from keras_bert import task_specs", "", source
    )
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
        for folder in set(imported_folders(SOURCES[name]))
        - {"__version__", "__main__"}  # Launchers call it.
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


def test_no_code_outside_a_tasks_own_modules_asks_which_task_it_has():
    names = "|".join({*task_specs.MODULES, *task_specs.TASKS})
    asks = rf"(task|kind|spec\.name) (==|!=|(not )?in) .*\"({names})\"|isinstance\(.*Pipeline\)"
    users = [name for name, source in SOURCES.items() if re.search(asks, source)]
    # Other people's formats have their own ideas of a head.
    own = rf"keras_bert/checkpoints/|(keras_bert/task_specs|tasks)/({names})\.py"
    assert [name for name in users if not re.match(own, name)] == []


def test_opening_a_model_imports_no_code_that_trains_or_scores(folders):
    code = (
        f"import sys, keras_bert; keras_bert.load({folders('classification')!r}).predict(['a']);"
        "print(*(x for x in sys.modules if x.startswith('keras_bert.')))"
    )
    modules = run_python("-c", code)[1].split()
    unwanted = (
        r"keras_bert\.(training|evaluation|auto|distill|tasks|task_specs\.|data\.pretraining)"
    )
    assert "keras_bert.pipelines.classification" in modules
    assert [name for name in modules if re.match(unwanted, name)] == []
    paths = [f"{name.replace('.', '/').replace('keras_bert/lite', 'lite')}.py" for name in modules]
    assert [x for x in paths if re.search(r"(from|import) sklearn", SOURCES.get(x, ""))] == []


@pytest.mark.slow
def test_mypy_knows_the_public_functions(tmp_path):
    (tmp_path / "program.py").write_text(
        "import keras_bert.export\n"
        "keras_bert.load('model').embed(['a']).shape\n"
        "keras_bert.train('rows.csv', 'out', effort='quick').predict(['a'])\n"
        "keras_bert.train('rows.csv', 'out', efort='quick')\n"
        "keras_bert.load('model', max_seq_length='long')\n"
        "keras_bert.export.to_tflite('model', output='a.tflite', quantize='int8').agreement\n"
        "keras_bert.export.to_tflite('model', 'a.tflite', quantise='int8')\n"
        "keras_bert.export.to_saved_model('model', 'out', mediapipe=True)\n"
    )
    shutil.copytree(ROOT / "keras_bert", tmp_path / "keras_bert")  # As a wheel installs it.
    for folder in ("tasks", "export", "lite"):
        shutil.copytree(ROOT / folder, tmp_path / "keras_bert" / folder)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nignore_missing_imports = True\nfollow_imports = silent\n"
        "[mypy-keras.*,keras_hub.*,tensorflow.*,tensorflow_datasets.*,jax.*]\n"
        "follow_imports = skip\n"
    )
    command = [sys.executable, "-m", "mypy", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d+): error", output) == ["4", "5", "7", "8"], output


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


def test_a_few_batches_are_not_traced_but_a_single_text_or_a_long_job_is():
    def modes(rows, calls):
        seen = []
        call = traced_when_it_pays(lambda x: seen.append(tf.executing_eagerly()) or x)
        for _ in range(calls):
            assert call({"text": tf.constant(["a"] * rows)})["text"].shape == [rows]
        return seen

    assert modes(1, 3) == [False]
    assert modes(2, 3) == [True] * 3
    assert modes(2, 50) == [True] * 12 + [False]


def test_a_class_name_has_one_meaning():
    """`lite/` is a distribution of its own, so it repeats a few of the library's."""
    sources = [x for name, x in SOURCES.items() if not name.startswith("lite/")]
    names = collections.Counter(re.findall(r"^class ([A-Z]\w*)", "\n".join(sources), re.MULTILINE))
    # `export.Report` is a released name.
    assert [name for name, count in names.items() if count > 1] == ["Report"]
