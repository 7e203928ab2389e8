"""The training step: gradients on each replica, their sum, then clipping and the update."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_bert.data.batches import Batch
from keras_bert.keras_compat.layers import seed_states
from keras_bert.text.tensors import Tensors, as_graph
from keras_bert.training.devices import Devices
from keras_bert.training.objectives.supervised import Objective
from keras_bert.training.optimizer import Optimizer


class Step(NamedTuple):
    micro_batches: list[list[Batch]]  # [micro-batch][local replica]
    learning_rate: float


class Outcome(NamedTuple):
    loss: float
    gradient_norm: float
    stop_requests: float  # Summed with the gradients, so that all workers stop at one step.


def input_specs(example: Step, is_fixed: bool) -> dict[str, tf.TensorSpec]:
    """Micro-batches have one shape, but for their packed rows unless those are fixed."""
    specs = {key: tf.TensorSpec(x.shape, x.dtype) for key, x in example.micro_batches[0][0].items()}
    return specs if is_fixed else specs | {"packed_tokens": tf.TensorSpec([None, None], tf.int32)}


def seeded_dropout(objective: Objective, batch: Tensors) -> keras.StatelessScope:
    """Each dropout layer's seed comes from the batch, so it needs no state."""
    states = {id(x): x for layer in objective.layers for x in seed_states(layer)}
    return keras.StatelessScope(
        [
            (state, tf.cast(batch["dropout_seed"] + [index, 0], state.dtype))
            for index, state in enumerate(states.values())
        ]
    )


class StepRunner:
    """Runs steps. Make it in the strategy's scope."""

    def __init__(
        self, objective: Objective, optimizer: Optimizer, devices: Devices, example: Step
    ) -> None:
        self._objective, self._optimizer, self._devices = objective, optimizer, devices
        self._sums: list[tf.Variable] = []
        self._unread: set[int] = set()  # The weights that the loss doesn't read, once it is traced.
        if devices.use_xla or len(example.micro_batches) > 1:
            local = {"synchronization": tf.VariableSynchronization.ON_READ, "trainable": False}
            shapes = [(), *(weight.shape for weight in optimizer.weights)]
            self._sums = [tf.Variable(tf.zeros(shape), **local) for shape in shapes]

        specs = input_specs(example, devices.use_xla)
        replicas, scalar = len(devices.local_replicas), tf.TensorSpec([])
        self.add_gradients, self.update = self._add_gradients, optimizer.apply
        if devices.use_xla:
            self.add_gradients = tf.function(self._add_gradients, jit_compile=True, autograph=False)
            self.update = tf.function(optimizer.apply, jit_compile=True, autograph=False)
            stacked = {k: tf.TensorSpec([None, *s.shape], s.dtype) for k, s in specs.items()}
            ends, rates = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None])
            self._many = as_graph(self._many_steps, [stacked] * replicas, ends, rates, scalar)
        else:
            self._whole = as_graph(self._whole_step, [specs] * replicas, scalar, scalar)
            self._accumulate = as_graph(self._one_micro_batch, [specs] * replicas)
            self._finish = as_graph(self._finish_step, scalar, scalar)

    def run(self, steps: Sequence[Step], wants_stop: bool) -> list[Outcome]:
        stop = np.float32(wants_stop)
        if self._devices.use_xla:
            micro_batches = [shares for step in steps for shares in step.micro_batches]
            stacked = [
                {key: np.stack([share[key] for share in shares]) for key in shares[0]}
                for shares in zip(*micro_batches, strict=True)
            ]
            ends = np.cumsum([0, *(len(step.micro_batches) for step in steps)], dtype=np.int32)
            rates = np.array([step.learning_rate for step in steps], np.float32)
            outcomes = self._many(stacked, ends, rates, stop)
        else:
            outcomes = [self._run_plain(step, stop) for step in steps]
        return [Outcome(*outcome) for outcome in np.asarray(outcomes).tolist()]

    def _run_plain(self, step: Step, stop: np.float32) -> tf.Tensor:
        rate = np.float32(step.learning_rate)
        if not self._sums:
            return self._whole(step.micro_batches[0], rate, stop)
        for shares in step.micro_batches:
            self._accumulate(shares)
        return self._finish(rate, stop)

    # Across replicas.

    def _on_replicas(self, function: Callable[..., tf.Tensor], *args: Any) -> tf.Tensor:
        """Returns a result that is the same on every replica."""
        results = self._devices.run(function, *args)
        return self._devices.strategy.experimental_local_results(results)[0]

    def _whole_step(self, shares: list[Tensors], rate: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def step(batch: Tensors) -> tf.Tensor:
            return self._apply(self.gradients(batch), rate, stop)

        return self._on_replicas(step, self._devices.distribute(shares))

    def _one_micro_batch(self, shares: list[Tensors]) -> None:
        self._devices.run(self.add_gradients, self._devices.distribute(shares))

    def _finish_step(self, rate: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        def finish(rate: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
            outcome = self._apply([total.read_value() for total in self._sums], rate, stop)
            for total in self._sums:
                total.assign(tf.zeros(total.shape))
            return outcome

        return self._on_replicas(finish, rate, stop)

    def _many_steps(
        self, stacked: list[Tensors], ends: tf.Tensor, rates: tf.Tensor, stop: tf.Tensor
    ) -> tf.Tensor:
        """Step `i` is made of the micro-batches from `ends[i]` up to `ends[i + 1]`."""

        def one_micro_batch(index: tf.Tensor) -> list[tf.Tensor]:
            self._one_micro_batch(
                tf.nest.map_structure(lambda micro_batches: micro_batches[index], stacked)
            )
            return [index + 1]

        def one_step(step: tf.Tensor, outcomes: tf.TensorArray) -> tuple[Any, Any]:
            end = ends[step + 1]
            tf.while_loop(
                lambda index: index < end, one_micro_batch, [ends[step]], parallel_iterations=1
            )
            return step + 1, outcomes.write(step, self._finish_step(rates[step], stop))

        count = tf.size(rates)
        start = (0, tf.TensorArray(tf.float32, count))
        _, outcomes = tf.while_loop(lambda i, _: i < count, one_step, start, parallel_iterations=1)
        return outcomes.stack()

    # On one replica.

    def gradients(self, batch: Tensors) -> list[tf.Tensor]:
        """Returns a micro-batch's loss, then each weight's scaled gradient."""
        weights = [weight.value for weight in self._optimizer.weights]
        with tf.GradientTape() as tape, seeded_dropout(self._objective, batch):
            loss = self._objective.loss(batch)
            scaled = loss * self._optimizer.loss_scale
        gradients = tape.gradient(scaled, weights)
        self._unread = {index for index, gradient in enumerate(gradients) if gradient is None}
        for index in self._unread:
            gradients[index] = tf.zeros(weights[index].shape)
        return [loss, *map(tf.convert_to_tensor, gradients)]

    def _add_gradients(self, batch: Tensors) -> None:
        for total, part in zip(self._sums, self.gradients(batch), strict=True):
            total.assign_add(part)

    def _apply(self, sums: list[tf.Tensor], rate: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
        if self._devices.replicas > 1:
            local = [tf.identity(stop), *sums]  # The copy is on this replica's device.
            stop, *sums = tf.distribute.get_replica_context().all_reduce("SUM", local)
        loss, *gradients = sums
        read = [None if index in self._unread else x for index, x in enumerate(gradients)]
        return tf.stack([loss, self.update(read, rate), stop])
