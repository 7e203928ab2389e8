"""Our side of the benchmark: the real commands and pipelines, with their default settings."""

import tempfile

import keras_bert
from benchmarks import workloads
from keras_bert.command_line import start_quietly


def _train(module, tick, steps, count, **options):
    """Runs a trainer, and ticks after its first step and then after every `steps`."""
    start_quietly()
    from keras_bert.training import loop

    run, done, total = loop.StepRunner.run, 0, 0

    def run_and_tick(runner, given, wants_stop):
        nonlocal done, total
        outcomes = run(runner, given, wants_stop)
        total += sum(count(share) for step in given for shares in step.passes for share in shares)
        done += len(given)
        if done == len(given) or done > steps:
            tick(total)
            done, total = 1, 0
        return outcomes

    loop.StepRunner.run = run_and_tick
    with tempfile.TemporaryDirectory() as folder:
        getattr(keras_bert.tasks, module).run(**options, output_dir=folder, do_train=True)


def fine_tune(tick, model, task, data_dir, batch_size, steps):
    options = {"task_name": task, "data_dir": f"{data_dir}/glue", "train_batch_size": batch_size}
    _train(
        "classification",
        tick,
        steps,
        lambda x: x["padding_mask"][:, 0].sum(),
        init_checkpoint=model,
        **options,
    )


def pretrain(tick, model, corpus, batches, batch_size, steps):
    options = {"input_file": corpus, "train_batch_size": batch_size}
    _train(
        "pretraining",
        tick,
        steps,
        lambda x: x["padding_mask"].sum(),
        init_checkpoint=model,
        **options,
    )


def serve(tick, model, **work):
    start_quietly()
    pipeline = keras_bert.load(model)

    def classify(texts, pairs):
        return [pipeline.labels.index(result["label"]) for result in pipeline.predict(texts, pairs)]

    workloads.serve(tick, classify, **work)
