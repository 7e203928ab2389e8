"""Stores what TensorFlow gives XLA for our training step and our engine, as StableHLO.

    python -m benchmarks.stablehlo.store out/stablehlo

`benchmarks.stablehlo.run` then checks and times those programs where there is no TensorFlow.
Weights and tokens are random, which costs the same time, so the folder holds no weights. Each work
has a folder of its own:

    NAME.mlir       a program
    work.json       the model's config, the names of each program's inputs and outputs, how each
                    variable starts, and the calls that make up each step
    arrays.npz      each step's batch, each call's inputs, and TensorFlow's first results
"""

import argparse
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

import keras_bert
from benchmarks.stablehlo.run import initial_value
from keras_bert.data.pretraining.for_fit import targets_and_weights
from keras_bert.engines.engine import DistributedEngine
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.training.devices import Devices, dtype_policy
from keras_bert.training.micro_batches import Splitter
from keras_bert.training.objectives.supervised import Supervised
from keras_bert.training.optimizer import Optimizer
from keras_bert.training.options import LoopOptions
from keras_bert.training.step import Step, StepRunner

# Each work's family, its shortest and longest sequence, and the share of tokens that are masked.
# MRPC's pairs have 53 tokens on average, as those of 16 to 90 do.
WORKS = {
    "fine_tuning": ("bert", 16, 90, 0),
    "prediction": ("bert", 96, 128, 0),
    "pretraining": ("bert", 96, 128, 0.15),
    "modernbert_pretraining": ("modernbert", 128, 128, 0.3),
}
LENGTH, LEARNING_RATE = 128, np.float32(1e-4)
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
GPU = Devices("one_device", tf.distribute.get_strategy(), "GPU", use_xla=True)


def batches_of(work, config, rows, steps):
    (_, shortest, longest, masked), rng = WORKS[work], np.random.default_rng(0)
    for _ in range(steps):
        lengths = rng.integers(shortest, longest + 1, rows)
        mask = (np.arange(LENGTH) < lengths[:, None]).astype(np.int32)
        ids = rng.integers(5, config.vocab_size, mask.shape, np.int32) * mask
        batch = {"token_ids": ids, "segment_ids": 0 * mask, "padding_mask": mask}
        if masked:
            chosen = np.array([rng.permutation(n - 1)[: round(masked * LENGTH)] for n in lengths])
            batch["mask_positions"], batch["mask_weights"] = chosen + 1, np.ones(chosen.shape)
            batch["masked_ids"] = rng.integers(5, config.vocab_size, chosen.shape)
            batch["next_sentence_labels"] = rng.integers(2, size=rows)
        elif work != "prediction":
            batch["labels"] = rng.integers(2, size=rows)
        yield batch


class Recorder:
    """Lowers functions of these variables, and records the calls to them."""

    def __init__(self, folder, variables):
        self.folder, self.arrays, self.functions = folder, {}, {}
        self.names = {id(x.handle): f"variable_{index}" for index, x in enumerate(variables)}
        self.variables, self.programs, self.steps = {}, {}, []
        for index, variable in enumerate(variables):
            values = variable.numpy()
            is_constant = values.min() == values.max()
            start = {"fill": values.min().item()} if is_constant else {"seed": index}
            start |= {"shape": list(values.shape), "dtype": values.dtype.name}
            variable.assign(initial_value(**start))
            self.variables[self.names[id(variable.handle)]] = start

    def lower(self, name, function, inputs, written=()):
        """`function` takes a dict like `inputs`, and returns one tensor or nothing.

        The program takes those inputs and then its variables. It returns that tensor and then the
        `written` ones, in the same order.
        """

        def on_flat(*tensors):
            result = function(dict(zip(inputs, tensors, strict=True)))
            for variable in written:  # So that it is an output even if this model leaves it alone.
                variable.assign(variable)
            return result

        compiled = self.functions[name] = tf.function(on_flat, jit_compile=True, autograph=False)
        tensors = list(map(tf.constant, inputs.values()))
        text = compiled.experimental_get_compiler_ir(*tensors)(stage="stablehlo")
        (self.folder / f"{name}.mlir").write_text(text)
        traced = compiled.get_concrete_function(*tensors)
        read = [self.names[id(handle)] for handle in traced.captured_inputs]
        changed = {self.names[id(variable.handle)] for variable in written}
        outputs = ["result"] * (traced.structured_outputs is not None)
        outputs += [variable for variable in read if variable in changed]
        self.programs[name] = {"inputs": [*inputs, *read], "outputs": outputs}

    def step(self, batch, calls, is_checked):
        """`calls` are pairs of a program's name and its inputs. The last one gives the result."""
        number = len(self.steps)
        self.steps.append([name for name, _ in calls])
        self.arrays |= {f"batch/{number}/{key}": x for key, x in batch.items()}
        for index, (name, inputs) in enumerate(calls):
            self.arrays |= {f"call/{number}/{index}/{key}": x for key, x in inputs.items()}
            if is_checked:
                result = self.functions[name](*map(tf.constant, inputs.values()))
        if is_checked:
            self.arrays[f"result/{number}"] = result.numpy()

    def save(self, **facts):
        facts |= {"variables": self.variables, "programs": self.programs, "steps": self.steps}
        np.savez_compressed(self.folder / "arrays.npz", **self.arrays)
        (self.folder / "work.json").write_text(json.dumps(facts))


def record_training(folder, model, batches, checked):
    """The two programs of `StepRunner` under XLA: a micro-batch's gradients, and the update."""

    def targets(batch):
        if "labels" in batch:
            return batch["labels"], batch["example_weights"]
        return targets_and_weights(batch, model.objectives)

    objective, splitter = Supervised(model, targets), Splitter(1, 1, 0).with_fixed_rows(batches)
    options = LoopOptions(output_dir=str(folder))
    optimizer = Optimizer(objective.named_weights(), options, model.compute_dtype)
    steps = [splitter.split(batch, number, [0]) for number, batch in enumerate(batches)]
    runner = StepRunner(objective, optimizer, GPU, Step(steps[0], LEARNING_RATE))
    trained = [
        *runner._sums,
        *(x.value for x in optimizer.weights),
        *optimizer.variables().values(),
    ]
    variables = [*trained, optimizer.loss_scale, *(x.value for x in model.weights)]
    recorder = Recorder(folder, list({id(x): x for x in variables}.values()))

    def update(inputs):  # It returns the loss and the gradient's norm.
        return runner._finish_step(inputs["rate"], tf.constant(0.0))[:2]

    rate = {"rate": LEARNING_RATE}
    recorder.lower("gradients", runner.add_gradients, steps[0][0][0], runner._sums)
    recorder.lower("update", update, rate, trained)
    for number, (batch, micro_batches) in enumerate(zip(batches, steps, strict=True)):
        calls = [*(("gradients", share) for [share] in micro_batches), ("update", rate)]
        recorder.step(batch, calls, number < checked)
    return recorder


def record_prediction(folder, model, batches, checked):
    """The program of `DistributedEngine`, with which a run on a GPU evaluates and predicts."""

    def forward(inputs):
        return ClassificationPipeline.forward(model, inputs)["logits"]

    recorder = Recorder(folder, [weight.value for weight in model.weights])
    recorder.lower("forward", forward, batches[0])
    for number, batch in enumerate(batches):
        recorder.step(batch, [("forward", batch)], number < checked)
    return recorder


def store(folder, work, config, precision, batch_size, steps, checked_steps):
    """Without a `batch_size`, training takes 32 and prediction what the engine takes on a GPU."""
    folder.mkdir(parents=True, exist_ok=True)
    encoder = keras_bert.BertEncoder(config, dtype=dtype_policy(precision))
    if WORKS[work][3]:
        model = keras_bert.BertPretrainer(encoder)
    else:
        model = keras_bert.BertClassifier(encoder, ["0", "1"])
    record, rows = record_training, batch_size or 32
    if work == "prediction":
        engine = DistributedEngine(model, model, GPU, batch_size, LENGTH)
        record, rows = record_prediction, engine.next_rows(tf.constant([LENGTH]))
    recorder = record(folder, model, list(batches_of(work, config, rows, steps)), checked_steps)
    recorder.save(config=config.to_transformers_dict(), precision=precision)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--model_size", default="base")
    parser.add_argument("--precision", choices=("bfloat16", "float32"), default="bfloat16")
    parser.add_argument("--batch_size", type=int)
    parser.add_argument("--steps", type=int, default=20, help="In a round.")
    checked = "TensorFlow runs these here. 0 suits a batch that this machine can't hold."
    parser.add_argument("--checked_steps", type=int, default=2, help=checked)
    flags = parser.parse_args()
    for work in flags.works:
        family = WORKS[work][0]
        changes = {"vocab_size": 30522} | (NO_DROPOUT if family == "modernbert" else {})
        config = keras_bert.BertConfig.from_size(flags.model_size, model_type=family, **changes)
        sizes = flags.batch_size, flags.steps, flags.checked_steps
        store(flags.folder / work, work, config, flags.precision, *sizes)
        print(f"Stored {flags.folder / work}.", flush=True)


if __name__ == "__main__":
    main()
