"""The progress bar, on standard error. Without a terminal or a notebook, it logs lines."""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator

import rich.console
import rich.progress
from absl import logging

_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_LINES = 2, 15


class Countdown:
    """A run of many parts, on the monotonic clock. Its owner sets the `end`, and may move it."""

    def __init__(self) -> None:
        self.start = time.monotonic()
        self.end: float | None = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start


_RUN = contextvars.ContextVar[Countdown | None]("run", default=None)


@contextlib.contextmanager
def counting_down(run: Countdown) -> Iterator[None]:
    """Within this, the bar of each part shows how far the whole run is."""
    token = _RUN.set(run)
    try:
        yield
    finally:
        _RUN.reset(token)


class _Bar:
    def __init__(self, name: str, total: int, completed: int) -> None:
        console = rich.console.Console(stderr=True)
        self._has_screen = console.is_terminal or console.is_jupyter
        self._bar = rich.progress.Progress(
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._name, self._total, self._completed = name, total, completed
        self._task = self._bar.add_task(name, total=1)
        self._shown_at, self._is_first = time.monotonic(), True

    def __call__(self, count: int, status: str = "") -> None:
        """Counts a finished piece of work. `status` takes the place of the name and the count.

        Short work shows nothing, except that the first and the last status are always logged.
        """
        self._completed += count
        line = status or f"{self._name}: {self._completed} of {self._total}."
        share = self._completed / max(self._total, 1)
        if (run := _RUN.get()) and run.end:
            left = max(run.end - time.monotonic(), 0.05 * run.elapsed)
            share = run.elapsed / (run.elapsed + left)
            line += f"  (whole run: {share:.0%}, {math.ceil(left / 60)} min left)"
        self._bar.update(self._task, completed=share, description=line)
        is_last = self._completed >= self._total
        waited = 0 if is_last else time.monotonic() - self._shown_at
        if self._has_screen and waited > _SECONDS_BEFORE_BAR:
            self._bar.start()
        elif waited > _SECONDS_BETWEEN_LINES or (status and (self._is_first or is_last)):
            logging.info("%s", line)
            self._shown_at = time.monotonic()
        self._is_first = False

    def close(self) -> None:
        if self._has_screen:
            self._bar.stop()


@contextlib.contextmanager
def progress_bar(name: str, total: int, *, completed: int = 0) -> Iterator[_Bar]:
    """Yields a function to call with the size of each finished piece of work."""
    with contextlib.closing(_Bar(name, total, completed)) as advance:
        yield advance
