"""The files that an export carries beside its graph, so that `load` can rebuild its pipeline."""

import json
from collections.abc import Mapping

from keras_bert.checkpoints.settings import Settings
from keras_bert.errors import InputError
from keras_bert.io.text_files import parse_json
from keras_bert.text.vocabulary import Vocabulary

# Where a SavedModel keeps them. A TFLite file has them in an appended zip.
SAVED_MODEL_FOLDER = "assets.extra/keras_bert"
LIMITS = "limits.json"  # The most bytes, windows and masks that a SavedModel serves in a row.


def to_files(vocabulary: Vocabulary, settings: Settings) -> dict[str, bytes]:
    stamped = settings.to_dict(vocabulary.format_version)
    return {
        **vocabulary.to_files(),
        "settings.json": json.dumps(stamped, indent=2).encode(),
        "labels.txt": "".join(" ".join(x.splitlines()) + "\n" for x in settings.labels).encode(),
    }


def from_files(stored: Mapping[str, bytes], source: str) -> tuple[Vocabulary, Settings]:
    if missing := [
        name for name in ("settings.json", "tokenizer_config.json") if name not in stored
    ]:
        raise InputError(
            f"{source} has no {missing[0]} inside, so it is truncated or `keras-bert export` "
            "didn't write it. Export the model again."
        )
    values = parse_json(stored["settings.json"].decode(), source)
    settings = Settings.from_dict(values, source, is_release_1_0="tokenizer.json" not in stored)
    return Vocabulary.from_files(stored), settings
