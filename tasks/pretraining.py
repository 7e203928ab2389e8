"""Pre-training from scratch, and continued pre-training (section 3.1 of the paper)."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import given_keywords
from keras_bert.config import BertConfig
from keras_bert.data.pretraining import corpus
from keras_bert.data.pretraining.masking import ExampleConfig
from keras_bert.data.pretraining.stream import CorpusStatistics, PretrainingData
from keras_bert.engines.engine import DistributedEngine
from keras_bert.errors import InputError
from keras_bert.models.pretrainer import BertPretrainer
from keras_bert.pipelines.fill_mask import FillMaskPipeline
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.fill_mask import pretraining_metrics
from keras_bert.training.loop import Plan, seconds_a_step
from keras_bert.training.trainer import Trainer

from . import pretraining_recipes, starting_point
from .options.pretraining import PretrainingOptions
from .training_command import Evaluation, TrainingCommand

__all__ = ["run"]

_EVAL_BATCH_SIZE = 8  # Google's, so that --max_eval_steps means the same.

# The paper makes 40 epochs. Well beyond that, a model memorizes its corpus.
_MOST_EPOCHS = 100


@given_keywords(PretrainingOptions)
def run(passed: Mapping[str, Any]) -> dict[str, float]:
    """Does what `keras-bert run_pretraining` does, and returns the evaluation's metrics."""
    return _Command(passed).run()


class _Command(TrainingCommand):
    """A corpus is streamed through the model's tokenizer, so "reading" one only finds its files."""

    pipeline_class = FillMaskPipeline
    metric = "loss"
    options: PretrainingOptions

    def __init__(self, passed: Mapping[str, Any]) -> None:
        super().__init__(options := PretrainingOptions(**passed))
        self._passed = passed
        self._scorer = functools.lru_cache(maxsize=1)(self._new_scorer)
        self._files = functools.cache(
            lambda name: corpus.find_files(name, options.encoding, options.text_column)
        )
        record = self.trainer.folder.record()
        starts_over = options.overwrite and record.get("finished")
        self._earlier = {} if starts_over else record.get("identity", {})
        if "train" in self.stages:
            pretraining_recipes.check_flags(options, passed)
            is_on_cpu = self.trainer.devices.kind == "CPU"
            start = pretraining_recipes.starting_checkpoint(
                options, self._files(options.input_file), is_on_cpu
            )
            length = starting_point.checked_length(options, start.config, self.default_length)
            self.options = pretraining_recipes.with_recipe_defaults(
                options, passed, start.config, length
            )
            self.trainer = Trainer(self.options)
            self.start, self._fingerprint = start, job.fingerprint(start)

    def missing_flags(self) -> dict[str, str | None]:
        options = self.options
        can_evaluate = options.eval_file or (options.do_eval and options.input_file)
        return {
            "train": None if options.input_file else "--input_file",
            "eval": None if can_evaluate else "--eval_file",
        }

    def read_training_data(self) -> tuple[corpus.CorpusFiles, dict[str, Any]]:
        return self._files(self.options.input_file), {}

    def read_eval_data(self, settings: Settings) -> corpus.CorpusFiles:
        if not self.options.eval_file:
            logging.info("With no --eval_file, the scores are those of the training text.")
        return self._files(self.options.eval_file or self.options.input_file)

    def model_arguments(self) -> dict[str, Any]:
        """A model that is only evaluated has the next-sentence head that it was stored with."""
        arguments = {"masked_lm": self.options.masked_lm}
        if "train" in self.stages or "next_sentence" in self._passed:
            arguments["next_sentence"] = self.options.next_sentence
        return arguments

    def _masking(self, model: BertPretrainer, is_held_out: bool = False) -> ExampleConfig:
        """Held-out text is masked as in the paper, so that all recipes' scores compare."""
        options = self.options
        length = model.settings.max_seq_length or min(self.default_length, model.config.max_length)
        share, short_share = options.masked_lm_prob, options.short_seq_prob
        most = options.max_predictions_per_seq or max(math.ceil(length * share), 20)
        if is_held_out:
            share, short_share = ExampleConfig.masked_lm_prob, ExampleConfig.short_seq_prob
            most = max(options.max_predictions_per_seq or 20, math.ceil(length * share))
        return ExampleConfig(
            max_seq_length=length,
            max_predictions_per_seq=most,
            masked_lm_prob=share,
            short_seq_prob=short_share,
            do_whole_word_mask=options.do_whole_word_mask,
            next_sentence=model.objectives["next_sentence"],
            # A trained model keeps seeing each text on its own, as it will in use.
            full_rows=options.recipe == "fast" and not (options.init_checkpoint or is_held_out),
        )

    def _corpus(
        self, pipeline: Pipeline, paths: corpus.CorpusFiles, config: ExampleConfig
    ) -> PretrainingData:
        encoding, column = self.options.encoding, self.options.text_column
        return PretrainingData(
            paths, pipeline.tokenizer, config, encoding=encoding, text_column=column
        )

    def plan(
        self, pipeline: Pipeline, examples: corpus.CorpusFiles, dev: corpus.CorpusFiles
    ) -> Plan:
        options, model = self.options, pipeline.model
        if dev:
            self._scorer(pipeline, dev)  # Its faults show before the long work.
        data = self._corpus(pipeline, examples, self._masking(model))
        statistics = data.statistics()
        if options.recipe == "fast":
            start_from_token_frequencies(model, statistics)
        steps, warmup = self._count_steps(pipeline, data), options.num_warmup_steps
        self._check_size(model.config, examples, statistics, steps)
        return Plan(
            data=data,
            steps=steps,
            warmup_steps=min(steps // 10, 10_000) if warmup is None else warmup,
            evaluate=lambda: self.score(pipeline, dev).metrics,
            metric=self.metric,
            worst_loss=2 * math.log(2 * model.config.vocab_size),  # Twice that of blind guesses.
        )

    def _count_steps(self, pipeline: Pipeline, data: PretrainingData) -> int:
        options, devices = self.options, self.trainer.devices
        if options.num_train_hours is None:
            return options.num_train_steps
        timed = {
            "model": self._fingerprint,
            "--num_train_hours": options.num_train_hours,
            "--train_batch_size": options.train_batch_size,
            "--max_seq_length": data.config.max_seq_length,
        }
        if timed.items() <= self._earlier.items():
            return self._earlier["number of steps"]
        seconds = seconds_a_step(job.supervised(pipeline), data, options, devices)
        steps = devices.from_chief(max(round(3600 * options.num_train_hours / seconds), 1))
        logging.info("A step takes %.3g s, so the run has %d steps.", seconds, steps)
        return steps

    def _check_size(
        self,
        config: BertConfig,
        paths: corpus.CorpusFiles,
        statistics: CorpusStatistics,
        steps: int,
    ) -> None:
        options = self.options
        epochs = steps * options.train_batch_size / max(statistics.examples, 1)
        size = (
            f"{corpus.describe(paths)} has about {statistics.tokens:,.0f} tokens, so "
            f"{steps:,} steps make {epochs:,.1f} epochs"
        )
        is_new = not options.init_checkpoint
        weights = pretraining_recipes.block_weights(config.num_hidden_layers, config.hidden_size)
        if is_new and options.recipe == "fast" and statistics.examples < options.train_batch_size:
            raise InputError(f"{size}: it doesn't fill one batch. Name a larger corpus.")
        if is_new and statistics.tokens < weights:
            message = (
                "%s. That is too little text for a model with %s weights in its blocks. Add text, "
                "lower --model_size, or continue pre-training a model with --init_checkpoint."
            )
            logging.warning(message, size, f"{weights:,}")
        elif epochs > _MOST_EPOCHS:
            logging.warning("%s, and the model will memorize it. Add text, or train less.", size)
        else:
            logging.info("%s.", size)

    def recipe(self, pipeline: Pipeline) -> dict[str, Any]:
        flags = dataclasses.asdict(self._masking(pipeline.model))
        del flags["full_rows"]
        flags |= {x: getattr(self.options, x) for x in ("recipe", "num_train_hours")}
        return {f"--{name}": value for name, value in flags.items()}

    def score(self, pipeline: Pipeline, dev: corpus.CorpusFiles) -> Evaluation:
        return self._scorer(pipeline, dev)()

    def _new_scorer(
        self, pipeline: Pipeline, paths: corpus.CorpusFiles
    ) -> Callable[[], Evaluation]:
        model, config = pipeline.model, self._masking(pipeline.model, is_held_out=True)
        data = self._corpus(pipeline, paths, config)
        size, most = self.options.eval_batch_size or _EVAL_BATCH_SIZE, self.options.max_eval_steps
        engine = DistributedEngine(
            model,
            lambda x: model(x, training=False),
            self.trainer.devices,
            size,
            config.max_seq_length,
        )
        return lambda: Evaluation(
            pretraining_metrics(engine, itertools.islice(data.evaluation_batches(size), most))
        )


def start_from_token_frequencies(model: BertPretrainer, statistics: CorpusStatistics) -> None:
    """Gives a new head the tokens' frequencies, which it would spend hundreds of steps learning."""
    name = model.config.family.head_tensor("fill_mask")
    if model.masked_lm_head and (model.load_report is None or name in model.load_report.new):
        bias, known = model.masked_lm_head.bias, statistics.log_frequencies
        bias.assign(np.pad(known, (0, bias.shape[0] - len(known)), "minimum"))
