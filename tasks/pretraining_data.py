"""Tokenizes a corpus once, into shards for pre-training."""

import dataclasses

from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.pretraining.shards import write_shards
from keras_bert.io import outputs
from keras_bert.text.tokenizer import BertTokenizer

from .options.pretraining import MaskingOptions, ShardOptions
from .starting_point import open_vocabulary

__all__ = ["run"]


@keywords(ShardOptions)
def run(options: ShardOptions) -> dict[str, int]:
    """Does what `keras-bert create_pretraining_data` does, and returns what it counted."""
    if masking := options.changed(MaskingOptions.names()):
        flags = ", ".join(f"--{name}" for name in masking)
        logging.warning("Shards are unmasked. Pass %s to run_pretraining instead.", flags)
    paths = options.output_file.split(",")
    for path in paths:
        outputs.check_output(
            path, overwrite=options.overwrite, inputs=options.inputs(), flag="--output_file"
        )
    vocabulary = open_vocabulary(options.vocab_file, options.do_lower_case)
    counts = write_shards(
        options.input_file,
        paths,
        BertTokenizer(vocabulary),
        encoding=options.encoding,
        text_column=options.text_column,
        part=options.part,
        num_parts=options.num_parts,
    )
    vocabulary.warn_of_unknowns(counts.unknown_tokens / max(counts.tokens, 1))
    print(*(f"{name} = {count}" for name, count in dataclasses.asdict(counts).items()), sep="\n")
    return dataclasses.asdict(counts)
