"""The special tokens, and where they go around one text or two (the paper's section 3)."""

import dataclasses
from types import ModuleType
from typing import Any, NamedTuple


class SpecialTokens(NamedTuple):
    """How a vocabulary spells the five special tokens. Typed in a text, they are ordinary text."""

    pad: str = "[PAD]"
    unk: str = "[UNK]"
    cls: str = "[CLS]"
    sep: str = "[SEP]"
    mask: str = "[MASK]"


class Matching(NamedTuple):
    """How an added token is found in a text. The names are those of `tokenizers`."""

    normalized: bool = True  # Looked for after normalisation, or else in the text as typed.
    special: bool = False  # An added special token, such as "[E1]". It is never masked.
    lstrip: bool = False  # Whether the match includes the spaces before the token.
    rstrip: bool = False
    single_word: bool = False  # Whether it must not touch a letter, a digit or "_".


# How `transformers` matches an added special token, or marker, by default.
MARKER = Matching(normalized=False, special=True)


Array = Any  # Of NumPy or of TensorFlow.

# Sequences are read out of one flat list of ids: these three, then the texts' own.
PAD, CLS, SEP, FIRST_TOKEN = range(4)


class TextSlices(NamedTuple):
    """Where each text of a batch lies among all texts' ids. Both are [batch, 1]."""

    starts: Array
    lengths: Array


@dataclasses.dataclass(frozen=True)
class Template:
    """The default is BERT's.

        tokens       [CLS] a a [SEP] b [SEP] [PAD]
        segment ids    0   0 0   0   1   1     0

    >>> Template().length(2, 1), Template().start_after(2), Template().room(128, texts=2)
    (6, 4, 125)
    """

    separators: int = 1  # Between two texts.
    second_segment_id: int = 1

    def room(self, max_length: Array, texts: int = 1) -> Array:
        """Returns how many of a sequence's tokens are left for one text, or for two."""
        return max_length - 2 - (texts - 1) * self.separators

    def start_after(self, first_length: Array | None = None) -> Array:
        """Returns the position at which a text starts: the first one, or the one after it."""
        return 1 if first_length is None else 1 + first_length + self.separators

    def length(self, *lengths: Array) -> Array:
        """Returns the length of the sequence that holds texts of these lengths."""
        return sum(lengths) - self.room(0, len(lengths))

    def arrange(
        self, library: ModuleType, positions: Array, *texts: TextSlices
    ) -> dict[str, Array]:
        """Returns the model's inputs, with each token as its place in the flat list.

        `library` is NumPy or TensorFlow, and `positions` is [1, length], counting from 0.
        """
        is_real = positions < self.length(*(text.lengths for text in texts))
        places = library.where(is_real, library.where(positions > 0, SEP, CLS), PAD)
        starts = self.start_after(), self.start_after(texts[0].lengths)
        for text, start in zip(texts, starts, strict=False):
            is_text = (positions >= start) & (positions < start + text.lengths)
            places = library.where(is_text, FIRST_TOKEN + text.starts + positions - start, places)
        return {
            "token_ids": places,
            "segment_ids": library.where(
                is_real & (positions >= starts[1]), self.second_segment_id, 0
            ),
            "padding_mask": library.where(is_real, 1, 0),
        }
