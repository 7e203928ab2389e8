"""What a model needs, beside its weights and vocabulary, to turn text into answers."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from absl import logging

from keras_bert.config import ProblemType
from keras_bert.errors import InputError, check_version
from keras_bert.io import files
from keras_bert.io.text_files import read_json

# Of the settings in a model folder, a SavedModel and a TFLite file.
FORMAT_VERSION = 3
# A file gets the lowest version that has all its settings, so that older releases can open it.
# Version 1's fields are always written, and the others only if they differ from their defaults.
_VERSION_1_FIELDS = {
    *("task", "max_seq_length", "long_text", "labels", "problem_type", "pairs", "doc_stride"),
    *("max_query_length", "max_answer_length", "null_threshold", "pooling", "normalize"),
}
_VERSION_3_FIELDS = {
    *("scope_threshold", "out_of_scope_label", "held_out_shares", "bag_of_words", "text_columns"),
    *("tag_unit", "tag_decoding", "entity_cost", "recall_bias", "target_recall"),
    *("score_calibration", "trained_column", "arguments"),
}

NEVER_CONFIDENT = 2.0  # No answer reaches this threshold.

Task = Literal[
    "classification", "question_answering", "tagging", "multiple_choice", "fill_mask", "embedding"
]
LongText = Literal["truncate", "head_tail", "windows"]
Similarity = Literal["cosine", "dot", "euclidean", "manhattan"]
# The stretch of text that gets one tag. `keras_bert.lite.tags` defines each.
TagUnit = Literal["word", "part", "spaced_part"]
TagDecoding = Literal["greedy", "viterbi"]  # `keras_bert.lite.entities` defines each.


@dataclasses.dataclass(frozen=True)
class DenseLayer:
    """A layer on a pooled vector. Its tensors are `dense.N.weight` and `dense.N.bias`."""

    units: int
    activation: str
    normalizes_input: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Stored with a model, so that prediction and every export treat text as training did."""

    task: str | None = None  # None: the checkpoint doesn't say.
    max_seq_length: int | None = None  # None: the task's default.
    long_text: LongText = "truncate"
    # Classification and tagging.
    labels: tuple[str, ...] = ()
    problem_type: ProblemType = "single_label"
    pairs: bool | None = None  # None: single texts and pairs are both taken.
    text_columns: tuple[str, ...] = ()  # If the text is several, each on a line of its own.
    trained_column: str | None = None  # The one that --text_column named, to read where it is.
    score_activation: Literal["sigmoid"] | None = None  # What a lone output goes through.
    head_reads_embedding: bool = False  # As `pooling` and `normalize` make it, in place of [CLS].
    bag_of_words: bool = False  # Whether each token adds logits of its own to that head's.
    label_thresholds: dict[str, float] | None = None  # Multi-label. None: 0.5 for each.
    confidence_threshold: float | None = None  # None: answers don't say if they are confident.
    target_precision: float | None = None  # What that threshold was set for.
    scope_threshold: float | None = None  # None: answers don't say if their text is in scope.
    out_of_scope_label: str | None = None  # In a labelled file, it marks such texts.
    # Of the held-out answers: "in_scope", "confident", and each of the "labels" among the first.
    held_out_shares: dict[str, Any] | None = None
    tag_unit: TagUnit = "word"  # As a tagger was labelled. Published ones learnt a tag a word.
    tag_decoding: TagDecoding = "greedy"
    entity_cost: float | None = None  # A tagger takes it off the logits that begin an entity.
    recall_bias: float | None = None  # A tagger takes it off the logit of O before it decodes.
    target_recall: float | None = None  # What that bias was set for.
    # Platt scaling of an entity's or an answer's score: the slope and the intercept.
    score_calibration: tuple[float, float] | None = None
    # Question answering; doc_stride is the step between windows.
    doc_stride: int = 128
    max_query_length: int = 64
    max_answer_length: int = 30
    null_threshold: float | None = None  # None: every question has an answer.
    # Embedding.
    pooling: str = "mean"  # As `BertPooling` names it.
    dense: tuple[DenseLayer, ...] = ()
    normalize: bool = False
    truncate_dim: int | None = None  # Keeps the start of each vector, after normalising it.
    similarity: Similarity = "cosine"
    prompts: dict[str, str] | None = None  # By name. A prompt goes before a text.
    prompt: str | None = None  # The name of the one that is used where none is asked for.
    include_prompt: bool = True  # In the pooling.
    # A user's own task: what its constructor takes besides the encoder.
    arguments: dict[str, Any] | None = None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def updated(self, **changes: Any) -> Self:
        """Applies the changes that are not None."""
        return self.replace(**{name: value for name, value in changes.items() if value is not None})

    def uncalibrated(self) -> Self:
        """Drops the thresholds, which hold for the weights that they were tuned on alone."""
        thresholds = ("label_thresholds", "confidence_threshold", "scope_threshold")
        of_spans = ("score_calibration", "entity_cost", "recall_bias", "target_recall")
        dropped = (*thresholds, *of_spans, "target_precision", "held_out_shares")
        return self.replace(**dict.fromkeys(dropped))

    def without_scope(self, holder: str) -> Self:
        """For a `holder` with no place for the scope. Off-topic texts would then be confident."""
        if self.scope_threshold is None:
            return self
        message = "%s can't say whether a text is in scope, so results lack in_scope"
        if self.confidence_threshold is not None:
            message += (
                f" and confident. The model was confident from {self.confidence_threshold:.4f} up"
            )
        logging.warning(f"{message}.", holder)
        return self.uncalibrated()

    def to_dict(self, least_version: int = 1) -> dict[str, Any]:
        """`least_version` is what the model's other files need, such as its vocabulary."""
        defaults = dataclasses.asdict(type(self)())
        values = {
            name: value
            for name, value in dataclasses.asdict(self).items()
            if name in _VERSION_1_FIELDS or value != defaults[name]
        }
        if self.task == "tagging":  # Only an older release's tagger lacks it.
            values["tag_unit"] = self.tag_unit
        added = values.keys() - _VERSION_1_FIELDS
        if self.task == "question_answering" and self.confidence_threshold is not None:
            least_version = 3  # Version 2 had it for classifiers alone.
        version = max(least_version, 3 if added & _VERSION_3_FIELDS else 2 if added else 1)
        return {"format_version": version, **values, "labels": list(self.labels)}

    @classmethod
    def from_folder(cls, stored: Mapping[str, Any], config_path: str) -> Self:
        """Reads the settings in a folder's config file. The folder shows an old tagger's age."""
        folder, is_release_1_0 = os.path.dirname(config_path), False
        if stored.get("task") == "tagging" and "tag_unit" not in stored:
            is_release_1_0 = not files.exists(files.join(folder, "tokenizer.json"))
            if files.exists(record := files.join(folder, "run.json")):
                # Release 1.1 wrote one of these keys, unless it only finished a run of 1.0's.
                identity = read_json(record).get("identity", {})
                is_release_1_0 = identity.keys().isdisjoint(["way of labelling", "command"])
        return cls.from_dict(stored, config_path, is_release_1_0=is_release_1_0)

    @classmethod
    def from_dict(
        cls, stored: Mapping[str, Any], source: str, *, is_release_1_0: bool = False
    ) -> Self:
        """A tagger with no `tag_unit` learnt words in release 1.0, and spaced parts in 1.1."""
        check_version(stored, FORMAT_VERSION, source)
        values = {name: value for name, value in stored.items() if name != "format_version"}
        if unknown := values.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise InputError(
                f"{source} has the setting {min(unknown)!r}, which this release doesn't know. "
                "Mend its spelling, or upgrade keras3-bert."
            )
        if values.get("task") == "tagging":
            unit = values.setdefault("tag_unit", "word" if is_release_1_0 else "spaced_part")
            if unit not in (units := get_args(TagUnit)):
                raise InputError(f"{source} has the tag_unit {unit!r}. Choose from {units}.")
        if values.get("tag_decoding", "greedy") not in (ways := get_args(TagDecoding)):
            raise InputError(f"{source} has an unknown tag_decoding. Choose from {ways}.")
        if values.get("score_calibration"):
            values["score_calibration"] = tuple(values["score_calibration"])
        dense = tuple(DenseLayer(**layer) for layer in stored.get("dense", ()))
        lists = {name: tuple(stored.get(name, ())) for name in ("labels", "text_columns")}
        return cls(**values).replace(dense=dense, **lists)
