import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from keras_bert.data.pretraining import pairs
from keras_bert.data.pretraining.documents import Documents
from keras_bert.data.pretraining.masking import ExampleConfig

UNK, CLS, SEP, PAD = range(4)


def examples(tokenizer, *, sentence, document, count, seed=0, **recipe):
    """Returns the examples of equal documents whose tokens count up from 10."""
    total = document * count
    text = Documents(np.arange(total) + 10, *(np.arange(0, total, n) for n in (sentence, document)))
    rng = np.random.default_rng(seed)
    return pairs.make_examples([text], tokenizer.vocabulary, ExampleConfig(**recipe), rng)[:]


def segments(batch):
    """Yields each row's segments as places in the corpus, after checking the row's frame."""
    for row, segment_ids, mask in zip(
        batch["token_ids"], batch["segment_ids"], batch["padding_mask"], strict=True
    ):
        seps = np.flatnonzero(row == SEP)
        place = np.arange(len(row))
        assert row[0] == CLS
        assert (row[seps[-1] + 1 :] == PAD).all()
        assert (mask == (place <= seps[-1])).all()
        assert (segment_ids == ((place > seps[0]) & (place <= seps[-1]))).all()
        yield [part[1:] - 10 for part in np.split(row, seps)[:-1]]


@pytest.mark.parametrize("sentence", [5, 100])
def test_label_0_follows_on_and_label_1_is_from_another_document(tokenizer, sentence):
    batch = examples(tokenizer, sentence=sentence, document=100, count=50, max_seq_length=32)
    for (a, b), label in zip(segments(batch), batch["next_sentence_labels"], strict=True):
        assert (np.diff(a) == 1).all()
        assert (np.diff(b) == 1).all()
        assert (a[0] // 100, b[0] // 100) == (a[-1] // 100, b[-1] // 100)
        assert b[0] // 100 != a[0] // 100 if label else b[0] == a[-1] + 1


@pytest.mark.parametrize("sentence", [25, 200])
def test_half_of_the_pairs_are_random_even_with_long_sentences(tokenizer, sentence):
    batch = examples(tokenizer, sentence=sentence, document=200, count=5000)
    labels = batch["next_sentence_labels"]
    assert labels.mean() == pytest.approx(0.5, abs=0.002)
    assert labels[:5000].mean() == pytest.approx(0.5, abs=0.005)


def test_little_text_is_lost(tokenizer):
    batch = examples(tokenizer, sentence=40, document=400, count=50)
    assert 0.97 * 20_000 < (batch["token_ids"] >= 10).sum() <= 20_000


@pytest.mark.parametrize("sentences", [3, 12])
def test_neither_the_lengths_nor_a_finished_b_give_the_label_away(tokenizer, sentences):
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *rng.integers(4, 40, 300_000)])
    firsts = starts[:-1][np.append(True, rng.random(299_999) < 1 / sentences)]
    text = Documents(np.full(starts[-1], 10), starts[:-1], firsts)
    spans = pairs.make_examples([text], tokenizer.vocabulary, ExampleConfig(), rng).spans
    a, b, labels = spans[:, 1] - spans[:, 0], spans[:, 3] - spans[:, 2], spans[:, 4]
    clues = np.stack([a, b, a + b, np.isin(spans[:, 3], firsts), np.isin(spans[:, 2], starts)], 1)
    guesser = DecisionTreeClassifier(min_samples_leaf=200, random_state=0)
    assert guesser.fit(clues[::2], labels[::2]).score(clues[1::2], labels[1::2]) < 0.51


def test_full_rows_hold_all_documents_with_a_separator_after_each(tokenizer):
    recipe = {"next_sentence": False, "full_rows": True, "short_seq_prob": 0}
    batch = examples(tokenizer, sentence=7, document=14, count=20, max_seq_length=32, **recipe)
    text = batch["token_ids"][:, 1:-1]
    assert batch["padding_mask"].all()
    assert sorted(text[text != SEP]) == list(range(10, 290))
    assert ((text[:, 1:] == SEP) == (text[:, :-1] % 14 == 9)).all()


def test_a_tenth_of_the_sequences_are_short(tokenizer):
    batch = examples(tokenizer, sentence=20, document=200_000, count=2)
    assert (batch["padding_mask"][:, -1] == 0).mean() == pytest.approx(0.1, abs=0.02)


def test_single_segments_cover_the_text_once_within_documents(tokenizer):
    batch = examples(
        tokenizer, sentence=7, document=70, count=9, max_seq_length=32, next_sentence=False
    )
    rows = [a for (a,) in segments(batch)]
    assert "next_sentence_labels" not in batch
    assert all(row[0] // 70 == row[-1] // 70 for row in rows)
    assert sorted(np.concatenate(rows)) == list(range(630))


def test_one_document_gives_no_pairs(tokenizer):
    assert examples(tokenizer, sentence=5, document=100, count=1)["token_ids"].shape == (0, 128)
