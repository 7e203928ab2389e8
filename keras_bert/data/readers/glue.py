"""The nine GLUE tasks, from GLUE's folders or from tensorflow-datasets."""

import dataclasses
from collections.abc import Mapping, Sequence

from absl import logging

from keras_bert.config import ProblemType
from keras_bert.data.readers.catalog import read_catalog
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.formats import unquote
from keras_bert.data.tables.labels import Label, read_labels
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tables.table import Table, listing, read_headerless, read_table
from keras_bert.errors import InputError
from keras_bert.io import files

ENTAILMENT = ("entailment", "not_entailment")
ACCURACY_AND_F1 = ("eval_accuracy", "eval_f1")


@dataclasses.dataclass(frozen=True)
class GlueTask:
    folder: str
    text_columns: tuple[str, ...] = ("sentence1", "sentence2")
    label_column: str = "label"
    labels: tuple[str, ...] = ("0", "1")  # In Google's order; none for regression.
    official: tuple[str, ...] = ("eval_accuracy",)
    # The columns of labelled files that have no header.
    header: tuple[str, ...] = ()
    # The ends of the dev and test splits' names, each with the end of its submission's name.
    parts: tuple[tuple[str, str], ...] = (("", ""),)
    # What tensorflow-datasets calls the texts and the labels, where that differs.
    catalog_columns: tuple[str, ...] = ()
    catalog_labels: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return _key(self.folder)

    @property
    def is_pair(self) -> bool:
        return len(self.text_columns) == 2

    @property
    def eval_splits(self) -> tuple[str, ...]:
        return tuple(f"dev{part}" for part, _ in self.parts)

    @property
    def test_splits(self) -> tuple[str, ...]:
        return tuple(self.submission_files)

    @property
    def submission_files(self) -> Mapping[str, str]:
        """The name that the GLUE server expects for each test split's predictions."""
        return {f"test{part}": f"{self.folder}{end}.tsv" for part, end in self.parts}

    def own_label(self, name: str) -> str:
        """Returns the label that a hub model calls `name`: SST-2's `1` for `POSITIVE`."""
        names = [*self.labels, *self.catalog_labels]
        return dict(zip(map(_key, names), self.labels * 2, strict=False)).get(_key(name), name)


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


TASKS = {
    task.name: task
    for task in (
        GlueTask(
            "CoLA",
            ("sentence",),
            official=("eval_matthews",),
            header=("source", "label", "mark", "sentence"),
            catalog_labels=("unacceptable", "acceptable"),
        ),
        GlueTask("SST-2", ("sentence",), catalog_labels=("negative", "positive")),
        GlueTask(
            "MRPC",
            ("#1 String", "#2 String"),
            "Quality",
            official=ACCURACY_AND_F1,
            catalog_columns=("sentence1", "sentence2"),
            catalog_labels=("not_equivalent", "equivalent"),
        ),
        GlueTask(
            "STS-B", label_column="score", labels=(), official=("eval_pearson", "eval_spearman")
        ),
        GlueTask(
            "QQP",
            ("question1", "question2"),
            "is_duplicate",
            official=ACCURACY_AND_F1,
            catalog_labels=("not_duplicate", "duplicate"),
        ),
        GlueTask(
            "MNLI",
            label_column="gold_label",
            labels=("contradiction", "entailment", "neutral"),
            parts=(("_matched", "-m"), ("_mismatched", "-mm")),
            catalog_columns=("premise", "hypothesis"),
        ),
        GlueTask("QNLI", ("question", "sentence"), labels=ENTAILMENT),
        GlueTask("RTE", labels=ENTAILMENT),
        GlueTask("WNLI", catalog_labels=("not_entailment", "entailment")),
    )
}


def find_task(name: str) -> GlueTask:
    if _key(name) not in TASKS:
        raise InputError(
            f"--task_name={name} is not one of {', '.join(t.folder for t in TASKS.values())}. "
            "For other data, XNLI included, pass --train_file and the column flags instead."
        )
    return TASKS[_key(name)]


def _entry(folder: str, name: str) -> str | None:
    """Returns the path of `name` in a folder, in whatever case it is spelt there."""
    matches = [entry for entry in files.list_folder(folder) if _key(entry) == _key(name)]
    return files.join(folder, name if name in matches else matches[0]) if matches else None


def _split_file(task: GlueTask, split: str, data_dir: str) -> str | None:
    folder = _entry(data_dir, task.folder) or data_dir
    paths = (_entry(folder, split + ending) for ending in (".tsv", ".tsv.gz", ".xlsx"))
    return next(filter(None, paths), None)


def has_split(task: GlueTask, split: str, data_dir: str | None) -> bool:
    if data_dir is None:
        return split in ("train", *task.eval_splits, *task.test_splits)
    return _split_file(task, split, data_dir) is not None


def _column(table: Table, name: str, task: GlueTask) -> str:
    if (column := table.find(name)) is None:
        raise InputError(
            f"{table.path} is not in {task.folder}'s tab-separated layout: it has no column "
            f"{name!r}, only {listing(table.columns)}. Check --task_name and --data_dir."
        )
    return column


def _warn_if_resaved(examples: Sequence[Example], path: str) -> None:
    """Notices a file in which every text that holds a quote has a spreadsheet's quoting."""
    texts = [
        text
        for example in examples
        for text in (example.text, example.text_pair or "")
        if '"' in text
    ]
    if texts and all(unquote(text) != text and '""' in text for text in texts):
        logging.warning(
            "%s seems to have been saved by a spreadsheet. In GLUE's files a quote is text, so the "
            "added quotes are kept. Use the original, or pass this one as --train_file.",
            path,
        )


def _from_file(task: GlueTask, split: str, path: str, encoding: str) -> list[Example]:
    options = TableOptions(
        label_column=task.label_column, delimiter="tab", quoting="none", encoding=encoding
    )
    labelled = split not in task.test_splits
    skipped: list[int] = []
    skip = skipped.append if split == "train" else None
    if task.header and labelled:
        table = read_headerless(path, options, task.header, skip=skip)
    else:
        table = read_table(path, options, task.text_columns, skip=skip)
    texts = [_column(table, name, task) for name in task.text_columns]
    label_columns = [_column(table, task.label_column, task)] if labelled else []
    rows = list(table.rows)
    if not rows:
        raise InputError(f"{path} has no rows in {task.folder}'s layout. Check --task_name.")
    if skipped:
        message = "%s: skipped %d rows with a wrong number of cells, the first at line %d."
        logging.warning(message, path, len(skipped), skipped[0])
    labels: Sequence[Label | None] = [None] * len(rows)
    if labelled:
        problem_type: ProblemType = "single_label" if task.labels else "regression"
        labels = read_labels(rows, label_columns, options, problem_type, model_labels=task.labels)
    examples = [
        Example(
            row.text(texts[0]), row.text(texts[1]) if task.is_pair else None, label, None, row.line
        )
        for row, label in zip(rows, labels, strict=True)
        if label is not None or not labelled
    ]
    _warn_if_resaved(examples, path)
    return examples


def _from_catalog(task: GlueTask, split: str) -> list[Example]:
    name = f"glue/{task.name}"
    rows = read_catalog(name, split.replace("dev", "validation"), instead="--data_dir")
    rows.sort(key=lambda row: row["idx"])  # They are stored shuffled.
    texts = task.catalog_columns or task.text_columns
    our_labels = dict(zip(task.catalog_labels, task.labels, strict=False))
    return [
        Example(
            text=row[texts[0]],
            text_pair=row[texts[1]] if task.is_pair else None,
            label=None if split in task.test_splits else our_labels.get(row["label"], row["label"]),
            id=None,
            line=number,
        )
        for number, row in enumerate(rows, 1)
    ]


def read_split(
    task: GlueTask, split: str, data_dir: str | None, *, encoding: str = "utf-8"
) -> list[Example]:
    """Reads a split from the task's folder or its parent, or with no folder from the catalog."""
    if data_dir is None:
        return _from_catalog(task, split)
    if (path := _split_file(task, split, data_dir)) is None:
        raise InputError(
            f"Found no {split}.tsv in {data_dir} or in {files.join(data_dir, task.folder)}. "
            "Check --data_dir."
        )
    return _from_file(task, split, path, encoding)


def submission_text(task: GlueTask, predictions: Sequence[str | float]) -> str:
    """Returns a test split's labels, or STS-B's scores, as the GLUE server takes them."""
    if not task.labels:
        predictions = [f"{min(max(0.0, float(score)), 5.0):.3f}" for score in predictions]
    rows = (f"{index}\t{prediction}\n" for index, prediction in enumerate(predictions))
    return "index\tprediction\n" + "".join(rows)
