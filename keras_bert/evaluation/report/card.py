"""A model's README.md, with the metadata that the Hugging Face hub reads.

A card is for sharing. Of all that a user typed, it holds only the labels and the model's name.
"""

import os
import re

from huggingface_hub import EvalResult, ModelCardData

from keras_bert.evaluation.report import findings, wording
from keras_bert.evaluation.report.wording import Figures
from keras_bert.io import files

# What Markdown, or the hub's additions to it, would read as markup or make into a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=[^\s\d])|(?<=www)\.", re.I)
_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(@.+)?", re.ASCII)
# A flag that is a number or a switch. Any other choice might hold a path or a user's words.
_HYPERPARAMETER = re.compile(r"--\w+=(true|false|[\d.e+-]+)", re.ASCII)
# Their values hold no path.
_OF_THE_RECIPE = ("The recipe", "The encoder", "The head reads", "--long_text")
_JOINS_COLUMNS = (
    "Its text is several columns, which `text_columns` in `config.json` names. Pass `predict` a "
    "table that has them, or join them in that order with line feeds, even where one is empty."
)
_UNSCORED = (
    "## Evaluation",
    "Too few texts had labels to measure its accuracy, and its scores are not calibrated.",
)


def model_card(figures: Figures, *, folder: files.Path, base_model: str | None = None) -> str:
    """Returns the card of the model in `folder`."""
    spec, name = wording.spec(figures), _public_name(figures["model"])
    # Only a student's card has a comparison, and the teacher's name may be a path.
    other = figures["comparison"] and figures["comparison"] | {"model": "teacher"}
    figures = {**figures, "model": name, "source": "", "comparison": other}
    base = _HUB_NAME.fullmatch(base_model) if base_model and not files.exists(base_model) else None
    metadata = ModelCardData(
        model_name=name,
        library_name=_library(folder),
        pipeline_tag=spec.pipeline_tag,
        tags=["keras-bert"],
        base_model=base[1] if base else None,
        eval_results=[
            EvalResult(spec.pipeline_tag, "custom", "custom", x.removeprefix("eval_"), figures[x])
            for x in figures["intervals"]
        ]
        or None,
    )
    purpose = spec.purpose.format(input="a pair of texts" if figures["pairs"] else "a text")
    arguments = spec.arguments or '["A text."]' + ', ["Its second text."]' * figures["pairs"]
    parts = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {_literal(name)}",
        f"This model {purpose}. It was trained with keras-bert"
        + (f", from `{base[1]}`." if base else "."),
        "```python\nimport keras_bert\n\n"
        f'keras_bert.load("path/to/this/folder").predict({arguments})\n```',
        *[_JOINS_COLUMNS] * bool(figures.get("joined_columns")),
        *(_results(figures) if figures["intervals"] else _UNSCORED),
    ]
    return "\n\n".join(parts) + "\n"


def _library(folder: files.Path) -> str:
    """Returns the best-known library that opens the folder. No other has a module of ours."""
    if not files.exists(path := files.join(folder, "modules.json")):
        return "transformers"
    return "keras-bert" if b"KerasBert" in files.read_bytes(path) else "sentence-transformers"


def _public_name(path: str) -> str:
    """Returns the last part of a path, unless the user's name is in it or it is only a version."""
    name = re.split(r"[/\\]", path)[-1]
    home = os.path.basename(os.path.expanduser("~"))
    users = {home, *(os.environ.get(x, "") for x in ("USER", "LOGNAME", "USERNAME"))} - {""}
    names_user = any(re.search(rf"(?i)(?<![a-z]){re.escape(x)}(?![a-z])", name) for x in users)
    return "model" if names_user or name.isdigit() or not name else name


def _results(figures: Figures) -> list[str]:
    scores = [
        [words.title, words.written(figures[name]), wording.interval(figures, name), words.meaning]
        for name in figures["intervals"]
        for words in [wording.metric(name)]
    ]
    shares = ("precision", "recall", "f1")
    classes = [
        [x["label"], str(x["support"]), *(wording.percent(x[key]) for key in shares)]
        for x in sorted(figures["classes"], key=lambda x: x["label"])
    ]
    flags = [[x["what"], x["value"]] for x in figures["choices"]]
    flags = [x for x in flags if x[0] in _OF_THE_RECIPE or _HYPERPARAMETER.fullmatch("=".join(x))]
    every = [*findings.findings(figures), *findings.verdict(figures)]
    return [
        *_section("Evaluation", ["metric", "value", "95% interval", "meaning"], scores),
        _literal(wording.tested_on(figures)),
        "\n".join(f"- {_literal(finding.line)}" for finding in every),
        "These figures hold for texts like those it was tested on, and not for other kinds.",
        *_section("Classes", ["class", "cases", "precision", "recall", "F1"], classes),
        *_section("Training hyperparameters", ["choice", "value"], flags),
    ]


def _literal(text: str) -> str:
    return _MARKUP.sub(lambda markup: "\\" + markup[0], wording.as_typed(text))


def _section(title: str, header: list[str], rows: list[list[str]]) -> list[str]:
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join(f"| {' | '.join(map(_literal, line))} |" for line in lines)
    return [f"## {title}", table] if rows else []
