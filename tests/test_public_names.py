"""A program written against a release must keep working, so its names and arguments are on record.

After a deliberate addition: `python -m tests.test_public_names > tests/public_names.txt`.
"""

import importlib
import inspect
from pathlib import Path

import keras_bert
from keras_bert.pipelines.predictor import Predictor

PACKAGES = [
    "keras_bert",
    "keras_bert.layers",
    "keras_bert.export",
    "keras_bert.tasks",
    "keras_bert.sklearn",
]
METHODS = """call __call__ from_pretrained save_pretrained encode encode_with_offsets decode
    from_size from_dict from_json_file to_dict""".split()  # noqa: SIM905


def described(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(plain)}"


def surface(module):
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from () if path in PACKAGES else surface(value)
        elif not inspect.isclass(value):
            yield described(path, value)
        else:
            yield described(path, value.__init__) if name != "InputError" else path
            for method in filter(None, (getattr(value, x, None) for x in METHODS)):
                if getattr(method, "__module__", "").startswith("keras_bert"):
                    yield described(f"{path}.{method.__name__}", method)


def snapshot():
    lines = [line for name in PACKAGES for line in surface(importlib.import_module(name))]
    return [
        *lines,
        *(
            described(f"pipeline.{f.__name__}", f)
            for f in (
                Predictor.predict,
                Predictor.predict_table,
                Predictor.embed,
                Predictor.embed_passages,
                Predictor.evaluate,
            )
        ),
    ]


def test_public_names_and_signatures_are_those_on_record():
    assert snapshot() == Path(__file__).with_name("public_names.txt").read_text().splitlines()


def test_every_public_class_is_announced_to_keras():
    from keras_bert.keras_compat import registry

    layers = {
        name for name in keras_bert.__all__ if hasattr(getattr(keras_bert, name), "get_config")
    }
    assert {x for x, home in keras_bert._HOMES.items() if home.startswith("models.")} == layers
    assert set(registry._CLASSES["keras_bert.layers"]) == set(keras_bert.layers.__all__)


if __name__ == "__main__":
    print(*snapshot(), sep="\n")
