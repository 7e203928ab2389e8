"""KerasHub's side of the benchmark. It runs in our environment, which has KerasHub."""

import itertools

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__

from benchmarks.workloads import training_batches, training_set


def fine_tune(tick, preset, task, data_dir, batch_size, steps, by_batch):
    """Pads to 128, a quarter of KerasHub's default, or `by_batch` to each batch's longest."""
    if __cpu_features__.get("AVX512BF16") or tf.config.list_physical_devices("GPU"):
        keras.config.set_dtype_policy("mixed_bfloat16")
    preprocessor = keras_hub.models.BertTextClassifierPreprocessor.from_preset(
        preset, sequence_length=128
    )
    backbone = keras_hub.models.BertBackbone.from_preset(preset)
    _, names = training_set(task, data_dir)
    is_regression = not names
    model = keras_hub.models.BertTextClassifier(backbone, 1 if is_regression else len(names))
    loss = "mse" if is_regression else keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(5e-5, global_clipnorm=1.0), loss, metrics=None)

    batches = training_batches(task, data_dir, batch_size)
    for count in itertools.chain([1], itertools.repeat(steps)):
        for texts, pairs, labels in itertools.islice(batches, count):
            inputs, _ = preprocessor((texts, pairs) if pairs else texts, labels)
            length = np.sum(inputs["padding_mask"], axis=1).max() if by_batch else 128
            if not model.train_function:  # One graph for every length.
                _trace_for_any_length(model, inputs, np.array(labels))
            logs = model.train_function(
                ({key: x[:, :length] for key, x in inputs.items()}, np.array(labels))
            )
        float(logs["loss"])  # Waits for the device.
        tick(count * batch_size)


def _trace_for_any_length(model, inputs, labels):
    specs = {key: tf.TensorSpec([None, None], x.dtype) for key, x in inputs.items()}
    signature = [(specs, tf.TensorSpec([None], labels.dtype))]
    model.optimizer.build(model.trainable_variables)
    model.train_function = tf.function(
        model.train_step, input_signature=signature, jit_compile=bool(model.jit_compile)
    )
