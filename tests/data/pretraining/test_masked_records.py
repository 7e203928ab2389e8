import itertools

import numpy as np
import pytest
import tensorflow as tf

from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.text.tokenizer import BertTokenizer

pytestmark = pytest.mark.usefixtures("small_blocks")


def write(path, targets=range(10, 110), without=None):
    """Writes an example of length 8 in Google's layout for each target id."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for target in targets:
            example = tf.train.Example()
            feature = example.features.feature
            feature["masked_lm_weights"].float_list.value.extend([1, 0])
            for name, values in {
                "input_ids": [1, 4, 2, 9, 2, 0, 0, 0],
                "input_mask": [1, 1, 1, 1, 1, 0, 0, 0],
                "segment_ids": [0, 0, 0, 1, 1, 0, 0, 0],
                "masked_lm_positions": [1, 0],
                "masked_lm_ids": [target, 0],
                "next_sentence_labels": [target % 2],
            }.items():
                if name != without:
                    feature[name].int64_list.value.extend(values)
            writer.write(example.SerializeToString())
    return str(path)


def test_each_record_comes_once_padded_to_the_recipe(tokenizer):
    recipe = ExampleConfig(max_seq_length=10, max_predictions_per_seq=3)
    data = PretrainingData(write("ram://records/a.tfrecord"), tokenizer, recipe)
    (batch,) = data.evaluation_batches(128)
    files.remove("ram://records/a.tfrecord")
    assert sorted(batch["masked_ids"][:, 0]) == list(range(10, 110))
    assert (batch["next_sentence_labels"] == batch["masked_ids"][:, 0] % 2).all()
    assert (batch["token_ids"] == [1, 4, 2, 9, 2, 3, 3, 3, 3, 3]).all()
    assert (batch["mask_weights"] == [1, 0, 0]).all()


def test_records_resume_from_a_cursor(tmp_path, tokenizer):
    data = PretrainingData(write(tmp_path / "a"), tokenizer, ExampleConfig())
    steps = list(itertools.islice(data.batches(16, seed=0), 4))
    np.testing.assert_equal(next(data.batches(16, seed=0, cursor=steps[2][1])), steps[3])


@pytest.mark.parametrize(
    ("written", "recipe", "message"),
    [
        ({}, {"max_seq_length": 6}, "max_seq_length 8, but this run has 6"),
        ({}, {"max_predictions_per_seq": 1}, "max_predictions_per_seq 2, but this run has 1"),
        ({"targets": [5000]}, {}, "id 5000, but the vocabulary has only 2890"),
        ({"without": "masked_lm_ids"}, {}, "no pre-training examples"),
        ({"without": "next_sentence_labels"}, {}, "no pre-training examples"),
    ],
)
def test_unfit_records_are_refused_at_once(tmp_path, tokenizer, written, recipe, message):
    with pytest.raises(InputError, match=rf"a\.tfrecord.*{message}"):
        PretrainingData(
            write(tmp_path / "a.tfrecord", **written), tokenizer, ExampleConfig(**recipe)
        )


@pytest.mark.parametrize("lost", [1, 100, 200])
def test_a_truncated_file_is_refused_at_once(tmp_path, tokenizer, lost):
    path = write(tmp_path / "a")
    files.write_bytes(path, files.read_bytes(path)[:-lost])
    with pytest.raises(InputError, match="truncated"):
        PretrainingData(path, tokenizer, ExampleConfig())


def test_a_damaged_record_at_the_start_of_a_block_is_not_skipped(tmp_path, tokenizer):
    path = write(tmp_path / "a")
    data = bytearray(files.read_bytes(path))
    record = len(data) // 100
    data[-(-5 * 1024 // record) * record + 30] ^= 0xFF
    files.write_bytes(path, data)
    with pytest.raises(InputError, match="damaged"):
        list(PretrainingData(path, tokenizer, ExampleConfig()).evaluation_batches(8))


@pytest.mark.real_data
def test_google_s_own_records_are_all_read(real_data):
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokenizer = BertTokenizer(special + [f"w{n}" for n in range(30_518)])
    data = PretrainingData(str(real_data / "tfrecord"), tokenizer, ExampleConfig())
    assert [len(batch["token_ids"]) for batch in data.evaluation_batches(100)] == [100, 18]
