import dataclasses

import numpy as np
import pytest

import keras_bert
from keras_bert.data.readers.texts import Example
from keras_bert.distill import pruning
from keras_bert.distill.budget import Cost, Limits, best_fit
from keras_bert.families import FAMILIES
from keras_bert.pipelines.loading import pipeline_of
from tests import support

ROWS = [
    Example(text, None, None, None, 0) for text, _ in support.reviews(300) if text.count(" ") == 5
]
SHAPE = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64}


def checkpoint_of(model):
    vocabulary = keras_bert.BertTokenizer(support.TOKENS).vocabulary
    return model.to_checkpoint().replace(vocabulary=vocabulary)


def outputs(checkpoint):
    pipeline = pipeline_of(checkpoint)
    inputs = pipeline.prepare(pipeline.tensors_of(ROWS)).inputs
    return np.concatenate([*pipeline.forward(pipeline.model, inputs).values()])


def test_the_layer_heads_units_and_width_that_do_nothing_are_the_ones_to_go():
    """The model is a small one, scattered in a larger one. Pruning must find it again."""
    model, rng = (
        support.tiny_model("classification", num_hidden_layers=4, **SHAPE),
        np.random.default_rng(0),
    )
    is_wide = rng.permutation(32) < 16

    def keep(weight, is_kept, axis):
        weight.assign(weight * np.expand_dims(is_kept, 1 - axis))

    embeddings = model.encoder.embeddings
    for table in (embeddings.tokens, embeddings.positions, embeddings.segments):
        keep(table, is_wide, 1)
    embeddings.norm.gamma.assign(np.float32(is_wide))
    keep(model.encoder.pooler.kernel, is_wide, 1)
    for number, block in enumerate(model.encoder.blocks):
        heads, units = np.repeat(rng.permutation(4) < 2, 8), rng.permutation(64) < 16
        for layer, is_read in ((block.attention.projection, heads), (block.output_dense, units)):
            keep(layer.kernel, is_read & (number != 1), 0)
            keep(layer.kernel, is_wide, 1)
        for norm in (block.attention_norm, block.output_norm):
            # Half of the units are 0, so normalising makes the others larger by √2.
            norm.gamma.assign(np.float32(is_wide) / 2**0.5)
    embeddings.norm.gamma.assign(np.float32(is_wide) / 2**0.5)

    parent = checkpoint_of(model)
    config = support.tiny_config(num_hidden_layers=3, intermediate_size=16)
    student, layers, width = pruning.Pruner(parent, ROWS).pruned(config)
    assert layers.tolist() == [0, 2, 3]
    assert width.tolist() == np.flatnonzero(is_wide).tolist()
    expected, found = outputs(parent), outputs(student)
    assert np.square(found - expected).mean() < 0.1 * expected.var(axis=0).mean()


@pytest.mark.parametrize(
    ("model_type", "task", "changes"),
    [
        ("modernbert", "tagging", {"num_hidden_layers": 6}),
        pytest.param("mpnet", "embedding", {}, marks=pytest.mark.exhaustive),
        pytest.param(
            "electra", "classification", {"embedding_size": 32}, marks=pytest.mark.exhaustive
        ),
        pytest.param("electra", "tagging", {"embedding_size": 16}, marks=pytest.mark.exhaustive),
        *(
            pytest.param(
                x, "classification", {}, marks=() if x == "albert" else pytest.mark.exhaustive
            )
            for x in FAMILIES
        ),
    ],
)
def test_any_family_prunes_to_a_folder_that_still_answers_like_its_parent(
    model_type, task, changes, tmp_path
):
    changes = {"num_hidden_layers": 3, "initializer_range": 0.05, **SHAPE, **changes}
    parent = checkpoint_of(support.tiny_model(task, model_type=model_type, **changes))
    parent = pruning.with_projection(parent) if task == "embedding" else parent
    pruner, shapes, expected = pruning.Pruner(parent, ROWS), pruning.shapes(parent), outputs(parent)
    assert shapes[-1] == parent.config
    np.testing.assert_allclose(outputs(pruner.pruned(parent.config).model), expected, atol=1e-5)
    assert (shapes[0].num_hidden_layers, shapes[0].num_attention_heads) == (1, 1)

    config = next(x for x in shapes if x.num_attention_heads == 3)
    student, layers, _ = pruner.pruned(config)
    assert config.num_hidden_layers < parent.config.num_hidden_layers
    if model_type == "modernbert":  # Its every third layer is global.
        assert (layers % 3).tolist() == [x % 3 for x in range(len(layers))]
    pipeline_of(student).model.save_pretrained(tmp_path)
    stored = keras_bert.load(tmp_path).model
    assert stored.config.hidden_size == 24
    assert stored.load_report.unused == ()
    found = outputs(stored.to_checkpoint())
    assert np.linalg.norm(found - expected) < 0.5 * np.linalg.norm(expected)


@pytest.mark.parametrize("limit", [0.5, 2, 4, 9, 30])
def test_the_search_fills_a_budget_in_a_few_measurements(limit):
    whole = checkpoint_of(support.tiny_model())
    config = dataclasses.replace(keras_bert.BertConfig(), num_hidden_layers=6, hidden_size=384)
    shapes = pruning.shapes(
        whole.replace(config=dataclasses.replace(config, intermediate_size=1536))
    )
    tried = []

    def load(x):
        tried.append(x)
        return (0.3 + (10_000 * x.hidden_size + pruning.arithmetic(x)) / 1e6) / limit

    place = best_fit(shapes, load)
    assert len(tried) <= 6
    if limit in (0.5, 30):
        assert place == (None if limit < 1 else len(shapes) - 1)
    else:
        assert 0.9 < load(shapes[place]) <= 1


def test_the_tighter_limit_counts_and_only_a_missed_one_is_raised():
    budget, cost = Limits(max_size_mb=4, max_latency_ms=10), Cost(size_mb=6, latency_ms=1)
    assert budget.load(cost) == 1.5
    assert str(budget.raised_for(cost)) == "--max_size_mb=6.5 --max_latency_ms=10"
