"""Public data sets by name, from tensorflow-datasets."""

import contextlib
import os
import sys
from typing import Any

from keras_bert.data.tables.sources import plain_value
from keras_bert.errors import InputError


def open_catalog(name: str, split: str, *, instead: str) -> tuple[Any, Any]:
    """Returns a split as a `tf.data.Dataset`, and its features. It is downloaded if need be.

    `instead` is the flag that reads the same data from files, for the message if that fails.
    """
    import tensorflow_datasets as tfds

    # Left on, each builder asks Google's bucket for metadata, which stalls for minutes offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    try:
        builder = tfds.builder(name, data_dir=os.environ.get("TFDS_DATA_DIR"))
        if not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
                builder.download_and_prepare(download_config=config)
        return builder.as_dataset(split=split), builder.info.features
    except (OSError, ValueError, tfds.download.DownloadError) as error:
        raise InputError(
            f"tensorflow-datasets could not provide the {split} split of {name}: {error}. Check "
            f"the network and TFDS_DATA_DIR, or pass {instead}."
        ) from None


def read_catalog(name: str, split: str, *, instead: str) -> list[dict[str, Any]]:
    """Returns a split's rows. Classes come as their names."""
    import tensorflow as tf
    import tensorflow_datasets as tfds

    def decoded(value: object) -> object:
        return value.decode() if isinstance(value, bytes) else value

    dataset, features = open_catalog(name, split, instead=instead)
    rows = [tf.nest.map_structure(decoded, plain_value(row)) for row in dataset.as_numpy_iterator()]
    for key, feature in features.items():
        if isinstance(feature, tfds.features.ClassLabel):
            names = dict(enumerate(feature.names))
            for row in rows:
                row[key] = names.get(row[key])  # A test split's labels are -1.
    return rows
