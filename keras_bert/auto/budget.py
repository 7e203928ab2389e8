"""How much work a run of `train` may do, and how long it will take.

By default the limit is an amount of arithmetic, so that a seed gives the same model on any machine.
With --time_limit it is the clock.
"""

import dataclasses
import math
import time
import timeit
from collections.abc import Sequence

import numpy as np
from absl import logging

from keras_bert.auto import defaults
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.readers.texts import Example
from keras_bert.errors import InputError
from keras_bert.io.progress import Countdown
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline

TRAINING_COST = 3.0  # Over that of answering the same text.
_GAIN_OF_HALF_PRECISION = 1.6  # In training, over the float32 that the encoder is timed in.
_TRACES_A_MODEL = 4  # Building, training and saving a model, over tracing its prediction once.


def flop_a_row(start: Checkpoint, rows: Sequence[Example]) -> float:
    """Returns the mean arithmetic of answering one of these rows."""
    config, most = start.config, start.settings.max_seq_length or start.config.max_length
    with first_look():
        counts = defaults.token_counts(start, defaults.sample(rows, 300))
    lengths, windows = np.minimum(counts, most), 1
    if start.settings.long_text == "windows":
        windows = 1 + np.ceil((counts - lengths) / (most / 2))
    a_token = 4 * config.hidden_size * (2 * config.hidden_size + config.intermediate_size + lengths)
    return float(np.mean(config.num_hidden_layers * a_token * lengths * windows))


@dataclasses.dataclass(kw_only=True)
class Budget:
    """The allowances are in FLOP. `time_limit`, in seconds, takes the place of both."""

    for_trials: float = math.inf  # Of other starting models.
    for_fine_tuning: float = math.inf
    time_limit: float | None = None
    report_rows: float = 0  # That are answered at the end, to test the model and to explain it.
    trains_in_float32: bool = True
    countdown: Countdown = dataclasses.field(default_factory=Countdown)
    speed: float = math.inf  # FLOP a second, once it is measured.
    seconds_a_model: float = 12  # Whatever its rows. A slow or busy machine raises it.

    def measure(self, embedder: Pipeline, start: Checkpoint, rows: Sequence[Example]) -> None:
        rows = defaults.sample(rows, 32)
        texts = [f"{row.text} {row.text_pair or ''}" for row in rows]
        with first_look():
            tracing = timeit.timeit(lambda: embedder.embed(texts[:2]), number=1)
            seconds = timeit.timeit(lambda: embedder.embed(texts), number=1)
        self.speed = flop_a_row(start, rows) * len(rows) / seconds
        self.seconds_a_model = max(self.seconds_a_model, _TRACES_A_MODEL * tracing)

    def seconds(self, flop: float, models: int = 1) -> float:
        return flop / self.speed + models * self.seconds_a_model

    def seconds_to_train(self, flop: float) -> float:
        return flop / self.speed / (1 if self.trains_in_float32 else _GAIN_OF_HALF_PRECISION)

    def seconds_to_finish(self, a_row: float) -> float:
        """Saving and the report."""
        return self.seconds(self.report_rows * a_row)

    def spare_seconds(self, a_row: float) -> float:
        assert self.time_limit is not None
        return self.time_limit - self.countdown.elapsed - self.seconds_to_finish(a_row)

    def require(self, seconds: float, a_row: float) -> None:
        """Refuses a time limit in which not even the quickest model, of `seconds`, can be made."""
        if self.time_limit is not None and (lack := seconds - self.spare_seconds(a_row)) > 0:
            minutes = math.ceil(1.2 * (self.time_limit + lack) / 60)
            raise InputError(
                f"--time_limit is too short for any model of these rows. Pass --time_limit="
                f"{minutes}m or more, or train on fewer rows, with --overwrite."
            )

    def warn_if_late(self) -> None:
        if self.time_limit is not None and self.countdown.elapsed > 1.2 * self.time_limit:
            message = "The run took %.0f s, which is over --time_limit. Was the machine busy?"
            logging.warning(message, self.countdown.elapsed)

    def say(self, seconds: float, least: float | None = None) -> None:
        """`least` is what remains if fine-tuning is given up after its first fold."""
        if self.time_limit is not None:
            seconds = min(seconds, self.time_limit - self.countdown.elapsed)
        is_first, self.countdown.end = self.countdown.end is None, time.monotonic() + seconds
        if not is_first:
            logging.info("The rest takes %s.", _duration(seconds))
            return
        text = _duration(seconds)
        if least is not None and _duration(least := min(least, seconds)) != text:
            text += f", or {_duration(least)} if fine-tuning doesn't help"
        logging.info("This takes %s. After a stop, the same command resumes.", text)


def _duration(seconds: float) -> str:
    if (minutes := round(seconds / 60)) < 2:
        return "about a minute" if seconds > 45 else "under a minute"
    return f"about {minutes} minutes" if minutes < 120 else f"about {minutes / 60:.0f} hours"
