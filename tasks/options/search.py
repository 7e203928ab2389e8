"""The flags of the commands that train for search."""

import dataclasses

from keras_bert.cli.options import InputModel, InputPath, option
from keras_bert.config import Pooling
from keras_bert.data.tables.options import TableOptions
from keras_bert.data.tables.sources import Source

from .shared import FineTuningOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class SearchOptions(TableOptions, FineTuningOptions):
    data_dir: InputPath | None = option(
        None, "A folder in BEIR's layout: qrels/train.tsv trains, and dev.tsv or test.tsv scores."
    )
    corpus_file: Source | None = option(None, "More documents to search and mine negatives in.")
    negative_columns: str | None = option(None, "The columns that hold negatives, with commas.")
    hard_negatives: int = option(0, "Negatives to mine from the corpus for each pair.", low=0)
    max_seq_length: int | None = option(
        None, "The most tokens in a sequence. The default is the model's own, or 256.", low=5
    )
    gradient_accumulation_steps: int | None = option(  # type: ignore[assignment]
        None, "Passes that a batch is split into. The default gives each about 64 texts.", low=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbedderOptions(SearchOptions):
    nested_dims: str | None = option(
        None, "Widths, with commas, to which the vector should bear cutting, such as 192,96."
    )
    pooling: Pooling | None = option(None, "The default is the model's own, or mean.")
    query_prompt: str | None = option(None, "Words to put before each query, such as 'query: '.")
    document_prompt: str | None = option(None, "Words to put before each document.")
    learning_rate: float | None = option(  # type: ignore[assignment]
        None, "The peak learning rate. The default is 1e-4, and less for a wide model.", low=0
    )
    num_train_epochs: float = option(2.0, "Passes over the training data.", low=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RerankerOptions(SearchOptions):
    retriever: InputModel | None = option(
        None, "The embedder whose results are to be reranked. The default is TF-IDF."
    )
    rerank_depth: int = option(100, "Results that are reranked in evaluation.", low=1)
    hard_negatives: int = option(4, "Negatives to mine from the corpus for each pair.", low=0)
    train_batch_size: int = option(8, "Queries in a step, each with its documents.", low=1)
    learning_rate: float = option(2e-5, "The peak learning rate.", low=0)
    num_train_epochs: float = option(1.0, "Passes over the training data.", low=0)
