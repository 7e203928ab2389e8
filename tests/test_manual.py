"""The manual's examples work. After a change of flags: `python -m tests.test_manual`."""

import re
import shlex
import shutil

import pytest

import keras_bert
from keras_bert.__main__ import COMMANDS
from keras_bert.cli.options import describe_value
from tests import support

PAGES = [support.ROOT / "README.md", *sorted(support.ROOT.glob("docs/*.md"))]
REFERENCE = support.ROOT / "docs/reference.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_have_real_flags_and_links_lead_somewhere(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("keras-bert "):
            _, command, *arguments = shlex.split(line)
            COMMANDS[command].parse(arguments)
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def with_tiny_models(code, folders, tmp_path):
    reranker = keras_bert.BertClassifier(support.tiny_model(), ["score"], pairs=True)
    reranker.save_pretrained(tmp_path / "reranker", keras_bert.BertTokenizer(support.TOKENS))
    return (
        code.replace("google-bert/bert-base-uncased", folders("fill_mask"))
        .replace("sentence-transformers/all-MiniLM-L6-v2", folders())
        .replace("cross-encoder/ms-marco-MiniLM-L6-v2", str(tmp_path / "reranker"))
    )


@pytest.mark.parametrize("is_real", [False, pytest.param(True, marks=pytest.mark.hub)])
def test_the_qdrant_example_returns_the_passage_that_the_reranker_likes_best(
    is_real, folders, tmp_path
):
    [code] = blocks(support.ROOT / "docs/embeddings.md", "python")
    exec(code if is_real else with_tiny_models(code, folders, tmp_path), names := {})
    best, texts = names["best"], [passage["text"] for passage in names["passages"]]
    results = names["reranker"].predict(["Which city is it in?"] * len(texts), texts)
    scores = {text: result["score"] for text, result in zip(texts, results, strict=True)}
    assert len(texts) == 3
    assert names["documents"][best["document"]][best["start"] : best["end"]] == best["text"]
    assert best["text"] == max(scores, key=scores.get)
    assert not is_real or best["text"] == "You will find it in Paris, near the river."


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [x for x in PAGES if blocks(x, "python")], ids=lambda page: page.name
)
def test_python_examples_run_on_a_tiny_model(page, folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train.csv", "dev.csv"):
        support.write_csv(name, ["text", "label"], support.reviews(20))
    support.write_corpus(tmp_path / "corpus.txt")
    shutil.copytree(folders("classification"), "out/tickets")
    code = "\n".join(blocks(page, "python"))
    exec(with_tiny_models(code, folders, tmp_path), {})


def flag_tables():
    """A table for each set of commands that share flags."""
    takers = {}
    for command in COMMANDS:
        for field in COMMANDS[command].options.flags():
            flag = f"--{field.name}{describe_value(field)}".replace("|", r"\|")
            name, _, note = flag.partition(" ")
            row = f"| `{name}` {note} | {field.metadata['help'].replace('|', chr(92) + '|')} |"
            takers.setdefault(row.replace("  ", " "), []).append(f"`{command}`")
    tables = {}
    for row, commands in takers.items():
        tables.setdefault(", ".join(commands), []).append(row)
    header = "| flag | meaning |\n|---|---|"
    ordered = sorted(tables.items(), key=lambda table: table[0].count(","))
    return "".join(
        f"\n### {names}\n\n{header}\n" + "\n".join(rows) + "\n" for names, rows in ordered
    )


def test_the_reference_lists_todays_flags():
    assert REFERENCE.read_text().endswith(flag_tables())


if __name__ == "__main__":
    REFERENCE.write_text(REFERENCE.read_text().partition("\n### ")[0] + flag_tables())
