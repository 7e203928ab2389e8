"""From labelled data to a calibrated model and its report, with nothing to tune."""

from keras_bert.cli.binary import telling
from keras_bert.cli.options import keywords
from keras_bert.pipelines.predictor import Predictor

from .automatic import AutomaticCommand
from .labelling import LabellingCommand
from .options.training import TrainOptions


@keywords(TrainOptions)
def train(options: TrainOptions) -> Predictor:
    """Does what `keras-bert train` does, and returns the model as `load` would.

    `train_file` is a path, a DataFrame, an Arrow table, a list of dicts, or a list of those. The
    result's `report` holds the figures, and a notebook shows it as the page. With `labels`, a list
    of names or a dict from names to descriptions, rows need no label.
    """
    with telling():
        return (AutomaticCommand if options.labels is None else LabellingCommand)(options).run()
