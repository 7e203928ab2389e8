"""Fine-tunes a model for question answering, on SQuAD 1.1 or 2.0."""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from absl import logging

from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.readers import squad
from keras_bert.data.readers.squad import Question
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.errors import InputError
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.question_answering import QuestionAnsweringPipeline
from keras_bert.task_specs.question_answering import Answers, answer, with_answers
from keras_bert.task_specs.spec import Dataset

from .options.training import SquadOptions
from .training_command import Evaluation, TrainingCommand

__all__ = ["run"]

_LENGTHS = ("doc_stride", "max_query_length", "max_answer_length")


@keywords(SquadOptions)
def run(options: SquadOptions) -> dict[str, float]:
    """Does what `keras-bert run_squad` does, and returns the evaluation's metrics.

    --predict_file is scored too if it has answers. With no file at all, the data comes from
    tensorflow-datasets.
    """
    size = options.predict_batch_size or options.eval_batch_size
    if size != options.eval_batch_size:
        options.refuse(["eval_batch_size"], "beside --predict_batch_size, as one pass serves both")
    options = dataclasses.replace(
        options,
        eval_file=options.eval_file or options.predict_file,
        predict_file=options.predict_file or options.eval_file,
        eval_batch_size=size,
        predict_batch_size=size,
    )
    return _Command(options).run()


class _Command(TrainingCommand):
    pipeline_class = QuestionAnsweringPipeline
    default_length = 384
    metric = "f1"

    def __init__(self, options: SquadOptions) -> None:
        super().__init__(options)
        # One file often serves both evaluation and prediction.
        self._read = cast(Callable[..., list[Question]], functools.cache(self._read_file))
        self._threshold = functools.cache(self._choose_threshold)
        self._answer: Any = functools.cache(self._answer_file)
        if self.stages != {"train"} or options.eval_steps:
            has_answers = any(q.answers or q.is_impossible for q in self._read(options.eval_file))
            if not has_answers and (options.do_eval or options.eval_steps):
                raise InputError(
                    f"{options.eval_file} has no answers to compare with. Name a labelled file."
                )
            if self.stages != {"train"}:
                self.stages = (
                    self.stages | {"eval"}
                    if has_answers and options.do_eval is not False
                    else self.stages - {"eval"}
                )

    def missing_flags(self) -> dict[str, str | None]:
        train, dev = self.options.train_file, self.options.eval_file
        for_dev = None if dev or not train else "--predict_file"
        for_train = None if train or not dev else "--train_file"
        return {"train": for_train, "eval": for_dev, "predict": for_dev}

    def _read_file(self, path: Source | None, split: str = "validation") -> list[Question]:
        if path is None:
            return squad.questions_from_catalog(bool(self.options.version_2_with_negative), split)
        options = TableOptions(encoding=self.options.encoding)
        return squad.read_questions(path, options, training=split == "train")

    def _answer_file(self, pipeline: Pipeline, path: Source | None) -> dict[str, Answers]:
        answers = answer(pipeline, questions := self._read(path), self.options.n_best_size)
        return {question.id: one for question, one in zip(questions, answers, strict=True)}

    def _with_flags(self, settings: Settings, questions: list[Question]) -> Settings:
        """The flag's threshold wins, then the model's own, then 0 if the data is SQuAD 2.0."""
        options = self.options
        settings = settings.updated(**{name: getattr(options, name) for name in _LENGTHS})
        if options.version_2_with_negative is False:
            return settings.replace(null_threshold=None)
        if options.version_2_with_negative or squad.has_unanswerable(questions):
            settings = settings.replace(null_threshold=settings.null_threshold or 0.0)
        return settings.updated(null_threshold=options.null_score_diff_threshold)

    def read_training_data(self) -> tuple[Dataset[Question], dict[str, Any]]:
        questions = self._read_file(self.options.train_file, "train")
        if self.options.version_2_with_negative is False and squad.has_unanswerable(questions):
            count, questions = len(questions), [q for q in questions if not q.is_impossible]
            if not questions:
                raise InputError("No question has an answer. Pass --version_2_with_negative.")
            message = (
                "With --version_2_with_negative=false, %d questions with no answer are skipped."
            )
            logging.warning(message, count - len(questions))
        settings = self._with_flags(Settings(task=self.task), questions)
        data = Dataset(settings, questions)
        return data, data.decided | {name: getattr(settings, name) for name in _LENGTHS}

    def read_eval_data(self, settings: Settings) -> Dataset[Question]:
        return Dataset(settings, with_answers(self._read(self.options.eval_file)))

    def read_test_data(self, settings: Settings) -> list[Question]:
        return self._read(self.options.predict_file)

    def stored_settings(self, settings: Settings) -> Settings:
        is_used = self.stages != {"train"}
        return self._with_flags(settings, self._read(self.options.eval_file) if is_used else [])

    def _choose_threshold(self, pipeline: Pipeline) -> float | None:
        """A model that was just trained stores the best one. Scores and files then use it too."""
        options, stored = self.options, pipeline.settings.null_threshold
        is_free = options.null_score_diff_threshold is None and {"train", "eval"} <= self.stages
        may_abstain = options.version_2_with_negative is not False
        if not (is_free and may_abstain and squad.has_unanswerable(self._read(options.eval_file))):
            return stored
        with first_look():
            dev = self.read_eval_data(pipeline.settings)
        best = self._score_at(pipeline, dev, stored)["best_f1_thresh"]
        if self.trainer.devices.is_chief:
            settings = pipeline.settings.replace(null_threshold=best)
            huggingface.rewrite_settings(options.output_dir, settings)
        logging.info(
            "The model answers '' above %.4f, the threshold that scores best on these questions. "
            "Expect a slightly lower score on others.",
            best,
        )
        return best

    def _score_at(
        self, pipeline: Pipeline, dev: Dataset[Question], threshold: float | None
    ) -> dict[str, float]:
        """Scores the model with that threshold, from the answers that it has already given."""
        answers = map(
            self._answer(pipeline, self.options.eval_file).__getitem__, [x.id for x in dev.examples]
        )
        changed = [x._replace(result=x.result | {"answer": x.text(threshold)}) for x in answers]
        return dev.score(changed).to_dict()

    def final_score(self, pipeline: Pipeline, dev: Dataset[Question]) -> Evaluation:
        self.warn_of_flattery(pipeline, dev)
        return Evaluation(self._score_at(pipeline, dev, self._threshold(pipeline)))

    def result_files(self, pipeline: Pipeline, test: list[Question]) -> dict[str, str]:
        by_id = self._answer(pipeline, self.options.predict_file)
        contents = _result_files(by_id, self._threshold(pipeline), self.options.n_best_size)
        return {k: json.dumps(x, indent=4, ensure_ascii=False) + "\n" for k, x in contents.items()}


def _result_files(by_id: dict[str, Answers], threshold: float | None, count: int) -> dict[str, Any]:
    """Returns Google's files. With a threshold, each n-best list also holds the empty answer."""

    def n_best(answers: Answers) -> list[dict[str, Any]]:
        candidates = answers.spans[:count]
        if threshold is not None or not candidates:
            candidates = [*candidates[: count - 1], answers.null]
        candidates.sort(key=lambda candidate: -candidate.start_logit - candidate.end_logit)
        scores = np.array([candidate.start_logit + candidate.end_logit for candidate in candidates])
        odds = np.exp(scores - scores[0])
        return [
            candidate._asdict() | {"probability": probability}
            for candidate, probability in zip(candidates, (odds / odds.sum()).tolist(), strict=True)
        ]

    results: dict[str, Any] = {
        "predictions.json": {id: answers.text(threshold) for id, answers in by_id.items()},
        "nbest_predictions.json": {id: n_best(answers) for id, answers in by_id.items()},
    }
    if threshold is not None:
        results["null_odds.json"] = {id: answers.null_odds for id, answers in by_id.items()}
    return results
