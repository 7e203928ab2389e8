"""Keyword search by BM25, the baseline that an embedder has to beat."""

import functools
import logging
import sys
import unicodedata
from collections.abc import Iterable
from types import ModuleType

import numpy as np
import regex
import Stemmer

# Scripts in which spaces don't separate words or, as in Korean, words from their endings.
_UNSPACED = "".join(
    rf"\p{{scx={script}}}"
    for script in ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
)
_LETTER = rf"[\w--[_\p{{Me}}{_UNSPACED}]]"
_RUNS = regex.compile(rf"(?V1)([[{_UNSPACED}]&&\w&&\P{{ASCII}}]+)|((?!\p{{M}}){_LETTER}+)")
# Soft hyphens, joiners, variation selectors and marks of direction. A zero-width space parts words.
_INVISIBLE = regex.compile(r"(?V1)[[\p{Cf}\p{Variation_Selector}]--\u200b]")
# NFKC would make letters and digits of these, and so join ™, ① or a footnote's mark to its word.
# Persian's half-space parts a stem from its affixes, as in Lucene.
_MARKS = regex.compile(r"\p{So}|\p{dt=circle}|(?<=\p{L}{3})[⁰¹²³⁴-⁹]+|(?<=\p{Arabic})\u200c")


@functools.cache
def _bm25s() -> ModuleType:
    """Importing `bm25s` starts JAX if it can, and JAX would then claim the GPU or TPU."""
    loaded = sys.modules.get("jax.lax")
    sys.modules["jax.lax"] = None  # type: ignore[assignment]
    try:
        import bm25s
    finally:
        del sys.modules["jax.lax"]
        sys.modules.update({"jax.lax": loaded} if loaded else {})
    logging.getLogger("bm25s").setLevel(logging.WARNING)
    return bm25s


def terms(text: str) -> list[str]:
    """Returns words by their English stems, and other scripts' characters alone and in pairs.

    >>> terms("Parties in 北京市")
    ['parti', 'in', '北', '京', '市', '北京', '京市']
    >>> terms("Ver\\xadtrag_2024")
    ['vertrag', '2024']
    >>> terms("Zorvex™ pump¹ №5 m²")
    ['zorvex', 'tm', 'pump', '1', 'no', '5', 'm2']
    >>> terms("⚠\\ufe0fFire ❤\\ufe0f 1\\ufe0f\\u20e3step ①exit don´t")
    ['fire', '1', 'step', '1', 'exit', 'don', 't']
    >>> terms("İzmir کتاب\\u200cها") == terms("izmir کتاب ها")
    True
    """
    words, text = [], _INVISIBLE.sub("", _MARKS.sub(r" \g<0> ", text))
    folded = unicodedata.normalize("NFKC", text).replace("İ", "i").casefold()
    for unspaced, word in _RUNS.findall(folded):
        words += [word] if word else [*unspaced, *map(str.__add__, unspaced, unspaced[1:])]
    return _stemmer().stemWords(words)


@functools.cache
def _stemmer() -> Stemmer.Stemmer:
    return Stemmer.Stemmer("english")


class KeywordIndex:
    """BM25 as Lucene and Elasticsearch compute it by default."""

    def __init__(self, documents: Iterable[str]) -> None:
        self._ids = {"": 0}  # Stands for a document with no words, which `bm25s` can't index.
        rows = [
            [self._ids.setdefault(term, len(self._ids)) for term in terms(document) or [""]]
            for document in documents
        ]
        self._index = _bm25s().BM25(k1=1.2, b=0.75, method="lucene")
        self._index.index((rows, self._ids), show_progress=False)

    def scores(self, query: str) -> np.ndarray:
        """Returns each document's score, which is 0 if it has none of the query's terms."""
        return self._index.get_scores_from_ids(
            [self._ids[x] for x in terms(query) if x in self._ids]
        )
