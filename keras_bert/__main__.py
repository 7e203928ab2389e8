"""`keras-bert COMMAND --flags`, and the table of commands. Each row is an absl binary."""

import sys
from collections.abc import Sequence

from keras_bert import __version__
from keras_bert.cli.binary import Binary
from keras_bert.export.options import ExportOptions
from keras_bert.tasks.options import inference, pretraining, training

# Each row has the name, the options, the function inside `keras_bert`, and the summary.
# fmt: off
_BINARIES = (
    Binary("train", training.TrainOptions, "train",
           "Train on your labelled data, with nothing to tune, and write a report."),
    Binary("run_classifier", training.ClassifierOptions, "tasks.classification.run",
           "Fine-tune a classifier on GLUE or on your own table."),
    Binary("run_squad", training.SquadOptions, "tasks.question_answering.run",
           "Fine-tune for extractive question answering on SQuAD 1.1 or 2.0."),
    Binary("run_tagger", training.TaggerOptions, "tasks.tagging.run",
           "Fine-tune for named-entity recognition (NER) or other tagging."),
    Binary("run_multiple_choice", training.MultipleChoiceOptions, "tasks.multiple_choice.run",
           "Fine-tune for multiple choice on SWAG or on your own table."),
    Binary("run_embedder", training.EmbedderOptions, "tasks.embedding.run",
           "Train an embedder on pairs, triplets, scored pairs or a BEIR folder."),
    Binary("run_reranker", training.RerankerOptions, "tasks.reranking.run",
           "Train a cross-encoder reranker on the same data as an embedder."),
    Binary("train_vocab", pretraining.VocabularyOptions, "tasks.vocabulary.run",
           "Learn a WordPiece vocabulary from a corpus."),
    Binary("create_pretraining_data", pretraining.ShardOptions, "tasks.pretraining_data.run",
           "Tokenize a corpus once, into unmasked shards."),
    Binary("run_pretraining", pretraining.PretrainingOptions, "tasks.pretraining.run",
           "Pre-train from scratch, or continue pre-training a checkpoint."),
    Binary("extract_features", inference.FeatureOptions, "tasks.features.run",
           "Write each token's hidden states."),
    Binary("distill", training.DistillOptions, "tasks.distillation.run",
           "Distil a trained model into a small, fast student."),
    Binary("evaluate", inference.EvaluateOptions, "tasks.evaluation.run",
           "Score a model on labelled rows, and write a report."),
    Binary("predict", inference.PredictOptions, "tasks.prediction.run",
           "Answer one text, or each text of a file, as JSON Lines.",
           needs_tensorflow=lambda values: not values["model"].endswith(".tflite")),
    Binary("export", ExportOptions, "export.run",
           "Write a model as a SavedModel, as TFLite or in another weight format."),
    Binary("show_attention", inference.AttentionOptions, "tasks.attention.run",
           "Write a page that shows every layer's and head's attention."),
)
# fmt: on
COMMANDS = {x.name: x for x in _BINARIES}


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
