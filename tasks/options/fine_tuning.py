"""The flags of the commands that fine-tune."""

import dataclasses

from keras_bert.checkpoints.settings import LongText
from keras_bert.cli.options import InputPath, Options, option
from keras_bert.config import ProblemType
from keras_bert.data.tables.options import TableOptions

from .shared import FineTuningOptions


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


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaggerOptions(LabelOptions, TableOptions, FineTuningOptions):
    pass


@dataclasses.dataclass(frozen=True, kw_only=True)
class MultipleChoiceOptions(TableOptions, FineTuningOptions):
    ending_columns: str | None = option(None, "The columns that hold the endings, with commas.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SquadOptions(FineTuningOptions):
    doc_stride: int | None = option(None, "The step between windows. The default is 128.", low=1)
    max_query_length: int | None = option(None, "Tokens of a question. The default is 64.", low=1)
    max_answer_length: int | None = option(None, "Tokens of an answer. The default is 30.", low=1)
    n_best_size: int = option(20, "Answers a question in nbest_predictions.json.", low=1)
    version_2_with_negative: bool | None = option(
        None, "Whether a question may have no answer. The default follows the data."
    )
    null_score_diff_threshold: float | None = option(
        None, "Answer '' above these null odds. The default is the model's own, or 0."
    )
    encoding: str = option("utf-8", "The encoding of the files.")
    verbose_logging: bool = option(False, "Accepted for Google's scripts; it changes nothing.")
