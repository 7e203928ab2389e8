"""Text embeddings have two tasks: retrieval (semantic search), and semantic similarity."""

import dataclasses
from collections.abc import Iterator, Sequence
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
from keras_bert.evaluation import classification, intervals, retrieval
from keras_bert.evaluation.report_spec import ReportSpec
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.io.progress import progress_bar
from keras_bert.io.quiet import first_look
from keras_bert.pipelines.embedding import EmbeddingPipeline, prompt_text
from keras_bert.pipelines.predictor import Predictor, Result
from keras_bert.task_specs.spec import Dataset, TaskSpec, Teacher
from keras_bert.training.objectives import distillation

_RERANKED_AT_ONCE = 2048

Ranking = Sequence[str]  # The ids of documents, best first.


class Query(NamedTuple):
    id: str
    collection: Collection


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


def _query_row(query: Query) -> Example:
    """A query's label is its most relevant document."""
    collection, grades = query.collection, query.collection.grades[query.id]
    best = collection.documents.get(max(grades, key=grades.__getitem__), "")
    return Example(collection.queries[query.id], None, best, query.id, 0)


def search(
    embedder: Predictor | None, queries: Sequence[Query], depth: int = retrieval.DEPTH
) -> list[Ranking]:
    """With no embedder, it searches by TF-IDF."""
    return next(search_at_widths(embedder, queries, [None], depth))


def search_at_widths(
    embedder: Predictor | None,
    queries: Sequence[Query],
    widths: Sequence[int | None],
    depth: int = retrieval.DEPTH,
) -> Iterator[list[Ranking]]:
    """Embeds the texts once, and searches with the vectors truncated to each width."""
    index = retrieval.Search(queries[0].collection.of_queries(x.id for x in queries), embedder)
    return (list(index.rankings(depth, width).values()) for width in widths)


def rerank(
    reranker: Predictor, queries: Sequence[Query], rankings: Sequence[Ranking], depth: int
) -> list[Ranking]:
    """Orders the first `depth` documents by the reranker's scores. Ties keep their order."""
    pairs = [
        (collection.queries[id], collection.documents[document])
        for (id, collection), ranking in zip(queries, rankings, strict=True)
        for document in ranking[:depth]
    ]
    results = []
    with progress_bar("Reranking", len(pairs)) as advance:
        for start in range(0, len(pairs), _RERANKED_AT_ONCE):
            firsts, seconds = zip(*pairs[start : start + _RERANKED_AT_ONCE], strict=True)
            results += reranker.predict(list(firsts), list(seconds))
            advance(len(firsts))
    scores = (result["score"] for result in results)

    def reordered(ranking: Ranking) -> Ranking:
        score_of = {document: next(scores) for document in ranking[:depth]}
        return [*sorted(score_of, key=lambda document: -score_of[document]), *ranking[depth:]]

    return list(map(reordered, rankings))


def _score_rankings(
    settings: Settings, queries: Sequence[Query], rankings: Sequence[Ranking]
) -> EvaluationResults:
    """A query's answer is the first document that was found."""
    collection, pairs = queries[0].collection, zip(queries, rankings, strict=True)
    each = [retrieval.query_metrics(ranking, collection.grades[x.id]) for x, ranking in pairs]
    scores = {name: np.array([one[name] for one in each]) for name in each[0]}
    return EvaluationResults(
        rows=list(map(_query_row, queries)),
        answers=[collection.documents[ranking[0]] if ranking else "" for ranking in rankings],
        metrics={name: intervals.mean(values) for name, values in scores.items()},
        example_scores=scores["eval_ndcg_at_10"],
        label_issue_scores=np.zeros(len(queries)),
    )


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
    as_row=_query_row,
    answer=search,
    unused_options=("prompt",),
    score=_score_rankings,
    report=dataclasses.replace(
        _REPORT, row_noun="query", label_caption="Best document", sections=("worst",)
    ),
    decision=lambda result: None,
    agreement=_mean_cosine,
    teacher=_Teacher,
)
SIMILARITY = dataclasses.replace(
    RETRIEVAL,
    name="similarity",
    describes=lambda _, examples: bool(examples) and isinstance(examples[0], Example),
    as_row=lambda pair: pair,
    answer=lambda embedder, pairs: next(compare_at_widths(embedder, pairs, [None])),
    score=_score_similarities,
    unused_options=(),
    report=dataclasses.replace(
        _REPORT, row_noun="pair", sections=("scatter", "worst"), answers_share_scale=False
    ),
)
RECORDS = (RETRIEVAL, SIMILARITY)
