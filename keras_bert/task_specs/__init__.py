"""The one table of tasks. `TASKS` maps each task's name to its record, a `spec.TaskSpec`.

The records load on first use, and this module imports nothing else of the library. So `load` can
ask it for a pipeline without importing the code that reads data, scores or trains.
"""

import functools
from typing import TYPE_CHECKING, Any

from keras_bert.errors import InputError
from keras_bert.io.quiet import import_quietly

if TYPE_CHECKING:
    from keras_bert.data.tables.sources import Source, TableOptions
    from keras_bert.pipelines.pipeline import Pipeline
    from keras_bert.pipelines.predictor import Predictor
    from keras_bert.task_specs.spec import TaskSpec

    TASKS: dict[str, TaskSpec[Any]]

# What a stored model can name as its task. Each is a module here, which has its `RECORDS`, and one
# in `pipelines`, which has its `PIPELINE`.
MODULES = (
    "classification",  # Single-label, multi-label and regression.
    "tagging",
    "question_answering",
    "multiple_choice",
    "fill_mask",
    "embedding",  # Retrieval and similarity.
)


@functools.cache
def _table() -> "dict[str, TaskSpec[Any]]":
    modules = (import_quietly(f"{__name__}.{name}") for name in MODULES)
    return {spec.name: spec for module in modules for spec in module.RECORDS}


def __getattr__(name: str) -> "dict[str, TaskSpec[Any]]":
    if name == "TASKS":
        return _table()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def records_of(task: str) -> "list[TaskSpec[Any]]":
    """Returns the records of the models that name this task."""
    return [spec for spec in _table().values() if spec.task == task]


def is_known(task: str) -> bool:
    return task in MODULES or bool(records_of(task))


def pipeline_class(task: str) -> "type[Pipeline]":
    if task in MODULES:
        return import_quietly(f"keras_bert.pipelines.{task}").PIPELINE
    if not is_known(task):
        raise InputError(f"keras-bert has no task called {task!r}, only {', '.join(MODULES)}.")
    return records_of(task)[0].pipeline


def evaluate(model: "Predictor", source: "Source", options: "TableOptions") -> dict[str, float]:
    data = import_quietly(f"{__name__}.spec").Dataset.read(source, options, model.settings)
    data.warn_of_overlap(model.source)
    return data.evaluate(model).to_dict()
