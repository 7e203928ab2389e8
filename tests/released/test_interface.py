"""A program or a shell script that was written against a release keeps working."""

import dataclasses
import inspect
import json
import operator
import runpy
from inspect import Parameter
from pathlib import Path

import pytest

import keras_bert
from keras_bert.families import FAMILIES
from tests import support

HERE = Path(__file__).parent


def released_parameters(text):
    """`(a, *, b=1)` as `inspect` describes it."""
    namespace = {}
    exec(f"def function{text}: pass", namespace)
    return inspect.signature(namespace["function"]).parameters


def breaks(old, new):
    """Yields each way in which a call that suited `old` would fail, or mean something else."""
    for position, (name, was) in enumerate(old.items()):
        if was.kind is Parameter.VAR_KEYWORD:
            if all(now.kind is not was.kind for now in new.values()):
                yield f"**{name} is gone"
        elif name not in new:
            yield f"{name} is gone"
        elif was.default is not Parameter.empty and new[name].default != was.default:
            yield f"{name} defaults to {new[name].default!r}, not {was.default!r}"
        elif was.kind is Parameter.POSITIONAL_OR_KEYWORD and (
            new[name].kind is not was.kind or list(new).index(name) != position
        ):
            yield f"{name} has moved"
    for name, now in new.items():
        is_variadic = now.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
        if name not in old and now.default is Parameter.empty and not is_variadic:
            yield f"{name} is required"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("(a, b=1, *, c=2, d=3, **more)", []),
        ("(a, b=1, **more)", ["c is gone"]),
        ("(a, b=1, *, c=2)", ["**more is gone"]),
        ("(a, b=0, *, c=2, **more)", ["b defaults to 0, not 1"]),
        ("(a, d=0, b=1, *, c=2, **more)", ["b has moved"]),
        ("(a, *, b=1, c=2, **more)", ["b has moved"]),
        ("(a, b=1, *, c=2, d, **more)", ["d is required"]),
    ],
)
def test_only_additions_leave_a_signature_unbroken(new, expected):
    old = released_parameters("(a, b=1, *, c=2, **more)")
    assert list(breaks(old, released_parameters(new))) == expected


def test_every_released_call_still_binds(samples, interface):
    pipeline = keras_bert.load(samples / "tasks/classification/model")
    roots = {"keras_bert": keras_bert, "pipeline": type(pipeline)}
    broken = []
    for line in (interface / "signatures.txt").read_text().splitlines():
        name, bracket, rest = line.partition("(")
        root, _, path = name.partition(".")
        value = operator.attrgetter(path)(roots[root])
        if bracket:
            new = inspect.signature(value.__init__ if inspect.isclass(value) else value).parameters
            broken += [f"{name}: {x}" for x in breaks(released_parameters(bracket + rest), new)]
    # A family's own fields are those of its subclass, which `BertConfig(model_type=...)` builds.
    moved = {
        x.name for family in FAMILIES.values() for x in dataclasses.fields(family.config_class)
    }
    broken = set(broken) - {f"keras_bert.BertConfig: {name} is gone" for name in moved}
    assert keras_bert.BertConfig(model_type="modernbert", local_attention=8).local_attention == 8
    # None is True for BERT, the one family that the release had.
    assert set(broken) <= {"keras_bert.BertPretrainer: next_sentence defaults to None, not True"}


@pytest.mark.slow
def test_every_released_flag_and_choice_reaches_its_function(interface):
    status, output, errors = support.run_python(
        "-m", "tests.released.try_flags", interface / "commands.json"
    )
    assert status == 0, errors
    commands = json.loads((interface / "commands.json").read_text())
    assert output.split() == list(commands)


@pytest.mark.slow
@pytest.mark.parametrize("program", sorted(HERE.glob("*/program.py")), ids=lambda x: x.parent.name)
def test_a_program_written_for_a_release_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(program), run_name="__main__")
