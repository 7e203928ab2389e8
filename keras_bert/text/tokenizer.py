"""BERT's tokenizer, for eager code, tf.data, `tf.function` and SavedModels alike."""

import functools
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import keras
import numpy as np
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.text import sequences, strings
from keras_bert.text.graph import TokenizerGraph, on_cpu
from keras_bert.text.stored import read_vocabulary, write_vocabulary
from keras_bert.text.strings import Texts
from keras_bert.text.subwords import ByteLevelBpe
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors, Tokens, as_graph
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import ops as wordpiece

Padding = Literal["longest", "max_length"]

# The positions of every BERT that Google released.
_DEFAULT_MAX_LENGTH = 512

_TEXTS = tf.TensorSpec([None], tf.string)
_NUMBER = tf.TensorSpec([], tf.int32)


@functools.lru_cache(2)
def _graphs_of(vocabulary: Vocabulary, outermost: tf.Graph) -> list[Any]:
    """A run opens several models with one vocabulary, whose tables take a second to build."""
    graph = TokenizerGraph(vocabulary)
    steps = graph.ids, graph.with_offsets, graph.with_words, lambda x: graph.with_words(x, True)
    return [as_graph(step, _TEXTS) for step in steps]


class BertTokenizer:
    """Turns texts into BERT's ids, the same ones as Hugging Face `tokenizers` gives.

    >>> tokenizer = BertTokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "##seen"])
    >>> tokenizer.encode(["Unseen"]).to_list()
    [[4, 5]]
    >>> tokenizer(["Unseen"])["token_ids"].numpy().tolist()
    [[2, 4, 5, 3]]

    Texts are a list, array or tensor of strings, or one string. "[SEP]" in a text is ordinary text.
    `from_pretrained` opens WordPiece, BPE and Unigram tokenizers alike.

    Args:
        vocabulary: the path of a `vocab.txt`, or the tokens in the order of their ids.
        lowercase: by default, true unless the vocabulary has capitals.
        strip_accents: by default, the same as `lowercase`.
        max_length: the length to which a call truncates, special tokens included. By default, the
            one that the tokenizer was saved with, or else 512.
        padding: whether a call pads to the batch's "longest" row or to "max_length".
    """

    def __init__(
        self,
        vocabulary: Vocabulary | files.Path | Sequence[str],
        *,
        lowercase: bool | None = None,
        strip_accents: bool | None = None,
        max_length: int | None = None,
        padding: Padding = "longest",
    ) -> None:
        if isinstance(vocabulary, str | os.PathLike):
            vocabulary = Vocabulary.from_file(
                vocabulary, lowercase=lowercase, strip_accents=strip_accents
            )
        elif not isinstance(vocabulary, Vocabulary):
            vocabulary = Vocabulary.from_tokens(
                vocabulary, lowercase=lowercase, strip_accents=strip_accents
            )
        elif lowercase not in (None, vocabulary.lowercase) or strip_accents is not None:
            lowercase = vocabulary.lowercase if lowercase is None else lowercase
            vocabulary = vocabulary.with_casing(lowercase, strip_accents)
        _check_options(max_length, padding, vocabulary.template.length(0))
        self.vocabulary = vocabulary
        self.max_length = max_length
        self.padding = padding

        with tf.init_scope():  # The constants outlive any graph that is being traced.
            graphs = _graphs_of(vocabulary, tf.compat.v1.get_default_graph())
        self._encode, self._with_offsets, self._tokenize, self._tokenize_masked = graphs
        self._single_inputs = as_graph(self._inputs, _NUMBER, _NUMBER, _TEXTS)
        self._pair_inputs = as_graph(self._inputs, _NUMBER, _NUMBER, _TEXTS, _TEXTS)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: files.Path,
        *,
        lowercase: bool | None = None,
        max_length: int | None = None,
        padding: Padding = "longest",
    ) -> Self:
        """Loads the tokenizer of a hub model, a model folder or a KerasHub preset."""
        vocabulary = read_vocabulary(name_or_path, lowercase=lowercase)
        return cls(vocabulary, max_length=max_length, padding=padding)

    def save_pretrained(self, path: files.Path) -> None:
        """Writes the tokenizer's files into the folder `path`, as `transformers` reads them."""
        write_vocabulary(self.vocabulary, path, self.max_length)

    @property
    def vocab_size(self) -> int:
        return len(self.vocabulary)

    def encode(self, texts: Texts) -> tf.RaggedTensor:
        """Returns ids [batch, tokens], without special tokens or truncation."""
        texts = strings.to_tensor(texts)
        if (
            tf.executing_eagerly()
            and tf.strings.length(texts).numpy().sum() > wordpiece.CHUNK_BYTES
        ):
            return wordpiece.on_all_cores(self._encode_chunk, texts)
        return self._encode(texts)

    @functools.cached_property
    def _encode_chunk(self) -> wordpiece.Encode:
        encode = wordpiece.with_fast_path(self.vocabulary, self._encode)
        return as_graph(on_cpu()(encode), _TEXTS).get_concrete_function()

    def encode_with_offsets(
        self, texts: Texts
    ) -> tuple[tf.RaggedTensor, tf.RaggedTensor, tf.RaggedTensor]:
        """Returns `encode`'s ids, starts and ends: a token comes from `text[start:end]`."""
        ids, starts, ends, _ = self._with_offsets(strings.to_tensor(texts))
        return ids, starts, ends

    def tokenize(self, texts: Texts, *, keep_mask: bool = False) -> Tokens:
        """Returns `encode`'s ids, with each token's span and whether it begins a word.

        Unlike those of `encode_with_offsets`, these spans leave out white space under every model,
        and take in the accents that it strips.
        With `keep_mask`, "[MASK]" or the model's own spelling of it gives the mask's id.
        """
        if not keep_mask:
            return self._tokenize(strings.to_tensor(texts))
        _ = self.vocabulary.mask_id  # If it is missing, the message names this tokenizer's file.
        return self._tokenize_masked(strings.to_tensor(texts))

    @functools.cached_property
    def _token_texts(self) -> tf.Tensor:
        pieces = list(self.vocabulary.token_bytes)
        pieces[self.vocabulary.pad_id] = b""
        with tf.init_scope():
            return tf.constant(np.array(pieces, object), tf.string)

    def decode(self, ids: Any) -> tf.Tensor:
        """Returns a string for each row of ids: its pieces joined, without padding."""
        if isinstance(ids, list | tuple):
            ids = tf.ragged.constant(ids, tf.int32)
        pieces = tf.gather(self._token_texts, ids)
        texts = strings.valid_utf8(tf.strings.reduce_join(pieces, axis=-1))
        # Only byte-level BPE keeps a text's own white space.
        return (
            texts if isinstance(self.vocabulary.subwords, ByteLevelBpe) else tf.strings.strip(texts)
        )

    def __call__(
        self,
        texts: Texts,
        text_pairs: Texts | None = None,
        *,
        max_length: int | None = None,
        padding: Padding | None = None,
    ) -> Tensors:
        """Returns `token_ids`, `segment_ids` and `padding_mask`, each int32 [batch, length].

        One string is a batch of one, so a `tf.data.Dataset` is batched before it is tokenized.
        On a `keras.Input` of strings, the tokenizer becomes a layer of the model.
        """
        if max_length is None:
            max_length = self.max_length or self.vocabulary.max_length or _DEFAULT_MAX_LENGTH
        padding = padding or self.padding
        empty_texts = [0] if text_pairs is None else [0, 0]
        _check_options(max_length, padding, self.vocabulary.template.length(*empty_texts))
        if any(map(keras.backend.is_keras_tensor, (texts, text_pairs))):
            layer = TokenizerLayer(self, max_length=max_length, padding=padding)
            return layer(texts) if text_pairs is None else layer(texts, text_pairs)
        length = max_length if padding == "max_length" else None
        lengths = tf.constant(max_length, tf.int32), tf.constant(length or 0, tf.int32)

        first = strings.to_tensor(texts)
        if text_pairs is None:
            inputs = self._single_inputs(*lengths, first)
        else:
            second = strings.to_tensor(text_pairs)
            if not first.shape.is_compatible_with(second.shape):
                raise InputError(
                    f"There are {first.shape[0]} texts and {second.shape[0]} text pairs. "
                    "Give one second text for each text."
                )
            inputs = self._pair_inputs(*lengths, first, second)
        shape = [first.shape[0], length]
        return {name: tf.ensure_shape(tensor, shape) for name, tensor in inputs.items()}

    @on_cpu()
    def _inputs(self, max_length: tf.Tensor, min_length: tf.Tensor, *texts: tf.Tensor) -> Tensors:
        ids = sequences.truncate_to_fit(self.vocabulary, max_length, *map(self._encode, texts))
        return sequences.join(self.vocabulary, *ids, length=min_length)


def _check_options(max_length: int | None, padding: str, special_tokens: int) -> None:
    if padding not in ("longest", "max_length"):
        raise InputError(f'padding={padding!r} is unknown. Use "longest" or "max_length".')
    if max_length is not None and max_length < special_tokens:
        raise InputError(
            f"max_length={max_length} leaves no room for [CLS] and [SEP]. "
            f"Use {special_tokens} or more."
        )


@keras.saving.register_keras_serializable("keras_bert")
class TokenizerLayer(keras.Layer):
    """What a `BertTokenizer` puts into a model when it is called on a `keras.Input`.

    >>> tokenizer = BertTokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "un", "##seen"])
    >>> text = keras.Input((), dtype="string")
    >>> model = keras.Model(text, tokenizer(text, max_length=3))
    >>> model(keras.ops.convert_to_tensor(["Unseen"]))["token_ids"].numpy().tolist()
    [[2, 4, 3]]
    """

    def __init__(
        self, tokenizer: BertTokenizer, *, max_length: int, padding: Padding, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.tokenizer, self.max_length, self.padding = tokenizer, max_length, padding
        self.supports_jit = False  # XLA has no strings.
        self.built = True

    def call(self, texts: Texts, text_pairs: Texts | None = None) -> Tensors:
        return self.tokenizer(texts, text_pairs, max_length=self.max_length, padding=self.padding)

    def compute_output_spec(
        self, texts: keras.KerasTensor, text_pairs: keras.KerasTensor | None = None
    ) -> dict[str, keras.KerasTensor]:
        for tensor in [texts] if text_pairs is None else [texts, text_pairs]:
            is_symbolic = keras.backend.is_keras_tensor(tensor)
            if not is_symbolic or tensor.dtype != "string" or tensor.shape[1:] not in [(), (1,)]:
                raise InputError(
                    f"In a Keras model, the tokenizer can't take {tensor!r:.80}. Give it one "
                    'keras.Input((), dtype="string") for single texts, or two for pairs.'
                )
        shape = texts.shape[0], self.max_length if self.padding == "max_length" else None
        return {name: keras.KerasTensor(shape, "int32") for name in TOKEN_INPUTS}

    def get_config(self) -> dict[str, Any]:
        """Holds the whole vocabulary, so that `.keras` files and `clone_model` need no more."""
        stored = self.tokenizer.vocabulary.to_files()
        return super().get_config() | {
            "files": {name: content.decode() for name, content in stored.items()},
            "max_length": self.max_length,
            "padding": self.padding,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = dict(config)
        stored = {name: content.encode() for name, content in arguments.pop("files").items()}
        return cls(BertTokenizer(Vocabulary.from_files(stored)), **arguments)
