import gzip
import json
import math
from pathlib import Path

import keras
import numpy as np
import pyarrow.parquet
import pytest

import keras_bert
from keras_bert import tasks
from keras_bert.training import monitor
from keras_bert.training.devices import find_devices
from keras_bert.training.options import DeviceOptions
from tests import support
from tests.released.write_samples import stopping_at


@pytest.mark.slow
def test_a_corpus_becomes_a_vocabulary_shards_and_a_model_that_fine_tunes(recipe, tmp_path):
    corpus = support.write_corpus(tmp_path / "corpus.txt", 200)
    held_out = support.write_corpus(tmp_path / "held_out.txt", 60, seed=1)
    vocabulary, shards, out = (
        tmp_path / "vocab.txt",
        f"{tmp_path}/a.shard,{tmp_path}/b.shard",
        tmp_path / "bert",
    )
    tokens = tasks.vocabulary.run(input_file=corpus, output_file=vocabulary, vocab_size=100)
    assert {"[MASK]", "paris", "film"} < set(tokens)
    counts = tasks.pretraining_data.run(
        input_file=corpus, output_file=shards, vocab_file=vocabulary, dupe_factor=5
    )
    assert (counts["documents"], counts["unknown_tokens"]) == (200, 0)

    (tmp_path / "config.json").write_text(
        json.dumps(support.tiny_config(vocab_size=len(tokens)).to_dict())
    )
    metrics = tasks.pretraining.run(
        input_file=f"{tmp_path}/*.shard",
        eval_file=held_out,
        bert_config_file=tmp_path / "config.json",
        output_dir=out,
        num_train_steps=60,
        learning_rate=1e-2,
        optimizer="lamb",
    )
    tasks_metrics = {
        f"{task}_{name}" for task in ("masked_lm", "next_sentence") for name in ("loss", "accuracy")
    }
    assert metrics.keys() == {"global_step", "loss", *tasks_metrics}
    assert metrics["masked_lm_loss"] < math.log(len(tokens)) - 0.5
    assert metrics["loss"] == pytest.approx(
        metrics["masked_lm_loss"] + metrics["next_sentence_loss"]
    )
    assert tasks.pretraining.run(
        eval_file=held_out, output_dir=out, eval_batch_size=5
    ) == pytest.approx(metrics, abs=1e-5)

    pipeline = keras_bert.load(out)
    assert len(pipeline.predict(["the [MASK]."])[0]["masks"]) == 1
    assert pipeline.evaluate(held_out)["masked_lm_loss"] == pytest.approx(
        metrics["masked_lm_loss"], abs=0.3
    )
    assert (
        tasks.classification.run(**recipe | {"init_checkpoint": f"{out}/model.ckpt-60"})[
            "global_step"
        ]
        == 10
    )


@pytest.mark.parametrize(
    ("off", "architecture"),
    [("next_sentence", "BertForMaskedLM"), ("masked_lm", "BertForNextSentencePrediction")],
)
def test_either_loss_works_alone(folders, tmp_path, off, architecture):
    corpus = support.write_corpus(tmp_path / "corpus.txt")
    options = {
        "input_file": corpus,
        "eval_file": corpus,
        "output_dir": tmp_path / "out",
        off: False,
    }
    metrics = tasks.pretraining.run(
        **options, init_checkpoint=folders("fill_mask"), num_train_steps=2
    )
    assert len(metrics) == 4
    assert f"{off}_loss" not in metrics
    assert json.loads((tmp_path / "out/config.json").read_text())["architectures"] == [architecture]


@pytest.mark.parametrize("passes", [1, 2])
def test_a_pooler_that_no_loss_reads_stays_as_it_is(folders, tmp_path, passes):
    tasks.pretraining.run(
        input_file=support.write_corpus(tmp_path / "corpus.txt"),
        init_checkpoint=folders("fill_mask"),
        output_dir=tmp_path / "out",
        num_train_steps=2,
        optimizer="lamb",
        next_sentence=False,
        gradient_accumulation_steps=passes,
    )
    old, new = (support.weights_of(folder) for folder in (folders("fill_mask"), tmp_path / "out"))
    unmoved = {name for name in new if (old[name] == new[name]).all() and old[name].any()}
    assert unmoved == {"bert.pooler.dense.weight"}


def test_a_family_without_a_next_sentence_head_trains_without_one(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(support.TOKENS))
    corpus = support.write_corpus(tmp_path / "corpus.txt")
    options = {"input_file": corpus, "eval_file": corpus, "vocab_file": tmp_path / "vocab.txt"}
    options |= {"model_type": "distilbert", "model_size": "tiny", "num_train_steps": 1}
    with pytest.raises(keras_bert.InputError, match="distilbert has no next-sentence task"):
        tasks.pretraining.run(**options, output_dir=tmp_path / "out", next_sentence=True)
    metrics = tasks.pretraining.run(**options, output_dir=tmp_path / "out")
    assert metrics["loss"] == metrics["masked_lm_loss"]


@pytest.mark.slow
def test_fit_takes_the_public_dataset(tmp_path):
    corpus = support.write_corpus(tmp_path / "corpus.txt")
    dataset = keras_bert.pretraining_dataset(
        corpus, keras_bert.BertTokenizer(support.TOKENS), max_seq_length=32
    )
    model = support.tiny_model("fill_mask")
    model.compile(keras.optimizers.Adam(1e-2))
    losses = model.fit(dataset, epochs=2, steps_per_epoch=10, verbose=0).history["loss"]
    assert losses[1] < losses[0] < 2 * math.log(len(support.TOKENS))


def write_fast_corpus(path):
    text = Path(support.write_corpus(path.with_name("plain.txt"), 200)).read_text()
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(text.encode()))
    else:
        pyarrow.parquet.write_table(pyarrow.table({"text": text.split("\n\n")}), path)
    return {"recipe": "fast", "input_file": path, "max_seq_length": 16, "num_train_steps": 30}


@pytest.mark.parametrize("name", ["a.txt.gz", pytest.param("a.parquet", marks=pytest.mark.slow)])
def test_a_fast_run_makes_its_own_vocabulary_learns_and_resumes_exactly(name, tmp_path):
    options = write_fast_corpus(tmp_path / name) | {"save_checkpoints_steps": 10}
    run = keras_bert.tasks.pretraining.run
    metrics = run(**options, eval_file=options["input_file"], output_dir=tmp_path / "whole")
    config = keras_bert.BertConfig.from_json_file(tmp_path / "whole/config.json")
    assert (config.model_type, config.hidden_dropout_prob) == ("modernbert", 0)
    assert metrics["masked_lm_loss"] < 0.7 * np.log(config.vocab_size)
    with stopping_at(10):
        run(**options, output_dir=tmp_path / "broken")
    run(**options, output_dir=tmp_path / "broken")
    assert support.largest_difference(tmp_path / "whole", tmp_path / "broken") == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"next_sentence": True}, "contradicts --recipe=fast"),
        ({"num_train_steps": None}, "needs --num_train_steps or --num_train_hours"),
        ({"text_column": "body"}, "no column 'body'"),
        ({"train_batch_size": 100_000}, "epochs: it doesn't fill one batch"),
        ({"learning_rate": 1000.0}, "Lower --learning_rate"),
    ],
)
def test_what_cant_work_gets_one_message(changes, message, tmp_path):
    options = write_fast_corpus(tmp_path / "a.parquet") | changes
    with pytest.raises(keras_bert.InputError, match=message):
        keras_bert.tasks.pretraining.run(**options, output_dir=tmp_path / "out")


@pytest.mark.parametrize("role", ["evaluator", "ps"])
def test_a_task_that_would_write_as_a_second_chief_is_refused(role, monkeypatch):
    cluster = {"worker": ["127.0.0.1:1", "127.0.0.1:2"], role: ["127.0.0.1:3"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": role}}))
    with pytest.raises(keras_bert.InputError, match=f"task of type {role}"):
        find_devices(DeviceOptions())


def test_curves_are_flushed_by_the_clock_into_files_that_stay_short(tmp_path, monkeypatch):
    """In a bucket each flush uploads a whole file, so bytes follow files times flushes."""
    written, sizes = monitor.Curves(str(tmp_path)), set()
    for step in range(300):
        written.record(step, {"loss": 1.0})
        sizes.add(sum(path.stat().st_size for path in tmp_path.iterdir()))
    assert len(sizes) == 1
    monkeypatch.setattr(monitor.time, "monotonic", lambda: 1e12)
    written.record(300, {"loss": 1.0})
    written.close()
    assert len(list(tmp_path.iterdir())) == 2


def test_evaluation_is_traced_once_however_often_it_runs(folders, tmp_path, monkeypatch):
    corpus, made = support.write_corpus(tmp_path / "a.txt"), []
    module = keras_bert.tasks.pretraining
    engine = module.DistributedEngine
    monkeypatch.setattr(module, "DistributedEngine", lambda *x: made.append(engine(*x)) or made[-1])
    options = {"input_file": corpus, "eval_file": corpus, "num_train_steps": 4, "eval_steps": 1}
    module.run(
        **options, init_checkpoint=folders("fill_mask"), output_dir=tmp_path / "out", do_train=True
    )
    assert len(made) == 1
