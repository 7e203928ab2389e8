import numpy as np
import pytest
import tensorflow as tf

from examples import seq2seq

TINY = seq2seq.Size(max_length=3, width=8, steps=2, test_examples=4)


@pytest.fixture
def eager():
    """Two steps take far less time than tracing them would."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


def test_the_target_is_the_reversed_source_and_the_decoder_lags_one_behind():
    examples = seq2seq.make_examples(np.array([3]), 5, np.random.default_rng(0))
    (source, so_far), target = examples
    a, b, c = source[0, 2:]
    assert 0 not in (a, b, c)
    assert source.tolist() == [[0, 0, a, b, c]]
    assert target.tolist() == [[c, b, a, 0, 0]]
    assert so_far.tolist() == [[0, c, b, a, 0]]


@pytest.mark.parametrize("name", seq2seq.ARCHITECTURES)
def test_a_decoder_sees_the_source_but_not_its_own_future(name):
    model, _ = seq2seq.build(seq2seq.ARCHITECTURES[name], TINY)
    sources = np.array([[1, 2, 3], [1, 2, 3], [1, 2, 9]])
    so_far = np.array([[0, 3, 2], [0, 3, 9], [0, 3, 2]])
    plain, other_future, other_source = np.asarray(model((sources, so_far)))
    np.testing.assert_allclose(other_future[:2], plain[:2], atol=1e-6)
    assert np.abs(other_future[2] - plain[2]).max() > 1e-5
    assert np.abs(other_source[0] - plain[0]).max() > 1e-5


@pytest.mark.filterwarnings("ignore:Even though the `tf.config")
def test_a_tiny_run_scores_every_length_and_draws_its_picture(eager, tmp_path):
    results = seq2seq.run(TINY, str(tmp_path / "plot.png"), seed=0)
    assert [result.accuracy.shape for result in results.values()] == [(3,)] * 3
    alignments = [x.alignment for x in results.values() if x.alignment is not None]
    np.testing.assert_allclose(np.sum(alignments, axis=-1), np.ones((2, 3)), atol=1e-5)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
