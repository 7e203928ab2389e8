"""An embedder's prompts: the words that it was trained to read before a text, by name."""

from collections.abc import Mapping

from .errors import InputError

# Every model takes these two names, which stand for the first of these prompts that it has.
_ROLES = {
    "query": ("query", "search_query"),
    "document": ("document", "passage", "corpus", "search_document"),
}


def text_of(prompts: Mapping[str, str] | None, name: str | None) -> str:
    """Returns the words of a prompt or a role; none for no name, or a role that has no prompt.

    >>> text_of({"passage": "passage: "}, "document"), text_of({"passage": "passage: "}, "query")
    ('passage: ', '')
    """
    prompts = prompts or {}
    if name and name not in prompts and name not in _ROLES:
        raise InputError(
            f"The model has no prompt named {name!r}. Choose one of "
            f"{', '.join({**prompts, **_ROLES})}, or put your own words before each text."
        )
    return next(filter(None, map(prompts.get, _ROLES.get(name, (name,)))), "") if name else ""


def left_out(prompts: Mapping[str, str] | None, name: str | None) -> list[str]:
    """Returns the model's prompts if none is named, or only a role, and neither role finds one.

    >>> left_out({"ask": "Q: "}, "query"), left_out({"query": "Q: "}, "document")
    (['ask'], [])
    """
    is_unchosen = name is None or (name in _ROLES and not any(text_of(prompts, x) for x in _ROLES))
    return [x for x, words in (prompts or {}).items() if words and is_unchosen]
