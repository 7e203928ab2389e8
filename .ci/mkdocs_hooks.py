"""Builds the site from pages that are written to be read in the repository."""

import inspect
import pkgutil
import posixpath
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parent.parent
TOP_PAGES = {
    "README.md": "overview.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
# Code is matched first, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"(?ms)^(`{3,}).*?^\1$|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)")

_installed = tempfile.TemporaryDirectory()


@event_priority(100)  # Before mkdocstrings reads its settings.
def on_config(config: MkDocsConfig) -> None:
    """Shows mkdocstrings the package as it is installed, with `tasks` and `export` inside it."""
    package = Path(_installed.name, "keras_bert")
    shutil.copytree(ROOT / "keras_bert", package, dirs_exist_ok=True)
    for name in ("tasks", "export", "lite"):
        shutil.copytree(ROOT / name, package / name, dirs_exist_ok=True)
    config.plugins["mkdocstrings"].config.handlers["python"]["paths"] = [_installed.name]


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Adds the top folder's pages, and a page for each source file or folder that is linked."""

    def add(path: str) -> str:
        """Returns the site's name for a path of the repository. MkDocs reports a missing one."""
        if path.startswith("docs/") or not (ROOT / path).exists():
            return path.removeprefix("docs/")
        name = TOP_PAGES.get(path, f"source_{path.replace('/', '_').replace('.', '_')}.md")
        if files.get_file_from_path(name) is None:
            inclusion = InclusionLevel.INCLUDED if path in TOP_PAGES else InclusionLevel.NOT_IN_NAV
            files.append(page := File.generated(config, name, content="", inclusion=inclusion))
            page.content_string = relinked(*_as_markdown(path))
        return name

    def relinked(text: str, folder: str) -> str:
        def replace(match: re.Match[str]) -> str:
            if not match["path"]:
                return match[0]
            return f"]({add(posixpath.normpath(posixpath.join(folder, match['path'])))}"

        return CODE_OR_LINK.sub(replace, text)

    for page in files.documentation_pages():
        page.content_string = relinked(page.content_string, "docs")
    for path in TOP_PAGES:
        add(path)


def _as_markdown(path: str) -> tuple[str, str]:
    """Returns a page that shows a file or a folder, and the folder that its links start from."""
    source = ROOT / path
    if source.suffix == ".md":
        return source.read_text("utf-8"), posixpath.dirname(path)
    heading = f"---\nsearch:\n  exclude: true\n---\n# {path.replace('_', '&#95;')}\n\n"
    if source.is_dir():
        children = sorted(x for x in source.iterdir() if x.name != "__pycache__")
        rows = (
            f"- [`{x.name}`]({x.name})" if x.suffix == ".py" or x.is_dir() else f"- `{x.name}`"
            for x in children
        )
        return heading + "\n".join(rows), path
    return f"{heading}``````{source.suffix[1:]}\n{source.read_text('utf-8')}\n``````\n", ""


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Rewrites two things that GitHub reads and Python-Markdown doesn't."""
    markdown = re.sub(r"(?m)^(```\w+) no-run$", r"\1", markdown)
    # In a table, GitHub needs a backslash before a bar even inside code.
    code = re.compile(r"`[^`]*`")
    return re.sub(
        r"(?m)^\|.*", lambda row: code.sub(lambda x: x[0].replace(r"\|", "|"), row[0]), markdown
    )


class FlagsAsKeywords(griffe.Extension):
    """A command's function gets its keywords from a decorator, so they are read at run time."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if not any(x.callable_path.startswith("keras_bert.cli.options.") for x in func.decorators):
            return
        function = pkgutil.resolve_name(func.path)
        func.parameters = griffe.Parameters(
            *(
                griffe.Parameter(
                    x.name,
                    kind=griffe.ParameterKind[x.kind.name.lower()],
                    default=None if x.default is x.empty else repr(x.default),
                )
                for x in inspect.signature(function).parameters.values()
            )
        )
        text, _heading, keywords = function.__doc__.partition("Keywords:\n")
        block = f'<details markdown="1"><summary>Keywords</summary>\n\n```text\n{keywords}\n```\n'
        func.docstring = griffe.Docstring(f"{text}{block}\n</details>", parent=func)
