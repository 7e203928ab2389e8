"""No module imports itself by way of others, even inside a function."""

import ast
import graphlib
import importlib.util
import re

from tests.support import ROOT


def modules():
    """Returns each source file under its module's name."""
    paths = {}
    for folder in ("keras_bert", "tasks", "export", "lite"):
        for path in (ROOT / folder).rglob("*.py"):
            name = ".".join(path.relative_to(ROOT).with_suffix("").parts)
            paths["keras_bert." + name.removeprefix("keras_bert.")] = path
    return paths


def imports(name, path, known):
    """Yields the modules that a file imports. A package counts as its `__init__`."""
    source = re.sub(r"(?m)^if TYPE_CHECKING:\n(    .*\n|\n)+", "", path.read_text("utf-8"))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            choices = [[alias.name, f"{alias.name}.__init__"] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, name.rpartition(".")[0])
            inner = (f"{base}.{alias.name}" for alias in node.names)
            choices = [[x, f"{x}.__init__", base, f"{base}.__init__"] for x in inner]
        else:
            continue
        for candidates in choices:
            yield from [candidate for candidate in candidates if candidate in known][:1]


def test_no_import_cycles():
    paths = modules()
    del paths["keras_bert.__init__"]  # It names every public module, and loads each on first use.
    graph = {name: set(imports(name, path, paths)) - {name} for name, path in paths.items()}
    assert "keras_bert.text.vocabulary" in graph["keras_bert.text.tokenizer"]
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError lists the modules.
