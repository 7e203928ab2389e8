"""Moves a long job on a CPU from TensorFlow to LiteRT, which is up to a quarter faster.

LiteRT packs the weights once, where TensorFlow does so for every product. Converting takes some
seconds, so it waits until the work so far would have repaid it.
"""

import dataclasses
import math
import threading
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from keras_bert.engines.conversion import converted_in_float32, signature
from keras_bert.engines.engine import Engine, KerasEngine, LiteEngine
from keras_bert.io.cpus import cpu_has, memory_limit
from keras_bert.io.gpus import visible_gpus
from keras_bert.lite.stored import usable_cores
from keras_bert.text.tensors import Tensors

_FEWEST_TOKENS = 8192  # A smaller call may be a server's request, which must never wait so long.
# What repays the conversion on two cores: a fixed part, and a part for each byte of the weights.
_FIXED_FLOP, _FLOP_A_BYTE = 3e12, 4e4
_MOST_CORES = 8  # LiteRT's threads spin, and a container may see far more cores than it may use.
_SPARE_COPIES = 16  # Of the weights, that the memory must have room for. Converting makes four.
_TOLERANCE = 1e-4


_converting = threading.Lock()  # The converter takes over the process's standard error.


@dataclasses.dataclass
class _Work:
    """What has been done with one set of weights."""

    fingerprint: bytes = b""
    flop: float = 0.0
    engine: Engine | None = None  # LiteRT's, once the job has moved.


class SwitchingEngine(KerasEngine):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._work, self._lock, self._may_move = _Work(), threading.Lock(), True

    def for_job(self, inputs: Tensors) -> Engine:
        if not (tf.executing_eagerly() and self._may_move):
            return self
        tokens = np.count_nonzero(inputs["padding_mask"])
        if tokens < _FEWEST_TOKENS or (needed := self._flop_that_repays()) == math.inf:
            return self
        with self._lock:
            if (fingerprint := self._fingerprint()) != self._work.fingerprint:
                if self._work.engine:
                    logging.info("The weights have changed, so the job returns to TensorFlow.")
                self._work = _Work(fingerprint)
            work, kernels = self._work, (x for x in self.model.weights if x.name == "kernel")
            work.flop += 2.0 * tokens * sum(math.prod(x.shape) for x in kernels)
            if self._may_move and not work.engine and work.flop >= needed:
                work.engine = self._in_litert({name: x[:2] for name, x in inputs.items()})
                self._may_move = work.engine is not None
            return work.engine or self

    def _flop_that_repays(self) -> float:
        """Is infinite where LiteRT has not been found to gain, or would crowd the memory."""
        size, cores = 4 * sum(math.prod(x.shape) for x in self.model.weights), usable_cores()
        suits = cpu_has("avx2") and not visible_gpus() and self.model.compute_dtype == "float32"
        if not suits or cores > _MOST_CORES or _SPARE_COPIES * size > memory_limit() - 2e9:
            return math.inf
        return (_FIXED_FLOP + _FLOP_A_BYTE * size) * max(cores / 2, 1)

    def _fingerprint(self) -> bytes:
        rows = (tf.reshape(weight.value, [1, -1]) for weight in self.model.weights)
        return b"".join(tf.fingerprint(row).numpy().tobytes() for row in rows)

    def _in_litert(self, sample: Tensors) -> Engine | None:
        """Returns None unless LiteRT runs the model, and answers `sample` alike.

        Its graph computes padding, of which its small batches have little. Leaving that out takes
        ops that XNNPACK lacks, which costs more.
        """
        logging.info("The job is long, so it moves to LiteRT. That takes some seconds.")
        specs = {name: tf.TensorSpec([None, None], tf.int32, name) for name in sample}
        try:
            graph = signature(self.forward, specs, "serving_default")
            with _converting:
                lite = LiteEngine(converted_in_float32(graph, self.model), "The converted model")
            found = lite(sample)
            for name, expected in self.forward(sample).items():
                most = _TOLERANCE * max(np.abs(expected).max(), 1)
                np.testing.assert_allclose(found[name], expected, 0, most)
        except Exception as error:  # Such as a user's own op, or a full disk.
            cause = str(error).strip().partition("\n")[0][:200]
            logging.info("It stays in TensorFlow: %s", cause)
            return None
        lite.batch_size = self.batch_size
        return lite
