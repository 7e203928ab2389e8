"""What transformers computes. It runs in the peers' environment: JSON jobs in, JSON results out."""

import json
import sys

import torch
import transformers


def outputs(model, kind, texts, pairs=None, positions=None):
    """Runs `transformers.<kind>` on a padded batch; the ids are among the results."""
    inputs = transformers.AutoTokenizer.from_pretrained(model)(
        texts, pairs, padding=True, return_tensors="pt"
    )
    network, loading = getattr(transformers, kind).from_pretrained(model, output_loading_info=True)
    extra = {"output_hidden_states": True} if kind == "BertModel" else {}
    given = {k: x[None] for k, x in inputs.items()} if kind.endswith("Choice") else inputs
    if positions:  # The tokens there are the labels, and the second pair counts as random.
        labels = torch.full_like(inputs["input_ids"], -100)
        labels[:, positions] = inputs["input_ids"][:, positions]
        extra = {"labels": labels, "next_sentence_label": torch.tensor([0, 1])}
    with torch.no_grad():
        found = dict(network(**given, **extra)) | dict(inputs)
    if positions:
        found["prediction_logits"] = found["prediction_logits"][:, positions]
    tensors = {key: torch.stack(x) if isinstance(x, tuple) else x for key, x in found.items()}
    return {key: x.tolist() for key, x in tensors.items()} | {
        "missing": sorted(loading["missing_keys"])
    }


def entities(model, texts):
    found = transformers.pipeline("ner", model, aggregation_strategy="first")(texts)
    return [
        [[e["entity_group"], e["start"], e["end"], float(e["score"])] for e in row] for row in found
    ]


def embeddings(model, texts):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model).encode(texts).tolist()


if __name__ == "__main__":
    print(json.dumps([globals()[name](**arguments) for name, arguments in json.load(sys.stdin)]))
