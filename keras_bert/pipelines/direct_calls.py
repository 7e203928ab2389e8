"""Calls graphs of many tiny ops, such as one text's tokenizing, with little overhead."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_bert.text.graph import on_cpu
from keras_bert.text.tensors import Tensors

_EAGER_CALLS = 12


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `tf.function` on nests of tensors, with one graph for all shapes. It is called eagerly.

    Its ops run on the CPU. Checking the arguments and waking a thread pool would each take longer
    than they do. So the graph is called directly, and in the caller's thread, which only a single
    device allows.
    """
    is_one_device = len(tf.config.list_logical_devices()) == 1
    graphs = {}  # By the number of tensors, which tells single texts from pairs.

    def trace(args: Any) -> Any:
        @on_cpu()
        def on_flat(*tensors: tf.Tensor) -> Any:
            return function(*tf.nest.pack_sequence_as(args, tensors))

        specs = [tf.TensorSpec([None] * x.shape.rank, x.dtype) for x in tf.nest.flatten(args)]
        graph = tf.function(functools.partial(on_flat), autograph=False).get_concrete_function(
            *specs
        )
        return graph, "SINGLE_THREADED_EXECUTOR" if is_one_device and not _branches(graph) else ""

    def call(*args: Any) -> Any:
        tensors = tf.nest.flatten(args)
        if len(tensors) not in graphs:
            graphs[len(tensors)] = trace(args)
        graph, executor = graphs[len(tensors)]
        with tf.experimental.function_executor_type(executor):
            outputs = graph.inference_fn.call_flat(*tensors, *graph.captured_inputs)
        return tf.nest.pack_sequence_as(graph.structured_outputs, outputs)

    return call


def traced_when_it_pays(function: Callable[[Tensors], Any]) -> Callable[[Tensors], Any]:
    """Like `traced_once`, but a job of a few batches ends in less time than tracing takes.

    A single text is traced at once, so that one request warms a server up.
    """
    traced, calls = traced_once(function), itertools.count()

    def call(texts: Tensors) -> Any:
        if next(calls) >= _EAGER_CALLS or all(len(x) == 1 for x in texts.values()):
            return traced(texts)
        with on_cpu():
            return function(texts)

    return call


def _branches(graph: Any) -> bool:
    """A branch would hold one of the pool's threads while it waits for another, maybe for ever."""
    whole = graph.graph.as_graph_def()
    nodes = [*whole.node, *(node for inner in whole.library.function for node in inner.node_def)]
    return any(node.op.removeprefix("Stateless") in ("If", "While", "Case") for node in nodes)
