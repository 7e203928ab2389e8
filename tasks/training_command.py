"""The story that every `run_*` command follows: read, train, score, predict."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

from absl import logging

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.heads import in_stored_order
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import BatchSource
from keras_bert.data.class_weights import guessing_loss
from keras_bert.data.learnt_rows import Key
from keras_bert.errors import InputError
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Result
from keras_bert.task_specs import job
from keras_bert.task_specs.spec import Dataset, LabelHints
from keras_bert.training.loop import Plan
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.trainer import Trainer

from . import starting_point
from .prediction import with_ids


class Evaluation(NamedTuple):
    """What a command prints: the content of `eval_results.txt`, and tables for people."""

    metrics: dict[str, float]
    report: str = ""


class TrainingCommand:
    """A command's module says how its data is read, and what its result files hold."""

    pipeline_class: ClassVar[type[Pipeline]]
    default_length: ClassVar[int] = 128
    metric: str  # The one that picks the best model.

    def __init__(self, options: Any) -> None:
        self.options, self.task = options, self.pipeline_class.model_class.task
        self.stages = self._choose_stages(self.missing_flags())
        self.trainer = Trainer(options)

    def _choose_stages(self, missing: Mapping[str, str | None]) -> set[str]:
        """Returns those that --do flags ask for; with none, all that have their data."""
        asked = {stage: getattr(self.options, f"do_{stage}") for stage in missing}
        for stage, flag in missing.items():
            if asked[stage] and flag:
                raise InputError(f"--do_{stage} needs {flag}.")
        possible = {stage for stage in asked if asked[stage] is None and not missing[stage]}
        if not (stages := {stage for stage in asked if asked[stage]} or possible):
            raise InputError(f"There is nothing to do. Pass {missing['train'] or '--do_train'}.")
        if self.options.eval_steps and "train" in stages and missing["eval"]:
            raise InputError(f"--eval_steps needs {missing['eval']}.")
        return stages

    @functools.cached_property
    def start(self) -> Checkpoint:
        return self.starting_checkpoint()

    def run(self) -> dict[str, float]:
        """All files are read before the long work. Scores are the saved model's, in float32."""
        options, stages, trains = self.options, self.stages, "train" in self.stages
        if trains:
            examples, decided = self.read_training_data()
            settings = Settings(task=self.task).replace(**decided)
        else:
            checkpoint, step = self._stored_model()
            settings = checkpoint.settings
        needs_dev = "eval" in stages or (trains and options.eval_steps)
        dev = self.read_eval_data(settings) if needs_dev else None
        test = self.read_test_data(settings) if "predict" in stages else None
        if trains:
            checkpoint, step = self._train(examples, decided, dev)
        if stages == {"train"}:
            return {}

        devices = self.trainer.devices
        with devices.strategy.scope():
            model = self.pipeline_class.trained_model(checkpoint, **self.model_arguments())
        pipeline_of = functools.partial(self.pipeline_class.of_model, model, devices)
        pipeline, metrics = pipeline_of(options.eval_batch_size, checkpoint.source), {}
        if "eval" in stages:
            metrics = self._report(self.final_score(pipeline, dev), step)
        if "predict" in stages:
            if options.predict_batch_size != options.eval_batch_size:
                pipeline = pipeline_of(options.predict_batch_size)
            for name, text in self.result_files(pipeline, test).items():
                self._write(name, text)
        return metrics

    def _train(self, examples: Any, decided: Mapping[str, Any], dev: Any) -> tuple[Checkpoint, int]:
        """Returns the trained model, and the step whose weights it has."""
        options, start = self.options, self.start
        length = starting_point.checked_length(options, start.config, self.usual_length(start))
        training = job.TrainingJob(
            self.trainer,
            self.task,
            start,
            {**decided, "max_seq_length": length},
            arguments=self.model_arguments(),
            freeze_embeddings=options.freeze_embeddings,
            freeze_layers=options.freeze_layers,
            eval_batch_size=options.eval_batch_size,
        )
        learnt = job.learnt_by(start).with_rows(self.training_keys(examples))
        del start, self.start  # Training needs the memory.

        pipeline = training.pipeline
        plan = self.plan(pipeline, examples, dev)
        step = training.run(
            self.objective(pipeline, plan.data), plan, self.recipe(pipeline), learnt
        )
        if step is None:
            return self._stored_model()
        if self.trainer.devices.is_chief:
            logging.info("The model is in %s.", options.output_dir)
        return pipeline.model.to_checkpoint().replace(source=options.output_dir), step

    def _stored_model(self) -> tuple[Checkpoint, int]:
        folder = self.trainer.folder
        checkpoint = starting_point.trained_checkpoint(self.options, folder, self.task)
        settings = self.stored_settings(checkpoint.settings)
        return checkpoint.replace(settings=settings), folder.record().get("global_step", 0)

    def _write(self, name: str, text: str) -> None:
        if self.trainer.devices.is_chief:
            self.trainer.folder.write_result(name, text)

    def _report(self, evaluation: Evaluation, step: int) -> dict[str, float]:
        """Writes `eval_results.txt` as Google's scripts do, prints it, and returns its values."""
        metrics = evaluation.metrics | {"global_step": step}
        if "eval_loss" in metrics:
            metrics["loss"] = metrics["eval_loss"]
        text = "".join(f"{key} = {value:.8g}\n" for key, value in sorted(metrics.items()))
        self._write("eval_results.txt", text)
        if self.trainer.devices.is_chief:
            print(f"{text}\n{evaluation.report}".strip(), flush=True)
        return metrics

    # What a command defines. The defaults suit fine-tuning on the user's own files.

    def missing_flags(self) -> dict[str, str | None]:
        """Returns the flag that each stage still needs, or None."""
        stages = ("train", "eval", "predict")
        return {s: None if getattr(self.options, f"{s}_file") else f"--{s}_file" for s in stages}

    def read_training_data(self) -> tuple[Any, dict[str, Any]]:
        """Returns the examples, and the fields of `Settings` that they and the flags decide."""
        options, read = self.options, task_specs.records_of(self.task)[0].read_training
        assert read is not None
        # A run that has begun keeps its kind of head and its order, whichever release chose them.
        begun = {} if options.overwrite else self.trainer.folder.record().get("identity", {})
        problem_type = getattr(options, "problem_type", None)
        if self.start.settings.problem_type == "multi_label":
            problem_type = problem_type or begun.get("problem_type")
        hints = LabelHints(problem_type=problem_type, start=self.start.settings)
        data = read(options.train_file, options, hints)
        labels = data.settings.labels
        if labels and self.start.task == self.task:
            labels = in_stored_order(hints.start.labels, labels)
        if set(begun.get("labels", ())) == set(labels):
            labels = tuple(begun.get("labels", ()))
        data = dataclasses.replace(data, settings=data.settings.replace(labels=labels))
        return data, data.decided

    def read_eval_data(self, settings: Settings) -> Any:
        return Dataset.read(self.options.eval_file, self.options, settings)

    def read_test_data(self, settings: Settings) -> Any:
        raise NotImplementedError

    def training_keys(self, examples: Any) -> Iterable[Key]:
        """Returns the rows for the model's record. A corpus has none."""
        return examples.keys if isinstance(examples, Dataset) else ()

    def stored_settings(self, settings: Settings) -> Settings:
        """Returns a trained model's settings as the flags change them."""
        return settings

    def starting_checkpoint(self) -> Checkpoint:
        return starting_point.starting_checkpoint(self.options)

    def usual_length(self, start: Checkpoint) -> int:
        return self.default_length

    def model_arguments(self) -> dict[str, Any]:
        return {}

    def objective(self, pipeline: Pipeline, data: BatchSource) -> Objective:
        return job.supervised(pipeline)

    def training_data(self, pipeline: Pipeline, examples: Any) -> Any:
        class_weights = getattr(self.options, "class_weights", None)
        return job.training_data(pipeline, examples.examples, class_weights)

    def plan(self, pipeline: Pipeline, examples: Any, dev: Any) -> Plan:
        options, data = self.options, self.training_data(pipeline, examples)
        by_epochs = int(len(data) / options.train_batch_size * options.num_train_epochs)
        steps = options.num_train_steps or max(by_epochs, 1)
        logging.info("%d examples, %d steps.", len(data), steps)
        return Plan(
            data=data,
            steps=steps,
            warmup_steps=int(steps * options.warmup_proportion),
            evaluate=lambda: self.score(pipeline, dev).metrics,
            metric=self.metric,
            guessing_loss=guessing_loss(
                getattr(data, "arrays", {}), pipeline.settings.problem_type
            ),
        )

    def recipe(self, pipeline: Pipeline) -> dict[str, Any]:
        """Returns the command's own flags that decide the weights and don't show in the data."""
        return {}

    def score(self, pipeline: Pipeline, dev: Any) -> Evaluation:
        results = dev.evaluate(pipeline)
        if len(set(results.answers)) == 1 < len({row.label for row in results.rows}):
            logging.warning("The model predicts %r for every example.", results.answers[0])
        return Evaluation(results.to_dict(), results.classification_report())

    def final_score(self, pipeline: Pipeline, dev: Any) -> Evaluation:
        if isinstance(dev, Dataset):
            self.warn_of_flattery(pipeline, dev)
        return self.score(pipeline, dev)

    def warn_of_flattery(self, pipeline: Pipeline, dev: Dataset, picks_model: bool = True) -> None:
        if self.trainer.devices.is_chief:
            dev.warn_of_overlap(pipeline.source)
            if picks_model and self.options.eval_steps and "train" in self.stages:
                logging.warning("--eval_steps picked the model on these rows, which flatters it.")

    def result_files(self, pipeline: Pipeline, test: Any) -> dict[str, str]:
        raise NotImplementedError


def predictions_file(examples: Iterable[Any], results: Iterable[Result]) -> dict[str, str]:
    rows = with_ids(examples, results)
    return {"predictions.jsonl": "".join(json.dumps(x, ensure_ascii=False) + "\n" for x in rows)}
