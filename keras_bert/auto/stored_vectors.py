"""The texts' vectors, kept beside `label_next.csv` so that a later round needn't compute them."""

import io
import zipfile
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from absl import logging

from keras_bert.auto.run_cache import digest
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.io import files
from keras_bert.io.outputs import VECTORS
from keras_bert.task_specs.job import fingerprint

_CHECKED_TEXTS = 4

Embed = Callable[[Sequence[str]], np.ndarray]


def embedder_identity(start: Checkpoint) -> str:
    settings = start.settings
    reading = settings.pooling, settings.max_seq_length, settings.long_text
    return digest([fingerprint(start), reading, start.required_vocabulary().to_files()])


def _stored(path: str, identity: str) -> dict[str, np.ndarray]:
    """Returns the vectors by their texts' digests. A file of no use has none."""
    if not files.is_file(path):
        return {}
    try:
        arrays = np.load(io.BytesIO(files.read_bytes(path)))
        if str(arrays["embedder"]) == identity:
            return dict(zip(arrays["texts"].tolist(), arrays["vectors"], strict=True))
        logging.info("%s is from another model or length, and is not used.", path)
    except (ValueError, LookupError, EOFError, OSError, zipfile.BadZipFile):
        logging.warning("%s is damaged, and is not used.", path)
    return {}


def vectors_of(
    texts: Sequence[str], embed: Embed, identity: str, folders: Iterable[str], output: str
) -> np.ndarray:
    """Embeds the texts that none of `folders` has a vector for, and stores all in `output`."""
    keys, known = [digest(text)[:20] for text in texts], dict[str, np.ndarray]()
    for path in (files.join(folder, VECTORS) for folder in (output, *folders)):
        stored = _stored(path, identity) if len(known) < len(set(keys)) else {}
        if not (rows := [row for row, key in enumerate(keys) if key in stored]):
            continue
        # The identity samples the weights, so it may miss a change that these few texts show.
        checked = rows[:_CHECKED_TEXTS]
        fresh = embed([texts[row] for row in checked])
        if np.allclose(fresh, [stored[keys[row]] for row in checked], atol=1e-3):
            logging.info("The vectors of %d texts are read from %s.", len(rows), path)
            known |= {keys[row]: stored[keys[row]] for row in rows}
    if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
        logging.info("Embedding %d texts. Later rounds reuse their vectors.", len(new))
        known |= zip(new, embed(list(new.values())), strict=True)
    vectors = np.array([known[key] for key in keys], np.float32)
    np.savez(content := io.BytesIO(), embedder=identity, texts=keys, vectors=vectors)
    files.write_bytes(files.join(output, VECTORS), content.getvalue())
    return vectors
