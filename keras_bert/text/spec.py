"""The record of all that decides a text's ids, which readers fill and writers store."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Self

import numpy as np
from absl import logging

from keras_bert.errors import InputError
from keras_bert.text.subwords import Bpe, ByteLevelBpe, SubwordModel
from keras_bert.text.template import MARKER, Matching, SpecialTokens, Template
from keras_bert.text.wordpiece import CONTINUATION, normalization

# A vocabulary that suits its text leaves far fewer tokens unknown than this.
HIGH_UNKNOWN_SHARE = 0.05

# Uncased vocabularies hold a stray capital or two. In cased ones a fifth of the tokens or more do.
_CASED_SHARE = 0.01


def _needs_format_3(model: SubwordModel) -> bool:
    """`lite/` of format 2 finds wrong offsets with byte fallback, or a replaced string."""
    replaces_strings = any("String" in step.get("pattern", ()) for step in model.normalizers)
    return replaces_strings or (not isinstance(model, ByteLevelBpe) and model.byte_fallback)


@dataclasses.dataclass(frozen=True)
class TokenizerSpec:
    """Everything that decides a text's ids.

    Attributes:
        tokens: each token at the index that is its id, added tokens included.
        lowercase: whether texts are lower-cased.
        strip_accents: whether texts are decomposed and lose their accents.
        split_chinese: whether each Chinese character is a word.
        added_tokens: tokens that are found in a text before it is split into words.
        special_tokens: the spelling of [PAD], [UNK], [CLS], [SEP] and [MASK].
        template: where those go around the texts of a sequence.
        matching: how added tokens are found, for those that aren't found as plain words are.
        subwords: the BPE or Unigram model, or `None` for WordPiece. Such a model's own normalizers
            decide `lowercase` and `strip_accents`, and it ignores `split_chinese`.
        max_length: the longest sequence that the tokenizer was saved for, if its files say.
        source: where the tokens came from, for messages.
    """

    tokens: tuple[str, ...] = dataclasses.field(repr=False)
    lowercase: bool
    strip_accents: bool
    split_chinese: bool = True
    added_tokens: tuple[str, ...] = dataclasses.field(default=(), repr=False)
    special_tokens: SpecialTokens = dataclasses.field(default=SpecialTokens(), repr=False)
    template: Template = dataclasses.field(default=Template(), repr=False)
    matching: Mapping[str, Matching] = dataclasses.field(
        default_factory=dict, repr=False, hash=False
    )
    subwords: SubwordModel | None = None
    max_length: int | None = dataclasses.field(default=None, compare=False)
    source: str = dataclasses.field(default="The vocabulary", compare=False)

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """Each token's id. Of two equal tokens the later counts, as in Google's code."""
        return {token: index for index, token in enumerate(self.tokens)}

    def _special_id(self, token: str) -> int:
        if token not in self.ids:
            fix = f"Use a BERT vocabulary with one token a line, or add {token} as its last line."
            fix = "Choose a model that has one." if self.subwords else fix
            raise InputError(f"{self.source} has no {token} token. {fix}")
        return self.ids[token]

    @property
    def pad_id(self) -> int:
        return self._special_id(self.special_tokens.pad)

    @property
    def unk_id(self) -> int:
        """BPE needs no [UNK]. If it has none, this is [PAD], which no text gives."""
        if isinstance(self.subwords, Bpe) and self.special_tokens.unk not in self.ids:
            return self.pad_id
        return self._special_id(self.special_tokens.unk)

    @property
    def cls_id(self) -> int:
        return self._special_id(self.special_tokens.cls)

    @property
    def sep_id(self) -> int:
        return self._special_id(self.special_tokens.sep)

    @property
    def mask_id(self) -> int:
        return self._special_id(self.special_tokens.mask)

    @property
    def template_ids(self) -> tuple[int, int, int]:
        """The ids that a template's flat list starts with."""
        return self.pad_id, self.cls_id, self.sep_id

    @property
    def special_ids(self) -> tuple[int, ...]:
        """The ids of the special tokens that the vocabulary has, and of its markers."""
        markers = [token for token in self.added_tokens if self.matching_of(token).special]
        return tuple(self.ids[t] for t in (*self.special_tokens, *markers) if t in self.ids)

    def matching_of(self, token: str) -> Matching:
        """Returns how an added or special token is found in a text."""
        return self.matching.get(token, MARKER if token in self.special_tokens else Matching())

    @functools.cached_property
    def token_bytes(self) -> tuple[bytes, ...]:
        """What each token adds to a decoded text, with the space before it if it follows one."""
        if self.subwords is None:
            pieces = (
                t.removeprefix(CONTINUATION) if t.startswith(CONTINUATION) else f" {t}"
                for t in self.tokens
            )
            return tuple(piece.encode() for piece in pieces)
        whole = {
            token: (" " * self.matching_of(token).lstrip + token).encode()
            for token in (*self.special_tokens, *self.added_tokens)
        }
        return tuple(whole.get(token) or self.subwords.decode(token) for token in self.tokens)

    @functools.cached_property
    def readable_tokens(self) -> tuple[str, ...]:
        """Each token as results show it: "##ly" stays, and "ĠcafÃ©" or "▁café" is "café"."""
        if self.subwords is None:
            return self.tokens
        return tuple(text.decode(errors="replace").removeprefix(" ") for text in self.token_bytes)

    @functools.cached_property
    def continues_word(self) -> np.ndarray:
        """For each id, whether its piece continues the word before it.

        Without WordPiece's "##", that is a piece which starts with no space, punctuation or Chinese
        character. A text's first piece may be one too.
        """
        if self.subwords is None:
            return np.array([token.startswith(CONTINUATION) for token in self.tokens])
        spaced = normalization.normalizer(False, False, True)
        firsts = (text.decode(errors="replace")[:1] or " " for text in self.token_bytes)
        continues = np.array([not spaced[ord(first)].startswith(" ") for first in firsts])
        continues[[self.ids[token] for token in self.added_tokens]] = False
        return continues

    @property
    def format_version(self) -> int:
        """The first version of our stored formats whose readers all handle this tokenizer."""
        if self.subwords and _needs_format_3(self.subwords):
            return 3
        return 2 if self.subwords or self.matching or self.template != Template() else 1

    @property
    def normalizer(self) -> normalization.Normalizer:
        return normalization.normalizer(self.lowercase, self.strip_accents, self.split_chinese)

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest that two vocabularies share only if they give the same ids."""
        settings = [self.lowercase, self.strip_accents, self.split_chinese]
        content: list[object] = [self.tokens, self.added_tokens, self.special_tokens, settings]
        if self.format_version > 1:  # Shards and stopped runs hold the digests of version 1.
            content += [dataclasses.astuple(self.template), sorted(self.matching.items())]
        if self.subwords:
            fields = vars(self.subwords).items()
            content.append(dict(field for field in fields if field != ("byte_fallback", False)))
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def looks_cased(self) -> bool:
        skipped = {*self.special_tokens, *self.added_tokens}
        words = [token for token in self.tokens if token not in skipped and token[:1] not in "[<"]
        # Counted among tokens that have a case, so that Korean or Chinese ones don't dilute it.
        with_case = [word for word in words if word.lower() != word.upper()]
        return sum(word != word.lower() for word in with_case) > _CASED_SHARE * len(with_case)

    def with_casing(self, lowercase: bool | None, strip_accents: bool | None = None) -> Self:
        """Returns a copy. For `None`, casing follows the tokens, and accents follow the casing."""
        if self.subwords:
            return self._with_subword_casing(self.subwords, lowercase, strip_accents)
        if lowercase is None:
            lowercase = not self.looks_cased()
            logging.info(
                "%s looks %s, so texts are %s. Set --do_lower_case to choose.",
                self.source,
                *(("uncased", "lower-cased") if lowercase else ("cased", "not lower-cased")),
            )
        elif lowercase and self.looks_cased():
            logging.warning(
                "%s is cased, but texts are lower-cased, so its tokens with capitals go unused. "
                "A cased model needs --do_lower_case=false.",
                self.source,
            )
        strip_accents = lowercase if strip_accents is None else strip_accents
        return dataclasses.replace(self, lowercase=lowercase, strip_accents=strip_accents)

    def _with_subword_casing(
        self, model: SubwordModel, lowercase: bool | None, strip_accents: bool | None
    ) -> Self:
        """BPE and Unigram have their casing in their normalizers, which a user can only add to."""
        kinds = {step["type"] for step in model.normalizers}
        if lowercase and "Lowercase" not in kinds and not self.looks_cased():
            # An uncased vocabulary may leave it to the user, as KerasHub's ALBERT does.
            steps = ({"type": "Lowercase"}, *model.normalizers)
            lowered = dataclasses.replace(
                self, subwords=dataclasses.replace(model, normalizers=steps)
            )
            return lowered.with_casing(lowercase, strip_accents)
        lowers, strips = "Lowercase" in kinds, "StripAccents" in kinds
        if lowercase not in (None, lowers) or strip_accents not in (None, strips):
            raise InputError(
                f"{self.source} says itself how texts are normalised: it "
                f"{'lower-cases them' if lowers else 'keeps their case'} and "
                f"{'strips' if strips else 'keeps'} their accents. Leave out --do_lower_case, "
                "`lowercase` and `strip_accents`."
            )
        return dataclasses.replace(self, lowercase=lowers, strip_accents=strips)

    def warn_of_unknowns(self, share: float) -> None:
        """Warns if the share of a data set's tokens that are [UNK] is high."""
        if share > HIGH_UNKNOWN_SHARE:
            logging.warning(
                "%.0f%% of the tokens are [UNK]. %s may be for another language or casing: check "
                "--do_lower_case, or choose a model for this language.",
                100 * share,
                self.source,
            )
