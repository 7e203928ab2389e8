import os
from pathlib import Path

import numpy as np
import pytest

from keras_bert.data.pretraining.documents import concatenate
from keras_bert.data.pretraining.shards import Counts, ShardBlocks, write_shards
from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.errors import InputError
from keras_bert.io import files
from keras_bert.tasks import pretraining_data
from keras_bert.text.vocabulary import Vocabulary

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def shard(tmp_path, corpus_file, tokenizer):
    write_shards(corpus_file, [str(tmp_path / "a.tfrecord")], tokenizer)
    return tmp_path / "a.tfrecord"


def read(paths, vocabulary):
    blocks = ShardBlocks(list(map(str, paths)), vocabulary)
    return concatenate([blocks[index] for index in range(len(blocks))])


def test_the_parts_together_hold_the_corpus_once(tmp_path, corpus_file, tokenizer):
    paths = [str(tmp_path / f"{n}.tfrecord") for n in range(6)]
    for part in range(3):
        write_shards(corpus_file, paths[part::3], tokenizer, part=part, num_parts=3)
    found = read(paths, tokenizer.vocabulary)
    assert sorted(found.tokens) == list(range(10, 2890))
    assert sorted(found.tokens[found.document_starts]) == list(range(10, 2890, 72))


def test_the_counts_are_the_corpus_s(tmp_path, tokenizer):
    (tmp_path / "a.txt").write_text("w1 what\nw2\n\nw3\n")
    counts = write_shards(str(tmp_path / "a.txt"), [str(tmp_path / "a")], tokenizer)
    assert counts == Counts(documents=2, sentences=3, tokens=4, unknown_tokens=1)


def test_a_remote_shard_trains_as_its_text_does(corpus_file, tokenizer):
    files.copy(corpus_file, "ram://shards/text/corpus.txt")
    write_shards("ram://shards/text", ["ram://shards/a.tfrecord"], tokenizer)
    text, shards = (
        next(PretrainingData(path, tokenizer, ExampleConfig()).batches(8, seed=1))
        for path in (corpus_file, "ram://shards/*.tfrecord")
    )
    files.remove("ram://shards")
    np.testing.assert_equal(shards, text)


def test_a_failed_write_leaves_nothing(tmp_path, corpus_file, tokenizer):
    Path(corpus_file).write_bytes(Path(corpus_file).read_bytes()[:2040] + b"\xff")
    with pytest.raises(InputError, match="not utf-8"):
        write_shards(corpus_file, [str(tmp_path / name) for name in "ab"], tokenizer)
    assert os.listdir(tmp_path) == ["corpus.txt"]


def test_a_shard_is_not_replaced_without_leave(shard, corpus_file):
    with pytest.raises(InputError, match="--overwrite"):
        pretraining_data.run(input_file=corpus_file, output_file=shard, vocab_file="unread.txt")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:100] + data[101:], "damaged"),
        (lambda data: data[:8] + b"\x04" + data[9:], "format 4.*up to 3"),
    ],
)
def test_a_bad_shard_is_refused_at_start_up(shard, tokenizer, change, message):
    shard.write_bytes(change(shard.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.tfrecord.*{message}"):
        PretrainingData(str(shard), tokenizer, ExampleConfig())


def test_a_changed_byte_is_noticed_anywhere(shard, tokenizer):
    data = shard.read_bytes()
    for place in [*range(20, len(data), 501), len(data) - 60, len(data) - 20]:
        shard.write_bytes(data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            read([shard], tokenizer.vocabulary)


def test_another_casing_is_refused(shard, tokenizer):
    with pytest.raises(InputError, match=r"a\.tfrecord was written with another vocabulary"):
        read([shard], Vocabulary.from_tokens(tokenizer.vocabulary.tokens, lowercase=True))


def test_shards_and_text_do_not_mix(shard, corpus_file, tokenizer):
    with pytest.raises(InputError, match=r"a\.tfrecord is a shard.*corpus\.txt is text"):
        PretrainingData([str(shard), corpus_file], tokenizer, ExampleConfig())
