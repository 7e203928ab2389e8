"""What transformers computes with each family. It runs in the peers' environment.

`store FILE` writes the outputs of a small random model of each variant and task. The tests read
them from tests/models/transformers_outputs.npz, and make the same weights with `seeded_tensor`:

    $PEER_PYTHON tests/family_models_side.py store tests/models/transformers_outputs.npz

`run FOLDER` opens each folder inside it, and leaves what it computes there. `hub FOLDER` does the
jobs in the folder's jobs.json.
"""

import json
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np

KINDS = {
    "classification": "AutoModelForSequenceClassification",
    "question_answering": "AutoModelForQuestionAnswering",
    "tagging": "AutoModelForTokenClassification",
    "multiple_choice": "AutoModelForMultipleChoice",
    "fill_mask": "AutoModelForMaskedLM",
    "embedding": "AutoModel",
}
SHAPE = {"vocab_size": 40, "hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
MODERN = {"model_type": "modernbert", "intermediate_size": 24, "pad_token_id": 0} | {
    f"{name}_token_id": 2 for name in ("bos", "eos", "cls", "sep")
}
ELECTRA = {"model_type": "electra", "intermediate_size": 24}
DEBERTA_V3 = {  # The switches of the published configs, from xsmall to large, and of mDeBERTa's.
    "model_type": "deberta-v2",
    "intermediate_size": 24,
    "relative_attention": True,
    "position_buckets": 256,
    "max_relative_positions": -1,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": "p2c|c2p",
    "position_biased_input": False,
    "type_vocab_size": 0,
}
# Keys are off their defaults, so that one that is passed over shows.
VARIANTS = {
    "bert": {"intermediate_size": 24, "hidden_act": "gelu_new", "layer_norm_eps": 0.01},
    "distilbert": {"hidden_dim": 24, "activation": "relu", "sinusoidal_pos_embds": True},
    "roberta": {"intermediate_size": 24, "hidden_act": "relu", "layer_norm_eps": 0.01},
    "xlm-roberta": {"intermediate_size": 24, "type_vocab_size": 1},
    "camembert": {"intermediate_size": 24, "pad_token_id": 0},
    "mpnet": {"intermediate_size": 24, "hidden_act": "gelu_new"},
    "modernbert": MODERN,
    "modernbert-mean": MODERN
    | {
        "classifier_pooling": "mean",
        "classifier_activation": "silu",
        "hidden_activation": "relu",
        "norm_eps": 0.01,
        "local_attention": 14,
        "global_attn_every_n_layers": 2,
        "global_rope_theta": 500.0,
        "local_rope_theta": 30.0,
    },
    "albert": {"intermediate_size": 24, "embedding_size": 8},
    "albert-wide": {"model_type": "albert", "intermediate_size": 24, "embedding_size": 16},
    "electra": ELECTRA | {"embedding_size": 8, "hidden_act": "relu"},  # As the small models.
    "electra-base": ELECTRA | {"embedding_size": 16, "summary_activation": "tanh"},
    "electra-generator": ELECTRA | {"embedding_size": 48},  # As KoELECTRA-base's generator.
    "deberta-v2": DEBERTA_V3,
    "deberta-few-buckets": DEBERTA_V3
    | {
        "position_buckets": 16,
        "max_relative_positions": 64,
        "pooler_hidden_act": "tanh",
        "hidden_act": "relu",
        "legacy": False,
    },
    "deberta-no-buckets": DEBERTA_V3 | {"position_buckets": -1, "max_relative_positions": 20},
}
# Two sequences, of which the first is longer than any family's buckets and windows.
_MASK = (np.arange(150) < np.array([[150], [37]])).astype(np.int64)
INPUTS = {
    # RoBERTa's padding id is among the tokens. RandomState gives the same numbers in every NumPy.
    "token_ids": np.random.RandomState(0).randint(1, 40, _MASK.shape) * _MASK,
    "segment_ids": (np.arange(150) >= 20) * _MASK,
    "padding_mask": _MASK,
}
# The row and position of the real tokens whose outputs are compared.
TOKENS = (np.array([0, 0, 0, 0, 0, 1, 1, 1]), np.array([0, 1, 64, 131, 149, 0, 21, 36]))


def seeded_tensor(name, shape):
    """No bias is 0, and no LayerNorm's scale is 1."""
    values = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.2, shape)
    return np.float32(values + (len(shape) == 1 and name.endswith("weight")))


def sampled(name, array):
    """Keeps the outputs of `TOKENS` alone, so that the stored file is small."""
    array, (rows, positions) = np.asarray(array), TOKENS
    if name == "hidden_states":
        return array[:, rows, positions]
    if name == "attentions":  # [layers, rows, heads, queries, keys]
        return array[:, rows, :, positions, ::7]
    return array[rows, positions] if array.shape[:2] == _MASK.shape else array.ravel()


def outputs_of(model, task):
    import torch

    inputs = {"input_ids": INPUTS["token_ids"], "attention_mask": INPUTS["padding_mask"]}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = INPUTS["segment_ids"]
    inputs = {
        k: torch.tensor(x[None] if task == "multiple_choice" else x) for k, x in inputs.items()
    }
    inner = dict.fromkeys(("output_hidden_states", "output_attentions"), task == "embedding")
    with torch.no_grad():
        outputs = model.eval()(**inputs, **inner)
    return {
        name: sampled(name, torch.stack(x) if isinstance(x, tuple) else x)
        for name, x in outputs.items()
        if name not in ("cross_attentions", "past_key_values")
    }


def store(path):
    import safetensors.numpy
    import torch
    import transformers

    arrays, folders = {}, {}
    for variant, keys in VARIANTS.items():
        for task, kind in KINDS.items():
            name = f"{variant} {task}"
            labels = {"num_labels": 3} if task in ("classification", "tagging") else {}
            config = transformers.AutoConfig.for_model(
                **{"model_type": variant} | SHAPE | keys | labels
            )
            model = getattr(transformers, kind).from_config(config, attn_implementation="eager")
            with tempfile.TemporaryDirectory() as folder:
                model.save_pretrained(folder)
                tensors = safetensors.numpy.load_file(Path(folder, "model.safetensors"))
                stored = json.loads(Path(folder, "config.json").read_text())
            folders[name] = {"config": stored, "shapes": {k: x.shape for k, x in tensors.items()}}
            for key, x in tensors.items():  # A tied weight is seeded under its stored name.
                model.state_dict()[key].copy_(torch.tensor(seeded_tensor(key, x.shape)))
            arrays |= {f"{name} {key}": x for key, x in outputs_of(model, task).items()}
    np.savez_compressed(path, folders=json.dumps(folders, sort_keys=True).encode(), **arrays)


def run(root):
    import transformers

    for folder in root.iterdir():
        task = folder.name.split()[1]
        model, loading = getattr(transformers, KINDS[task]).from_pretrained(
            folder, output_loading_info=True, attn_implementation="eager"
        )
        np.savez(folder / "computed.npz", **outputs_of(model, task))
        odd = sorted([*loading["missing_keys"], *loading["unexpected_keys"]])
        (folder / "loaded.json").write_text(json.dumps([type(model).__name__, odd]))


def hub(root):
    import torch
    import transformers

    for index, (name, task, texts, pairs) in enumerate(
        json.loads((root / "jobs.json").read_text())
    ):
        model = getattr(transformers, KINDS[task]).from_pretrained(name, dtype=torch.float32)
        inputs = transformers.AutoTokenizer.from_pretrained(name)(
            *(texts, pairs),
            padding=True,
            truncation=True,
            max_length=2000,
            return_tensors="pt",
            # ALBERT was trained with segments, but its tokenizer returns them only on request.
            return_token_type_ids=getattr(model.config, "type_vocab_size", 0) > 1,
        )
        with torch.no_grad():
            found = dict(model(**inputs, output_hidden_states=True))
        found["hidden_states"] = torch.stack(found["hidden_states"])
        found.pop("past_key_values", None)
        if task == "fill_mask":
            found["logits"] = found["logits"][:, 1:9]
        np.savez(root / f"{index}.npz", **inputs, **found)


if __name__ == "__main__":
    {"store": store, "run": run, "hub": hub}[sys.argv[1]](Path(sys.argv[2]))
