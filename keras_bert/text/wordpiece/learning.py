"""Learns a WordPiece vocabulary from text, with tensorflow-text's learner.

That is the one part of tensorflow-text that we import from outside its top level. Its public
wrapper takes no word counts, and would split the words with another tokenizer than ours.
"""

import collections
import math
from collections.abc import Iterable

from absl import logging
from tensorflow_text.tools.wordpiece_vocab import wordpiece_tokenizer_learner_lib as learner

from keras_bert.errors import InputError
from keras_bert.text.spec import HIGH_UNKNOWN_SHARE
from keras_bert.text.template import SpecialTokens
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import CONTINUATION, MAX_WORD_CHARACTERS, normalization

# Single characters may take this much of a vocabulary; Chinese and Korean have thousands.
_ALPHABET_SHARE = 0.75

# The learner is plain Python, and its time grows with the distinct words, with the square of their
# length and with its iterations. So it sees only the commonest words, and no freakishly long ones.
_WORDS_FOR_EACH_PIECE = 8
_MAX_PIECE_CHARACTERS = 24
_ITERATIONS = 2

# The learner only gets near a size. It aims this far over, and its rarest pieces are dropped.
_OVERSHOOT = 1.25


def _alphabet(
    words: dict[str, int], normalizer: normalization.Normalizer, room: float
) -> list[str]:
    """Returns tokens for the commonest characters: "a" and "##a", but only "," or "你"."""
    counts: collections.Counter[str] = collections.Counter()
    for word, count in words.items():
        for character in word:
            counts[character] += count
    tokens: list[str] = []
    for character, _ in counts.most_common():
        stands_alone = normalizer[ord(character)].startswith(" ")
        forms = [character] if stands_alone else [character, CONTINUATION + character]
        if len(tokens) + len(forms) > room:
            break
        tokens += forms
    return sorted(tokens, key=lambda token: (len(token), token))


def _longer_pieces(words: dict[str, int], room: int) -> list[str]:
    """Returns up to `room` pieces of two characters or more, the commonest first."""
    words = {word: count for word, count in words.items() if 1 < len(word) <= _MAX_PIECE_CHARACTERS}
    if not words:
        return []
    alphabet = set("".join(words))
    learnt = learner.learn(
        words,
        vocab_size=2 * len(alphabet) + math.ceil(room * _OVERSHOOT),
        reserved_tokens=[],
        # It searches for the count that earns a piece its place, which is far below the mean count.
        upper_thresh=max(2, sum(words.values()) // (2 * room)),
        lower_thresh=1,
        num_iterations=_ITERATIONS,
        max_input_tokens=_WORDS_FOR_EACH_PIECE * room,
        max_token_length=_MAX_PIECE_CHARACTERS,
        max_unique_chars=len(alphabet),
        slack_ratio=room * (_OVERSHOOT - 1) / (2 * len(alphabet) + room * _OVERSHOOT),
    )
    return [piece for piece in learnt if len(piece.removeprefix(CONTINUATION)) > 1][:room]


def learn_vocabulary(texts: Iterable[str], *, vocab_size: int, lowercase: bool) -> Vocabulary:
    """Returns at most `vocab_size` tokens: the special ones, characters, then longer pieces."""
    special = SpecialTokens()
    if vocab_size < 2 * len(special):
        raise InputError(f"--vocab_size={vocab_size} is too small. BERT's own has 30,522 tokens.")
    normalizer = normalization.normalizer(lowercase, lowercase, True)
    words: collections.Counter[str] = collections.Counter()
    for text in texts:
        words.update(word for word in normalizer.words(text) if len(word) <= MAX_WORD_CHARACTERS)
    if not words:
        raise InputError("The corpus has no words to learn a vocabulary from. Check its files.")

    alphabet = _alphabet(words, normalizer, _ALPHABET_SHARE * (vocab_size - len(special)))
    known = set(alphabet)
    spellable = {word: count for word, count in words.items() if known.issuperset(word)}
    unknown_share = 1 - sum(spellable.values()) / words.total()
    if unknown_share > HIGH_UNKNOWN_SHARE:
        logging.warning(
            "%d tokens are too few for this corpus's characters: %.1f%% of its words become [UNK]. "
            "Raise --vocab_size.",
            vocab_size,
            100 * unknown_share,
        )
    pieces = _longer_pieces(spellable, vocab_size - len(special) - len(alphabet))
    return Vocabulary((*special, *alphabet, *pieces), lowercase, strip_accents=lowercase)
