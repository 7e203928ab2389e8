"""What tells one architecture from another: its config, layers, heads and tensors' names.

Models know their layers by role, such as "qkv" or "output". A family says under which scope
`transformers` stores each role. The tensors themselves are `scope.weight` and `scope.bias`.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np

from keras_bert.config import BertConfig
from keras_bert.layers import BertEmbeddings, TransformerBlock


@dataclasses.dataclass(frozen=True)
class Head:
    """What stands on the encoder for one task.

    The role "output" is the last linear layer. "transform" is a dense layer before it, and
    "transform_norm" a LayerNorm between the two. A masked language model's output is a bias, and
    its "decoder" the embedding table over again.
    """

    architecture: str  # The class in `transformers`.
    scopes: Mapping[str, str]
    has_pooler: bool = False
    activation: str = "hidden_act"  # Of the transform: a name, or the config's field that has it.
    dropout: str | None = "classifier_dropout"  # The config's field for the rate before "output".
    input_dropout: str | None = None  # The config's field for the rate before the transform.


def bert_embeddings(
    config: BertConfig, layer: Callable[..., BertEmbeddings] = BertEmbeddings, **kwargs: Any
) -> BertEmbeddings:
    """Builds BERT's embeddings, or a subclass. A family without the role has no position table."""
    has_positions = "positions" in config.family.encoder
    return layer(
        config.vocab_size,
        config.embedding_width,
        max_position_embeddings=config.max_position_embeddings if has_positions else 0,
        type_vocab_size=config.type_vocab_size,
        use_bias=config.family.has_biases,
        layer_norm_eps=config.layer_norm_eps,
        initializer_range=config.initializer_range,
        **{"dropout": config.hidden_dropout_prob} | kwargs,
    )


def bert_block(
    config: BertConfig, index: int, layer: type[TransformerBlock] = TransformerBlock, **kwargs: Any
) -> TransformerBlock:
    """Builds BERT's block, or a subclass."""
    block = layer(
        config.num_attention_heads,
        config.intermediate_size,
        activation=config.hidden_act,
        dropout=config.hidden_dropout_prob,
        attention_dropout=config.attention_probs_dropout_prob,
        layer_norm_eps=config.layer_norm_eps,
        initializer_range=config.initializer_range,
        **kwargs,
    )
    block.build((None, config.hidden_size))
    return block


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """One architecture. Each default is BERT's."""

    scope: str  # Of the whole encoder, in a model with a head.
    # Each role's scope inside that one, where "{}" is a block's number. Several scopes are the
    # parts of one layer, side by side.
    encoder: Mapping[str, str | tuple[str, ...]]
    heads: Mapping[str, Head]  # By task.

    # These build the layers, from the config and Keras's `dtype` and `name`. Each layer but the
    # norm has `layers_by_role`. A block also gets its index, and is called as `TransformerBlock`.
    embeddings: Callable[..., BertEmbeddings] = bert_embeddings
    block: Callable[..., keras.Layer] = bert_block
    # It is called on the layout's `sequence_ids`, and returns every block's `attention_bias`.
    relative_positions: Callable[..., keras.Layer] | None = None
    final_norm: Callable[..., keras.Layer] | None = None
    has_biases: bool = True  # In its dense layers and LayerNorms. An output layer always has one.

    config_class: type[BertConfig] = BertConfig  # A subclass holds the family's own fields.
    # The fields that config.json names otherwise, those that it doesn't hold, and those whose
    # default in `transformers` is not BERT's.
    config_keys: Mapping[str, str] = dataclasses.field(default_factory=dict)
    constants: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Keys of config.json that describe another model unless they have these values.
    required: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Rewrites a config.json whose keys have had several forms.
    normalize_config: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict
    intermediate_size: Callable[[int], int] = lambda width: 4 * width  # For `from_size`.

    @property
    def stored_fields(self) -> list[str]:
        """The fields of the config that its files hold."""
        return [
            x.name for x in dataclasses.fields(self.config_class) if x.name not in self.constants
        ]

    @property
    def has_next_sentence(self) -> bool:
        return "next_sentence" in self.heads["fill_mask"].scopes

    def encoder_scopes(self, role: str, block: int | str = 0) -> list[str]:
        scopes = self.encoder[role]
        parts = [scopes] if isinstance(scopes, str) else scopes
        return [f"{self.scope}.{part.format(block)}" for part in parts]

    def encoder_tensor(self, role: str) -> str | None:
        """Returns the name of a layer's weight, such as the token table, if the family has it."""
        return f"{self.encoder_scopes(role)[0]}.weight" if role in self.encoder else None

    def head_tensor(self, task: str, role: str = "output", leaf: str = "bias") -> str | None:
        scope = self.heads[task].scopes.get(role) if task in self.heads else None
        return scope and f"{scope}.{leaf}"

    def is_in_encoder(self, name: str) -> bool:
        return name.startswith(f"{self.scope}.")

    def lowest_layers(self, tensors: Mapping[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        """Drops the tensors that only the layers above the lowest `count` read."""
        scopes = (self.encoder_scopes(role, "{}") for role in self.encoder)
        numbered = {x.partition("{}")[0] for parts in scopes for x in parts if "{}" in x}

        def block_of(name: str) -> int:
            rests = (name.removeprefix(start) for start in numbered if name.startswith(start))
            return int(next(rests, "0").partition(".")[0])

        return {name: tensor for name, tensor in tensors.items() if block_of(name) < count}

    def respelt(self, name: str) -> str:
        """Returns a stored tensor's name as a model with a head has it today."""
        name = re.sub(r"^(module\.|_orig_mod\.)+", "", name)  # PyTorch's DataParallel and compile.
        roots = {self.encoder_scopes(role)[0].split(".")[1] for role in self.encoder}
        if name.partition(".")[0] in roots:
            name = f"{self.scope}.{name}"
        if name == self.head_tensor("fill_mask", "decoder"):
            return str(self.head_tensor("fill_mask"))
        if re.fullmatch(r"[^.]+\.\d+\.\w+", name):  # A numbered weight of a user's own task.
            return name
        return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
