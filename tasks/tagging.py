"""Fine-tunes a tagger, for named-entity recognition (NER) or for plain tags."""

from typing import Any

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.readers.tagged import read_sentences
from keras_bert.data.tags import Sentence
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import Result
from keras_bert.pipelines.tagging import TaggingPipeline
from keras_bert.task_specs.tagging import Tagged, spaced_for, tag

from .options.training import TaggerOptions
from .training_command import TrainingCommand, predictions_file

__all__ = ["run"]


@keywords(TaggerOptions)
def run(options: TaggerOptions) -> dict[str, float]:
    """Does what `keras-bert run_tagger` does, and returns the evaluation's metrics."""
    return _Command(options).run()


class _Command(TrainingCommand):
    pipeline_class = TaggingPipeline
    metric = "eval_f1"

    def read_training_data(self) -> tuple[Any, dict[str, Any]]:
        """A run that began on parts, as all of release 1.1's did, resumes on parts.

        As in the paper, each tag is chosen alone, unless the starting model has another way.
        """
        data, decided = super().read_training_data()
        if self.start.settings.tag_decoding == "greedy":
            decided |= {"tag_decoding": "greedy"}
        record = {} if self.options.overwrite else self.trainer.folder.record()
        if record and "tag_unit" not in record["identity"]:
            decided |= {"tag_unit": "part"}
        return data, decided

    def recipe(self, pipeline: Pipeline) -> dict[str, Any]:
        if pipeline.settings.tag_unit == "word":
            return {"way of labelling": "whole words", "tag_unit": "word"}
        return {"way of labelling": "every part of a word"}

    def read_test_data(self, settings: Settings) -> list[Sentence]:
        sentences = read_sentences(self.options.predict_file, self.options, tagged=False)
        return spaced_for(settings, sentences)

    def result_files(self, pipeline: Pipeline, test: list[Sentence]) -> dict[str, str]:
        """Words get tags, and texts get entities. Either can be corrected and trained on."""

        def result(sentence: Sentence, tagged: Tagged) -> Result:
            if sentence.original is None:
                return {"tokens": sentence.words, "tags": tagged.tags}
            return {"text": sentence.text} | tagged.result

        return predictions_file(test, map(result, test, tag(pipeline, test)))
