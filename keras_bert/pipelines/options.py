"""What a user may change about a stored model's handling of text, and about how it is run."""

import dataclasses
from typing import Literal

from keras_bert.checkpoints.settings import LongText, Settings, TagUnit, Task
from keras_bert.cli.options import Options, option
from keras_bert.config import Pooling
from keras_bert.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class PipelineOptions(Options):
    """Each is a field of `Settings`, and defaults to what the model stores."""

    task: Task | None = option(None, "The task. The default is the model's own.")
    max_seq_length: int | None = option(None, "The most tokens in one pass of the model.", low=5)
    long_text: LongText | None = option(
        None, "What becomes of a longer text that is classified or embedded."
    )
    pairs: bool | None = option(None, "Whether a classifier reads pairs of texts.")
    pooling: Pooling | None = option(None, "How an embedding is made from the tokens' vectors.")
    normalize: bool | None = option(None, "Whether embeddings have length 1.")
    truncate_dim: int | None = option(None, "Keep only so much of each embedding.", low=1)
    prompt: str | None = option(
        None, "Which of an embedder's prompts goes before each text, such as query or document."
    )
    null_threshold: float | None = option(
        None, "Answer '' when no answer outscores the best span by more than this."
    )
    confidence_threshold: float | None = option(
        None,
        "The probability from which a label, entity or answer is confident. It drops the stored "
        "precision target.",
        low=0,
        high=1,
    )
    tag_unit: TagUnit | None = option(None, "What gets one tag: a whole word, or each part of one.")

    def applied_to(self, settings: Settings) -> Settings:
        if self.confidence_threshold is not None:
            shares = settings.held_out_shares and settings.held_out_shares | {"confident": None}
            settings = settings.replace(target_precision=None, held_out_shares=shares)
        names = [field.name for field in dataclasses.fields(PipelineOptions)]
        return settings.updated(**{name: getattr(self, name) for name in names})

    def applied_to_export(self, exported: Settings, path: str) -> Settings:
        """Refuses a change to what is part of the export's graph."""
        settings = self.applied_to(exported)
        for name in ("task", "pooling", "normalize", "truncate_dim", "max_seq_length"):
            old, new = getattr(exported, name), getattr(settings, name)
            if (new or 0) > (old or 0) if name == "max_seq_length" else new != old:
                raise InputError(
                    f"{path} was exported with {name}={old}. Export it again with {new}."
                )
        return settings


@dataclasses.dataclass(frozen=True, kw_only=True)
class EngineOptions(Options):
    precision: Literal["auto", "float32", "bfloat16", "float16"] = option(
        "auto", "The compute type. auto is float32 on a CPU, and half precision on a GPU."
    )
    batch_size: int | None = option(
        None, "Sequences at once. The default follows their lengths and the device.", low=1
    )
