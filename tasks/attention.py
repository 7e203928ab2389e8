"""Writes the page that shows a model's attention."""

from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.pages.attention import show_attention

from .options.inference import AttentionOptions

__all__ = ["run"]


@keywords(AttentionOptions)
def run(options: AttentionOptions) -> None:
    """Writes one HTML page, with every layer's and head's attention, to `output`."""
    options.check_output()
    show_attention(options.model, options.text, text_pair=options.text_pair).save(options.output)
    logging.info("Wrote %s. Open it in a browser.", options.output)
