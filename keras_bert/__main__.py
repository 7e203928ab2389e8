"""`keras-bert COMMAND --flags`, and the table of commands. Each row is an absl binary."""

import sys
from collections.abc import Sequence

from keras_bert import __version__
from keras_bert.cli.binary import Binary
from keras_bert.export.options import ExportOptions
from keras_bert.tasks.options import inference, pretraining, training

_BINARIES = (
    Binary(
        "train",
        "Train on your labelled data, with nothing to tune, and write a report.",
        training.TrainOptions,
        "keras_bert.train",
    ),
    Binary(
        "run_classifier",
        "Fine-tune a classifier on GLUE or on your own table.",
        training.ClassifierOptions,
        "keras_bert.tasks.classification.run",
    ),
    Binary(
        "run_squad",
        "Fine-tune for extractive question answering on SQuAD 1.1 or 2.0.",
        training.SquadOptions,
        "keras_bert.tasks.question_answering.run",
    ),
    Binary(
        "run_tagger",
        "Fine-tune for named-entity recognition (NER) or other tagging.",
        training.TaggerOptions,
        "keras_bert.tasks.tagging.run",
    ),
    Binary(
        "run_multiple_choice",
        "Fine-tune for multiple choice on SWAG or on your own table.",
        training.MultipleChoiceOptions,
        "keras_bert.tasks.multiple_choice.run",
    ),
    Binary(
        "run_embedder",
        "Train an embedder on pairs, triplets, scored pairs or a BEIR folder.",
        training.EmbedderOptions,
        "keras_bert.tasks.embedding.run",
    ),
    Binary(
        "run_reranker",
        "Train a cross-encoder reranker on the same data as an embedder.",
        training.RerankerOptions,
        "keras_bert.tasks.reranking.run",
    ),
    Binary(
        "train_vocab",
        "Learn a WordPiece vocabulary from a corpus.",
        pretraining.VocabularyOptions,
        "keras_bert.tasks.vocabulary.run",
    ),
    Binary(
        "create_pretraining_data",
        "Tokenize a corpus once, into unmasked shards.",
        pretraining.ShardOptions,
        "keras_bert.tasks.pretraining_data.run",
    ),
    Binary(
        "run_pretraining",
        "Pre-train from scratch, or continue pre-training a checkpoint.",
        pretraining.PretrainingOptions,
        "keras_bert.tasks.pretraining.run",
    ),
    Binary(
        "extract_features",
        "Write each token's hidden states.",
        inference.FeatureOptions,
        "keras_bert.tasks.features.run",
    ),
    Binary(
        "distill",
        "Distil a trained model into a small, fast student.",
        training.DistillOptions,
        "keras_bert.tasks.distillation.run",
    ),
    Binary(
        "evaluate",
        "Score a model on labelled rows, and write a report.",
        inference.EvaluateOptions,
        "keras_bert.tasks.evaluation.run",
    ),
    Binary(
        "predict",
        "Answer one text, or each text of a file, as JSON Lines.",
        inference.PredictOptions,
        "keras_bert.tasks.prediction.run",
        needs_tensorflow=lambda values: not values["model"].endswith(".tflite"),
    ),
    Binary(
        "export",
        "Write a model as a SavedModel, as TFLite or in another weight format.",
        ExportOptions,
        "keras_bert.export.run",
    ),
    Binary(
        "show_attention",
        "Write a page that shows every layer's and head's attention.",
        inference.AttentionOptions,
        "keras_bert.tasks.attention.run",
    ),
)
COMMANDS = {x.name: x for x in _BINARIES}


def binary(command: str) -> Binary:  # STUB: use COMMANDS[command].
    return COMMANDS[command]


def _usage() -> str:
    lines = [f"  {name:<25}{x.summary}" for name, x in COMMANDS.items()]
    closing = "keras-bert COMMAND --help lists a command's flags."
    return "\n".join(["usage: keras-bert COMMAND --flag=value ...", "", *lines, "", closing])


def main(arguments: Sequence[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in COMMANDS:
        return COMMANDS[command](flags)
    if command in ("-h", "--help", "help", "--version"):
        print(__version__ if command == "--version" else _usage())
        return 0
    print(f"keras-bert: {command!r} is not a command.\n\n{_usage()}", file=sys.stderr)
    return 1


if __name__ == "__main__":
    sys.exit(main())
