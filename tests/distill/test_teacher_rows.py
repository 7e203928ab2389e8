import pytest

import keras_bert
from keras_bert.data.tables.sources import TableOptions
from keras_bert.task_specs.spec import spec_of
from tests import support


def test_a_file_without_the_label_column_is_unlabelled_unless_all_are(tmp_path):
    encoder = support.tiny_model()
    model = keras_bert.BertClassifier(encoder, ["a", "b"], problem_type="multi_label")
    model.save_pretrained(tmp_path / "model", keras_bert.BertTokenizer(support.TOKENS))
    model = keras_bert.load(tmp_path / "model")
    teacher = spec_of(model.settings).teacher(model)
    tagged = support.write_csv(tmp_path / "a.csv", ["text", "tags"], [("one", "a;b"), ("two", "")])
    files = [tagged, support.write_csv(tmp_path / "b.csv", ["text"], [("three",)])]
    rows, _ = teacher.read(files, TableOptions(label_column="tags"))
    assert [row.label for row in rows] == [("a", "b"), (), None]
    with pytest.raises(keras_bert.InputError, match="'tag'"):
        teacher.read(files, TableOptions(label_column="tag"))
