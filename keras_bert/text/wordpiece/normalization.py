"""BERT's normalizer, as a table of what each character becomes. It needs no TensorFlow."""

import functools

from keras_bert.text import unicode
from keras_bert.text.unicode import CHINESE, DROPPED, codes


def _within(code: int, spans: tuple[range, ...]) -> bool:
    return any(code in span for span in spans)


class Normalizer(dict[int, str]):
    """A table for `str.translate` after which a text's words are what lies between spaces.

    >>> "Está,ok".translate(Normalizer(lowercase=True, strip_accents=True, split_chinese=True))
    'esta , ok'

    As each character is mapped alone, a capital sigma becomes "σ" at the end of a word too, as it
    does in `tokenizers`. For the same reason the few combining marks that outlast stripping keep
    their order, where NFD would sort them; that shows only in a vocabulary that holds two of them.

    Attributes:
        changes: the characters that don't stay as they are, but for the large classes `DROPPED`
            and `CHINESE`.
    """

    def __init__(self, lowercase: bool, strip_accents: bool, split_chinese: bool) -> None:
        self._split_chinese = split_chinese
        steps: list[dict[int, str]] = []
        if strip_accents:
            steps.append(unicode.decompositions())
            steps.append(dict.fromkeys(codes(unicode.ACCENTS), ""))
        if lowercase:
            steps.append(unicode.lowercase())
        steps.append({code: f" {chr(code)} " for code in codes(unicode.PUNCTUATION)})
        steps.append(dict.fromkeys(codes(unicode.BERT_SPACES), " "))

        self.changes: dict[int, str] = {}
        for step in steps:
            changed = {code: text for code, text in step.items() if text != chr(code)}
            self.changes = changed | {
                c: text.translate(changed) for c, text in self.changes.items()
            }
        if split_chinese:
            self.changes |= {
                code: f" {self.changes[code]} " for code in self.changes.keys() & codes(CHINESE)
            }
        super().__init__(self.changes)

    def __missing__(self, code: int) -> str:
        if _within(code, DROPPED):
            return ""
        alone = self._split_chinese and _within(code, CHINESE)
        return self.setdefault(code, f" {chr(code)} " if alone else chr(code))

    def words(self, text: str) -> list[str]:
        return text.translate(self).split()


normalizer = functools.cache(Normalizer)
