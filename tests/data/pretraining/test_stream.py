import itertools
from pathlib import Path

import numpy as np
import pytest

from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.errors import InputError
from keras_bert.text.tokenizer import BertTokenizer

RECIPE = ExampleConfig(max_seq_length=32, max_predictions_per_seq=5)


def take(data, count, batch_size=16, **options):
    return list(itertools.islice(data.batches(batch_size, **options), count))


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@pytest.fixture
def data(small_blocks, corpus_file, tokenizer):
    return PretrainingData(corpus_file, tokenizer, RECIPE)


def test_batches_have_fixed_shapes(data):
    ((batch, _),) = take(data, 1, 4, seed=0)
    assert {name: (array.dtype.name, *array.shape) for name, array in batch.items()} == {
        "token_ids": ("int32", 4, 32),
        "segment_ids": ("int32", 4, 32),
        "padding_mask": ("int32", 4, 32),
        "mask_positions": ("int32", 4, 5),
        "masked_ids": ("int32", 4, 5),
        "mask_weights": ("float32", 4, 5),
        "next_sentence_labels": ("int32", 4),
    }


@pytest.mark.parametrize("bounds", [(0, 16, 40), (0, 3, 21, 40)])
def test_workers_shares_make_up_the_batch_and_its_cursor(data, bounds):
    def share(*rows, cursor=(0, 0)):
        return list(itertools.islice(data.share(40, range(*rows), seed=0, cursor=cursor), 6))

    whole = share(0, 40)
    cursor = whole[0][1]
    shares = [share(*rows, cursor=cursor) for rows in itertools.pairwise(bounds)]
    for (batch, after), *parts in zip(whole[1:], *shares, strict=False):
        np.testing.assert_equal(joined(part for part, _ in parts), batch)
        assert tuple(np.max([place for _, place in parts], axis=0)) == after
        assert [batch[x].sum() for x in ("mask_weights", "example_weights")] == pytest.approx(
            [1, 1]
        )


def test_a_worker_reads_as_much_among_eight_as_alone(data, monkeypatch):
    reads, read = [], data.blocks.read
    monkeypatch.setattr(data.blocks, "read", lambda *place: reads.append(1) or read(*place))

    def count(batch_size):
        reads.clear()
        list(itertools.islice(data.share(batch_size, range(8), seed=0), 40))
        return len(reads)

    assert count(64) < 1.5 * count(8)


def test_the_lanes_together_read_each_token_once_a_pass(small_blocks, corpus_file, tokenizer):
    recipe = ExampleConfig(max_seq_length=32, next_sentence=False, short_seq_prob=0)
    data, counts = PretrainingData(corpus_file, tokenizer, recipe), np.zeros(2890)
    for batch, _ in take(data, 50, 24, seed=0):  # Ten passes.
        is_masked = batch["mask_weights"] > 0
        batch["token_ids"][is_masked.nonzero()[0], batch["mask_positions"][is_masked]] = 0
        np.add.at(counts, [*batch["token_ids"].flat, *batch["masked_ids"][is_masked]], 1)
    assert set(counts[10:]) <= {9, 10, 11}


def test_a_cursor_gives_the_rest_of_the_stream(data):
    steps = take(data, 24, seed=3)
    assert steps[-1][1][0] > 4  # Into the second pass.
    for done in (1, 13):
        np.testing.assert_equal(
            take(data, 24 - done, seed=3, cursor=steps[done - 1][1]), steps[done:]
        )


def test_a_late_cursor_replays_nothing(data):
    ((_, cursor),) = take(data, 1, 1, seed=0, cursor=(10**12, 2))
    assert cursor == (10**12, 3)


def test_passes_and_seeds_give_fresh_examples(data):
    rows = [
        row.tobytes()
        for seed in (0, 1)
        for b, _ in take(data, 30, seed=seed)
        for row in b["token_ids"]
    ]
    assert len(set(rows)) > 0.98 * len(rows)


def test_evaluation_is_spread_and_the_same_at_any_batch_size(data):
    small = list(data.evaluation_batches(7))
    whole = joined(data.evaluation_batches(1000))
    np.testing.assert_equal(joined(small), whole)
    assert {len(batch["token_ids"]) for batch in small[:-1]} == {7}
    assert len(set((small[0]["masked_ids"][:, 0] - 10) // 72)) > 3


def test_one_sentence_documents_train_without_next_sentence(tmp_path, tokenizer):
    (tmp_path / "a.txt").write_text("w1 w2\n")
    data = PretrainingData(str(tmp_path / "a.txt"), tokenizer, ExampleConfig(next_sentence=False))
    ((batch, _),) = take(data, 1, 3, seed=0)
    assert "next_sentence_labels" not in batch
    assert batch["padding_mask"].sum(1).tolist() == [4, 4, 4]


@pytest.mark.usefixtures("small_blocks")
def test_thin_rounds_do_not_stop_a_run(corpus_file, tokenizer):
    Path(corpus_file).write_text(Path(corpus_file).read_text()[:800] + "\n" * 20_000)
    steps = take(PretrainingData(corpus_file, tokenizer, RECIPE), 2, seed=0)
    assert steps[-1][1][0] > 5


def test_a_fault_met_while_streaming_is_an_input_error(data, corpus_file):
    content = Path(corpus_file).read_bytes()
    Path(corpus_file).write_bytes(content.replace(b"w1441", b"w144\xff"))
    with pytest.raises(InputError, match=r"corpus\.txt, line 261"):
        take(data, 100, seed=0)
    with pytest.raises(InputError, match=r"corpus\.txt, line 261"):
        list(data.evaluation_batches(8))


def test_an_epoch_without_examples_ends_the_stream(data, corpus_file):
    Path(corpus_file).write_text("\n" * 20_000)
    with pytest.raises(InputError, match="no example in a whole epoch"):
        take(data, 1, seed=0)


def test_an_impossible_recipe_names_its_flag():
    with pytest.raises(InputError, match="--masked_lm_prob is 15, but must be from 0 to 1"):
        ExampleConfig(masked_lm_prob=15)


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("whole_words", [False, True])
def test_the_paper_s_shares_hold_on_wikitext(real_data, whole_words):
    tokenizer = BertTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2")
    recipe = ExampleConfig(do_whole_word_mask=whole_words)
    data = PretrainingData(str(real_data / "wikitext-2"), tokenizer, recipe)
    batch = joined(batch for batch, _ in take(data, 40, 256, seed=0))
    is_real = batch["mask_weights"] > 0
    shown = np.take_along_axis(batch["token_ids"], batch["mask_positions"], 1)[is_real]
    shares = [
        is_real.sum() / batch["padding_mask"].sum(),
        (shown == tokenizer.vocabulary.mask_id).mean(),
        (shown == batch["masked_ids"][is_real]).mean(),
        batch["next_sentence_labels"].mean(),
    ]
    assert batch["padding_mask"].sum() > 1_000_000
    assert shares == pytest.approx([0.15, 0.8, 0.1, 0.5], abs=0.005)
