"""pyproject.toml states what the project needs. The wheel, the lock, BUILD and lite/ follow it."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import keras_bert
from tests.support import ROOT

FOLDERS = ("keras_bert", "tasks", "export", "lite")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LITE = tomllib.loads((ROOT / "lite/pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
LOCK = re.findall(r"(?m)^[^#\s].*", (ROOT / "requirements_lock.txt").read_text())


def name_of(requirement):
    return canonicalize_name(Requirement(requirement).name)


def names_of(requirements):
    return set(map(name_of, requirements))


def files_in(folder):
    paths = (ROOT / folder).rglob("*")
    made = re.compile(r"__pycache__|\.egg-info|^lite/build/")
    names = (path.relative_to(ROOT).as_posix() for path in paths if path.is_file())
    return {name for name in names if not made.search(name)}


def imported_packages(folder):
    for name in files_in(folder):
        for node in ast.walk(ast.parse((ROOT / name).read_bytes() if name.endswith(".py") else "")):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A copy of the checkout, in which a wheel was built as `pip install .` builds it."""
    copy = tmp_path_factory.mktemp("checkout")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("BUILD", "LICENSE", "README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, copy)
    code = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    process = subprocess.run([sys.executable, "-c", code], cwd=copy, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return copy


def test_a_build_makes_no_name_that_differs_from_another_only_in_case(built):
    """On macOS and Windows, setuptools couldn't make `build/` beside `BUILD`."""
    names = {path.name for folder in (ROOT, built) for path in folder.iterdir()}
    folded = [name.casefold() for name in names]
    assert {name for name in names if folded.count(name.casefold()) > 1} == set()


def test_the_wheel_holds_every_source_file_and_nothing_else(built):
    [wheel] = built.glob(f"dist/keras3_bert-{keras_bert.__version__}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    sources = set().union(*map(files_in, FOLDERS)) - {"lite/pyproject.toml"}
    assert packed == {f"keras_bert/{name.removeprefix('keras_bert/')}" for name in sources}


def test_the_source_imports_only_what_its_distribution_asks_for():
    providers = metadata.packages_distributions()
    for project, folders in ((PROJECT, FOLDERS), (LITE, ["lite"])):
        packages = {name for folder in folders for name in imported_packages(folder)}
        packages -= {*sys.stdlib_module_names, "keras_bert"}
        declared = names_of(project["dependencies"])
        assert {x for x in packages if not names_of(providers.get(x, [])) & declared} == set()


def test_lite_has_the_librarys_version_and_bounds():
    assert LITE["version"] == keras_bert.__version__
    assert LITE["requires-python"] == PROJECT["requires-python"]
    assert set(LITE["dependencies"]) <= set(PROJECT["dependencies"])


def test_bazel_has_the_same_dependencies():
    statements = ast.parse((ROOT / "BUILD").read_text()).body
    lists = {
        node.targets[0].id: names_of(ast.literal_eval(node.value))
        for node in statements
        if isinstance(node, ast.Assign)
    }
    assert lists["DEPENDENCIES"] == names_of(PROJECT["dependencies"])
    assert lists["TEST_DEPENDENCIES"] == names_of(EXTRAS["test"]) - lists["DEPENDENCIES"]


def test_the_lock_pins_every_dependency_and_names_no_host():
    assert [x for x in LOCK if not re.fullmatch(r"[\w-]+(\[[\w, ]+\])?==[\w.]+", x)] == []
    pins = {name_of(line): line.partition("==")[2] for line in LOCK}
    for text in [*PROJECT["dependencies"], *EXTRAS["test"], *EXTRAS["dev"]]:
        if name_of(text) != PROJECT["name"]:
            assert pins[name_of(text)] in Requirement(text).specifier, f"{text}: run `make lock`."


def test_every_locked_package_here_accepts_python_3_11():
    """uv ignores an upper bound on Python. pip, which installs the lock for Bazel, doesn't."""
    pins = {(name_of(line), line.partition("==")[2]) for line in LOCK}
    installed = (x.metadata for x in metadata.distributions())
    bounds = {
        x["Name"]: SpecifierSet(x.get("Requires-Python", ""))
        for x in installed
        if (canonicalize_name(x["Name"]), x["Version"]) in pins
    }
    assert bounds
    assert [name for name, bound in bounds.items() if "3.11.7" not in bound] == []


def test_the_api_reference_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text()
    documented = tuple(re.findall(r"(?m)^::: (\S+)", page))
    lines = (ROOT / "tests/public_names.txt").read_text().splitlines()
    names = [line.partition("(")[0] for line in lines if line.startswith("keras_bert.")]
    missing = [x for x in names if x not in documented and x.rpartition(".")[0] not in documented]
    assert missing == []
