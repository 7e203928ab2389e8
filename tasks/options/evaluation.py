"""The flags of `keras-bert evaluate`."""

import dataclasses

from keras_bert.cli.options import InputModel, OutputPath, option, required
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source
from keras_bert.pipelines.options import PipelineOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateOptions(PipelineOptions, TableOptions):
    model: InputModel = required("A hub name, a model folder, a SavedModel or a .tflite file.")
    eval_file: Source = required(
        "Labelled rows that the model didn't learn from, or a BEIR folder."
    )
    baseline: InputModel | None = option(None, "Another model, to compare with on the same rows.")
    reranker: InputModel | None = option(
        None, "A cross-encoder, to reorder what an embedder finds."
    )
    rerank_depth: int = option(100, "Results that --reranker reorders.", low=1)
    train_file: Source | None = option(
        None, "What the model learnt from: adds TF-IDF baselines, and counts rows in both files."
    )
    output: OutputPath | None = option(
        "report.html", "The page to write, or a .json file for its figures. Empty for neither."
    )
    ending_columns: str | None = option(None, "The columns that hold the endings, with commas.")
    overwrite: bool = option(False, "Replace --output.")
