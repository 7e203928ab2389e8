"""From Seq2Seq to the Transformer: three models learn to reverse a sequence.

    python examples/seq2seq.py --output=seq2seq.png

It needs matplotlib. docs/seq2seq.md explains the result.
"""

import argparse
import dataclasses
import time
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
from keras import layers
from matplotlib.figure import Figure

from keras_bert.layers import BertEmbeddings, MultiHeadAttention, TransformerBlock

# The blank pads a source on the left, so it also ends the reversed one. No model needs a mask.
SYMBOLS = "·abcdefghijklmnopqrstuvwxyz"
BLANK = 0
BATCH_SIZE = 64
HEADS = 4

Tensor = Any
# From the source, the target so far and a width, to a vector for each output symbol
# [batch, length, width] and the alignment [batch, output, source] if there is one.
Architecture = Callable[[Tensor, Tensor, int], tuple[Tensor, Tensor | None]]


@dataclasses.dataclass(frozen=True)
class Size:
    max_length: int = 24
    width: int = 64
    steps: int = 1000
    test_examples: int = 200  # Of each length.


@dataclasses.dataclass(frozen=True)
class Result:
    accuracy: np.ndarray  # [max_length]: the share of flawless outputs, for lengths from 1.
    alignment: np.ndarray | None  # [output, source], for `sample`
    sample: np.ndarray  # [source]
    parameters: int
    cpu_seconds: float


def make_examples(
    lengths: np.ndarray, max_length: int, random: np.random.Generator
) -> tuple[tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Returns (sources, what the decoder has written so far) and the targets.

    source  · · c a t
    so far  · t a c ·
    target  t a c · ·
    """
    letters = random.integers(1, len(SYMBOLS), (len(lengths), max_length))
    targets = np.where(np.arange(max_length) < lengths[:, None], letters, BLANK)
    so_far = np.pad(targets[:, :-1], [(0, 0), (1, 0)], constant_values=BLANK)
    return (targets[:, ::-1], so_far), targets


def lstm_states(source: Tensor, so_far: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Returns the states of an encoder, and of a decoder that starts from the encoder's last."""
    unit_normal = keras.initializers.RandomNormal(stddev=1.0)  # As large as BertEmbeddings' output.
    embed = layers.Embedding(len(SYMBOLS), width, embeddings_initializer=unit_normal)
    encoder = layers.LSTM(width, return_sequences=True, return_state=True)
    encoded, *context = encoder(embed(source))
    return encoded, layers.LSTM(width, return_sequences=True)(embed(so_far), initial_state=context)


def one_context_vector(source: Tensor, so_far: Tensor, width: int) -> tuple[Tensor, None]:
    """Sutskever et al. 2014: the whole source must fit into the encoder's last state."""
    _, decoded = lstm_states(source, so_far, width)
    return decoded, None


def additive_attention(source: Tensor, so_far: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Each decoder state also looks back at the source, with Bahdanau et al.'s v·tanh(Wq + Uk)."""
    encoded, decoded = lstm_states(source, so_far, width)
    queries, keys = layers.Dense(width // 2)(decoded), layers.Dense(width // 2)(encoded)
    attention = layers.AdditiveAttention()
    context, alignment = attention([queries, encoded, keys], return_attention_scores=True)
    return layers.Concatenate()([decoded, context]), alignment


def transformer(source: Tensor, so_far: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Vaswani et al. 2017: attention alone. The encoder half is a one-layer BERT."""
    embed = BertEmbeddings(len(SYMBOLS), width, max_position_embeddings=source.shape[1], dropout=0)
    encoded = TransformerBlock(HEADS, 2 * width, dropout=0, attention_dropout=0)(embed(source))

    x = embed(so_far)
    x = layers.LayerNormalization()(x + MultiHeadAttention(HEADS)(x, use_causal_mask=True))
    context, alignments = MultiHeadAttention(HEADS)(x, encoded, return_attention_scores=True)
    x = layers.LayerNormalization()(x + context)
    transformed = layers.Dense(width)(layers.Dense(2 * width, activation="gelu")(x))
    return layers.LayerNormalization()(x + transformed), keras.ops.mean(alignments, axis=1)


ARCHITECTURES: dict[str, Architecture] = {
    "LSTM, one context vector": one_context_vector,
    "LSTM, additive attention": additive_attention,
    "Transformer": transformer,
}


def build(architecture: Architecture, size: Size) -> tuple[keras.Model, keras.Model | None]:
    """Returns a model of the logits and, on the same weights, one of the alignment."""
    inputs = tuple(keras.Input((size.max_length,), dtype="int32") for _ in range(2))
    vectors, alignment = architecture(inputs[0], inputs[1], size.width)
    model = keras.Model(inputs, layers.Dense(len(SYMBOLS))(vectors))
    return model, None if alignment is None else keras.Model(inputs, alignment)


def train_and_test(architecture: Architecture, size: Size, seed: int) -> Result:
    """Every architecture gets the same examples, optimizer and number of steps."""
    started = time.process_time()
    keras.utils.set_random_seed(seed)
    random = np.random.default_rng(seed)
    model, aligner = build(architecture, size)
    warmup = size.steps // 20
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, size.steps - warmup, warmup_target=0.01, warmup_steps=warmup
    )
    model.compile(
        keras.optimizers.Adam(rate, beta_2=0.98, global_clipnorm=1.0),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    lengths = random.integers(1, size.max_length + 1, size.steps * BATCH_SIZE)
    model.fit(*make_examples(lengths, size.max_length, random), BATCH_SIZE, verbose=0)

    # Greedy decoding is flawless exactly when each symbol is right given the true ones before it,
    # so one pass scores it.
    lengths = np.repeat(np.arange(1, size.max_length + 1), size.test_examples)
    inputs, targets = make_examples(lengths, size.max_length, random)
    is_flawless = (model.predict(inputs, 256, verbose=0).argmax(-1) == targets).all(-1)
    longest = tuple(part[-1:] for part in inputs)
    return Result(
        accuracy=is_flawless.reshape(size.max_length, -1).mean(-1),
        alignment=None if aligner is None else keras.ops.convert_to_numpy(aligner(longest))[0],
        sample=longest[0][0],
        parameters=model.count_params(),
        cpu_seconds=time.process_time() - started,
    )


def plot(results: Mapping[str, Result]) -> Figure:
    aligned = {name: x for name, x in results.items() if x.alignment is not None}
    figure = Figure(figsize=(13, 4.3), layout="constrained")
    curves, *maps = figure.subplots(1, 1 + len(aligned))
    for (name, result), style in zip(results.items(), ("s-", "o-", ".--"), strict=True):
        lengths = np.arange(1, len(result.accuracy) + 1)
        curves.plot(lengths, 100 * result.accuracy, style, label=name, markersize=5)
    curves.set(title="Reversing a sequence", xlabel="length", ylabel="flawless outputs (%)")
    curves.spines[["top", "right"]].set_visible(False)
    curves.legend(frameon=False, loc="lower left", fontsize=9)
    for axes, (name, result) in zip(maps, aligned.items(), strict=True):
        letters = [SYMBOLS[index] for index in result.sample]
        image = axes.imshow(result.alignment, cmap="Blues", vmin=0, vmax=1)
        axes.set(title=name, xlabel="source", ylabel="output")
        axes.set_xticks(range(len(letters)), letters, fontsize=8)
        axes.set_yticks(range(len(letters)), letters[::-1], fontsize=8)
    figure.colorbar(image, ax=maps, label="attention", shrink=0.8)
    return figure


def run(size: Size, output: str, seed: int) -> dict[str, Result]:
    results = {}
    for name, architecture in ARCHITECTURES.items():
        result = results[name] = train_and_test(architecture, size, seed)
        print(
            f"{name}: {result.accuracy.mean():.1%} flawless, {result.accuracy[-1]:.1%} at length "
            f"{size.max_length}; {result.parameters:,} weights, {result.cpu_seconds:.0f} s of CPU",
            flush=True,
        )
    plot(results).savefig(output, dpi=110)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Three models learn to reverse a sequence.")
    parser.add_argument("--output", default="seq2seq.png", help="the picture to write")
    parser.add_argument("--steps", type=int, default=Size.steps, help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    run(Size(steps=flags.steps), flags.output, flags.seed)
