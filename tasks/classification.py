"""Fine-tunes a classifier on a GLUE task or on the user's own tables."""

import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any

from absl import logging

from keras_bert.checkpoints.checkpoint import unnamed_labels
from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.readers import glue
from keras_bert.data.readers.texts import Example, iter_texts, with_text_columns
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Result
from keras_bert.task_specs.spec import Dataset, predict_rows

from .options.training import ClassifierOptions
from .training_command import Evaluation, TrainingCommand, predictions_file

__all__ = ["run"]

_METRICS = {"single_label": "eval_accuracy", "multi_label": "eval_f1", "regression": "eval_pearson"}

# A GLUE task's splits, by the ending that their results' names get.
_Splits = dict[str, list[Example]]


@keywords(ClassifierOptions)
def run(options: ClassifierOptions) -> dict[str, float]:
    """Does what `keras-bert run_classifier` does, and returns the evaluation's metrics."""
    if (options.task_name or "").lower() == "all":
        return _run_all_of_glue(options)
    if options.data_dir and not options.task_name:
        raise InputError("--data_dir needs --task_name. For your own table, use --train_file.")
    return (_OnGlue if options.task_name else _OnTables)(options).run()


class _OnTables(TrainingCommand):
    pipeline_class = ClassificationPipeline

    def __init__(self, options: ClassifierOptions) -> None:
        super().__init__(options)
        self.metric = _METRICS[options.problem_type or "single_label"]

    def read_training_data(self) -> tuple[Dataset[Example], dict[str, Any]]:
        data, decided = super().read_training_data()
        return data, decided | {"long_text": self.options.long_text or "truncate"}

    def read_test_data(self, settings: Settings) -> list[Example]:
        source = self.options.predict_file
        options = with_text_columns(self.options, settings, source)
        return list(iter_texts(source, options, pair=settings.pairs))

    def stored_settings(self, settings: Settings) -> Settings:
        return settings.updated(long_text=self.options.long_text)

    def result_files(self, pipeline: Pipeline, test: list[Example]) -> dict[str, str]:
        results = predict_rows(pipeline, test)
        table = _scores_table(results, pipeline.labels)
        return {"test_results.tsv": table, **predictions_file(test, results)}


class _OnGlue(TrainingCommand):
    pipeline_class = ClassificationPipeline

    def __init__(self, options: ClassifierOptions) -> None:
        if options.train_file or options.eval_file or options.predict_file:
            raise InputError("--task_name reads GLUE's own files. Leave it out to read yours.")
        self.glue_task = glue.find_task(str(options.task_name))
        self.metric = self.glue_task.official[0]
        super().__init__(options)

    def missing_flags(self) -> dict[str, str | None]:
        task, folder = self.glue_task, self.options.data_dir
        splits = {"train": "train", "eval": task.eval_splits[0], "predict": task.test_splits[0]}
        return {
            stage: None
            if glue.has_split(task, split, folder)
            else f"a --data_dir that has {split}.tsv, which {folder} doesn't"
            for stage, split in splits.items()
        }

    def _read(self, splits: Sequence[str]) -> _Splits:
        """MNLI's matched split is the main one, as in Google's script."""
        task, folder, encoding = self.glue_task, self.options.data_dir, self.options.encoding
        return {
            "_mismatched" if index else "": glue.read_split(task, split, folder, encoding=encoding)
            for index, split in enumerate(splits)
            if glue.has_split(task, split, folder)
        }

    def read_training_data(self) -> tuple[Dataset[Example], dict[str, Any]]:
        examples, labels = self._read(["train"])[""], self.glue_task.labels
        settings = Settings(
            task=self.task,
            labels=tuple(labels or ["score"]),
            problem_type="single_label" if labels else "regression",
            pairs=examples[0].text_pair is not None,
        )
        data = Dataset(settings, examples)
        return data, data.decided | {"long_text": self.options.long_text or "truncate"}

    def read_eval_data(self, settings: Settings) -> dict[str, Dataset[Example]]:
        splits = self._read(self.glue_task.eval_splits)
        return {end: Dataset(settings, examples) for end, examples in splits.items()}

    def read_test_data(self, settings: Settings) -> _Splits:
        return self._read(self.glue_task.test_splits)

    def stored_settings(self, settings: Settings) -> Settings:
        """Gives a head whose labels have no names the task's, and refuses another task's head."""
        wanted = self.glue_task.labels or settings.labels[:1]
        if settings.labels == unnamed_labels(len(wanted)):
            settings = settings.replace(labels=wanted)
        settings = settings.replace(labels=tuple(map(self.glue_task.own_label, settings.labels)))
        if settings.labels and sorted(settings.labels) != sorted(wanted):
            raise InputError(
                f"The model's labels are {', '.join(settings.labels)}, not those of "
                f"{self.glue_task.folder}. Fine-tune it on this task first."
            )
        return settings.updated(long_text=self.options.long_text)

    def final_score(self, pipeline: Pipeline, dev: dict[str, Dataset[Example]]) -> Evaluation:
        self.warn_of_flattery(pipeline, dev[""])
        return self.score(pipeline, dev)

    def score(self, pipeline: Pipeline, dev: dict[str, Dataset[Example]]) -> Evaluation:
        scored = {end: TrainingCommand.score(self, pipeline, data) for end, data in dev.items()}
        metrics = {key + end: x for end, one in scored.items() for key, x in one.metrics.items()}
        return Evaluation(metrics, "\n\n".join(one.report for one in scored.values()))

    def result_files(self, pipeline: Pipeline, test: _Splits) -> dict[str, str]:
        texts = {}
        for end, name in zip(test, self.glue_task.submission_files.values(), strict=False):
            results = predict_rows(pipeline, test[end])
            answers = [row["label" if "label" in row else "score"] for row in results]
            texts[f"test_results{end}.tsv"] = _scores_table(results, self.glue_task.labels)
            texts[name] = glue.submission_text(self.glue_task, answers)
        return texts


def _run_all_of_glue(options: ClassifierOptions) -> dict[str, float]:
    """Gives each task a folder in --output_dir. Returns each one's score, and their average.

    A task's score is the mean of its official metrics, as on GLUE's leaderboard.
    """
    scores, lines = {}, []
    for task in glue.TASKS.values():
        if not all(
            glue.has_split(task, s, options.data_dir) for s in ("train", task.eval_splits[0])
        ):
            logging.info("%s has no training and dev data here, and is left out.", task.folder)
            continue
        logging.info("%s:", task.folder)
        folder = files.join(options.output_dir, task.folder)
        metrics = _OnGlue(
            dataclasses.replace(options, task_name=task.name, output_dir=folder)
        ).run()
        official = {
            key.removeprefix("eval_"): value
            for key, value in metrics.items()
            if key.removesuffix("_mismatched") in task.official
        }
        if official:
            scores[task.folder] = statistics.fmean(official.values())
            details = ", ".join(f"{key} {100 * value:.1f}" for key, value in official.items())
            lines.append(f"{task.folder:<9}{100 * scores[task.folder]:6.1f}  {details}")
    if not scores:
        raise InputError(
            "No task was evaluated. Name the folder that holds CoLA, SST-2 and the others as "
            "--data_dir, and leave --do_eval on."
        )
    scores["average"] = statistics.fmean(scores.values())
    print("", *lines, f"{'average':<9}{100 * scores['average']:6.1f}", sep="\n")
    return scores


def _scores_table(results: list[Result], labels: Sequence[str]) -> str:
    rows = ([r["score"]] if "score" in r else [r["scores"][x] for x in labels] for r in results)
    return "".join("\t".join(f"{score:.8g}" for score in row) + "\n" for row in rows)
