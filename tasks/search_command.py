"""What training an embedder and training a reranker share: their data."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, ClassVar

from absl import logging

from keras_bert.auto.cross_validation import deal_folds
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.batches import BatchSource
from keras_bert.data.collection import Collection
from keras_bert.data.learnt_rows import Key, visible_key
from keras_bert.data.readers.pairs import Pairs, find_split, read_corpus, read_pairs
from keras_bert.data.readers.texts import Example, iter_texts
from keras_bert.data.tables.sources import Source
from keras_bert.errors import InputError
from keras_bert.evaluation.retrieval import Search, Vectors
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import embedding
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.hard_negatives import mine
from keras_bert.training.loop import Plan

from .options.training import SearchOptions
from .training_command import Evaluation, TrainingCommand, predictions_file

_TEXTS_A_MICRO_BATCH, _TOKENS_A_MICRO_BATCH = 64, 16_384  # At most, on one replica.
_MOST_VALIDATION_QUERIES = 500


class SearchCommand(TrainingCommand):
    metric = ""  # It follows the data.
    tokens_on_a_cpu: ClassVar[int] = _TOKENS_A_MICRO_BATCH

    def __init__(self, options: SearchOptions) -> None:
        changes: dict[str, Any] = {}
        if folder := options.data_dir:
            if options.train_file:
                raise InputError("Pass either --data_dir or --train_file.")
            changes["train_file"] = find_split(folder, "train")
            changes["eval_file"] = options.eval_file or find_split(folder, "dev", "test")
            if not any(changes.values()):
                raise InputError(
                    f"{folder} has no qrels/train.tsv. Name a folder in BEIR's layout."
                )
        # Picking the best step on a test split would flatter the model.
        has_dev = options.eval_file or not folder or find_split(folder, "dev")
        self._holds_out_queries = bool(options.eval_steps and not has_dev)
        self._validation: Dataset | None = None
        super().__init__(dataclasses.replace(options, **changes))

    def missing_flags(self) -> dict[str, str | None]:
        missing = super().missing_flags()
        return missing | {x: missing[x] and f"--{x}_file or --data_dir" for x in ("train", "eval")}

    @functools.cached_property
    def _corpus(self) -> list[str]:
        path = self.options.corpus_file
        return read_corpus(path, self.options) if path else []

    def _read(self, source: Source, split: str) -> Pairs:
        options = self.options
        pairs = read_pairs(source, options, split=split, negatives=options.negative_columns)
        return pairs.with_documents(self._corpus) if isinstance(pairs, Collection) else pairs

    def read_training_pairs(self) -> Pairs:
        pairs = self._read(self.options.train_file, "train")
        if not isinstance(pairs, Collection) and len({pair.label for pair in pairs}) < 2:
            raise InputError(
                f"{self.options.train_file} gives every pair the same score. If they all go "
                "together, pass --label_column='' to read them as such."
            )
        if not (self._holds_out_queries and isinstance(pairs, Collection)):
            return pairs
        keys = [visible_key(text) for text in pairs.queries.values()]
        count = max(10, len(keys) // _MOST_VALIDATION_QUERIES)
        is_held = deal_folds(keys, [0] * len(keys), count, self.options.random_seed) == 0
        if is_held.all():
            raise InputError(
                f"{pairs.source} has too few queries to hold some out for --eval_steps."
            )
        held = pairs.of_queries(itertools.compress(pairs.queries, is_held))
        self._validation = embedding.dataset_of(held)
        logging.info("--eval_steps picks the model on %d held-out training queries.", len(held))
        return pairs.of_queries(itertools.compress(pairs.queries, ~is_held))

    def training_keys(self, examples: Pairs) -> Iterable[Key]:
        return embedding.training_keys(examples)

    def read_eval_data(self, settings: Settings) -> Dataset:
        pairs = self._read(self.options.eval_file, "test")
        self.metric = "eval_ndcg_at_10" if isinstance(pairs, Collection) else "eval_spearman"
        return embedding.dataset_of(pairs)

    def plan(self, pipeline: Pipeline, examples: Pairs, dev: Dataset | None) -> Plan:
        plan, trainer = super().plan(pipeline, examples, self._validation or dev), self.trainer
        if self.options.gradient_accumulation_steps is None:
            count = self._micro_batches(plan.data)
            trainer.options = dataclasses.replace(
                trainer.options, gradient_accumulation_steps=count
            )
        return plan

    def _micro_batches(self, data: BatchSource) -> int:
        """Judges by a first batch how many it takes to bound the memory."""
        size, devices = self.options.train_batch_size, self.trainer.devices
        mask = next(data.batches(size, seed=self.options.random_seed))[0]["padding_mask"]
        tokens = self.tokens_on_a_cpu if devices.kind == "CPU" else _TOKENS_A_MICRO_BATCH
        count = max(mask[..., 0].size / _TEXTS_A_MICRO_BATCH, mask.sum() / tokens)
        return math.ceil(min(count, size) / devices.replicas)

    def final_score(self, pipeline: Pipeline, dev: Dataset) -> Evaluation:
        self.warn_of_flattery(pipeline, dev, picks_model=self._validation is None)
        return self.score(pipeline, dev, is_final=True)

    def score(self, pipeline: Pipeline, dev: Dataset, *, is_final: bool = False) -> Evaluation:
        raise NotImplementedError

    def read_test_data(self, settings: Settings) -> list[Example]:
        options, pair, names = self.options, bool(settings.pairs), ("query", "positive")
        return list(iter_texts(options.predict_file, options, pair=pair, names=names))

    def result_files(self, pipeline: Pipeline, test: list[Example]) -> dict[str, str]:
        seconds = [row.text_pair for row in test] if pipeline.settings.pairs else None
        return predictions_file(test, pipeline.predict([row.text for row in test], seconds))

    def usual_length(self, start: Checkpoint) -> int:
        return start.settings.max_seq_length or 256

    def with_hard_negatives(self, collection: Collection, vectors: Vectors | None) -> Collection:
        if not (count := self.options.hard_negatives):
            return collection
        return dataclasses.replace(collection, mined=mine(Search(collection, vectors), count))
