"""From a model's name to its files: on disk, in a bucket or on the Hugging Face hub."""

import glob
import itertools
import os
import re
from collections.abc import Sequence

from absl import logging

from keras_bert.errors import InputError
from keras_bert.io import atomic, files, model_files

_HUB_NAME = re.compile(r"(?:hf://)?((?:\w[\w.-]*/)?\w[\w.-]*)(?:@(\w[\w./-]*))?")
# Configs and tokenizers. They are small, and so are always downloaded.
_TEXT_FILES = ["*.json", "*vocab.txt", "*vocabulary.txt", "*merges.txt", "*.model", "*.spm"]
_TOKEN = "set HF_TOKEN to a token from https://huggingface.co/settings/tokens"


def find_model(
    name: files.Path, hub_files: Sequence[Sequence[str]] = ()
) -> tuple[str, tuple[str, ...]]:
    """Returns a model's folder and its files; of these, only the one that `name` is, if any.

    `hub_files` has each weight format's patterns. The first that a hub model has is downloaded.
    """
    path = os.fspath(name)
    index = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", path) + ".index"
    if files.exists(index):
        path = index
    elif re.search(r"/model\.ckpt(-\d+)?$", path) and files.is_folder(os.path.dirname(path)):
        # Google's command lines name a run's result so. For us that is the folder itself.
        is_ours = files.exists(files.join(os.path.dirname(path), "config.json"))
        path = os.path.dirname(path) if is_ours else path
    if not files.exists(path):
        name_on_hub = _HUB_NAME.fullmatch(path)
        if not name_on_hub or os.path.isdir(os.path.dirname(path.partition("@")[0])):
            raise InputError(
                f"{path} does not exist. Name a model folder, or a hub model as org/model or "
                "org/model@revision. Where a local folder has the org's name, put hf:// first."
            )
        path = _download_model(name_on_hub[1], name_on_hub[2], hub_files)

    folder, file = (path, "") if files.is_folder(path) else os.path.split(path)
    folder = folder or "."
    if files.exists(journal := files.join(folder, model_files.JOURNAL)):
        raise InputError(
            f"A save into {folder} has not finished, so it may mix two models. Run the "
            f"command that wrote it again. If you have put a whole model there, remove {journal}."
        )
    return folder, (file,) if file else tuple(files.list_folder(folder))


def _download_model(
    repository: str, revision: str | None, hub_files: Sequence[Sequence[str]]
) -> str:
    """Returns the model's folder in the hub client's cache."""
    import huggingface_hub
    from huggingface_hub import errors

    if not hub_files:
        return _download(repository, revision, [])
    usual = [place + pattern for place in ("", "*_Dense/") for pattern in hub_files[0]]
    folder = _download(repository, revision, [*usual, "model_head.pkl"])  # That one marks SetFit.
    revision = os.path.basename(folder)  # A commit, so that all the files belong together.
    # The encoder and each Dense module of sentence-transformers have a weights file of their own.
    for place in ["", *glob.glob("*_Dense/", root_dir=folder)]:
        for last_tried, patterns in itertools.pairwise(hub_files):
            if any(glob.glob(place + pattern, root_dir=folder) for pattern in last_tried):
                break
            _download(repository, revision, [place + pattern for pattern in patterns])
    try:
        huggingface_hub.get_cached_repo_tree(repository, revision=revision)
    except errors.CachedRepoTreeNotFoundError:
        _check_unlisted(repository, folder)
    return folder


def _download(repository: str, revision: str | None, weights: list[str]) -> str:
    from huggingface_hub import constants, snapshot_download

    patterns = _TEXT_FILES + weights
    try:
        with atomic.reporting_full_disk(constants.HF_HUB_CACHE):
            return snapshot_download(repository, revision=revision, allow_patterns=patterns)
    except Exception as error:  # Those of its HTTP client come through too, with no common base.
        raise InputError(
            f"{repository} is not a path here, and {_cause(error, revision)}."
        ) from None


def _cause(error: BaseException, revision: str | None) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.IncompleteSnapshotError):
        cause = "the hub is out of reach while only part of the model is in the cache"
        return f"{cause}. Run this again online" + f", or {_TOKEN}" * bool(_status(error))
    if isinstance(error, errors.RevisionNotFoundError):
        return f"on the hub it has no branch, tag or commit {revision!r}. Check the spelling"
    if isinstance(error, errors.GatedRepoError):
        return f"on the hub it is gated. Accept its terms on its page, and {_TOKEN}"
    if _status(error) in (401, 403, 404):
        return (
            f"the Hugging Face hub shows no such model (HTTP {_status(error)}). Check the "
            f"spelling. If it is private, or your token has expired, {_TOKEN}"
        )
    if _status(error) == 429:
        return (
            f"the hub is limiting your requests. Wait some minutes, or for a higher limit {_TOKEN}"
        )
    if isinstance(error, OSError) and error.filename:
        return f"the hub's cache can't be written ({error}). Make room, or set HF_HOME elsewhere"
    detail = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
    return (
        f"the download from the Hugging Face hub failed ({detail or type(error).__name__}). Check "
        "the connection and HF_HUB_OFFLINE, and try again: finished files are kept"
    )


def _status(error: BaseException | None) -> int | None:
    """The client reports most HTTP errors as a miss in its cache, with the error as the cause."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", 0) or _status(error.__cause__)


def _check_unlisted(repository: str, folder: str) -> None:
    """Offline, a cache that was filled file by file has no list to tell what is missing.

    `transformers` fills it so, and leaves out the modules that make an embedder's vectors.
    """
    names = files.list_folder(folder)
    if {"modules.json", "sentence_bert_config.json"} <= set(names):
        return
    architectures = model_files.json_object(folder, "config.json").get("architectures") or []
    has_no_head = any(name.endswith("Model") for name in architectures)
    doubt = f"The hub is out of reach, and the cache may hold only part of {repository}"
    if has_no_head or re.search(
        "sentence.(transformers|bert)|Pooling", " ".join([repository, *names])
    ):
        raise InputError(
            f"{doubt}: it lacks an embedder's modules.json or its length. Run this once online; "
            f"or, if the model has no such files, name its folder {folder}."
        )
    logging.warning("%s. Run this once online to be sure.", doubt)
