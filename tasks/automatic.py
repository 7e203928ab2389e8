"""What `train` does with labelled rows: it reads them, chooses a recipe, trains and reports."""

import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert import task_specs
from keras_bert.auto import (
    defaults,
    pair_selection,
    scope,
    span_calibration,
    starting_model,
    token_selection,
    trials,
    upper_layers,
)
from keras_bert.auto.budget import TRAINING_COST, Budget, flop_a_row
from keras_bert.auto.calibration import Calibration, check_precision
from keras_bert.auto.cross_validation import FOLDS, CrossValidation, Split
from keras_bert.auto.defaults import Choices, Recipe
from keras_bert.auto.linear_probe import label_texts
from keras_bert.auto.model_selection import ModelSelection
from keras_bert.auto.run_cache import RunCache, digest, examples_digest
from keras_bert.auto.suspects import suspects_sheet
from keras_bert.auto.trained import Trained, held_out_method, tested_notes
from keras_bert.auto.working_vocabulary import WorkingVocabulary
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.learnt_rows import LearntRows, visible_key
from keras_bert.data.readers import reviews
from keras_bert.data.readers.inputs import detect_task
from keras_bert.data.readers.texts import FIRST_TEXT_NAMES, Example, iter_texts, with_text_columns
from keras_bert.data.tables.table import Table
from keras_bert.errors import InputError
from keras_bert.evaluation import traffic
from keras_bert.evaluation.reasons import rows_to_explain
from keras_bert.evaluation.report import Report, make_report
from keras_bert.io import files
from keras_bert.io.progress import Countdown
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.job import fingerprint, learnt_by
from keras_bert.task_specs.spec import Dataset, LabelHints, explainer
from keras_bert.training.options import DeviceOptions

from . import pretraining
from .options.training import TrainOptions
from .starting_point import stored_checkpoint

# Each of these asks for fine-tuning, as a linear probe has no use for it.
FINE_TUNING_FLAGS = ("num_train_epochs", "learning_rate", "train_batch_size", "freeze_embeddings")
# Each of these is about one checkpoint, so no other is tried.
_MODEL_FLAGS = ("init_checkpoint", "vocab_file", "bert_config_file", "do_lower_case")
# For each 1,000 rows, and trials' by --effort. A core does 2.5e12 to 1e13 FLOP a minute.
_FLOP_FOR_TRIALS = (6e12, 2e13, 3e14)
_FLOP_FOR_FINE_TUNING = 3.2e13
_MOST_THOUSANDS_TO_TRY = 4


class AutomaticCommand:
    """The constructor reads, checks and chooses all that it can before the long work."""

    _UNLABELLED = "--unlabelled_file"

    def __init__(self, options: TrainOptions) -> None:
        self.options, self.choices = options, Choices(options.effort, vars(options))
        self.countdown = Countdown()
        self.cache = RunCache(options.loop_options(), options.inputs())
        stored, data = self._read()
        stored = starting_model.with_matched_labels(stored, data)
        self.source, self.learnt = stored.source, self._learnt_by(stored)
        self.earlier: Settings | None = None  # Those of a model that is trained further.
        self.probes_pairs = pair_selection.can_probe(stored, data) and not options.init_checkpoint
        if self.probes_pairs:
            start = pair_selection.default_start(stored, data, self.choices)
        elif data.spec.labels_tokens and not options.init_checkpoint:
            start = token_selection.default_start(stored, data, self.choices)
        elif starting_model.does_same_job(stored, data):
            self.earlier = stored.settings
            start, data = starting_model.for_retraining(stored, data)
        else:
            start = starting_model.with_new_head(stored, data)
        self.dev, self.unlabelled = None, self._unlabelled_texts(data)
        if options.eval_file:
            self.dev = Dataset.read(options.eval_file, options, data.settings)
        if not (data.spec.spans and data.spec.spans.recall):
            options.refuse(["target_recall"], "but on entities")
        self.data, self.validation = data, self._validation(data)
        self.start = self._with_length(start)
        self.probes_tokens = token_selection.can_probe(self.start, data)
        self.has_probe = (
            self.start.settings.head_reads_embedding or self.probes_tokens or self.probes_pairs
        )
        self.recipe = self._recipe(stored)
        self.identity = {
            "command": "train",
            "model": fingerprint(stored),
            "training data": examples_digest([*data.examples, *data.off_topic]),
            "--eval_file": examples_digest(self.dev.examples if self.dev else ()),
            "--unlabelled_file": digest(self.unlabelled),
            "--labels": self._categories(),
            **options.decisive_flags(),
        }

    def run(self) -> Predictor:
        path = self.cache.folder.path
        with self.cache.claimed(self.identity, self.start) as is_open:
            if not is_open:
                return load(path)
            working = WorkingVocabulary(self._texts_to_trim_to())
            selection = self._selection(
                validation=self.validation,
                start=working.trimmed(self.start),
                earlier=self.earlier or Settings(),
                tested_off_topic=self._tested_off_topic(),
                recipe=self.recipe,
                must_fine_tune=bool(self.options.num_train_epochs),
                needs_score=self.dev is None,
                pretrain=self._pretrain,
                cache=self.cache,
                choices=self.choices,
                budget=self._budget(),
                has_probe=self.has_probe,
                working=working,
                trials=self._trials(working),
            )
            trained = selection.run()
            learnt = self.learnt.with_rows(self.data.keys[row] for row in trained.rows)
            learnt = learnt.with_rows(map(self.data.spec.key, self.data.off_topic))
            self.cache.publish(trained.model, learnt)
            model = load(path)
            model.report = report = self._report(model, trained, learnt)
            self._add_shares(report, trained)
            page = self.cache.write_report(report, trained.source)
            print(report.summary, flush=True)
            self._write_sheets(trained)
        selection.budget.warn_if_late()
        logging.info("The model is in %s, and its report in %s.", path, page)
        return model

    def _selection(self, **shared: Any) -> ModelSelection:
        kind = token_selection.TokenSelection if self.probes_tokens else ModelSelection
        kind = pair_selection.PairSelection if self.probes_pairs else kind
        return kind(unlabelled=self.unlabelled, **shared)

    def _texts_to_trim_to(self) -> list[str]:
        """Returns none if a table of tokens may change, or if there are texts beside the rows."""
        is_frozen = self.has_probe and (self.recipe is None or self.recipe.freeze_embeddings)
        if self.unlabelled or self.start.settings.bag_of_words or not is_frozen:
            return []
        rows = (*self.data.rows, *self.data.off_topic)
        texts = [text for row in rows for text in (row.text, row.text_pair) if text]
        return [*texts, *label_texts(self.data.settings.labels).values()]

    def _budget(self) -> Budget:
        thousands = max(len(self.data) / 1000, 1)
        for_trials = self.choices.by_effort(*_FLOP_FOR_TRIALS)
        precision = self.cache.devices.precision(
            self.options.precision, self.start.config.hidden_size
        )
        tested = len(self.dev or ())
        explained = rows_to_explain(self._texts(), tested) if self.validation.calibrates else 0
        return Budget(
            for_trials=for_trials * min(thousands, _MOST_THOUSANDS_TO_TRY),
            for_fine_tuning=max(_FLOP_FOR_FINE_TUNING * thousands, self._granted_flop()),
            time_limit=self.options.seconds(),
            report_rows=tested + explained,
            trains_in_float32=precision == "float32",
            countdown=self.countdown,
        )

    def _granted_flop(self) -> float:
        """Unasked, fine-tuning is cut short only on a CPU, and where `train` chose the model."""
        options, reads_embedding = self.options, self.start.settings.head_reads_embedding
        is_free = self.cache.devices.kind != "CPU" or options.effort == "thorough"
        is_free |= bool(options.changed([*FINE_TUNING_FLAGS, *_MODEL_FLAGS]) or options.time_limit)
        if is_free or not (reads_embedding or self.probes_pairs):
            return math.inf
        if not (reads_embedding and self.recipe and self.validation.split.keeps_fold_model):
            return 0
        passes = TRAINING_COST * self.recipe.num_train_epochs + 1  # All that the first one needs.
        return flop_a_row(self.start, self.data.rows) * len(self.data) * passes

    def _trials(self, working: WorkingVocabulary) -> list[trials.Trial]:
        options, data, start = self.options, self.data, self.start
        if self.earlier or not (start.settings.head_reads_embedding or self.probes_tokens):
            return []
        has_one_way = options.long_text or self.probes_tokens
        listed = [] if has_one_way else list(trials.long_text_trials(start, data.rows))
        # Many rows teach the small English model enough, but not the multilingual one.
        is_large = self.recipe and self.validation.split.keeps_fold_model
        if options.changed(_MODEL_FLAGS) or (is_large and defaults.is_english(data.rows)):
            return listed

        def read(name: str) -> Checkpoint:
            stored = stored_checkpoint(dataclasses.replace(options, init_checkpoint=name))
            other = working.trimmed(starting_model.with_new_head(stored, data))
            cuts = self.probes_tokens and upper_layers.may_freeze(other, self.choices)
            return token_selection.without_top_layers(other) if cuts else other

        assert data.spec.checkpoints is not None
        offered = data.spec.checkpoints(data)
        for name, size in defaults.checkpoints_to_try(self.choices, offered, data.rows).items():
            trial = trials.checkpoint_trial(start, name, size, read)
            if size == "base" or upper_layers.may_freeze(trial.sized, self.choices):
                listed.append(trial)
        return listed

    def _learnt_by(self, stored: Checkpoint) -> LearntRows:
        return learnt_by(stored)

    def _tested_off_topic(self) -> np.ndarray:
        return ~self.learnt.holds(map(self.data.spec.key, self.data.off_topic))

    def _categories(self) -> str | None:
        return None

    def _texts(self) -> Sequence[Example]:
        return self.data.rows

    def _can_test_fine_tuning(self) -> bool:
        return self.validation.split.is_representative

    def _add_shares(self, report: Report, trained: Trained) -> None:
        """For the drift report, which an --eval_file with another mix of labels would mislead."""
        held, link = trained.results, self.data.spec.link
        is_fair = link and link.gives_probabilities and self.validation.split.is_representative
        if held and is_fair and not trained.model.settings.held_out_shares:
            report["held_out_shares"] = traffic.shares(held.answers, None, held.confident)

    def _write_sheets(self, trained: Trained) -> None:
        if trained.on_most_rows and (sheet := suspects_sheet(trained.on_most_rows)):
            logging.info(
                "%s lists labels that may be wrong. Fill in the right ones, and name it last in "
                "--train_file.",
                self.cache.folder.write_result(reviews.SUSPECTS, sheet),
            )

    def _read(self) -> tuple[Checkpoint, Dataset]:
        """Returns the starting model and the training data. Each may depend on the other."""
        options = self.options
        stored = stored_checkpoint(options) if options.init_checkpoint else None
        asks_for_labels = options.problem_type or options.label_separator
        task, table = options.task or ("classification" if asks_for_labels else None), None
        if task is None:
            task, table = detect_task(options.train_file, options)
        spec = task_specs.records_of(task_specs.pipeline_class(task).model_class.task)[0]
        if not (spec.read_training and spec.checkpoints):
            raise InputError(f"train can't learn {task}. See the run_* commands.")
        if options.problem_type and "problem_type" not in spec.data_settings:
            raise InputError(f"--problem_type is for classification, not {task}. Leave it out.")
        if spec.link:
            reviews.refuse_picked_rows(options.train_file, options, FIRST_TEXT_NAMES)
        hints = LabelHints(
            problem_type=options.problem_type,
            detects_problem_type=True,
            start=stored.settings if stored else Settings(),
            out_of_scope_label=options.out_of_scope_label
            or (stored.settings.out_of_scope_label if stored else None),
            table=table if isinstance(table, Table) else None,
        )
        data = spec.read_training(options.train_file, options, hints)
        scope.check_label(options.out_of_scope_label, data, hints.start.labels)

        labels, what = data.settings.labels, data.spec.name.replace("_", " ")
        counted = f", with {len(labels)} {'tags' if data.spec.labels_tokens else 'labels'}"
        why = f"its {len(data):,} rows show" + counted * (len(labels) > 1)
        self.choices.note("The task", what + " on pairs" * bool(data.settings.pairs), why)
        self.choices.note_off_topic(data)
        name = defaults.checkpoint_for(self.choices, spec.checkpoints(data), data.rows)
        return stored or stored_checkpoint(dataclasses.replace(options, init_checkpoint=name)), data

    def _unlabelled_texts(self, data: Dataset) -> list[str]:
        if not (source := self.options.unlabelled_file):
            return []
        options = with_text_columns(self.options, data.settings, source)
        rows = iter_texts(source, options, pair=False)
        if not (texts := list(dict.fromkeys(row.text for row in rows if not row.has_empty_text))):
            raise InputError(f"{source} has no texts. Name a file that has.")
        return texts

    def _validation(self, data: Dataset) -> CrossValidation:
        options, link, earlier = self.options, data.spec.link, self.earlier or Settings()
        split = Split.of(
            data,
            self.learnt.holds(data.keys),
            options.random_seed,
            is_thorough=options.effort == "thorough",
            is_retraining=self.earlier is not None,
        )
        if not (split.tested or self.dev):
            raise InputError(
                f"{options.train_file} has no rows to test on: they are too few, or {self.source} "
                "was trained on them. Add rows, or pass --eval_file."
            )
        if data.spec.spans:
            targets = options.target_precision, options.target_recall
            return span_calibration.validation_of(data, split, earlier, *targets)
        held_out = int(np.isin(split.folds, split.tested).sum())
        check_precision(link, options.target_precision, held_out)
        if not link:
            return CrossValidation(data, split)
        if not link.gives_probabilities:
            numbers = link.targets(data.examples, data.settings.labels)
            return CrossValidation(data, split, fixed=Calibration.unstandardizing(link, numbers))
        if split.is_representative:
            target = options.target_precision
            target = earlier.target_precision if target is None else target
            own = earlier.confidence_threshold if target is None else None
            return CrossValidation(data, split, target, confidence_threshold=own)

        cause = "Too few labels have rows that can be held out"
        fix = "Add rows of the other labels"
        if learnt := self.learnt.holds(data.keys).sum():
            cause += f" ({self.source} was trained on {learnt:,} of these {len(data):,})"
            fix = "Add new rows of most labels, or start afresh without --init_checkpoint"
        if options.target_precision is not None:
            raise InputError(f"{cause}, so --target_precision can't be measured. {fix}.")
        dropped = " The precision target is dropped, so no result says whether it is confident."
        logging.warning(
            "%s, so the scores are not calibrated.%s %s.",
            *(cause, dropped * (earlier.confidence_threshold is not None), fix),
        )
        stored = earlier.label_thresholds or {}
        thresholds = (
            np.array([stored.get(x, 0.5) for x in data.settings.labels]) if stored else None
        )
        return CrossValidation(data, split, fixed=Calibration(link, label_thresholds=thresholds))

    def _with_length(self, start: Checkpoint) -> Checkpoint:
        data, long_text = self.data, self.options.long_text
        if long_text and (data.settings.pairs or not data.spec.link):
            raise InputError("--long_text is for labels on single texts. Leave it out.")
        length = defaults.length_for(self.choices, start, self._texts())
        settings = start.settings.updated(max_seq_length=length, long_text=long_text)
        return start.replace(settings=settings)

    def _recipe(self, stored: Checkpoint) -> Recipe | None:
        """Returns None for a linear probe."""
        options, data, can_probe = self.options, self.data, self.has_probe
        asked = options.changed(FINE_TUNING_FLAGS)
        if not self.start.settings.head_reads_embedding:
            options.refuse(["bag_of_words"], "but on labels or numbers for single texts")
        elif options.bag_of_words and not self.validation.split.is_representative:
            raise InputError("--bag_of_words needs rows of most labels that can be held out.")
        has_head = can_probe or self.earlier is not None
        if options.num_train_epochs == 0 and not can_probe:
            raise InputError(
                "--num_train_epochs=0 trains a linear probe, which only a new head on single texts "
                "or one from `train` can be. Leave it out."
            )
        if options.num_train_epochs == 0 and asked[1:]:
            raise InputError(f"With --num_train_epochs=0, --{asked[1]} has no use. Leave one out.")
        is_embedder = (
            task_specs.pipeline_class(stored.task).gives_vectors and stored.settings.max_seq_length
        )
        has_good_vectors = is_embedder or stored.settings.head_reads_embedding
        reasons = {
            "you asked": options.num_train_epochs == 0,
            "--effort is quick": options.effort == "quick",
            "more would add little with so few rows a class": (
                data.spec.is_few_shot(data) and has_good_vectors and options.effort == "normal"
            ),
            "nothing could show whether more helps": not self._can_test_fine_tuning(),
        }
        why = next((why for why, applies in reasons.items() if applies), None)
        if can_probe and why and (options.num_train_epochs == 0 or not asked):
            self.choices.note("The recipe", defaults.PROBE, why)
            return None
        if self.probes_tokens and upper_layers.may_freeze(self.start, self.choices):
            return token_selection.upper_recipe(self.choices, self.start, len(data))
        return defaults.recipe_for(self.choices, self.start.config, len(data), has_head)

    def _pretrain(self) -> Checkpoint:
        """Continued pre-training on the user's own texts (Gururangan et al. 2020)."""
        corpus, folder = self.cache.path("unlabelled.jsonl"), self.cache.path("pretrained")
        files.write_text(corpus, "".join(json.dumps({"text": x}) + "\n" for x in self.unlabelled))
        epochs = self.choices.by_effort(1, 3, 10)
        shared = [field.name for field in dataclasses.fields(DeviceOptions)]
        shared += ["vocab_file", "bert_config_file", "do_lower_case", "random_seed", "callback"]
        pretraining.run(
            recipe="fast",
            init_checkpoint=self.source,
            input_file=corpus,
            output_dir=folder,
            max_seq_length=min(self.start.settings.max_seq_length or 128, 128),
            num_train_steps=min(epochs * len(self.unlabelled) // 32 + 1, epochs * 1000),
            **{name: getattr(self.options, name) for name in shared},
        )
        return read_checkpoint(folder)

    def _report(self, model: Predictor, trained: Trained, learnt: LearntRows) -> Report:
        options, data = self.options, self.data
        report = functools.partial(
            make_report,
            model=options.output_dir,
            choices=self.choices,
            out_of_fold=trained.on_most_rows,
            calibrated_on=trained.results,
            out_of_fold_source=str(options.train_file),
            learning_curve=trained.learning_curve,
            is_record_partial=not learnt.is_complete,
            explain=explainer(model),
        )
        if self.dev:
            self.dev.warn_of_off_topic_overlap(learnt)
            unlabelled = set(map(visible_key, self.unlabelled))
            seen = sum(visible_key(row.text) in unlabelled for row in self.dev.rows)
            note = f"{seen:,} of them are also in {self._UNLABELLED}, which may flatter the model."
            if seen:
                logging.warning("The model is scored on --eval_file. %s", note)
            results = self.dev.evaluate(model)
            return report(
                results,
                method=" ".join([note] * bool(seen) + tested_notes(results, data)),
                source=str(options.eval_file),
                training=data.rows,
                trained_on=self.dev.trained_on(learnt),
                off_topic_trained_on=self.dev.off_topic_trained_on(learnt),
            )
        assert trained.results is not None
        method = held_out_method(trained, self.validation)
        method += " The starting model's own rows are not among them." * bool(self.learnt.digests)
        return report(
            trained.results,
            source=str(options.train_file),
            method=method,
            training=data.subset(np.setdiff1d(np.arange(len(data)), trained.held_out)).rows,
            folds=self.validation.split.folds[trained.held_out] % FOLDS,
        )
