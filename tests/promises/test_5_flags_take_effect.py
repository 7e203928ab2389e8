"""Promise 5: every flag takes effect, or is refused.

Each command runs with and without each of its flags, and we compare what reaches the devices, the
training step, the optimizer and the model, and what is written. No step is really taken. Files that
only record flags, such as `run.json`, are no evidence. A flag that has no case here fails.
"""

import contextlib
import csv
import dataclasses
import functools
import hashlib
import itertools
import json
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl
import pytest
import tensorflow as tf
from absl import logging

from keras_bert import InputError
from keras_bert.__main__ import COMMANDS
from keras_bert.engines.engine import DistributedEngine, KerasEngine
from keras_bert.evaluation import reasons
from keras_bert.export import comparison
from keras_bert.training import devices, optimizer
from keras_bert.training.loop import Loop
from keras_bert.training.step import Outcome
from tests import support
from tests.promises import commands
from tests.promises.commands import USUAL_FLAGS

# These only let Google's command lines run. Shards are unmasked and serve any length.
FOR_GOOGLES_COMMAND_LINES = {
    *("num_tpu_cores", "use_one_hot_embeddings", "verbose_logging"),
    *(
        f"create_pretraining_data.{name}"
        for name in (
            *("max_seq_length", "random_seed", "dupe_factor", "max_predictions_per_seq"),
            *("masked_lm_prob", "short_seq_prob", "do_whole_word_mask"),
        )
    ),
}
RECORDS = ("run.json", ".gitignore", "README.md", "report.html", "report.json", "figures.json")


@dataclasses.dataclass(frozen=True)
class Case:
    """A flag's value, and the other flags that both runs need.

    In a value, DATA stands for the command's usual data file. Among the other flags, `data` names
    the file that takes its place: see `write_variants`.
    """

    value: object
    others: tuple = ()
    to_the_end: bool = False  # Otherwise a run stops after its first training loop.
    is_refused: bool = False
    silences: bool = False  # Its whole effect is that a warning goes.


def case(value, **others):
    return Case(value, tuple(others.items()))


def at_the_end(value, **others):
    return Case(value, tuple(others.items()), to_the_end=True)


def refused(value, **others):
    return Case(value, tuple(others.items()), is_refused=True)


SEARCH, AUTOMATIC = ("run_embedder", "run_reranker"), ("train", "distill")
INFERENCE = ("evaluate", "predict", "export")
EMBEDDER = {"model": "encoder", "task": "embedding", "data": "pairs.csv"}
QUERIES = EMBEDDER | {"text_column": "query"}
ANSWERER = {"model": "question_answering", "data": "squad.json"}
CHOOSER = {"model": "multiple_choice", "data": "choices.csv"}
FROM_SCRATCH = {"init_checkpoint": None, "vocab_file": "other_vocab.txt", "model_size": "tiny"}

# By flag. Where commands differ, a dict by command or commands, with ... for the rest.
CASES = {
    # Devices.
    "distribution_strategy": case("mirrored"),
    "precision": case("bfloat16", precision="float32"),
    "use_xla": case(True),
    "deterministic": case(True),
    "worker_timeout": case(7, distribution_strategy="multi_worker"),
    "use_tpu": case(True),
    "tpu_name": case("pod", use_tpu=True),
    "tpu_zone": case("zone", use_tpu=True),
    "gcp_project": case("project", use_tpu=True),
    "master": case("grpc://127.0.0.1:1"),
    # Inputs and outputs.
    "train_file": case("other_DATA"),
    "input_file": case("other_DATA"),
    "check_file": case("other_DATA"),
    "eval_file": at_the_end("other_DATA", eval_file="DATA"),
    "predict_file": {
        "run_reranker": at_the_end("scored_pairs.csv", predict_file="two_texts.csv"),
        ...: at_the_end("other_DATA", predict_file="DATA"),
    },
    "unlabelled_file": at_the_end("other_DATA"),
    "corpus_file": case("other_corpus.txt", hard_negatives=4),
    "task_name": case("SST-2", train_file=None, data_dir="glue"),
    "data_dir": {
        SEARCH: case("other_beir", train_file=None, data_dir="beir"),
        ...: case("other_glue", train_file=None, task_name="SST-2", data_dir="glue"),
    },
    "output_dir": case("made/elsewhere"),
    "output_file": case("made/elsewhere"),
    "output": case("made/elsewhere"),
    "overwrite": case(True, output_exists=True),
    # The model.
    "model": {"show_attention": case("other_encoder"), ...: case("other_classification")},
    "teacher": case("other_classification"),
    "baseline": case("other_classification"),
    "init_checkpoint": case("other_encoder"),
    "bert_config_file": case("other_config.json"),
    "vocab_file": case("other_vocab.txt"),
    "do_lower_case": case(False),
    "model_size": case("mini", **FROM_SCRATCH),
    "model_type": case("modernbert", **FROM_SCRATCH),
    "num_hidden_layers": case(1),
    "max_size_mb": refused(0.001),
    "max_latency_ms": refused(0.001),
    "added_words_file": case("words.txt"),
    "freeze_embeddings": case(True, freeze_embeddings=False),
    "freeze_layers": case(1),
    "max_seq_length": {
        "run_squad": case(16, doc_stride=4),
        ...: case(6),
    },
    # Tables.
    "text_column": {
        ("run_pretraining", "train_vocab", "create_pretraining_data"): case(
            "other", input_file="corpus.jsonl"
        ),
        "run_tagger": case("other", data="wide_DATA", label_column="label"),
        ...: case("other", data="wide_DATA"),
    },
    "text_pair_column": {
        "run_tagger": refused("other"),
        ...: case("other", data="wide_DATA"),
    },
    "label_column": {
        "predict": Case("number", (("data", "numbered_DATA"),), silences=True),
        "export": refused("missing"),
        SEARCH: case("other_label", data="scored_pairs.csv"),
        ...: case("other_label", data="wide_DATA"),
    },
    "id_column": {
        (*AUTOMATIC, "evaluate", "export"): refused("missing"),
        "predict": case("number", data="numbered_DATA"),
        "run_reranker": at_the_end(
            "other_label", data="scored_pairs.csv", predict_file="scored_pairs.csv"
        ),
        ...: at_the_end("number", data="numbered_DATA", predict_file="numbered_DATA"),
    },
    "ending_columns": {
        "run_multiple_choice": case("ending2,ending1,ending0"),
        ...: case("ending2,ending1,ending0", **CHOOSER),
    },
    "negative_columns": case("other", data="wide_DATA", hard_negatives=1),
    "delimiter": case("~", data="tilde_DATA"),
    "label_separator": {
        ("run_tagger", "run_multiple_choice", *SEARCH, "predict"): refused("+"),
        ("train", "run_classifier"): case("+", data="sets.csv", problem_type="multi_label"),
        "distill": case("+", data="sets.csv", teacher="multi_label"),
        ...: case("+", data="sets.csv", model="multi_label"),
    },
    "sheet": case("Second", data="DATA.xlsx"),
    "encoding": case("cp1252", data="cp1252_DATA"),
    "quoting": case("none", data="quoted_DATA"),
    # Training.
    "do_train": at_the_end(True, eval_file="DATA"),
    "do_eval": at_the_end(False, eval_file="DATA"),
    "do_predict": at_the_end(False, predict_file="DATA"),
    "random_seed": case(1),
    "train_batch_size": case(6),
    "eval_batch_size": at_the_end(3, eval_file="DATA"),
    "predict_batch_size": {
        "run_reranker": at_the_end(3, predict_file="two_texts.csv"),
        ...: at_the_end(3, predict_file="DATA"),
    },
    "learning_rate": case(0.123),
    "optimizer": case("lamb"),
    "weight_decay": case(0.5),
    "max_grad_norm": case(0.5),
    "gradient_accumulation_steps": case(2),
    "recompute_activations": case(True),
    "iterations_per_loop": case(2, use_xla=True),
    "save_checkpoints_steps": case(1, train_batch_size=4),
    "keep_checkpoint_max": case(3, save_checkpoints_steps=1),
    "eval_steps": case(2, eval_file="DATA"),
    "best_metric": case("rising", eval_file="DATA", eval_steps=1),
    "early_stopping_patience": case(1, eval_file="DATA", eval_steps=1),
    "num_train_steps": case(5),
    "num_train_epochs": {AUTOMATIC: case(2), ...: case(0.5, num_train_steps=None)},
    "num_train_hours": case(1e-12, num_train_steps=None),
    "warmup_proportion": case(0.5),
    "num_warmup_steps": case(2),
    "class_weights": case("balanced", data="skewed_DATA"),
    "problem_type": case("multi_label"),
    "long_text": {
        INFERENCE: case("windows", max_seq_length=6),
        ...: case("head_tail", max_seq_length=6),
    },
    "effort": {
        "train": case("quick", num_train_epochs=None, effort="thorough"),
        "distill": case("quick", num_train_epochs=None, num_texts=None, data="long_reviews.csv"),
    },
    "target_precision": at_the_end(0.5),
    "target_recall": at_the_end(0.9, data="spans.csv", task="tagging", num_train_epochs=0),
    "confidence_threshold": {
        "export": case(0.01, format="huggingface"),
        ...: case(0.01),
    },
    "out_of_scope_label": {
        "train": case("maybe", data="three_labels.csv"),
        ...: case("other", data="out_of_scope.csv"),
    },
    "bag_of_words": at_the_end(True, bag_of_words=False, num_train_epochs=0),
    "time_limit": refused("0.1s"),
    "explain": case(True),
    "labels": at_the_end("yes,no,maybe", num_train_epochs=None),
    "num_texts": case(80),
    "task": {
        "train": case("tagging", data="spans.csv", task="classification"),
        ...: case("embedding", data="pairs.csv", text_column="query"),
    },
    # Question answering.
    "doc_stride": case(3, max_seq_length=16, doc_stride=5),
    "max_query_length": case(1),
    "max_answer_length": at_the_end(1, predict_file="DATA"),
    "n_best_size": at_the_end(2, predict_file="DATA"),
    "version_2_with_negative": at_the_end(True, predict_file="DATA"),
    "null_score_diff_threshold": at_the_end(
        -99.0, predict_file="DATA", version_2_with_negative=True
    ),
    "null_threshold": case(-99.0, **ANSWERER),
    # Embeddings and search.
    "hard_negatives": case(2),
    "nested_dims": case("8"),
    "pooling": {"run_embedder": at_the_end("max", eval_file="DATA"), ...: case("max", **QUERIES)},
    "normalize": case(True, **QUERIES | {"model": "prompted"}),
    "truncate_dim": case(2, **QUERIES),
    "prompt": case("other", model="prompted", data="scored_pairs.csv"),
    "passages": case(True, **QUERIES),
    "passage_length": case(3, passages=True, **QUERIES),
    "vector_type": case("int8", **QUERIES),
    "query_prompt": case("where "),
    "document_prompt": case("where "),
    "retriever": case("other_encoder"),
    "reranker": case("reranker", **EMBEDDER),
    "rerank_depth": {
        "evaluate": case(2, reranker="reranker", **EMBEDDER),
        ...: at_the_end(2, eval_file="DATA"),
    },
    "tag_unit": case("part", model="tagging", data="hyphens.csv"),
    "pairs": case(True, data="two_texts.csv", pairs=False),
    # Pre-training.
    "recipe": case("fast"),
    "masked_lm": case(False),
    "next_sentence": case(False),
    "masked_lm_prob": case(0.5),
    "short_seq_prob": case(1.0),
    "max_predictions_per_seq": case(1),
    "do_whole_word_mask": case(True),
    "max_eval_steps": at_the_end(1, eval_file="DATA"),
    "vocab_size": case(40),
    "num_parts": case(2, input_file="corpus.txt,other_corpus.txt"),
    "part": case(1, input_file="corpus.txt,other_corpus.txt", num_parts=2),
    # The rest. Each format refuses the others' flags, and tests/export/ shows what those do.
    "layers": case("0"),
    "batch_size": case(3),
    "top_k": case(1),
    "text": case("a dull film", input_file=None, text="a good film"),
    "text_pair": case("a dull film", input_file=None, text="a good film"),
    "format": case("google"),
    "trim_vocabulary_to": case("reviews.csv", trim_vocabulary_to="spans.csv", trim_margin=0),
    "trim_margin": case(0, trim_vocabulary_to="reviews.csv"),
    "quantize": refused("int8"),
    "calibration_file": refused("reviews.csv"),
    "tflite_length": refused(8),
    "mediapipe": refused(True),
    "signature": refused("tf_hub"),
    "max_text_bytes": refused(9),
    "max_windows": refused(9),
    "max_masks": refused(9),
}


def case_of(command, flag):
    cases = CASES.get(flag, {})
    if isinstance(cases, Case):
        return cases
    for names, one in cases.items():
        if names is ... or command in ((names,) if isinstance(names, str) else names):
            return one
    return pytest.fail(f"Give --{flag} of {command} a case in which it takes effect or is refused.")


def write_variants(root, name):
    """Writes a table in the ways that each need one flag to be read."""
    header, *rows = commands.read_rows(root / name)
    _, *others = commands.read_rows(root / f"other_{name}")
    others = list(itertools.islice(itertools.cycle(others), 1, len(rows) + 1))
    labels = [x[-1].replace("LOC", "CITY") for x in others]
    texts = [x[0] for x in others]
    wide = [[*row, *more] for row, *more in zip(rows, texts, labels, strict=True)]
    support.write_csv(root / f"wide_{name}", [*header, "other", "other_label"], wide)
    numbered = [[*row, number] for number, row in enumerate(rows)]
    support.write_csv(root / f"numbered_{name}", [*header, "number"], numbered)
    support.write_csv(root / f"skewed_{name}", header, rows + rows[:1] * 9)
    with open(root / f"tilde_{name}", "w", newline="") as file:
        csv.writer(file, delimiter="~").writerows([header, *rows])
    lines = ["\t".join(header), *("\t".join([f'"{first}"', *rest]) for first, *rest in rows)]
    (root / f"quoted_{name}").write_text("\n".join(lines))
    book = openpyxl.Workbook()
    for sheet, content in ((book.active, rows), (book.create_sheet("Second"), others)):
        for row in [header, *content]:
            sheet.append(row)
    book.save(root / f"{name}.xlsx")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    import keras_bert

    root = tmp_path_factory.mktemp("flags")
    commands.write_models(root)
    tokenizer, labels = keras_bert.BertTokenizer(support.TOKENS), ["no", "yes", "maybe"]
    several = keras_bert.BertClassifier(support.tiny_model(), labels, problem_type="multi_label")
    several.save_pretrained(root / "multi_label", tokenizer)
    encoder = support.tiny_model()
    encoder.settings = encoder.settings.replace(prompts={"other": "where "}, similarity="dot")
    keras_bert.BertEmbedder(encoder).save_pretrained(root / "prompted", tokenizer)

    commands.write_data(root)
    commands.write_data(root, "other_", seed=1)
    header, *rows = commands.read_rows(root / "reviews.csv")
    for name, label in (("three_labels.csv", "maybe"), ("out_of_scope.csv", "other")):
        support.write_csv(root / name, header, [*rows, *([f"where {n}", label] for n in range(5))])
    for name in ("reviews.csv", "pairs.csv", "spans.csv", "choices.csv"):
        write_variants(root, name)
    for name in (
        "reviews.csv",
        "pairs.csv",
        "spans.csv",
        "choices.csv",
        "squad.json",
        "corpus.txt",
    ):
        text = (root / name).read_text().replace("Films", "Fílms")
        (root / f"cp1252_{name}").write_text(text, encoding="cp1252")
    _, *reviews = commands.read_rows(root / "reviews.csv")
    sets = [(text, label + "+maybe" * (i % 3 == 0)) for i, (text, label) in enumerate(reviews)]
    support.write_csv(root / "sets.csv", ["text", "label"], sets)
    hyphens = [(f"Paris-rome {x.replace(' ', '-')}", '[[0, 10, "LOC"]]') for x, _ in reviews]
    support.write_csv(root / "hyphens.csv", ["text", "label"], hyphens)
    two_texts = [(text, text[::-1], label) for text, label in reviews]
    support.write_csv(root / "two_texts.csv", ["text", "text_pair", "label"], two_texts)
    support.write_csv(
        root / "long_reviews.csv", ["text", "label"], [(f"{x} " * 4, y) for x, y in reviews]
    )
    _, *pairs = commands.read_rows(root / "pairs.csv")
    scored = [[*pair, i % 3, i % 4] for i, pair in enumerate(pairs)]
    header = ["text", "text_pair", "score", "other_label"]
    support.write_csv(root / "scored_pairs.csv", header, scored)
    documents = [(root / f"{x}corpus.txt").read_text().split("\n\n") for x in ("", "other_")]
    lines = (json.dumps({"text": a, "other": b}) for a, b in zip(*documents, strict=True))
    (root / "corpus.jsonl").write_text("\n".join(lines))
    return root


class Stop(BaseException):
    """The run has shown all that is asked of it."""


def digest(nested):
    arrays = (np.asarray(x).tobytes() for x in tf.nest.flatten(nested))
    return hashlib.sha256(b"".join(arrays)).hexdigest()


def numbers_in(value):
    """Returns the figures in a result, apart from times and sizes, which vary or repeat flags."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        is_steady = lambda key: not any(x in str(key) for x in ("latency", "size"))  # noqa: E731
        value = [x for key, x in value.items() if is_steady(key)]
    if isinstance(value, list | tuple):
        return [number for part in value for number in numbers_in(part)]
    return [repr(value)] if isinstance(value, int | float) else []


@contextlib.contextmanager
def watching(seen, to_the_end):
    """Adds to the set `seen` whatever passes a seam."""
    train = Loop.train

    def reached(name, *arguments):
        seen.add((name, arguments))
        raise Stop

    def run_engine(call, engine, inputs):
        compiles = isinstance(engine, DistributedEngine) and engine._devices.use_xla
        seen.add(("model's input", digest(inputs), compiles))
        return call(engine, inputs)

    def run_steps(loop, steps, wants_stop, first_step):
        seen.add(("call", first_step, digest(steps), loop.devices.use_xla))
        if first_step > 40:
            raise Stop
        return [Outcome(1.0, 1.0, 0.0)] * len(steps)

    def update(weight, mean, variance, gradient, scalars, *constants):
        seen.add(("update", digest(scalars), constants))

    def run_loop(loop, *arguments):
        model, count = loop.objective.model, itertools.count()
        recomputes = model.encoder.recompute_activations
        seen.add(("model", digest(loop.variables), model.compute_dtype, recomputes))
        seen.add(("config", repr(model.config), loop.plan.steps))
        gradients = [tf.ones(weight.shape) for weight in loop.optimizer.weights[:1]]
        gradients += [None] * (len(loop.optimizer.weights) - 1)
        loop.optimizer.apply(gradients, tf.constant(0.0))
        scores = lambda: {loop.plan.metric: 0.5, "rising": next(count)}  # noqa: E731
        loop.plan = dataclasses.replace(loop.plan, evaluate=scores)
        seen.add(("kept step", step := train(loop, *arguments)))
        if not to_the_end:
            raise Stop
        return step

    ours = [module for name, module in list(sys.modules.items()) if name.startswith("keras_bert.")]
    strategies = ("_tpu_strategy", "_mirrored_strategy", "_multi_worker_strategy")
    patches = [
        *((devices, name, functools.partial(reached, name)) for name in strategies),
        (tf.config.experimental, "enable_op_determinism", lambda: reached("determinism")),
        *(
            (x, "__call__", lambda *given, call=x.__call__: run_engine(call, *given))
            for x in (KerasEngine, DistributedEngine)
        ),
        (logging, "warning", lambda message, *_, **__: seen.add(("warning", message))),
        (Loop, "run_steps", run_steps),
        (Loop, "train", run_loop),
        (optimizer, "_fused_update", update),
        # The report's explanations and the export's timings are no evidence, and take long.
        (reasons, "with_reasons", lambda confusions, *_: confusions),
        (comparison, "_TIMED_ROWS", 1),
        # A tiny model runs in less time than it takes to trace.
        *(
            (module, "traced_once", lambda function: function)
            for module in ours
            if "traced_once" in vars(module)
        ),
    ]
    with contextlib.ExitStack() as stack, contextlib.suppress(Stop):
        tf.config.run_functions_eagerly(True)
        stack.callback(tf.config.run_functions_eagerly, False)
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        yield


def observe(root, command, others, to_the_end):
    """Returns the set of things that a run showed, or the message that refused it."""
    usual, others = USUAL_FLAGS[command], dict(others)
    data_flag = next((x for x in usual if x.endswith("_file")), None)
    output = "made/figures.json" if command == "evaluate" else "made/output"
    flags = usual | {commands.output_flag(command): output}
    if "data" in others:
        flags[data_flag] = others.pop("data")
    output_exists = others.pop("output_exists", False)
    known = {field.name for field in COMMANDS[command].options.flags()}
    flags |= {name: x for name, x in others.items() if x is not None or name in known}
    flags = {
        name: x.replace("DATA", usual.get(data_flag, "")) if isinstance(x, str) else x
        for name, x in flags.items()
    }

    seen = set()
    with contextlib.chdir(root):
        shutil.rmtree("made", ignore_errors=True)
        Path("made").mkdir()
        if output_exists:
            is_folder = commands.writes_a_folder(command)
            shutil.copytree("tagging", output) if is_folder else Path(output).write_text("old")
        try:
            with watching(seen, to_the_end):
                seen.add(("result", *numbers_in(commands.run(command, flags))))
        except InputError as error:
            return str(error)
        for path in filter(Path.is_file, Path("made").rglob("*")):
            if "tensorboard" not in path.parts:
                is_result = path.name not in RECORDS and "checkpoints" not in path.parts
                seen.add((path, digest(path.read_bytes()) if is_result else None))
    return seen


observe_once = functools.cache(observe)

FLAGS = [(command, x.name) for command, binary in COMMANDS.items() for x in binary.options.flags()]


def is_for_google(command, flag):
    return bool({flag, f"{command}.{flag}"} & FOR_GOOGLES_COMMAND_LINES)


@pytest.mark.slow
@pytest.mark.parametrize(("command", "flag"), [x for x in FLAGS if not is_for_google(*x)])
def test_a_flag_takes_effect_or_is_refused(workspace, command, flag):
    one = case_of(command, flag)
    without = observe_once(workspace, command, one.others, one.to_the_end)
    with_flag = observe(workspace, command, (*one.others, (flag, one.value)), one.to_the_end)
    if one.is_refused:
        assert isinstance(without, set), without
        assert isinstance(with_flag, str), "It was accepted."
        assert flag in with_flag or repr(one.value) in with_flag
    else:
        assert isinstance(with_flag, set), with_flag
        if isinstance(without, set):
            changes = without - with_flag if one.silences else without ^ with_flag
            assert any((x[0] == "warning") == one.silences for x in changes), "It changed nothing."


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_flags_show_the_same(workspace, command):
    """Otherwise any flag would pass."""
    for to_the_end in (False, True):
        first = observe_once(workspace, command, (), to_the_end)
        assert isinstance(first, set), first
        assert observe(workspace, command, (), to_the_end) == first


def test_every_flag_has_a_case_and_every_case_a_flag():
    assert all(case_of(*x) for x in FLAGS if not is_for_google(*x))
    names = {name for command, flag in FLAGS for name in (flag, f"{command}.{flag}")}
    assert {*CASES, *FOR_GOOGLES_COMMAND_LINES} <= names


@pytest.mark.parametrize(
    ("command", "flag", "value", "others"),
    [
        ("run_classifier", "tpu_zone", "zone", {}),
        ("run_classifier", "use_tpu", True, {"distribution_strategy": "one_device"}),
        ("run_classifier", "master", "grpc://127.0.0.1:1", {"tpu_name": "pod"}),
        ("run_classifier", "use_xla", False, {"use_tpu": True}),
        ("run_classifier", "num_train_epochs", 2, {}),
        ("run_classifier", "label_column", "x", {"task_name": "SST-2", "data_dir": "glue"}),
        ("predict", "text_pair", "x", {}),
        ("predict", "text_column", "x", {"input_file": None, "text": "x"}),
        ("predict", "ending_columns", "a,b", {}),
        ("evaluate", "rerank_depth", 5, {}),
    ],
)
def test_a_flag_is_refused_where_others_leave_it_no_effect(workspace, command, flag, value, others):
    message = observe(workspace, command, others | {flag: value}, False)
    assert f"--{flag} has no effect" in message
