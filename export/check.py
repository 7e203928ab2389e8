"""An export's report, and the check that what was written computes the model that it was given."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from keras_bert.engines.engine import Engine
from keras_bert.errors import InputError
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.task_specs.spec import TaskSpec, spec_of
from keras_bert.text.tensors import Tensors

from .options import ExportOptions


class Likeness(NamedTuple):
    # The root mean square of the outputs' difference, divided by that of the expected outputs. A
    # model that quantisation has broken has about 1.
    error: float
    # A text agrees only if all of its entities or masks do, and an unsure model flips easily.
    agreement: float

    def is_within(self, bounds: "Likeness") -> bool:
        return self.error <= bounds.error and self.agreement >= bounds.agreement


# What rounding may cost under each --quantize.
BOUNDS = {
    "none": Likeness(0.001, 0.9),
    "float16": Likeness(0.02, 0.5),
    "bfloat16": Likeness(0.1, 0.25),
    "int8": Likeness(0.25, 0.25),
    "int4": Likeness(0.5, 0.25),
}
# With the same arithmetic, two runs differ only where rounding breaks a tie.
_SAME_ARITHMETIC = Likeness(0.001, 0.995)

# Model-written. They vary in length, script, tone and white space.
TEXTS = (
    "The app crashes every time I open the settings page.",
    "I was charged twice in March, and nobody has answered my email.",
    "What a warm, funny and beautifully acted film!",
    "The plot is dull and the jokes fall flat.",
    "The Danube rises in Germany and flows through Vienna and Budapest to the Black Sea.",
    "The United Nations was founded in 1945, and has its headquarters in New York.",
    "Water boils at 100\u00a0°C at sea level.\nHigher up it boils sooner, so\tpasta takes longer.",
    "Das Café\töffnet um neun\r\nUhr in der Hauptstraße.",
    "今天的天气很好。\n오늘은 날씨가 좋다.",
    "ok",
    "",
    "The committee met on Monday, talked about the budget, and agreed to meet again. " * 6,
)


@dataclasses.dataclass(frozen=True)
class Report:
    """How an export compares with the model that it was made from. Unmeasured figures are None."""

    texts: int
    agreement: float  # The share of equal answers; for vectors and numbers, their similarity.
    error: float  # Of the scores that go with the equal answers; see `Likeness`.
    size_bytes: int
    latency_ms: float  # The median time from one text to its answer.
    recut: int | None = None  # Texts of --check_file that a trimmed vocabulary splits differently.
    # With a --check_file, for a model that has a confidence threshold.
    confident: int | None = None  # How many of the export's answers are confident.
    confident_agreement: float | None = None  # The share of those that the source gives too.
    # With a --check_file, for a model that has a scope: the share of texts that are in it.
    source_in_scope: float | None = None
    in_scope: float | None = None
    # Its rows that are labelled as out of scope count only here: the share that is caught.
    source_out_of_scope_recall: float | None = None
    out_of_scope_recall: float | None = None
    # With a labelled --check_file.
    metric: str | None = None  # The task's main metric, such as "accuracy".
    source_score: float | None = None
    score: float | None = None
    source_precision: float | None = None  # The share of confident answers that are right.
    precision: float | None = None
    notes: tuple[str, ...] = ()

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def __str__(self) -> str:
        parts = [
            f"agreement {self.agreement:.1%} on {self.texts} texts, output error {self.error:.2g}, "
            f"size {self.size_bytes / 1e6:.1f} MB, latency {self.latency_ms:.1f} ms a text"
        ]
        if self.score is not None:
            parts.append(f"{self.metric} {self.source_score:.4g} before and {self.score:.4g} after")
        if self.confident:
            share = f"{self.confident_agreement:.1%}"
            parts.append(f"{share} of {self.confident} confident answers agree")
        if self.precision is not None:
            before, after = f"{self.source_precision:.1%}", f"{self.precision:.1%}"
            parts.append(f"their precision is {before} before and {after} after")
        if self.in_scope is not None:
            parts.append(
                f"{self.source_in_scope:.1%} in scope before and {self.in_scope:.1%} after"
            )
        if self.out_of_scope_recall is not None:
            before, after = (
                f"{self.source_out_of_scope_recall:.1%}",
                f"{self.out_of_scope_recall:.1%}",
            )
            parts.append(
                f"of the other, out-of-scope rows, {before} caught before and {after} after"
            )
        if self.recut is not None:
            parts.append(f"trimming cuts {self.recut} texts into other pieces")
        return "; ".join([*parts, *self.notes])


class Written(NamedTuple):
    """An export that is not yet at --output."""

    model: Pipeline  # What it should compute: after trimming, and with the options applied.
    saved: Predictor  # As `load` opens it.
    path: str
    texts: Tensors
    options: ExportOptions

    def batch(self) -> Tensors:
        """Returns the model's inputs for the first few sequences, padded."""
        inputs = self.model.prepare({k: x[: len(TEXTS)] for k, x in self.texts.items()}).inputs
        return {name: x[: len(TEXTS)] for name, x in inputs.items()}


@contextlib.contextmanager
def in_full_float32() -> Iterator[None]:
    """Turns TensorFloat-32 off, whose rounding alone would put a GPU's outputs past the bound."""
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


@in_full_float32()
@first_look()
def verify(written: Written, engine: Engine, served: list[Result]) -> None:
    """Raises past a bound. `engine` runs the export's model, and `served` answers `written.texts`.

    The engine may be off by its rounding. Tokenization and decoding must be exact, so the served
    results are also compared with those of the model's own pipeline around that engine.
    """
    model, texts, spec = written.model, written.texts, spec_of(written.model.settings)
    agreement = likeness(spec, model.results(texts), served).agreement
    require_within(Likeness(_raw_error(written, engine), agreement), written.options.quantize)
    decoded = type(model)(model.vocabulary, model.settings, engine).results(texts)
    if not (found := likeness(spec, decoded, served)).is_within(_SAME_ARITHMETIC):
        raise InputError(
            f"The export disagrees with its source around the model: {found.agreement:.1%} of its "
            f"answers follow from its own outputs, with scores off by {found.error:.2g}. Nothing "
            "was written. This is a fault of keras-bert; please report it."
        )


def require_within(found: Likeness, quantize: str) -> None:
    if not found.is_within(bounds := BOUNDS[quantize]):
        raise InputError(
            f"The export disagrees with its source: agreement {found.agreement:.1%}, raw output "
            f"error {found.error:.2g}. The bounds are {bounds.agreement:.0%} and {bounds.error}. "
            f"Nothing was written. {advice(quantize)}"
        )


def advice(quantize: str) -> str:
    """Returns what a user can do about an export that is past its bounds."""
    if quantize == "none":
        return "If the weights are finite, this is a fault of keras-bert; please report it."
    return "Try a milder --quantize, and check that the weights are finite."


def likeness(spec: TaskSpec[Any], expected: list[Result], found: list[Result]) -> Likeness:
    """Returns the error of the scores that go with equal decisions, and the share of those."""
    pairs = zip(expected, found, strict=True)
    same = [(old, new) for old, new in pairs if spec.decision(old) == spec.decision(new)]
    scores = ([_scores(result) for result in pair] for pair in same)
    return Likeness(relative_error(scores), len(same) / len(expected))


def relative_error(pairs: Iterable[Sequence[np.ndarray]]) -> float:
    """Takes pairs of expected and found values; see `Likeness`."""
    squares = np.zeros(2)
    for old, new in pairs:
        squares += np.sum(np.square(new - old)), np.sum(np.square(old))
    return float(np.sqrt(squares[0] / max(squares[1], 1e-12)))


def padded_error(pairs: Iterable[Sequence[np.ndarray]]) -> float:
    """Leaves out the logits that a span head gives to padding, whose size would hide any error."""
    return relative_error((old[~(old < -5e3)], new[~(old < -5e3)]) for old, new in pairs)


def _scores(result: Result) -> np.ndarray:
    return np.array([value for value in tf.nest.flatten(result) if isinstance(value, float)])


def _raw_error(written: Written, engine: Engine) -> float:
    def outputs(inputs: Tensors) -> Iterator[list[np.ndarray]]:
        found = engine(inputs)
        for name, expected in written.model.engine(inputs).items():
            pair = [expected.numpy(), found[name].numpy()[:, : expected.shape[1]]]
            # MediaPipe's form gives logits that are shifted, which a softmax ignores.
            yield [x - x.mean() for x in pair] if written.options.mediapipe else pair

    rows = single_rows(written.model, written.texts)
    return relative_error(pair for row in rows for pair in outputs(row))


def single_rows(pipeline: Pipeline, texts: Tensors) -> Iterator[Tensors]:
    """Yields the model's inputs for one sequence after another, without padding."""
    inputs = pipeline.prepare(texts).inputs
    for row, length in enumerate(tf.reduce_sum(inputs["padding_mask"], axis=1)):
        yield {name: ids[row : row + 1, :length] for name, ids in inputs.items()}
