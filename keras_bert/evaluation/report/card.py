"""A model's README.md, with the metadata that the Hugging Face hub reads."""

import re

from huggingface_hub import EvalResult, ModelCardData

from keras_bert.evaluation.report import findings, wording
from keras_bert.evaluation.report.wording import Figures
from keras_bert.io import files

# What Markdown, or the hub's additions to it, would read as markup or make into a link.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=[^\s\d])|(?<=www)\.", re.I)
_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(@.+)?", re.ASCII)

# Each kind's task on the hub, what it does, and `predict`'s arguments.
_TEXT, _PAIR = '["A text."]', '["A text."], ["Its second text."]'
_KINDS = {
    "single_label": ("text-classification", "gives a text one label", _TEXT),
    "multi_label": ("text-classification", "gives a text every label that applies", _TEXT),
    "regression": ("text-classification", "gives a text a number", _TEXT),
    "tagging": ("token-classification", "finds entities in a text", _TEXT),
    "question_answering": (
        "question-answering",
        "finds a question's answer in a text",
        '["A question?"], ["Its context."]',
    ),
    **dict.fromkeys(
        ("retrieval", "similarity"), ("sentence-similarity", "gives a text a vector", _TEXT)
    ),
    "multiple_choice": (
        "multiple-choice",
        "picks the best of several endings",
        '["A text"], [["one ending.", "another."]]',
    ),
}


def model_card(figures: Figures, *, folder: files.Path, base_model: str | None = None) -> str:
    """Returns the card of the model in `folder`. It names the labels, and quotes no row."""
    task, purpose, arguments = _KINDS[figures["kind"]]
    if figures["pairs"] and arguments == _TEXT:
        purpose, arguments = purpose.replace("a text", "a pair of texts"), _PAIR
    base = _HUB_NAME.fullmatch(base_model) if base_model and not files.exists(base_model) else None
    has_modules, source = files.exists(files.join(folder, "modules.json")), figures["source"]
    metadata = ModelCardData(
        model_name=figures["model"],
        library_name="sentence-transformers" if has_modules else "transformers",
        pipeline_tag=task,
        tags=["keras-bert"],
        base_model=base[1] if base else None,
        eval_results=[
            EvalResult(
                task, "custom", source or "custom", name.removeprefix("eval_"), figures[name]
            )
            for name in figures["intervals"]
        ],
    )
    parts = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {_literal(figures['model'])}",
        f"This model {purpose}. It was trained with keras-bert"
        + (f", from `{base[1]}`." if base else "."),
        "```python\nimport keras_bert\n\n"
        f'keras_bert.load("path/to/this/folder").predict({arguments})\n```',
        *_results(figures),
    ]
    return "\n\n".join(parts) + "\n"


def _results(figures: Figures) -> list[str]:
    scores = [
        [score.title, score.written(figures[name]), wording.interval(figures, name), score.meaning]
        for name in figures["intervals"]
        for score in [wording.score(name)]
    ]
    classes = [
        [
            x["label"],
            str(x["support"]),
            *(wording.percent(x[k]) for k in ("precision", "recall", "f1")),
        ]
        for x in sorted(figures["classes"], key=lambda x: x["label"])
    ]
    choices = [[x["what"], x["value"], x["why"]] for x in figures["choices"]]
    return [
        "## How well it does",
        _literal(wording.tested_on(figures).strip()),
        _table(["score", "value", "95% interval", "meaning"], scores),
        "\n".join(f"- {_literal(finding.text)}" for finding in findings.findings(figures)),
        "These figures hold for texts like those it was tested on, and not for other kinds.",
        *["## Classes", _table(["class", "cases", "precision", "recall", "F1"], classes)]
        * bool(classes),
        *["## How it was made", _table(["what", "choice", "why"], choices)] * bool(choices),
    ]


def _literal(text: str) -> str:
    text = "".join(x if x.isprintable() else repr(x)[1:-1] for x in text)
    return _MARKUP.sub(lambda markup: "\\" + markup[0], text)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_literal, line))} |" for line in lines)
