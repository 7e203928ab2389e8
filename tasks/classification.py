"""Fine-tunes a classifier on a GLUE task or on the user's own tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.checkpoint import unnamed_labels
from keras_bert.data import glue
from keras_bert.data.batches import Batch
from keras_bert.data.texts import Example, iter_texts, read_labelled
from keras_bert.errors import InputError
from keras_bert.options import keywords
from keras_bert.pipelines.classification import ClassificationPipeline, losses, read_for_model
from keras_bert.pipelines.pipeline import Evaluation
from keras_bert.settings import Settings

from . import fine_tuning, glue_suite
from .job import Job
from .options import ClassifierOptions
from .prediction import with_ids

__all__ = ["run"]

_DEFAULT_METRICS = {
    "single_label": "eval_accuracy",
    "multi_label": "eval_f1",
    "regression": "eval_pearson",
}


class _Tables:
    """The user's own files. A split's name is the end of its result's names."""

    def __init__(self, options: ClassifierOptions) -> None:
        if options.data_dir:
            raise InputError("--data_dir needs --task_name. For your own table, use --train_file.")
        self.options = options
        self.lacking = fine_tuning.lacking_files(options)
        self.metric = _DEFAULT_METRICS[options.problem_type or "single_label"]

    def train(self) -> tuple[list[Example], Settings]:
        path, problem_type = (
            str(self.options.train_file),
            self.options.problem_type or "single_label",
        )
        examples = read_labelled(path, self.options, problem_type=problem_type)
        labels = ["score"]
        if problem_type != "regression":
            labels = sorted(set(tf.nest.flatten([example.label for example in examples])))
            if len(labels) < (2 if problem_type == "single_label" else 1):
                raise InputError(f"{path} has too few labels to tell apart: {labels}. Add others.")
        pairs = examples[0].text_pair is not None
        return examples, Settings(labels=tuple(labels), problem_type=problem_type, pairs=pairs)

    def eval(self, settings: Settings) -> dict[str, list[Example]]:
        return {"": read_for_model(str(self.options.eval_file), self.options, settings)}

    def test(self, settings: Settings) -> dict[str, list[Example]]:
        return {
            "": list(iter_texts(str(self.options.predict_file), self.options, pair=settings.pairs))
        }


class _Glue:
    def __init__(self, options: ClassifierOptions) -> None:
        if not all(fine_tuning.lacking_files(options).values()):
            raise InputError("--task_name reads GLUE's own files. Leave it out to read yours.")
        self.options, self.task = options, glue.find_task(str(options.task_name))
        self.metric = self.task.official[0]
        splits = {
            "train": "train",
            "eval": self.task.eval_splits[0],
            "predict": self.task.test_splits[0],
        }
        self.lacking = {
            stage: None
            if glue.has_split(self.task, split, options.data_dir)
            else f"a --data_dir that has {split}.tsv, which {options.data_dir} doesn't"
            for stage, split in splits.items()
        }

    def _read(self, splits: Sequence[str]) -> dict[str, list[Example]]:
        """MNLI's matched split is the main one, as in Google's script."""
        folder, encoding = self.options.data_dir, self.options.encoding
        return {
            "_mismatched" if index else "": glue.read_split(
                self.task, split, folder, encoding=encoding
            )
            for index, split in enumerate(splits)
            if glue.has_split(self.task, split, folder)
        }

    def train(self) -> tuple[list[Example], Settings]:
        labels = self.task.labels
        settings = Settings(
            labels=labels or ("score",),
            problem_type="single_label" if labels else "regression",
            pairs=self.task.is_pair,
        )
        return self._read(["train"])[""], settings

    def eval(self, settings: Settings) -> dict[str, list[Example]]:
        return self._read(self.task.eval_splits)

    def test(self, settings: Settings) -> dict[str, list[Example]]:
        return self._read(self.task.test_splits)

    def check(self, pipeline: ClassificationPipeline) -> None:
        """Gives a head whose labels have no names the task's, and refuses another task's head."""
        wanted = self.task.labels or pipeline.settings.labels[:1]
        if pipeline.settings.labels == unnamed_labels(len(wanted)):
            pipeline.settings = pipeline.settings.replace(labels=wanted)
        if sorted(pipeline.labels) != sorted(wanted):
            raise InputError(
                f"The model's labels are {', '.join(pipeline.labels)}, not those of "
                f"{self.task.folder}. Fine-tune it on this task first."
            )


@keywords(ClassifierOptions)
def run(options: ClassifierOptions) -> dict[str, float]:
    """Does what `keras-bert run_classifier` does, and returns the evaluation's metrics."""
    if (options.task_name or "").lower() == "all":
        return glue_suite.run_all(options, run)
    data = _Glue(options) if options.task_name else _Tables(options)
    job = Job(ClassificationPipeline, options, data.lacking)
    if job.trains:
        examples, settings = data.train()
    else:
        pipeline = job.trained(long_text=options.long_text)
        if isinstance(data, _Glue):
            data.check(pipeline)
        settings = pipeline.settings
    eval_sets = data.eval(settings) if job.needs_eval_data else {}
    test_sets = data.test(settings) if "predict" in job.stages else {}

    if job.trains:
        pipeline = job.start(
            128,
            {"long_text": options.long_text or "truncate"},
            labels=settings.labels,
            problem_type=settings.problem_type,
            pairs=settings.pairs,
        )
        objective = fine_tuning.objective(
            options,
            pipeline.vocabulary,
            _training_chunks(pipeline, examples, options.class_weights),
            lambda logits, batch: _loss(settings, logits, batch),
            lambda: _score(pipeline, eval_sets).metrics,
            data.metric,
        )
        pipeline = job.train(pipeline, objective)

    metrics = job.report(_score(pipeline, eval_sets)) if "eval" in job.stages else {}
    job.set_batch_size(pipeline, options.predict_batch_size)
    for index, (end, examples) in enumerate(test_sets.items()):
        results = pipeline.results(pipeline.texts_of(examples))
        order = data.task.labels if isinstance(data, _Glue) else pipeline.labels
        job.write(f"test_results{end}.tsv", "".join(_scores_line(row, order) for row in results))
        if isinstance(data, _Glue):
            answers: list[Any] = [row.get("label", row.get("score")) for row in results]
            name = list(data.task.submission_files.values())[index]
            job.write(name, glue.submission_text(data.task, answers))
        else:
            job.write_json_lines("predictions.jsonl", with_ids(examples, results))
    return metrics


def _training_chunks(
    pipeline: ClassificationPipeline, examples: list[Example], class_weights: str | None
) -> Iterator[Batch]:
    """With windows, each one is an example that has its text's label."""
    targets = pipeline.targets_of(examples)
    weights = _example_weights(pipeline.settings, targets, class_weights)
    done = 0
    for texts, prepared in pipeline.prepared_chunks(pipeline.texts_of(examples)):
        rows = done + prepared.owners.numpy()
        yield fine_tuning.compact(prepared.inputs) | {
            "labels": targets[rows],
            "weights": weights[rows],
        }
        done += len(texts["text"])


def _example_weights(settings: Settings, targets: np.ndarray, flag: str | None) -> np.ndarray:
    labels = settings.labels
    if settings.problem_type == "single_label":
        counts = np.bincount(targets, minlength=len(labels))
        return fine_tuning.class_weights(flag, labels, counts)[targets]
    if (
        settings.problem_type == "multi_label"
    ):  # [examples, labels]: a weight for each label present
        present = targets.sum(axis=0)
        balanced = np.maximum(len(targets) - present, 1) / np.maximum(present, 1)
        weights = (
            balanced if flag == "balanced" else fine_tuning.class_weights(flag, labels, present)
        )
        return np.where(targets > 0, weights, 1.0)
    if flag:
        raise InputError("--class_weights is for labels, not for regression.")
    return np.ones(len(targets))


def _loss(settings: Settings, logits: tf.Tensor, batch: dict[str, tf.Tensor]) -> tf.Tensor:
    return tf.reduce_sum(batch["weights"] * losses(settings.problem_type, logits, batch["labels"]))


def _score(pipeline: ClassificationPipeline, eval_sets: dict[str, list[Example]]) -> Evaluation:
    scored = {end: pipeline.score(examples) for end, examples in eval_sets.items()}
    metrics = {key + end: x for end, result in scored.items() for key, x in result.metrics.items()}
    return Evaluation(metrics, "\n\n".join(result.report for result in scored.values()))


def _scores_line(result: dict[str, Any], labels: Sequence[str]) -> str:
    scores = [result["score"]] if "score" in result else [result["scores"][x] for x in labels]
    return "\t".join(f"{score:.8g}" for score in scores) + "\n"
