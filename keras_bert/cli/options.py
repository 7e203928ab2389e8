"""Options as frozen dataclasses: one definition gives both keywords and flags."""

import dataclasses
import functools
import inspect
import os
import textwrap
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, ParamSpec, TypeVar

from keras_bert.errors import InputError
from keras_bert.io import outputs

P = ParamSpec("P")
T = TypeVar("T", bound="Options")
R = TypeVar("R")

# An option's type says whether it names something that the command reads or writes. A caller may
# pass any `os.PathLike`, which is stored as a string: `str | Any` tells type checkers both.
InputPath = Annotated[str | Any, "input"]  # Files, folders or globs, with commas.
InputModel = Annotated[str | Any, "model"]  # A hub name, a model folder, a checkpoint or an export.
OutputPath = Annotated[str | Any, "output"]
# A path, a DataFrame, an Arrow table or a list of dicts; or a list of those; or paths with commas.
Source = str | os.PathLike[str] | Iterable[Any]


def option(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    is_flag: bool = True,
) -> Any:
    """Declares a field of an `Options` class.

    `low` and `high` are inclusive bounds. An option that is no flag is a keyword in Python only.
    """
    metadata = {"help": help, "low": low, "high": high, "is_flag": is_flag}
    return dataclasses.field(default=default, metadata=metadata)


def required(help: str) -> Any:
    return option(dataclasses.MISSING, help)


def choices(annotation: Any) -> tuple[str, ...]:
    """Returns the values that a `Literal`, or an optional one, allows."""
    if typing.get_origin(annotation) is Literal:
        return typing.get_args(annotation)
    return tuple(value for part in typing.get_args(annotation) for value in choices(part))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each field against its choices and bounds, and stores paths as strings."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None:
                continue
            if isinstance(value, os.PathLike):
                object.__setattr__(self, field.name, os.fspath(value))
            allowed, low, high = choices(field.type), field.metadata["low"], field.metadata["high"]
            if allowed and value not in allowed:
                raise InputError(f"--{field.name}={value} is not one of {', '.join(allowed)}.")
            if low is not None and not value >= low:
                raise InputError(f"--{field.name}={value} is too small: the least is {low}.")
            if high is not None and not value <= high:
                raise InputError(f"--{field.name}={value} is too large: the most is {high}.")

    @classmethod
    def flags(cls) -> list[dataclasses.Field[Any]]:
        return [field for field in dataclasses.fields(cls) if field.metadata["is_flag"]]

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def names_of_type(cls, *types: object) -> list[str]:
        """Returns the options that have one of `types`, whether or not they allow None."""
        allowed = [*types, *(typing.Optional[x] for x in types)]  # noqa: UP045
        return [field.name for field in dataclasses.fields(cls) if field.type in allowed]

    def inputs(self) -> list[str]:
        """Returns every path and model that these options name to be read."""
        values = (getattr(self, x) for x in self.names_of_type(InputPath, InputModel, Source))
        return outputs.paths_among(values)

    def changed(self, names: Iterable[str]) -> list[str]:
        """Returns those of `names` whose values are not their defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        return [name for name in names if getattr(self, name) != defaults[name]]

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """Raises if any of these flags is set. `reason` follows the words "has no effect"."""
        for name in self.changed(names):
            raise InputError(f"--{name} has no effect {reason}. Leave it out.")

    def check_flags(self) -> None:
        """Refuses the flags that the others leave without effect, as the command starts."""

    def warn_of_flags(self) -> None:
        """Names the flags that reach further than a user may think."""

    def check_output(self, *, is_folder: bool = False) -> None:
        """Refuses an output that can't be written, is an input, or exists without --overwrite."""
        [name] = self.names_of_type(OutputPath)
        outputs.check_output(
            getattr(self, name),
            overwrite=getattr(self, "overwrite", False),
            inputs=self.inputs(),
            flag=f"--{name}",
            is_folder=is_folder,
        )


def describe_value(field: dataclasses.Field[Any]) -> str:
    allowed = f"={'|'.join(choices(field.type))}" if choices(field.type) else ""
    if field.default is dataclasses.MISSING:
        return f"{allowed} (required)"
    is_plain = field.default is None or field.default is False
    return allowed if is_plain else f"{allowed} (default {field.default})"


def describe(options: Any, prefix: str = "") -> str:
    """Explains each option: a class's own first, then those that it shares with others."""
    fields, lines = {field.name: field for field in dataclasses.fields(options)}, []
    groups = (vars(group).get("__annotations__", {}) for group in options.__mro__)
    for name in dict.fromkeys(name for group in groups for name in group if name in fields):
        if prefix and not fields[name].metadata["is_flag"]:
            continue
        lines.append(f"  {prefix}{name}{describe_value(fields[name])}")
        lines.append(textwrap.indent(textwrap.fill(fields[name].metadata["help"], 94), " " * 6))
    return "\n".join(lines)


def keywords(options: Callable[P, T]) -> Callable[[Callable[[T], R]], Callable[P, R]]:
    """Turns a function of one `Options` object into a function of that class's keywords.

    Type checkers and editors see the class's signature. A field that is not `kw_only` may also be
    passed by position.
    """

    def decorate(function: Callable[[T], R]) -> Callable[P, R]:
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            (parsed := options(*args, **kwargs)).check_flags()
            parsed.warn_of_flags()
            return function(parsed)

        return _with_signature(options, function, call)

    return decorate


def given_keywords(
    options: Callable[P, Options],
) -> Callable[[Callable[[Mapping[str, Any]], R]], Callable[P, R]]:
    """As `keywords`, for a function that takes a dict of just those that the caller has set."""
    return lambda function: _with_signature(
        options,
        function,
        lambda **given: function({k: x for k, x in given.items() if x is not None}),
    )


def _with_signature(
    options: Callable[P, object], function: Callable[..., R], wrapper: Callable[..., R]
) -> Callable[P, R]:
    functools.update_wrapper(wrapper, function)
    returns = inspect.signature(function).return_annotation
    vars(wrapper)["__signature__"] = inspect.signature(options).replace(return_annotation=returns)
    wrapper.__doc__ = f"{inspect.getdoc(function)}\n\nKeywords:\n{describe(options)}"
    return wrapper
