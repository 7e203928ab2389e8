"""Makes an absl binary out of an options class and the public function that takes those options."""

import contextlib
import dataclasses
import gc
import importlib
import logging
import os
import pathlib
import platform
import sys
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import flags

from keras_bert.cli.options import Options, describe
from keras_bert.errors import InputError
from keras_bert.io.quiet import silenced

_DEFINERS: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}
_PROJECT = pathlib.Path(__file__).absolute().parents[2]
_OUR_FOLDERS = tuple(
    os.path.join(_PROJECT, x, "") for x in ("keras_bert", "tasks", "export", "lite")
)


@dataclasses.dataclass(frozen=True)
class Binary:
    """Call it with the command's arguments; it returns the exit status."""

    name: str
    options: type[Options]
    function: str  # Its name in `keras_bert`. It is imported once the flags have been checked.
    summary: str
    needs_tensorflow: Callable[[dict[str, Any]], bool] = lambda values: True

    def __call__(self, arguments: Sequence[str] | None = None) -> int:
        arguments = sys.argv[1:] if arguments is None else arguments
        if {"-h", "-help", "--help", "--helpshort", "--helpfull"} & set(arguments):
            print(self.help())
            return 0
        try:
            values = self.parse(arguments)
            module, _, function = f"keras_bert.{self.function}".rpartition(".")
            start_quietly(self.needs_tensorflow(values))
            getattr(importlib.import_module(module), function)(**values)
        except BrokenPipeError:  # As in `keras-bert predict ... | head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (InputError, OSError, flags.Error) as error:
            print(f"keras-bert {self.name}: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130
        return 0

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        """Returns the flags that were passed, once they have been checked."""
        values = flags.FlagValues()
        for field in self.options.flags():
            kind = (*typing.get_args(field.type), field.type)[0]
            define = _DEFINERS.get(kind, flags.DEFINE_string)  # type: ignore[arg-type]
            define(field.name, None, field.metadata["help"], flag_values=values)
        if extra := values([self.name, *arguments])[1:]:
            raise InputError(f"{extra[0]!r} is not a flag. Write flags as --name=value.")
        passed = {name: x for name, x in values.flag_values_dict().items() if x is not None}
        for field in self.options.flags():
            if field.default is dataclasses.MISSING and not passed.get(field.name):
                raise InputError(f"--{field.name} is required. {field.metadata['help']}")
        self.options(**passed)
        return passed

    def help(self) -> str:
        usage = f"usage: keras-bert {self.name} --flag=value ..."
        return "\n\n".join([usage, self.summary, describe(self.options, "--")])


class _Lines(logging.Handler):
    """Looks up `sys.stderr` for each line, as a progress bar puts its own there."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def start_quietly(with_tensorflow: bool = True) -> None:
    """Imports TensorFlow with our settings and no chatter, and logs our messages as lines."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Importing and tracing make millions of objects that stay, and collecting among them is slow.
    gc.set_threshold(100_000)
    # TensorFlow leaves oneDNN off with AVX2, where it is faster too.
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if with_tensorflow:
        with silenced():
            import tensorflow as tf

            tf.config.list_physical_devices()
        tf.get_logger().setLevel(logging.CRITICAL)
    handler = _Lines()
    handler.addFilter(_is_ours)
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.getLogger("absl").setLevel(logging.INFO)


@contextlib.contextmanager
def telling() -> Iterator[None]:
    """Shows our log messages in a Python program too, unless its own logging already does."""
    logger = logging.getLogger("absl")
    level = logger.level

    def show(record: logging.LogRecord) -> bool:
        if record.levelno == logging.INFO and _is_ours(record):
            print(record.getMessage(), file=sys.stderr)
        return record.levelno > logging.INFO

    if not logger.isEnabledFor(logging.INFO):
        logger.setLevel(logging.INFO)
        logger.addFilter(show)
    try:
        yield
    finally:
        logger.removeFilter(show)
        logger.setLevel(level)


def _is_ours(record: logging.LogRecord) -> bool:
    return os.path.abspath(record.pathname).startswith(_OUR_FOLDERS)
