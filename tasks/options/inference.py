"""The flags of the commands that use a trained model."""

import dataclasses
from typing import Literal

from keras_bert.cli.options import InputModel, InputPath, Options, OutputPath, option, required
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.errors import InputError
from keras_bert.pipelines.options import EngineOptions, PipelineOptions
from keras_bert.training.options import DeviceOptions, Precision

from .training import TABLE_LAYOUT, ModelOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureOptions(ModelOptions, DeviceOptions):
    input_file: InputPath = required("An example a line; ' ||| ' joins a pair.")
    output_file: OutputPath = required("The JSON Lines file to write.")
    layers: str = option("-1,-2,-3,-4", "Transformer layers, from 0 or back from -1, with commas.")
    max_seq_length: int | None = option(None, "The most tokens. The default is 128.", low=5)
    precision: Precision = option("auto", "The compute type. auto is float32.")
    batch_size: int = option(32, "Examples at once.", low=1)
    encoding: str = option("utf-8", "The encoding of --input_file.")
    overwrite: bool = option(False, "Replace --output_file.")
    use_one_hot_embeddings: bool = option(
        False, "Accepted for Google's scripts; it changes nothing."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictOptions(PipelineOptions, EngineOptions, TableOptions):
    model: InputModel = required("A hub name, a model folder, a SavedModel or a .tflite file.")
    text: str | None = option(None, "One text, or a question.")
    text_pair: str | None = option(
        None, "Its second text or context; or endings, split by ' ||| '."
    )
    input_file: Source | None = option(None, "A table, or plain text with one text a line.")
    output_file: OutputPath | None = option(
        None, "JSON Lines, .csv, .tsv, or .npy for embeddings. The default is standard output."
    )
    explain: bool = option(False, "Add each word's weight in a classifier's answer.")
    top_k: int | None = option(None, "Keep this many labels, or tokens for a mask.", low=1)
    passages: bool = option(False, "Cut each text into passages, and write a vector for each.")
    passage_length: int | None = option(
        None, "The most tokens in a passage. The default is 128, or the model's length.", low=1
    )
    vector_type: Literal["float32", "int8", "binary"] = option(
        "float32", "The type of an embedder's vectors."
    )
    ending_columns: str | None = option(None, "The columns that hold the endings, with commas.")
    overwrite: bool = option(False, "Replace --output_file.")

    def check_flags(self) -> None:
        if (self.text is None) == (self.input_file is None):
            raise InputError("Pass either --text or --input_file.")
        self.refuse(["label_separator"], "here, as no labels are read")
        if self.passages:
            self.refuse(["top_k", "long_text"], "on --passages")
        else:
            self.refuse(["passage_length"], "without --passages")
        if self.input_file is None:
            self.refuse([*TABLE_LAYOUT, "encoding", "ending_columns"], "on --text")
        else:
            self.refuse(["text_pair"], "on --input_file, which has --text_pair_column")


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttentionOptions(Options):
    model: InputModel = required("A hub name or a model folder.")
    text: str = required("The text to show.")
    text_pair: str | None = option(None, "A second segment.")
    output: OutputPath = required("The HTML page to write.")
    overwrite: bool = option(False, "Replace --output.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PipelineOptions, TableOptions):
    model: InputModel = required("A hub name, a model folder, a SavedModel or a .tflite file.")
    eval_file: Source = required(
        "Labelled rows that the model wasn't trained on, a BEIR folder, or a classifier's traffic "
        "with no labels."
    )
    out_of_scope_label: str | None = option(
        None, "The label of the rows that belong to no class. The default is the model's own."
    )
    baseline: InputModel | None = option(None, "Another model, to compare with on the same rows.")
    reranker: InputModel | None = option(None, "A cross-encoder, to rerank an embedder's results.")
    rerank_depth: int = option(100, "Results that --reranker reranks.", low=1)
    train_file: Source | None = option(
        None, "The model's training data: adds TF-IDF baselines, and counts rows in both files."
    )
    output: OutputPath | None = option(
        "report.html", "The page to write, or a .json file for its figures. Empty for neither."
    )
    ending_columns: str | None = option(None, "The columns that hold the endings, with commas.")
    overwrite: bool = option(False, "Replace --output.")

    def check_flags(self) -> None:
        if not self.reranker:
            self.refuse(["rerank_depth"], "without --reranker")
