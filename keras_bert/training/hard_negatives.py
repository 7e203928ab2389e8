"""Mines the documents that a search wrongly finds for a query, to train on as its negatives."""

import functools
import itertools

from absl import logging

from keras_bert.evaluation.keywords import terms
from keras_bert.evaluation.retrieval import DEPTH, Search

# A search that puts a positive among so many results understands the query. What it puts higher
# still is too often an answer that nobody judged (Moreira et al. 2024).
_TRUSTED_RANKS = 10
# A document with this share of a positive's words and word pairs is a copy of it, or quotes it.
_COPIED_SHARE = 0.8


@functools.lru_cache(4096)
def _shingles(text: str) -> frozenset[object]:
    words = terms(text)
    return frozenset([*words, *itertools.pairwise(words)])


def _repeats(document: str, positive: str) -> bool:
    wanted = _shingles(positive)
    return len(wanted & _shingles(document)) >= _COPIED_SHARE * len(wanted) > 0


def mine(search: Search, count: int) -> dict[str, list[str]]:
    """Returns each query's best documents, but for its positives and likely false negatives."""
    collection, documents = search.collection, search.collection.documents
    logging.info("Mining negatives among %d documents.", len(documents))
    if search.long_documents:
        message = "%d documents are too long for the embedder, so mining goes by the best passage."
        logging.warning(message, search.long_documents)
    negatives, known, skipped = dict[str, list[str]](), collection.answers(), 0
    found = search.candidates(count + DEPTH)
    for (query, text), hits in zip(collection.queries.items(), found, strict=True):
        ids = {documents[x]: x for x in hits}  # Equal texts are one candidate.
        positives, negatives[query] = known[text] - {text}, []
        first = next((rank for rank, x in enumerate(ids) if x in positives), len(ids))
        # Where the positive comes last of a few, there are no easier negatives to take.
        above = first if first < min(_TRUSTED_RANKS, len(ids) - count - len(positives) + 1) else 0
        for rank, document in enumerate(ids):
            if len(negatives[query]) == count:
                break
            if document in known[text]:
                continue
            if rank < above or any(_repeats(document, positive) for positive in positives):
                skipped += 1
            else:
                negatives[query].append(ids[document])
    if skipped:
        logging.info("%d results are likely false negatives, and are left out.", skipped)
    if short := sum(len(ids) < count for ids in negatives.values()):
        logging.warning("%d queries have fewer than %d documents to mine.", short, count)
    return negatives
