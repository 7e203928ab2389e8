"""The training loop of every task."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import itertools
import math
import signal
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import tensorflow as tf
from absl import logging

from keras_bert.data.batches import BatchSource, Cursor
from keras_bert.errors import InputError
from keras_bert.training.checkpoints import Checkpoints, Inherited, Position
from keras_bert.training.devices import Devices
from keras_bert.training.micro_batches import Feed
from keras_bert.training.monitor import Monitor
from keras_bert.training.objectives.cached_gradients import Runner, step_runner
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.optimizer import Optimizer, learning_rate
from keras_bert.training.options import Callback, LoopOptions
from keras_bert.training.run_folder import RunFolder
from keras_bert.training.step import Outcome, Step

T = TypeVar("T")

_NEARLY_GUESSING = 0.92  # A loss above this share of `Plan.guessing_loss` gets a warning.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """A run's data and schedule, and how it is evaluated on the way."""

    data: BatchSource
    steps: int
    warmup_steps: int = 0
    evaluate: Callable[[], Mapping[str, float]] | None = None
    metric: str = ""  # The one that picks the best model: the highest, or the lowest if a loss.
    worst_loss: float = math.inf  # Over this, and over twice its first, the loss has diverged.
    guessing_loss: float | None = None  # That of a model that ignores the texts.


class Loop:
    def __init__(
        self, objective: Objective, plan: Plan, options: LoopOptions, devices: Devices
    ) -> None:
        self.objective, self.plan, self.options, self.devices = objective, plan, options, devices
        self.runner: Runner | None = None  # It takes its shapes from the first step.
        self.feed = Feed(plan.data, options, devices)
        self._first_loss: float | None = None
        self._last_losses: collections.deque[float] = collections.deque(maxlen=20)

        weights = objective.named_weights()
        with devices.strategy.scope():
            self.optimizer = Optimizer(weights, options, objective.model.compute_dtype)
        self.variables = {name: w.value for name, w in weights.items()} | self.optimizer.variables()

    def calls(self, start: Position) -> Iterator[tuple[list[Step], Cursor]]:
        """Yields the steps of each call to the devices, and the data's cursor after them."""
        options, plan = self.options, self.plan
        steps = []
        for step, shares, cursor in self.feed.steps(range(start.step, plan.steps), start.cursor):
            steps.append(Step(shares, learning_rate(options, step, plan.steps, plan.warmup_steps)))
            is_full = len(steps) == (options.iterations_per_loop if self.devices.use_xla else 1)
            periods = (options.save_checkpoints_steps, options.eval_steps)
            if is_full or any(self._is_due(step + 1, period) for period in periods):
                yield steps, cursor
                steps = []

    def _is_due(self, step: int, period: int | None) -> bool:
        return period is not None and (step % period == 0 or step == self.plan.steps)

    def train(self, folder: RunFolder, callback: Callback | None = None) -> int:
        """Trains from the newest checkpoint to the end. Returns the step whose weights are kept."""
        options, is_chief = self.options, self.devices.is_chief
        inherited = Inherited(**folder.record().get("inherited", {}))
        checkpoints = Checkpoints(
            folder / "checkpoints", self.variables, options.keep_checkpoint_max, inherited
        )
        position = self._resume(checkpoints)
        monitor = Monitor(
            folder / "tensorboard" if is_chief else None,
            callback if is_chief else None,
            range(position.step, self.plan.steps),
            options.train_batch_size,
        )
        calls = () if self._is_out_of_patience(position) else _prefetched(self.calls(position))
        with _caught_signals() as signals, monitor:
            for steps, position.cursor in calls:
                outcomes = self.run_steps(steps, bool(signals), position.step)
                position.step += len(steps)
                loss = statistics.fmean(outcome.loss for outcome in outcomes)
                norm, rate = outcomes[-1].gradient_norm, steps[-1].learning_rate
                monitor.trained(position.step, loss=loss, gradient_norm=norm, learning_rate=rate)

                is_evaluated = self._is_due(position.step, options.eval_steps)
                if is_evaluated:
                    monitor.evaluated(position.step, self._evaluate(position))
                # Several workers must first agree, which takes one more call.
                is_alone = self.devices.name != "multi_worker"
                is_stopping = bool(signals) if is_alone else outcomes[-1].stop_requests > 0
                is_due = self._is_due(position.step, options.save_checkpoints_steps)
                if is_due or is_evaluated or is_stopping:
                    position.cursor = self.devices.largest(position.cursor)
                    if is_chief:
                        folder.check_owner()
                        checkpoints.save(position)
                if is_stopping:
                    self.devices.from_chief(0)  # No worker leaves before the chief has saved.
                    logging.warning("Saved step %d. The same command resumes.", position.step)
                    number = signals[0] if signals else signal.SIGTERM
                    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
                if self._is_out_of_patience(position):
                    logging.info("Stopping early, at step %d.", position.step)
                    break

        self.devices.from_chief(0)
        self._warn_if_guessing()
        if position.best_step is None or position.best_step == position.step:
            return position.step
        logging.info("Keeping the best model, of step %d.", position.best_step)
        return checkpoints.restore(position.best_step).step

    def _warn_if_guessing(self) -> None:
        guessing, losses = self.plan.guessing_loss, self._last_losses
        if guessing and losses and (loss := statistics.fmean(losses)) > _NEARLY_GUESSING * guessing:
            logging.warning(
                "The model has learnt next to nothing: its loss is %.3g, and guessing gives %.3g. "
                "Train for longer or change --learning_rate; or use `keras-bert train`, which "
                "chooses such things itself.",
                *(loss, guessing),
            )

    def _resume(self, checkpoints: Checkpoints) -> Position:
        position = checkpoints.restore_newest() if self.devices.is_chief else Position()
        step = self.devices.from_chief(position.step)
        if step:
            logging.info("Resuming from step %d.", step)
        return position if step == position.step else checkpoints.restore(step)

    def run_steps(self, steps: list[Step], wants_stop: bool, first_step: int) -> list[Outcome]:
        try:
            if self.runner is None:
                with self.devices.strategy.scope():
                    self.runner = step_runner(
                        self.objective,
                        self.optimizer,
                        self.devices,
                        steps[0],
                        self.options.train_batch_size,
                    )
            outcomes = self.runner.run(steps, wants_stop)
        except tf.errors.ResourceExhaustedError:
            raise InputError(
                "The device ran out of memory. Raise --gradient_accumulation_steps or pass "
                "--recompute_activations, which train the same model; or lower --max_seq_length."
            ) from None
        for step, outcome in enumerate(outcomes, first_step + 1):
            may_overflow = self.optimizer.scales_loss  # Such a step is skipped, by design.
            if not math.isfinite(outcome.loss + (0 if may_overflow else outcome.gradient_norm)):
                raise InputError(
                    f"The loss or its gradient is NaN or infinite at step {step}. The last "
                    "checkpoint is kept. Lower --learning_rate, or use --precision=float32."
                )
            self._last_losses.append(outcome.loss)
            self._first_loss = self._first_loss or outcome.loss
            if outcome.loss > max(self.plan.worst_loss, 2 * self._first_loss):
                raise InputError(
                    f"The loss has diverged: it is {outcome.loss:.1f} at step {step}. The last "
                    f"checkpoint is kept. Lower --learning_rate={self.options.learning_rate:g}."
                )
        return outcomes

    def _evaluate(self, position: Position) -> Mapping[str, float]:
        assert self.plan.evaluate is not None
        metrics = self.plan.evaluate()
        name = self.options.best_metric or self.plan.metric
        if name not in metrics:
            raise InputError(f"--best_metric={name} is not one of {', '.join(metrics)}.")
        score = -metrics[name] if "loss" in name else metrics[name]
        position.evaluations_since_best += 1
        if position.best_score is None or score > position.best_score:
            position.best_step, position.best_score = position.step, score
            position.evaluations_since_best = 0
        logging.info("step %d  %s = %.4f", position.step, name, metrics[name])
        return metrics

    def _is_out_of_patience(self, position: Position) -> bool:
        return position.evaluations_since_best >= (self.options.early_stopping_patience or math.inf)


def seconds_a_step(
    objective: Objective, data: BatchSource, options: LoopOptions, devices: Devices, steps: int = 10
) -> float:
    """After `steps` steps that trace and compile, times twice as many. They change no weight."""
    idle = dataclasses.replace(options, learning_rate=0.0, iterations_per_loop=steps)
    loop, step, ends = Loop(objective, Plan(data=data, steps=3 * steps), idle, devices), 0, {}
    for call, _ in _prefetched(loop.calls(Position())):
        step += len(loop.run_steps(call, False, step))
        ends[step] = time.perf_counter()
    first = min(step for step in ends if step >= steps)
    return (ends[step] - ends[first]) / (step - first)


def _prefetched(items: Iterator[T]) -> Iterator[T]:
    """Prepares the next item while the devices work on this one."""
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        futures = (executor.submit(next, items, None) for _ in itertools.count())
        for future, _ in itertools.pairwise(futures):
            if (item := future.result()) is None:
                return
            yield item


@contextlib.contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Lists SIGTERM and Ctrl-C as they arrive. A second Ctrl-C doesn't wait for the save."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT) if is_main else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
