"""RoBERTa (Liu et al. 2019): BERT's encoder, with other heads and no next-sentence task.

XLM-R (Conneau et al. 2020) and CamemBERT (Martin et al. 2020) differ from it in their tokenizers
and their classes' names alone.
"""

import dataclasses
from typing import Annotated

from keras_bert.config import BertConfig, Rule
from keras_bert.families import bert
from keras_bert.families.family import Family, Head

TokenId = Annotated[int, Rule("a token's id", lambda x: isinstance(x, int) and x >= 0)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RobertaConfig(BertConfig):
    pad_token_id: TokenId = 1

    @property
    def first_position(self) -> int:
        """Positions count on from the padding's id."""
        return self.pad_token_id + 1


def heads(prefix: str) -> dict[str, Head]:
    """Returns the heads, whose classes' names start with `prefix`."""
    return bert.heads(prefix) | {
        "classification": Head(
            f"{prefix}ForSequenceClassification",
            {"transform": "classifier.dense", "output": "classifier.out_proj"},
            activation="tanh",
            input_dropout="classifier_dropout",
        ),
        "multiple_choice": Head(
            f"{prefix}ForMultipleChoice",
            {"output": "classifier"},
            has_pooler=True,
            dropout="hidden_dropout_prob",
        ),
        "fill_mask": Head(
            f"{prefix}ForMaskedLM",
            {
                "transform": "lm_head.dense",
                "transform_norm": "lm_head.layer_norm",
                "output": "lm_head",
                "decoder": "lm_head.decoder",
            },
            activation="gelu",
        ),
    }


def _family(prefix: str) -> Family:
    return Family(
        scope="roberta",
        encoder=bert.FAMILY.encoder,
        heads=heads(prefix),
        config_class=RobertaConfig,
        defaults={"max_position_embeddings": 514},
        required=bert.FAMILY.required,
    )


FAMILY, XLM_ROBERTA, CAMEMBERT = map(_family, ("Roberta", "XLMRoberta", "Camembert"))
