"""A user's own Keras model on our encoder. It has no pipeline, so it serves its own outputs."""

import functools
import timeit
from collections.abc import Mapping
from typing import Literal

import keras
import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.settings import Settings
from keras_bert.engines.engine import Forward
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.keras_compat.internals import sublayers
from keras_bert.models.encoder import BertEncoder
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors
from keras_bert.text.tokenizer import BertTokenizer, TokenizerLayer

from . import check


class OwnModel:
    """Calls a model by the names of its inputs. `text` stands in for the tokenizer's three."""

    def __init__(
        self, model: keras.Model, tokenizer: BertTokenizer | None, pairs: bool, length: int | None
    ) -> None:
        self.model, self._inputs = model, _named_inputs(model)
        self.specs = {
            name: tf.TensorSpec([None, *x.shape[1:]], x.dtype, name)
            for name, x in self._inputs.items()
        }
        encoders = [x for x in sublayers(model) if isinstance(x, BertEncoder)]
        own = [x.tokenizer for x in sublayers(model) if isinstance(x, TokenizerLayer)]
        own += [BertTokenizer(x.vocabulary) for x in encoders if x.vocabulary is not None]
        if not (tokenizer or own):
            raise InputError(
                "The model's encoder came with no vocabulary. Pass tokenizer= as well."
            )
        self.tokenizer = tokenizer or own[0]
        self.served_specs = {k: x for k, x in self.specs.items() if k not in TOKEN_INPUTS}
        self.settings = Settings(task="your own Keras model")
        if "token_ids" in self.specs:
            self._texts = ("text", "text_pair") if pairs else ("text",)
            self.served_specs |= {x: tf.TensorSpec([None], tf.string, x) for x in self._texts}
            fixed = self.specs["token_ids"].shape[1]
            most = min((x.config.max_length for x in encoders), default=None)
            length = fixed or length or self.tokenizer.max_length or most
            self.settings = self.settings.replace(max_seq_length=length, pairs=pairs)
            self._padding: Literal["max_length", "longest"] = "max_length" if fixed else "longest"
        elif not any(spec.dtype == tf.string for spec in self.specs.values()):
            raise InputError(
                f"The model's inputs are {', '.join(self.specs)}. Give it a string input, or name "
                f"the tokenizer's {', '.join(TOKEN_INPUTS)}."
            )

    def forward(self, inputs: Tensors) -> Tensors:
        """Takes the model's own inputs. Outputs have the keys or layer names that it gives them."""
        given = [tf.cast(inputs[name], spec.dtype) for name, spec in self.specs.items()]
        if isinstance(structure := getattr(self.model, "input", {}), Mapping):
            outputs = self.model(dict(zip(self.specs, given, strict=True)), training=False)
        else:
            outputs = self.model(tf.nest.pack_sequence_as(structure, given), training=False)
        if not isinstance(outputs, Mapping):
            flat = tf.nest.flatten(outputs)
            names = self.model.output_names if len(flat) > 1 else ["output"]
            outputs = dict(zip(names, flat, strict=True))
        # JSON has no 16-bit floats.
        return {k: tf.cast(x, "float32") if x.dtype.is_floating else x for k, x in outputs.items()}

    def tokenized(self, inputs: Tensors) -> Tensors:
        """Turns the served inputs into the model's own."""
        if "token_ids" not in self.specs:
            return inputs
        texts = (inputs[name] for name in self._texts)
        length = self.settings.max_seq_length
        given = inputs | self.tokenizer(*texts, max_length=length, padding=self._padding)
        return {name: tf.cast(given[name], spec.dtype) for name, spec in self.specs.items()}

    def without_tokenizer(self) -> "OwnModel":
        """Returns the part of the model after its tokenizer, as TFLite has no ops for text."""
        others = {name: x for name, x in self._inputs.items() if x.dtype != "string"}
        if len(others) == len(self._inputs):
            return self
        layers = [x for x in self.model.layers if isinstance(x, TokenizerLayer)]
        try:
            [layer] = layers
            # Keras lists a dict's values in the order of its sorted keys.
            tokens = dict(zip(sorted(TOKEN_INPUTS), layer.output, strict=True))
            core = keras.Model(tokens | others, self.model.output)
        except ValueError:
            raise InputError(
                "TFLite takes ids and numbers, so all string inputs must go straight to one call "
                "of the tokenizer. Export the part of the model that follows the strings."
            ) from None
        pairs = len(self._inputs) - len(others) > 1
        return OwnModel(core, self.tokenizer, pairs, layer.max_length)

    def samples(self) -> Tensors:
        """Returns served inputs to check on. Integers are 0, as any other may be out of range."""
        rows, rng = len(check.TEXTS), np.random.default_rng(0)

        def sample(spec: tf.TensorSpec) -> tf.Tensor:
            shape = [rows, *(size or 1 for size in spec.shape[1:])]
            if spec.dtype == tf.string:
                return tf.constant(rng.choice(check.TEXTS, shape, replace=len(shape) > 1).tolist())
            return tf.cast(rng.random(shape) * spec.dtype.is_floating, spec.dtype)

        return {name: sample(spec) for name, spec in self.served_specs.items()}

    def single_samples(self) -> list[Tensors]:
        samples, rows = self.samples(), range(len(check.TEXTS))
        return [{name: x[row : row + 1] for name, x in samples.items()} for row in rows]

    @check.in_full_float32()
    def compare(self, answer: Forward, path: str, quantize: str = "none") -> check.Report:
        """Raises past a bound. The outputs' meaning is unknown, so a row agrees if it is close."""
        rows, seconds = [], []
        for inputs in self.single_samples():
            expected, found = self.forward(self.tokenized(inputs)), answer(inputs)
            seconds.append(timeit.timeit(functools.partial(answer, inputs), number=1))
            rows.append(
                [[np.array(x, float), np.array(found[k], float)] for k, x in expected.items()]
            )
        errors = np.array([check.relative_error(pairs) for pairs in rows])
        report = check.Report(
            texts=len(rows),
            agreement=float(np.mean(errors <= check.BOUNDS[quantize].error)),
            error=check.relative_error(pair for pairs in rows for pair in pairs),
            size_bytes=files.total_size(path),
            latency_ms=1000 * float(np.median(seconds)),
        )
        check.require_within(check.Likeness(report.error, report.agreement), quantize)
        return report


def _named_inputs(model: keras.Model) -> dict[str, keras.KerasTensor]:
    """A subclassed model declares no inputs, and is taken to read the tokenizer's."""
    inputs = getattr(model, "input", None)
    if inputs is None:
        return {name: keras.Input((None,), dtype="int32") for name in TOKEN_INPUTS}
    return dict(inputs) if isinstance(inputs, Mapping) else {x.name: x for x in model.inputs}
