import numpy as np
import pytest
from scipy import sparse

from keras_bert import InputError
from keras_bert.auto import active_learning, defaults, label_propagation
from keras_bert.auto.labelling import Pool
from keras_bert.auto.stored_vectors import vectors_of
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import TableOptions, as_source
from keras_bert.io.outputs import VECTORS


def pool_of(labels, *sheets, names=("cats", "dogs")):
    rows = [{"text": f"text {index}", "label": label} for index, label in enumerate(labels)]
    categories = as_source([{"label": name} for name in names])
    return Pool.read(as_source([rows, *sheets]), categories, TableOptions(), None, seed=0)


def test_a_class_spreads_along_a_chain_and_not_across_a_gap():
    chains = sparse.block_diag([sparse.diags([1.0] * 3, [-1, 0, 1], (4, 4))] * 3)
    seeds = np.zeros((12, 2))
    seeds[0, 1], seeds[7, 0] = 0.01, 1
    classes = label_propagation.propagated(sparse.csr_array(chains), seeds)
    assert classes.tolist() == [1] * 4 + [0] * 4 + [-1] * 4


def test_picks_come_from_different_doubtful_groups():
    graph = sparse.csr_array(sparse.block_diag([np.ones((5, 5))] * 4))
    logits = np.repeat([[20.0, 0], [0, 0], [0.1, 0], [0, 20]], 5, axis=0)
    picks = active_learning.most_informative(logits, graph, np.arange(20), np.zeros(0, int), 2)
    assert [row // 5 for row in picks] == [1, 2]


@pytest.mark.parametrize(
    ("labels", "fair"),
    [
        (["cats", "dogs"] * 20 + [""] * 50, 40),
        (["cats"] * 40 + [""] * 50, 0),  # They say nothing about the dogs.
        (["cats"] * 40, 40),  # There is no other text.
        (["cats", "dogs"] * 2 + [""] * 50, 0),  # So few are examples, and no sample.
    ],
)
def test_own_labels_give_a_score_only_if_they_may_be_a_sample(labels, fair):
    assert np.sum(pool_of(labels).split(seed=0).folds >= 0) == fair


def test_only_random_rows_are_held_out_and_the_reserve_stays_the_same():
    first = pool_of([""] * 400)
    reserve, others = ([first.texts[row].text for row in rows] for rows in first.candidates())
    assert (len(reserve), len(others)) == (80, 320)
    assert "for 3 more rounds, which is 150 labels" in first.labels_needed()
    picks = dict.fromkeys(reserve[:30], "random") | dict.fromkeys(others[:100], "informative")
    sheet = [{"text": x, "label": "cats", "picked_as": y, "row_key": ""} for x, y in picks.items()]
    second = pool_of([""] * 400, sheet)
    held_out = second.data.subset(np.flatnonzero(second.split(seed=0).folds >= 0))
    assert [row.text for row in held_out.rows] == reserve[:30]
    assert [second.texts[row].text for row in second.candidates()[0]] == reserve[30:]


def test_a_code_needs_rows():
    with pytest.raises(InputError, match="'LABEL_3' say nothing"):
        pool_of(["A", ""], names=("A", "LABEL_3"))
    assert len(pool_of(["A", "LABEL_3"], names=("A", "LABEL_3")).data) == 2


def test_vectors_are_reused_only_for_the_same_embedder_and_text(tmp_path):
    old, texts = tmp_path / "old", [f"text {index}" for index in range(20)]
    old.mkdir()

    def embedded(texts, identity="a", scale=1, output=None):
        asked = set()

        def embed(texts):
            asked.update(texts)
            return np.array([[scale * sum(text.encode())] for text in texts], np.float32)

        (new := tmp_path / f"new{len(list(tmp_path.iterdir()))}").mkdir()
        vectors = vectors_of(texts, embed, identity, [str(old)], str(output or new))
        assert vectors[:, 0].tolist() == [scale * sum(text.encode()) for text in texts]
        return len(asked)

    assert embedded(texts, output=old) == 20
    assert embedded(["Text 1", *texts[::-1]]) == 1 + 4  # Four are embedded again, as a check.
    assert embedded(texts, identity="b") == embedded(texts, scale=2) == 20
    (old / VECTORS).write_bytes(b"PK")
    assert embedded(texts) == 20


@pytest.mark.hub
@pytest.mark.parametrize(
    ("names", "is_english"),
    [
        (
            "refund chargeback overdraft login signup invoice onboarding billing shipping topup "
            "cancellation password subscription outage upgrade warranty complaint payout fraud bug",
            True,
        ),
        (
            "Rechnung Lieferung Kündigung Erstattung Passwort Anmeldung Beschwerde Vertrag Störung "
            "Bestellung Versand Garantie Zahlung Konto Umzug Tarif Betrug Fehler Angebot Termin",
            False,
        ),
    ],
)
def test_twenty_names_show_their_language(names, is_english):
    rows = [Example(name, None, None, None, 1) for name in names.split()]
    assert defaults.is_english(rows) == is_english
