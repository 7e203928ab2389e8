"""Queries, the documents to search, and which of them answer which."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Self


def as_printed(text: str) -> str:
    """Is equal for the copies of a text, which may differ in spacing and in composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


@dataclasses.dataclass(frozen=True)
class Collection:
    """Texts are listed by their ids. In a table, a text is its own id."""

    source: str  # For messages.
    queries: Mapping[str, str]
    documents: Mapping[str, str]
    grades: Mapping[str, Mapping[str, float]]  # Of each query's relevant documents; above 0.
    rows: list[tuple[str, ...]]  # To learn from: a query, a relevant document, then any negatives.
    mined: Mapping[str, list[str]] = dataclasses.field(default_factory=dict)  # More negatives.

    def __len__(self) -> int:
        return len(self.queries)

    def with_documents(self, texts: Iterable[str]) -> Self:
        known = set(map(as_printed, self.documents.values()))
        new = {as_printed(text): text for text in texts if text.strip()}
        more = {text: text for printed, text in new.items() if printed not in known}
        return dataclasses.replace(self, documents=more | dict(self.documents))

    def of_queries(self, ids: Iterable[str]) -> Self:
        """Keeps some of the queries, and all of the documents."""
        queries = {x: self.queries[x] for x in ids}
        rows = [row for row in self.rows if row[0] in queries]
        grades = {x: self.grades[x] for x in queries}
        return dataclasses.replace(self, queries=queries, grades=grades, rows=rows)

    def holds_itself(self, query: str) -> bool:
        """Whether the document with a query's id is that query, maybe after a title.

        Some sets, such as ArguAna, have their queries in the corpus. Others only number both alike.
        """
        is_same = self.documents.get(query, "").rstrip().endswith(self.queries[query].strip())
        return is_same and query not in self.grades[query]

    def text_rows(self) -> list[tuple[str, ...]]:
        """Returns each row's texts, with its query's mined negatives last."""
        return [
            (self.queries[query], *(self.documents[x] for x in (*ids, *self.mined.get(query, ()))))
            for query, *ids in self.rows
        ]

    def answers(self) -> dict[str, set[str]]:
        """Returns the texts that are no negative for a query's text: itself and its positives."""
        answers = {text: {text} for text in self.queries.values()}
        for query, positive, *_ in self.rows:
            answers[self.queries[query]].add(self.documents[positive])
        return answers
