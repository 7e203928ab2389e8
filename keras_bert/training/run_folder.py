"""`--output_dir`: whose run it holds, who may write it, and its result files."""

import contextlib
import hashlib
import itertools
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from absl import logging

from keras_bert.errors import InputError
from keras_bert.io import drafts, files, model_files, outputs
from keras_bert.io.text_files import read_json, write_json
from keras_bert.io.versions import check_version
from keras_bert.training.checkpoints import checkpoint_files

FORMAT_VERSION = 1
CURVES_SUFFIX = ".keras_bert.v2"  # It tells our TensorBoard files from others.

WORK = (
    "keras_bert_work"  # A command of several steps keeps each one's outcome there, until it ends.
)

_RECORD = "run.json"
_FIX = "Choose another --output_dir"
_PAGES = ("README.md", "report.html")  # Results whose names people use for files of their own.


class RunFolder:
    def __init__(self, path: str, overwrite: bool, *, inputs: outputs.Inputs = ()) -> None:
        """`inputs` are the files and the model that the run reads. None of them is replaced."""
        outputs.check_place(path, "--output_dir", is_folder=True)
        self.path, self._overwrite = path, overwrite
        self._inputs = [source for source in inputs if source]
        self._owner = uuid.uuid4().hex

    def __truediv__(self, name: str) -> str:
        return files.join(self.path, name)

    def record(self) -> dict[str, Any]:
        """Returns what `run.json` says of the run that started here; nothing if none did."""
        if not files.exists(self / _RECORD):
            return {}
        record = read_json(self / _RECORD)
        if isinstance(record, dict) and "format_version" in record:
            check_version(record, FORMAT_VERSION, self / _RECORD)
        if not (isinstance(record, dict) and "identity" in record):
            raise InputError(f"{self / _RECORD} is not the record of a keras-bert run. {_FIX}.")
        return record

    def has_model(self) -> bool:
        """Whether the folder holds a model, and no run that is still to replace it."""
        return self.record().get("finished", True) and files.exists(self / "config.json")

    @contextlib.contextmanager
    def claimed(self, identity: Mapping[str, Any], vocabulary: bytes) -> Iterator[None]:
        """Keeps other runs out, and refuses a folder that holds another's work.

        `vocabulary` is the `vocab.txt` that the run will write, which may be there already.
        """
        files.make_folder(self.path)
        with self._locked():
            record = self.record()
            identity = json.loads(json.dumps(identity))
            if record.get("identity") != identity or (self._overwrite and record["finished"]):
                self._refuse_losses(record, vocabulary)
                if not self._overwrite:
                    self._refuse_used(record, identity)
                self._remove_run(record)
                record = {"format_version": FORMAT_VERSION, "identity": identity, "finished": False}
            if not record["finished"]:
                outputs.ignore_private_files(self.path)
                write_json(self / _RECORD, record | {"owner": self._owner})
            yield

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Buckets, and mounts that have no locks, rely on `check_owner`."""
        with contextlib.ExitStack() as stack:
            try:
                if not files.is_remote(self.path):
                    stack.enter_context(drafts.locked(self.path))
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing {self.path}. Wait for it, or choose another "
                    "--output_dir."
                ) from None
            yield

    def _refuse_losses(self, record: dict[str, Any], vocabulary: bytes) -> None:
        path, folder = self / "vocab.txt", self / "checkpoints"
        has_vocabulary = files.is_file(path) and files.read_bytes(path) == vocabulary
        same = model_files.TOKENIZER if has_vocabulary else ()
        outputs.refuse_losses(self.path, self._inputs, "--output_dir", same)
        foreign = [name for name in ("checkpoints", "tensorboard") if files.is_file(self / name)]
        if not record:
            foreign += [WORK] if files.exists(self / WORK) else []
            foreign += [f"checkpoints/{name}" for name in checkpoint_files(folder)]
        outputs.refuse_foreign(self.path, foreign, _FIX)

    def _refuse_used(self, record: dict[str, Any], identity: dict[str, Any]) -> None:
        fix = f"{_FIX}, or pass --overwrite to replace it."
        has_work = checkpoint_files(self / "checkpoints") or files.list_folder(self / WORK)
        if record and (record["finished"] or has_work):
            differences = [
                name if len(f"{old}{new}") > 60 else f"{name} ({old}, now {new})"
                for name, new in identity.items()
                if (old := record["identity"].get(name)) != new
            ]
            raise InputError(
                f"{self.path} holds a run with another {', '.join(differences)}. {fix}"
            )
        if used := model_files.ours(self.path):
            raise InputError(f"{self / used[0]} already exists. {fix}")

    def _remove_run(self, record: dict[str, Any]) -> None:
        """Removes an earlier run's checkpoints, curves and results. Its model stays to the end."""
        names = [f"checkpoints/{name}" for name in checkpoint_files(self / "checkpoints")]
        if record and self._overwrite:
            curves = files.list_folder(self / "tensorboard")
            names += [f"tensorboard/{name}" for name in curves if name.endswith(CURVES_SUFFIX)]
            names += [x for x in files.list_folder(self.path) if self._is_own_result(x, record)]
        for name in [*names, WORK]:
            files.remove(self / name)

    def _is_own_result(self, name: str, record: dict[str, Any]) -> bool:
        """Whether a file is still as a run wrote it, and not one that this run reads."""
        path, digest = self / name, record.get("results", {}).get(name)
        if not (digest and files.is_plain_file(path)) or self._is_input(path):
            return False
        return digest == hashlib.sha256(files.read_bytes(path)).hexdigest()

    def _is_input(self, path: str) -> bool:
        return outputs.is_input(path, self._inputs)

    def check_owner(self) -> None:
        """Call before each write: the run that claimed the folder last is the one that goes on."""
        if self.record().get("owner") != self._owner:
            raise InputError(f"Another run has taken over {self.path}, so this one stops.")

    def finish(self, step: int) -> None:
        record = self.record() | {"finished": True, "global_step": step}
        del record["owner"]
        write_json(self / _RECORD, record)

    def write_result(self, name: str, text: str) -> str:
        """Writes a result file, and returns its path. A different one there gets a number.

        --overwrite replaces a run's own instead. An input, a link or somebody's page stays.
        """
        path, content, record = self / name, text.encode(errors="backslashreplace"), self.record()

        outputs.ignore_private_files(self.path)

        def is_free(path: str) -> bool:
            is_empty = not files.exists(path) or drafts.is_stream(path)
            return is_empty or (files.is_file(path) and files.read_bytes(path) == content)

        stem, extension = os.path.splitext(path)
        numbered = (f"{stem}.{number}{extension}" for number in itertools.count(1))
        is_own = self._is_own_result(name, record)
        if not (is_free(path) or (is_own and self._overwrite)):
            is_linked = os.path.islink(path) and not self._overwrite
            is_page = name in _PAGES and not is_own
            if self._is_input(path) or files.is_folder(path) or is_linked or is_page:
                path = next(filter(is_free, numbered))
                logging.warning("%s stays as it is, so this run's is %s.", self / name, path)
            else:
                files.copy(path, unused := next(itertools.filterfalse(files.exists, numbered)))
                logging.info("The earlier %s is now %s.", name, unused)
        files.write_bytes(path, content)
        if record:
            digest = {os.path.basename(path): hashlib.sha256(content).hexdigest()}
            write_json(self / _RECORD, record | {"results": record.get("results", {}) | digest})
        return path
