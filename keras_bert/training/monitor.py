"""Reports a run as it goes: to the progress bar, to TensorBoard and to the user's callback."""

import contextlib
import datetime
import time
from collections.abc import Mapping

import tensorflow as tf

from keras_bert.io.progress import progress_bar
from keras_bert.training.options import Callback
from keras_bert.training.run_folder import CURVES_SUFFIX

# In a bucket, each flush uploads the whole file again. So flushes are rare and files stay short.
_SECONDS_BETWEEN_FLUSHES, _SECONDS_A_FILE = 60, 600

# Curves are not worth a run. The next checkpoint reports the disk, if it is still full.
_FULL_DISK = (tf.errors.ResourceExhaustedError, tf.errors.UnknownError)

_SMOOTHING = 0.05  # The loss and the speed on the bar average about the last 20 steps.


class Monitor(contextlib.ExitStack):
    """A context manager for the `steps` that remain. `folder` is for TensorBoard's files."""

    def __init__(
        self, folder: str | None, callback: Callback | None, steps: range, batch_size: int
    ) -> None:
        super().__init__()
        self._callback, self._steps, self._batch_size = callback, steps, batch_size
        self._curves = self.enter_context(contextlib.closing(Curves(folder)))
        self._advance = self.enter_context(progress_bar("", steps.stop, completed=steps.start))
        self._step, self._time = steps.start, time.perf_counter()
        self._loss = self._seconds_a_step = 0.0

    def trained(self, step: int, **scalars: float) -> None:
        """Reports one call to the devices. The scalar `loss` is the mean over its steps."""
        now, done, before = time.perf_counter(), step - self._step, self._step - self._steps.start
        weight = min(max(_SMOOTHING * done, done / (before + done)), 1.0)
        self._loss += weight * (scalars["loss"] - self._loss)
        # The first call traces and compiles, so the second replaces its time.
        weight = 1.0 if before <= done else weight
        self._seconds_a_step += weight * ((now - self._time) / done - self._seconds_a_step)
        self._step, self._time = step, now

        status = f"step {step}/{self._steps.stop}  loss {self._loss:.4f}"
        if before:
            scalars["examples_per_second"] = speed = self._batch_size / self._seconds_a_step
            seconds_left = round((self._steps.stop - step) * self._seconds_a_step)
            status += f"  {speed:.1f} examples/s  {datetime.timedelta(seconds=seconds_left)} left"
        self._advance(done, status)
        self._record("step", step, scalars)

    def evaluated(self, step: int, metrics: Mapping[str, float]) -> None:
        self._record("evaluation", step, metrics)

    def _record(self, event: str, step: int, scalars: Mapping[str, float]) -> None:
        self._curves.record(step, scalars)
        if self._callback:
            metrics = {name: float(value) for name, value in scalars.items()}
            self._callback({"event": event, "step": step, "metrics": metrics})


class Curves:
    """Writes TensorBoard's event files. With no `folder`, it writes nothing."""

    def __init__(self, folder: str | None) -> None:
        self._folder, self._writer = folder, tf.summary.create_noop_writer()
        self._points: list[tuple[int, Mapping[str, float]]] = []
        self._file_ends = self._next_flush = -float("inf")

    def record(self, step: int, scalars: Mapping[str, float]) -> None:
        """Adds a point to each curve."""
        self._points.append((step, scalars))
        if time.monotonic() > self._next_flush:
            self._flush()

    def _flush(self) -> None:
        points, self._points, now = self._points, [], time.monotonic()
        self._next_flush = now + _SECONDS_BETWEEN_FLUSHES
        with contextlib.suppress(*_FULL_DISK):
            if self._folder and points and now > self._file_ends:
                self._file_ends = now + _SECONDS_A_FILE
                self._writer = tf.summary.create_file_writer(
                    self._folder, max_queue=2**31 - 1, filename_suffix=CURVES_SUFFIX
                )
            with self._writer.as_default():  # Leaving this block flushes.
                for step, scalars in points:
                    for name, value in scalars.items():
                        tf.summary.scalar(name, value, step)

    def close(self) -> None:
        self._flush()
        with contextlib.suppress(*_FULL_DISK):
            self._writer.close()
