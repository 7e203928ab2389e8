"""A model's vocabulary, with its tokenizer's settings. It needs no TensorFlow."""

import dataclasses
import tempfile
from collections.abc import Iterable, Mapping
from typing import Self

from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.text.hugging_face import reading, writing
from keras_bert.text.spec import TokenizerSpec
from keras_bert.text.subwords import ByteFallbackBpe
from keras_bert.text.template import Matching
from keras_bert.text.wordpiece import MAX_WORD_CHARACTERS, normalization


class Vocabulary(TokenizerSpec):
    """A `TokenizerSpec` that can be read, written and extended with new words."""

    @classmethod
    def from_tokens(
        cls,
        tokens: Iterable[str],
        *,
        lowercase: bool | None = None,
        strip_accents: bool | None = None,
    ) -> Self:
        """Numbers `tokens` from 0. Casing follows the tokens, and accents follow the casing."""
        is_shuffled = isinstance(tokens, Mapping) and [*tokens.values()] != [*range(len(tokens))]
        if is_shuffled or isinstance(tokens, set | frozenset):
            raise InputError("The tokens are not in the order of their ids. Pass a list that is.")
        return cls(tuple(tokens), False, False).with_casing(lowercase, strip_accents)

    @classmethod
    def from_file(
        cls, path: files.Path, *, lowercase: bool | None = None, strip_accents: bool | None = None
    ) -> Self:
        """Reads a `vocab.txt`: a token a line."""
        tokens = reading.read_tokens(path)
        return cls(tokens, False, False, source=str(path)).with_casing(lowercase, strip_accents)

    @classmethod
    def from_folder(cls, folder: files.Path, *, lowercase: bool | None = None) -> Self:
        """Reads a model's folder. `lowercase` wins over its settings, and they over the tokens."""
        return reading.read_folder(cls, folder, lowercase)

    @classmethod
    def from_files(cls, stored: Mapping[str, bytes]) -> Self:
        """The inverse of `to_files`. Files that are not a tokenizer's are passed over."""
        with tempfile.TemporaryDirectory() as folder:
            files.write_all(folder, {name: stored[name] for name in stored.keys() & reading.NAMES})
            return dataclasses.replace(cls.from_folder(folder), source="The vocabulary")

    def with_words(self, words: Iterable[str]) -> Self:
        """Returns a copy in which each of `words` is one id. Existing ids don't move."""
        add = self._with_whole_words if self.subwords else self._with_wordpieces
        spaced = dict.fromkeys(" ".join(word.split()) for word in words)
        return add(list(spaced))

    def _with_wordpieces(self, words: list[str]) -> Self:
        """A plain word becomes a WordPiece token, so that adding "ase" leaves "database" alone.

        One that BERT would split, such as "covid-19", becomes an added token.
        """
        normalizer = self.normalizer
        tokens, added = list(self.tokens), list(self.added_tokens)
        known = {*tokens, *(token.translate(normalizer) for token in added)}
        for word in words:
            parts = normalizer.words(word)
            normalized = parts[0] if len(parts) == 1 else word.translate(normalizer)
            if not parts or normalized in known or word in self.special_tokens:
                continue
            if len(normalized) > MAX_WORD_CHARACTERS:
                raise InputError(
                    f"The word {word[:20]!r}... is over the limit of {MAX_WORD_CHARACTERS} "
                    "characters. Give one word or short phrase at a time."
                )
            known.add(normalized)
            if len(parts) == 1:
                tokens.append(normalized)
            else:
                added.append(word)
                if word not in self.ids:
                    tokens.append(word)
        return self._with_tokens(tokens, added)

    def _with_whole_words(self, words: list[str]) -> Self:
        """Under BPE or Unigram, each is an added token: a whole word, with the space before it."""
        known = {*self.special_tokens, *self.added_tokens, ""}
        pieces = set(self.token_bytes)
        normalizer = normalization.normalizer(self.lowercase, self.strip_accents, False)
        by_spelling: dict[str, str] = {}
        for word in (*known, *words):
            # Only case and accents are taken from BERT's normalizer, which also spaces punctuation.
            spelling = "".join(normalizer[ord(x)] if x.isalpha() else x for x in word)
            by_spelling.setdefault(spelling, word)
        new = [
            word
            for spelling, word in by_spelling.items()
            if word not in known and f" {spelling}".encode() not in pieces
        ]
        tokens = [*self.tokens, *(word for word in new if word not in self.ids)]
        # mmBERT's normalizer respells spaces, after which a token couldn't take the one before it.
        normalized = not isinstance(self.subwords, ByteFallbackBpe)
        matching = dict.fromkeys(new, Matching(normalized, lstrip=True, single_word=True))
        longer = self._with_tokens(tokens, [*self.added_tokens, *new])
        return dataclasses.replace(longer, matching={**self.matching, **matching})

    def _with_tokens(self, tokens: list[str], added: list[str]) -> Self:
        """Added tokens stand in the order of their ids, as they do when read from a file."""
        ids = {token: index for index, token in enumerate(tokens)}
        in_order = tuple(sorted(added, key=ids.__getitem__))
        return dataclasses.replace(self, tokens=tuple(tokens), added_tokens=in_order)

    def to_files(self, *, max_length: int | None = None) -> dict[str, bytes]:
        """Returns the tokenizer's files by name, as `transformers` reads them."""
        return writing.to_files(self, max_length or self.max_length)


def has_vocabulary(folder: files.Path) -> bool:
    return any(files.exists(files.join(folder, name)) for name in reading.VOCABULARY_NAMES)
