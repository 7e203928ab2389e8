"""Knowledge distillation: trains a small model to answer as a large one does."""

import dataclasses
import functools
import hashlib
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import rich
import rich.table
from absl import logging

from keras_bert.auto import span_calibration
from keras_bert.auto.calibration import check_precision
from keras_bert.auto.cross_validation import deal_folds
from keras_bert.auto.defaults import Choices
from keras_bert.auto.run_cache import RunCache, examples_digest
from keras_bert.auto.starting_model import without_head
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.cli.binary import telling
from keras_bert.cli.options import keywords
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.table import listing
from keras_bert.distill import students
from keras_bert.distill.budget import Limits
from keras_bert.errors import InputError
from keras_bert.evaluation import traffic
from keras_bert.evaluation.report import findings, make_report
from keras_bert.evaluation.report.wording import counted
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.export.comparison import AGREEMENT_TO_WARN
from keras_bert.io import files
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.task_specs.job import fingerprint, learnt_by
from keras_bert.task_specs.spec import Dataset, explainer, predict_rows, spec_of

from .distillation_budget import BudgetedStudent, Start
from .options.training import DistillOptions
from .starting_point import stored_checkpoint

__all__ = ["run"]

_MOST_HELD_OUT = 1000
_TIMED_TEXTS = 20
# A student is far below its teacher beyond this gap, as a share of the score's range. With no fair
# score of the teacher, it is so under this agreement.
_WIDEST_GAP, _LEAST_AGREEMENT = 0.05, 0.75
_MOST_ERROR = 1.5  # Times the teacher's.
_OF_A_CHECKPOINT = ("bert_config_file", "vocab_file", "do_lower_case")

# It takes a test of whether a model is far below the teacher.
_Advise = Callable[[Callable[[Checkpoint], bool]], str | None]


@keywords(DistillOptions)
def run(options: DistillOptions) -> dict[str, Any]:
    """Does what `keras-bert distill` does, and returns the figures of its table."""
    with telling():
        return _Command(options).run()


class _Command:
    def __init__(self, options: DistillOptions) -> None:
        self.options, self.choices = options, Choices(options.effort, vars(options))
        self.cache = RunCache(options.loop_options(), options.inputs())
        model = load(options.teacher)
        self.spec = spec = spec_of(model.settings)
        if spec.teacher is None:
            raise InputError(
                f"{options.teacher} is a model for {model.task}, which can't be distilled. Name "
                "a classifier, a reranker, a tagger, a question answerer or an embedder."
            )
        self.teacher = spec.teacher(model)
        self.rows, self.labelled = self.teacher.read(options.train_file, options)
        self.keys, self.dev = list(map(spec.key, self.rows)), None
        if options.eval_file:
            self.dev = Dataset.read(options.eval_file, options, model.settings)
        if len(set(self.keys)) < 2:
            raise InputError(f"{options.train_file} has too few texts. Add others.")
        if (
            len(self.labelled or ()) == len(self.rows)
            and spec.link
            and spec.link.gives_probabilities
        ):
            counts = spec.link.targets(self.rows, model.labels).sum(axis=0)
            if absent := [x for x, count in zip(model.labels, counts, strict=True) if not count]:
                message = "No row has the label %s, so the student will hardly learn it. Add some."
                logging.warning(message, listing(absent))
        if self.labelled:
            self.choices.note_off_topic(self.labelled)
        budget = Limits(options.max_size_mb, options.max_latency_ms)
        if budget:
            name, layers = students.choose_to_prune(self.choices, self.teacher, self.rows), None
        else:
            name, layers = students.choose(self.choices, self.teacher, self.rows)
        self.of_teacher = self.of_start = LearntRows.of(options.teacher)
        prunes_teacher = bool(budget) and self._is_teacher(name)
        if prunes_teacher:
            options.refuse(_OF_A_CHECKPOINT, "where the teacher itself is pruned")
            start = students.teacher_as_student(self.teacher, name)
        else:
            stored = stored_checkpoint(dataclasses.replace(options, init_checkpoint=name))
            self.of_start, start = learnt_by(stored), self._student(without_head(stored), layers)
        self.held, self.taught = self._split()
        if spec.spans:
            span_calibration.check_precision(self._held_out(), options.target_precision)
        else:
            check_precision(spec.link, options.target_precision, len(self.held))
        self.source, self.start = name, self._with_inputs(start, self.choices)
        self.budgeted = BudgetedStudent(budget, self._starts(prunes_teacher)) if budget else None

    def _is_teacher(self, name: str) -> bool:
        """An export has no weights to prune."""
        is_same = name == self.options.teacher or files.is_same(name, self.options.teacher)
        return is_same and self.teacher.graph.model is not None

    def _starts(self, is_teacher: bool) -> list[Start]:
        """A larger teacher comes second, for a budget that the default student leaves unused."""
        options, teacher = self.options, self.teacher
        starts = [Start(self.start, teacher, options, self.rows, is_teacher=is_teacher)]
        if self._is_teacher(options.teacher) and not (is_teacher or options.init_checkpoint):
            with first_look():
                own = students.teacher_as_student(teacher, options.teacher)
                own = self._with_inputs(own, Choices(options.effort, vars(options)))
            starts.append(Start(own, teacher, options, self.rows, is_teacher=True))
        return starts

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """Holds out a tenth: labelled rows, and if there are enough, new to both models."""
        count = max(10, len(self.keys) // _MOST_HELD_OUT)
        wanted, pool = len(self.keys) / count, np.arange(len(self.keys))
        if self.labelled:  # These come first, and the student learns from at least half of them.
            wanted, pool = min(wanted, len(self.labelled) / 2), pool[: len(self.labelled)]
        for learnt in (self.of_start, self.of_teacher):
            if len(new := pool[~learnt.holds(self.keys[row] for row in pool)]) >= wanted / 2:
                pool = new
        strata = [str(self.rows[row].label) for row in pool]
        keys, count = [self.keys[row] for row in pool], max(round(len(pool) / wanted), 1)
        held = pool[deal_folds(keys, strata, count, self.options.random_seed) == 0]
        return held, np.setdiff1d(np.arange(len(self.keys)), held)

    def _held_out(self) -> Dataset | None:
        return self.labelled.subset(self.held) if self.labelled else None

    def _student(self, encoder: Checkpoint, layers: int | None) -> Checkpoint:
        teacher = self.teacher
        if teacher.points_at_words:
            students.check_alignment(teacher, encoder, self.rows)
        return teacher.student(students.lowest_layers(encoder, layers) if layers else encoder)

    def _with_inputs(self, start: Checkpoint, choices: Choices) -> Checkpoint:
        teacher = self.teacher
        length = min(teacher.graph.max_length, start.config.max_length)
        length = choices.flag("max_seq_length", length, "both models read so many tokens")
        settings = start.settings.replace(max_seq_length=length)
        if teacher.model.pairs is None:
            settings = settings.replace(pairs=self.rows[0].text_pair is not None)
        return start.replace(settings=settings)

    def run(self) -> dict[str, Any]:
        options, teacher = self.options, self.teacher
        off_topic = self.labelled.off_topic if self.labelled else ()
        identity = {
            "command": "distill",
            "--teacher": _content_digest(teacher.model),
            "model": fingerprint(self.start),
            "training data": examples_digest([*self.rows, *off_topic]),
            **options.decisive_flags(),
            **(self.budgeted.budget.flags if self.budgeted else {}),
        }
        learnt = (self.of_teacher | self.of_start).with_rows(self.keys[x] for x in self.taught)
        learnt = learnt.with_rows(map(self.spec.key, off_topic))
        with self.cache.claimed(identity, self.start) as is_open:
            advise = None
            if is_open:
                taught, held = ([self.rows[x] for x in rows] for rows in (self.taught, self.held))
                seed, target = options.random_seed, options.target_precision
                plan = self.budgeted and self.budgeted.plan(self.cache, self.choices)
                self._note_recipe(prunes=bool(plan and plan.prunes))
                start = plan.start.model if plan else self.start
                self.source = start.source if plan and plan.start.is_teacher else self.source
                made = students.off_topic_rows(teacher, start, taught, self.choices, seed)
                targets = students.TeacherTargets(
                    teacher, start, taught, [*made, *off_topic], self.cache, self.choices, seed
                )
                student = plan.teach(targets) if plan else targets.teach("student", start)
                student = targets.finished(student)
                target = teacher.settings.target_precision if target is None else target
                has_target = target is not None or teacher.settings.target_recall is not None
                if has_target and self.of_teacher.holds(map(self.spec.key, held)).any():
                    logging.warning(
                        "The student's %s is set on rows that it didn't see, but its teacher was "
                        "trained on. Check it with `keras-bert evaluate`.",
                        "recall bias" if target is None else "confidence threshold",
                    )
                student = students.calibrated(teacher, student, held, target)
                if self.spec.spans:
                    student = span_calibration.for_student(
                        teacher.model, student, held, self._held_out(), target
                    )
                examples = [*made[: max(len(off_topic), 1000)], *off_topic]
                student = students.with_scope(teacher, student, taught, held, examples)
                self.cache.publish(student, learnt)
                advise = functools.partial(plan.advice, targets) if plan else None
            return self._compare(learnt, is_open, advise)

    def _note_recipe(self, prunes: bool) -> None:
        recipe = "pruning and " * prunes + "knowledge distillation"
        why = "it learns from a teacher" + ", within a budget" * prunes
        self.choices.note("The recipe", recipe, why)

    def _compare(
        self, learnt: LearntRows, writes_report: bool, advise: _Advise | None
    ) -> dict[str, Any]:
        path, held = self.cache.folder.path, [self.rows[row] for row in self.held]
        models = {"teacher": self.teacher.model, "student": load(path)}
        figures: dict[str, Any] = {}
        data, is_fair = self.dev, False
        if self.labelled and not data:  # Its rows that are out of scope were all trained on.
            data = dataclasses.replace(self.labelled.subset(self.held), off_topic=())
        offered = len(data or ())
        if data:
            data, is_fair = self._fair_rows(data, learnt)
        # The agreement is of the rows that are scored, but an embedder's is of single texts.
        rows = data.rows if data and not self.teacher.graph.gives_vectors else held
        with first_look():
            answers = [predict_rows(model, rows) for model in models.values()]
            for name, model in models.items():
                calls = (functools.partial(predict_rows, model, [x]) for x in held[:_TIMED_TEXTS])
                seconds = statistics.median(timeit.timeit(call, number=1) for call in calls)
                figures[name] = {"size_mb": _size(model) / 1e6, "latency_ms": 1000 * seconds}
        figures |= {"agreement": self.spec.agreement_of(*answers), "agreement_rows": len(rows)}
        is_far, fair_score = figures["agreement"] < _LEAST_AGREEMENT, None

        if data:
            scored = {x: data.evaluate(models[x]) for x in (models if is_fair else ["student"])}
            for name, results in scored.items():
                figures[name] |= {"main_score": next(iter(results.metrics))}
                figures[name] |= {"score": results.main.value}
            if is_fair and (self.dev or self.of_teacher.is_complete):
                is_far = _is_far_below(scored["student"], fair_score := scored["teacher"])
            if writes_report:
                self._write_report(models["student"], data, scored, learnt, offered - len(data))
            else:
                logging.info(
                    "Its report stays as it was. For a new one, use `keras-bert evaluate`."
                )
        if self.budgeted:
            figures["export"] = self._of_export(self.budgeted, data, rows, *answers)
        _show(figures, self.spec.agreement_name)

        @first_look()
        def is_far_too(other: Checkpoint) -> bool:
            model = pipeline_of(students.calibrated(self.teacher, other, held, None))
            if data and fair_score:
                return _is_far_below(data.evaluate(model), fair_score)
            return self.spec.agreement_of(answers[0], predict_rows(model, rows)) < _LEAST_AGREEMENT

        if is_far:
            usual = "Give it more texts, pass --effort=thorough, or name a larger one with "
            usual += "--init_checkpoint" + " and raise the budget" * bool(self.budgeted) + "."
            advice = advise and advise(is_far_too)
            logging.warning("The student is far below its teacher. %s", advice or usual)
        flags = "--quantize=int8 and --trim_vocabulary_to"
        logging.info("The student is in %s. For the smallest file, export it with %s.", path, flags)
        return figures

    def _of_export(
        self,
        budgeted: BudgetedStudent,
        data: Dataset | None,
        rows: Sequence[Example],
        of_teacher: list[Result],
        of_student: list[Result],
    ) -> dict[str, Any]:
        """Trimming cuts new words into other pieces, so the export needs a score of its own."""
        student = read_checkpoint(self.cache.folder.path)
        with budgeted.exported(student) as (model, cost), first_look():
            answers = predict_rows(model, rows)
            figures = {"score": data.evaluate(model).main.value} if data else {}
        if (kept := self.spec.agreement_of(of_student, answers)) < AGREEMENT_TO_WARN:
            logging.warning(
                "As int8 and trimmed, the student agrees with itself by only %.0f%%. Give "
                "--train_file more texts, with the words that it will meet. They need no labels.",
                100 * kept,
            )
        return cost._asdict() | figures | {"agreement": self.spec.agreement_of(of_teacher, answers)}

    def _fair_rows(self, data: Dataset, learnt: LearntRows) -> tuple[Dataset, bool]:
        """Returns the rows that neither model was trained on, and True; or else all, and False."""
        data.warn_of_off_topic_overlap(learnt)
        is_learnt = learnt.holds(data.keys)
        if is_learnt.all():
            logging.warning(
                "The teacher was trained on all %d rows that could score it, so it gets no score, "
                "and the student's may be flattered. Pass new rows as --eval_file.",
                len(data),
            )
            return data, False
        if is_learnt.any():
            message = "%d of %d rows were trained on, so the scores leave them out."
            logging.warning(message, is_learnt.sum(), len(data))
        if not learnt.is_complete:
            logging.warning(
                "The teacher has no full record of the rows that it, or a model that it came from, "
                "was trained on, so their overlap with these couldn't be checked. Any overlap "
                "flatters it."
            )
        return data.subset(np.flatnonzero(~is_learnt)), True

    def _write_report(
        self,
        student: Predictor,
        data: Dataset,
        scored: dict[str, EvaluationResults],
        learnt: LearntRows,
        left_out: int,
    ) -> None:
        options = self.options
        cuts = {"confidence threshold": student.settings.target_precision is not None}
        cuts["recall bias"] = student.settings.target_recall is not None
        set_here = [name for name, is_set in cuts.items() if is_set and not self.dev]
        method = [f"The {name} was set on these rows." for name in set_here]
        method += [f"Another {left_out:,} were trained on, and are left out."] * bool(left_out)
        report = make_report(
            scored["student"],
            model=self.cache.folder.path,
            source=str(options.eval_file or options.train_file),
            method=" ".join(method),
            trained_on=learnt.holds(data.keys),
            off_topic_trained_on=data.off_topic_trained_on(learnt),
            is_record_partial=not learnt.is_complete,
            baseline=(options.teacher, scored["teacher"]) if "teacher" in scored else None,
            baseline_trained_on=data.trained_on(self.of_teacher),
            choices=self.choices,
            explain=explainer(student),
        )
        link = self.spec.link
        if link and link.gives_probabilities and not student.settings.held_out_shares:
            with first_look():
                answers = predict_rows(student, [self.rows[row] for row in self.held])
            report["held_out_shares"] = traffic.shares_of(answers)
        self.cache.write_report(report, self.source)
        finders = (
            findings.about_the_rows,
            findings.comparison,
            findings.automation,
            findings.redaction,
        )
        for finding in (x for find in finders for x in find(report)):
            logging.log(logging.WARNING if finding.is_warning else logging.INFO, "%s", finding.text)


def _is_far_below(student: EvaluationResults, teacher: EvaluationResults) -> bool:
    """Errors count beside the main metric, as a correlation doesn't see a shift of every answer."""
    errors = [name for name, metric in student.metrics.items() if not metric.higher_is_better]
    if any(student.metrics[x].value > _MOST_ERROR * teacher.metrics[x].value for x in errors):
        return True
    ours, theirs = student.main, teacher.main
    if not ours.higher_is_better:
        return ours.value > (1 + _WIDEST_GAP) * theirs.value
    return theirs.value - ours.value > _WIDEST_GAP * ours.bounds[1]


def _size(model: Predictor) -> int:
    keras_model = model.graph.model
    return 4 * keras_model.count_params() if keras_model else files.total_size(str(model.source))


def _content_digest(model: Predictor) -> str:
    digest = hashlib.sha256(repr(model.settings.to_dict()).encode())
    if keras_model := model.graph.model:
        parts = (weight.numpy().tobytes() for weight in keras_model.weights)
    else:
        parts = (files.read_bytes(path) for path in files.walk(str(model.source)))
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _show(figures: dict[str, Any], agreement_name: str | None) -> None:
    title = figures["student"].get("main_score", "score").removeprefix("eval_")
    missing = "no new rows" if "score" in figures["student"] else "no labels"
    table = rich.table.Table("", title, agreement_name or "agreement", "size", "latency", box=None)
    written = "{:.3f}" if agreement_name else "{:.1%}"
    rows = {"teacher": figures["teacher"]}
    rows["student"] = figures["student"] | {"agreement": figures["agreement"]}
    rows |= {"as int8, trimmed": figures["export"]} if "export" in figures else {}
    for name, one in rows.items():
        score = f"{one['score']:.4g}" if "score" in one else missing
        agreement = written.format(one["agreement"]) if "agreement" in one else ""
        costs = f"{one['size_mb']:.2f} MB", f"{one['latency_ms']:.2f} ms"
        table.add_row(name, score, agreement, *costs)
    rich.print(table)
    print(f"The {agreement_name or 'agreement'} is of {counted(figures['agreement_rows'], 'row')}.")
