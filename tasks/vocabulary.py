"""Learns a WordPiece vocabulary."""

from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.pretraining.corpus import iter_texts
from keras_bert.io import files
from keras_bert.text.wordpiece.learning import learn_vocabulary

from .options.pretraining import VocabularyOptions

__all__ = ["run"]


@keywords(VocabularyOptions)
def run(options: VocabularyOptions) -> list[str]:
    """Does what `keras-bert train_vocab` does, and returns the tokens."""
    options.check_output()
    texts = iter_texts(
        options.input_file, encoding=options.encoding, text_column=options.text_column
    )
    vocabulary = learn_vocabulary(
        texts, vocab_size=options.vocab_size, lowercase=options.do_lower_case
    )
    files.write_bytes(options.output_file, vocabulary.to_files()["vocab.txt"])
    print(f"{options.output_file}: {len(vocabulary)} tokens")
    if vocabulary.looks_cased() == options.do_lower_case:
        logging.warning(
            "The tokens don't show their casing. Pass --do_lower_case=%s wherever you use them.",
            str(options.do_lower_case).lower(),
        )
    return list(vocabulary.tokens)
