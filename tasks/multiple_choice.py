"""Fine-tunes a model that chooses among endings, on SWAG or on the user's own tables."""

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.readers.choices import Choice
from keras_bert.data.readers.inputs import read_choices
from keras_bert.pipelines.multiple_choice import MultipleChoicePipeline
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.multiple_choice import answer

from .options.training import MultipleChoiceOptions
from .training_command import TrainingCommand, predictions_file

__all__ = ["run"]


@keywords(MultipleChoiceOptions)
def run(options: MultipleChoiceOptions) -> dict[str, float]:
    """Does what `keras-bert run_multiple_choice` does, and returns the evaluation's metrics."""
    return _Command(options).run()


class _Command(TrainingCommand):
    pipeline_class = MultipleChoicePipeline
    metric = "eval_accuracy"

    def read_test_data(self, settings: Settings) -> list[Choice]:
        return list(read_choices(self.options.predict_file, self.options, labelled=False))

    def result_files(self, pipeline: Pipeline, test: list[Choice]) -> dict[str, str]:
        return predictions_file(test, answer(pipeline, test))
