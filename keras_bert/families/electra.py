"""ELECTRA (Clark et al. 2020): BERT's blocks, no pooler, and embeddings of any width.

A discriminator is an encoder to fine-tune, and a generator is a masked language model.
"""

import dataclasses
from typing import Any

from keras_bert.config import Activation, BertConfig, Rate
from keras_bert.families import albert, bert
from keras_bert.families.family import Family, Head, bert_embeddings
from keras_bert.layers import BertEmbeddings


@dataclasses.dataclass(frozen=True, kw_only=True)
class ElectraConfig(albert.FactorizedConfig):
    # Of the multiple-choice head.
    summary_activation: Activation = "gelu"
    summary_last_dropout: Rate = 0.1


def _embeddings(config: BertConfig, **kwargs: Any) -> BertEmbeddings:
    """Unlike ALBERT, ELECTRA has no projection where the two widths are equal."""
    is_projected = config.embedding_width != config.hidden_size
    return (albert.factorized_embeddings if is_projected else bert_embeddings)(config, **kwargs)


FAMILY = Family(
    scope="electra",
    encoder={
        **{role: scope for role, scope in bert.FAMILY.encoder.items() if role != "pooler"},
        "embeddings_projection": "embeddings_project",
    },
    heads={
        **bert.heads("Electra"),
        "classification": Head(
            "ElectraForSequenceClassification",
            {"transform": "classifier.dense", "output": "classifier.out_proj"},
            activation="gelu",
            input_dropout="classifier_dropout",
        ),
        "multiple_choice": Head(
            "ElectraForMultipleChoice",
            {"transform": "sequence_summary.summary", "output": "classifier"},
            activation="summary_activation",
            dropout="summary_last_dropout",
        ),
        "fill_mask": Head(
            "ElectraForMaskedLM",
            {
                "transform": "generator_predictions.dense",
                "transform_norm": "generator_predictions.LayerNorm",
                "output": "generator_lm_head",
                "decoder": "generator_lm_head",
            },
            activation="gelu",
        ),
        "embedding": Head("ElectraModel", {}),
    },
    embeddings=_embeddings,
    config_class=ElectraConfig,
    defaults={"hidden_size": 256, "num_attention_heads": 4, "intermediate_size": 1024},
    required={
        **bert.FAMILY.required,
        "summary_type": "first",
        "summary_use_proj": True,
        "summary_proj_to_labels": False,
        "summary_first_dropout": 0,
    },
)
