import pytest

from keras_bert.auto.starting_model import for_retraining
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import Settings
from keras_bert.task_specs.spec import Dataset


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [(-2.5, 0.0, "-2.5, becomes 0"), (0.0, None, "always answers"), (0.0, 0.0, None)],
)
def test_retraining_says_what_becomes_of_a_null_threshold(folders, caplog, old, new, change):
    stored = read_checkpoint(folders("question_answering"))
    stored = stored.replace(settings=stored.settings.replace(null_threshold=old))
    data = Dataset(Settings(task="question_answering", null_threshold=new), [])
    assert for_retraining(stored, data)[0].settings.null_threshold == new
    assert change in caplog.text if change else "threshold" not in caplog.text
