"""The flags of the commands that fine-tune: the `run_*` trainers, `train` and `distill`."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from keras_bert.checkpoints.settings import LongText
from keras_bert.cli.options import InputModel, InputPath, Options, OutputPath, option, required
from keras_bert.config import Pooling, ProblemType
from keras_bert.data.tables.sources import InMemory, Source, SourceOptions, TableOptions
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.io.text_files import extension
from keras_bert.training.options import CallbackOptions, DeviceOptions, LoopOptions

TABLE_LAYOUT = [field.name for field in TableOptions.flags() if field.name != "encoding"]
CASING = "Lower-case texts. The default follows the checkpoint, then the vocabulary."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions(Options):
    init_checkpoint: InputModel | None = option(
        None, "A hub name, a model folder, a TF1 folder or prefix, or a KerasHub preset."
    )
    bert_config_file: InputPath | None = option(
        None, "The model's config, if not the checkpoint's."
    )
    vocab_file: InputModel | None = option(None, "The vocabulary, if not the checkpoint's.")
    do_lower_case: bool | None = option(None, CASING)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainerOptions(ModelOptions, LoopOptions):
    do_train: bool | None = option(None, "Train. With no --do flag, all that the data allows runs.")
    do_eval: bool | None = option(None, "Evaluate.")
    max_seq_length: int | None = option(
        None, "The most tokens in a sequence. Training defaults to 128, and SQuAD to 384.", low=5
    )
    eval_batch_size: int | None = option(None, "Sequences evaluated at once.", low=1)
    model_size: Literal["tiny", "mini", "small", "medium", "base", "large"] | None = option(
        None, "With --vocab_file and no checkpoint, the size of a model to train from scratch."
    )
    added_words_file: InputPath | None = option(None, "Words to add to the vocabulary, one a line.")
    freeze_embeddings: bool = option(False, "Don't train the embeddings.")
    freeze_layers: int = option(0, "Don't train this many of the lowest layers.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuningOptions(SourceOptions, TrainerOptions):
    train_file: Source | None = option(None, "Labelled training data: files, with commas.")
    eval_file: Source | None = option(None, "Labelled data to evaluate on.")
    predict_file: Source | None = option(None, "Data to predict.")
    do_predict: bool | None = option(None, "Predict.")
    num_train_epochs: float = option(3.0, "Epochs to train for.", low=0)
    num_train_steps: int | None = option(None, "Steps, in place of --num_train_epochs.", low=1)
    warmup_proportion: float = option(0.1, "The share of warm-up steps.", low=0, high=1)
    predict_batch_size: int | None = option(None, "Sequences predicted at once.", low=1)

    def check_flags(self) -> None:
        if self.num_train_steps:
            self.refuse(["num_train_epochs"], "beside --num_train_steps")


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelOptions(Options):
    class_weights: str | None = option(
        None, "How much each label counts in the loss: 'balanced', or as in 'bug=3,billing=1'."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClassifierOptions(LabelOptions, TableOptions, FineTuningOptions):
    task_name: str | None = option(None, "A GLUE task, such as MRPC; or 'all' with --data_dir.")
    data_dir: InputPath | None = option(None, "GLUE's files. The default is tensorflow-datasets.")
    problem_type: ProblemType | None = option(
        None, "The kind of label in your own table. The default is single_label."
    )
    long_text: LongText | None = option(
        None, "What becomes of a single text over --max_seq_length. The default is truncate."
    )

    def check_flags(self) -> None:
        super().check_flags()
        if self.task_name:
            self.refuse(["problem_type", *TABLE_LAYOUT], "on GLUE, whose files have one layout")


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggerOptions(LabelOptions, TableOptions, FineTuningOptions):
    def check_flags(self) -> None:
        super().check_flags()
        self.refuse(["text_pair_column", "label_separator"], "on a tagger")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultipleChoiceOptions(TableOptions, FineTuningOptions):
    ending_columns: str | None = option(None, "The columns that hold the endings, with commas.")

    def check_flags(self) -> None:
        super().check_flags()
        self.refuse(["label_separator"], "on multiple choice, where one ending is right")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SquadOptions(FineTuningOptions):
    doc_stride: int | None = option(
        None, "The stride between a context's windows. The default is 128.", low=1
    )
    max_query_length: int | None = option(
        None, "The most tokens in a question. The default is 64.", low=1
    )
    max_answer_length: int | None = option(
        None, "The most tokens in an answer. The default is 30.", low=1
    )
    n_best_size: int = option(20, "Answers for each question in nbest_predictions.json.", low=1)
    version_2_with_negative: bool | None = option(
        None, "Whether a question may have no answer. The default follows the data."
    )
    null_score_diff_threshold: float | None = option(
        None, "Give no answer above these null odds. The default is the model's own, or 0."
    )
    encoding: str = option("utf-8", "The encoding of the files.")
    verbose_logging: bool = option(False, "Accepted for Google's scripts; it changes nothing.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchOptions(TableOptions, FineTuningOptions):
    data_dir: InputPath | None = option(
        None, "A folder in BEIR's layout: qrels/train.tsv trains, and dev.tsv or test.tsv scores."
    )
    corpus_file: Source | None = option(None, "More documents to search and mine negatives in.")
    negative_columns: str | None = option(None, "The columns that hold negatives, with commas.")
    hard_negatives: int = option(0, "Hard negatives to mine from the corpus for each pair.", low=0)
    max_seq_length: int | None = option(
        None, "The most tokens in a sequence. The default is the model's own, or 256.", low=5
    )
    gradient_accumulation_steps: int | None = option(  # type: ignore[assignment]
        None, "Micro-batches in a step. The default follows the texts' lengths.", low=1
    )

    def check_flags(self) -> None:
        super().check_flags()
        self.refuse(["label_separator"], "on pairs, which have one score at most")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbedderOptions(SearchOptions):
    nested_dims: str | None = option(
        None, "Train Matryoshka embeddings for these dimensions, with commas, such as 192,96."
    )
    pooling: Pooling | None = option(None, "The default is the model's own, or mean.")
    query_prompt: str | None = option(None, "A prompt to put before each query, such as 'query: '.")
    document_prompt: str | None = option(None, "A prompt to put before each document.")
    learning_rate: float | None = option(  # type: ignore[assignment]
        None, "The peak learning rate. The default is 1e-4, and less for a wide model.", low=0
    )
    num_train_epochs: float = option(2.0, "Epochs to train for.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RerankerOptions(SearchOptions):
    retriever: InputModel | None = option(
        None, "The first-stage embedder whose results are to be reranked. The default is BM25."
    )
    rerank_depth: int = option(100, "Results that are reranked in evaluation.", low=1)
    hard_negatives: int = option(4, "Hard negatives to mine from the corpus for each pair.", low=0)
    train_batch_size: int = option(8, "Queries in a step, each with its documents.", low=1)
    learning_rate: float = option(2e-5, "The peak learning rate.", low=0)
    num_train_epochs: float = option(1.0, "Epochs to train for.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class AutomaticOptions(TableOptions, ModelOptions, DeviceOptions, CallbackOptions):
    """A flag that is left out is chosen from the data."""

    train_file: Source = required("The training data: files, with commas.")
    output_dir: OutputPath = required("The folder for the model and its report.")
    eval_file: Source | None = option(None, "Labelled rows to score on, in place of held-out ones.")
    effort: Literal["quick", "normal", "thorough"] = option("normal", "Trades time for score.")
    target_precision: float | None = option(
        None, "Mark answers or entities as confident where this share is right.", low=0, high=1
    )
    overwrite: bool = option(False, "Replace another run's model and results in --output_dir.")
    random_seed: int = option(12345, "Fixes held-out rows, new weights, order and dropout.", low=0)
    max_seq_length: int | None = option(None, "The most tokens in a sequence.", low=5)
    num_train_epochs: float | None = option(None, "Epochs to train for.", low=0)
    learning_rate: float | None = option(None, "The peak learning rate.", low=0)
    train_batch_size: int | None = option(None, "Examples in a step, over all devices.", low=1)
    freeze_embeddings: bool | None = option(None, "Don't train the embeddings.")
    gradient_accumulation_steps: int = option(
        1, "Micro-batches that a step's batch is split into, to save memory.", low=1
    )
    save_checkpoints_steps: int = option(250, "Steps between checkpoints.", low=1)

    def loop_options(self) -> LoopOptions:
        """Returns the flags that the training loop knows, but for those that are left to choose."""
        names = {field.name for field in dataclasses.fields(LoopOptions)}
        return LoopOptions(**{k: x for k, x in vars(self).items() if k in names and x is not None})

    def decisive_flags(self) -> dict[str, object]:
        """Beside the data and the starting model, these decide the outcome of a run."""
        names = ["effort", "target_precision", "random_seed", "max_seq_length", "long_text"]
        names += ["num_train_epochs", "learning_rate", "train_batch_size", "freeze_embeddings"]
        names += ["num_texts", "out_of_scope_label", "bag_of_words", "time_limit"]
        names += ["target_recall"]
        return {f"--{name}": getattr(self, name, None) for name in names}


@dataclasses.dataclass(frozen=True)
class TrainOptions(AutomaticOptions):
    train_file: Source = required("The training data: files, with commas.")
    output_dir: OutputPath = required("The folder for the model and its report.")
    _: dataclasses.KW_ONLY
    task: str | None = option(
        None, "classification, tagging or question_answering, if the data doesn't show which."
    )
    problem_type: ProblemType | None = option(None, "The kind of label, if it doesn't show.")
    labels: Source | None = option(
        None,
        "The categories' names with commas, or a table of label and description. Rows then need "
        "no label.",
    )
    out_of_scope_label: str | None = option(
        None, "The label of the rows that belong to no class. They sharpen `in_scope`."
    )
    target_recall: float | None = option(
        None, "For redaction: mark at least this share of the words in entities.", low=0, high=1
    )
    unlabelled_file: Source | None = option(
        None, "Texts for self-training or continued pre-training, used if the held-out score rises."
    )
    long_text: LongText | None = option(
        None, "What becomes of a single text over --max_seq_length. The default is by trial."
    )
    bag_of_words: bool | None = option(
        None, "Add a linear model of a text's tokens. The default does if held-out rows gain."
    )
    time_limit: str | None = option(None, "The most time to take, such as 90s, 10m or 1.5h.")
    num_train_epochs: float | None = option(
        None, "Epochs to train for. 0 trains only a linear probe, for labels or tags.", low=0
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", _as_table(self.labels))
        super().__post_init__()

    def seconds(self) -> float | None:
        if self.time_limit is None:
            return None
        match = re.fullmatch(r"(\d*\.?\d+) ?(s|m|min|h)", str(self.time_limit))
        if not match:
            raise InputError(f"--time_limit={self.time_limit} is no time. Write 90s, 10m or 1.5h.")
        return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2][0]]

    def check_flags(self) -> None:
        self.seconds()
        if self.labels is None:
            return
        usual = {"task": "classification", "problem_type": "single_label"}
        others = [name for name, value in usual.items() if getattr(self, name) != value]
        reason = "beside --labels, which is for one label on a single text"
        self.refuse([*others, "text_pair_column", "label_separator"], reason)
        self.refuse(["bag_of_words"], "beside --labels, where too few rows could weigh it")
        self.refuse(["unlabelled_file"], "beside --labels, where --train_file takes such files too")


def _as_table(labels: Any) -> Any:
    """Makes rows of names, or of a dict from names to descriptions. A table or its path stays."""
    if isinstance(labels, str):
        is_path = files.is_file(labels) or ("," not in labels and extension(labels))
        labels = labels if is_path else [name for name in labels.split(",") if name.strip()]
    if isinstance(labels, Mapping):
        return [{"label": name, "description": words} for name, words in labels.items()]
    if isinstance(labels, Iterable) and not (
        isinstance(labels, str | InMemory) or hasattr(labels, "columns")
    ):
        return [x if isinstance(x, Mapping) else {"label": x} for x in labels]
    return labels


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillOptions(AutomaticOptions):
    teacher: InputModel = required("The model to distil: a hub name, a folder or an export.")
    train_file: Source = required(
        "Texts like those that the student will get, with or without labels."
    )
    num_texts: int | None = option(
        None, "Augment the texts until the teacher has this many to label.", low=0
    )
    num_hidden_layers: int | None = option(None, "Keep only the student's lowest layers.", low=1)
    max_size_mb: float | None = option(
        None, "Prune the student until its int8, trimmed export is at most this large.", low=0
    )
    max_latency_ms: float | None = option(
        None, "Prune it until that export answers a text in this time, on one core here.", low=0
    )

    def check_flags(self) -> None:
        if self.changed(["max_size_mb", "max_latency_ms"]):
            self.refuse(["num_hidden_layers"], "beside a budget, which chooses the layers")
