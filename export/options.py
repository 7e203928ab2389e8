"""The options of an export."""

import dataclasses
from typing import Literal

from keras_bert.cli.options import InputModel, InputPath, OutputPath, option, required
from keras_bert.data.tables.sources import TableOptions
from keras_bert.pipelines.options import PipelineOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommonOptions(PipelineOptions, TableOptions):
    model: InputModel = required("A model folder, or whatever else from_pretrained takes.")
    output: OutputPath = required(
        "Where to write, exactly: such as serving/tickets/1 or model.tflite."
    )
    overwrite: bool = option(False, "Replace the export at --output. Other files there stay.")
    check_file: InputPath | None = option(
        None, "Your texts to check the export on. With labels, its score is checked too."
    )
    trim_vocabulary_to: InputPath | None = option(
        None, "Keep only the pieces that this file's texts need, and some common ones."
    )
    trim_margin: int = option(2000, "How many common pieces a trimmed vocabulary keeps.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GraphOptions(CommonOptions):
    signature: Literal["transformers", "tf_hub"] | None = option(
        None, "Give serving_default that library's inputs and outputs, so its clients keep working."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SavedModelOptions(GraphOptions):
    # A row shares its server with other requests. Each mask costs a softmax over the vocabulary.
    max_text_bytes: int = option(1_000_000, "A SavedModel refuses a larger text.", low=1)
    max_windows: int = option(
        256, "A SavedModel refuses a row that needs more windows or choices.", low=1
    )
    max_masks: int = option(128, "A SavedModel refuses a row with more masks.", low=1)
    quantize: Literal["none", "bfloat16", "float16"] = option(
        "none", "The SavedModel's arithmetic. Half precision pays where the server has it."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TFLiteOptions(GraphOptions):
    quantize: Literal["none", "float16", "int8", "int4"] = option(
        "none", "How TFLite stores its weights."
    )
    calibration_file: InputPath | None = option(
        None, "Texts to fit int4's rounding to. The default is --trim_vocabulary_to."
    )
    tflite_length: int | None = option(None, "Fix TFLite's inputs at [1, length].", low=5)
    mediapipe: bool = option(False, "Write the TFLite form that MediaPipe's TextClassifier loads.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportOptions(SavedModelOptions, TFLiteOptions):
    format: Literal["saved_model", "tflite", "huggingface", "google", "keras_hub"] | None = option(
        None, "What to write. The default is tflite for such an --output, and else saved_model."
    )
    quantize: Literal["none", "bfloat16", "float16", "int8", "int4"] = option(  # type: ignore[assignment]
        "none",
        "A SavedModel's arithmetic: float16 or bfloat16. TFLite's weights: float16, int8 or int4.",
    )
