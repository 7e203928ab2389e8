"""BERT (Devlin et al. 2018)."""

from keras_bert.families.family import Family, Head

_BLOCK = "encoder.layer.{}"


def heads(prefix: str) -> dict[str, Head]:
    """Returns BERT's heads for fine-tuning, under class names that start with `prefix`."""
    linear = {"output": "classifier"}
    return {
        "classification": Head(f"{prefix}ForSequenceClassification", linear, has_pooler=True),
        "question_answering": Head(
            f"{prefix}ForQuestionAnswering", {"output": "qa_outputs"}, dropout=None
        ),
        "tagging": Head(f"{prefix}ForTokenClassification", linear),
        "multiple_choice": Head(f"{prefix}ForMultipleChoice", linear, has_pooler=True),
        "embedding": Head(f"{prefix}Model", {}, has_pooler=True),
    }


FAMILY = Family(
    scope="bert",
    encoder={
        "tokens": "embeddings.word_embeddings",
        "segments": "embeddings.token_type_embeddings",
        "positions": "embeddings.position_embeddings",
        "embeddings_norm": "embeddings.LayerNorm",
        "qkv": tuple(f"{_BLOCK}.attention.self.{part}" for part in ("query", "key", "value")),
        "projection": f"{_BLOCK}.attention.output.dense",
        "attention_norm": f"{_BLOCK}.attention.output.LayerNorm",
        "intermediate_dense": f"{_BLOCK}.intermediate.dense",
        "output_dense": f"{_BLOCK}.output.dense",
        "output_norm": f"{_BLOCK}.output.LayerNorm",
        "pooler": "pooler.dense",
    },
    heads={
        **heads("Bert"),
        "fill_mask": Head(
            "BertForMaskedLM",
            {
                "transform": "cls.predictions.transform.dense",
                "transform_norm": "cls.predictions.transform.LayerNorm",
                "output": "cls.predictions",
                "decoder": "cls.predictions.decoder",
                "next_sentence": "cls.seq_relationship",
            },
            has_pooler=True,
        ),
    },
    required={"position_embedding_type": "absolute"},
)

# The classes with a next-sentence head: beside the masked language model, and alone.
BOTH_HEADS, NEXT_SENTENCE_ALONE = "BertForPreTraining", "BertForNextSentencePrediction"

# The heads' tensors in Google's TF1 checkpoints. The other names follow a rule.
GOOGLE_NAMES = {
    "output_weights": "classifier.weight",
    "output_bias": "classifier.bias",
    "cls/squad/output_weights": "qa_outputs.weight",
    "cls/squad/output_bias": "qa_outputs.bias",
    "cls/predictions/output_bias": "cls.predictions.bias",
    "cls/seq_relationship/output_weights": "cls.seq_relationship.weight",
    "cls/seq_relationship/output_bias": "cls.seq_relationship.bias",
}
