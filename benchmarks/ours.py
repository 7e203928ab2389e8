"""Our side of the benchmark: the real commands and pipelines, with their default settings."""

import tempfile

import tokenizers

import keras_bert
from benchmarks import workloads
from keras_bert.cli.binary import start_quietly


def _flop_a_token(model):
    """Counts the blocks' dense layers in a forward pass. Training takes three times as much."""
    config = keras_bert.BertConfig.from_json_file(f"{model}/config.json")
    width = config.hidden_size
    return 2 * config.num_hidden_layers * width * (4 * width + 2 * config.intermediate_size)


def _train(module, tick, steps, counts_tokens, **options):
    """Runs a trainer, and ticks after its first call to the device and then every `steps`."""
    start_quietly()
    from keras_bert.training.step import StepRunner

    run, masks, due = StepRunner.run, [], 1
    flop = 3 * _flop_a_token(options["init_checkpoint"])

    def run_and_tick(runner, given, wants_stop):
        nonlocal due
        outcomes = run(runner, given, wants_stop)
        masks.extend(
            x["padding_mask"] for step in given for shares in step.micro_batches for x in shares
        )
        due -= len(given)
        if due <= 0:
            tokens = sum(int(mask.sum()) for mask in masks)
            examples = sum(int(mask.reshape(len(mask), -1)[:, 0].sum()) for mask in masks)
            tick(tokens if counts_tokens else examples, flop=flop * tokens)
            masks.clear()
            due = steps
        return outcomes

    StepRunner.run = run_and_tick
    with tempfile.TemporaryDirectory() as folder:
        getattr(keras_bert.tasks, module).run(**options, output_dir=folder, do_train=True)


def fine_tune(tick, model, task, data_dir, batch_size, steps):
    options = workloads.training_flags(task, data_dir) | {"train_batch_size": batch_size}
    options["num_train_steps"] = 100_000  # The benchmark ends it.
    _train("classification", tick, steps, False, init_checkpoint=model, **options)


def pretrain(tick, model, corpus, batches, batch_size, steps):
    options = {"input_file": corpus, "train_batch_size": batch_size}
    _train("pretraining", tick, steps, True, init_checkpoint=model, **options)


def train_embedder(tick, model, data_dir, batch_size, steps):
    options = {"data_dir": data_dir, "train_batch_size": batch_size, "num_train_steps": 100_000}
    _train("embedding", tick, steps, False, init_checkpoint=model, **options)


def _loaded(model, is_long_job):
    """A long job's rounds are those after its move to LiteRT, which is made now."""
    pipeline = keras_bert.load(model)
    if is_long_job:
        from keras_bert.engines import switching

        switching._FIXED_FLOP = switching._FLOP_A_BYTE = 0
        texts = ["a " * 60] * 150
        pipeline.predict(texts, texts if pipeline.settings.pairs else None)
    return pipeline


def embed(tick, model, is_long_job, **work):
    start_quietly()
    workloads.embed(tick, _loaded(model, is_long_job).embed, **work)


def serve(tick, model, export, is_long_job=False, **work):
    start_quietly(with_tensorflow=not export.endswith(".tflite"))
    pipeline = _loaded(export, is_long_job)
    tokenizer = tokenizers.Tokenizer.from_file(f"{model}/tokenizer.json").compile()

    def classify(texts, pairs):
        return [pipeline.labels.index(result["label"]) for result in pipeline.predict(texts, pairs)]

    def count_flop(texts, pairs):
        rows = tokenizer.encode_batch(list(zip(texts, pairs, strict=True)) if pairs else texts)
        return _flop_a_token(model) * sum(len(row.ids) for row in rows)

    workloads.serve(tick, classify, **work, count_flop=count_flop)


def tokenize(tick, model, path):
    start_quietly()
    workloads.tokenize(tick, keras_bert.BertTokenizer.from_pretrained(model).encode, path)


def multiply(tick, size=3072):
    """Ticks the operations of large matrix products, in the precision that training takes."""
    start_quietly()
    import tensorflow as tf

    from keras_bert.training.devices import find_devices
    from keras_bert.training.options import DeviceOptions

    devices = find_devices(DeviceOptions())
    matrix = tf.cast(tf.random.normal([size, size]), devices.precision("auto", size))
    count = 1 if devices.kind == "CPU" else 1000
    while True:
        for _ in range(count):
            product = matrix @ matrix
        product[0, 0].numpy()  # Waits for the device.
        tick(count * 2 * size**3)
