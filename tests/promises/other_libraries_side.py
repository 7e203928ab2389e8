"""Opens each folder in a directory as a user of transformers or sentence-transformers would.

It runs in the peers' environment, and prints what they compute as JSON. With `--record`, it also
rewrites `transformers_heads.json`, which lists the tensors that each architecture's head needs.
"""

import json
import sys
from pathlib import Path

TEXTS = ["The film is good in Paris.", "where is rome ?"]
HEADS = Path(__file__).with_name("transformers_heads.json")


def open_folder(folder):
    import torch
    import transformers
    from sentence_transformers import CrossEncoder, SentenceTransformer

    config = transformers.AutoConfig.from_pretrained(folder)
    [architecture] = config.architectures
    model, loading = getattr(transformers, architecture).from_pretrained(
        folder, output_loading_info=True
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = dict(tokenizer(*TEXTS, return_tensors="pt"))
    if architecture.endswith("MultipleChoice"):
        inputs = {name: x[None] for name, x in inputs.items()}
    with torch.no_grad():
        outputs = {name: x.tolist() for name, x in model(**inputs).items()}
    is_bare = architecture.endswith("Model")
    table = model.get_input_embeddings().weight  # A tied decoder is no tensor of its own.
    names = [] if is_bare else [name for name, x in model.named_parameters() if x is not table]
    scope = f"{model.base_model_prefix}."
    opened = {
        "architecture": architecture,
        "head": sorted(x for x in names if not x.startswith(scope) or ".pooler." in x),
        "random": sorted(x for x in loading["missing_keys"] if not (is_bare and "pooler" in x)),
        "labels": list(config.id2label.values()),
        "outputs": outputs,
    }
    if is_bare:
        embedder = SentenceTransformer(folder)
        opened["vectors"] = embedder.encode(TEXTS).tolist()
        opened["query_vectors"] = embedder.encode_query(TEXTS).tolist()
    elif architecture.endswith("SequenceClassification"):
        classify = transformers.pipeline("text-classification", folder, top_k=None)
        opened["scores"] = [{x["label"]: x["score"] for x in row} for row in classify(TEXTS)]
        opened["pair_scores"] = CrossEncoder(folder).predict([TEXTS]).tolist()
    return opened


def open_or_refuse(folder):
    try:
        return open_folder(str(folder))
    except Exception as error:
        return {"refusal": repr(error)}


if __name__ == "__main__":
    results = {folder.name: open_or_refuse(folder) for folder in Path(sys.argv[1]).iterdir()}
    if "--record" in sys.argv:
        heads = {x["architecture"]: x["head"] for x in results.values() if "head" in x}
        rows = (f"  {json.dumps(name)}: {json.dumps(heads[name])}" for name in sorted(heads))
        HEADS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(json.dumps(results))
