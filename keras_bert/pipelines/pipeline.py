"""What the TensorFlow pipelines share: chunks, batches, and texts that are too long."""

import functools
import numbers
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.checkpoints.settings import Settings
from keras_bert.config import check_length
from keras_bert.data.readers.inputs import in_chunks
from keras_bert.data.readers.texts import Example
from keras_bert.engines.batching import in_sorted_batches
from keras_bert.engines.engine import DistributedEngine, Engine, Forward
from keras_bert.engines.switching import SwitchingEngine
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.gpus import fastest_precision, visible_gpus
from keras_bert.io.quiet import import_quietly
from keras_bert.lite.model import COUNTS_TEXTS, UNREADABLE
from keras_bert.pipelines.direct_calls import traced_once, traced_when_it_pays
from keras_bert.pipelines.options import EngineOptions, PipelineOptions
from keras_bert.pipelines.predictor import Predictor, Result, Texts, columns_of
from keras_bert.text import sequences, strings
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from keras_bert.training.devices import Devices

Arrays = dict[str, np.ndarray]


class Prepared(NamedTuple):
    """Texts as the model reads them. A text is one sequence, or several: windows, or choices."""

    inputs: Tensors  # [sequences, length]
    text_index: tf.Tensor  # [sequences]: the text that each belongs to
    for_decoding: Tensors  # And "truncated": how many texts lost tokens.

    def mean_of_windows(self, values: tf.Tensor) -> tf.Tensor:
        """[sequences, n] -> [texts, n]"""
        return tf.math.segment_mean(values, self.text_index)


def _dtype_policy(precision: str) -> str:
    """Returns Keras's name for what --precision asks. The weights stay float32."""
    if precision == "auto" and visible_gpus():
        precision = fastest_precision()
        logging.info("Predicting on the GPU, in %s.", precision)
    elif precision == "float32" and visible_gpus():
        tf.config.experimental.enable_tensor_float_32_execution(False)  # It means all its digits.
    return "float32" if precision in ("auto", "float32") else f"mixed_{precision}"


def _refuse_overflow(outputs: Tensors) -> None:
    if not all(np.isfinite(x).all() for x in outputs.values()):
        raise InputError("This model's activations overflow float16. Use --precision=float32.")


class Pipeline(Predictor):
    """A task's one definition of text in, answer out: `prepare`, the engine, then `decode`.

    `prepare` and `decode` are graph code, which a SavedModel holds too.
    """

    model_class: ClassVar[type[PretrainedModel]]
    id_inputs: ClassVar[tuple[str, ...]] = TOKEN_INPUTS
    default_length: ClassVar[int] = 512
    takes_any_model: ClassVar[bool] = False  # Even one that was fine-tuned for another task.
    answers_with_tokens: ClassVar[bool] = False  # So its vocabulary can't be trimmed.

    def __init__(
        self, vocabulary: Vocabulary, settings: Settings, engine: Engine, source: str | None = None
    ) -> None:
        super().__init__(settings.replace(task=self.model_class.task), source)
        if settings.confidence_threshold is not None and not self.gives_confidence:
            raise InputError(
                "--confidence_threshold is for labels, entities or answers. Leave it out."
            )
        self.vocabulary, self.engine = vocabulary, engine
        self.max_length = settings.max_seq_length or self.default_length
        self.tokenizer = BertTokenizer(vocabulary)
        self._prepare, self._decode = traced_when_it_pays(self.prepare), traced_once(self.decode)

    @classmethod
    def trained_model(cls, checkpoint: Checkpoint, **arguments: Any) -> PretrainedModel:
        checkpoint.required_vocabulary()
        return cls.model_class.from_checkpoint(
            checkpoint, trained=True, **{"dtype": "float32"} | arguments
        )

    @classmethod
    def of_checkpoint(
        cls, checkpoint: Checkpoint, source: str | None, options: EngineOptions | None
    ) -> Self:
        if options is None:
            return cls.of_model(cls.trained_model(checkpoint), source=source)
        model = cls.trained_model(checkpoint, dtype=_dtype_policy(options.precision))
        return cls.of_model(model, None, options.batch_size, source, options.precision)

    @classmethod
    def of_model(
        cls,
        model: PretrainedModel,
        devices: "Devices | None" = None,
        batch_size: int | None = None,
        source: str | None = None,
        precision: str = "float32",
    ) -> Self:
        """Returns the pipeline of a Keras model, which runs on a run's `devices` if given."""
        vocabulary = model.vocabulary
        assert vocabulary is not None
        limits = (cls.default_length, model.config.max_length, getattr(vocabulary, "max_length", 0))
        length = model.settings.max_seq_length or min(filter(None, limits))
        check_length(model.config, length)
        forward = functools.partial(cls.forward, model)
        if devices and (devices.replicas > 1 or devices.use_xla):
            engine: Engine = DistributedEngine(model, forward, devices, batch_size, length)
        else:
            engine = SwitchingEngine(model, forward, cls.id_inputs, batch_size, precision)
        return cls(vocabulary, model.settings.replace(max_seq_length=length), engine, source)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the weights, so that it opens on another machine. A SavedModel goes by path."""
        if self.model is None:
            path = str(self.source)
            path = path if files.is_remote(path) else os.path.abspath(path)
            return self._reopened, (path, self.settings, self.engine.batch_size)
        checkpoint = self.model.to_checkpoint().replace(settings=self.settings, vocabulary=None)
        precision: Any = getattr(self.engine, "precision", "float32")
        options = EngineOptions(precision=precision, batch_size=self.engine.batch_size)
        return self._rebuilt, (checkpoint, self.vocabulary.to_files(), self.source, options)

    @classmethod
    def _rebuilt(
        cls,
        checkpoint: Checkpoint,
        stored: dict[str, bytes],
        source: str | None,
        options: EngineOptions,
    ) -> Self:
        whole = checkpoint.replace(vocabulary=Vocabulary.from_files(stored))
        return cls.of_checkpoint(whole, source, options)

    @classmethod
    def _reopened(cls, source: str, settings: Settings, batch_size: int | None) -> Self:
        export = import_quietly("keras_bert.pipelines.loading").open_export(
            source, PipelineOptions(), batch_size
        )
        return cls(export.vocabulary, settings, export.engine, source)

    @property
    def graph(self) -> Self:
        return self

    @property
    def model(self) -> Any:
        """The Keras model, or None if the engine runs an export."""
        return getattr(self.engine, "model", None)

    @property
    def picks_one_label(self) -> bool:
        """Whether the raw output is a text's logits, of which only the softmax counts."""
        return False

    @property
    def gives_confidence(self) -> bool:
        """Whether a result has a probability of being right, which a threshold can apply to."""
        return False

    def predict(
        self, texts: Texts, text_pairs: Texts | None = None, *, top_k: int | None = None
    ) -> list[Result]:
        tensors = self.to_tensors(texts, text_pairs)
        if top_k is None:
            return self.results(tensors)
        if not isinstance(top_k, numbers.Integral) or top_k < 1:
            raise InputError(f"top_k={top_k!r:.40} is no count. Give a whole number from 1.")
        return self.best_results(tensors, int(top_k))

    def tensors_of(self, rows: Sequence[Example]) -> Tensors:
        return self.to_tensors(*columns_of(rows))

    def to_tensors(self, texts: Texts, text_pairs: Texts | None) -> Tensors:
        """Returns `predict`'s arguments as the string inputs of `prepare`."""
        given = [strings.to_tensor(part) for part in (texts, text_pairs) if part is not None]
        return self.named(given)

    def named(self, given: Sequence[tf.Tensor], names: Sequence[str] = ()) -> Tensors:
        names = names or self.text_inputs
        if len(given) != len(names):
            raise InputError(
                f"This {self.task} model takes {' and '.join(names)}, so "
                + ("pass text_pairs too." if len(names) > 1 else "pass no text_pairs.")
            )
        if len(given[0]) != len(given[-1]):
            raise InputError(f"There are {len(given[0])} texts, but {len(given[-1])} text_pairs.")
        return dict(zip(names, given, strict=True))

    def prepared_chunks(self, texts: Tensors) -> Iterator[tuple[slice, Tensors, Prepared]]:
        """Yields each chunk's rows, its texts and what the model reads of them."""
        rows = list(zip(*(part.numpy().tolist() for part in texts.values()), strict=True))
        truncated = unreadable = refused = end = 0
        for count in map(len, in_chunks(rows, lambda row: row)):
            start, end = end, end + count
            chunk = texts if count == len(rows) else {k: x[start:end] for k, x in texts.items()}
            prepared = self._prepare(chunk)
            truncated += int(prepared.for_decoding.get("truncated", 0))
            unreadable += self._count_unreadable(prepared)
            refused += self._count_refused(rows[start:end], prepared)
            yield slice(start, end), chunk, prepared
        if unreadable:
            logging.warning(UNREADABLE, unreadable, end, extra=COUNTS_TEXTS)
        if truncated:
            message = "%d of %d texts are too long for the model's %d tokens, and are cut."
            logging.warning(message, truncated, end, self.max_length, extra=COUNTS_TEXTS)
        if refused:
            logging.warning(
                "%d of %d texts are over this export's limits. They are answered here, but a "
                "server refuses them. To serve them, export it with a higher --max_text_bytes, "
                "--max_windows or --max_masks.",
                *(refused, end),
                extra=COUNTS_TEXTS,
            )

    def _count_refused(self, rows: Sequence[Any], prepared: Prepared) -> int:
        if not (limits := self.engine.limits):
            return 0
        is_over = np.array([sum(map(len, tf.nest.flatten(x))) for x in rows]) > limits["bytes"]
        for name, counts in self.work_of_rows(prepared).items():
            is_over |= counts.numpy() > limits[name]
        return int(is_over.sum())

    def _count_unreadable(self, prepared: Prepared) -> int:
        """Counts the texts that have more unknown tokens than known ones."""
        ids, mask = (prepared.inputs[name].numpy() for name in ("token_ids", "padding_mask"))
        is_own = (mask > 0) & ~np.isin(ids, self.vocabulary.template_ids)
        votes = np.sum(is_own * np.where(ids == self.vocabulary.unk_id, 1, -1), axis=1)
        return int(np.sum(np.bincount(prepared.text_index, votes) > 0))

    def run(self, texts: Tensors, decode: Callable[..., Tensors] | None = None) -> Iterator[Arrays]:
        """Yields the decoded tensors of one chunk of texts after another."""
        for _, chunk, prepared in self.prepared_chunks(texts):
            outputs = self.compute(prepared.inputs)
            if getattr(self.model, "compute_dtype", None) == "float16":
                _refuse_overflow(outputs)
            decoded = (decode or self._decode)(chunk, prepared, outputs)
            yield {name: tensor.numpy() for name, tensor in decoded.items()}

    def results(self, texts: Tensors) -> list[Result]:
        return [result for decoded in self.run(texts) for result in self.to_results(decoded)]

    def logits(self, rows: Sequence[Example]) -> np.ndarray:
        """Returns [rows, outputs], for a task whose `decode` gives each text one row of them."""
        return np.concatenate([chunk["_logits"] for chunk in self.run(self.tensors_of(rows))])

    def compute(self, inputs: Tensors) -> Tensors:
        engine = self.engine.for_job(inputs)
        run = functools.partial(self.run_batch, engine, whole=inputs)
        while True:
            try:
                return in_sorted_batches(run, inputs, engine.next_rows)
            except tf.errors.ResourceExhaustedError:
                engine.halve_batches()

    def prepare_single(self, texts: tf.Tensor) -> Prepared:
        """Prepares texts that each get one answer, as `long_text` says."""
        ids, budget = self.tokenizer.encode(texts), self.vocabulary.template.room(self.max_length)
        if self.settings.long_text == "windows":
            covered = sequences.sliding_windows(self.vocabulary, ids, self.max_length)
            return Prepared(covered.inputs, covered.text_index, {})
        keeps_tail = self.settings.long_text == "head_tail"
        kept = (sequences.head_and_tail if keeps_tail else sequences.truncate)(ids, budget)
        cut = {"truncated": tf.math.count_nonzero(ids.row_lengths() > budget)}
        return Prepared(sequences.join(self.vocabulary, kept), tf.range(tf.size(texts)), cut)

    def prepare_pairs(
        self, first: tf.RaggedTensor, second: tf.RaggedTensor, text_index: tf.Tensor | None = None
    ) -> Prepared:
        """`text_index` has the text of each pair, if a text has several."""
        if (way := self.settings.long_text) != "truncate":
            raise InputError(f"--long_text={way} is for single texts, not pairs.")
        budget = self.vocabulary.template.room(self.max_length, 2)
        inputs = sequences.join(self.vocabulary, *sequences.truncate_pair(first, second, budget))
        lengths = first.row_lengths() + second.row_lengths()
        text_index = tf.range(tf.size(lengths)) if text_index is None else text_index
        cut = tf.unique(tf.boolean_mask(text_index, lengths > budget)).y
        return Prepared(inputs, text_index, {"truncated": tf.size(cut, tf.int64)})

    # What a task defines.

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        """Returns the string inputs of the SavedModel."""
        return {name: tf.TensorSpec([None], tf.string, name) for name in self.text_inputs}

    @staticmethod
    def forward(model: PretrainedModel, inputs: Tensors) -> Tensors:
        """Returns the raw outputs, which every engine computes."""
        return {"logits": model(inputs, training=False)}

    @classmethod
    def transformers_outputs(cls, model: PretrainedModel, inputs: Tensors) -> Tensors:
        """Returns what this task's model in `transformers` does, under its names."""
        return cls.forward(model, inputs)

    def prepare(self, texts: Tensors) -> Prepared:
        raise NotImplementedError

    def work_of_rows(self, prepared: Prepared) -> Tensors:
        """Counts, for each text, whatever a server must limit."""
        return {"windows": tf.math.bincount(prepared.text_index)}

    def run_batch(self, engine: Forward, batch: Tensors, whole: Tensors) -> Tensors:
        """Runs the engine on a few rows of `whole`, cut to their own length."""
        return engine(batch)

    def decode(self, texts: Tensors, prepared: Prepared, outputs: Tensors) -> Tensors:
        """Returns the finished results. Keys that start with "_" are not served."""
        raise NotImplementedError

    def to_results(self, decoded: Arrays) -> list[Result]:
        raise NotImplementedError

    def best_results(self, texts: Tensors, count: int) -> list[Result]:
        raise InputError("top_k ranks a classifier's labels or a mask's tokens. Leave it out here.")

    def sample_inputs(self, texts: Sequence[str]) -> Tensors:
        """Makes plain sentences into inputs that exercise the task, to check an export on."""
        others = [*texts[1:], texts[0]]
        return self.to_tensors(texts, others if len(self.text_specs()) > 1 else None)
