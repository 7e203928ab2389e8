"""Chooses the strategy, the precision and the compiler for the hardware at hand."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io.cpus import cpu_has
from keras_bert.io.gpus import fastest_precision, visible_gpus
from keras_bert.training.options import DeviceOptions

# On a CPU, a narrower model spends more on casts than bfloat16 saves in multiplication.
_BFLOAT16_CPU_WIDTH = 384

_TRAINING_JOBS = ("chief", "worker")


@dataclasses.dataclass(frozen=True)
class Devices:
    name: str  # A value of --distribution_strategy.
    strategy: tf.distribute.Strategy
    kind: str  # "CPU", "GPU" or "TPU"
    use_xla: bool

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @functools.cached_property
    def local_replicas(self) -> list[int]:
        """The numbers of the replicas that this process feeds."""
        numbers = self.strategy.experimental_distribute_values_from_function(
            lambda context: context.replica_id_in_sync_group
        )
        return list(self.strategy.experimental_local_results(numbers))

    @property
    def is_chief(self) -> bool:
        return self.local_replicas[0] == 0

    def distribute(self, shares: Sequence[Any]) -> Any:
        """Hands one value to each local replica."""
        first = self.local_replicas[0]
        return self.strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group - first]
        )

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls `function` on each replica."""
        # Given a compiled function itself, the strategy would compile all replicas as one.
        return self.strategy.run(lambda *own: function(*own), args)

    def from_chief(self, number: int) -> int:
        """Waits for every worker, and returns the chief's number."""
        if self.name != "multi_worker":
            return number
        shares = [tf.constant(number * (r == 0), tf.int64) for r in self.local_replicas]
        return int(self.strategy.reduce("SUM", self.distribute(shares), axis=None))

    def largest(self, numbers: Sequence[int]) -> tuple[int, ...]:
        """Waits for every worker, and returns the largest of their numbers at each place."""
        if self.name != "multi_worker":
            return tuple(numbers)
        shares = [tf.constant([numbers], tf.int64) for _ in self.local_replicas]
        gathered = self.strategy.gather(self.distribute(shares), axis=0)  # [replicas, numbers]
        return tuple(np.max(gathered, axis=0).tolist())

    @contextlib.contextmanager
    def noticing_lost_workers(self) -> Iterator[None]:
        """Turns a broken collective into a message."""
        errors = tf.errors
        lost = (errors.UnavailableError, errors.DeadlineExceededError, errors.CancelledError)
        try:
            yield
        except (*lost, errors.AbortedError):
            if self.name != "multi_worker":
                raise
            raise InputError(
                "Another worker died or went silent. Start all workers again with the same "
                "command, and they resume from the last checkpoint."
            ) from None

    def precision(self, asked: str, width: int) -> str:
        if asked == "float16" and self.kind == "TPU":
            raise InputError("A TPU has no float16. Use --precision=bfloat16.")
        if asked != "auto":
            return asked
        if self.kind == "GPU":
            return fastest_precision()
        is_fast_on_cpu = width >= _BFLOAT16_CPU_WIDTH and cpu_has("avx512_bf16")
        return "bfloat16" if self.kind == "TPU" or is_fast_on_cpu else "float32"

    def __str__(self) -> str:
        return f"{self.name} on {self.replicas} {self.kind}" + (", XLA" if self.use_xla else "")


def dtype_policy(precision: str) -> str:
    """Returns Keras's name for a precision. Weights are float32 in each."""
    return precision if precision == "float32" else f"mixed_{precision}"


def _count_workers() -> int:
    """Reads TF_CONFIG, and refuses the tasks that would train alone and write as a second chief."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, role = config.get("cluster", {}), config.get("task", {}).get("type", "worker")
        workers = sum(len(cluster.get(job, ())) for job in _TRAINING_JOBS)
    except (ValueError, AttributeError, TypeError) as error:
        raise InputError(f"TF_CONFIG is not a valid cluster ({error}). Mend or unset it.") from None
    is_alone = sum(map(len, cluster.values())) <= 1 and role == "master"  # As older services write.
    others = {role, *cluster.keys() - {"evaluator"}}.difference(_TRAINING_JOBS)
    if others and not is_alone:
        raise InputError(
            f"TF_CONFIG has a task of type {min(others)}, but all machines train together here. "
            "List each as a chief or a worker. They evaluate together too, with --eval_steps."
        )
    return workers


@functools.cache  # Starting a TPU again would clear its memory.
def _tpu_strategy(name: str, zone: str | None, project: str | None) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(
            name, zone=zone, project=project
        )
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (tf.errors.OpError, ImportError, RuntimeError, ValueError) as error:
        raise InputError(
            f"The TPU {name!r} can't be reached ({str(error).splitlines()[0]}). Check --tpu_name, "
            "that the tpu extra is installed, and the variables that docs/scale.md lists."
        ) from None


@functools.cache  # A second one would reuse the first one's keys for its collectives.
def _mirrored_strategy(kind: str) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(tf.config.list_logical_devices(kind))


@functools.cache  # A process can join its cluster only once.
def _multi_worker_strategy(kind: str, timeout: int) -> tf.distribute.Strategy:
    if _count_workers() < 2:
        raise InputError("multi_worker needs TF_CONFIG to list the workers. Set it on each one.")
    # Left to choose, TensorFlow sends even GPUs' gradients round a ring over gRPC.
    ways = tf.distribute.experimental.CommunicationImplementation
    communication = tf.distribute.experimental.CommunicationOptions(
        timeout_seconds=timeout, implementation=ways.NCCL if kind == "GPU" else ways.RING
    )
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=communication)


def find_devices(options: DeviceOptions) -> Devices:
    """Call this before any other TensorFlow work, as several workers require."""
    tf.config.experimental.enable_tensor_float_32_execution(False)  # float32 means all its digits.
    if options.deterministic:
        tf.config.experimental.enable_op_determinism()
    workers = _count_workers()
    name: str = options.distribution_strategy
    if name == "auto":
        if options.use_tpu or options.tpu_name or options.master:
            name = "tpu"
        elif workers > 1:
            name = "multi_worker"
        else:
            name = "mirrored" if len(visible_gpus()) > 1 else "one_device"

    kind = "TPU" if name == "tpu" else "GPU" if visible_gpus() else "CPU"
    if name != "tpu":
        tpu_flags = ("use_tpu", "tpu_name", "master", "tpu_zone", "gcp_project")
        options.refuse(tpu_flags, f"without a TPU, and this runs as {name}")
    elif options.tpu_name:
        options.refuse(["master"], "beside --tpu_name")
    if name == "tpu" and options.use_xla is False:
        options.refuse(["use_xla"], "on a TPU, which always compiles with XLA")

    if name == "tpu":
        tpu = options.tpu_name or options.master or "local"
        strategy = _tpu_strategy(tpu, options.tpu_zone, options.gcp_project)
    elif name == "multi_worker":
        strategy = _multi_worker_strategy(kind, options.worker_timeout)
    elif name == "mirrored":
        strategy = _mirrored_strategy(kind)
    else:
        strategy = tf.distribute.get_strategy()
    use_xla = kind == "TPU" or (kind == "GPU" if options.use_xla is None else options.use_xla)
    return Devices(name, strategy, kind, use_xla)
