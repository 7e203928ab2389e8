"""Text embeddings have two tasks: retrieval (semantic search), and semantic similarity."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import DenseLayer, Settings
from keras_bert.data.batches import Batch
from keras_bert.data.collection import Collection
from keras_bert.data.learnt_rows import Key, key_of
from keras_bert.data.readers.inputs import iter_all_texts
from keras_bert.data.readers.pairs import Pairs, read_pairs
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.errors import InputError
from keras_bert.evaluation import classification, retrieval
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.reranking import Reranker
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.evaluation.search_methods import SearchMethods
from keras_bert.io import files
from keras_bert.io.quiet import first_look
from keras_bert.io.text_files import read_json
from keras_bert.pipelines.embedding import EmbeddingPipeline
from keras_bert.pipelines.predictor import Predictor, Result, prompt_text
from keras_bert.task_specs.spec import Dataset, TaskSpec, Teacher
from keras_bert.training.objectives import distillation


class Query(NamedTuple):
    id: str
    collection: Collection


class Found(NamedTuple):
    """A query's answer, and the other methods that a report compares all the answers with."""

    ranking: retrieval.Ranking
    methods: SearchMethods | None


def dataset_of(pairs: Pairs) -> Dataset[Any]:
    examples = [Query(x, pairs) for x in pairs.queries] if isinstance(pairs, Collection) else pairs
    return Dataset(Settings(task="embedding"), examples)


def training_keys(pairs: Pairs) -> Iterator[Key]:
    """Yields what a model for search has seen: each pair, and each of its texts alone."""
    is_collection = isinstance(pairs, Collection)
    rows = pairs.text_rows() if is_collection else ((x.text, x.text_pair) for x in pairs)  # type: ignore[union-attr]
    for first, second, *_ in rows:
        yield from (key_of(first, second), key_of(first, None), key_of(second, None))


def _read(source: Source, options: TableOptions, settings: Settings) -> Sequence[Any]:
    return dataset_of(read_pairs(source, options)).examples


@first_look()
def _has_labels(source: Source, options: TableOptions, settings: Settings) -> bool:
    """Any table of pairs says which texts go together."""
    try:
        return bool(read_pairs(source, options))
    except InputError:
        return False


def collection_of(queries: Sequence[Query]) -> Collection:
    return queries[0].collection.of_queries(query.id for query in queries)


def search_of(embedder: Predictor, queries: Sequence[Query]) -> retrieval.Search:
    return retrieval.Search(collection_of(queries), retrieval.Vectors(embedder))


def _trained_widths(embedder: Predictor) -> list[int]:
    """Returns the --nested_dims of the run that made a model folder."""
    path = embedder.source and files.join(embedder.source, "run.json")
    record = read_json(path) if path and files.exists(path) else {}
    return record.get("identity", {}).get("--nested_dims", [])


def answers_of(
    rankings: Iterable[Iterable[str]], methods: SearchMethods | None = None
) -> list[Found]:
    return [Found(list(ranking), methods) for ranking in rankings]


def _search(embedder: Predictor, queries: Sequence[Query]) -> list[Found]:
    methods = SearchMethods(search_of(embedder, queries), _trained_widths(embedder))
    return answers_of(methods.of_embedder, methods)


def with_and_without_reranker(
    embedder: Predictor, model: Predictor, queries: Sequence[Query], depth: int
) -> tuple[list[Found], list[Found]]:
    search = search_of(embedder, queries)
    reranker = Reranker(model, search, depth)
    methods = SearchMethods(search, _trained_widths(embedder), reranker)
    first = methods.of_embedder
    return answers_of(reranker.rerank(first), methods), answers_of(first)


def _score_rankings(
    settings: Settings, queries: Sequence[Query], answers: Sequence[Found]
) -> EvaluationResults:
    results = retrieval.score_rankings(
        collection_of(queries), (answer.ranking for answer in answers)
    )
    return dataclasses.replace(results, methods=answers[0].methods)


def compare_at_widths(
    embedder: Predictor, pairs: Sequence[Example], widths: Sequence[int | None]
) -> Iterator[list[Result]]:
    """Yields how alike the two texts of each pair are, with vectors truncated to each width."""
    first = embedder.embed([pair.text for pair in pairs])
    second = embedder.embed([pair.text_pair for pair in pairs])
    for width in widths:
        vectors = first[:, :width], second[:, :width]
        alike = retrieval.paired_similarities(embedder.settings.similarity, *vectors)
        yield [{"score": score} for score in alike.tolist()]


def _score_similarities(
    settings: Settings, pairs: Sequence[Example], results: Sequence[Result]
) -> EvaluationResults:
    """Only the order of an embedder's similarities counts, as they are on a scale of their own."""
    scored = classification.regression(pairs, results)
    ranks = stats.rankdata([[pair.label for pair in pairs], scored.answers], axis=1)
    gaps = abs(ranks[0] - ranks[1]) / len(pairs)
    return dataclasses.replace(
        scored,
        metrics={name: scored.metrics[name] for name in ("eval_spearman", "eval_pearson")},
        other_metrics={},
        example_scores=1 - gaps,
        label_issue_scores=classification.outliers(gaps),
    )


def _mean_cosine(first: Sequence[Result], second: Sequence[Result]) -> float:
    vectors = (np.array([x["embedding"] for x in results]) for results in (first, second))
    return float(np.mean(retrieval.paired_similarities("cosine", *vectors)))


class _Teacher(Teacher):
    """The student's vectors lie in the teacher's space, so it can search the teacher's index."""

    loss = distillation.squared_error

    def read(self, source: Source, options: TableOptions) -> tuple[list[Example], None]:
        """Each text of a row is one to learn from: a query, its document, and any negatives."""
        texts = iter_all_texts(source, options)
        return [Example(text, None, None, None, 0) for text in dict.fromkeys(texts)], None

    def student(self, encoder: Checkpoint) -> Checkpoint:
        """It trains with no prompt, as the texts have been given theirs."""
        old, hidden_size = self.settings, encoder.config.hidden_size
        settings = Settings(task=old.task, long_text=old.long_text, similarity=old.similarity)
        settings = settings.replace(normalize=old.normalize and not old.truncate_dim)
        if (width := self.model.embed([""], prompt="").shape[1]) == hidden_size:
            return encoder.replace(settings=settings)
        weight = np.random.default_rng(0).normal(0, 0.02, (width, hidden_size)).astype(np.float32)
        dense = {"dense.0.weight": weight, "dense.0.bias": np.zeros(width, np.float32)}
        settings = settings.replace(dense=(DenseLayer(width, "linear", False),))
        return encoder.replace(settings=settings, tensors={**encoder.tensors, **dense})

    def rephrased(self, rows: list[Example]) -> list[Example]:
        """Each text gets one of the teacher's prompts, in turn, and its name as the `id`."""
        names = [self.settings.prompt or "", *(self.settings.prompts or {})]
        turns = zip(rows, names * len(rows), strict=False)
        return [
            Example(prompt_text(self.settings, x) + row.text, None, None, x, 0) for row, x in turns
        ]

    def ask(self, rows: Sequence[Example]) -> Batch:
        vectors: dict[int, np.ndarray] = {}
        for name in {row.id for row in rows}:
            indices = [index for index, row in enumerate(rows) if row.id == name]
            texts = [rows[i].text.removeprefix(prompt_text(self.settings, name)) for i in indices]
            vectors.update(zip(indices, self.model.embed(texts, prompt=name), strict=True))
        return {"targets": np.array([vectors[index] for index in range(len(rows))], np.float16)}

    def finished(self, student: Checkpoint) -> Checkpoint:
        prompts = {"prompts": self.settings.prompts, "prompt": self.settings.prompt}
        return student.replace(settings=student.settings.replace(**prompts))


_REPORT = ReportSpec(
    pipeline_tag="sentence-similarity", purpose="gives a text a vector", arguments='["A text."]'
)
RETRIEVAL = TaskSpec[Any](
    name="retrieval",
    pipeline=EmbeddingPipeline,
    describes=lambda _, examples: not examples or isinstance(examples[0], Query),
    read=_read,
    has_labels=_has_labels,
    as_row=lambda query: retrieval.query_row(query.collection, query.id),
    other_inputs=lambda queries: queries[0].collection.documents.values(),
    answer=_search,
    unused_options=("prompt",),
    score=_score_rankings,
    report=dataclasses.replace(
        _REPORT, row_noun="query", label_caption="Best document", sections=("worst",)
    ),
    decision=lambda result: None,
    agreement=_mean_cosine,
    agreement_name="mean cosine",
    teacher=_Teacher,
)
SIMILARITY = dataclasses.replace(
    RETRIEVAL,
    name="similarity",
    describes=lambda _, examples: bool(examples) and isinstance(examples[0], Example),
    as_row=lambda pair: pair,
    other_inputs=lambda pairs: (pair.text_pair for pair in pairs),
    answer=lambda embedder, pairs: next(compare_at_widths(embedder, pairs, [None])),
    score=_score_similarities,
    unused_options=(),
    report=dataclasses.replace(
        _REPORT, row_noun="pair", sections=("scatter", "worst"), answers_share_scale=False
    ),
)
RECORDS = (RETRIEVAL, SIMILARITY)
