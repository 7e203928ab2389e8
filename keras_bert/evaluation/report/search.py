"""What a retrieval report says of the ways to search, and of smaller vectors."""

from keras_bert.evaluation.report import wording
from keras_bert.evaluation.report.comparison import SIGNIFICANT
from keras_bert.evaluation.report.markup import Html, Section, folded, table, tag
from keras_bert.evaluation.report.wording import Figures, counted

_LISTED_MISSES = 100  # Of each method. The figures have them all.
_METHODS = {
    "bm25": "BM25",
    "embedder": "the embedder",
    "passages": "the embedder by best passage",
    "hybrid": "BM25 fused with the embedder",
    "hybrid_passages": "BM25 fused with best passages",
    "embedder_reranked": "the embedder with the reranker",
    "hybrid_reranked": "BM25 fused with the embedder, then reranked",
    "hybrid_passages_reranked": "BM25 fused with best passages, then reranked",
}


def _scored(search: Figures, name: str) -> str:
    return f"{_METHODS[name]} ({wording.number(search['methods'][name]['score'])})"


def advice(search: Figures) -> str:
    """Names the best method, and the simplest that this test can't tell from it."""
    best, methods = search["best"], search["methods"]
    if not methods[best]["score"]:
        return "No method finds a relevant document among its first ten. Check the judgements."
    text = f"Deploy {_scored(search, best)}, which scores highest."
    close = next(x for x in methods if x == best or methods[x]["p_value_to_best"] >= SIGNIFICANT)
    if close != best:
        return f"{text} Its lead over {_scored(search, close)}, which is simpler, could be chance."
    return text + " Its lead over every simpler method is more than chance." * (best != "bm25")


def long_documents(search: Figures) -> str:
    return (
        f"{search['long_documents']:,} of {counted(search['documents'], 'document')} exceed the "
        f"embedder's {search['max_length']:,} tokens. By best passage, its nDCG@10 is "
        f"{wording.number(search['methods']['passages']['score'])}, against "
        f"{wording.number(search['methods']['embedder']['score'])} with one vector for each."
    )


def smaller_vectors(search: Figures) -> str:
    text = f"The embedder's nDCG@10 of {_when_smaller(search['vectors'])}."
    if sizes := search.get("passage_vectors"):
        text += f" By best passage, {_when_smaller(sizes)}."
    return text


def _when_smaller(sizes: list[Figures]) -> str:
    whole, *others = sizes
    listed = ", ".join(
        f"{wording.number(x['score'])} as {x['type']}"
        + f" of {x['width']} dimensions" * (x["width"] != whole["width"])
        for x in others
        if x["width"] == whole["width"] or x["type"] == "float32"
    )
    return f"{wording.number(whole['score'])} becomes {listed}"


def _cells(test: Figures, is_reference: bool) -> list[str]:
    """A score, its interval, and its gap to the one that it was tested against."""
    gap = f"{-test['difference'] + 0:+.3f}" + ", could be chance" * (test["p_value"] >= SIGNIFICANT)
    interval = " to ".join(map(wording.number, test["interval"]))
    return [wording.number(test["score"]), interval, "" if is_reference else gap]


def _title(name: str) -> str:
    return _METHODS[name][0].upper() + _METHODS[name][1:]


def _misses(name: str, misses: list[Figures]) -> Html:
    rows = [
        tag(
            "div.row",
            tag("p", row["text"], dir="auto"),
            tag("p.facts", tag("span", "Best document: ", tag("bdi", row["label"]))),
            tag("p.facts", tag("span", "Found first: ", tag("bdi", row["answer"] or "nothing"))),
        )
        for row in misses[:_LISTED_MISSES]
    ]
    summary = tag("summary", tag("span", f"{_title(name)} misses {counted(len(misses), 'query')}"))
    return tag("details.item", summary, folded(rows, 5, len(misses)))


def methods(figures: Figures) -> Section | None:
    if not (search := figures.get("search")):
        return None
    rows = [[_title(k), *_cells(x, k == search["own"])] for k, x in search["methods"].items()]
    explanation = (
        "BM25 is a keyword search, and needs no model. Fusion, or hybrid search, adds its scores "
        f"to the embedder's. Each gap is to {_METHODS[search['own']]}. A method misses a "
        "query if its first ten results have no relevant document."
    )
    content = (
        tag("p.finding", advice(search)),
        tag("p", explanation),
        tag("div.tests", table(("", "nDCG@10", "95% interval", "Gap"), rows)),
        [_misses(name, x["misses"]) for name, x in search["methods"].items() if x["misses"]],
    )
    return Section("Search methods", "Which search should you deploy?", content)


def vectors(figures: Figures) -> Section | None:
    if not (search := figures.get("search")):
        return None
    rows = [
        [f"{x['width']} × {x['type']}{unit}", f"{x['bytes']:,}", *_cells(x, not place)]
        for key, unit in (("vectors", ""), ("passage_vectors", ", for each passage"))
        for place, x in enumerate(search.get(key, ()))
    ]
    explanation = (
        "Smaller vectors make a smaller index. Here the embedder searches alone, with one vector "
        "for each document unless a row says otherwise, and queries have the same type of vector."
    )
    header = "Vector", "Bytes", "nDCG@10", "95% interval", "Gap"
    content = tag("p", explanation), tag("div.tests", table(header, rows))
    return Section("Vector sizes", "What do smaller vectors cost?", content)
