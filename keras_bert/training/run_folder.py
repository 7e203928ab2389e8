"""`--output_dir`: whose run it holds, who may write it, and its result files."""

import contextlib
import hashlib
import itertools
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from absl import logging

from keras_bert.errors import InputError, check_version
from keras_bert.io import atomic, files, model_files, outputs
from keras_bert.io.text_files import read_json, write_json
from keras_bert.training.checkpoints import checkpoint_files

FORMAT_VERSION = 1
CURVES_SUFFIX = ".keras_bert.v2"  # It tells our TensorBoard files from others.

# A command of several stages caches each one's result in this folder, until it has finished.
WORK = "keras_bert_work"
_CACHE_VERSION = 2  # Raise it when what is cached changes. Unfinished runs then start again.

_RECORD = "run.json"
_FIX = "Choose another --output_dir"
_PAGES = ("README.md", "report.html")  # Results whose names people use for files of their own.

Record = dict[str, Any]  # A JSON object.


def differences(record: Record, identity: Record) -> dict[str, tuple[Any, Any]]:
    """Returns the recorded and the new value of each key that differs. A missing one is None."""
    pairs = {name: (record["identity"].get(name), new) for name, new in identity.items()}
    return {name: (old, new) for name, (old, new) in pairs.items() if old != new}


class RunFolder:
    def __init__(self, path: str, overwrite: bool, *, inputs: outputs.Inputs = ()) -> None:
        """`inputs` are the files and the model that the run reads. None of them is replaced."""
        outputs.check_place(path, "--output_dir", is_folder=True)
        self.path, self._overwrite = path, overwrite
        self._inputs = [source for source in inputs if source]
        self._owner = uuid.uuid4().hex

    def __truediv__(self, name: str) -> str:
        return files.join(self.path, name)

    def record(self) -> Record:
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
    def claimed(
        self,
        identity: Mapping[str, Any],
        vocabulary: bytes,
        upgrade: Callable[[Record, Record], Record] | None = None,
    ) -> Iterator[None]:
        """Keeps other runs out, and refuses a folder that holds another's work.

        `vocabulary` is the `vocab.txt` that the run will write, which may be there already.
        `upgrade(record, identity)` may turn an earlier release's record into one of this run.
        """
        files.make_folder(self.path)
        with self._locked():
            record, identity = self.record(), json.loads(json.dumps(identity))
            if record and upgrade:
                record = upgrade(record, identity)
            is_stale = self._is_stale_cache(record, identity)
            is_same = record and not (is_stale or differences(record, identity))
            if not is_same or (self._overwrite and record["finished"]):
                self._refuse_losses(record, vocabulary)
                if is_stale:
                    logging.warning("An earlier release left this run unfinished. It starts again.")
                elif not self._overwrite:
                    self._refuse_used(record, identity)
                self._remove_run(record)
                record = {"format_version": FORMAT_VERSION, "identity": identity, "finished": False}
                record["cache_version"] = _CACHE_VERSION
            if not record["finished"]:
                outputs.ignore_private_files(self.path)
                write_json(self / _RECORD, record | {"owner": self._owner})
            yield

    def _is_stale_cache(self, record: Record, identity: Record) -> bool:
        """Whether an earlier release began this run, with these flags, and left only `WORK`.

        Releases tell data and models apart in different ways, so those can't be compared.
        """
        if record.get("finished", True) or record.get("cache_version") == _CACHE_VERSION:
            return False
        flags = [x for x in differences(record, identity) if x.startswith("--")]
        return files.exists(self / WORK) and record["identity"].keys().isdisjoint(flags)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Buckets, and mounts that have no locks, rely on `check_owner`."""
        with contextlib.ExitStack() as stack:
            try:
                if not files.is_remote(self.path):
                    stack.enter_context(atomic.locked(self.path))
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing {self.path}. Wait for it, or choose another "
                    "--output_dir."
                ) from None
            yield

    def _refuse_losses(self, record: Record, vocabulary: bytes) -> None:
        path, folder = self / "vocab.txt", self / "checkpoints"
        has_vocabulary = files.is_file(path) and files.read_bytes(path) == vocabulary
        same = model_files.TOKENIZER if has_vocabulary else ()
        outputs.refuse_losses(self.path, self._inputs, "--output_dir", same)
        foreign = [name for name in ("checkpoints", "tensorboard") if files.is_file(self / name)]
        if not record:
            foreign += [WORK] if files.exists(self / WORK) else []
            foreign += [f"checkpoints/{name}" for name in checkpoint_files(folder)]
        outputs.refuse_foreign(self.path, foreign, _FIX)

    def _refuse_used(self, record: Record, identity: Record) -> None:
        fix = f"{_FIX}, or pass --overwrite to replace it."
        has_work = checkpoint_files(self / "checkpoints") or files.list_folder(self / WORK)
        if record and (record["finished"] or has_work):
            changes = [
                name if len(f"{old}{new}") > 60 else f"{name} ({old}, now {new})"
                for name, (old, new) in differences(record, identity).items()
            ]
            if record["finished"] and record.get("cache_version") != _CACHE_VERSION:
                doubt = "An earlier release finished it, so its inputs may only seem to differ"
                fix = f"{doubt}. {fix}"
            raise InputError(f"{self.path} holds a run with another {', '.join(changes)}. {fix}")
        if used := model_files.ours(self.path):
            raise InputError(f"{self / used[0]} already exists. {fix}")

    def _remove_run(self, record: Record) -> None:
        """Removes an earlier run's checkpoints, curves and results. Its model stays to the end."""
        names = [f"checkpoints/{name}" for name in checkpoint_files(self / "checkpoints")]
        if record and self._overwrite:
            curves = files.list_folder(self / "tensorboard")
            names += [f"tensorboard/{name}" for name in curves if name.endswith(CURVES_SUFFIX)]
            names += [x for x in files.list_folder(self.path) if self._is_own_result(x, record)]
        for name in [*names, WORK]:
            files.remove(self / name)

    def _is_own_result(self, name: str, record: Record) -> bool:
        """Whether a file is still as a run wrote it, and not one that this run reads."""
        path, digest = self / name, record.get("results", {}).get(name)
        if not (digest and files.is_plain_file(path)) or outputs.is_input(path, self._inputs):
            return False
        return digest == hashlib.sha256(files.read_bytes(path)).hexdigest()

    def check_owner(self) -> None:
        """Call before each write: only the run that claimed the folder last may continue."""
        if self.record().get("owner") != self._owner:
            raise InputError(f"Another run has taken over {self.path}, so this one stops.")

    def finish(self, step: int) -> None:
        record = self.record() | {"finished": True, "global_step": step}
        del record["owner"]
        write_json(self / _RECORD, record)

    def write_result(self, name: str, text: str) -> str:
        """Writes a result file, and returns its path. A different one there gets a number.

        --overwrite replaces a run's own result instead. An input, a link or a user's page stays.
        """
        path, content, record = self / name, text.encode(errors="backslashreplace"), self.record()

        outputs.ignore_private_files(self.path)

        def is_free(path: str) -> bool:
            is_empty = not files.exists(path) or atomic.is_stream(path)
            return is_empty or (files.is_file(path) and files.read_bytes(path) == content)

        numbered, is_own = outputs.numbered(path), self._is_own_result(name, record)
        if not (is_free(path) or (is_own and self._overwrite)):
            is_linked = os.path.islink(path) and not self._overwrite
            is_page = name in _PAGES and not is_own
            if (
                outputs.is_input(path, self._inputs)
                or files.is_folder(path)
                or is_linked
                or is_page
            ):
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
