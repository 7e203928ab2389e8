"""Steps on a batch whose examples are compared with each other, in a micro-batch's memory.

This is gradient caching (Gao et al. 2021). A first pass computes every micro-batch's outputs and
keeps no activations. The whole batch's loss gives each output its gradient. A second pass, with
the same dropout, carries those gradients down to the weights as any other step would.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from keras_bert.data.batches import Batch
from keras_bert.text.tensors import Tensors
from keras_bert.training.devices import Devices
from keras_bert.training.objectives.contrastive import WholeBatch
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.optimizer import Optimizer
from keras_bert.training.step import Outcome, Step, StepRunner, input_specs, seeded_dropout


class _SecondPass(Objective):
    def __init__(self, objective: WholeBatch) -> None:
        super().__init__(*objective.layers)
        self._outputs = objective.outputs

    def loss(self, batch: Tensors) -> tf.Tensor:
        """Not the loss, but it has the loss's gradients."""
        return tf.reduce_sum(self._outputs(batch) * batch["output_gradients"])


class CachingStepRunner:
    """Stands in for a `StepRunner`. A batch that is in one piece takes one pass."""

    def __init__(
        self,
        objective: WholeBatch,
        optimizer: Optimizer,
        devices: Devices,
        example: Step,
        size: int,
    ) -> None:
        self._objective, self._optimizer, self._devices = objective, optimizer, devices
        self._size = size
        self._runners: dict[bool, StepRunner] = {}

        def outputs(batch: Tensors) -> tf.Tensor:
            with seeded_dropout(objective, batch):
                return objective.outputs(batch)

        if devices.use_xla:
            outputs = tf.function(outputs, jit_compile=True, autograph=False)

        def first_pass(shares: list[Tensors]) -> tuple[tf.Tensor, ...]:
            results = devices.run(outputs, devices.distribute(shares))
            return devices.strategy.experimental_local_results(results)

        specs = [input_specs(example, devices.use_xla)] * len(devices.local_replicas)
        self._first_pass = tf.function(first_pass, input_signature=[specs], autograph=False)

    def run(self, steps: Sequence[Step], wants_stop: bool) -> list[Outcome]:
        if self._devices.replicas == 1 and all(len(step.micro_batches) == 1 for step in steps):
            return self._runner(steps[0], is_cached=False).run(steps, wants_stop)
        outcomes = []
        for step in steps:
            loss, cached = self.with_output_gradients(step)
            [outcome] = self._runner(cached, is_cached=True).run([cached], wants_stop)
            outcomes.append(outcome._replace(loss=loss))
        return outcomes

    def _runner(self, example: Step, *, is_cached: bool) -> StepRunner:
        if is_cached not in self._runners:
            objective = _SecondPass(self._objective) if is_cached else self._objective
            with self._devices.strategy.scope():
                runner = StepRunner(objective, self._optimizer, self._devices, example)
            self._runners[is_cached] = runner
        return self._runners[is_cached]

    def with_output_gradients(self, step: Step) -> tuple[float, Step]:
        """Returns the whole batch's loss, and the step as the second pass takes it."""
        names = self._objective.target_names
        parts = [
            share | {"outputs": outputs.numpy()}
            for shares in step.micro_batches
            for share, outputs in zip(shares, self._first_pass(shares), strict=True)
        ]
        outputs, *targets = (self._gathered(parts, name) for name in ("outputs", *names))
        with tf.GradientTape() as tape:
            tape.watch(outputs)
            loss = self._objective.loss_of(
                outputs[1:], {n: x[1:] for n, x in zip(names, targets, strict=True)}
            )
        gradients = tape.gradient(loss, outputs).numpy()
        micro_batches = [
            [share | {"output_gradients": gradients[share["places"]]} for share in shares]
            for shares in step.micro_batches
        ]
        return float(loss), step._replace(micro_batches=micro_batches)

    def _gathered(self, parts: list[Batch], name: str) -> tf.Tensor:
        """Returns the rows of all workers in the batch's order, after a row 0 that is filler's."""
        whole = np.zeros((1 + self._size, *parts[0][name].shape[1:]), np.float32)
        for part in parts:
            whole[part["places"]] = part[name]
        devices = self._devices
        if len(devices.local_replicas) == devices.replicas:
            return tf.constant(whole)
        shares = [tf.constant(whole * (i == 0)) for i in range(len(devices.local_replicas))]
        return devices.strategy.reduce("SUM", devices.distribute(shares), axis=None)


Runner = StepRunner | CachingStepRunner


def step_runner(
    objective: Objective, optimizer: Optimizer, devices: Devices, example: Step, batch_size: int
) -> Runner:
    if isinstance(objective, WholeBatch):
        return CachingStepRunner(objective, optimizer, devices, example, batch_size)
    return StepRunner(objective, optimizer, devices, example)
