"""Writes the page that shows a model's attention."""

from absl import logging

from keras_bert import files
from keras_bert.attention_page import show_attention
from keras_bert.options import keywords

from .options import AttentionOptions

__all__ = ["run"]


@keywords(AttentionOptions)
def run(options: AttentionOptions) -> None:
    """Writes one HTML page, with every layer's and head's attention, to `output`."""
    files.refuse_existing(options.output, options.overwrite)
    show_attention(options.model, options.text, text_pair=options.text_pair).save(options.output)
    logging.info("Wrote %s. Open it in a browser.", options.output)
