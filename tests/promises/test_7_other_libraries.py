"""Another library computes from our folder what we do, or can't mistake it for something else."""

import json
import subprocess

import keras
import numpy as np
import pytest
from scipy import special

import keras_bert
from keras_bert import task_specs
from keras_bert.checkpoints import huggingface
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.checkpoints.settings import DenseLayer, Settings
from keras_bert.families import FAMILIES
from tests import support
from tests.promises import other_libraries_side
from tests.promises.other_libraries_side import HEADS, TEXTS
from tests.text import small_tokenizers

pytestmark = pytest.mark.slow

LABELS = ["O", "B-LOC", "I-LOC"]
MODEL_CLASSES = {spec.task: spec.pipeline.model_class for spec in task_specs.TASKS.values()}
ON_EMBEDDING = {"labels": LABELS, "head_reads_embedding": True}
PROMPTS = {"prompts": {"query": "where ", "document": "it "}, "prompt": "document"}


class FromOutside(keras_bert.BertClassifier):
    task = "from_outside"


# For each kind of folder: the family, the model's class, its arguments and changes to its settings.
KINDS = {
    f"{family} {task}": (family, model, {"labels": LABELS} if has_labels else {}, {})
    for family in FAMILIES
    for task, model in MODEL_CLASSES.items()
    for has_labels in ["labels" in getattr(model, "stored_arguments", ())]
}
KINDS |= {f"{x} on embedding": (x, keras_bert.BertClassifier, ON_EMBEDDING, {}) for x in FAMILIES}
KINDS |= {
    name: ("bert", keras_bert.BertClassifier, arguments, settings)
    for name, (arguments, settings) in {
        "multi-label": ({"labels": LABELS, "problem_type": "multi_label"}, {}),
        "multi-label on embedding": (ON_EMBEDDING | {"problem_type": "multi_label"}, {}),
        "regression": ({"labels": ["score"]}, {}),
        "regression on embedding": (ON_EMBEDDING | {"labels": ["score"]}, {"pooling": "cls"}),
        "regression on pairs": ({"labels": ["score"], "pairs": True}, {}),
        "reranker": ({"labels": ["score"], "pairs": True}, {"score_activation": "sigmoid"}),
    }.items()
}
KINDS["from outside"] = ("bert", FromOutside, {"labels": LABELS}, {})
EMBEDDERS = {
    "prompts": Settings(task="embedding", **PROMPTS, include_prompt=False, pooling="max+cls"),
    "dense layers": Settings(
        task="embedding", dense=(DenseLayer(8, "tanh", True),), normalize=True, truncate_dim=6
    ),
}
COMMANDS = ["train", "run_embedder", "run_reranker", "trimmed bert", "trimmed roberta"]
NAMES = [*KINDS, *EMBEDDERS, *COMMANDS]


def random_model(family, model_class, arguments, tokenizer):
    sizes = {"vocab_size": tokenizer.vocab_size, "max_position_embeddings": 64}
    config = support.tiny_config(model_type=family, num_hidden_layers=1, **sizes)
    keras.utils.set_random_seed(0)
    model = model_class(keras_bert.BertEncoder(config), **arguments)
    random = np.random.default_rng(0)
    model.set_weights([x + random.normal(0, 0.1, x.shape) for x in model.get_weights()])
    return model


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, scratch = tmp_path_factory.mktemp("ours"), tmp_path_factory.mktemp("scratch")
    tokenizers = dict.fromkeys(FAMILIES, keras_bert.BertTokenizer(support.TOKENS))
    for family in FAMILIES.keys() & small_tokenizers.KINDS:
        folder = small_tokenizers.write(family, tmp_path_factory.mktemp(family))
        tokenizers[family] = keras_bert.BertTokenizer.from_pretrained(folder)
    for name, (family, model_class, arguments, changes) in KINDS.items():
        model = random_model(family, model_class, arguments, tokenizers[family])
        model.settings = model.settings.replace(**changes)
        model.save_pretrained(root / name, tokenizers[family])

    encoder, random = read_checkpoint(root / "bert embedding"), np.random.default_rng(0)
    dense = {"dense.0.weight": random.random((8, 16), "f"), "dense.0.bias": random.random(8, "f")}
    for name, settings in EMBEDDERS.items():
        tensors = {**encoder.tensors, **(dense if settings.dense else {})}
        huggingface.write(encoder.replace(settings=settings, tensors=tensors), root / name)

    start = {"init_checkpoint": str(root / "bert embedding")}
    rows = [{"text": text, "label": label} for text, label in support.reviews(40)]
    keras_bert.train(rows, root / "train", **start, effort="quick")
    pairs = [{"query": word, "positive": f"it is {word} ."} for word in support.FILLER]
    short = {"train_file": pairs, "num_train_steps": 1, **start}
    keras_bert.tasks.embedding.run(**short, query_prompt="where ", output_dir=root / "run_embedder")
    keras_bert.tasks.reranking.run(**short, output_dir=root / "run_reranker")
    kept = support.write_csv(scratch / "kept.csv", ["text"], zip(TEXTS))
    for family in ("bert", "roberta"):
        keras_bert.export.run(
            model=str(root / f"{family} classification"),
            output=str(root / f"trimmed {family}"),
            format="huggingface",
            trim_vocabulary_to=kept,
            trim_margin=0,
        )
    return root


@pytest.fixture(scope="module")
def theirs(peer_python, root):
    command = [peer_python, other_libraries_side.__file__, root]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(theirs), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_folder_holds_the_head_that_its_config_names(root, name):
    config = json.loads((root / name / "config.json").read_text())
    tensors = support.weights_of(root / name)
    head = json.loads(HEADS.read_text())[config["architectures"][0]]
    assert set(head) <= tensors.keys()
    if config.keys() & {"id2label", "label2id", "problem_type"}:
        assert config["architectures"][0].endswith("Classification")
        last_layer = min((x for x in head if x.endswith("bias")), key=lambda x: len(tensors[x]))
        assert len(tensors[last_layer]) == len(config["id2label"])
    if name in KINDS:
        assert list(read_checkpoint(root / name).settings.labels) == KINDS[name][2].get(
            "labels", []
        )


@pytest.mark.peer
@pytest.mark.parametrize("name", NAMES)
def test_the_peers_compute_what_we_do(root, theirs, name):
    opened, settings = theirs[name], read_checkpoint(root / name).settings
    assert opened.get("refusal") is None
    assert opened["random"] == []
    assert opened["head"] == json.loads(HEADS.read_text())[opened["architecture"]]

    is_bare = "vectors" in opened
    if is_bare:  # Whichever head `transformers` adds is random, and so must have none of our names.
        assert opened["labels"] == ["LABEL_0", "LABEL_1"]
    model_class = keras_bert.BertEncoder if is_bare else MODEL_CLASSES[settings.task]
    inputs = keras_bert.BertTokenizer.from_pretrained(root / name)(*([text] for text in TEXTS))
    outputs = model_class.from_pretrained(root / name)(inputs)
    their_names = {
        "sequence_output": "last_hidden_state",
        "masked_lm_logits": "logits" if "logits" in opened["outputs"] else "prediction_logits",
        "next_sentence_logits": "seq_relationship_logits",
    }
    for key, x in (outputs if isinstance(outputs, dict) else {"logits": outputs}).items():
        if key != "pooled_output":
            assert_close(x, opened["outputs"][their_names.get(key, key)])
    if settings.task == "embedding":
        pipeline = keras_bert.load(root / name)
        assert_close(pipeline.embed(TEXTS), opened["vectors"])
        query = {"prompt": "query"} if settings.prompts else {}
        assert_close(pipeline.embed(TEXTS, **query), opened["query_vectors"])
    elif settings.task == "classification":
        assert_same_answers(keras_bert.load(root / name), opened)
    elif settings.labels and not is_bare:
        assert opened["labels"] == list(settings.labels)


def assert_same_answers(pipeline, opened):
    settings = pipeline.settings
    if settings.pairs:
        assert_close(pipeline.predict(*TEXTS)[0]["score"], opened["pair_scores"])
        return
    results = pipeline.predict(TEXTS)
    if settings.problem_type == "regression":
        ours = [result["score"] for result in results]
    else:
        ours = [[result["scores"][label] for label in settings.labels] for result in results]
    if settings.head_reads_embedding:  # sentence-transformers gives its logits as the vector.
        links = {"multi_label": special.expit, "single_label": lambda x: special.softmax(x, axis=1)}
        assert_close(ours, links.get(settings.problem_type, np.asarray)(opened["vectors"]))
    else:
        assert_close(ours, [[row[label] for label in settings.labels] for row in opened["scores"]])
