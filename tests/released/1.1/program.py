"""Uses what the manual of 1.1 adds to that of 1.0. Run it in an empty folder.

It stands for users' programs, so it is never changed to suit a later release.
"""

import csv
import gzip
import itertools
import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import keras_bert
from keras_bert import export, tasks

OPINIONS = {"good": "yes", "fine": "yes", "bad": "no", "dull": "no"}
NOUNS, PLACES = ["film", "book", "play", "song"], ["paris", "rome", "oslo"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "it", "is", "in", "##s"]
WORDS += [*OPINIONS, *NOUNS, *PLACES]
ROWS = [
    {"text": f"{opinion} {noun} in {place}", "label": OPINIONS[opinion]}
    for noun, place, opinion in itertools.product(NOUNS, PLACES, OPINIONS)
]
NEW_ROWS = [{"text": f"it is {opinion} .", "label": label} for opinion, label in OPINIONS.items()]
TEXTS = ["good films", "it is bad ."]
WIDTH = 8


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4)


def use_families():
    config = keras_bert.BertConfig.from_size("tiny", model_type="modernbert", vocab_size=8000)
    assert (config.model_type, config.vocab_size) == ("modernbert", 8000)
    keras.utils.set_random_seed(0)
    config = keras_bert.BertConfig(
        vocab_size=len(WORDS),
        hidden_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=32,
        initializer_range=0.2,
    )
    keras_bert.BertEncoder(config).save_pretrained("encoder", keras_bert.BertTokenizer(WORDS))


def use_tokenizer_as_a_layer():
    tokenizer = keras_bert.BertTokenizer.from_pretrained("encoder")
    text = keras.Input((), dtype="string")
    vectors = keras_bert.BertEncoder.from_pretrained("encoder")(tokenizer(text, max_length=8))
    vector = keras_bert.layers.BertPooling("mean")(vectors["sequence_output"])
    model = keras.Model(text, keras.layers.Dense(1)(vector))
    model.save("stars.keras")
    texts = tf.constant(TEXTS)
    assert_close(keras.saving.load_model("stars.keras")(texts), model(texts))

    names = ("token_ids", "segment_ids", "padding_mask")
    inputs = {name: keras.Input((None,), dtype="int32", name=name) for name in names}
    pooled = keras_bert.BertEncoder.from_pretrained("encoder")(inputs)["pooled_output"]
    own = keras.Model(inputs, keras.layers.Dense(3)(pooled))
    assert export.to_saved_model(own, "own/1", tokenizer=tokenizer).error < 1e-3


def use_train():
    pipeline = keras_bert.train(
        pd.DataFrame(ROWS),
        "tickets",
        init_checkpoint="encoder",
        effort="quick",
        target_precision=0.6,
    )
    assert (pipeline.task, sorted(pipeline.labels)) == ("classification", ["no", "yes"])
    assert pipeline.predict(TEXTS)[0].keys() >= {"label", "scores", "confident"}
    assert len(pipeline.predict(TEXTS, top_k=1)[0]["scores"]) == 1
    assert json.loads(Path("tickets/report.json").read_text()).keys() == pipeline.report.keys()
    assert pipeline.report._repr_html_()
    for name in ("report.html", "README.md", "learnt_rows.json", "model.safetensors"):
        assert Path("tickets", name).stat().st_size
    assert not Path("tickets/keras_bert_work").exists()
    assert 0 <= pipeline.evaluate(NEW_ROWS)["eval_accuracy"] <= 1

    pd.DataFrame(NEW_ROWS).to_excel("new.xlsx", sheet_name="May", index=False)
    tasks.prediction.run(
        model="tickets", input_file="new.xlsx", sheet="May", output_file="answers.csv", top_k=2
    )
    with open("answers.csv", encoding="utf-8-sig", newline="") as file:
        assert [row["text"] for row in csv.DictReader(file)] == [row["text"] for row in NEW_ROWS]


def use_distill_and_small_exports():
    tasks.distillation.run(
        teacher="tickets",
        train_file=ROWS,
        eval_file=NEW_ROWS,
        init_checkpoint="encoder",
        output_dir="small",
        num_texts=60,
        num_train_epochs=1,
    )
    assert Path("small/report.html").stat().st_size
    pd.DataFrame(ROWS).to_csv("tickets.csv", index=False)
    report = export.to_tflite(
        "tickets", "tickets.tflite", trim_vocabulary_to="tickets.csv", check_file="tickets.csv"
    )
    assert (report.texts, report.agreement) == (len(ROWS), 1)

    figures = tasks.evaluation.run(
        model="tickets.tflite",
        baseline="small",
        eval_file=NEW_ROWS,
        train_file="tickets.csv",
        output="figures.json",
    )
    assert json.loads(Path("figures.json").read_text()).keys() == figures.keys()
    assert figures._repr_html_()


def use_search():
    pairs = [{"query": f"{noun} {place}", "positive": f"{noun} is in {place}"}
             for noun, place in itertools.product(NOUNS, PLACES)]  # fmt: skip
    run = {"train_file": pairs, "eval_file": pairs, "init_checkpoint": "encoder"}
    run |= {"num_train_steps": 1, "train_batch_size": 4, "max_seq_length": 16}
    metrics = tasks.embedding.run(**run, output_dir="search", query_prompt="it ", nested_dims="4")
    assert 0 <= metrics["eval_ndcg_at_10"] <= 1
    embedder = keras_bert.load("search")
    vectors = embedder.embed(TEXTS, prompt="query")
    assert (vectors.dtype, vectors.shape) == (np.float32, (2, WIDTH))
    assert_close(vectors, embedder.embed([f"it {text}" for text in TEXTS], prompt="document"))
    short = keras_bert.load("search", truncate_dim=4, prompt="query")
    assert_close(short.embed(TEXTS), vectors[:, :4])
    inputs = keras_bert.BertTokenizer.from_pretrained("search")(TEXTS)
    assert_close(keras_bert.BertEmbedder.from_pretrained("search")(inputs), embedder.embed(TEXTS))

    Path("texts.txt").write_text("\n".join(TEXTS))
    tasks.prediction.run(model="search", input_file="texts.txt", output_file="vectors.npy")
    assert_close(np.load("vectors.npy"), embedder.embed(TEXTS))

    metrics = tasks.reranking.run(**run, output_dir="reranker", retriever="search", rerank_depth=3)
    assert metrics.keys() >= {"eval_ndcg_at_10", "eval_ndcg_at_10_before_reranking"}
    assert 0 < keras_bert.load("reranker").predict(TEXTS, TEXTS)[0]["score"] < 1


def use_fast_pretraining():
    with gzip.open("corpus.txt.gz", "wt") as file:
        file.writelines(f"{row['text']} .\n\n" for row in ROWS)
    tasks.pretraining.run(
        recipe="fast",
        input_file="corpus.txt.gz",
        init_checkpoint="encoder",
        num_train_steps=1,
        output_dir="domain",
    )
    [result] = keras_bert.load("domain").predict(["it is [MASK]"], top_k=2)
    assert [guess.keys() for guess in result["masks"][0]] == [{"token", "score"}] * 2


if __name__ == "__main__":
    use_families()
    use_tokenizer_as_a_layer()
    use_train()
    use_distill_and_small_exports()
    use_search()
    use_fast_pretraining()
