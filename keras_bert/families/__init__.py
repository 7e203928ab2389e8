"""BERT and its descendants. A family is one file, and one row of this table."""

from keras_bert.errors import InputError
from keras_bert.families import (
    albert,
    bert,
    deberta,
    distilbert,
    electra,
    modernbert,
    mpnet,
    roberta,
)
from keras_bert.families.family import Family

FAMILIES = {
    "bert": bert.FAMILY,
    "distilbert": distilbert.FAMILY,
    "roberta": roberta.FAMILY,
    "xlm-roberta": roberta.XLM_ROBERTA,
    "camembert": roberta.CAMEMBERT,
    "mpnet": mpnet.FAMILY,
    "modernbert": modernbert.FAMILY,
    "albert": albert.FAMILY,
    "electra": electra.FAMILY,
    "deberta-v2": deberta.FAMILY,
}


def family_of(model_type: object) -> Family:
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise InputError(f"model_type is {model_type!r}. Choose one of {', '.join(FAMILIES)}.")
    return FAMILIES[model_type]
