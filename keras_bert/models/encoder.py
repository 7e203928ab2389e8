"""The BERT encoder (section 3 of the paper)."""

from collections.abc import Mapping
from typing import Any

from keras import ops

from keras_bert.checkpoints.loader import is_lora
from keras_bert.checkpoints.pretrained import StoredEncoder
from keras_bert.config import BertConfig, check_length
from keras_bert.keras_compat.internals import set_symbolic_mask
from keras_bert.keras_compat.layers import WithMask, recomputed
from keras_bert.layers.layout import BatchLayout, as_inputs
from keras_bert.layers.parts import Tensor, dense, serializable


@serializable
class BertEncoder(StoredEncoder):
    """Embeddings, a stack of Transformer blocks, and the pooler.

    >>> import keras
    >>> encoder = BertEncoder(BertConfig.from_size("tiny"))
    >>> outputs = encoder({"token_ids": keras.ops.ones((2, 5), "int32")})
    >>> tuple(outputs["sequence_output"].shape), tuple(outputs["pooled_output"].shape)
    ((2, 5, 128), (2, 128))

    The inputs are `token_ids`, and optionally `segment_ids` and `padding_mask`, each
    [batch, length]. `sequence_output` carries the padding mask as its Keras mask. On request,
    `hidden_states` lists the embeddings and each block's output, and `attention_scores` each
    block's [batch, heads, length, length] weights.

    Where the embeddings and the lowest blocks are frozen, training may pass what they give as
    `frozen_output`, [batch, length, width], and they are skipped.

    `pooler=False` leaves out `pooled_output`, as do the families that have no pooler.
    `recompute_activations` saves memory in training for a third more arithmetic.
    """

    def __init__(
        self,
        config: BertConfig,
        *,
        pooler: bool = True,
        recompute_activations: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(config, **kwargs)
        self.recompute_activations = recompute_activations
        family, width, dtype = config.family, config.hidden_size, self.dtype_policy
        self.embeddings = family.embeddings(config, dtype=dtype, name="embeddings")
        self.blocks = [
            family.block(config, index, dtype=dtype, name=f"block_{index}")
            for index in range(config.num_blocks)
        ]
        self.position_bias = self.final_norm = self.pooler = None  # BERT has the pooler alone.
        if family.relative_positions:
            self.position_bias = family.relative_positions(
                config, dtype=dtype, name="position_bias"
            )
        if family.final_norm:
            self.final_norm = family.final_norm(config, dtype=dtype, name="final_norm")
        if pooler and "pooler" in family.encoder:
            stddev = config.initializer_range
            self.pooler = dense(width, width, stddev, activation="tanh", dtype=dtype, name="pooler")
        self._with_mask = WithMask(dtype=dtype, name="mask")
        self.built = True
        self.trainable = kwargs.get("trainable", True)  # Now that there are layers to hand it to.

    def call(
        self,
        inputs: Mapping[str, Tensor] | Tensor,
        training: bool | None = None,
        return_hidden_states: bool = False,
        return_attention_scores: bool = False,
    ) -> dict[str, Any]:
        inputs = as_inputs(inputs)
        check_length(self.config, inputs["token_ids"].shape[-1] or 0)
        layout = BatchLayout.of(inputs)
        if "frozen_output" in inputs:
            first = [block.trainable for block in self.blocks].index(True)
            x = ops.cast(layout.flatten(inputs["frozen_output"]), self.compute_dtype)
        else:
            first = 0
            x = self.embeddings(
                layout.flatten(inputs["token_ids"]),
                segment_ids=layout.flatten(inputs["segment_ids"]),
                position_ids=self._position_ids(inputs["token_ids"], layout),
                training=training,
            )  # [tokens, width]
        bias = {}
        if self.position_bias is not None:
            bias["attention_bias"] = self.position_bias(layout.sequence_ids)

        # A head that reads few positions names them, [CLS] first. The last block skips the rest.
        #   tokens              [CLS] a [MASK] c [SEP]
        #   output_positions    0 2
        #   sequence_output     the vectors of [CLS] and [MASK], which attended to all five
        positions = inputs.get("output_positions")  # [batch, n]
        hidden_states, attention_scores = [x], []
        arguments = {"layout": layout, "training": training}
        for depth in range(first, self.config.num_hidden_layers):
            block = self.blocks[depth % len(self.blocks)]
            is_last = depth == self.config.num_hidden_layers - 1
            if is_last and positions is not None:
                arguments["output_positions"] = layout.locate(positions)
            if return_attention_scores:
                x, weights = block(x, return_attention_scores=True, **bias, **arguments)
                attention_scores.append(weights)
            elif training and self.recompute_activations:
                x = recomputed(block, {"inputs": x, **bias}, **arguments)
            else:
                x = block(x, **bias, **arguments)
            if is_last and self.final_norm is not None:
                x = self.final_norm(x)
            if not (is_last and positions is not None):
                hidden_states.append(x)

        if positions is None:
            sequence = self._with_mask((layout.unflatten(x), inputs["padding_mask"]))
        else:
            sequence = ops.reshape(x, (*ops.shape(positions), x.shape[-1]))
        outputs = {"sequence_output": sequence}
        if self.pooler is not None:
            outputs["pooled_output"] = self.pooler(sequence[:, 0])
        if return_hidden_states:
            outputs["hidden_states"] = [layout.unflatten(state) for state in hidden_states]
        if return_attention_scores:
            outputs["attention_scores"] = attention_scores
        return outputs

    def _position_ids(self, token_ids: Tensor, layout: BatchLayout) -> Tensor:
        """Returns the row of the position table that each token reads, [tokens]."""
        if not self.config.first_position:
            return layout.position_ids
        # RoBERTa's tokens    <s> a b </s> <pad> <pad>
        # their rows           2  3 4  5     1     1
        pad_id = self.config.first_position - 1
        is_counted = ops.cast(ops.not_equal(token_ids, pad_id), "int32")
        return layout.flatten(ops.cumsum(is_counted, axis=1) * is_counted + pad_id)

    def enable_lora(self, rank: int) -> None:
        """Freezes the encoder, and trains an update of this rank to each block's Q, K and V.

        That is LoRA (Hu et al. 2021). `save_pretrained` merges the updates into the weights.
        """
        self.trainable = True
        for block in self.blocks:
            block.layers_by_role()["qkv"].enable_lora(rank)
        for weight in self.weights:
            weight.trainable = is_lora(weight)

    def compute_output_spec(self, inputs: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Carries the mask in functional models too."""
        outputs = super().compute_output_spec(inputs, *args, **kwargs)
        if isinstance(inputs, Mapping) and "padding_mask" in inputs:
            set_symbolic_mask(outputs["sequence_output"], ops.cast(inputs["padding_mask"], "bool"))
        return outputs
