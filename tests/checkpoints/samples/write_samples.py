"""Writes tiny models with the libraries whose formats we read, and what those compute from them.

    python write_samples.py torch       # Needs torch and transformers.
    python write_samples.py tensorflow  # Needs tensorflow 2.20, tf-keras, transformers 4 and
                                        # tf-models-official 2.20.
    python write_samples.py keras_hub   # Needs keras-hub, and tokenizers before 1.0.
    python write_samples.py garden_heads  # Needs the same as tensorflow.

Each command replaces one archive beside this file. In it, a model's folder has an `expected.json`
with the model's task and its outputs for `INPUTS`. Every weight is random, biases and norms too.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

TOKENS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", "the", "ferry", "left", "##s", "The", "."]
INPUTS = {
    "token_ids": np.int32([[2, 5, 6, 3, 7, 10, 3], [2, 9, 3, 8, 3, 1, 1]]),
    "segment_ids": np.int32([[0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 0, 0]]),
    "padding_mask": np.int32([[1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]]),
}
SIZES = {"vocab_size": len(TOKENS), "hidden_size": 8, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 2, "intermediate_size": 12, "max_position_embeddings": 16}
FAMILIES = {
    "bert": {},
    "distilbert": {"hidden_dim": 12},
    "roberta": {},
    "xlm-roberta": {},
    "camembert": {},
    "mpnet": {},
    "albert": {"embedding_size": 4},
    "electra": {"embedding_size": 4},
    "deberta-v2": {
        **{"relative_attention": True, "position_buckets": 8, "norm_rel_ebd": "layer_norm"},
        **{"share_att_key": True, "pos_att_type": ["p2c", "c2p"], "position_biased_input": False},
    },
}
# For each task: the end of the class's name, and our names for its outputs.
HEADS = {
    "embedding": ("", {"sequence_output": "last_hidden_state", "pooled_output": "pooler_output"}),
    "classification": ("ForSequenceClassification", {"logits": "logits"}),
    "tagging": ("ForTokenClassification", {"logits": "logits"}),
    "multiple_choice": ("ForMultipleChoice", {"logits": "logits"}),
    "question_answering": ("ForQuestionAnswering", {x: x for x in ("start_logits", "end_logits")}),
    "fill_mask": ("ForMaskedLM", {"masked_lm_logits": "logits"}),
}
BOTH_HEADS = {
    "masked_lm_logits": "prediction_logits",
    "next_sentence_logits": "seq_relationship_logits",
}
RANDOM = np.random.default_rng(0)


def random_weight(name, shape):
    """Multiples of 1/64, which compress well."""
    is_scale = "gamma" in name or name.endswith("Norm.weight")
    return np.float32(np.round(RANDOM.normal(is_scale, 0.4, tuple(shape)) * 64) / 64)


def scramble(model):
    for weight in model.weights:
        weight.assign(random_weight(weight.name, weight.shape))


def record(folder, task, outputs):
    lists = {name: np.asarray(x).tolist() for name, x in outputs.items()}
    (folder / "expected.json").write_text(json.dumps({"task": task, "outputs": lists}))


def write_vocabulary(folder):
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in TOKENS))


def transformers_inputs(config, task):
    inputs = {"input_ids": INPUTS["token_ids"], "attention_mask": INPUTS["padding_mask"]}
    if getattr(config, "type_vocab_size", 0):
        inputs["token_type_ids"] = INPUTS["segment_ids"]
    return {name: x[None] if task == "multiple_choice" else x for name, x in inputs.items()}


def write_torch(root):
    import torch
    import transformers

    def sample(name, task, kind, outputs, dtype=torch.float32):
        config = transformers.BertConfig(**SIZES, num_labels=3)
        model = getattr(transformers, f"Bert{kind}")(config).eval()
        for key, weight in model.named_parameters():
            weight.data[:] = torch.tensor(random_weight(key, weight.shape)).to(dtype)
        config.architectures = [f"Bert{kind}"]
        config.save_pretrained(root / name)
        write_vocabulary(root / name)
        with torch.no_grad():
            inputs = transformers_inputs(config, task)
            results = model(**{key: torch.tensor(x).long() for key, x in inputs.items()})
        record(root / name, task, {ours: results[theirs] for ours, theirs in outputs.items()})
        return model.to(dtype), root / name / "pytorch_model.bin"

    classifier = ("classification", *HEADS["classification"])
    pretrainer = ("fill_mask", "ForPreTraining", BOTH_HEADS)  # Its decoder shares a storage.
    model, path = sample("zipped", *pretrainer)
    torch.save(model.state_dict() | dict(model.named_buffers()), path)
    model, path = sample("legacy", *pretrainer)
    torch.save(model.state_dict(), path, _use_new_zipfile_serialization=False)
    for dtype in ("float16", "bfloat16"):
        model, path = sample(dtype, *classifier, dtype=getattr(torch, dtype))
        torch.save(model.state_dict(), path)
    model, path = sample("parameters", *classifier)
    torch.save(dict(model.named_parameters()), path)

    # Checkpoints that were converted from TensorFlow hold transposed views.
    model, path = sample("views", *classifier)
    views = {k: x.t().contiguous().t() for k, x in model.state_dict().items()}
    views["classifier.bias"] = torch.cat([torch.ones(5), views["classifier.bias"]])[5:]
    torch.save(views, path)

    model, path = sample("sharded", *classifier)
    state = model.state_dict()
    shards = {key: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, key in enumerate(state)}
    for shard in set(shards.values()):
        torch.save({k: x for k, x in state.items() if shards[k] == shard}, path.with_name(shard))
    Path(f"{path}.index.json").write_text(json.dumps({"weight_map": shards}))

    torch.save(model, root / "whole_model.bin")
    dense = {"weight": torch.arange(256.0).reshape(8, 32) / 256, "bias": torch.arange(8.0) / 8}
    torch.save({f"linear.{name}": x for name, x in dense.items()}, root / "dense.bin")


def write_h5(root):
    import transformers

    def sample(name, family, task, kind, outputs, **saving):
        labels = {"num_labels": 3} if task in ("classification", "tagging") else {}
        config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family], **labels)
        model = getattr(transformers, f"TFAutoModel{kind}").from_config(config)
        model(inputs := transformers_inputs(config, task))
        scramble(model)
        model.save_pretrained(root / name, **saving)
        results = model(inputs)
        record(root / name, task, {k: results[x] for k, x in outputs.items() if x in results})

    for family in FAMILIES:
        for task, (kind, outputs) in HEADS.items():
            sample(f"h5-{family}-{task}", family, task, kind, outputs)
    sample("h5-bert-pretraining", "bert", "fill_mask", "ForPreTraining", BOTH_HEADS)
    classifier = ("classification", *HEADS["classification"])
    sample("h5-bert-sharded", "bert", *classifier, max_shard_size="2KB")
    write_vocabulary(root / "h5-bert-classification")


def write_model_garden(root):
    import tensorflow as tf
    import tf_keras
    from official.legacy.bert import configs
    from official.nlp.configs import encoders
    from official.nlp.modeling import layers, models
    from official.nlp.tools import export_tfhub_lib

    names = ("input_word_ids", "input_type_ids", "input_mask")
    inputs = dict(zip(names, map(tf.constant, INPUTS.values()), strict=True))
    sizes = {key.replace("hidden_layers", "layers"): size for key, size in SIZES.items()}

    def encoder(kind="bert", **changes):
        config = encoders.EncoderConfig({"type": kind, kind: sizes | changes})
        (network := encoders.build_encoder(config))(inputs)
        return network

    def encoded(outputs):
        return {name: outputs[name] for name in ("sequence_output", "pooled_output")}

    def sample(name, model, task, pick, items=None):
        model(inputs)
        scramble(model)
        write_vocabulary(root / name)
        tf.train.Checkpoint(**items or {"model": model}).save(str(root / name / "ckpt"))
        record(root / name, task, pick(model(inputs)))

    def as_logits(logits):
        return {"logits": logits}

    sample("garden-encoder", model := encoder(), "embedding", encoded, {"encoder": model})
    sample("garden-encoder_v2", encoder("bert_v2"), "embedding", encoded)
    sample("garden-relu", encoder(hidden_activation="relu"), "embedding", encoded)
    settings = {"type": "bert", "bert": sizes | {"hidden_activation": "relu"}}
    experiment = {"task": {"model": {"encoder": encoders.EncoderConfig(settings).as_dict()}}}
    (root / "garden-relu/params.yaml").write_text(json.dumps(experiment))

    model = models.BertClassifier(encoder(), 3)
    optimizer = tf_keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    items = {"model": model, "optimizer": optimizer, **model.checkpoint_items}
    sample("garden-classifier", model, "classification", as_logits, items)
    model = models.BertClassifier(encoder("bert_v2"), 3, use_encoder_pooler=False)
    sample("garden-classifier_own_pooler", model, "classification", as_logits)
    sample("garden-tagger", models.BertTokenClassifier(encoder(), 3), "unread", lambda _: {})

    def pretrained(outputs):
        theirs = {"masked_lm_logits": "mlm_logits", "next_sentence_logits": "next_sentence"}
        return {ours: outputs[name] for ours, name in theirs.items()}

    inputs["masked_lm_positions"] = tf.tile(tf.range(7)[None], [2, 1])
    gelu = encoder().get_config()["inner_activation"]
    head = layers.ClassificationHead(8, 2, name="next_sentence")
    model = models.BertPretrainerV2(encoder(), gelu, classification_heads=[head])
    items = {"model": model, **model.checkpoint_items}
    sample("garden-pretrainer", model, "fill_mask", pretrained, items)
    del inputs["masked_lm_positions"]

    for name, source, lowercase, activation in (
        ("tf_hub-encoder", "garden-encoder", True, "gelu"),
        ("tf_hub-masked_lm", "garden-pretrainer", False, "gelu"),
        ("tf_hub-relu", "garden-encoder", True, "relu"),
    ):
        export_tfhub_lib.export_model(
            str(root / name),
            bert_config=configs.BertConfig(**SIZES, hidden_act=activation, type_vocab_size=2),
            model_checkpoint_path=str(root / source / "ckpt-1"),
            with_mlm="pretrainer" in source,
            vocab_file=str(root / source / "vocab.txt"),
            do_lower_case=lowercase,
        )
        model = tf.saved_model.load(str(root / name))
        if "pretrainer" in source:
            positions = {"masked_lm_positions": tf.tile(tf.range(7)[None], [2, 1])}
            logits = model.mlm(inputs | positions)["mlm_logits"]
            record(root / name, "fill_mask", {"masked_lm_logits": logits})
        else:
            record(root / name, "embedding", encoded(model(inputs)))


def write_garden_heads(root):
    """Classifiers whose tensors don't show what they compute, as SavedModels."""
    import tensorflow as tf
    import tf_keras
    from official.nlp.configs import encoders
    from official.nlp.modeling import layers, models

    names = ("input_word_ids", "input_type_ids", "input_mask")
    inputs = dict(zip(names, map(tf.constant, INPUTS.values()), strict=True))
    sizes = {key.replace("hidden_layers", "layers"): size for key, size in SIZES.items()}

    def sample(name, head=None, ending=None):
        encoder = encoders.build_encoder(encoders.EncoderConfig({"type": "bert", "bert": sizes}))
        has_own_pooler = bool(head and head.inner_dim)
        model = models.BertClassifier(
            encoder, 3, use_encoder_pooler=not has_own_pooler, cls_head=head
        )
        scramble(model)
        logits = model(inputs)
        if ending:
            model = tf_keras.Model(model.input, tf_keras.layers.Activation(ending)(model.output))
        tf.saved_model.save(model, str(root / name))
        write_vocabulary(root / name)
        record(root / name, "classification", {"logits": logits})

    named = {"name": "sentence_prediction"}
    sample("head-unnamed", layers.ClassificationHead(0, 3))
    sample("head-relu", layers.ClassificationHead(8, 3, activation="relu", **named))
    sample("head-second_token", layers.ClassificationHead(8, 3, cls_token_idx=1, **named))
    sample("head-sigmoid", ending="sigmoid")
    sample("head-softplus", ending="softplus")

    # Encoders with a step of their own: one that has no weights, and one that has.
    for name, step in (
        ("own-norm", tf_keras.layers.UnitNormalization()),
        ("own-dense", tf_keras.layers.Dense(3)),
    ):
        encoder = encoders.build_encoder(encoders.EncoderConfig({"type": "bert", "bert": sizes}))
        outputs = {"default": step(encoder.output["pooled_output"])}
        tf.saved_model.save(tf_keras.Model(encoder.input, outputs), str(root / name))
        write_vocabulary(root / name)


def write_roberta_preset(root):
    """The tests build other presets themselves. This one's tokenizer fails on tokenizers 1.0."""
    from keras_hub import models

    characters = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])  # The bytes.
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *characters, "he", "Ġf", "Ġfe", "<mask>"]
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = models.RobertaTokenizer(ids, ["h e", "Ġ f", "Ġf e"])
    preprocessor = models.RobertaTextClassifierPreprocessor(tokenizer, 32)
    backbone = models.RobertaBackbone(len(tokens), 2, 2, 8, 12, max_sequence_length=32)
    scramble(model := models.RobertaTextClassifier(backbone, 3, preprocessor))
    model.save_to_preset(str(folder := root / "preset-roberta"))
    inputs = {name: INPUTS[name] for name in ("token_ids", "padding_mask")}
    record(folder, "classification", {"logits": model(inputs)})
    texts = (["The ferry left.", "Cafés"], ["The café", "left the ferrys."])
    token_ids = np.asarray(preprocessor(x=texts)["token_ids"]).tolist()
    (folder / "tokens.json").write_text(json.dumps({"texts": texts, "token_ids": token_ids}))


WRITERS = {
    "torch": [write_torch],
    "keras_hub": [write_roberta_preset],
    "tensorflow": [write_model_garden, write_h5],
    "garden_heads": [write_garden_heads],
}

if __name__ == "__main__":
    os.environ["TF_USE_LEGACY_KERAS"] = (
        "1" if sys.argv[1] in ("tensorflow", "garden_heads") else "0"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for write in WRITERS[sys.argv[1]]:
            write(Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "w:xz") as archive:
            archive.add(scratch, ".")
