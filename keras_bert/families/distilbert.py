"""DistilBERT (Sanh et al. 2019): BERT's block, with no segments and no pooler."""

import dataclasses

from keras_bert.config import BertConfig, DropoutRate
from keras_bert.families.family import Family, Head

_BLOCK = "transformer.layer.{}"
_SEQUENCE_HEAD = {"transform": "pre_classifier", "output": "classifier"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistilBertConfig(BertConfig):
    qa_dropout: DropoutRate = None


FAMILY = Family(
    scope="distilbert",
    encoder={
        "tokens": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "embeddings_norm": "embeddings.LayerNorm",
        "qkv": tuple(f"{_BLOCK}.attention.{part}_lin" for part in "qkv"),
        "projection": f"{_BLOCK}.attention.out_lin",
        "attention_norm": f"{_BLOCK}.sa_layer_norm",
        "intermediate_dense": f"{_BLOCK}.ffn.lin1",
        "output_dense": f"{_BLOCK}.ffn.lin2",
        "output_norm": f"{_BLOCK}.output_layer_norm",
    },
    heads={
        "classification": Head(
            "DistilBertForSequenceClassification", _SEQUENCE_HEAD, activation="relu"
        ),
        "question_answering": Head(
            "DistilBertForQuestionAnswering", {"output": "qa_outputs"}, dropout="qa_dropout"
        ),
        "tagging": Head(
            "DistilBertForTokenClassification",
            {"output": "classifier"},
            dropout="hidden_dropout_prob",
        ),
        "multiple_choice": Head("DistilBertForMultipleChoice", _SEQUENCE_HEAD, activation="relu"),
        "fill_mask": Head(
            "DistilBertForMaskedLM",
            {
                "transform": "vocab_transform",
                "transform_norm": "vocab_layer_norm",
                "output": "vocab_projector",
                "decoder": "vocab_projector",
            },
        ),
        "embedding": Head("DistilBertModel", {}),
    },
    config_class=DistilBertConfig,
    config_keys={
        "hidden_size": "dim",
        "num_hidden_layers": "n_layers",
        "num_attention_heads": "n_heads",
        "intermediate_size": "hidden_dim",
        "hidden_act": "activation",
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "attention_dropout",
        "classifier_dropout": "seq_classif_dropout",
    },
    constants={"type_vocab_size": 0, "layer_norm_eps": 1e-12},
    defaults={"num_hidden_layers": 6, "classifier_dropout": 0.2, "qa_dropout": 0.1},
)
