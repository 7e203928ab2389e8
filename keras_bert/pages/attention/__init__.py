"""One self-contained HTML page with the attention weights of every layer and head."""

import base64
import dataclasses
import html
import json
import os
import string
import zlib
from collections.abc import Sequence
from importlib import resources

import keras
import numpy as np
from absl import logging

from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.models.encoder import BertEncoder
from keras_bert.text import sequences
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary

# The page grows with the square of this: BERT-base has 2.4 million weights at 128 tokens.
MAX_TOKENS = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttentionWeights:
    model: str
    texts: Sequence[str]  # As far as the model saw them.
    tokens: Sequence[str]
    segments: Sequence[int]  # Each token's text, 0 or 1, whatever segment id the model gives it.
    uncut_length: int
    weights: np.ndarray  # [layers, heads, queries, keys]


@dataclasses.dataclass(frozen=True)
class AttentionPage:
    """A page that needs no network and no other file."""

    html: str = dataclasses.field(repr=False)

    def save(self, path: files.Path) -> None:
        files.write_text(path, self.html)

    def _repr_html_(self) -> str:
        """In a sandbox, the page's script and style can't touch the notebook, nor another page."""
        return (
            f'<iframe sandbox="allow-scripts" title="Attention" srcdoc="{html.escape(self.html)}" '
            'style="width: 100%; height: 820px; border: 0"></iframe>'
        )


def render(attention: AttentionWeights) -> AttentionPage:
    # A byte for each weight's square root: finest where most weights are, and never 0.004 off.
    levels = np.rint(255 * np.sqrt(attention.weights.astype(np.float32))).astype(np.uint8)
    data = {
        "model": attention.model,
        "texts": attention.texts,
        "tokens": attention.tokens,
        "segments": attention.segments,
        "uncutLength": attention.uncut_length,
        "layers": levels.shape[0],
        "heads": levels.shape[1],
        "levels": base64.b64encode(zlib.compress(levels.tobytes())).decode(),
    }
    page = string.Template(_resource("page.html")).substitute(
        style=_resource("page.css"),
        script=_resource("page.js"),
        data=json.dumps(data).replace("<", "\\u003c"),  # No text can close the script element.
    )
    return AttentionPage(page)


def _resource(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text("utf-8")


def show_attention(
    model: files.Path | PretrainedModel, text: str, *, text_pair: str | None = None
) -> AttentionPage:
    """Returns a page that displays in a notebook, and has `html` and `save(path)`.

    `model` is whatever `from_pretrained` takes, or a model of this library. "[MASK]" in a text is
    the mask token. Texts are cut to 128 tokens in all, with a warning and a note on the page.
    """
    texts = [text] if text_pair is None else [text, text_pair]
    if not all(isinstance(part, str) for part in texts):
        raise InputError("A page shows one text or one pair. Pass text and text_pair as strings.")
    name, encoder = _named_encoder(model)
    vocabulary = encoder.vocabulary
    if vocabulary is None:
        raise InputError(
            f"{name} has no vocabulary. Name a folder with a vocab.txt, such as "
            "save_pretrained(path, tokenizer) writes."
        )

    ids, starts, ends, _ = BertTokenizer(vocabulary).tokenize(texts, keep_mask=True)
    parts = [ids[index : index + 1] for index in range(len(texts))]
    template = vocabulary.template
    kept = sequences.truncate_to_fit(vocabulary, min(MAX_TOKENS, encoder.config.max_length), *parts)
    lengths = [len(part.values) for part in kept]
    second_start = template.start_after(lengths[0])
    inputs = sequences.join(vocabulary, *kept)
    scores = encoder(inputs, return_attention_scores=True)["attention_scores"]
    labels = [_label(vocabulary, index) for index in inputs["token_ids"].numpy()[0]]
    for row, first in enumerate([template.start_after(), second_start][: len(texts)]):
        spans = zip(starts.to_list()[row], ends.to_list()[row][: lengths[row]], strict=False)
        for place, (start, end) in enumerate(spans, first):
            if "\ufffd" in labels[place]:  # Its bytes are part of a character, so show all of that.
                labels[place] = texts[row][start:end] or " "
    attention = AttentionWeights(
        model=name,
        texts=list(map(_quoted, texts, ends.to_list(), lengths)),
        tokens=labels,
        segments=[int(place >= second_start) for place in range(template.length(*lengths))],
        uncut_length=template.length(*ids.row_lengths().numpy().tolist()),
        weights=np.concatenate([keras.ops.convert_to_numpy(layer) for layer in scores]),
    )
    if attention.uncut_length > len(labels):
        logging.warning(
            "The text is cut: the page shows %d of its %d tokens.",
            len(labels),
            attention.uncut_length,
        )
    return render(attention)


def _label(vocabulary: Vocabulary, token_id: int) -> str:
    return vocabulary.readable_tokens[token_id].strip() or vocabulary.tokens[token_id]


def _quoted(text: str, ends: list[int], kept: int) -> str:
    """Returns the text as far as its first `kept` tokens reach. `ends` has each token's end."""
    return text if kept == len(ends) else text[: max(ends[:kept], default=0)] + "…"


def _named_encoder(model: files.Path | PretrainedModel) -> tuple[str, BertEncoder]:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model), BertEncoder.from_checkpoint(read_checkpoint(model), trained=True)
    encoder = getattr(model, "encoder", model)
    if not isinstance(encoder, BertEncoder):
        raise InputError(
            f"A {type(model).__name__} has no attention to show. Pass a model's name or folder, "
            "a BertEncoder, or a model with a head."
        )
    return model.name, encoder
