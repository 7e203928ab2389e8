"""We remove only what we wrote: checks an output's place, and puts a model there."""

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator

from absl import logging

from keras_bert.errors import InputError
from keras_bert.io import atomic, files, model_files
from keras_bert.io.text_files import write_json

# Files, folders, patterns and models, or lists of them, as flags name them.
Inputs = Iterable[object]

LEARNT_ROWS = "learnt_rows.json"
VECTORS = "keras_bert_vectors.npz"
_PRIVATE_RESULTS = (
    *(LEARNT_ROWS, "report.html", "report.json", "predictions.jsonl", "test_results.tsv"),
    *("predictions.json", "nbest_predictions.json", "null_odds.json"),
)
# What a model folder may hold that quotes the user's texts or paths, or lets them be guessed, as
# patterns of a `.gitignore`. An earlier result has a number in its name, as in `report.1.html`.
PRIVATE = (
    *(f"/{x}" for name in _PRIVATE_RESULTS for x in (name, name.replace(".", ".[0-9]*."))),
    *("/*label_next*", "/*suspects*"),  # People fill these in, and save them under other names.
    *("/run.json", f"/{VECTORS}", "/keras_bert_work/", "/checkpoints/step-*", ".*.partial/"),
)
_REPORTS = ("README.md", "report.html", "report.json", "eval_results.txt")
_PRIVATE_HEADING = "# keras-bert: these files are private to you, and the model works without them."


def check_output(
    path: files.Path,
    *,
    overwrite: bool,
    inputs: Inputs = (),
    flag: str = "--output",
    is_folder: bool = False,
) -> None:
    """Refuses, before any long work, an output that can't be written or would lose something."""
    path, fix = os.fspath(path), f"Choose another {flag}"
    check_place(path, flag, is_folder=is_folder)
    if is_folder:
        refuse_losses(path, inputs, flag)
        is_taken = not all(map(atomic.is_partial, files.list_folder(path)))
    else:
        is_regular = files.exists(path) if files.is_remote(path) else os.path.isfile(path)
        if is_regular and is_input(path, inputs):
            raise InputError(f"{path} is an input, and {flag} would replace it. {fix}.")
        is_taken = is_regular and not atomic.is_stream(path)
    if is_taken and not overwrite:
        raise InputError(f"{path} already exists. {fix}, or pass --overwrite.")


def check_place(path: str, flag: str, *, is_folder: bool) -> None:
    if not path or path.startswith(files.HUB_SCHEME):
        raise InputError(f"{flag}={path} is no place to write to. Name a local path or a bucket.")
    if is_folder and files.is_file(path):
        raise InputError(f"{flag}={path} is a file. Name a folder.")
    if not is_folder and (files.is_folder(path) or path.endswith("/")):
        raise InputError(f"{flag}={path} is a folder. Name a file in it.")
    if files.is_remote(path) or atomic.is_stream(path):
        return
    place = os.path.realpath(path) if is_folder else os.path.dirname(os.path.realpath(path))
    while not os.path.exists(place):
        place = os.path.dirname(place)
    if not (os.path.isdir(place) and os.access(place, os.W_OK | os.X_OK)):
        cause = "may not be written to" if os.path.isdir(place) else "is a file"
        raise InputError(f"{flag}={path}: {place} {cause}. Choose another {flag}.")


def refuse_losses(folder: str, inputs: Inputs, flag: str, same: Collection[str] = ()) -> None:
    """Refuses what not even --overwrite replaces. The new model has the files `same` as well."""
    sources, fix = paths_among(inputs), f"Choose another {flag}"
    named = [path for source in sources for path in _expanded(source)]
    if any(files.is_same(x, folder) for x in map(model_files.folder_of, named) if x):
        raise InputError(f"{flag}={folder} would replace the model that is read. {fix}.")
    if any(files.is_same(path, folder) for path in named):
        raise InputError(f"{flag}={folder} is an input. {fix}.")
    names = [name for name in model_files.anybodys(folder) if name not in same]
    for path in (files.join(folder, name) for name in names):
        if is_input(path, sources):
            raise InputError(f"{path} is an input, and the model would replace it. {fix}.")
    has_ours = model_files.ours(folder) or files.exists(files.join(folder, model_files.JOURNAL))
    refuse_foreign(folder, _links_and_pipes(folder, names) if has_ours else names, fix)


def refuse_foreign(folder: str, names: list[str], fix: str = "Choose another folder") -> None:
    if names:
        raise InputError(
            f"{files.join(folder, names[0])} already exists and keras-bert didn't put it there, "
            f"so it is never replaced. {fix}, or move it away."
        )


def _links_and_pipes(folder: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if not files.is_plain_file(files.join(folder, name))]


def paths_among(inputs: Inputs) -> list[str]:
    """Leaves out what no output can replace: a flag that isn't set, and a table in memory."""
    flat = (x for one in inputs for x in (one if isinstance(one, list | tuple) else [one]))
    return [os.fspath(x) for x in flat if x and isinstance(x, str | os.PathLike)]


def is_input(path: str, inputs: Inputs) -> bool:
    """Whether `path` is one of `inputs`, or a file of one, by whichever links."""
    return any(files.is_same(path, x) for source in paths_among(inputs) for x in _files_of(source))


def _expanded(source: str) -> list[str]:
    """Returns the files, folders and TF1 prefixes that a flag's value names."""
    if source.startswith(files.HUB_SCHEME) or files.exists(source):
        return [source]
    patterns = [part.strip() for part in source.split(",") if part.strip()]
    return [
        x for part in patterns for x in ([] if files.exists(part) else files.glob(part)) or [part]
    ]


def _files_of(source: str) -> Iterator[str]:
    for path in _expanded(source):
        yield path
        if os.path.basename(parent := os.path.dirname(path)) == "qrels":  # BEIR's layout.
            yield from _data_files(os.path.dirname(parent) or ".", ("corpus.json", "queries.json"))
        if folder := model_files.folder_of(path):
            yield from (
                files.join(folder, name) for name in (*model_files.read_from(folder), LEARNT_ROWS)
            )
        else:
            yield from _data_files(path)


def _data_files(folder: str, starts: tuple[str, ...] = ("",)) -> Iterator[str]:
    """Yields the files under a folder of data, apart from those of runs that were put in it."""
    names = (x for x in files.list_folder(folder) if x.startswith(starts) and x[0] != ".")
    for path in (files.join(folder, name) for name in names):
        if not files.is_folder(path):
            yield path
        elif not (files.exists(files.join(path, "run.json")) or model_files.ours(path)):
            yield from _data_files(path)


def ignore_private_files(folder: files.Path, *more: str) -> None:
    """Adds `PRIVATE` to a model folder's `.gitignore`, which git and `hf upload` both obey.

    Call it before any such file is written. The lines that are already there stay.
    """
    path = files.join(folder, ".gitignore")
    content = files.read_bytes(path) if files.exists(path) else b""
    lines = {line.strip() for line in content.decode(errors="replace").splitlines()}
    if missing := [x for x in (_PRIVATE_HEADING, *PRIVATE, *more) if x not in lines]:
        separator = b"\n" if content and not content.endswith(b"\n") else b""
        files.write_bytes(path, content + separator + "".join(x + "\n" for x in missing).encode())


def keep_private(path: str) -> None:
    """Keeps a file that quotes texts out of uploads, if it is written under a run's folder."""
    folder = whole = path if files.is_remote(path) else os.path.abspath(path)
    while folder != (folder := os.path.dirname(folder)) and not folder.endswith(":"):
        if all(files.is_file(files.join(folder, x)) for x in ("run.json", "config.json")):
            name = whole.removeprefix(folder).lstrip("/")
            ignore_private_files(folder, "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name))


@contextlib.contextmanager
def publishing(folder: files.Path) -> Iterator[str]:
    """Yields an empty local folder, whose files then replace the model or export in `folder`.

    Other files stay, except that those of another library's model move to a subfolder. An error
    in the block leaves `folder` as it was.
    """
    is_remote = files.is_remote(folder)
    path = os.fspath(folder).rstrip("/") if is_remote else os.path.realpath(folder)
    if files.is_file(path):
        raise InputError(f"{folder} is a file. Name a folder.")
    parent, name = os.path.split(path)
    home = tempfile.gettempdir() if is_remote else path if os.path.exists(path) else parent
    with atomic.reporting_full_disk(folder), atomic.staging_folder(home, name) as staging:
        os.mkdir(new := files.join(staging, "new"))
        yield new

        names = [os.path.relpath(files.join(at, x), new) for at, _, xs in os.walk(new) for x in xs]
        old = model_files.ours(path)
        if old and files.is_plain_file(files.join(path, LEARNT_ROWS)):
            old = list(dict.fromkeys([*old, LEARNT_ROWS]))  # It describes the model that leaves.
        foreign = _in_the_way(path, new, names, old)
        names = [x for x in names if x in old + foreign or not files.exists(files.join(path, x))]
        model_files.record(new, names)
        for name in names:
            atomic.finish(files.join(new, name), files.join(path, name))
        _retire_reports(path, new)
        if LEARNT_ROWS in names:
            ignore_private_files(path if is_remote or os.path.exists(path) else new)
        if is_remote:
            with files.uploaded(new, files.join(path, "model")) as uploaded:
                _swap(path, uploaded, names, old, foreign)
        elif os.path.exists(path):
            _swap(path, new, names, old, foreign)
        else:
            files.rename(new, path)  # A server that watches for a new version finds it whole.


def _retire_reports(folder: str, new: str) -> None:
    """Numbers a finished run's reports if another model comes, of which they wouldn't be true."""
    record = model_files.json_object(folder, "run.json")
    reports = [x for x in _REPORTS if x in record.get("results", ()) and record.get("finished")]
    if not (reports := [x for x in reports if files.is_plain_file(files.join(folder, x))]):
        return
    if model_files.is_same_model(folder, new):
        return
    for path in (files.join(folder, name) for name in reports):
        files.rename(path, kept := next(itertools.filterfalse(files.exists, numbered(path))))
        logging.warning("%s was about the model that is replaced, and is now %s.", path, kept)


def numbered(path: str) -> Iterator[str]:
    """Yields the names under which earlier results are kept: `report.1.html`, and so on."""
    stem, extension = os.path.splitext(path)
    return (f"{stem}.{number}{extension}" for number in itertools.count(1))


def _in_the_way(folder: str, new: str, names: list[str], old: list[str]) -> list[str]:
    """Returns the files to move aside; none if the new model has just the same ones."""

    def differs(name: str) -> bool:
        first, second = files.join(folder, name), files.join(new, name)
        if name not in names or atomic.is_stream(first) or files.is_folder(first):
            return True
        return files.read_bytes(first) != files.read_bytes(second)

    of_a_model = model_files.anybodys(folder)
    taken = [name for name in names if files.exists(files.join(folder, name))]
    taken += [x for x in map(os.path.dirname, names) if x and files.is_file(files.join(folder, x))]
    refuse_foreign(folder, [x for x in taken if x not in of_a_model + old and differs(x)])
    foreign = [name for name in of_a_model if name not in old]
    foreign = foreign if any(map(differs, foreign)) else []
    refuse_foreign(folder, _links_and_pipes(folder, old + foreign))
    return foreign


def _swap(folder: str, source: str, new: list[str], old: list[str], foreign: list[str]) -> None:
    """The marker leaves first and arrives last, so that no library opens a mix of two models."""
    journal = files.join(folder, model_files.JOURNAL)
    places = (files.join(folder, f"replaced-{number}") for number in itertools.count(1))
    aside = next(path for path in places if not files.exists(path))

    write_json(journal, {"files": old})
    for name in sorted(old + foreign, key=lambda name: name not in model_files.MARKERS):
        path = files.join(folder, name)
        files.remove(path) if name in old else files.rename(path, files.join(aside, name))
        while name := os.path.dirname(name):
            with contextlib.suppress(OSError):  # Only an empty folder goes.
                os.rmdir(files.join(folder, name))
    write_json(journal, {"files": new})
    for name in sorted(new, key=lambda name: name in model_files.MARKERS):
        files.rename(files.join(source, name), files.join(folder, name))
    files.remove(journal)
    if foreign:
        logging.warning("keras-bert didn't write %s: now in %s.", ", ".join(foreign), aside)
